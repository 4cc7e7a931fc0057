"""Each cell type's excess over control samples, whose pooled levels replace the reference's normal cell types."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DETECTED, Estimates
from methcensus.core.groups import find_member_maxima
from methcensus.deconvolution.baseline import Baseline, compute_thresholds
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.fit import eliminate_free_terms
from methcensus.deconvolution.methods.auto.uncertainty import INTERVAL_Z
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import solve_nonnegative

# The score of a cell type is reduced by the controls' upper quartile, so that noise in many types does not add up.
SHRINKAGE_Z = NormalDist().inv_cdf(0.75)
ARRAY_RANGE_SD = 0.1  # the prior of an array's offset and gain against the controls', which plates change
RELATIVE_ERROR_SD = 0.2  # of an excess, since a sample's cells differ from the reference's


@dataclass(frozen=True)
class _Equations:
    """Samples × cell types, with the free terms eliminated."""

    gram: Floats
    moments: Floats

    @property
    def scores(self) -> Floats:
        """The z statistic of each cell type, if it were the only one in excess."""
        return self.moments / np.sqrt(np.einsum("skk->sk", self.gram))


def fit_controls(problem: Problem) -> Estimates:
    """The reference's last column is the controls' pooled level. A sample that is a control is left out of them."""
    assert problem.controls
    controls, types = problem.controls, problem.design.matrix[:, :-1]
    held_out = [controls.summarise(excluded=index) for index in range(len(controls.names))]
    null = _build_equations(types, held_out, controls.levels, controls.depths).scores
    indices, baseline = {name: index for index, name in enumerate(controls.names)}, controls.summarise()
    own_indices = np.array([indices.get(name, -1) for name in problem.samples])
    baselines = [baseline if index < 0 else held_out[index] for index in own_indices]
    depths = None if controls.depths is None else problem.depths
    equations = _build_equations(types, baselines, problem.observed, depths)
    by_index = {index: compute_thresholds(null[np.arange(len(null)) != index]) for index in set(own_indices.tolist())}
    centres, deviations, thresholds = np.array([by_index[index] for index in own_indices]).swapaxes(0, 1)

    roots = np.sqrt(np.einsum("skk->sk", equations.gram))
    errors, shrinkage = deviations / roots, SHRINKAGE_Z * deviations * roots
    excess = np.nan_to_num(solve_nonnegative(equations.gram, equations.moments - shrinkage))
    excess /= np.maximum(excess.sum(axis=1, keepdims=True), 1)
    is_detected = (equations.scores > thresholds) & (excess > 0)

    # Similar cell types can replace each other, so the upper end is the excess that a type would have alone.
    is_active = (excess[:, :, None] * excess[:, None, :] > 0) | np.eye(types.shape[1], dtype=bool)
    covariances = np.linalg.inv(equations.gram * is_active) * deviations[:, :, None] * deviations[:, None, :]
    joint_errors = np.sqrt(np.einsum("skk->sk", covariances))
    alone = np.maximum((equations.scores - centres) / roots, excess)
    low = np.maximum(excess - INTERVAL_Z * np.hypot(joint_errors, RELATIVE_ERROR_SD * excess), 0) * is_detected
    high = np.minimum(alone + INTERVAL_Z * np.hypot(errors, RELATIVE_ERROR_SD * alone), 1)
    limits = np.minimum(thresholds / roots + NormalDist().inv_cdf(constants.DETECTION_POWER) * errors, 1)
    total = excess.sum(axis=1)
    margins = (INTERVAL_Z + SHRINKAGE_Z) * np.hypot(
        np.linalg.norm(errors * (excess > 0), axis=1), RELATIVE_ERROR_SD * total
    )
    margins = np.maximum(margins, INTERVAL_Z * errors.max(axis=1))
    tables = {
        "fractions": (excess, np.maximum(1 - total, 0)),
        "low": (low, np.maximum(1 - total - margins, 0)),
        "high": (high, np.minimum(1 - total + margins, 1)),
        "detection_limit": (limits, np.full(len(total), np.nan)),
        "detected": (is_detected, np.full(len(total), np.nan)),
    }
    estimates = problem.make_estimates(**{name: np.column_stack(pair) for name, pair in tables.items()})
    sum_bounds = _compute_sum_bounds(estimates, covariances, problem.membership[:, :-1]) if problem.groups else {}
    return replace(estimates, qc={"controls": {"samples": controls.names}}, sum_bounds=sum_bounds)


def _compute_sum_bounds(estimates: Estimates, covariances: Floats, membership: Bools) -> dict[str, Floats]:
    """A sum is detected if one of its cell types is. `covariances` are those of the types with an excess."""
    excess, bounds = estimates.fractions[:, :-1], {name: table[:, :-1] for name, table in estimates.bounds.items()}
    maxima = {name: find_member_maxima(table, membership) for name, table in bounds.items()}

    def compute_margins(is_included: Bools) -> tuple[Floats, Floats]:
        contrasts = (membership & is_included[:, None, :]).astype(float)
        sums, variances = np.matvec(contrasts, excess), np.abs(np.vecdot(contrasts @ covariances, contrasts))
        return sums, INTERVAL_Z * np.sqrt(variances + np.square(RELATIVE_ERROR_SD * sums))

    # The excess of a type that is not detected may be noise, so it counts for the upper end alone.
    low = np.maximum(np.subtract(*compute_margins(bounds[DETECTED] == 1)), maxima["low"])
    sums, margins = compute_margins(excess > 0)
    high = sums + np.maximum(margins, find_member_maxima(bounds["high"] - excess, membership))
    return maxima | {"low": low, "high": np.minimum(high, 1)}


def _build_equations(types: Floats, baselines: list[Baseline], levels: Floats, depths: Floats | None) -> _Equations:
    """For each row of `levels` and its baseline b: y - b = Σ c(x - b) + terms for errors of measurement."""
    type_count, grams, moments = types.shape[1], [], []
    # Failed conversion raises the levels of reads. Lost methylation is not fitted, since tumours lose it too.
    deviations = [ARRAY_RANGE_SD] * 2 if depths is None else [constants.OFFSET_SD]
    for index, (means, variances) in enumerate(baselines):
        residuals = levels[index] - means
        if depths is not None:
            variances = variances + means * (1 - means) / np.maximum(depths[index], 1e-9)
        rows = np.flatnonzero(~np.isnan(residuals * variances))
        design = np.column_stack([types - means[:, None], *[1 - means, means][: len(deviations)]])[rows]
        weighted = design.T / variances[rows]
        grams.append(weighted @ design + np.diag(np.append(np.ones(type_count), np.array(deviations) ** -2.0)))
        moments.append(weighted @ residuals[rows])
    reduced = eliminate_free_terms(np.array(grams), np.array(moments), type_count)
    return _Equations(reduced.gram, reduced.moments)
