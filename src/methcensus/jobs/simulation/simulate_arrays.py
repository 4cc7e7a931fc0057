"""Mix purified arrays in known fractions, by the protocol of De Ridder 2024."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.core.matrix import Matrix
from methcensus.core.mixtures import MixtureDesign, align_fractions, assign_samples, mix_levels
from methcensus.core.options import reject_inputs
from methcensus.core.result import Output, Result
from methcensus.formats.results.fractions import read_truth
from methcensus.formats.tables.delimited import write_tsv
from methcensus.formats.tables.sample_sheet import PurifiedSheet, read_purified_sheet
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.loaders.purified_arrays import open_arrays
from methcensus.simulation.options import ArrayMixtureOptions, ReadMixtureOptions

DECIMALS = 6


@define_job("methcensus simulate")
def simulate_arrays(
    workspace: Workspace,
    options: ArrayMixtureOptions,
    matrices: Sequence[TableInput],
    samples: TableInput,
    fractions: TableInput | None,
    around: TableInput | None,
) -> Result:
    """The result's value is the number of cell types."""
    if not matrices:
        raise InputError("give the MATRIX of purified samples. For sequencing files, use `methcensus simulate reads`.")
    workspace.declare_outputs(["mixtures.tsv", "truth.tsv"])
    sheet = read_purified_sheet(samples, with_files=False)
    names, weights, truth = design_mixtures(np.random.default_rng(options.seed), options, sheet, fractions, around)
    arrays = open_arrays(matrices, sheet, workspace.threads)

    def write_levels(path: Path) -> None:
        rows = (
            (probe, *levels)
            for block in arrays.read_blocks()
            for probe, levels in zip(
                block.markers, mix_levels(block.values, weights).round(DECIMALS).tolist(), strict=True
            )
        )
        write_tsv(path, ["probe", *names], rows)

    def load_levels() -> Matrix:
        probes, parts = zip(
            *((block.markers, mix_levels(block.values, weights)) for block in arrays.read_blocks()), strict=True
        )
        return Matrix([probe for part in probes for probe in part], names, np.concatenate(parts), "the mixtures")

    # The matrix is read only when an output is requested, which then updates `arrays.qc` and its warnings in place.
    qc: dict[str, Any] = arrays.qc
    sources = {name: list_mixed_samples(sheet, row) for name, row in zip(names, weights, strict=True)}
    qc.update(unlabelled=sheet.unlabelled, mixtures=sources, warnings=arrays.warnings)
    return Result({"mixtures.tsv": Output(write_levels, load_levels), "truth.tsv": truth}, qc, len(sheet.types))


def design_mixtures(
    rng: np.random.Generator,
    options: ArrayMixtureOptions | ReadMixtureOptions,
    sheet: PurifiedSheet,
    fractions: TableInput | None,
    around: TableInput | None = None,
) -> tuple[list[str], Floats, Output]:
    """Read `fractions` or draw them. Returns the mixtures' names, their weights (mixtures × samples) and the truth."""
    types = sheet.types
    if fractions:
        options.reject(["mixtures", "design"], "with --fractions")
        reject_inputs("with --fractions", around=around)
        table = read_truth(fractions)
        names, values = table.markers, align_fractions(table, types)
    else:
        if around:
            options.reject(["design"], "with --around")
        names = [f"mixture{number:0{len(str(options.mixtures))}}" for number in range(1, options.mixtures + 1)]
        design = MixtureDesign(options.mixtures, options.design, read_truth(around) if around else None)
        values = design.draw_fractions(rng, types)
    weights = assign_samples(rng, values, np.array([types.index(name) for name in sheet.cell_types]))
    return names, weights, make_table_output({"sample": names, **dict(zip(types, values.T.tolist(), strict=True))})


def list_mixed_samples(sheet: PurifiedSheet, weights: Floats) -> list[str]:
    return [sheet.samples[index] for index in np.flatnonzero(weights)]
