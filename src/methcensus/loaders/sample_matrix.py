"""Read a sample matrix at a reference's markers, matching its rows by ID or by genomic position."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, make_loci, match_contigs, require_same_assembly
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix, normalise_marker_id
from methcensus.core.reference import UXM
from methcensus.core.regions import Regions
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.positions import FLANK_SIZE, find_position_error
from methcensus.formats.microarray.matrix import MatrixReader, open_matrix
from methcensus.formats.microarray.position_ids import parse_position_id
from methcensus.formats.microarray.sample_columns import list_count_columns
from methcensus.formats.tables.stored import TableInput
from methcensus.loaders.marker_positions import PROBES_ADVICE, MarkerLocator

BLOCK_ROWS = 50_000
CPG_WIDTH = 2


def read_sample_matrix(
    path: TableInput, plan: Plan, keys: Collection[str], locator: MarkerLocator, threads: int
) -> Matrix:
    """`keys` are those of the reference's markers, and of any probes that they consist of."""
    with open_matrix(path, threads) as reader:
        if not reader.layout.is_keyed_by_position:
            matrix = reader.read_rows(None if plan.needs_all_probes else plan.extend_array_keys(keys))
            matrix.select_markers(keys).require_consistent_ids()
            return matrix
        if plan.options.scale == "auto" and (names := list_count_columns(reader.columns)):
            raise InputError(
                f"{path} has coordinates and the columns {format_names(names)}, which are named like counts. Give "
                "counts as a text file. If each column holds a sample's levels, pass --scale beta or --scale percent."
            )
        assembly = reader.head.metadata.get("assembly") or _detect_assembly(path, locator)
        regions = locator.get_regions(assembly, str(path))
        regions = regions and regions.take_rows(np.arange(len(plan.reference.levels.markers)))  # no invariant ones
        assemblies = {str(path): assembly, "the reference": regions and regions.assembly}
        require_same_assembly({source: assembly or None for source, assembly in assemblies.items()})
        matrix = _read_candidate_rows(reader, keys, regions, plan.needs_all_probes)
    matrix.require_consistent_ids()
    reference, named_count = plan.reference, len(matrix.select_markers(keys).markers)
    source = reference.levels.source
    if reference.measure == UXM:
        if named_count and not reader.layout.coordinate_columns:
            return matrix
        raise InputError(
            f"{source} has proportions of fragment classes, and {path} has levels. "
            "Give fragments, pat or tallies (read-call --regions), or a reference of levels."
        )
    if regions is None:
        if named_count:
            return matrix
        raise InputError(f"{path} is keyed by genomic position, and {source} has no positions. {PROBES_ADVICE}")
    rows, markers = _match_positions(matrix, regions, source)
    if named_count >= max(len(np.unique(markers)), 1):
        return matrix
    if not len(rows):
        raise InputError(
            f"none of the sites or regions of {path} is at a marker of {source}. "
            "Give levels at single CpGs or over the reference's own regions, on its assembly."
        )
    ids = [reference.levels.markers[marker] for marker in markers.tolist()]
    unmatched_rows = np.setdiff1d(np.arange(len(matrix.markers)), rows).tolist()  # normalisation needs them
    ids += [f"row {row}" for row in unmatched_rows]
    return replace(matrix.take_rows(rows.tolist() + unmatched_rows), markers=ids)


def _detect_assembly(path: TableInput, locator: MarkerLocator) -> str | None:
    if not locator.can_detect_assembly():
        return None
    known_sites = next(iter(locator.get_known_sites().values()))
    with open_matrix(path) as reader:
        blocks = reader.iter_blocks(BLOCK_ROWS)
        return locator.detect_assembly((known_sites.contigs, _parse_loci(block, known_sites)[0]) for block in blocks)


def _read_candidate_rows(
    reader: MatrixReader, keys: Collection[str], regions: Regions | None, needs_all_rows: bool
) -> Matrix:
    """The rows that have a marker's ID or start near a marker."""
    parts, skipped_count, source = [], 0, str(reader.path)
    for block in reader.iter_blocks(BLOCK_ROWS):
        is_retained = np.array([needs_all_rows or normalise_marker_id(marker) in keys for marker in block.markers])
        if regions is not None:
            starts, _ = _parse_loci(block, regions)
            is_retained |= (starts >= 0) & regions.overlaps_any(starts - FLANK_SIZE, starts + FLANK_SIZE)
        parts.append(block.take_rows(np.flatnonzero(is_retained).tolist()))
        skipped_count += len(block.markers) - len(parts[-1].markers)
    if not parts:
        raise InputError(f"{source} has no rows.")
    markers = list(chain.from_iterable(part.markers for part in parts))
    values = np.concatenate([part.values for part in parts])
    coordinate_names = {reader.layout.names[index] for index in reader.layout.coordinate_columns}
    annotations = {
        name: [cell for part in parts for cell in part.annotations[name]]
        for name in parts[0].annotations
        if name not in coordinate_names
    }
    return Matrix(markers, parts[0].columns, values, source, skipped_count, tuple(reader.warnings), annotations)


def _parse_loci(matrix: Matrix, regions: Regions) -> tuple[I64, I64]:
    """Each row's start and end as written, on the contigs of `regions`. Negative on other contigs."""
    contig_indices: dict[str, int] = {}
    coordinates = []
    for marker in matrix.markers:
        if not (parsed := parse_position_id(marker)) or not parsed[1] <= parsed[2] <= MAX_POSITION:
            raise InputError(
                f"{matrix.source} is keyed by genomic position, but {marker[:60]} is not a valid site or region. "
                "Correct the row, or remove it."
            )
        coordinates.append((contig_indices.setdefault(parsed[0], len(contig_indices)), *parsed[1:]))
    contigs, starts, ends = np.array(coordinates, dtype=np.int64).reshape(-1, 3).T
    contigs = match_contigs(contig_indices, regions.contigs)[contigs]
    return make_loci(contigs, starts), make_loci(contigs, ends)


def _match_positions(matrix: Matrix, regions: Regions, reference_name: str) -> tuple[I64, I64]:
    """Pairs of row and marker. The origin, 0 or 1, is the one with more matches; a tie follows the convention."""
    starts, ends = _parse_loci(matrix, regions)
    widths = ends - starts
    if widths.max(initial=0) > CPG_WIDTH:
        return max((_match_regions(starts - origin, ends, regions) for origin in (0, 1)), key=lambda pair: len(pair[0]))
    is_cpg = regions.ends - regions.starts == CPG_WIDTH
    cpgs = regions.take_rows(np.flatnonzero(is_cpg))
    sites = max(
        (starts - origin for origin in ((0, 1) if widths.any() else (1, 0))),
        key=lambda loci: np.count_nonzero(cpgs.overlaps_any(loci, loci + 1)),
    )
    if error := find_position_error(sites[sites >= 0], cpgs.starts, by_cytosine=True):
        raise InputError(f"{matrix.source} cannot be used with {reference_name}: {error}.")
    return regions.find_overlaps(sites, sites + 1)


def _match_regions(starts: I64, ends: I64, regions: Regions) -> tuple[I64, I64]:
    rows, markers = regions.find_overlaps(starts, ends)
    is_equal = (starts[rows] == regions.starts[markers]) & (ends[rows] == regions.ends[markers])
    return rows[is_equal], markers[is_equal]
