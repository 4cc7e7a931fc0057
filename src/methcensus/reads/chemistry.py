"""Detect a library's chemistry and original strand from the conversion rates of its cytosines."""

from dataclasses import dataclass, field

import numpy as np

from methcensus.core.binary import read_lowercase, read_u32
from methcensus.core.coordinates import get_positions
from methcensus.core.dtypes import I64, U8
from methcensus.core.jit import helper, kernel
from methcensus.reads import records as bam
from methcensus.reads.observations import USED, filter_by_flags
from methcensus.reads.records import ALIGNED, CONSUMES_GENOME, CONSUMES_READ, A, C, G, Record, Records, T, get_base
from methcensus.reads.rules import Rules, infer_strand
from methcensus.reads.site_index import FetchBases, SiteIndex, fetch_spans
from methcensus.reads.unconverted import is_unconverted

ORIGINAL, OPPOSITE = 0, 1  # strands
CPG, NOT_CPG, NOT_CYTOSINE = 0, 1, -1  # contexts
SAMPLED, WITH_MM, WITH_XM, WITH_STRAND, BASES, MISMATCHES = range(6)  # elements of `ConversionStats.reads`
MAX_SPAN = 2000  # genome bases examined per read
LOWER_C, LOWER_G, LOWER_Z, LOWER_X, LOWER_H = b"cgzxh"

MIN_CYTOSINES = 30
MIN_BISULFITE_RATE = 0.6  # of non-CpG cytosines; plants methylate up to a third of them
MAX_TAPS_RATE = 0.1  # of non-CpG cytosines
MIN_TAPS_EXCESS = 0.03  # of the CpG conversion rate over the background of variants and sequencing errors
MIN_MINOR_STRAND_RATIO = 0.1  # of the two strands' CpG conversion rates, in non-directional TAPS
MIN_CONVERTED_CPGS = 10


@dataclass(frozen=True)
class ConversionStats:
    cytosines: I64 = field(default_factory=lambda: np.zeros((2, 2, 2), np.int64))  # [strand, context, is converted]
    reads: I64 = field(default_factory=lambda: np.zeros(6, np.int64))
    escaped: I64 = field(default_factory=lambda: np.zeros((2, 2, 2), np.int64))  # `cytosines` of unconverted reads

    def __add__(self, other: ConversionStats) -> ConversionStats:
        return ConversionStats(self.cytosines + other.cytosines, self.reads + other.reads, self.escaped + other.escaped)

    def exclude_unconverted_reads(self) -> ConversionStats:
        return ConversionStats(self.cytosines - self.escaped, self.reads)

    def get_rate(self, strand: int, context: int) -> float:
        """The proportion converted, or 0 with fewer than MIN_CYTOSINES cytosines."""
        unconverted, converted = self.cytosines[strand, context].tolist()
        return converted / (unconverted + converted) if unconverted + converted >= MIN_CYTOSINES else 0.0

    def infer_original_strand(self) -> str:
        """Requires counts made with read 1 as the original strand."""
        if self.reads[WITH_STRAND] * 2 > self.reads[SAMPLED]:
            return "read1"
        original, opposite = (self.get_rate(strand, NOT_CPG) for strand in (ORIGINAL, OPPOSITE))
        if min(original, opposite) > MAX_TAPS_RATE or self.is_non_directional_taps():
            return "either"
        context = NOT_CPG if max(original, opposite) > MAX_TAPS_RATE else CPG
        return "read2" if self.get_rate(OPPOSITE, context) > 2 * self.get_rate(ORIGINAL, context) else "read1"

    def is_non_directional_taps(self) -> bool:
        """Whether CpGs, and only CpGs, are converted on both strands. Requires read 1 as the original strand."""
        background = max(self.get_rate(strand, NOT_CPG) for strand in (ORIGINAL, OPPOSITE))
        minor_rate, major_rate = sorted(self.get_rate(strand, CPG) for strand in (ORIGINAL, OPPOSITE))
        min_rate = max(3 * background, background + MIN_TAPS_EXCESS, MIN_MINOR_STRAND_RATIO * major_rate)
        has_data = bool(self.cytosines[:, CPG, 1].min() >= MIN_CONVERTED_CPGS)
        return has_data and background <= MAX_TAPS_RATE and minor_rate >= min_rate

    def infer_chemistry(self) -> str | None:
        if self.reads[WITH_MM]:
            return "modifications"
        other_rate, cpg_rate = self.get_rate(ORIGINAL, NOT_CPG), self.get_rate(ORIGINAL, CPG)
        if other_rate >= MIN_BISULFITE_RATE:
            return "bisulfite"
        background = max(other_rate, self.get_rate(OPPOSITE, CPG))
        has_data = (
            self.cytosines[ORIGINAL, NOT_CPG].sum() >= MIN_CYTOSINES
            and self.cytosines[ORIGINAL, CPG, 1] >= MIN_CONVERTED_CPGS
        )
        if has_data and other_rate <= MAX_TAPS_RATE and cpg_rate >= max(3 * background, background + MIN_TAPS_EXCESS):
            return "taps"
        return None


