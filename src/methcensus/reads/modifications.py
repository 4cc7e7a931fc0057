"""Base modification tags, MM and ML (SAM tags specification, section 1.7)."""

from typing import NamedTuple

import numpy as np

from methcensus.core.binary import read_u8
from methcensus.core.dtypes import I64, U8, I64x2
from methcensus.core.jit import helper
from methcensus.reads.base_search import ANY_BASE, skip_bases, start_search
from methcensus.reads.records import MINUS, PLUS, REVERSE, C, G, Record, Tags, get_base, get_hard_clip
from methcensus.reads.rules import Rules
from methcensus.reads.stale_lists import MIN_CPG_PROPORTION, Cytosines, is_cpg_compatible, is_list_stale

FULL_WEIGHT = 512  # a probability of 1; ML's byte v encodes (2v + 1) / 512
# Modification types, which are the columns of `ModBuffers.weights`.
METHYL, HYDROXYMETHYL, OTHER = range(3)
# Skip modes: the state of the cytosines that MM does not list. Each strand has two bits for 5mC and two for 5hmC.
NOT_CALLED, UNMODIFIED_IN_CPG, UNMODIFIED = 0, 1, 3
LIST_SHIFT = 8  # above the skip modes, each strand has a bit for the presence of a 5mC list, and one for 5hmC
INVALID = NO_CALL = -1  # valid skip modes and calls are not negative
STALE = -2  # the tags are well formed, but were written for another SEQ
COMMA, SEMICOLON, DOT, QUESTION, ZERO, NINE = b",;.?09"
CODE_C, CODE_G, CODE_N, CODE_M, CODE_H = b"CGNmh"
CHEBI_METHYL, CHEBI_HYDROXYMETHYL = 27551, 76792


class ModBuffers(NamedTuple):
    """One read's modified cytosines, by their index in SEQ. SEQ has C on the top strand, G on the bottom."""

    weights: I64x2  # by modification type, in 512ths
    read_ids: I64  # the read that last listed each base, which avoids clearing `weights` between reads
    candidates: I64  # the indices of the cytosines that a list's skip counts refer to, if it is tested for trimming
    ranks: I64  # of one list's entries among the candidates, from the 5' end
    indices: I64  # of that list's entries in SEQ. The 5mC list often has the same entries as the 5hmC list before it


def allocate_buffers(length: int) -> ModBuffers:
    return ModBuffers(np.empty((length, 3), np.int64), np.full(length, -1), *np.empty((3, length + 1), np.int64))


@helper
def _list_candidates(data: U8, read: Record, base: int, candidates: I64) -> int:
    """Fill `candidates` with the indices of `base` in SEQ, and return their count."""
    count = 0
    for index in range(read.length):
        candidates[np.uint64(count)] = index
        count += get_base(data, read, index) == base
    return count


@helper
def _parse_integer(data: U8, offset: int, end: int) -> tuple[int, int]:
    value = 0
    while offset < end and ZERO <= read_u8(data, offset) <= NINE:
        value = min(10 * value + read_u8(data, offset) - ZERO, 1 << 40)
        offset += 1
    return value, offset


@helper
def _classify_mod(data: U8, offset: int, chebi: int) -> int:
    if chebi:
        return METHYL if chebi == CHEBI_METHYL else HYDROXYMETHYL if chebi == CHEBI_HYDROXYMETHYL else OTHER
    code = read_u8(data, offset)
    return METHYL if code in (CODE_M, CODE_C) else HYDROXYMETHYL if code == CODE_H else OTHER


@helper
def make_unmodified_modes(strand: int) -> int:
    """The result of decoding an empty 5mC list for `strand`."""
    return UNMODIFIED_IN_CPG << 2 * strand | 1 << LIST_SHIFT + 2 * METHYL + strand


@helper
def get_required_type(rules: Rules) -> int:
    """The modification that a call requires: the probability of 5hmC alone is no evidence about 5mC, and vice versa."""
    return METHYL if rules.count_5mc else HYDROXYMETHYL


@helper
def get_listed_strands(skip_modes: int, rules: Rules) -> int:
    """A bit for each strand that has a list of the required type."""
    return skip_modes >> LIST_SHIFT + 2 * get_required_type(rules) & 3


