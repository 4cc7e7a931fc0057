"""Weighted and constrained least squares for many samples at once, from their normal equations."""

from functools import cached_property

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints

MAX_PRODUCT_TABLE_SIZE = 1 << 23  # entries, 64 MB
MAX_FULL_EXCHANGES = 3  # without progress, before falling back to one variable at a time
MAX_STEPS = 2000
NEGATIVE_PLACEHOLDER = 1e-8  # what De Ridder 2024 reports for a negative slope


class Design:
    """A design matrix that many fits have in common."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.ascontiguousarray(matrix)  # markers × columns
        self.transposed = np.ascontiguousarray(matrix.T)
        self.gram = self.transposed @ self.matrix

    @cached_property
    def with_intercept(self) -> Design:
        return Design(np.column_stack([np.ones(len(self.matrix)), self.matrix]))

    @cached_property
    def _products(self) -> tuple[Floats, Ints]:
        """The product of each pair of columns, with which the Gram matrices of all samples are one matrix product."""
        first, second = np.triu_indices(len(self.gram))
        pair_indices = np.empty(self.gram.shape, dtype=np.intp)
        pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
        products = np.empty((len(first), len(self.matrix)))
        for column, start in enumerate(np.diag(pair_indices)):
            remaining = self.transposed[column:]
            np.multiply(remaining[0], remaining, out=products[start : start + len(remaining)])
        return products.T, pair_indices

    def _compute_one_gram(self, weights: Floats) -> Floats:
        """Markers without weight are skipped, and BLAS computes one triangle of a matrix times its own transpose."""
        scaled = self.matrix.take(rows := np.flatnonzero(weights), axis=0)
        if (roots := np.sqrt(weights[rows, None])).size and not roots.min() == roots.max() == 1:
            scaled *= roots
        return scaled.T @ scaled

    def _uses_products(self, weights: Floats) -> bool:
        has_few_rows = 4 * len(weights) < len(self.gram)  # too few to amortise reading `_products`
        return not has_few_rows and self.matrix.size * len(self.gram) <= 2 * MAX_PRODUCT_TABLE_SIZE

    def update_grams(self, grams: Floats, previous: Bools, selected: Bools) -> Floats:
        """X'X over the markers of each row of `selected`, from `grams` over those of `previous`. Few may differ."""
        if self._uses_products(weights := selected.astype(float)):
            return self.compute_weighted_gram(weights)
        added, removed = (
            self.compute_weighted_gram(1.0 * (a & ~b)) for a, b in ((selected, previous), (previous, selected))
        )
        return grams + added - removed

    def compute_weighted_gram(self, weights: Floats) -> Floats:
        """X'WX for each row of `weights`, which are not negative."""
        if not self._uses_products(weights):
            return np.array([self._compute_one_gram(row) for row in weights]).reshape(-1, *self.gram.shape)
        products, pair_indices = self._products
        return (weights @ products).take(pair_indices, axis=1)

    def build_equations(self, weights: Floats, targets: Floats, grams: Floats | None = None) -> tuple[Floats, Floats]:
        """The normal equations, with a tiny ridge: a column may be 0 at all markers that have weight."""
        gram = self.compute_weighted_gram(weights) if grams is None else grams.copy()
        diagonal = np.einsum("skk->sk", gram)
        diagonal += 1e-14 * diagonal.max(axis=1, keepdims=True) + 1e-300
        return gram, (weights * targets) @ self.matrix

    def fit_weighted(self, weights: Floats, targets: Floats) -> Floats:
        return solve_systems(*self.build_equations(weights, targets))

    def predict(self, coefficients: Floats) -> Floats:
        return coefficients @ self.transposed


def solve_systems(gram: Floats, moments: Floats) -> Floats:
    """Solve one linear system for each row of `moments`."""
    return np.linalg.solve(gram, moments[..., None])[..., 0]


