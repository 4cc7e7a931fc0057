"""The sources of a cohort's counts: a file or a DataFrame for each sample, or one wide table."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.errors import InputError, format_names
from methcensus.formats.genome.known_sites import GenomeSites
from methcensus.formats.sequencing.calls import CallsFile, map_to_cpgs, require_cpg_rows
from methcensus.formats.sequencing.wide import WideTable


@dataclass(frozen=True)
class FrameCounts:
    """One sample's counts in a DataFrame."""

    description: str
    read: Callable[[str], Counts]  # takes the description, for error messages

    def __str__(self) -> str:
        return self.description


class FileSource:
    def __init__(self, sample: str, file: CallsFile) -> None:
        self.samples, self.file, self.assembly, self.warnings = [sample], file, file.assembly, file.warnings

    @property
    def by_cytosine(self) -> bool:
        return self.file.by_cytosine

    def read_batches(self) -> Iterator[list[Counts]]:
        return ([counts] for counts in self.file.iter_counts("keep"))

    def get_qc(self) -> dict[str, Any]:
        return self.file.get_qc()


class TableSource:
    """Samples with the same rows. Rows at adjacent positions indicate that the table has a row per strand."""

    file = assembly = None

    def __init__(self, samples: Sequence[str], batches: Iterator[list[Counts]], name: str, genome: GenomeSites | None):
        self.samples, self.by_cytosine, self.warnings = list(samples), False, list[str]()
        self._batches, self._name, self._genome, self._row_counts = batches, name, genome, Counter[str]()

    def read_batches(self) -> Iterator[list[Counts]]:
        by_strand = False
        for batch in self._batches:
            self._row_counts["rows"] += len(batch[0])
            by_strand = by_strand or bool((np.diff(np.sort(batch[0].loci)) == 1).any())
            self.by_cytosine = by_strand and not self._genome
            if genome := self._genome:
                counters = [self._row_counts, *(Counter[str]() for _ in batch[1:])]  # each row is counted once
                batch = [map_to_cpgs(c, genome, by_strand, rows) for c, rows in zip(batch, counters, strict=True)]
                require_cpg_rows(self._row_counts, self._name, genome)
            yield batch
        if not self._row_counts["rows"]:
            raise InputError(f"{self._name} has no rows.")

    def get_qc(self) -> dict[str, Any]:
        return {"source": self._name, "format": "table", **self._row_counts}


CountSource = FileSource | TableSource


def open_sample_sources(
    samples: Sequence[str], inputs: Sequence[Path | FrameCounts], file_format: str | None, genome: GenomeSites | None
) -> list[CountSource]:
    return [
        FileSource(sample, CallsFile(item, file_format, genome))
        if isinstance(item, Path)
        else TableSource([sample], iter([[item.read(str(item))]]), str(item), genome)
        for sample, item in zip(samples, inputs, strict=True)
    ]


def open_wide_sources(table: WideTable, samples: Sequence[str], genome: GenomeSites | None) -> list[CountSource]:
    if missing := [sample for sample in samples if sample not in table.samples]:
        raise InputError(
            f"{table.path} has no columns for {format_names(missing)}. It has {format_names(table.samples)}."
        )

    def read_batches() -> Iterator[list[Counts]]:
        for batch, ends in table.iter_batches(samples):
            if (ends - batch[0].loci > 2).any():
                raise InputError(f"{table.path} has a row for each region. Give a table with a row for each CpG.")
            yield batch

    source = TableSource(samples, read_batches(), str(table.path), genome)
    if unused := [sample for sample in table.samples if sample not in samples]:
        source.warnings.append(f"{format_names(unused)} of {table.path} are not in the sheet, and are left out.")
    return [source]
