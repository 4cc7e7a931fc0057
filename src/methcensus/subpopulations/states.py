"""The two state spaces of the coupled model. A state is a major level bin, a minor level bin and a minor fraction.

In the *related* regime the two populations are different cell types, and any pair of bins can occur. In the *clonal*
regime they have the same level, except in blocks where the level of a subclone or an allele is inverted.
"""

from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.dtypes import F64, I64, F32x2, F64x3, Floats, Ints
from methcensus.subpopulations.hmm import BetaBinomials
from methcensus.subpopulations.pair_counts import BIN_COUNT, PAIR_STATE_COUNT, START_CLASS, PairCounts

MAX_DEPTH = 250  # higher depths are scaled down to this, at which the variance within a bin dominates
OUTLIER_PROBABILITY = 1e-3  # that a site's level is independent of its state, as at a SNP
RELATED_MIN_WEIGHT, CLONAL_MIN_WEIGHT = 3e-5, 1e-7  # for pruning. Blocks are rare, so they start with a low weight
EXTREME_BINS = np.array([0, 1, BIN_COUNT - 2, BIN_COUNT - 1])  # in which the major level of a block can be


@dataclass(frozen=True)
class LevelBins:
    """The distribution of one population's levels, by bin."""

    means: F64
    variances: F64
    factors: F64x3  # distance class × from × to: multipliers of the counted transitions between bins


@dataclass(frozen=True)
class BlockParameters:
    """The inverted blocks of the clonal regime."""

    fractions: F64  # the candidate minor fractions
    rates: F64  # by fraction: the probability that a block starts at a site in EXTREME_BINS
    initial_rates: F64  # the same at the first site of a chain
    persistence: float  # the probability that a block continues to a next site that is in EXTREME_BINS


@dataclass(frozen=True)
class StateSpace:
    bins: LevelBins
    major_bins: I64
    minor_bins: I64
    fractions: F64
    differing_probabilities: F64
    transitions: F64x3  # distance class × from × to
    min_weight: float  # see `Chain`

    def compute_level_moments(self) -> tuple[F64, F64]:
        """The mean and variance of the sample's level in each state."""
        bins, minor, major = self.bins, self.fractions, 1 - self.fractions
        means = major * bins.means[self.major_bins] + minor * bins.means[self.minor_bins]
        return means, major**2 * bins.variances[self.major_bins] + minor**2 * bins.variances[self.minor_bins]

    def merge_populations(self) -> StateSpace:
        """The same chain and levels, from one population. Only link tables can distinguish it from `self`."""
        bins, indices = LevelBins(*self.compute_level_moments(), self.bins.factors), np.arange(len(self.fractions))
        return replace(self, bins=bins, major_bins=indices, minor_bins=indices, fractions=np.zeros(len(indices)))

    def compute_emissions(self, methylated: Ints, total: Ints) -> F32x2:
        """Counts × states: the beta-binomial likelihood, relative to that of a uniformly distributed level."""
        means, variances = self.compute_level_moments()
        logs = compute_count_log_likelihoods(np.append(means, 1 / 2), np.append(variances, 1 / 12), methylated, total)
        ratios = np.exp(np.maximum(logs[:, :-1] - logs[:, -1:], -30), dtype=np.float32)
        return ratios * np.float32(1 - OUTLIER_PROBABILITY) + np.float32(OUTLIER_PROBABILITY)


def compute_count_log_likelihoods(means: Floats, variances: Floats, methylated: Ints, total: Ints) -> Floats:
    """Counts × beta distributions of the level, without the binomial coefficient."""
    sizes = means * (1 - means) / variances - 1
    return BetaBinomials(means * sizes, (1 - means) * sizes, int(total.max())).compute_log_terms(methylated, total)


def normalise_rows(weights: F64x3) -> F64x3:
    return weights / weights.sum(axis=2, keepdims=True)


def build_related_space(counts: PairCounts, bins: LevelBins, fraction: float) -> StateSpace:
    major_bins, minor_bins = np.divmod(np.arange(PAIR_STATE_COUNT), BIN_COUNT)
    major, minor = (bins.factors[:, indices[:, None], indices] for indices in (major_bins, minor_bins))
    transitions = normalise_rows(counts.pair_weights * np.sqrt(major * minor))
    transitions[START_CLASS] = transitions[START_CLASS, 0]
    fractions = np.full(PAIR_STATE_COUNT, fraction)
    return StateSpace(
        bins, major_bins, minor_bins, fractions, counts.differing_probabilities, transitions, RELATED_MIN_WEIGHT
    )


def list_block_indices(blocks: BlockParameters) -> I64:
    """For each state of the clonal regime: 0 outside blocks, or 1 plus the index of its minor fraction."""
    return np.repeat(np.arange(len(blocks.fractions) + 1), [BIN_COUNT, *[len(EXTREME_BINS)] * len(blocks.fractions)])


def build_clonal_space(counts: PairCounts, bins: LevelBins, blocks: BlockParameters) -> StateSpace:
    """The major level is one methylome's chain. Blocks start, continue and end independently within EXTREME_BINS."""
    block_indices = list_block_indices(blocks)
    major_bins = np.append(np.arange(BIN_COUNT), np.tile(EXTREME_BINS, len(blocks.fractions)))
    minor_bins = np.where(block_indices > 0, BIN_COUNT - 1 - major_bins, major_bins)

    starts, initial = (np.append(1 - rates.sum(), rates) for rates in (blocks.rates, blocks.initial_rates))
    persistence = np.append(0, np.full(len(blocks.fractions), blocks.persistence))
    block_steps = np.tile(np.diag(persistence) + np.outer(1 - persistence, starts), (START_CLASS + 1, 1, 1))
    block_steps[START_CLASS] = initial
    factors = np.where(np.isin(major_bins, EXTREME_BINS), block_steps[:, block_indices[:, None], block_indices], 1)
    transitions = normalise_rows(counts.single_weights * bins.factors)[:, major_bins[:, None], major_bins] * factors
    transitions[START_CLASS] = transitions[START_CLASS, 0]
    fractions = np.append(0, blocks.fractions)[block_indices]
    return StateSpace(
        bins, major_bins, minor_bins, fractions, (block_indices > 0).astype(float), transitions, CLONAL_MIN_WEIGHT
    )