def solve_nonnegative(gram: Floats, moments: Floats, upper: float = np.inf) -> Floats:
    """Minimise b'Gb/2 - m'b over 0 <= b <= upper, exactly, for each sample.

    Block principal pivoting (Júdice and Pires 1994): solve for the free variables, and exchange every variable that
    violates the optimality conditions between the free and fixed sets. NaN marks a sample that did not converge.
    """
    sample_count, size = moments.shape
    solution, active = np.full((sample_count, size), np.nan), np.arange(sample_count)
    free, identity = np.ones((sample_count, size), dtype=bool), np.eye(size)
    fixed = np.zeros((sample_count, size))  # the bound of each variable that is not free
    min_violations, retries = np.full(sample_count, size + 1), np.zeros(sample_count, dtype=int)
    for _ in range(MAX_STEPS):
        targets = np.where(free, moments if upper == np.inf else moments - np.vecdot(gram, fixed[:, None, :]), fixed)
        trial = solve_systems(np.where(free[:, :, None] & free[:, None, :], gram, identity), targets)
        gradient = np.vecdot(gram, trial[:, None, :]) - moments
        slack = 1e-12 * np.abs(moments).max(axis=1, keepdims=True)
        violates = np.where(free, (trial < 0) | (trial > upper), np.where(fixed > 0, gradient, -gradient) > slack)
        violation_counts = violates.sum(axis=1)
        converged = violation_counts == 0
        solution[active[converged]] = trial[converged] + 0.0  # no negative zeros
        if converged.all():
            break
        retries = np.where(violation_counts < min_violations, 0, retries + 1)
        min_violations = np.minimum(min_violations, violation_counts)
        violates &= (retries <= MAX_FULL_EXCHANGES)[:, None] | (violates.cumsum(axis=1) == 1)
        fixed = np.where(violates, np.where(free & (trial > upper), upper, 0), fixed)
        state = active, gram, moments, free ^ violates, fixed, min_violations, retries
        active, gram, moments, free, fixed, min_violations, retries = (array[~converged] for array in state)
    return solution


def solve_simplex(gram: Floats, moments: Floats) -> Floats:
    """As `solve_nonnegative`, over b >= 0 with sum 1.

    On the simplex the objective is a homogeneous quadratic b'Hb plus a constant. Its minimiser is the direction of
    the non-negative u that minimises u'Hu/2 - sum(u), once a multiple of 11' has made H positive definite.
    """
    shift = np.vecdot(moments, solve_systems(gram, moments)) + np.trace(gram, axis1=1, axis2=2) / moments.shape[1]
    homogeneous = gram - moments[:, :, None] - moments[:, None, :] + shift[:, None, None]
    return normalise_fractions(solve_nonnegative(homogeneous, np.ones_like(moments)))


def solve_within_simplex(gram: Floats, moments: Floats) -> Floats:
    """As `solve_nonnegative`, over b >= 0 with a sum of at most 1."""
    solution = solve_nonnegative(gram, moments)
    exceeds = solution.sum(axis=1) > 1  # the problem is convex, so a violated constraint holds with equality
    solution[exceeds] = solve_simplex(gram[exceeds], moments[exceeds])
    return solution


def normalise_fractions(coefficients: Floats, fill: float = np.nan) -> Floats:
    """Negative coefficients set to 0 and the rest scaled to sum 1. `fill` where none is positive."""
    positive = np.maximum(coefficients, 0)
    total = positive.sum(axis=-1, keepdims=True)
    return np.divide(positive, total, out=np.full_like(positive, fill), where=total > 0)


def compute_prefix_medians(values: Floats, counts: Ints) -> Floats:
    """The median of the smallest `counts` values of each row. It reorders `values`."""
    if (count := int(counts.min())) < max(int(counts.max()), 2):
        values.sort(axis=1)
        return get_prefix_medians(values, counts)
    values.partition(middle := count // 2, axis=1)  # several times faster than a sort
    return (values[:, : middle + count % 2].max(axis=1) + values[:, middle]) / 2


def get_prefix_medians(ordered: Floats, counts: Ints) -> Floats:
    """The median of the first `counts` values of each sorted row."""
    rows = np.arange(len(ordered))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
