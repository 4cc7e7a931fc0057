"""The calls of DNA molecules, and their classification within regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools, I64x2, Ints, compute_offsets, concatenate_ranges
from methcensus.core.regions import Regions

HAPLOTYPE_BITS = 8
MAX_HAPLOTYPE, MAX_PHASE_SET = (1 << HAPLOTYPE_BITS) - 1, (1 << 32) - 1


@dataclass(frozen=True)
class Fragments:
    """Fragment i has `calls[bounds[i]:bounds[i + 1]]`: at least one, in order along one contig."""

    contigs: list[str]
    bounds: I64
    calls: I64  # twice the site's locus, plus 1 if it is methylated
    copies: I64  # how many molecules had exactly these calls
    # Phase set << HAPLOTYPE_BITS | haplotype, or 0 for an untagged fragment. None if the source has no such tags.
    phases: I64 | None = None

    def __len__(self) -> int:
        return len(self.copies)

    @property
    def lengths(self) -> I64:
        return np.diff(self.bounds)

    @property
    def first_loci(self) -> I64:
        return self.calls[self.bounds[:-1]] >> 1

    @property
    def last_loci(self) -> I64:
        return self.calls[self.bounds[1:] - 1] >> 1

    def take_rows(self, rows: Ints) -> Fragments:
        lengths = self.bounds[rows + 1] - self.bounds[rows]
        calls = self.calls[concatenate_ranges(self.bounds[rows], lengths)]
        return self._select_rows(rows, compute_offsets(lengths), calls)

    def slice_rows(self, start: int, stop: int) -> Fragments:
        bounds = self.bounds[start : stop + 1]
        return self._select_rows(slice(start, stop), bounds - bounds[0], self.calls[bounds[0] : bounds[-1]])

    def filter_calls(self, is_retained: Bools) -> Fragments:
        """Without the other calls, and without fragments that are left with none."""
        lengths = np.diff(compute_offsets(is_retained)[self.bounds])
        return self._select_rows(lengths > 0, compute_offsets(lengths[lengths > 0]), self.calls[is_retained])

    def _select_rows(self, rows: Ints | Bools | slice, bounds: I64, calls: I64) -> Fragments:
        phases = None if self.phases is None else self.phases[rows]
        return Fragments(self.contigs, bounds, calls, self.copies[rows], phases)

    def fill_phases(self) -> Fragments:
        """With `phases`, which are all 0 if there were none."""
        return replace(self, phases=np.zeros_like(self.copies)) if self.phases is None else self

    def to_counts(self) -> Counts:
        """A row for each call."""
        copies = np.repeat(self.copies, self.lengths)
        return Counts(self.contigs, self.calls >> 1, copies * (self.calls & 1), copies)

    @staticmethod
    def concatenate(parts: Sequence[Fragments]) -> Fragments:
        lengths, calls, copies = (
            np.concatenate(column) for column in zip(*((p.lengths, p.calls, p.copies) for p in parts), strict=True)
        )
        has_phases = any(part.phases is not None for part in parts)
        phases = np.concatenate([part.fill_phases().phases for part in parts]) if has_phases else None
        return Fragments(parts[-1].contigs, compute_offsets(lengths), calls, copies, phases)


def encode_phases(haplotypes: I64, phase_sets: I64) -> I64:
    return np.where(haplotypes > 0, phase_sets << HAPLOTYPE_BITS | haplotypes, 0)


def decode_phases(phases: I64) -> tuple[I64, I64]:
    """Haplotypes and phase sets."""
    return phases & MAX_HAPLOTYPE, phases >> HAPLOTYPE_BITS


COLUMNS = ("methylated", "unmethylated", "uninformative", "u", "x", "m")
METHYLATED, UNMETHYLATED, UNINFORMATIVE, U, X, M = range(6)


@dataclass(frozen=True)
class UxmRule:
    """The U/X/M rule of wgbstools: for fragments with `min_sites` calls, U below `low` and M from `high` up."""

    min_sites: int
    low: float
    high: float

    @staticmethod
    def from_thresholds(min_sites: int, thresholds: tuple[float, float] | None = None) -> UxmRule:
        denominator = max(min_sites, 3)  # with fewer, the two thresholds would cross
        return UxmRule(min_sites, *(thresholds or (round(1 / denominator, 3) + 0.001, round(1 - 1 / denominator, 3))))

    def classify_fragments(self, methylated: I64, called: I64) -> I64:
        """U, X or M, whatever the number of calls."""
        proportion = methylated / called
        return X + (proportion >= self.high).astype(np.int64) - (proportion < self.low)


@dataclass(frozen=True)
class FragmentOverlaps:
    """The parts of fragments that lie in regions: `calls[first:first + called]` for each."""

    fragment: I64
    region: I64
    first: I64
    called: I64
    methylated: I64


def intersect_fragments(fragments: Fragments, regions: Regions) -> FragmentOverlaps:
    """`regions` must be indexed by the fragments' contigs."""
    fragment, region = regions.find_overlaps(fragments.first_loci, fragments.last_loci + 1)
    first, stop = (
        _search_slices(fragments.calls, fragments.bounds[fragment], fragments.bounds[fragment + 1], 2 * edges[region])
        for edges in (regions.starts, regions.ends)
    )
    methylated_before = compute_offsets(fragments.calls & 1)
    columns = (fragment, region, first, stop - first, methylated_before[stop] - methylated_before[first])
    return FragmentOverlaps(*(column[stop > first] for column in columns))


def _search_slices(values: I64, low: I64, high: I64, targets: I64) -> I64:
    """searchsorted, with each target in its own slice of `values`."""
    indices = np.where(values[high - 1] < targets, high, low)
    inside = np.flatnonzero((values[low] < targets) & (indices < high))
    low, high, targets = low[inside], high[inside] - 1, targets[inside]
    for _ in range(int((high - low).max(initial=0)).bit_length()):
        middle = low + high >> 1
        before = values[middle] < targets
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    indices[inside] = high
    return indices


def add_tallies(table: I64x2, fragments: Fragments, regions: Regions, classes: UxmRule) -> None:
    """A fragment counts in every region in which it has a call, by its calls in that region."""
    overlaps = intersect_fragments(fragments, regions)
    copies = fragments.copies[overlaps.fragment]
    margin = 2 * overlaps.methylated - overlaps.called
    majority = np.where(margin > 0, METHYLATED, np.where(margin < 0, UNMETHYLATED, UNINFORMATIVE))
    cells, row_starts = table.reshape(-1), overlaps.region * len(COLUMNS)
    np.add.at(cells, row_starts + majority, copies)
    has_enough_calls = overlaps.called >= classes.min_sites
    np.add.at(
        cells, row_starts + classes.classify_fragments(overlaps.methylated, overlaps.called), copies * has_enough_calls
    )
