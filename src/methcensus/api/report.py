"""`methcensus report` as a function."""

from typing import Any

import pandas as pd

from methcensus.api.arguments import File, FileOrFrame, convert_inputs, run_job
from methcensus.api.results import FractionsResult, Saveable, list_prefixes
from methcensus.jobs.build_report import build_report
from methcensus.report.options import ReportOptions
from methcensus.report.page import Report

__all__ = ["Report", "make_report"]


def make_report(
    *prefixes: File | Saveable,
    fractions: FileOrFrame | FractionsResult | None = None,
    samples: FileOrFrame | None = None,
    estimates: FileOrFrame | None = None,
    **options: Any,
) -> Report:
    """Render results as one HTML page, as `methcensus report` does.

    Args:
        prefixes: of finished runs; or any of a run's files, or a directory of runs; or other functions' results.
        fractions: samples × cell types, from `deconvolve` or from any other program.
        samples: the `status` and `reason` of each of those samples, with the same index.
        estimates: their intervals, in the columns `sample`, `cell_type`, `low` and `high`.
        options: `title`, and `figures` (any of `svg`, `pdf` and `png`) to get each figure's file as well.

    Raises:
        InputError: a prefix matches no run, or the runs have no results to show.
    """
    if isinstance(fractions, FractionsResult):
        prefixes, fractions = (fractions, *prefixes), None
    arguments = {"fractions": fractions, "samples": samples, "estimates": estimates}
    tables = convert_inputs(**{name: _index_by_sample(t) for name, t in arguments.items() if t is not None})
    with list_prefixes(prefixes) as runs, run_job(build_report, ReportOptions, options, runs=runs, **tables) as result:
        return result.value


def _index_by_sample(table: FileOrFrame) -> FileOrFrame:
    """Without a `sample` column, even an index of integers has the sample names."""
    if not isinstance(table, pd.DataFrame):
        return table
    return table.set_index("sample" if "sample" in table else table.index.to_flat_index().rename("sample"))
