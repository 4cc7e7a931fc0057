"""The coordinates of a reference's markers on each sample's assembly."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import RLock

import numpy as np

from methcensus.core.catalogue import POSITION_TABLES, get_published_table
from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    normalise_assembly_name,
    translate_loci,
)
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError
from methcensus.core.matrix import are_marker_ids
from methcensus.core.reference import Reference
from methcensus.core.regions import Regions
from methcensus.deconvolution.assembly import choose_assembly
from methcensus.formats.genome.chains import LIFTOVER_ROUTE, can_lift, lift_to_assembly
from methcensus.formats.genome.regions import make_regions
from methcensus.formats.io.download import fetch_table, is_cached
from methcensus.formats.microarray.manifest import read_probe_positions

type Sites = tuple[list[str], I64]  # contigs, and loci that are indexed by them
type Interval = tuple[str, int, int]

DETECTED_ASSEMBLIES = ("hg38", "hg19")  # each has a table of the 450K probes; chm13 is tested by liftover
# The first rows of a genome-wide file. The minimum reaches past the start of chr1, where hg19 and hg38 are identical.
MIN_DETECTION_SITES, MAX_DETECTION_SITES = 100_000, 2_000_000
MAX_PROBE_SPAN = 5000  # bases between the first and last probe of one marker
PROBES_ADVICE = "Give the probe positions with --probes: an Illumina manifest, or a table of probe, chrom and pos."


class MarkerLocator:
    """Its methods may be called from several threads.

    Args:
        probes: a table of probe positions, which replaces the reference's coordinates.
        may_download: whether to download the probe positions only to detect an assembly. They are always downloaded
            for a reference that has no coordinates.
    """

    def __init__(self, reference: Reference, probes: Path | None, accept_licence: bool, may_download: bool) -> None:
        self._reference, self._probes, self._accept_licence = reference, probes, accept_licence
        self._probe_groups = reference.probes or [[marker] for marker in reference.levels.markers]
        self._probe_keys = [probe for group in self._probe_groups for probe in group]
        self.uses_catalogue = not probes and not reference.regions and are_marker_ids(self._probe_keys)
        self._may_download, self._lock = may_download or self.uses_catalogue, RLock()
        self._regions_by_assembly: dict[str, Regions] = {}
        self.qc: dict[str, dict[str, object]] = {}  # by assembly
        self.warnings: list[str] = []

    def get_regions(self, assembly: str | None, source: str) -> Regions | None:
        """For the file `source`, which is on `assembly`. None if the markers have no coordinates and are not probes."""
        with self._lock:
            if not self.uses_catalogue and not (
                self._input_regions and can_lift(self._input_regions.assembly, assembly)
            ):
                return self._input_regions
            assembly = normalise_assembly_name(assembly or "")
            if assembly not in self._regions_by_assembly:
                regions, tables = self._locate_markers(assembly, source)
                self._regions_by_assembly[assembly] = regions
                empty_count = int(np.count_nonzero(regions.starts == regions.ends))
                self.qc[assembly] = {"from": tables, "markers_without_position": empty_count}
            return self._regions_by_assembly[assembly]

    def can_detect_assembly(self) -> bool:
        with self._lock:
            assembly = self._input_regions and self._input_regions.assembly
            is_relevant = self.uses_catalogue or normalise_assembly_name(assembly or "") in LIFTOVER_ROUTE
            return is_relevant and bool(self.get_known_sites())

    def get_known_sites(self) -> dict[str, Regions]:
        """The CpGs of the 450K array, on each assembly whose table is available."""
        with self._lock:
            return self._known_sites[0]

    def detect_assembly(self, batches: Iterable[Sites]) -> str | None:
        """From the first of a file's sites. The batches share one growing list of contigs."""
        contigs: list[str] = []
        parts, site_count, next_test_count = [np.zeros(0, np.int64)], 0, MIN_DETECTION_SITES

        def match_sites(known_sites: dict[str, Regions]) -> str | None:
            known_loci = {
                name: translate_loci(each.starts, each.contigs, contigs) for name, each in known_sites.items()
            }
            return choose_assembly(np.concatenate(parts), known_loci) if site_count else None

        known_sites = self.get_known_sites()
        for contigs, loci in batches:  # noqa: B007  # match_sites reads it
            parts.append(loci)
            if (site_count := site_count + len(loci)) >= MAX_DETECTION_SITES:
                break
            if site_count >= next_test_count:
                if assembly := match_sites(known_sites):
                    return assembly
                next_test_count = 2 * site_count
        assembly = match_sites(known_sites)
        if not assembly and self.uses_catalogue and "hg38" in known_sites:
            with self._lock, suppress(InputError):  # without the chain, the assembly stays unknown
                assembly = match_sites({"chm13": lift_to_assembly(known_sites["hg38"], "chm13", False, "")})
        return assembly

    @cached_property
    def _known_sites(self) -> tuple[dict[str, Regions], list[str]]:
        """Also the error for each table that could not be fetched."""
        known_sites, errors = {}, []
        for assembly in DETECTED_ASSEMBLIES:
            name = POSITION_TABLES[assembly][0]
            if self._may_download or is_cached(get_published_table(name)):
                try:
                    known_sites[assembly] = _read_catalogue_positions(name, None)
                except InputError as error:
                    errors.append(str(error))
        return known_sites, errors

    @cached_property
    def _input_regions(self) -> Regions | None:
        if not self._probes:
            return self._reference.regions
        regions = read_probe_positions(self._probes, self._probe_keys)
        return self._span_probes(_list_intervals(regions), regions.assembly) if self._reference.probes else regions

    def _locate_markers(self, assembly: str, source: str) -> tuple[Regions, list[str]]:
        """Also returns where the coordinates came from."""
        if self._input_regions:
            lifted = lift_to_assembly(self._input_regions, assembly, self._accept_licence, source)
            return lifted, [f"liftover from {self._input_regions.assembly}"]
        problem = f"{self._reference.levels.source} has no positions, which {source} needs"
        if not assembly:
            reason = next(
                iter(self._known_sites[1]), "its sites match neither hg38 nor hg19. Give its genome with --fasta."
            )
            raise InputError(f"{problem}. {PROBES_ADVICE} Published ones cannot be chosen: {reason}")
        names = POSITION_TABLES.get(assembly, ())
        names += POSITION_TABLES["hg38"] if can_lift("hg38", assembly) else ()
        if not names:
            raise InputError(f"{problem}, and none are published for its assembly, {assembly}. {PROBES_ADVICE}")
        intervals: dict[str, Interval] = {}
        used_names = []
        for name in names:
            if not (remaining := set(self._probe_keys) - intervals.keys()):
                break
            try:
                regions = _read_catalogue_positions(name, remaining)
                if len(regions) and regions.assembly != assembly:
                    regions = lift_to_assembly(regions, assembly, self._accept_licence, source)
            except InputError as error:
                if not intervals:
                    raise InputError(f"{problem}. {PROBES_ADVICE} Published ones are unavailable: {error}") from None
                self.warnings.append(
                    f"{len(remaining):,} probes have no position on {assembly}, and are not used: {error}"
                )
                break
            intervals |= _list_intervals(regions)
            used_names += [name] if len(regions) else []
        if not intervals:
            raise InputError(f"{problem}, and its probes are on no array that is known on {assembly}. {PROBES_ADVICE}")
        if assembly == "hg19":  # Illumina's table does not mark the probes whose alignment is ambiguous
            with suppress(InputError):
                on_hg38 = _read_catalogue_positions(POSITION_TABLES["hg38"][0], set(intervals))
                intervals |= _list_intervals(on_hg38.take_rows(np.flatnonzero(on_hg38.starts == on_hg38.ends)))
        return self._span_probes(intervals, assembly), used_names

    def _span_probes(self, intervals: dict[str, Interval], assembly: str | None) -> Regions:
        """For each marker, the region from its first probe to its last."""
        spans = [_span_intervals([intervals[key] for key in group if key in intervals]) for group in self._probe_groups]
        contigs, starts, ends = zip(*spans, strict=True)
        return make_regions(contigs, np.array(starts), np.array(ends), self._reference.levels.markers, assembly)


def _read_catalogue_positions(name: str, probes: set[str] | None) -> Regions:
    from methcensus.formats.microarray.published_positions import read_published_positions  # imports Arrow

    entry = get_published_table(name)
    return read_published_positions(fetch_table(entry, accept_licence=False), str(entry.assembly), probes)


def _list_intervals(regions: Regions) -> dict[str, Interval]:
    """By name. Of a probe's replicates, one that has a position takes precedence."""
    regions = regions.take_rows(np.argsort(regions.ends > regions.starts, kind="stable"))
    contigs = [regions.contigs[index] for index in get_contig_indices(regions.starts).tolist()]
    intervals = zip(contigs, get_positions(regions.starts).tolist(), get_positions(regions.ends).tolist(), strict=True)
    return dict(zip(regions.names, intervals, strict=True))


def _span_intervals(intervals: Sequence[Interval]) -> Interval:
    """Empty if no interval has a position, or if they are not within MAX_PROBE_SPAN on one contig."""
    if located := sorted(interval for interval in intervals if interval[2] > interval[1]):
        (contig, start, _), (last_contig, _, end) = located[0], located[-1]
        if contig == last_contig and end - start <= MAX_PROBE_SPAN:
            return contig, start, end
    return "", 0, 0
