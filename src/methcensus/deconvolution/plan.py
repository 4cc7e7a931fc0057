"""The prepared reference, and the methods and normalisations to run with it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from methcensus.core.errors import InputError
from methcensus.core.estimates import NORMAL_TYPE, UNKNOWN_TYPE
from methcensus.core.groups import Members
from methcensus.core.matrix import KeysWithRangeProbes, is_probe
from methcensus.core.reference import LEVEL, Reference
from methcensus.deconvolution.methods import CONTROLS_METHOD, DEFAULT_FOR_TRANSFORMED, DEFAULT_METHOD, METHODS
from methcensus.deconvolution.normalisation import LEVEL_PRESERVING
from methcensus.deconvolution.options import NORMALISATIONS, FitOptions, expand_names
from methcensus.deconvolution.reference import has_beta_scale, prepare_reference, split_invariants


@dataclass(frozen=True)
class Plan:
    reference: Reference
    options: FitOptions
    methods: tuple[str, ...]
    normalisations: tuple[str, ...]  # applied to each sample separately, unless `options` names them
    qc: dict[str, Any]  # of the reference
    is_transformed: bool  # whether the reference file has z-scores or logarithms, which the samples must have too
    is_for_subtypes: bool = False  # such a reference lacks the other cell types, so its fit is no evidence of scale
    invariants: Reference | None = None  # the reference's probes at which all cell types agree
    borrowed_invariants: Reference | None = None  # such probes of another reference, for a table that has none
    groups: Sequence[Members] = ()  # of the reference's cell types; a method with intervals gives one for each sum
    invariant_regions: Reference | None = None  # in place of `invariants`, if the markers are regions

    @property
    def needs_all_probes(self) -> bool:
        return self.normalisations != ("none",)

    @property
    def reads_range(self) -> bool:
        return "none" in self.normalisations and any(METHODS[name].reads_range for name in self.methods)

    @property
    def counted_reference(self) -> Reference:
        """The rows at which sequencing files are counted: the markers, and then any invariant regions."""
        if self.invariant_regions and self.reads_range and self.reference.measure == LEVEL:
            return self.reference.append_regions(self.invariant_regions)
        return self.reference

    def extend_array_keys(self, keys: Collection[str]) -> Collection[str]:
        """`keys` of the markers, and those of the other probes that are to be read from an array."""
        if not self.reads_range:
            return keys
        tables = filter(None, (self.invariants, self.borrowed_invariants))
        extended = frozenset(keys).union(*(table.levels.markers for table in tables))
        return extended if self.invariants else KeysWithRangeProbes(extended)


def make_plan(reference: Reference, options: FitOptions, has_controls: bool = False) -> Plan:
    reference, qc = prepare_reference(reference, options)
    reference, invariants = split_invariants(reference)
    normalisations = expand_names(options.normalise, NORMALISATIONS, "normalisation") or (reference.normalisation,)
    if reference.normalisation != "none" and normalisations != (reference.normalisation,):
        raise InputError(f"{qc['source']} was built with --normalise {reference.normalisation}, and allows no other.")
    has_levels = has_beta_scale(reference) and set(normalisations) <= set(LEVEL_PRESERVING)
    default = CONTROLS_METHOD if has_controls else DEFAULT_METHOD if has_levels else DEFAULT_FOR_TRANSFORMED
    names = expand_names(options.method or [default], METHODS, "method")
    if has_controls and CONTROLS_METHOD not in names:
        raise InputError(f"controls are used only by the method {CONTROLS_METHOD}. Omit --method, or add it.")
    if has_controls and NORMAL_TYPE in reference.cell_types:
        raise InputError(f"{qc['source']} has a cell type named '{NORMAL_TYPE}', a reserved column name. Rename it.")
    for option in dict.fromkeys(option for method in METHODS.values() for option in method.options):
        users = [name for name, method in METHODS.items() if option in method.options]
        if set(names).isdisjoint(users):
            options.reject([option], f"without the method {' or '.join(users)}")
    adds_unknown = any(METHODS[name].has_unknown or "unknowns" in METHODS[name].options for name in names)
    if adds_unknown and UNKNOWN_TYPE in reference.cell_types:
        raise InputError(f"{qc['source']} has a cell type named '{UNKNOWN_TYPE}', a reserved column name. Rename it.")
    is_transformed = qc["scale"] == "as-is" and reference.normalisation == "none"
    plan = Plan(reference, options, names, normalisations, qc, is_transformed)
    is_sequenced = reference.regions is not None and not is_probe(reference.levels.markers[0])
    return replace(plan, invariant_regions=invariants) if is_sequenced else replace(plan, invariants=invariants)
