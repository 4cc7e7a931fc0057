"""Whether a sample's positions agree with a reference's: the same assembly, and no offset."""

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions
from methcensus.core.dtypes import I64, Ints
from methcensus.core.fragments import Fragments
from methcensus.core.regions import Regions

FLANK_SIZE = 12  # bases on each side of a known CpG over which the sample's sites are counted
MIN_MATCHES = 20
MIN_SPANNED_SITES, MIN_CALLED_PROPORTION = 8, 0.25  # on another assembly, a few percent of positions are CpGs
OTHER_ASSEMBLY = "its CpG positions do not match the reference's. It is likely on another assembly"


def find_position_error(sites: I64, known_sites: I64, by_cytosine: bool) -> str:
    """Empty if there is none. Correct `sites` peak at offset 0 from `known_sites`; other CpGs are at random offsets."""
    sites, known_sites = np.unique(sites), np.unique(known_sites[known_sites >= 0])
    if not len(sites):
        return ""
    shifted = known_sites + np.arange(-FLANK_SIZE, FLANK_SIZE + 1)[:, None]
    counts = np.count_nonzero(sites[np.minimum(np.searchsorted(sites, shifted), len(sites) - 1)] == shifted, axis=1)
    top_counts = counts
    if by_cytosine:
        counts, top_counts = counts[:-1] + counts[1:], counts[:-1]
    peak = int(np.argmax(counts + 0.01 * top_counts))  # the calls of only one strand are taken for the top strand's
    exact, baseline = int(counts[FLANK_SIZE]), float(np.median(counts))
    if counts[peak] >= max(MIN_MATCHES, 1.5 * exact, 3 * baseline + 4 * np.sqrt(baseline)):
        return f"its positions are shifted by {peak - FLANK_SIZE:+d} from the reference's. Check --format and --probes"
    if counts.sum() >= 5 * MIN_MATCHES and exact < 1.5 * baseline + 2 * np.sqrt(baseline):
        return OTHER_ASSEMBLY
    return ""


def lacks_known_sites(fragments: Fragments, known_sites: I64) -> bool:
    """Whether few of the known CpGs that lie between two calls of a fragment have a call themselves."""
    known_sites = np.unique(known_sites)
    starts = np.searchsorted(known_sites, fragments.first_loci, "right")
    stops = np.maximum(np.searchsorted(known_sites, fragments.last_loci), starts)
    size = len(known_sites) + 1
    depths = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size))[:-1]
    spanned = known_sites[depths > 0]
    called_count = int(np.isin(spanned, fragments.calls >> 1).sum())
    return len(spanned) >= MIN_SPANNED_SITES and called_count < MIN_CALLED_PROPORTION * len(spanned)


def has_wrong_numbering(loci: Ints, markers: Regions) -> bool:
    """For `loci` whose positions are wgbstools' CpG numbers, which continue from one chromosome to the next.

    On the same genome, a number never lies between two markers of another chromosome.
    """
    starts = markers.starts[markers.starts >= 0]
    starts = starts[np.argsort(get_positions(starts), kind="stable")]
    after = np.searchsorted(get_positions(starts), get_positions(loci))
    inside = (after > 0) & (after < len(starts))
    left, right = get_contig_indices(starts[after[inside] - 1]), get_contig_indices(starts[after[inside]])
    misplaced_count = int(np.count_nonzero((left == right) & (left != get_contig_indices(loci[inside]))))
    return misplaced_count > 0.005 * len(loci) or _matches_only_first_contig(np.asarray(loci, np.int64), markers)


def _matches_only_first_contig(loci: I64, markers: Regions) -> bool:
    """For reads that were selected at markers. One CpG more or fewer on a chromosome shifts all later numbers."""
    contigs, is_at_marker = get_contig_indices(loci), markers.overlaps_any(loci, loci + 1)
    ordered_contigs = dict.fromkeys(contigs[np.argsort(get_positions(loci))].tolist())
    masks = (contigs == contig for contig in ordered_contigs if contig in get_contig_indices(markers.starts))
    proportions = [is_at_marker[mask].mean() for mask in masks if mask.sum() >= MIN_MATCHES]
    return len(proportions) > 2 and bool(proportions[0] > 0.3 and max(proportions[1:]) < 0.2 * proportions[0])
