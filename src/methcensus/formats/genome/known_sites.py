"""CpG positions that are known independently of a sample's file, from a genome or a reference."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    match_contigs,
    recognise_assembly,
    translate_loci,
)
from methcensus.core.dtypes import I32, I64, U8, Bools, Ints, find_run_starts
from methcensus.core.jit import kernel
from methcensus.formats.io.temporary import open_temp_directory

if TYPE_CHECKING:
    from methcensus.formats.genome.fasta import Fasta

AT_C, AT_G, ELSEWHERE = range(3)


class MarkerSites:
    def __init__(self, contigs: Sequence[str], loci: I64) -> None:
        self._contigs, self._loci = contigs, np.sort(loci)

    def contains(self, contigs: Sequence[str], loci: I64) -> Bools:
        return _is_member(translate_loci(loci, contigs, self._contigs), self._loci)


class GenomeSites:
    """Contigs are scanned when first requested."""

    def __init__(self, fasta: Fasta) -> None:
        self.fasta, self.contigs = fasta, fasta.contigs
        self.assembly = recognise_assembly(fasta.contigs, fasta.lengths)
        self._positions: dict[int, I32] = {}
        self._lock = threading.Lock()

    def get_positions(self, contig: int) -> I32:
        from methcensus.reads.site_index import find_cpg_positions

        with self._lock:
            if contig not in self._positions:
                cpgs = find_cpg_positions(partial(self.fasta.fetch_bases, contig), self.fasta.lengths[contig])
                self._positions[contig] = cpgs.astype(np.int32)
            return self._positions[contig]

    def contains(self, contigs: Sequence[str], loci: I64) -> Bools:
        return self.classify_loci(contigs, loci) == AT_C

    def classify_loci(self, contigs: Sequence[str], loci: I64) -> U8:
        """AT_C, AT_G or ELSEWHERE for each locus."""
        contig_indices = get_contig_indices(loci)
        if (contig_indices[1:] < contig_indices[:-1]).any():
            order, classes = np.argsort(loci), np.empty(len(loci), np.uint8)
            classes[order] = self.classify_loci(contigs, loci[order])
            return classes
        classes, start_indices = np.full(len(loci), ELSEWHERE, np.uint8), find_run_starts(contig_indices)
        genome_indices = match_contigs(
            (contigs[number] for number in contig_indices[start_indices].tolist()), self.contigs
        )
        for (first, stop), number in zip(pairwise([*start_indices, len(loci)]), genome_indices.tolist(), strict=True):
            if number >= 0:
                _classify_positions(get_positions(loci[first:stop]), self.get_positions(number), classes[first:stop])
        return classes

    @cached_property
    def numbering(self) -> dict[int, int]:
        """wgbstools' number for the first CpG of each contig that it numbers, in its order."""
        from methcensus.formats.sequencing.fragments import list_numbered_contigs

        contigs = list_numbered_contigs(self.contigs)
        start_indices = np.cumsum([1, *(len(self.get_positions(contig)) for contig in contigs)])
        return dict(zip(contigs, start_indices.tolist(), strict=False))


@kernel
def _classify_positions(positions: I64, sites: I32, classes: U8) -> None:
    """Fastest for sorted positions, each within a few sites of the previous one."""
    index = 0  # the first site whose G is not before the position
    for row in range(len(positions)):
        position = positions[row]
        if (index and sites[index - 1] + 1 >= position) or (index + 16 < len(sites) and sites[index + 16] < position):
            index, high = 0, len(sites)
            while index < high:
                middle = index + high >> 1
                index, high = (middle + 1, high) if sites[middle] + 1 < position else (index, middle)
        while index < len(sites) and sites[index] + 1 < position:
            index += 1
        if index < len(sites) and sites[index] <= position:
            classes[row] = position - sites[index]


def _is_member(values: Ints, ordered: Ints) -> Bools:
    if not len(ordered) or not len(values):
        return np.zeros(len(values), bool)
    low, high = np.searchsorted(ordered, [values.min(), values.max()])
    candidates = ordered[min(low, len(ordered) - 1) : high + 1]  # a short slice stays in cache
    return candidates[np.minimum(np.searchsorted(candidates, values), len(candidates) - 1)] == values


@contextmanager
def open_genome_sites(path: Path | None, parent_directory: Path | None = None) -> Iterator[GenomeSites | None]:
    if path is None:
        yield None
        return
    from methcensus.formats.genome.fasta import open_fasta

    with open_temp_directory(parent_directory) as temp_directory, open_fasta(path, temp_directory) as fasta:
        yield GenomeSites(fasta)
