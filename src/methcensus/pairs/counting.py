"""The four patterns of each pair, counted over the molecules that span it."""

from typing import NamedTuple

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions, match_contigs
from methcensus.core.dtypes import I64, I64x2
from methcensus.core.jit import helper, kernel
from methcensus.core.molecules import Molecules
from methcensus.pairs.options import PatternCountOptions
from methcensus.pairs.tables import Pairs, widen_intervals

METHYLATED, UNMETHYLATED, UNCALLED = 0, 1, 4
# Indices into the totals that are accumulated with the pattern counts.
USED, UNCALLED_SPANS, PROMOTER_CALLS, PROMOTER_BASES = range(4)


class _PairIndex(NamedTuple):
    """Unique elements and pairs, each sorted by start. An element's window is the interval searched for its calls."""

    starts: I64
    ends: I64
    window_starts: I64
    window_ends: I64
    is_promoter: I64
    span_starts: I64
    span_ends: I64
    enhancers: I64
    promoters: I64


class PatternCounter:
    def __init__(self, pairs: Pairs, options: PatternCountOptions, optical: bool) -> None:
        """`pairs` must be sorted by the start of their span."""
        self._contigs, self._options = pairs.enhancers.contigs, options
        sides = (pairs.enhancers, pairs.promoters)
        starts, ends = np.concatenate([side.starts for side in sides]), np.concatenate([side.ends for side in sides])
        order = np.lexsort((ends, starts))
        is_new = np.diff([starts[order], ends[order]], prepend=-1).any(axis=0)
        element_ids = np.empty(len(order), np.int64)
        element_ids[order] = np.cumsum(is_new) - 1
        starts, ends = starts[order[is_new]], ends[order[is_new]]
        # A label at an element's end position is included, as in the published script.
        low, high = widen_intervals(starts, ends, options.resolution) if optical else (starts, ends - 1)
        enhancers, promoters = element_ids.reshape(2, -1)
        is_promoter = np.bincount(promoters, minlength=len(starts)).clip(max=1)
        spans = pairs.spans
        self._index = _PairIndex(
            starts, ends, low, high + 1, is_promoter, spans.starts, spans.ends, enhancers, promoters
        )

    def count_patterns(self, molecules: Molecules) -> tuple[I64x2, I64]:
        """The counts as pairs × patterns, and the totals. Thread-safe."""
        index, input_contigs = self._index, get_contig_indices(molecules.starts)
        contigs = match_contigs(molecules.contigs, self._contigs)[input_contigs]
        rows = np.flatnonzero(contigs >= 0)
        shifts = (contigs - input_contigs)[rows] << 32
        starts, ends = molecules.starts[rows], molecules.ends[rows]
        starts = starts - np.minimum(get_positions(starts), self._options.margin) + shifts
        spans = np.column_stack([rows, shifts, starts, ends + self._options.margin + shifts])
        counts, totals = np.zeros((len(index.enhancers), 4), np.int64), np.zeros(4, np.int64)
        min_calls = 0 if molecules.optical else self._options.min_calls
        states = np.empty(len(index.starts), np.int64)
        _count_patterns(index, spans, molecules.bounds, molecules.calls, min_calls, states, counts, totals)
        return counts, totals


@helper
def _find_lower_bound(values: I64, target: int) -> int:
    low, size = 0, len(values)
    while size > 1:
        half = size >> 1
        low += half * (values[low + half - 1] < target)
        size -= half
    return low + (values[low] < target)


@kernel
def _count_patterns(
    index: _PairIndex, spans: I64x2, bounds: I64, calls: I64, min_calls: int, states: I64, counts: I64x2, totals: I64
) -> None:
    for molecule in range(len(spans)):
        row, shift, start, end = spans[molecule, 0], spans[molecule, 1], spans[molecule, 2], spans[molecule, 3]
        first, stop = bounds[row], bounds[row + 1]
        element, call = _find_lower_bound(index.starts, start), first
        while element < len(index.starts) and index.starts[element] < end:
            low, high = 2 * (index.window_starts[element] - shift), 2 * (index.window_ends[element] - shift)
            while call > first and calls[call - 1] >= low:  # a widened window may start before the previous one
                call -= 1
            while call < stop and calls[call] < low:
                call += 1
            call_count = methylated_count = 0
            while call + call_count < stop and calls[call + call_count] < high:
                methylated_count += calls[call + call_count] & 1
                call_count += 1
            state = UNMETHYLATED if 2 * methylated_count < call_count else METHYLATED
            states[element] = UNCALLED if call_count < min_calls else state
            if index.is_promoter[element] and index.ends[element] <= end:
                totals[PROMOTER_CALLS] += call_count
                totals[PROMOTER_BASES] += (high - low) >> 1
            element += 1
        pair, is_used = _find_lower_bound(index.span_starts, start), 0
        while pair < len(index.span_starts) and index.span_starts[pair] < end:
            if index.span_ends[pair] <= end:
                pattern = 2 * states[index.enhancers[pair]] + states[index.promoters[pair]]
                if pattern < UNCALLED:
                    counts[pair, pattern] += 1
                    is_used = 1
                else:
                    totals[UNCALLED_SPANS] += 1
            pair += 1
        totals[USED] += is_used
