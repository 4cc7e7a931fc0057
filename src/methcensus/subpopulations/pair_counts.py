"""The parameters of the coupled model: sufficient statistics counted along pairs of methylomes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, Bools, F64x2, F64x3, Floats
from methcensus.subpopulations.sites import classify_distances

LEVEL_EDGES = np.array([0.06, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92])
BIN_COUNT = len(LEVEL_EDGES) + 1
PAIR_STATE_COUNT = BIN_COUNT**2  # a pair state is major bin × BIN_COUNT + minor bin
DISTANCE_EDGES = np.array([6, 12, 20, 35, 60, 100, 200, 500])  # the maximum of each distance class except the last
START_CLASS = len(DISTANCE_EDGES) + 1  # the distance class of a chain's first site
LEVEL_RANGE = 0.003, 0.995
MIN_DEPTH = 4  # for a measured level to be used as a true level
MIN_DIFFERENCE = 0.3  # between two levels that differ
SMOOTHING_LENGTH, SMOOTHING_SITES, PSEUDO_READS = 100, 11, 4
PSEUDO_STEPS = 0.02  # added to each transition count, so that none is impossible


def smooth_levels(counts: Counts) -> F64:
    """Measured levels, shrunk by PSEUDO_READS towards the distance-weighted mean of their neighbours."""
    methylated, total = counts.methylated.astype(float), counts.total.astype(float)
    for step in range(1, min(len(counts), SMOOTHING_SITES + 1)):
        weights = np.exp(-np.abs(counts.loci[step:] - counts.loci[:-step]) / SMOOTHING_LENGTH)
        for sums, values in ((methylated, counts.methylated), (total, counts.total)):
            sums[step:] += weights * values[:-step]
            sums[:-step] += weights * values[step:]
    return (counts.methylated + PSEUDO_READS * methylated / total) / (counts.total + PSEUDO_READS)


def mark_differing(levels: Floats) -> Bools:
    """For sites × populations: whether the levels lie on both sides of 0.5 and at least MIN_DIFFERENCE apart."""
    low, high = levels.min(axis=1), levels.max(axis=1)
    return (low <= 0.5) & (high > 0.5) & (high - low >= MIN_DIFFERENCE)


@dataclass(frozen=True)
class PairCounts:
    """Every pair of methylomes is counted in both roles, and every step in both directions."""

    steps: F64x3  # distance class × from × to, over pair states
    sites: F64x2  # (all sites, sites that differ) × pair state
    moments: F64x2  # (count, sum, sum of squares) of the levels × bin

    @staticmethod
    def make_empty() -> PairCounts:
        steps = np.zeros((START_CLASS, PAIR_STATE_COUNT, PAIR_STATE_COUNT))
        return PairCounts(steps, np.zeros((2, PAIR_STATE_COUNT)), np.zeros((3, BIN_COUNT)))

    @property
    def site_count(self) -> int:
        """Summed over the pairs of methylomes."""
        return round(self.sites[0].sum() / 2)

    def add_counts(self, other: PairCounts, weight: float = 1) -> PairCounts:
        return PairCounts(
            self.steps + weight * other.steps, self.sites + weight * other.sites, self.moments + weight * other.moments
        )

    @cached_property
    def means(self) -> F64:
        return self.moments[1] / self.moments[0]

    @cached_property
    def variances(self) -> F64:
        return self.moments[2] / self.moments[0] - self.means**2

    @cached_property
    def differing_probabilities(self) -> F64:
        return self.sites[1] / np.maximum(self.sites[0], 1e-9)

    @property
    def mean_difference(self) -> float:
        """Between the two levels of a site that differs."""
        return float(np.average(np.abs(np.subtract.outer(self.means, self.means)).ravel(), weights=self.sites[1]))

    @cached_property
    def pair_weights(self) -> F64x3:
        """Unnormalised transitions between pair states, with the initial distribution as the last class."""
        return np.concatenate([self.steps, [np.tile(self.sites[0], (PAIR_STATE_COUNT, 1))]]) + PSEUDO_STEPS

    @cached_property
    def single_weights(self) -> F64x3:
        """The same between the bins of one methylome."""
        return self.pair_weights.reshape(-1, *[BIN_COUNT] * 4).sum(axis=(2, 4))


def count_pairs(methylomes: list[Counts]) -> PairCounts:
    """Each pair of `methylomes` is counted at the sites that both have. All are sorted, and share their contigs."""
    filtered = [counts.take_rows(counts.total >= MIN_DEPTH) for counts in methylomes]
    smoothed = [(counts.loci, np.clip(smooth_levels(counts), *LEVEL_RANGE)) for counts in filtered]
    totals = PairCounts.make_empty()
    for (first_loci, first_levels), (second_loci, second_levels) in combinations(smoothed, 2):
        loci, first_rows, second_rows = np.intersect1d(first_loci, second_loci, True, return_indices=True)
        totals = totals.add_counts(_count_pair(loci, np.c_[first_levels[first_rows], second_levels[second_rows]]))
    return totals


def _count_pair(loci: I64, levels: F64x2) -> PairCounts:
    bins, shape = np.searchsorted(LEVEL_EDGES, levels), (START_CLASS, PAIR_STATE_COUNT, PAIR_STATE_COUNT)
    states = bins * BIN_COUNT + bins[:, ::-1]  # sites × roles
    indices = np.ravel_multi_index((classify_distances(loci, DISTANCE_EDGES)[1:, None], states[:-1], states[1:]), shape)
    steps = np.bincount(indices.ravel(), minlength=np.prod(shape)).reshape(shape).astype(float)
    sites = [np.bincount(rows.ravel(), minlength=PAIR_STATE_COUNT) for rows in (states, states[mark_differing(levels)])]
    moments = [np.bincount(bins.ravel(), levels.ravel() ** power, BIN_COUNT) for power in range(3)]
    return PairCounts(steps + steps.transpose(0, 2, 1), np.array(sites, float), np.array(moments, float))
