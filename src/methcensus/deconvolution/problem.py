"""The input of every method: samples and a reference, at the markers that the method can use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from threading import Lock
from typing import Any

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.errors import InputError
from methcensus.core.estimates import NORMAL_TYPE, UNKNOWN_TYPE, Estimates
from methcensus.core.groups import Members, make_membership
from methcensus.core.matrix import is_probe
from methcensus.core.reference import Reference
from methcensus.deconvolution.auxiliary import Auxiliary
from methcensus.deconvolution.baseline import Controls, require_enough_controls
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.normalisation import normalise_reference
from methcensus.deconvolution.options import MIN_OVERLAP, MIN_READ_OVERLAP, FitOptions
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.reference import compute_scatter, describe_collinearity, is_collinear, select_usable_rows
from methcensus.deconvolution.samples import SampleLevels
from methcensus.deconvolution.solvers import Design

PROBE_COUNTS_27K = range(20_000, 27_579)  # the array has 27,578, and published tables omit some


@dataclass(frozen=True)
class Problem:
    """A block of samples is a Problem too. Its statistics are computed on demand, and it shares the model cache."""

    method: str
    options: FitOptions
    reference: Reference  # at the fitted markers
    design: Design  # of the reference's levels
    marker_count: int  # usable markers of the reference, including those that the input lacks
    min_marker_count: int  # that a sample needs
    samples: list[str]
    scales: list[str]
    reads: list[MarkerReads]  # empty for arrays
    observed: Floats  # samples × markers, NaN where missing
    impossible_counts: Ints
    auxiliary: Auxiliary
    invariants: Reference | None  # this and the next three are as in `Plan`
    borrowed_invariants: Reference | None
    groups: Sequence[Members]
    invariant_regions: Reference | None
    controls: Controls | None = None
    _models: dict[object, Any] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def select_samples(self, rows: slice | Bools) -> Problem:
        lists: dict[str, Any] = {"samples": self.samples, "scales": self.scales, "reads": self.reads}
        for name, items in lists.items():
            lists[name] = items[rows] if isinstance(rows, slice) else list(compress(items, rows))
        arrays: dict[str, Any] = {"observed": self.observed[rows], "impossible_counts": self.impossible_counts[rows]}
        return replace(self, auxiliary=self.auxiliary.take_rows(rows), **arrays, **lists)

    def apply_weights(self) -> Problem:
        """Both sides times the square root of each marker's weight, as in EpiSCORE (Teschendorff 2020)."""
        if (weights := self.reference.weights) is None:
            return self
        factors = np.sqrt(weights / weights.max())
        levels = replace(self.reference.levels, values=self.reference.levels.values * factors[:, None])
        reference, design = replace(self.reference, levels=levels, weights=None), Design(levels.values)
        return replace(self, reference=reference, design=design, observed=self.observed * factors, _models={})

    def replace_reference(self, reference: Reference) -> Problem:
        """The invariant regions are dropped, since they have levels of the former cell types only."""
        return replace(
            self, reference=reference, design=Design(reference.levels.values), invariant_regions=None, _models={}
        )

    def include_learned(self, learned: Reference | None) -> Problem:
        """With the mean of any further cell types of `learned` as `unknown`. Its first rows are these markers."""
        if not learned or len(learned.cell_types) == self.type_count:
            return self
        profiles = learned.levels.values[: self.observed.shape[1], self.type_count :]
        return self.replace_reference(self.reference.add_types([UNKNOWN_TYPE], profiles.mean(axis=1, keepdims=True)))

    def get_model[Model](self, build: Callable[..., Model], *arguments: object) -> Model:
        """`build(reference, *arguments)`, computed once for all blocks."""
        with self._lock:
            if build not in self._models:
                self._models[build] = build(self.reference, *arguments)
            return self._models[build]

    def make_estimates(self, fractions: Floats, **bounds: Floats) -> Estimates:
        """Columns of `fractions` after the reference's cell types are unknown cell types."""
        count = fractions.shape[1] - self.type_count
        unknown = [UNKNOWN_TYPE] if count == 1 else [f"{UNKNOWN_TYPE}_{index + 1}" for index in range(count)]
        return Estimates(self.method, self.samples, [*self.reference.cell_types, *unknown], fractions, bounds=bounds)

    @property
    def type_count(self) -> int:
        return len(self.reference.cell_types)

    @cached_property
    def membership(self) -> Bools:
        """Groups × cell types."""
        return make_membership(self.groups, self.reference.cell_types)

    @cached_property
    def _levels_and_mask(self) -> tuple[Floats, Bools]:
        levels = np.array(self.observed, order="C")
        levels[missing := np.isnan(levels)] = 0
        return levels, ~missing

    @property
    def levels(self) -> Floats:
        """`observed`, with 0 where `present` is false."""
        return self._levels_and_mask[0]

    @property
    def present(self) -> Bools:
        return self._levels_and_mask[1]

    @cached_property
    def depths(self) -> Floats:
        """The number of calls or fragments behind each level."""
        return np.array([reads.total for reads in self.reads], dtype=float)

    @cached_property
    def molecules(self) -> Floats | None:
        """The effective sample size of each level. None for arrays."""
        return np.array([reads.molecules for reads in self.reads]) if self.reads else None

    @cached_property
    def present_counts(self) -> Ints:
        return np.count_nonzero(self.present, axis=1)

    @cached_property
    def has_missing(self) -> Bools:
        return self.present_counts < self.levels.shape[1]

    @cached_property
    def gram_with_intercept(self) -> Floats:
        """A'A for each sample over its present markers, where A is the reference after a column of ones."""
        design = self.design.with_intercept
        gram = np.tile(design.gram, (len(self.levels), 1, 1))
        if self.has_missing.any():
            gram[self.has_missing] = design.compute_weighted_gram(self.present[self.has_missing].astype(float))
        return gram

    @cached_property
    def moments_with_intercept(self) -> Floats:
        return self.levels @ self.design.with_intercept.matrix

    @property
    def gram(self) -> Floats:
        return self.gram_with_intercept[:, 1:, 1:]

    @property
    def moments(self) -> Floats:
        return self.moments_with_intercept[:, 1:]

    @cached_property
    def sum_of_squares(self) -> Floats:
        return np.vecdot(self.levels, self.levels)

    @cached_property
    def scatter(self) -> Floats:
        """Centred sums of squares and products of the cell types' columns."""
        sums = self.gram_with_intercept[:, 0, 1:]
        return self.gram - sums[:, :, None] * (sums / np.maximum(self.present_counts, 1)[:, None])[:, None, :]

    @cached_property
    def centred_moments(self) -> Floats:
        return self.moments - self.gram_with_intercept[:, 0, 1:] * self.mean[:, None]

    @cached_property
    def centred_sum_of_squares(self) -> Floats:
        return self.sum_of_squares - self.present_counts * self.mean**2

    @cached_property
    def mean(self) -> Floats:
        return self.moments_with_intercept[:, 0] / np.maximum(self.present_counts, 1)


