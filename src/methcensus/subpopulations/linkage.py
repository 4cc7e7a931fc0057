"""The evidence of fragments: where two populations differ, the calls of one molecule agree more often.

The molecules that cover two adjacent sites form a 2 × 2 link table. Given its margins, which the counts already
explain, its probability depends only on an odds ratio (Fisher's noncentral hypergeometric distribution). Within one
population, calls are correlated through a Gaussian copula. Mixing the populations' tables gives the odds ratio.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from methcensus.core.dtypes import F64, I64, F32x2, F64x2, Floats, I64x2, Ints, U8x3
from methcensus.core.jit import kernel
from methcensus.subpopulations.pair_counts import DISTANCE_EDGES, START_CLASS
from methcensus.subpopulations.states import MAX_DEPTH, StateSpace

LOG_ODDS_STEP = 0.5
LOG_ODDS = np.arange(-2, 10, LOG_ODDS_STEP)  # the grid of log odds ratios
CORRELATIONS = np.sin(np.linspace(0, 1.45, 30))  # the grid of copula correlations
DISPERSIONS = (0.01, 0.5, 1, 1.5, 2)  # the grid of standard deviations of a table's log odds ratio
MIN_LIKELIHOOD = 1e-3  # relative to a table's maximum, so that one table cannot exclude a state
PRIOR_CORRELATION_LENGTH, PRIOR_CORRELATION_SD = 100, 0.3  # they matter only if a distance class has few tables


@dataclass(frozen=True)
class Linkage:
    """The correlation of one molecule's calls within one population."""

    correlations: F64  # by distance class
    dispersion: float


PRIOR_LINKAGE = Linkage(np.exp(-np.append(DISTANCE_EDGES, [np.inf] * 2) / PRIOR_CORRELATION_LENGTH), 1)


def compute_table_likelihoods(links: Ints) -> F64x2:
    """Tables × LOG_ODDS: the probability of each table, given its margins."""
    scale = np.minimum(MAX_DEPTH / np.maximum(links.sum(axis=1, keepdims=True), 1), 1)
    likelihoods, buffers = np.empty((len(links), len(LOG_ODDS))), np.empty((2, len(LOG_ODDS)))
    _fill_table_likelihoods(np.rint(links * scale).astype(np.int64), np.exp(-LOG_ODDS), likelihoods, buffers)
    return likelihoods


@kernel
def _fill_table_likelihoods(links: I64x2, inverse_odds: F64, likelihoods: F64x2, buffers: F64x2) -> None:
    terms, sums = buffers[0], buffers[1]
    for row in range(len(links)):
        # From the most concordant table with these margins, each step turns a UU and an MM into a UM and an MU.
        shift = min(links[row, 1], links[row, 2])
        uu, um, mu, mm = links[row, 0] + shift, links[row, 1] - shift, links[row, 2] - shift, links[row, 3] + shift
        for index in range(len(terms)):
            terms[index] = sums[index] = likelihoods[row, index] = 1.0
        for step in range(min(uu, mm)):
            ratio = (uu - step) * (mm - step) / ((um + step + 1) * (mu + step + 1))
            for index in range(len(terms)):
                terms[index] *= ratio * inverse_odds[index]
                sums[index] += terms[index]
                if step + 1 == shift:
                    likelihoods[row, index] = terms[index]
        for index in range(len(terms)):
            likelihoods[row, index] = likelihoods[row, index] / sums[index] + 1e-300


def compute_relative_likelihoods(links: Ints) -> F32x2:
    """`compute_table_likelihoods`, scaled to a maximum of 1 in each row and floored at MIN_LIKELIHOOD."""
    likelihoods = compute_table_likelihoods(links)
    return (likelihoods / likelihoods.max(axis=1, keepdims=True) + MIN_LIKELIHOOD).astype(np.float32)


def apply_dispersion(likelihoods: F32x2, dispersion: float) -> F32x2:
    """Average each likelihood over log odds ratios that are normal with the standard deviation `dispersion`."""
    weights = np.exp(-0.5 * np.minimum(np.abs(np.subtract.outer(LOG_ODDS, LOG_ODDS)) / dispersion, 8) ** 2)
    return likelihoods @ (weights / weights.sum(axis=0)).astype(np.float32)


def compute_copula_tables(levels: F64, correlations: F64) -> Floats:
    """(UU, UM, MU, MM) × correlations × first level × second level: the probabilities within one population."""
    # Plackett's identity: the derivative of the bivariate normal CDF by the correlation is the density.
    second = np.array([NormalDist().inv_cdf(level) for level in levels.tolist()])
    nodes, node_weights = np.polynomial.legendre.leggauss(12)
    first, limits = second[:, None], np.arcsin(correlations)[:, None, None]
    angles = limits * (nodes[:, None, None, None] + 1) / 2
    densities = np.exp((2 * first * second * np.sin(angles) - first**2 - second**2) / (2 * np.cos(angles) ** 2))
    both = np.outer(levels, levels) + limits / (4 * np.pi) * np.tensordot(node_weights, densities, 1)
    return np.maximum([1 - levels[:, None] - levels + both, levels - both, levels[:, None] - both, both], 1e-5)


def _find_odds_indices(tables: Floats) -> U8x3:
    log_odds = np.log(tables[0] * tables[3] / (tables[1] * tables[2]))
    indices = np.rint((log_odds - LOG_ODDS[0]) / LOG_ODDS_STEP).clip(0, len(LOG_ODDS) - 1)
    return np.ascontiguousarray(indices, np.uint8)


def compute_odds_indices(space: StateSpace, linkage: Linkage) -> U8x3:
    """Distance class × from × to: the index in LOG_ODDS of the odds ratio that each transition implies."""
    tables = compute_copula_tables(space.bins.means, linkage.correlations)
    major, minor = (tables[:, :, bins[:, None], bins] for bins in (space.major_bins, space.minor_bins))
    fractions = np.maximum.outer(space.fractions, space.fractions)
    return _find_odds_indices((1 - fractions) * major + fractions * minor)


def fit_linkage(likelihoods: F32x2, classes: I64, space: StateSpace, posteriors: F32x2) -> Linkage:
    """Maximise the likelihood of the tables, given each site's most probable state."""
    states = posteriors.argmax(axis=1)
    rows = np.flatnonzero((classes != START_CLASS) & (likelihoods.min(axis=1) < 0.99))
    keys = np.ravel_multi_index((classes[rows], states[rows - 1], states[rows]), space.transitions.shape)
    order = np.argsort(keys, kind="stable")
    keys, starts = np.unique(keys[order], return_index=True)
    key_classes, sources, targets = np.unravel_index(keys, space.transitions.shape)
    indices = compute_odds_indices(space, Linkage(CORRELATIONS, 0))[:, sources, targets]  # correlations × keys
    log_priors = -0.5 * ((CORRELATIONS[:, None] - PRIOR_LINKAGE.correlations) / PRIOR_CORRELATION_SD) ** 2
    best_score, best = -np.inf, PRIOR_LINKAGE
    for dispersion in DISPERSIONS if len(rows) else ():
        sums = np.add.reduceat(np.log(apply_dispersion(likelihoods[rows[order]], dispersion)), starts)
        scores = log_priors + sums[np.arange(len(keys)), indices] @ np.eye(START_CLASS + 1)[key_classes]
        if (score := scores.max(axis=0).sum()) > best_score:
            best_score, best = score, Linkage(CORRELATIONS[scores.argmax(axis=0)], dispersion)
    return best
