"""The subpopulations' prevalences, from the minor proportions of i-DMRs.

Each i-DMR is one observation. Its proportion is that of a group of subpopulations, or 0.5 for two alleles, or an
outlier. The posterior is summed over a grid of prevalences, and compared with a null model that has no subpopulations.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from methcensus.core.dtypes import F64, I64, Bools, F64x2
from methcensus.subpopulations.proportions import MinorProportions, PureLevels
from methcensus.subpopulations.solution import Prevalence

GRID_SIZE = 400  # steps from 0 to 1
GRID = np.arange(GRID_SIZE // 2 + 1) / GRID_SIZE  # minor proportions
MIN_STEPS = 12  # the smallest prevalence, and the smallest difference between two
MIN_IDMRS, MAX_IDMRS = 5, 600
# The log Bayes factors that three subpopulations need over two, and that a prevalence needs over the null model:
# in general, and if its i-DMRs are under MAX_ARTEFACT_RATE.
MIN_THREE_WAY_EVIDENCE, MIN_EVIDENCE, MIN_SPARSE_EVIDENCE = np.log(20), np.log(5), np.log(100)
DEVIATIONS = (0, 0.015, 0.03)  # of true proportions around a prevalence
NULL_DEVIATIONS = (0.08, 0.12, 0.2)  # of the proportions in the null model
NULL_ALLELIC_WEIGHTS = (0, 0.4, 0.7, 0.9, 1)
# Mixture weights of the i-DMRs that are allelic, uniformly distributed, and caused by disorder.
NUISANCE_WEIGHTS = (
    (0.02, 0.03, 0),
    (0.4, 0.03, 0),
    (0.6, 0.03, 0),
    (0.85, 0.03, 0),
    (0.02, 0.25, 0),
    (0.02, 0.03, 0.3),
)
DISORDER_MEAN, DISORDER_DEVIATION = 0.12, 0.08
# With three subpopulations, the mixture weights of the i-DMRs of the rarest, of the second, and of the major one.
GROUP_WEIGHTS = ((0.4, 0.4, 0.2), (0.7, 0.2, 0.1), (0.2, 0.7, 0.1))
MIN_ALLELIC_PROPORTION = 0.42
# Pure samples have clonal i-DMRs at up to this rate per site. Those caused by disorder are under this proportion.
MAX_ARTEFACT_RATE, MAX_ARTEFACT_PROPORTION = 1 / 2000, 0.15


def list_minor_groups(fractions: Sequence[float]) -> tuple[I64, F64]:
    """Each partition of the subpopulations into two groups: the smaller group as a bit mask, and its proportion."""
    masks = np.arange(1, 1 << len(fractions) - 1)
    sums = (masks[:, None] >> np.arange(len(fractions)) & 1) @ np.array(fractions)
    return np.where(sums > 0.5, masks ^ (1 << len(fractions)) - 1, masks), np.minimum(sums, 1 - sums)


def estimate_prevalence(
    proportions: MinorProportions, may_be_allelic: Bools, max_count: int, source: str, site_count: int
) -> Prevalence:
    """Two subpopulations, or three if `max_count` allows it and the Bayes factor requires it.

    `site_count` is that of the whole sample.
    """
    if len(proportions) < MIN_IDMRS:
        unit = "signature regions with reads" if source == "signature" else "clonal i-DMRs that are not excluded"
        return Prevalence(source, reason=f"it needs {MIN_IDMRS} {unit}, and the sample has {len(proportions)}")
    is_sparse = len(proportions) < MAX_ARTEFACT_RATE * site_count
    rows = np.linspace(0, len(proportions) - 1, min(len(proportions), MAX_IDMRS)).astype(np.int64)
    proportions, may_be_allelic = proportions.take_rows(rows), may_be_allelic[rows]
    tables = [proportions.compute_densities(GRID, deviation) for deviation in DEVIATIONS]
    steps = np.arange(MIN_STEPS, len(GRID))[:, None]
    logs = _compute_log_likelihoods(tables, may_be_allelic, steps, [(1,)])
    if max_count > 2:
        coarse = range(MIN_STEPS, len(GRID), 3)
        pairs = np.array([(a, b) for a, b in product(coarse, coarse) if a + MIN_STEPS <= b <= GRID_SIZE - a - b])
        groups = np.c_[pairs, np.minimum(pairs.sum(axis=1), GRID_SIZE - pairs.sum(axis=1))]
        three_way_logs = _compute_log_likelihoods(tables, may_be_allelic, groups, GROUP_WEIGHTS)
        if _compute_log_mean(three_way_logs) > _compute_log_mean(logs) + MIN_THREE_WAY_EVIDENCE:
            steps, logs = pairs, three_way_logs
    candidates = np.c_[steps, GRID_SIZE - steps.sum(axis=1)] / GRID_SIZE
    prevalence = _summarise_posterior(source, candidates, logs, proportions.levels)
    evidence = _compute_log_mean(logs) - _compute_log_mean(_compute_null_log_likelihoods(tables, may_be_allelic))
    if source == "signature":
        return prevalence
    if is_sparse and sum(prevalence.fractions[:-1]) < MAX_ARTEFACT_PROPORTION:
        return Prevalence(source, reason="the clonal i-DMRs are as rare and weak as in a pure sample")
    # Neither disorder nor alleles give frequent i-DMRs with an intermediate proportion, so those need less evidence.
    is_intermediate = MAX_ARTEFACT_PROPORTION < prevalence.fractions[0] < MIN_ALLELIC_PROPORTION
    is_intermediate &= bool(np.count_nonzero(proportions.estimates < MIN_ALLELIC_PROPORTION) >= 2 * MIN_IDMRS)
    dense_evidence = 0 if is_intermediate else MIN_EVIDENCE
    if evidence > (MIN_SPARSE_EVIDENCE if is_sparse else dense_evidence):
        return prevalence
    if np.median(proportions.estimates * may_be_allelic) > MIN_ALLELIC_PROPORTION:
        return Prevalence(source, reason="most i-DMRs divide the sample in half, as two alleles do")
    return Prevalence(source, reason="the i-DMRs do not agree on a proportion of the sample")


def extend_interval(prevalence: Prevalence, min_contrast: float) -> Prevalence:
    """Allow for populations whose levels differ by only `min_contrast` times the difference of the pure levels."""
    if not prevalence.high or min_contrast >= 1:
        return prevalence
    high = np.maximum(np.minimum(np.array(prevalence.high[:-1]) / min_contrast, 0.5), prevalence.high[:-1])
    major_low = max(min(prevalence.low[-1], 1 - float(high.sum())), 1 / len(prevalence.low))
    return replace(prevalence, low=(*prevalence.low[:-1], major_low), high=(*high.tolist(), prevalence.high[-1]))


def _compute_log_mean(logs: F64x2) -> float:
    return float(np.log(np.exp(logs - logs.max()).mean()) + logs.max())


def _compute_log_likelihoods(
    tables: list[F64x2], may_be_allelic: Bools, groups: I64, group_weights: Sequence[Sequence[float]]
) -> F64x2:
    """Nuisance settings × candidates. `groups` has each candidate's minor proportions, as indices into GRID."""
    logs = []
    for table, weights in product(tables, group_weights):
        explained = (np.array(weights) @ table[groups]).astype(np.float32)
        disordered = _compute_normal_weights(DISORDER_MEAN, DISORDER_DEVIATION) @ table
        others = np.array([table[-1] * may_be_allelic, np.full(table.shape[1], 1 / GRID[-1]), disordered])
        for nuisance in NUISANCE_WEIGHTS:
            densities = (1 - sum(nuisance)) * explained + (nuisance @ others).astype(np.float32)
            logs.append(np.log(densities).sum(axis=1, dtype=float))
    return np.array(logs)


