"""Which samples can be fitted, and the status of each fit."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DETECTED, DOUBTFUL, FAILED, FOREIGN_DNA, GOOD, Estimates
from methcensus.core.library_quality import LibraryQuality, tabulate_records
from methcensus.core.scales import UNKNOWN
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.reasons import POOR_FIT, SHIFTED, UNCERTAIN, matches_template
from methcensus.deconvolution.reference import describe_collinearity, has_beta_scale, is_collinear
from methcensus.deconvolution.solvers import normalise_fractions, solve_systems

# Real blood against a blood reference has a correlation of at least 0.88, and a misfit of at most 0.07.
DOUBTFUL_CORRELATION, FAILED_CORRELATION = 0.8, 0.2
NEGLIGIBLE_MISFIT, DOUBTFUL_MISFIT = 0.05, 0.13
DOUBTFUL_OVERLAP, DOUBTFUL_READ_OVERLAP = 0.5, 0.05  # reads rarely cover all markers, and intervals account for that
MAX_FAILED_DETECTION = 0.05
MAX_MIXED_FRAGMENTS, MIN_CLASSIFIED_FRAGMENTS = 0.25, 100  # real tissues have up to 0.15
DOUBTFUL_WIDTH = 0.7  # of a sample's widest interval
MAX_LOW_DEPTH = 2  # the median number of molecules at the covered markers
INVERTED_SLOPE = -0.5  # halfway between an unrelated sample and an inverted one
MAX_FLAT_DEVIATION = 0.1  # of a sample's levels, as a proportion of the reference's range


type Rule = tuple[Bools, str, Floats]  # a condition, the template of its reason, and values for that


class FitMetrics(NamedTuple):
    """Each sample's observed levels against its fitted levels."""

    correlation: Floats
    adjusted_correlation: Floats  # for reads, corrected for sampling error
    rmse: Floats
    misfit: Floats  # the RMS residual in excess of sampling error, divided by the range of the reference's levels
    slope: Floats  # the sum of unconstrained slopes: about 1 for a mixture of the cell types, and -1 for its inverse


def list_input_errors(problem: Problem) -> list[str]:
    """For each sample, why it cannot be fitted, or an empty string."""
    errors, incomplete = [""] * len(problem.samples), np.flatnonzero(problem.has_missing)
    products = problem.scatter if METHODS[problem.method].intercept else problem.gram
    for sample in incomplete[is_collinear(problem.scatter[incomplete], products[incomplete])]:
        collinearity = describe_collinearity(products[sample], problem.reference.cell_types)
        errors[sample] = f"{collinearity} over the markers that have values"
    for sample in np.flatnonzero(problem.centred_sum_of_squares <= 1e-12 * problem.sum_of_squares):
        errors[sample] = "it has the same value at every marker"
    for index, scale in enumerate(problem.scales):
        if scale == UNKNOWN:
            errors[index] = "its values are not betas, percentages or M-values (--scale says which they are)"
    for sample in np.flatnonzero(problem.present_counts < problem.min_marker_count):
        counts = f"only {problem.present_counts[sample]} of {problem.marker_count} markers"
        advice = _describe_low_coverage(problem.reads[sample]) if problem.reads else ""
        errors[sample] = f"{counts} have a value, and {problem.min_marker_count} are needed{advice}"
    return errors


def _describe_low_coverage(reads: MarkerReads) -> str:
    """Low depth leaves few molecules at the covered markers too. Another assembly or a targeted assay does not."""
    if not reads.total.any():
        return "; its sequencing depth is too low, or it is not on the reference's assembly"
    if np.median(reads.molecules[reads.total > 0]) <= MAX_LOW_DEPTH:
        return "; its sequencing depth is too low. Sequence it deeper, or use a reference with more markers"
    return "; check that it is on the reference's assembly, and that the assay covers the markers"


