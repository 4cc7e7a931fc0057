"""Least squares for many responses that share a design, with missing values and a random intercept for each subject.

The errors have the covariance σ²V, where V = I + γZZ', Z has a column for each subject, and γ is the variance ratio.
P = V⁻¹ − V⁻¹X(X'V⁻¹X)⁻¹X'V⁻¹ maps a response to its weighted residuals. Without subjects it is I minus the hat matrix.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from methcensus.association.design_matrix import RANK_TOLERANCE, scale_columns
from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.errors import InputError, format_names
from methcensus.core.parallel import split_range

MIN_EIGENVALUE = 1e-10  # of the Gram matrix of orthonormal columns, after weighting or the removal of samples
MIN_UNCANCELLED_RATIO = 1e-5  # of a difference of sums of squares to the sums, so that it keeps 11 digits
RIDGE = 1e-11  # makes P's block of missing samples invertible when those samples alone determine a coefficient
MAX_VARIANCE_INFLATION = 1e7  # a term whose variance grows more through missing values is not estimable
MIN_RESIDUAL_SUM = 1e-20  # a response with a smaller sum of squares is fitted exactly, and has no test
MIN_RESIDUAL_WEIGHT = 1e-7  # a sample with a smaller diagonal of P has a coefficient of its own
MAX_DOWNDATED_SAMPLES = 64  # with more missing samples than this and than columns, a refit is faster than a downdate
MAX_CACHED_SAMPLES = 4096  # P is kept up to this size, which is 134 MB
DOWNDATE_CELLS = 1 << 19  # of each temporary array
COARSE_STEP, MAX_RATIO_PARAMETER = 1 / 8, 63 / 64  # the search is over u, where γ = (u / (1 − u))²

type Rows = Ints | slice


@dataclass(frozen=True)
class Fit:
    """Each array is responses × terms. A term that cannot be tested is NaN in `effects`."""

    effects: Floats
    unscaled_variances: Floats  # of the effects, for σ² = 1
    residual_variances: Floats
    degrees_of_freedom: Floats
    jackknife_variances: Floats  # of the effects; 0 unless requested
    deviances: Floats  # −2 × the restricted log-likelihood, up to a constant that does not depend on γ

    @classmethod
    def allocate(cls, response_count: int, term_count: int) -> Self:
        return cls(*np.full((len(fields(cls)), response_count, term_count), np.nan))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def set_rows(self, rows: Rows, part: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(part, field.name)

    @property
    def standard_errors(self) -> Floats:
        """The larger of the model's and the jackknife's."""
        return np.sqrt(np.maximum(self.unscaled_variances * self.residual_variances, self.jackknife_variances))


class LinearModel:
    """Tests the columns of `tested`, adjusted for `nuisance`, whose columns may be redundant.

    With `subjects`, each response gets its own variance ratio by restricted maximum likelihood, to `resolution` in u,
    and Satterthwaite's degrees of freedom.
    """

    def __init__(
        self,
        tested: Floats,
        names: Sequence[str],
        nuisance: Mapping[str, Floats],
        subjects: Ints | None,
        resolution: float = 1 / 64,
    ) -> None:
        nuisance_basis = _find_basis(np.hstack([*nuisance.values()]))
        if len(tested) <= (column_count := nuisance_basis.shape[1] + len(names)):
            raise InputError(
                f"{len(tested):,} samples are too few for a model of {column_count:,} terms. Use fewer --covariates."
            )
        residuals = tested - nuisance_basis @ (nuisance_basis.T @ tested)
        tested_basis, triangle = np.linalg.qr(residuals)
        is_aliased = np.abs(triangle.diagonal()) <= RANK_TOLERANCE * np.linalg.norm(tested, axis=0)
        if is_aliased.any():
            raise _make_collinearity_error(tested, names, nuisance, int(is_aliased.argmax()))
        self._basis, self._subjects, self._resolution = np.hstack([nuisance_basis, tested_basis]), subjects, resolution
        self._contrasts = np.vstack([np.zeros((nuisance_basis.shape[1], len(names))), np.linalg.inv(triangle).T])
        self._solvers: dict[float, Solver] = {}

    @property
    def weight_kurtosis(self) -> float:
        """How unevenly the samples determine a term, at most: 1 for two equal groups, 3 for a normal trait."""
        squares = np.square(self._basis @ self._contrasts)
        return float((np.square(squares).mean(axis=0) / squares.mean(axis=0) ** 2).max())

    def fit_responses(self, responses: Floats, jackknife: bool = False) -> Fit:
        """`responses` is responses × samples. Each is fitted on the samples that are not NaN."""
        if self._subjects is None:
            return self._get_solver(0.0).fit_responses(responses, jackknife)
        fit, is_complete = Fit.allocate(len(responses), self._contrasts.shape[1]), ~np.isnan(responses.sum(axis=1))
        complete, incomplete = responses[is_complete], responses[~is_complete]
        residuals = complete - (complete @ self._basis) @ self._basis.T  # so that their sums of squares do not cancel
        squares, subject_squares = np.vecdot(residuals, residuals), self._get_solver(0.0).sum_by_subject(residuals) ** 2
        parameters = np.empty(len(responses))
        parameters[is_complete] = self._minimise_deviances(
            len(complete),
            lambda solver, rows: solver.compute_deviances(residuals[rows], squares[rows], subject_squares[rows]),
        )
        parameters[~is_complete] = self._minimise_deviances(
            len(incomplete), lambda solver, rows: solver.fit_responses(incomplete[rows], False).deviances[:, 0]
        )
        for solver, rows in self._group_by_solver(parameters):
            fit.set_rows(rows, solver.fit_responses(responses[rows], jackknife))
        return fit

    def _minimise_deviances(self, count: int, compute_deviances: Callable[[Solver, Rows], Floats]) -> Floats:
        """The best u for each of `count` responses: on a coarse grid, and then by halving the step."""
        best, lowest, deviances = np.zeros(count), np.full(count, np.inf), np.empty(count)

        def try_parameters(parameters: Floats) -> None:
            parameters = parameters.clip(0, MAX_RATIO_PARAMETER)
            for solver, rows in self._group_by_solver(parameters):
                deviances[rows] = compute_deviances(solver, rows)
            is_better = deviances < lowest
            best[is_better], lowest[is_better] = parameters[is_better], deviances[is_better]

        for parameter in np.arange(0, 1, step := COARSE_STEP):
            try_parameters(np.full(count, parameter))
        while (step := step / 2) >= self._resolution:
            for parameters in (best - step, best + step):
                try_parameters(parameters)
        return best

    def _group_by_solver(self, parameters: Floats) -> Iterator[tuple[Solver, Rows]]:
        values = np.unique(parameters).tolist()
        for value in values:
            yield self._get_solver(value), np.flatnonzero(parameters == value) if len(values) > 1 else slice(None)

    def _get_solver(self, parameter: float) -> Solver:
        if parameter not in self._solvers:
            ratio = (parameter / (1 - parameter)) ** 2
            self._solvers[parameter] = Solver(self._basis, self._contrasts, self._subjects, ratio)
        return self._solvers[parameter]


def _find_basis(matrix: Floats) -> Floats:
    vectors, singular_values, _ = np.linalg.svd(scale_columns(matrix), full_matrices=False)
    return vectors[:, singular_values > RANK_TOLERANCE]


def _make_collinearity_error(
    tested: Floats, names: Sequence[str], nuisance: Mapping[str, Floats], index: int
) -> InputError:
    """Names the blocks without which column `index` would be estimable."""

    def is_aliased(blocks: Sequence[Floats]) -> bool:
        basis, column = (
            _find_basis(np.hstack([np.zeros((len(tested), 1)), tested[:, :index], *blocks])),
            scale_columns(tested[:, [index]]),
        )
        return bool(np.linalg.norm(column - basis @ (basis.T @ column)) <= 10 * RANK_TOLERANCE)

    constant, named = [nuisance[name] for name in nuisance if not name], [name for name in nuisance if name]
    causes = [name for name in named if is_aliased([*constant, nuisance[name]])] or [
        name for name in named if not is_aliased([block for other, block in nuisance.items() if other != name])
    ]
    if not causes or is_aliased(constant):
        causes = ["the other terms"]
    return InputError(
        f"{names[index]} is completely confounded with {format_names(causes)}: they are "
        "collinear, so their effects cannot be separated. Omit that covariate or cell type (--covariates, --exclude)."
    )


class Solver:
    """Generalised least squares at one variance ratio. `contrasts` maps the coefficients of `basis` to the terms."""

    def __init__(self, basis: Floats, contrasts: Floats, subjects: Ints | None, ratio: float) -> None:
        self._basis, self._contrasts, self._subjects, self._ratio = basis, contrasts, subjects, ratio
        self._log_determinant = 0.0
        if subjects is not None:
            self._order, self._sizes = np.argsort(subjects, kind="stable"), np.bincount(subjects)
            self._shrinkage = ratio / (1 + ratio * self._sizes)  # V⁻¹ = I − Z diag(shrinkage) Z'
            self._log_determinant = np.log1p(ratio * self._sizes).sum()
        weighted = self._apply_precision(basis.T)
        eigenvalues, eigenvectors = np.linalg.eigh(weighted @ basis)
        is_retained = eigenvalues > MIN_EIGENVALUE
        root = eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
        self._factor = weighted.T @ root  # P = V⁻¹ − factor factor'
        self._weights = contrasts.T @ root @ self._factor.T  # terms × samples; effects = weights @ response
        is_lost = np.linalg.norm(scale_columns(contrasts).T @ eigenvectors[:, ~is_retained], axis=1) > 1e-6
        self._unscaled_variances = np.where(is_lost, np.nan, np.square(contrasts.T @ root).sum(axis=1))
        self._log_determinant += np.log(eigenvalues[is_retained]).sum()
        self._residual_df = len(basis) - int(is_retained.sum())

    def fit_responses(self, responses: Floats, jackknife: bool) -> Fit:
        if not np.isnan(responses.sum()):
            return self._fit_complete(responses, jackknife)
        is_missing = np.isnan(responses)
        counts, fit = is_missing.sum(axis=1), Fit.allocate(len(responses), len(self._weights))
        if len(rows := np.flatnonzero(counts == 0)):
            fit.set_rows(rows, self._fit_complete(responses[rows], jackknife))
        max_count = min(max(MAX_DOWNDATED_SAMPLES, self._basis.shape[1]), len(self._basis) // 2)
        if len(rows := np.flatnonzero((counts > 0) & (counts <= max_count))):
            fit.set_rows(rows, self._fit_downdated(responses[rows], is_missing[rows], jackknife))
        rows_by_pattern: dict[bytes, list[int]] = {}
        for row in np.flatnonzero((counts > max_count) & (counts < len(self._basis) - 1)).tolist():
            rows_by_pattern.setdefault(is_missing[row].tobytes(), []).append(row)
        for rows in map(np.array, rows_by_pattern.values()):
            samples = np.flatnonzero(~is_missing[rows[0]])
            subjects = None if self._subjects is None else np.unique(self._subjects[samples], return_inverse=True)[1]
            solver = Solver(self._basis[samples], self._contrasts, subjects, self._ratio)
            fit.set_rows(rows, solver._fit_complete(responses[np.ix_(rows, samples)], jackknife))
        return fit

    def compute_deviances(self, responses: Floats, squares: Floats, subject_squares: Floats) -> Floats:
        """Those of `fit_responses` for complete responses, given their sums of squares and squared sums by subject."""
        projected = responses @ self._factor
        sums = squares - subject_squares @ self._shrinkage - np.vecdot(projected, projected)
        return self._residual_df * np.log(np.maximum(sums, MIN_RESIDUAL_SUM)) + self._log_determinant

    def _fit_complete(self, responses: Floats, jackknife: bool) -> Fit:
        variances, zeros = np.zeros((len(responses), len(self._weights))), np.zeros(len(responses))
        if not jackknife and self._subjects is None:  # the residuals' sum of squares needs no residuals
            squares, projected = np.vecdot(responses, responses), responses @ self._factor
            sums = squares - np.vecdot(projected, projected)
            rows = np.flatnonzero(sums < MIN_UNCANCELLED_RATIO * squares)
            sums[rows] = self._sum_squares(self._project(responses[rows]))
            return self._make_fit(responses, sums, self._unscaled_variances, variances, zeros, zeros)
        residuals = self._project(responses)
        sums = self._sum_squares(residuals)
        if jackknife:
            for sum_units, diagonal, scale in reversed(self._deletion_units):  # the samples' pass overwrites residuals
                weights = scale * _square_deleted(sum_units(self._weights), diagonal)
                unit_sums = sum_units(residuals)
                variances = np.maximum(variances, np.square(unit_sums, out=unit_sums) @ weights.T)
        return self._make_fit(responses, sums, self._unscaled_variances, variances, zeros, zeros)

    def _fit_downdated(self, responses: Floats, is_missing: Bools, jackknife: bool) -> Fit:
        """A missing value is replaced by the one that leaves it no residual, which equals omitting its sample.

        For m missing samples this inverts an m × m block of P, whatever the number of columns in the design.
        """
        responses, counts = np.where(is_missing, 0, responses), is_missing.sum(axis=1)
        initial_residuals = self._project(responses)
        unscaled, variances = np.zeros((2, len(responses), len(self._weights)))
        lost_df, log_determinants = np.zeros((2, len(responses)))
        for rows, missing in self._batch_missing_samples(is_missing, counts, jackknife):
            block = self._take_projection_block(missing) + RIDGE * np.eye(missing.shape[1])
            inverse, weights = np.linalg.inv(block), self._weights.T[missing]
            corrections = np.matvec(inverse, initial_residuals[rows[:, None], missing])
            responses[rows[:, None], missing] = -corrections
            unscaled[rows] = self._unscaled_variances + (weights * (inverse @ weights)).sum(axis=1)
            lost_df[rows] = missing.shape[1] - np.rint(RIDGE * np.trace(inverse, axis1=1, axis2=2))
            if self._subjects is not None:
                log_determinants[rows] = np.linalg.slogdet(block)[1]
            if jackknife:
                projection_rows = self._take_projection_rows(missing)
                residuals = initial_residuals[rows] - np.vecmat(corrections, projection_rows)
                for sum_units, diagonal, scale in self._deletion_units:
                    solved = inverse @ (coupling := sum_units(projection_rows))
                    remaining = diagonal - np.einsum("rms,rms->rs", coupling, solved)
                    changes = scale * _square_deleted(sum_units(residuals), remaining)
                    unit_weights = sum_units(self._weights) - weights.mT @ solved
                    variances[rows] = np.maximum(variances[rows], np.matvec(np.square(unit_weights), changes))
        unscaled[unscaled > MAX_VARIANCE_INFLATION * self._unscaled_variances] = np.nan
        residuals = np.where(is_missing, 0, self._project(responses))
        return self._make_fit(responses, self._sum_squares(residuals), unscaled, variances, lost_df, log_determinants)

    def _batch_missing_samples(self, is_missing: Bools, counts: Ints, jackknife: bool) -> Iterator[tuple[Ints, Ints]]:
        """Rows that have the same number of missing samples, and the indices of those samples."""
        for count in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == count)
            width = len(self._basis) if jackknife else max(count, self._basis.shape[1])
            for batch in split_range(len(rows), 1 + DOWNDATE_CELLS // (max(count, len(self._weights)) * width)):
                yield rows[batch], np.nonzero(is_missing[rows[batch]])[1].reshape(-1, count)

    def _sum_squares(self, residuals: Floats) -> Floats:
        sums = np.vecdot(residuals, residuals)
        if self._subjects is not None:
            sums += self._ratio * np.square(self.sum_by_subject(residuals)).sum(axis=1)
        return sums

    def _make_fit(
        self,
        responses: Floats,
        sums: Floats,
        unscaled: Floats,
        jackknife_variances: Floats,
        lost_df: Floats,
        log_determinants: Floats,
    ) -> Fit:
        df = self._residual_df - lost_df
        df[(df < 1) | (sums < MIN_RESIDUAL_SUM)] = np.nan
        deviances = df * np.log(np.maximum(sums, MIN_RESIDUAL_SUM)) + self._log_determinant + log_determinants
        effects = np.where(np.isnan(unscaled + df[:, None]), np.nan, responses @ self._weights.T)
        columns = unscaled, (sums / df)[:, None], df[:, None] * self._df_ratios, jackknife_variances, deviances[:, None]
        return Fit(effects, *(np.broadcast_to(column, effects.shape) for column in columns))

    @cached_property
    def _df_ratios(self) -> Floats:
        """Satterthwaite's degrees of freedom over the residual ones, from the expected information of log σ² and γ."""
        if self._subjects is None or self._residual_df < 1:
            return np.ones(len(self._weights))
        # Z'PZ = diag(precisions) − sums' sums
        precisions, sums = self._sizes / (1 + self._ratio * self._sizes), self.sum_by_subject(self._factor.T)
        trace = self._subject_diagonal.sum()
        square_trace = precisions @ (2 * self._subject_diagonal - precisions) + np.square(sums @ sums.T).sum()
        information = square_trace - trace**2 / self._residual_df  # twice that of γ, given σ²
        if information <= max(1e-9 * square_trace, 1e-12):
            return np.ones(len(self._weights))
        variances = np.where(self._unscaled_variances > 0, self._unscaled_variances, np.nan)
        slopes = np.square(self.sum_by_subject(self._weights)).sum(axis=1) / variances  # of log variance, by γ
        return 1 / (1 + self._residual_df * (slopes - trace / self._residual_df) ** 2 / information)

    @cached_property
    def _deletion_units(self) -> list[tuple[Callable[[Floats], Floats], Floats, float]]:
        """For samples, and for subjects: a function that sums an array's last axis by unit, P's diagonal by unit, and
        the jackknife's scale factor.

        That factor is 1 minus the mean leverage, which makes the jackknife equal the model's variance in a balanced
        design. Without it, pairs of samples that share a subject or a batch would double the variance.
        """
        diagonal = 1 - np.vecdot(self._factor, self._factor)
        if self._subjects is not None:
            diagonal -= self._shrinkage[self._subjects]
        samples = np.asarray, diagonal, float(diagonal.mean())
        return [samples] if self._subjects is None else [samples, (self.sum_by_subject, self._subject_diagonal, 1.0)]

    @cached_property
    def _subject_diagonal(self) -> Floats:
        sums = self.sum_by_subject(self._factor.T)
        return self._sizes / (1 + self._ratio * self._sizes) - np.square(sums).sum(axis=0)

    def sum_by_subject(self, values: Floats) -> Floats:
        return np.add.reduceat(values[..., self._order], self._sizes.cumsum() - self._sizes, axis=-1)

    def _apply_precision(self, values: Floats) -> Floats:
        """V⁻¹ along the last axis."""
        if self._subjects is None:
            return values
        return values - (self._shrinkage * self.sum_by_subject(values))[..., self._subjects]

    def _project(self, responses: Floats) -> Floats:
        fitted = (responses @ self._factor) @ self._factor.T
        return np.subtract(self._apply_precision(responses), fitted, out=fitted)

    @cached_property
    def _projection(self) -> Floats | None:
        """P, unless it is large or there is one for each variance ratio."""
        if self._subjects is not None or len(self._basis) > MAX_CACHED_SAMPLES:
            return None
        projection = -self._factor @ self._factor.T
        projection[np.diag_indices_from(projection)] += 1
        return projection

    def _take_projection_block(self, samples: Ints) -> Floats:
        if self._projection is not None:
            return self._projection[samples[:, :, None], samples[:, None, :]]
        block = np.eye(samples.shape[1]) - (factor := self._factor[samples]) @ factor.mT
        if self._subjects is not None:
            subjects = self._subjects[samples]
            block -= (subjects[:, :, None] == subjects[:, None, :]) * self._shrinkage[subjects][:, :, None]
        return block

    def _take_projection_rows(self, samples: Ints) -> Floats:
        if self._projection is not None:
            return self._projection[samples]
        indicators = 1.0 * (samples.reshape(-1, 1) == np.arange(len(self._basis)))
        return self._project(indicators).reshape(*samples.shape, -1)


def _square_deleted(values: Floats, diagonal: Floats) -> Floats:
    """Omitting a sample changes an effect by its weight × its residual / its `diagonal`. The squares sum to HC3."""
    return np.square(values / np.where(diagonal > MIN_RESIDUAL_WEIGHT, diagonal, np.inf))
