"""The fractions, estimates and samples tables that estimators write, and tables of known fractions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, require_unique
from methcensus.core.estimates import DETECTED, Estimates
from methcensus.core.matrix import Matrix
from methcensus.core.result import Output
from methcensus.formats.microarray.matrix import read_matrix
from methcensus.formats.tables.delimited import HEAD_LINES, is_number, read_head, write_tsv
from methcensus.formats.tables.reader import MissingHeaderError, has_columns, normalise_column_name, read_table
from methcensus.formats.tables.stored import TableInput

SUMS = "sums.tsv"
MAX_UNNORMALISED_SUM = 3  # some methods report coefficients over 1; if most rows sum to more, they are percentages
SUM_TOLERANCE = 0.11  # the fractions of up to 20 cell types, rounded to 1%, can sum to this much over 1


def make_estimate_outputs(runs: Sequence[Estimates], sums: Sequence[Estimates] = ()) -> dict[str, Output]:
    """The fractions are those of the first run, and so is the samples table that the library returns.

    `sums` has an item for each run, whose `cell_types` are groups; or it is empty.
    """
    first, long_tables = runs[0], {"estimates.tsv": (runs, "cell_type"), SUMS: (sums, "group")}

    def load_table(suffix: str) -> Any:
        import pandas as pd  # which the estimators' commands do not need

        if suffix in long_tables:
            header, rows = tabulate_estimates(*long_tables[suffix], (False, True, None))
            table = pd.DataFrame(rows, columns=header)
            return table.astype({DETECTED: "boolean"}) if DETECTED in table else table
        index = pd.Index(first.samples, name="sample")
        if suffix == "samples.tsv":
            return pd.DataFrame(first.tabulate_samples(), index)
        return pd.DataFrame(first.fractions, index, pd.Index(first.cell_types, name="cell_type"))

    writers = {
        "fractions.tsv": lambda path: write_truth(path, first.samples, first.cell_types, first.fractions),
        "estimates.tsv": lambda path: write_tsv(path, *tabulate_estimates(runs, "cell_type")),
        "samples.tsv": lambda path: _write_samples(path, runs),
    }
    if sums:
        writers[SUMS] = lambda path: write_tsv(path, *tabulate_estimates(sums, "group"))
    return {suffix: Output(write, partial(load_table, suffix)) for suffix, write in writers.items()}


def tabulate_estimates(
    runs: Sequence[Estimates], name_column: str, labels: Sequence[object] = ("false", "true", np.nan)
) -> tuple[list[str], Iterator[Sequence[object]]]:
    """`labels` are the values of the column `detected`: no, yes, and not estimable."""
    bounds = list(dict.fromkeys(["low", "high", *(name for run in runs for name in run.bounds)]))

    def generate_rows() -> Iterator[Sequence[object]]:
        for run in runs:
            samples = (sample for sample in run.samples for _ in run.cell_types)
            missing = np.full_like(run.fractions, np.nan)
            tables = {"fraction": run.fractions} | {name: run.bounds.get(name, missing) for name in bounds}
            if DETECTED in tables:
                tables[DETECTED] = np.array(labels, object)[np.nan_to_num(tables[DETECTED], nan=2).astype(np.intp)]
            numbers = (table.ravel().tolist() for table in tables.values())
            yield from zip(samples, repeat(run.method), run.cell_types * len(run.samples), *numbers)

    return ["sample", "method", name_column, "fraction", *bounds], generate_rows()


def _write_samples(path: Path, runs: Sequence[Estimates]) -> None:
    tables = [run.tabulate_samples() for run in runs]
    names = list(dict.fromkeys(name for table in tables for name in table))
    rows = (
        row
        for run, table in zip(runs, tables, strict=True)
        for row in zip(run.samples, repeat(run.method), *(table.get(name, repeat(np.nan)) for name in names))
    )
    write_tsv(path, ["sample", "method", *names], rows)


def read_truth(path: TableInput) -> Matrix:
    """Its `markers` are the samples, and its `columns` the cell types. Percentages are converted to fractions."""
    return convert_to_fractions(_read_wide_table(path))


def read_estimated_fractions(path: TableInput) -> dict[str, Matrix]:
    """Samples × cell types for each method of an estimates table; or a fractions table, keyed by the file's name."""
    if has_columns(path, ["cell_type", "fraction"]):
        return _read_long_table(path)
    table = _read_wide_table(path)
    if are_percentages(np.nansum(table.values, axis=1)):
        table = replace(table, values=table.values / 100)
    return {Path(str(path)).name.removesuffix(".fractions.tsv"): table}


def are_percentages(row_sums: Floats) -> bool:
    """Of an estimator's table, whose rows need not sum to 1 or 100."""
    return bool((row_sums > MAX_UNNORMALISED_SUM).sum() > (row_sums > 0).sum() / 2)


