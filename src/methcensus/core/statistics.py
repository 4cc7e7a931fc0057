"""P-values and their adjustment."""

import numpy as np

from methcensus.core.dtypes import Floats


def compute_two_sided_p(t: Floats, degrees_of_freedom: Floats | float) -> Floats:
    from scipy.special import stdtr  # slow to import, and not needed to adjust p-values

    return 2 * stdtr(degrees_of_freedom, -np.abs(t))


def adjust_p_values(p: Floats, test_count: int | None = None) -> Floats:
    """By Benjamini and Hochberg. NaN is not a test. With `test_count`, tests that are not in `p` count as p = 1."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * (test_count or len(order)) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return adjusted
