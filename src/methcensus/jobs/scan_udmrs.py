"""Search purified samples for uniformly methylated regions that distinguish each pair of cell types."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from methcensus.core.dtypes import F64x2, Floats, Ints
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import Fragments, intersect_fragments
from methcensus.core.reference import Reference
from methcensus.core.regions import Regions
from methcensus.core.result import Output, Result
from methcensus.core.site_table import SiteTable
from methcensus.formats.genome.regions import write_bed
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job
from methcensus.jobs.select_markers import make_reference_output
from methcensus.loaders.purified_counts import CountsInput, PurifiedCounts, open_purified, resolve_inputs
from methcensus.markers import udmrs
from methcensus.markers.donors import compute_ratio
from methcensus.markers.options import ScanOptions
from methcensus.markers.statistics import assess_conditioning


@define_job("udmr-scan")
def scan_udmrs(
    workspace: Workspace, options: ScanOptions, table: CountsInput | None, samples: TableInput | None, **genome: Any
) -> Result:
    """`genome` has `fasta`, `regions` and `exclude`. The result's value is `options.per_pair`."""
    inputs = resolve_inputs(samples, table, options.format, **genome)
    workspace.declare_outputs(["reference.tsv", "targets.bed"], inputs.paths)
    with open_purified(inputs, workspace.temp_directory, workspace.workers) as purified:
        reference, qc = _select_regions(purified, options)
    assert reference.regions
    targets = Output(partial(write_bed, regions=reference.regions))
    outputs = {"reference.tsv": make_reference_output(reference), "targets.bed": targets}
    return Result(outputs, qc | {"unlabelled": inputs.sheet.unlabelled}, options.per_pair)


def _select_regions(purified: PurifiedCounts, options: ScanOptions) -> tuple[Reference, dict[str, Any]]:
    cohort, donors = purified.cohort, purified.donors
    first, second = udmrs.list_contrasts(len(donors.types))
    quotas = np.where(first == second, options.type_quota, options.per_pair)
    shortlist = udmrs.WindowBuffer(quotas)

    def search_table(table: SiteTable) -> list[udmrs.Windows]:
        return list(udmrs.find_windows(table, donors, options, purified.is_allowed, shortlist.max_ranks))

    for parts in cohort.map_bins(search_table, purified.included):
        for part in parts:
            shortlist.add_windows(part)
    if not (windows := shortlist.drain_windows()):
        raise InputError(
            f"no uniform region distinguishes any two cell types at {cohort.qc['sites']:,} sites. Each type needs "
            f"{options.min_depth} reads at a site (--min-depth). marker-select accepts smaller differences."
        )
    read_uniformity = None
    if options.is_robust and cohort.fragment_files:
        read_uniformity = _measure_read_uniformity(purified, windows)
        windows = windows.demote_ranks(read_uniformity)
    selection = udmrs.select_windows(windows, quotas)
    reference = _build_reference(purified, options, windows.take_rows(selection.rows), selection.contrasts)
    if read_uniformity is not None:
        reference.info["read_uniformity"] = read_uniformity[selection.rows].round(6).tolist()
    return reference, _compute_qc(purified, reference, selection.window_counts.tolist(), options.per_pair)


def _measure_read_uniformity(purified: PurifiedCounts, windows: udmrs.Windows) -> Floats:
    """As `Windows.uniformity`, but over the fragments that have at least two calls in the window."""

    def add_fragments(sums: F64x2, fragments: Fragments, regions: Regions) -> None:
        overlaps = intersect_fragments(fragments, regions)
        copies = fragments.copies[overlaps.fragment] * (overlaps.called > 1).astype(float)
        distances = np.minimum(overlaps.methylated, overlaps.called - overlaps.methylated) / overlaps.called
        np.add.at(sums[:, 0], overlaps.region, copies * distances**2)
        np.add.at(sums[:, 1], overlaps.region, copies)

    regions = Regions(purified.cohort.contigs, windows.starts, windows.ends, [])
    sums = np.zeros((len(purified.donors.types), len(windows), 2))
    for group, sample_sums in zip(
        purified.donors.type_indices, purified.sum_fragments(regions, add_fragments), strict=True
    ):
        sums[group] += sample_sums
    return np.nansum(compute_ratio(sums[..., 0], sums[..., 1]), axis=0) / np.maximum((sums[..., 1] > 0).sum(axis=0), 1)


