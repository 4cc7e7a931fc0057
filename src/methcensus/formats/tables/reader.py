"""Tables with named columns, such as sample sheets and regions, from text, a workbook, Parquet, R or a DataFrame."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.dtypes import F64, I64
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.formats.io.pipes import spool_if_pipe
from methcensus.formats.io.text import detect_binary_format, open_lines
from methcensus.formats.tables.delimited import (
    Head,
    NotANumberError,
    clean_cells,
    is_content,
    join_multiline_rows,
    parse_numbers,
    read_head,
)
from methcensus.formats.tables.stored import StoredTable, TableInput

_THOUSANDS = re.compile(r"\d{1,3}([,.' \xa0])\d{3}(\1\d{3})*")
_CHROMOSOME = re.compile(r"chr(\d+|[xy]|mt?)(_\w+)?", re.IGNORECASE)
_NOT_ROWS = ("#", "track ", "track\t", "browser ")


class MissingHeaderError(InputError):
    """No line of the file names the required columns."""


@dataclass(frozen=True)
class Table:
    path: TableInput
    lines: list[int]  # of each row
    columns: dict[str, list[str]]  # those that were requested
    other_columns: dict[str, list[str]]  # by their names, or their numbers from 1 where there is no header
    has_header: bool
    metadata: dict[str, str]
    header: list[str] = field(default_factory=list)  # every column's name as the file spells it

    def make_row_error(self, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.path}, {'line' if isinstance(self.path, Path) else 'row'} {self.lines[row]}: {problem}"
        )

    def get_cells(self, name: str) -> list[str]:
        return self.columns[name] if name in self.columns else self.other_columns[name]

    def get_nonempty_cells(self, name: str) -> list[str]:
        if "" in (cells := self.get_cells(name)):
            raise self.make_row_error(cells.index(""), f"the '{name}' cell is empty. Fill it in, or remove the row.")
        return cells

    def parse_floats(self, name: str) -> F64:
        try:
            return np.asarray(parse_numbers(self.get_cells(name)), dtype=np.float64)
        except NotANumberError as error:
            row = self.get_cells(name).index(error.cell)
            raise self.make_row_error(row, f"'{error.cell[:40]}' in column '{name}' is text, not a number.") from None

    def parse_integers(self, name: str, low: int, high: int) -> I64:
        cells: Any = self.get_cells(name)
        values = cells
        if isinstance(cells, list):  # not yet parsed as one of `integer_columns`
            if not "".join(self.get_nonempty_cells(name)).isdigit():
                cells[:] = [re.sub(r"\D", "", cell) if _THOUSANDS.fullmatch(cell) else cell for cell in cells]
            values = self.parse_floats(name)
        is_invalid = ~((values >= low) & (values <= high) & (values == np.floor(values)))
        if is_invalid.any():
            row = int(np.argmax(is_invalid))
            raise self.make_row_error(
                row, f"'{name}' must be a whole number from {low:,} to {high:,}, not '{str(cells[row])[:40]}'."
            )
        return values.astype(np.int64)


def normalise_column_name(column_name: str) -> str:
    return re.sub(r"[\s_.#-]", "", column_name.lower())


def read_table(
    path: TableInput,
    aliases_by_name: Mapping[str, Sequence[str]],
    required: Sequence[str],
    headerless_order: Sequence[str] = (),
    integer_columns: Container[str] = (),
    convert_lines: Callable[[Iterator[str]], Iterator[str]] = iter,
) -> Table:
    """`aliases_by_name` has the requested columns. `headerless_order` is their order in a file with no header.

    Naming the `integer_columns` of a large table lets numpy parse it. Unrequested columns may then be omitted.
    `convert_lines` rewrites the lines of a text file or a sheet before they are parsed, one for one.
    """

    def parse_table(source: RawTable) -> Table:
        if isinstance(source, StoredTable):
            return _read_stored(path, _match_stored_columns(path, aliases_by_name, required, source), source)
        lines: Iterator[tuple[int, str]] = enumerate(convert_lines(source), 1)
        head = read_head(lines, path)
        header_line, names, indices = _find_header(head, aliases_by_name, required, headerless_order)
        body = [line for line in head.lines if line[0] > header_line]
        if integer_columns and names:
            lines = iter(remainder := list(lines))
            if table := _parse_regular_rows(head, body + remainder, len(names), indices, integer_columns):
                return replace(table, header=names)
        table = _parse_rows(head, chain(body, join_multiline_rows(lines, path)), names, indices, len(required))
        return replace(table, header=names)

    with open_tables(path) as sources:
        return select_table(path, sources, parse_table, rank=lambda table: table.has_header)


def has_columns(path: TableInput, names: Sequence[str]) -> bool:
    """Whether the header of any sheet or object has all of `names`, as `read_table` would find them."""
    if isinstance(path, Path) and not path.is_file():
        return True  # a pipe can be read only once, so `read_table` must check its header
    aliases_by_name = dict.fromkeys(names, ())
    with open_tables(path) as sources:
        for source in sources.values():
            with suppress(MissingHeaderError):
                if isinstance(source, StoredTable):
                    return bool(_match_stored_columns(path, aliases_by_name, names, source))
                if first_line := next(filter(is_content, source), None):
                    head = read_head(enumerate(chain([first_line], source), 1), path)
                    return bool(_find_header(head, aliases_by_name, names, ()))
    return False


def _parse_regular_rows(
    head: Head, body: list[tuple[int, str]], width: int, indices: dict[str, int], integer_columns: Container[str]
) -> Table | None:
    """None if any row is irregular. `_parse_rows` then reads the table, or reports the error."""
    lines = [line for _, line in body]
    if {line.count(head.separator) for line in lines} != {width - 1} or '"' in "".join(lines):
        return None
    dtype = np.dtype([(name, np.int64 if name in integer_columns else object) for name in indices])
    try:
        rows = np.loadtxt(lines, dtype, comments=None, delimiter=head.separator, usecols=[*indices.values()], ndmin=1)
    except ValueError, OverflowError:
        return None
    columns = {name: rows[name] if name in integer_columns else clean_cells(rows[name].tolist()) for name in indices}
    return Table(head.path, [number for number, _ in body], columns, {}, True, head.metadata)  # type: ignore[arg-type]


def _parse_rows(
    head: Head, lines: Iterable[tuple[int, str]], names: list[str], indices: dict[str, int], min_width: int
) -> Table:
    path, line_numbers, rows = head.path, [], []
    for number, line in lines:
        # Under a header, a line with cells is a row even if it starts with #, as a sample's name may.
        is_comment = line.startswith(_NOT_ROWS) and (not names or head.separator not in line)
        if is_content(line) and not is_comment:
            line_numbers.append(number)
            rows.append(head.split_line(line, number))
    if not rows:
        raise InputError(f"{path} has no rows.")
    width = len(names) or max(min_width, *map(len, rows))
    for number, cells in zip(line_numbers, rows, strict=True):
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise InputError(f"{path}, line {number}: more cells than the header has. Quote cells with separators.")
        cells += [""] * (width - len(cells))
    cells_by_column = [clean_cells(column) for column in zip(*rows, strict=False)][:width]
    labels = names or [str(number + 1) for number in range(width)]
    return Table(
        path, line_numbers, *_split_columns(path, labels, indices, cells_by_column), bool(names), head.metadata
    )


def _match_stored_columns(
    path: TableInput, aliases_by_name: Mapping[str, Sequence[str]], required: Sequence[str], table: StoredTable
) -> dict[str, int]:
    indices = _match_columns(path, aliases_by_name, table.names)
    if "sample" in required and (table.has_index or table.names[:1] == [""]):
        indices.setdefault("sample", 0)
    if not indices.keys() >= set(required):
        absent = [name for name in required if name not in indices]
        raise MissingHeaderError(f"{path} needs the columns {', '.join(required)}, and lacks {', '.join(absent)}.")
    return indices


def _read_stored(path: TableInput, indices: dict[str, int], table: StoredTable) -> Table:
    columns = [clean_cells(table.get_cells(index)) for index in range(len(table.names))]
    if not columns[0]:
        raise InputError(f"{path} has no rows.")
    rows = list(range(1, len(columns[0]) + 1))
    return Table(path, rows, *_split_columns(path, table.names, indices, columns), True, table.metadata, table.names)


def _split_columns(
    path: TableInput, labels: list[str], indices: dict[str, int], columns: list[list[str]]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The requested columns by name, and the others by label."""
    others = [index for index, label in enumerate(labels) if label and index not in indices.values()]
    require_unique((labels[index] for index in others), "column", str(path))
    requested = {name: columns[index] for name, index in indices.items() if index < len(columns)}
    return requested, {labels[index]: columns[index] for index in others}


