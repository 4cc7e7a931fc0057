"""The elastic net on standardised data, along glmnet's path of penalties (Friedman 2010).

`gram` has the correlations between cell types, `moments` their correlations with the sample, and `alpha` is the lasso's
proportion of the penalty.
"""

import numpy as np

from methcensus.core.dtypes import F64, F64x2, F64x3, Floats
from methcensus.core.estimates import Estimates
from methcensus.core.jit import helper, kernel
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import NEGATIVE_PLACEHOLDER

PATH = 1e-4 ** (np.arange(100) / 99)  # relative to the minimum penalty at which all slopes are 0
MIN_GAIN, MAX_EXPLAINED, MIN_PATH_LENGTH = 1e-5, 0.999, 5  # the stopping rule
MIN_ALPHA = 0.001  # no ridge penalty makes all slopes 0, so the ridge path starts from that of this alpha
TOLERANCE = 1e-11  # squared change of a standardised slope
MAX_SWEEPS = 100_000


def fit_ridge(problem: Problem) -> Estimates:
    return fit_elastic_net(problem, alpha=0.0)


def fit_lasso(problem: Problem) -> Estimates:
    return fit_elastic_net(problem, alpha=1.0)


def fit_elastic_net(problem: Problem, alpha: float = 0.5) -> Estimates:
    slopes = solve_penalised(problem, alpha, PATH, TOLERANCE)
    return problem.make_estimates(np.where(slopes < 0, NEGATIVE_PLACEHOLDER, slopes))


def fit_dcq(problem: Problem) -> Estimates:
    """Altboum 2014: one large penalty. Negative slopes count towards the total."""
    slopes = solve_penalised(problem, 0.05, np.array([0.2]), TOLERANCE**1.5)
    return problem.make_estimates(np.round(np.maximum(slopes, 0) / np.abs(slopes).sum(axis=1, keepdims=True), 4))


def solve_penalised(problem: Problem, alpha: float, path: Floats, tolerance: float) -> Floats:
    """The slopes at the end of `path`."""
    type_norms = np.sqrt(problem.scatter.diagonal(axis1=1, axis2=2))
    sample_norms = np.sqrt(problem.centred_sum_of_squares)[:, None]
    gram = np.ascontiguousarray(problem.scatter / type_norms[:, :, None] / type_norms[:, None, :])
    moments = np.ascontiguousarray(problem.centred_moments / type_norms / sample_norms)
    slopes = np.zeros_like(moments)
    _follow_path(gram, moments, moments.copy(), alpha, path.astype(np.float64), tolerance, slopes, slopes.copy())
    return slopes * sample_norms / type_norms


@kernel
def _follow_path(
    grams: F64x3, moments: F64x2, gradients: F64x2, alpha: float, path: F64, tolerance: float, out: F64x2, last: F64x2
) -> None:
    """`out` receives the slopes, and `last` is a zeroed buffer for those of the previous step."""
    for sample in range(len(out)):
        gram, gradient, slopes = grams[sample], gradients[sample], out[sample]
        max_penalty, explained = 0.0, 0.0
        for correlation in moments[sample]:
            max_penalty = max(max_penalty, abs(correlation) / max(alpha, MIN_ALPHA))
        for step in range(len(path)):
            if alpha == 0 and step == 0 and len(path) > 1:
                continue  # glmnet's first penalty is infinite
            penalty = max_penalty * path[step]
            if step > 2:
                _extrapolate_slopes(gram, gradient, path[step] / path[step - 1], last[sample], slopes)
            _run_coordinate_descent(gram, gradient, penalty * alpha, penalty * (1 - alpha), tolerance, slopes)
            previous, explained = explained, 0.0
            for k in range(len(slopes)):
                explained += slopes[k] * (moments[sample, k] + gradient[k])
            has_converged = explained - previous < MIN_GAIN * explained or explained > MAX_EXPLAINED
            if step + 1 >= MIN_PATH_LENGTH and has_converged:
                break


@helper
def _extrapolate_slopes(gram: F64x2, gradient: F64, ratio: float, previous: F64, slopes: F64) -> None:
    """A warm start: slopes are nearly linear in the penalty, so the previous change is repeated, times `ratio`."""
    for k in range(len(slopes)):
        change, previous[k] = (slopes[k] - previous[k]) * ratio, slopes[k]
        slopes[k] += change
        for other in range(len(slopes)):
            gradient[other] -= change * gram[k, other]


@helper
def _run_coordinate_descent(gram: F64x2, gradient: F64, l1: float, l2: float, tolerance: float, slopes: F64) -> None:
    shrinkage = 1 / (1 + l2)
    for _ in range(MAX_SWEEPS):
        max_change = 0.0
        for k in range(len(slopes)):
            unpenalised = gradient[k] + slopes[k]
            change = np.copysign(max(abs(unpenalised) - l1, 0.0), unpenalised) * shrinkage - slopes[k]
            slopes[k] += change
            max_change = max(max_change, change * change)
            for other in range(len(slopes)):
                gradient[other] -= change * gram[k, other]
        if max_change < tolerance:
            return
