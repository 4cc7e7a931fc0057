"""A sequencing sample's counts at each marker of a reference."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, Floats, I64x2, Ints
from methcensus.core.fragments import METHYLATED, UNMETHYLATED, Fragments, M, U, UxmRule, X, intersect_fragments
from methcensus.core.library_quality import LibraryQuality
from methcensus.core.reference import UXM, Reference
from methcensus.core.regions import Regions

NEIGHBOUR_DISTANCE = 50  # bases within which two markers are likely to be on the same fragments
MAX_CALLS_PER_READ = 4  # a short read rarely has more
ASSUMED_MOLECULES = 10  # if a file has levels and no counts


@dataclass(frozen=True)
class MarkerReads:
    """The last axis of each array is the marker, except in `segments`."""

    positive: I64  # methylated calls; or fragments that are mostly methylated, or of the class that UXM counts
    total: I64
    molecules: F64  # the effective sample size of `total`
    majority: I64x2 | None = None  # fragments that are mostly methylated, and fragments that are not tied
    # Fragments too short for a class, by their number of calls from 1: those entirely in the marker's state, and all.
    short: Ints | None = None
    segments: I64x2 | None = None  # rows: fragment, marker, methylated calls, calls, copies; sorted by fragment
    is_majority: bool = False  # whether `positive` counts mostly methylated fragments, though the reference has levels
    mixed: I64 | None = None  # fragments of class X, with a U/X/M reference
    has_depth: bool = True  # false if the file has levels without counts, so that `total` is nominal
    quality: LibraryQuality = field(default_factory=LibraryQuality)  # as far as the file declares it
    invariants: MarkerReads | None = None  # the counts at the reference's invariant regions

    @property
    def levels(self) -> Floats:
        return np.divide(self.positive, self.total, out=np.full(len(self.total), np.nan), where=self.total > 0)

    def select_markers(self, markers: Ints) -> MarkerReads:
        arrays: dict[str, Any] = {n: a[..., markers] for n, a in vars(self).items() if np.ndim(a) and n != "segments"}
        if self.segments is not None:
            new_indices = np.full(len(self.total), -1)
            new_indices[markers] = np.arange(len(markers))
            segments = arrays["segments"] = self.segments[:, new_indices[self.segments[1]] >= 0]
            segments[1] = new_indices[segments[1]]
        return replace(self, **arrays)

    def split_invariants(self, marker_count: int) -> MarkerReads:
        """The rows from `marker_count` on become `invariants`."""
        if marker_count == len(self.total):
            return self
        invariants = replace(self, segments=None).select_markers(np.arange(marker_count, len(self.total)))
        return replace(self.select_markers(np.arange(marker_count)), invariants=invariants)

    def use_majority_calls(self) -> MarkerReads:
        assert self.majority is not None
        return replace(self, positive=self.majority[0], total=self.majority[1], is_majority=True)


def _sum_by_marker(markers: Ints, values: Any, regions: Regions) -> I64:
    return np.bincount(markers, values, len(regions)).astype(np.int64)


def _count_neighbours(regions: Regions) -> I64:
    """For each marker, the number of markers on its fragments, itself included."""
    starts = np.sort(regions.starts[regions.ends > regions.starts])
    first, last = (np.searchsorted(starts, regions.starts + sign * NEIGHBOUR_DISTANCE) for sign in (-1, 1))
    return np.clip(last - first, 1, MAX_CALLS_PER_READ)


def sum_counts(counts: Counts, regions: Regions, by_cytosine: bool = False, has_depth: bool = True) -> MarkerReads:
    """`regions` must use the contig indices of `counts`."""
    rows, markers = regions.find_overlaps(counts.loci, counts.loci + 1)
    methylated, total = (_sum_by_marker(markers, column[rows], regions) for column in (counts.methylated, counts.total))
    site_counts = np.bincount(markers, minlength=len(regions)) / (1 + by_cytosine)
    molecules = total / np.clip(site_counts * _count_neighbours(regions), 1, MAX_CALLS_PER_READ)
    return MarkerReads(
        methylated, total, molecules if has_depth else np.minimum(molecules, ASSUMED_MOLECULES), has_depth=has_depth
    )


def convert_tallies(tallies: I64x2, reference: Reference) -> MarkerReads:
    if reference.measure == UXM:
        total = tallies[:, U:].sum(axis=1)
        positive = np.where(_get_m_mask(reference), tallies[:, M], tallies[:, U])
        return MarkerReads(positive, total, total.astype(float), mixed=tallies[:, X])
    total = tallies[:, METHYLATED] + tallies[:, UNMETHYLATED]
    return MarkerReads(tallies[:, METHYLATED], total, total.astype(float), is_majority=True)


def sum_fragments(fragments: Fragments, regions: Regions, reference: Reference, keep_segments: bool) -> MarkerReads:
    """`regions` must use the contig indices of `fragments`."""
    segments = intersect_fragments(fragments, regions)
    markers, methylated, called = segments.region, segments.methylated, segments.called
    copies = fragments.copies[segments.fragment]

    def sum_copies(values: Any) -> I64:
        return _sum_by_marker(markers, copies * values, regions)

    if reference.measure == UXM:
        is_m, has_class = _get_m_mask(reference)[markers], called >= reference.min_sites
        classes = UxmRule.from_thresholds(reference.min_sites).classify_fragments(methylated, called)
        is_uniform, lengths = methylated == called * is_m, range(1, min(reference.min_sites, MAX_CALLS_PER_READ))
        short = np.array([[sum_copies(is_uniform & (called == n)), sum_copies(called == n)] for n in lengths])
        positive, total = sum_copies(has_class & (classes == np.where(is_m, M, U))), sum_copies(has_class)
        mixed = sum_copies(has_class & (classes == X))
        return MarkerReads(positive, total, total.astype(float), short=short if lengths else None, mixed=mixed)
    # A fragment's calls come from one cell, so unequal call counts reduce the effective sample size.
    molecules = sum_copies(called) ** 2.0 / np.maximum(sum_copies(called**2), 1) / _count_neighbours(regions)
    majority = np.array([sum_copies(2 * methylated > called), sum_copies(2 * methylated != called)])
    rows = [segments.fragment, markers, methylated, called, copies]
    table = np.array(rows)[:, np.argsort(segments.fragment, kind="stable")] if keep_segments else None
    return MarkerReads(sum_copies(methylated), sum_copies(called), molecules, majority, segments=table)


def _get_m_mask(reference: Reference) -> Any:
    return np.zeros(len(reference.levels.markers), bool) if reference.counts_m is None else reference.counts_m
