"""CelFiE (Caggiano 2021): binomial counts in the samples and in the reference, with unknown cell types."""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import Estimates
from methcensus.deconvolution.problem import Problem

START_COUNT, SCREENING_ITERATIONS = 10, 30  # after screening, the start of highest likelihood runs to convergence
MAX_ITERATIONS, TOLERANCE = 1000, 1e-4
ASSUMED_DEPTH = 10_000  # of a reference without depths, whose levels are then almost fixed


def fit_celfie(problem: Problem) -> Estimates:
    model, rng = _BinomialMixture(problem), np.random.default_rng(0)
    levels = model.reference_methylated / model.reference_total
    starts = rng.dirichlet(np.ones(len(levels)), (START_COUNT if problem.options.unknowns else 1, len(problem.samples)))
    trials = [model.run_em(start, levels, SCREENING_ITERATIONS) for start in starts]
    best = max(trials, key=lambda trial: model.compute_log_likelihood(*trial))
    return problem.make_estimates(model.run_em(*best, MAX_ITERATIONS)[0])


class _BinomialMixture:
    """The samples' counts are samples × markers, and the reference's are cell types × markers."""

    def __init__(self, problem: Problem) -> None:
        levels, depths = problem.reference.levels.values, problem.reference.depths
        depths = np.full_like(levels, ASSUMED_DEPTH) if depths is None else np.nan_to_num(depths)
        padding = ((0, problem.options.unknowns), (0, 0))
        methylated, total = (np.pad(counts.T, padding) for counts in (levels * depths, depths))
        pseudocounts = (methylated <= 0) | (methylated >= total)
        self.reference_methylated, self.reference_total = methylated + pseudocounts, total + 2 * pseudocounts
        self.reference_unmethylated = self.reference_total - self.reference_methylated
        self.methylated = problem.levels * problem.depths
        self.unmethylated = problem.depths - self.methylated

    def update_parameters(self, fractions: Floats, levels: Floats) -> tuple[Floats, Floats]:
        """One iteration of expectation and maximisation."""
        mixed, complement = fractions @ levels, 1 - levels
        methylated_ratio, unmethylated_ratio = self.methylated / mixed, self.unmethylated / (1 - mixed)
        type_counts = fractions * (methylated_ratio @ levels.T + unmethylated_ratio @ complement.T)
        methylated = self.reference_methylated + levels * (fractions.T @ methylated_ratio)
        unmethylated = self.reference_unmethylated + complement * (fractions.T @ unmethylated_ratio)
        return type_counts / type_counts.sum(axis=1, keepdims=True), methylated / (methylated + unmethylated)

    def run_em(self, fractions: Floats, levels: Floats, max_iterations: int) -> tuple[Floats, Floats]:
        for _ in range(max_iterations):
            previous = fractions, levels
            fractions, levels = self.update_parameters(fractions, levels)
            fractions += 1e-100  # avoids subnormal numbers, which are slow
            pairs = zip((fractions, levels), previous, strict=True)
            if sum(np.abs(new - old).sum() / old.sum() for new, old in pairs) < TOLERANCE:
                break
        return fractions, levels

    def compute_log_likelihood(self, fractions: Floats, levels: Floats) -> float:
        samples = self.methylated, self.unmethylated, fractions @ levels
        reference = self.reference_methylated, self.reference_unmethylated, levels
        return float(sum(np.vdot(m, np.log(p)) + np.vdot(u, np.log1p(-p)) for m, u, p in (samples, reference)))
