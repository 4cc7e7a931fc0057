"""Selected columns of a large machine-written text file, as arrays, a few megabytes at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from xopen import xopen

from methcensus.core.binary import read_i64, read_u8
from methcensus.core.coordinates import MAX_POSITION, make_loci
from methcensus.core.dtypes import I64, U8, I64x2, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.jit import helper, kernel
from methcensus.core.parallel import Workers
from methcensus.core.progress import track_file
from methcensus.formats.io import bgzf
from methcensus.formats.io.text import (
    MAX_LINE_LENGTH,
    describe_missing_newline,
    open_decompressed,
    require_complete_text,
    translate_read_errors,
)
from methcensus.formats.tables.delimited import clean_cell

# Column types. DECIMAL is in millionths, or ABSENT. WORD is its first 7 characters.
# SPAN is the location of its text: start << SPAN_BITS | size. DIGEST is a hash of its text.
# LEVEL is a DECIMAL that is also ABSENT if it is -1, or if it is empty and another column follows.
SKIP, CONTIG, INTEGER, DECIMAL, WORD, SPAN, DIGEST, LEVEL = range(8)
MILLION, ABSENT = 1_000_000, -1
SPAN_BITS = 28
EACH_BYTE = 0x0101010101010101
MAX_DECIMALS = 18  # that an integer holds
DECIMAL_UNITS = 10.0 ** -np.arange(MAX_DECIMALS + 1)
CHUNK_BYTES = 1 << 21
LINE_BYTES = 1 << 12  # spare capacity of a chunk, so that completing its last line seldom copies it
HEAD_BYTES = 1 << 18
_BLANKS = bytes(range(33))
TAB, NEWLINE, RETURN, SPACE, HASH, ZERO, DOT, MINUS, PLUS, LETTER_E = b"\t\n\r #0.-+e"
type TextReader = Callable[[Workers], Iterator[U8]]  # complete lines, a few megabytes at a time


@dataclass(frozen=True)
class Chunk:
    text: U8
    contigs: I64  # indices into the reader's `contigs`
    columns: dict[str, I64]
    first_line: int = 1

    def __getitem__(self, name: str) -> I64:
        return self.columns[name]

    def take(self, rows: I64) -> Chunk:
        return Chunk(self.text, self.contigs[rows], {name: column[rows] for name, column in self.columns.items()})

    def find_line(self, row: int) -> int:
        """The line number in the file of a row of the chunk as it was read."""
        lines = enumerate(self.text.tobytes().split(b"\n"), self.first_line)
        return [number for number, line in lines if line.lstrip(_BLANKS)[:1] not in b"#"][row]

    def get_text(self, column: str, row: int) -> str:
        """A cell of a SPAN column."""
        start, size = divmod(int(self[column][row]), 1 << SPAN_BITS)
        return self.text[start : start + size].tobytes().decode(errors="replace")


def encode_word(text: str) -> int:
    """What a WORD column holds for this text."""
    return int.from_bytes(text.encode()[:7], "little")


def read_first_lines(path: Path) -> list[str]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. It is read more than once, so it cannot be a pipe.")
    require_complete_text(path)
    with translate_read_errors(path), xopen(path, "rb", threads=0) as stream:
        start = stream.read(HEAD_BYTES)
        start += stream.readline(MAX_LINE_LENGTH)
        return start.decode("utf-8-sig").splitlines()


class ColumnReader:
    """Cells are separated by tabs or spaces. Empty lines and those that start with # are skipped."""

    def __init__(
        self,
        path: Path,
        column_specs: Mapping[str, tuple[int, int]],
        header_lines: int = 0,
        separator: str | None = None,
        threads: int = 1,
        read_texts: TextReader | None = None,
    ) -> None:
        """`column_specs` has each requested column's 0-based index and type. At most one is the CONTIG.

        With `separator`, the file was saved by a spreadsheet: see `normalise_cells`.
        `read_texts` gives some of the file's lines in place of all. Errors then have the wrong line numbers.
        """
        self.path, self._header_lines, self._separator = path, header_lines, separator
        self._threads, self._read_texts = threads, read_texts or partial(_iter_file_lines, path)
        self.contigs: list[str] = []
        self.warnings: list[str] = []
        self._indices: dict[bytes, int] = {}
        self._names = sorted(column_specs, key=column_specs.__getitem__)
        self._column_types = np.full(max(index for index, _ in column_specs.values()) + 1, SKIP)
        for index, column_type in column_specs.values():
            self._column_types[index] = column_type

    def __iter__(self) -> Iterator[Chunk]:
        with ThreadPoolExecutor(self._threads) as pool:
            yield from self._iter_chunks(Workers(self._threads, pool))

    def _split_lines(self, text: U8) -> tuple[U8, I64x2, I64x2, int, int]:
        table = np.empty((len(self._names), len(text) // (2 * len(self._column_types)) + 1), np.int64)
        changes = np.empty((table.shape[1], 3), np.int64)
        row_count, change_count, line_count, error_column = _split_lines(text, self._column_types, table, changes)
        return text, table[:, :row_count], changes[:change_count], line_count, error_column

    def _iter_chunks(self, workers: Workers) -> Iterator[Chunk]:
        line = self._header_lines + 1
        for text, table, changes, line_count, error_column in workers.map(self._split_lines, self._iter_texts(workers)):
            if error_column:
                raise InputError(
                    f"{self.path}, line {line + line_count}: column {error_column} is missing or is not the number "
                    "that this format has there. The file is truncated, damaged, or in another format."
                )
            contigs = self._index_contigs(text, changes, table.shape[1])
            yield Chunk(text, contigs, dict(zip(self._names, table, strict=True)), line)
            line += line_count

    def _index_contigs(self, text: U8, changes: I64x2, row_count: int) -> I64:
        _, first_indices, inverse = np.unique(changes[:, 2], return_index=True, return_inverse=True)
        order, indices, view = np.argsort(first_indices), np.zeros(len(first_indices), np.int64), text.data
        starts, sizes = (column.tolist() for column in np.divmod(changes[first_indices[order], 1], 1 << SPAN_BITS))
        names = [bytes(view[start : start + size]) for start, size in zip(starts, sizes, strict=True)]
        with translate_read_errors(self.path):
            self.contigs += [name.decode().removeprefix("\ufeff") for name in names if name not in self._indices]
        indices[order] = [self._indices.setdefault(name, len(self._indices)) for name in names]
        return np.repeat(indices[inverse], np.diff(changes[:, 0], append=row_count))

    def _iter_texts(self, workers: Workers) -> Iterator[U8]:
        """Complete lines after the header, each with its line break."""
        to_skip = self._header_lines
        with translate_read_errors(self.path):
            for text in self._read_texts(workers):
                if text[-1] != NEWLINE:
                    if RETURN in text[:-1] and NEWLINE not in text:
                        raise InputError(f"{self.path} ends lines with a carriage return alone. Use Unix line endings.")
                    self.warnings.append(describe_missing_newline(self.path))
                    text = np.append(text, np.uint8(NEWLINE))
                if to_skip:
                    ends = np.flatnonzero(text == NEWLINE)[:to_skip]
                    text, to_skip = text[ends[-1] + 1 :], to_skip - len(ends)
                yield (
                    np.frombuffer(normalise_cells(bytearray(text), self._separator), np.uint8)
                    if self._separator
                    else text
                )


def _iter_file_lines(path: Path, workers: Workers) -> Iterator[U8]:
    with path.open("rb") as raw:
        is_bgzf = bgzf.is_bgzf(raw.read(18))
    return _iter_bgzf_lines(path, workers) if is_bgzf else _iter_stream_lines(path)


def _iter_stream_lines(path: Path) -> Iterator[U8]:
    with open_decompressed(path) as stream:
        while True:
            text = np.empty(CHUNK_BYTES + LINE_BYTES, np.uint8)
            if not (size := stream.readinto(text[:CHUNK_BYTES].data)):  # type: ignore[attr-defined]
                return
            remainder = np.frombuffer(stream.readline(MAX_LINE_LENGTH), np.uint8)
            _check_line_length(path, len(remainder))
            if len(remainder) > LINE_BYTES:
                yield np.concatenate([text[:size], remainder])
            else:
                text[size : size + len(remainder)] = remainder
                yield text[: size + len(remainder)]


def _iter_bgzf_lines(path: Path, workers: Workers) -> Iterator[U8]:
    """libdeflate inflates BGZF's small blocks faster than any stream can be."""
    bgzf.require_eof_marker(path, bgzf.EOF_BLOCK, str(path))
    remainder = np.zeros(0, np.uint8)
    with path.open("rb") as stream, track_file(stream, Path(str(path)).name):
        for inflated in workers.map(
            partial(bgzf.inflate_blocks, source=str(path)), bgzf.read_blocks(stream, b"", str(path))
        ):
            text = bgzf.prepend_remainder(remainder, inflated)
            text, remainder = np.split(text, [_find_last_line_end(text)])
            _check_line_length(path, len(remainder))
            if len(text):
                yield text
    if len(remainder):
        yield remainder


def _check_line_length(path: Path, size: int) -> None:
    if size >= MAX_LINE_LENGTH:
        raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters, so it is not a table.")


@kernel
def _find_last_line_end(text: U8) -> int:
    offset = len(text)
    while offset and text[offset - 1] != NEWLINE:
        offset -= 1
    return offset


def normalise_cells(text: bytearray, separator: str) -> bytearray:
    """Lines from a spreadsheet as a program would write them: tabs, no quotes, decimal points, NA for an empty cell."""
    if b'"' in text:  # a quoted separator would shift the cells after it, so its cell is made unreadable
        text = bytearray(re.sub(rb'"[^"\n]*"', lambda cell: b"0?" if separator.encode() in cell[0] else cell[0], text))
    text = text.translate(
        bytes.maketrans(b"," + separator.encode(), b".\t"), b'"\r'
    )  # a separator comma takes precedence
    if separator != " " and b" " in text:  # a space within a cell must not split it
        text = bytearray(re.sub(rb"(?m)(?<![^\t\n]) +| +(?=[\t\n])", b"", text).replace(b" ", b"_"))
    if b"\t\t" in text or b"\t\n" in text or text.startswith(b"\t"):
        text = bytearray(re.sub(rb"(?m)(?<=\t)(?=[\t\n])|^(?=\t)", b"NA", re.sub(rb"(?m)^\t+$", b"", text)))
    return text


@helper
def mask_bytes_at_least(packed: int, minimum: int) -> int:
    """The top bit of each of eight bytes that is `minimum` or more."""
    return ((packed & 0x7F * EACH_BYTE) + (0x80 - minimum) * EACH_BYTE | packed) & EACH_BYTE << 7


@helper
def combine_digits(digits: int) -> int:
    """The number whose eight digits are the bytes of `digits`, from the lowest byte on."""
    value = digits * 10 + (digits >> 8) & 0x00FF00FF00FF00FF
    value = value * 100 + (value >> 16) & 0x0000FFFF0000FFFF
    return value * 10_000 + (value >> 32) & 0xFFFFFFFF


@helper
def read_integer(text: U8, offset: int) -> tuple[int, int]:
    """The digits at `offset`, and their end offset. The text must end with a line break."""
    value = 0
    if offset + 8 <= len(text):  # eight bytes at once, since the digit count defeats branch prediction
        digits = read_i64(text, offset) ^ ZERO * EACH_BYTE
        size = trailing_zeros(mask_bytes_at_least(digits, 10)) >> 3
        value = combine_digits(digits << 32 - 4 * size << 32 - 4 * size)
        offset += size
    while 0 <= read_u8(text, offset) - ZERO <= 9:
        value = 10 * value + read_u8(text, offset) - ZERO & 0x3FFFFFFFFFFFFFFF
        offset += 1
    return value, offset


@helper
def _read_decimal(text: U8, start: int) -> tuple[float, int]:
    integer_part, offset = read_integer(text, start)
    value = float(integer_part)
    if read_u8(text, offset) == DOT:
        first = offset + 1
        fraction, offset = read_integer(text, first)
        if offset - first > MAX_DECIMALS:
            fraction = 0
            for index in range(first, first + MAX_DECIMALS):
                fraction = 10 * fraction + read_u8(text, index) - ZERO
        value += fraction * DECIMAL_UNITS[min(offset - first, MAX_DECIMALS)]
    if offset > start and read_u8(text, offset) | 0x20 == LETTER_E:
        negative = read_u8(text, offset + 1) == MINUS
        exponent, offset = read_integer(text, offset + 1 + (read_u8(text, offset + 1) in (MINUS, PLUS)))
        value *= 10.0 ** (min(exponent, 30) * (-1 if negative else 1))
    return min(value, 1e12), offset


@helper
def _find_cell_end(text: U8, offset: int) -> int:
    while offset + 8 <= len(text):
        size = trailing_zeros(mask_bytes_at_least(read_i64(text, offset), SPACE + 1) ^ EACH_BYTE << 7) >> 3
        offset += size
        if size < 8:
            return offset
    while read_u8(text, offset) > SPACE:
        offset += 1
    return offset


@helper
def _follows_empty_cell(text: U8, start: int) -> bool:
    return start > 1 and read_u8(text, start - 2) == TAB and read_u8(text, start - 1) == TAB


@kernel
def _split_lines(text: U8, column_types: I64, table: I64x2, changes: I64x2) -> tuple[int, int, int, int]:
    """Returns the counts of rows, contig changes and lines, and the 1-based column of an error or 0."""
    offset = row = change_count = line_count = 0
    last_hash = 0
    while offset < len(text):
        while read_u8(text, offset) <= SPACE and read_u8(text, offset) != NEWLINE:
            offset += 1
        if read_u8(text, offset) not in (NEWLINE, HASH):
            output_row = 0
            for column in range(len(column_types)):
                while read_u8(text, offset) <= SPACE:
                    if read_u8(text, offset) == NEWLINE:
                        return row, change_count, line_count, column + 1
                    offset += 1
                column_type, start, value = column_types[column], offset, 0
                if column_type == SKIP:
                    offset = _find_cell_end(text, offset)
                    continue
                if column_type == INTEGER:
                    value, offset = read_integer(text, offset)
                    if read_u8(text, offset) > SPACE:  # R writes 100000 as 1e+05
                        number, offset = _read_decimal(text, start)
                        value = int(number + 0.5)
                        if read_u8(text, offset) > SPACE or abs(value - number) > 1e-3:
                            return row, change_count, line_count, column + 1
                elif column_type == WORD:
                    offset = _find_cell_end(text, offset)
                    for index in range(min(offset - start, 7)):
                        value |= read_u8(text, start + index) << 8 * index
                elif column_type == LEVEL and column + 1 < len(column_types) and _follows_empty_cell(text, start):
                    value = ABSENT
                elif column_type in (DECIMAL, LEVEL):
                    number, offset = _read_decimal(text, offset)
                    value = int(number * MILLION + 0.5)
                    if offset == start or (offset == start + 1 and read_u8(text, start) == DOT):  # nan, NA, * or .
                        value, offset = ABSENT, _find_cell_end(text, offset)
                    if read_u8(text, start) == MINUS:
                        number, offset = _read_decimal(text, start + 1)
                        if number != 1 or column_type != LEVEL:
                            return row, change_count, line_count, column + 1
                    if read_u8(text, offset) > SPACE:
                        return row, change_count, line_count, column + 1
                elif column_type == CONTIG:
                    while read_u8(text, offset) > SPACE:
                        value = value * 1_000_003 + read_u8(text, offset)
                        offset += 1
                    if value != last_hash or not row:
                        changes[change_count, 0], changes[change_count, 2] = row, value
                        changes[change_count, 1] = start << SPAN_BITS | offset - start
                        change_count, last_hash = change_count + 1, value
                else:
                    offset = _find_cell_end(text, offset)
                    value = start << SPAN_BITS | offset - start
                    if column_type == DIGEST:
                        value = 0
                        for index in range(start, offset):
                            value = value * 1_000_003 + read_u8(text, index)
                table[np.uint64(output_row), np.uint64(row)] = value
                output_row += 1
            row += 1
        while read_u8(text, offset) != NEWLINE:
            offset += 1
        offset, line_count = offset + 1, line_count + 1
    return row, change_count, line_count, 0


SIZE_MASK = (1 << SPAN_BITS) - 1
UNPARSED = 1 << 62


class RegionRows:
    """Each chunk comes with its rows' loci, whose positions may be negative, and their indices in `names`."""

    def __init__(self, path: Path, column_specs: Mapping[str, tuple[int, int]], header_lines: int) -> None:
        self.reader = ColumnReader(
            path, {"chrom": (0, CONTIG), "start": (1, SPAN), "region": (3, SPAN), **column_specs}, header_lines
        )
        self._indices: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._indices)

    def get_indices(self, names: Iterable[str]) -> list[int]:
        """For those names that have been read so far."""
        return [self._indices[name] for name in names if name in self._indices]

    def __iter__(self) -> Iterator[tuple[Chunk, I64, I64]]:
        for chunk in self.reader:
            positions, hashes = np.empty((2, len(chunk.contigs)), np.int64)
            _read_cells(chunk.text, chunk["start"], chunk["region"], positions, hashes)
            for row in np.flatnonzero(np.abs(positions) > MAX_POSITION).tolist():
                positions[row] = self._parse_position(chunk.get_text("start", row))
            runs = find_run_starts(hashes)
            _, first_indices, inverse = np.unique(hashes[runs], return_index=True, return_inverse=True)
            indices = np.zeros(len(first_indices), np.int64)
            for index in np.argsort(first_indices).tolist():
                name = clean_cell(chunk.get_text("region", runs[first_indices[index]]))
                indices[index] = self._indices.setdefault(name, len(self._indices))
            regions = np.repeat(indices[inverse], np.diff(runs, append=len(hashes)))
            yield chunk, make_loci(chunk.contigs, positions), regions

    def _parse_position(self, text: str) -> int:
        """Such as R's 1e+05."""
        try:
            if (value := float(text)).is_integer() and abs(value) <= MAX_POSITION:
                return int(value)
        except ValueError:
            pass
        raise InputError(f"{self.reader.path} has '{text[:40]}' in column 2, which must be a position.")


@kernel
def _read_cells(text: U8, starts: I64, names: I64, positions: I64, hashes: I64) -> None:
    for row in range(len(starts)):
        offset, size = starts[row] >> SPAN_BITS, starts[row] & SIZE_MASK
        negative = read_u8(text, offset) == MINUS and size > 1
        value, end = read_integer(text, offset + negative)
        positions[row] = UNPARSED if end != offset + size or size > 12 else -value if negative else value
        offset, value = names[row] >> SPAN_BITS, 0
        for index in range(offset, offset + (names[row] & SIZE_MASK)):
            value = value * 1_000_003 + read_u8(text, index)
        hashes[row] = value
