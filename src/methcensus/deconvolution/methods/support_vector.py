"""CBS: EpiDISH's version of CIBERSORT (Newman 2015).

The original's solver, libsvm, stops before convergence, so only libsvm reproduces its fractions to more than two
decimals. Its time grows faster than the square of the marker count. A large reference is therefore solved to
convergence by an interior-point method, whose time is linear in the marker count.
"""

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import Estimates
from methcensus.core.parallel import split_range
from methcensus.core.progress import track_items
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import Design, normalise_fractions, solve_systems

NU_VALUES = (0.25, 0.5, 0.75)
MAX_LIBSVM_MARKERS = 1000  # unless the original's raw output is requested
BATCH_LEVELS = 16_000  # so that the solver's dozen arrays stay in cache
MAX_ITERATIONS, TOLERANCE = 60, 1e-8  # of the mean complementarity
STEP_FRACTION = 0.99  # of the distance to the nearest bound


def fit_cbs(problem: Problem) -> Estimates:
    """As in the original, the weights stay on the standardised scale."""
    uses_libsvm = problem.options.raw or problem.marker_count <= MAX_LIBSVM_MARKERS
    trials = normalise_fractions((_fit_by_libsvm if uses_libsvm else _fit_by_interior_point)(problem))
    errors = np.vecdot(trials, np.matvec(problem.gram, trials) - 2 * problem.moments)
    best = np.argmin(np.nan_to_num(errors, nan=np.inf), axis=0)
    return problem.make_estimates(trials[best, np.arange(len(best))])


def _fit_by_libsvm(problem: Problem) -> Floats:
    """NU_VALUES × samples × cell types."""
    from sklearn.svm import NuSVR  # slow to import

    weights = np.empty((len(NU_VALUES), len(problem.samples), problem.type_count))
    for sample, present in enumerate(track_items(problem.present, "Fitting", "samples")):
        table = *problem.design.matrix[present].T, problem.levels[sample, present]
        *columns, target = ((values - values.mean()) / values.std(ddof=1) for values in table)
        for index, nu in enumerate(NU_VALUES):
            weights[index, sample] = NuSVR(kernel="linear", nu=nu).fit(np.transpose(columns), target).coef_[0]
    return weights


def _fit_by_interior_point(problem: Problem) -> Floats:
    """As `_fit_by_libsvm`. Penalising each slope by its column's variance is the same as standardising that column."""
    matrix, counts = problem.design.matrix, problem.present_counts[:, None]
    centred = np.column_stack([matrix - matrix.mean(axis=0), np.ones(len(matrix))])
    design = Design(np.column_stack([np.vstack([centred, -centred]), np.ones(2 * len(matrix))]))
    variances = np.einsum("skk->sk", problem.scatter) / (counts - 1)
    targets = (problem.levels - problem.mean[:, None]) / np.sqrt(problem.centred_sum_of_squares[:, None] / (counts - 1))
    slopes = np.empty((len(NU_VALUES), *variances.shape))
    for rows in track_items(split_range(len(targets), 1 + BATCH_LEVELS // len(matrix)), "Fitting", "batches"):
        for index, nu in enumerate(NU_VALUES):
            slopes[index, rows] = solve_nu_svr(design, targets[rows], problem.present[rows], variances[rows], nu)
    return slopes * np.sqrt(variances)


def solve_nu_svr(design: Design, targets: Floats, present: Bools, penalties: Floats, nu: float) -> Floats:
    """For each row y of `targets`, the slopes w that minimise Σ `penalties` w²/2 + νnε + Σ max(|y - Xw - b| - ε, 0).

    `design` has the rows [X, 1, 1] and then [-X, -1, 1], so each marker gives two hinge terms in (w, b, ε). A term has
    a multiplier in (0, 1), and a slack below and above its hinge. The steps are Mehrotra's predictor and corrector.
    """
    bounds, mask = np.hstack([targets, -targets]), np.tile(present, 2).astype(float)
    penalties, costs = np.pad(penalties, ((0, 0), (0, 2))), np.zeros((len(targets), len(design.gram)))
    costs[:, -1] = nu * present.sum(axis=1)
    solution, coefficients, active = np.empty_like(costs), np.zeros_like(costs), np.arange(len(targets))
    multipliers, below, above = np.full_like(bounds, nu / 2), np.maximum(-bounds, 0) + 1, np.maximum(bounds, 0) + 1
    for _ in range(MAX_ITERATIONS):
        solution[active], complements = coefficients, 1 - multipliers
        gaps = np.vecdot(mask, multipliers * below + complements * above) / (2 * mask.sum(axis=1))
        if not (is_active := gaps > TOLERANCE).all():
            state = active, coefficients, penalties, costs, gaps, bounds, mask, multipliers, complements, below, above
            active, coefficients, penalties, costs, gaps, bounds, mask, multipliers, complements, below, above = (
                array[is_active] for array in state
            )
            if not len(active):
                break
        weights = mask / (below / multipliers + above / complements)
        gram = design.compute_weighted_gram(weights)
        diagonal = np.einsum("skk->sk", gram)
        diagonal += penalties + 1e-13 * diagonal.max(axis=1, keepdims=True)
        residuals = bounds - design.predict(coefficients)
        gradients = (mask * multipliers) @ design.matrix - penalties * coefficients - costs
        below_targets = above_targets = np.zeros((len(active), 1))  # of each slack after the step
        for is_corrector in (False, True):
            errors = weights * (residuals + below_targets - above_targets)
            step = solve_systems(gram, errors @ design.matrix + gradients)
            change = errors - weights * design.predict(step)  # of the multipliers
            down, up = change / multipliers, change / complements
            # Each slack's relative change.
            below_ratios, above_ratios = (
                mask * (below_targets / below - 1 - down),
                mask * (above_targets / above - 1 + up),
            )
            decreases = [-down.min(axis=1), up.max(axis=1), -below_ratios.min(axis=1), -above_ratios.min(axis=1)]
            lengths = STEP_FRACTION / np.maximum(np.max(decreases, axis=0), STEP_FRACTION)[:, None]
            if not is_corrector:
                centre = gaps[:, None] * (1 - lengths) ** 2
                below_targets = centre / multipliers - down * below_ratios * below
                above_targets = centre / complements + up * above_ratios * above
        coefficients += lengths * step
        multipliers += lengths * change
        below *= 1 + lengths * below_ratios
        above *= 1 + lengths * above_ratios
    return solution[:, :-2]
