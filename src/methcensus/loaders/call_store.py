"""A sample's calls on disk, from which its counts, fragments and tallies are written in genome order."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    match_contigs,
    recognise_assembly,
)
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools, I64x2, compute_offsets
from methcensus.core.fragments import COLUMNS, Fragments, UxmRule, add_tallies
from methcensus.core.library_quality import LibraryQuality
from methcensus.core.parallel import Workers
from methcensus.core.regions import Regions
from methcensus.formats.genome.fasta import Fasta
from methcensus.formats.io.external_sort import BIN_BITS, SpilledList, SpillFile, open_spill, split_into_bins
from methcensus.formats.io.tabix import BED_COLUMNS, EncodedRows, open_table_writer
from methcensus.formats.sequencing import fragments as fragment_formats
from methcensus.formats.sequencing.counts import EXPORT_HEADERS, encode_counts, encode_export, format_counts_header
from methcensus.reads.alignment_files import AlignedSample
from methcensus.reads.calling import CallBatch
from methcensus.reads.collecting import count_calls, merge_strands, sort_fragments
from methcensus.reads.options import EXPORT_SUFFIXES
from methcensus.reads.site_index import find_cpg_positions
from methcensus.reads.variants import find_variant_sites

MAX_BUFFERED_CALLS = 1 << 20  # before they are sorted and spilled
FILTER_SIZE = 1 << 20
INDEXED_SUFFIXES = ("counts.tsv.gz", "fragments.tsv.gz", EXPORT_SUFFIXES["bedmethyl"], EXPORT_SUFFIXES["pat"])


class CallStore:
    """Writing or loading the counts sets `qc["sites"]`. `quality` must be set before a table is written."""

    def __init__(self, header: AlignedSample, workers: Workers, stack: ExitStack, temp_directory: Path) -> None:
        self.qc: dict[str, Any] = {"assembly": recognise_assembly(header.contigs, header.lengths)}
        self.quality: LibraryQuality | None = None
        self._contigs, self._workers = header.contigs, workers
        self._contig_lengths, self._contig_offsets = header.lengths, compute_offsets(header.lengths + 1)
        self._counts: SpillFile[Counts] = stack.enter_context(open_spill(temp_directory))
        self._fragments: SpillFile[Fragments] = stack.enter_context(open_spill(temp_directory))
        self._unsorted_fragments = SpilledList[Fragments](stack.enter_context(open_spill(temp_directory)))
        self._has_phases, self._call_count = False, 0
        self._variant_calls, self._excluded_sites = [np.zeros(0, np.int64)], np.zeros(0, np.int64)

    def add_batches(self, batches: Iterator[CallBatch], keep_fragments: bool, keep_for_tallies: bool) -> None:
        def iter_recorded() -> Iterator[CallBatch]:
            for batch in batches:
                self._variant_calls.append(batch.variant_calls)
                self._call_count += len(batch.calls)
                if keep_for_tallies:  # they are tallied once the variants are known
                    self._unsorted_fragments.append(replace(batch.fragments, contigs=[], phases=None))
                yield batch

        def sort_group(group: list[CallBatch]) -> tuple[Counts, Fragments | None]:
            counts = count_calls(np.concatenate([batch.calls for batch in group]))
            if not keep_fragments:
                return counts, None
            return counts, sort_fragments(Fragments.concatenate([batch.fragments for batch in group]))

        for counts, fragments in self._workers.map(sort_group, _group_batches(iter_recorded())):
            for bin_index, start, stop in self._split_loci(counts.loci >> 1):
                self._counts.add_part(bin_index, counts.take_rows(slice(start, stop)))
            if fragments:
                self._add_fragments(fragments)

    def _add_fragments(self, fragments: Fragments) -> None:
        self._has_phases |= fragments.phases is not None
        for bin_index, start, stop in self._split_loci(fragments.first_loci):
            self._fragments.add_part(bin_index, replace(fragments.slice_rows(start, stop), contigs=[]))

    def find_variants(self) -> Counts:
        """The sites with a variant, after the last batch."""

        def iter_parts() -> Iterator[Counts]:
            return (part for group in self._counts.iter_groups() for part in group)

        sites = find_variant_sites(np.concatenate(self._variant_calls), iter_parts(), self._call_count)
        parts = [Counts([], *np.zeros((3, 0), np.int64))]
        if len(sites):
            parts += [part.take_rows(_find_members(part.loci >> 1, sites)) for part in iter_parts()]
        return merge_strands(Counts.concatenate(parts))

    def exclude_sites(self, sites: I64) -> None:
        """From every output. A fragment that loses its first call may belong in a later bin, so it is added again."""
        self._excluded_sites = sites
        for group in self._fragments.iter_groups() if len(sites) else ():
            parts = [part.take_rows(np.flatnonzero(_find_members(part.first_loci, sites))) for part in group]
            if moved := self._filter_fragments(Fragments.concatenate(parts)):
                self._add_fragments(sort_fragments(moved))

    def _filter_fragments(self, fragments: Fragments) -> Fragments:
        is_excluded = _find_members(fragments.calls >> 1, self._excluded_sites)
        return fragments.filter_calls(~is_excluded) if is_excluded.any() else fragments

    def tally_fragments(self, regions: Regions, rule: UxmRule) -> I64x2:
        tallies = np.zeros((len(regions), len(COLUMNS)), np.int64)
        for fragments in self._unsorted_fragments:
            add_tallies(tallies, self._filter_fragments(fragments), regions, rule)
        return tallies

    def _split_loci(self, loci: I64) -> Iterator[tuple[int, int, int]]:
        contigs = get_contig_indices(loci)
        positions = np.minimum(get_positions(loci), self._contig_lengths[contigs])
        return split_into_bins(self._contig_offsets[contigs] + positions)

    def _join_counts(self, group: list[Counts]) -> Counts:
        """By strand: each locus is twice the site's, plus 1 for the bottom strand."""
        counts = replace(Counts.concatenate(group).sum_by_locus(), contigs=self._contigs)
        is_excluded = _find_members(counts.loci >> 1, self._excluded_sites)
        return counts.take_rows(~is_excluded) if is_excluded.any() else counts

    def _join_fragments(self, group: list[Fragments]) -> Fragments:
        fragments = Fragments.concatenate(group)
        if (is_moved := _find_members(fragments.first_loci, self._excluded_sites)).any():
            fragments = fragments.take_rows(np.flatnonzero(~is_moved))
        return replace(sort_fragments(self._filter_fragments(fragments)), contigs=self._contigs)

    def load_counts(self) -> Any:
        from methcensus.formats.tables.dataframe import (
            make_counts_frame,  # imports pandas, which the command does not need
        )

        counts = merge_strands(
            Counts.concatenate(list(self._workers.map(self._join_counts, self._counts.iter_groups())))
        )
        self.qc["sites"] = len(counts)
        return make_counts_frame(counts)

    def load_fragments(self) -> Any:
        from methcensus.formats.tables.dataframe import make_fragments_frame

        parts = list(self._workers.map(self._join_fragments, self._fragments.iter_groups()))
        return make_fragments_frame(Fragments.concatenate(parts)) if parts else None

    def write_counts(self, path: Path, export_paths: Mapping[str, Path]) -> None:
        """`export_paths` has a path for each per-site format that is written in the same pass."""

        def encode_group(group: list[Counts]) -> tuple[int, list[EncodedRows]]:
            counts = merge_strands(strand_counts := self._join_counts(group))
            return len(counts), [encode_counts(counts), *(encode_export(name, strand_counts) for name in export_paths)]

        self.qc["sites"] = 0
        with ExitStack() as stack:
            tables = [open_table_writer(path, format_counts_header(self.qc["assembly"], self.quality), self._contigs)]
            for name, export_path in export_paths.items():
                columns = BED_COLUMNS if EXPORT_SUFFIXES[name] in INDEXED_SUFFIXES else None
                tables.append(open_table_writer(export_path, EXPORT_HEADERS[name], self._contigs, columns))
            writers = [stack.enter_context(table) for table in tables]
            for site_count, chunks in self._workers.map(encode_group, self._counts.iter_groups()):
                self.qc["sites"] += site_count
                for writer, chunk in zip(writers, chunks, strict=True):
                    writer.write_rows(chunk)

    def write_fragments(self, path: Path) -> None:
        def encode_group(group: list[Fragments]) -> EncodedRows:
            fragments = self._join_fragments(group)
            return fragment_formats.encode_fragments(fragments.fill_phases() if self._has_phases else fragments)

        header = fragment_formats.format_fragments_header(self.qc["assembly"], self._has_phases, self.quality)
        with open_table_writer(path, header, self._contigs) as writer:
            for chunk in self._workers.map(encode_group, self._fragments.iter_groups()):
                writer.write_rows(chunk)

    def write_pat(self, fasta: Fasta, path: Path) -> int:
        """Returns the number of fragments written. Those on contigs that wgbstools does not number are omitted."""

        def encode_group(
            contig: int, positions: I64, first_number: int, group: list[Fragments]
        ) -> tuple[int, EncodedRows]:
            fragments = replace(
                self._join_fragments([replace(part, phases=None) for part in group]), contigs=pat_contigs
            )
            fragments = fragments.slice_rows(
                *np.searchsorted(get_contig_indices(fragments.first_loci), [contig, contig + 1])
            )
            return int(fragments.copies.sum()), fragment_formats.encode_pat(fragments, positions, first_number)

        sample_contigs = match_contigs(fasta.contigs, self._contigs)
        pat_contigs = list(self._contigs)  # wgbstools queries a pat file by the FASTA's names
        for name, sample_index in zip(fasta.contigs, sample_contigs.tolist(), strict=True):
            if sample_index >= 0:
                pat_contigs[sample_index] = name
        first_number, written_count = 1, 0
        with open_table_writer(path, "", pat_contigs, fragment_formats.PAT_INDEX_COLUMNS, csi=True) as writer:
            for index in fragment_formats.list_numbered_contigs(fasta.contigs):
                positions = find_cpg_positions(partial(fasta.fetch_bases, index), fasta.lengths[index])
                if (contig := sample_contigs[index]) >= 0:
                    first_bin, last_bin = (self._contig_offsets[contig : contig + 2] >> BIN_BITS).tolist()
                    encode = partial(encode_group, contig, positions, first_number)
                    for count, chunk in self._workers.map(encode, self._fragments.iter_groups(first_bin, last_bin + 1)):
                        written_count += count
                        writer.write_rows(chunk)
                first_number += len(positions)
        return written_count


def _find_members(loci: I64, sorted_sites: I64) -> Bools:
    """Which of `loci` are in `sorted_sites`. Most are not, and a table of their low bits excludes those at once."""
    is_member = np.zeros(len(loci), bool)
    if len(loci) and len(sorted_sites):
        start, stop = np.searchsorted(sorted_sites, [loci.min(), loci.max() + 1])
        table = np.zeros(FILTER_SIZE, bool)
        table[sorted_sites[start:stop] & FILTER_SIZE - 1] = True
        rows = np.flatnonzero(table[loci & FILTER_SIZE - 1])
        is_member[rows] = np.isin(loci[rows], sorted_sites[start:stop])
    return is_member


def _group_batches(batches: Iterator[CallBatch]) -> Iterator[list[CallBatch]]:
    group, call_count = [], 0
    for batch in batches:
        group.append(batch)
        call_count += len(batch.calls)
        if call_count >= MAX_BUFFERED_CALLS:
            yield group
            group, call_count = [], 0
    if group:
        yield group
