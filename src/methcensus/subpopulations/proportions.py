"""The minor proportion of an i-DMR: the size of the smaller group that explains its level, if both groups are pure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.dtypes import F64, Bools, F64x2, Floats, Ints, compute_offsets
from methcensus.subpopulations.sites import Sites
from methcensus.subpopulations.solution import Runs
from methcensus.subpopulations.states import EXTREME_BINS, LevelBins

READ_LENGTH = 100  # without fragments, sites that are closer than this are assumed to share reads
MOLECULE_WEIGHT = 0.8  # molecules at the ends of a run cover only some of its sites
INDEPENDENT_SITES = 3  # levels are correlated along a run, so their variance falls by this factor at any length
MIN_DEVIATION = 0.0025


@dataclass(frozen=True)
class PureLevels:
    """The levels of an unmethylated and of a methylated population."""

    means: F64
    variances: F64

    @staticmethod
    def from_bins(bins: LevelBins, frequencies: F64) -> PureLevels:
        indices = EXTREME_BINS.reshape(2, -1)
        weights = frequencies[indices] + 1e-9
        means = np.average(bins.means[indices], 1, weights)
        variances = np.average(bins.variances[indices] + (bins.means[indices] - means[:, None]) ** 2, 1, weights)
        return PureLevels(means, variances)


@dataclass(frozen=True)
class MinorProportions:
    """One item for each of some runs of sites."""

    levels: PureLevels
    estimates: F64
    is_major_methylated: Bools
    molecule_counts: F64  # effective numbers

    def __len__(self) -> int:
        return len(self.estimates)

    def take_rows(self, rows: Ints | Bools) -> MinorProportions:
        columns = self.estimates[rows], self.is_major_methylated[rows], self.molecule_counts[rows]
        return MinorProportions(self.levels, *columns)

    @staticmethod
    def concatenate(parts: Sequence[MinorProportions]) -> MinorProportions:
        columns = zip(*((p.estimates, p.is_major_methylated, p.molecule_counts) for p in parts), strict=True)
        return MinorProportions(parts[0].levels, *map(np.concatenate, columns))

    def compute_densities(self, proportions: Floats, deviation: float) -> F64x2:
        """Proportions × runs: the density of each estimate, if true proportions have that mean and `deviation`."""
        (low, high), (low_variance, high_variance) = self.levels.means, self.levels.variances
        expected = proportions[:, None]
        methylated = np.where(self.is_major_methylated, 1 - expected, expected)
        level = low + (high - low) * methylated
        variance = (methylated**2 * high_variance + (1 - methylated) ** 2 * low_variance) / INDEPENDENT_SITES
        variance = (variance + level * (1 - level) / self.molecule_counts) / (high - low) ** 2
        variance += deviation**2 + MIN_DEVIATION**2
        terms = (np.exp(-0.5 * (self.estimates - mean) ** 2 / variance) for mean in (expected, 1 - expected))
        return sum(terms) / np.sqrt(2 * np.pi * variance) + 1e-12


def measure_proportions(sites: Sites, runs: Runs, is_major_methylated: Bools, levels: PureLevels) -> MinorProportions:
    """`is_major_methylated` has an item for each row of the runs."""
    rows, (low, high) = runs.list_rows(), levels.means
    counts = sites.counts.take_rows(rows)
    methylated = (counts.methylated / counts.total - low) / (high - low)
    if sites.links is None:
        new_molecules = counts.total * np.minimum(np.diff(counts.loci, prepend=0) / READ_LENGTH, 1)
    else:
        new_molecules = (counts.total - sites.links[rows].sum(axis=1)).astype(float)
    first_rows = compute_offsets(runs.lengths)[:-1]
    new_molecules[first_rows] = counts.total[first_rows]
    minor = np.where(is_major_methylated, 1 - methylated, methylated)
    estimates = runs.reduce(np.add, minor * counts.total) / runs.reduce(np.add, counts.total)
    directions = 2 * runs.reduce(np.add, is_major_methylated.astype(np.int64)) > runs.lengths
    molecule_counts = MOLECULE_WEIGHT * runs.reduce(np.add, new_molecules)
    return MinorProportions(levels, np.minimum(estimates, 1 - estimates), directions, molecule_counts)


def mark_methylated_runs(sites: Sites, runs: Runs) -> Bools:
    """For each row of the runs, whether most calls of its run are methylated."""
    counts = sites.counts.take_rows(runs.list_rows())
    return np.repeat(runs.reduce(np.add, 2 * counts.methylated - counts.total) > 0, runs.lengths)
