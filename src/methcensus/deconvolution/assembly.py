"""Which assembly a sample's sites are on, from known CpGs on each."""

from collections.abc import Mapping

import numpy as np

from methcensus.core.dtypes import I64

# On the right assembly, sites coincide with known CpGs far more often than they do a few bases away.
PEAK_OFFSETS = (-1, 0, 1)  # allows for calls at the G, and for positions that count from 0 or 1
BASELINE_OFFSETS = (-11, -8, -5, 5, 8, 11)
MIN_ENRICHMENT, MIN_EXCESS_MATCHES = 3, 10


def choose_assembly(sites: I64, known_sites: Mapping[str, I64]) -> str | None:
    """All loci are indexed by the same contigs, and `sites` is not empty.

    None if no assembly's CpGs are enriched among `sites`.
    """
    sites, margin = np.sort(sites), max(BASELINE_OFFSETS)
    excess_counts = {}
    for assembly, loci in known_sites.items():
        loci = np.sort(loci[(loci >= max(sites[0] - margin, 0)) & (loci <= sites[-1] + margin)])
        peak = max(_count_members(loci + offset, sites) for offset in PEAK_OFFSETS)
        baseline = np.mean([_count_members(loci + offset, sites) for offset in BASELINE_OFFSETS])
        if peak >= MIN_ENRICHMENT * baseline + MIN_EXCESS_MATCHES:
            excess_counts[assembly] = peak - baseline
    return max(excess_counts, key=excess_counts.__getitem__, default=None)


def _count_members(values: I64, ordered: I64) -> int:
    return int(np.count_nonzero(ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values))
