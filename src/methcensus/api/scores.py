"""`methcensus score` as a function."""

from collections.abc import Sequence
from typing import Any

from methcensus.api.arguments import FileOrFrame, convert_input, convert_inputs, run_job
from methcensus.api.results import ResultTable
from methcensus.core.options import Options
from methcensus.jobs.score_fractions import score_fractions


def score(estimated: FileOrFrame | Sequence[FileOrFrame], truth: FileOrFrame, **options: Any) -> ResultTable:
    """Compare fractions with the truth, as `methcensus score` does.

    Args:
        estimated: samples × cell types, or an estimates table of any number of methods; or several of these.
        truth: samples × cell types. Samples and types are matched by name; `attrs` of the result lists any others.
    """
    tables = estimated if isinstance(estimated, list | tuple) else [estimated]
    files = [convert_input(table, "fractions") for table in tables]
    with run_job(score_fractions, Options, options, files=files, **convert_inputs(truth=truth)) as result:
        return ResultTable.from_result(result, "scores.tsv")
