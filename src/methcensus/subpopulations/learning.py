"""Adapt the coupled model to a sample by expectation-maximisation (EM), and select its regime."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from methcensus.core.dtypes import F64, F32x2, F64x3, Floats
from methcensus.subpopulations.detection import DETECTED, FROM_COUNTS, Detection, detect_from_links
from methcensus.subpopulations.hmm import compute_log_likelihoods, compute_posteriors
from methcensus.subpopulations.linkage import PRIOR_LINKAGE, fit_linkage
from methcensus.subpopulations.observations import Model, Observations
from methcensus.subpopulations.pair_counts import BIN_COUNT, LEVEL_EDGES, START_CLASS, PairCounts
from methcensus.subpopulations.sites import Sites
from methcensus.subpopulations.states import (
    EXTREME_BINS,
    BlockParameters,
    LevelBins,
    StateSpace,
    build_clonal_space,
    build_related_space,
    compute_count_log_likelihoods,
    list_block_indices,
    normalise_rows,
)

LEARNING_SITES, WINDOW_SITES = 50_000, 250  # a larger sample is represented by evenly spaced windows
EM_ITERATIONS, SCALING_ITERATIONS = 5, 20
RELATED_FRACTIONS = (0.15, 0.25, 0.35)
CLONAL_FRACTIONS = (0.08, 0.13, 0.19, 0.26, 0.33, 0.41, 0.5)
HIGH_DEPTH, HIGH_DEPTH_FRACTION = 100, 0.04  # a further clonal fraction, from this median depth
VARIANCE_FACTORS = np.geomspace(1 / 64, 2, 8)  # the candidates, relative to the counted variance of a bin
# The priors of EM, and their weights in observations.
PRIOR_RATE, PRIOR_RATE_WEIGHT = 1e-3, 1000
PRIOR_INITIAL_RATE, PRIOR_INITIAL_RATE_WEIGHT = 0.02, 10
PRIOR_PERSISTENCE, PRIOR_PERSISTENCE_WEIGHT = 0.95, 200
COUNTED_WEIGHT = 10
# The thresholds of `_select_related_weight`.
DISORDER_RANGE, DISORDERED_WEIGHT = (0.3, 0.42), 0.6
GAIN_RANGE, DISORDERED_GAIN_RANGE = (-0.025, -0.01), (0.003, 0.013)
CERTAIN_POSTERIOR, MIN_CERTAIN_RATIO, MIN_EXPECTED_RATIO = 0.9, 0.5, 2


@dataclass(frozen=True)
class SampleFit:
    clonal: Model
    related: Model
    related_weight: float  # of the related regime's posteriors. The remainder is the clonal regime's
    block_frequencies: F64  # of the major bins within the blocks of the clonal regime
    disorder: float
    detection: Detection  # from the link tables alone
    related_gain: float | None = None  # see `_select_related_weight`. None if the regime was given

    def build_qc(self) -> dict[str, Any]:
        means, linkage = self.clonal.space.bins.means, (self.related if self.related_weight else self.clonal).linkage
        return {
            "regime": {0: "clonal", 1: "related"}.get(self.related_weight, "both"),  # type: ignore[call-overload]
            "related_weight": round(self.related_weight, 3),
            "related_gain": self.related_gain and round(self.related_gain, 4),
            "disorder": round(self.disorder, 3),
            "unmethylated_level": round(float(means[0]), 4),
            "methylated_level": round(float(means[-1]), 4),
            "correlations": linkage and linkage.correlations[:START_CLASS].round(2).tolist(),
        }


def select_learning_sites(parts: Iterable[Sites], site_count: int) -> Observations:
    """`site_count` is the total of `parts`. The selected rows do not depend on how the sample is divided."""
    rows = np.arange(min(site_count, LEARNING_SITES))
    rows += rows // WINDOW_SITES * ((site_count - len(rows)) * WINDOW_SITES // LEARNING_SITES)
    selected = []
    for sites in parts:
        if count := int(np.searchsorted(rows, len(sites))):
            selected.append(Observations.from_rows(sites, rows[:count]))
        rows = rows[count:] - len(sites)
    return Observations.concatenate(selected)


def fit_sample(observations: Observations, counts: PairCounts, fractions: Sequence[float], regime: str) -> SampleFit:
    """`fractions` are the candidate minor fractions if the prevalences are known, and otherwise empty."""
    is_deep = bool(np.median(observations.counts.total) >= HIGH_DEPTH)
    clonal_fractions = np.union1d(fractions or [HIGH_DEPTH_FRACTION] * is_deep + [*CLONAL_FRACTIONS], [0.5])
    clonal, blocks, posteriors, bin_steps = _fit_clonal(observations, counts, clonal_fractions)
    counted_bins = replace(clonal.space.bins, factors=np.ones_like(bin_steps))
    spaces = [build_related_space(counts, counted_bins, fraction) for fraction in fractions or RELATED_FRACTIONS]
    models = [Model(space, clonal.linkage) for space in spaces]
    related = _refit_linkage(observations, max(models, key=lambda model: _score_model(observations, model)))

    frequencies = bin_steps.sum(axis=(0, 1)) / bin_steps.sum()
    # Among the sites that are not unmethylated, so that it does not depend on the proportion of CpG islands.
    disorder = float(frequencies[2:-2].sum() / max(frequencies[2:].sum(), 1e-9))
    block_counts = np.bincount(clonal.space.major_bins, posteriors.sum(axis=0) * clonal.space.differing_probabilities)
    block_frequencies, detection = block_counts + COUNTED_WEIGHT * frequencies, _test_links(observations, related)
    fit = SampleFit(clonal, related, float(regime == "related"), block_frequencies, disorder, detection)
    if regime != "auto":
        return fit
    # The regimes are compared with the same adaptation, of the bin frequencies only.
    bins = replace(counted_bins, factors=counted_bins.factors * _fit_bin_weights(counts, bin_steps))
    adapted_clonal = replace(clonal, space=build_clonal_space(counts, bins, blocks))
    adapted_related = replace(related, space=build_related_space(counts, bins, related.space.fractions[0]))
    gain = (_score_model(observations, adapted_related) - _score_model(observations, adapted_clonal)) / len(posteriors)
    weight = _select_related_weight(observations, fit, gain, posteriors[:, BIN_COUNT:].sum(axis=1))
    return replace(fit, related_weight=weight, related_gain=gain)


def _select_related_weight(observations: Observations, fit: SampleFit, gain: float, block_posteriors: Floats) -> float:
    """The related regime has the full weight unless one of the tests below lowers it.

    Args:
        gain: the log likelihood ratio per site of the related regime to the clonal one.
        block_posteriors: for each site, the probability that it is in a block of the clonal regime.
    """
    related = fit.related
    differing = compute_posteriors(observations.build_chain(related))[0] @ related.space.differing_probabilities
    certain_ratio = np.count_nonzero(block_posteriors > CERTAIN_POSTERIOR) / differing.sum()
    expected_ratio = block_posteriors.sum() / differing.sum()
    if gain < 0 and (certain_ratio > MIN_CERTAIN_RATIO or expected_ratio > MIN_EXPECTED_RATIO):
        return 0  # blocks explain the differences. At low depth, few of their sites are certain
    # The related regime explains disorder as differences, so its calls then need the support of the clonal one.
    weight = np.interp(fit.disorder, DISORDER_RANGE, [1, DISORDERED_WEIGHT])
    if fit.detection.status == DETECTED:
        weight = max(weight, np.interp(gain, DISORDERED_GAIN_RANGE, [0, 1]))
    return float(min(weight, np.interp(gain, GAIN_RANGE, [0, 1])))


def _test_links(observations: Observations, related: Model) -> Detection:
    """Compare `related` with one population that has the same levels, and its own correlation of calls."""
    if not related.linkage:
        return FROM_COUNTS
    single = _refit_linkage(observations, replace(related, space=related.space.merge_populations()))
    log_ratio = _score_model(observations, related) - _score_model(observations, single)
    return detect_from_links(log_ratio, len(observations.codes))


def _score_model(observations: Observations, model: Model) -> float:
    return float(compute_log_likelihoods(observations.build_chain(model)).sum())


def _refit_linkage(observations: Observations, model: Model) -> Model:
    if not model.linkage:
        return model
    posteriors = compute_posteriors(observations.build_chain(model))[0]
    return Model(model.space, fit_linkage(observations.link_likelihoods, observations.classes, model.space, posteriors))


def _fit_clonal(
    observations: Observations, counts: PairCounts, fractions: F64
) -> tuple[Model, BlockParameters, F32x2, F64x3]:
    """Also returns the posteriors of the last iteration, and its expected transition counts between major bins."""
    uniform = np.full(len(fractions), 1 / len(fractions))
    # A high initial rate lets EM find that whole regions are blocks, as in a panel of imprinted regions.
    blocks = BlockParameters(fractions, PRIOR_RATE * uniform, uniform / 2, PRIOR_PERSISTENCE)
    counted = normalise_rows(counts.single_weights)
    bins = LevelBins(counts.means, counts.variances, np.ones_like(counted))
    linkage = None if observations.links is None else PRIOR_LINKAGE
    for iteration in range(EM_ITERATIONS):
        space = build_clonal_space(counts, bins, blocks)
        posteriors, steps = compute_posteriors(observations.build_chain(Model(space, linkage)), count_transitions=True)
        membership = np.eye(BIN_COUNT)[space.major_bins]
        bin_steps = membership.T @ steps @ membership
        bin_steps[START_CLASS] = bin_steps[START_CLASS].mean(axis=0)
        prior_steps = COUNTED_WEIGHT * normalise_rows(counted * _fit_bin_weights(counts, bin_steps))
        factors = normalise_rows(bin_steps + prior_steps) / counted
        bins = LevelBins(*_estimate_moments(observations, counts, posteriors), factors)
        blocks = _estimate_blocks(blocks, space, steps)
        if linkage and iteration % 3 == 0:
            linkage = fit_linkage(observations.link_likelihoods, observations.classes, space, posteriors)
    return Model(build_clonal_space(counts, bins, blocks), linkage), blocks, posteriors, bin_steps


def _fit_bin_weights(counts: PairCounts, bin_steps: F64x3) -> F64:
    """By iterative scaling: a factor on the counted transitions into each bin that gives its observed frequency."""
    weights, source_counts = np.ones(BIN_COUNT), bin_steps.sum(axis=2, keepdims=True)
    for _ in range(SCALING_ITERATIONS):
        expected = source_counts * normalise_rows(counts.single_weights * weights)
        weights *= (bin_steps.sum(axis=(0, 1)) + 1) / (expected.sum(axis=(0, 1)) + 1)
    return weights


def _estimate_moments(observations: Observations, counts: PairCounts, posteriors: F32x2) -> tuple[F64, F64]:
    """The means and variances of the bins. Those of the outermost two depend on the assay, and are re-estimated."""
    means, variances = counts.means.copy(), counts.variances.copy()
    methylated, total = observations.distinct_methylated, observations.distinct_total
    for index, limits in ((0, (0.001, LEVEL_EDGES[0])), (BIN_COUNT - 1, (LEVEL_EDGES[-1], 0.999))):
        site_counts = np.bincount(observations.codes, posteriors[:, index])
        level_sum = site_counts @ (methylated / total) + COUNTED_WEIGHT * means[index]
        means[index] = mean = np.clip(level_sum / (site_counts.sum() + COUNTED_WEIGHT), *limits)
        candidates = np.minimum(variances[index] * VARIANCE_FACTORS, mean * (1 - mean) / 2)
        logs = compute_count_log_likelihoods(means[index : index + 1], candidates, methylated, total)
        variances[index] = candidates[np.argmax(site_counts @ logs - 0.5 * np.log(VARIANCE_FACTORS) ** 2)]
    return means, variances


def _estimate_blocks(blocks: BlockParameters, space: StateSpace, steps: F64x3) -> BlockParameters:
    membership = np.eye(len(blocks.fractions) + 1)[list_block_indices(blocks)]
    block_steps = membership.T @ (steps * np.isin(space.major_bins, EXTREME_BINS)) @ membership
    initial, inner = block_steps[START_CLASS].sum(axis=0), block_steps[:START_CLASS].sum(axis=0)
    continued = np.diag(inner)[1:]

    def estimate_rates(start_counts: F64, prior: float, weight: float) -> F64:
        return (start_counts[1:] + weight * prior / len(continued)) / (start_counts.sum() + weight)

    rates = estimate_rates(inner.sum(axis=0) - np.append(0, continued), PRIOR_RATE, PRIOR_RATE_WEIGHT)
    initial_rates = estimate_rates(initial, PRIOR_INITIAL_RATE, PRIOR_INITIAL_RATE_WEIGHT)
    persistence = continued.sum() + PRIOR_PERSISTENCE_WEIGHT * PRIOR_PERSISTENCE
    persistence /= inner[1:].sum() + PRIOR_PERSISTENCE_WEIGHT
    return BlockParameters(blocks.fractions, rates, initial_rates, float(persistence))
