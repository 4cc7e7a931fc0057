"""Rank methods, normalisations and marker counts by their errors on mixtures of known fractions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from methcensus.core.errors import InputError
from methcensus.core.matrix import Matrix
from methcensus.core.mixtures import MixtureDesign
from methcensus.core.options import reject_inputs
from methcensus.core.progress import track_items
from methcensus.core.reference import Reference
from methcensus.core.result import Result
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.options import ALL, NORMALISATIONS, expand_names
from methcensus.evaluation.benchmark import (
    COMPLETE,
    Grid,
    LevelsLoader,
    ReferenceBuilder,
    generate_external_trials,
    generate_held_out_trials,
    rank_settings,
)
from methcensus.evaluation.options import BenchmarkOptions
from methcensus.formats.microarray.matrix import read_matrix
from methcensus.formats.results.fractions import read_truth
from methcensus.formats.results.reference import read_reference
from methcensus.formats.tables.sample_sheet import PurifiedSheet, read_purified_sheet
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.loaders.benchmark_sources import CACHED_SELECTIONS, make_array_source
from methcensus.loaders.purified_arrays import open_arrays
from methcensus.markers.options import DEFAULT_MARKER_COUNT, REGION_OPTION_NAMES, MarkerOptions

SUFFIXES = ("ranking.tsv", "scores.tsv")


@define_job("methcensus benchmark")
def run_benchmark(
    workspace: Workspace,
    options: BenchmarkOptions,
    matrices: Sequence[TableInput],
    samples: TableInput | None,
    reference: TableInput | None,
    mixtures: TableInput | None,
    truth: TableInput | None,
    around: TableInput | None,
    **genome: Any,
) -> Result:
    """`genome` has `fasta`, `regions` and `exclude`. The result's value has the complete scenario's RMSEs by rank."""
    if bool(samples) == bool(reference) or bool(mixtures) != bool(truth):
        raise InputError("give either --samples or --reference, and --mixtures together with --truth.")
    if matrices or reference:
        options.reject(REGION_OPTION_NAMES, "without sequencing files")
        reject_inputs("without sequencing files", regions=genome.get("regions"), exclude=genome.get("exclude"))
    if mixtures:
        options.reject(["count", "design"], "with --mixtures")
        reject_inputs("with --mixtures", around=around)
    elif around:
        options.reject(["design"], "with --around")
    grid = Grid(
        expand_names(options.method or [ALL], METHODS, "method"),
        expand_names(options.normalise or ["none"], NORMALISATIONS, "normalisation"),
        options.markers or (None if reference else DEFAULT_MARKER_COUNT,),
        options.depth or (None,),
        options.leave_out,
        options.add,
        MixtureDesign(options.count, options.design, read_truth(around) if around else None, options.seed),
    )
    if reference:
        options.reject(["rule"], "with --reference")
        if matrices:
            raise InputError("a MATRIX of purified samples has no effect with --reference. Give it with --samples.")
        if not mixtures:
            raise InputError("a reference has no samples to hold out. Give --mixtures and --truth, or --samples.")
        if options.markers:
            raise InputError("--markers needs purified samples to select markers from. Replace --reference with them.")
        workspace.declare_outputs(SUFFIXES)
        sheet, build = _make_reference_source(read_reference(reference))
    elif samples and matrices:
        workspace.declare_outputs(SUFFIXES)
        sheet = read_purified_sheet(samples, with_files=False)
        arrays = open_arrays(matrices, sheet, workspace.threads)
        build, get_levels = make_array_source(arrays.read_all(), sheet.cell_types, options.rule)
        del arrays  # frees the joined matrices
    else:
        sheet, build, get_levels = _make_sequencing_source(workspace, options, samples, genome)
    if mixtures and truth:
        levels = read_matrix(mixtures, None, workspace.threads)
        if overlap := set(levels.columns) & set(sheet.samples):
            raise InputError(f"{min(overlap)} is both a mixture and a purified sample, which would bias its scores.")
        trials = generate_external_trials(build, sheet.cell_types, levels, read_truth(truth), grid)
    else:
        trials = generate_held_out_trials(build, get_levels, sheet.cell_types, grid)
    trials = track_items(trials, "Benchmarking", "trials", grid.count_trials(sheet.types, is_held_out=not mixtures))
    ranking = rank_settings(trials, grid, workspace.threads)
    outputs = {
        suffix: make_table_output(dict(zip(header, zip(*rows, strict=True), strict=True)))
        for suffix, (header, rows) in zip(
            SUFFIXES, (ranking.tabulate_overall(), ranking.tabulate_by_type()), strict=True
        )
    }
    errors = {setting: scores[-1].rmse for setting, scores in ranking.scores.items() if setting.scenario == COMPLETE}
    return Result(outputs, ranking.qc, errors)


def _make_reference_source(reference: Reference) -> tuple[PurifiedSheet, ReferenceBuilder]:
    """Each cell type of `reference` acts as one unnamed purified sample."""
    types = reference.cell_types
    return PurifiedSheet([], types), lambda rows, *_: reference.select_types([types[row] for row in rows])


def _make_sequencing_source(
    workspace: Workspace, options: BenchmarkOptions, samples: TableInput | None, genome: dict[str, Any]
) -> tuple[PurifiedSheet, ReferenceBuilder, LevelsLoader]:
    from methcensus.formats.genome.known_sites import open_genome_sites  # these import numba, which arrays do not need
    from methcensus.jobs.select_blocks import select_blocks
    from methcensus.loaders.marker_reader import MarkerReader
    from methcensus.loaders.purified_counts import open_purified, resolve_inputs

    marker_options = MarkerOptions(options.rule, **{name: getattr(options, name) for name in REGION_OPTION_NAMES})
    marker_options.check_for_sequencing()
    inputs = resolve_inputs(samples, None, options.format, **genome)
    sheet = inputs.sheet
    workspace.declare_outputs(SUFFIXES, sheet.files)

    @lru_cache(CACHED_SELECTIONS)
    def build_reference(rows: tuple[int, ...], count: int | None) -> Reference:
        subsheet = PurifiedSheet([sheet.samples[row] for row in rows], [sheet.cell_types[row] for row in rows])
        subset = replace(inputs, sheet=subsheet, data=[sheet.files[row] for row in rows])
        with open_purified(subset, workspace.temp_directory, workspace.workers) as purified:
            return select_blocks(purified, replace(marker_options, markers=count))[0]

    def read_levels(rows: Sequence[int], reference: Reference) -> Matrix:
        assert reference.regions
        with open_genome_sites(inputs.fasta) as sites:
            reader = MarkerReader(reference, reference.regions, sites, keep_segments=False)
            values = np.array([reader.read_calls(sheet.files[row], options.format).reads[0].levels for row in rows]).T
        return Matrix(reference.levels.markers, [sheet.samples[row] for row in rows], values, "the held-out samples")

    return sheet, lambda rows, count, _: build_reference(tuple(rows), count), read_levels
