"""Many rows of a text matrix at once, by Arrow's parser, which is several times faster than splitting lines."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import csv

from methcensus.core.dtypes import Floats
from methcensus.formats.microarray.layout import Layout
from methcensus.formats.tables.delimited import MISSING, Head, clean_cell

NULL_VALUES = sorted({"NaN", *MISSING, *map(str.upper, MISSING)})


def parse_plain_rows(
    lines: Sequence[tuple[int, str]], head: Head, layout: Layout, columns: list[int]
) -> tuple[list[str], Floats, list[list[str]]] | None:
    """IDs, values and annotations. None if any row is irregular; the line parser then reads it or reports the error."""
    first = head.split_line(lines[0][1], lines[0][0])
    if len(first) < len(layout.names):
        return None
    empty = [*layout.spacers, *range(len(layout.names), len(first))]
    numbers, texts = list(map(str, columns)), list(map(str, [layout.id_column, *layout.annotations, *empty]))
    text = "".join([line for _, line in lines]).encode()
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=map(str, range(len(first)))),
            csv.ParseOptions(delimiter=head.separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(texts, pa.string()),
                include_columns=numbers + texts,
                null_values=NULL_VALUES,
                decimal_point="," if any("," in first[column] for column in columns) else ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = [table.column(name).to_pylist() for name in texts]
    ids, retained_count = list(map(clean_cell, cells[0])), 1 + len(layout.annotations)
    joined = ["".join(column) for column in cells]
    if len(ids) != len(lines) or "" in ids or '"' in "".join(joined) or "".join(joined[retained_count:]).strip():
        return None
    (batch,) = table.select(numbers).combine_chunks().to_batches()
    return ids, batch.to_tensor(null_to_nan=True).to_numpy(), cells[1:retained_count]
