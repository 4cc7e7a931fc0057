"""Statistics of a pool of intensities. Intensities are 16-bit integers, so counting them replaces sorting."""

from functools import cached_property

import numpy as np

from methcensus.core.dtypes import Floats, Ints

MISSING = 1 << 16  # the intensity of an address that a file lacks
# A map gives the corrected value of each raw intensity, and NaN at MISSING. Every correction is one.
IDENTITY_MAP = np.append(np.arange(MISSING, dtype=np.float64), np.nan)


class Histogram:
    """Values in ascending order, each with a positive count."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        indices = np.flatnonzero(counts)
        indices = indices[np.argsort(values[indices], kind="stable")]
        self.values, self.counts = values[indices], counts[indices]
        self.total = int(self.counts.sum())

    @cached_property
    def cumulative_counts(self) -> Ints:
        return np.cumsum(self.counts)

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        """With linear interpolation, as `np.quantile`."""
        ranks = probabilities * (self.total - 1)
        low, high = (
            self.values[np.searchsorted(self.cumulative_counts, rank, "right")]
            for rank in (np.floor(ranks).astype(np.int64), np.ceil(ranks).astype(np.int64))
        )
        return low + (high - low) * (ranks - np.floor(ranks))

    def compute_quantile(self, probability: float) -> float:
        return float(self.compute_quantiles(np.array([probability]))[0])

    def compute_upper_tails(self, values: Floats) -> Floats:
        """The proportion of the pool that exceeds each of `values`, and NaN for NaN."""
        counts = np.append(0, self.cumulative_counts)[np.searchsorted(self.values, values, "right")]
        return np.where(np.isnan(values), np.nan, (self.total - counts) / self.total)


def count_intensities(intensity_map: Floats, *pools: Ints) -> Histogram:
    """The mapped values of all `pools` together, without the missing ones."""
    counts = sum(np.bincount(pool.ravel(), minlength=MISSING + 1) for pool in pools)
    return Histogram(intensity_map[:MISSING], np.asarray(counts)[:MISSING])
