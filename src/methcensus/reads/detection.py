"""Detect one file's chemistry, strands and type of library from its first reads."""

from collections.abc import Iterator
from itertools import chain

from methcensus.core.coordinates import get_contig_indices
from methcensus.core.dtypes import Bools
from methcensus.core.errors import InputError
from methcensus.reads import chemistry as chem
from methcensus.reads import observations as ob
from methcensus.reads.alignment_files import AlignedSample
from methcensus.reads.call_sample import CallSample, sample_calls
from methcensus.reads.chemistry import ConversionStats, measure_conversion
from methcensus.reads.duplicates import classify_marked_library, is_rrbs
from methcensus.reads.options import CallOptions
from methcensus.reads.qc import ReadStatistics
from methcensus.reads.records import DUPLICATE, Records, count_flagged
from methcensus.reads.rules import Rules, make_rules
from methcensus.reads.site_index import FetchBases, SiteIndexBuilder

DETECTION_READS = 2000  # sampled per batch
MAX_DETECTION_BATCHES = 32  # buffered in memory until the chemistry is detected
MAX_DUPLICATE_BATCHES = 8  # of a library in which most reads are marked, or which is RRBS
MIN_AMPLICON_DUPLICATE_RATE = 0.5


class LibraryDetector:
    """It buffers the batches that it reads, and `iter_batches` yields them again."""

    def __init__(
        self, sample: AlignedSample, options: CallOptions, index: SiteIndexBuilder, fetch_bases: FetchBases | None
    ) -> None:
        self._sample, self._options, self._index, self._fetch_bases = sample, options, index, fetch_bases
        self._buffered: list[Records] = []

    def iter_batches(self) -> Iterator[Records]:
        return chain((self._buffered.pop(0) for _ in range(len(self._buffered))), self._sample.batches)

    def _iter_buffering(self) -> Iterator[Records]:
        """From the start of the file."""
        yield from self._buffered.copy()
        for records in self._sample.batches:
            self._buffered.append(records)
            yield records

    def detect_marked_library(self, rules: Rules, is_control: Bools) -> str | None:
        """As `classify_marked_library`. Most libraries need only their first batch of reads."""
        if not rules.exclude_flags & DUPLICATE:
            return None
        rules = rules._replace(exclude_flags=rules.exclude_flags & ~DUPLICATE)
        samples, totals = list[CallSample](), ob.ReadCounters.make_empty(len(is_control))
        for records in self._iter_buffering():
            records = records.take_rows((records.starts >= 0) & ~is_control[get_contig_indices(records.starts)])
            if len(records):
                if not samples and not count_flagged(records, DUPLICATE):
                    return None
                batch, counters = ob.observe_reads(records, self._index.extend_index(records), rules)
                samples.append(sample_calls(batch, is_control, rules.min_base_quality))
                totals.add_counts(counters)
                marked_rate = totals.tag_counts[ob.MARKED_DUPLICATE] / totals.statuses.sum()
                is_candidate = marked_rate >= MIN_AMPLICON_DUPLICATE_RATE or is_rrbs(totals.m_bias)
                if not is_candidate and totals.statuses[ob.USED] >= DETECTION_READS:
                    return None
            if len(samples) == MAX_DUPLICATE_BATCHES or len(self._buffered) >= MAX_DETECTION_BATCHES:
                break
        return classify_marked_library(CallSample.concatenate(samples), totals.m_bias)

    def _make_rules(self, chemistry: str, strand: str) -> Rules:
        return make_rules(self._options, chemistry, strand, bool(self._fetch_bases), self._sample.conventions)

    def measure_conversion(self, records: Records, max_reads: int, rules: Rules) -> ConversionStats:
        return measure_conversion(records, max_reads, self._index.sites, self._fetch_bases, rules)

    def detect_rules(self, statistics: ReadStatistics) -> Rules:
        """Read batches until the chemistry is detected."""
        options, buffered = self._options, self._buffered
        totals_by_strand: dict[str, tuple[ConversionStats, int]] = {}  # with the number of batches summed
        strand = "read1" if options.original_strand == "auto" else options.original_strand
        chemistry, conversion = None, ConversionStats()

        def measure_buffered(original_strand: str) -> ConversionStats:
            # Until the chemistry is known, the minimum mapping quality of MM/ML reads applies.
            rules = self._make_rules("modifications", original_strand)
            total, batch_count = totals_by_strand.get(original_strand, (ConversionStats(), 0))
            total = sum((self.measure_conversion(b, DETECTION_READS, rules) for b in buffered[batch_count:]), total)
            totals_by_strand[original_strand] = total, len(buffered)
            return total

        for _ in self._iter_buffering():
            if options.original_strand == "auto":
                strand = measure_buffered("read1").infer_original_strand()
            conversion = measure_buffered(strand)
            statistics.check_bases(conversion)
            chemistry = conversion.infer_chemistry()
            if strand == "either" and chemistry in (None, "taps"):
                # These counts assigned strands by base composition, which only bisulfite changes.
                by_flags = measure_buffered("read1")
                is_taps = by_flags.is_non_directional_taps() or by_flags.infer_chemistry() == "taps"
                chemistry = "taps" if is_taps else chemistry
            has_enough_reads = conversion.reads[chem.SAMPLED] >= DETECTION_READS / 4 or chemistry == "modifications"
            is_undetectable = not self._fetch_bases and not conversion.reads[chem.WITH_XM]
            if (has_enough_reads and (chemistry or is_undetectable)) or len(buffered) == MAX_DETECTION_BATCHES:
                break
        if options.chemistry != "auto":
            if chemistry not in (None, options.chemistry):
                statistics.warnings.append(f"the reads look like {chemistry}, but are called as {options.chemistry}.")
            chemistry = options.chemistry
        if chemistry is None:
            if conversion.reads[chem.SAMPLED] or len(buffered) == MAX_DETECTION_BATCHES:
                raise InputError(self._describe_detection_failure(conversion))
            chemistry = statistics.chemistry or "bisulfite"  # no read is usable, and `check_totals` reports why
        strand = "read1" if chemistry == "modifications" else strand
        if conversion.reads[chem.SAMPLED] or options.chemistry != "auto":
            statistics.set_chemistry(chemistry, strand, conversion)
            if chemistry == "modifications":
                options.reject(["min_base_quality", "original_strand"], "on reads with MM/ML tags")
            else:
                options.reject(["mods", "mod_rule", "min_probability"], "on reads without MM/ML tags")
        return self._make_rules(chemistry, strand)

    def _describe_detection_failure(self, conversion: ConversionStats) -> str:
        source = self._sample.source
        if not conversion.reads[chem.SAMPLED]:
            return f"the first reads of {source} are all unmapped or filtered out. Align them, or give --chemistry."
        if not self._fetch_bases and not conversion.reads[chem.WITH_XM]:
            return (
                f"{source} has no methylation calls in XM or MM/ML tags. "
                "If its reads are converted (bisulfite, EM-seq, TAPS), give the genome with --fasta."
            )
        if conversion.cytosines[chem.ORIGINAL].sum(axis=1).min() < chem.MIN_CYTOSINES:
            return f"{source} covers too few cytosines to detect its chemistry. Check --fasta, or give --chemistry."
        cpg_rate, other_rate = (conversion.get_rate(chem.ORIGINAL, context) for context in (chem.CPG, chem.NOT_CPG))
        return (
            f"{source} has no usable methylation information: it has no MM/ML tags, and {cpg_rate:.1%} of CpG and "
            f"{other_rate:.1%} of other cytosines are converted, which fits neither bisulfite nor TAPS. "
            "--chemistry overrides this."
        )