def _match_columns(
    path: TableInput, aliases_by_name: Mapping[str, Sequence[str]], cells: Sequence[str]
) -> dict[str, int]:
    keys, indices = list(map(normalise_column_name, cells)), {}
    for name, aliases in aliases_by_name.items():
        if matches := [key for key in map(normalise_column_name, (name, *aliases)) if key in keys]:
            require_unique((key for key in keys if key == matches[0]), "column", str(path))
            indices[name] = keys.index(matches[0])
    return indices


def _find_header(
    head: Head, aliases_by_name: Mapping[str, Sequence[str]], required: Sequence[str], headerless_order: Sequence[str]
) -> tuple[int, list[str], dict[str, int]]:
    rows = head.split_rows()
    for number, cells in rows:
        if headerless_order and _has_coordinates(cells):
            break  # a header further down would leave this row unread
        indices = _match_columns(head.path, aliases_by_name, cells)
        if (indices or len(required) == 1) and cells[0] == "" and "sample" in required and _has_row_names(rows, number):
            indices.setdefault("sample", 0)
        if all(name in indices for name in required):
            return number, cells, indices
    if headerless_order and (first_line := _find_first_row(rows, len(required), head.separator)):
        return first_line - 1, [], {name: index for index, name in enumerate(headerless_order)}
    raise MissingHeaderError(f"{head.path} needs a header with the columns {', '.join(required)}.")


