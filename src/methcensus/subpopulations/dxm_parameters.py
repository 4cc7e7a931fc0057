"""The transitions and emissions of DXM (Fong et al. 2021, Nucleic Acids Res 49:e93): published values and training."""

from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import get_contig_indices
from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, F64x2
from methcensus.core.errors import InputError
from methcensus.subpopulations.hmm import BetaBinomials, compute_log_factorials
from methcensus.subpopulations.sites import cap_counts, classify_distances, compute_count_codes

MAX_DEPTH = 1000  # higher depths are scaled down to this, at which the emissions have almost converged
DEFAULT_PREVALENCES = {2: (0.25, 0.75), 3: (0.08, 0.21, 0.71), 4: (0.05, 0.12, 0.26, 0.57)}
MIN_PROBABILITY = 1e-20  # smaller binomial terms are skipped
MIN_TRAINING_DEPTH, MAX_TRAINING_DEPTH, MIN_TRAINING_SITES = 4, 100, 1000
PRIOR_PAIR_COUNT = 10  # the weight of the published transitions in training, in site pairs per distance class
SHAPE_GRID = np.geomspace(1.5, 1000, 200)  # candidates for the free parameter of each beta distribution
EM_ITERATIONS = 200


@dataclass(frozen=True)
class Transitions:
    edges: I64  # the maximum distance of each class except the last
    changes: F64x2  # probabilities; class × (unmethylated to methylated, methylated to unmethylated)


@dataclass(frozen=True)
class Parameters:
    transitions: Transitions
    # Beta-binomial mixtures for the reads of one subpopulation: components × (weight, α, β).
    unmethylated: F64x2
    methylated: F64x2


_AVERAGES = np.array(  # of the published table, over ranges of distance
    [
        *([2, 0.013, 0.032], [5, 0.017, 0.035], [10, 0.026, 0.032], [20, 0.045, 0.040], [30, 0.083, 0.042]),
        *([45, 0.137, 0.046], [60, 0.190, 0.054], [80, 0.254, 0.060], [100, 0.312, 0.062], [140, 0.381, 0.065]),
        *([200, 0.469, 0.062], [300, 0.586, 0.070], [500, 0.673, 0.070], [998, 0.715, 0.075], [np.inf, 0.671, 0.033]),
    ]
)
PUBLISHED = Parameters(
    Transitions(_AVERAGES[:-1, 0].astype(np.int64), _AVERAGES[:, 1:]),
    np.array([[0.61, 1, 100], [0.39, 1, 3]]),
    np.array([[0.1, 200, 1], [0.9, 6, 1]]),
)


def build_log_transitions(transitions: Transitions, n_profiles: int) -> F64x2:
    """Class × to × from, for independent chains. Class 0 is prepended, for two rows at the same position."""
    gain, loss = np.concatenate([[[0.5, 0.5]], np.clip(transitions.changes, 1e-12, 1 - 1e-12)]).T
    single = np.log([[1 - gain, loss], [gain, 1 - loss]]).transpose(2, 0, 1)
    bits = np.arange(1 << n_profiles)[:, None] >> np.arange(n_profiles) & 1
    return np.ascontiguousarray(single[:, bits[:, None], bits[None]].sum(axis=-1))


class Emissions:
    """Log probabilities of every count up to `max_depth`, in the order of `compute_count_codes`."""

    def __init__(self, parameters: Parameters, max_depth: int) -> None:
        self._max_depth, factorials = max_depth, compute_log_factorials(max_depth)
        self._log_binomials = factorials[-1] - factorials - factorials[::-1]
        self._unmethylated = self._expand_depths(self._compute_pure_row(parameters.unmethylated))
        self._methylated = self._expand_depths(self._compute_pure_row(parameters.methylated))

    def build_table(self, prevalences: tuple[float, ...]) -> F64x2:
        """Counts × states, where bit j of a state is set if subpopulation j is methylated."""
        bits = np.arange(1, (1 << len(prevalences)) - 1)[:, None] >> np.arange(len(prevalences)) & 1
        mixed = [self._expand_depths(self._compute_mixed_row(proportion)) for proportion in bits @ prevalences]
        return np.log(np.maximum(np.stack([self._unmethylated, *mixed, self._methylated], axis=1), 1e-300))

    def _compute_pure_row(self, mixture: F64x2) -> F64:
        weights, alphas, betas = mixture.T
        distributions = BetaBinomials(alphas, betas, self._max_depth)
        log_terms = distributions.compute_log_terms(np.arange(self._max_depth + 1), self._max_depth)
        return np.exp(log_terms + self._log_binomials[:, None]) @ weights

    def _compute_mixed_row(self, proportion: float) -> F64:
        """At the maximum depth, summed over the number of reads from the methylated `proportion` of cells."""
        reads = np.arange(self._max_depth + 1)
        probabilities = np.exp(self._log_binomials + reads * np.log(proportion) + reads[::-1] * np.log1p(-proportion))
        row = np.zeros(self._max_depth + 1)
        for count in np.flatnonzero(probabilities > MIN_PROBABILITY).tolist():
            unmethylated = self._unmethylated[_get_depth_slice(self._max_depth - count)]
            row += probabilities[count] * np.convolve(self._methylated[_get_depth_slice(count)], unmethylated)
        return row

    def _expand_depths(self, row: F64) -> F64:
        """Derive all lower depths from `row`. Reads are exchangeable, so removing a random one gives the next."""
        table = np.empty(_get_depth_slice(self._max_depth).stop)
        steps = np.arange(1.0, self._max_depth + 1)
        for depth in range(self._max_depth, 0, -1):
            table[_get_depth_slice(depth)] = row
            row = (row[:-1] * steps[depth - 1 :: -1] + row[1:] * steps[:depth]) / depth
        table[0] = row[0]
        return table


