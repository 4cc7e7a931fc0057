"""Excel and OpenDocument workbooks. calamine allocates a sheet's whole used range, so that is measured first."""

import marshal
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

import numpy as np

from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError, format_names
from methcensus.formats.io.read_warnings import add_read_warning
from methcensus.formats.io.temporary import WRITE_ERRNOS, open_temp_directory
from methcensus.formats.tables import workbook_lines
from methcensus.formats.tables.workbook_lines import DAMAGED, ENCRYPTED, MAX_CELLS, TOO_LARGE, convert_workbook

MAX_INFLATED_BYTES = 2_000_000_000
MAX_ROWS, MAX_COLUMNS = 1 << 20, 1 << 14  # Excel's
# A stray cell is alone in its row or column, and lies beyond this many empty ones.
MIN_ROW_GAP, MIN_COLUMN_GAP = 1000, 100
MAX_STRAY_CELLS = 100
MAX_IN_PROCESS_BYTES = 1 << 28  # an upper bound on calamine's memory, over which a child process reads the workbook
CELL_BYTES = 128
CHUNK_BYTES = 1 << 22
_CELL_REFERENCE = re.compile(rb"""r=["']([A-Za-z]++\d++)["'][^<>]*+(?<!/)>""")  # of a cell that has content
_REFERENCE_BYTES = 11  # one more than in XFD1048576
_PROBLEMS = {
    ENCRYPTED: "is protected by a password. Save a copy without one.",
    DAMAGED: "is a zip archive, or a damaged or locked workbook. Unpack it, or save it again as .xlsx.",
    TOO_LARGE: (
        f"is too large a workbook: a sheet may span {MAX_CELLS:,} cells from A1 and must fit in memory, and the file "
        f"may inflate to {MAX_INFLATED_BYTES / 1e9:g} GB. Delete any cells far outside the table, or save it as CSV."
    ),
}


@dataclass(frozen=True)
class _UsedRange:
    cell_count: int  # from A1, without the stray cells; 0 if no cell states its position
    stray_cells: list[bytes]  # their references, such as ZZ100000


def read_sheets(path: Path) -> dict[str, list[str]]:
    """The rows of each visible sheet that has any, as tab-separated lines."""
    with ExitStack() as stack:
        try:
            source, is_small = _prepare_workbook(path, stack)
        except InputError:
            raise
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno in WRITE_ERRNOS:
                raise
            raise _make_error(path, DAMAGED) from None
        with source.open("rb") as stream:
            sheets = convert_workbook(stream) if is_small else _convert_in_child_process(stream)
    if isinstance(sheets, str):
        raise _make_error(path, sheets)
    return sheets


