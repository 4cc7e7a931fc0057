"""The expected overlap between the sets of molecules that cover different promoters."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from methcensus.core.dtypes import I64, Ints, concatenate_ranges
from methcensus.pairs.tables import Panel

BLOCK_LENGTHS = 4  # molecule lengths per genomic block, so that few molecules cross a block boundary
# Without coordinates, neighbours with no common enhancer are undetected. On molecules simulated over real chr22
# links, that made the intervals about 10% too narrow.
NO_COORDINATES_INFLATION = 1.1


@dataclass(frozen=True)
class Neighbours:
    overlap: csr_array  # promoters × promoters: the approximate proportion of molecules in common
    blocks: Ints  # each promoter's block index; blocks are approximately independent
    inflation: float = 1  # multiplies the interval widths, to allow for undetected neighbours


def find_neighbours(panel: Panel) -> Neighbours:
    promoter_count = int(panel.promoters.max()) + 1
    if panel.promoter_loci is not None:
        loci = np.zeros(promoter_count, np.int64)
        loci[panel.promoters] = panel.promoter_loci
        return _find_neighbours_by_locus(loci, panel.molecule_length)
    # Without coordinates, two promoters are neighbours if both are paired with the same enhancer.
    depths, max_depths = panel.counts.sum(axis=(0, 2)), np.ones(promoter_count)
    np.maximum.at(max_depths, panel.promoters, depths)
    incidence = csr_array((np.sqrt(depths / max_depths[panel.promoters]), (panel.promoters, panel.enhancers)))
    overlap = csr_array((incidence @ incidence.T).minimum(1))
    return Neighbours(overlap, connected_components(overlap > 0, directed=False)[1], NO_COORDINATES_INFLATION)


def _find_neighbours_by_locus(loci: I64, length: int) -> Neighbours:
    order = np.argsort(loci, kind="stable")
    start_indices = np.searchsorted(loci[order], loci - length)
    counts = np.searchsorted(loci[order], loci + length) - start_indices
    rows, columns = np.repeat(np.arange(len(loci)), counts), order[concatenate_ranges(start_indices, counts)]
    overlap = csr_array((1 - np.abs(loci[rows] - loci[columns]) / length, (rows, columns)))
    return Neighbours(overlap, np.unique(loci // (BLOCK_LENGTHS * length), return_inverse=True)[1])
