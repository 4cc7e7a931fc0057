"""What the models for arrays and for counts have in common: their result, and the solution of their equations."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.deconvolution.solvers import normalise_fractions, solve_nonnegative

BORDER_DIAGONAL = 1e200  # keeps a bordered matrix positive definite, and does not affect its factor's first columns


@dataclass(frozen=True)
class Fit:
    """The first axis is the sample. A statistic that the data do not give is NaN."""

    fractions: Floats  # × cell types; they sum to 1
    # × cell types and then groups × 3: an estimate's variance as a polynomial in the true fraction, constant first
    variance: Floats
    unconstrained: Floats  # × cell types: the fractions if they may be negative, whose sums have no truncation bias
    is_estimable: Bools  # × cell types
    offset: Floats  # the sample's level where the reference's is 0
    gain: Floats  # the sample's range divided by the reference's
    range_error: Floats  # the standard error of either end of the range
    residuals: Floats  # × 2: their root mean square, and σ, which ignores outliers; for a gain of 1, and arrays only
    consensus: Floats  # the fraction of the consensus profile, when that is offered as a further cell type
    consensus_error: Floats
    expansion: (
        Floats  # that fraction if the gain is 1, for a sample whose gain is higher and is known only from markers
    )
    signal: Floats  # × 2: a high quantile, and the mean above it, of the foreign signal at agreeing markers

    @staticmethod
    def concatenate(parts: list[Fit]) -> Fit:
        return Fit(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Fit)))

    def take_rows(self, rows: Ints) -> Fit:
        return Fit(*(getattr(self, field.name)[rows] for field in fields(Fit)))


@dataclass(frozen=True)
class ReducedEquations:
    """The normal equations of the cell types, after the free terms were eliminated. The first axis is the sample."""

    gram: Floats
    moments: Floats
    factor: Floats  # Cholesky's, of the free terms, followed by the rows of the cell types and of the moments

    def solve_free(self, slopes: Floats) -> Floats:
        """The free terms, if the first cell types have `slopes` and any others 0."""
        count = self.factor.shape[2]
        free = self.factor[:, -1] - np.vecmat(slopes, self.factor[:, count : count + slopes.shape[1]])
        for row in reversed(range(count)):  # numpy has no triangular solver
            free[:, row] /= self.factor[:, row, row]
            free[:, :row] -= free[:, row, None] * self.factor[:, row, :row]
        return free


def eliminate_free_terms(gram: Floats, moments: Floats, type_count: int) -> ReducedEquations:
    """The first `type_count` coefficients are cell types. The others are free, and must be identifiable."""
    count, size = gram.shape[1] - type_count, gram.shape[1] + 1
    bordered = np.zeros((len(gram), size, size))  # only its lower triangle is read
    bordered[:, :count, :count], bordered[:, -1, :count] = gram[:, type_count:, type_count:], moments[:, type_count:]
    bordered[:, count:-1, :count] = gram[:, :type_count, type_count:]
    np.einsum("skk->sk", bordered)[:, count:] = BORDER_DIAGONAL
    factor = np.linalg.cholesky(bordered)[:, :, :count]
    reduction = factor[:, count:-1] @ factor[:, count:].mT
    reduced_gram = gram[:, :type_count, :type_count] - reduction[..., :-1]
    return ReducedEquations(reduced_gram, moments[:, :type_count] - reduction[..., -1], factor)


class Solution:
    """Equations solved with non-negative slopes for the first `type_count` cell types, or for all."""

    def __init__(self, equations: ReducedEquations, type_count: int | None = None) -> None:
        self._equations, self.moments = equations, equations.moments[:, :type_count]
        self.gram = equations.gram[:, :type_count, :type_count].copy()
        diagonal = np.einsum("skk->sk", self.gram)
        diagonal += 1e-10 * np.abs(diagonal).max(axis=1, keepdims=True) + 1e-300  # collinear types stay solvable
        self.slopes = np.nan_to_num(solve_nonnegative(self.gram, self.moments))
        self.gain = np.maximum(self.slopes.sum(axis=1), 1e-9)
        self.fractions = normalise_fractions(self.slopes, fill=1 / self.slopes.shape[1])

    @cached_property
    def free(self) -> Floats:
        return self._equations.solve_free(self.slopes)

    def compute_jacobian(self) -> Floats:
        """Of the fractions with respect to the slopes."""
        return (np.eye(self.slopes.shape[1]) - self.fractions[:, :, None]) / self.gain[:, None, None]

    @cached_property
    def _sensitivities(self) -> Floats:
        """The derivatives of the fractions with respect to the moments, without the constraints."""
        return np.linalg.solve(self.gram, self.compute_jacobian().mT).mT

    def compute_variances(self, contrasts: Floats) -> Floats:
        """Of each row of `contrasts` times the fractions, for weights that are inverse variances."""
        return np.abs(np.vecdot(contrasts @ self.compute_jacobian(), contrasts @ self._sensitivities))

    def compute_unconstrained(self) -> Floats:
        """The fractions without their lower bound, to first order."""
        return self.fractions + np.matvec(self._sensitivities, self.moments)


def make_contrasts(membership: Bools) -> Floats:
    """A row for each cell type, and then those of `membership`."""
    return np.vstack([np.eye(membership.shape[1]), membership])


def make_variance_polynomial(constant: Floats, binomial: Floats) -> Floats:
    """The coefficients of `constant` + `binomial` × f(1 - f)."""
    return np.stack(np.broadcast_arrays(constant, binomial, -binomial), axis=-1)
