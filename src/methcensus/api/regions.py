"""`udmr-scan`, and `marker-select` on sequencing data, as functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from methcensus.api.arguments import FileOrFrame, convert_input, run_job
from methcensus.api.markers import CellTypes, convert_sheet, pop_inputs
from methcensus.api.results import RunTables, UnsavedRun
from methcensus.formats.sequencing.wide import pair_columns
from methcensus.formats.tables.dataframe import read_counts_frame
from methcensus.jobs.scan_udmrs import scan_udmrs as scan_udmrs_job
from methcensus.jobs.select_markers import select_markers
from methcensus.loaders.count_sources import FrameCounts
from methcensus.markers.options import MarkerOptions, ScanOptions

type CountSamples = FileOrFrame | Mapping[str, FileOrFrame]


@dataclass(frozen=True, repr=False)
class RegionReference(RunTables):
    reference: pd.DataFrame  # the columns of P.reference.tsv, indexed by marker; its `attrs` are the file's ## lines
    qc: dict[str, Any]


def scan_udmrs(
    samples: CountSamples | None = None, cell_types: CellTypes | None = None, **options: Any
) -> RegionReference:
    """Find uniformly methylated regions that distinguish each pair of cell types, as `udmr-scan` does.

    Args:
        samples: for each sample, its file or a frame with `chrom`, `start`, `methylated` and `total`. Or one wide table
            with `chrom`, `start`, and `X_meth` and `X_depth` for each sample X.
        cell_types: the samples to use and their cell types, as for `select_markers`. By default each sample is a cell
            type. Without `samples`, this is a sheet that also has the column `file`.
        options: the command's other arguments with `_` for `-`, as in `per_pair=50, fasta="genome.fa"`. `regions` and
            `exclude` are files, or frames with `chrom`, `start` and `end`.
    """
    inputs = pop_inputs(options, "fasta", "regions", "exclude") | {"samples": convert_sheet(cell_types)}
    with run_job(scan_udmrs_job, ScanOptions, options, table=convert_counts(samples), **inputs) as result:
        return RegionReference(result.outputs["reference.tsv"].load(), result.qc, _run=UnsavedRun(result))


def select_regions(
    samples: CountSamples | None = None, cell_types: CellTypes | None = None, **options: Any
) -> RegionReference:
    """Select each cell type's best segments or windows, as `marker-select` does for sequencing files.

    The arguments are those of `scan_udmrs`, with the options of `marker-select`, as in `rule="welch", markers=50`.
    Here `within` limits the search, `regions` are all kept, and `extend` is a reference to add the cell types to.
    """
    inputs = pop_inputs(options, "fasta", "regions", "within", "exclude", "extend", "probes")
    inputs |= {"samples": convert_sheet(cell_types)}
    with run_job(select_markers, MarkerOptions, options, counts=convert_counts(samples), **inputs) as result:
        return RegionReference(result.outputs["reference.tsv"].load(), result.qc, _run=UnsavedRun(result))


def convert_counts(samples: CountSamples | None) -> Any:
    if isinstance(samples, pd.DataFrame):
        coordinates = samples[[name for name in ("chrom", "start", "end") if name in samples]]
        samples = {
            name: coordinates.assign(methylated=samples.iloc[:, methylated], total=samples.iloc[:, total])
            for name, (methylated, total) in pair_columns(list(map(str, samples.columns)), "the table").items()
        }
    if not isinstance(samples, Mapping):
        return convert_input(samples)
    return {
        str(name): FrameCounts(f"the counts of {name}", partial(read_counts_frame, item))
        if isinstance(item, pd.DataFrame)
        else convert_input(item)
        for name, item in samples.items()
    }
