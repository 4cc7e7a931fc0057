"""Cell types that the reference lacks, learned from the residuals of all samples, and then fitted by `auto`."""

from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import DETECTED, FOREIGN_DNA, NOT_FOUND, NOT_TESTED, SUSPECTED, Estimates
from methcensus.core.reference import INVARIANT, Reference
from methcensus.deconvolution.low_rank import decompose_matrix, impute_missing
from methcensus.deconvolution.methods.auto.estimator import fit_auto
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.simplex import Subspace, fit_vertices

# `benchmarks/fit_cohort_methods.py` computes the next two.
MIN_GAP = 2.0  # of the leading singular value of the residuals to the first that is taken for noise
MIN_VARIATION = 0.25  # the coefficient of variation of its loadings; a laboratory's bias is the same in all samples
MIN_FURTHER_GAP = 1.5  # for each missing type after the first
MIN_SUSPECTED_PROPORTION = 0.5  # of samples with evidence of foreign DNA; a constant fraction then counts too
SPREAD_FLOOR = 0.05  # added to a marker's standard deviation between cell types, by which its residuals are divided
MIN_MARKER_DIFFERENCE = 0.2  # between a learned type and the others, for an invariant probe to become its marker
MIN_PRESENT_PROPORTION = 0.5  # of samples with a value at a marker
# A learned profile is the most distant that is possible, so the fraction of a related type is too low.
MIN_SCALE, MAX_SCALE = 0.8, 1.5


def fit_cohort(problem: Problem) -> Estimates:
    combined = problem.reference.append_rows(problem.invariants) if problem.invariants else problem.reference
    observed = np.hstack([problem.observed, problem.auxiliary.invariant_levels]).T
    rows = np.flatnonzero((~np.isnan(observed)).mean(axis=1) >= MIN_PRESENT_PROPORTION)
    baseline, max_count = fit_auto(problem), problem.options.unknowns
    if not max_count or len(rows) <= 2 * (problem.type_count + max_count):
        return replace(
            baseline, qc={"cohort": {"missing_types": 0, "gap": None, "variation": None}}, learned=_join(problem)
        )
    levels = combined.levels.values[rows]
    completed = impute_missing(observed[rows], problem.type_count + max_count)
    is_suspected = np.mean(np.array(baseline.details[FOREIGN_DNA]) == SUSPECTED) >= MIN_SUSPECTED_PROPORTION
    loadings, gap, variation = _find_loadings(levels, completed, max_count, bool(is_suspected))
    qc = {"cohort": {"missing_types": loadings.shape[1], "gap": round(gap, 3), "variation": round(variation, 3)}}
    if not loadings.shape[1]:
        return replace(baseline, qc=qc, learned=_join(problem))
    profiles = np.repeat(np.median(combined.levels.values, axis=1, keepdims=True), loadings.shape[1], axis=1)
    profiles[rows] = _learn_profiles(levels, completed, loadings)
    extended = _add_types(problem, profiles)
    return replace(_merge_learned_types(problem, fit_auto(extended)), qc=qc, learned=_join(extended))


