"""Pairs from predicted links and a gene annotation, by the paper's rules."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions, match_contigs, normalise_contig_name
from methcensus.core.dtypes import I64, Bools, Ints, find_run_starts
from methcensus.core.errors import InputError, format_names
from methcensus.core.regions import Genes, Regions
from methcensus.pairs.options import BuildOptions
from methcensus.pairs.tables import UNKNOWN, Links, Pairs, format_intervals, widen_intervals

# Annotations of one assembly agree on most TSSs to a few hundred bp, and on the rest use another transcript's TSS.
TSS_TOLERANCE = 2500  # bp
MIN_AGREEMENT = 0.4  # proportion of genes or links within the tolerance
MAX_LINK_DISTANCE = 5_000_000  # bp, as in ABC and ENCODE-rE2G


@dataclass(frozen=True)
class Targets:
    """The candidate target promoters of links."""

    source: str
    promoters: Regions
    tss: I64
    ids: list[str]
    sites: I64
    dropped: dict[str, int]  # the number of excluded genes, by reason

    @staticmethod
    def from_genes(genes: Genes, source: str, options: BuildOptions) -> Targets:
        promoters = genes.make_promoters(options.upstream, options.downstream)
        return Targets(source, promoters, genes.tss, genes.ids, np.full(len(genes), UNKNOWN), genes.dropped)

    @staticmethod
    def from_windows(promoters: Regions, sites: I64, source: str) -> Targets:
        midpoints = promoters.starts + (promoters.ends - promoters.starts) // 2
        return Targets(source, promoters, midpoints, [""] * len(promoters), sites, {})


def build_pairs(
    link_sets: Sequence[Links],
    targets: Targets,
    options: BuildOptions,
    blacklist: Regions | None = None,
    count_sites: Callable[[Regions], I64] | None = None,
) -> tuple[Pairs, dict[str, int]]:
    """Also returns the number of dropped links, by reason."""
    dropped: Counter[str] = Counter()
    pairs = _concatenate_pairs([_pair_links(links, targets, options, dropped) for links in link_sets])

    def filter_pairs(reason: str, is_retained: Bools) -> Pairs:
        dropped[reason] += int((~is_retained).sum())
        return pairs.select_rows(np.flatnonzero(is_retained))

    if blacklist:
        pairs = replace(
            pairs, enhancers=_subtract_blacklist(pairs.enhancers, blacklist.reindex_contigs(pairs.enhancers.contigs))
        )
        pairs = filter_pairs("blacklisted", pairs.enhancers.ends > pairs.enhancers.starts)
    starts, ends = widen_intervals(pairs.enhancers.starts, pairs.enhancers.ends, options.min_width)
    pairs = replace(pairs, enhancers=replace(pairs.enhancers, starts=starts, ends=ends))
    pairs = filter_pairs("too_close", pairs.distances >= options.min_distance)
    dropped["repeated"] = len(pairs) - len(pairs := pairs.deduplicate_rows())
    if count_sites:
        pairs = replace(pairs, sites=np.column_stack([count_sites(pairs.enhancers), count_sites(pairs.promoters)]))
    pairs = filter_pairs("no_measurable_site", (pairs.sites != 0).all(axis=1))
    if options.one_enhancer:
        pairs = filter_pairs("not_the_promoters_best", _find_best_enhancers(pairs))
    if not len(pairs):
        raise InputError(f"all links were dropped ({describe_dropped_links(dropped)}). Check the links and options.")
    return pairs, dict(dropped)


def describe_dropped_links(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items() if count) or "none"


def _pair_links(links: Links, targets: Targets, options: BuildOptions, dropped: Counter[str]) -> Pairs:
    if options.min_score is not None and np.isnan(links.scores).all():
        raise InputError(
            f"--min-score has no effect on {links.source}, which has no scores. Name their column 'score'."
        )
    genes = _find_genes(links, targets)
    _check_assembly(links, targets, genes)
    reasons = {
        "promoter_element": links.is_promoter,
        "gene_on_another_contig": links.is_trans,
        "low_score": np.zeros(len(genes), bool) if options.min_score is None else ~(links.scores >= options.min_score),
        "gene_not_annotated": genes == UNKNOWN,
    }
    is_retained = np.ones(len(genes), bool)
    for reason, applies in reasons.items():
        dropped[reason] += int((is_retained & applies).sum())
        is_retained &= ~applies
    rows = np.flatnonzero(is_retained)
    promoters = targets.promoters.take_rows(genes[rows])
    enhancers = links.elements.reindex_contigs(promoters.contigs).take_rows(rows)
    labels = zip(enhancers.names, format_intervals(enhancers), strict=True)
    enhancers = replace(enhancers, names=[name or interval for name, interval in labels])
    names = [f"{gene}_{enhancer}" for gene, enhancer in zip(promoters.names, enhancers.names, strict=True)]
    sites = np.column_stack([links.sites[rows], targets.sites[genes[rows]]])
    return Pairs(enhancers, promoters, names, links.scores[rows], sites)


def _find_genes(links: Links, targets: Targets) -> I64:
    """Each link's gene index, matched by accession, symbol or TSS position. The nearest of several matches is used."""
    genes_by_label: dict[tuple[int, str], list[int]] = defaultdict(list)
    for gene, contig in enumerate(get_contig_indices(targets.tss).tolist()):
        for label in {targets.ids[gene], targets.promoters.names[gene]} - {""}:
            genes_by_label[contig, label.upper()].append(gene)
    contigs = match_contigs(links.elements.contigs, targets.promoters.contigs)[
        get_contig_indices(links.elements.starts)
    ]
    anchors = np.where(links.tss == UNKNOWN, get_positions(links.elements.starts), links.tss).tolist()
    starts, genes = get_positions(targets.tss).tolist(), np.full(len(contigs), UNKNOWN)
    for row, (contig, gene_id, symbol) in enumerate(zip(contigs.tolist(), links.gene_ids, links.genes, strict=True)):
        candidates = genes_by_label.get((contig, gene_id.upper())) or genes_by_label.get((contig, symbol.upper()))
        if candidates:
            genes[row] = min(candidates, key=lambda gene: abs(starts[gene] - anchors[row]))
    # BEDPE names are arbitrary. If over 90% match no gene, the second anchor's position identifies the gene.
    unmatched = np.flatnonzero((genes == UNKNOWN) & (links.tss != UNKNOWN) & (contigs >= 0))
    if len(unmatched) > 0.9 * len(genes):
        loci, order = (contigs[unmatched] << 32) + links.tss[unmatched], np.argsort(targets.tss, kind="stable")
        sorted_tss = targets.tss[order]
        nearest = order[np.searchsorted(sorted_tss[:-1] + np.diff(sorted_tss) // 2, loci)]
        genes[unmatched] = np.where(np.abs(targets.tss[nearest] - loci) <= TSS_TOLERANCE, nearest, UNKNOWN)
    return genes


def _check_assembly(links: Links, targets: Targets, genes: I64) -> None:
    advice = "Give links and genes of one species and assembly (JEME's networks are on hg19)."
    is_matched, contigs = genes != UNKNOWN, links.elements.contigs
    annotated = {normalise_contig_name(name) for name in targets.promoters.contigs}
    comparable = np.array([normalise_contig_name(name) in annotated for name in contigs])
    if is_matched.sum() <= 0.1 * comparable[get_contig_indices(links.elements.starts)].sum():
        raise InputError(
            f"only {is_matched.sum():,} of the {len(genes):,} links in {links.source} (on {format_names(contigs)}) "
            f"match a gene of {targets.source} (on {format_names(targets.promoters.contigs)}). {advice}"
        )
    has_tss = is_matched & (links.tss != UNKNOWN)
    if has_tss.any():
        rows = np.flatnonzero(has_tss)[np.unique(genes[has_tss], return_index=True)[1]]
        offsets, limit = links.tss[rows] - get_positions(targets.tss[genes[rows]]), TSS_TOLERANCE
    else:
        offsets = get_positions(links.elements.starts[is_matched]) - get_positions(targets.tss[genes[is_matched]])
        limit = MAX_LINK_DISTANCE
    if np.mean(np.abs(offsets) <= limit) < MIN_AGREEMENT:
        raise InputError(
            f"{links.source} and {targets.source} are on different assemblies: their gene positions differ by a "
            f"median of {np.median(np.abs(offsets)):,.0f} bp. {advice}"
        )


def _concatenate_pairs(parts: Sequence[Pairs]) -> Pairs:
    def join_regions(sets: list[Regions]) -> Regions:
        starts, ends = np.concatenate([item.starts for item in sets]), np.concatenate([item.ends for item in sets])
        return replace(sets[0], starts=starts, ends=ends, names=[name for item in sets for name in item.names])

    enhancers, promoters = join_regions([p.enhancers for p in parts]), join_regions([p.promoters for p in parts])
    scores, sites = np.concatenate([part.scores for part in parts]), np.concatenate([part.sites for part in parts])
    return Pairs(enhancers, promoters, [name for part in parts for name in part.names], scores, sites)


def _subtract_blacklist(regions: Regions, blacklist: Regions) -> Regions:
    """Each region's longest interval outside the blacklist, which may be empty."""
    mask_starts, mask_ends = blacklist.merged
    starts, ends = regions.starts.copy(), regions.ends.copy()
    for row in np.flatnonzero(blacklist.overlaps_any(starts, ends)).tolist():
        overlaps = slice(np.searchsorted(mask_ends, starts[row], "right"), np.searchsorted(mask_starts, ends[row]))
        intervals = zip([starts[row], *mask_ends[overlaps]], [*mask_starts[overlaps], ends[row]], strict=True)
        starts[row], ends[row] = max(intervals, key=lambda interval: interval[1] - interval[0])
    return replace(regions, starts=starts, ends=ends)


def _find_best_enhancers(pairs: Pairs) -> Bools:
    """For each promoter, the enhancer with the most sites. Ties go to the longest, then to the nearest."""
    lengths = pairs.enhancers.ends - pairs.enhancers.starts
    order: Ints = np.lexsort((pairs.distances, -lengths, -pairs.sites[:, 0], pairs.promoters.starts))
    is_best = np.zeros(len(pairs), bool)
    is_best[order[find_run_starts(pairs.promoters.starts[order])]] = True
    return is_best
