"""Estimate source fractions from pattern counts, with the default estimator or one of the paper's.

The paper's estimators and rankings follow its text, generalised to any number of sources. Counts are
sources × pairs × patterns for the pure samples, and pairs × patterns for a mixture.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.errors import InputError
from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD, Estimates
from methcensus.core.groups import Members, make_membership
from methcensus.core.parallel import start_workers
from methcensus.deconvolution.solvers import normalise_fractions, solve_simplex
from methcensus.pairs.options import DEFAULT_METHOD, PAPER_MIN_MOLECULES, DeconvOptions
from methcensus.pairs.tables import Panel, Patterns

DOUBTFUL_MARGIN, FAILED_MARGIN = 0.1, 0.5  # half-widths of the 95% interval
DOUBTFUL_MISFIT = 2.0
UNIDENTIFIABLE = "the pure samples differ too little at these pairs to be told apart"
DETAIL_COLUMNS = ("pairs", "median_molecules", "misfit", "labelling")
SMOOTHING = 0.01  # added to each pattern's proportion
GRID_STEPS = 100
MAX_ITERATIONS, TOLERANCE = 100, 1e-9
# For observed values p and predicted values q: each cell's loss, and its first two derivatives with respect to q.
LOSSES: dict[str, Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]] = {
    "sse": lambda p, q: ((p - q) ** 2, 2 * (q - p), np.full_like(q, 2)),
    "kld": lambda p, q: ((p - q) * np.log(p / q), np.log(q / p) + 1 - p / q, (q + p) / q**2),
    "mle": lambda p, q: (-p * np.log(q), -p / q, p / q**2),
}


@dataclass(frozen=True)
class _SampleResult:
    status: str
    reason: str = ""
    fractions: Floats | float = np.nan
    margins: Floats | float = np.nan
    details: dict[str, float] = field(default_factory=dict)

    def add_problem(self, problem: str) -> _SampleResult:
        """`problem` comes first, since it may be the cause of any other reason. An empty one changes nothing."""
        status = DOUBTFUL if problem and self.status == GOOD else self.status
        return replace(self, status=status, reason="; ".join(filter(None, (problem, self.reason))))


def estimate_fractions(
    panel: Panel,
    samples: Mapping[str, Callable[[], Patterns]],
    methods: Sequence[str],
    options: DeconvOptions,
    threads: int = 1,
    groups: Sequence[Members] = (),
) -> tuple[list[Estimates], dict[str, Any]]:
    """`samples` has a reader for each sample, so that only the samples being fitted are in memory."""
    qc: dict[str, Any] = {"sources": panel.sources, "pairs": panel.counts.shape[1]}
    assemblies: dict[str, str | None] = {}
    membership = make_membership(groups, panel.sources)

    def marginalise_counts(counts: Ints) -> Ints:
        return counts[..., :2] + counts[..., 2:] if options.promoter_only else counts

    pure = marginalise_counts(panel.counts)
    ranked = np.argsort(-score_pairs(pure, options.ranking), kind="stable")

    def estimate_sample(method: str, counts: Ints) -> _SampleResult:
        min_depth = options.min_molecules or (1 if method == DEFAULT_METHOD else PAPER_MIN_MOLECULES)
        depths, selected = np.minimum(pure.sum(axis=2).min(axis=0), counts.sum(axis=1)), np.zeros(len(ranked), bool)
        selected[ranked[depths[ranked] >= min_depth][: options.top]] = True
        if not selected.any():
            reason = f"no pair has {min_depth} or more molecules in it and in every pure sample"
            advice = "lower --min-molecules" if depths.any() else "count all with one pairs file"
            return _SampleResult(FAILED, f"{reason}; {advice}")
        details = {"pairs": int(selected.sum()), "median_molecules": float(np.median(counts[selected].sum(axis=1)))}
        if method != DEFAULT_METHOD:
            fractions = fit_paper_method(method, pure[:, selected], marginalise_counts(counts)[selected])
            if np.isnan(fractions).any():
                return _SampleResult(FAILED, UNIDENTIFIABLE)
            return _SampleResult(GOOD, "", fractions, details=details)
        fit, reasons = estimator.fit_mixture(counts, selected), []
        margins = fit.margins[: len(panel.sources)]
        if not margins.min() < FAILED_MARGIN:
            return _SampleResult(FAILED, UNIDENTIFIABLE)
        if fit.misfit > DOUBTFUL_MISFIT:
            reason = f"it is {fit.misfit:.1f} times as far from any blend as noise allows"
            reasons.append(f"{reason}, so a source may be missing")
        if margins.max() > DOUBTFUL_MARGIN:
            reasons.append(f"a fraction is known only to ±{min(margins.max(), 1):.0%}")
        details |= {"misfit": fit.misfit, "labelling": fit.labelling}
        return _SampleResult(DOUBTFUL if reasons else GOOD, "; ".join(reasons), fit.fractions, fit.margins, details)

    def run_methods(read_sample: Callable[[], Patterns]) -> list[_SampleResult]:
        try:
            counts = panel.align_counts(patterns := read_sample())
        except InputError as error:
            if not options.keep_going:
                raise
            return [_SampleResult(FAILED, f"unreadable: {str(error).rstrip('.')}")] * len(methods)
        assemblies[patterns.source] = patterns.assembly
        problem = patterns.problem or next(iter(panel.problems), "")
        return [estimate_sample(method, counts).add_problem(problem) for method in methods]

    with start_workers(threads) as workers:
        if DEFAULT_METHOD in methods:
            from methcensus.pairs.estimator import PairEstimator  # imports scipy, which the other methods do not need

            posterior = (estimator := PairEstimator(panel, options.promoter_only, membership)).posterior
            relative_efficiencies = (posterior.efficiencies / posterior.efficiencies.mean()).round(3).tolist()
            qc["labelling"] = dict(zip(panel.sources, relative_efficiencies, strict=True))
            qc["elements"], qc["share_differing"] = len(posterior.means), round(posterior.differing_proportion, 4)
        results = workers.map_as_step(run_methods, samples.values(), "Fitting", "samples")
        runs = zip(methods, zip(*results, strict=True), strict=True)
    qc["assembly"] = require_same_assembly(dict(sorted(assemblies.items())))
    return [_make_estimates(*run, list(samples), panel.sources, membership) for run in runs], qc


def _make_estimates(
    method: str, results: Sequence[_SampleResult], names: list[str], sources: list[str], membership: Bools
) -> Estimates:
    fractions = np.array([np.broadcast_to(result.fractions, len(sources)) for result in results])
    margins = np.array([np.broadcast_to(result.margins, len(sources) + len(membership)) for result in results])
    statuses, reasons = [result.status for result in results], [result.reason for result in results]
    details = {column: [result.details.get(column, np.nan) for result in results] for column in DETAIL_COLUMNS}
    centres = np.hstack([fractions, fractions @ membership.T])
    ends = {"low": np.maximum(centres - margins, 0), "high": np.minimum(centres + margins, 1)}
    bounds = {name: table[:, : len(sources)] for name, table in ends.items()}
    sum_bounds = {name: table[:, len(sources) :] for name, table in ends.items()}
    return Estimates(method, names, sources, fractions, statuses, reasons, details, bounds, sum_bounds=sum_bounds)


def compute_proportions(counts: Ints) -> Floats:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def smooth_proportions(counts: Ints) -> Floats:
    return (compute_proportions(counts) + SMOOTHING) / (1 + SMOOTHING * counts.shape[-1])


def score_pairs(pure: Ints, ranking: str) -> Floats:
    """Each pair's distance between two sources, summed over all combinations of sources."""
    scores = np.zeros(pure.shape[1])
    for first, second in combinations(pure, 2):
        if ranking == "euclidean":
            scores += np.linalg.norm(compute_proportions(first) - compute_proportions(second), axis=1)
        else:
            a, b = smooth_proportions(first), smooth_proportions(second)
            scores += ((first * a - second * b if ranking == "wkld" else a - b) * np.log(a / b)).sum(axis=1)
    return scores


