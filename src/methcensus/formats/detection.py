"""Whether a sample's file is a matrix or holds sequencing data. Detecting a matrix loads no kernel."""

import re
from collections.abc import Container
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from methcensus.core.errors import InputError
from methcensus.core.matrix import is_probe, normalise_marker_id
from methcensus.formats.io.signatures import TABLE_FORMATS
from methcensus.formats.io.text import detect_binary_format, make_encoding_error, open_lines
from methcensus.formats.microarray.layout import Layout, find_layout, is_data_row, validate_series_matrix
from methcensus.formats.microarray.position_ids import CONTIG_NAMES
from methcensus.formats.microarray.sample_columns import get_column_role, list_count_columns
from methcensus.formats.names import ALIGNMENT_SUFFIXES, PACKED_FORMATS
from methcensus.formats.tables.delimited import NotANumberError, parse_numbers, read_head

MATRIX, CALLS, TALLIES, WIDE, UNKNOWN = "matrix", "calls", "tallies", "wide", "unknown"
INSPECTED_LINES, INSPECTED_CHARACTERS = 120, 200  # a series matrix has about 80 lines above its table
INSPECTED_COLUMNS = 50
_CELL = re.compile(r'[^\t,;|"\n]+')
_COORDINATES = re.compile(r"\S+\s+\d+\s")
_CONTIG_HEADER = re.compile(rf"(?:^|[\s,;|\"#])(?:{'|'.join(CONTIG_NAMES)})(?:$|[\s,;|\"])", re.IGNORECASE)
_CONTIG = re.compile(r"chr\w+|[0-9]{1,2}|[XYM]|MT", re.IGNORECASE)


def detect_content(path: Path, markers: Container[str] = ()) -> str:
    """MATRIX, CALLS, TALLIES or WIDE on positive evidence, and otherwise UNKNOWN."""
    if path.suffix[1:] in PACKED_FORMATS:
        return CALLS
    if not path.is_file():  # only a matrix can be read in one pass
        return MATRIX
    if binary_format := detect_binary_format(path):
        return MATRIX if binary_format in TABLE_FORMATS else UNKNOWN
    if _starts_with_marker_ids(path, markers):
        return MATRIX
    table = _inspect_table(path, markers)
    if table.level_column_count > 1 or (table.level_column_count and table.has_marker_ids):
        return MATRIX
    from methcensus.formats.dialect_detection import detect_dialect
    from methcensus.formats.sequencing.wide import open_wide_table

    if open_wide_table(path):
        return WIDE
    if (dialect := detect_dialect(path)) and dialect.format != "reference":
        return TALLIES if dialect.format == TALLIES else CALLS
    return MATRIX if table.is_matrix else UNKNOWN


def _starts_with_marker_ids(path: Path, markers: Container[str]) -> bool:
    """False if a header above the first ID names a contig column, since the table may then hold counts."""
    with open_lines(path) as lines:
        for line in islice(lines, INSPECTED_LINES):
            start = line[:INSPECTED_CHARACTERS]
            if _CONTIG_HEADER.search(start) and not line.startswith("!"):
                return False
            cells = _CELL.findall(start)[:2]
            is_marker = any(is_probe(cell) or normalise_marker_id(cell) in markers for cell in cells)
            if is_marker and not _COORDINATES.match(line) and not _starts_with_coordinates(cells):
                return True
    return False


def _starts_with_coordinates(cells: list[str]) -> bool:
    return len(cells) > 1 and _CONTIG.fullmatch(cells[0]) is not None and cells[1].isdecimal()


class _TableEvidence(NamedTuple):
    is_matrix: bool  # if it is in no sequencing format
    has_marker_ids: bool = False
    level_column_count: int = 0  # 0 if any column may hold counts


