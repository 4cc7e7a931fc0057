"""IDOL (Koestler 2016): a stochastic search for the markers that best deconvolve mixtures of known fractions."""

import numpy as np

from methcensus.core.dtypes import I64, Floats
from methcensus.core.progress import track_items
from methcensus.deconvolution.solvers import solve_nonnegative

CANDIDATES_PER_DIRECTION = 150


def run_idol(
    reference: Floats, mixtures: Floats, truth: Floats, marker_count: int, iterations: int, rng: np.random.Generator
) -> I64:
    """Select rows of `reference` (candidates × types), given `mixtures` (× candidates) and their `truth` (× types)."""
    if marker_count >= len(reference):
        return np.arange(len(reference))
    weights, best_rows, best_rmse, best_r2 = np.ones(len(reference)), np.arange(marker_count), np.inf, -np.inf
    for _ in track_items(range(iterations), "Searching by IDOL", "iterations"):
        rows = np.argpartition(rng.exponential(size=len(weights)) / weights, marker_count)[:marker_count]
        rmse, r2 = _score_estimates(fit_leave_one_out(reference[rows], mixtures[:, rows]), truth)
        losses = (rmse[1:] - rmse[0], r2[0] - r2[1:])
        importance = sum(loss / max(float(loss.std(ddof=1)), 1e-300) for loss in losses) / np.sqrt(2)
        weights[rows] *= 1 + np.tanh(importance / 2) / 2
        weights /= weights.mean()
        if rmse[0] <= best_rmse and r2[0] >= best_r2:
            best_rows, best_rmse, best_r2 = rows, rmse[0], r2[0]
    return np.sort(best_rows)


def fit_leave_one_out(reference: Floats, mixtures: Floats) -> Floats:
    """Fit NNLS on all markers, then without each marker. Returns (1 + markers) × mixtures × types.

    Removing a marker is a rank-one update. The problem is solved again only where the active set changes.
    """
    gram, moments = reference.T @ reference + 1e-12 * np.eye(reference.shape[1]), mixtures @ reference
    fractions = solve_nonnegative(np.broadcast_to(gram, (len(mixtures), *gram.shape)), moments)
    is_free = fractions > 0
    both_free = is_free[:, :, None] & is_free[:, None, :]
    influence = reference @ (np.linalg.inv(np.where(both_free, gram, np.eye(len(gram)))) * both_free)
    residuals = (mixtures - fractions @ reference.T) / np.maximum(1 - np.vecdot(influence, reference), 1e-12)
    updated = fractions[:, None, :] - influence * residuals[:, :, None]
    gradients = updated @ gram - moments[:, None, :] + reference * residuals[:, :, None]
    sample, marker = np.nonzero(np.where(is_free[:, None, :], updated < 0, gradients < 0).any(axis=2))
    rows = reference[marker]
    updated[sample, marker] = solve_nonnegative(
        gram - rows[:, :, None] * rows[:, None, :], moments[sample] - rows * mixtures[sample, marker, None]
    )
    return np.concatenate([fractions[None], updated.swapaxes(0, 1)])


def _score_estimates(estimates: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """Return each fit's RMSE, and its squared correlation with `truth` averaged over types."""
    centred, centred_truth = estimates - estimates.mean(axis=1, keepdims=True), truth - truth.mean(axis=0)
    squares = np.einsum("msk,msk->mk", centred, centred) * np.square(centred_truth).sum(axis=0)
    r2 = np.einsum("msk,sk->mk", centred, centred_truth) ** 2 / np.maximum(squares, 1e-300)
    return np.sqrt(np.square(estimates - truth).mean(axis=(1, 2))), r2.mean(axis=1)