def _has_coordinates(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[1].isdigit() and cells[2].isdigit() and not cells[0].startswith("#")


def _find_first_row(rows: list[tuple[int, list[str]]], min_width: int, separator: str) -> int | None:
    """The line number at which a table with no header starts. A damaged row counts, so that parsing reports it."""
    rows = [(number, cells) for number, cells in rows if not " ".join(cells).startswith(_NOT_ROWS)]
    intact = {number: cells[0] for number, cells in rows if len(cells) >= min_width and cells[1][:1].isdigit()}
    keys = set(intact.values())
    for number, cells in rows if intact else ():
        if number in intact or (separator != " " and any(map(str.isdigit, cells[2:3]))):
            return number
        # Any other title that starts with a chromosome's name has more words in that cell.
        if (cells[0] and cells[0] in keys) or _CHROMOSOME.fullmatch(cells[0]):
            return number
    return None


def _has_row_names(rows: list[tuple[int, list[str]]], header_line: int) -> bool:
    """R and pandas write row names under an empty column name, and number the rows that have none."""
    names = [cells[0] for number, cells in rows if number > header_line]
    return all(names) and not all(map(str.isdigit, names))


RawTable = Iterator[str] | StoredTable


@contextmanager
def open_tables(path: TableInput, threads: int = 1) -> Iterator[Mapping[str, RawTable]]:
    """By the name of the sheet or object."""
    if isinstance(path, StoredTable):
        yield {"": path}
        return
    with spool_if_pipe(path) as file, _open_file_tables(file, threads) as tables:
        yield tables


@contextmanager
def _open_file_tables(path: Path, threads: int) -> Iterator[Mapping[str, RawTable]]:
    if (file_format := detect_binary_format(path)) == "workbook":
        from methcensus.formats.tables.workbook import read_sheets

        yield {name: iter(lines) for name, lines in read_sheets(path).items()}
    elif file_format == "parquet":
        from methcensus.formats.tables.parquet import open_parquet

        with open_parquet(path) as table:
            yield {"": table}
    elif file_format == "hdf5":
        if not find_spec("h5py"):
            raise InputError(f"{path} is an HDF5 file, which needs h5py. Install it, or use Python 3.14.")
        from methcensus.formats.tables.anndata import open_anndata

        with open_anndata(path) as table:
            yield {"": table}
    elif file_format == "r":
        from methcensus.formats.tables.rdata import read_r_tables

        yield read_r_tables(path)
    else:
        with open_lines(path, threads) as lines:
            yield {"": lines}


def select_table[Parsed](
    path: TableInput,
    raw_tables: Mapping[str, RawTable],
    parse: Callable[[RawTable], Parsed],
    rank: Callable[[Parsed], int],
) -> Parsed:
    """Of the sheets or objects that can be read as the requested table, the one of highest rank."""
    tables, errors = {}, []
    for name, source in raw_tables.items():
        try:
            tables[name] = parse(source)
        except InputError as error:
            errors.append(error if len(raw_tables) == 1 else type(error)(f"'{name}': {error}"))
    if not tables:
        raise type(errors[0])(" ".join(map(str, errors[:3]))) if errors else InputError(f"{path} is empty.")
    highest = max(map(rank, tables.values()))
    best = [name for name in tables if rank(tables[name]) == highest]
    if len(best) > 1:
        raise InputError(
            f"{path} holds several such tables: {format_names(best)}. Save the one you mean in its own file."
        )
    return tables[best[0]]
