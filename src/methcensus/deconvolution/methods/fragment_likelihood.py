"""CelFiE-ISH (Unterman 2024): each fragment comes from a single cell type, whose sites are independent."""

import numpy as np

from methcensus.core.dtypes import Floats, find_run_starts
from methcensus.core.estimates import Estimates
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import normalise_fractions, solve_nonnegative

EPSILON = 1e-10  # the minimum distance of a level from 0 and 1
EM_ITERATIONS, MAX_STEPS, TOLERANCE = 10, 200, 1e-8


def fit_celfie_ish(problem: Problem) -> Estimates:
    levels = np.clip(problem.design.matrix, EPSILON, 1 - EPSILON)
    weights = [fit_mixing_weights(*_compute_likelihoods(reads, levels)) for reads in problem.reads]
    return problem.make_estimates(np.array(weights))


def _compute_likelihoods(reads: MarkerReads, levels: Floats) -> tuple[Floats, Floats]:
    """Fragments × cell types, each row scaled to a maximum of 1; and each fragment's copies."""
    assert reads.segments is not None
    fragment, marker, methylated, called, copies = reads.segments
    logs = methylated[:, None] * np.log(levels)[marker] + (called - methylated)[:, None] * np.log1p(-levels)[marker]
    logs = np.add.reduceat(logs, starts := find_run_starts(fragment))
    return np.exp(logs - logs.max(axis=1, keepdims=True)), copies[starts].astype(float)


def fit_mixing_weights(likelihoods: Floats, copies: Floats) -> Floats:
    """The maximum to which EM converges slowly, computed by Newton steps that keep the weights non-negative."""
    frequencies, type_count = copies / copies.sum(), likelihoods.shape[1]
    weights = np.full(type_count, 1 / type_count)
    for _ in range(EM_ITERATIONS):
        weights = weights * (frequencies / (likelihoods @ weights) @ likelihoods)
    for _ in range(MAX_STEPS):
        mixed = likelihoods @ weights
        scaled = likelihoods * (np.sqrt(frequencies) / mixed)[:, None]
        hessian = scaled.T @ scaled + 1e-12 * np.eye(type_count)
        moments = np.sqrt(frequencies) @ scaled - 1 + hessian @ weights
        step = np.nan_to_num(solve_nonnegative(hessian[None], moments[None])[0] - weights)
        change, size = likelihoods @ step / mixed, 1.0
        while size > 1e-6 and (size * change.min() < -0.9 or frequencies @ np.log1p(size * change) < size * step.sum()):
            size /= 2
        weights = weights + size * step
        if size * np.abs(step).max() < TOLERANCE:
            break
    return normalise_fractions(weights)
