"""A reference from the samples themselves, and the published cell type that each of its components is nearest to."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.catalogue import get_published_table
from methcensus.core.coordinates import SEX_CONTIGS, get_contig_indices, match_contigs
from methcensus.core.dtypes import I64, Bools, Floats
from methcensus.core.errors import InputError
from methcensus.core.level_table import LevelTable
from methcensus.core.matrix import Matrix, are_marker_ids
from methcensus.core.parallel import split_range
from methcensus.core.reference import Reference
from methcensus.deconvolution.components import choose_component_count, learn_components, require_enough_samples
from methcensus.deconvolution.options import FitOptions
from methcensus.deconvolution.sex_linkage import recognise_sex_linked
from methcensus.formats.io.download import fetch_table, is_cached
from methcensus.formats.results.reference import read_reference
from methcensus.loaders.marker_positions import MarkerLocator

MAX_MARKERS, MIN_MARKERS = 5000, 50  # the most variable ones
MIN_PRESENT_PROPORTION = 0.5  # of samples with a level at a marker, and of the typical sample's markers in a sample
MIN_WHOLE_ARRAY_PROBES = 20_000  # a smaller table does not justify the download of positions
ATLAS_NAMES = ("tissues", "blood")  # downloaded if necessary
CACHED_ATLAS_NAMES = ("blood-12-450k", "brain-anova-2", "placenta", "cord-blood", "breast")
MIN_SHARED_MARKERS = 20
BLOCK_LEVELS = 500_000


@dataclass(frozen=True)
class LearnedReference:
    reference: Reference
    columns: dict[str, list[Any]]  # of P.components.tsv
    qc: dict[str, Any]
    warnings: list[str]


def learn_reference(
    table: LevelTable, options: FitOptions, probes: Path | None, failed_samples: Container[str]
) -> LearnedReference:
    counts = np.array([table.count_values(sample) for sample in range(len(table.samples))])
    is_passed = np.array([sample not in failed_samples for sample in table.samples])
    samples = np.flatnonzero(is_passed & (counts > MIN_PRESENT_PROPORTION * np.median(counts))).tolist()
    require_enough_samples(len(samples), 2 if options.components == "auto" else int(options.components or 0))
    present_counts, sums, squares = table.sum_moments(samples)
    is_usable = present_counts >= max(MIN_PRESENT_PROPORTION * len(samples), 2)
    variances = np.where(is_usable, squares - sums**2 / np.maximum(present_counts, 1), 0) / np.maximum(
        present_counts, 1
    )
    rows, warnings = np.argsort(-variances, kind="stable")[: min(4 * MAX_MARKERS, is_usable.sum())], list[str]()
    is_sex_linked = _find_sex_linked(table, rows, samples, probes, warnings)
    if len(rows := np.sort(rows[~is_sex_linked][:MAX_MARKERS])) < MIN_MARKERS:
        raise InputError(f"only {len(rows)} markers have a level in half of the samples, and {MIN_MARKERS} are needed.")
    atlases = _match_atlases(table, is_usable, warnings)
    all_rows = np.concatenate([rows, *(atlas_rows for _, _, atlas_rows in atlases)])
    levels, errors = table.get_block(all_rows, samples), None
    if options.components == "auto":
        count, errors = choose_component_count(levels[: len(rows)])
    else:
        count = int(options.components or 0)
    components = learn_components(levels, count, len(rows))

    names = [f"component_{number}" for number in range(1, count + 1)]
    nearest: list[tuple[Any, Any, float]] = [(np.nan, np.nan, -1.0)] * count
    start = len(rows)
    for atlas_name, atlas, atlas_rows in atlases:
        profiles = components.profiles[start : (start := start + len(atlas_rows))]
        correlations = _correlate_columns(profiles, atlas.values)
        matches = [(atlas.columns[row.argmax()], atlas_name, round(float(row.max()), 3)) for row in correlations]
        nearest = [max(pair, key=lambda match: match[2]) for pair in zip(nearest, matches, strict=True)]
    columns: dict[str, list[Any]] = {"component": names, "stability": components.stabilities.round(3).tolist()}
    for index, name in enumerate(("nearest_type", "nearest_reference", "correlation")):
        columns[name] = [match[index] if atlases else np.nan for match in nearest]
    qc = {
        "count": count,
        "held_out_errors": None if errors is None else np.sqrt(errors).round(5).tolist(),
        "markers": len(table.markers),
        "sex_linked_markers_left_out": int(is_sex_linked.sum()),
        "samples_not_learned_from": len(table.samples) - len(samples),
        "table": [{name: values[index] for name, values in columns.items()} for index in range(count)],
    }
    matrix = Matrix([table.markers[row] for row in rows], names, components.profiles[: len(rows)], "the components")
    return LearnedReference(
        Reference(matrix, regions=table.regions and table.regions.take_rows(rows)), columns, qc, warnings
    )


def _correlate_columns(first: Floats, second: Floats) -> Floats:
    first, second = (values - values.mean(axis=0) for values in (first, second))
    return first.T @ second / np.maximum(np.outer(*(np.linalg.norm(v, axis=0) for v in (first, second))), 1e-12)


def _find_sex_linked(
    table: LevelTable, rows: I64, samples: list[int], probes: Path | None, warnings: list[str]
) -> Bools:
    """Markers on X and Y would make sex a component. Without their positions, they are recognised by their levels."""
    regions = table.regions and table.regions.take_rows(rows)
    is_whole_array = len(table.markers) >= MIN_WHOLE_ARRAY_PROBES and are_marker_ids(table.markers)
    if not regions and (probes or is_whole_array):
        reference = Reference(Matrix([table.markers[row] for row in rows], [], np.empty((len(rows), 0)), "the array"))
        with suppress(*(() if probes else (InputError,))):  # the published positions may be unavailable
            regions = MarkerLocator(reference, probes, False, may_download=True).get_regions("hg38", "--components")
    if regions:
        return np.isin(get_contig_indices(regions.starts), match_contigs(SEX_CONTIGS, regions.contigs))
    blocks = split_range(len(rows), 1 + BLOCK_LEVELS // len(samples)) or [slice(0)]
    is_linked = recognise_sex_linked(lambda: (table.get_block(rows[block], samples) for block in blocks))
    if is_linked.any():
        warnings.append(
            f"{is_linked.sum():,} markers were left out, because they divide the samples in two as chrX and chrY do. "
            "To go by their positions instead, give --probes."
        )
    return is_linked


def _match_atlases(table: LevelTable, is_usable: Bools, warnings: list[str]) -> list[tuple[str, Matrix, I64]]:
    """Each available atlas's name, its levels at the markers that the cohort has, and those markers' rows."""
    matches, rows_by_marker = [], {} if table.regions else {marker: row for row, marker in enumerate(table.markers)}
    is_comparable = table.regions.assembly if table.regions else are_marker_ids(table.markers)
    may_download = True
    for name in (*ATLAS_NAMES, *CACHED_ATLAS_NAMES) if is_comparable else ():
        if not is_cached(entry := get_published_table(name)) and not (may_download and name in ATLAS_NAMES):
            continue
        try:
            atlas = read_reference(fetch_table(entry, accept_licence=False), name)
            if table.regions:
                sites = MarkerLocator(atlas, None, False, True).get_regions(table.regions.assembly, "--components")
                assert sites
                starts = sites.reindex_contigs(table.regions.contigs).starts
                atlas_rows, rows = table.regions.find_overlaps(starts, starts + 1)
            else:
                rows = np.array([rows_by_marker.get(marker, -1) for marker in atlas.levels.markers])
                atlas_rows, rows = np.flatnonzero(rows >= 0), rows[rows >= 0]
        except InputError:
            may_download = False
            continue
        is_shared = is_usable[rows] & ~np.isnan(atlas.levels.values[atlas_rows]).any(axis=1)
        if is_shared.sum() >= MIN_SHARED_MARKERS:
            matches.append((name, atlas.levels.take_rows(atlas_rows[is_shared].tolist()), rows[is_shared]))
    if not matches:
        warnings.append(
            f"the components have no nearest cell type: no published reference with {MIN_SHARED_MARKERS} of their "
            "markers is available. Sequencing files must declare their assembly, or come with --fasta."
        )
    return matches
