"""A fragment's extent and length, and a call's distances from the ends of its read and fragment."""

import numpy as np

from methcensus.core.coordinates import POSITION_MASK
from methcensus.core.dtypes import I64, U8
from methcensus.core.jit import helper
from methcensus.reads.records import Record, get_mate_locus, get_template_length

# The ends that a distance is measured from. A fragment's are those of its original, converted strand.
END_NAMES = ("fragment_3", "fragment_5", "read1_5", "read1_3", "read2_5", "read2_3")
FRAGMENT_3, FRAGMENT_5, READ1_5, READ1_3, READ2_5, READ2_3 = range(len(END_NAMES))
FAR = 0xFF  # a distance of this or more, or from an end of the other mate
# Lengths have a bin each up to EXACT_LENGTHS, and from there bins of 2 ** WIDE_BIN_BITS bases.
EXACT_LENGTHS, WIDE_BIN_BITS, LENGTH_BIN_COUNT = 1024, 7, 2048


@helper
def find_fragment_span(data: U8, read: Record, read_end: int, has_mate: bool) -> tuple[int, int]:
    """Its start and end on the contig. Without TLEN, the mate is taken to be as long as the read."""
    if not has_mate:
        return read.position, read_end
    mate_position = get_mate_locus(data, read) & POSITION_MASK
    length = get_template_length(data, read) or abs(mate_position - read.position) + read_end - read.position
    start = min(read.position, mate_position)
    return start, start + length


@helper
def pack_distances(
    position: int, strand: int, span: tuple[int, int], is_read2: bool, cycle: int, cycle_count: int
) -> int:
    """One byte for each of END_NAMES, from the lowest. The first base from an end has distance 0."""
    left, right = min(max(position - span[0], 0), FAR), min(max(span[1] - 1 - position, 0), FAR)
    from_fragment = left | right << 8 if strand else right | left << 8
    from_read = min(cycle, FAR) | min(cycle_count - 1 - cycle, FAR) << 8
    return from_fragment | (0xFFFF | from_read << 16 if is_read2 else from_read | 0xFFFF << 16) << 16


def unpack_distances(packed: I64) -> U8:
    """Ends × calls."""
    return packed.astype("<i8", copy=False).view(np.uint8).reshape(-1, 8).T[: len(END_NAMES)]


@helper
def get_length_bin(length: int) -> int:
    if length < EXACT_LENGTHS:
        return length
    return min(EXACT_LENGTHS + (length - EXACT_LENGTHS >> WIDE_BIN_BITS), LENGTH_BIN_COUNT - 1)


def list_bin_lengths() -> I64:
    """The middle of each bin."""
    wide_bins = np.arange(LENGTH_BIN_COUNT - EXACT_LENGTHS)
    return np.append(np.arange(EXACT_LENGTHS), EXACT_LENGTHS + (2 * wide_bins + 1 << WIDE_BIN_BITS - 1))
