"""MethylResolver (Arneson 2020): least trimmed squares, then least squares on the inliers."""

from statistics import NormalDist

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.estimates import Estimates
from methcensus.core.parallel import split_range
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import Design, normalise_fractions, solve_systems

# FAST-LTS (Rousseeuw and Van Driessen 2006): a few steps from many starts, then the best starts to convergence.
START_COUNT, SCREENING_STEPS, CANDIDATE_COUNT, MAX_STEPS = 48, 2, 4, 100
MARKERS_PER_COEFFICIENT = 3  # in a start. With fewer, it would rarely have a marker of every cell type
INLIER_CUTOFF = NormalDist().inv_cdf(0.9875)
BLOCK_LEVELS = 100_000
# Pison, Van Aelst and Willems 2002: at each coverage, two curves (u, v, m) of the bias at m K² markers.
_SMALL_SAMPLE_CURVES = {
    0.5: ((0.7469458867, 0.5626493719, 3), (0.5354780489, 0.5433234620, 5)),
    0.875: ((0.4585801540, 1.1223607110, 3), (0.2671781681, 1.1022478781, 5)),
}


def fit_methylresolver(problem: Problem) -> Estimates:
    """With a coverage of 0.5, as in De Ridder 2024."""
    return problem.make_estimates(_fit_reweighted(problem, 0.5))


def fit_methylresolver_search(problem: Problem) -> Estimates:
    """As in the R package: the coverage whose fractions minimise the error over all markers."""
    slopes = np.array([_fit_reweighted(problem, percent / 100) for percent in range(50, 95, 5)])
    trials = normalise_fractions(slopes, fill=1 / problem.type_count)
    errors = np.vecdot(trials, np.vecdot(problem.gram, trials[:, :, None, :]) - 2 * problem.moments)
    return problem.make_estimates(trials[errors.argmin(axis=0), np.arange(trials.shape[1])])


def compute_subset_sizes(marker_counts: Ints, type_count: int, coverage: float) -> Ints:
    half = (marker_counts + type_count + 2) // 2
    return np.floor(2 * half - marker_counts + 2 * (marker_counts - half) * coverage).astype(np.intp)


def compute_small_sample_factor(marker_count: int, type_count: int, coverage: float) -> float:
    ratios = []
    for curves in _SMALL_SAMPLE_CURVES.values():
        terms = [[1, -np.log(m * type_count**2)] for _, _, m in curves]
        c, d = np.linalg.solve(terms, [np.log(u / type_count**v) for u, v, _ in curves])
        ratios.append(1 - np.exp(c) / marker_count**d)
    return 1 / max(float(np.interp(coverage, [*_SMALL_SAMPLE_CURVES, 1], [*ratios, 1])), 0.02)


def _compute_scale_factor(marker_count: int, subset_size: int, type_count: int, coverage: float) -> float:
    z = NormalDist().inv_cdf(min((subset_size + marker_count) / (2 * marker_count), 1 - 1e-12))
    truncated_variance = 1 - 2 * marker_count * z * NormalDist().pdf(z) / subset_size
    return compute_small_sample_factor(marker_count, type_count, coverage) / np.sqrt(truncated_variance)


def _fit_reweighted(problem: Problem, coverage: float) -> Floats:
    design, (sample_count, marker_count) = problem.design.with_intercept, problem.levels.shape
    subset_sizes = compute_subset_sizes(problem.present_counts, problem.type_count, coverage)
    levels = np.where(problem.present, problem.levels, np.inf)  # a missing marker always has the largest residual
    subsets = _draw_subsets(*design.matrix.shape)
    slices = split_range(sample_count, max(1, BLOCK_LEVELS // (START_COUNT * marker_count)))
    starts = np.concatenate([_screen_starts(design, subsets, levels[rows], subset_sizes[rows]) for rows in slices])
    coefficients, losses = fit_trimmed_squares(design, levels, subset_sizes, starts, MAX_STEPS)
    best = (np.arange(sample_count), losses.argmin(axis=1))
    sizes = list(zip(problem.present_counts.tolist(), subset_sizes.tolist(), strict=True))
    factors = {pair: _compute_scale_factor(*pair, problem.type_count, coverage) for pair in set(sizes)}
    scale = np.sqrt(losses[best] / subset_sizes) * [factors[pair] for pair in sizes]
    is_inlier = np.abs(levels - design.predict(coefficients[best])) <= np.maximum(INLIER_CUTOFF * scale, 1e-9)[:, None]
    return design.fit_weighted(is_inlier.astype(float), problem.levels)[:, 1:]


def _draw_subsets(marker_count: int, coefficient_count: int) -> Floats:
    """The same for every sample and run. The first has all the markers."""
    ranks = np.random.default_rng(0).random((START_COUNT, marker_count)).argsort(axis=1)
    ranks[0] = 0
    return (ranks < MARKERS_PER_COEFFICIENT * coefficient_count).astype(float)


def _screen_starts(design: Design, subsets: Floats, levels: Floats, subset_sizes: Ints) -> Floats:
    present = np.isfinite(levels)
    weights = (subsets * present[:, None, :]).reshape(-1, levels.shape[1])
    targets = np.repeat(np.where(present, levels, 0), START_COUNT, axis=0)
    starts = design.fit_weighted(weights, targets).reshape(len(levels), START_COUNT, -1)
    coefficients, losses = fit_trimmed_squares(design, levels, subset_sizes, starts, SCREENING_STEPS)
    return np.take_along_axis(coefficients, losses.argsort(axis=1, kind="stable")[:, :CANDIDATE_COUNT, None], axis=1)


def fit_trimmed_squares(
    design: Design, levels: Floats, subset_sizes: Ints, starts: Floats, max_steps: int
) -> tuple[Floats, Floats]:
    """From `starts` (samples × starts × coefficients), refit on the best-fitting markers while the loss decreases."""
    coefficients = starts.reshape(-1, starts.shape[2]).copy()
    losses, active = np.full(len(coefficients), np.inf), np.arange(len(coefficients))
    finite = np.where(np.isfinite(levels), levels, 0)
    previous = np.ones((len(active), levels.shape[1]), bool)
    grams: Floats = np.tile(design.gram, (len(active), 1, 1))
    for step in range(max_steps + 1):
        samples = active // starts.shape[1]
        squares = np.square(levels[samples] - design.predict(coefficients[active]), dtype=np.float32)
        ordered = np.sort(squares, axis=1)
        selected = squares <= ordered[np.arange(len(active)), subset_sizes[samples] - 1, None]
        loss = np.sum(ordered, axis=1, where=np.arange(levels.shape[1]) < subset_sizes[samples, None], dtype=float)
        improved = loss < losses[active]
        losses[active] = loss
        if step == max_steps or not improved.any():
            break
        active, selected = active[improved], selected[improved]
        grams, previous = design.update_grams(grams[improved], previous[improved], selected), selected
        coefficients[active] = solve_systems(*design.build_equations(1.0 * selected, finite[samples[improved]], grams))
    return coefficients.reshape(starts.shape), losses.reshape(starts.shape[:2])
