"""`marker-select --extend`: measure purified samples at a reference's markers, and add their cell types to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from methcensus.core.catalogue import PROBES, REFERENCE
from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix
from methcensus.core.reference import LEVEL, Reference, Replicates
from methcensus.core.scales import UNKNOWN
from methcensus.deconvolution.options import MIN_OVERLAP, FitOptions
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.reference import prepare_reference, split_invariants
from methcensus.deconvolution.samples import SampleLevels
from methcensus.formats.io.download import find_entry, resolve_table_path
from methcensus.formats.metadata import format_metadata
from methcensus.formats.results.reference import read_reference
from methcensus.formats.tables.delimited import write_columns
from methcensus.formats.tables.sample_sheet import PurifiedSheet, read_purified_sheet
from methcensus.formats.tables.stored import StoredTable, TableInput
from methcensus.jobs.idat_inputs import exclude_failed_samples, open_purified_idats
from methcensus.jobs.job import Workspace
from methcensus.loaders.marker_positions import MarkerLocator
from methcensus.loaders.samples import SampleFile, load_samples
from methcensus.markers.donors import Donors, compute_ratio
from methcensus.markers.extension import add_cell_types, count_specific_markers, find_closest_mixture
from methcensus.markers.options import MarkerOptions

if TYPE_CHECKING:
    from methcensus.loaders.purified_counts import CountsInput

MIN_DISTANCE = 0.05  # the RMS difference between two laboratories' levels of one cell type is about this


def extend_reference(
    workspace: Workspace,
    options: MarkerOptions,
    name: TableInput | str,
    samples: TableInput | None,
    matrices: Sequence[TableInput] | None,
    counts: CountsInput | None,
    probes: TableInput | str | None,
    fasta: Path | None,
) -> tuple[Reference, dict[str, Any], PurifiedSheet]:
    """`matrices` is None for sequencing data. Returns the extended reference, its QC and the sheet."""
    table = name if isinstance(name, StoredTable) else resolve_table_path(str(name), REFERENCE, options.accept_licence)
    probes_path = resolve_table_path(str(probes), PROBES, options.accept_licence) if probes else None
    original, entry = read_reference(table, str(name)), find_entry(str(name))
    reference, reference_qc = prepare_reference(original, FitOptions())
    if reference_qc["scale"] == "as-is" and reference.normalisation == "none":
        raise InputError(f"the values in {name} are not betas, percentages or M-values, so it cannot be extended.")
    qc: dict[str, Any] = {"warnings": []}
    if matrices is None:
        sheet, files = _list_sequencing_files(workspace, samples, counts, [table, probes_path])
    else:
        assert samples
        sheet = read_purified_sheet(samples, with_files=False, min_type_count=1)
        idats = open_purified_idats(matrices, samples, sheet, options)
        workspace.declare_outputs(["reference.tsv"], [table, probes_path, *idats.paths])
        files = idats.convert_inputs(workspace)
        sheet, status_warnings = exclude_failed_samples(sheet, idats.statuses)
        qc = idats.qc | {"warnings": [*idats.warnings, *status_warnings]}
    known_types = {cell_type.casefold(): cell_type for cell_type in reference.cell_types}
    if not (new_types := [cell_type for cell_type in sheet.types if cell_type.casefold() not in known_types]):
        raise InputError(f"{name} already has {format_names(sheet.types)}. Give the cell type to add another name.")

    # As for subtypes, the reference lacks the samples' cell type, so its fit is no evidence of their scale.
    plan = Plan(reference, FitOptions(), (), (reference.normalisation,), reference_qc, False, is_for_subtypes=True)
    locator = MarkerLocator(reference, probes_path, options.accept_licence, bool(entry) and reference.measure == LEVEL)
    groups, _, input_qc = load_samples(files, plan, options.format, locator, fasta, workspace.threads)
    measured = _average_by_type(groups, sheet, reference, options.min_depth)
    extended = add_cell_types(reference, measured.select_types(new_types))
    if len(original.levels.markers) == len(reference.levels.markers):  # restores the spelling of the IDs
        extended = replace(extended, levels=replace(extended.levels, markers=original.levels.markers))

    warnings = [*qc["warnings"], *input_qc.pop("warnings")]
    added_qc = {cell_type: _assess_added_type(extended, cell_type, warnings) for cell_type in new_types}
    for cell_type, levels in zip(measured.cell_types, measured.levels.values.T, strict=True):
        if known_type := known_types.get(cell_type.casefold()):
            differences = np.ma.masked_invalid(
                levels - reference.levels.values[:, reference.cell_types.index(known_type)]
            )
            warnings.append(
                f"{name} already has {known_type}, whose levels are kept. Its samples in the sheet differ from them "
                f"by {np.sqrt(np.ma.filled((differences**2).mean(), np.nan)):.3f} (RMS)."
            )
    if entry and entry.layers:
        warnings.append(f"only the first layer of {name} was extended. Give another to regress-deconv --subtypes.")
    qc |= input_qc | {"extended": reference_qc, "added": added_qc, "markers": len(extended.levels.markers)}
    by_type = {cell_type: each["specific_markers"] for cell_type, each in added_qc.items()}
    return extended, qc | {"markers_by_type": by_type, "warnings": warnings}, sheet


def _list_sequencing_files(
    workspace: Workspace, samples: TableInput | None, counts: CountsInput | None, other_inputs: list[Any]
) -> tuple[PurifiedSheet, list[SampleFile]]:
    """Also declares the output. Counts in a DataFrame are written to a temporary file."""
    from methcensus.loaders.purified_counts import resolve_inputs  # imports numba, which arrays do not need

    inputs = resolve_inputs(samples, counts, None, min_type_count=1)
    workspace.declare_outputs(["reference.tsv"], [*other_inputs, *inputs.paths])
    if not isinstance(inputs.data, Sequence):
        assert isinstance(counts, Path)
        return inputs.sheet, [(counts, None)]
    files: list[SampleFile] = []
    for index, (sample, source) in enumerate(zip(inputs.sheet.samples, inputs.data, strict=True)):
        if not isinstance(source, Path):
            from methcensus.formats.tables.dataframe import make_counts_frame  # imports pandas

            columns: Mapping[Any, Any] = make_counts_frame(source.read(str(source)).sum_by_locus()).to_dict("list")
            source = workspace.temp_directory / f"counts_{index}.tsv"
            write_columns(source, columns, format_metadata("counts", {}))
        files.append((source, sample))
    return inputs.sheet, files


def _average_by_type(
    groups: list[SampleLevels], sheet: PurifiedSheet, reference: Reference, min_depth: int
) -> Reference:
    """The sheet's cell types at the markers of `reference`. Arrays are averaged, and reads are pooled."""
    locations = {name: (group, index) for group in groups for index, name in enumerate(group.names)}
    if missing := [sample for sample in sheet.samples if sample not in locations]:
        raise InputError(
            f"the input has no column for {format_names(missing)} of the sheet. It has {format_names(locations)}."
        )
    numerators, denominators = np.zeros((2, len(sheet.samples), len(reference.levels.markers)))
    has_reads = all(group.reads for group in groups)
    for row, sample in enumerate(sheet.samples):
        group, index = locations[sample]
        if group.scales[index] == UNKNOWN:
            raise InputError(f"the values of {sample} in {group.source} are not betas, percentages or M-values.")
        if group.reads and group.reads[index].is_majority:
            raise InputError(f"the tallies of {sample} have no levels. Give its counts or fragments.")
        if has_reads:
            numerators[row], denominators[row] = group.reads[index].positive, group.reads[index].total
        else:
            levels: Floats = group.levels[reference.normalisation][index]
            numerators[row, group.rows], denominators[row, group.rows] = np.nan_to_num(levels), ~np.isnan(levels)
    donors, min_total = Donors(sheet.samples, sheet.cell_types), min_depth if has_reads else 1
    totals = donors.sum_by_type(denominators)
    values = compute_ratio(donors.sum_by_type(numerators), totals, min_total).T
    replicates = Replicates(sheet.samples, sheet.cell_types, compute_ratio(numerators, denominators, min_total).T)
    matrix = Matrix(reference.levels.markers, donors.types, values, "the samples")
    return Reference(matrix, replicates=replicates, depths=totals.T if has_reads else None)


