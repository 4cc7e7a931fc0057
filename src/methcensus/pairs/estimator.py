"""The default estimator: generalised least squares on the posterior of the pure samples.

A mixture has one observation per element (its proportion of unmethylated molecules) and one per pair (the covariance of
its two states). Each observation is predicted from the sources' posterior, and weighted by the inverse of its sampling
variance plus the posterior variance. The mixture's labelling parameters are fitted jointly with the fractions.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from methcensus.core.dtypes import I64, Bools, Floats, Ints, find_run_starts
from methcensus.pairs.deconvolution import compute_simplex_step
from methcensus.pairs.levels import SITE_CLASSES, compute_label_probabilities, fit_levels
from methcensus.pairs.linkage import fit_linkage
from methcensus.pairs.neighbours import find_neighbours
from methcensus.pairs.tables import Panel

# Nearby observations share molecules, so their multinomial sampling errors are correlated. This proportion of that
# variance is treated as common to a neighbourhood, and the rest as independent.
COMMON_PROPORTION = 0.7
MIN_VARIANCE = 0.01  # of one molecule's state, so that no observation has infinite weight
# The prior of the mixture's labelling: a gain for each site class, and a rate of false-positive labels.
SENSITIVITY = np.append(0.25 * 0.35 ** (SITE_CLASSES - 1), 0)
LABELLING_PRECISION = np.linalg.inv(np.outer(SENSITIVITY, SENSITIVITY) + 0.04**2 * np.eye(len(SENSITIVITY)))
MAX_ITERATIONS = 30
TOLERANCE = 1e-5


@dataclass(frozen=True)
class MixtureFit:
    fractions: Floats
    margins: Floats  # half-widths of the 95% intervals of the sources, and then of the groups
    misfit: float  # mean squared residual of the elements, divided by the model's variance
    labelling: float  # efficiency in the elements with one site, relative to the pure samples' mean


class _Observations(NamedTuple):
    design: Floats  # observations × (sources, then labelling)
    residuals: Floats
    variances: Floats


class PairEstimator:
    """Element indices start with the promoters."""

    def __init__(self, panel: Panel, promoter_only: bool, membership: Bools) -> None:
        """`membership` is groups × sources."""
        self._contrasts = np.vstack([np.eye(len(panel.sources)), membership])
        self._promoter_only, self._promoter_count = promoter_only, int(panel.promoters.max()) + 1
        self._elements = np.array([panel.enhancers + self._promoter_count, panel.promoters])
        strata = np.zeros(self._elements.max() + 1, np.int64)
        strata[self._elements] = 2 * panel.sites.T.clip(0, 5) + [[0], [1]]
        unmethylated, totals, _ = map(np.array, zip(*map(self._count_by_element, panel.counts), strict=True))
        self.posterior = fit_levels(unmethylated, totals, strata)
        self._linkage, self._linkage_variance = fit_linkage(panel.counts)
        self._neighbours = find_neighbours(panel)
        self._baseline = np.append(compute_label_probabilities(self.posterior.efficiencies).mean(axis=0), 0)

    def _count_by_element(self, counts: Ints) -> tuple[I64, I64, I64]:
        """The unmethylated count, depth and promoter of each element's deepest pair. Other pairs are redundant."""
        elements, totals = self._elements.ravel(), np.tile(counts.sum(axis=1), 2)
        order = np.lexsort((-totals, elements))
        deepest = order[find_run_starts(elements[order])]
        unmethylated = np.concatenate([counts[:, 2] + counts[:, 3], counts[:, 1] + counts[:, 3]])
        return unmethylated[deepest], totals[deepest], np.tile(self._elements[1], 2)[deepest]

    def fit_mixture(self, counts: Ints, is_selected: Bools) -> MixtureFit:
        unmethylated, totals, promoters = self._count_by_element(counts * is_selected[:, None])
        elements = np.flatnonzero(totals[: self._promoter_count if self._promoter_only else None])
        pairs = np.flatnonzero(is_selected & (not self._promoter_only))
        groups = np.append(promoters[elements], self._elements[1, pairs])
        summation = _make_summation_matrix(groups, self._promoter_count)
        source_count = len(self.posterior.efficiencies)
        fractions, labelling = np.full(source_count, 1 / source_count), self._baseline.copy()
        precision = np.pad(LABELLING_PRECISION, (source_count, 0))
        target, nuisance = slice(source_count), slice(source_count, None)
        for iteration in range(MAX_ITERATIONS):
            levels, by_element = self._observe_elements(fractions, labelling, unmethylated, np.maximum(totals, 1))
            by_pair = self._observe_pairs(fractions, levels, counts, pairs)
            parts = zip(by_element, by_pair, strict=True)
            observed = _Observations(*(np.concatenate([first[elements], second]) for first, second in parts))
            informations, scores = self._sum_by_promoter(observed, summation, fractions, totals[: self._promoter_count])
            information = informations.sum(axis=0) + precision
            score = scores.sum(axis=0) - precision[:, nuisance] @ (labelling - self._baseline)
            coupling = np.linalg.solve(information[nuisance, nuisance], information[nuisance, target]).T
            curvature = information[target, target] - coupling @ information[nuisance, target]
            step = compute_simplex_step(fractions, curvature, score[target] - coupling @ score[nuisance])
            shift = np.linalg.solve(information[nuisance, nuisance], score[nuisance]) - step @ coupling
            damping = 1 if iteration < 6 else 0.5  # prevents oscillation, since the weights depend on the fractions
            fractions, labelling = fractions + damping * step, labelling + damping * shift
            if max(np.abs(step).max(), np.abs(shift).max()) < TOLERANCE:
                break
        fractions = np.where(fractions < TOLERANCE, 0, fractions)
        margins = self._neighbours.inflation * self._compute_margins(informations, scores, information, score)
        misfit = float(np.mean((by_element.residuals**2 / by_element.variances)[elements]))
        return MixtureFit(fractions / fractions.sum(), margins, misfit, float(labelling[0] / self._baseline[0]))

    def _observe_elements(
        self, fractions: Floats, labelling: Floats, unmethylated: Ints, totals: Ints
    ) -> tuple[Floats, _Observations]:
        """Also returns, for each element and source, the probability of a label in this run."""
        gains, false_rate = labelling[:-1], labelling[-1]
        labelled = gains @ self.posterior.means
        uncertainty = self.posterior.products @ fractions @ fractions @ gains**2 - (labelled @ fractions) ** 2
        levels = labelled + false_rate * (1 - labelled)
        mixture = levels @ fractions
        source_variance = (levels - mixture[:, None]) ** 2 @ fractions
        variances = np.maximum(mixture * (1 - mixture) - COMMON_PROPORTION * source_variance, MIN_VARIANCE) / totals
        gain_derivatives = (1 - false_rate) * (self.posterior.means @ fractions)
        design = np.column_stack([levels, gain_derivatives, 1 - labelled @ fractions])
        return levels, _Observations(design, unmethylated / totals - mixture, variances + uncertainty)

    def _observe_pairs(self, fractions: Floats, levels: Floats, counts: Ints, pairs: Ints) -> _Observations:
        """The mean product of the two states' deviations from the mixture's expected levels."""
        pair_levels = levels[self._elements[:, pairs]]
        mixtures = pair_levels @ fractions
        offsets = pair_levels - mixtures[:, :, None]
        state_variances = np.maximum(pair_levels * (1 - pair_levels), MIN_VARIANCE)
        expected = self._linkage[pairs] * np.sqrt(state_variances.prod(axis=0)) + offsets.prod(axis=0)
        totals = counts[pairs].sum(axis=1)
        _, promoter, enhancer, joint = counts[pairs].T / totals
        observed = joint - mixtures[0] * (promoter + joint) - mixtures[1] * (enhancer + joint) + mixtures.prod(axis=0)
        uncertainty = (self._linkage_variance[pairs] * state_variances.prod(axis=0)) @ fractions
        variances = (state_variances + offsets**2).prod(axis=0) @ fractions / totals + uncertainty
        design = np.pad(expected, ((0, 0), (0, len(self._baseline))))
        return _Observations(design, observed - expected @ fractions, variances)

    def _sum_by_promoter(
        self, observed: _Observations, summation: csr_array, fractions: Floats, depths: Ints
    ) -> tuple[Floats, Floats]:
        """The information matrix and score of each promoter's observations, corrected for correlated errors."""
        weighted = observed.design / observed.variances[:, None]
        columns = (*observed.design.T, observed.residuals)
        sums = np.stack([summation @ (weighted * column[:, None]) for column in columns], axis=2)
        # The multinomial covariance of one molecule's source.
        covariance = np.pad(np.diag(fractions) - np.outer(fractions, fractions), (0, len(self._baseline)))
        weights = np.maximum((sums[:, :, :-1] * covariance).sum(axis=(1, 2)), 1e-9)
        design_effect = np.clip(self._neighbours.overlap @ weights / weights, 1, 1e3)
        common = (COMMON_PROPORTION * design_effect / np.maximum(depths, 1))[:, None, None] * covariance
        sums = np.linalg.solve(np.eye(len(covariance)) + sums[:, :, :-1] @ common, sums)  # Woodbury's identity
        return sums[:, :, :-1], sums[:, :, -1]

    def _compute_margins(self, informations: Floats, scores: Floats, information: Floats, score: Floats) -> Floats:
        """The larger of the model-based half-width and that of a jackknife over genomic blocks."""
        source_count, size = len(self.posterior.efficiencies), len(score)
        basis = np.eye(size)[:, 1:]  # the first fraction is 1 minus the others
        basis[0, : source_count - 1] = -1
        contrasts = self._contrasts @ basis[:source_count]
        summation = _make_summation_matrix(self._neighbours.blocks, int(self._neighbours.blocks.max()) + 1)
        parts = basis.T @ (summation @ informations.reshape(len(scores), -1)).reshape(-1, size, size) @ basis
        total = basis.T @ information @ basis + 0.1 * np.eye(size - 1)  # weak prior: fractions lie in [0, 1]
        covariance = np.linalg.inv(total)
        block_scores = summation @ scores @ basis - parts @ (covariance @ (score @ basis))
        shifts = np.linalg.solve(total - parts, block_scores[:, :, None])[:, :, 0] @ contrasts.T
        rows = contrasts @ covariance
        contributions = np.maximum(np.einsum("ki,bij,kj->bk", rows, parts, rows), 1e-30)
        block_count = contributions.sum(axis=0) ** 2 / (contributions**2).sum(axis=0)  # the effective number
        jackknife = stdtrit(np.maximum(block_count - 1, 2), 0.975) * np.linalg.norm(shifts, axis=0)
        return np.maximum(jackknife, 1.96 * np.sqrt(np.vecdot(rows, contrasts)))


def _make_summation_matrix(groups: Ints, group_count: int) -> csr_array:
    """The matrix that sums rows by group."""
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(group_count, len(groups)))
