"""Evidence of DNA from a cell type that the reference lacks, and the fraction that it makes up.

There are two tests. Foreign DNA moves some of the markers at which all known types agree towards the opposite extreme.
It also weakens the markers of every known type, which a fit shows as a fraction of the consensus profile: each marker's
median level.
"""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.replicates import compute_variance_shapes
from methcensus.deconvolution.solvers import compute_prefix_medians, get_prefix_medians

MEDIAN_ABSOLUTE_NORMAL = 0.6745
MIN_BORROWED_PROBES = 30  # at each end of the range; marker panels have fewer, and not at random
MIN_TAIL_MARKERS = 4  # so that one failed probe does not make a foreign fraction
MIN_CONSENSUS_TYPES = 3  # the median of two types is their mixture


def has_consensus(type_count: int) -> bool:
    return type_count >= MIN_CONSENSUS_TYPES


def summarise_signal(observed: Floats, expected: Floats, noise: Floats) -> Floats:
    """Samples × 2, as `Fit.signal`, from samples × agreeing markers. `observed` is NaN where missing.

    A marker's signal is the foreign fraction that would explain its residual beyond `noise`, if the foreign level
    were the opposite extreme.
    """
    counts, summary = np.count_nonzero(~np.isnan(observed), axis=1), np.full((len(observed), 2), np.nan)
    if not (is_tested := counts >= constants.MIN_AGREEING_MARKERS).any():
        return summary
    observed, expected, noise, counts = observed[is_tested], expected[is_tested], noise[is_tested], counts[is_tested]
    shifts = np.copysign(1, 0.5 - expected) * (observed - expected)
    distances = np.maximum(expected, 1 - expected)
    rows, positions = np.arange(len(counts)), constants.SIGNAL_QUANTILE * (counts - 1)
    below = positions.astype(np.intp)
    signals = np.sort((shifts - noise) / distances, axis=1)
    summary[is_tested, 0] = signals[rows, below] + (positions - below) * (
        signals[rows, below + 1] - signals[rows, below]
    )
    starts = np.minimum(below, counts - MIN_TAIL_MARKERS)
    is_in_tail = np.arange(signals.shape[1]) >= starts[:, None]
    summary[is_tested, 1] = np.nansum(np.sort(shifts / distances, axis=1), axis=1, where=is_in_tail) / (counts - starts)
    return np.minimum(summary, 1)


def measure_borrowed_signal(observed: Floats, expected: Floats) -> Floats:
    """As `summarise_signal`, for probes whose `expected` levels are from another study than the reference's.

    Most of them show no foreign DNA, so the medians of the unmethylated and the methylated ones give the range.
    """
    is_high, is_present = expected > 0.5, ~np.isnan(observed)
    ends = []
    for mask in (~is_high, is_high):
        counts = np.count_nonzero(is_present[:, mask], axis=1)
        medians = compute_prefix_medians(observed[:, mask], counts)
        ends.append(np.where(counts >= MIN_BORROWED_PROBES, medians, np.nan)[:, None])
    low, high = np.median(expected[~is_high]), np.median(expected[is_high])
    observed = low + (observed - ends[0]) * (high - low) / np.maximum(ends[1] - ends[0], 1e-9)
    shapes = np.sqrt(compute_variance_shapes(expected))
    ratios = np.sort(np.abs(observed - expected) / shapes, axis=1)
    scale = get_prefix_medians(ratios, np.count_nonzero(is_present, axis=1)) / MEDIAN_ABSOLUTE_NORMAL
    noise = np.outer(scale, shapes)
    return summarise_signal(observed, np.broadcast_to(expected, observed.shape), noise)
