"""Filter reads, and extract each read's state at the CpGs that it covers. Mates are merged later."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from methcensus.core.binary import read_i64, read_u8
from methcensus.core.coordinates import POSITION_BITS, POSITION_MASK
from methcensus.core.dtypes import I64, U8, I64x2
from methcensus.core.jit import helper, kernel, prefetch
from methcensus.reads import modifications as mod
from methcensus.reads import records as bam
from methcensus.reads.cpg_search import C_INDEX, G_INDEX, POSITION, find_genome_cpgs, find_read_cpgs, find_xm_cpgs
from methcensus.reads.fragment_ends import LENGTH_BIN_COUNT, find_fragment_span, get_length_bin, pack_distances
from methcensus.reads.modifications import NO_CALL, ModBuffers, allocate_buffers, call_cytosine, decode_mod_tags
from methcensus.reads.records import A, C, G, Record, T, Tags, get_base
from methcensus.reads.rules import (
    EITHER,
    Rules,
    infer_strand,
    infer_strand_from_flags,
    is_read2,
    is_sequenced_in_reverse,
)
from methcensus.reads.site_index import SiteIndex
from methcensus.reads.unconverted import is_unconverted

# A read's status is USED, CORRUPT, or between those the reason for dropping it. The reasons are QC keys.
USED, UNMAPPED, SECONDARY, SUPPLEMENTARY, QC_FAIL, DUPLICATE, OTHER_FLAGS, LOW_MAPQ, IMPROPER_PAIR = range(9)
NO_SEQUENCE, MULTIPLE_HITS, NOT_IN_FASTA, NO_CALL_TAGS, INVALID_CALL_TAGS, DUPLEX_PARENT = range(9, 15)
OUTSIDE_LENGTHS, UNCONVERTED, CORRUPT = range(15, 18)
READ_DROP_REASONS = (
    *("unmapped", "secondary", "supplementary", "qc_fail", "duplicate", "other_flags", "low_mapq", "improper_pair"),
    *("no_sequence", "multiple_hits", "not_in_fasta", "no_call_tags", "void_call_tags", "duplex_parent"),
    *("fragment_length", "unconverted"),
)
TRIMMED, LOW_QUALITY, OTHER_BASE, UNCERTAIN, MATES_DISAGREE, MATES_OVERLAP, BIASED_POSITION = range(7)
CALL_DROP_REASONS = (
    *("trimmed", "low_base_quality", "other_base", "uncertain_or_not_called"),
    *("mates_disagree", "mates_overlap", "m_bias"),
)
MAX_OVERRIDE_RATE = 0.01  # of strand tags; a higher rate means that the library is not directional
MAX_STALE_RATE = 0.05  # of reads; a higher rate means that the batch has lists of CpGs, and was trimmed
# Elements of `ReadCounters.tag_counts`, which are numbers of reads.
OVERRIDDEN_STRAND, STALE_LIST, MISTYPED, WITHOUT_ML, WITHOUT_REQUIRED_LIST, DUPLEX = range(6)
MARKED_DUPLICATE, ESCAPED_CONVERSION, WITH_MATE = range(6, 9)
NOT_UNIQUE_FLAGS = bam.DUPLICATE | bam.SECONDARY | bam.SUPPLEMENTARY
MAX_CYCLES = 1000  # of M-bias, from the 5' end

# An observation is position << 17 | strand << 16 | state << 9 | variant << 8 | quality. States over 1 are 2 + another
# base's code. The variant bit says that the CpG's other base shows a C>T change on the opposite strand.
SITE_SHIFT, STATE_SHIFT, STATE_MASK, VARIANT_BIT = 16, 9, 0x7F, 0x100
MIN_VARIANT_QUALITY = 20
# Columns of `Observations.reads`.
NAME_HASH, LOCUS, MATE_LOCUS, IS_READ2, COUNT, DEFAULT_STRAND, PHASE, FLAGS = range(8)
READ_COLUMN_COUNT = 8
IS_USED, IS_DUPLICATE, IS_UNCONVERTED = 1, 2, 4  # bits of FLAGS
NO_MATE = -1
# The DEFAULT_STRAND of a read whose strand is known. Other reads have observations of both strands.
RESOLVED = -1
_thread_state = threading.local()


@dataclass(frozen=True)
class Observations:
    reads: I64x2
    values: I64  # the reads' observations, concatenated
    distances: I64  # of each observation from the ends of its read and fragment, by `pack_distances`
    last_locus: int  # the start of the last mapped record
    is_sorted: bool


class ReadCounters(NamedTuple):
    """Sums over reads, for the QC file and the checks on the FASTA."""

    statuses: I64
    dropped_calls: I64
    tag_counts: I64
    m_bias: I64x2  # a row for each cycle of read 1, then of read 2: unmethylated and methylated calls
    matches: I64x2  # a row for each contig: CpGs at which the read's unconverted base mismatches, and matches
    lengths: I64  # fragments, by `get_length_bin`

    @staticmethod
    def make_empty(contig_count: int) -> ReadCounters:
        shapes = (CORRUPT + 1, len(CALL_DROP_REASONS), WITH_MATE + 1, (2 * MAX_CYCLES, 2), (contig_count, 2))
        return ReadCounters(*(np.zeros(shape, np.int64) for shape in (*shapes, LENGTH_BIN_COUNT)))

    def add_counts(self, other: ReadCounters) -> None:
        for total, increment in zip(self, other, strict=True):
            total += increment


def observe_reads(records: bam.Records, sites: SiteIndex, rules: Rules) -> tuple[Observations, ReadCounters]:
    """In a directional library the protocol fixes each read's strand, so a tag that contradicts the flags is wrong.

    Directionality is tested per batch, since a merged file may contain directional and non-directional libraries.
    So is trimming: a short MM list cannot be shown to be stale on its own, but can by the other reads of its batch.
    """
    observations, counters = _observe_batch(records, sites, rules._replace(is_directional=True))
    is_directional = bool(counters.tag_counts[OVERRIDDEN_STRAND] <= MAX_OVERRIDE_RATE * counters.statuses[USED])
    is_trimmed = bool(counters.tag_counts[STALE_LIST] > max(1, MAX_STALE_RATE * counters.statuses[USED]))
    if is_trimmed or not is_directional:
        return _observe_batch(records, sites, rules._replace(is_directional=is_directional, lists_only_cpgs=is_trimmed))
    return observations, counters


def _get_buffers(length: int) -> I64x2:
    """Two rows of at least `length`, reused by this thread: zeroing fresh pages would slow each batch by a tenth."""
    if getattr(_thread_state, "buffers", np.zeros((2, 0))).shape[1] < length:
        _thread_state.buffers = np.empty((2, 2 * length), np.int64)
    return _thread_state.buffers


def _observe_batch(records: bam.Records, sites: SiteIndex, rules: Rules) -> tuple[Observations, ReadCounters]:
    counters = ReadCounters.make_empty(len(sites.lengths))
    max_length = int(np.diff(records.offsets, append=len(records.data)).max())  # bounds every read's length
    reads = np.empty((len(records), READ_COLUMN_COUNT), np.int64)
    values, distances = _get_buffers(len(records.data))
    cpgs, buffers = np.empty((max_length, 3), np.int64), allocate_buffers(max_length if rules.use_mod_tags else 0)
    read_count, value_count = _observe_records(
        records.data, records.offsets, records.ends, sites, rules, cpgs, buffers, reads, values, distances, counters
    )
    mapped_starts = records.starts[records.starts >= 0]
    is_sorted = bool((mapped_starts[1:] >= mapped_starts[:-1]).all())
    last_locus = int(mapped_starts[-1]) if len(mapped_starts) else -1
    columns = reads[:read_count], values[:value_count].copy(), distances[:value_count].copy()
    return Observations(*columns, last_locus, is_sorted), counters


@helper
def filter_by_flags(read: Record, rules: Rules) -> int:
    excluded = read.flag & rules.exclude_flags
    if excluded or ~read.flag & rules.require_flags:
        if excluded & bam.SECONDARY:
            return SECONDARY
        if excluded & bam.SUPPLEMENTARY:
            return SUPPLEMENTARY
        return QC_FAIL if excluded & bam.QC_FAIL else DUPLICATE if excluded & bam.DUPLICATE else OTHER_FLAGS
    if read.mapq < rules.min_mapq:
        return LOW_MAPQ
    is_improper = read.flag & (bam.PROPER | bam.MATE_UNMAPPED) != bam.PROPER
    if read.flag & bam.PAIRED and is_improper and not rules.keep_improper:
        return IMPROPER_PAIR
    return USED if read.length else NO_SEQUENCE


@helper
def _filter_by_tags(read: Record, tags: Tags, sites: SiteIndex, rules: Rules) -> int:
    if not tags.is_valid:
        return CORRUPT
    if tags.hit_count > 1:
        return MULTIPLE_HITS
    if rules.has_genome and read.position >= sites.lengths[read.contig]:
        return NOT_IN_FASTA
    if rules.use_mod_tags:
        if tags.duplex_status == bam.DUPLEX_PARENT:  # the duplex read has the calls of both of its parents
            return DUPLEX_PARENT
        is_unmodified = rules.untagged_is_unmodified and tags.xm_offset < 0
        return USED if tags.mm_end > tags.mm_offset or tags.has_mistyped_mods or is_unmodified else NO_CALL_TAGS
    return USED if rules.has_genome or tags.xm_offset >= 0 else NO_CALL_TAGS


@helper
def _decode_and_count_tags(data: U8, read: Record, tags: Tags, buffers: ModBuffers, rules: Rules, counts: I64) -> int:
    """As `decode_mod_tags`, and increments `counts`."""
    if tags.mm_end <= tags.mm_offset and not tags.has_mistyped_mods:
        return mod.make_unmodified_modes(infer_strand_from_flags(read) if tags.strand == bam.UNKNOWN else tags.strand)
    skip_modes = decode_mod_tags(data, read, tags, buffers, rules)
    counts[STALE_LIST] += skip_modes == mod.STALE
    counts[MISTYPED] += tags.has_mistyped_mods
    if skip_modes >= 0:
        counts[WITHOUT_ML] += tags.ml_offset < 0
        counts[WITHOUT_REQUIRED_LIST] += not mod.get_listed_strands(skip_modes, rules)
        counts[DUPLEX] += tags.duplex_status == bam.DUPLEX
    return skip_modes


@helper
def _infer_taps_strand(data: U8, read: Record, cpgs: I64x2, default_strand: int) -> int:
    """The strand with more converted CpGs in this read. It is for QC only: calls use the evidence of both mates."""
    top_excess = 0
    for row in range(len(cpgs)):
        if cpgs[row, C_INDEX] >= 0 and cpgs[row, G_INDEX] >= 0:
            top_excess += int(get_base(data, read, cpgs[row, C_INDEX]) == T)
            top_excess -= int(get_base(data, read, cpgs[row, G_INDEX]) == A)
    return int(top_excess < 0) if top_excess else default_strand


@helper
def _hash_name(data: U8, read: Record) -> int:
    offset, end = read.name_offset, read.cigar_offset - 1
    if end - offset > 2 and read_u8(data, end - 2) == ord("/"):  # old aligners keep the /1 and /2 of mates
        end -= 2
    digest = read.contig
    while offset < end:
        overlap = max(offset + 8 - end, 0)  # the last word ends with the name, and its earlier bytes are shifted out
        word, offset = read_i64(data, offset - overlap) >> 8 * overlap, offset + 8
        digest = (digest ^ word) * 0x2545F4914F6CDD1D
        digest ^= digest >> 32 & 0xFFFFFFFF
    return digest


@kernel
def _observe_records(
    data: U8,
    offsets: I64,
    ends: I64,
    sites: SiteIndex,
    rules: Rules,
    cpgs: I64x2,
    mods: ModBuffers,
    reads: I64x2,
    values: I64,
    distances: I64,
    counters: ReadCounters,
) -> tuple[int, int]:
    read_count = value_count = 0
    is_bisulfite = not rules.use_mod_tags and not rules.converted_is_methylated
    is_non_directional_taps = rules.converted_is_methylated and rules.original_strand == EITHER and rules.has_genome
    for index in range(len(offsets)):
        if ends[index] < 0:
            counters.statuses[UNMAPPED] += 1
            continue
        ahead = offsets[index] + bam.PREFETCH_DISTANCE
        prefetch(data, ahead, ahead + bam.PREFETCH_BYTES)
        read = bam.parse_record(data, offsets[index])
        status, first_value, default_strand = filter_by_flags(read, rules), value_count, RESOLVED
        mate = bam.get_mate_locus(data, read)
        unpaired_flags = bam.MATE_UNMAPPED | bam.SECONDARY | bam.SUPPLEMENTARY
        has_mate = read.flag & (bam.PAIRED | unpaired_flags) == bam.PAIRED and mate >> POSITION_BITS == read.contig
        counters.tag_counts[MARKED_DUPLICATE] += read.flag & NOT_UNIQUE_FLAGS == bam.DUPLICATE
        phase = flags = 0
        if status == USED:
            span = find_fragment_span(data, read, ends[index] & POSITION_MASK, has_mate)
            read, tags = bam.read_tags(data, read)
            status, skip_modes, phase = _filter_by_tags(read, tags, sites, rules), 0, tags.phase
            if status == USED:
                counters.lengths[get_length_bin(span[1] - span[0])] += not is_read2(read)
                counters.tag_counts[WITH_MATE] += has_mate & (not is_read2(read))
                status = USED if rules.min_length <= span[1] - span[0] <= rules.max_length else OUTSIDE_LENGTHS
            if status == USED and rules.use_mod_tags:
                skip_modes = _decode_and_count_tags(data, read, tags, mods, rules, counters.tag_counts)
                status = INVALID_CALL_TAGS if skip_modes < 0 else USED
            if status == USED:
                strand = infer_strand(data, read, tags, rules.original_strand)
                if rules.is_directional and tags.is_inferred and strand != infer_strand_from_flags(read):
                    strand = 1 - strand
                    counters.tag_counts[OVERRIDDEN_STRAND] += 1
                flags = IS_USED | IS_DUPLICATE * (read.flag & bam.DUPLICATE != 0)
                if is_bisulfite and is_unconverted(data, read, strand):
                    flags |= IS_UNCONVERTED
                    counters.tag_counts[ESCAPED_CONVERSION] += 1
                if rules.has_genome:
                    count = find_genome_cpgs(data, read, ends[index] & POSITION_MASK, sites, cpgs)
                elif rules.use_mod_tags:
                    count = find_read_cpgs(data, read, cpgs)
                else:
                    count = find_xm_cpgs(data, read, tags.xm_offset, strand, cpgs)
                if is_non_directional_taps and tags.strand == bam.UNKNOWN:
                    default_strand = infer_strand_from_flags(read)
                    strand = _infer_taps_strand(data, read, cpgs[:count], default_strand)
                if count:
                    value_count = _observe_cpgs(
                        *(data, read, tags, strand, default_strand != RESOLVED, skip_modes, cpgs[:count]),
                        *(span, mods, rules, values, distances, value_count, counters),
                    )
        counters.statuses[status] += 1
        # A dropped read is listed too, so that its mate does not remain pending.
        if value_count > first_value or has_mate or flags & IS_UNCONVERTED:
            reads[read_count, NAME_HASH] = _hash_name(data, read) if has_mate else 0
            reads[read_count, LOCUS] = (read.contig << POSITION_BITS) + read.position
            reads[read_count, MATE_LOCUS] = mate if has_mate else NO_MATE
            reads[read_count, IS_READ2] = is_read2(read)
            reads[read_count, COUNT] = value_count - first_value
            reads[read_count, DEFAULT_STRAND] = default_strand
            reads[read_count, PHASE] = phase
            reads[read_count, FLAGS] = flags
            read_count += 1
    return read_count, value_count


@helper
def _observe_cpgs(
    data: U8,
    read: Record,
    tags: Tags,
    read_strand: int,
    is_unresolved: bool,
    skip_modes: int,
    cpgs: I64x2,
    span: tuple[int, int],
    buffers: ModBuffers,
    rules: Rules,
    values: I64,
    distances: I64,
    value_count: int,
    counters: ReadCounters,
) -> int:
    use_read2 = read.flag & bam.PAIRED != 0 and is_read2(read) != rules.mates_swapped
    is_reverse = is_sequenced_in_reverse(read, tags)
    left_clip = bam.get_hard_clip(data, read, 0)
    cycle_count = left_clip + read.length + bam.get_hard_clip(data, read, read.operation_count - 1)
    first_cycle = rules.trim_5_r2 if use_read2 else rules.trim_5
    stop_cycle = cycle_count - (rules.trim_3_r2 if use_read2 else rules.trim_3)
    # Duplex reads carry modification calls for both strands.
    first_strand, last_strand = (0, 1) if rules.use_mod_tags or is_unresolved else (read_strand, read_strand)
    for row in range(len(cpgs)):
        # Conversion does not change the other base of the CpG, so that base tests whether the FASTA matches the reads.
        partner_index = cpgs[row, G_INDEX - read_strand]
        is_match = partner_index >= 0 and get_base(data, read, partner_index) == (C if read_strand else G)
        counters.matches[read.contig, int(is_match)] += partner_index >= 0
        is_variant = not is_match and not is_unresolved and _shows_variant(data, read, partner_index, read_strand)
        if is_unresolved and min(cpgs[row, C_INDEX], cpgs[row, G_INDEX]) < 0:
            # An unconverted base may be on the other strand, so half of a CpG would be biased towards unmethylated.
            counters.dropped_calls[UNCERTAIN] += 1
            continue
        for strand in range(first_strand, last_strand + 1):
            is_counted = not is_unresolved or strand == read_strand
            index = cpgs[row, C_INDEX + strand]
            if index < 0:
                continue
            quality = read_u8(data, read.quality_offset + index)
            if rules.use_mod_tags:
                state = call_cytosine(data, read, index, strand, skip_modes, buffers, rules)
                if state == NO_CALL or (rules.whole_cpg and not _has_both_bases(data, read, cpgs, row)):
                    counters.dropped_calls[UNCERTAIN] += strand == read_strand
                    continue
            else:
                base = get_base(data, read, index)
                if is_unresolved:
                    is_match = get_base(data, read, cpgs[row, G_INDEX - strand]) == (C if strand else G)
                is_intact, is_converted = base == (G if strand else C), base == (A if strand else T)
                is_usable = (is_intact | is_converted) & (is_match | (not rules.whole_cpg))
                state = int(is_converted == rules.converted_is_methylated) if is_usable else 2 + base
            cycle = cycle_count - 1 - left_clip - index if is_reverse else left_clip + index
            if state < 2 and quality >= rules.min_base_quality and cycle < MAX_CYCLES and is_counted:
                counters.m_bias[use_read2 * MAX_CYCLES + cycle, state] += 1
            if first_cycle <= cycle < stop_cycle:
                position = cpgs[row, POSITION]
                flagged_quality = VARIANT_BIT * (is_variant and strand == read_strand) | quality
                values[value_count] = (2 * position + strand) << SITE_SHIFT | state << STATE_SHIFT | flagged_quality
                distances[value_count] = pack_distances(position + strand, strand, span, use_read2, cycle, cycle_count)
                value_count += 1
            else:
                counters.dropped_calls[TRIMMED] += is_counted
    return value_count


@helper
def _shows_variant(data: U8, read: Record, partner_index: int, strand: int) -> bool:
    """Whether the base that pairs with the opposite strand's cytosine is the one that pairs with a T."""
    return (
        partner_index >= 0
        and get_base(data, read, partner_index) == (T if strand else A)
        and read_u8(data, read.quality_offset + partner_index) >= MIN_VARIANT_QUALITY
    )


@helper
def _has_both_bases(data: U8, read: Record, cpgs: I64x2, row: int) -> bool:
    c_index, g_index = cpgs[row, C_INDEX], cpgs[row, G_INDEX]
    return c_index >= 0 and g_index >= 0 and get_base(data, read, c_index) == C and get_base(data, read, g_index) == G
