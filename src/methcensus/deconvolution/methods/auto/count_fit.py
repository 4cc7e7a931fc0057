"""The model for sequencing: expected levels or U/X/M proportions, with terms for the sample's conversion errors."""

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.reference import UXM, Reference
from methcensus.deconvolution.invariants import find_agreeing
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.fit import Fit, make_contrasts
from methcensus.deconvolution.methods.auto.foreign import has_consensus, summarise_signal
from methcensus.deconvolution.methods.auto.quasi_likelihood import (
    Observations,
    QuasiLikelihood,
    compute_binomial_variances,
)

MIN_DISPERSION_MOLECULES = 5  # with fewer, one duplicate would pass for overdispersion
CLASS_CALLS = 4  # the default minimum for a class, and the most frequent number among the fragments with one
NOMINAL_MOLECULES = 10  # of a level without counts, only to decide whether a cell type is estimable


class CountModel:
    def __init__(self, reference: Reference) -> None:
        levels = self.levels = reference.levels.values
        self.is_uxm, self.is_array = reference.measure == UXM, reference.regions is None
        # The consensus of U/X/M proportions is their background, in which the marker's own cell type has no part.
        self.consensus = np.median(np.sort(levels, axis=1)[:, :-1] if self.is_uxm else levels, axis=1)
        self.owners = _assign_markers(reference, np.abs(levels - self.consensus[:, None]))
        self.is_m = np.zeros(len(levels), bool) if reference.counts_m is None else reference.counts_m
        self.is_agreeing = find_agreeing(levels) & (not self.is_uxm)
        self.weights = np.ones(len(levels)) if reference.weights is None else reference.weights
        if not self.is_uxm:
            contrasts = np.square(np.ptp(levels, axis=1) / 2) + constants.CONTRAST_FLOOR
            self.weights = self.weights * contrasts**constants.COUNT_CONTRAST_POWER
        self.level_variances = np.zeros_like(levels)
        if reference.depths is not None:
            self.level_variances = compute_binomial_variances(levels) / np.maximum(np.nan_to_num(reference.depths), 1)

    def fit_sample(self, levels: Floats, reads: MarkerReads | None, membership: Bools) -> Fit:
        """`levels` is NaN where missing. Without counts, their noise is estimated from the residuals."""
        molecules = reads.molecules if reads and reads.has_depth else np.where(np.isnan(levels), 0, np.inf)
        short = np.zeros((0, 2, len(levels))) if not reads or reads.short is None else reads.short.astype(float)
        coverage = np.nan_to_num(molecules, posinf=NOMINAL_MOLECULES) + short[1:, 1].sum(axis=0)
        is_estimable = self._find_estimable(coverage)
        error_rates = reads.quality.error_rates if reads else (0.0, 0.0)
        if self.is_uxm:
            data = self._observe_classes(levels, molecules, short, error_rates, is_estimable)
        else:
            data = self._observe_levels(levels, molecules, error_rates, is_estimable)
        state = QuasiLikelihood(data, self.level_variances[data.markers][:, is_estimable], self.weights[data.markers])
        fractions, unconstrained = np.zeros((2, len(is_estimable)))
        fractions[is_estimable] = state.solution.fractions[0]
        unconstrained[is_estimable] = state.solution.compute_unconstrained()[0]
        members = make_contrasts(membership)[:, is_estimable]
        variance, range_variances = state.compute_variances(members)
        variance[~members.any(axis=1)] = 0
        offset = np.nan if self.is_uxm else state.solution.free[0, 0]
        range_values = offset, state.solution.gain[0], np.nan if self.is_uxm else np.sqrt(range_variances.max())
        foreign_values = *self._measure_consensus(state), np.nan, self._measure_signal(state)
        values = fractions, variance, unconstrained, is_estimable, *range_values, np.full(2, np.nan), *foreign_values
        return Fit(*(np.array([value]) for value in values))

    def _find_estimable(self, molecules: Floats) -> Bools:
        """The cell types whose markers have enough reads. One with no markers of levels is estimated from all."""
        is_estimable = molecules @ self.owners >= constants.MIN_MARKER_MOLECULES
        is_estimable |= ~self.owners.any(axis=0) & (not self.is_uxm)
        return is_estimable if is_estimable.sum() >= 2 else np.ones_like(is_estimable)

    def _observe_levels(
        self, levels: Floats, molecules: Floats, error_rates: tuple[float, float], is_estimable: Bools
    ) -> Observations:
        """The free terms are the level of unmethylated DNA, and a shift of the markers with intermediate levels."""
        rows, count = np.flatnonzero(molecules), int(is_estimable.sum())
        design = np.column_stack([self.levels[rows][:, is_estimable], np.ones(len(rows)), np.zeros(len(rows))])
        prior_rows = np.array([[0] * count + [1, 0], [1] * count + [1, 0], [0] * count + [0, 1]])
        deviations = np.array([constants.OFFSET_SD, constants.TOP_SD, constants.COUNT_CURVATURE_SD])
        # An array's levels stop short of 0 and 1, so reads differ from them by more than their conversion errors.
        weighted = prior_rows.T / (deviations * (constants.PLATFORM_FACTOR if self.is_array else 1)) ** 2
        prior = weighted @ prior_rows, weighted @ [error_rates[0], 1 - error_rates[1], 0]
        is_deep, baseline = molecules[rows] >= MIN_DISPERSION_MOLECULES, np.zeros(len(rows))
        return Observations(rows, levels[rows], molecules[rows], is_deep, baseline, design, *prior, is_levels=True)

    def _observe_classes(
        self, levels: Floats, molecules: Floats, short: Floats, error_rates: tuple[float, float], is_estimable: Bools
    ) -> Observations:
        """Fragments that have a class, and shorter ones by length. Each group's background has two free terms."""
        groups = [(levels, molecules, (0.0, 1.0, 1.0))]
        for (uniform, total), curve in zip(short, constants.SHORT_FRAGMENT_CURVES, strict=False):
            design_effects = 1 + constants.SHORT_FRAGMENT_OVERDISPERSION * np.maximum(total - 1, 0)
            groups.append((uniform / np.maximum(total, 1), total / design_effects, curve))
        count, parts, deviations = int(is_estimable.sum()), [], []
        for index, (proportions, totals, (intercept, slope, power)) in enumerate(groups):
            rows = np.flatnonzero(totals)
            background = slope * np.maximum(self.consensus[rows], 0) ** power
            design = np.zeros((len(rows), count + 2 * len(groups)))
            design[:, :count] = slope * np.maximum(self.levels[rows][:, is_estimable], 0) ** power - background[:, None]
            design[:, count + 2 * index], design[:, count + 2 * index + 1] = 1, background
            deviations += [max(intercept, constants.MIN_BACKGROUND), 1]
            is_deep = (totals[rows] >= MIN_DISPERSION_MOLECULES) & (index == 0)
            offsets, gains = (
                np.where(self.is_m[rows], for_m, for_u)
                for for_u, for_m in zip(
                    *(_compute_class_errors(index, *error_rates[::step]) for step in (1, -1)), strict=True
                )
            )
            design[:, :count] *= gains[:, None]
            design[:, count + 2 * index] += offsets / deviations[-2]  # its prior grows with the intercept
            baseline = offsets + gains * (intercept + background)
            parts.append((rows, proportions[rows], totals[rows], is_deep, baseline, design))
        is_type = np.arange(count + len(deviations)) < count
        prior_moments = is_type / constants.TOTAL_SD**2
        precisions = np.pad((constants.BACKGROUND_SD * np.array(deviations)) ** -2.0, (count, 0))
        markers, proportions, totals, is_deep, baseline, design = map(np.concatenate, zip(*parts, strict=True))
        prior = np.outer(is_type, prior_moments) + np.diag(precisions), prior_moments
        return Observations(markers, proportions, totals, is_deep, baseline, design, *prior, is_levels=False)

    def _measure_consensus(self, state: QuasiLikelihood) -> tuple[float, float]:
        if not self.is_uxm and not has_consensus(state.type_count):
            return np.nan, np.nan
        # The design of U/X/M proportions is relative to their consensus.
        extended = state.add_type(self.consensus[state.data.markers] * (not self.is_uxm))
        variance = extended.compute_variances(np.eye(extended.type_count)[-1:])[0]
        return extended.solution.fractions[0, -1], np.sqrt(variance[0, 0])

    def _measure_signal(self, state: QuasiLikelihood) -> Floats:
        is_deep = state.sampling_factors <= 1 / constants.MIN_TESTED_MOLECULES
        rows = np.flatnonzero(self.is_agreeing[state.data.markers] & is_deep)
        noise = constants.COUNT_NOISE_MULTIPLE * np.sqrt(state.variances)
        return summarise_signal(*(values[None, rows] for values in (state.data.proportions, state.expected, noise)))[0]


