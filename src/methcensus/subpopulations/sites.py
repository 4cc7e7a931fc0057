"""A sample's sites grouped by region, and the encodings of their counts and distances that the models use."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, POSITION_BITS, get_positions
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools, Ints, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.regions import Regions
from methcensus.subpopulations.batches import HaplotypeCounts

MAX_TILE_GAP = 500  # bases between the sites of two tiles that an i-DMR may span
BLOCK_SITES = 1 << 15
MAX_ROWS = 200_000_000  # seven times the CpG count of a human genome
_WHITESPACE = re.compile(r"[\s\x00-\x1f]+")


@dataclass(frozen=True)
class Sites:
    """Region i has the rows `bounds[i]:bounds[i + 1]` of `counts`: at least one, sorted by position.

    A site has one row for each region that contains it.
    """

    counts: Counts
    regions: Regions
    bounds: I64
    # Counts of the molecules with UU, UM, MU and MM at the previous row and this one. None without fragments.
    links: Ints | None = None
    is_tiled: bool = False  # if so, the region boundaries are arbitrary
    haplotypes: HaplotypeCounts | None = None  # by locus, not by row

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def lengths(self) -> I64:
        return np.diff(self.bounds)

    @cached_property
    def breaks(self) -> I64:
        """The `bounds` that no i-DMR crosses: all except those between tiles whose sites are within MAX_TILE_GAP."""
        gaps = self.counts.loci[self.bounds[1:-1]] - self.counts.loci[self.bounds[1:-1] - 1]
        return np.delete(self.bounds, 1 + np.flatnonzero(self.is_tiled & (gaps <= MAX_TILE_GAP)))

    def find_regions(self, rows: Ints) -> I64:
        return np.searchsorted(self.bounds, rows, "right") - 1

    def list_region_names(self, rows: Ints) -> list[str]:
        return [self.regions.names[region] for region in self.find_regions(rows).tolist()]

    def filter_rows(self, mask: Bools) -> Sites:
        """Retain the rows in `mask`, and drop the regions that become empty."""
        if mask.all():
            return self
        lengths = np.add.reduceat(mask, self.bounds[:-1], dtype=np.int64)
        links = None if self.links is None else (self.links * np.roll(mask, 1)[:, None])[mask]
        regions = np.flatnonzero(lengths)
        bounds = compute_offsets(lengths[regions])
        return replace(
            self,
            counts=self.counts.take_rows(mask),
            regions=self.regions.take_rows(regions),
            bounds=bounds,
            links=links,
        )

    def extend_tiles(self, start_rows: I64, stop_rows: I64) -> Sites:
        """Extend each tile to the end of any run of rows that starts in it, and drop the tiles that become empty."""
        bounds = np.maximum(self.bounds, np.append(0, stop_rows)[np.searchsorted(start_rows, self.bounds)])
        is_moved, edges = bounds > self.bounds, self.counts.loci[bounds - 1] + 1
        starts = np.where(is_moved[:-1], np.maximum(edges[:-1], self.regions.starts), self.regions.starts)
        regions = replace(self.regions, starts=starts, ends=np.where(is_moved[1:], edges[1:], self.regions.ends))
        return replace(self, regions=regions.take_rows(np.flatnonzero(np.diff(bounds))), bounds=np.unique(bounds))


def split_loci(loci: Ints) -> tuple[I64, I64]:
    """Contig indices and positions. Positions in DXM's input may be relative to a TSS, and thus negative."""
    contigs = loci + MAX_POSITION >> POSITION_BITS
    return contigs, loci - (contigs << POSITION_BITS)


def has_negative_positions(loci: I64) -> bool:
    return bool((loci & MAX_POSITION + 1).any())


def classify_distances(loci: I64, edges: Ints) -> I64:
    """For each site, the number of `edges` below its distance from the previous site."""
    by_distance = np.searchsorted(edges, np.arange(edges[-1] + 2))
    return by_distance[np.clip(np.diff(loci, prepend=loci[:1]), 0, edges[-1] + 1)]


