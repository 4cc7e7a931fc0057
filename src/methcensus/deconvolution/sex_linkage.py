"""Markers on chrX and chrY, recognised from a cohort's levels where their positions are not known.

An inactive X is methylated at CpG islands, so many markers are near 0 in males and near 0.5 in females. A genotype
divides the samples differently at each marker, and a cell type's fraction has more than two values.
"""

from collections.abc import Callable, Iterable

import numpy as np

from methcensus.core.dtypes import Bools, Floats

MAX_MALE_LEVEL, MAX_FEMALE_LEVEL, MIN_DIFFERENCE = 0.2, 0.7, 0.2  # at a CpG island of chrX
MIN_ISLANDS, MAX_ISLANDS = 20, 2000  # that divide the samples alike; and that are compared with each other
MIN_AGREEMENT = 0.9  # the correlation of two islands' divisions of the samples
MIN_SAMPLES_PER_SEX = 2
# Proportions of variance that sex explains: of an island, of the islands' median, and of any marker that is left out.
MIN_ISLAND_EXPLAINED, MIN_MEDIAN_EXPLAINED, MIN_MARKER_EXPLAINED = 0.75, 0.97, 0.5
CHANCE_EXPONENT = 11.5  # among n samples, chance explains over 1 - exp(-this / (n - 2)) once in about 1,000 times
MAX_LINKED_PROPORTION = 0.5  # of the variable markers; two groups that differ at more are not the sexes


def recognise_sex_linked(iter_blocks: Callable[[], Iterable[Floats]]) -> Bools:
    """For each marker. `iter_blocks` gives blocks of markers × samples, with NaN where missing."""
    masks, parts = [], []
    for levels in iter_blocks():
        low, high, explained = _compare_groups(levels, levels > MAX_MALE_LEVEL)
        masks.append((high - low > MIN_DIFFERENCE) & (high < MAX_FEMALE_LEVEL) & (explained > MIN_ISLAND_EXPLAINED))
        parts.append(levels[masks[-1]])
    is_female = _find_females(np.concatenate(parts)[:MAX_ISLANDS])
    if is_female is not None:
        explained = np.concatenate([_compare_groups(levels, is_female)[2] for levels in iter_blocks()])
        threshold = max(MIN_MARKER_EXPLAINED, 1 - np.exp(-CHANCE_EXPONENT / (len(is_female) - 2)))
        if (is_linked := explained > threshold).mean() <= MAX_LINKED_PROPORTION:
            return is_linked
    return np.zeros(sum(map(len, masks)), bool)


def _find_females(islands: Floats) -> Bools | None:
    """The division of the samples that most `islands` share, or None if it is not like that of the sexes."""
    if len(islands) < MIN_ISLANDS:
        return None
    islands = np.where(np.isnan(islands), np.nanmean(islands, axis=1, keepdims=True), islands)
    agrees = np.atleast_2d(np.corrcoef(islands)) > MIN_AGREEMENT
    rows = agrees[agrees.sum(axis=1).argmax()]
    medians = np.median(islands[rows], axis=0)
    is_female = medians > (medians.min() + medians.max()) / 2
    is_valid = rows.sum() >= MIN_ISLANDS and min(is_female.sum(), (~is_female).sum()) >= MIN_SAMPLES_PER_SEX
    return is_female if is_valid and _compare_groups(medians[None], is_female)[2][0] > MIN_MEDIAN_EXPLAINED else None


def _compare_groups(levels: Floats, is_second: Bools) -> tuple[Floats, Floats, Floats]:
    """Each marker's mean in the two groups of samples, and the proportion of its variance that they explain."""
    is_present, values = ~np.isnan(levels), np.nan_to_num(levels)
    masks = is_present & ~is_second, is_present & is_second
    sizes = [np.count_nonzero(mask, axis=1) for mask in masks]
    first, second = (np.vecdot(values, mask) / np.maximum(size, 1) for mask, size in zip(masks, sizes, strict=True))
    counts = np.maximum(sizes[0] + sizes[1], 1)
    total = np.vecdot(values, values) - values.sum(axis=1) ** 2 / counts
    return first, second, sizes[0] * sizes[1] / counts * (second - first) ** 2 / np.maximum(total, 1e-9)
