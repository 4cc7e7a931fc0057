"""Merge the observations of mates, so that a molecule counts once at each site."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import POSITION_MASK
from methcensus.core.dtypes import I64, I64x2, compute_offsets, concatenate_ranges
from methcensus.core.jit import helper, kernel
from methcensus.reads import observations as ob
from methcensus.reads.observations import COUNT, LOCUS, MATE_LOCUS, NO_MATE, SITE_SHIFT, STATE_SHIFT, Observations
from methcensus.reads.rules import Rules

END_OF_INPUT = np.iinfo(np.int64).max
NONE, SKIP = -1, -2


@dataclass(frozen=True)
class MoleculeCalls:
    bounds: I64
    calls: I64  # locus << 2 | strand << 1 | methylated
    phases: I64  # as in `Fragments`
    variant_calls: I64  # those of `calls` whose read shows a variant on the opposite strand
    dropped_calls: I64
    missing_mate_count: int
    unconverted_count: int  # reads that were dropped because they or their mates have IS_UNCONVERTED


def merge_mates(batches: Iterable[Observations], rules: Rules) -> Iterator[MoleculeCalls]:
    """A read is pending until its mate is read or, while the input is sorted, until the mate's locus is passed."""
    pending = (np.zeros((0, ob.READ_COLUMN_COUNT), np.int64), np.zeros(0, np.int64))
    new_batches: list[Observations] = []
    is_sorted, max_locus = True, -1
    for batch in batches:
        new_batches.append(batch)
        is_sorted &= batch.is_sorted and (not len(batch.reads) or batch.reads[0, LOCUS] >= max_locus)
        max_locus = max(max_locus, batch.last_locus)
        # Merging only when the new reads outnumber the pending ones keeps the time linear for shuffled input.
        if sum(len(batch.reads) for batch in new_batches) >= len(pending[0]):
            molecules, pending = _merge_reads(pending, new_batches, max_locus if is_sorted else -1, rules)
            new_batches = []
            yield molecules
    yield _merge_reads(pending, new_batches, END_OF_INPUT, rules)[0]


def _merge_reads(
    pending: tuple[I64x2, I64], new_batches: list[Observations], min_locus: int, rules: Rules
) -> tuple[MoleculeCalls, tuple[I64x2, I64]]:
    reads = np.concatenate([pending[0], *(batch.reads for batch in new_batches)])
    values = np.concatenate([pending[1], *(batch.values for batch in new_batches)])
    starts = compute_offsets(reads[:, COUNT])
    mates = np.full(len(reads), NONE)
    _find_mates(reads, np.full(2 << len(reads).bit_length(), NONE), mates)
    unmatched = np.flatnonzero((mates == NONE) & (reads[:, MATE_LOCUS] != NO_MATE))
    deferred = unmatched[reads[unmatched, MATE_LOCUS] >= min_locus]
    mates[deferred] = SKIP
    bounds, calls = np.zeros(len(reads) + 1, np.int64), np.empty(len(values), np.int64)
    drop_counts = np.zeros(len(ob.CALL_DROP_REASONS), np.int64)
    phases, missing_mate_count = np.empty(len(reads), np.int64), len(unmatched) - len(deferred)
    variant_calls = np.empty_like(calls)
    count, variant_count, unconverted_count = _call_molecules(
        reads, starts, values, mates, rules, bounds, calls, phases, variant_calls, drop_counts
    )
    columns = bounds[: count + 1], calls[: bounds[count]], phases[:count], variant_calls[:variant_count].copy()
    molecules = MoleculeCalls(*columns, drop_counts, missing_mate_count, unconverted_count)
    return molecules, (reads[deferred], values[concatenate_ranges(starts[deferred], reads[deferred, COUNT])])


@kernel
def _find_mates(reads: I64x2, hash_table: I64, mates: I64) -> None:
    """In `mates`, set the later read of each pair to the earlier read's index, and the earlier read to SKIP."""
    mask = len(hash_table) - 1
    for read in range(len(reads)):
        if reads[read, MATE_LOCUS] == NO_MATE:
            continue
        slot = reads[read, ob.NAME_HASH] & mask
        while hash_table[slot] != NONE:
            other = hash_table[slot]
            same_name = reads[other, ob.NAME_HASH] == reads[read, ob.NAME_HASH] and mates[other] == NONE
            if (
                same_name
                and reads[other, ob.IS_READ2] != reads[read, ob.IS_READ2]
                and (reads[other, MATE_LOCUS] == reads[read, LOCUS] or reads[other, LOCUS] == reads[read, MATE_LOCUS])
            ):
                mates[read], mates[other] = other, SKIP
                break
            slot = slot + 1 & mask
        else:
            hash_table[slot] = read