def _describe_low_overlap(samples: SampleLevels, reference: Reference) -> str:
    marker = next(iter(reference.get_markers_by_probe()), reference.levels.markers[0])
    probe_count = samples.probe_count
    if not probe_count or not is_probe(marker):
        return f"Check that its IDs look like {marker} and that the reference suits the array."
    cause = (
        f"Its {probe_count:,} probes suggest a 27K array, which lacks most 450K and EPIC probes"
        if probe_count in PROBE_COUNTS_27K
        else f"Its {probe_count:,} probes are of another array than the reference's, such as 27K, or were filtered"
    )
    return f"{cause}. Use a reference that was built for those probes, for example by marker-select."


def build_problem(samples: SampleLevels, plan: Plan, method_name: str, normalisation: str = "none") -> Problem:
    method, options, reference = METHODS[method_name], plan.options, plan.reference
    levels, reads = samples.levels[normalisation], samples.reads
    is_binary = method.is_binary and normalisation == "none"
    if is_binary and reads and all(sample.majority is not None for sample in reads):
        reads = [sample.use_majority_calls() for sample in reads]
        levels = np.array([sample.levels for sample in reads])
    if is_binary and reference.binary is not None:
        reference = replace(reference, levels=replace(reference.levels, values=reference.binary))
    elif reads and reads[0].is_majority:  # the probability that at least two of three independent calls are methylated
        proportions = reference.levels.values**2 * (3 - 2 * reference.levels.values)
        reference = replace(reference, levels=replace(reference.levels, values=proportions), replicates=None)
    reference, rows = select_usable_rows(normalise_reference(reference, normalisation), method.markers == "extended")
    if method.markers == "targeted" and (options.include or options.exclude) and reference.targets:
        targeted = [row for row, target in enumerate(reference.targets) if target in reference.cell_types]
        reference, rows = reference.take_rows(targeted), rows[targeted]
    overlap = (MIN_READ_OVERLAP if reads else MIN_OVERLAP) if options.min_overlap is None else options.min_overlap
    min_count = max(int(np.ceil(overlap * len(rows))), len(reference.cell_types) + 2)
    common, in_reference, in_samples = np.intersect1d(rows, samples.rows, assume_unique=True, return_indices=True)
    if len(common) < min_count:
        raise InputError(
            f"too little overlap: only {len(common):,} of the {len(rows):,} markers in "
            f"{reference.levels.source} are in {samples.source}, and {min_count:,} are needed (--min-overlap). "
            + _describe_low_overlap(samples, reference)
        )
    if len(common) < len(rows):
        reference = reference.take_rows(in_reference.tolist())
    if len(common) < len(samples.rows):
        levels, reads = levels[:, in_samples], [sample.select_markers(common) for sample in reads]
    design, scatter = Design(reference.levels.values), compute_scatter(reference.levels.values)
    has_constant = (np.ptp(design.matrix, axis=0) == 0).any()  # such a column is probably an annotation
    products = scatter if method.intercept or has_constant else design.gram
    if is_collinear(scatter, products):
        raise InputError(
            f"{describe_collinearity(products, reference.cell_types)} in {reference.levels.source}, over the "
            f"{len(common):,} markers that the input has. Remove or merge cell types, or add markers."
        )
    auxiliary = samples.auxiliary if normalisation == "none" else samples.auxiliary.hide_levels()
    sample_fields = samples.names, samples.scales, reads, levels, samples.impossible_counts, auxiliary
    plan_fields = plan.invariants, plan.borrowed_invariants, plan.groups, plan.invariant_regions
    return Problem(method_name, options, reference, design, len(rows), min_count, *sample_fields, *plan_fields)


