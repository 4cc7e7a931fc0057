"""Sorted genomic tables as BGZF, with the index that tabix reads (the CSI and tabix formats of hts-specs)."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from methcensus.core.coordinates import POSITION_BITS, get_contig_indices, get_positions
from methcensus.core.dtypes import I64, Ints, compute_offsets, find_run_starts
from methcensus.formats.io import bgzf
from methcensus.formats.tables.column_writer import Column, render_rows

WINDOW_BITS = 14
TBI_LEVELS, CSI_LEVELS = 5, 6
TBI_MAX_POSITION = 1 << WINDOW_BITS + 3 * TBI_LEVELS
ZERO_BASED = 0x10000
BED_COLUMNS = (ZERO_BASED, 1, 2, 3)  # tabix's description of a table: flags, and the contig, start and end columns


class IndexEntries(NamedTuple):
    """Offsets are BGZF virtual offsets: a block's start << 16 | a byte within it."""

    run_keys: I64  # contig << 32 | bin, for each run of lines in one bin
    run_offsets: I64
    window_keys: I64  # contig << 32 | window, for each line that ends in a later window than all earlier lines
    window_offsets: I64


@dataclass(frozen=True)
class EncodedRows:
    data: bytes  # lines, compressed
    entries: IndexEntries  # with offsets from the start of `data`


def encode_rows(columns: Sequence[Column | Ints], starts: I64, ends: I64) -> EncodedRows:
    """Compress a line for each interval. `starts` and `ends` are loci, sorted by start. Thread-safe."""
    text, line_offsets = render_rows(columns, len(starts))
    blocks = bgzf.compress_blocks(text.data)
    block_starts = compute_offsets(np.array([len(block) for block in blocks]))

    def get_offsets(rows: I64) -> I64:
        block_indices, byte_offsets = np.divmod(line_offsets[rows], bgzf.BLOCK_DATA_BYTES)
        return block_starts[block_indices] << 16 | byte_offsets

    first_windows, last_windows = starts >> WINDOW_BITS, np.maximum(ends - 1, starts) >> WINDOW_BITS
    rows = np.union1d(find_run_starts(first_windows), find_run_starts(last_windows))
    first_windows, last_windows = first_windows[rows], last_windows[rows]
    # A bin is stored as its height above the windows and its index at that height, which suits both TBI and CSI.
    shifts = range(0, 3 * CSI_LEVELS, 3)
    heights = sum((first_windows >> shift != last_windows >> shift).astype(np.int64) for shift in shifts)
    contigs = get_contig_indices(starts[rows]) << POSITION_BITS
    keys = contigs | heights << 24 | get_positions(starts[rows]) >> WINDOW_BITS + 3 * heights
    max_windows = np.maximum.accumulate(contigs | get_positions(last_windows << WINDOW_BITS) >> WINDOW_BITS)
    runs, maxima = find_run_starts(keys), find_run_starts(max_windows)
    entries = IndexEntries(keys[runs], get_offsets(rows[runs]), max_windows[maxima], get_offsets(rows[maxima]))
    return EncodedRows(b"".join(blocks), entries)


class TableWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.entries = stream, list[IndexEntries]()

    def write_rows(self, chunk: EncodedRows) -> None:
        run_keys, run_offsets, window_keys, window_offsets = chunk.entries
        start = self._stream.tell() << 16
        self.entries.append(IndexEntries(run_keys, run_offsets + start, window_keys, window_offsets + start))
        self._stream.write(chunk.data)


@contextmanager
def open_table_writer(
    path: Path, header: str, contigs: Sequence[str], columns: tuple[int, ...] | None = BED_COLUMNS, csi: bool = False
) -> Iterator[TableWriter]:
    """Unless `columns` is None, also writes PATH.tbi, or PATH.csi with `csi` or positions past TBI_MAX_POSITION."""
    with path.open("wb") as stream:
        stream.writelines(bgzf.compress_blocks(header.encode()))
        writer = TableWriter(stream)
        writer.write_rows(encode_rows([Column(0)], np.zeros(0, np.int64), np.zeros(0, np.int64)))
        yield writer
        eof = stream.tell() << 16
        stream.write(bgzf.EOF_BLOCK)
    if columns:
        entries = IndexEntries(*map(np.concatenate, zip(*writer.entries, strict=True)))
        csi |= bool(get_positions(entries.window_keys).max(initial=0) << WINDOW_BITS >= TBI_MAX_POSITION)
        index = _build_index(entries, eof, contigs, columns, csi)
        Path(f"{path}.{'csi' if csi else 'tbi'}").write_bytes(b"".join([*bgzf.compress_blocks(index), bgzf.EOF_BLOCK]))


def _build_index(entries: IndexEntries, eof: int, contigs: Sequence[str], columns: tuple[int, ...], csi: bool) -> bytes:
    run_keys, run_offsets, window_keys, window_offsets = entries
    levels = CSI_LEVELS if csi else TBI_LEVELS
    bins: dict[int, dict[int, list[int]]] = {}
    for key, (start, end) in zip(run_keys.tolist(), pairwise([*run_offsets.tolist(), eof]), strict=True):
        chunks = bins.setdefault(key >> POSITION_BITS, {}).setdefault(key & 0xFFFFFFFF, [])
        if chunks and chunks[-1] >> 16 == start >> 16:  # reading to the end of a block is cheaper than a seek
            chunks[-1] = end
        else:
            chunks += start, end
    names = b"".join(contigs[contig].encode() + b"\0" for contig in bins)
    metadata = struct.pack("<7i", *columns, ord("#"), 0, len(names)) + names
    if csi:
        parts = [b"CSI\1", struct.pack("<3i", WINDOW_BITS, levels, len(metadata)), metadata]
        parts.append(struct.pack("<i", len(bins)))
    else:
        parts = [b"TBI\1", struct.pack("<i", len(bins)), metadata]
    bounds = [*find_run_starts(get_contig_indices(window_keys)).tolist(), len(window_keys)]
    for contig_bins, (low, high) in zip(bins.values(), pairwise(bounds), strict=True):
        max_windows = np.maximum.accumulate(get_positions(window_keys[low:high]))
        linear_index = window_offsets[low:high][np.searchsorted(max_windows, np.arange(max_windows[-1] + 1))]
        parts.append(struct.pack("<i", len(contig_bins)))
        for key, chunks in contig_bins.items():
            height, bin_index = key >> 24, key & 0xFFFFFF
            parts.append(struct.pack("<I", ((1 << 3 * (levels - height)) - 1) // 7 + bin_index))
            if csi:
                parts.append(struct.pack("<Q", linear_index[bin_index << 3 * height]))
            parts.append(struct.pack(f"<i{len(chunks)}Q", len(chunks) // 2, *chunks))
        if not csi:
            parts += struct.pack("<i", len(linear_index)), linear_index.astype("<u8").tobytes()
    return b"".join(parts)
