"""Cell-type profiles from a cohort alone: the vertices of the largest simplex in its leading principal components."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from scipy.optimize import linear_sum_assignment

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.core.estimates import DETECTED, Estimates
from methcensus.core.progress import track_items
from methcensus.deconvolution.low_rank import decompose_matrix, impute_missing
from methcensus.deconvolution.simplex import Subspace, fit_vertices
from methcensus.deconvolution.solvers import normalise_fractions

# `benchmarks/fit_cohort_methods.py` computes the next two.
VOLUME_WEIGHT = 0.3  # of the simplex's log volume against the levels that are out of range
MIN_GAIN_RATIO = 3  # of a component's relative reduction of the held-out error to that of the last ones tested
VERTEX_ERROR_SD = 0.03  # of a fraction, from the position of the vertices
MIN_GAIN = 0.02
SAMPLES_PER_COMPONENT, MAX_TESTED_COUNT, NOISE_COMPONENT_COUNT = 4, 14, 3
RESTART_COUNT, WEIGHTING_ROUNDS = 6, 2
MAX_SIMPLEX_MARKERS = 2000
METHOD = "components"
RANGE_QUANTILES = (0.01, 0.99)


@dataclass(frozen=True)
class Components:
    """In descending order of their mean fractions."""

    profiles: Floats  # markers × components
    stabilities: Floats  # the mean correlation of each with its counterpart from the other restarts


def require_enough_samples(sample_count: int, component_count: int) -> None:
    if sample_count < (minimum := SAMPLES_PER_COMPONENT * component_count):
        raise InputError(
            f"{component_count} components need at least {minimum} samples with values, and there are {sample_count}. "
            "Add samples, or give a --reference."
        )


def choose_component_count(levels: Floats) -> tuple[int, Floats]:
    """Also returns the held-out mean squared error for 1, 2, ... components. `levels` is markers × samples.

    By bi-cross-validation (Owen and Perry 2009): each quarter of the matrix is predicted from the other three.
    """
    require_enough_samples(levels.shape[1], 2)
    max_rank = min(MAX_TESTED_COUNT, levels.shape[1] // 2 - 1, len(levels) // 4) - 1
    completed, errors = impute_missing(levels, max_rank), np.zeros(max_rank + 1)
    rng = np.random.default_rng(0)
    row_folds, column_folds = (rng.permutation(size) % 2 == 0 for size in levels.shape)
    for columns in (column_folds, ~column_folds):
        centred = completed - completed[:, ~columns].mean(axis=1, keepdims=True)
        for rows in (row_folds, ~row_folds):
            training, residuals = centred[~rows][:, ~columns], centred[rows][:, columns]
            values, vectors = decompose_matrix(training, max_rank)
            profiles = centred[rows][:, ~columns] @ vectors
            loadings = (training @ vectors / np.maximum(values, 1e-9) ** 2).T @ centred[~rows][:, columns]
            is_present = ~np.isnan(levels[rows][:, columns])
            for rank in range(max_rank + 1):
                errors[rank] += np.mean(residuals**2, where=is_present) / 4
                residuals = residuals - profiles[:, rank : rank + 1] @ loadings[rank : rank + 1]
    # Donors' peculiarities lower the error too, by about as much for each further component.
    gains = errors[:-1] / np.maximum(errors[1:], 1e-9) - 1
    is_useful = gains > max(MIN_GAIN, MIN_GAIN_RATIO * np.median(gains[-NOISE_COMPONENT_COUNT:]) * (max_rank > 6))
    count = int(np.argmin(np.append(is_useful, False))) + 1
    return min(max(count, 2), levels.shape[1] // SAMPLES_PER_COMPONENT), errors


def learn_components(levels: Floats, count: int, marker_count: int) -> Components:
    """`levels` is markers × samples, with NaN where missing. Rows after the first `marker_count` only get profiles."""
    require_enough_samples(sample_count := levels.shape[1], count)
    completed = impute_missing(levels, count - 1)
    means = completed.mean(axis=1)
    all_centred = completed - means[:, None]
    centred, weights = all_centred[:marker_count], np.ones(marker_count)
    squares = np.vecdot(centred, centred)
    for _ in range(WEIGHTING_ROUNDS + 1):  # markers that vary between donors get less weight
        values, vectors = decompose_matrix(centred * weights[:, None], count - 1)
        basis = centred @ vectors
        noise = np.maximum(squares - np.vecdot(basis, basis), 0)
        weights = (noise + np.median(noise) / 2 + 1e-12) ** -0.5
    if not values[-1] > 1e-6 * values[0]:
        raise InputError(f"the samples differ in fewer than {count - 1} independent ways. Lower --components.")
    # Leverage weighs all dimensions alike, so that a rare component's markers are among these.
    leverages = np.square(basis / np.linalg.norm(basis, axis=0)).sum(axis=1)
    rows = np.argsort(-leverages, kind="stable")[:MAX_SIMPLEX_MARKERS]
    low, high = np.quantile(completed[rows], RANGE_QUANTILES)
    basis = all_centred @ vectors / np.sqrt(sample_count)
    space = Subspace(means[rows], basis[rows], vectors.T * np.sqrt(sample_count), (low, high))

    rng, contrasts = np.random.default_rng(0), np.linalg.eigh(np.eye(count) - 1 / count)[1][:, 1:].T
    rotations = np.linalg.qr(rng.standard_normal((RESTART_COUNT, count - 1, count - 1)))[0]
    starts = track_items(rotations @ contrasts * np.sqrt(count * (count + 1)), "Finding components", "starts")
    best, *others = (
        v for v, _ in sorted((fit_vertices(space, s, 0, VOLUME_WEIGHT) for s in starts), key=itemgetter(1))
    )
    best = best[:, np.argsort(-space.compute_fractions(best).mean(axis=1), kind="stable")]
    stabilities = np.mean([_match_vertices(space, best, other) for other in others], axis=0)
    return Components(np.clip(means[:, None] + basis @ best, 0, 1), stabilities)


def adapt_estimates(estimates: Estimates) -> Estimates:
    """From the default method's fit to the learned profiles, which are all the cell types that there are."""
    fractions = normalise_fractions(estimates.fractions[:, :-1])
    bounds = {name: table[:, :-1] for name, table in estimates.bounds.items()}
    below, above = (np.hypot(bounds[name] - fractions, 1.96 * VERTEX_ERROR_SD) for name in ("low", "high"))
    bounds["low"], bounds["high"] = (
        np.maximum(fractions - below, 0) * (bounds["low"] > 0),
        np.minimum(fractions + above, 1),
    )
    bounds[DETECTED] = bounds[DETECTED] * (bounds["low"] > 0)
    bounds["detection_limit"] = np.minimum(np.hypot(bounds["detection_limit"], (1.96 + 1.645) * VERTEX_ERROR_SD), 1)
    return replace(estimates, method=METHOD, cell_types=estimates.cell_types[:-1], fractions=fractions, bounds=bounds)


def _match_vertices(space: Subspace, vertices: Floats, others: Floats) -> Floats:
    """The correlation of each vertex's deviation from the mean profile with that of its counterpart in `others`."""
    deviations = [space.basis @ points for points in (vertices, others)]
    first, second = (columns / np.linalg.norm(columns, axis=0) for columns in deviations)
    correlations = first.T @ second
    return correlations[linear_sum_assignment(-correlations)]
