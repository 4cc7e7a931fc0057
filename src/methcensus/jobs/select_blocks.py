"""`marker-select` on sequencing data: select each cell type's best segments or windows, and measure their levels."""

from dataclasses import replace
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64, Bools, F64x2, Ints
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import Fragments, M, U, UxmRule, intersect_fragments
from methcensus.core.reference import INVARIANT, UXM, Reference
from methcensus.core.regions import Regions
from methcensus.core.site_table import SiteTable
from methcensus.deconvolution.invariants import find_agreeing
from methcensus.deconvolution.reference import split_invariants
from methcensus.loaders.purified_counts import PurifiedCounts
from methcensus.markers import blocks as rules
from methcensus.markers.blocks import Candidates, SiteBlocks, segment_sites
from methcensus.markers.donors import NO_TARGET, compute_ratio
from methcensus.markers.invariant_blocks import find_invariant_blocks, select_invariant_blocks
from methcensus.markers.options import MarkerOptions
from methcensus.markers.statistics import assess_conditioning

UXM_OVERSAMPLING = 4  # candidates per requested marker, since some have too few fragments of UXM_MIN_CALLS
UXM_MIN_CALLS = 4  # for a fragment to be classified


def select_blocks(purified: PurifiedCounts, options: MarkerOptions) -> tuple[Reference, dict[str, Any]]:
    """Returns the reference and its QC values."""
    cohort, donors = purified.cohort, purified.donors
    _require_fragments(purified, options)
    if options.rule == "welch" and len(donors.samples) == len(donors.types):
        raise InputError("Welch's test needs two samples of some cell type. Use --rule auto, which needs one.")
    candidates, invariants, block_count = _find_candidates(purified, options)
    if options.measure == UXM:
        selected, reference = _build_uxm_reference(purified, options, candidates)
        rows = selected
    else:
        selected = candidates.take_rows(candidates.select_best_rows(options.max_regions))
        rows = Candidates.concatenate([selected, invariants])
        regions = purified.make_regions(rows.starts, rows.ends)
        reference = donors.build_reference(regions, rows.targets, *cohort.sum_counts(regions), options.min_depth)
    if not len(selected):
        raise InputError(
            f"none of {block_count:,} blocks of {options.resolved_min_sites} site(s) or more is a marker by the "
            f"{options.rule} rule. Check the samples' cell types and depth, or lower --min-sites or --min-depth."
        )
    info: dict[str, list[Any]] = {"sites": rows.n_sites.tolist(), "score": rows.scores.round(6).tolist()}
    if options.rule != "auto":
        info["p"] = [float(f"{p:.4g}") for p in selected.p]
    reference = replace(reference, info=info).take_rows(np.argsort(rows.starts).tolist())
    separation, warnings = assess_conditioning(split_invariants(reference)[0].levels)
    by_type = dict(zip(donors.types, np.bincount(selected.targets, minlength=len(donors.types)).tolist(), strict=True))
    quota = options.max_regions or 1
    if below_quota := [f"{name} ({count})" for name, count in by_type.items() if count < quota]:
        warnings.append(f"under {quota:,} marker(s) were found for {format_names(below_quota)}.")
    qc = {"rule": options.rule, "candidates": block_count, "markers": len(selected), "markers_by_type": by_type}
    qc = cohort.qc | qc | {"separation": separation}  # before _split_into_sites, whose scan replaces cohort.qc's counts
    qc["invariant_regions"] = len(invariants)
    if options.measure == "sites":
        reference = _split_into_sites(purified, options, reference)
    return reference, qc | {"warnings": [*cohort.warnings, *warnings]}


