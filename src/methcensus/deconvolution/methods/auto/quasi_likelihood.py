"""Iteratively reweighted least squares for one sample's overdispersed binomial proportions."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.fit import Solution, eliminate_free_terms
from methcensus.deconvolution.solvers import normalise_fractions

MAX_RESIDUAL = 5  # in standard deviations; a larger one counts as this much towards the overdispersion
MIN_NULL_VARIANCE = 0.01  # relative to the variance at the estimate; the extrapolation to 0 can be negative
MIN_MEMBER_FRACTION = 1e-6  # gives a sum of 0 equal parts of its cell types


@dataclass(frozen=True)
class Observations:
    """Proportions whose expectation is `baseline` + `design` × coefficients, with a normal prior on the latter.

    The design's columns are the cell types, and then the free terms.
    """

    markers: Ints
    proportions: Floats
    molecules: Floats  # infinite if the depth is unknown
    shows_overdispersion: Bools
    baseline: Floats
    design: Floats
    prior_gram: Floats
    prior_moments: Floats
    is_levels: bool  # if so, the last column is m(1 - m), for the mixture m of the cell types' levels


class QuasiLikelihood:
    """`level_variances` is rows × cell types: the reference's own sampling variances."""

    def __init__(self, data: Observations, level_variances: Floats, marker_weights: Floats) -> None:
        self.data, self.type_count = data, level_variances.shape[1]
        self._level_variances, self._marker_weights = level_variances, marker_weights / marker_weights.mean()
        self._overdispersion, self.sampling_factors = constants.OVERDISPERSION, 1 / data.molecules
        initial = compute_binomial_variances(data.proportions.mean(keepdims=True))
        self._weights = self._marker_weights / (initial * (self.sampling_factors + self._overdispersion))
        for _ in range(constants.COUNT_ROUND_COUNT):
            self.solution = self._solve_equations()
            self.expected = data.baseline + data.design @ np.append(self.solution.slopes, self.solution.free)
            self._update_weights()
            if data.is_levels:
                mixture = data.design[:, : self.type_count] @ self.solution.fractions[0]
                data.design[:, -1] = compute_binomial_variances(mixture)

    def _solve_equations(self) -> Solution:
        data, roots = self.data, np.sqrt(self._weights)
        weighted = data.design * roots[:, None]
        self._gram, self._solved_weights = weighted.T @ weighted + data.prior_gram, self._weights
        moments = (roots * (data.proportions - data.baseline)) @ weighted + data.prior_moments
        return Solution(eliminate_free_terms(self._gram[None], moments[None], self.type_count))

    def _update_weights(self) -> None:
        data, binomial = self.data, compute_binomial_variances(self.expected)
        squares = np.square(data.proportions - self.expected)
        reference = self._level_variances @ np.square(self.solution.fractions[0])
        floor = constants.MIN_LEVEL_OVERDISPERSION if data.is_levels else constants.MIN_CLASS_OVERDISPERSION
        if np.isfinite(data.molecules).all():  # a scoring step, with a normal prior
            sampling = binomial * self.sampling_factors + reference
            variances = sampling + self._overdispersion * binomial
            scores = binomial / (2 * variances**2) * data.shows_overdispersion
            limits = np.square(MAX_RESIDUAL * np.sqrt(variances) + self.sampling_factors)
            excess, precision = scores @ (np.minimum(squares, limits) - sampling), constants.OVERDISPERSION**-2
            estimate = (excess + precision * constants.OVERDISPERSION) / (scores @ binomial + precision)
            self._overdispersion = max(estimate, floor)
        else:  # whatever exceeds the usual overdispersion is taken for sampling noise
            self.sampling_factors = np.full(len(squares), max(squares.sum() / binomial.sum() - self._overdispersion, 0))
        self._systematic = self._overdispersion * binomial + reference
        self.variances = self._systematic + binomial * self.sampling_factors
        # Counts are skewed, not heavy-tailed, so only the systematic part of a residual can make it an outlier.
        part, freedom = self._systematic / self.variances, constants.DEGREES_OF_FREEDOM
        self._weights = self._marker_weights * (freedom + part) / (freedom * self.variances + part * squares)

    def add_type(self, levels: Floats) -> QuasiLikelihood:
        """One more round, with a further cell type."""
        data, index, extended = self.data, self.type_count, copy(self)
        order = [*range(index), 0, *range(index, len(data.prior_moments))]  # the priors treat all cell types alike
        design, prior_gram = np.insert(data.design, index, levels, axis=1), data.prior_gram[np.ix_(order, order)]
        extended.data = replace(data, design=design, prior_gram=prior_gram, prior_moments=data.prior_moments[order])
        extended.type_count = index + 1
        extended.solution = extended._solve_equations()
        return extended

    def compute_variances(self, members: Floats) -> tuple[Floats, Floats]:
        """The polynomial, as in `Fit`, of each sum of fractions; and the variances of the gain and the first free term.

        `members` is sums × cell types, with 1 for a cell type in the sum and otherwise 0.
        """
        data, count, fractions = self.data, self.type_count, self.solution.fractions[0]
        contrasts, sums = np.zeros((len(members) + 2, len(self._gram))), members @ fractions
        contrasts[:-2, :count] = members @ self.solution.compute_jacobian()[0]
        contrasts[-2, :count] = contrasts[-1, count] = 1
        ridge = 1e-10 * self._gram.diagonal().max() * np.eye(len(self._gram))
        projections = np.linalg.solve(self._gram + ridge, contrasts.T).T
        influences = np.square(projections @ data.design.T * self._solved_weights)
        binomial = compute_binomial_variances(self.expected)
        # A U/X/M background is small, and an error that one cell type's markers have in common is smaller still.
        correlations = constants.COUNT_CORRELATION * (1 if data.is_levels else 2 * np.sqrt(binomial))
        influences *= self.sampling_factors + (1 + correlations * len(binomial) / count) * self._systematic / binomial
        # The priors, and the ridge where no data separate two cell types, add their own uncertainty.
        at_estimates = influences @ binomial + np.vecdot(projections @ (data.prior_gram + ridge), projections)

        # If a sum were higher by t, and the other fractions lower in proportion, the expectation would be p + tΔ.
        compositions = normalise_fractions(members * (fractions + MIN_MEMBER_FRACTION), fill=0)
        steps = (compositions - fractions) / np.maximum(1 - sums, 0.05)[:, None] @ data.design[:, :count].T
        linear = (influences[:-2] * steps) @ (1 - 2 * np.clip(self.expected, 0, 1))
        quadratic = -np.vecdot(influences[:-2], np.square(steps))
        constant = at_estimates[:-2] - sums * (linear - sums * quadratic)
        constant = np.maximum(constant, MIN_NULL_VARIANCE * at_estimates[:-2])
        bias = constants.COUNT_BIAS_VARIANCE * self._systematic.mean()
        polynomial = np.column_stack([constant, linear - 2 * sums * quadratic + bias, quadratic - bias])
        return polynomial, at_estimates[-2:]


def compute_binomial_variances(proportions: Floats) -> Floats:
    """Of one observation."""
    proportions = np.clip(proportions, constants.MIN_PROPORTION, 1 - constants.MIN_PROPORTION)
    return proportions * (1 - proportions)
