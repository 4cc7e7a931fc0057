"""Groups of cell types, whose fractions are summed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.dtypes import Bools, Floats

type Members = frozenset[str]  # the names of a group's cell types
type Groups = Mapping[str, Sequence[str]]  # by group, its columns of the fractions table


@dataclass(frozen=True)
class GroupTable:
    """A user's groups, before their cell types are matched with a reference's."""

    source: str
    cells_by_group: dict[str, list[str]]  # a cell may list several cell types


def make_membership(groups: Iterable[Collection[str]], cell_types: Sequence[str]) -> Bools:
    """Groups × `cell_types`."""
    return np.array([[name in group for name in cell_types] for group in groups], bool).reshape(-1, len(cell_types))


def sum_members(table: Floats, membership: Bools) -> Floats:
    """Samples × groups, from samples × cell types. NaN affects only the groups that have that cell type."""
    return np.column_stack([table[:, is_member].sum(axis=1) for is_member in membership])


def find_member_maxima(table: Floats, membership: Bools) -> Floats:
    """As `sum_members`, for the largest value. NaN is ignored, and an empty group gives 0."""
    return np.column_stack([np.fmax.reduce(table[:, is_member], axis=1, initial=0) for is_member in membership])