def _inspect_table(path: Path, markers: Container[str]) -> _TableEvidence:
    try:
        with open_lines(path) as lines:
            head = read_head(enumerate(validate_series_matrix(lines, path), 1), path)
        rows = head.split_rows()
    except InputError:  # the matrix reader reports it
        return _TableEvidence(is_matrix=True)
    data = [cells for _, cells in rows if is_data_row(cells)]
    has_coordinates = _has_coordinates(data)
    try:
        layout = find_layout(head)
    except InputError:
        return _TableEvidence(is_matrix=bool(data) and not has_coordinates)
    data = [cells for number, cells in rows if number > layout.header_line and len(cells) >= len(layout.names)]
    has_marker_ids = layout.has_probes or any(normalise_marker_id(cells[layout.id_column]) in markers for cells in data)
    roles = set(map(get_column_role, layout.names[:INSPECTED_COLUMNS]))
    if layout.has_probes and not roles.isdisjoint(("average", "detection")):  # columns that only arrays have
        return _TableEvidence(is_matrix=True, has_marker_ids=True, level_column_count=1)
    level_count = _count_level_columns(layout, data)
    if has_coordinates and not layout.coordinate_columns and not layout.long_columns:
        is_named = not _starts_with_coordinates(layout.names) and _CONTIG_HEADER.search(" ".join(layout.names[:4]))
        is_matrix = bool(is_named) and (has_marker_ids or level_count > 0)
        return _TableEvidence(is_matrix, has_marker_ids, level_count * is_matrix)
    if layout.is_keyed_by_position:
        return _TableEvidence(level_count > 0, has_marker_ids or bool(layout.long_columns), level_count)
    return _TableEvidence(True, has_marker_ids, level_count if has_marker_ids else 0)


def _has_coordinates(rows: list[list[str]]) -> bool:
    """Whether most rows have a contig and then an integer. A contig has the `chr` prefix or is repeated."""
    for column in range(2):
        contigs = [cells[column] for cells in rows if len(cells) > column + 2 and cells[column + 1].isdecimal()]
        if 2 * len(contigs) > len(rows) and (
            contigs[-1].lower().startswith("chr") or (column == 0 and 2 * len(set(contigs)) <= len(contigs))
        ):
            return True
    return False


def _count_level_columns(layout: Layout, rows: list[list[str]]) -> int:
    """0 if any value column is named like a count, or has only integers of which some exceed 1."""
    columns = [layout.long_columns[1]] if layout.long_columns else layout.values[:INSPECTED_COLUMNS]
    if not rows or list_count_columns(layout.names[column] for column in columns):
        return 0
    try:
        values = np.array([parse_numbers([cells[column] for cells in rows]) for column in columns], ndmin=2)
    except NotANumberError:
        return 0
    is_integer = ~(np.floor(values) < values).any(axis=1)
    return 0 if is_integer.all() or (values[is_integer] > 1).any() else len(columns)


def detect_data_type(path: Path, declared_format: str | None, markers: Container[str]) -> str:
    """As `detect_content`, unless the user has declared the format. An unknown file is an error."""
    if path.suffix.lower() in ALIGNMENT_SUFFIXES:
        raise InputError(f"{path} holds alignments. Run read-call on it with --fragments, and give what that writes.")
    if declared_format:
        return declared_format if declared_format in (MATRIX, TALLIES, WIDE) else CALLS
    if (content := detect_content(path, markers)) != UNKNOWN:
        return content
    if detect_binary_format(path):
        raise make_encoding_error(path)
    with open_lines(path) as lines:
        rows = [re.split(r"[\s,;|]+", line.replace('"', "").strip()) for line in islice(lines, INSPECTED_LINES)]
    if _has_coordinates(rows):
        raise InputError(
            f"{path} has genomic coordinates, but its columns fit no known format of counts, fragments or levels. "
            "Give it a header that names them, such as chrom, pos, methylated and total. If each column after the "
            "coordinates holds one sample's levels, name the samples in the header and pass --format matrix."
        )
    raise InputError(
        f"{path} does not look like a table of numbers, or like counts or fragments in a known format. A matrix needs "
        "a header line, then on each line an ID and its values. For other formats, see --format."
    )
