"""The closing lines of a command that estimates fractions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from methcensus.core.estimates import Estimates

MAX_TYPES_NAMED = 8


def describe_fractions(estimates: Estimates, evidence: str) -> list[str]:
    from methcensus.core.estimates import FAILED, FOREIGN_DNA, NOT_TESTED  # imports numpy, which --help does without

    counts = ", ".join(f"{estimates.status.count(status):,} {status}" for status in dict.fromkeys(estimates.status))
    if not (fractions := _format_means(estimates)):
        return [f"Samples: {counts}."]
    lines = [f"Samples: {counts} ({estimates.method} on {evidence}).", f"Mean fractions: {fractions}"]
    outcomes = zip(estimates.status, estimates.details.get(FOREIGN_DNA, []), strict=False)
    if untested_count := sum(status != FAILED and outcome == NOT_TESTED for status, outcome in outcomes):
        cause = "too few markers at which all cell types agree have a precise level"
        lines.append(f"Foreign DNA was not tested in {untested_count:,} of the samples: {cause}.")
    return lines


def describe_sums(sums: Sequence[Estimates]) -> list[str]:
    """For the first method, if there are groups."""
    return [f"Mean sums: {means}" for means in map(_format_means, sums[:1]) if means]


def _format_means(estimates: Estimates) -> str:
    """The largest mean fractions. Empty if no sample has any."""
    import numpy as np

    sample_counts = np.count_nonzero(~np.isnan(estimates.fractions), axis=0)
    means = np.nansum(estimates.fractions, axis=0) / np.maximum(sample_counts, 1)
    largest = [index for index in np.argsort(-means, kind="stable") if sample_counts[index]][:MAX_TYPES_NAMED]
    return ", ".join(f"{estimates.cell_types[index]} {means[index]:.1%}" for index in largest)


def describe_calibration(qc: Mapping[str, float] | None) -> list[str]:
    if not qc:
        return []
    standards = f"{qc['standards']} standards (RMSE {qc['rmse_before']:.4f})"
    if not qc["applied"]:
        return [f"Not calibrated: {standards} show no bias that cross-validation confirms."]
    return [f"Calibrated on {standards}: RMSE {qc['rmse_cross_validated']:.4f}, cross-validated."]
