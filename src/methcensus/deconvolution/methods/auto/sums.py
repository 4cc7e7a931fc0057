"""Intervals and tests for sums of cell types.

No fraction is negative, so the noise of absent cell types accumulates in a sum. Its interval and its test are
therefore centred on the sum of the unconstrained fractions, in which that noise cancels.
"""

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DETECTED
from methcensus.core.groups import find_member_maxima, sum_members
from methcensus.deconvolution.methods.auto.fit import Fit
from methcensus.deconvolution.methods.auto.uncertainty import compute_bounds


def compute_sum_bounds(
    fit: Fit, types: dict[str, Floats], membership: Bools, critical_z: float, max_unknown: Floats
) -> dict[str, Floats]:
    """As `compute_bounds`, for each group. `types` is that function's result for the cell types."""
    sums, variance = sum_members(fit.fractions, membership).clip(0, 1), fit.variance[:, membership.shape[1] :]
    inside_counts = sum_members(fit.is_estimable.astype(float), membership)
    outside_counts = fit.is_estimable.sum(axis=1, keepdims=True) - inside_counts
    is_single = np.minimum(inside_counts, outside_counts) <= 1  # the sum is one type's fraction, or 1 minus that
    centres = np.where(is_single, sums, sum_members(fit.unconstrained, membership).clip(0, 1))
    tables = compute_bounds(variance, centres, critical_z)
    # A sum is at least each of its terms.
    low = np.maximum(np.minimum(tables["low"], sums), find_member_maxima(types["low"], membership))
    is_detected = np.maximum(tables[DETECTED] * (sums > 0), find_member_maxima(types[DETECTED], membership))
    high = np.maximum(tables["high"], sums)
    # A cell type that is left out of the fit is foreign DNA to it.
    high += (1 - high) * max_unknown[:, None] * (inside_counts < membership.sum(axis=1))
    low = np.where(membership.all(axis=1), sums, low)
    return tables | {"low": low, "high": high, DETECTED: is_detected}