def measure_regions(
    purified: PurifiedCounts, regions: Regions, input_targets: list[str], options: MarkerOptions
) -> tuple[Reference, dict[str, Any]]:
    """Every one of `regions` that is not excluded becomes a row. Returns the reference and its QC values.

    A row is a marker, unless its input target is invariant and these cell types agree there too.
    """
    cohort, donors, input_count = purified.cohort, purified.donors, len(regions)
    _require_fragments(purified, options)
    located = cohort.reindex_regions(regions)
    rows = np.flatnonzero(purified.is_allowed(located.starts, located.ends))
    located = located.take_rows(rows)
    regions = replace(regions.take_rows(rows), assembly=regions.assembly or cohort.assembly)
    methylated, total = cohort.sum_counts(located)
    levels = compute_ratio(donors.sum_by_type(methylated), donors.sum_by_type(total), options.min_depth)
    targets, is_hypermethylated, gaps = rules.find_most_distinct_types(levels)
    is_invariant = (np.array(input_targets)[rows] == INVARIANT) & find_agreeing(levels.T)
    targets[is_invariant] = NO_TARGET
    if options.measure == UXM:
        reference = _measure_classes(purified, options, located, targets, is_hypermethylated)
    else:
        reference = donors.build_reference(located, targets, methylated, total, options.min_depth)
    is_complete = ~np.isnan(reference.levels.values).any(axis=1)
    if not (is_usable := is_complete & ~is_invariant).any():
        raise InputError(
            f"none of the {input_count:,} regions has a level in every cell type. Check that the regions and the "
            "samples are on one assembly, or lower --min-depth."
        )
    specific_counts = np.bincount(targets[(gaps >= rules.MIN_MARGIN) & ~is_invariant], minlength=len(donors.types))
    by_type = dict(zip(donors.types, specific_counts.tolist(), strict=True))
    separation, warnings = assess_conditioning(reference.levels.take_rows(np.flatnonzero(is_usable).tolist()))
    if unmarked := [name for name, count in by_type.items() if not count]:
        warnings.append(f"no region sets {format_names(unmarked)} apart from every other type by {rules.MIN_MARGIN}.")
    if incomplete_count := int(np.count_nonzero(~is_complete)):
        warnings.append(f"{incomplete_count:,} region(s) have too few calls in some cell type, and are kept with NA.")
    invariant_count = int(is_invariant.sum())
    qc = {"rule": "none", "markers": len(regions) - invariant_count, "markers_by_type": by_type}
    qc |= {"separation": separation, "invariant_regions": invariant_count}
    qc |= {"regions_excluded": input_count - len(regions), "regions_with_missing_levels": incomplete_count}
    if options.measure == "sites":
        reference = _split_into_sites(purified, options, reference.take_rows(np.argsort(located.starts).tolist()))
    else:
        reference = replace(reference, regions=regions, info={"score": gaps.round(6).tolist()})
    return reference, cohort.qc | qc | {"warnings": [*cohort.warnings, *warnings]}


def _require_fragments(purified: PurifiedCounts, options: MarkerOptions) -> None:
    if options.measure == UXM and not purified.cohort.fragment_files:
        raise InputError("a U/X/M reference needs every sample's fragments. Make them with read-call --fragments.")


def _find_candidates(purified: PurifiedCounts, options: MarkerOptions) -> tuple[Candidates, Candidates, int]:
    """Also returns the invariant blocks, and the number of blocks that were tested."""
    has_invariants = options.rule == "auto" and options.measure != UXM

    def search_table(table: SiteTable) -> tuple[list[Candidates], int]:
        if options.rule == "welch":
            starts, stops = rules.find_flanked_windows(table.loci, options.flank)
        else:
            boundaries = segment_sites(table)
            starts, stops = boundaries[:-1], boundaries[1:]
        is_eligible = (stops - starts >= options.resolved_min_sites) & purified.is_allowed(
            *table.get_intervals(starts, stops)
        )
        starts, stops = starts[is_eligible], stops[is_eligible]
        blocks = SiteBlocks(*table.get_intervals(starts, stops), stops - starts, *table.sum_counts(starts, stops))
        if options.rule == "welch":
            return rules.select_by_welch(blocks, purified.donors, options)
        rule = rules.select_by_margin if options.rule == "auto" else rules.select_by_wgbstools
        parts = list(rule(blocks, purified.donors, options))
        if has_invariants:
            invariants = find_invariant_blocks(blocks, purified.donors, options.min_depth)
            is_unused = ~np.isin(invariants.starts, Candidates.concatenate(parts).starts)
            parts.append(select_invariant_blocks(invariants.take_rows(is_unused), purified.cohort.contigs))
        return parts, len(starts)

    results, counts = zip(*purified.cohort.map_bins(search_table, purified.included), strict=True)
    candidates = Candidates.concatenate([part for parts in results for part in parts])
    is_invariant = candidates.targets == NO_TARGET
    invariants = select_invariant_blocks(candidates.take_rows(is_invariant), purified.cohort.contigs)
    candidates = candidates.take_rows(~is_invariant)
    if options.rule == "welch":
        candidates = rules.filter_significant(candidates, sum(counts))
    return candidates, invariants, sum(counts)


