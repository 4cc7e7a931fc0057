"""Least squares without an intercept."""

import numpy as np

from methcensus.core.estimates import Estimates
from methcensus.deconvolution import solvers
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import NEGATIVE_PLACEHOLDER, normalise_fractions, solve_nonnegative


def fit_nnls(problem: Problem) -> Estimates:
    return problem.make_estimates(solve_nonnegative(problem.gram, problem.moments))


def fit_meth_atlas(problem: Problem) -> Estimates:
    return problem.make_estimates(normalise_fractions(solve_nonnegative(problem.gram, problem.moments)))


def fit_bvls(problem: Problem) -> Estimates:
    return problem.make_estimates(solve_nonnegative(problem.gram, problem.moments, upper=1))


def fit_ols(problem: Problem) -> Estimates:
    slopes = solvers.solve_systems(problem.gram, problem.moments)
    fractions = slopes / slopes.sum(axis=1, keepdims=True)
    return problem.make_estimates(np.where(fractions < 0, NEGATIVE_PLACEHOLDER, fractions))


def fit_cp_equality(problem: Problem) -> Estimates:
    """Constrained projection (Houseman 2012) with fractions that sum to 1."""
    return problem.make_estimates(solvers.solve_simplex(problem.gram, problem.moments))


def fit_cp(problem: Problem) -> Estimates:
    """Constrained projection with fractions that sum to at most 1."""
    return problem.make_estimates(solvers.solve_within_simplex(problem.gram, problem.moments))


def fit_uxm(problem: Problem) -> Estimates:
    """Loyfer 2023 fits counts of fragments, so a marker's weight is the square of its depth."""
    equations = problem.design.build_equations(problem.depths**2, problem.levels)
    return problem.make_estimates(normalise_fractions(solve_nonnegative(*equations)))
