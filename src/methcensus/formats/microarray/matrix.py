"""Beta matrices and references, in either orientation, from any table that `open_tables` opens."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched, chain
from tempfile import TemporaryFile

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import RANGE_PROBE_SUFFIX, KeysWithRangeProbes, Matrix, are_marker_ids, normalise_marker_id
from methcensus.core.parallel import Workers, split_range
from methcensus.formats.io.temporary import open_temp_directory
from methcensus.formats.io.text import describe_missing_newline
from methcensus.formats.microarray.layout import (
    Layout,
    find_layout,
    find_stored_layout,
    list_declared_types,
    validate_series_matrix,
)
from methcensus.formats.microarray.long_table import pivot_chunks
from methcensus.formats.microarray.position_ids import format_position_id
from methcensus.formats.microarray.sample_columns import SampleColumns, find_samples, select_level_column
from methcensus.formats.tables.delimited import Head, NotANumberError, clean_cell, is_content, parse_numbers, read_head
from methcensus.formats.tables.reader import RawTable, open_tables, select_table
from methcensus.formats.tables.stored import StoredTable, TableInput

CHUNK_CELLS = 500_000  # parsed at once by one thread


def read_matrix(path: TableInput, requested_keys: Collection[str] | None = None, threads: int = 1) -> Matrix:
    """The rows whose marker key is in `requested_keys`, or all. In text, the others are counted but not parsed."""
    with open_matrix(path, threads) as reader:
        return reader.read_rows(requested_keys)


@contextmanager
def open_matrix(path: TableInput, threads: int = 1, joins_coordinates: bool = True) -> Iterator[MatrixReader]:
    """With `joins_coordinates`, a row that has coordinates and no name gets an ID such as chr1:1000-1002."""

    def open_rows(source: RawTable) -> MatrixRows:
        return StoredRows(path, source) if isinstance(source, StoredTable) else TextRows(path, source, threads)

    with open_tables(path, threads) as sources:
        rows = select_table(path, sources, open_rows, rank=lambda rows: rows.layout.has_probes)
        yield MatrixReader(rows, joins_coordinates)


class MatrixReader:
    """It is read once, by `read` or by `blocks`."""

    def __init__(self, rows: MatrixRows, joins_coordinates: bool) -> None:
        self.path, self.head, self.layout = rows.path, rows.head, rows.layout
        self._rows = rows
        column_names = {index: self.layout.names[index] for index in self.layout.values}
        self._samples = SampleColumns(list(column_names.values()), list(column_names))
        if self.layout.long_columns:
            self._samples = select_level_column(self.path, column_names, self.layout.long_columns[1], "all samples")
        elif not are_marker_ids(column_names.values()) and not list_declared_types(column_names.values()):
            self._samples = find_samples(self.path, column_names)
        self.columns = self._samples.names
        self._joins_coordinates = joins_coordinates or self.layout.long_columns is not None
        self._detection_failures = np.zeros(len(self._samples.detection), dtype=np.int64)
        self._tested_row_count = 0

    @property
    def warnings(self) -> list[str]:
        """Complete once the rows have been read."""
        warnings = list(self._rows.warnings)
        if unused := self._samples.unused:
            warnings.append(f"{self.path}: columns that hold no levels were left out: {format_names(unused)}.")
        if total := int(self._detection_failures.sum()):
            tested = [self.columns[sample] for sample in self._samples.detection]
            order = np.argsort(-self._detection_failures, kind="stable")[: np.count_nonzero(self._detection_failures)]
            counts = format_names(f"{self._detection_failures[index]:,} in {tested[index]}" for index in order)
            limit = self._samples.detection_limit
            warnings.append(f"{self.path}: {total:,} values with detection p > {limit} count as missing: {counts}.")
        return warnings

    @property
    def failure_rates(self) -> Floats | None:
        """As in `Matrix`, over the rows that have been read."""
        if not self._samples.detection or self.layout.long_columns:
            return None
        rates = np.full(len(self.columns), np.nan)
        rates[list(self._samples.detection)] = self._detection_failures / max(self._tested_row_count, 1)
        return rates

    def read_rows(self, requested_keys: Collection[str] | None) -> Matrix:
        if self.layout.long_columns:
            sample_column = self.layout.names[self.layout.long_columns[0]]
            matrix = pivot_chunks(self._iter_chunks(None), sample_column, requested_keys, str(self.path))
        elif are_marker_ids(self.columns, requested_keys):
            matrix = self._read_transposed(requested_keys)
        elif self.layout.coordinate_columns and requested_keys is not None:  # the ID is not in one cell
            chunks = [chunk.select_markers(requested_keys) for chunk in self._iter_chunks(None)]
            skipped_count = sum(chunk.rows_skipped for chunk in chunks)
            matrix = replace(self._concatenate_chunks(chunks, self.columns), rows_skipped=skipped_count)
        else:
            matrix = self._concatenate_chunks(list(self._iter_chunks(requested_keys)), self.columns)
            matrix = replace(matrix, rows_skipped=self._rows.skipped)
        has_probes = self.layout.has_probes
        return replace(matrix, warnings=tuple(self.warnings), has_probes=has_probes, failure_rates=self.failure_rates)

    def iter_blocks(self, rows: int) -> Iterator[Matrix]:
        """Every marker in the file's order, `rows` at a time and then the rest. See `warnings` afterwards."""
        if self.layout.long_columns:
            matrix = self.read_rows(None)
            for block in split_range(len(matrix.markers), rows):
                yield Matrix(matrix.markers[block], matrix.columns, matrix.values[block], matrix.source)
            return
        if are_marker_ids(self.columns):
            yield from self._iter_transposed_blocks(rows)
            return
        buffered: list[Matrix] = []
        for chunk in self._iter_chunks(None, rows):
            buffered.append(chunk)
            if sum(len(part.markers) for part in buffered) >= rows:
                joined = self._concatenate_chunks(buffered, self.columns)
                parts = [joined.slice_rows(part) for part in split_range(len(joined.markers), rows)]
                buffered = [parts.pop()] if len(parts[-1].markers) < rows else []
                yield from parts
        if buffered:
            yield self._concatenate_chunks(buffered, self.columns)

    def _get_chunk_size(self, block_rows: int = 1) -> int:
        """A multiple of `block_rows` if one fits, so that blocks are not copied together from two chunks."""
        if self._rows.is_in_memory:
            return sys.maxsize
        size = 1 + CHUNK_CELLS // len(self.layout.names)
        return size // block_rows * block_rows or size

    def _iter_chunks(self, requested_keys: Collection[str] | None, block_rows: int = 1) -> Iterator[Matrix]:
        require_unique(self.columns, "column", str(self.path))
        size = self._get_chunk_size(block_rows)
        for chunk in self._rows.iter_chunks(requested_keys, self._samples.required_columns, size):
            levels, failed = self._samples.compute_levels(chunk.values)
            self._detection_failures += failed.sum(axis=0)
            self._tested_row_count += len(failed)
            yield replace(chunk, markers=self._get_row_ids(chunk), values=levels)

    def _get_row_ids(self, chunk: Matrix) -> list[str]:
        if not self.layout.coordinate_columns or not self._joins_coordinates:
            return chunk.markers
        coordinates = (chunk.annotations[self.layout.names[index]] for index in self.layout.coordinate_columns)
        return list(map(format_position_id, chunk.markers, *coordinates, strict=True))

    def _concatenate_chunks(self, chunks: list[Matrix], columns: list[str]) -> Matrix:
        if len(chunks) == 1 and (self._rows.is_in_memory or chunks[0].values.flags.c_contiguous):
            return replace(chunks[0], columns=columns)
        values = np.concatenate([np.empty((0, len(columns))), *(chunk.values for chunk in chunks)])
        names = [self.layout.names[index] for index in self.layout.annotations]
        texts = {name: [cell for chunk in chunks for cell in chunk.annotations[name]] for name in names}
        ids = [name for chunk in chunks for name in chunk.markers]
        return Matrix(ids, columns, np.ascontiguousarray(values), str(self.path), annotations=texts)

    def _read_transposed(self, requested_keys: Collection[str] | None) -> Matrix:
        names = self.layout.names
        columns = [
            index
            for index in self.layout.values
            if requested_keys is None or normalise_marker_id(names[index]) in requested_keys
        ]
        transposed = self._concatenate_chunks(
            list(self._rows.iter_chunks(None, columns, self._get_chunk_size())), [names[i] for i in columns]
        )
        require_unique(transposed.markers, "row", str(self.path))
        skipped = len(self.layout.values) - len(columns)
        return Matrix(transposed.columns, transposed.markers, transposed.values.T, str(self.path), skipped)

    def _iter_transposed_blocks(self, rows: int) -> Iterator[Matrix]:
        """The first marker is incomplete until the last sample is read, so the values are buffered on disk."""
        samples: list[str] = []
        with open_temp_directory() as directory, TemporaryFile(dir=directory) as temp_file:
            for chunk in self._rows.iter_chunks(None, self.layout.values, self._get_chunk_size()):
                samples += chunk.markers
                temp_file.write(chunk.values.tobytes())
            temp_file.flush()
            require_unique(samples, "row", str(self.path))
            for start in range(0, len(self.columns), rows):
                markers = self.columns[start : start + rows]
                offsets = (8 * (sample * len(self.columns) + start) for sample in range(len(samples)))
                data = b"".join(os.pread(temp_file.fileno(), 8 * len(markers), offset) for offset in offsets)
                values = np.frombuffer(data).reshape(len(samples), len(markers)).T.copy()
                yield Matrix(markers, samples, values, str(self.path))


