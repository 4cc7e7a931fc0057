"""Fisher's exact test of many 2 × 2 tables."""

import math

import numpy as np

from methcensus.core.dtypes import F64, I64x2
from methcensus.core.jit import kernel


def compute_fisher_p_values(counts: I64x2) -> F64:
    """`counts` is tables × cells, in row-major order.

    Two-sided: the total probability of the tables with the same margins that are at most as likely as the observed one.
    """
    p_values = np.empty(len(counts))
    _fill_p_values(np.ascontiguousarray(counts), p_values)
    return p_values


@kernel
def _fill_p_values(counts: I64x2, p_values: F64) -> None:
    for table in range(len(counts)):
        row_sum, column_sum = counts[table, 2] + counts[table, 3], counts[table, 1] + counts[table, 3]
        difference = counts[table, 0] - counts[table, 3]  # the same in every table with these margins
        log_ratio = 0.0
        for cell in range(4):
            log_ratio -= math.lgamma(counts[table, cell] + 1)
        mode = (row_sum + 1) * (column_sum + 1) // (row_sum + column_sum + difference + 2)
        for count in (mode, row_sum - mode, column_sum - mode, difference + mode):
            log_ratio += math.lgamma(count + 1)
        threshold = math.exp(log_ratio) * (1 + 1e-7)
        total, tail = 1.0, 1.0 * (threshold >= 1)
        for step in (1, -1):
            corner, probability = mode, 1.0
            while probability > 1e-17 * threshold:
                if step == 1:
                    probability *= (row_sum - corner) / (corner + 1) * (column_sum - corner) / (difference + corner + 1)
                else:
                    probability *= corner / (row_sum - corner + 1) * (difference + corner) / (column_sum - corner + 1)
                corner += step
                total += probability
                tail += probability * (probability <= threshold)
        p_values[table] = tail / total
