"""Columns of numbers and names as lines of text, at the speed that tables of a whole genome need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from methcensus.core.dtypes import I64, U8, I64x2, Ints, compute_offsets
from methcensus.core.jit import helper, kernel

TEXT = -1
TAB, NEWLINE, DOT, MINUS, ZERO = b"\t\n.-0"
MAX_NUMBER_WIDTH = 22


@dataclass(frozen=True)
class StringArray:
    """Concatenated strings."""

    characters: U8
    bounds: I64

    @staticmethod
    def from_strings(strings: Sequence[str]) -> StringArray:
        encoded = [string.encode() for string in strings]
        return StringArray(
            np.frombuffer(bytearray().join(encoded), np.uint8), compute_offsets(np.array([len(e) for e in encoded]))
        )

    def to_strings(self) -> list[str]:
        """For ASCII."""
        text = self.characters[: self.bounds[-1]].tobytes().decode()
        return [text[start:end] for start, end in pairwise(self.bounds.tolist())]


@dataclass(frozen=True)
class Column:
    values: Ints | int
    decimals: int = 0  # the values are in units of the last decimal
    texts: StringArray | None = None  # or they are indices into these

    @staticmethod
    def from_constant(text: str) -> Column:
        return Column(0, texts=StringArray.from_strings([text]))

    @staticmethod
    def from_names(indices: Ints, names: Sequence[str]) -> Column:
        """Only the slice of `names` that is used is encoded, since a genome may have very many contigs."""
        low, high = (int(indices.min()), int(indices.max())) if len(indices) else (0, 0)
        return Column(indices - low, texts=StringArray.from_strings(names[low : high + 1]))


def render_rows(columns: Sequence[Column | Ints], row_count: int) -> tuple[U8, I64]:
    """Tab-separated lines, and their offsets."""
    specs = [column if isinstance(column, Column) else Column(column) for column in columns]
    table = np.empty((len(specs), row_count), np.int64)
    pools, bounds, size = [np.zeros(0, np.uint8)], [np.zeros(1, np.int64)], 0
    for values, column in zip(table, specs, strict=True):
        values[:] = column.values
        if column.texts:
            size += int(np.diff(column.texts.bounds)[values].sum()) + row_count
            values += sum(map(len, bounds)) - 1
            bounds.append(column.texts.bounds[1:] + sum(map(len, pools)))
            pools.append(column.texts.characters[: column.texts.bounds[-1]])
        else:
            size += MAX_NUMBER_WIDTH * row_count
    text, lines = np.empty(size, np.uint8), np.zeros(row_count + 1, np.int64)
    styles = np.array([TEXT if column.texts else column.decimals for column in specs])
    _render_rows(table, styles, np.concatenate(pools), np.concatenate(bounds), text, lines)
    return text[: lines[-1]], lines


@helper
def write_digits(text: U8, offset: int, value: int, min_digits: int) -> int:
    """Write a number that is not negative, padded with zeros to `min_digits`. Returns the end offset."""
    remainder, ten = np.uint64(value), np.uint64(10)
    width, limit = 1, ten
    while remainder >= limit:
        width += 1
        limit *= ten
    width = max(width, min_digits)
    for index in range(offset + width - 1, offset - 1, -1):
        text[np.uint64(index)] = np.uint64(ZERO) + remainder % ten
        remainder //= ten
    return offset + width


@kernel
def _render_rows(table: I64x2, styles: I64, characters: U8, bounds: I64, text: U8, lines: I64) -> None:
    offset = 0
    for row in range(table.shape[1]):
        for column in range(table.shape[0]):
            value, style = table[column, row], styles[column]
            if style == TEXT:
                for index in range(bounds[value], bounds[value + 1]):
                    text[np.uint64(offset)] = characters[np.uint64(index)]
                    offset += 1
            else:
                text[np.uint64(offset)] = MINUS
                offset = write_digits(text, offset + (value < 0), abs(value), style + 1)
                if style:
                    for index in range(offset, offset - style, -1):
                        text[index] = text[index - 1]
                    text[offset - style] = DOT
                    offset += 1
            text[np.uint64(offset)] = TAB
            offset += 1
        text[offset - 1] = NEWLINE
        lines[row + 1] = offset
