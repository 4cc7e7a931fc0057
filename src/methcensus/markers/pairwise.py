"""The default rule for arrays: moderated t statistics between pairs of cell types, and invariant probes."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import I64, Bools, Floats
from methcensus.deconvolution.invariants import find_agreeing, select_anchors
from methcensus.deconvolution.replicates import shrink_variances
from methcensus.markers.statistics import Moments, select_top_rows

TESTED_INVARIANT_COUNT = 500
MAX_INVARIANT_RANGE = 0.2  # a probe at which the cell types agree can be a marker if they differ by more


class PairwiseSelection(NamedTuple):
    markers: list[I64]  # the rows of each cell type
    invariants: list[int]


def select_by_pairs(moments: Moments, count: int) -> PairwiseSelection:
    """Up to `count` markers for each cell type. There is no threshold, since few replicates would pass none."""
    complete = np.flatnonzero(moments.is_complete)
    moments = moments if len(complete) == len(moments.is_complete) else moments.select_markers(complete)
    variances = shrink_variances(moments.mean.T, moments.squares.T, moments.n.T).T
    is_agreeing = find_agreeing(moments.mean.T)
    is_candidate = ~is_agreeing | (np.ptp(moments.mean, axis=0) > MAX_INVARIANT_RANGE)
    queues = _rank_by_pair(moments.mean, variances / moments.n, is_candidate, count * len(moments.n))
    markers, selected = [list[int]() for _ in queues], set[int]()
    turns = [_take_turns(queue, selected) for queue in queues]
    for _ in range(count):
        for rows, turn in zip(markers, turns, strict=True):
            if (row := next(turn, None)) is not None:
                rows.append(row)
    candidates = np.setdiff1d(np.flatnonzero(is_agreeing), list(selected), assume_unique=True)
    invariants = _select_invariants(moments.mean[:, candidates], variances[:, candidates])
    return PairwiseSelection([complete[rows] for rows in markers], complete[candidates[invariants]].tolist())


def _rank_by_pair(means: Floats, variances: Floats, is_candidate: Bools, count: int) -> list[list[I64]]:
    """For each cell type and each other one, the `count` rows that separate them best, in descending order.

    A row belongs to that type of the pair which is further from the mean of all types, or in a tie to the lower.
    """
    rows = np.flatnonzero(is_candidate)
    means, variances = means[:, rows].astype(np.float32), variances[:, rows].astype(np.float32)
    distances = np.abs(means - means.mean(axis=0) - 1e-4)
    queues: list[list[I64]] = [[] for _ in means]
    for first, second in combinations(range(len(means)), 2):
        squared_t = np.square(means[first] - means[second]) / (variances[first] + variances[second])
        is_first = distances[first] > distances[second]
        for index, mask in ((first, is_first), (second, ~is_first)):
            queues[index].append(rows[select_top_rows(squared_t, count, mask & (squared_t > 0))])
    return queues


def _take_turns(queues: list[I64], selected: set[int]) -> Iterator[int]:
    """The best row of each queue in turn that is not in `selected`, to which it is added."""
    iterators = [iter(queue.tolist()) for queue in queues]
    while iterators:
        for iterator in iterators.copy():
            if (row := next((row for row in iterator if row not in selected), None)) is None:
                iterators.remove(iterator)
            else:
                selected.add(row)
                yield row


def _select_invariants(means: Floats, variances: Floats) -> I64:
    """The ends of the range, and the probes that vary most between the types for their noise.

    A probe that differs a little among the known types is the likeliest to differ much in a related type.
    """
    scores = np.square(np.ptp(means, axis=0)) / np.sqrt(variances.mean(axis=0))
    return np.union1d(select_anchors(means.T), select_top_rows(scores, TESTED_INVARIANT_COUNT))
