"""How the purified samples of one cell type vary: at each marker, and along directions that span many markers."""

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.reference import Reference

EDGE_DEVIATION = 0.01  # added to level × (1 - level), for the noise at levels of 0 and 1
PRIOR_DEGREES_OF_FREEDOM = 4


def compute_variance_shapes(levels: Floats) -> Floats:
    """The variance of array levels up to a factor, if their noise is constant on the logit scale."""
    levels = np.clip(levels, 0, 1)
    return np.square(levels * (1 - levels) + EDGE_DEVIATION)


def shrink_variances(levels: Floats, squares: Floats, counts: Floats) -> Floats:
    """Markers × cell types: each variance shrunk towards its marker's, and that towards the mean of all markers.

    `squares` are the sums of squared deviations of `counts` replicates. Without any, the shapes are returned.
    """
    shapes, freedom, prior = compute_variance_shapes(levels), np.maximum(counts - 1, 0), PRIOR_DEGREES_OF_FREEDOM
    ratios = squares / shapes
    marker_sums, marker_freedom = ratios.sum(axis=1), freedom.sum(axis=1)
    if not marker_sums.sum() > 0:
        return shapes
    marker_ratios = (marker_sums + prior * marker_sums.sum() / marker_freedom.sum()) / (marker_freedom + prior)
    ratios += prior * marker_ratios[:, None]
    ratios *= shapes
    return np.divide(ratios, freedom + prior, out=ratios)


def moderate_variances(reference: Reference) -> Floats:
    """`shrink_variances` for the replicates of `reference`, or 0 if it has none to compare."""
    levels = reference.levels.values
    squares, counts = np.zeros((2, *levels.shape))
    for index, deviations in enumerate(_list_deviations(reference)):
        squares[:, index], counts[:, index] = np.nansum(deviations**2, axis=1), (~np.isnan(deviations)).sum(axis=1)
    return shrink_variances(levels, squares, counts) if squares.any() else squares


def compute_directions(reference: Reference, max_count: int) -> tuple[Floats, Ints]:
    """Markers × directions: each type's principal components times their standard deviations. And each one's type."""
    directions, type_indices = [np.empty((len(reference.levels.markers), 0))], list[int]()
    for index, deviations in enumerate(map(np.nan_to_num, _list_deviations(reference))):
        if (freedom := deviations.shape[1] - 1) > 0:
            vectors = np.linalg.eigh(deviations.T @ deviations)[1][:, -min(freedom, max_count) :]
            directions.append(deviations @ vectors / np.sqrt(freedom))
            type_indices += [index] * vectors.shape[1]
    return np.hstack(directions), np.array(type_indices, np.intp)


def _list_deviations(reference: Reference) -> list[Floats]:
    """For each cell type, markers × its replicates less their mean, with NaN where missing."""
    if not (replicates := reference.replicates):
        return []
    means, labels = replicates.compute_means(reference.cell_types), np.array(replicates.cell_types)
    return [replicates.values[:, labels == name] - means[:, [index]] for index, name in enumerate(reference.cell_types)]