def _compute_null_log_likelihoods(tables: list[F64x2], may_be_allelic: Bools) -> F64x2:
    """The i-DMRs are allelic, or have a broad distribution of proportions."""
    settings = product(GRID[::8], NULL_DEVIATIONS)
    broad = np.array([_compute_normal_weights(mean, deviation) for mean, deviation in settings]) @ tables[0]
    mixtures = (
        weight * table[-1] * may_be_allelic + (1 - weight) * broad
        for table, weight in product(tables, NULL_ALLELIC_WEIGHTS)
    )
    return np.array([np.log(0.97 * mixture + 0.03 / GRID[-1]).sum(axis=1) for mixture in mixtures])


def _compute_normal_weights(mean: float, deviation: float) -> F64:
    weights = np.exp(-0.5 * ((GRID - mean) / deviation) ** 2) * (GRID[MIN_STEPS] <= GRID)
    return weights / weights.sum()


def _summarise_posterior(source: str, candidates: F64x2, logs: F64x2, levels: PureLevels) -> Prevalence:
    posterior = np.exp(logs - logs.max()).sum(axis=0)
    best = candidates[np.argmax(posterior)]
    quantiles = np.quantile(candidates, [0.025, 0.975], axis=0, weights=posterior, method="inverted_cdf")
    # A minor population's own level is not observed, and may differ from the pure level as much as sites do.
    level_error = 2 * np.sqrt(levels.variances.max()) * np.minimum(best, 1 - best)
    below, above = np.hypot(np.abs(quantiles - best) + GRID[1], level_error)
    low, high = np.maximum(best - below, 0), np.minimum(best + above, 1)
    return Prevalence(source, tuple(best.tolist()), tuple(low.tolist()), tuple(high.tolist()))
