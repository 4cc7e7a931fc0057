"""Empirical Bayes estimates of each pair's enhancer–promoter correlation in each source.

A correlation is the sum of a component common to all sources and a source-specific one. Both are normal, with standard
deviations from a fixed grid whose mixture weights are fitted to all pairs.
"""

from itertools import product

import numpy as np

from methcensus.core.dtypes import Floats, Ints

COMMON_SDS, SOURCE_SDS = (0.0, 0.15, 0.5), (0.0, 0.15, 0.5)
MIN_EXPECTED = 1  # count of the rarest pattern under independence; below it the normal approximation fails
EM_ITERATIONS = 200
MAX_FITTED_PAIRS = 20_000


def fit_linkage(counts: Ints) -> tuple[Floats, Floats]:
    """`counts` is sources × pairs × patterns. Returns the posterior means and variances, as pairs × sources."""
    neither, promoter, enhancer, both = counts.T.astype(float)
    totals, margins = neither + promoter + enhancer + both, (enhancer + both, promoter + both)
    is_usable = np.prod([np.minimum(margin, totals - margin) for margin in margins], axis=0) > MIN_EXPECTED * totals
    scale = np.sqrt(np.prod([margin * (totals - margin) for margin in margins], axis=0))
    observed = np.where(is_usable, (neither * both - promoter * enhancer) / np.maximum(scale, 1), 0)
    precisions = np.where(is_usable, totals - 1, 0)
    centre = (observed * precisions).sum() / (precisions.sum() + 100)
    observed -= centre

    components = []
    for common_sd, source_sd in product(COMMON_SDS, SOURCE_SDS):
        shrinkage = 1 / (1 + source_sd**2 * precisions)  # the proportion of a source's deviation that is noise
        weights = precisions * shrinkage
        variance = common_sd**2 / (1 + common_sd**2 * weights.sum(axis=1, keepdims=True))
        weighted_sum = (weights * observed).sum(axis=1, keepdims=True)
        log_fit = (np.log(shrinkage) - weights * observed**2).sum(axis=1) - np.log1p(common_sd**2 * weights.sum(axis=1))
        mean = shrinkage * variance * weighted_sum + (1 - shrinkage) * observed
        square = mean**2 + shrinkage * source_sd**2 + shrinkage**2 * variance
        components.append(((log_fit + (variance * weighted_sum**2)[:, 0]) / 2, mean, square))
    log_fits, means, squares = map(np.array, zip(*components, strict=True))

    likelihoods = np.exp(log_fits - log_fits.max(axis=0))
    rows = np.flatnonzero(is_usable.any(axis=1))
    fitted, prior = likelihoods[:, rows[:: len(rows) // MAX_FITTED_PAIRS + 1]], np.ones(len(components))
    for _ in range(EM_ITERATIONS):
        # The pseudocounts favour zero correlation when the data are uninformative.
        prior = prior * (fitted @ (1 / (prior @ fitted))) + np.where(np.arange(len(components)), 1e-3, 5)
    posterior = (prior[:, None] * likelihoods / (prior @ likelihoods))[:, :, None]
    mean = (posterior * means).sum(axis=0)
    return centre + mean, (posterior * squares).sum(axis=0) - mean**2
