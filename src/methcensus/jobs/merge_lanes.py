"""Merge the count or fragment files of one sample's lanes."""

from collections.abc import Sequence
from pathlib import Path

from methcensus.core.errors import require_unique
from methcensus.core.options import Options
from methcensus.core.result import Result
from methcensus.formats.sequencing.lanes import open_lanes, write_merged_lanes
from methcensus.jobs.job import Workspace, define_job

SUFFIX = "merged.txt.gz"


@define_job("methcensus merge")
def merge_lanes(workspace: Workspace, options: Options, files: Sequence[Path]) -> Result:
    require_unique((str(path.resolve()) for path in files), "file", "the command")
    workspace.declare_outputs([SUFFIX])
    lanes = open_lanes(files)
    row_counts = write_merged_lanes(lanes, workspace.get_path(SUFFIX))
    inputs = [{"source": str(lane.path), "rows": count} for lane, count in zip(lanes, row_counts, strict=True)]
    return Result({}, {"format": lanes[0].detected.format, "inputs": inputs})
