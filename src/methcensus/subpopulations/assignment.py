"""Assign each i-DMR to a group of subpopulations by its minor proportion, which gives each region's profiles."""

from collections.abc import Sequence

import numpy as np

from methcensus.core.dtypes import I64, Bools, F64x2
from methcensus.subpopulations.prevalence import list_minor_groups
from methcensus.subpopulations.proportions import MinorProportions

PROPORTION_DEVIATION = 0.015  # of an i-DMR's true proportion around that of its group
MIN_DENSITY = 0.1  # below this, an i-DMR's proportion fits no group
MIN_SUBCLONAL_RATIO = 10  # of the likelihood of a group's proportion to that of two alleles


def mark_subclonal(proportions: MinorProportions, fractions: Sequence[float]) -> Bools:
    """Whether each proportion fits a group of subpopulations, and does not fit two alleles."""
    if not fractions:
        return np.zeros(len(proportions), bool)
    densities = proportions.compute_densities(np.append(list_minor_groups(fractions)[1], 0.5), PROPORTION_DEVIATION)
    return densities[:-1].max(axis=0) > np.maximum(MIN_SUBCLONAL_RATIO * densities[-1], MIN_DENSITY)


def assign_profiles(
    proportions: MinorProportions, regions: I64, region_count: int, fractions: Sequence[float]
) -> tuple[I64, I64, F64x2]:
    """Each i-DMR's minor group as a bit mask of its region's profiles, and each region's profile count and prevalences.

    `regions` has the region index of each i-DMR.
    """
    idmr_counts = np.bincount(regions, minlength=region_count)
    profile_counts, minor_masks = 1 + (idmr_counts > 0), np.ones(len(regions), np.int64)
    prevalences, split = np.full((region_count, max(len(fractions), 2)), np.nan), np.flatnonzero(idmr_counts)
    local = np.bincount(regions, np.clip(proportions.estimates, 0.01, 0.5), region_count)[split] / idmr_counts[split]
    prevalences[:, 0], prevalences[split, :2] = 1, np.c_[local, 1 - local]
    if not fractions or not len(regions):
        return minor_masks, profile_counts, prevalences

    group_masks, group_sizes = list_minor_groups(fractions)
    densities = proportions.compute_densities(group_sizes, PROPORTION_DEVIATION)
    groups, has_group = _select_groups(densities, regions, group_masks), densities.max(axis=0) > MIN_DENSITY
    group_sets = np.zeros(region_count, np.int64)  # regions with the same set of groups have the same profiles
    np.bitwise_or.at(group_sets, regions[has_group], 1 << groups[has_group])
    for group_set in np.unique(group_sets[group_sets > 0]).tolist():
        present = [group for group in range(len(group_masks)) if group_set >> group & 1]
        # Subpopulations that are in the same group at every i-DMR share a profile.
        memberships = group_masks[present, None] >> np.arange(len(fractions)) & 1
        patterns, profile_indices = np.unique(memberships, axis=1, return_inverse=True)
        totals = np.bincount(profile_indices, fractions)
        order, is_selected = np.argsort(totals, kind="stable"), group_sets == group_set
        profile_counts[is_selected], prevalences[is_selected, : len(totals)] = len(totals), totals[order]
        for group, is_minor in zip(present, patterns[:, order], strict=True):
            minor_masks[is_selected[regions] & has_group & (groups == group)] = is_minor @ (1 << np.arange(len(totals)))
    return minor_masks, profile_counts, prevalences


def _select_groups(densities: F64x2, regions: I64, group_masks: I64) -> I64:
    """Each i-DMR's most probable group, unless one group for its whole region has a higher marginal likelihood."""
    prior = np.where(np.bitwise_count(group_masks) == 1, 2.0, 1.0)
    prior /= prior.sum()
    shared_logs = np.array([np.bincount(regions, np.log(row)) for row in densities]) + np.log(prior)[:, None]
    is_shared = np.logaddexp.reduce(shared_logs, axis=0) >= np.bincount(regions, np.log(prior @ densities))
    return np.where(is_shared[regions], shared_logs.argmax(axis=0)[regions], (prior * densities.T).argmax(axis=1))
