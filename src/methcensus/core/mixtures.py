"""Mixtures of purified samples: drawing or validating their fractions, and computing their levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import Matrix

MIN_FRACTION_SUM = 0.89  # allows for rounding
SMALL_FRACTION = 0.03
LOG_FRACTION_SD = 0.3  # approximately that of blood counts in healthy adults


@dataclass(frozen=True)
class MixtureDesign:
    count: int = 100
    design: str = "uniform"
    around: Matrix | None = None  # samples × cell types, whose mean is a realistic composition
    seed: int = 0

    def draw_fractions(self, rng: np.random.Generator, cell_types: Sequence[str], subset: Sequence[str] = ()) -> Floats:
        """Return fractions as mixtures × `subset`, which defaults to all of `cell_types`."""
        if self.design not in ("uniform", "small") or self.count < 1:
            raise InputError(f"count must be positive and design uniform or small, not {self.count} and {self.design}.")
        columns = [cell_types.index(name) for name in subset or cell_types]
        around = align_fractions(self.around, cell_types).mean(axis=0)[columns] + 1e-12 if self.around else None
        return draw_fractions(rng, self.count, len(columns), self.design, around)


def draw_fractions(
    rng: np.random.Generator, n_mixtures: int, n_types: int, design: str = "uniform", around: Floats | None = None
) -> Floats:
    """Return mixtures × types: uniform draws (De Ridder 2024), or log-normal ones about `around`, scaled to sum to 1.

    If `design` is `small`, each type in turn gets a fraction below SMALL_FRACTION.
    """
    shape = (n_mixtures, n_types)
    weights = rng.random(shape) if around is None else around * rng.lognormal(0, LOG_FRACTION_SD, shape)
    fixed = np.zeros(shape)
    if design == "small":
        indices = (np.arange(n_mixtures), np.arange(n_mixtures) % n_types)
        weights[indices], fixed[indices] = 0, rng.uniform(0, SMALL_FRACTION, n_mixtures)
    return fixed + weights * ((1 - fixed.sum(axis=1)) / weights.sum(axis=1))[:, None]


def align_fractions(truth: Matrix, cell_types: Sequence[str]) -> Floats:
    """Return `truth` as mixtures × `cell_types`, scaled to sum to 1. A type without a column has fraction 0."""
    indices = {name.casefold(): index for index, name in enumerate(cell_types)}
    if unknown := [name for name in truth.columns if name.casefold() not in indices]:
        raise InputError(
            f"{truth.source} has fractions of {format_names(unknown)}, but no purified sample has that type."
        )
    require_unique((name.casefold() for name in truth.columns), "column", truth.source)
    fractions = np.zeros((len(truth.markers), len(cell_types)))
    fractions[:, [indices[name.casefold()] for name in truth.columns]] = np.nan_to_num(truth.values)
    sums = fractions.sum(axis=1, keepdims=True)
    if sums.min() < MIN_FRACTION_SUM:
        mixture = truth.markers[sums.argmin()]
        raise InputError(f"the fractions of {mixture} in {truth.source} sum to {sums.min():.3g}, not 1.")
    return fractions / sums


def assign_samples(rng: np.random.Generator, fractions: Floats, type_indices: Ints) -> Floats:
    """Return mixtures × samples, with each type's fraction assigned to one of its samples at random."""
    proportions = np.zeros((len(fractions), len(type_indices)))
    for k, column in enumerate(fractions.T):
        proportions[np.arange(len(column)), rng.choice(np.flatnonzero(type_indices == k), len(column))] = column
    return proportions


def mix_levels(values: Floats, proportions: Floats) -> Floats:
    """Return markers × mixtures from `values` (markers × samples). NaN in a contributing sample gives NaN."""
    missing = np.isnan(values)
    if not missing.any():
        return values @ proportions.T
    return np.where(missing @ proportions.T > 0, np.nan, np.where(missing, 0, values) @ proportions.T)
