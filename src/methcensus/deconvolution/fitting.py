"""Fit samples a block at a time, by each method and normalisation of a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

from methcensus.core.errors import InputError
from methcensus.core.estimates import DETECTED, FAILED, Estimates, join_estimates
from methcensus.core.parallel import map_in_parallel, split_range
from methcensus.core.progress import track_items
from methcensus.core.reference import UXM
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.normalisation import LEVEL_PRESERVING
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.problem import Problem, add_controls, build_problem
from methcensus.deconvolution.reference import has_beta_scale
from methcensus.deconvolution.samples import SampleLevels, merge_groups
from methcensus.deconvolution.solvers import NEGATIVE_PLACEHOLDER, normalise_fractions
from methcensus.deconvolution.status import (
    FitMetrics,
    classify_fits,
    compute_fit_metrics,
    find_poor_fits,
    list_input_errors,
    tabulate_libraries,
)

BLOCK_LEVELS = 150_000  # per block: enough to amortise the GIL over numpy calls, few enough to stay in cache
MIN_BLOCK_SAMPLES = 50  # with fewer, a large reference is fetched from memory too often
BOUND_NAMES = ("low", "high", "detection_limit", DETECTED)


def fit_fractions(problem: Problem, threads: int = 1) -> Estimates:
    method, sample_count, type_count = METHODS[problem.method], len(problem.samples), problem.type_count
    fit_method = getattr(import_module(f"methcensus.deconvolution.methods.{method.module}"), method.function)
    unknown_count = 1 if method.has_unknown else problem.options.unknowns * ("unknowns" in method.options)
    fractions = np.full((sample_count, type_count + unknown_count), np.nan)
    bounds = {name: fractions.copy() for name in BOUND_NAMES if method.has_intervals}
    sum_bounds = {name: np.full((sample_count, len(problem.groups)), np.nan) for name in bounds if problem.groups}
    metrics = FitMetrics(*np.full((len(FitMetrics._fields), sample_count), np.nan))
    present_counts, errors = np.zeros(sample_count, np.intp), [""] * sample_count
    method_reasons, method_details = np.full(sample_count, "", object), dict[str, Any]()

    cohort_values: dict[str, Any] = {}

    def fit_block(rows: slice) -> None:
        block = problem.select_samples(rows)
        present_counts[rows], errors[rows] = block.present_counts, list_input_errors(block)
        is_valid = np.array([not error for error in errors[rows]])
        if not is_valid.any():
            return
        if is_valid.sum() < method.min_samples:
            sample = np.argmin(is_valid)
            raise InputError(
                f"{problem.method} needs at least {method.min_samples} samples, and only {is_valid.sum()} can be "
                f"fitted. {block.samples[sample]}: {errors[rows][sample]}."
            )
        block = block if is_valid.all() else block.select_samples(is_valid)
        estimates = fit_method(block.apply_weights() if method.is_weighted else block)
        cohort_values.update(qc=estimates.qc, learned=estimates.learned)
        indices = rows.start + np.flatnonzero(is_valid)
        fractions[indices] = estimates.fractions
        for name, table in bounds.items():
            table[indices] = estimates.bounds[name]
        for name, table in sum_bounds.items():
            table[indices] = estimates.sum_bounds[name]
        method_reasons[indices] = estimates.reasons or ""
        for name, column in estimates.details.items():
            method_details.setdefault(name, np.full(sample_count, np.nan, object))[indices] = column
        block = block.include_learned(estimates.learned)
        block_metrics = compute_fit_metrics(block, fractions[indices, : block.type_count])
        for metric, values in zip(metrics, block_metrics, strict=True):
            metric[indices] = values

    block_size = sample_count if method.cohort else max(MIN_BLOCK_SAMPLES, BLOCK_LEVELS // len(problem.design.matrix))
    map_in_parallel(fit_block, split_range(sample_count, block_size), threads, f"Fitting by {problem.method}", "blocks")
    if not method.has_intervals and not problem.options.raw:
        fractions = normalise_fractions(np.where(fractions == NEGATIVE_PLACEHOLDER, 0, fractions))
    if method.has_unknown:  # a reference that does not fit the sample gives no bound on what it lacks
        bounds["high"][np.logical_or(*find_poor_fits(metrics)), -1] = 1
    for name, table in sum_bounds.items():  # a group may consist of `unknown` or of subtypes, and have no type here
        table[:, ~problem.membership.any(axis=1)] = 0 if name in ("low", "high") else np.nan
    columns = {name: column.tolist() for name, column in method_details.items()}
    estimates = replace(problem.make_estimates(fractions, **bounds), reasons=method_reasons.tolist(), details=columns)
    status, reasons, checks = classify_fits(problem, estimates, metrics, present_counts / problem.marker_count, errors)
    is_failed = np.array(status) == FAILED
    for table in (fractions, *bounds.values()):
        table[is_failed] = np.nan
    details = {
        "scale": problem.scales,
        "markers_used": present_counts.tolist(),
        "markers_missing": (problem.marker_count - present_counts).tolist(),
        "impossible_values": problem.impossible_counts.tolist(),
        **{name: getattr(metrics, name).tolist() for name in ("correlation", "rmse", "adjusted_correlation")},
        "checks": checks,
        **columns,
        **tabulate_libraries(problem),
    }
    return replace(estimates, status=status, reasons=reasons, details=details, sum_bounds=sum_bounds, **cohort_values)


def find_unmet_requirement(method_name: str, normalisation: str, plan: Plan, groups: Sequence[SampleLevels]) -> str:
    """Empty if the method can run on all `groups`."""
    needs, min_samples = METHODS[method_name].needs, METHODS[method_name].min_samples
    if (sample_count := sum(len(group.names) for group in groups)) < min_samples:
        return f"at least {min_samples} samples to learn from, and there are {sample_count}"
    if needs == "numbers":
        return ""
    if normalisation not in LEVEL_PRESERVING or not has_beta_scale(plan.reference):
        return "levels from 0 to 1, not z-scores or logarithms"
    if needs == "levels":
        return ""
    if normalisation != "none" or not all(group.reads for group in groups):
        return "sequencing data that are not normalised"
    if (needs == "classes") != (plan.reference.measure == UXM):
        return "a UXM atlas or U/X/M reference" if needs == "classes" else "a reference of levels, not of U/X/M classes"
    has_fragments = all(reads.segments is not None for group in groups for reads in group.reads)
    return "fragments, pat or epiread" if needs == "fragments" and not has_fragments else ""


def run_plan(
    plan: Plan,
    groups: Sequence[SampleLevels],
    read_errors: Mapping[str, str],
    threads: int = 1,
    controls: Sequence[SampleLevels] = (),
) -> tuple[list[Estimates], Problem | None, dict[str, str]]:
    """Returns the runs, the first run's first problem, and the reason for each run that was skipped.

    `read_errors` has every sample in output order, with an empty message for those in `groups`.
    """
    if groups and not any(group.reads for group in groups):
        plan.options.reject(plan.options.get_thresholds(), "without sequencing data")
    runs, first_problem, skipped = [], None, {}
    for method_name, normalisation in track_items([*product(plan.methods, plan.normalisations)], "Fitting", "methods"):
        label = method_name if normalisation == "none" else f"{method_name}+{normalisation}"
        method, requirement = METHODS[method_name], find_unmet_requirement(method_name, normalisation, plan, groups)
        if requirement or (method.needs_controls and not controls):
            skipped[label] = f"needs {requirement or '--controls'}"
            continue
        cohorts = [merge_groups(groups)] if groups and (method.min_samples or method.needs_controls) else groups
        problems = [build_problem(group, plan, method_name, normalisation) for group in cohorts]
        if method.needs_controls:
            control_problem = build_problem(merge_groups(controls), plan, method_name, normalisation)
            problems = [add_controls(problem, control_problem) for problem in problems]
        parts = [fit_fractions(problem, threads) for problem in problems]
        runs.append(join_estimates(label, parts, plan.reference.cell_types, read_errors))
        first_problem = first_problem or next((p.include_learned(runs[-1].learned) for p in problems), None)
    return runs, first_problem, skipped