type Lines = Sequence[tuple[int, str]]
MIN_ARROW_CELLS, MIN_ARROW_ROWS = 200_000, 50  # fewer do not amortise its import and per-column cost
MIN_KERNEL_CELLS = 4_000_000  # the kernel takes over after this many, since numba is slow to import
MAX_EXPECTED_MARKERS = 1000  # of those requested, when the number of cells is estimated


class MatrixRows:
    def __init__(self, head: Head, layout: Layout) -> None:
        self.path, self.head, self.layout = head.path, head, layout
        self.skipped, self.is_in_memory = 0, False
        self.warnings: list[str] = []

    def iter_chunks(self, requested_keys: Collection[str] | None, columns: list[int], size: int) -> Iterator[Matrix]:
        """The rows whose key is in `requested_keys`, or all, about `size` at a time, with unnamed columns."""
        raise NotImplementedError

    def _make_chunk(self, ids: list[str], values: Floats, texts: list[list[str]]) -> Matrix:
        names = (self.layout.names[index] for index in self.layout.annotations)
        annotations = {name: list(map(clean_cell, cells)) for name, cells in zip(names, texts, strict=True)}
        return Matrix(ids, [], values, str(self.path), annotations=annotations)

    def _make_number_error(self, location: str, column: int, cell: str) -> InputError:
        return InputError(
            f"{self.path}, {location}, column '{self.layout.names[column]}': '{cell.strip()[:40]}' is text, "
            "not a number. Correct it, or write NA for a missing value."
        )


