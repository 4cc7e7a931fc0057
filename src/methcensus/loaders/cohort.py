"""Many samples' counts, spilled to disk by genomic bin and read back one bin at a time.

Each file is read once and need not be sorted. Each thread holds one bin of all samples in memory.
A bin is part of one contig, or a pack of several small contigs.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import (
    MAX_POSITION,
    POSITION_BITS,
    POSITION_MASK,
    get_contig_indices,
    get_positions,
    make_loci,
    match_contigs,
    normalise_contig_name,
    require_same_assembly,
)
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, F64x2, Floats, find_run_starts
from methcensus.core.errors import InputError, format_names
from methcensus.core.parallel import Workers
from methcensus.core.regions import Regions
from methcensus.core.site_table import PackedCounts, SiteTable, build_site_table
from methcensus.formats.genome.known_sites import GenomeSites
from methcensus.formats.io.external_sort import SpilledList, SpillFile, open_spill
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.loaders.contig_packing import ContigPack, plan_packs
from methcensus.loaders.count_sources import CountSource

BIN_BITS = 22
BIN_OVERLAP = 1 << 16  # this many bases at the start of each bin are also stored with the previous bin
MAX_BUFFERED_ROWS = 1 << 21  # unsorted rows are buffered, or each bin would get many small parts
MIN_CONTIG_ROWS = 4096  # in one batch; a contig with fewer is deferred, since it may be small enough to pack
# The proportion of a sample's sites that the largest sample must also cover. Across assemblies it is a few percent.
MIN_SHARED_PROPORTION, MIN_SITES_TO_CHECK = 0.15, 200


class CohortCounts:
    def __init__(
        self,
        sources: Sequence[CountSource],
        genome: GenomeSites | None,
        spill: SpillFile[PackedCounts],
        deferred: SpilledList[tuple[int, Counts]] | None,
        workers: Workers,
    ) -> None:
        """`deferred` is an empty list for the rows of small contigs. Without it, no contigs are packed."""
        self.samples = [sample for source in sources for sample in source.samples]
        self.workers, self._sources, self._genome, self._spill = workers, sources, genome, spill
        assemblies = {source.samples[0]: source.assembly for source in sources}
        assemblies["the genome"] = genome.assembly if genome else None
        require_same_assembly(assemblies)
        self.assembly = next(filter(None, assemblies.values()), None)  # as spelled in the input
        self._lock, self._spill_indices = threading.Lock(), dict[str, int]()  # contigs in order of arrival
        self._row_counts, self._deferred = np.zeros(len(self.samples), np.int64), deferred
        self._packs: dict[int, ContigPack] = {}  # by bin key
        contigs_by_source = list(workers.map_as_step(self._read_source, sources, "Reading samples", "files"))
        names = {normalise_contig_name(name): name for contigs in reversed(contigs_by_source) for name in contigs}
        keys = sorted(self._spill_indices, key=_make_natural_sort_key)
        self.contigs = [names[key] for key in keys]
        self._spill_order = np.array([self._spill_indices[key] for key in keys], np.int64)
        self._contig_indices = np.argsort(self._spill_order)  # by spill index
        self._genome_indices = match_contigs(self.contigs, genome.contigs if genome else [])
        if deferred:
            self._pack_contigs(deferred)
        self._by_cytosine = np.array([source.by_cytosine for source in sources for _ in source.samples])
        self.warnings = [warning for source in sources for warning in source.warnings]
        self.qc: dict[str, Any] = {"inputs": [source.get_qc() for source in sources]}

    @property
    def fragment_files(self) -> list[CallsFile]:
        """Each sample's file, or an empty list unless all samples have fragments."""
        files = [source.file for source in self._sources if source.file and source.file.has_fragments]
        return files if len(files) == len(self.samples) else []

    def reindex_regions(self, regions: Regions) -> Regions:
        """Reindex `regions` by the cohort's contigs."""
        require_same_assembly({"the regions": regions.assembly, "the samples": self.assembly})
        return regions.reindex_contigs(self.contigs)

    def map_bins[Result](
        self, function: Callable[[SiteTable], Result], regions: Regions | None = None
    ) -> Iterator[Result]:
        """Apply `function` in order to each bin, or to those that overlap `regions`. Then validate the samples."""
        largest, totals = int(np.argmax(self._row_counts)), np.zeros(2 * len(self.samples) + 3, np.int64)

        def process_bin(bin_key: int) -> tuple[I64, Result]:
            table, dropped_count = self._load_table(bin_key)
            if (invalid := (table.methylated > table.total).any(axis=1)).any():
                raise InputError(f"{self.samples[invalid.argmax()]} has a site with more methylated calls than calls.")
            covered = table.total > 0
            site_counts = map(np.count_nonzero, (*covered, *(covered & covered[largest]), table.is_ambiguous))
            return np.array([*site_counts, len(table), dropped_count]), function(table)

        bin_keys = self._list_bins(regions)
        for site_counts, result in self.workers.map_as_step(process_bin, bin_keys, "Scanning the genome", "bins"):
            totals += site_counts
            yield result
        covered, shared = totals[:-3].reshape(2, -1)
        if regions and not covered.any():
            raise InputError("the samples have no calls near the regions. Check that they are on one assembly.")
        outliers = np.flatnonzero((covered >= MIN_SITES_TO_CHECK) & (shared < MIN_SHARED_PROPORTION * covered))
        if len(outliers):
            raise InputError(
                f"few sites of {format_names(self.samples[s] for s in outliers)} are in {self.samples[largest]}: "
                f"one is on another assembly, or its positions are shifted. Give --fasta to identify which."
            )
        self.qc |= zip(("sites_of_unknown_strand", "sites", "cytosines_not_placed"), totals[-3:].tolist(), strict=True)
        self.qc["sites_covered"] = dict(zip(self.samples, covered.tolist(), strict=True))

    def sum_counts(self, regions: Regions) -> tuple[F64x2, F64x2]:
        """Return methylated and total calls, each samples × regions."""

        def sum_bin(bin_key: int) -> tuple[I64, Floats]:
            origin, size = self._get_origin(bin_key), 1 << BIN_BITS
            span = pack.span if (pack := self._packs.get(bin_key)) else range(origin, origin + size)
            rows = np.flatnonzero((regions.starts < span.stop) & (regions.ends > span.start))
            starts, ends = regions.starts[rows] - origin, np.minimum(regions.ends[rows] - origin, size)
            if pack:
                starts, ends = pack.pack_loci(regions.starts[rows]), pack.pack_loci(regions.ends[rows])
            sums = np.zeros((2, len(self.samples), len(rows)))
            for part in self._load_parts(bin_key):
                sums[:, part.sample] += part.sum_intervals(starts, ends)
            return rows, sums

        sums = np.zeros((2, len(self.samples), len(regions)))
        for rows, bin_sums in self.workers.map_as_step(sum_bin, self._list_bins(regions), "Measuring markers", "bins"):
            sums[:, :, rows] += bin_sums
        return sums[0], sums[1]

    def _read_source(self, source: CountSource) -> list[str]:
        """Spill the counts of `source`, and return its contig names."""
        first_sample, buffer = self.samples.index(source.samples[0]), list[list[Counts]]()
        contigs, spill_indices = list[str](), list[int]()

        def flush_buffer() -> None:
            for sample, parts in enumerate(zip(*buffer, strict=True), first_sample):
                self._add_counts(sample, Counts.concatenate(parts).sum_by_locus(), spill_indices)
            buffer.clear()

        for batch in source.read_batches():
            contigs = batch[0].contigs
            with self._lock:
                keys = map(normalise_contig_name, contigs[len(spill_indices) :])
                spill_indices += [self._spill_indices.setdefault(key, len(self._spill_indices)) for key in keys]
            if (batch[0].loci[1:] >= batch[0].loci[:-1]).all():
                for sample, counts in enumerate(batch, first_sample):
                    self._add_counts(sample, counts, spill_indices)
            else:
                buffer.append([counts.sum_by_locus() for counts in batch])
                if sum(len(part[0]) for part in buffer) * len(batch) >= MAX_BUFFERED_ROWS:
                    flush_buffer()
        flush_buffer()
        return contigs

    def _add_counts(self, sample: int, counts: Counts, spill_indices: list[int]) -> None:
        """`counts` is sorted, and `spill_indices` has the index in the spill file of each of its contigs."""
        self._row_counts[sample] += len(counts)
        if self._deferred is not None and len(counts):
            starts = find_run_starts(get_contig_indices(counts.loci))
            lengths = np.diff(starts, append=len(counts))
            last_loci = counts.loci[starts + lengths - 1]
            is_small = (lengths < MIN_CONTIG_ROWS) & (get_positions(last_loci) < 1 << BIN_BITS)
            if is_small.any():
                small = counts.take_rows(is_deferred := np.repeat(is_small, lengths))
                indices = [spill_indices[contig] for contig in get_contig_indices(last_loci[is_small]).tolist()]
                loci = make_loci(np.repeat(indices, lengths[is_small]), get_positions(small.loci))
                with self._lock:
                    self._deferred.append((sample, replace(small, contigs=[], loci=loci)))
                counts = counts.take_rows(~is_deferred)
        self._spill_counts(sample, counts, spill_indices)

    def _pack_contigs(self, deferred: SpilledList[tuple[int, Counts]]) -> None:
        """Spill the deferred rows: in a pack if all rows of their contig were deferred, and otherwise as usual."""
        last_positions = np.full(len(self.contigs), -1)
        for _, counts in deferred:
            np.maximum.at(last_positions, get_contig_indices(counts.loci), get_positions(counts.loci))
        last_positions[get_contig_indices(np.array(self._spill.bin_indices, np.int64))] = -1
        last_positions = last_positions[self._spill_order]
        if self._genome:
            is_known = (last_positions >= 0) & (self._genome_indices >= 0)
            lengths = self._genome.fasta.lengths[self._genome_indices[is_known]]
            last_positions[is_known] = np.maximum(last_positions[is_known], lengths)
        bases = make_loci(self._spill_order, 0)  # for each contig, what makes its positions those of the spill file
        for pack in plan_packs(last_positions, 1 << BIN_BITS):
            bin_key = int(bases[pack.first_contig])
            self._packs[bin_key], bases[pack.contigs.start : pack.contigs.stop] = pack, bin_key + pack.offsets[:-1]
        for sample, counts in deferred:
            loci = bases[self._contig_indices[get_contig_indices(counts.loci)]] + get_positions(counts.loci)
            self._spill_counts(sample, replace(counts, loci=loci).sum_by_locus(), range(len(self.contigs)))

    def _spill_counts(self, sample: int, counts: Counts, spill_indices: Sequence[int]) -> None:
        bins, size = counts.loci >> BIN_BITS, 1 << BIN_BITS
        origins = bins[find_run_starts(bins)] << BIN_BITS
        origins = np.union1d(origins, origins[origins & POSITION_MASK > 0] - size)
        starts, stops = (np.searchsorted(counts.loci, origins + offset) for offset in (0, size + BIN_OVERLAP))
        for origin, start, stop in zip(origins.tolist(), starts.tolist(), stops.tolist(), strict=True):
            if stop > start:
                part = counts.take_rows(slice(start, stop))
                packed = PackedCounts.from_columns(sample, part.loci - origin, part.methylated, part.total)
                bin_key = spill_indices[origin >> POSITION_BITS] << POSITION_BITS | origin & POSITION_MASK
                with self._lock:
                    self._spill.add_part(bin_key, packed)

    def _get_origin(self, bin_key: int) -> int:
        return int(self._contig_indices[bin_key >> POSITION_BITS]) << POSITION_BITS | bin_key & POSITION_MASK

    def _list_bins(self, regions: Regions | None) -> list[int]:
        bin_keys = np.array(sorted(self._spill.bin_indices, key=self._get_origin), np.int64)
        origins = np.fromiter(map(self._get_origin, bin_keys.tolist()), np.int64)
        ends = origins + (1 << BIN_BITS) + BIN_OVERLAP
        for index in np.flatnonzero(np.isin(bin_keys, list(self._packs))).tolist():
            ends[index] = self._packs[bin_keys[index]].span.stop
        return (bin_keys if regions is None else bin_keys[regions.overlaps_any(origins, ends)]).tolist()

    def _load_parts(self, bin_key: int) -> list[PackedCounts]:
        with self._lock:
            return self._spill.read_parts(bin_key)

    def _load_pack(self, bin_key: int, pack: ContigPack) -> tuple[SiteTable, int]:
        cpg_positions = [np.zeros(0, np.int64)]
        if self._genome:
            contigs = zip(self._genome_indices[pack.contigs].tolist(), pack.offsets[:-1], strict=True)
            cpg_positions += [self._genome.get_positions(contig) + offset for contig, offset in contigs if contig >= 0]
        end = int(pack.offsets[-1])
        table, dropped_count = build_site_table(
            self._load_parts(bin_key), self._by_cytosine, np.concatenate(cpg_positions), (None, range(end, end + 1)), 0
        )
        loci = pack.unpack_positions(table.loci)
        is_ambiguous = table.is_ambiguous & (get_positions(loci) > 0)
        return replace(table, span=pack.span, loci=loci, is_ambiguous=is_ambiguous), dropped_count

    def _load_table(self, bin_key: int) -> tuple[SiteTable, int]:
        if pack := self._packs.get(bin_key):
            return self._load_pack(bin_key, pack)
        origin, size, cpg_positions = self._get_origin(bin_key), 1 << BIN_BITS, np.zeros(0, np.int32)
        start, contig = origin & POSITION_MASK, self._genome_indices[origin >> POSITION_BITS]
        if self._genome and contig >= 0:
            limits = np.minimum([start, start + size + BIN_OVERLAP], MAX_POSITION).astype(np.int32)
            cpg_positions = self._genome.get_positions(contig)
            cpg_positions = cpg_positions[slice(*np.searchsorted(cpg_positions, limits))] - start
        overlaps = (range(BIN_OVERLAP) if start else None, range(size, size + BIN_OVERLAP))
        return build_site_table(self._load_parts(bin_key), self._by_cytosine, cpg_positions, overlaps, origin)


def _make_natural_sort_key(key: str) -> tuple[list[Any], str]:
    """Sort contigs as 1, 2, 10, followed by the non-numeric names."""
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in re.findall(r"\d{1,18}|\D+", key)], key


@contextmanager
def open_cohort(
    sources: Sequence[CountSource],
    genome: GenomeSites | None,
    temp_directory: Path,
    workers: Workers,
    packs_contigs: bool = True,
) -> Iterator[CohortCounts]:
    """Unless `packs_contigs`, each table is on one contig."""
    with open_spill(temp_directory) as spill, open_spill(temp_directory) as deferred:
        yield CohortCounts(sources, genome, spill, SpilledList(deferred) if packs_contigs else None, workers)
