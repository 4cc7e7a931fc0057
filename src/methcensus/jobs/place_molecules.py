"""Convert Bionano alignments to molecules in genome coordinates."""

from pathlib import Path

from methcensus.core.result import Output, Result
from methcensus.formats.sequencing.bionano import OpticalMaps
from methcensus.formats.sequencing.molecules import make_molecules_frame, write_molecules
from methcensus.jobs.job import Workspace, define_job
from methcensus.pairs.options import BionanoOptions


@define_job("ep-pairs place")
def place_molecules(workspace: Workspace, options: BionanoOptions, xmap: Path) -> Result:
    """The molecules are streamed, so the QC values are complete only after the output is written or loaded."""
    workspace.declare_outputs(["molecules.tsv.gz"])
    maps = OpticalMaps(xmap, options, workspace.temp_directory)
    output = Output(lambda path: write_molecules(path, maps), lambda: make_molecules_frame(maps))
    return Result({"molecules.tsv.gz": output}, maps.qc)
