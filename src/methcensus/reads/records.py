"""The fields of a BAM record (SAM specification, section 4.2) and its tags, parsed by kernels without copying."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from methcensus.core.binary import read_i32, read_i64, read_u8, read_u16, read_u32
from methcensus.core.coordinates import MAX_POSITION, POSITION_BITS
from methcensus.core.dtypes import I64, U8, Bools, I64x2, Ints
from methcensus.core.fragments import HAPLOTYPE_BITS, MAX_HAPLOTYPE
from methcensus.core.jit import helper, kernel, prefetch

PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE, SECOND = 0x1, 0x2, 0x4, 0x8, 0x10, 0x80
SECONDARY, QC_FAIL, DUPLICATE, SUPPLEMENTARY = 0x100, 0x200, 0x400, 0x800
A, C, G, T = 1, 2, 4, 8
HARD_CLIP, MISMATCH = 5, 8  # CIGAR opcodes
# One bit for each CIGAR opcode, in the order MIDNSHP=X.
CONSUMES_READ, CONSUMES_GENOME = 0b110010011, 0b110001101
ALIGNED = CONSUMES_GENOME & CONSUMES_READ
MIN_RECORD_BYTES = 37
PREFETCH_DISTANCE, PREFETCH_BYTES = 2048, 384  # ahead of a record; and about the size of a short read
MAX_RECORD_BYTES = 1 << 28  # enough for a read of 50 Mb
TOP, BOTTOM, UNKNOWN = 0, 1, -1  # strands
DUPLEX_PARENT, SIMPLEX, DUPLEX = -1, 0, 1  # values of dx
TAG_NAMES = [int.from_bytes(name, "little") for name in b"XG XR XM XO YD ZS NH MM Mm ML Ml MN CG dx HP PS".split()]
XG, XR, XM, XO, YD, ZS, NH, MM, OLD_MM, ML, OLD_ML, MN, CG, DX, HP, PS = TAG_NAMES
# A bit for the hash of each of those names. The multiplier sets none for the aligners' usual tags, such as NM and MD.
NAME_MULTIPLIER = 7534
RELEVANT_NAMES = sum({1 << (name * NAME_MULTIPLIER >> 16 & 63) for name in TAG_NAMES})
CT, GA = int.from_bytes(b"CT", "little"), int.from_bytes(b"GA", "little")
PLUS, MINUS, FORWARD_CODE, REVERSE_CODE = b"+-fr"
STRING, HEX, ARRAY, CHARACTER = b"ZHBA"
INT8, UINT8, INT16, UINT16, INT32, UINT32, FLOAT, DOUBLE = b"cCsSiIfd"


@dataclass(frozen=True)
class Records:
    """Complete records whose fixed fields have been validated."""

    data: U8
    offsets: I64
    starts: I64  # loci; -1 for an unmapped read
    ends: I64

    def __len__(self) -> int:
        return len(self.offsets)

    def take_rows(self, rows: Ints | Bools) -> Records:
        return Records(self.data, self.offsets[rows], self.starts[rows], self.ends[rows])


class Record(NamedTuple):
    contig: int
    position: int
    mapq: int
    flag: int
    length: int
    name_offset: int
    cigar_offset: int
    operation_count: int
    sequence_offset: int
    quality_offset: int
    tags_offset: int
    end_offset: int


class Tags(NamedTuple):
    is_valid: bool  # false if the fields run past the record, or its CIGAR and sequence disagree
    strand: int  # the strand of origin of the molecule
    is_inferred: bool  # the strand is from YD, which an aligner may get wrong on a poor alignment
    xr_code: int  # Bismark's read conversion: TOP for CT, BOTTOM for GA
    hit_count: int
    xm_offset: int  # Bismark's XM, or -1
    mm_offset: int  # or -1
    mm_end: int
    ml_offset: int  # or -1
    ml_count: int
    mn_length: int  # MN, or -1
    has_mistyped_mods: bool  # MM is not a string, ML is not an array of bytes, or MN is not a length
    duplex_status: int  # Dorado's dx
    phase: int  # HP and PS, encoded as in `Fragments.phases`


@helper
def get_base(data: U8, read: Record, index: int) -> int:
    return read_u8(data, read.sequence_offset + (index >> 1)) >> (4 - 4 * (index & 1)) & 15


@helper
def parse_record(data: U8, offset: int) -> Record:
    length, operation_count = read_u32(data, offset + 20), read_u16(data, offset + 16)
    cigar_offset = offset + 36 + read_u8(data, offset + 12)
    sequence_offset = cigar_offset + 4 * operation_count
    quality_offset = sequence_offset + (length + 1 >> 1)
    return Record(
        read_i32(data, offset + 4),
        read_i32(data, offset + 8),
        read_u8(data, offset + 13),
        read_u16(data, offset + 18),
        length,
        offset + 36,
        cigar_offset,
        operation_count,
        sequence_offset,
        quality_offset,
        quality_offset + length,
        offset + 4 + read_u32(data, offset),
    )


@helper
def get_mate_locus(data: U8, read: Record) -> int:
    return (read_i32(data, read.name_offset - 12) << POSITION_BITS) + read_i32(data, read.name_offset - 8)


@helper
def get_template_length(data: U8, read: Record) -> int:
    return abs(read_i32(data, read.name_offset - 4))


@helper
def sum_cigar_lengths(data: U8, read: Record, opcode_mask: int) -> int:
    total = 0
    for index in range(read.operation_count):
        operation = read_u32(data, read.cigar_offset + 4 * index)
        total += (operation >> 4) * (opcode_mask >> (operation & 15) & 1)
    return total


@helper
def get_hard_clip(data: U8, read: Record, index: int) -> int:
    operation = read_u32(data, read.cigar_offset + 4 * index)
    return operation >> 4 if operation & 15 == HARD_CLIP else 0


def count_flagged(records: Records, flag: int) -> int:
    flags = records.data[records.offsets + 18] | records.data[records.offsets + 19].astype(np.int64) << 8
    return int(np.count_nonzero(flags & flag))


def renumber_contigs(records: Records, new_indices: I64) -> Records:
    """Replace each record's contig and its mate's by their element of `new_indices`, in place."""
    lookup = np.append(new_indices, -1).astype("<i4")  # the last element is for -1, which is no contig
    for field_offset in (4, 24):
        byte_indices = records.offsets[:, None] + field_offset + np.arange(4)
        contigs = records.data[byte_indices].view("<i4")
        records.data[byte_indices] = lookup[contigs.clip(-1, len(new_indices))].view(np.uint8)
    contigs = records.starts >> POSITION_BITS
    shifts = lookup[contigs] - contigs << POSITION_BITS
    return Records(records.data, records.offsets, records.starts + shifts, records.ends + shifts)


def split_records(data: U8, contig_count: int) -> tuple[Records | None, int]:
    """The complete records at the start of `data` (None if one is corrupt), and their size in bytes."""
    table = np.empty((3, len(data) // MIN_RECORD_BYTES + 1), dtype=np.int64)
    count, consumed_bytes = _scan_records(data, contig_count, table)
    return (Records(data, *table[:, :count].copy()) if count >= 0 else None), consumed_bytes


@kernel
def _scan_records(data: U8, contig_count: int, table: I64x2) -> tuple[int, int]:
    count = offset = 0
    while offset + 36 <= len(data):
        prefetch(data, offset + PREFETCH_DISTANCE, offset + PREFETCH_DISTANCE + PREFETCH_BYTES)
        read = parse_record(data, offset)
        if (
            read.tags_offset > read.end_offset
            or read.end_offset - offset > MAX_RECORD_BYTES
            or read.cigar_offset == read.name_offset
        ):
            return -1, offset
        if read.contig < -1 or read.contig >= contig_count or read.position < -1:
            return -1, offset
        if read.end_offset > len(data):
            break
        start = end = -1
        if not read.flag & UNMAPPED and read.contig >= 0 and read.position >= 0 and read.operation_count:
            span = sum_cigar_lengths(data, read, CONSUMES_GENOME)
            if read.position + span > MAX_POSITION:
                return -1, offset
            start = (read.contig << POSITION_BITS) + read.position
            end = start + span
        table[0, count], table[1, count], table[2, count] = offset, start, end
        count += 1
        offset = read.end_offset
    return count, offset


@helper
def _get_value_size(value_type: int) -> int:
    if value_type in (UINT8, INT8, CHARACTER):
        return 1
    if value_type in (UINT16, INT16):
        return 2
    if value_type in (UINT32, INT32, FLOAT):
        return 4
    return 8 if value_type == DOUBLE else 0


@helper
def _read_integer(data: U8, offset: int, value_type: int, size: int) -> int:
    value = read_u8(data, offset) if size == 1 else read_u16(data, offset) if size == 2 else read_u32(data, offset)
    sign_bit = 1 << 8 * size - 1 if value_type in (INT8, INT16, INT32) else 0
    return (value ^ sign_bit) - sign_bit


@helper
def _find_string_end(data: U8, offset: int, end: int) -> int:
    while offset + 8 <= end:
        word = read_i64(data, offset)
        if (word - 0x0101010101010101) & ~word & ~0x7F7F7F7F7F7F7F7F:  # one of its bytes is zero
            break
        offset += 8
    while offset < end and read_u8(data, offset):
        offset += 1
    return offset


@helper
def _parse_conversion(data: U8, offset: int) -> int:
    return TOP if read_u16(data, offset) == CT else BOTTOM if read_u16(data, offset) == GA else UNKNOWN


@helper
def _parse_strand_tag(data: U8, name: int, offset: int, size: int) -> int:
    """Aligners reuse tag names with other meanings, so the size and value of the tag are also checked."""
    first_byte = read_u8(data, offset)
    if name == XG and size == 2:
        return _parse_conversion(data, offset)
    if name == YD and size == 1:
        return TOP if first_byte == FORWARD_CODE else BOTTOM if first_byte == REVERSE_CODE else UNKNOWN
    if (name == ZS and size == 2) or (name == XO and size == 3):
        return TOP if first_byte == PLUS else BOTTOM if first_byte == MINUS else UNKNOWN
    return UNKNOWN


@helper
def read_tags(data: U8, read: Record) -> tuple[Record, Tags]:
    """Returns the record, with the CIGAR from its CG tag if it has one, and the tags."""
    strand = xr_code = UNKNOWN
    xm_offset = mm_offset = mm_end = ml_offset = mn_length = -1
    hit_count, ml_count, cigar_offset, operation_count = 1, 0, read.cigar_offset, read.operation_count
    is_bs_seeker = is_inferred = has_mistyped_mods = False
    duplex_status, haplotype, phase_set = SIMPLEX, 0, 0
    offset, end = read.tags_offset, read.end_offset
    while offset + 4 <= end:
        name, value_type = read_u16(data, offset), read_u8(data, offset + 2)
        offset += 3
        is_relevant = RELEVANT_NAMES >> (name * NAME_MULTIPLIER >> 16 & 63) & 1
        if not is_relevant and value_type == STRING:
            offset = _find_string_end(data, offset, end) + 1
        elif not is_relevant and value_type in (UINT8, INT8):
            offset += 1
        elif value_type in (STRING, HEX, CHARACTER):
            size = 1 if value_type == CHARACTER else _find_string_end(data, offset, end) - offset
            if size <= 3 and offset + size <= end:
                tag_strand = _parse_strand_tag(data, name, offset, size)
                strand = tag_strand if tag_strand != UNKNOWN else strand
                is_inferred = name == YD if tag_strand != UNKNOWN else is_inferred
                is_bs_seeker |= name == XO and tag_strand != UNKNOWN  # whose XM has another alphabet
                xr_code = _parse_conversion(data, offset) if name == XR and size == 2 else xr_code
            if name == XM and size == read.length:
                xm_offset = offset
            elif name in (MM, OLD_MM):
                mm_offset, mm_end = offset, offset + size
                has_mistyped_mods |= value_type != STRING
            has_mistyped_mods |= name in (ML, OLD_ML, MN)
            offset += size + (value_type != CHARACTER)
        elif value_type == ARRAY:
            if offset + 5 > end or not _get_value_size(read_u8(data, offset)):
                break
            size, count = _get_value_size(read_u8(data, offset)), read_u32(data, offset + 1)
            if name in (ML, OLD_ML) and size == 1:
                ml_offset, ml_count = offset + 5, count
            elif name == CG and size == 4 and count and operation_count == 2:
                cigar_offset, operation_count = offset + 5, count
            else:
                has_mistyped_mods |= name in (MM, OLD_MM, ML, OLD_ML, MN)
            offset += 5 + size * count
        else:
            size = _get_value_size(value_type)
            if not size or offset + size > end:
                offset = end + 1
            elif name in (NH, MN, DX, HP, PS) and value_type not in (FLOAT, DOUBLE):
                value = _read_integer(data, offset, value_type, size)
                hit_count = value if name == NH else hit_count
                mn_length = value if name == MN else mn_length
                duplex_status = value if name == DX else duplex_status
                haplotype = value if name == HP and 0 <= value <= MAX_HAPLOTYPE else haplotype
                phase_set = max(value, 0) if name == PS else phase_set
                has_mistyped_mods |= name == MN and value < 0
            else:
                has_mistyped_mods |= name in (MM, OLD_MM, ML, OLD_ML, MN)
            offset += size
    record = Record(
        *(read.contig, read.position, read.mapq, read.flag, read.length, read.name_offset),
        *(cigar_offset, operation_count, read.sequence_offset, read.quality_offset, read.tags_offset, read.end_offset),
    )
    is_valid = offset == end and sum_cigar_lengths(data, record, CONSUMES_READ) == read.length
    xm_offset = -1 if is_bs_seeker else xm_offset
    return record, Tags(
        is_valid,
        strand,
        is_inferred,
        xr_code,
        hit_count,
        xm_offset,
        mm_offset,
        mm_end,
        ml_offset,
        ml_count,
        mn_length,
        has_mistyped_mods,
        duplex_status,
        phase_set << HAPLOTYPE_BITS | haplotype if haplotype else 0,
    )
