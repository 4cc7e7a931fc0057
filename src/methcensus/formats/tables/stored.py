"""Tables whose columns are stored with their types, as in Parquet files, R objects and DataFrames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from methcensus.core.dtypes import Floats

MIN_BATCH_ROWS = 512  # of a table stored by column, where each access to a column has a fixed cost


@dataclass(frozen=True, eq=False)
class StoredTable:
    names: list[str]  # row names, where there are any, are a first column with no name
    texts: dict[int, list[str]]  # the columns that are not numbers
    read_numbers: Callable[[list[int], int], Iterator[Floats]]  # given column indices and a batch size in rows
    frame_name: str = ""  # if it wraps a DataFrame, what to call that in messages
    metadata: dict[str, str] = field(default_factory=dict)  # as a text file's ## lines
    has_index: bool = False  # whether the first column holds row names

    def __str__(self) -> str:
        return self.frame_name

    def get_cells(self, column: int) -> list[str]:
        if column in self.texts:
            return self.texts[column]
        return [format_cell(value) for part in self.read_numbers([column], 1 << 20) for value in part[:, 0].tolist()]

    def iter_rows(self) -> Iterator[tuple[str, ...]]:
        """As text, from the header on."""
        yield tuple(self.names)
        yield from zip(*map(self.get_cells, range(len(self.names))), strict=True)


type TableInput = Path | StoredTable


def format_cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
