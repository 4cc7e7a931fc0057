"""What control samples show: each marker's normal level and variance, and how large a statistic gets by chance."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError

MIN_CONTROLS = 5
PRIOR_CONTROLS = 4  # the weight of the variance that all markers have in common
MIN_RELATIVE_VARIANCE = 1e-4
FALSE_DETECTION_RATE = 0.05  # for all cell types of a sample together


class Baseline(NamedTuple):
    means: Floats  # NaN where under two controls have a value
    variances: Floats  # between controls, beyond sampling


def require_enough_controls(count: int) -> None:
    if count < MIN_CONTROLS:
        raise InputError(
            f"--controls needs at least {MIN_CONTROLS} control samples with values, and there are {count}. "
            "With 20 or more, detection is more sensitive."
        )


@dataclass(frozen=True)
class Controls:
    names: list[str]
    levels: Floats  # controls × markers, NaN where missing
    depths: Floats | None  # the calls behind each level; None for arrays, and for levels without counts

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """Sums × controls × markers, and their totals, from which one control can be subtracted."""
        is_present, levels = ~np.isnan(self.levels), np.nan_to_num(self.levels)
        weights = is_present if self.depths is None else self.depths * is_present
        sampling = np.zeros_like(levels) if self.depths is None else is_present / np.maximum(self.depths, 1e-9)
        terms = np.array([is_present, levels, levels**2, sampling, weights, weights * levels])
        return terms, terms.sum(axis=1)

    def summarise(self, excluded: int | None = None) -> Baseline:
        terms, totals = self._terms
        counts, sums, squares, sampling, weights, weighted = totals if excluded is None else totals - terms[:, excluded]
        counts, prior = np.where(counts > 1.5, counts, np.nan), 0 if self.depths is None else 0.25
        means = (weighted + prior / 2) / (weights + prior + 0 * counts)
        binomial = np.maximum(means * (1 - means), 1e-3)
        excess = (squares - 2 * means * sums + counts * means**2) / (counts - 1) - binomial * sampling / counts
        common = max(np.nansum(excess) / max(np.nansum(binomial), 1e-9), MIN_RELATIVE_VARIANCE) * binomial
        return Baseline(means, (counts * np.maximum(excess, 0) + PRIOR_CONTROLS * common) / (counts + PRIOR_CONTROLS))


def compute_thresholds(null: Floats) -> Floats:
    """From controls × statistics: their means, standard deviations and thresholds for a new sample.

    A threshold is the end of a prediction interval, with Bonferroni's correction. It is raised to the most extreme
    control, since the controls' tails can be heavier than the t distribution's.
    """
    from scipy.special import stdtrit  # slow to import

    count, centres = len(null), null.mean(axis=0)
    deviations = np.maximum(null.std(axis=0, ddof=1), 1e-6)
    quantile = stdtrit(count - 1, 1 - FALSE_DETECTION_RATE / null.shape[1]) * np.sqrt(1 + 1 / count)
    return np.array([centres, deviations, centres + deviations * max(quantile, ((null - centres) / deviations).max())])
