"""Robust regression with an intercept, by iteratively reweighted least squares."""

from collections.abc import Callable

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import Estimates
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.reference import is_collinear
from methcensus.deconvolution.solvers import compute_prefix_medians, normalise_fractions, solve_systems

HUBER_CONSTANT, BISQUARE_CONSTANT, NORMAL_MAD = 1.345, 4.685, 0.6745
MAX_ITERATIONS, TOLERANCE = 50, 1e-4
MIN_SCALE = 1e-12  # an exact fit has a scale of 0; this keeps its weights defined and its next step 0
MIN_WEIGHT = 1e-9  # keeps the system solvable if all markers of a cell type are outliers


def fit_rpc(problem: Problem) -> Estimates:
    """Robust partial correlation (Teschendorff 2017): Huber's weights."""

    def compute_weights(errors: Floats, scale: Floats) -> Floats:
        threshold = HUBER_CONSTANT * scale
        return np.divide(threshold, np.maximum(errors, threshold, out=errors), out=errors)

    return _run_irls(problem, compute_weights)


def fit_episort(problem: Problem) -> Estimates:
    """Our interpretation of Aran 2019: Tukey's bisquare weights."""

    def compute_weights(errors: Floats, scale: Floats) -> Floats:
        return np.maximum(1 - (errors / (BISQUARE_CONSTANT * scale)) ** 2, 0) ** 2 + MIN_WEIGHT * np.isfinite(errors)

    return _run_irls(problem, compute_weights)


def _run_irls(problem: Problem, compute_weights: Callable[[Floats, Floats], Floats]) -> Estimates:
    """`compute_weights` takes the absolute residuals, which it may overwrite, and their scale."""
    design, gram, counts = problem.design.with_intercept, problem.gram_with_intercept, problem.present_counts
    # If a mixture of the cell types is constant, as in a binary matrix, a penalty fixes the intercept at 0.
    scatter, most_complete = problem.scatter, counts.argmax()
    penalty, rows = np.zeros_like(gram), problem.has_missing | is_collinear(scatter[most_complete])
    penalty[rows, 0, 0] = is_collinear(scatter[rows]) * counts[rows]
    coefficients = solve_systems(gram + penalty, problem.moments_with_intercept)
    residuals, active = problem.levels - design.predict(coefficients), np.arange(len(gram))
    missing = ~problem.present if problem.has_missing.any() else None
    for _ in range(MAX_ITERATIONS):
        errors = np.abs(residuals)
        if missing is not None:
            residuals[missing], errors[missing] = 0, np.inf  # sorted last, and given no weight
        buffer = errors.copy()
        scale = np.maximum(compute_prefix_medians(buffer, counts) / NORMAL_MAD, MIN_SCALE)
        weights = compute_weights(errors, scale[:, None])
        moments = np.multiply(weights, residuals, out=buffer) @ design.matrix
        step = solve_systems(design.compute_weighted_gram(weights) + penalty[active], moments)
        coefficients[active] += step
        change = np.vecdot(step, np.vecdot(gram, step[:, None, :]))
        is_active = change > TOLERANCE**2 * np.maximum(np.vecdot(residuals, residuals), 1e-20)
        if not is_active.any():
            break
        if not is_active.all():
            active, residuals, step, gram, counts = (a[is_active] for a in (active, residuals, step, gram, counts))
            missing = None if missing is None else missing[is_active]
        residuals -= design.predict(step)
    return problem.make_estimates(normalise_fractions(coefficients[:, 1:]))
