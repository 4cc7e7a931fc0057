"""Liftover: the coordinates of regions on another assembly, from the ungapped blocks of a chain file."""

from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import get_contig_indices
from methcensus.core.dtypes import I64, Bools
from methcensus.core.regions import Regions

MAX_LENGTH_RATIO = 1.25  # between a region's lengths on the two assemblies; a CpG must therefore stay two bases long


@dataclass(frozen=True)
class Chain:
    """Row i of `source` aligns to row i of `target`. Where blocks overlap, the earlier row takes precedence."""

    source: Regions
    target: Regions
    is_reversed: Bools

    def invert(self) -> Chain:
        return Chain(self.target, self.source, self.is_reversed)

    def lift_regions(self, regions: Regions) -> Regions:
        """A region becomes empty unless both ends map to one contig and strand, at a similar distance."""
        query = regions.reindex_contigs(self.source.contigs)
        (first, first_is_reversed), (last, last_is_reversed) = map(self._lift_loci, (query.starts, query.ends - 1))
        lengths, new_lengths = query.ends - query.starts, np.where(first_is_reversed, first - last, last - first) + 1
        is_lifted = (
            (np.minimum(first, last) >= 0)
            & (lengths > 0)
            & (get_contig_indices(first) == get_contig_indices(last))
            & (first_is_reversed == last_is_reversed)
            & (np.maximum(lengths, new_lengths) <= MAX_LENGTH_RATIO * np.minimum(lengths, new_lengths))
        )
        starts = np.where(is_lifted, np.minimum(first, last), 0)
        return Regions(
            self.target.contigs, starts, starts + new_lengths * is_lifted, regions.names, self.target.assembly
        )

    def _lift_loci(self, loci: I64) -> tuple[I64, Bools]:
        """Each locus on the target, or -1, and whether its block is reversed."""
        queries, overlapping_blocks = self.source.find_overlaps(loci, loci + 1)
        blocks = np.full(len(loci), len(self.source))
        np.minimum.at(blocks, queries, overlapping_blocks)
        is_mapped = blocks < len(self.source)
        blocks[~is_mapped] = 0
        offsets, is_reversed = loci - self.source.starts[blocks], self.is_reversed[blocks]
        lifted = np.where(is_reversed, self.target.ends[blocks] - 1 - offsets, self.target.starts[blocks] + offsets)
        return np.where(is_mapped, lifted, -1), is_reversed
