"""The counts of purified sequencing samples, and the part of the genome to search for markers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64, Bools, F64x2
from methcensus.core.errors import InputError, UsageError, format_names, make_unused_error
from methcensus.core.fragments import Fragments
from methcensus.core.parallel import Workers
from methcensus.core.regions import Regions
from methcensus.formats.genome.known_sites import GenomeSites, open_genome_sites
from methcensus.formats.genome.regions import make_coordinate_columns, read_regions
from methcensus.formats.names import parse_format
from methcensus.formats.sequencing.wide import WideTable, open_wide_table
from methcensus.formats.tables.sample_sheet import PurifiedSheet, find_reserved_name_error, read_purified_sheet
from methcensus.formats.tables.stored import TableInput
from methcensus.loaders.cohort import CohortCounts, open_cohort
from methcensus.loaders.count_sources import CountSource, FrameCounts, open_sample_sources, open_wide_sources
from methcensus.markers.donors import Donors

MAX_CELL_TYPES = 150  # run time grows with the number of pairs

type CountsInput = Path | Mapping[str, Path | FrameCounts]  # a wide table, or each sample's counts by name


@dataclass(frozen=True)
class CountInputs:
    sheet: PurifiedSheet
    data: WideTable | Sequence[Path | FrameCounts]  # in the order of the sheet
    file_format: str | None
    fasta: Path | None = None
    regions: TableInput | None = None
    exclude: TableInput | None = None

    @property
    def paths(self) -> list[Path]:
        """The per-sample files."""
        return [] if isinstance(self.data, WideTable) else [item for item in self.data if isinstance(item, Path)]

    def open_sources(self, genome: GenomeSites | None) -> list[CountSource]:
        if isinstance(self.data, WideTable):
            return open_wide_sources(self.data, self.sheet.samples, genome)
        return open_sample_sources(self.sheet.samples, self.data, self.file_format, genome)


def resolve_inputs(
    samples: TableInput | None,
    counts: CountsInput | None,
    file_format: str | None,
    min_type_count: int = 2,
    **genome_inputs: Any,
) -> CountInputs:
    """Without `counts`, the sheet `samples` lists the files. Without `samples`, each sample is a cell type."""

    def load_sheet(names: list[str]) -> PurifiedSheet:
        return read_purified_sheet(samples, False, min_type_count) if samples else PurifiedSheet(names, names)

    file_format = file_format and parse_format(file_format)
    if isinstance(counts, Path):
        if not (table := open_wide_table(counts)):
            raise InputError(
                f"{counts} needs the columns chrom, start, end, and X_meth and X_depth for each sample X. "
                "Give a sheet of files with --samples."
            )
        if file_format:
            raise make_unused_error("format", "with a TABLE")
        return CountInputs(load_sheet(table.samples), table, None, **genome_inputs)
    if counts is not None:
        sheet = load_sheet(list(counts))
        if missing := [sample for sample in sheet.samples if sample not in counts]:
            raise InputError(f"there are no counts of {format_names(missing)}.")
        return CountInputs(sheet, [counts[sample] for sample in sheet.samples], file_format, **genome_inputs)
    if not samples:
        raise UsageError("give --samples SHEET, a TABLE, or both.")
    sheet = read_purified_sheet(samples, True, min_type_count)
    return CountInputs(sheet, sheet.files, file_format, **genome_inputs)


@dataclass(frozen=True)
class PurifiedCounts:
    cohort: CohortCounts
    donors: Donors
    included: Regions | None
    excluded: Regions | None

    def is_allowed(self, starts: I64, ends: I64) -> Bools:
        """For each interval, whether its sites are all in one merged `included` region, and it avoids `excluded`."""
        allowed = ~self.excluded.overlaps_any(starts, ends) if self.excluded else np.ones(len(starts), bool)
        if self.included:
            merged_starts, merged_ends = self.included.merged
            allowed &= np.append(0, merged_ends)[np.searchsorted(merged_starts, starts, "right")] >= ends - 1
        return allowed

    def make_regions(self, starts: I64, ends: I64) -> Regions:
        """The regions are named chrom:start-end."""
        regions = Regions(self.cohort.contigs, starts, ends, [], self.cohort.assembly)
        return replace(
            regions, names=list(map("{}:{}-{}".format, *make_coordinate_columns(regions).values(), strict=True))
        )

    def sum_fragments(self, regions: Regions, add: Callable[[F64x2, Fragments, Regions], None]) -> Iterator[F64x2]:
        """For each sample, regions × (numerator, denominator), to which `add` has added each batch of fragments."""

        def sum_sample(sample: int) -> F64x2:
            sums, file_regions = np.zeros((len(regions), 2)), replace(regions, contigs=[])
            for fragments in self.cohort.fragment_files[sample].iter_fragments():
                if file_regions.contigs != fragments.contigs:
                    file_regions = regions.reindex_contigs(fragments.contigs)
                add(sums, fragments, file_regions)
            return sums

        return self.cohort.workers.map_as_step(
            sum_sample, range(len(self.donors.samples)), "Reading fragments", "files"
        )


@contextmanager
def open_purified(inputs: CountInputs, temp_directory: Path, workers: Workers) -> Iterator[PurifiedCounts]:
    region_sets = [read_regions(path) if path else None for path in (inputs.regions, inputs.exclude)]
    donors = Donors(inputs.sheet.samples, inputs.sheet.cell_types)
    if not 2 <= len(donors.types) <= MAX_CELL_TYPES:
        raise InputError(f"there are {len(donors.types):,} cell type(s). From 2 to {MAX_CELL_TYPES} are needed.")
    if problem := find_reserved_name_error(donors.types):
        raise InputError(problem)
    with (
        open_genome_sites(inputs.fasta, temp_directory) as genome,
        open_cohort(inputs.open_sources(genome), genome, temp_directory, workers) as cohort,
    ):
        yield PurifiedCounts(cohort, donors, *(regions and cohort.reindex_regions(regions) for regions in region_sets))
