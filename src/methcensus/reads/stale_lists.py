"""Detect an MM list that was written for another SEQ, from the positions of its entries relative to the CpGs."""

import math
from typing import NamedTuple

from methcensus.core.dtypes import I64, U8
from methcensus.core.jit import helper
from methcensus.reads.records import REVERSE, C, G, Record, get_base

MIN_CPG_PROPORTION = 0.9  # of the entries of a list of CpGs; such a list needs no further test
MAX_RANK_SHIFT = 512  # cytosines removed from, or added to, the 5' end
MAX_FALSE_POSITIVE_RATE = 1e-4  # per list
MIN_LOG_RATIO = -4.0  # of the likelihoods with and without a shift; a shift is rejected once it falls below this
MIN_ENTRIES = 4
MIN_CONFIDENT_WEIGHT = 400  # of 5mC, in 512ths
# The expected proportions at CpGs: of all entries in a list of CpGs, and of the confident ones in any list.
LISTED_CPG_RATE, CONFIDENT_CPG_RATE = 0.99, 0.75
MAX_STALE_CONFIDENT_RATE = 0.35


class Cytosines(NamedTuple):
    """The cytosines of one strand of a read. A rank counts them from the read's 5' end."""

    seq_base: int  # C, or G for the bottom strand
    indices: I64  # in SEQ


@helper
def is_cpg_compatible(data: U8, read: Record, index: int, seq_base: int) -> bool:
    """Whether the cytosine at `index` is in a CpG of the read, or its neighbour is beyond the read's end."""
    partner = index + 1 if seq_base == C else index - 1
    return not 0 <= partner < read.length or get_base(data, read, partner) == C + G - seq_base


@helper
def _get_index(read: Record, cytosines: Cytosines, rank: int) -> int:
    return cytosines.indices[len(cytosines.indices) - 1 - rank if read.flag & REVERSE else rank]


@helper
def _has_better_shift(
    data: U8, read: Record, cytosines: Cytosines, ranks: I64, background_rate: float, expected_rate: float
) -> bool:
    """Trimming the 5' end shifts every rank equally. A sequential likelihood ratio test is applied to each shift."""
    if len(ranks) < MIN_ENTRIES or not 0 < background_rate < expected_rate:
        return False
    cpg_score = math.log(expected_rate / background_rate)
    other_score = math.log((1 - expected_rate) / (1 - background_rate))
    min_shift = -min(ranks[-1], MAX_RANK_SHIFT)
    max_shift = min(len(cytosines.indices) - 1 - ranks[-1], MAX_RANK_SHIFT)
    min_score = math.log((max_shift - min_shift + 1) / MAX_FALSE_POSITIVE_RATE)
    if len(ranks) * cpg_score < min_score:
        return False
    for shift in range(min_shift, max_shift + 1):
        entry, score, cpg_entry_count = len(ranks) - 1, 0.0, 0
        while entry >= 0 and ranks[entry] + shift >= 0 and score > MIN_LOG_RATIO:
            is_cpg = is_cpg_compatible(
                data, read, _get_index(read, cytosines, ranks[entry] + shift), cytosines.seq_base
            )
            score += cpg_score if is_cpg else other_score
            cpg_entry_count += is_cpg
            entry -= 1
        if shift and score >= min_score and 2 * cpg_entry_count >= len(ranks):
            return True
    return False


@helper
def is_list_stale(
    data: U8,
    read: Record,
    cytosines: Cytosines,
    ranks: I64,
    methyl_weights: I64,
    cpg_entry_count: int,
    is_explicit: bool,
) -> bool:
    """For a list with entries outside CpGs, which is either stale or a list of every context. Overwrites `ranks`."""
    cpg_count = 0
    for index in cytosines.indices:
        cpg_count += is_cpg_compatible(data, read, index, cytosines.seq_base)
    background_rate, is_displaced = cpg_count / len(cytosines.indices), 2 * cpg_entry_count < len(ranks)
    # One entry for each CpG of the read, but mostly at other cytosines: SEQ was edited or reverse-complemented.
    if is_explicit and is_displaced and max(MIN_ENTRIES, 0.8 * cpg_count) <= len(ranks) <= 1.25 * cpg_count:
        return True
    if len(ranks) <= 2 * cpg_count and _has_better_shift(
        data, read, cytosines, ranks, background_rate, LISTED_CPG_RATE
    ):
        return True
    confident_count = confident_cpg_count = 0
    for rank in ranks:
        index = _get_index(read, cytosines, rank)
        if methyl_weights[index] >= MIN_CONFIDENT_WEIGHT:
            ranks[confident_count] = rank
            confident_count += 1
            confident_cpg_count += is_cpg_compatible(data, read, index, cytosines.seq_base)
    if confident_cpg_count > MAX_STALE_CONFIDENT_RATE * confident_count:
        return False
    return _has_better_shift(data, read, cytosines, ranks[:confident_count], background_rate, CONFIDENT_CPG_RATE)