def add_controls(problem: Problem, controls: Problem) -> Problem:
    """With the controls at its markers, and their pooled level as a further column of its reference."""
    if [reads.is_majority for reads in problem.reads[:1]] != [reads.is_majority for reads in controls.reads[:1]]:
        raise InputError("the samples and the controls must all be arrays, all tallies, or all counts or fragments.")
    is_valid = controls.present_counts >= controls.min_marker_count
    require_enough_controls(int(is_valid.sum()))
    controls = controls.select_samples(is_valid)
    indices = {marker: index for index, marker in enumerate(controls.reference.levels.markers)}
    columns = [indices.get(marker, -1) for marker in problem.reference.levels.markers]
    levels = np.pad(controls.observed, ((0, 0), (0, 1)), constant_values=np.nan)[:, columns]
    has_depths = controls.reads and all(reads.has_depth for reads in (*controls.reads, *problem.reads))
    depths = np.pad(controls.depths, ((0, 0), (0, 1)))[:, columns] if has_depths else None
    aligned = Controls(controls.samples, levels, depths)
    is_missing = np.isnan(means := aligned.summarise().means)
    normal = np.where(is_missing, np.median(problem.design.matrix, axis=1), means)
    extended = problem.replace_reference(problem.reference.add_types([NORMAL_TYPE], normal[:, None]))
    return replace(extended, observed=np.where(is_missing, np.nan, problem.observed), controls=aligned)
