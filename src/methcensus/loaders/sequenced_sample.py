"""Read one sample's counts or fragments, sort them on disk, and group their sites into regions one part at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools
from methcensus.core.errors import InputError, UsageError, format_names
from methcensus.core.regions import Regions
from methcensus.formats.genome.genes import read_genes
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.io.external_sort import BIN_BITS, SpillFile, open_spill, split_into_bins
from methcensus.formats.names import PACKED_FORMATS, parse_format
from methcensus.formats.sequencing import dxm
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.tables.stored import TableInput
from methcensus.subpopulations.batches import SiteBatch, merge_batches, tally_fragments
from methcensus.subpopulations.fitting import SampleParts, Store
from methcensus.subpopulations.options import TILE_SIZE, ProfileOptions, PromoterOptions
from methcensus.subpopulations.sites import (
    MAX_TILE_GAP,
    Sites,
    group_by_name,
    group_by_region,
    group_by_tile,
    has_negative_positions,
    split_loci,
)

if TYPE_CHECKING:
    import pandas as pd

PART_SITES = 1 << 19  # a part ends at the first possible boundary after about this many sites
type SampleInput = Path | SequencedSample


@dataclass(frozen=True)
class SequencedSample:
    source: str
    contigs: list[str]
    # Groups of batches in genome order. With `names`, a group has whole contigs.
    iter_groups: Callable[[], Iterable[list[SiteBatch]]]
    names: list[str] | None = None  # if the input has a column of region names
    assembly: str | None = None
    qc: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unstranded_file: CallsFile | None = None  # if its rows are cytosines, which are still to be merged into sites

    def __str__(self) -> str:
        return self.source

    def iter_batches(self, regions: Regions | None = None, tile_size: int = TILE_SIZE) -> Iterator[SiteBatch]:
        """Merged batches whose boundaries are outside `regions`, or without those between distant tiles."""
        pending, min_size = list[SiteBatch](), PART_SITES
        for group in self.iter_groups():
            pending += group
            if sum(map(len, pending)) < min_size:
                continue
            batch, pending, min_size = merge_batches(pending), [], PART_SITES
            if self.names is not None:
                yield self._complete_batch(batch)
            elif len(rows := 1 + np.flatnonzero(_mark_boundaries(batch.counts.loci, regions, tile_size))):
                pending = [batch.slice_rows(rows[-1], len(batch))]
                yield self._complete_batch(batch.slice_rows(0, rows[-1]))
            else:
                pending, min_size = [batch], 2 * len(batch)
        if pending:
            yield self._complete_batch(merge_batches(pending))

    def _complete_batch(self, batch: SiteBatch) -> SiteBatch:
        if calls := self.unstranded_file:
            batch = SiteBatch(calls.pair_adjacent_rows(batch.counts))
            self.qc.update(calls.get_qc())
        return batch.set_contigs(self.contigs)

    def iter_counts(self) -> Iterator[Counts]:
        """Sorted by locus, with one row per site."""
        return map(self._get_sorted_counts, self.iter_batches())

    def _get_sorted_counts(self, batch: SiteBatch) -> Counts:
        if self.names is None:
            return batch.counts
        if has_negative_positions(batch.counts.loci):
            raise InputError(f"{self} has negative positions, so only the regions that it names can be used with it.")
        return batch.counts.take_rows(np.unique(batch.counts.loci, return_index=True)[1])

    def select_sites(
        self, regions: Regions | None, signature: Regions | None, options: ProfileOptions, store: Store
    ) -> tuple[SampleParts, dict[str, int]]:
        """The sites to fit, which are appended to `store`, and the QC counts of the sites read, dropped and used."""
        qc = dict.fromkeys(("read", "outside_regions", "too_shallow", "used"), 0)
        signature_parts, name_counts, max_depth = list[Sites](), Counter[str](), 0
        targets = regions and regions.reindex_contigs(self.contigs)
        for batch in self.iter_batches(targets, options.tile):
            loci = batch.counts.loci
            qc["read"] += len(loci)
            if signature and (sites := group_by_region(self._get_sorted_counts(batch), batch.links, signature)):
                signature_parts.append(sites)
            if targets:
                sites = group_by_region(self._get_sorted_counts(batch), batch.links, targets, name_counts)
                qc["outside_regions"] += len(loci) - int(targets.overlaps_any(loci, loci + 1).sum())
            elif batch.name_indices is not None:
                sites = group_by_name(batch.counts, batch.name_indices, self.names or [], name_counts)[0]
            else:
                sites = group_by_tile(batch.counts, batch.links, options.tile)
            is_used = sites.counts.total >= options.effective_min_depth
            qc["too_shallow"] += int((~is_used).sum())
            if used_count := int(is_used.sum()):
                qc["used"], max_depth = qc["used"] + used_count, max(max_depth, int(sites.counts.total.max()))
                store.append(replace(sites, haplotypes=batch.haplotypes).filter_rows(is_used))
        if signature and not signature_parts:
            raise self._make_overlap_error(signature, "the signature's regions")
        if regions and not qc["used"] + qc["too_shallow"]:
            raise self._make_overlap_error(regions, "the regions")
        if not qc["used"]:
            raise InputError(
                f"no site of {self} has a depth of at least {options.effective_min_depth}. Lower --min-depth."
            )
        return SampleParts(store, qc["used"], max_depth, signature_parts), qc

    def _make_overlap_error(self, regions: Regions, description: str) -> InputError:
        return InputError(
            f"none of {description} contains a site of {self}. They are on {format_names(regions.contigs, 3)}, and "
            f"its sites are on {format_names(self.contigs, 3)}. Check that the assemblies match."
        )


def _mark_boundaries(loci: I64, regions: Regions | None, tile_size: int) -> Bools:
    """For each pair of consecutive `loci`, whether a part can end between them."""
    if regions:
        starts, ends = regions.merged
        is_spanned = np.searchsorted(starts, loci[:-1], "right") > np.searchsorted(ends, loci[1:], "right")
        return ~is_spanned & (np.diff(loci) > 1)  # adjacent rows may be the two strands of one site
    # A G that is still to be moved to its C may change its tile, so both positions must be in a new tile.
    tile_starts = loci[1:] - 1 - (split_loci(loci[1:] - 1)[1] % tile_size)
    return (np.diff(loci) > MAX_TILE_GAP + 1) & (loci[:-1] < tile_starts)


@contextmanager
def open_sample(
    path: SampleInput, file_format: str | None, fasta: Path | None, temp_directory: Path, threads: int
) -> Iterator[SequencedSample]:
    if isinstance(path, SequencedSample):  # converted from a DataFrame
        yield path
        return
    file_format = file_format and parse_format(file_format, ("dxm",))
    with open_spill(temp_directory) as spill:
        if file_format == "dxm" or (
            not file_format and path.suffix[1:] not in PACKED_FORMATS and dxm.is_dxm_input(path)
        ):
            table = dxm.DxmInput(path)
            contigs = _spill_batches(table.iter_batches(), spill)
            yield SequencedSample(
                str(path), contigs, spill.iter_groups, table.names, None, table.get_qc(), table.warnings
            )
            return
        with open_genome_sites(fasta, temp_directory) as genome:
            calls = CallsFile(path, file_format, genome, threads=threads)
            if not calls.has_depth:
                raise InputError(
                    f"{path} has levels without counts, and the models need each site's depth. Give counts."
                )
            if calls.has_fragments and not calls.has_cpg_numbers:
                contigs = _spill_batches(map(tally_fragments, filter(len, calls.iter_fragments())), spill)
            else:
                contigs = _spill_batches(
                    (SiteBatch(counts.sum_by_locus()) for counts in calls.iter_counts("keep")), spill
                )
        unstranded_file = calls if calls.by_cytosine else None
        yield SequencedSample(
            str(path), contigs, spill.iter_groups, None, calls.assembly, calls.get_qc(), calls.warnings, unstranded_file
        )


def _spill_batches(batches: Iterable[SiteBatch], spill: SpillFile[SiteBatch]) -> list[str]:
    """Returns the contigs. Batches with region names are binned by contig, since a name can recur anywhere on it."""
    contigs: list[str] = []
    for batch in filter(len, batches):
        contigs, batch = batch.counts.contigs, batch.set_contigs([])
        keys = batch.counts.loci
        if batch.name_indices is not None:
            order = np.argsort(keys := split_loci(keys)[0] << BIN_BITS, kind="stable")
            batch, keys = SiteBatch(batch.counts.take_rows(order), name_indices=batch.name_indices[order]), keys[order]
        for bin_index, start, stop in split_into_bins(keys):
            spill.add_part(bin_index, batch.slice_rows(start, stop))
    return contigs


def read_sample_frame(frame: pd.DataFrame) -> SequencedSample:
    from methcensus.formats.results.profile_frames import read_fragments_frame  # both import pandas
    from methcensus.formats.tables.dataframe import read_counts_frame

    if "calls" in frame:
        batch = tally_fragments(read_fragments_frame(frame, "the fragments"))
        return SequencedSample("the fragments", batch.counts.contigs, lambda: [[batch]])
    counts = read_counts_frame(frame, "the counts")
    has_calls = counts.total > 0
    if not has_calls.any():
        raise InputError("the counts have no row with a call.")
    qc = {"rows_without_calls": int((~has_calls).sum()), "rows_used": int(has_calls.sum())}
    batch, names = SiteBatch(counts.take_rows(has_calls)), None
    if "region" in frame:
        name_indices, values = frame["region"].factorize(use_na_sentinel=False)
        batch, names = replace(batch, name_indices=name_indices[has_calls]), list(map(str, values))
    return SequencedSample("the counts", counts.contigs, lambda: [[batch]], names, qc=qc)


def read_target_regions(regions: TableInput | None, genes: Path | None, options: PromoterOptions) -> Regions | None:
    """The `regions`, or the promoter windows of the `genes`."""
    if regions and genes:
        raise UsageError("give --regions or --genes, not both.")
    if genes:
        return read_genes(genes).make_promoters(options.flank, options.flank)
    options.reject(["flank"], "without --genes")
    return read_regions(regions) if regions else None