class TextRows(MatrixRows):
    def __init__(self, path: TableInput, source: Iterator[str], threads: int) -> None:
        lines = enumerate(validate_series_matrix(source, path), 1)
        head = read_head(lines, path)
        super().__init__(head, find_layout(head))
        self._body = chain((line for line in head.lines if line[0] > self.layout.header_line), lines)
        self._threads = threads
        self._parsed_cell_count, self._has_plain_decimals = 0, head.separator != " "

    def iter_chunks(self, requested_keys: Collection[str] | None, columns: list[int], size: int) -> Iterator[Matrix]:
        groups = batched(self._iter_lines(requested_keys), size, strict=False)
        if requested_keys is not None:
            is_large = min(len(requested_keys), MAX_EXPECTED_MARKERS) * len(columns) > MIN_KERNEL_CELLS
            for lines in groups:
                if is_large and (chunk := self._parse_decimals(lines, columns)):
                    chunk = chunk.select_markers(requested_keys)
                    self.skipped += chunk.rows_skipped
                    yield chunk
                else:
                    yield self._parse_cells(lines, requested_keys, columns)
            return
        with ThreadPoolExecutor(self._threads) as pool:
            yield from Workers(self._threads, pool).map(lambda lines: self._parse_lines(lines, columns), groups)

    def _iter_lines(self, requested_keys: Collection[str] | None) -> Iterator[tuple[int, str]]:
        separator, id_column = self.head.separator, self.layout.id_column
        # Most lines of a whole array are rejected by the prefix of their ID, without splitting them.
        id_prefixes = {key.partition(separator)[0].partition("_")[0].strip(" \"'") for key in requested_keys or ()}
        is_prefiltered = requested_keys is not None and separator != " " and not self.layout.has_text_before_id
        suffix = RANGE_PROBE_SUFFIX if isinstance(requested_keys, KeysWithRangeProbes) else None
        number, line = 0, "\n"
        for number, line in self._body:
            if is_prefiltered:
                rest = line.split(separator, id_column)[-1] if id_column else line
                id_prefix = rest[: rest.find(separator)].partition("_")[0].strip(" \"'\t\xa0").lower()
                if id_prefix not in id_prefixes and id_prefix[-2:] != suffix and id_prefix and separator in rest:
                    self.skipped += 1
                    continue
            if is_content(line) and not (line.startswith("#") and separator not in line):
                yield number, line
        self._check_ending(line, number)

    def _parse_decimals(self, lines: Lines, columns: list[int]) -> Matrix | None:
        """By the kernel. None if the layout does not suit it, or once any row has not."""
        layout = self.layout
        is_plain = not layout.id_column and not layout.annotations and columns == list(range(1, len(layout.names)))
        if is_plain and self._has_plain_decimals:
            from methcensus.formats.microarray.decimal_parser import parse_decimal_rows

            if rows := parse_decimal_rows([line for _, line in lines], self.head.separator, len(columns)):
                return self._make_chunk(*rows, [])
            self._has_plain_decimals = False
        return None

    def _parse_lines(self, lines: Lines, columns: list[int]) -> Matrix:
        self._parsed_cell_count += len(lines) * len(columns)
        if self._parsed_cell_count > MIN_KERNEL_CELLS and (chunk := self._parse_decimals(lines, columns)):
            return chunk
        if len(lines) >= MIN_ARROW_ROWS and len(lines) * len(columns) >= MIN_ARROW_CELLS:
            from methcensus.formats.microarray.arrow_parser import parse_plain_rows

            if parsed := parse_plain_rows(lines, self.head, self.layout, columns):
                return self._make_chunk(*parsed)
        return self._parse_cells(lines, None, columns)

    def _parse_cells(self, lines: Lines, requested_keys: Collection[str] | None, columns: list[int]) -> Matrix:
        ids, rows, id_column = [], [], self.layout.id_column
        texts: list[list[str]] = [[] for _ in self.layout.annotations]
        is_contiguous = columns and columns == list(range(columns[0], columns[-1] + 1))
        for number, line in lines:
            cells = self.head.split_line(line, number)
            name = clean_cell(cells[id_column]) if len(cells) > id_column else ""
            if requested_keys is not None and normalise_marker_id(name) not in requested_keys:
                self.skipped += 1
                continue
            self._check_row(name, cells, line, number)
            selected = cells[columns[0] : columns[-1] + 1] if is_contiguous else [cells[index] for index in columns]
            try:
                rows.append(parse_numbers(selected))
            except NotANumberError as error:
                raise self._make_number_error(
                    f"line {number}", columns[selected.index(error.cell)], error.cell
                ) from None
            ids.append(name)
            for index, column in zip(self.layout.annotations, texts, strict=True):
                column.append(cells[index])
        return self._make_chunk(ids, np.array(rows).reshape(len(ids), len(columns)), texts)

    def _check_row(self, name: str, cells: list[str], line: str, number: int) -> None:
        width, location = len(self.layout.names), f"{self.path}, line {number}"
        if len(cells) < width:
            self._check_ending(line, number)
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{location}: {len(cells)} cells under a header of {width}. "
                "The file is truncated or the row is broken; write NA for a missing value."
            )
        if not name:
            raise InputError(f"{location}: the row has no ID. Name it or remove it.")
        if any(cells[index].strip() for index in self.layout.spacers):
            raise InputError(f"{location}: a column with values has no name. Name it in the header.")

    def _check_ending(self, line: str, number: int) -> None:
        if line.endswith("\n") or not is_content(line) or line.startswith("#"):
            return
        if len(self.head.split_line(line, number)) < len(self.layout.names):
            raise InputError(
                f"{self.path} is truncated: it ends in the middle of line {number}. Copy or download it again."
            )
        self.warnings.append(describe_missing_newline(self.path))


