"""Build a reference from purified arrays or sequencing samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix, is_snp_probe, normalise_marker_id
from methcensus.core.options import reject_inputs
from methcensus.core.reference import Reference
from methcensus.core.result import Output, Result
from methcensus.core.scales import convert_to_levels
from methcensus.deconvolution.normalisation import normalise_values
from methcensus.formats.genome.regions import read_regions_with_targets
from methcensus.formats.microarray.idat_samples import is_idat_sheet
from methcensus.formats.microarray.matrix import read_matrix
from methcensus.formats.results.fractions import read_truth
from methcensus.formats.results.reference import write_reference
from methcensus.formats.tables.sample_sheet import read_purified_sheet
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.extend_reference import extend_reference
from methcensus.jobs.idat_inputs import exclude_failed_samples, open_purified_idats
from methcensus.jobs.job import Workspace, define_job
from methcensus.loaders.purified_arrays import ArrayLevels, open_arrays
from methcensus.markers.options import MarkerOptions, ProbeOptions
from methcensus.markers.statistics import Moments

if TYPE_CHECKING:
    from methcensus.loaders.purified_counts import CountsInput


@define_job("marker-select")
def select_markers(
    workspace: Workspace,
    options: MarkerOptions,
    samples: TableInput,
    matrices: Sequence[TableInput] = (),
    counts: CountsInput | None = None,
    mixtures: TableInput | None = None,
    truth: TableInput | None = None,
    extend: TableInput | str | None = None,
    probes: TableInput | str | None = None,
    within: TableInput | None = None,
    **genome: Any,
) -> Result:
    """`genome` has `fasta`, `regions` and `exclude`. `extend` and `probes` may be published names.

    The result's value is the number of samples.
    """
    if bool(mixtures) != bool(truth) or (mixtures and options.rule != "idol"):
        raise InputError("--mixtures and --truth require each other, and --rule idol.")
    has_arrays, regions = bool(matrices or (counts is None and is_idat_sheet(samples))), genome.pop("regions", None)
    if has_arrays:
        reject_inputs("on arrays", regions=regions, within=within, exclude=genome.get("exclude"))
        options.check_for_arrays()
    else:
        options.check_for_sequencing()
        options.reject_idat_options()
    if not extend:
        reject_inputs("without --extend", probes=probes)
    if extend:
        reject_inputs("with --extend", regions=regions, within=within, exclude=genome.get("exclude"))
        options.reject_selection_options("with --extend")
        options.reject(["measure"], "with --extend")
        arguments = extend, samples, matrices if has_arrays else None, counts, probes, genome.get("fasta")
        reference, qc, sheet = extend_reference(workspace, options, *arguments)
    elif has_arrays:
        sheet = read_purified_sheet(samples, with_files=False)
        idats = open_purified_idats(matrices, samples, sheet, options)
        workspace.declare_outputs(["reference.tsv"], idats.paths)
        matrices = [matrix for matrix, _ in idats.convert_inputs(workspace)]
        sheet, status_warnings = exclude_failed_samples(sheet, idats.statuses)
        arrays = open_arrays(matrices, sheet, workspace.threads)
        reference, qc = _select_probes(arrays, sheet.cell_types, options, mixtures, truth)
        qc |= idats.qc | {"warnings": [*idats.warnings, *status_warnings, *qc["warnings"]]}
    else:
        from methcensus.jobs.select_blocks import measure_regions, select_blocks  # these import numba
        from methcensus.loaders.purified_counts import open_purified, resolve_inputs

        if regions:
            reject_inputs("with --regions", within=within)
            options.reject_selection_options("with --regions, which keeps every region (--within searches them)")
        inputs = resolve_inputs(samples, counts, options.format, regions=within, **genome)
        sheet = inputs.sheet
        workspace.declare_outputs(["reference.tsv"], inputs.paths)
        with open_purified(inputs, workspace.temp_directory, workspace.workers) as purified:
            reference, qc = (
                measure_regions(purified, *read_regions_with_targets(regions), options)
                if regions
                else select_blocks(purified, options)
            )
    if sheet.unlabelled:
        qc["warnings"].append(f"{format_names(sheet.unlabelled)} have no cell type in {samples}, and were left out.")
    qc["unlabelled"] = sheet.unlabelled
    return Result({"reference.tsv": make_reference_output(reference)}, qc, len(sheet.samples))


def _select_probes(
    arrays: ArrayLevels, labels: list[str], options: ProbeOptions, mixtures: TableInput | None, truth: TableInput | None
) -> tuple[Reference, dict[str, Any]]:
    """`labels` has each sample's cell type. One pass computes the statistics, and a second reads the markers."""
    from methcensus.markers.probes import (  # imports SciPy
        assess_reference,
        build_reference,
        refine_by_idol,
        select_probe_rows,
    )

    true_fractions = read_truth(truth) if truth else None
    cell_types = list(dict.fromkeys(labels))
    groups = np.array([cell_types.index(name) for name in labels])
    full_matrix = None if options.normalise == "none" else arrays.read_all()
    markers: list[str] = []
    parts, snp_count = [], 0
    for block in [full_matrix] if full_matrix else arrays.read_blocks():
        markers += block.markers
        values = block.values
        if snp_rows := [row for row, marker in enumerate(block.markers) if is_snp_probe(marker)]:
            values, snp_count = values.copy(), snp_count + len(snp_rows)
            values[snp_rows] = np.nan  # they measure the donor's genotype, and a probe without values is not selected
        parts.append(Moments.from_values(values, groups, len(cell_types)))
    moments = Moments.concatenate(parts)
    del parts
    targets: dict[str, str] = {}
    spellings: dict[str, str] = {}  # as in the matrix, without a probe's replicate suffix
    for row, target in select_probe_rows(moments, cell_types, options).items():  # before any normalisation
        key = normalise_marker_id(markers[row])
        targets.setdefault(key, target)
        spellings.setdefault(key, markers[row].strip()[: len(key)])
    if full_matrix:
        table = replace(full_matrix, values=normalise_values(full_matrix.values, options.normalise))
    else:
        table = arrays.read_markers(list(targets))
    levels = Matrix(list(spellings.values()), table.columns, table.get_values(list(targets)), table.source)
    reference = build_reference(levels, labels, list(targets.values()), options.normalise)
    if mixtures and true_fractions:
        table = read_matrix(mixtures, targets)
        training = replace(table, values=convert_to_levels(table.values).values), true_fractions
        reference = refine_by_idol(reference, training, options)
    elif options.rule == "idol":
        reference = refine_by_idol(reference, None, options)
    qc, warnings = assess_reference(reference, options)
    missing_count = int((~moments.is_complete).sum()) - snp_count
    probe_counts = {"probes": len(markers), "snp_probes": snp_count, "probes_missing_in_a_cell_type": missing_count}
    return reference, probe_counts | arrays.qc | qc | {"warnings": [*arrays.warnings, *warnings]}


def make_reference_output(reference: Reference) -> Output:
    def load_frame() -> Any:
        from methcensus.formats.tables.dataframe import (
            make_reference_frame,  # imports pandas, which commands do not need
        )

        return make_reference_frame(reference)

    return Output(partial(write_reference, reference=reference), load_frame)