def _make_error(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {_PROBLEMS[problem]}")


def _convert_in_child_process(stream: BinaryIO) -> dict[str, list[str]] | str:
    command = [sys.executable, "-P", workbook_lines.__file__]
    process = subprocess.run(command, stdin=stream, capture_output=True)
    return TOO_LARGE if process.returncode else marshal.loads(process.stdout)


def _prepare_workbook(path: Path, stack: ExitStack) -> tuple[Path, bool]:
    """The workbook without its stray cells, and whether it is known to need little memory."""
    if not is_zipfile(path):
        return path, False
    with path.open("rb") as stream, ZipFile(stream) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if not any(re.fullmatch(r"(.*[/\\])?(workbook\.(xml|bin)|content\.xml)", name.lower()) for name in sizes):
            raise _make_error(path, DAMAGED)
        if sum(sizes.values()) > MAX_INFLATED_BYTES:
            raise _make_error(path, TOO_LARGE)
        sheet_names = (name for name in sizes if re.search(r"worksheets/[^/]+\.xml$", name.lower()))
        ranges = {name: _measure_sheet(archive, name, path) for name in sheet_names}
        source = path
        if stray_cells := [cell.decode() for used in ranges.values() for cell in used.stray_cells]:
            add_read_warning(f"{path}: single cells far outside the table were ignored: {format_names(stray_cells)}.")
            source = stack.enter_context(open_temp_directory()) / "workbook.xlsx"
            _copy_without_stray_cells(archive, ranges, source)
    string_bytes = sum(size for name, size in sizes.items() if "sharedstrings" in name.lower())
    cell_counts = [used.cell_count for used in ranges.values()]
    max_bytes = 8 * sum(sizes.values()) + sum(cell_counts) * (CELL_BYTES + string_bytes)
    return source, bool(cell_counts) and all(cell_counts) and max_bytes <= MAX_IN_PROCESS_BYTES


def _iter_chunks(archive: ZipFile, name: str) -> Iterator[bytes]:
    """A member's bytes, split between cells."""
    remainder = b""
    with archive.open(name) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            text = remainder + chunk
            end = text.rfind(b"c>") + 2 if b"c>" in chunk else len(text)
            remainder = text[end:]
            yield text[:end]
    yield remainder


def _parse_references(references: list[bytes]) -> tuple[I64, I64]:
    """Row and column numbers, from 1."""
    characters = np.array(references, f"S{_REFERENCE_BYTES}").view(np.uint8).reshape(-1, _REFERENCE_BYTES)
    rows, columns = np.zeros((2, len(references)), np.int64)
    for codes in characters.T[: max(map(len, references), default=0)].copy():
        columns = np.where(codes >= ord("A"), 26 * columns + (codes & 31), columns)
        rows = np.where((codes > 0) & (codes < ord("A")), 10 * rows + (codes & 15), rows)
    if (rows > MAX_ROWS).any() or (columns > MAX_COLUMNS).any():
        raise ValueError
    return rows, columns


def _measure_sheet(archive: ZipFile, name: str, path: Path) -> _UsedRange:
    row_counts, column_counts = np.zeros(MAX_ROWS + 1, np.int32), np.zeros(MAX_COLUMNS + 1, np.int32)
    height = cell_count = 0
    for chunk in _iter_chunks(archive, name):
        rows, columns = _parse_references(_CELL_REFERENCE.findall(chunk))
        for counts, numbers in ((row_counts, rows), (column_counts, columns)):
            increments = np.bincount(numbers)
            counts[: len(increments)] += increments
        height, cell_count = max(height, int(rows.max(initial=0))), cell_count + len(rows)
        if cell_count > MAX_CELLS + MAX_STRAY_CELLS:
            raise _make_error(path, TOO_LARGE)
    last_row, stray_rows = _find_table_end(row_counts[: height + 1], MIN_ROW_GAP)
    last_column, stray_columns = _find_table_end(column_counts, MIN_COLUMN_GAP)
    if last_row * last_column > MAX_CELLS:
        raise _make_error(path, TOO_LARGE)
    stray_cells = []
    for chunk in _iter_chunks(archive, name) if stray_rows or stray_columns else ():
        rows, columns = _parse_references(references := _CELL_REFERENCE.findall(chunk))
        stray_cells += [references[index] for index in np.flatnonzero((rows > last_row) | (columns > last_column))]
    return _UsedRange(last_row * last_column, stray_cells)


def _find_table_end(cell_counts: np.ndarray, min_gap: int) -> tuple[int, int]:
    """Given the number of cells in each row or column: the table's last one, and the number of stray cells after it."""
    used = np.flatnonzero(cell_counts)
    for index in np.flatnonzero(np.diff(used) > min_gap).tolist():
        beyond = cell_counts[used[index + 1 :]]
        if len(beyond) <= MAX_STRAY_CELLS and beyond.max() == 1:
            return int(used[index]), len(beyond)
    return int(used.max(initial=0)), 0


def _copy_without_stray_cells(archive: ZipFile, ranges: Mapping[str, _UsedRange], target: Path) -> None:
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            references = b"|".join(ranges[name].stray_cells) if name in ranges else b""
            pattern = re.compile(rb"""(?s)<((?:\w+:)?c)\s[^<>]*?r=["'](?:%b)["'][^<>]*+(?<!/)>.*?</\1>""" % references)
            with copy.open(name, "w") as stream:
                for chunk in _iter_chunks(archive, name):
                    stream.write(pattern.sub(b"", chunk) if references else chunk)
