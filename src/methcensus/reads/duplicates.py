"""Recognise RRBS and amplicon libraries, in which reads at one position are separate molecules and not duplicates."""

import numpy as np

from methcensus.core.dtypes import I64x2, find_run_starts
from methcensus.reads import observations as ob
from methcensus.reads.call_sample import CallSample
from methcensus.reads.fragment_ends import READ1_3, READ2_3

RRBS, AMPLICON = "rrbs", "amplicon"
# MspI and TaqI cut at a CpG. Elsewhere, the ends of cell-free DNA have up to twice the density of CpGs.
MIN_END_ENRICHMENT, MIN_END_CALLS = 4, 30
END_CYCLES, INNER_CYCLES = slice(0, 2), slice(4, 24)
MAX_REPEATED_PROPORTION = 0.1  # of the unmarked calls; marking by UMI leaves many reads at one position
MIN_DISCORDANCE = 0.03  # between two reads at one position; that of PCR copies is sequencing error, under 0.01
MIN_DISCORDANT_CALLS = 10
MIN_STACK_RATIO = 20  # of the reads at one position, to the median; PCR amplifies a library's molecules more evenly


def is_rrbs(cycle_counts: I64x2) -> bool:
    """`cycle_counts` is `ReadCounters.m_bias`."""
    calls = cycle_counts.sum(axis=1)
    end_density, inner_density = calls[END_CYCLES].mean(), calls[INNER_CYCLES].mean()
    return bool(calls[END_CYCLES].sum() >= MIN_END_CALLS and end_density >= MIN_END_ENRICHMENT * inner_density)


def classify_marked_library(sample: CallSample, cycle_counts: I64x2) -> str | None:
    """RRBS or AMPLICON if its duplicates were marked by position alone. `sample` includes the marked reads."""
    is_marked = sample.flags & ob.IS_DUPLICATE != 0
    if not is_marked.any():
        return None
    # A family has the calls at one site by the reads of one position. Trimming gives their 3' ends no meaning.
    positions = sample.distances & ~(0xFF << 8 * READ1_3 | 0xFF << 8 * READ2_3)
    order = np.lexsort([positions, sample.sites])
    site_starts = find_run_starts(sample.sites[order])
    family_starts = np.union1d(site_starts, find_run_starts(positions[order]))
    sizes = np.diff(family_starts, append=len(order))
    methylated, unmarked = (
        np.add.reduceat(column[order].astype(int), family_starts) for column in (sample.states, ~is_marked)
    )
    if np.maximum(unmarked - 1, 0).sum() > MAX_REPEATED_PROPORTION * unmarked.sum():
        return None
    if is_rrbs(cycle_counts):
        return RRBS
    # An amplicon has more reads at one position than positions that cover a site. A deep capture panel has fewer.
    family_counts = np.diff(np.searchsorted(family_starts, site_starts), append=len(sizes))
    has_fixed_ends = np.average(sizes > np.repeat(family_counts, family_counts), weights=sizes) >= 0.5
    discordant_count = (2 * methylated * (sizes - methylated) / np.maximum(sizes - 1, 1)).sum()
    is_discordant = discordant_count >= max(MIN_DISCORDANCE * sizes[sizes > 1].sum(), MIN_DISCORDANT_CALLS)
    # The reads of an amplicon with one state agree as copies do, but they are stacked far above its stray reads.
    is_stacked = np.average(sizes >= MIN_STACK_RATIO * np.median(sizes), weights=sizes) >= 0.5
    return AMPLICON if has_fixed_ends and (is_discordant or is_stacked) else None
