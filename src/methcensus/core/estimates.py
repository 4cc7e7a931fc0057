"""Fractions for a set of samples, with each sample's status."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.reference import Reference

GOOD, DOUBTFUL, FAILED = "good", "doubtful", "failed"
MAX_SAMPLES_NAMED = 5
DETECTED = "detected"  # in `Estimates.bounds`: 1 or 0, or NaN where the cell type cannot be estimated
FOREIGN_DNA = "foreign_dna"  # a column of the samples table, with one of the next values
NOT_TESTED, NOT_FOUND, SUSPECTED = "not tested", "not found", "suspected"
NORMAL_TYPE = "normal"  # the column for the fraction that is like the control samples
UNKNOWN_TYPE = "unknown"  # the column for the fraction that no cell type of the reference explains


@dataclass(frozen=True)
class Estimates:
    method: str
    samples: list[str]
    cell_types: list[str]
    fractions: Floats  # samples × cell types; NaN for a failed sample
    status: list[str] = field(default_factory=list)  # empty in a method's raw output; the next two may be too
    reasons: list[str] = field(default_factory=list)  # an empty string if and only if the status is GOOD
    details: dict[str, list[Any]] = field(default_factory=dict)  # further columns of the samples table
    # Shaped like `fractions`: the 95% interval as `low` and `high`, and any further columns of the estimates table.
    bounds: dict[str, Floats] = field(default_factory=dict)
    qc: dict[str, Any] = field(default_factory=dict)  # what the method found in the cohort as a whole
    learned: Reference | None = None  # the reference with any cell types that the method learned
    # As `bounds`, for the sum of each group of known cell types that the method was given.
    sum_bounds: dict[str, Floats] = field(default_factory=dict)

    @property
    def known_types(self) -> list[str]:
        """These precede any unknown cell types."""
        return [name for name in self.cell_types if not re.fullmatch(rf"{UNKNOWN_TYPE}(_\d+)?", name)]

    def list_flagged_samples(self) -> list[tuple[str, str, str]]:
        """The name, status and reason of each sample whose status is not GOOD."""
        return list(compress(zip(self.samples, self.status, self.reasons, strict=True), self.reasons))

    def tabulate_samples(self) -> dict[str, list[Any]]:
        return {"status": self.status, "reason": self.reasons, **self.details}

    def summarise_statuses(self) -> dict[str, Any]:
        """How many samples are good, and the reason for each that is not."""
        summary: dict[str, Any] = {GOOD: self.status.count(GOOD), DOUBTFUL: {}, FAILED: {}}
        for sample, status, reason in self.list_flagged_samples():
            summary[status][sample] = reason
        return summary


def list_sample_warnings(estimates: Estimates) -> list[str]:
    """A warning for each of the first few samples whose status is not GOOD."""
    flagged = estimates.list_flagged_samples()
    warnings = [f"sample {sample} ({status}): {reason}." for sample, status, reason in flagged[:MAX_SAMPLES_NAMED]]
    if len(flagged) > MAX_SAMPLES_NAMED:
        warnings.append(f"the samples table lists {len(flagged) - MAX_SAMPLES_NAMED:,} more.")
    return warnings


def join_estimates(method: str, parts: Sequence[Estimates], types: list[str], errors: Mapping[str, str]) -> Estimates:
    """One table of the samples in `errors`, in its order. A sample that is in no part fails with its error message."""
    samples = list(errors)
    if len(parts) == 1 and parts[0].samples == samples:
        return replace(parts[0], method=method)
    first = parts[0] if parts else Estimates(method, [], types, np.empty((0, len(types))))
    indices = {sample: index for index, sample in enumerate(name for part in parts for name in part.samples)}
    rows = [indices.get(sample, -1) for sample in samples]

    def join_tables(tables: Sequence[Floats]) -> Floats:
        return np.concatenate([*tables, np.full((1, tables[0].shape[1]), np.nan)])[rows]

    def join_columns(columns: Sequence[list[Any]], fill: object) -> list[Any]:
        cells = [*(cell for cells in columns for cell in cells), fill]
        return [cells[row] for row in rows]

    fractions = join_tables([part.fractions for part in parts or [first]])
    status = join_columns([part.status for part in parts], FAILED)
    reasons = join_columns([part.reasons for part in parts], "")
    reasons = [error or reason for error, reason in zip(errors.values(), reasons, strict=True)]
    details = {
        name: join_columns([part.details.get(name, [np.nan] * len(part.samples)) for part in parts], np.nan)
        for name in dict.fromkeys(name for part in parts for name in part.details)
    }
    bounds = {name: join_tables([part.bounds[name] for part in parts]) for name in first.bounds}
    sum_bounds = {name: join_tables([part.sum_bounds[name] for part in parts]) for name in first.sum_bounds}
    fields = fractions, status, reasons, details, bounds, first.qc, first.learned, sum_bounds
    return Estimates(method, samples, first.cell_types, *fields)
