"""Marker selection on sequencing data: division of sites into blocks (segments or windows), and rules to test them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache

import numpy as np

from methcensus.core.coordinates import POSITION_BITS
from methcensus.core.dtypes import F64, I64, Bools, F32x2, Floats, I64x2, Ints, find_run_starts
from methcensus.core.jit import kernel
from methcensus.core.regions import DisjointIntervals
from methcensus.core.site_table import SiteTable
from methcensus.markers.donors import Donors, compute_ratio
from methcensus.markers.options import MarkerOptions

MIN_MARGIN = 0.2
MAX_MISSING = 0.334  # proportion of the target's samples, and of the background samples
TARGET_TAIL, BACKGROUND_TAIL = 0.25, 0.025
FALSE_DISCOVERY_RATE = 0.05
NORMAL_QUANTILE = 1.959  # two-sided, at FALSE_DISCOVERY_RATE; a lower bound on Student's quantile
PSEUDOCOUNT = 15  # of each state; the only penalty on a segment boundary
MAX_SEGMENT_SITES, MAX_SEGMENT_BASES = 1000, 2000
LOG_TABLE_SIZE = 1 << 17  # smaller counts use the lookup tables
RING_SIZE = 1024  # rows in the ring buffer of cumulative sums: a power of two above MAX_SEGMENT_SITES


@dataclass(frozen=True)
class SiteBlocks:
    starts: I64
    ends: I64
    n_sites: I64
    methylated: Floats  # samples × blocks
    total: Floats


@dataclass(frozen=True)
class Candidates:
    starts: I64
    ends: I64
    n_sites: I64
    targets: Ints
    is_hypermethylated: Bools  # whether the target's level is above the background's
    scores: Floats
    p: Floats  # NaN if the rule has no test

    def __len__(self) -> int:
        return len(self.starts)

    def take_rows(self, rows: Ints | Bools) -> Candidates:
        return Candidates(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def concatenate(parts: Sequence[Candidates]) -> Candidates:
        return Candidates(*(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(Candidates)))

    @staticmethod
    def from_blocks(blocks: SiteBlocks, rows: I64, *values: Ints | Bools | Floats | float) -> Candidates:
        """`values` are the last four fields, each an array or a scalar."""
        columns = (np.broadcast_to(value, len(rows)) for value in values)
        return Candidates(blocks.starts[rows], blocks.ends[rows], blocks.n_sites[rows], *columns)

    def select_best_rows(self, count: int | None) -> I64:
        """Select up to `count` non-overlapping rows for each type, in descending order of score."""
        claims, selected_rows = DisjointIntervals(self.starts, self.ends), []
        capacity = np.full(self.targets.max(initial=0) + 1, count or len(self)).tolist()
        order = np.lexsort((self.starts, self.is_hypermethylated, -self.scores.round(9)))
        for row, target in zip(order.tolist(), self.targets[order].tolist(), strict=True):
            if capacity[target] and claims.try_select(row):
                capacity[target] -= 1
                selected_rows.append(row)
        return np.array(selected_rows, np.int64)


def find_flanked_windows(loci: I64, flank: int) -> tuple[I64, I64]:
    """Return the start and stop indices of each distinct run of sites within `flank` bases of a site."""
    starts, stops = np.searchsorted(loci, loci - flank), np.searchsorted(loci, loci + flank, "right")
    distinct = find_run_starts(starts + stops)
    return starts[distinct], stops[distinct]


def select_by_margin(blocks: SiteBlocks, donors: Donors, options: MarkerOptions) -> Iterator[Candidates]:
    """Score the lowest and the highest type by the gap to the nearest other type, minus its standard deviation."""
    pooled = compute_ratio(donors.sum_by_type(blocks.methylated), donors.sum_by_type(blocks.total), options.min_depth)
    rows = np.flatnonzero(np.ptp(pooled, axis=0) >= MIN_MARGIN)  # also excludes blocks with a missing level
    levels, variances = donors.estimate_levels(blocks.methylated[:, rows], blocks.total[:, rows], blocks.n_sites[rows])
    for sign in (-1, 1):
        targets, columns = np.argmax(sign * levels, axis=0), np.arange(len(rows))
        gaps = sign * (levels[targets, columns] - levels) - np.sqrt(variances[targets, columns] + variances)
        gaps[targets, columns] = np.inf
        margins = gaps.min(axis=0)
        passed = margins >= MIN_MARGIN
        yield Candidates.from_blocks(blocks, rows[passed], targets[passed], sign > 0, margins[passed], np.nan)


def find_most_distinct_types(levels: Floats) -> tuple[I64, Bools, Floats]:
    """For types × regions: the type that is furthest from all others, whether it is above them, and by how much."""
    signed = np.nan_to_num(np.array([-levels, levels]), nan=-np.inf)  # a missing level is never the most extreme
    ordered, columns = np.sort(signed, axis=1), np.arange(levels.shape[1])
    has_two_levels = np.isfinite(ordered[:, -2])
    gaps = np.subtract(ordered[:, -1], ordered[:, -2], out=np.zeros(has_two_levels.shape), where=has_two_levels)
    sides = (gaps[1] > gaps[0]).astype(np.intp)
    return signed.argmax(axis=1)[sides, columns], sides == 1, gaps[sides, columns]


def select_by_welch(blocks: SiteBlocks, donors: Donors, options: MarkerOptions) -> tuple[list[Candidates], int]:
    """De Ridder 2024. Return the blocks that differ from every other type by unadjusted p, and the number of tests."""
    from methcensus.markers.statistics import Moments  # needs scipy, which is slow to import

    levels = compute_ratio(blocks.methylated, blocks.total, options.min_depth)
    moments = Moments.from_values(levels.T, donors.type_indices, len(donors.types))
    min_t, candidates_by_type = moments.compute_min_welch_t(), []
    for target, t in enumerate(min_t):
        rows = np.flatnonzero(t >= NORMAL_QUANTILE)
        tested = moments.select_markers(rows)
        p, difference = tested.compute_max_welch_p(target), tested.compute_difference(target)
        candidates = Candidates.from_blocks(blocks, rows, target, difference > 0, np.abs(difference), p)
        candidates_by_type.append(candidates.take_rows(p < FALSE_DISCOVERY_RATE))
    return candidates_by_type, int(np.count_nonzero(~np.isnan(min_t[0])))


def filter_significant(candidates: Candidates, n_tests: int) -> Candidates:
    """Retain the candidates that pass the Benjamini–Hochberg adjustment within their target type."""
    from methcensus.core.statistics import adjust_p_values

    adjusted_p = np.ones(len(candidates))
    for target in np.unique(candidates.targets):
        is_target = candidates.targets == target
        adjusted_p[is_target] = adjust_p_values(candidates.p[is_target], n_tests)
    return candidates.take_rows(adjusted_p < FALSE_DISCOVERY_RATE)


def select_by_wgbstools(blocks: SiteBlocks, donors: Donors, options: MarkerOptions) -> Iterator[Candidates]:
    """wgbstools' find_markers: a type's samples against all others. The score is the gap between their quantiles."""
    levels = compute_ratio(blocks.methylated, blocks.total, options.min_depth)
    variable_rows = np.flatnonzero(np.fmax.reduce(levels) - np.fmin.reduce(levels) >= options.delta_means)
    levels = levels[:, variable_rows]
    sums, sizes = donors.sum_by_type(np.nan_to_num(levels)), donors.sum_by_type(1.0 - np.isnan(levels))
    total_sums, total_sizes = sums.sum(axis=0), sizes.sum(axis=0)
    for k in range(len(donors.types)):
        is_target = donors.type_indices == k
        target_mean = compute_ratio(sums[k], sizes[k], (1 - MAX_MISSING) * is_target.sum())
        background_mean = compute_ratio(
            total_sums - sums[k], total_sizes - sizes[k], (1 - MAX_MISSING) * (~is_target).sum()
        )
        rows = np.flatnonzero(np.abs(target_mean - background_mean) >= options.delta_means)
        is_higher = target_mean[rows] > background_mean[rows]
        signed_levels = np.where(is_higher, -levels[:, rows], levels[:, rows])
        target, background = signed_levels[is_target], signed_levels[~is_target]
        gaps = _compute_quantile(background, BACKGROUND_TAIL) - _compute_quantile(target, 1 - TARGET_TAIL)
        p = _run_t_test(target, background)
        passed = (gaps >= options.delta_quantiles) & ~(p > options.p_value)
        yield Candidates.from_blocks(blocks, variable_rows[rows], k, is_higher, gaps, p).take_rows(passed)


def _compute_quantile(values: Floats, probability: float) -> Floats:
    """Equivalent to `np.nanquantile(values, probability, axis=0)`, which loops over columns in Python."""
    ordered, index = np.sort(values, axis=0), probability * ((~np.isnan(values)).sum(axis=0) - 1)
    lower, upper = (ordered[i.astype(np.intp), np.arange(len(index))] for i in (np.floor(index), np.ceil(index)))
    return lower + (upper - lower) * (index % 1)


def _run_t_test(first: Floats, second: Floats) -> Floats:
    """Return equal-variance p-values. A group of one sample is treated as exact, and two such groups give NaN."""
    from methcensus.core.statistics import compute_two_sided_p

    groups = [group for group in (first, second) if len(group) > 1]
    if not groups:
        return np.full(first.shape[1], np.nan)
    sizes = np.array([(~np.isnan(group)).sum(axis=0) for group in groups])
    dof = (sizes - 1).sum(axis=0)
    variance = (sizes * [np.nanvar(group, axis=0) for group in groups]).sum(axis=0) / dof
    standard_error = np.sqrt(np.maximum(variance, 1e-30) * (1 / sizes).sum(axis=0))
    return compute_two_sided_p((np.nanmean(first, axis=0) - np.nanmean(second, axis=0)) / standard_error, dof)


@cache
def _build_log_tables() -> tuple[F64, F64]:
    counts = np.arange(LOG_TABLE_SIZE, dtype=np.float64)
    return counts * np.log(counts + PSEUDOCOUNT), counts * np.log(counts + 2 * PSEUDOCOUNT)


def segment_sites(table: SiteTable) -> I64:
    """Return the index of each segment's first site, followed by the number of sites.

    The segments maximise the sum over samples of M log p + U log(1 − p), where p = (M + c) / (M + U + 2c).
    """
    scores, starts = np.zeros(len(table) + 1), np.zeros(len(table) + 1, np.int64)
    sums = np.zeros((RING_SIZE, 2 * len(table.total)), np.int64)
    count = _find_boundaries(table.loci, table.methylated, table.total, *_build_log_tables(), sums, scores, starts)
    return starts[len(starts) - count :]


@kernel
def _find_boundaries(
    loci: I64, methylated: F32x2, total: F32x2, state_logs: F64, total_logs: F64, sums: I64x2, scores: F64, starts: I64
) -> int:
    """Segment by dynamic programming. Write the boundaries to the end of `starts`, and return their number."""
    min_start = 0
    for stop in range(1, len(loci) + 1):
        at_stop, previous = sums[stop % RING_SIZE], sums[(stop - 1) % RING_SIZE]
        while loci[stop - 1] - loci[min_start] > MAX_SEGMENT_BASES or stop - min_start > MAX_SEGMENT_SITES:
            min_start += 1
        max_total = 0
        for sample in range(len(total)):
            m, n = int(methylated[sample, stop - 1]), int(total[sample, stop - 1])
            at_stop[2 * sample], at_stop[2 * sample + 1] = previous[2 * sample] + m, previous[2 * sample + 1] + n
            max_total = max(max_total, at_stop[2 * sample + 1] - sums[min_start % RING_SIZE, 2 * sample + 1])
        if stop > 1 and loci[stop - 1] >> POSITION_BITS != loci[stop - 2] >> POSITION_BITS:
            scores[stop - 1] = 0  # so that ties are rounded alike, whichever contigs precede this one in the table
        scores[stop] = -np.inf
        for start in range(min_start, stop):
            at_start, score = sums[start % RING_SIZE], 0.0
            if max_total < LOG_TABLE_SIZE:
                for column in range(0, len(at_stop), 2):
                    i, j = np.uint64(column), np.uint64(column + 1)
                    m, n = at_stop[i] - at_start[i], at_stop[j] - at_start[j]
                    score += state_logs[np.uint64(m)] + state_logs[np.uint64(n - m)] - total_logs[np.uint64(n)]
            else:
                for column in range(0, len(at_stop), 2):
                    m, n = at_stop[column] - at_start[column], at_stop[column + 1] - at_start[column + 1]
                    score += (
                        m * np.log(m + PSEUDOCOUNT)
                        + (n - m) * np.log(n - m + PSEUDOCOUNT)
                        - n * np.log(n + 2 * PSEUDOCOUNT)
                    )
            if scores[start] + score > scores[stop]:
                scores[stop], starts[stop] = scores[start] + score, start
    boundary, count = len(loci), 0
    while True:  # in-place traceback: the write index is never below the next read index
        previous_boundary, count = starts[boundary], count + 1
        starts[len(starts) - count] = boundary
        if not boundary:
            return count
        boundary = previous_boundary
