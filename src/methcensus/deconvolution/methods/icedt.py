"""ICeDT (Wilson 2020): log-normal errors, with a consistent and an aberrant variance in each sample."""

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.estimates import Estimates
from methcensus.core.parallel import split_range
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import Design, solve_within_simplex

MIN_FRACTION = 1e-4  # of each cell type, and of the unexplained remainder
MAX_ITERATIONS, TOLERANCE = 30, 0.0015
MAX_REFITS, REFIT_TOLERANCE = 100, 1e-3
MAX_NEWTON_STEPS, NEWTON_TOLERANCE = 50, 1e-6
BLOCK_LEVELS = 30_000


def fit_icedt(problem: Problem) -> Estimates:
    model, (sample_count, marker_count) = _IcedtModel(problem), problem.levels.shape
    for _ in range(MAX_ITERATIONS):
        previous = model.fractions.copy()
        for rows in split_range(sample_count, max(1, BLOCK_LEVELS // marker_count)):
            model.update_samples(np.arange(sample_count)[rows])
        if np.abs(model.fractions - previous).max() < TOLERANCE:
            break
    return problem.make_estimates(model.fractions)


def _make_positive(values: Floats) -> Floats:
    return np.maximum(values, 0) + 1e-5 * (values.min() < 1e-4)


class _IcedtModel:
    def __init__(self, problem: Problem) -> None:
        self.design, self.present = Design(_make_positive(problem.design.matrix)), problem.present
        levels = _make_positive(np.where(self.present, problem.levels, 1))
        slopes = np.maximum(self.design.with_intercept.fit_weighted(1.0 * self.present, levels)[:, 1:], MIN_FRACTION)
        self.logs, self.fractions = np.log(levels), slopes / slopes.sum(axis=1, keepdims=True)
        errors = np.where(self.present, np.abs(levels - self.design.predict(self.fractions)), np.nan)
        quartiles = (np.nanquantile if problem.has_missing.any() else np.quantile)(errors, 0.75, axis=1, keepdims=True)
        classes = np.array([errors <= quartiles, errors > quartiles], float)  # both are 0 where a level is missing
        self.variances = self._estimate_variances(np.arange(len(levels)), classes)
        self.consistent_prior = np.full((len(levels), 1), 0.5)

    def _compute_residuals(self, rows: Ints) -> Floats:
        return self.logs[rows] - np.log(self.design.predict(self.fractions[rows]))

    def _estimate_variances(self, rows: Ints, classes: Floats) -> Floats:
        """2 × samples × 1, from the weights of the consistent and aberrant `classes`."""
        mean_squares = np.vecdot(classes, self._compute_residuals(rows) ** 2) / np.maximum(classes.sum(axis=2), 1e-300)
        return np.maximum(2 * (np.sqrt(1 + mean_squares) - 1), 1e-12)[:, :, None]

    def update_samples(self, rows: Ints) -> None:
        variances, prior = self.variances[:, rows], np.clip(self.consistent_prior[rows], 1e-12, 1 - 1e-12)
        densities = -((self._compute_residuals(rows) + variances / 2) ** 2 / variances + np.log(variances)) / 2
        consistent = 0.5 + 0.5 * np.tanh((densities[0] - densities[1] + np.log(prior / (1 - prior))) / 2)
        classes = np.array([consistent, 1 - consistent]) * self.present[rows]
        self.consistent_prior[rows, 0] = classes[0].sum(axis=1) / self.present[rows].sum(axis=1)
        self.variances[:, rows] = self._estimate_variances(rows, classes)
        for _ in range(MAX_REFITS):
            previous, weights = self.fractions[rows], (classes / self.variances[:, rows]).sum(axis=0)
            self._fit_fractions(rows, weights, self.logs[rows] + self.present[rows] / (2 * np.maximum(weights, 1e-300)))
            self.variances[:, rows] = self._estimate_variances(rows, classes)
            active = np.abs(self.fractions[rows] - previous).max(axis=1) >= REFIT_TOLERANCE
            if not active.any():
                break
            rows, classes = rows[active], classes[:, active]

    def _fit_fractions(self, rows: Ints, weights: Floats, targets: Floats) -> None:
        """Weighted least squares of `targets` on the logarithm of the mixture, by Gauss-Newton steps."""
        max_sum, floor = 1 - MIN_FRACTION * (self.fractions.shape[1] + 1), MIN_FRACTION * self.design.matrix.sum(axis=1)
        for _ in range(MAX_NEWTON_STEPS):
            mixed = self.design.predict(self.fractions[rows])
            residuals = targets - np.log(mixed)
            curvature = np.maximum(1 + residuals, 1)  # Newton's, where that shortens the step
            responses = (mixed * (1 + residuals / curvature) - floor) / max_sum
            equations = self.design.build_equations(weights * curvature / mixed**2, responses)
            fractions = MIN_FRACTION + max_sum * solve_within_simplex(*equations)
            active = np.abs(fractions - self.fractions[rows]).max(axis=1) > NEWTON_TOLERANCE
            self.fractions[rows] = fractions
            if not active.any():
                break
            rows, weights, targets = rows[active], weights[active], targets[active]