def _build_uxm_reference(
    purified: PurifiedCounts, options: MarkerOptions, candidates: Candidates
) -> tuple[Candidates, Reference]:
    candidates = candidates.take_rows(
        candidates.select_best_rows(options.max_regions and UXM_OVERSAMPLING * options.max_regions)
    )
    regions = purified.make_regions(candidates.starts, candidates.ends)
    reference = _measure_classes(purified, options, regions, candidates.targets, candidates.is_hypermethylated)
    rows = np.flatnonzero(~np.isnan(reference.levels.values).any(axis=1))
    rows = rows[candidates.take_rows(rows).select_best_rows(options.max_regions)]
    return candidates.take_rows(rows), reference.take_rows(rows.tolist())


def _measure_classes(
    purified: PurifiedCounts, options: MarkerOptions, regions: Regions, targets: Ints, is_hypermethylated: Bools
) -> Reference:
    """A value is the proportion of fragments in class U, or in class M if the target cell type is methylated."""
    classes = UxmRule.from_thresholds(UXM_MIN_CALLS)

    def add_fragments(sums: F64x2, fragments: Fragments, regions: Regions) -> None:
        overlaps = intersect_fragments(fragments, regions)
        copies = fragments.copies[overlaps.fragment] * (overlaps.called >= classes.min_sites).astype(float)
        target_class = np.where(is_hypermethylated[overlaps.region], M, U)
        is_target_class = classes.classify_fragments(overlaps.methylated, overlaps.called) == target_class
        np.add.at(sums[:, 0], overlaps.region, copies * is_target_class)
        np.add.at(sums[:, 1], overlaps.region, copies)

    in_class, total = np.array(list(purified.sum_fragments(regions, add_fragments))).transpose(2, 0, 1)
    reference = purified.donors.build_reference(regions, targets, in_class, total, options.min_depth)
    return replace(reference, measure=UXM, min_sites=UXM_MIN_CALLS, counts_m=is_hypermethylated)


def _split_into_sites(purified: PurifiedCounts, options: MarkerOptions, blocks: Reference) -> Reference:
    """A row for each site of the sorted `blocks`, except that invariant ones stay whole.

    A site of unknown strand is dropped: its position is ambiguous.
    """
    (blocks, invariants), donors = split_invariants(blocks), purified.donors
    regions = blocks.regions
    assert regions and blocks.targets

    def find_sites(table: SiteTable) -> I64:
        return table.loci[
            regions.overlaps_any(table.loci, table.loci + 1) & ~table.is_ambiguous & table.total.any(axis=0)
        ]

    loci = np.concatenate(list(purified.cohort.map_bins(find_sites, regions)))
    if not len(loci):
        raise InputError("no site of the markers has a known strand. Give the genome with --fasta.")
    block_indices = np.searchsorted(regions.starts, loci, "right") - 1
    targets = np.array([donors.types.index(name) for name in blocks.targets])[block_indices]
    starts, ends, names = loci, loci + 2, [regions.names[index] for index in block_indices.tolist()]
    if invariants and (whole := invariants.regions):
        starts, ends, names = np.append(starts, whole.starts), np.append(ends, whole.ends), names + whole.names
        targets = np.append(targets, np.full(len(whole), NO_TARGET))
    sites = purified.make_regions(starts, ends)
    reference = donors.build_reference(sites, targets, *purified.cohort.sum_counts(sites), options.min_depth)
    return replace(reference, info={"region": names}).take_rows(np.argsort(starts, kind="stable").tolist())
