"""Score tables of fractions against the truth, matching samples and cell types by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import UNKNOWN_TYPE
from methcensus.core.matrix import Matrix
from methcensus.core.options import Options
from methcensus.core.result import Result
from methcensus.evaluation.fractions import Score, score_runs
from methcensus.formats.results.fractions import read_estimated_fractions, read_truth
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output


@define_job("methcensus score")
def score_fractions(workspace: Workspace, options: Options, files: Sequence[TableInput], truth: TableInput) -> Result:
    workspace.declare_outputs(["scores.tsv"])
    workspace.add_sources(files)
    tables: dict[str, Matrix] = {}
    for file in files:
        tables |= {
            f"{file}: {name}" if name in tables else name: table
            for name, table in read_estimated_fractions(file).items()
        }
    scores, unmatched = score_tables(tables, read_truth(truth))
    rows = [(method, *score) for method, method_scores in scores.items() for score in method_scores]
    columns = dict(zip(["method", *Score._fields], zip(*rows, strict=True), strict=True))
    warnings = [f"{key.replace('_', ' ')}: {format_names(names)}." for key, names in unmatched.items() if names]
    overall_rmse = {method: method_scores[-1].rmse for method, method_scores in scores.items()}
    return Result({"scores.tsv": make_table_output(columns)}, unmatched | {"warnings": warnings}, overall_rmse)


def score_tables(tables: Mapping[str, Matrix], truth: Matrix) -> tuple[dict[str, list[Score]], dict[str, Any]]:
    """`tables` has samples × cell types by method. Also returns the names that have no match, by QC key."""
    true = pd.DataFrame(truth.values, truth.markers, list(map(str.casefold, truth.columns)))
    true = true.loc[:, ~true.columns.duplicated(keep="last")]
    runs = []
    for table in tables.values():
        frame = pd.DataFrame(table.values, table.markers, table.columns)
        frame = frame.loc[frame.index.isin(true.index), frame.columns.map(str.casefold).isin(true.columns)]
        if frame.empty:
            names = (f"{t.source} ({format_names(t.columns if len(frame) else t.markers)})" for t in (table, truth))
            raise InputError(f"{' and '.join(names)} share no {'cell type' if len(frame) else 'sample'}.")
        expected = true.loc[frame.index, frame.columns.map(str.casefold)]
        runs.append((frame.columns.tolist(), frame.to_numpy(), expected.to_numpy()))
    samples = dict.fromkeys(sample for table in tables.values() for sample in table.markers)
    types = {name.casefold(): name for table in tables.values() for name in table.columns}
    unmatched = {
        "samples_without_truth": [sample for sample in samples if sample not in true.index],
        "samples_without_estimates": [sample for sample in truth.markers if sample not in samples],
        "cell_types_without_truth": [n for key, n in types.items() if key not in true.columns and key != UNKNOWN_TYPE],
        "cell_types_without_estimates": [name for name in truth.columns if name.casefold() not in types],
    }
    return dict(zip(tables, score_runs(runs), strict=True)), unmatched
