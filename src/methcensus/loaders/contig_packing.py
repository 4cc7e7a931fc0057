"""Small contigs laid end to end in one bin, so that a draft assembly costs no more than its sites do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions, make_loci
from methcensus.core.dtypes import I64, compute_offsets

PADDING = 4  # bases after each contig, so that no cytosine pairs with one of the next contig


@dataclass(frozen=True)
class ContigPack:
    """Consecutive contigs. A packed position is a position plus the offset of its contig."""

    first_contig: int
    offsets: I64  # of each contig, and then the total length

    @property
    def contigs(self) -> range:
        return range(self.first_contig, self.first_contig + len(self.offsets) - 1)

    @property
    def span(self) -> range:
        """Of loci."""
        return range(*make_loci(np.array([self.contigs.start, self.contigs.stop]), 0).tolist())

    def pack_loci(self, loci: I64) -> I64:
        """A locus beyond the packed part of its contig goes to the end of that part."""
        indices = get_contig_indices(loci) - self.first_contig
        return np.minimum(self.offsets[indices] + get_positions(loci), self.offsets[indices + 1])

    def unpack_positions(self, positions: I64) -> I64:
        indices = np.searchsorted(self.offsets - 1, positions, "right") - 1  # a G at position 0 has its C at -1
        return make_loci(self.first_contig + indices, positions - self.offsets[indices])


def plan_packs(last_positions: I64, max_length: int) -> Iterator[ContigPack]:
    """`last_positions` has each contig's last position with a site, or -1 if the contig must not be packed."""
    lengths = np.where(last_positions < 0, max_length + 1, last_positions + 1 + PADDING)
    offsets, start = compute_offsets(lengths), 0
    while start < len(lengths):
        stop = int(np.searchsorted(offsets, offsets[start] + max_length, "right")) - 1
        if stop > start:
            yield ContigPack(start, offsets[start : stop + 1] - offsets[start])
        start = max(stop, start + 1)
