"""Restore the bases that SEQ stores as `=`, which means the genome's base (SAM specification, section 1.4)."""

import numpy as np

from methcensus.core.binary import read_i64, read_lowercase, read_u8, read_u32
from methcensus.core.dtypes import I64, U8
from methcensus.core.jit import helper, kernel, prefetch
from methcensus.reads import records as bam
from methcensus.reads.records import ALIGNED, CONSUMES_GENOME, CONSUMES_READ, A, C, G, Record, Records, T, get_base
from methcensus.reads.site_index import FetchBases, fetch_spans

EQUALS, N = 0, 15  # base codes
LOWER_A, LOWER_C, LOWER_G, LOWER_T = b"acgt"


def find_reads_with_equals(records: Records, exclude_flags: int) -> I64:
    """The indices of the mapped reads that have `=` in SEQ and none of `exclude_flags`."""
    rows = np.empty(len(records), np.int64)
    return rows[: _list_reads_with_equals(records.data, records.offsets, records.starts, int(exclude_flags), rows)]


def restore_reference_bases(records: Records, rows: I64, contig_lengths: I64, fetch_bases: FetchBases) -> None:
    """Modifies the reads at `rows` in place. Bases outside the FASTA remain `=`."""
    spans = fetch_spans(records.starts[rows], records.ends[rows], contig_lengths, fetch_bases)
    _restore_batch(records.data, records.offsets[rows], *spans)


@helper
def _has_equals(data: U8, read: Record) -> bool:
    zero_nibbles, word_count = 0, read.length >> 4
    for index in range(word_count):
        word = read_i64(data, read.sequence_offset + 8 * index)
        zero_nibbles |= (word - 0x1111111111111111) & ~word & ~0x7777777777777777
    for index in range(word_count << 4, read.length):
        zero_nibbles |= get_base(data, read, index) == EQUALS
    return zero_nibbles != 0


@kernel
def _list_reads_with_equals(data: U8, offsets: I64, starts: I64, exclude_flags: int, rows: I64) -> int:
    count = 0
    for index in range(len(offsets)):
        ahead = offsets[index] + bam.PREFETCH_DISTANCE
        prefetch(data, ahead, ahead + bam.PREFETCH_BYTES)
        read = bam.parse_record(data, offsets[index])
        if starts[index] >= 0 and not read.flag & exclude_flags and _has_equals(data, read):
            rows[count] = index
            count += 1
    return count


@helper
def _encode_base(letter: int) -> int:
    return (
        A
        if letter == LOWER_A
        else C
        if letter == LOWER_C
        else G
        if letter == LOWER_G
        else T
        if letter == LOWER_T
        else N
    )


@kernel
def _restore_batch(data: U8, offsets: I64, genome: U8, genome_starts: I64, genome_stops: I64) -> None:
    for row in range(len(offsets)):
        read, tags = bam.read_tags(data, bam.parse_record(data, offsets[row]))
        if not tags.is_valid:
            continue
        read_index, genome_index = 0, genome_starts[row]
        for index in range(read.operation_count):
            operation = read_u32(data, read.cigar_offset + 4 * index)
            opcode, size = operation & 15, operation >> 4
            for step in range(min(size * (ALIGNED >> opcode & 1), genome_stops[row] - genome_index)):
                if get_base(data, read, read_index + step) == EQUALS:
                    base = _encode_base(read_lowercase(genome, genome_index + step))
                    offset = read.sequence_offset + (read_index + step >> 1)
                    data[offset] = read_u8(data, offset) | base << 4 - 4 * (read_index + step & 1)
            genome_index += size * (CONSUMES_GENOME >> opcode & 1)
            read_index += size * (CONSUMES_READ >> opcode & 1)
