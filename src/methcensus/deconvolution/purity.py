"""Tumour purity without a reference, from how far the levels have moved from the controls' towards the other extreme.

At a marker that the tumour has changed completely, that distance is the tumour's fraction of the DNA. Such markers
form the upper edge of the distribution of distances, however many there are.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.core.estimates import DETECTED, DOUBTFUL, FAILED, GOOD, NORMAL_TYPE, UNKNOWN_TYPE, Estimates
from methcensus.core.level_table import LevelTable
from methcensus.core.library_quality import tabulate_records
from methcensus.core.progress import track_items
from methcensus.deconvolution.baseline import compute_thresholds, require_enough_controls
from methcensus.deconvolution.status import list_quality_reasons, select_reasons

# `benchmarks/fit_cohort_methods.py` computes the next two.
EDGE_QUANTILE = 0.9  # of the changed markers' distances
MIN_CHANGE = 0.15  # a marker counts as changed if its distance is at least this proportion of the edge
MAX_NORMAL_LEVEL, MAX_NORMAL_SD = 0.3, 0.1  # a marker is used if the controls are this close to an extreme, and steady
MIN_MARKERS = 100
MAX_NULL_CONTROLS = 100
PURITY_SD = 0.2  # times the square root of p(1 - p); a ploidy of 2 or 3.5 in place of 2.7 gives about as much
MAX_COMMON_SHIFT = 0.05  # of the least distant tenth of the markers; a tumour leaves at least that many unchanged
MAX_NULL_EDGE = 0.3
MIN_CORRECTED_FRACTION = 0.15  # of tumour DNA; with less, removing the normal part mostly amplifies noise
METHOD = "purity"


@dataclass(frozen=True)
class Purities:
    estimates: Estimates
    columns: list[int]  # of the samples in the table
    normal_levels: Floats  # at every row of the table
    dna_fractions: Floats  # of each sample; NaN where the tumour's levels cannot be computed

    def remove_normal(self, table: LevelTable, rows: slice) -> Floats:
        """The tumours' own levels: `rows` × samples."""
        levels, normal = table.get_block(rows, self.columns), self.normal_levels[rows, None]
        return np.clip(normal + (levels - normal) / self.dna_fractions, 0, 1)


