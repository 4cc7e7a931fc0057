"""A brute-force reference implementation of EpiSort's rule for uniform DMRs. Counts are types × sites."""

from itertools import combinations

import numpy as np

# For each step: minimum sites, maximum uniformity and minimum difference.
THRESHOLDS = [(n, 0.01 + 0.04 * step / 9, 0.95 - 0.05 * step) for step, n in enumerate([5, 5, 5, 4, 4, 3, 3, 3, 2, 2])]


def enumerate_windows(positions, methylated, total):
    """Yield each window's start, end, site count, uniformity, and the difference of each pair that it separates."""
    all_levels = np.where(total >= 5, methylated / np.maximum(total, 1), np.nan)
    for size in (2, 3, 4, 5):
        for index in range(len(positions) - size + 1):
            levels, start, last = all_levels[:, index : index + size], positions[index], positions[index + size - 1]
            present = {t: row for t, row in enumerate(levels) if not np.isnan(row).any()}
            if last - start < 100 and np.isnan(levels).sum(axis=0).max() <= 2 and present:
                uniformity = np.mean([min(np.mean(row**2), np.mean((1 - row) ** 2)) for row in present.values()])
                pairs = combinations(present, 2)
                gaps = {(a, b): max(min(levels[a] - levels[b]), min(levels[b] - levels[a])) for a, b in pairs}
                if gaps := {pair: round(gap, 4) for pair, gap in gaps.items() if round(gap, 4) >= 0.5}:
                    yield start, last + 2, size, round(uniformity, 6), gaps


def select_by_brute_force(positions, methylated, total, per_pair):
    windows = list(enumerate_windows(positions, methylated, total))

    def passes_step(window, pair, step):
        sites, uniformity, difference = THRESHOLDS[step]
        return window[2] >= sites and window[3] <= uniformity + 5e-7 and window[4].get(pair, 0) >= difference - 1e-9

    selected = []
    pairs = sorted(combinations(range(len(total)), 2), key=lambda pair: sum(passes_step(w, pair, 9) for w in windows))
    for step in range(10):
        for pair in pairs:
            passing = [window for window in windows if passes_step(window, pair, step)]
            for window in sorted(passing, key=lambda w: (-w[4][pair], w[3], w[0], -w[2])):
                is_disjoint = all(window[1] <= other[0] or other[1] <= window[0] for other in selected)
                if is_disjoint and sum(passes_step(other, pair, step) for other in selected) < per_pair:
                    selected.append(window)
    return sorted(window[:2] for window in selected)
