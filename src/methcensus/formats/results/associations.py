"""The tables of `compare`, `ewas` and `celldmc`, which have a row for each cell type or probe and each tested term."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pandas as pd

from methcensus.core.dtypes import Floats
from methcensus.core.parallel import split_range
from methcensus.core.result import Output
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.delimited import FORMULA_STARTS, escape_formula, write_columns

WRITE_BLOCK_ROWS = 50_000
COMPARISON, COMPARED_FRACTIONS = "comparison.tsv", "compared_fractions.tsv"
FRACTION_PREFIX = "fraction:"  # of a cell type's column in COMPARED_FRACTIONS, so that any name is possible
EWAS, EWAS_POINTS, CELLDMC = "ewas.tsv", "ewas_points.tsv", "celldmc.tsv"


def make_tests_output(id_name: str, ids: Sequence[str], columns: Mapping[str, Floats | list[str]]) -> Output:
    """Each of `columns` is an array of IDs × tests, or a list of a label for each test."""
    test_count = next(len(column) for column in columns.values() if isinstance(column, list))

    def write_table(path: Path) -> None:
        labels = {name: _quote_cells(column) for name, column in columns.items() if isinstance(column, list)}
        with path.open("w", encoding="utf-8", newline="") as stream:
            stream.write("\t".join([id_name, *columns]) + "\n")
            for rows in split_range(len(ids), 1 + WRITE_BLOCK_ROWS // test_count):
                names = list(chain.from_iterable(map(repeat, _quote_cells(ids[rows]), repeat(test_count))))
                cells = (
                    labels[name] * (rows.stop - rows.start) if isinstance(column, list) else _format_cells(column[rows])
                    for name, column in columns.items()
                )
                stream.write("\n".join(map("\t".join, zip(names, *cells, strict=True))) + "\n")

    def load_frame() -> pd.DataFrame:
        rows, tests = np.divmod(np.arange(len(ids) * test_count), test_count)
        cells = {
            name: pd.Index(column)[tests] if isinstance(column, list) else column.ravel()
            for name, column in columns.items()
        }
        return pd.DataFrame({id_name: pd.Index(ids)[rows], **cells})

    return Output(write_table, load_frame)


def make_frame_output(load_frame: Callable[[], pd.DataFrame]) -> Output:
    return Output(lambda path: write_columns(path, {str(k): v.tolist() for k, v in load_frame().items()}), load_frame)


def read_output_frame(run: Run, suffix: str, text_columns: Sequence[str]) -> pd.DataFrame:
    """All other columns are numbers."""
    table = run.read_output(suffix, *text_columns)
    cells = table.columns.items()
    return pd.DataFrame({name: texts if name in text_columns else table.parse_floats(name) for name, texts in cells})


def _format_cells(values: Floats) -> list[str]:
    """As `write_tsv` formats them, but with one call for all."""
    return ("%.10g\t" * values.size % tuple(values.ravel().tolist())).replace("nan", "NA").split("\t")[:-1]


def _quote_cells(texts: Sequence[str]) -> Sequence[str]:
    joined = "".join(texts)
    if not any(character in joined for character in (*FORMULA_STARTS, *'"\t\r\n')):
        return texts

    def quote_cell(text: str) -> str:
        csv.writer(stream := io.StringIO(), delimiter="\t").writerow([escape_formula(text)])
        return stream.getvalue().removesuffix("\r\n")

    return list(map(quote_cell, texts))
