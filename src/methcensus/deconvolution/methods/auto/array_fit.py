"""The model for arrays: a weighted fit with a free range, t errors, and random effects from replicates.

An affine change of a sample's levels changes only its offset and gain.
"""

from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.reference import Reference
from methcensus.deconvolution.auxiliary import EXTREME_QUANTILES, Auxiliary
from methcensus.deconvolution.invariants import find_agreeing, select_anchors
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.fit import (
    Fit,
    ReducedEquations,
    Solution,
    eliminate_free_terms,
    make_contrasts,
    make_variance_polynomial,
)
from methcensus.deconvolution.methods.auto.foreign import has_consensus, summarise_signal
from methcensus.deconvolution.replicates import compute_directions, compute_variance_shapes, moderate_variances
from methcensus.deconvolution.solvers import Design, get_prefix_medians

MIN_SCALE = 1e-6  # keeps the equations of noiseless samples well conditioned
UNIT_GAIN_WEIGHT = 1e4  # of the penalty on a gain other than 1, relative to the data
MEDIAN_CHI_SQUARE = 0.455  # with one degree of freedom


class ArrayModel:
    """The design's rows are the markers, any anchors, and the two extreme quantiles.

    Its columns are the cell types, the consensus profile, a constant, and the random effects.
    """

    def __init__(self, markers: Reference, invariants: Reference | None) -> None:
        self.marker_count, self.type_count = markers.levels.values.shape
        combined = markers.append_rows(invariants) if invariants else markers
        all_levels = combined.levels.values
        self.anchors = select_anchors(all_levels[self.marker_count :])
        fitted_rows = [*range(self.marker_count), *(self.marker_count + self.anchors).tolist()]
        fitted = combined.take_rows(fitted_rows)
        levels = fitted.levels.values

        extremes = np.quantile(markers.levels.values, EXTREME_QUANTILES)
        low, high = constants.TYPICAL_EXTREMES
        extreme_rows = np.outer([min(extremes[0], low), max(extremes[1], high)], np.ones(self.type_count))
        self.levels = np.vstack([levels, extreme_rows]).T.copy()
        directions, self.direction_types = compute_directions(fitted, constants.MAX_DIRECTIONS)
        columns = [np.median(self.levels, axis=0), np.ones(len(levels) + 2), np.pad(directions, ((0, 2), (0, 0)))]
        self.design = Design(np.column_stack([self.levels.T, *columns]))
        self.first_design = Design(np.column_stack([self.levels.T, columns[1]]))
        # If a mixture of the cell types is constant, the markers cannot give the range. It is then the reference's.
        mixture = np.linalg.lstsq(markers.levels.values, np.ones(self.marker_count))[0]
        has_range = np.linalg.norm(1 - markers.levels.values @ mixture) > constants.MIN_RANGE_CONTRAST
        self.assumed_extremes = np.full(2, np.nan) if has_range else extreme_rows[:, 0]

        precisions = (all_levels.var(axis=1) + constants.CONTRAST_FLOOR) ** constants.CONTRAST_POWER
        if markers.weights is not None:
            precisions[: self.marker_count] *= markers.weights / markers.weights.mean()
        shapes = compute_variance_shapes(all_levels) / precisions[:, None]
        self.shapes = shapes[fitted_rows].T.copy()

        self.agreeing = np.flatnonzero(find_agreeing(all_levels))
        self.agreeing_levels, self.agreeing_shapes = all_levels[self.agreeing].T, shapes[self.agreeing].T
        self.agreeing_variances = moderate_variances(combined.take_rows(self.agreeing.tolist())).T

    def fit_samples(self, levels: Floats, present: Bools, auxiliary: Auxiliary, membership: Bools) -> Fit:
        """`levels` is 0 where a marker is not `present`. `membership` is groups × cell types."""
        anchor_levels = auxiliary.invariant_levels[:, self.anchors]
        is_used = np.hstack([present, ~np.isnan(anchor_levels)])
        has_anchors = is_used[:, self.marker_count :].any(axis=1)
        extremes = np.where(np.isnan(auxiliary.extremes), self.assumed_extremes, auxiliary.extremes)
        extremes[has_anchors] = np.nan
        observed = np.hstack([levels, np.nan_to_num(anchor_levels), np.nan_to_num(extremes)])
        extreme_weights = np.nan_to_num((constants.EXTREME_SD * np.maximum(np.diff(extremes), 1e-9)) ** -2.0)
        used_counts = np.count_nonzero(is_used, axis=1)
        inflation = 1 + constants.MARKER_CORRELATION * used_counts / self.type_count
        extreme_weights *= inflation[:, None]  # the markers' weights do not allow for their correlated errors
        solution, scale, residuals, equations = self._run_rounds(observed, is_used, extreme_weights)

        mean_shape = np.vecdot(np.square(solution.fractions), is_used @ self.shapes.T) / used_counts
        bias = constants.BIAS_VARIANCE * scale * mean_shape
        fit_variances = solution.compute_variances(make_contrasts(membership)) * inflation[:, None]
        variance = make_variance_polynomial(fit_variances, bias[:, None])
        consensus, consensus_error, expansion = np.full((3, len(levels)), np.nan)
        if has_consensus(self.type_count):
            extended = Solution(equations)
            consensus = extended.fractions[:, -1]
            consensus_error = np.sqrt(extended.compute_variances(np.eye(self.type_count + 1)[-1:])[:, 0] * inflation)
            if (is_expanded := (solution.gain > 1) & ~has_anchors & np.isnan(extremes[:, 0])).any():
                expansion[is_expanded] = self._fit_unit_gain(equations, is_expanded)
        mean_square = np.vecdot(residuals, residuals * is_used) / used_counts / solution.gain**2
        residual_sizes = np.sqrt(np.column_stack([mean_square, scale * mean_shape]))
        all_levels = np.hstack([np.where(present, levels, np.nan), auxiliary.invariant_levels])
        range_values = solution.free[:, 0], solution.gain, np.zeros(len(levels)), residual_sizes
        foreign_values = consensus, consensus_error, expansion, self._measure_signal(all_levels, solution, scale)
        estimates = solution.fractions, variance, solution.compute_unconstrained()
        return Fit(*estimates, np.ones(solution.fractions.shape, bool), *range_values, *foreign_values)

    def _run_rounds(
        self, observed: Floats, is_used: Bools, extreme_weights: Floats
    ) -> tuple[Solution, Floats, Floats, ReducedEquations]:
        """Also returns the variances' scale for a gain of 1, the residuals, and the equations with the consensus."""
        type_count, used_counts = self.type_count, np.count_nonzero(is_used, axis=1)
        weights = np.hstack([is_used / self.shapes.mean(axis=0), extreme_weights > 0, extreme_weights > 0])
        equations = eliminate_free_terms(*self.first_design.build_equations(weights, observed), type_count)
        solution = Solution(equations)
        residuals = observed - solution.slopes @ self.levels - solution.free
        weights[:, -2:] = extreme_weights
        for _ in range(constants.ROUND_COUNT - 1):
            weights[:, :-2], scale = self._compute_weights(solution.fractions, residuals[:, :-2], is_used, used_counts)
            curve = solution.fractions @ self.levels
            curve *= 1 - curve
            equations = eliminate_free_terms(*self._build_equations(weights, observed, curve, solution), type_count + 1)
            solution = Solution(equations, type_count)
            coefficients = np.hstack([solution.slopes, np.zeros((len(observed), 1)), solution.free[:, :-1]])
            residuals = observed - self.design.predict(coefficients) - solution.free[:, -1:] * curve
        return solution, scale / solution.gain**2, residuals[:, :-2], equations

    def _fit_unit_gain(self, equations: ReducedEquations, rows: Bools) -> Floats:
        """The consensus fraction. Markers of one cell type each cannot tell it from a wider range of levels."""
        gram, moments = equations.gram[rows], equations.moments[rows]
        penalties = UNIT_GAIN_WEIGHT * gram.max(axis=(1, 2))[:, None]
        return Solution(replace(equations, gram=gram + penalties[:, None], moments=moments + penalties)).fractions[
            :, -1
        ]

    def _compute_weights(
        self, fractions: Floats, residuals: Floats, is_used: Bools, used_counts: Ints
    ) -> tuple[Floats, Floats]:
        """Inverse variances under the t distribution; and the factor that turns shapes into variances."""
        shapes, squares = np.square(fractions) @ self.shapes, np.square(residuals)
        ratios = squares / shapes
        ratios[~is_used] = np.inf
        ratios.sort(axis=1)
        scale = np.maximum(get_prefix_medians(ratios, used_counts) / MEDIAN_CHI_SQUARE, MIN_SCALE)
        shapes *= constants.DEGREES_OF_FREEDOM * scale[:, None]
        shapes += squares
        return np.divide(is_used * (constants.DEGREES_OF_FREEDOM + 1.0), shapes, out=shapes), scale

    def _build_equations(
        self, weights: Floats, observed: Floats, curve: Floats, previous: Solution
    ) -> tuple[Floats, Floats]:
        """The normal equations of the design followed by each sample's `curve`, with the priors."""
        size, weighted_curve = len(self.design.gram), weights * curve
        gram, moments = np.empty((len(weights), size + 1, size + 1)), np.empty((len(weights), size + 1))
        gram[:, :-1, :-1], moments[:, :-1] = self.design.build_equations(weights, observed)
        gram[:, -1, :-1] = gram[:, :-1, -1] = weighted_curve @ self.design.matrix
        gram[:, -1, -1] = np.vecdot(weighted_curve, curve) + (constants.CURVATURE_SD * previous.gain) ** -2.0
        moments[:, -1] = np.vecdot(weighted_curve, observed)
        slopes = previous.gain[:, None] * np.maximum(previous.fractions[:, self.direction_types], 1e-4)
        np.einsum("skk->sk", gram)[:, self.type_count + 2 : -1] += 1 / (constants.RANDOM_EFFECT_VARIANCE * slopes**2)
        return gram, moments

    def _measure_signal(self, levels: Floats, solution: Solution, scale: Floats) -> Floats:
        """`levels` has the markers and then all invariant probes, with NaN where missing."""
        expected = solution.fractions @ self.agreeing_levels
        offset, curvature = solution.free[:, :1], solution.free[:, -1:]
        observed = (levels[:, self.agreeing] - offset - curvature * expected * (1 - expected)) / solution.gain[:, None]
        squares = np.square(solution.fractions)
        variances = np.maximum(scale[:, None] * squares @ self.agreeing_shapes, squares @ self.agreeing_variances)
        return summarise_signal(observed, expected, np.sqrt(variances))