def cap_counts(counts: Counts, max_depth: int) -> tuple[I64, I64]:
    """Methylated and total calls, scaled down where the total exceeds `max_depth`."""
    if counts.total.max(initial=0) <= max_depth:
        return counts.methylated, counts.total
    total = np.minimum(counts.total, max_depth)
    return np.rint(counts.methylated * (total / counts.total)).astype(np.int64), total


def compute_count_codes(methylated: Ints, total: Ints) -> I64:
    """The index of each pair in a triangular table ordered by depth: 0/0, 0/1, 1/1, 0/2 and so on."""
    return (total * (total + 1) >> 1) + methylated


def list_region_blocks(bounds: I64) -> list[slice]:
    """Slices of regions with about BLOCK_SITES rows each, which are the units of parallel work."""
    edges = [*find_run_starts(bounds[:-1] // BLOCK_SITES).tolist(), len(bounds) - 1]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def group_by_region(
    counts: Counts, links: Ints | None, regions: Regions, name_counts: Counter[str] | None = None
) -> Sites:
    """`counts` must be sorted by locus. Regions that contain no site are dropped.

    `name_counts` has the region names of the sample's previous parts, and is updated.
    """
    regions = regions.reindex_contigs(counts.contigs)
    start_rows = np.searchsorted(counts.loci, regions.starts)
    lengths = np.searchsorted(counts.loci, regions.ends) - start_rows
    if lengths.sum() > MAX_ROWS:
        raise InputError(f"the regions contain {lengths.sum():,} sites, over {MAX_ROWS:,}. Merge those that overlap.")
    order = np.lexsort((regions.ends, regions.starts))
    order = order[lengths[order] > 0]
    rows = concatenate_ranges(start_rows[order], lengths[order])
    links = None if links is None else links[rows]
    return Sites(
        counts.take_rows(rows),
        _make_names_unique(regions.take_rows(order), name_counts),
        compute_offsets(lengths[order]),
        links,
    )


def group_by_tile(counts: Counts, links: Ints | None, tile_size: int) -> Sites:
    tiles = counts.loci - get_positions(counts.loci) % tile_size
    start_rows = find_run_starts(tiles)
    starts = tiles[start_rows]
    coordinates = zip(*(array.tolist() for array in split_loci(starts)), strict=True)
    names = [f"{counts.contigs[contig]}:{start}-{start + tile_size}" for contig, start in coordinates]
    regions = Regions(counts.contigs, starts, starts + tile_size, names)
    return Sites(counts, regions, np.append(start_rows, len(counts)), links, is_tiled=True)


def group_by_name(
    counts: Counts, name_indices: I64, names: list[str], name_counts: Counter[str] | None = None
) -> tuple[Sites, I64]:
    """One region per name and contig, spanning its sites. Also returns each row's index in `counts`."""
    keys = name_indices << POSITION_BITS | split_loci(counts.loci)[0]
    steps, rows = np.diff(keys), np.arange(len(counts))
    if not ((steps > 0) | ((steps == 0) & (counts.loci[1:] >= counts.loci[:-1]))).all():
        rows = np.lexsort((counts.loci, keys))
        counts, keys = counts.take_rows(rows), keys[rows]
    bounds = np.append(find_run_starts(keys), len(counts))
    labels = [names[index] for index in (keys[bounds[:-1]] >> POSITION_BITS).tolist()]
    regions = Regions(counts.contigs, counts.loci[bounds[:-1]], counts.loci[bounds[1:] - 1] + 2, labels)
    return Sites(counts, _make_names_unique(regions, name_counts), bounds), rows


def _make_names_unique(regions: Regions, name_counts: Counter[str] | None) -> Regions:
    """Output files identify regions by name, so whitespace becomes `_` and a second `A` becomes `A.2`."""
    names = [_WHITESPACE.sub("_", name) for name in regions.names]
    distinct_names, occurrences = set(names), Counter[str]() if name_counts is None else name_counts
    for index, name in enumerate(names):
        occurrences[name] += 1
        if occurrences[name] > 1:
            while (candidate := f"{name}.{occurrences[name]}") in distinct_names or candidate in occurrences:
                occurrences[name] += 1
            names[index], occurrences[candidate] = candidate, 1
    return replace(regions, names=names)
