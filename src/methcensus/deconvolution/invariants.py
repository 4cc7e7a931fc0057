"""Probes at which all cell types agree. They give a sample's range of levels, and show DNA of any other cell type."""

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.matrix import Matrix
from methcensus.core.reference import Reference

AGREEMENT_DISTANCE = 0.35  # the cell types agree if all are this close to 0, or all this close to 1
ANCHOR_COUNT = 20  # at each end of the range
BORROWED_COUNT = 500  # at each end


def find_agreeing(levels: Floats) -> Bools:
    """For markers × cell types."""
    return (levels.max(axis=1) < AGREEMENT_DISTANCE) | (levels.min(axis=1) > 1 - AGREEMENT_DISTANCE)


def select_anchors(levels: Floats) -> Ints:
    """The rows with the lowest maximum over cell types, and those with the highest minimum."""
    orders = np.argsort(levels.max(axis=1), kind="stable"), np.argsort(-levels.min(axis=1), kind="stable")
    return np.union1d(*(order[:ANCHOR_COUNT] for order in orders))


def borrow_invariants(atlas: Matrix, cell_types: list[str]) -> Reference:
    """The probes of `atlas` at which `cell_types` agree, and from which its other cell types differ most."""
    is_known = np.isin(atlas.columns, cell_types)
    known, others = atlas.values[:, is_known], atlas.values[:, ~is_known]
    means = known.mean(axis=1)
    scores = np.where(find_agreeing(known), np.abs(others - means[:, None]).mean(axis=1), 0)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    rows = np.concatenate([order[mask][:BORROWED_COUNT] for mask in (means[order] < 0.5, means[order] > 0.5)])
    return Reference(Matrix([atlas.markers[row] for row in rows], ["mean"], means[rows, None], atlas.source))
