"""The leading singular vectors of a matrix with missing values, in time that is linear in both of its dimensions."""

import numpy as np

from methcensus.core.dtypes import Floats

EXTRA_VECTORS, POWER_STEPS, IMPUTATION_ROUNDS = 10, 4, 6


def decompose_matrix(matrix: Floats, rank: int) -> tuple[Floats, Floats]:
    """The `rank` largest singular values, and their right vectors as columns. By subspace iteration."""
    size = min(rank + EXTRA_VECTORS, *matrix.shape)
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[1], size))
    for _ in range(POWER_STEPS):
        vectors = np.linalg.qr(matrix.T @ (matrix @ vectors))[0]
    projected = matrix @ vectors
    squares, rotation = np.linalg.eigh(projected.T @ projected)
    return np.sqrt(np.maximum(squares[::-1][:rank], 0)), vectors @ rotation[:, ::-1][:, :rank]


def impute_missing(levels: Floats, rank: int) -> Floats:
    """Markers × samples, with each NaN replaced by its marker's mean plus a fit of `rank` dimensions."""
    if not (is_missing := np.isnan(levels)).any():
        return levels
    completed = np.where(is_missing, np.nanmean(levels, axis=1, keepdims=True), levels)
    for _ in range(IMPUTATION_ROUNDS):
        means = completed.mean(axis=1, keepdims=True)
        vectors = decompose_matrix(completed - means, rank)[1]
        np.copyto(completed, means + (completed - means) @ vectors @ vectors.T, where=is_missing)
    return completed
