"""Read a sequencing file at a reference's markers."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    make_loci,
    require_same_assembly,
    translate_loci,
)
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools
from methcensus.core.errors import InputError
from methcensus.core.fragments import Fragments
from methcensus.core.reference import UXM, Reference
from methcensus.core.regions import Regions
from methcensus.deconvolution import marker_reads
from methcensus.deconvolution.marker_reads import MAX_CALLS_PER_READ, MarkerReads
from methcensus.deconvolution.positions import (
    FLANK_SIZE,
    OTHER_ASSEMBLY,
    find_position_error,
    has_wrong_numbering,
    lacks_known_sites,
)
from methcensus.formats.detection import TALLIES, WIDE
from methcensus.formats.genome.known_sites import GenomeSites, MarkerSites
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.pat_blocks import MAX_SEEN_SITES, scan_pat_blocks
from methcensus.formats.sequencing.tallies import read_tallies
from methcensus.formats.sequencing.wide import WideTable
from methcensus.loaders.marker_positions import MarkerLocator


@dataclass(frozen=True)
class MarkerFile:
    reads: list[MarkerReads]  # of each sample in the file
    qc: dict[str, Any]
    warnings: list[str]
    assembly: str | None = None  # that the file declares


class MarkerReader:
    """`regions` has the coordinates of each marker of `reference`. Any rows after `marker_count` are invariant."""

    def __init__(
        self,
        reference: Reference,
        regions: Regions,
        genome: GenomeSites | None,
        keep_segments: bool,
        marker_count: int | None = None,
    ) -> None:
        self.marker_count = marker_count or len(regions)
        self.reference, self.regions, self.genome, self.keep_segments = reference, regions, genome, keep_segments
        self.source = reference.levels.source
        # The markers that are known to start at a CpG's C, against which a sample's positions are checked.
        self.starts_at_cpg = (regions.ends - regions.starts == 2) | (reference.cpg_numbers is not None)
        self.hints = MarkerSites(regions.contigs, regions.starts[self.starts_at_cpg])
        if genome:
            self._check_assembly(genome.fasta.path, genome.assembly)

    def read_calls(self, path: Path, declared_format: str | None, threads: int = 1) -> MarkerFile:
        file = CallsFile(path, declared_format, self.genome, self.hints, threads)
        self._check_assembly(path, file.assembly)
        if file.has_fragments:
            reads = self._read_fragments(file)
        else:
            self._check_accepts_counts(path)
            flanked, batches = _add_flanks(self.regions), file.iter_counts("keep")
            parts = [
                part.take_rows(flanked.reindex_contigs(part.contigs).overlaps_any(part.loci, part.loci + 1))
                for part in batches
            ]
            counts = Counts.concatenate(parts).sum_by_locus()
            regions = self._check_positions(path, counts.contigs, counts.loci, file.by_cytosine)
            reads = marker_reads.sum_counts(counts, regions, file.by_cytosine, file.has_depth)
        empty_count = int(np.count_nonzero((self.regions.ends == self.regions.starts)[: self.marker_count]))
        reads = reads.split_invariants(self.marker_count)
        qc = {"markers_found": int(np.count_nonzero(reads.total)), "markers_without_position": empty_count}
        reads = replace(reads, quality=file.quality)
        return MarkerFile([reads], file.get_qc() | qc, file.warnings, file.assembly)

    def _read_fragments(self, file: CallsFile) -> MarkerReads:
        regions, numbers = self.regions, self.reference.cpg_numbers
        if file.has_cpg_numbers:
            if numbers is None:
                raise _make_cpg_number_error(file.path)
            contigs = get_contig_indices(regions.starts)
            regions = replace(regions, starts=make_loci(contigs, numbers[:, 0]), ends=make_loci(contigs, numbers[:, 1]))
        flanked, sampled_loci, max_span = _add_flanks(regions), [], 0

        def is_near_marker(contigs: list[str], first_loci: I64, last_loci: I64) -> Bools:
            nonlocal flanked, max_span
            max_span = max(max_span, int((last_loci - first_loci).max(initial=0)))
            flanked = flanked if flanked.contigs == contigs else _add_flanks(regions).reindex_contigs(contigs)
            sampled_loci.append(first_loci[:: 1 + len(first_loci) // 1000].copy())  # a view would retain the batch
            return flanked.overlaps_any(first_loci, last_loci + 1)

        parts = []
        if file.has_cpg_numbers and (blocks := scan_pat_blocks(file.path)):
            blocks = blocks.select_near(flanked)
            with suppress(InputError):  # reading all lines reports it, with its line number
                parts = list(file.iter_fragments(is_near_marker, blocks.iter_texts))
            if parts and max_span < MAX_SEEN_SITES:
                sampled_loci = [translate_loci(blocks.first_loci, blocks.contigs, parts[-1].contigs)]
                file.row_counts["blocks_not_read"] = int(np.count_nonzero(~blocks.is_selected))
            else:
                parts, sampled_loci, file.row_counts["fragments"] = [], [], 0
        fragments = Fragments.concatenate(parts or list(file.iter_fragments(is_near_marker)))
        if not file.has_cpg_numbers:
            regions = self._check_positions(file.path, fragments.contigs, fragments.calls >> 1, by_cytosine=False)
            if lacks_known_sites(fragments, regions.starts[self.starts_at_cpg]):
                raise InputError(f"{file.path} cannot be used with {self.source}: {OTHER_ASSEMBLY}.")
        elif has_wrong_numbering(np.concatenate(sampled_loci), regions := regions.reindex_contigs(fragments.contigs)):
            advice = "Use the atlas of its assembly"
            raise InputError(f"{file.path} numbers its CpGs by another genome than {self.source} does. {advice}.")
        return marker_reads.sum_fragments(fragments, regions, self.reference, self.keep_segments)

    def read_tallies(self, path: Path) -> MarkerFile:
        regions, table, min_sites, quality = read_tallies(path)
        self._check_assembly(path, regions.assembly)
        if self.reference.measure == UXM and min_sites != self.reference.min_sites:
            raise InputError(f"{path} must be made with --min-sites {self.reference.min_sites}, as the reference was.")
        rows, qc = self._match_rows(path, regions)
        reads = marker_reads.convert_tallies(table[rows] * (rows >= 0)[:, None], self.reference)
        reads = replace(reads, quality=quality).split_invariants(self.marker_count)
        return MarkerFile([reads], {"source": str(path), "format": "tallies", **qc}, [], regions.assembly)

    def read_wide(self, path: Path) -> tuple[list[str], MarkerFile]:
        """Also returns the samples' names."""
        table = WideTable(path)
        self._check_accepts_counts(path)
        if path.resolve() == Path(self.source).resolve():  # CelFiE's input has both samples and reference
            table.samples = [sample for sample in table.samples if sample not in self.reference.cell_types]
        samples, ends = table.read_counts()
        contigs, starts = samples[0].contigs, samples[0].loci
        if (ends - starts).max() <= 2:
            by_cytosine = bool((np.diff(np.sort(starts)) == 1).any())
            regions = self._check_positions(path, contigs, starts, by_cytosine)
            reads = [marker_reads.sum_counts(counts.sum_by_locus(), regions, by_cytosine) for counts in samples]
            totals = sum(sample.total[: self.marker_count] for sample in reads)
            qc = {"markers_found": int(np.count_nonzero(totals))}
        else:
            rows, qc = self._match_rows(path, Regions(contigs, starts, ends, []))
            pairs = ((counts.methylated[rows] * (rows >= 0), counts.total[rows] * (rows >= 0)) for counts in samples)
            reads = [MarkerReads(methylated, total, total / MAX_CALLS_PER_READ) for methylated, total in pairs]
        reads = [sample.split_invariants(self.marker_count) for sample in reads]
        return table.samples, MarkerFile(reads, {"source": str(path), "format": "wide", **qc}, [])

    def _match_rows(self, path: Path, regions: Regions) -> tuple[I64, dict[str, int]]:
        """For each marker, the row of `regions` with the same coordinates, or -1. Also returns the QC."""
        markers = self.regions.reindex_contigs(regions.contigs)
        marker_keys, keys = (zip(r.starts.tolist(), r.ends.tolist(), strict=True) for r in (markers, regions))
        indices = {key: row for row, key in enumerate(keys)}
        rows = np.array([indices.get(key, -1) for key in marker_keys])
        if not (found_count := int(np.count_nonzero(rows[: self.marker_count] >= 0))):
            raise InputError(
                f"none of the regions of {path} is a marker of {self.source}. "
                "Count over the reference's regions, on its assembly (read-call --regions)."
            )
        return rows, {"markers_found": found_count, "rows_not_markers": len(regions) - len(np.unique(rows[rows >= 0]))}

    def _check_accepts_counts(self, path: Path) -> None:
        if self.reference.measure == UXM:
            raise InputError(
                f"{self.source} has proportions of fragment classes, and {path} has only counts. "
                "Give fragments, pat or tallies (read-call --regions), or a reference of levels."
            )

    def _check_assembly(self, path: Path, assembly: str | None) -> None:
        require_same_assembly({str(path): assembly, "the reference's markers": self.regions.assembly})

    def _check_positions(self, path: Path, contigs: list[str], sites: I64, by_cytosine: bool) -> Regions:
        """Returns the markers' regions with the indices of `contigs`."""
        regions = self.regions.reindex_contigs(contigs)
        if error := find_position_error(sites, regions.starts[self.starts_at_cpg], by_cytosine):
            raise InputError(f"{path} cannot be used with {self.source}: {error}.")
        return regions


