"""Posterior unmethylated level of each element in each pure sample, given sampling noise and labelling efficiency.

An element has a base level: its proportion of unmethylated molecules. A source's level equals the base level, drifts
from it, or is independent of it. An unmethylated element with n sites has a label with probability
1 - (1 - efficiency)^n. The distribution of levels, the probabilities of the three cases, the distribution of n and the
efficiencies are all fitted to the counts (empirical Bayes), which shrinks differences that noise or labelling explains.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.parallel import split_range

SITE_CLASSES = np.array([1, 2, 4, 30])
DRIFT_SD = 0.15  # standard deviation of arcsin √level
MIN_GRID_SIZE, MAX_GRID_SIZE = 20, 64
MAX_FITTED_ELEMENTS = 12_000  # enough for the prior's few parameters
BLOCK_SIZE = 500
MAX_ITERATIONS = 60
TOLERANCE = 0.05  # gain in log likelihood
PSEUDOCOUNT = 0.02
EFFICIENCY_GRID = np.linspace(0.2, 0.995, 160)


@dataclass(frozen=True)
class LevelPosterior:
    """Posterior moments of the unmethylated levels. The sum over the site classes is the marginal moment."""

    means: Floats  # elements × classes × sources
    products: Floats  # elements × classes × sources × sources
    efficiencies: Floats  # of the sources' runs; their ratios are much better determined than their values
    differing_proportion: float  # expected proportion of elements in which some source's level is independent


class _LevelPrior(NamedTuple):
    levels: Floats  # probability of each grid point
    has_base: Floats  # probabilities that an element has a base level, and that all its sources are independent
    deviations: Floats  # sources × (equal, drifted, independent)
    classes: Floats  # strata × site classes
    efficiencies: Floats  # sources × (labelled, missed)


def compute_label_probabilities(efficiencies: Floats) -> Floats:
    """The probability of a label in an unmethylated element of each site class."""
    return 1 - (1 - efficiencies[..., None]) ** SITE_CLASSES


def fit_levels(unmethylated: Ints, totals: Ints, strata: Ints) -> LevelPosterior:
    """Counts are sources × elements. Elements of one stratum have the same prior over site classes."""
    source_count, element_count = totals.shape
    model = _LevelModel(unmethylated, totals, strata)
    prior = _LevelPrior(
        np.full(len(model.grid), 1 / len(model.grid)),
        np.array([0.97, 0.03]),
        np.tile([0.94, 0.02, 0.04], (source_count, 1)),
        np.full((strata.max() + 1, len(SITE_CLASSES)), 1 / len(SITE_CLASSES)),
        np.tile([0.75, 0.25], (source_count, 1)),
    )
    covered = np.flatnonzero(totals.all(axis=0))
    fitted = covered[:: -(-len(covered) // MAX_FITTED_ELEMENTS)]
    # EM with adaptive over-relaxation (Salakhutdinov and Roweis 2003).
    best_prior, best_likelihood, step_size = prior, -np.inf, 1.0
    for _ in range(MAX_ITERATIONS):
        likelihood, updated = model.update_prior(prior, fitted)
        if likelihood < best_likelihood and step_size > 1:
            prior, step_size = best_prior, 1.0
            continue
        if likelihood - best_likelihood < TOLERANCE and step_size > 2:
            break
        best_likelihood, best_prior, step_size = likelihood, updated, step_size * 1.6
        relaxed = (old * (new / old).clip(0.1, 10) ** step_size + 1e-7 for old, new in zip(prior, updated, strict=True))
        prior = _LevelPrior(*map(_normalise_rows, relaxed))
    parts = (model.compute_moments(best_prior, rows) for rows in split_range(element_count, BLOCK_SIZE))
    means, products = map(np.concatenate, zip(*parts, strict=True))
    differing_proportion = 1 - best_prior.has_base[0] * np.prod(1 - best_prior.deviations[:, 2])
    return LevelPosterior(means, products, best_prior.efficiencies[:, 0], float(differing_proportion))


def _normalise_rows(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


class _LevelModel:
    def __init__(self, unmethylated: Ints, totals: Ints, strata: Ints) -> None:
        self._counts, self._strata = np.stack([unmethylated, totals - unmethylated], axis=-1).astype(float), strata
        # The arcsine scale stabilises binomial variance. The grid spacing is about one standard deviation.
        size = int(np.clip(3 * np.sqrt(np.median(totals[totals > 0])), MIN_GRID_SIZE, MAX_GRID_SIZE))
        angles = (np.arange(size) + 0.5) * np.pi / 2 / size
        self.grid = np.sin(angles) ** 2
        self._drift = _normalise_rows(np.exp(-0.5 * ((angles[:, None] - angles) / DRIFT_SD) ** 2))

    def _compute_log_probabilities(self, efficiencies: Floats) -> Floats:
        """Efficiencies × (label, none) × (site class and level)."""
        probabilities = compute_label_probabilities(efficiencies)[:, :, None] * self.grid
        probabilities = probabilities.reshape(len(efficiencies), -1)
        return np.stack([np.log(probabilities), np.log1p(-probabilities)], axis=1)

    def _compute_transitions(self, prior: _LevelPrior) -> Floats:
        """Sources × deviations × base levels × levels. The last base index stands for no base level."""
        size = len(self.grid)
        transitions = np.zeros((len(prior.deviations), 3, size + 1, size))
        cases = np.array([np.eye(size), self._drift, np.tile(prior.levels, (size, 1))])
        transitions[:, :, :size] = prior.deviations[:, :, None, None] * cases
        transitions[:, 2, size] = prior.levels
        return transitions

    def _compute_posterior(self, prior: _LevelPrior, transitions: Floats, rows: Ints | slice) -> tuple[Floats, ...]:
        """By element and class: the likelihoods of levels and base levels, the base's posterior, the log evidence."""
        emissions = self._counts[:, rows] @ self._compute_log_probabilities(prior.efficiencies[:, 0])
        maxima = emissions.max(axis=2, keepdims=True)
        emissions -= maxima
        np.exp(emissions.clip(min=-50, out=emissions), out=emissions)
        emissions = emissions.reshape(len(emissions), -1, len(self.grid))
        base_likelihoods = emissions @ np.ascontiguousarray(transitions.transpose(0, 2, 1))
        joint = base_likelihoods.prod(axis=0) * np.append(prior.has_base[0] * prior.levels, prior.has_base[1])
        joint = joint.reshape(-1, len(SITE_CLASSES), joint.shape[1]) * prior.classes[self._strata[rows], :, None]
        evidence = joint.sum(axis=(1, 2), keepdims=True)
        return emissions, base_likelihoods, joint / evidence, np.log(evidence).sum() + maxima.sum()

    def update_prior(self, prior: _LevelPrior, elements: Ints) -> tuple[float, _LevelPrior]:
        """Returns the log likelihood of `prior`, and the prior after one EM iteration."""
        case_transitions = self._compute_transitions(prior)
        transitions, likelihood = case_transitions.sum(axis=1), 0.0
        weights, bases = np.zeros_like(transitions), np.zeros(transitions.shape[1])
        classes = np.ones_like(prior.classes)
        outcomes = np.zeros((len(transitions), 2, len(SITE_CLASSES) * len(self.grid)))
        for block in split_range(len(elements), BLOCK_SIZE):
            rows = elements[block]
            emissions, base_likelihoods, posterior, block_likelihood = self._compute_posterior(prior, transitions, rows)
            messages = posterior.reshape(base_likelihoods.shape[1:]) / base_likelihoods
            likelihood += float(block_likelihood)
            bases += posterior.sum(axis=(0, 1))
            np.add.at(classes, self._strata[rows], posterior.sum(axis=2))
            weights += messages.transpose(0, 2, 1) @ emissions
            emissions *= messages @ transitions
            outcomes += self._counts[:, rows].transpose(0, 2, 1) @ emissions.reshape(len(emissions), len(rows), -1)
        transition_counts = case_transitions * weights[:, None]
        log_probabilities = self._compute_log_probabilities(EFFICIENCY_GRID).reshape(len(EFFICIENCY_GRID), -1)
        log_fits = outcomes.reshape(len(transitions), -1) @ log_probabilities.T
        efficiencies = _normalise_rows(np.exp((log_fits - log_fits.max(axis=1, keepdims=True)) / 30)) @ EFFICIENCY_GRID
        return likelihood, _LevelPrior(
            _normalise_rows(bases[:-1] + transition_counts[:, 2].sum(axis=(0, 1)) + 1),
            _normalise_rows(np.array([bases[:-1].sum(), bases[-1]]) + PSEUDOCOUNT),
            _normalise_rows(transition_counts[:, :, :-1].sum(axis=(2, 3)) + PSEUDOCOUNT),
            _normalise_rows(classes),
            np.column_stack([efficiencies, 1 - efficiencies]),
        )

    def compute_moments(self, prior: _LevelPrior, rows: slice) -> tuple[Floats, Floats]:
        transitions = self._compute_transitions(prior).sum(axis=1)
        emissions, base_likelihoods, posterior, _ = self._compute_posterior(prior, transitions, rows)
        moments = (emissions @ (transitions * self.grid**power).transpose(0, 2, 1) for power in (1, 2))
        first, second = ((moment / base_likelihoods).reshape(-1, *posterior.shape) for moment in moments)
        weighted, sources = (first * posterior).transpose(1, 2, 0, 3), np.arange(len(emissions))
        products = weighted @ first.transpose(1, 2, 3, 0)  # given the base, sources are independent
        products[:, :, sources, sources] = (second * posterior).sum(axis=3).transpose(1, 2, 0)
        return weighted.sum(axis=3), products
