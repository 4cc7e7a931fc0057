"""Uniform DMRs: finding and ranking windows of CpGs that share one state in each type, and selecting the best.

A contrast is a pair of types, or one type against all others. A window's rank for a contrast is a uint16 that encodes
the first threshold step that it passes, then its difference in descending order. Lower ranks are better.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from methcensus.core.dtypes import I64, Bools, F32x2, Floats, Ints, U16x2
from methcensus.core.jit import kernel
from methcensus.core.parallel import split_range
from methcensus.core.regions import DisjointIntervals
from methcensus.core.site_table import SiteTable
from methcensus.markers.donors import Donors, compute_ratio
from methcensus.markers.options import ScanOptions

# The thresholds of each step, strictest first. Differences are in units of 0.0001, and fall from 0.95 to 0.5.
MIN_SITES = np.array([5, 5, 5, 4, 4, 3, 3, 3, 2, 2])
MAX_UNIFORMITY = np.linspace(0.01, 0.05, 10).round(6)
DIFFERENCE_SCALE, DIFFERENCE_STEP, MIN_DIFFERENCE = 10_000, 500, 5_000
N_STEPS = len(MIN_SITES)
RANKS_PER_STEP = DIFFERENCE_SCALE - MIN_DIFFERENCE + 1
UNRANKED = N_STEPS * RANKS_PER_STEP
RANKS_PER_BLOCK = 1 << 20
BUFFER_FACTOR = 30  # windows retained per requested region; one region overlaps at most 26
PRUNE_THRESHOLD = 1 << 23  # ranks buffered between two prunings


@dataclass(frozen=True)
class Windows:
    starts: I64
    ends: I64
    n_sites: I64
    uniformity: Floats  # the mean over types of the squared distance from all 0 or all 1
    worst_uniformity: Floats  # the maximum over types of the same distance
    ranks: U16x2  # contrasts × windows

    def __len__(self) -> int:
        return len(self.starts)

    def take_rows(self, rows: Ints) -> Windows:
        return Windows(*(getattr(self, field.name).take(rows, axis=-1) for field in fields(self)))

    @staticmethod
    def concatenate(parts: list[Windows]) -> Windows:
        return Windows(*(np.concatenate([getattr(p, field.name) for p in parts], axis=-1) for field in fields(Windows)))

    def demote_ranks(self, uniformity: Floats) -> Windows:
        """Move each window down to the first step that `uniformity` passes, or to the last step if it passes none."""
        min_ranks = (np.minimum(find_uniformity_step(uniformity), N_STEPS - 1) * RANKS_PER_STEP).astype(np.uint16)
        return replace(self, ranks=np.maximum(self.ranks, min_ranks + self.ranks % RANKS_PER_STEP))


def list_contrasts(n_types: int) -> tuple[I64, I64]:
    """Return each contrast's two type indices. One-against-all contrasts come last, and repeat their type's index."""
    first, second = np.triu_indices(n_types, 1)
    return np.append(first, np.arange(n_types)), np.append(second, np.arange(n_types))


def find_uniformity_step(uniformity: Floats) -> I64:
    return np.searchsorted(MAX_UNIFORMITY, uniformity.astype(float).round(6))


def find_windows(
    table: SiteTable, donors: Donors, options: ScanOptions, is_allowed: Callable[[I64, I64], Bools], max_ranks: Ints
) -> Iterator[Windows]:
    """Yield the windows whose rank is at most `max_ranks` for some contrast."""
    methylated, total = donors.sum_by_type(table.methylated), donors.sum_by_type(table.total)
    levels = compute_ratio(methylated, total, options.min_depth)
    is_variable = np.fmax.reduce(levels) - np.fmin.reduce(levels) >= (MIN_DIFFERENCE - 0.5) / DIFFERENCE_SCALE
    is_linked = is_variable[1:] & is_variable[:-1] & (np.diff(table.loci) < options.max_span)
    sites = np.flatnonzero(np.append(is_linked, False) | np.append(False, is_linked))
    sites = sites[np.isnan(levels[:, sites]).sum(axis=0) <= options.max_missing]
    methylated, total, levels = (np.ascontiguousarray(values.T[sites]) for values in (methylated, total, levels))
    if options.is_robust:  # the probability that two distinct reads are both in a state: an unbiased estimate of level²
        pairs = np.where(np.isnan(levels), np.nan, np.maximum(total * (total - 1), 1))
        distances = np.array([calls * (calls - 1) / pairs for calls in (methylated, total - methylated)])
    else:
        distances = np.array([levels**2, (1 - levels) ** 2])
    sums, loci = distances, table.loci[sites]
    for size in range(2, MIN_SITES[0] + 1):
        sums, lag = sums[:, :-1] + distances[:, size - 1 :], size - 1
        rows = np.flatnonzero((sites[lag:] - sites[:-lag] == lag) & (loci[lag:] - loci[:-lag] < options.max_span))
        type_distances = np.minimum(sums[0, rows], sums[1, rows]) / size
        n_present = len(donors.types) - (n_missing := np.isnan(type_distances).sum(axis=1))
        uniformity = (np.nansum(type_distances, axis=1, dtype=float) / np.maximum(n_present, 1)).round(6)
        steps = np.maximum(find_uniformity_step(uniformity), np.argmax(size >= MIN_SITES))
        if options.is_robust:  # each missing type costs one step, since the region is less informative in a fit
            steps = np.maximum(steps, np.minimum(steps + n_missing, N_STEPS - 1))
        starts, ends = table.get_intervals(sites[rows], sites[rows] + size)
        passed = np.flatnonzero(
            (steps * RANKS_PER_STEP <= max_ranks.max()) & (n_present >= 2) & is_allowed(starts, ends)
        )
        for block in split_range(len(passed), RANKS_PER_BLOCK // len(max_ranks) + 1):
            batch = passed[block]
            offsets = rows[batch]
            means = levels[offsets + np.arange(size)[:, None]].mean(axis=0)
            variances = np.zeros_like(means)
            if options.is_robust:
                counts = table.sum_counts(sites[offsets], sites[offsets] + size)
                shrunk_levels, level_variances = donors.estimate_levels(*counts, np.array(size))
                means, variances = np.where(np.isnan(means), np.nan, shrunk_levels.T), level_variances.T
            ranks = np.empty((len(batch), len(max_ranks)), np.uint16)
            means, variances = (np.ascontiguousarray(values, np.float32) for values in (means, variances))
            _fill_ranks(levels, offsets, size, steps[batch], means, variances, ranks)
            retained = (ranks <= max_ranks).any(axis=1)
            batch = batch[retained]
            scores = (uniformity[batch], np.fmax.reduce(type_distances[batch], axis=1))
            yield Windows(starts[batch], ends[batch], np.full(len(batch), size), *scores, ranks[retained].T.copy())


@kernel
def _fill_ranks(levels: F32x2, starts: I64, size: int, steps: I64, means: F32x2, variances: F32x2, out: U16x2) -> None:
    """A pair's difference is the minimum over sites, capped at the difference of means minus its standard deviation."""
    n_types = levels.shape[1]
    n_pairs = out.shape[1] - n_types
    for window in range(len(starts)):
        pair, ranks = 0, out[window]
        for a in range(n_types):
            ranks[n_pairs + a] = 0 if means[window, a] == means[window, a] else UNRANKED
        for a in range(n_types):
            for b in range(a + 1, n_types):
                gap, rank = means[window, a] - means[window, b], UNRANKED
                if abs(gap) > 0.499:
                    difference = abs(gap) - np.sqrt(variances[window, a] + variances[window, b])
                    for site in range(starts[window], starts[window] + size):
                        difference = min(difference, (levels[site, a] - levels[site, b]) * np.sign(gap))
                    complement = DIFFERENCE_SCALE - int(difference * DIFFERENCE_SCALE + 0.5)
                    if complement < RANKS_PER_STEP:
                        rank = max(steps[window], (complement - 1) // DIFFERENCE_STEP) * RANKS_PER_STEP + complement
                ranks[pair] = rank
                pair += 1
                if gap == gap:
                    ranks[n_pairs + a] = max(ranks[n_pairs + a], rank)
                    ranks[n_pairs + b] = max(ranks[n_pairs + b], rank)


def _argsort_ties(parts: list[Windows]) -> I64:
    """The order among equal ranks: by ascending uniformity, then ascending start, then descending number of sites."""
    keys = [np.concatenate([getattr(part, name) for part in parts]) for name in ("n_sites", "starts", "uniformity")]
    return np.lexsort((-keys[0], *keys[1:]))


class WindowBuffer:
    """A bounded buffer of each contrast's best windows. Its final content does not depend on when it was pruned."""

    def __init__(self, quotas: Ints) -> None:
        self._capacities = BUFFER_FACTOR * quotas
        self._parts: list[Windows] = []
        self._size = self._pruned_size = 0
        self.max_ranks = np.where(quotas > 0, UNRANKED - 1, -1).astype(np.int32)  # higher ranks are rejected

    def add_windows(self, windows: Windows) -> None:
        if len(windows):
            self._parts.append(windows)
            self._size += len(windows)
        if self._size > 1.5 * self._pruned_size + PRUNE_THRESHOLD / len(self._capacities):
            self._prune_windows()

    def drain_windows(self) -> Windows | None:
        if not self._parts:
            return None
        self._prune_windows()
        windows, order = Windows.concatenate(self._parts), _argsort_ties(self._parts)
        self._parts.clear()
        return windows.take_rows(order)

    def _prune_windows(self) -> None:
        tie_ranks, max_ranks = np.argsort(_argsort_ties(self._parts)), self.max_ranks.copy()
        retained = np.zeros(self._size, bool)
        for contrast, capacity in enumerate(self._capacities.tolist()):
            ranks = np.concatenate([part.ranks[contrast] for part in self._parts])
            rows = np.flatnonzero(ranks <= max_ranks[contrast])
            if len(rows) > capacity:
                rows = rows[np.argpartition(ranks[rows].astype(np.int64) << 32 | tie_ranks[rows], capacity)[:capacity]]
                max_ranks[contrast] = ranks[rows].max()
            retained[rows] = True
        parts, self._parts, self.max_ranks = self._parts[::-1], [], max_ranks
        self._size = self._pruned_size = int(retained.sum())
        while parts:  # one part at a time, so that the buffer is never in memory twice
            part = parts.pop()
            part, retained = part.take_rows(np.flatnonzero(retained[: len(part)])), retained[len(part) :]
            if self._parts and self._parts[-1].ranks.size < PRUNE_THRESHOLD:
                part = Windows.concatenate([self._parts.pop(), part])
            self._parts.append(part)


@dataclass(frozen=True)
class WindowSelection:
    rows: I64  # of the selected windows, in genomic order
    contrasts: I64  # the contrast that each was selected for
    window_counts: I64  # for each contrast, the number of selected windows that separate it


def select_windows(windows: Windows, quotas: Ints) -> WindowSelection:
    """Select non-overlapping windows greedily, relaxing the thresholds stepwise. `windows` must be in tie-break order.

    A window counts towards every contrast that it separates at that step. Contrasts with fewer windows select first.
    """
    claims, contrast_by_row = DisjointIntervals(windows.starts, windows.ends), dict[int, int]()
    window_counts = np.zeros((N_STEPS, len(quotas)), np.int64)
    rank_limits = RANKS_PER_STEP * np.arange(1, N_STEPS + 1)[:, None]
    priority = np.argsort([np.count_nonzero(ranks < UNRANKED) for ranks in windows.ranks], kind="stable")
    for step in range(N_STEPS):
        for contrast in priority[window_counts[step, priority] < quotas[priority]].tolist():
            ranks = windows.ranks[contrast]
            rows = np.flatnonzero(ranks // RANKS_PER_STEP == step)
            for row in rows[np.argsort(ranks[rows], kind="stable")].tolist():
                if window_counts[step, contrast] >= quotas[contrast]:
                    break
                if claims.try_select(row):
                    contrast_by_row[row] = contrast
                    window_counts += windows.ranks[:, row] < rank_limits
    rows, contrast_indices = np.array(list(contrast_by_row.items()), np.int64).reshape(-1, 2).T
    order = np.argsort(windows.starts[rows])
    return WindowSelection(rows[order], contrast_indices[order], window_counts[-1])
