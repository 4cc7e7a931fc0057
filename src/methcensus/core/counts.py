"""Methylated and total calls at sites."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.dtypes import I64, Bools, Ints, find_run_starts


@dataclass(frozen=True)
class Counts:
    contigs: list[str]
    loci: I64  # of each site's C
    methylated: I64
    total: I64

    def __len__(self) -> int:
        return len(self.loci)

    def take_rows(self, rows: Ints | Bools | slice) -> Counts:
        return replace(self, loci=self.loci[rows], methylated=self.methylated[rows], total=self.total[rows])

    @staticmethod
    def concatenate(parts: Sequence[Counts]) -> Counts:
        columns = zip(*((part.loci, part.methylated, part.total) for part in parts), strict=True)
        return Counts(parts[-1].contigs, *map(np.concatenate, columns))

    def sum_by_locus(self) -> Counts:
        """Sorted, with one row for each locus."""
        if (self.loci[1:] > self.loci[:-1]).all():
            return self
        ordered = (
            self if (self.loci[1:] >= self.loci[:-1]).all() else self.take_rows(np.argsort(self.loci, kind="stable"))
        )
        start_indices = find_run_starts(ordered.loci)
        sums = (np.add.reduceat(column, start_indices) for column in (ordered.methylated, ordered.total))
        return Counts(self.contigs, ordered.loci[start_indices], *sums)
