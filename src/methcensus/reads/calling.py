"""One pass over each of a sample's files: call every molecule, remove artefacts, and collect statistics."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from methcensus.core.coordinates import get_contig_indices, match_contigs
from methcensus.core.dtypes import I64, compute_offsets
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import Fragments, UxmRule
from methcensus.core.parallel import Workers
from methcensus.core.regions import Regions
from methcensus.reads.alignment_files import AlignedSample, ReferenceGenome
from methcensus.reads.artefacts import ArtefactFilter, Corrections
from methcensus.reads.collecting import make_fragments
from methcensus.reads.controls import find_controls
from methcensus.reads.detection import LibraryDetector
from methcensus.reads.mates import MoleculeCalls, merge_mates
from methcensus.reads.observations import Observations, observe_reads
from methcensus.reads.options import CallOptions
from methcensus.reads.qc import ReadStatistics
from methcensus.reads.records import DUPLICATE, Records
from methcensus.reads.reference_bases import find_reads_with_equals, restore_reference_bases
from methcensus.reads.rules import Rules
from methcensus.reads.site_index import SiteIndex, SiteIndexBuilder

MONITORING_READS = 8  # sampled per batch for the conversion rate, after the chemistry is detected


class CallBatch(NamedTuple):
    calls: I64  # by strand: locus << 2 | strand << 1 | methylated
    variant_calls: I64  # as in `MoleculeCalls`
    fragments: Fragments


class Caller:
    """`header` is the sample's first file."""

    def __init__(
        self, header: AlignedSample, genome: ReferenceGenome | None, regions: Regions | None, options: CallOptions
    ):
        self.header, self._options, self._genome = header, options, genome
        self._fetch_bases = genome.fetch_bases if genome else None
        lengths = genome.lengths if genome else np.zeros_like(header.lengths)
        self._index = SiteIndexBuilder(lengths, self._fetch_bases or (lambda *_: np.zeros(0, np.uint8)))
        controls = find_controls(header.contigs, header.lengths, options, header.source)
        self.controls = {index: state for index, state in controls.items() if not genome or lengths[index]}
        self._is_control = np.isin(np.arange(len(header.contigs)), list(self.controls))
        mismatched_contigs = np.flatnonzero((lengths > 0) & (lengths != header.lengths))
        uxm_rule = UxmRule.from_thresholds(options.min_sites, options.uxm_thresholds)
        self.statistics = ReadStatistics(header.contigs, genome.path if genome else None, mismatched_contigs, uxm_rule)
        if absent := [header.contigs[index] for index in controls if index not in self.controls]:
            self.statistics.warnings.append(f"the FASTA lacks the control {format_names(absent)}, so it was not read.")
        self.artefacts = ArtefactFilter(options, self._is_control)
        self.regions = self._match_regions(regions) if regions else None

    def iter_calls(self, sample: AlignedSample, indexed_reads: I64 | None, workers: Workers) -> Iterator[CallBatch]:
        """Of one file. `indexed_reads` has its mapped reads by contig, if it yields only those in the regions."""
        statistics = self.statistics
        statistics.sources.append(sample.source)
        indices = match_contigs(sample.contigs, self.header.contigs) if indexed_reads is not None else None
        sample = sample if sample is self.header else sample.match_header(self.header)
        if indexed_reads is not None:
            statistics.mapped_reads[indices] += indexed_reads
            statistics.has_mapped_reads &= bool(indexed_reads.any())
        sample = replace(sample, batches=map(self._restore_bases, sample.batches))
        detector = LibraryDetector(sample, self._options, self._index, self._fetch_bases)
        rules = detector.detect_rules(statistics)
        corrections = Corrections(sample.source, detector.detect_marked_library(rules, self._is_control))
        if corrections.marked_library and not self._options.drop_duplicates:
            rules = rules._replace(exclude_flags=rules.exclude_flags & ~DUPLICATE)

        def iter_observations() -> Iterator[Observations]:
            batches = workers.map(
                lambda pair: observe_reads(*pair, rules), self._iter_indexed(detector, rules, indexed_reads is None)
            )
            for observations, counters in self.artefacts.iter_corrected(batches, corrections, rules.min_base_quality):
                statistics.add_reads(counters)
                yield observations

        for molecules in merge_mates(iter_observations(), rules):
            molecules = self._select_on_target(molecules) if self.regions else molecules
            fragments = make_fragments(molecules.bounds, molecules.calls, molecules.phases, self.header.contigs)
            statistics.add_molecules(molecules, fragments)
            yield CallBatch(molecules.calls, molecules.variant_calls, fragments)
        statistics.add_conversion(corrections.drops_unconverted)

    def _iter_indexed(
        self, detector: LibraryDetector, rules: Rules, is_complete: bool
    ) -> Iterator[tuple[Records, SiteIndex]]:
        statistics = self.statistics
        for records in detector.iter_batches():
            contigs = get_contig_indices(records.starts)
            if is_complete:
                statistics.add_mapped_reads(contigs)
            if self.regions:
                # A read that starts on the G of a region's last site has a call there.
                is_on_target = self.regions.overlaps_any(records.starts - 1, records.ends)
                is_retained = is_on_target | (contigs < 0) | np.append(self._is_control, False)[contigs]
                statistics.on_target_reads += int(is_on_target.sum())
                statistics.off_target_reads += len(records) - int(is_retained.sum())
                records = records.take_rows(is_retained)
            if len(records):
                if not rules.use_mod_tags:
                    statistics.file_conversion += detector.measure_conversion(records, MONITORING_READS, rules)
                yield records, self._index.extend_index(records)

    def _select_on_target(self, molecules: MoleculeCalls) -> MoleculeCalls:
        assert self.regions
        mask, variant_mask = (
            self.regions.overlaps_any(calls >> 2, (calls >> 2) + 1)
            for calls in (molecules.calls, molecules.variant_calls)
        )
        off_target = molecules.calls[~mask]
        self.statistics.add_off_target_calls(off_target, self._is_control[get_contig_indices(off_target >> 2)])
        calls, variant_calls = molecules.calls[mask], molecules.variant_calls[variant_mask]
        return replace(
            molecules, bounds=compute_offsets(mask)[molecules.bounds], calls=calls, variant_calls=variant_calls
        )

    def _restore_bases(self, records: Records) -> Records:
        """Replace each `=` in SEQ with the genome's base, in place."""
        rows = find_reads_with_equals(records, self._options.exclude_flags)
        if len(rows):
            if not self._genome:
                raise InputError(
                    f"{self.statistics.sources[-1]} has `=` in SEQ for bases that match the genome, as `samtools calmd "
                    "-e` writes, and no tag records those bases. Give the genome with --fasta."
                )
            self.statistics.check_contig_lengths(get_contig_indices(records.starts[rows]))
            restore_reference_bases(records, rows, self._genome.lengths, self._genome.fetch_bases)
        return records

    def _match_regions(self, regions: Regions) -> Regions:
        """The regions, indexed by the sample's contigs."""
        matched, source = regions.reindex_contigs(self.header.contigs), self.header.source
        absent_count = int((matched.starts < 0).sum())
        if absent_count == len(regions):
            raise InputError(f"{source} has none of the regions' contigs, such as {regions.contigs[0]}.")
        if absent_count:
            self.statistics.warnings.append(f"{absent_count:,} regions are on contigs that {source} does not have.")
        return matched
