"""Find the sites at which a C>T variant, and not conversion, has replaced a cytosine.

Conversion changes only the strand that a read comes from, so reads of the opposite strand show the genotype.
"""

from collections.abc import Iterable
from math import lgamma

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64
from methcensus.core.statistics import adjust_p_values

MIN_MOLECULES, MIN_PROPORTION = 2, 0.2  # of the molecules of one strand at a site; a heterozygote has half
FALSE_DISCOVERY_RATE = 0.01


def find_variant_sites(variant_calls: I64, strand_counts: Iterable[Counts], call_count: int) -> I64:
    """The sorted loci of the sites. `strand_counts` are parts from `count_calls`, read only if there is a candidate."""
    keys, evidence = np.unique(variant_calls >> 1, return_counts=True)
    error_rate = (np.count_nonzero(evidence == 1) + 1) / (call_count + 1)
    keys, evidence = keys[evidence >= MIN_MOLECULES], evidence[evidence >= MIN_MOLECULES]
    if not len(keys):
        return keys
    depths, test_count = np.zeros(len(keys), np.int64), 0
    for part in strand_counts:
        start, stop = np.searchsorted(keys, [part.loci[0], part.loci[-1] + 1])
        rows = np.searchsorted(part.loci, keys[start:stop])
        depths[start:stop] += part.total[rows] * (part.loci[rows] == keys[start:stop])
        test_count += len(part)
    # The probability of k errors or more among n molecules is at most C(n, k) × error_rate ** k.
    log_factorials = np.vectorize(lgamma)(np.array([depths, evidence, depths - evidence]) + 1)
    log_p = np.array([1, -1, -1]) @ log_factorials + evidence * np.log(error_rate)
    q_values = adjust_p_values(np.exp(np.minimum(log_p, 0)), test_count)
    return np.unique(keys[(q_values <= FALSE_DISCOVERY_RATE) & (evidence >= MIN_PROPORTION * depths)] >> 1)
