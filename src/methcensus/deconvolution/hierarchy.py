"""HEpiDISH (Zheng 2018): one coarse cell type is divided by a second fit, on a reference of its subtypes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.errors import require_unique
from methcensus.core.estimates import DETECTED, DOUBTFUL, FAILED, GOOD, Estimates
from methcensus.core.groups import Members, make_membership


def split_groups(groups: Sequence[Members], name: str, subtypes: Sequence[str]) -> tuple[list[Members], list[Members]]:
    """The groups for the coarse fit, which are each group without and then with `name`; and those for the fine fit."""
    others = [group.difference(subtypes) for group in groups]
    return [*others, *(group | {name} for group in others)], [group.intersection(subtypes) for group in groups]


def split_type(coarse: Estimates, fine: Estimates, name: str, raw: bool, fine_groups: Sequence[Members]) -> Estimates:
    """A DOUBTFUL status in `fine` is ignored, since the other coarse types are in its residual.

    The two were fitted with the groups of `split_groups`.
    """
    index, known = coarse.cell_types.index(name), slice(0, len(fine.known_types))
    cell_types = [*coarse.cell_types[:index], *fine.known_types, *coarse.cell_types[index + 1 :]]
    require_unique(cell_types, "cell type", "the reference with its subtypes")
    total = 1 if raw else fine.fractions[:, known].sum(axis=1, keepdims=True)
    is_absent = coarse.fractions[:, [index]] == 0

    def insert_subtypes(coarse_table: Floats, subtypes: Floats) -> Floats:
        return np.hstack([coarse_table[:, :index], subtypes, coarse_table[:, index + 1 :]])

    def combine_tables(coarse_table: Floats, fine_table: Floats) -> Floats:
        proportions = np.minimum(fine_table[:, known] / total, 1)
        subtypes = np.where(is_absent & np.isnan(fine_table[:, known]), 0, coarse_table[:, [index]] * proportions)
        return insert_subtypes(coarse_table, subtypes)

    status, reasons = list(coarse.status), list(coarse.reasons)
    for row, fine_status in enumerate(fine.status):
        if fine_status == FAILED and status[row] == GOOD and not is_absent[row, 0]:
            status[row], reasons[row] = DOUBTFUL, f"{name} could not be split: {fine.reasons[row]}"
    bounds = {key: combine_tables(coarse.bounds[key], fine.bounds[key]) for key in ("low", "high") if coarse.bounds}
    if coarse.bounds:  # a subtype is detected if it and its coarse type both are
        detected, limits = coarse.bounds[DETECTED], coarse.bounds["detection_limit"]
        fine_limits = np.maximum(limits[:, [index]], coarse.fractions[:, [index]] * fine.bounds["detection_limit"])
        bounds["detection_limit"] = insert_subtypes(limits, fine_limits[:, known])
        bounds[DETECTED] = insert_subtypes(detected, detected[:, [index]] * fine.bounds[DETECTED][:, known])
    fractions = combine_tables(coarse.fractions, fine.fractions)
    if coarse.sum_bounds:
        membership = make_membership(fine_groups, fine.known_types)
        coarse = replace(coarse, sum_bounds=_combine_sum_bounds(coarse, fine, index, membership, total))
    return replace(coarse, cell_types=cell_types, fractions=fractions, status=status, reasons=reasons, bounds=bounds)


def _combine_sum_bounds(
    coarse: Estimates, fine: Estimates, index: int, membership: Bools, total: Floats | int
) -> dict[str, Floats]:
    """A group that has the proportion p of the split type is (1 - p) × its sum without that type + p × that with it."""
    has_none, has_all, part = ~membership.any(axis=1), membership.all(axis=1), fine.sum_bounds
    without = {key: table[:, : len(membership)] for key, table in coarse.sum_bounds.items()}
    whole = {key: table[:, len(membership) :] for key, table in coarse.sum_bounds.items()}
    proportions = {
        key: np.nan_to_num(part[key] / total, nan=fill).clip(0, 1) for key, fill in (("low", 0), ("high", 1))
    }
    mixed = {key: (1 - p) * without[key] + p * whole[key] for key, p in proportions.items()}
    mixed[DETECTED] = np.fmax(without[DETECTED], whole[DETECTED] * part[DETECTED])
    fine_limits = coarse.fractions[:, [index]] * part["detection_limit"]
    mixed["detection_limit"] = np.maximum(whole["detection_limit"], fine_limits)
    return {key: np.where(has_none, without[key], np.where(has_all, whole[key], mixed[key])) for key in whole}