def _assess_added_type(reference: Reference, cell_type: str, warnings: list[str]) -> dict[str, Any]:
    """Returns its QC values, and appends to `warnings`."""
    levels, column = reference.levels.values, reference.cell_types.index(cell_type)
    marker_count, covered_count = len(levels), int(np.count_nonzero(~np.isnan(levels[:, column])))
    coverage = f"{cell_type} has a level at {covered_count:,} of the {marker_count:,} markers"
    complete_count = np.count_nonzero(~np.isnan(levels).any(axis=1))
    min_count = MIN_OVERLAP * len(split_invariants(reference)[0].levels.markers)  # a panel lacks the invariant rows
    if covered_count < min_count or complete_count < len(reference.cell_types) + 2:
        raise InputError(
            f"{coverage} of {reference.levels.source}, too few to extend it. Check that the samples are of its "
            "platform and assembly, and for sequencing that they have --min-depth calls at its markers."
        )
    if covered_count < marker_count:
        warnings.append(f"{coverage}. The others are kept with NA, and most methods do not use them.")
    fractions, distance = find_closest_mixture(levels, column)
    closest_type = reference.cell_types[int(fractions.argmax())]
    if distance < MIN_DISTANCE:
        warnings.append(
            f"at these markers {cell_type} is within {distance:.3f} (RMS) of a mixture of the other cell types, mostly "
            f"{closest_type}, so their fractions will be confused. Select new markers from samples of all the types."
        )
    return {
        "markers_with_level": covered_count,
        "specific_markers": count_specific_markers(levels, column),
        "distance_to_mixture": round(distance, 4),
        "closest_type": closest_type,
    }