def fit_paper_method(method: str, pure: Ints, mixture: Ints) -> Floats:
    """The sources' fractions, or NaN if the sources have equal proportions in every pair."""
    if not np.ptp(compute_proportions(pure), axis=0).any():
        return np.full(len(pure), np.nan)
    if method == "projection":
        return _project_mixture(compute_proportions(pure), compute_proportions(mixture))
    observed = (mixture.astype(float) if method == "mle" else smooth_proportions(mixture)).ravel()
    sources, loss = smooth_proportions(pure).reshape(len(pure), -1), LOSSES[method]

    def compute_loss(fractions: Floats) -> float:
        return float(loss(observed, fractions @ sources)[0].sum())

    fractions = np.full(len(pure), 1 / len(pure))
    for _ in range(MAX_ITERATIONS):  # Newton's method; every loss is convex
        _, gradients, curvatures = loss(observed, fractions @ sources)
        step = compute_simplex_step(fractions, (sources * curvatures) @ sources.T, -sources @ gradients)
        initial_loss = compute_loss(fractions)
        while compute_loss(fractions + step) > initial_loss and np.abs(step).max() > TOLERANCE:
            step /= 2
        fractions = fractions + step
        if np.abs(step).max() <= TOLERANCE:
            break
    if method != "mle" and len(pure) == 2:
        grid_points = (np.floor(fractions[0] * GRID_STEPS), np.ceil(fractions[0] * GRID_STEPS))
        return min((np.array([steps, GRID_STEPS - steps]) / GRID_STEPS for steps in grid_points), key=compute_loss)
    return normalise_fractions(fractions)


def compute_simplex_step(fractions: Floats, curvature: Floats, score: Floats) -> Floats:
    """A Newton step, constrained so that the fractions are non-negative and sum to 1."""
    # Adding a constant to every cell leaves the solution unchanged. With the ridge, it makes the matrix invertible.
    gram = curvature + (np.trace(curvature) + 1) * (1 + 1e-10 * np.eye(len(fractions)))
    return solve_simplex(gram[None], (gram @ fractions + score)[None])[0] - fractions


def _project_mixture(sources: Floats, mixture: Floats) -> Floats:
    """The mean over pairs of the mixture's orthogonal projection onto the affine hull of the sources."""
    is_informative = np.ptp(sources, axis=0).any(axis=1)
    centres = sources[:, is_informative].mean(axis=0)
    directions = (sources[:, is_informative] - centres).transpose(1, 2, 0)
    offsets = np.vecdot(np.linalg.pinv(directions, 1e-9), (mixture[is_informative] - centres)[:, None])
    return normalise_fractions(1 / len(sources) + offsets.mean(axis=0))