@helper
def decode_mod_tags(data: U8, read: Record, tags: Tags, buffers: ModBuffers, rules: Rules) -> int:
    """Fill `buffers`. Returns the skip modes and the types listed, or INVALID or STALE for unusable tags."""
    if tags.has_mistyped_mods:
        return INVALID
    is_clipped = get_hard_clip(data, read, 0) + get_hard_clip(data, read, read.operation_count - 1) > 0
    if tags.mn_length != read.length and (is_clipped or tags.mn_length >= 0):
        return INVALID
    is_reverse = read.flag & REVERSE != 0
    offset, end = tags.mm_offset, tags.mm_end
    skip_modes = ml_end = entry_count = 0
    counted_base = -1
    while offset < end:
        if offset + 3 > end or read_u8(data, offset + 1) not in (PLUS, MINUS):
            return INVALID
        base_code, is_opposite, code_start = read_u8(data, offset), read_u8(data, offset + 1) == MINUS, offset + 2
        chebi, offset = _parse_integer(data, code_start, end)
        while not chebi and offset < end and read_u8(data, offset) not in (COMMA, SEMICOLON, DOT, QUESTION):
            offset += 1
        code_count = 1 if chebi else offset - code_start
        skip_flag = read_u8(data, offset) if offset < end else SEMICOLON
        offset += skip_flag in (DOT, QUESTION)
        skip_mode = NOT_CALLED if skip_flag == QUESTION else UNMODIFIED if skip_flag == DOT else UNMODIFIED_IN_CPG
        seq_base = G if is_opposite != is_reverse else C  # how this list's cytosines appear in SEQ
        strand = int(seq_base == G)
        is_cytosine = base_code == (CODE_G if is_opposite else CODE_C)
        is_used = False  # a list with neither 5mC nor 5hmC has no information on methylation
        for code in range(code_count):
            mod_type = _classify_mod(data, code_start + code, chebi)
            if (is_cytosine or base_code == CODE_N) and mod_type != OTHER:
                is_used = True
                skip_modes |= skip_mode << 4 * mod_type + 2 * strand | 1 << LIST_SHIFT + 2 * mod_type + strand
        previous_count = entry_count if counted_base == seq_base * is_cytosine else 0
        counted_base = seq_base if is_cytosine else ANY_BASE
        cursor, cursor_rank = start_search(data, read, counted_base), -1
        is_checked = is_cytosine and tags.mn_length < 0  # a matching MN already shows that SEQ was not trimmed
        rank, entry_count, cpg_entry_count = -1, 0, 0
        while offset < end and read_u8(data, offset) == COMMA:
            skip_count, next_offset = _parse_integer(data, offset + 1, end)
            rank += skip_count + 1
            ml_end += code_count
            if next_offset == offset + 1 or (tags.ml_offset >= 0 and ml_end > tags.ml_count):
                return INVALID
            if rank >= read.length:
                return INVALID
            offset = next_offset
            if not is_used:
                continue
            if entry_count >= previous_count or buffers.ranks[entry_count] != rank:
                cursor, index = skip_bases(data, read, counted_base, cursor, rank - cursor_rank - 1)
                if index < 0:
                    return INVALID
                buffers.ranks[entry_count], buffers.indices[entry_count], cursor_rank = rank, index, rank
            index = buffers.indices[entry_count]
            entry_count += 1
            cpg_entry_count += not is_checked or is_cpg_compatible(data, read, index, seq_base)
            if is_cytosine or get_base(data, read, index) == seq_base:
                if buffers.read_ids[index] != read.name_offset:
                    buffers.read_ids[index] = read.name_offset
                    buffers.weights[index, 0] = buffers.weights[index, 1] = buffers.weights[index, 2] = 0
                for code in range(code_count):
                    ml_offset = tags.ml_offset + ml_end - code_count + code
                    weight = 2 * read_u8(data, ml_offset) + 1 if tags.ml_offset >= 0 else FULL_WEIGHT
                    mod_type = _classify_mod(data, code_start + code, chebi)
                    previous = buffers.weights[index, mod_type]  # a repeated list is not additional evidence
                    buffers.weights[index, mod_type] = previous + weight if mod_type == OTHER else max(previous, weight)
        if not code_count or (offset < end and read_u8(data, offset) != SEMICOLON):
            return INVALID
        if cpg_entry_count < MIN_CPG_PROPORTION * entry_count:
            cytosines = Cytosines(
                seq_base, buffers.candidates[: _list_candidates(data, read, seq_base, buffers.candidates)]
            )
            ranks, methyl_weights = buffers.ranks[:entry_count], buffers.weights[:, METHYL]
            if rules.lists_only_cpgs or is_list_stale(
                data, read, cytosines, ranks, methyl_weights, cpg_entry_count, skip_flag == QUESTION
            ):
                return STALE
            entry_count = 0  # the test has overwritten `ranks`, so the next list cannot reuse them
        offset += 1
    return skip_modes if tags.ml_offset < 0 or ml_end == tags.ml_count else INVALID


@helper
def call_cytosine(
    data: U8, read: Record, index: int, strand: int, skip_modes: int, buffers: ModBuffers, rules: Rules
) -> int:
    """1 for methylated, 0 for unmethylated, or NO_CALL."""
    if get_base(data, read, index) != (G if strand else C):
        return NO_CALL
    required_type, is_listed = get_required_type(rules), buffers.read_ids[index] == read.name_offset
    skip_mode, partner = skip_modes >> 4 * required_type + 2 * strand & 3, index + 1 - 2 * strand
    if not is_listed:
        is_cpg = 0 <= partner < read.length and get_base(data, read, partner) == (C if strand else G)
        return 0 if skip_mode == UNMODIFIED or (skip_mode == UNMODIFIED_IN_CPG and is_cpg) else NO_CALL
    methyl, hydroxymethyl = buffers.weights[index, METHYL], buffers.weights[index, HYDROXYMETHYL]
    other = buffers.weights[index, OTHER]
    if rules.use_likeliest:
        positive = max(methyl * rules.count_5mc, hydroxymethyl * rules.count_5hmc)
        uncounted = max(methyl * (not rules.count_5mc), hydroxymethyl * (not rules.count_5hmc), other)
        negative = max(FULL_WEIGHT - methyl - hydroxymethyl - other, uncounted)
    else:
        positive = methyl * rules.count_5mc + hydroxymethyl * rules.count_5hmc
        negative = FULL_WEIGHT - positive
    # Where only the other type is known, it can show a modification but not the absence of one.
    is_partial = skip_mode == NOT_CALLED and not buffers.weights[index, required_type]
    if is_partial and (positive <= negative or not get_listed_strands(skip_modes, rules) >> strand & 1):
        return NO_CALL
    return int(positive > negative) if max(positive, negative) >= rules.min_probability * FULL_WEIGHT else NO_CALL
