"""An index of the genome's CpG positions. Only the windows that reads overlap are scanned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from methcensus.core.binary import read_u16
from methcensus.core.coordinates import POSITION_BITS, POSITION_MASK, get_contig_indices, get_positions, make_loci
from methcensus.core.dtypes import I64, U8, U16, I64x2, compute_offsets
from methcensus.core.jit import helper, kernel
from methcensus.reads.records import Records

WINDOW_BITS = 16
WINDOW_SIZE = 1 << WINDOW_BITS
MAX_GAP = 1000  # between spans whose bases are fetched together
LOWER_CG = int.from_bytes(b"cg", "little")
type FetchBases = Callable[[int, int, int], U8]  # takes a contig index, a start and an end


class SiteIndex(NamedTuple):
    lengths: I64  # of each contig in the FASTA; 0 if it is absent
    window_offsets: I64  # the row in `spans` of each contig's first window
    spans: I64x2  # of each window in `offsets`; -1 until it is scanned
    offsets: U16  # of the CpGs within their windows


class SiteIndexBuilder:
    def __init__(self, lengths: I64, fetch_bases: FetchBases) -> None:
        self._fetch_bases, self._site_count = fetch_bases, 0
        window_offsets = compute_offsets((lengths + WINDOW_SIZE - 1) >> WINDOW_BITS)
        spans = np.full((window_offsets[-1], 2), -1)
        self.sites = SiteIndex(lengths, window_offsets, spans, np.empty(WINDOW_SIZE, np.uint16))

    def extend_index(self, records: Records) -> SiteIndex:
        """Scan the windows that `records` overlap. Later calls only append, so other threads may read the result."""
        windows = np.empty((len(self.sites.spans), 2), dtype=np.int64)
        for contig, window in windows[: _list_unscanned(self.sites, records.starts, records.ends, windows)].tolist():
            self._scan_window(contig, window)
        return self.sites

    def _scan_window(self, contig: int, window: int) -> None:
        if self._site_count + WINDOW_SIZE > len(self.sites.offsets):
            resized = np.empty(2 * len(self.sites.offsets), np.uint16)
            resized[: self._site_count] = self.sites.offsets[: self._site_count]
            self.sites = self.sites._replace(offsets=resized, spans=self.sites.spans.copy())
        start = window * WINDOW_SIZE
        bases = self._fetch_bases(contig, start, min(start + WINDOW_SIZE + 1, int(self.sites.lengths[contig])))
        count = _find_cpgs(bases, self.sites.offsets[self._site_count :])
        self.sites.spans[self.sites.window_offsets[contig] + window] = self._site_count, self._site_count + count
        self._site_count += count


def fetch_spans(starts: I64, ends: I64, contig_lengths: I64, fetch_bases: FetchBases) -> tuple[U8, I64, I64]:
    """Bases of the genome, and the start and stop among them of each span of loci. A span ends with its contig."""
    contigs = get_contig_indices(starts)
    ends = np.maximum(np.minimum(ends, make_loci(contigs, contig_lengths[contigs])), starts)
    order = np.argsort(starts)
    max_ends = np.maximum.accumulate(ends[order])
    is_first = np.append(True, starts[order][1:] > max_ends[:-1] + MAX_GAP)[: len(order)]
    group_starts, group_ends = starts[order][is_first], max_ends[np.roll(is_first, -1)]
    group_contigs = get_contig_indices(group_starts)
    group_ends = np.maximum(
        np.minimum(group_ends, make_loci(group_contigs, contig_lengths[group_contigs])), group_starts
    )
    groups = zip(
        *(column.tolist() for column in (group_contigs, *map(get_positions, (group_starts, group_ends)))), strict=True
    )
    bases = np.concatenate([np.zeros(0, np.uint8), *(fetch_bases(*group) for group in groups if group[1] < group[2])])
    shifts = (compute_offsets(group_ends - group_starts)[:-1] - group_starts)[
        np.searchsorted(group_starts, starts, "right") - 1
    ]
    return bases, starts + shifts, ends + shifts


def find_cpg_positions(fetch_bases: Callable[[int, int], U8], length: int) -> I64:
    """All CpG positions of a contig of `length` bases."""
    offsets, parts = np.empty(WINDOW_SIZE, np.uint16), [np.zeros(0, np.int64)]
    for start in range(0, length, WINDOW_SIZE):
        count = _find_cpgs(fetch_bases(start, min(start + WINDOW_SIZE + 1, length)), offsets)
        parts.append(offsets[:count].astype(np.int64) + start)
    return np.concatenate(parts)


@kernel
def _list_unscanned(sites: SiteIndex, starts: I64, ends: I64, windows: I64x2) -> int:
    count = 0
    for index in range(len(starts)):
        if starts[index] >= 0:
            contig = starts[index] >> POSITION_BITS
            first = max((starts[index] & POSITION_MASK) - 1, 0) >> WINDOW_BITS
            last = min(ends[index] & POSITION_MASK, sites.lengths[contig]) - 1 >> WINDOW_BITS
            for window in range(first, last + 1):
                if sites.spans[sites.window_offsets[contig] + window, 0] == -1:
                    sites.spans[sites.window_offsets[contig] + window, 0] = -2  # queued for scanning
                    windows[count, 0], windows[count, 1] = contig, window
                    count += 1
    return count


@kernel
def _find_cpgs(bases: U8, offsets: U16) -> int:
    count = 0
    for offset in range(len(bases) - 1):
        offsets[np.uint64(count)] = offset
        count += read_u16(bases, offset) | 0x2020 == LOWER_CG
    return count


@helper
def find_first_site(sites: SiteIndex, window: int, offset: int) -> int:
    """The index in `sites.offsets` of the window's first CpG at or after `offset`."""
    low, size = sites.spans[window, 0], sites.spans[window, 1] - sites.spans[window, 0]
    while size > 1:
        half = size >> 1
        low += half * (sites.offsets[np.uint64(low + half - 1)] < offset)
        size -= half
    return low + (size == 1 and sites.offsets[np.uint64(low)] < offset)