def _get_depth_slice(depth: int) -> slice:
    start = depth * (depth + 1) // 2
    return slice(start, start + depth + 1)


class DxmTrainer:
    """Methylomes are added one at a time, and only their sufficient statistics are retained."""

    def __init__(self) -> None:
        self.step_counts = np.zeros((len(PUBLISHED.transitions.changes), 2, 2), np.int64)  # distance class × from × to
        self._total, self._methylated = np.tril_indices(MAX_TRAINING_DEPTH + 1)
        self._histogram = np.zeros(len(self._total), np.int64)

    @property
    def n_sites(self) -> int:
        return int(self._histogram.sum())

    def add_methylome(self, counts: Counts) -> int:
        """`counts` must be sorted by locus. Returns the number of sites with at least MIN_TRAINING_DEPTH calls."""
        counts = counts.take_rows(counts.total >= MIN_TRAINING_DEPTH)
        states = 2 * counts.methylated > counts.total
        steps = 4 * classify_distances(counts.loci, PUBLISHED.transitions.edges)[1:] + 2 * states[:-1] + states[1:]
        steps = steps[np.diff(get_contig_indices(counts.loci)) == 0]
        self.step_counts += np.bincount(steps, minlength=self.step_counts.size).reshape(self.step_counts.shape)
        codes = compute_count_codes(*cap_counts(counts, MAX_TRAINING_DEPTH))
        self._histogram += np.bincount(codes, minlength=len(self._histogram))
        return len(counts)

    def fit_parameters(self) -> Parameters:
        if self.n_sites < MIN_TRAINING_SITES:
            requirement = f"{MIN_TRAINING_SITES:,} sites with a depth of at least {MIN_TRAINING_DEPTH}"
            raise InputError(f"training needs {requirement}, but the inputs have {self.n_sites:,}.")
        changes = self.step_counts[:, [0, 1], [1, 0]] + PRIOR_PAIR_COUNT * PUBLISHED.transitions.changes
        changes /= self.step_counts.sum(axis=2) + PRIOR_PAIR_COUNT
        codes = np.flatnonzero(self._histogram)
        mixtures = _fit_mixtures(self._methylated[codes], self._total[codes], self._histogram[codes])
        return Parameters(Transitions(PUBLISHED.transitions.edges, changes.round(6)), *mixtures)


def _fit_mixtures(methylated: I64, total: I64, site_counts: I64) -> tuple[F64x2, F64x2]:
    """Two components Beta(1, b) and two Beta(a, 1), as published, by expectation-maximisation over all sites.

    Fitting each pair to the sites that round to its state would truncate the tails that the emissions must model.
    """
    ones = np.ones_like(SHAPE_GRID)
    low = BetaBinomials(ones, SHAPE_GRID, MAX_TRAINING_DEPTH).compute_log_terms(methylated, total)
    high = BetaBinomials(SHAPE_GRID, ones, MAX_TRAINING_DEPTH).compute_log_terms(methylated, total)
    tables = np.array([low, low, high, high])
    shape_indices = np.searchsorted(SHAPE_GRID, [*PUBLISHED.unmethylated[:, 2], *PUBLISHED.methylated[:, 1]])
    weights: F64 = np.full(4, 0.25)
    for _ in range(EM_ITERATIONS):
        responsibilities = weights[:, None] * np.exp(tables[np.arange(4), :, shape_indices])
        responsibilities *= site_counts / responsibilities.sum(axis=0)
        weights = responsibilities.sum(axis=1) + 1
        shape_indices = np.argmax(responsibilities[:, None] @ tables, axis=2)[:, 0]
    by_state = weights.reshape(2, 2)
    by_state = np.clip((by_state / by_state.sum(axis=1, keepdims=True)).round(4), 1e-4, 1)
    shapes, ones = SHAPE_GRID[shape_indices].reshape(2, 2).round(2), np.ones(2)
    return np.c_[by_state[0], ones, shapes[0]], np.c_[by_state[1], shapes[1], ones]
