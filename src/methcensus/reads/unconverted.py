"""Recognise a bisulfite or EM-seq read whose molecule escaped conversion, from its cytosines outside CpGs."""

from methcensus.core.binary import read_u8, read_u32
from methcensus.core.dtypes import U8
from methcensus.core.jit import helper
from methcensus.reads.base_search import NIBBLE_BITS, count_nibble_bits, read_bases
from methcensus.reads.records import ALIGNED, CONSUMES_READ, A, C, G, Record, T, get_base

MIN_CYTOSINES = 4
# Of the read's Cs and Ts outside CpGs. It is 0.35 in unconverted human DNA, and about 0.02 in converted neurons.
MIN_CYTOSINE_PROPORTION = 0.15
MIN_QUALITY = 20
SCREENED_BITS = NIBBLE_BITS >> 8  # one for each of 14 bases
WORD_BYTES = 7  # a word's eighth byte gives the neighbour of its last base


@helper
def _screen_cytosines(data: U8, read: Record, strand: int) -> int:
    """The cytosines outside CpGs, 14 bases at a time. It omits up to 15 final bases, and ignores clips and quality."""
    count = 0
    for offset in range(read.sequence_offset, read.quality_offset - WORD_BYTES, WORD_BYTES):
        word = read_bases(data, offset)
        is_c, is_next_g = word >> 1, word >> 6
        count += count_nibble_bits((is_c ^ is_next_g) & (is_next_g if strand else is_c) & SCREENED_BITS)
    return count


@helper
def is_unconverted(data: U8, read: Record, strand: int) -> bool:
    if _screen_cytosines(data, read, strand) < MIN_CYTOSINES - 1:
        return False
    cytosine, thymine, guanine, step = (G, A, C, -1) if strand else (C, T, G, 1)
    cytosine_count = thymine_count = start = 0
    for operation_index in range(read.operation_count):
        operation = read_u32(data, read.cigar_offset + 4 * operation_index)
        opcode, size = operation & 15, operation >> 4
        for index in range(start + 1, start + size * (ALIGNED >> opcode & 1) - 1):
            is_reliable = read_u8(data, read.quality_offset + index) >= MIN_QUALITY
            is_counted, base = (
                is_reliable & (get_base(data, read, index + step) != guanine),
                get_base(data, read, index),
            )
            cytosine_count += is_counted & (base == cytosine)
            thymine_count += is_counted & (base == thymine)
        start += size * (CONSUMES_READ >> opcode & 1)
    return cytosine_count >= max(MIN_CYTOSINES, MIN_CYTOSINE_PROPORTION * (cytosine_count + thymine_count))
