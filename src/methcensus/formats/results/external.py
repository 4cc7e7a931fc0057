"""Another program's fractions, as a run that has all the tables of ours."""

from dataclasses import replace

from methcensus.core.errors import InputError
from methcensus.formats.results.fractions import read_estimated_fractions
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.reader import Table

METHOD = "external"


def complete_external_run(run: Run, status: str) -> Run:
    """Its fractions may be in any layout that `score` reads. Without a samples table, every sample has `status`."""
    path = run.get_path("fractions.tsv")
    matrix, *other_methods = read_estimated_fractions(path).values()
    if other_methods:
        raise InputError(f"{path} has the fractions of several methods. Give each method its own file.")
    samples, cell_types = list(matrix.markers), list(matrix.columns)
    cells = [["NA" if value != value else repr(value) for value in row] for row in matrix.values.tolist()]
    columns_by_suffix = {
        "fractions.tsv": {"sample": samples} | {name: [row[k] for row in cells] for k, name in enumerate(cell_types)},
        "estimates.tsv": {
            "sample": [sample for sample in samples for _ in cell_types],
            "method": [METHOD] * matrix.values.size,
            "cell_type": cell_types * len(samples),
            "fraction": [cell for row in cells for cell in row],
            **dict.fromkeys(("low", "high"), ["NA"] * matrix.values.size),
        },
        "samples.tsv": {"sample": samples}
        | {name: [text] * len(samples) for name, text in (("method", METHOD), ("status", status), ("reason", ""))},
    }
    tables = {
        suffix: run.read_output(suffix)
        if suffix != "fractions.tsv" and run.has_output(suffix)
        else Table(path, list(range(len(columns["sample"]))), columns, {}, True, {})
        for suffix, columns in columns_by_suffix.items()
    }
    return replace(run, tables=tables)