@helper
def _is_call(observation: int, rules: Rules) -> bool:
    return observation >> STATE_SHIFT & ob.STATE_MASK < 2 and observation & 0xFF >= rules.min_base_quality


@helper
def _merge_observations(first: int, second: int, rules: Rules) -> int:
    """Merge the mates' observations of one cytosine. Returns -1 if they conflict and neither is preferred."""
    is_equal = first >> STATE_SHIFT == second >> STATE_SHIFT
    if rules.mates_must_agree:
        if _is_call(first, rules) and _is_call(second, rules):
            return first if is_equal else -1
        return first if _is_call(first, rules) else second
    higher, lower = (first, second) if first & 0xFF >= second & 0xFF else (second, first)
    if is_equal:
        return higher & ~0xFF | min((higher & 0xFF) * 6 // 5, 0xFF)
    return higher - (lower & 0xFF) if higher & 0xFF > lower & 0xFF else -1


@helper
def _merge_phases(first: int, second: int) -> int:
    """One tagged mate suffices. A molecule whose mates have different tags is untagged."""
    return 0 if first and second and first != second else first | second


@helper
def _select_strand(reads: I64x2, starts: I64, values: I64, read: int, mate: int, rules: Rules) -> int:
    """For non-directional TAPS: the strand on which the mates have more converted CpGs. Otherwise RESOLVED."""
    default_strand = max(reads[read, ob.DEFAULT_STRAND], reads[mate, ob.DEFAULT_STRAND] if mate >= 0 else ob.RESOLVED)
    if default_strand == ob.RESOLVED:
        return ob.RESOLVED
    top_excess = 0
    for row in (read, mate):
        if row >= 0:
            for observation in values[starts[row] : starts[row + 1]]:
                if _is_call(observation, rules) and observation >> STATE_SHIFT & 1:
                    top_excess += 1 - 2 * (observation >> SITE_SHIFT & 1)
    return int(top_excess < 0) if top_excess else default_strand


@kernel
def _call_molecules(
    reads: I64x2,
    starts: I64,
    values: I64,
    mates: I64,
    rules: Rules,
    bounds: I64,
    calls: I64,
    phases: I64,
    variant_calls: I64,
    dropped_calls: I64,
) -> tuple[int, int, int]:
    count = call_count = variant_count = unconverted_count = 0
    for read in range(len(reads)):
        mate = mates[read]
        if mate == SKIP:
            continue
        flags, mate_flags = reads[read, ob.FLAGS], reads[mate, ob.FLAGS] if mate >= 0 else 0
        if (flags | mate_flags) & ob.IS_UNCONVERTED:
            unconverted_count += (flags & ob.IS_USED) + (mate_flags & ob.IS_USED)
            continue
        index, stop = starts[read], starts[read + 1]
        mate_index, mate_stop = (starts[mate], starts[mate + 1]) if mate >= 0 else (0, 0)
        contig_bits = (reads[read, LOCUS] & ~POSITION_MASK) << 2
        strand = _select_strand(reads, starts, values, read, mate, rules)
        while index < stop or mate_index < mate_stop:
            site = values[index] >> SITE_SHIFT if index < stop else END_OF_INPUT
            mate_site = values[mate_index] >> SITE_SHIFT if mate_index < mate_stop else END_OF_INPUT
            if site == mate_site:
                observation = _merge_observations(values[index], values[mate_index], rules)
            else:
                observation = values[index if site < mate_site else mate_index]
            index += site <= mate_site
            mate_index += mate_site <= site
            if strand != ob.RESOLVED and min(site, mate_site) & 1 != strand:
                continue
            dropped_calls[ob.MATES_OVERLAP] += site == mate_site
            if observation < 0:
                dropped_calls[ob.MATES_DISAGREE] += 1
            elif _is_call(observation, rules):
                calls[call_count] = contig_bits + (observation >> SITE_SHIFT << 1) + (observation >> STATE_SHIFT & 1)
                if observation & ob.VARIANT_BIT:
                    variant_calls[variant_count] = calls[call_count]
                    variant_count += 1
                call_count += 1
            else:
                dropped_calls[ob.LOW_QUALITY if observation & 0xFF < rules.min_base_quality else ob.OTHER_BASE] += 1
        if call_count > bounds[count]:
            phases[count] = _merge_phases(reads[read, ob.PHASE], reads[mate, ob.PHASE] if mate >= 0 else 0)
            count += 1
            bounds[count] = call_count
    return count, variant_count, unconverted_count