def _compute_class_errors(call_count: int, from_state: float, into_state: float) -> tuple[float, float]:
    """The offset and gain that errors in single calls give the proportion of fragments in a marker's state.

    `call_count` is 0 for the fragments with a class, of which one call in CLASS_CALLS may be of the other state.
    """
    in_state = np.array([1, constants.SHORT_FRAGMENT_CURVES[0][0]])  # of a call: in the marker's cell type, and others
    per_call = np.array([in_state, in_state * (1 - from_state) + (1 - in_state) * into_state])
    per_fragment = per_call ** (call_count or CLASS_CALLS)
    if not call_count:
        per_fragment += CLASS_CALLS * per_call ** (CLASS_CALLS - 1) * (1 - per_call)
    gain = np.diff(per_fragment[1]).item() / np.diff(per_fragment[0]).item()
    return per_fragment[1, 1] - gain * per_fragment[0, 1], gain


def _assign_markers(reference: Reference, distances: Floats) -> Bools:
    """Markers × cell types: a marker is its target's. A type that is no target has those at which it deviates most."""
    is_furthest = distances >= distances.max(axis=1, keepdims=True) - 1e-9
    if not reference.targets:
        return is_furthest
    is_target = np.array(reference.targets)[:, None] == np.array(reference.cell_types)
    return is_target | (is_furthest & ~is_target.any(axis=0))
