"""Step through the occurrences of one base in a read, in the order of sequencing, 16 bases at a time."""

from typing import NamedTuple

from methcensus.core.binary import read_i64, read_u8
from methcensus.core.dtypes import U8
from methcensus.core.jit import helper
from methcensus.reads.records import REVERSE, Record

ANY_BASE = 0
LOW_NIBBLES, NIBBLE_BITS, BYTE_BITS = 0x0F0F0F0F0F0F0F0F, 0x1111111111111111, 0x0101010101010101


class BaseCursor(NamedTuple):
    word: int  # of SEQ, counted from its start
    matches: int  # a bit in the nibble of each of the word's occurrences that is still ahead; the lowest is the next


@helper
def read_bases(data: U8, offset: int) -> int:
    """The 16 bases at a byte `offset` of SEQ. Base i is nibble i."""
    word = read_i64(data, offset)
    return (word & LOW_NIBBLES) << 4 | word >> 4 & LOW_NIBBLES


@helper
def count_nibble_bits(bits: int) -> int:
    """`bits` has no bits but those of NIBBLE_BITS."""
    return (bits + (bits >> 4) & LOW_NIBBLES) * BYTE_BITS >> 56 & 0xFF


@helper
def _match_nibbles(bases: int, base: int) -> int:
    differences = (bases ^ base * NIBBLE_BITS) & -(base != ANY_BASE)
    differences |= differences >> 1
    return ~(differences | differences >> 2) & NIBBLE_BITS


@helper
def _match_word(data: U8, read: Record, word: int, base: int) -> int:
    """In the order of sequencing. The last word runs on into the qualities and the MM tag."""
    offset, bases = read.sequence_offset + 8 * word, 0
    if read.flag & REVERSE:
        for byte in range(8):
            bases = bases << 8 | read_u8(data, offset + byte)
    else:
        bases = read_bases(data, offset)
    return _match_nibbles(bases, base)


@helper
def start_search(data: U8, read: Record, base: int) -> BaseCursor:
    word = read.length - 1 >> 4 if read.flag & REVERSE else 0
    padding = -read.length & 15 if read.flag & REVERSE else 0
    return BaseCursor(word, _match_word(data, read, word, base) & -1 << 4 * padding)


@helper
def skip_bases(data: U8, read: Record, base: int, cursor: BaseCursor, skip_count: int) -> tuple[BaseCursor, int]:
    """Also returns the index in SEQ of the occurrence after the skipped ones, or -1 if the read has none."""
    word, matches, is_reverse = cursor.word, cursor.matches, read.flag & REVERSE != 0
    count = count_nibble_bits(matches)
    if count <= skip_count:
        step, word_count = -1 if is_reverse else 1, read.length + 15 >> 4
        while count <= skip_count:
            skip_count, word = skip_count - count, word + step
            if not 0 <= word < word_count:
                return cursor, -1
            count = count_nibble_bits(_match_nibbles(read_i64(data, read.sequence_offset + 8 * word), base))
        matches = _match_word(data, read, word, base)
    for _ in range(skip_count):
        matches &= matches - 1
    nibble = count_nibble_bits(matches - 1 & ~matches & NIBBLE_BITS)
    index = 16 * word + (15 - nibble if is_reverse else nibble)
    if index >= read.length:
        return cursor, -1
    return BaseCursor(word, matches & matches - 1), index
