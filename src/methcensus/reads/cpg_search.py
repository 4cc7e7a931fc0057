"""Find the CpGs that a read covers: from the genome, from Bismark's XM tag, or from the read's own bases."""

from methcensus.core.binary import read_lowercase, read_u32
from methcensus.core.dtypes import U8, I64x2
from methcensus.core.jit import helper
from methcensus.reads import records as bam
from methcensus.reads.records import ALIGNED, CONSUMES_GENOME, CONSUMES_READ, C, G, Record, get_base
from methcensus.reads.site_index import WINDOW_BITS, SiteIndex, find_first_site

# Columns of `cpgs`: the position of the site's C, and the indices in the read of its C and its G (-1 if not aligned).
POSITION, C_INDEX, G_INDEX = range(3)
XM_CPG = ord("z")


@helper
def find_genome_cpgs(data: U8, read: Record, end: int, sites: SiteIndex, cpgs: I64x2) -> int:
    """This and the next two functions fill rows of `cpgs` for one read, and return the row count."""
    count = next_operation = read_index = 0
    # The current CIGAR operation covers `span_start` to `span_end`, from base `span_read_index` (-1 if not aligned).
    span_start = span_end = read.position
    span_read_index = -1
    start, stop = max(read.position - 1, 0), min(end, sites.lengths[read.contig])
    for window in range(start >> WINDOW_BITS, (stop - 1 >> WINDOW_BITS) + 1):
        window_start, row = window << WINDOW_BITS, sites.window_offsets[read.contig] + window
        for site_index in range(find_first_site(sites, row, start - window_start), sites.spans[row, 1]):
            position = window_start + sites.offsets[site_index]
            if position >= stop:
                break
            for side in range(2):
                while position + side >= span_end and next_operation < read.operation_count:
                    operation = read_u32(data, read.cigar_offset + 4 * next_operation)
                    opcode, size = operation & 15, operation >> 4
                    next_operation += 1
                    span_read_index = read_index if ALIGNED >> opcode & 1 else -1
                    span_start, span_end = span_end, span_end + size * (CONSUMES_GENOME >> opcode & 1)
                    read_index += size * (CONSUMES_READ >> opcode & 1)
                is_aligned = span_read_index >= 0 and span_start <= position + side < span_end
                cpgs[count, C_INDEX + side] = span_read_index + position + side - span_start if is_aligned else -1
            cpgs[count, POSITION] = position
            count += cpgs[count, C_INDEX] >= 0 or cpgs[count, G_INDEX] >= 0
    return count


@helper
def find_xm_cpgs(data: U8, read: Record, xm_offset: int, strand: int, cpgs: I64x2) -> int:
    """From Bismark's XM, which marks the cytosines on the molecule's strand of origin."""
    count, read_index, position = 0, 0, read.position
    for index in range(read.operation_count):
        operation = read_u32(data, read.cigar_offset + 4 * index)
        opcode, size = operation & 15, operation >> 4
        if ALIGNED >> opcode & 1:
            for step in range(size):
                if read_lowercase(data, xm_offset + read_index + step) == XM_CPG and position + step >= strand:
                    partner_step = step + 1 - 2 * strand
                    cpgs[count, POSITION] = position + step - strand
                    cpgs[count, C_INDEX + strand] = read_index + step
                    cpgs[count, G_INDEX - strand] = read_index + partner_step if 0 <= partner_step < size else -1
                    count += 1
        position += size * (CONSUMES_GENOME >> opcode & 1)
        read_index += size * (CONSUMES_READ >> opcode & 1)
    return count


@helper
def find_read_cpgs(data: U8, read: Record, cpgs: I64x2) -> int:
    """The CpGs in the read's sequence whose bases are aligned to adjacent positions. For unconverted reads."""
    count, read_index, position = 0, 0, read.position
    for index in range(read.operation_count):
        operation = read_u32(data, read.cigar_offset + 4 * index)
        opcode, size = operation & 15, operation >> 4
        if ALIGNED >> opcode & 1 and opcode != bam.MISMATCH:
            dinucleotide = 0
            for step in range(size):
                dinucleotide = (dinucleotide << 4 | get_base(data, read, read_index + step)) & 0xFF
                if dinucleotide == C << 4 | G:
                    cpgs[count, POSITION] = position + step - 1
                    cpgs[count, C_INDEX], cpgs[count, G_INDEX] = read_index + step - 1, read_index + step
                    count += 1
        position += size * (CONSUMES_GENOME >> opcode & 1)
        read_index += size * (CONSUMES_READ >> opcode & 1)
    return count
