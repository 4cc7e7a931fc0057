"""Named intervals of a genome, lookups in them, and gene start sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from methcensus.core.coordinates import get_positions, translate_loci
from methcensus.core.dtypes import I64, Bools, Ints, concatenate_ranges


@dataclass(frozen=True)
class Regions:
    contigs: list[str]
    starts: I64  # loci; half-open, in any order, and they may overlap
    ends: I64
    names: list[str]
    assembly: str | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def take_rows(self, rows: Ints) -> Regions:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows], names=[self.names[row] for row in rows])

    def reindex_contigs(self, contigs: Sequence[str]) -> Regions:
        """Indexed by another list of contigs. A region on a contig that it lacks becomes empty, at -1."""
        starts = np.maximum(translate_loci(self.starts, self.contigs, contigs), -1)
        ends = np.where(starts < 0, -1, starts + self.ends - self.starts)
        return replace(self, contigs=list(contigs), starts=starts, ends=ends)

    @cached_property
    def merged(self) -> tuple[I64, I64]:
        """Starts and ends of the intervals that the regions cover, in order."""
        order = np.argsort(self.starts, kind="stable")
        order = order[self.ends[order] > self.starts[order]]
        starts, max_ends = self.starts[order], np.maximum.accumulate(self.ends[order])
        is_first = np.concatenate([[True], starts[1:] > max_ends[:-1]])[: len(starts)]
        return starts[is_first], max_ends[np.roll(is_first, -1)]

    def overlaps_any(self, starts: Ints, ends: Ints) -> Bools:
        """Whether each interval overlaps any region."""
        region_starts, region_ends = self.merged
        return np.append(region_starts, np.iinfo(np.int64).max)[np.searchsorted(region_ends, starts, "right")] < ends

    def find_overlaps(self, starts: Ints, ends: Ints) -> tuple[I64, I64]:
        """Every overlapping pair: the indices of the query intervals, and of the regions."""
        queries, regions = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for layer, region_starts, region_ends in self._layers:
            start_indices = np.searchsorted(region_ends, starts, "right")
            counts = np.maximum(np.searchsorted(region_starts, ends) - start_indices, 0)
            queries.append(np.repeat(np.arange(len(starts)), counts))
            regions.append(layer[concatenate_ranges(start_indices, counts)])
        return np.concatenate(queries), np.concatenate(regions)

    @cached_property
    def _layers(self) -> list[tuple[I64, I64, I64]]:
        """Sets in which no region lies inside another, so that both starts and ends can be searched."""
        remaining = np.lexsort((self.ends, self.starts))
        remaining = remaining[self.ends[remaining] > self.starts[remaining]]
        layers = []
        while len(remaining):
            outer = self.ends[remaining] == np.maximum.accumulate(self.ends[remaining])
            layer = remaining[outer]
            layers.append((layer, self.starts[layer], self.ends[layer]))
            remaining = remaining[~outer]
        return layers


@dataclass(frozen=True)
class Genes:
    contigs: list[str]
    tss: I64  # locus of the first base transcribed
    forward: Bools
    names: list[str]  # symbols, which need not be unique
    ids: list[str]  # accessions without their version; empty where there is none
    assembly: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)  # genes of the source that were left out, by reason

    def __len__(self) -> int:
        return len(self.tss)

    def make_promoters(self, upstream: int, downstream: int) -> Regions:
        """A window for each gene, in the genes' order. `downstream` counts the TSS itself."""
        edge = self.tss + ~self.forward
        before, after = np.where(self.forward, upstream, downstream), np.where(self.forward, downstream, upstream)
        starts = edge - np.minimum(before, get_positions(edge))
        return Regions(self.contigs, starts, edge + after, self.names, self.assembly)


def strip_accession_version(text: str) -> str:
    """`ENSG00000223972.4` is `ENSG00000223972`."""
    return text.partition(".")[0] if text.startswith(("ENS", "NM_", "NR_", "XM_", "XR_")) else text


class DisjointIntervals:
    """Greedy selection of intervals that do not overlap."""

    def __init__(self, starts: I64, ends: I64) -> None:
        edges, indices = np.unique(np.append(starts, ends), return_inverse=True)
        self._lows, self._highs = indices.reshape(2, -1)
        self._is_selected = bytearray(len(edges))

    def try_select(self, row: int) -> bool:
        """Select the interval at `row`, unless it overlaps one that is already selected."""
        low, high = int(self._lows[row]), int(self._highs[row])
        if is_free := 1 not in self._is_selected[low:high]:
            self._is_selected[low:high] = b"\1" * (high - low)
        return is_free
