"""EMeth (Zhang 2021): each residual is consistent or aberrant, with two scales that are common to the cohort."""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import Estimates
from methcensus.core.parallel import split_range
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import normalise_fractions, solve_simplex, solve_systems

MAX_ITERATIONS, TOLERANCE = 50, 1e-4
MAX_RESIDUAL, MIN_BINOMIAL_VARIANCE = 0.99, 0.05
LAPLACE_STEPS, MIN_RESIDUAL = 3, 1e-5  # reweighting towards least absolute residuals, continued in each iteration
BLOCK_LEVELS = 30_000


def fit_emeth_normal(problem: Problem) -> Estimates:
    return _EmethModel(problem).run_em()


def fit_emeth_binom(problem: Problem) -> Estimates:
    levels = problem.design.transposed
    return _EmethModel(problem, type_variances=np.maximum(levels * (1 - levels), MIN_BINOMIAL_VARIANCE)).run_em()


def fit_emeth_laplace(problem: Problem) -> Estimates:
    return _EmethModel(problem, is_laplace=True).run_em()


class _EmethModel:
    def __init__(self, problem: Problem, type_variances: Floats | None = None, is_laplace: bool = False) -> None:
        self.problem, self.type_variances, self.is_laplace = problem, type_variances, is_laplace
        self.slopes = solve_systems(problem.gram, problem.moments)
        self.fractions = normalise_fractions(self.slopes, fill=1 / problem.type_count)
        self.aberrant_prior = np.full(len(problem.samples), 0.5)
        self.scales = np.array([0.1, 1.0] if is_laplace else [0.01, 0.1])  # consistent, aberrant

    def run_em(self) -> Estimates:
        sample_count, marker_count = self.problem.levels.shape
        for _ in range(MAX_ITERATIONS):
            previous, block_size = self.fractions.copy(), max(1, BLOCK_LEVELS // marker_count)
            sums = np.sum([self._update_samples(rows) for rows in split_range(sample_count, block_size)], axis=0)
            self.scales = np.maximum(sums[0] / np.maximum(sums[1], 1e-300), 1e-300)
            if np.abs(self.fractions - previous).max() < TOLERANCE:
                break
        return self.problem.make_estimates(self.fractions)

    def _mix_variances(self, rows: slice) -> Floats | float:
        return 1.0 if self.type_variances is None else self.fractions[rows] @ self.type_variances

    def _update_samples(self, rows: slice) -> Floats:
        """Returns these samples' terms of the numerators and denominators of `scales`."""
        design, levels, present = self.problem.design, self.problem.levels[rows], self.problem.present[rows]
        floor, variances = self.problem.options.variance_floor, self._mix_variances(rows)
        consistent, aberrant = (np.maximum(scale * variances, floor) for scale in self.scales)
        errors = np.minimum(np.abs(levels - design.predict(self.fractions[rows])), MAX_RESIDUAL)
        power, distance = (1, errors) if self.is_laplace else (0.5, errors**2 / 2)
        prior = np.clip(self.aberrant_prior[rows, None], 1e-300, 1)
        odds = np.exp(np.minimum(distance * (1 / aberrant - 1 / consistent), 300)) * (aberrant / consistent) ** power
        posterior = present * (prior / (prior + (1 - prior) * odds + 1e-300))
        weights = (present + posterior * (self.scales[0] / self.scales[1] - 1)) / consistent
        self.aberrant_prior[rows] = posterior.sum(axis=1) / self.problem.present_counts[rows]
        if self.is_laplace:
            for _ in range(LAPLACE_STEPS):
                errors = np.maximum(np.abs(levels - design.predict(self.slopes[rows])), MIN_RESIDUAL)
                self.slopes[rows] = design.fit_weighted(weights / errors, levels)
            self.fractions[rows] = normalise_fractions(self.slopes[rows], fill=1 / self.problem.type_count)
        else:
            self.fractions[rows] = solve_simplex(*design.build_equations(weights, levels))
        residuals = levels - design.predict(self.fractions[rows])
        losses = np.abs(residuals) if self.is_laplace else residuals**2 / self._mix_variances(rows)
        classes = (present - posterior, posterior)
        return np.array([[np.vdot(member, losses) for member in classes], [member.sum() for member in classes]])