class StoredRows(MatrixRows):
    def __init__(self, path: TableInput, table: StoredTable) -> None:
        super().__init__(Head(path, [], "\t", table.metadata), find_stored_layout(path, table))
        self._table, self.is_in_memory = table, bool(table.frame_name)

    def iter_chunks(self, requested_keys: Collection[str] | None, columns: list[int], size: int) -> Iterator[Matrix]:
        ids = list(map(clean_cell, self._table.get_cells(self.layout.id_column)))
        if "" in ids:
            raise InputError(f"{self.path}, row {ids.index('') + 1}: the row has no ID. Name it or remove it.")
        texts = [self._table.get_cells(index) for index in self.layout.annotations]
        start = 0
        for values in self._iter_values(columns, size, len(ids)):
            rows = slice(start, start := start + len(values))
            chunk = self._make_chunk(ids[rows], values, [cells[rows] for cells in texts])
            if requested_keys is not None:
                chunk = chunk.select_markers(requested_keys)
                self.skipped += chunk.rows_skipped
            yield chunk

    def _iter_values(self, columns: list[int], size: int, row_count: int) -> Iterator[Floats]:
        """A column of numbers that has a word in it is stored as text."""
        parsed_texts = {column: self._parse_cells(column) for column in columns if column in self._table.texts}
        numeric_columns = [column for column in columns if column not in parsed_texts]
        start = 0
        for part in self._table.read_numbers(numeric_columns, size) if numeric_columns else [np.empty((row_count, 0))]:
            rows = slice(start, start := start + len(part))
            if parsed_texts:
                others = iter(part.T)
                part = np.column_stack([parsed_texts[c][rows] if c in parsed_texts else next(others) for c in columns])
            yield part

    def _parse_cells(self, column: int) -> Floats:
        cells = self._table.texts[column]
        try:
            return parse_numbers(cells)
        except NotANumberError as error:
            raise self._make_number_error(f"row {cells.index(error.cell) + 1}", column, error.cell) from None
