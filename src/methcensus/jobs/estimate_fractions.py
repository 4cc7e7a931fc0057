"""Estimate cell-type fractions from matrices or sequencing files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from methcensus.core.catalogue import REFERENCE
from methcensus.core.errors import InputError, UsageError, format_names
from methcensus.core.estimates import FAILED, Estimates, list_sample_warnings
from methcensus.core.groups import GroupTable
from methcensus.core.options import reject_inputs
from methcensus.core.reference import LEVEL, Reference
from methcensus.core.result import Output, Result
from methcensus.deconvolution.calibration import Calibration, learn_calibration
from methcensus.deconvolution.fitting import run_plan
from methcensus.deconvolution.groups import CellTypes, list_members, select_groups
from methcensus.deconvolution.hierarchy import split_groups, split_type
from methcensus.deconvolution.layers import select_subtypes
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.options import FitOptions, expand_names
from methcensus.deconvolution.plan import Plan, make_plan
from methcensus.deconvolution.reference import summarise_markers
from methcensus.deconvolution.samples import SampleLevels
from methcensus.deconvolution.sums import compute_sums
from methcensus.formats.io.download import find_entry, is_auto_reference, is_cached, resolve_table_path
from methcensus.formats.io.qc import list_fingerprints
from methcensus.formats.microarray.idat_samples import is_idat_input, is_idat_sheet
from methcensus.formats.results.calibration import get_legacy_reference_id, read_calibrations, tabulate_calibrations
from methcensus.formats.results.fit import write_fit
from methcensus.formats.results.fractions import SUMS, make_estimate_outputs, read_truth
from methcensus.formats.results.reference import read_reference
from methcensus.formats.tables.group_table import read_group_table
from methcensus.formats.tables.sample_sheet import read_file_sheet
from methcensus.formats.tables.stored import StoredTable, TableInput
from methcensus.jobs.choose_reference import choose_reference
from methcensus.jobs.estimate_purity import estimate_purity
from methcensus.jobs.idat_inputs import IdatInputs
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.jobs.select_markers import make_reference_output
from methcensus.loaders.borrowed_invariants import load_borrowed_invariants
from methcensus.loaders.candidate_references import CandidateLoader
from methcensus.loaders.level_table import LevelTableLoader
from methcensus.loaders.marker_positions import MarkerLocator
from methcensus.loaders.samples import SampleFile, load_samples
from methcensus.preprocessing.options import IdatOptions
from methcensus.preprocessing.status import Statuses, apply_array_statuses

SUFFIXES = ("fractions.tsv", "estimates.tsv", "samples.tsv")
FIT, LEARNED, COMPONENTS, TUMOUR = "fit.tsv", "learned.reference.tsv", "components.tsv", "tumour.tsv.gz"
REFERENCE_OPTIONS = ("method", "normalise", "raw", "include", "exclude", "variance_floor", "unknowns", "split")
type Files = Sequence[TableInput] | Mapping[str, TableInput]
type Fitted = tuple[list[Estimates], dict[str, Output], dict[str, Any]]  # the runs, further outputs, and the QC


@define_job("regress-deconv")
def estimate_fractions(
    workspace: Workspace,
    options: FitOptions,
    files: Files,
    reference: TableInput | str | None = None,
    samples: TableInput | None = None,
    subtypes: TableInput | str | None = None,
    calibrate: TableInput | None = None,
    calibration: TableInput | None = None,
    probes: Path | str | None = None,
    fasta: Path | None = None,
    format: str | None = None,
    controls: Files | None = None,
    groups: TableInput | None = None,
) -> Result:
    """`reference`, `subtypes` and `probes` may be published names, and `reference` may be 'auto'.

    The result's value is the list of runs, and the list of their sums.
    """
    idat_sheet = samples if samples and is_idat_sheet(samples) else None
    sheet_samples, sheet_controls = read_file_sheet(samples) if samples and not idat_sheet else ([], [])
    sample_files, control_files = _name_files(files) + sheet_samples, _name_files(controls or []) + sheet_controls
    if not sample_files and not idat_sheet:
        raise UsageError("give a FILE, or --samples with a row that is not a control.")
    _check_combination(options, reference, bool(control_files), subtypes, calibrate, calibration)
    if not reference:
        reject_inputs("without --reference", groups=groups)
    entry = find_entry(str(reference))
    is_first_use, is_auto = entry is not None and not is_cached(entry), is_auto_reference(str(reference))
    names = filter(None, (None if is_auto else reference, subtypes))
    tables = {name: _resolve_reference(name, options) for name in names}
    probes = resolve_table_path(str(probes), "probes", options.accept_licence) if probes else None
    if workspace.sample and len(sample_files) == 1:
        sample_files = [(sample_files[0][0], workspace.sample)]
    idats = IdatInputs(sample_files, idat_sheet, options)
    has_control_idats = any(is_idat_input(source) for source, _ in control_files)
    control_idats = IdatInputs(control_files, None, options if has_control_idats else IdatOptions())
    paths, is_purity = idats.paths + control_idats.paths, not reference and not options.components
    is_learned = any(METHODS[name].min_samples for name in expand_names(options.method, METHODS, "method"))
    optional = {FIT: not is_purity, TUMOUR: is_purity, "calibration.tsv": calibrate, COMPONENTS: options.components}
    optional |= {LEARNED: is_learned or options.components, SUMS: reference}
    workspace.declare_outputs([*SUFFIXES, *filter(optional.get, optional)], [*paths, *tables.values(), probes])
    references = {name: read_reference(table, str(name)) for name, table in tables.items()}
    group_table = read_group_table(groups) if groups else None
    truth = read_truth(calibrate) if calibrate else None
    calibrations = read_calibrations(calibration) if calibration else {}
    sample_files, control_files = idats.convert_inputs(workspace), control_idats.convert_inputs(workspace)

    fitter = _Fitter(options, sample_files, control_files, format, probes, fasta, workspace.threads, idats.statuses)
    choice = None
    if is_auto:
        candidate_loader = CandidateLoader(sample_files, options, format, probes, fasta, workspace.threads)
        choice = choose_reference(candidate_loader, idats.statuses)
        reference = choice.name
    if reference:
        runs, outputs, qc = fitter.fit_reference(reference, subtypes, references, is_first_use, group_table)
    elif options.components:
        runs, outputs, qc = fitter.fit_components()
    else:
        loader = LevelTableLoader(options, format, fasta, workspace.threads)
        estimates, output, qc = estimate_purity(workspace, options, loader, sample_files, control_files)
        runs, outputs = [apply_array_statuses(estimates, idats.statuses)], {TUMOUR: output}
    runs = [replace(run, samples=workspace.name_samples(run.samples)) for run in runs]
    warnings = [*idats.warnings, *control_idats.warnings, *qc.pop("warnings")]
    if choice:
        runs, qc["reference_selection"] = list(map(choice.flag_outliers, runs)), choice.qc
        warnings += choice.warnings
    uncalibrated = runs
    if truth or calibrations:
        checksum = "+".join(qc[key]["checksum"] for key in ("reference", "subtypes") if key in qc)
        qc["calibration"] = learned = {}
        if truth:
            for run in runs:
                calibrations[run.method], learned[run.method] = learn_calibration(run, truth, checksum, options.raw)
            outputs["calibration.tsv"] = make_table_output(tabulate_calibrations(calibrations.values()))
        runs = _calibrate_runs(runs, calibrations, (checksum, get_legacy_reference_id(qc["reference"])), options.raw)
        if not all(each.reference_id for each in calibrations.values()):
            warnings.append("the calibration does not state its reference. Check that it was learned with this one.")
    first = runs[0]
    # Files are published only if they have a result. Without a prefix, the caller reads the statuses.
    if workspace.files and not options.keep_going and all(set(run.status) == {FAILED} for run in runs):
        raise InputError(f"no sample could be fitted. {first.samples[0]}: {first.reasons[0]}.")
    for run in reversed(runs):
        qc |= run.qc
        outputs |= {LEARNED: make_reference_output(run.learned)} if run.learned else {}
    qc |= {"methods": [run.method for run in runs], "samples": first.summarise_statuses(), **idats.qc}
    qc |= {"warnings": warnings + list_sample_warnings(first), "input_fingerprints": list_fingerprints(paths)}
    sums = [compute_sums(a, qc["groups"], b) for a, b in zip(runs, uncalibrated, strict=True) if "groups" in qc]
    return Result(make_estimate_outputs(runs, sums) | outputs, qc, (runs, sums))


def _name_files(files: Files) -> list[SampleFile]:
    return [(file, name) for name, file in files.items()] if isinstance(files, Mapping) else [(f, None) for f in files]


def _resolve_reference(name: TableInput | str, options: FitOptions) -> TableInput:
    return name if isinstance(name, StoredTable) else resolve_table_path(str(name), REFERENCE, options.accept_licence)


def _check_combination(
    options: FitOptions, reference: object, has_controls: bool, subtypes: object, calibrate: object, calibration: object
) -> None:
    if bool(subtypes) != bool(options.split) or (calibrate and calibration):
        raise UsageError("--subtypes and --split require each other, and --calibrate excludes --calibration.")
    if not reference and not options.components and not has_controls:
        raise UsageError("give --reference. Without one, give --components, or --controls for tumour purity.")
    if options.components and (reference or has_controls):
        raise UsageError("--components finds cell types without a --reference or --controls. Omit one of them.")
    if reference or options.components:
        options.reject(["ploidy"], "except with --controls and no --reference")
    if not reference:
        options.reject([*REFERENCE_OPTIONS, "min_overlap"], "without --reference")
        reject_inputs("without --reference", calibrate=calibrate, calibration=calibration)
    if has_controls:
        reject_inputs("with --controls", subtypes=subtypes)


@dataclass(frozen=True)
class _Fitter:
    """The inputs of a run, which are read again for each reference."""

    options: FitOptions
    sample_files: list[SampleFile]
    control_files: list[SampleFile]
    format: str | None
    probes: Path | None
    fasta: Path | None
    threads: int
    statuses: Statuses  # of the arrays

    def fit_reference(
        self,
        name: TableInput | str,
        subtypes: TableInput | str | None,
        loaded: dict[Any, Reference],
        is_first_use: bool,
        group_table: GroupTable | None,
    ) -> Fitted:
        """`loaded` has the references that were read already."""
        options, entry = self.options, find_entry(str(name))
        layers = {} if subtypes or not entry or self.control_files else entry.layers
        for other in (name, *layers.values()):
            if other not in loaded:
                loaded[other] = read_reference(_resolve_reference(other, options), str(other))
        plan = make_plan(loaded[name], options, bool(self.control_files))
        if plan.reads_range and not (options.include or options.exclude):
            plan = replace(plan, borrowed_invariants=load_borrowed_invariants(entry, is_first_use))
        fitted = plan.reference.cell_types
        if subtypes and options.split not in fitted:
            raise InputError(
                f"the reference has no cell type {options.split} to split. It has {format_names(fitted, 20)}."
            )
        splits = {str(options.split): subtypes} if subtypes else {k: v for k, v in layers.items() if k in fitted}
        fine_options = replace(options, method=plan.methods, normalise=plan.normalisations, include=(), exclude=())
        fine_plans = {key: make_plan(loaded[fine_name], fine_options) for key, fine_name in splits.items()}
        fine_types = {k: [t for t in fine.reference.cell_types if t not in layers] for k, fine in fine_plans.items()}
        groups, warnings = select_groups(group_table, CellTypes(loaded[name].cell_types, fitted, fine_types))
        members = list_members(groups)
        for cell_type in reversed(splits):
            members, fine_members = split_groups(members, cell_type, fine_types[cell_type])
            fine_plans[cell_type] = replace(fine_plans[cell_type], is_for_subtypes=True, groups=fine_members)
        runs, outputs, qc = self._fit_plan(replace(plan, groups=members), is_published=entry is not None)
        qc |= {"warnings": qc["warnings"] + warnings} | ({"groups": groups} if groups else {})
        for cell_type, fine_plan in fine_plans.items():
            fine_runs, _, fine_qc = self._fit_plan(fine_plan, is_published=entry is not None)
            if subtypes:
                qc["subtypes"] = fine_qc["reference"]
            else:
                qc.setdefault("layers", {})[cell_type] = fine_qc["reference"]
                fine_runs = [select_subtypes(run, layers) for run in fine_runs]
            by_method = {run.method: run for run in fine_runs}
            if absent := [run.method for run in runs if run.method not in by_method]:
                raise InputError(f"{absent[0]} cannot use {splits[cell_type]}.")
            raw = options.raw and bool(subtypes)
            runs = [split_type(run, by_method[run.method], cell_type, raw, fine_plan.groups) for run in runs]
        return runs, {} if splits else outputs, qc  # the fit has no levels for the subtypes

    def fit_components(self) -> Fitted:
        from methcensus.deconvolution.components import adapt_estimates  # these import SciPy
        from methcensus.loaders.learned_reference import learn_reference

        loader = LevelTableLoader(self.options, self.format, self.fasta, self.threads)
        failed = {sample for sample, (status, _) in self.statuses.items() if status == FAILED}
        learned = learn_reference(loader.load_table(self.sample_files), self.options, self.probes, failed)
        plan = replace(make_plan(learned.reference, self.options), is_for_subtypes=True)
        (estimates,), outputs, qc = replace(self, probes=None)._fit_plan(plan, is_published=False)
        qc |= {"components": learned.qc, "warnings": learned.warnings + qc["warnings"]}
        outputs[COMPONENTS] = make_table_output(learned.columns)
        return [replace(adapt_estimates(estimates), learned=learned.reference)], outputs, qc

    def _fit_plan(self, plan: Plan, is_published: bool) -> Fitted:
        options, may_download = self.options, is_published and plan.reference.measure == LEVEL
        locator = MarkerLocator(plan.counted_reference, self.probes, options.accept_licence, may_download)
        load_files = partial(
            load_samples, plan=plan, format=self.format, locator=locator, fasta=self.fasta, threads=self.threads
        )
        groups, read_errors, qc = load_files(self.sample_files)
        if groups and all(group.reads for group in groups):
            options.reject(["scale"], "on sequencing data")
        controls: list[SampleLevels] = []
        if self.control_files:
            controls, control_errors, control_qc = load_files(self.control_files)
            qc["control_inputs"] = control_qc["inputs"]
            qc["warnings"] += control_qc["warnings"]
            qc["warnings"] += [f"the control {name} is {error}." for name, error in control_errors.items() if error]
        runs, problem, skipped = run_plan(plan, groups, read_errors, self.threads, controls)
        if not runs:
            raise InputError("{} {}.".format(*next(iter(skipped.items()))))
        runs = [apply_array_statuses(run, self.statuses) for run in runs]
        reference_qc = plan.qc | summarise_markers(plan.reference, problem.marker_count if problem else None)
        qc = {"reference": reference_qc, **qc, "not_run": skipped}
        qc["warnings"] = _list_plan_warnings(plan, qc)
        return runs, {FIT: Output(partial(write_fit, problem=problem, estimates=runs[0]))} if problem else {}, qc


def _list_plan_warnings(plan: Plan, qc: dict[str, Any]) -> list[str]:
    warnings = [*plan.reference.levels.warnings, *qc["warnings"]]
    has_other_probes = any(file.get("rows_not_markers", 0) > file.get("markers_found", 0) for file in qc["inputs"])
    if plan.needs_all_probes and plan.reference.normalisation == "none" and has_other_probes:
        warnings.append(
            "the samples were normalised over all their probes, and the reference over its markers alone. "
            "marker-select --normalise treats a reference like the samples."
        )
    unweighted = [name for name in plan.methods if not (METHODS[name].is_weighted or METHODS[name].reads_range)]
    if plan.reference.weights is not None and unweighted:
        warnings.append(
            f"the column 'weight' of {plan.qc['source']} is used by {format_names(unweighted)} only to omit markers of "
            "weight 0. --method auto, rpc or nnls fits with the weights."
        )
    if len(plan.methods) < len(METHODS):
        warnings += [f"not run: {label} {reason}." for label, reason in qc["not_run"].items()]
    return warnings


def _calibrate_runs(
    runs: list[Estimates], calibrations: Mapping[str, Calibration], reference_ids: Sequence[str], raw: bool
) -> list[Estimates]:
    if absent := [run.method for run in runs if run.method not in calibrations]:
        raise InputError(
            f"the calibration is for {format_names(calibrations)}, not {absent[0]}. Use the same --method."
        )
    runs = [calibrations[run.method].correct_estimates(run) for run in runs]
    for run in runs:
        calibrations[run.method].check_scope(run, reference_ids, raw)
    return runs