def compute_fit_metrics(problem: Problem, coefficients: Floats) -> FitMetrics:
    fractions, scatter = normalise_fractions(coefficients), problem.scatter
    fitted_squares = np.vecdot(fractions, np.vecdot(scatter, fractions[:, None, :]))
    norms = np.sqrt(np.maximum(fitted_squares * problem.centred_sum_of_squares, 1e-300))
    adjusted = correlation = np.vecdot(fractions, problem.centred_moments) / norms
    explained = np.vecdot(fractions, 2 * problem.moments - np.vecdot(problem.gram, fractions[:, None, :]))
    misfit = rmse = np.sqrt(np.maximum(problem.sum_of_squares - explained, 0) / problem.present_counts)
    if problem.molecules is not None and problem.get_model(has_beta_scale):
        adjusted, misfit = _correct_sampling(problem.levels, problem.design.predict(fractions), problem.molecules)
    ridge = 1e-6 * np.trace(scatter, axis1=1, axis2=2)[:, None, None] * np.eye(problem.type_count)
    slope = solve_systems(scatter + ridge, problem.centred_moments).sum(axis=1)
    misfit = misfit / np.ptp(problem.design.matrix)
    return FitMetrics(correlation.clip(-1, 1), adjusted.clip(-1, 1), rmse, misfit, slope)


def _correct_sampling(levels: Floats, fitted: Floats, molecules: Floats) -> tuple[Floats, Floats]:
    """Correlation and RMS residual without the binomial variance, with weights that increase with `molecules`."""
    weights = molecules / (molecules + 10)
    weights /= weights.sum(axis=1, keepdims=True)
    excess = (levels - fitted) ** 2 - fitted * (1 - fitted) / np.maximum(molecules, 1)
    standard_error = np.sqrt(np.vecdot(weights**2, excess**2))
    mean_square = np.maximum(np.vecdot(weights, excess) - 2 * standard_error, 0)
    levels, fitted = (values - np.vecdot(weights, values)[:, None] for values in (levels, fitted))
    covariance, fitted_variance = np.vecdot(weights * levels, fitted), np.vecdot(weights * fitted, fitted)
    variance = np.maximum(mean_square + 2 * covariance - fitted_variance, covariance**2 / (fitted_variance + 1e-300))
    return covariance / np.sqrt(np.maximum(fitted_variance * variance, 1e-300)), np.sqrt(mean_square)


def select_reasons(rules: Sequence[Rule]) -> list[str]:
    """Each sample's reason by the first rule that applies."""
    reasons = [""] * len(rules[0][0])
    for condition, template, values in reversed(rules):
        for sample in np.flatnonzero(condition).tolist():
            reasons[sample] = template.format(values[sample])
    return reasons


def list_quality_reasons(
    failure_rates: Floats, qualities: Sequence[LibraryQuality], fragment_counts: Sequence[float | None] | None = None
) -> list[str]:
    """Each sample's technical faults. `qualities` is empty for arrays, and `fragment_counts` are at the markers."""
    reasons = select_reasons(
        [(failure_rates > MAX_FAILED_DETECTION, "{:.0%} of its probes failed detection", failure_rates)]
    )
    for sample, quality in enumerate(qualities):
        reasons[sample] = (
            "; ".join(quality.iter_reasons(fragment_counts[sample] if fragment_counts else None)) or reasons[sample]
        )
    return reasons


def tabulate_libraries(problem: Problem) -> dict[str, list[Any]]:
    """The columns of the samples table that only sequencing has."""
    rows = [
        {
            "marker_fragments": _count_fragments(reads),
            "marker_depth": round(float(np.median(reads.molecules)), 1) if reads.has_depth else None,
            **reads.quality.tabulate_measures(),
        }
        for reads in problem.reads
    ]
    return tabulate_records(rows)


def _count_fragments(reads: MarkerReads) -> int | None:
    return (
        round(reads.molecules.sum() + (0 if reads.short is None else reads.short[:, 1].sum()))
        if reads.has_depth
        else None
    )


def _compute_mixed_proportion(reads: MarkerReads) -> float:
    """Class X among the fragments that are not in their marker's state."""
    if reads.mixed is None or (count := (reads.total - reads.positive).sum()) < MIN_CLASSIFIED_FRAGMENTS:
        return np.nan
    return float(reads.mixed.sum() / count)


def find_poor_fits(metrics: FitMetrics) -> tuple[Bools, Bools]:
    """The samples with a low correlation, and those with a large misfit."""
    is_uncorrelated = ~(metrics.adjusted_correlation >= DOUBTFUL_CORRELATION)  # true for NaN
    return is_uncorrelated & ~(metrics.misfit <= NEGLIGIBLE_MISFIT), metrics.misfit > DOUBTFUL_MISFIT


