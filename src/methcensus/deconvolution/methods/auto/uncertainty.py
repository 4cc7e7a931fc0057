"""Intervals, tests and detection limits, from each estimate's variance as a polynomial in the true fraction."""

from statistics import NormalDist

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import DETECTED
from methcensus.deconvolution.methods.auto import constants

INTERVAL_Z = NormalDist().inv_cdf(0.975)
FIXED_POINT_STEPS = 8


def compute_bounds(variance: Floats, fractions: Floats, critical_z: float) -> dict[str, Floats]:
    """The tables of `Estimates.bounds`. The interval of an estimate that is not detected starts at 0."""
    is_detected = (compute_z_scores(variance, fractions) > critical_z).astype(float)
    low, high = compute_intervals(variance, fractions)
    limits = compute_detection_limits(variance, critical_z)
    return {"low": low * is_detected, "high": high, "detection_limit": limits, DETECTED: is_detected}


def compute_standard_errors(variance: Floats, fractions: Floats | float) -> Floats:
    fractions = np.minimum(fractions, 1)
    return np.sqrt(np.maximum(variance[..., 0] + fractions * (variance[..., 1] + fractions * variance[..., 2]), 1e-18))


def compute_z_scores(variance: Floats, fractions: Floats) -> Floats:
    """Against a fraction of 0. The mean of the two errors makes this the test on the scale of constant variance."""
    return 2 * fractions / (compute_standard_errors(variance, 0) + compute_standard_errors(variance, fractions))


def get_critical_z(type_count: int) -> float:
    """One-sided, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - constants.FALSE_DETECTION_RATE / type_count)


def compute_intervals(variance: Floats, fractions: Floats) -> tuple[Floats, Floats]:
    """Score intervals: the true fractions from which the estimate is at most 1.96 of their standard errors away."""
    constant, linear, quadratic = np.moveaxis(INTERVAL_Z**2 * variance, -1, 0)
    centres = (fractions + linear / 2) / (1 - quadratic)
    margins = np.sqrt(np.maximum(centres**2 - (fractions**2 - constant) / (1 - quadratic), 0))
    return np.clip(centres - margins, 0, fractions), np.clip(centres + margins, fractions, 1)


def compute_detection_limits(variance: Floats, critical_z: float) -> Floats:
    """The true fraction whose estimate passes the test with the probability DETECTION_POWER."""
    null_errors, power_z = compute_standard_errors(variance, 0), NormalDist().inv_cdf(constants.DETECTION_POWER)
    thresholds = limits = critical_z * null_errors
    for _ in range(FIXED_POINT_STEPS):
        thresholds = critical_z * (null_errors + compute_standard_errors(variance, thresholds)) / 2
        limits = thresholds + power_z * compute_standard_errors(variance, limits)
    return np.minimum(limits, 1)
