"""The forward-backward algorithm with distance-dependent transitions, and beta-binomial emission probabilities."""

from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import F32, F64, I64, F32x2, F32x3, F64x2, F64x3, Floats, Ints, U8x3
from methcensus.core.jit import helper, kernel, summing_helper


class Chain(NamedTuple):
    """The last distance class marks the first site of a chain, and each of its rows is the initial distribution."""

    transitions: F32x3  # distance class × from × to
    emissions: F32x2  # count code × state, on any scale
    classes: I64  # the distance class of each site
    codes: I64  # the count code of each site
    link_likelihoods: F32x2  # site × odds ratio: a factor on the transition into the site. Empty without fragments
    odds_indices: U8x3  # distance class × from × to: the column of `link_likelihoods` for each transition
    min_weight: float  # paths through a state with a lower filtered probability are pruned


def compute_log_likelihoods(chain: Chain) -> F64:
    """For each site, given the previous sites. Their sum is the log likelihood of the chain."""
    return np.log(_compute_forward_weights(chain)[1])


def compute_posteriors(chain: Chain, count_transitions: bool = False) -> tuple[F32x2, F64x3]:
    """Sites × states, and with `count_transitions` the expected count of each transition."""
    weights, scales = _compute_forward_weights(chain)
    step_counts = np.zeros(chain.transitions.shape if count_transitions else (0, 0, 0), np.float32)
    _run_backward(chain, weights, scales, step_counts, np.ones((3, weights.shape[1]), np.float32))
    return weights, step_counts.astype(float)


def _compute_forward_weights(chain: Chain) -> tuple[F32x2, F64]:
    state_count = chain.emissions.shape[1]
    weights, scales = np.zeros((len(chain.codes), state_count), np.float32), np.empty(len(chain.codes))
    _run_forward(chain, weights, scales, np.empty(state_count, np.float32))
    return weights, scales


@summing_helper
def _sum_products(left: F32, right: F32) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@helper
def _fill_linked_row(chain: Chain, site: int, source: int, buffer: F32) -> None:
    """The transitions from `source` into `site`, multiplied by the likelihood of the site's link table."""
    row, indices = chain.transitions[chain.classes[site], source], chain.odds_indices[chain.classes[site], source]
    likelihoods = chain.link_likelihoods[site]
    for target in range(len(row)):
        buffer[target] = row[target] * likelihoods[indices[target]]


@kernel
def _run_forward(chain: Chain, weights: F32x2, scales: F64, buffer: F32) -> None:
    state_count = weights.shape[1]
    for site in range(len(weights)):
        current, emission = weights[site], chain.emissions[chain.codes[site]]
        for source in range(state_count):
            weight = weights[site - 1, source] if site else np.float32(source == 0)
            if weight > chain.min_weight:
                row = chain.transitions[chain.classes[site], source]
                if len(chain.link_likelihoods):
                    _fill_linked_row(chain, site, source, buffer)
                    row = buffer
                for target in range(state_count):
                    current[target] += weight * row[target]
        scales[site] = _sum_products(current, emission)
        scale = np.float32(1 / scales[site])
        for target in range(state_count):
            current[target] *= emission[target] * scale


@kernel
def _run_backward(chain: Chain, weights: F32x2, scales: F64, step_counts: F32x3, buffers: F32x2) -> None:
    """Converts the forward `weights` to posteriors in place. `buffers` must be filled with ones."""
    state_count, beta, emitted = weights.shape[1], buffers[0], buffers[1]
    for site in range(len(weights) - 1, -1, -1):
        current, emission, scale = weights[site], chain.emissions[chain.codes[site]], np.float32(1 / scales[site])
        correction = np.float32(1) / _sum_products(
            current, beta
        )  # 1, except for rounding errors, which would accumulate
        for target in range(state_count):
            beta[target] *= correction
            emitted[target] = beta[target] * emission[target] * scale
            current[target] *= beta[target]
        for source in range(state_count):
            weight = weights[site - 1, source] if site else np.float32(source == 0)
            beta[source] = 0
            if weight > chain.min_weight:
                row = chain.transitions[chain.classes[site], source]
                if len(chain.link_likelihoods):
                    _fill_linked_row(chain, site, source, buffers[2])
                    row = buffers[2]
                beta[source] = _sum_products(row, emitted)
                if len(step_counts):
                    counts = step_counts[chain.classes[site], source]
                    for target in range(state_count):
                        counts[target] += weight * row[target] * emitted[target]


def _compute_log_rising(start: Floats, max_depth: int) -> F64x2:
    """Row i is the log rising factorial, log(start · (start + 1) ⋯ (start + i − 1))."""
    return np.concatenate([np.zeros((1, len(start))), np.log(start + np.arange(max_depth)[:, None]).cumsum(axis=0)])


class BetaBinomials:
    """One distribution for each pair of `alphas` and `betas`, for depths up to `max_depth`."""

    def __init__(self, alphas: Floats, betas: Floats, max_depth: int) -> None:
        self._alpha, self._beta = _compute_log_rising(alphas, max_depth), _compute_log_rising(betas, max_depth)
        self._sum = _compute_log_rising(alphas + betas, max_depth)

    def compute_log_terms(self, methylated: Ints, total: Ints | int) -> F64x2:
        """Counts × distributions: the log probability of one ordering of the calls."""
        return self._alpha[methylated] + self._beta[total - methylated] - self._sum[total]


def compute_log_factorials(max_depth: int) -> F64:
    return _compute_log_rising(np.ones(1), max_depth)[:, 0]