def _name_sample_column(lines: Iterator[str], path: TableInput) -> Iterator[str]:
    """The same lines, with `sample` as the name of the first or last column, if that has the samples' names.

    The header is the row of text above the first row of numbers, so a sample named `ID` is not mistaken for it.
    """
    first_lines = list(islice(lines, HEAD_LINES))
    head = read_head(enumerate(first_lines, 1), path)
    rows = head.split_rows()
    for index, ((number, header), (_, cells)) in enumerate(pairwise(rows)):
        if "sample" in map(normalise_column_name, header):
            break
        if len(cells) == len(header) + 1 and not is_number(cells[0]):  # R leaves out the name of its row names
            header = ["", *header]
        text_columns = [column for column, cell in enumerate(cells) if not is_number(cell)]
        if len(cells) != len(header) or text_columns not in ([0], [len(cells) - 1]):
            continue
        (column,) = text_columns
        names = header[:column] + header[column + 1 :]
        is_table = all(len(row) == len(cells) for _, row in rows[index + 1 :])
        if is_table and not any(map(is_number, names)) and names:
            header[column] = "sample"
            if first_lines[number - 1].count('"') % 2 == 0:  # the header has one line
                quoted = ('"' + name.replace('"', '""') + '"' for name in header)
                first_lines[number - 1] = head.separator.join(quoted) + "\n"
            break
    return chain(first_lines, lines)


def _read_wide_table(path: TableInput) -> Matrix:
    try:
        sheet = read_table(path, {"sample": ()}, ("sample",), convert_lines=partial(_name_sample_column, path=path))
    except MissingHeaderError:
        table = read_matrix(path)
    else:
        names = [name for name, cells in sheet.other_columns.items() if any(is_number(cell) for cell in cells if cell)]
        values = np.array([sheet.parse_floats(name) for name in names]).reshape(len(names), len(sheet.lines)).T
        table = Matrix(sheet.get_nonempty_cells("sample"), names, values, str(path))
    require_unique(table.markers, "sample", str(path))
    if not table.columns:
        raise InputError(f"{path} needs a column of fractions for each cell type, after the sample names.")
    return table


def _read_long_table(path: TableInput) -> dict[str, Matrix]:
    import pandas as pd  # which the estimators' commands do not need

    keys = ["method", "sample", "cell_type"]
    table = read_table(path, dict.fromkeys([*keys, "fraction"], ()), required=[*keys, "fraction"])
    frame = pd.DataFrame({key: table.get_nonempty_cells(key) for key in keys}).assign(
        fraction=table.parse_floats("fraction")
    )
    if (is_duplicate := frame.duplicated(keys)).any():
        method, sample, cell_type, _ = frame[is_duplicate].iloc[0]
        raise InputError(f"{path} has more than one row for {cell_type} in {sample} by {method}.")
    matrices = {}
    for method, rows in frame.groupby("method", sort=False):
        samples, cell_types = rows["sample"].unique().tolist(), rows["cell_type"].unique().tolist()
        values = rows.pivot(index="sample", columns="cell_type", values="fraction").loc[samples, cell_types]
        matrices[str(method)] = Matrix(samples, cell_types, values.to_numpy(copy=True), str(path))
    return matrices


def _is_in_percent(table: Matrix) -> bool:
    """A single outlier, or a row on the other scale, raises an error instead of rescaling the other values."""
    values = table.values
    is_large, sums = values > 1 + SUM_TOLERANCE, np.nansum(values, axis=1)
    if not is_large.any():
        return False
    sums_to_one = (np.abs(sums - 1) <= SUM_TOLERANCE) & ((values > 0).sum(axis=1) > 1)
    row, column = np.argwhere(is_large)[0]
    is_outlier = is_large.sum() == 1 and (values > 0).sum() > 2 and abs(sums[row] / 100 - 1) > SUM_TOLERANCE
    if is_outlier or sums_to_one.sum() >= is_large.any(axis=1).sum():
        raise InputError(
            f"{table.source} has {values[row, column]:g} for {table.columns[column]} in {table.markers[row]}, "
            "though its other values are fractions of 1. Correct it, or write % after every percentage."
        )
    if sums_to_one.any():
        raise InputError(
            f"the values of {table.markers[np.argmax(sums_to_one)]} in {table.source} sum to 1, though other rows are "
            "in percent. Use one scale, or write % after every percentage."
        )
    return True


def convert_to_fractions(table: Matrix) -> Matrix:
    values = table.values / 100 if _is_in_percent(table) else table.values
    is_invalid = (values < 0).any(axis=1) | (np.nansum(values, axis=1) > 1 + SUM_TOLERANCE)
    if is_invalid.any():
        raise InputError(
            f"the fractions of {table.markers[is_invalid.argmax()]} in {table.source} are negative or sum to over 1. "
            "Give a row for each sample and a column for each cell type, and no other columns."
        )
    return replace(table, values=values)


def write_truth(path: Path, samples: Sequence[str], cell_types: Sequence[str], fractions: Floats) -> None:
    write_tsv(path, ["sample", *cell_types], ([s, *row] for s, row in zip(samples, fractions.tolist(), strict=True)))
