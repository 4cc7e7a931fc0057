"""Blocks at which all cell types agree. DNA of a cell type that the reference lacks shifts some of them."""

import numpy as np

from methcensus.core.coordinates import SEX_CONTIGS, get_contig_indices, get_positions, match_contigs
from methcensus.deconvolution.invariants import find_agreeing
from methcensus.markers.blocks import Candidates, SiteBlocks
from methcensus.markers.donors import NO_TARGET, Donors, compute_ratio

INVARIANT_REGION_COUNT = 2000
MAX_PRECISE_VARIANCE = 0.002  # of a level, from sampling and donors; all blocks with less are equally good
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def find_invariant_blocks(blocks: SiteBlocks, donors: Donors, min_depth: int) -> Candidates:
    """The score is a hash of the position, from 0 to 1, and less for a block whose levels are imprecise.

    The best blocks are thus a sample of the genome. The most precise of all would be CpG islands that no type changes.
    """
    pooled = compute_ratio(donors.sum_by_type(blocks.methylated), donors.sum_by_type(blocks.total), min_depth)
    rows = np.flatnonzero(find_agreeing(pooled.T))  # false for a block with a missing level
    hashes = get_positions(blocks.starts[rows]).astype(np.uint64) * HASH_MULTIPLIER / 2.0**64
    levels, variances = donors.estimate_levels(blocks.methylated[:, rows], blocks.total[:, rows], blocks.n_sites[rows])
    scores = hashes * np.minimum(MAX_PRECISE_VARIANCE / variances.mean(axis=0), 1)
    return Candidates.from_blocks(blocks, rows, NO_TARGET, levels[0] > 0.5, scores, np.nan)


def select_invariant_blocks(candidates: Candidates, contigs: list[str]) -> Candidates:
    """The best on the autosomes, in descending order of score."""
    is_autosomal = ~np.isin(get_contig_indices(candidates.starts), match_contigs(SEX_CONTIGS, contigs))
    order = np.lexsort((candidates.starts, -candidates.scores.round(9)))
    return candidates.take_rows(order[is_autosomal[order]][:INVARIANT_REGION_COUNT])
