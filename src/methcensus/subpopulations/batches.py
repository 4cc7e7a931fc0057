"""What is retained of a sample's calls: counts, link tables between adjacent sites, and counts by haplotype."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.coordinates import POSITION_BITS, get_contig_indices, get_positions, make_loci
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, I64x2, Ints, find_run_starts
from methcensus.core.fragments import Fragments, decode_phases
from methcensus.core.jit import kernel

PHASE_BITS = 40  # of an item of `Fragments.phases`


@dataclass(frozen=True)
class HaplotypeCounts:
    """Sorted by locus. A site has a row for each phase set and haplotype, of haplotypes 1 and 2."""

    counts: Counts
    phases: I64

    def take_interval(self, start: int, stop: int) -> HaplotypeCounts:
        rows = slice(*np.searchsorted(self.counts.loci, [start, stop]))
        return HaplotypeCounts(self.counts.take_rows(rows), self.phases[rows])

    @staticmethod
    def merge_parts(parts: Sequence[HaplotypeCounts]) -> HaplotypeCounts:
        counts, phases = Counts.concatenate([p.counts for p in parts]), np.concatenate([p.phases for p in parts])
        order = np.lexsort((phases, counts.loci))
        counts, phases = counts.take_rows(order), phases[order]
        starts = np.union1d(find_run_starts(counts.loci), find_run_starts(phases))
        sums = (np.add.reduceat(column, starts) for column in (counts.methylated, counts.total))
        return HaplotypeCounts(Counts(counts.contigs, counts.loci[starts], *sums), phases[starts])


@dataclass(frozen=True)
class SiteBatch:
    """Sorted by locus with one row per site, unless it has `name_indices`."""

    counts: Counts
    links: Ints | None = None  # rows × the molecules with UU, UM, MU and MM at `previous_loci` and the row's locus
    previous_loci: I64 | None = None
    haplotypes: HaplotypeCounts | None = None
    name_indices: I64 | None = None  # of each row's region, if the input has a column of region names

    def __len__(self) -> int:
        return len(self.counts)

    def slice_rows(self, start: int, stop: int) -> SiteBatch:
        """`start` must be less than `stop`."""
        counts = self.counts.take_rows(slice(start, stop))
        links = None if self.links is None else self.links[start:stop]
        previous_loci, name_indices = (
            None if column is None else column[start:stop] for column in (self.previous_loci, self.name_indices)
        )
        haplotypes = self.haplotypes and self.haplotypes.take_interval(counts.loci[0], counts.loci[-1] + 1)
        return SiteBatch(counts, links, previous_loci, haplotypes, name_indices)

    def set_contigs(self, contigs: list[str]) -> SiteBatch:
        return replace(self, counts=replace(self.counts, contigs=contigs))


def merge_batches(batches: Sequence[SiteBatch]) -> SiteBatch:
    """A link table is retained only if no batch has a site between its two loci."""
    counts = Counts.concatenate([batch.counts for batch in batches])
    if names := [batch.name_indices for batch in batches if batch.name_indices is not None]:
        return SiteBatch(counts, name_indices=np.concatenate(names))
    counts = counts.sum_by_locus()
    if batches[0].links is None:
        return SiteBatch(counts)
    links, previous_loci = np.zeros((len(counts), 4), np.int32), np.append(-1, counts.loci[:-1])
    for batch in batches:
        assert batch.links is not None
        rows = np.searchsorted(counts.loci, batch.counts.loci)
        is_adjacent = previous_loci[rows] == batch.previous_loci
        links[rows[is_adjacent]] += batch.links[is_adjacent]
    haplotypes = [batch.haplotypes for batch in batches if batch.haplotypes]
    return SiteBatch(counts, links, previous_loci, HaplotypeCounts.merge_parts(haplotypes) if haplotypes else None)


def tally_fragments(fragments: Fragments) -> SiteBatch:
    loci = np.sort(fragments.calls >> 1)
    loci = loci[find_run_starts(loci)]
    table = np.zeros((len(loci), 6), np.int64)
    _tally_calls(fragments.bounds, fragments.calls, fragments.copies, loci, table)
    counts = Counts(fragments.contigs, loci, table[:, 5].copy(), table[:, 4] + table[:, 5])
    links = np.minimum(table[:, :4], 1 << 24).astype(np.int32)
    return SiteBatch(counts, links, np.append(-1, loci[:-1]), _tally_haplotypes(fragments))


@kernel
def _tally_calls(bounds: I64, calls: I64, copies: I64, loci: I64, table: I64x2) -> None:
    """The columns of `table` are the link table with the previous row, then unmethylated and methylated calls."""
    for fragment in range(len(copies)):
        row = -1
        for index in range(bounds[fragment], bounds[fragment + 1]):
            locus, state = calls[index] >> 1, calls[index] & 1
            if row >= 0 and row + 1 < len(loci) and loci[row + 1] == locus:
                row += 1
                table[row, 2 * (calls[index - 1] & 1) + state] += copies[fragment]
            else:
                row, stop = 0, len(loci) - 1
                while row < stop:
                    middle = row + stop >> 1
                    row, stop = (middle + 1, stop) if loci[middle] < locus else (row, middle)
            table[row, 4 + state] += copies[fragment]


def _tally_haplotypes(fragments: Fragments) -> HaplotypeCounts | None:
    if fragments.phases is None:
        return None
    rows = np.flatnonzero(np.isin(decode_phases(fragments.phases)[0], (1, 2)))
    if not len(rows):
        return None
    tagged = fragments.take_rows(rows)
    keys = get_contig_indices(tagged.first_loci) << PHASE_BITS | fragments.phases[rows]
    keys, key_indices = np.unique(keys, return_inverse=True)
    # With the key index instead of the contig index in each locus, summing by locus keeps the haplotypes apart.
    calls = tagged.to_counts()
    sums = replace(calls, loci=make_loci(np.repeat(key_indices, tagged.lengths), get_positions(calls.loci)))
    sums = sums.sum_by_locus()
    contigs, phases = np.divmod(keys[sums.loci >> POSITION_BITS], 1 << PHASE_BITS)
    counts = replace(sums, contigs=[], loci=make_loci(contigs, get_positions(sums.loci)))
    return HaplotypeCounts.merge_parts([HaplotypeCounts(counts, phases)])
