"""Each cell type's bias, learned from standards: samples whose fractions are known."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import Estimates
from methcensus.core.matrix import Matrix

MIN_STANDARDS, MAX_FOLDS = 4, 20
# Ridge penalties on a line's offset and on its slope's distance from 1, in units of one standard; in descending order.
PENALTIES = ((3, 1), (1, 0.1), (0.3, 0.01), (0.1, 0.003), (0.01, 0.0003))
MIN_GAIN = 2.0  # standard errors by which the cross-validated error must fall
ARRAY, SEQUENCING = "array", "sequencing"
type Lines = tuple[Floats, Floats]  # each cell type's offset and slope


@dataclass(frozen=True)
class Calibration:
    """A fraction f becomes `offset + slope × f`. A sample's fractions are then rescaled to their former sum."""

    method: str
    cell_types: list[str]
    offsets: Floats
    slopes: Floats
    # The scope: a bias does not transfer to another reference or data type.
    reference_id: str  # its checksum; empty if unknown
    data_types: tuple[str, ...]
    raw: bool | None  # None if unknown

    def check_scope(self, estimates: Estimates, reference_ids: Collection[str], raw: bool) -> None:
        if others := sorted(set(_list_data_types(estimates.details.get("scale", ()))) - set(self.data_types)):
            learned = " and ".join(self.data_types)
            cause = f"was learned on {learned} data" if self.reference_id else "does not state its reference"
            raise InputError(
                f"the calibration {cause}, so it cannot be applied to {others[0]} data. "
                f"Learn one from {others[0]} standards with --calibrate."
            )
        if self.reference_id and self.reference_id not in reference_ids:
            raise InputError("the calibration was learned with another reference. Give that one, or use --calibrate.")
        if self.raw not in (None, raw):
            raise InputError(f"the calibration was learned {'without' if raw else 'with'} --raw. Do the same here.")

    def correct_estimates(self, estimates: Estimates) -> Estimates:
        cell_types, fractions = estimates.known_types, estimates.fractions.copy()
        if self.method != estimates.method or sorted(cell_types) != sorted(self.cell_types):
            raise InputError(
                f"the calibration is for {self.method} with the cell types {format_names(self.cell_types)}, "
                f"and this run is {estimates.method} with {format_names(cell_types)}. "
                "Use the same method and reference."
            )
        order, known = [self.cell_types.index(name) for name in cell_types], slice(0, len(cell_types))
        fractions[:, known] = _apply_lines(fractions[:, known], self.offsets[order], self.slopes[order])
        bounds = shift_bounds(estimates.bounds, fractions - estimates.fractions)
        return replace(estimates, fractions=fractions, bounds=bounds)


def shift_bounds(bounds: dict[str, Floats], shift: Floats) -> dict[str, Floats]:
    """A lower bound of 0 is not moved, since only a type that is detected has a positive one."""
    if not bounds:
        return bounds
    low, high = (np.clip(bounds[name] + shift, 0, 1) for name in ("low", "high"))
    return bounds | {"low": low * (bounds["low"] > 0), "high": high}


def _list_data_types(scales: Iterable[object]) -> tuple[str, ...]:
    """The scale of an unreadable sample is NaN."""
    return tuple(sorted({SEQUENCING if scale == "reads" else ARRAY for scale in scales if isinstance(scale, str)}))


def _apply_lines(fractions: Floats, offsets: Floats, slopes: Floats) -> Floats:
    """A fraction of 0 is censored, so it stays 0."""
    values = np.maximum(offsets + slopes * fractions, 0) * (fractions > 0)
    totals = values.sum(axis=1, keepdims=True)
    return np.where(totals > 0, values * fractions.sum(axis=1, keepdims=True) / np.maximum(totals, 1e-300), fractions)


def learn_calibration(run: Estimates, truth: Matrix, checksum: str, raw: bool) -> tuple[Calibration, dict[str, Any]]:
    """The identity unless cross-validation shows a gain. The QC has the error of nested cross-validation."""
    cell_types, standards, source = run.known_types, truth.markers, truth.source
    if absent := [name for name in truth.columns if name not in run.cell_types]:
        raise InputError(
            f"{source} has {format_names(absent)}, which the reference lacks. It has {format_names(cell_types)}."
        )
    indices = {sample: index for index, sample in enumerate(run.samples)}
    if indices.keys().isdisjoint(standards):
        raise InputError(f"none of the samples in {source} ({format_names(standards)}) is among the inputs.")
    rows = [i for i, name in enumerate(standards) if name in indices and not np.isnan(run.fractions[indices[name], 0])]
    measured = run.fractions[[indices[standards[row]] for row in rows], : len(cell_types)]
    columns = dict(zip(truth.columns, truth.values[rows].T, strict=True))
    expected = np.column_stack([columns.get(name, np.full(len(rows), np.nan)) for name in cell_types])
    lines = _select_lines(measured, expected)
    held_out = _cross_validate(measured, expected, _select_lines) if len(rows) > 1 else measured
    count = max(int(np.count_nonzero(~np.isnan(expected))), 1)
    data_types = _list_data_types(run.details["scale"][indices[name]] for name in standards if name in indices)
    return Calibration(run.method, cell_types, *lines, checksum, data_types, raw), {
        "standards": len(rows),
        "standards_absent_or_failed": len(standards) - len(rows),
        "applied": bool(lines[0].any()),
        "rmse_before": float(np.sqrt(_sum_squared_errors(measured, expected).sum() / count)),
        "rmse_cross_validated": float(np.sqrt(_sum_squared_errors(held_out, expected).sum() / count)),
    }


def _sum_squared_errors(fractions: Floats, expected: Floats) -> Floats:
    return np.nansum(np.square(fractions - expected), axis=1)


def _fit_lines(measured: Floats, expected: Floats, penalties: tuple[float, float]) -> Lines:
    usable = ~np.isnan(expected) & (measured > 0)
    count, errors = usable.sum(axis=0), np.where(usable, expected - measured, 0)
    centre = (measured * usable).sum(axis=0) / np.maximum(count, 1)
    centred = (measured - centre) * usable
    error_slope = (centred * errors).sum(axis=0) / (np.square(centred).sum(axis=0) + penalties[1])
    return errors.sum(axis=0) / (count + penalties[0]) - error_slope * centre, 1 + error_slope


def _cross_validate(measured: Floats, expected: Floats, fit_lines: Callable[[Floats, Floats], Lines]) -> Floats:
    folds, predicted = np.arange(len(measured)) % MAX_FOLDS, np.empty_like(measured)
    for held_out in (folds == fold for fold in np.unique(folds)):
        predicted[held_out] = _apply_lines(measured[held_out], *fit_lines(measured[~held_out], expected[~held_out]))
    return predicted


def _select_lines(measured: Floats, expected: Floats) -> Lines:
    identity = np.zeros(measured.shape[1]), np.ones(measured.shape[1])
    if len(measured) < MIN_STANDARDS:
        return identity
    trials = [_cross_validate(measured, expected, partial(_fit_lines, penalties=penalties)) for penalties in PENALTIES]
    gains = _sum_squared_errors(measured, expected) - [_sum_squared_errors(trial, expected) for trial in trials]
    best = int(np.argmax(gains.sum(axis=1)))
    if gains[best].mean() <= MIN_GAIN * gains[best].std(ddof=1) / np.sqrt(len(measured)):
        return identity
    return _fit_lines(measured, expected, PENALTIES[best])
