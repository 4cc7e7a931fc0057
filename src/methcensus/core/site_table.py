"""Several samples' counts as a table of samples × sites, over one genomic bin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.dtypes import I64, Bools, F32x2, F64x2, Ints, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.jit import kernel

DROPPED = -1


@dataclass(frozen=True)
class SiteTable:
    span: range  # of loci, on one contig or several whole ones. The spans of a cohort's tables do not overlap
    loci: I64  # sorted
    methylated: F32x2  # samples × sites
    total: F32x2
    is_ambiguous: Bools  # an isolated cytosine of unknown strand: the site's C is at the locus or one base before

    def __len__(self) -> int:
        return len(self.loci)

    def get_intervals(self, starts: Ints, stops: Ints) -> tuple[I64, I64]:
        """Return genomic intervals that contain exactly these index ranges of sites, whatever the unknown strands."""
        return self.loci[starts] - self.is_ambiguous[starts], self.loci[stops - 1] + 2 - self.is_ambiguous[stops - 1]

    def sum_counts(self, starts: I64, stops: I64) -> tuple[F64x2, F64x2]:
        """Return methylated and total calls, each samples × index ranges of sites."""
        methylated, total = np.empty((2, len(self.total), len(starts)))
        _sum_runs(self.methylated, starts, stops, methylated)
        _sum_runs(self.total, starts, stops, total)
        return methylated, total


@kernel
def _sum_runs(values: F32x2, starts: I64, stops: I64, sums: F64x2) -> None:
    for sample in range(len(values)):
        for run in range(len(starts)):
            total = 0.0
            for site in range(starts[run], stops[run]):
                total += values[sample, np.uint64(site)]
            sums[sample, run] = total


@dataclass(frozen=True)
class PackedCounts:
    """Sorted rows of one sample, with delta-encoded positions and the smallest sufficient integer types."""

    sample: int
    first_position: int  # relative to the start of the bin
    deltas: Ints
    methylated: Ints
    total: Ints

    @staticmethod
    def from_columns(sample: int, positions: I64, methylated: I64, total: I64) -> PackedCounts:
        columns = (c.astype(np.min_scalar_type(c.max(initial=0))) for c in (np.diff(positions), methylated, total))
        return PackedCounts(sample, int(positions[0]), *columns)

    def decode_positions(self) -> I64:
        positions = np.empty(len(self.total), np.int64)
        positions[0], positions[1:] = self.first_position, self.deltas
        return np.cumsum(positions, out=positions)

    def sum_intervals(self, starts: I64, ends: I64) -> list[I64]:
        """Return methylated and total calls in each interval."""
        start_rows, stop_rows = np.searchsorted(self.decode_positions(), [starts, ends])
        rows, bounds = concatenate_ranges(start_rows, stop_rows - start_rows), compute_offsets(stop_rows - start_rows)
        return [np.diff(compute_offsets(column[rows])[bounds]) for column in (self.methylated, self.total)]


def build_site_table(
    parts: Sequence[PackedCounts], by_cytosine: Bools, cpgs: Ints, overlaps: tuple[range | None, range], origin: int
) -> tuple[SiteTable, int]:
    """Return the table of all samples' sites, and the number of cytosines that could not be assigned to a site.

    Args:
        by_cytosine: for each sample, whether a site's two strands are separate rows without strand labels.
        cpgs: positions of known sites, which are included even without calls.
        overlaps: the positions shared with the previous bin and with the next. Both bins split an overlap at its
            widest gap, so that neither a site nor a cluster of sites is divided.
        origin: the locus of position 0.
    """
    decoded = [part.decode_positions() for part in parts]
    marks = np.zeros(max(int(array.max(initial=0)) for array in (cpgs, *(p[-1:] for p in decoded))) + 1, np.uint8)
    for unknown_strand in (True, False):  # in this order, 2 (a known C) overwrites 1 (unknown strand)
        for part, part_positions in zip(parts, decoded, strict=True):
            if by_cytosine[part.sample] == unknown_strand:
                marks[part_positions] = 2 - unknown_strand
    marks[cpgs] = 2
    positions = np.flatnonzero(marks > 0)
    sites, is_ambiguous = resolve_strands(positions, marks[positions] == 2)
    start, end = (_find_widest_gap(positions, overlap) if overlap else 0 for overlap in overlaps)
    in_span = (positions >= start) & (positions < end)
    retained = np.flatnonzero(in_span & (sites != DROPPED))
    site_starts = find_run_starts(sites[retained])
    columns = np.full(len(positions), len(site_starts))  # an out-of-range column marks an unused position
    columns[retained] = np.repeat(np.arange(len(site_starts)), np.diff(site_starts, append=len(retained)))
    methylated, total = np.zeros((2, len(by_cytosine), len(site_starts)), np.float32)
    for part, part_positions in zip(parts, decoded, strict=True):
        calls = (part.methylated.astype(np.int64), part.total.astype(np.int64))
        _add_rows(part_positions, *calls, positions, columns, part.sample, methylated, total)
    span, indices = range(origin + start, origin + end), retained[site_starts]
    table = SiteTable(span, origin + sites[indices], methylated, total, is_ambiguous[indices])
    return table, int(np.count_nonzero(in_span)) - len(retained)


def resolve_strands(positions: I64, is_c: Bools) -> tuple[I64, Bools]:
    """Return the site of each CpG cytosine in `positions` (or DROPPED), and whether its strand is ambiguous.

    Adjacent positions alternate C, G, C, G. One that `is_c` determines its run, and a run of even length consists of
    complete CpGs. An isolated cytosine is a site on either strand. Other odd runs have two pairings, and are dropped.
    """
    if is_c.all():
        return positions, ~is_c
    starts = find_run_starts(positions - np.arange(len(positions)))
    lengths = np.diff(starts, append=len(positions))
    anchors = np.maximum.reduceat(np.where(is_c, positions, -1), starts)
    is_ambiguous = (anchors < 0) & (lengths % 2 == 1)
    is_g = (positions - np.repeat(np.where(anchors < 0, positions[starts], anchors), lengths)) % 2 * ~is_c
    sites = np.where(np.repeat(is_ambiguous & (lengths > 1), lengths), DROPPED, positions - is_g)
    return sites, np.repeat(is_ambiguous, lengths) & (positions > 0)


def _find_widest_gap(positions: I64, overlap: range) -> int:
    start, stop = np.searchsorted(positions, [overlap.start, overlap.stop])
    edges = np.concatenate([[overlap.start], positions[start:stop], [overlap.stop]])
    widest = np.argmax(np.diff(edges))
    return int(edges[widest] + edges[widest + 1]) // 2


@kernel
def _add_rows(
    positions: I64, methylated: I64, total: I64, keys: I64, columns: I64, sample: int, out_m: F32x2, out_n: F32x2
) -> None:
    """Merge-join `positions` with `keys`, and add each row's calls to `out_m` and `out_n` in that key's column."""
    index, one = np.uint64(0), np.uint64(1)
    for row in range(len(positions)):
        # Nearly every row advances by one or two keys, so the first two increments are branch-free.
        index += np.uint64(keys[index] < positions[row])
        index += np.uint64(keys[index] < positions[row])
        while keys[index] < positions[row]:
            index += one
        if columns[index] < out_n.shape[1]:
            out_m[sample, np.uint64(columns[index])] += methylated[row]
            out_n[sample, np.uint64(columns[index])] += total[row]
