"""The default estimator: fractions with intervals and tests, an unknown fraction, and the evidence for the status."""

from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DETECTED, Estimates
from methcensus.core.reference import UXM
from methcensus.deconvolution.methods.auto import uncertainty
from methcensus.deconvolution.methods.auto.array_fit import ArrayModel
from methcensus.deconvolution.methods.auto.count_fit import CountModel
from methcensus.deconvolution.methods.auto.evidence import assess_evidence
from methcensus.deconvolution.methods.auto.fit import Fit
from methcensus.deconvolution.methods.auto.foreign import measure_borrowed_signal
from methcensus.deconvolution.methods.auto.shifted_regions import measure_region_signal
from methcensus.deconvolution.methods.auto.sums import compute_sum_bounds
from methcensus.deconvolution.problem import Problem

MIN_EXTREME_PROPORTION = 0.3  # of levels that are exactly 0 or 1; a matrix with as many is from a few reads a site


def fit_auto(problem: Problem) -> Estimates:
    fit = fit_models(problem)
    evidence, critical_z = assess_evidence(problem, fit), uncertainty.get_critical_z(problem.type_count)
    known = uncertainty.compute_bounds(fit.variance[:, : problem.type_count], fit.fractions, critical_z)
    unknown, unknown_low, unknown_high = evidence.unknown.T
    columns = unknown_low, unknown_high, evidence.detection_limits, evidence.is_detected
    tables = _rescale_bounds(known, fit.is_estimable, evidence.unknown)
    bounds = {name: np.column_stack([tables[name], column]) for name, column in zip(tables, columns, strict=True)}
    estimates = problem.make_estimates(np.column_stack([fit.fractions * (1 - unknown[:, None]), unknown]), **bounds)
    sum_bounds = {}
    if problem.groups:
        tables = compute_sum_bounds(fit, known, problem.membership, critical_z, unknown_high)
        sum_bounds = _rescale_bounds(tables, fit.is_estimable @ problem.membership.T, evidence.unknown)
    return replace(estimates, reasons=evidence.reasons, details=evidence.details, sum_bounds=sum_bounds)


def _rescale_bounds(bounds: dict[str, Floats], is_fitted: Bools, unknown: Floats) -> dict[str, Floats]:
    """Where foreign DNA is reported, the known types divide what it leaves. `unknown` is as in `Evidence`."""
    known_fraction, max_known, min_known = 1 - unknown.T[:, :, None]
    is_estimable = is_fitted & ((bounds[DETECTED] == 1) | (bounds["detection_limit"] < 1))
    return {
        "low": bounds["low"] * np.where(known_fraction < 1, min_known, 1),
        "high": np.where(is_fitted, bounds["high"] * max_known, 1),
        **{name: np.where(is_estimable, bounds[name], np.nan) for name in ("detection_limit", DETECTED)},
    }


def fit_models(problem: Problem) -> Fit:
    """Each sample by the model that suits its data."""
    is_sequenced = _find_sequenced(problem)
    parts = []
    if not is_sequenced.all():
        parts.append(_fit_arrays(problem.select_samples(~is_sequenced) if is_sequenced.any() else problem))
    for sample in np.flatnonzero(is_sequenced):
        reads = problem.reads[sample] if problem.reads else None
        fit = problem.get_model(CountModel).fit_sample(problem.observed[sample], reads, problem.membership)
        if problem.invariant_regions and reads and reads.invariants and reads.has_depth:
            signal = measure_region_signal(problem.invariant_regions, reads.invariants, fit.fractions[0])
            fit = replace(fit, signal=np.fmax(fit.signal, signal))
        parts.append(fit)
    return Fit.concatenate(parts).take_rows(np.argsort(np.argsort(is_sequenced, kind="stable")))


def _find_sequenced(problem: Problem) -> Bools:
    if problem.reads or problem.reference.measure == UXM:
        return np.ones(len(problem.samples), bool)
    extreme_counts = np.count_nonzero((problem.observed == 0) | (problem.observed == 1), axis=1)
    return extreme_counts >= MIN_EXTREME_PROPORTION * problem.present_counts


def _fit_arrays(problem: Problem) -> Fit:
    model = problem.get_model(ArrayModel, problem.invariants)
    fit = model.fit_samples(problem.levels, problem.present, problem.auxiliary, problem.membership)
    if not problem.borrowed_invariants:
        return fit
    expected: Floats = problem.borrowed_invariants.levels.values.mean(axis=1)
    borrowed = measure_borrowed_signal(problem.auxiliary.borrowed_levels, expected)
    return replace(fit, signal=np.fmax(fit.signal, borrowed))
