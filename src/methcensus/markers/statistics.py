"""Per-type moments and t-tests at candidate markers, and the conditioning of a finished reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64, Bools, Floats, Ints
from methcensus.core.errors import format_names
from methcensus.core.matrix import Matrix
from methcensus.core.parallel import split_range
from methcensus.core.statistics import compute_two_sided_p

BLOCK_VALUES = 1 << 16  # a block of this size fits in the CPU cache
MIN_VARIANCE = 1e-16  # keeps the statistics of identical replicates finite
ASSUMED_READS = 200  # per region, for the standard errors of fractions
MIN_EIGENVALUE = 1e-9
MAX_STANDARD_ERROR = 0.1  # of a type's fraction; a larger one raises a warning


@dataclass(frozen=True)
class Moments:
    """Arrays of cell types × markers. `mean` is NaN where a type has no value. In methods, `k` is a type's index."""

    n: Floats  # non-missing values
    mean: Floats
    squares: Floats  # sum of squared deviations from the mean

    @staticmethod
    def from_values(values: Floats, type_indices: Ints, n_types: int) -> Moments:
        """`values` is markers × samples with NaN where missing, and `type_indices` has each sample's type."""
        membership = (np.arange(n_types)[:, None] == type_indices).astype(float)
        n = np.empty((n_types, len(values)), np.float32)
        mean, squares = np.empty((2, n_types, len(values)))
        for rows in split_range(len(values), max(64, BLOCK_VALUES // len(type_indices))):
            block = np.array(values[rows].T, dtype=float)
            missing = np.isnan(block)
            block[missing] = 0
            n[:, rows] = membership @ ~missing if missing.any() else membership.sum(axis=1, keepdims=True)
            mean[:, rows] = membership @ block / np.maximum(n[:, rows], 1)
            block -= mean[type_indices, rows]
            block[missing] = 0
            squares[:, rows] = membership @ np.square(block, out=block)
        mean[n == 0] = np.nan
        return Moments(n, mean, squares)

    @staticmethod
    def concatenate(parts: Sequence[Moments]) -> Moments:
        columns = zip(*((part.n, part.mean, part.squares) for part in parts), strict=True)
        return Moments(*(np.concatenate(column, axis=1) for column in columns))

    def select_markers(self, markers: Ints | Bools | slice) -> Moments:
        return Moments(self.n[:, markers], self.mean[:, markers], self.squares[:, markers])

    @cached_property
    def is_complete(self) -> Bools:
        """Whether every type has a value at the marker, which a reference requires."""
        return self.n.min(axis=0) > 0

    @cached_property
    def n_total(self) -> Floats:
        return self.n.sum(axis=0, dtype=float)

    @cached_property
    def grand_mean(self) -> Floats:
        return np.einsum("km,km->m", self.n, self.mean) / self.n_total

    @cached_property
    def squares_within(self) -> Floats:
        return self.squares.sum(axis=0)

    @cached_property
    def squares_between(self) -> Floats:
        return sum(n * (mean - self.grand_mean) ** 2 for n, mean in zip(self.n, self.mean, strict=True))  # type: ignore[return-value]

    @cached_property
    def pooled_dof(self) -> Floats:
        return self.n_total - len(self.n)

    @cached_property
    def pooled_variance(self) -> Floats:
        """NaN where no type has two values."""
        return np.maximum(self.squares_within, MIN_VARIANCE) / np.where(self.pooled_dof > 0, self.pooled_dof, np.nan)

    def estimate_variance_of_mean(self, k: int) -> tuple[Floats, Floats]:
        """Return the variance and its degrees of freedom. A type with one value uses the pooled variance."""
        n = self.n[k].astype(float)
        variance = np.maximum(self.squares[k], MIN_VARIANCE) / np.maximum(n * (n - 1), 1)
        return np.where(n > 1, variance, self.pooled_variance), np.where(n > 1, n - 1, self.pooled_dof)

    def compute_difference(self, k: int) -> Floats:
        """Type k's mean minus the mean of all other samples."""
        return (self.mean[k] - self.grand_mean) * self.n_total / np.maximum(self.n_total - self.n[k], 1)

    def compute_margin(self, k: int) -> Floats:
        """The distance from type k's mean to the nearest mean of another type."""
        return np.abs(np.delete(self.mean, k, axis=0) - self.mean[k]).min(axis=0)

    def _compute_effective_size(self, k: int) -> Floats:
        return self.n[k] * (self.n_total - self.n[k]) / np.maximum(self.n_total, 1)

    def _compute_rest_squares(self, k: int) -> Floats:
        explained = self._compute_effective_size(k) * self.compute_difference(k) ** 2
        return np.maximum(self.squares_within + self.squares_between - self.squares[k] - explained, MIN_VARIANCE)

    def compute_welch_t(self, k: int) -> Floats:
        """Test type k against all other samples."""
        n_rest = self.n_total - self.n[k]
        rest_variance = self._compute_rest_squares(k) / np.maximum(n_rest * (n_rest - 1), 1)
        return self.compute_difference(k) / np.sqrt(self.estimate_variance_of_mean(k)[0] + rest_variance)

    def compute_pooled_t(self, k: int) -> Floats:
        """Test type k against all other samples, with `n_total - 2` degrees of freedom."""
        variance = (self.squares[k] + self._compute_rest_squares(k)) / np.maximum(self.n_total - 2, 1)
        return self.compute_difference(k) * np.sqrt(self._compute_effective_size(k) / variance)

    def compute_max_welch_p(self, k: int) -> Floats:
        """The largest p-value among the tests of type k against each other type."""
        variance, dof = self.estimate_variance_of_mean(k)
        max_p = np.zeros(self.n.shape[1])
        for other in set(range(len(self.n))) - {k}:
            other_variance, other_dof = self.estimate_variance_of_mean(other)
            welch_dof = (variance + other_variance) ** 2 / (variance**2 / dof + other_variance**2 / other_dof)
            t = (self.mean[k] - self.mean[other]) / np.sqrt(variance + other_variance)
            np.maximum(max_p, compute_two_sided_p(t, welch_dof), out=max_p)
        return max_p

    def compute_min_welch_t(self) -> Floats:
        """Each type's smallest |t| against any other type. This is a fast prefilter, as it computes no p-value."""
        min_squared_t = np.full(self.n.shape, np.inf)
        for columns in split_range(self.n.shape[1], BLOCK_VALUES // len(self.n)):
            block, minima = self.select_markers(columns), min_squared_t[:, columns]
            variances = np.array([block.estimate_variance_of_mean(k)[0] for k in range(len(self.n))])
            for k in range(1, len(self.n)):
                squared_t = (block.mean[:k] - block.mean[k]) ** 2 / (variances[:k] + variances[k])
                np.minimum(minima[:k], squared_t, out=minima[:k])
                np.minimum(minima[k], squared_t.min(axis=0), out=minima[k])
        return np.sqrt(min_squared_t, out=min_squared_t)


def select_top_rows(scores: Floats, count: int, mask: Bools | None = None) -> I64:
    """The `count` rows in `mask` with the highest scores, in descending order. The earlier row wins a tie."""
    rows = np.flatnonzero(~np.isnan(scores) if mask is None else mask)
    if 0 < count < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def assess_conditioning(levels: Matrix) -> tuple[dict[str, Any], list[str]]:
    """Return QC values and warnings on how well `levels` separates the cell types.

    Fractions sum to 1, so only the deviations from each marker's mean separate types. The standard errors are those
    of least squares when every marker has the maximum binomial variance and the reference is exact.
    """
    present, n_types = ~np.isnan(levels.values), len(levels.columns)
    means = np.nansum(levels.values, axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    contrasts = np.linalg.eigh(np.eye(n_types) - 1 / n_types)[1][:, 1:]
    design = np.where(present, levels.values - means, 0) @ contrasts
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    eigenvalues = np.maximum(eigenvalues, MIN_EIGENVALUE)
    errors = np.minimum(np.sqrt((contrasts @ eigenvectors) ** 2 @ (0.25 / ASSUMED_READS / eigenvalues)), 1)
    qc = {
        "condition_number": round(float(np.sqrt(eigenvalues[-1] / eigenvalues[0])), 2),
        "standard_errors": dict(zip(levels.columns, errors.round(5).tolist(), strict=True)),
        "reads_assumed": ASSUMED_READS,
    }
    collinear = [name for name, error in zip(levels.columns, errors, strict=True) if error > MAX_STANDARD_ERROR]
    warning = "cannot be distinguished from mixtures of other types. Merge related types, or add depth or samples."
    return qc, [f"{format_names(collinear)} {warning}"] if collinear else []
