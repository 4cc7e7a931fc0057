"""`methcensus gather` and `methcensus merge` as functions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from methcensus.api.arguments import File, FileOrFrame, convert_inputs, run_job
from methcensus.api.results import FractionsResult, Saveable, UnsavedRun, list_prefixes
from methcensus.core.estimates import DETECTED
from methcensus.core.options import Options
from methcensus.jobs import merge_lanes as merging
from methcensus.jobs.gather_results import gather_results as job
from methcensus.report.options import GatherOptions


@dataclass(frozen=True, repr=False)
class GatheredResults(FractionsResult):
    fractions: pd.DataFrame
    """Samples × cell types. NaN where a sample's reference lacks the cell type."""
    estimates: pd.DataFrame
    """A row for each method, sample and cell type."""
    samples: pd.DataFrame
    """A row for each method and sample, indexed by sample."""
    qc: dict[str, Any]
    sums: pd.DataFrame | None = None
    """As `estimates`, with a row for each group of cell types. None if no run has groups."""


def gather_results(*prefixes: File | Saveable, samples: FileOrFrame | None = None, **options: Any) -> GatheredResults:
    """Join the tables of finished runs, as `methcensus gather` does.

    Args:
        prefixes: of finished runs; or results of `deconvolve` and `deconvolve_pairs`.
        samples: a sheet with the column `sample`, which sets the order, and optionally `cell_type` and `failure`.
        options: `multiqc=True` also writes MultiQC's files, and needs `prefix`.
    """
    inputs = convert_inputs(samples=samples)
    with list_prefixes(prefixes) as runs, run_job(job, GatherOptions, options, runs=runs, **inputs) as result:
        fractions, estimates, statuses, *sums = (output.load() for output in result.outputs.values())
    for table in (table for table in (estimates, *sums) if DETECTED in table):
        table[DETECTED] = table[DETECTED].map({"true": True, "false": False}).astype("boolean")
    return GatheredResults(
        fractions.set_index("sample"),
        estimates,
        statuses.set_index("sample"),
        result.qc,
        *sums,
        _run=UnsavedRun(result),
    )


def merge_lanes(*files: File, prefix: File, **options: Any) -> Path:
    """Merge the count or fragment files of one sample's lanes, as `methcensus merge` does. Returns the new file."""
    with run_job(merging.merge_lanes, Options, {"prefix": prefix, **options}, files=list(map(Path, files))):
        return Path(f"{prefix}.{merging.SUFFIX}")