def measure_conversion(
    records: Records, max_reads: int, sites: SiteIndex, fetch_bases: FetchBases | None, rules: Rules
) -> ConversionStats:
    """Count the cytosines covered by up to `max_reads` reads, evenly spaced through the batch."""
    mapped = np.flatnonzero(records.starts >= 0)
    rows = mapped[:: len(mapped) // max_reads + 1]
    spans = np.zeros(0, np.uint8), np.zeros_like(rows), np.zeros_like(rows)
    if fetch_bases:
        starts, ends = records.starts[rows], records.ends[rows]
        flanked_starts = starts - (get_positions(starts) > 0)
        spans = fetch_spans(flanked_starts, np.minimum(ends, starts + MAX_SPAN) + 1, sites.lengths, fetch_bases)
    stats = ConversionStats()
    tables = stats.cytosines.reshape(-1), stats.escaped.reshape(-1), stats.reads
    _count_batch(records.data, records.offsets[rows], *spans, rules, *tables)
    stats.cytosines[:] += stats.escaped
    return stats


@kernel
def _count_batch(
    data: U8, offsets: I64, genome: U8, starts: I64, stops: I64, rules: Rules, cytosines: I64, escaped: I64, reads: I64
) -> None:
    for index in range(len(offsets)):
        read = bam.parse_record(data, offsets[index])
        if filter_by_flags(read, rules) != USED:
            continue
        read, tags = bam.read_tags(data, read)
        if tags.is_valid:
            reads[SAMPLED] += 1
            reads[WITH_MM] += tags.mm_end > tags.mm_offset
            reads[WITH_XM] += tags.xm_offset >= 0
            reads[WITH_STRAND] += tags.strand != bam.UNKNOWN
            strand = infer_strand(data, read, tags, rules.original_strand)
            sequence = genome[starts[index] : stops[index]]
            table = escaped if is_unconverted(data, read, strand) else cytosines
            _count_read(data, read, strand, -1 if rules.has_genome else tags.xm_offset, sequence, table, reads)


@helper
def _count_read(data: U8, read: Record, origin: int, xm_offset: int, genome: U8, cytosines: I64, reads: I64) -> None:
    """`origin` is the molecule's strand. `genome` starts one base before the read, if the contig has one."""
    read_index, genome_index = 0, min(read.position, 1)
    for index in range(read.operation_count):
        operation = read_u32(data, read.cigar_offset + 4 * index)
        opcode, size = operation & 15, operation >> 4
        for step in range(size * (ALIGNED >> opcode & 1)):
            position, base = genome_index + step, get_base(data, read, read_index + step)
            strand, context = origin, NOT_CYTOSINE
            if xm_offset >= 0:
                xm_code = read_lowercase(data, xm_offset + read_index + step)
                context = CPG if xm_code == LOWER_Z else NOT_CPG if xm_code in (LOWER_X, LOWER_H) else NOT_CYTOSINE
            elif 0 < position < len(genome) - 1:
                genome_base = read_lowercase(genome, position)
                if genome_base in (LOWER_C, LOWER_G):
                    strand = int(genome_base == LOWER_G)
                    is_cpg = read_lowercase(genome, position + 1 - 2 * strand) == (LOWER_C if strand else LOWER_G)
                    context = CPG if is_cpg else NOT_CPG
                    reads[BASES] += 1
                    reads[MISMATCHES] += base in ((C, T) if strand else (G, A))
            if context != NOT_CYTOSINE and base in ((G, A) if strand else (C, T)):
                cytosines[4 * (strand != origin) + 2 * context + (base in (A, T))] += 1
        genome_index += size * (CONSUMES_GENOME >> opcode & 1)
        read_index += size * (CONSUMES_READ >> opcode & 1)
