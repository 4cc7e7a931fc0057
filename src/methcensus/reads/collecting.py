"""Aggregate molecules' calls into per-site counts, and into sorted, deduplicated fragments."""

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, I64x2
from methcensus.core.fragments import Fragments
from methcensus.core.jit import helper, kernel


def count_calls(calls: I64) -> Counts:
    """By strand: the loci of the result are twice a site's locus, plus 1 for the bottom strand. Sorts `calls`."""
    calls.sort()
    columns = np.empty((3, len(calls)), np.int64)
    return Counts([], *columns[:, : _count_sorted_calls(calls, columns)].copy())


def merge_strands(counts: Counts) -> Counts:
    """From the result of `count_calls` to one row for each site."""
    return Counts(counts.contigs, counts.loci >> 1, counts.methylated, counts.total).sum_by_locus()


@kernel
def _count_sorted_calls(calls: I64, columns: I64x2) -> int:
    row, previous = -1, -1
    methylated = total = 0
    for call in calls:
        is_same = call >> 1 == previous
        previous = call >> 1
        row += not is_same
        methylated, total = methylated * is_same + (call & 1), total * is_same + 1
        columns[0, row], columns[1, row], columns[2, row] = previous, methylated, total
    return row + 1


def make_fragments(bounds: I64, calls: I64, phases: I64, contigs: list[str]) -> Fragments:
    """Where a molecule has calls on both strands of a site, they become one call, or none if they differ."""
    new_bounds, new_calls = np.zeros_like(bounds), np.empty_like(calls)
    new_phases = np.empty_like(phases)
    count = _merge_strand_calls(bounds, calls, phases, new_bounds, new_calls, new_phases)
    columns = new_bounds[: count + 1], new_calls[: new_bounds[count]], np.ones(count, np.int64)
    return Fragments(contigs, *columns, new_phases[:count] if new_phases[:count].any() else None)


@kernel
def _merge_strand_calls(bounds: I64, calls: I64, phases: I64, new_bounds: I64, new_calls: I64, new_phases: I64) -> int:
    count = call_count = 0
    for molecule in range(len(bounds) - 1):
        for index in range(bounds[molecule], bounds[molecule + 1]):
            call = calls[index] >> 2 << 1 | calls[index] & 1
            if call_count > new_bounds[count] and new_calls[call_count - 1] >> 1 == call >> 1:
                call_count -= new_calls[call_count - 1] != call
            else:
                new_calls[call_count] = call
                call_count += 1
        if call_count > new_bounds[count]:
            new_phases[count] = phases[molecule]
            count += 1
            new_bounds[count] = call_count
    return count


def sort_fragments(fragments: Fragments) -> Fragments:
    """By first site and then as pat files order their patterns. Equal calls and phases are merged into one row."""
    first_loci = fragments.first_loci
    order = np.argsort(first_loci)
    bounds, calls, copies = np.zeros_like(fragments.bounds), np.empty_like(fragments.calls), np.zeros_like(order)
    phases = np.zeros(0, np.int64) if fragments.phases is None else fragments.phases
    count = _collapse_duplicates(
        fragments.bounds, fragments.calls, fragments.copies, phases, first_loci[order], order, bounds, calls, copies
    )
    new_phases = None if fragments.phases is None else phases[order[:count]]
    return Fragments(fragments.contigs, bounds[: count + 1], calls[: bounds[count]], copies[:count], new_phases)


@helper
def _compare_fragments(bounds: I64, calls: I64, phases: I64, first: int, second: int) -> int:
    """Negative if `first` sorts first. Gaps precede calls and methylated precedes unmethylated: larger calls first."""
    length, other_length = bounds[first + 1] - bounds[first], bounds[second + 1] - bounds[second]
    for step in range(min(length, other_length)):
        difference = calls[bounds[second] + step] - calls[bounds[first] + step]
        if difference:
            return difference
    if length == other_length and len(phases):
        return phases[first] - phases[second]
    return length - other_length


@helper
def _sort_group(bounds: I64, calls: I64, phases: I64, group: I64) -> None:
    """Shell sort of the fragment indices in `group`, in place."""
    gap = len(group)
    while gap > 1:
        gap = 1 if gap < 12 else gap * 3 // 7 | 1
        for index in range(gap, len(group)):
            fragment, slot = group[index], index
            while slot >= gap and _compare_fragments(bounds, calls, phases, group[slot - gap], fragment) > 0:
                group[slot] = group[slot - gap]
                slot -= gap
            group[slot] = fragment


@kernel
def _collapse_duplicates(
    bounds: I64,
    calls: I64,
    copies: I64,
    phases: I64,
    first_loci: I64,
    order: I64,
    new_bounds: I64,
    new_calls: I64,
    new_copies: I64,
) -> int:
    """`phases` may be empty. Each new row's fragment index is left at the start of `order`."""
    count = start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and first_loci[stop] == first_loci[start]:
            stop += 1
        _sort_group(bounds, calls, phases, order[start:stop])
        for index in range(start, stop):
            fragment = order[index]
            if index == start or _compare_fragments(bounds, calls, phases, order[count - 1], fragment):
                order[count] = fragment
                length = bounds[fragment + 1] - bounds[fragment]
                for step in range(length):
                    new_calls[new_bounds[count] + step] = calls[bounds[fragment] + step]
                count += 1
                new_bounds[count] = new_bounds[count - 1] + length
            new_copies[count - 1] += copies[fragment]
        start = stop
    return count
