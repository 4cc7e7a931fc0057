"""FARDEEP (Hao 2019): non-negative least squares that excludes a growing number of outliers."""

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.estimates import Estimates
from methcensus.core.parallel import split_range
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import get_prefix_medians, solve_nonnegative

CUTOFFS = 1 + np.arange(91) * 0.1  # an outlier's residual, in median residuals
INITIAL_PROPORTION, GROWTH = 0.1, 1.5  # of the number of excluded markers
STEP_COUNT = 1 + int(np.ceil(-np.log(INITIAL_PROPORTION) / np.log(GROWTH)))
BLOCK_LEVELS = 150_000


def fit_fardeep(problem: Problem) -> Estimates:
    path, (sample_count, marker_count) = _ExclusionPath(problem), problem.levels.shape
    steps, outlier_counts, final_cutoffs = path.find_stops(np.tile(CUTOFFS, (sample_count, 1)))
    # Many cutoffs end in the same fit, which is scored once.
    samples, shape = np.repeat(np.arange(sample_count), len(CUTOFFS)), (sample_count, STEP_COUNT, marker_count + 1)
    keys = np.ravel_multi_index((samples, steps.ravel(), outlier_counts.ravel()), shape)
    distinct, inverse = np.unique(keys, return_inverse=True)
    scores = np.empty(len(distinct))
    for block in split_range(len(distinct), max(1, BLOCK_LEVELS // marker_count)):
        sample, step, outlier_count = np.unravel_index(distinct[block], shape)
        _, weights, errors = path.fit_inliers(sample, step, outlier_count)
        inlier_count, logs = problem.present_counts[sample] - outlier_count, np.log2(np.maximum(errors, 1e-300))
        penalty = (outlier_count + problem.type_count + 1) * (np.log(inlier_count) + 1)
        scores[block] = inlier_count * np.log(np.vecdot(logs * weights, logs) / inlier_count) + penalty
    best = scores[inverse].reshape(steps.shape).argmin(axis=1)
    steps, outlier_counts, _ = path.find_stops(np.take_along_axis(final_cutoffs, best[:, None], axis=1))
    coefficients = path.fit_inliers(np.arange(sample_count), steps[:, 0], outlier_counts[:, 0])[0]
    return problem.make_estimates(coefficients[:, 1:])


class _ExclusionPath:
    """The fits that are common to all cutoffs. Each step excludes GROWTH times as many markers as the previous one."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.design, count = problem, problem.design.with_intercept, len(problem.samples)
        self.ranks = np.zeros((STEP_COUNT, *problem.levels.shape), np.int32)
        self.ratios = np.empty(self.ranks.shape)  # of each absolute residual to the median, in descending order
        self.counts = np.zeros((STEP_COUNT + 1, count), np.intp)  # of the markers that each step excludes
        for step in range(STEP_COUNT):
            errors = self.fit_inliers(np.arange(count), np.full(count, max(step - 1, 0)), self.counts[step])[2]
            order = np.argsort(np.where(problem.present, -errors, 1), axis=1, kind="stable")
            np.put_along_axis(self.ranks[step], order, np.arange(order.shape[1]), axis=1)
            ordered = np.take_along_axis(errors * problem.present, order, axis=1)
            medians = get_prefix_medians(ordered, problem.present_counts)
            self.ratios[step] = ordered / np.maximum(medians, 1e-300)[:, None]
            if step == 0:
                self.max_counts = np.maximum(self._count_outliers(0, np.ones((count, 1)))[:, 0], 0)
                target = INITIAL_PROPORTION * self.max_counts
            self.counts[step + 1], target = np.minimum(np.ceil(target), self.max_counts), GROWTH * target

    def fit_inliers(self, samples: Ints, steps: Ints, outlier_counts: Ints) -> tuple[Floats, Floats, Floats]:
        """Coefficients, weights and all absolute residuals, without the markers that fitted worst at `steps`."""
        is_inlier = (self.ranks[steps, samples] >= outlier_counts[:, None]) & self.problem.present[samples]
        weights, levels = is_inlier.astype(float), self.problem.levels[samples]
        coefficients = solve_nonnegative(*self.design.build_equations(weights, levels))
        return coefficients, weights, np.abs(levels - self.design.predict(coefficients))

    def _count_outliers(self, step: int, cutoffs: Floats) -> Ints:
        rows = zip(self.ratios[step], cutoffs, strict=True)
        return np.array([np.searchsorted(-ratios, -row) for ratios, row in rows]) - 1

    def find_stops(self, cutoffs: Floats) -> tuple[Ints, Ints, Floats]:
        """For samples × cutoffs: the last step, the number of outliers, and the final cutoff."""
        cutoffs, max_counts = cutoffs.copy(), np.repeat(self.max_counts[:, None], cutoffs.shape[1], axis=1)
        steps, active = np.zeros(cutoffs.shape, np.intp), max_counts > 0
        for step in range(1, STEP_COUNT):
            counts = self._count_outliers(step, cutoffs)
            while (is_too_high := active & (counts <= 0) & (cutoffs > 0)).any():
                cutoffs[is_too_high] -= 1
                counts[is_too_high] = self._count_outliers(0, cutoffs)[is_too_high]
            steps[active], max_counts[active] = step, np.clip(counts, 0, max_counts)[active]
            active &= self.counts[step + 1][:, None] < max_counts
        return steps, max_counts, cutoffs
