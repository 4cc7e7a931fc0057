"""The table of sums: each group's fraction, with the interval that the method gave for it."""

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DETECTED, UNKNOWN_TYPE, Estimates
from methcensus.core.groups import Groups, make_membership, sum_members
from methcensus.deconvolution.calibration import shift_bounds


def compute_sums(run: Estimates, groups: Groups, uncalibrated: Estimates | None = None) -> Estimates:
    """The result's `cell_types` are the names of `groups`, whose order is that of `run.sum_bounds`.

    If `run` is calibrated, intervals move by each sum's difference from `uncalibrated`.
    """
    fitted, known = uncalibrated or run, set(run.known_types)
    merged_names = [name if name in known else UNKNOWN_TYPE for name in run.cell_types]  # celfie numbers its unknowns
    membership = make_membership(groups.values(), run.cell_types) | make_membership(groups.values(), merged_names)
    sums, fitted_sums = sum_members(run.fractions, membership), sum_members(fitted.fractions, membership)
    sums[:, ~membership.any(axis=1)] = np.nan  # `unknown` alone, with a method that does not estimate it
    bounds = run.sum_bounds
    if DETECTED in bounds and run.cell_types[-1] == UNKNOWN_TYPE:
        bounds = _add_unknown(fitted, membership[:, -1])
    if fitted is not run:
        bounds = shift_bounds(bounds, sums - fitted_sums)
    bounds = {name: np.where(np.isnan(sums), np.nan, table) for name, table in bounds.items()}
    if bounds:  # a bound that equals its sum may differ from it by rounding
        bounds |= {"low": np.minimum(bounds["low"], sums), "high": np.maximum(bounds["high"], sums)}
    return Estimates(run.method, run.samples, list(groups), sums, bounds=bounds)


def _add_unknown(run: Estimates, has_unknown: Bools) -> dict[str, Floats]:
    """Such a sum is u + (1 - u)s, which rises with the unknown fraction u and with s, its part of the remainder."""
    known_fraction = np.maximum(1 - run.fractions[:, -1:], 1e-9)
    unknown, known = {name: table[:, -1:] for name, table in run.bounds.items()}, run.sum_bounds
    bounds = {
        name: unknown[name] + (1 - unknown[name]) * np.minimum(known[name] / known_fraction, 1)
        for name in ("low", "high")
    }
    bounds[DETECTED] = np.fmax(known[DETECTED], unknown[DETECTED])
    # Without a test for foreign DNA, there is no limit at which the sum is sure to be detected.
    bounds["detection_limit"] = np.fmax(known["detection_limit"], unknown["detection_limit"])
    bounds["detection_limit"][np.isnan(unknown["detection_limit"][:, 0])] = np.nan
    return {name: np.where(has_unknown, bounds[name], table) for name, table in known.items()}
