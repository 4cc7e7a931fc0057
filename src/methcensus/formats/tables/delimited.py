"""Delimited text: read as spreadsheets save it, and written so that R, pandas and spreadsheets read it alike."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, islice
from pathlib import Path
from typing import Any

from fastnumbers import try_array

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.formats.io.text import make_encoding_error
from methcensus.formats.metadata import parse_metadata
from methcensus.formats.tables.stored import TableInput

SEPARATORS = "\t;,|"  # in order of preference: a file with semicolons may also have decimal commas
MISSING = frozenset(["", ".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing"])
FORMULA_STARTS = ("=", "+", "-", "@")
_NOT_CONTENT = ("##", "```", "!Series_", "!series_", "!Sample_", "!sample_", "!Platform_", "!platform_")  # GEO's !
HEAD_LINES, HEAD_CHARACTERS = 300, 1 << 20
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_CELL = re.compile(r'(^|[\t;,| ])"(?:[^"]|"")*+"')
_OPEN_QUOTE = re.compile(r'(?:^|[\t;,|]) *"')
MAX_CELL_LINES = 100
WRITTEN_CELLS = 50_000  # formatted at once
_CONTENT = re.compile(r'[^\s;,|"]')


@dataclass(frozen=True)
class Head:
    """The first lines of a table, from which its layout is inferred."""

    path: TableInput
    lines: list[tuple[int, str]]  # with line numbers; no blank lines
    separator: str
    metadata: dict[str, str]  # from lines like ##key=value

    def split_line(self, line: str, number: int) -> list[str]:
        line = line.strip() if self.separator == " " else line.rstrip("\n")
        if '"' not in line:
            return line.split(None if self.separator == " " else self.separator)
        try:
            return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{self.path}, line {number}: {error}. Check its quotation marks.") from None

    def split_rows(self) -> list[tuple[int, list[str]]]:
        return [(number, clean_cells(self.split_line(line, number))) for number, line in self.lines]


def read_head(lines: Iterator[tuple[int, str]], path: TableInput) -> Head:
    """Take the first lines from `lines`, skipping blank ones and the `!` and `##` lines of metadata."""
    content_lines: list[tuple[int, str]] = []
    comments = []
    characters = 0
    for number, line in join_multiline_rows(lines, path):
        if "\0" in line:
            raise make_encoding_error(path)
        if not is_content(line):
            comments.append(line)
        else:
            content_lines.append((number, line))
            characters += len(line)
        if len(content_lines) >= HEAD_LINES or (characters > HEAD_CHARACTERS and len(content_lines) >= 12):
            break
    if not content_lines:
        raise InputError(f"{path} is empty.")
    metadata = parse_metadata(comments, path)
    unquoted = [_QUOTED.sub("", line) for _, line in content_lines]
    counts = {separator: sum(separator in line for line in unquoted) for separator in SEPARATORS}
    max_count = max(counts.values())
    if max_count < 0.3 * len(content_lines):
        return Head(path, content_lines, " ", metadata)
    separator = next(separator for separator, count in counts.items() if count >= 0.6 * max_count)
    return Head(path, content_lines, separator, metadata)


def join_multiline_rows(lines: Iterator[tuple[int, str]], path: TableInput) -> Iterator[tuple[int, str]]:
    """The lines, but with each line break within a quoted cell turned into a space."""
    for number, line in lines:
        continuation = islice(lines, MAX_CELL_LINES)
        while '"' in line and _has_open_quote(line) and not line.startswith(("!", "#")):
            if (following := next(continuation, None)) is None:
                raise InputError(f"{path}, line {number}: a quotation mark is never closed, or the file is truncated.")
            line = f"{line.rstrip()} {following[1]}"
        yield number, line


def _has_open_quote(line: str) -> bool:
    return _OPEN_QUOTE.search(_QUOTED_CELL.sub(r"\1", line)) is not None


def is_content(line: str) -> bool:
    return _CONTENT.search(line) is not None and not line.startswith(_NOT_CONTENT)


def clean_cell(cell: str) -> str:
    """A cell's text, without padding or the apostrophe that keeps a spreadsheet from running it."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def clean_cells(cells: Sequence[str]) -> list[str]:
    return list(map(clean_cell if "'" in "".join(cells) else str.strip, cells))  # str.strip is several times faster


def escape_formula(text: str) -> str:
    """With an apostrophe before text that a spreadsheet would run. `clean_cell` removes it."""
    return "'" + text if text.lstrip("'").startswith(FORMULA_STARTS) else text


class NotANumberError(ValueError):
    def __init__(self, cell: str) -> None:
        self.cell = cell


def parse_numbers(cells: list[str]) -> Floats:
    """NaN for missing values. Decimal commas and percent signs are understood."""
    return try_array(cells, on_fail=_parse_nonstandard_number)


def is_number(cell: str) -> bool:
    """A missing value counts as one."""
    try:
        _parse_nonstandard_number(cell)
    except NotANumberError:
        return False
    return True


@lru_cache(maxsize=64)  # a column may hold NA throughout
def _parse_nonstandard_number(cell: str) -> float:
    text = cell.strip().lower()
    if text in MISSING:
        return math.nan
    text = text.replace(",", ".").replace("−", "-")
    try:
        if "_" not in text:  # Python reads 1_2 as twelve
            return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        pass
    raise NotANumberError(cell)


def write_tsv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], metadata: str = "") -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write(metadata)
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_format_value, header))
        for batch in batched(rows, 1 + WRITTEN_CELLS // len(header), strict=False):
            writer.writerows(zip(*map(_format_column, zip(*batch, strict=True)), strict=True))


def write_columns(path: Path, columns: Mapping[str, Iterable[object]], metadata: str = "") -> None:
    """With `metadata`, the table has coordinates and its header starts with #."""
    first, *others = columns
    write_tsv(path, [f"#{first}" if metadata else first, *others], zip(*columns.values(), strict=True), metadata)


def _format_column(values: tuple[Any, ...]) -> Iterable[object]:
    """`_format_value` of each, without a call for each value where they are all floats or all plain text."""
    if (value_types := set(map(type, values))) == {float}:
        return ("%.10g " * len(values) % values).replace("nan", "NA").split()
    if value_types == {str} and all(escape_formula(text) == text for text in set(values)):
        return values
    return map(_format_value, values)


def _format_value(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}" if value == value else "NA"
    return escape_formula(value) if isinstance(value, str) else value
