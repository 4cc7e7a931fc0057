"""What an array shows besides its markers: its range, its detection rate, and its levels at invariant probes."""

from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.matrix import Matrix, is_range_probe
from methcensus.deconvolution.plan import Plan

EXTREME_QUANTILES = (0.02, 0.98)
MIN_RANGE_PROBES = 50  # of the one in 100 that is read, so that the source has about 5,000


class Auxiliary(NamedTuple):
    """The first axis is the sample. NaN marks what is not known."""

    invariant_levels: Floats  # × the invariant probes of the plan's reference
    borrowed_levels: Floats  # × the invariant probes that the plan takes from another reference
    extremes: Floats  # × 2: the EXTREME_QUANTILES of all its probes
    failure_rates: Floats  # the proportion of its probes that failed detection

    def hide_levels(self) -> Auxiliary:
        """For normalised samples, whose markers are on another scale than these levels."""
        return Auxiliary(*(np.full_like(array, np.nan) for array in self))._replace(failure_rates=self.failure_rates)

    def take_rows(self, rows: slice | Bools) -> Auxiliary:
        return Auxiliary(*(array[rows] for array in self))


def collect_auxiliary(levels: Matrix, plan: Plan) -> Auxiliary:
    """The IDs of `levels` are marker keys."""
    tables = plan.invariants, plan.borrowed_invariants
    own, borrowed = (levels.get_values(table.levels.markers).T if table else levels.values[:0].T for table in tables)
    failure_rates = np.full(len(levels.columns), np.nan) if levels.failure_rates is None else levels.failure_rates
    values = levels.values[[row for row, key in enumerate(levels.markers) if is_range_probe(key)]]
    counts, extremes = np.count_nonzero(~np.isnan(values), axis=0), np.full((len(levels.columns), 2), np.nan)
    if len(samples := np.flatnonzero(counts >= MIN_RANGE_PROBES)):
        ranks = np.outer(counts[samples] - 1, EXTREME_QUANTILES).round().astype(np.intp)
        extremes[samples] = np.take_along_axis(np.sort(values.T[samples], axis=1), ranks, axis=1)
    return Auxiliary(own, borrowed, extremes, failure_rates)
