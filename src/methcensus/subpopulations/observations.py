"""Rows of a sample, encoded for the forward-backward algorithm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, F32x2, Ints, U8x3
from methcensus.subpopulations.hmm import Chain
from methcensus.subpopulations.linkage import (
    Linkage,
    apply_dispersion,
    compute_odds_indices,
    compute_relative_likelihoods,
)
from methcensus.subpopulations.pair_counts import DISTANCE_EDGES, START_CLASS
from methcensus.subpopulations.sites import Sites, cap_counts, classify_distances, compute_count_codes
from methcensus.subpopulations.states import MAX_DEPTH, StateSpace


@dataclass(frozen=True)
class Model:
    space: StateSpace
    linkage: Linkage | None  # None without fragments

    @cached_property
    def odds_indices(self) -> U8x3:
        return compute_odds_indices(self.space, self.linkage) if self.linkage else np.empty((0, 0, 0), np.uint8)


class Observations:
    def __init__(self, counts: Counts, classes: I64, links: Ints | None) -> None:
        self.counts, self.classes, self.links = counts, classes, links
        methylated, total = cap_counts(counts, MAX_DEPTH)
        codes = compute_count_codes(methylated, total)
        row_by_code = np.full(codes.max() + 1, -1)
        row_by_code[codes] = np.arange(len(codes))
        self.codes = (np.cumsum(row_by_code >= 0) - 1)[codes]  # indices into the distinct counts
        rows = row_by_code[row_by_code >= 0]
        self.distinct_methylated, self.distinct_total = methylated[rows], total[rows]

    @staticmethod
    def from_rows(sites: Sites, rows: I64) -> Observations:
        """`rows` are ascending. A chain starts at each of `sites.breaks`, and after each omitted row."""
        counts = sites.counts.take_rows(rows)
        classes = classify_distances(counts.loci, DISTANCE_EDGES)
        is_break = sites.breaks[np.searchsorted(sites.breaks, rows)] == rows
        classes[is_break | (np.diff(rows, prepend=-2) != 1)] = START_CLASS
        links = None if sites.links is None else sites.links[rows] * (classes != START_CLASS)[:, None]
        return Observations(counts, classes, links)

    @staticmethod
    def concatenate(parts: list[Observations]) -> Observations:
        links = [part.links for part in parts if part.links is not None]
        counts, classes = Counts.concatenate([part.counts for part in parts]), [part.classes for part in parts]
        return Observations(counts, np.concatenate(classes), np.concatenate(links) if links else None)

    @cached_property
    def link_likelihoods(self) -> F32x2:
        return np.empty((0, 0), np.float32) if self.links is None else compute_relative_likelihoods(self.links)

    def build_chain(self, model: Model) -> Chain:
        emissions = model.space.compute_emissions(self.distinct_methylated, self.distinct_total)
        likelihoods = self.link_likelihoods
        if model.linkage:
            likelihoods = apply_dispersion(likelihoods, model.linkage.dispersion)
        transitions = np.ascontiguousarray(model.space.transitions, np.float32)
        return Chain(
            transitions, emissions, self.classes, self.codes, likelihoods, model.odds_indices, model.space.min_weight
        )
