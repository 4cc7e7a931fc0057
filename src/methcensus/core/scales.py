"""Recognise the scale that methylation values are on, and turn them into levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.dtypes import Floats, Ints

# Batch correction leaves betas a little outside 0 to 1. Those are fitted as they are.
MIN_LEVEL, MAX_LEVEL = -0.25, 1.25
# The proportion of values that may be typing errors or codes such as -999 without changing the scale.
MAX_OUTLIER_PROPORTION = 0.05
# Z-scores of betas stay within 2, since betas are bimodal. M-values of markers go past it (levels of 0.2 and 0.8).
MAX_Z_SCORE = 2.0
MAX_M_VALUE = 20.0
UNKNOWN = "unknown"
LOG_ODDS_BASES = {"m": 2.0, "logit": np.e}  # only a reference can distinguish these scales


@dataclass(frozen=True)
class ConvertedLevels:
    values: Floats
    scales: list[str]  # for each column
    impossible_counts: Ints  # for each column, how many values its scale cannot produce; these are now missing


def recognise_scale(values: Floats) -> str:
    """`beta`, `percent`, `m` or `unknown`."""
    values = values[np.isfinite(values)]
    if _compute_proportion_within(values, MIN_LEVEL, MAX_LEVEL) >= 1 - MAX_OUTLIER_PROPORTION:
        return "beta"
    low, high = np.quantile(values, [MAX_OUTLIER_PROPORTION, 1 - MAX_OUTLIER_PROPORTION])
    if low < MIN_LEVEL and 0 < high < MAX_M_VALUE and MAX_Z_SCORE < max(-low, high) < MAX_M_VALUE:
        return "m"
    mostly_above_one = (
        _compute_proportion_within(values, 0, 1) < 0.5 or _compute_proportion_within(values[values != 0], 0, 1) < 0.25
    )
    if mostly_above_one and high > 10 and _compute_proportion_within(values, -5, 105) >= 1 - MAX_OUTLIER_PROPORTION:
        return "percent"
    return UNKNOWN


def convert_log_odds(values: Floats, scale: str) -> Floats:
    """base^x / (1 + base^x), in a form that is safe at infinity."""
    return 0.5 + 0.5 * np.tanh(values * (np.log(LOG_ODDS_BASES[scale]) / 2))


def convert_to_levels(values: Floats, scale: str | Sequence[str] = "auto") -> ConvertedLevels:
    """`scale` is one for all columns, one for each, or "auto" to recognise each column's separately."""
    column_count = values.shape[1]
    scales = ["beta" if scale == "auto" else scale] * column_count if isinstance(scale, str) else list(scale)
    impossible = np.zeros(column_count, dtype=np.int64)
    to_convert = np.arange(column_count)
    if set(scales) == {"beta"}:
        lowest, highest = np.fmin.reduce(values, initial=0.0), np.fmax.reduce(values, initial=0.0)
        to_convert = np.flatnonzero((lowest < MIN_LEVEL) | (highest > MAX_LEVEL))
    if len(to_convert):
        values = values.copy(order="F")
    for index in to_convert:
        column = values[:, index]
        if scale == "auto":
            scales[index] = recognise_scale(column)
        if scales[index] in LOG_ODDS_BASES:
            column[:] = convert_log_odds(column, scales[index])
        elif scales[index] == "percent":
            column /= 100
        if scales[index] in ("as-is", UNKNOWN):
            outside = np.abs(column) > 1e100  # squares must stay finite
        else:
            outside = (column < MIN_LEVEL) | (column > MAX_LEVEL)
        impossible[index] = outside.sum()
        column[outside] = np.nan
    return ConvertedLevels(values, scales, impossible)


def _compute_proportion_within(values: Floats, low: float, high: float) -> float:
    return int(np.count_nonzero((values >= low) & (values <= high))) / len(values) if len(values) else 1.0