def _find_loadings(levels: Floats, observed: Floats, max_count: int, is_suspected: bool) -> tuple[Floats, float, float]:
    """Samples × missing types: the residuals' leading vectors that pass the test. Also returns its statistics.

    These residuals are free of each sample's offset and gain, so that a plate is no missing type.
    """
    spreads = SPREAD_FLOOR + levels.std(axis=1, keepdims=True)
    design, residuals = np.column_stack([levels, np.ones(len(levels))]) / spreads, observed / spreads
    residuals -= design @ np.linalg.lstsq(design, residuals)[0]
    max_count = min(max_count, observed.shape[1] // 3)
    values, vectors = decompose_matrix(residuals, max_count + 1)
    gaps, variation = (
        values[:-1] / max(values[-1], 1e-9),
        vectors[:, 0].std() / max(abs(float(vectors[:, 0].mean())), 1e-9),
    )
    count = 1 + np.count_nonzero(gaps[1:] > MIN_FURTHER_GAP)
    # Where the fractions vary clearly, their variation gives the profiles without any bias of the laboratory.
    values, centred_vectors = decompose_matrix(residuals - residuals.mean(axis=1, keepdims=True), max_count + 1)
    centred_count = np.count_nonzero(values[:-1] > MIN_GAP * max(values[-1], 1e-9))
    if centred_count:
        return centred_vectors[:, :centred_count], float(gaps[0]), float(variation)
    is_present = gaps[0] > MIN_GAP and (variation > MIN_VARIATION or is_suspected)
    return vectors[:, : count * is_present], float(gaps[0]), float(variation)


def _learn_profiles(levels: Floats, observed: Floats, loadings: Floats) -> Floats:
    """Markers × missing types. The known types are the fixed vertices of a simplex, and these the free ones."""
    type_count, count = levels.shape[1], loadings.shape[1]
    spreads = SPREAD_FLOOR + levels.std(axis=1, keepdims=True)
    contrasts, residuals = levels[:, 1:] - levels[:, :1], (observed - levels[:, :1]) / spreads
    known = np.linalg.lstsq(contrasts / spreads, residuals)[0]
    residuals -= contrasts / spreads @ known
    directions = np.linalg.qr(residuals @ loadings)[0]
    directions *= np.copysign(1, residuals.mean(axis=1) @ directions)
    unknown = directions.T @ residuals
    scale = np.abs(unknown).max()

    initial = np.zeros((type_count - 1 + count, type_count + count))
    initial[: type_count - 1, 1:type_count] = np.eye(type_count - 1)
    initial[: type_count - 1, type_count:] = 1 / type_count
    remaining = unknown / scale
    for column in range(type_count, type_count + count):  # each starts beyond the sample that is furthest out
        sample = np.argmax(remaining[0] if count == 1 else np.square(remaining).sum(axis=0))
        initial[type_count - 1 :, column] = 2 * unknown[:, sample] / scale
        furthest = remaining[:, sample] / np.linalg.norm(remaining[:, sample])
        remaining = remaining - np.outer(furthest, furthest @ remaining)
    low, high = np.quantile(levels, 0.02), max(np.quantile(levels, 0.98), np.median(levels.max(axis=1)))
    basis, coordinates = np.hstack([contrasts, directions * spreads * scale]), np.vstack([known, unknown / scale])
    space = Subspace(levels[:, 0], basis, coordinates, (float(low), float(high)))
    return np.clip(space.compute_profiles(fit_vertices(space, initial, type_count)[0][:, type_count:]), 0, 1)


def _join(problem: Problem) -> Reference:
    """The markers and the invariant probes, as a reference file has them."""
    if not problem.invariants:
        return problem.reference
    targets = problem.reference.targets or [""] * len(problem.reference.levels.markers)
    invariant_targets = [INVARIANT] * len(problem.invariants.levels.markers)
    return replace(problem.reference.append_rows(problem.invariants), targets=targets + invariant_targets)


def _add_types(problem: Problem, profiles: Floats) -> Problem:
    """`profiles` has the rows of the markers and then of the invariant probes, some of which become markers."""
    joined, marker_count = _join(problem), problem.observed.shape[1]
    candidates = (f"missing_{number}" for number in range(1, len(joined.cell_types) + profiles.shape[1] + 1))
    names = [name for name in candidates if name not in joined.cell_types][: profiles.shape[1]]
    extended = joined.add_types(names, profiles)
    if not problem.invariants:
        return problem.replace_reference(extended)
    differences = np.abs(profiles - joined.levels.values.mean(axis=1, keepdims=True))
    is_marker = (np.arange(len(profiles)) < marker_count) | (differences.max(axis=1) > MIN_MARKER_DIFFERENCE)
    new_targets = [names[index] for index in differences.argmax(axis=1)]
    pairs = zip(joined.targets or (), new_targets, strict=True)
    markers = replace(extended, targets=[new if old == INVARIANT else old for old, new in pairs])
    invariant_levels, is_promoted = problem.auxiliary.invariant_levels, is_marker[marker_count:]
    return replace(
        problem.replace_reference(markers.take_rows(np.flatnonzero(is_marker).tolist())),
        observed=np.hstack([problem.observed, invariant_levels[:, is_promoted]]),
        invariants=None if is_marker.all() else extended.take_rows(np.flatnonzero(~is_marker).tolist()),
        auxiliary=problem.auxiliary._replace(invariant_levels=invariant_levels[:, ~is_promoted]),
    )


def _merge_learned_types(problem: Problem, estimates: Estimates) -> Estimates:
    """One column `unknown` for the learned types and whatever else is unexplained."""
    known, learned = slice(0, problem.type_count), slice(problem.type_count, -1)
    fractions, bounds = estimates.fractions, estimates.bounds
    total, remainder = fractions[:, learned].sum(axis=1), fractions[:, -1]
    below, above = (np.linalg.norm((bounds[name] - fractions)[:, learned], axis=1) for name in ("low", "high"))
    is_detected = (bounds[DETECTED][:, learned] == 1).any(axis=1)
    high = np.minimum(MAX_SCALE * total + above + bounds["high"][:, -1] * (remainder > 0), 1)
    columns = {
        "low": np.maximum(MIN_SCALE * total - below, 0) * is_detected,
        "high": high,
        "detection_limit": np.fmin.reduce(bounds["detection_limit"][:, learned], axis=1),
        DETECTED: is_detected | (remainder > 0),
    }
    tables = {name: bounds[name][:, known] for name in columns}
    # Whatever more of a missing type there is was counted as known types.
    low_factors = (np.maximum(1 - MAX_SCALE * total, 0) / np.maximum(1 - total, 1e-9))[:, None]
    tables["low"] = tables["low"] * low_factors
    sum_bounds = {name: table * (low_factors if name == "low" else 1) for name, table in estimates.sum_bounds.items()}
    merged = {name: np.column_stack([tables[name], column]) for name, column in columns.items()}
    result = problem.make_estimates(np.column_stack([fractions[:, known], total + remainder]), **merged)
    results = np.where(columns[DETECTED], SUSPECTED, estimates.details[FOREIGN_DNA])  # the cohort is itself a test
    details = estimates.details | {FOREIGN_DNA: np.where(results == NOT_TESTED, NOT_FOUND, results).tolist()}
    return replace(result, reasons=estimates.reasons, details=details, sum_bounds=sum_bounds)