def estimate_purities(table: LevelTable, samples: list[int], controls: list[int], ploidy: float) -> Purities:
    """`samples` and `controls` are columns of `table`. A sample with a control's name is left out of the controls."""
    controls = [column for column in controls if table.count_values(column) >= MIN_MARKERS]
    require_enough_controls(len(controls))
    totals = table.sum_moments(controls)
    if (marker_count := len(_measure_distances(totals, np.zeros(totals.shape[1])))) < MIN_MARKERS:
        raise InputError(
            f"the controls are steadily methylated or unmethylated at only {marker_count} markers, and {MIN_MARKERS} "
            "are needed. Give more probes or deeper sequencing, and controls of one tissue."
        )

    def measure_sample(column: int, control: int | None) -> tuple[float, float, int]:
        moments = totals if control is None else totals - table.sum_moments([control])
        distances = np.sort(_measure_distances(moments, table.get_column(column)))
        if len(distances) < MIN_MARKERS:
            return np.nan, np.nan, len(distances)
        return _find_edge(distances), distances[len(distances) // 10], len(distances)

    null = np.array([measure_sample(column, column)[0] for column in controls[:MAX_NULL_CONTROLS]])
    require_enough_controls(len(null := null[~np.isnan(null)]))
    by_name = {table.samples[column]: column for column in controls}
    columns = track_items(samples, "Measuring purity", "samples")
    edges, shifts, counts = np.array([measure_sample(c, by_name.get(table.samples[c])) for c in columns]).T
    # The edge of a control is skewed, and its logarithm less so.
    noise, threshold = np.median(null), float(np.exp(compute_thresholds(np.log(null)[:, None])[2, 0]))

    def remove_noise(values: Floats | float) -> Floats:
        return np.sqrt(np.clip((np.square(values) - noise**2) / max(1 - noise**2, 1e-9), 0, 1))

    def convert_to_cells(fractions: Floats) -> Floats:
        return fractions / (fractions + (1 - fractions) * ploidy / 2)

    is_detected, null_margin = edges > threshold, convert_to_cells(remove_noise(threshold))
    dna_fractions = remove_noise(edges)
    purities = convert_to_cells(dna_fractions)
    # The noise matters less the higher the purity, since they add in quadrature.
    margins = NormalDist().inv_cdf(0.975) * PURITY_SD * np.sqrt(purities * (1 - purities))
    margins = np.hypot(margins, np.hypot(purities, null_margin) - purities)
    low, high = np.maximum(purities - margins, 0) * is_detected, np.minimum(purities + margins, 1)

    qualities = [table.qualities[sample] for sample in samples] if table.regions else []
    shifted = "nine in ten markers have moved by {:.2f} or more; its range or tissue may differ from the controls'"
    noisy = "the controls differ from each other as much as {:.0%} of tumour would make them"
    rules = [(shifts > MAX_COMMON_SHIFT, shifted, shifts)]
    rules += [(np.full(len(samples), noise > MAX_NULL_EDGE), noisy, np.full(len(samples), noise))]
    too_few = f"only {{:.0f}} of the controls' {marker_count:,} markers have a value, and {MIN_MARKERS} are needed"
    failures = select_reasons([(np.isnan(edges), too_few, counts)])
    evidence = failures, list_quality_reasons(table.failure_rates[samples], qualities), select_reasons(rules)
    reasons = [next(filter(None, texts), "") for texts in zip(*evidence, strict=True)]
    statuses = [FAILED if np.isnan(e) else DOUBTFUL if text else GOOD for e, text in zip(edges, reasons, strict=True)]
    unknown = np.where(np.isnan(edges), np.nan, 0)
    limits = convert_to_cells(remove_noise(threshold + NormalDist().inv_cdf(0.95) * null.std(ddof=1)))
    bounds = {
        "low": np.column_stack([1 - high, low]),
        "high": np.column_stack([1 - low, high]),
        "detection_limit": np.column_stack([np.nan + unknown, limits + unknown]),
        DETECTED: np.column_stack([np.nan + unknown, is_detected + unknown]),
    }
    details = {"markers_used": counts.astype(int).tolist(), "tumour_dna_fraction": dna_fractions.tolist()}
    details |= tabulate_records([quality.tabulate_measures() for quality in qualities])
    names, fractions = [table.samples[column] for column in samples], np.column_stack([1 - purities, purities])
    estimates = Estimates(METHOD, names, [NORMAL_TYPE, UNKNOWN_TYPE], fractions, statuses, reasons, details, bounds)
    qc = {"samples": list(by_name), "markers": marker_count, "noise": round(float(noise), 4)}
    is_correctable = is_detected & (dna_fractions >= MIN_CORRECTED_FRACTION)
    normal_levels = totals[1] / np.where(totals[0] > 0, totals[0], np.nan)
    return Purities(
        replace(estimates, qc={"controls": qc}), samples, normal_levels, np.where(is_correctable, dna_fractions, np.nan)
    )


def _measure_distances(moments: Floats, levels: Floats) -> Floats:
    """At each usable marker, the proportion of the way from the controls' level to the opposite extreme."""
    counts, sums, squares = moments
    rows = np.flatnonzero(counts > max(counts.max() / 2, 1.5))
    if not len(rows):
        return np.zeros(0)
    means = sums[rows] / counts[rows]
    variances = (squares[rows] - sums[rows] * means) / (counts[rows] - 1)
    low, high = np.quantile(means[:: 1 + len(means) // 20_000], [0.02, 0.98])
    is_used = (np.abs(means - 0.5) > 0.5 - MAX_NORMAL_LEVEL) & (variances < MAX_NORMAL_SD**2) & ~np.isnan(levels[rows])
    means = means[is_used]
    return (levels[rows[is_used]] - means) / (np.where(means < 0.5, max(high, 0.9), min(low, 0.1)) - means)


def _find_edge(distances: Floats) -> float:
    """The value that is EDGE_QUANTILE of the `distances` above MIN_CHANGE times itself. They are sorted."""
    index = len(distances) * 99 // 100
    for _ in range(50):
        first = min(int(np.searchsorted(distances, MIN_CHANGE * distances[index])), len(distances) - 1)
        index = first + round(EDGE_QUANTILE * (len(distances) - 1 - first))
    return max(float(distances[index]), 1e-3)