def _list_failure_rules(problem: Problem, metrics: FitMetrics, is_unrelated: Bools) -> list[Rule]:
    """The evidence for each cause of a sample that no mixture resembles."""
    deviations = np.sqrt(np.maximum(problem.centred_sum_of_squares, 0) / np.maximum(problem.present_counts, 1))
    is_flat = deviations < MAX_FLAT_DEVIATION * np.ptp(problem.design.matrix)
    advice = "it may be of another tissue or " + ("assembly" if problem.reads else "have shuffled marker IDs")
    return [
        (
            is_unrelated & (np.abs(metrics.slope + 1) < 1 + INVERTED_SLOPE),
            "its levels look inverted (slope {:.1f}); check that they are not the unmethylated proportions",
            metrics.slope,
        ),
        (
            is_unrelated & is_flat,
            "its levels hardly vary between markers (standard deviation {:.2f}); its assay may have failed",
            deviations,
        ),
        (
            is_unrelated,
            f"no mixture of the cell types resembles it (correlation {{:z.2f}}); {advice}",
            np.nan_to_num(metrics.correlation),
        ),
    ]


def classify_fits(
    problem: Problem, estimates: Estimates, metrics: FitMetrics, overlap: Floats, errors: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Each sample's status, its reason, and the checks that it rests on.

    `errors` are from `list_input_errors`, and `estimates.reasons` is the method's own evidence.
    """
    correlation, bounds = metrics.adjusted_correlation, estimates.bounds
    is_poor, has_misfit = find_poor_fits(metrics)
    is_unrelated = is_poor & (~(correlation > FAILED_CORRELATION) | (metrics.slope < INVERTED_SLOPE))
    causes = select_reasons(_list_failure_rules(problem, metrics, is_unrelated))
    failures = [error or cause for error, cause in zip(errors, causes, strict=True)]
    failure_rates, mixed = problem.auxiliary.failure_rates, np.full(len(errors), np.nan)
    mixed[: len(problem.reads)] = [_compute_mixed_proportion(reads) for reads in problem.reads]
    qualities = [reads.quality.override_thresholds(problem.options) for reads in problem.reads]
    quality_reasons = list_quality_reasons(failure_rates, qualities, [*map(_count_fragments, problem.reads)])
    loss_rule = (
        mixed > MAX_MIXED_FRAGMENTS,
        "it has lost methylation: {:.0%} of its methylated fragments are mixed",
        mixed,
    )
    width = np.zeros(len(errors))
    if bounds:
        widths = np.where(np.isnan(bounds[DETECTED]) & (estimates.fractions == 0), 0, bounds["high"] - bounds["low"])
        width = widths[:, : problem.type_count].max(axis=1)
    min_overlap = DOUBTFUL_READ_OVERLAP if problem.reads else DOUBTFUL_OVERLAP
    measure = "adjusted correlation" if problem.reads else "correlation"
    fit_rules = [
        (is_poor, POOR_FIT.format(measure + " {:.2f}"), correlation),
        (has_misfit, POOR_FIT.format("residuals of {:.0%} of the reference's range"), metrics.misfit),
        (overlap < min_overlap, "only {:.0%} of the reference's markers have a value", overlap),
        (width > DOUBTFUL_WIDTH, UNCERTAIN, width / 2),
    ]
    evidence = failures, quality_reasons, select_reasons([loss_rule]), estimates.reasons, select_reasons(fit_rules)
    # The first reason is reported, but SHIFTED only if there is no other: a study uses the samples that have it.
    candidates = ([*filter(None, texts)] for texts in zip(*evidence, strict=True))
    reasons = [min(texts, key=lambda text: matches_template(text, SHIFTED), default="") for texts in candidates]
    statuses = [FAILED if error else DOUBTFUL if text else GOOD for error, text in zip(failures, reasons, strict=True)]
    checks = {
        "fit": np.ones(len(errors), bool),
        "detection": ~np.isnan(failure_rates),
        "conversion": np.array([quality.has_conversion for quality in qualities] or [False] * len(errors)),
        "library artefacts": np.array([bool(quality.chemistry) for quality in qualities] or [False] * len(errors)),
        "fragment classes": ~np.isnan(mixed),
    }
    if FOREIGN_DNA in estimates.details:
        checks["range"] = ~np.isnan(np.array(estimates.details["offset"], float))
        checks["foreign DNA"] = ~np.isnan(bounds["detection_limit"][:, -1])
    rows = zip(*(mask.tolist() for mask in checks.values()), strict=True)
    return statuses, reasons, [", ".join(compress(checks, row)) for row in rows]