def find_assembly(
    path: Path, file_format: str, declared_format: str | None, genome: GenomeSites | None, locator: MarkerLocator
) -> str | None:
    """The assembly that the file or `genome` declares, or else the one that the file's first sites are on."""
    if genome and genome.assembly:
        return genome.assembly
    if file_format == TALLIES:
        return read_tallies(path)[0].assembly
    if file_format == WIDE:
        if not locator.can_detect_assembly():
            return None
        counts = WideTable(path).read_counts()[0][0]
        return locator.detect_assembly([(counts.contigs, counts.loci)])
    file = CallsFile(path, declared_format, genome)
    if file.has_cpg_numbers and locator.uses_catalogue:
        raise _make_cpg_number_error(path)
    if file.assembly or file.has_cpg_numbers or not locator.can_detect_assembly():
        return file.assembly
    # CpGs on any of the assemblies show whether the file's positions count from 0 or from 1.
    known_sites = locator.get_known_sites().values()
    contigs = next(iter(known_sites)).contigs
    hints = MarkerSites(contigs, np.concatenate([sites.reindex_contigs(contigs).starts for sites in known_sites]))
    batches = CallsFile(path, declared_format, genome, hints).iter_counts("keep")
    return locator.detect_assembly((batch.contigs, batch.loci) for batch in batches)


def _make_cpg_number_error(path: Path) -> InputError:
    return InputError(f"{path} has CpG numbers instead of positions. Give its genome with --fasta.")


def _add_flanks(regions: Regions) -> Regions:
    flanks = FLANK_SIZE * (regions.ends > regions.starts)
    starts = regions.starts - np.minimum(flanks, get_positions(regions.starts))
    return replace(regions, starts=starts, ends=regions.ends + flanks)
