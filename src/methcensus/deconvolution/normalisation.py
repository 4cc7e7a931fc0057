"""The seven normalisations of De Ridder 2024, each over all the probes of a table."""

from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Floats, find_run_starts
from methcensus.core.reference import Reference

LEVEL_PRESERVING = ("none", "min_max", "col_min_max", "qn")


def normalise_values(values: Floats, name: str, separately: bool = False) -> Floats:
    """Probes × samples. The rows that `qn` and `lognorm` drop become NaN.

    With `separately`, each sample is normalised as if it were the only one. `qn` then leaves it unchanged.
    """
    if name == "none" or (name == "qn" and separately):
        return values
    if name == "qn":
        return _normalise_quantiles(values)
    if name == "lognorm":
        is_positive = values > 0 if separately else (values > 0).all(axis=1, keepdims=True)
        return np.log(np.where(is_positive, values, np.nan))
    axis, present = 0 if separately or name.startswith("col_") else None, ~np.isnan(values)
    if name.endswith("min_max"):
        origin = np.fmin.reduce(values, axis=axis)
        scale = np.fmax.reduce(values, axis=axis) - origin
    else:
        count = present.sum(axis=axis)
        origin = np.sum(values, axis=axis, where=present) / np.maximum(count, 1)
        scale = np.sqrt(np.sum(np.square(values - origin), axis=axis, where=present) / np.maximum(count - 1, 1))
    return (values - origin) / np.where(scale > 0, scale, 1)


def _normalise_quantiles(values: Floats) -> Floats:
    """Ties take the target at their mean rank. A sample with no values is skipped."""
    result, missing = np.full_like(values, np.nan), np.isnan(values)
    samples = np.flatnonzero(~missing.all(axis=0))
    rows = np.flatnonzero(~missing[:, samples].any(axis=1))
    target = sum((np.sort(values[rows, sample]) for sample in samples), np.zeros(len(rows))) / max(len(samples), 1)
    for sample in samples:
        column = values[rows, sample]
        order = np.argsort(column)
        starts = find_run_starts(column[order])
        tie_counts = np.diff(starts, append=len(rows))
        medians = (target[starts + (tie_counts - 1) // 2] + target[starts + tie_counts // 2]) / 2
        result[rows[order], sample] = np.repeat(medians, tie_counts)
    return result


def normalise_reference(reference: Reference, name: str) -> Reference:
    """Over its markers only: the replicates before they are averaged if it has them, and otherwise its levels."""
    if name in ("none", reference.normalisation):
        return reference
    replicates = reference.replicates
    if replicates and set(replicates.cell_types) == set(reference.cell_types) and not reference.regions:
        replicates = replace(replicates, values=normalise_values(replicates.values, name))
        levels = replicates.compute_means(reference.cell_types)
    else:
        replicates, levels = None, normalise_values(reference.levels.values, name)
    return replace(reference, levels=replace(reference.levels, values=levels), replicates=replicates, depths=None)
