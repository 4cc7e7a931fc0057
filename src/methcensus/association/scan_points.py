"""The points of a scan's QQ, volcano and Manhattan plots, thinned where they would overlap."""

import re

import numpy as np
import pandas as pd

from methcensus.core.dtypes import Floats, Ints

TOP_COUNT = 1000  # the strongest tests are all retained
GRID_SHAPE = 400, 120  # cells across and up a plot; one point of each is retained
MIN_P = 1e-300


def convert_to_scores(p: Floats) -> Floats:
    return -np.log10(np.maximum(p, MIN_P))


def compute_genome_offsets(contigs: pd.Series[str], starts: pd.Series[float]) -> pd.Series[float]:
    """Where each contig begins on an axis that has them all in natural order."""

    def get_sort_key(name: str) -> tuple[bool, int, bool, str]:
        number = re.fullmatch(r"(?i)(?:chr)?(\d{1,9})", name)
        return not number, int(number[1]) if number else 0, not re.fullmatch(r"(?i)(chr)?[xyzw]", name), name

    lengths = starts.groupby(contigs).max() + 1
    lengths = lengths[sorted(lengths.index, key=get_sort_key)]
    return lengths.cumsum() - lengths


def select_points(tests: pd.DataFrame, unadjusted_p: Floats | None) -> pd.DataFrame:
    """`tests` has one term's `effect`, `p_value`, `chrom` and `start`. The result is sorted by p-value.

    It gains `expected_p` and `unadjusted_p`: the uniform quantile, and the unadjusted scan's p-value, of the same rank.
    """
    tests = tests[tests["p_value"].notna()].sort_values("p_value", kind="stable")
    expected, unadjusted = (np.arange(len(tests)) + 0.5) / max(len(tests), 1), np.full(len(tests), np.nan)
    if unadjusted_p is not None and len(values := np.sort(unadjusted_p[~np.isnan(unadjusted_p)])):
        unadjusted = values[(expected * len(values)).astype(int)]
    offsets = compute_genome_offsets(tests["chrom"], tests["start"])
    genome_positions = (tests["chrom"].map(offsets) + tests["start"]).to_numpy(float)
    scores, expected_scores = convert_to_scores(tests["p_value"].to_numpy()), convert_to_scores(expected)
    planes = [(x, scores) for x in (expected_scores, tests["effect"].to_numpy(), genome_positions)]
    selected = [_thin_points(x, y) for x, y in (*planes, (expected_scores, convert_to_scores(unadjusted)))]
    rows = np.unique(np.concatenate([np.arange(min(TOP_COUNT, len(tests))), *selected]))
    return tests.iloc[rows].assign(expected_p=expected[rows], unadjusted_p=unadjusted[rows])


def _thin_points(x: Floats, y: Floats) -> Ints:
    if not len(rows := np.flatnonzero(np.isfinite(x + y))):
        return rows
    column, row = (
        ((values - values.min()) / (np.ptp(values) or 1) * (size - 1)).astype(int)
        for values, size in zip((x[rows], y[rows]), GRID_SHAPE, strict=True)
    )
    return rows[np.unique(column * GRID_SHAPE[1] + row, return_index=True)[1]]