def _build_reference(
    purified: PurifiedCounts, options: ScanOptions, windows: udmrs.Windows, contrast_indices: Ints
) -> Reference:
    """`contrast_indices` has the contrast for which each of `windows` was selected."""
    donors, types, rows = purified.donors, purified.donors.types, np.arange(len(windows))
    regions = purified.make_regions(windows.starts, windows.ends)
    all_first, all_second = udmrs.list_contrasts(len(types))
    first, second = all_first[contrast_indices], all_second[contrast_indices]
    reference = donors.build_reference(regions, first, *purified.cohort.sum_counts(regions), options.min_depth)
    levels = reference.levels.values
    # The target is the cell type of the pair that deviates more from the mean level. In a tie it is the lower one.
    deviations = np.abs(levels - np.nanmean(levels, axis=1, keepdims=True)) - 1e-6 * levels
    targets = np.where(deviations[rows, first] >= deviations[rows, second], first, second)
    steps, deficits = np.divmod(windows.ranks[contrast_indices, rows], udmrs.RANKS_PER_STEP)
    info: dict[str, list[Any]] = {
        "against": [types[a + b - t] if a != b else "all" for a, b, t in zip(first, second, targets, strict=True)],
        "step": (steps + 1).tolist(),
        "sites": windows.n_sites.tolist(),
        "difference": ((udmrs.DIFFERENCE_SCALE - deficits) / udmrs.DIFFERENCE_SCALE).tolist(),
        "uniformity": windows.uniformity.tolist(),
        "worst_uniformity": windows.worst_uniformity.astype(float).round(6).tolist(),
        "pairs": (windows.ranks[all_first != all_second] < udmrs.UNRANKED).sum(axis=0).tolist(),
    }
    binary = np.where(np.isnan(levels), np.nan, levels > 0.5)
    return replace(reference, targets=[types[target] for target in targets], binary=binary, info=info)


def _compute_qc(purified: PurifiedCounts, reference: Reference, counts: list[int], per_pair: int) -> dict[str, Any]:
    """`counts` has the number of regions of each contrast: first the pairs, and then each cell type against all."""
    cohort, types = purified.cohort, purified.donors.types
    pair_count = len(counts) - len(types)
    pairs = [[types[a], types[b]] for a, b in zip(*udmrs.list_contrasts(len(types)), strict=True)]
    short_pairs = sorted((p for p in range(pair_count) if counts[p] < per_pair), key=counts.__getitem__)
    separation, warnings = assess_conditioning(reference.levels)
    if short_pairs:
        names = format_names((f"{'/'.join(pairs[p])} ({counts[p]})" for p in short_pairs), 3)
        warnings.append(f"{len(short_pairs):,} of {pair_count:,} pairs have under {per_pair:,} regions: {names}.")
    return cohort.qc | {
        "cell_types": {name: purified.donors.cell_types.count(name) for name in types},
        "regions": len(reference.levels.markers),
        "regions_by_step": [reference.info["step"].count(step + 1) for step in range(udmrs.N_STEPS)],
        "regions_of_one_type": dict(zip(types, counts[pair_count:], strict=True)),
        "pairs": pair_count,
        "fewest_regions_of_a_pair": min(counts[:pair_count]),
        "short_pairs": [{"cell_types": pairs[p], "regions": counts[p]} for p in short_pairs],
        "separation": separation,
        "warnings": [*cohort.warnings, *warnings],
    }
