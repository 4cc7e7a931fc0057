"""Long molecules mapped to a genome, from optical maps or from reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.coordinates import POSITION_BITS
from methcensus.core.dtypes import I64, Ints, compute_offsets, concatenate_ranges
from methcensus.core.fragments import Fragments


@dataclass(frozen=True)
class Molecules:
    """Molecule i has `calls[bounds[i]:bounds[i + 1]]`, in order, and perhaps none."""

    contigs: list[str]
    starts: I64  # loci
    ends: I64
    bounds: I64
    calls: I64  # twice the locus, plus 1 if it is methylated
    optical: bool  # the calls are labels, which mark unmethylated sites only
    ids: I64 | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def take_rows(self, rows: Ints) -> Molecules:
        lengths = self.bounds[rows + 1] - self.bounds[rows]
        calls = self.calls[concatenate_ranges(self.bounds[rows], lengths)]
        ids = None if self.ids is None else self.ids[rows]
        return Molecules(
            self.contigs, self.starts[rows], self.ends[rows], compute_offsets(lengths), calls, self.optical, ids
        )

    def sort_calls(self) -> Molecules:
        """With each molecule's calls sorted."""
        is_sorted = np.append(self.calls[1:] >= self.calls[:-1], True)
        is_sorted[self.bounds[1:] - 1] = True
        if is_sorted.all():
            return self
        molecule_indices = np.repeat(np.arange(len(self)), np.diff(self.bounds))
        position_mask = (
            1 << POSITION_BITS + 1
        ) - 1  # the bits of a call below its contig, which is the same for a whole molecule
        ordered = np.sort(molecule_indices << POSITION_BITS + 1 | self.calls & position_mask)
        return replace(self, calls=self.calls & ~position_mask | ordered & position_mask)

    def to_fragments(self) -> Fragments:
        called = self.take_rows(np.flatnonzero(np.diff(self.bounds)))
        return Fragments(self.contigs, called.bounds, called.calls, np.ones(len(called), np.int64))

    @staticmethod
    def from_fragments(fragments: Fragments) -> Molecules:
        starts, ends = fragments.first_loci, fragments.last_loci + 2
        molecules = Molecules(fragments.contigs, starts, ends, fragments.bounds, fragments.calls, optical=False)
        if (fragments.copies == 1).all():
            return molecules
        return molecules.take_rows(np.repeat(np.arange(len(fragments)), fragments.copies))

    @staticmethod
    def concatenate(parts: Sequence[Molecules]) -> Molecules:
        """For parts that have the same contig indices."""
        columns = zip(*((part.starts, part.ends, np.diff(part.bounds), part.calls) for part in parts), strict=True)
        starts, ends, lengths, calls = map(np.concatenate, columns)
        contigs = max((part.contigs for part in parts), key=len)
        return Molecules(contigs, starts, ends, compute_offsets(lengths), calls, parts[0].optical)
