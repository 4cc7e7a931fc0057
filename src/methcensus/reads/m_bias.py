"""Find the positions in reads and fragments at which methylation is biased, as it is after end repair.

Each call is compared with the other calls at its site, so that a position's own sites, as in an amplicon, are not
taken for bias. The positions that differ most are masked, and the search repeats on the remaining calls.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64, Bools, Floats, Ints, find_run_starts
from methcensus.reads.call_sample import CallSample
from methcensus.reads.fragment_ends import END_NAMES, FAR, FRAGMENT_3, FRAGMENT_5, READ1_5, READ2_5, unpack_distances

MIN_Z = 6.0  # of a bias. About 50,000 ranges of positions are searched, and neighbouring sites are correlated
MIN_EFFECT = 0.002  # of one range of positions on the sample's level
MIN_TOTAL_EFFECT = 0.0075  # of the ranges that reach MIN_Z. Below it, nothing is masked, as with other callers
# A bias that fades with distance is followed with lower thresholds, from the end of what is already masked.
MIN_EXTENSION_Z, MIN_EXTENSION_EFFECT = 2.5, 0.0015
EXTENSION_MARGIN = 20  # an extension may double the masked range, and add this many bases
MIN_SCREEN_Z = 3.0  # without comparison by site, which needs a sort
MAX_RANGE_PROPORTION, MIN_RETAINED_PROPORTION = 0.5, 0.25  # of the calls
PREFERENCE = 1.2  # of a range that starts at an end, and again if that is the fragment's 3' end
MIN_CENTRED_SITES = 20
MAX_ROUNDS = 20
CYCLE_ENDS = (READ1_5, READ2_5)  # a run of failed cycles may be anywhere in a read
type BiasedRange = tuple[int, int, int, float, float]  # the end, the start and stop of its distances, z and the effect


@dataclass(frozen=True)
class MBias:
    mask: Bools  # ends × distances
    effect: float = 0.0  # on the level of the sample of calls
    remaining_effect: float = 0.0  # of a range that was not masked, since too few calls would have been left

    @staticmethod
    def make_empty() -> MBias:
        return MBias(np.zeros((len(END_NAMES), FAR + 1), bool))

    def find_masked(self, distances: I64) -> Bools:
        rows = zip(self.mask, unpack_distances(distances), strict=True)
        return np.logical_or.reduce(
            [np.zeros(len(distances), bool), *(row[column] for row, column in rows if row.any())]
        )

    def list_ranges(self) -> list[dict[str, Any]]:
        """Bases count from 1 at each end."""
        edges = (np.flatnonzero(np.diff(row, prepend=False)).reshape(-1, 2).tolist() for row in self.mask)
        return [
            {"end": name, "first": start + 1, "last": stop}
            for name, ranges in zip(END_NAMES, edges, strict=True)
            for start, stop in ranges
        ]


class _Comparison:
    """Calls as residuals from the level of their stratum, which is their site or else the pool, stratum 0."""

    def __init__(self, sample: CallSample, is_pooling: bool) -> None:
        """`sample` is sorted by site."""
        self._states, self.distances = sample.states, unpack_distances(sample.distances)
        starts = find_run_starts(sample.sites >> 1)
        depths = np.diff(starts, append=sample.call_count)
        # The calls of one fragment, or of one strand of an amplicon, are at the same distance from its end.
        lowest, highest = (bound.reduceat(self.distances[FRAGMENT_5], starts) for bound in (np.minimum, np.maximum))
        self._is_matched = (lowest < highest) | (not is_pooling)
        self._sites = np.repeat(np.arange(len(starts)), depths)
        self._strata = np.repeat(np.arange(1, len(starts) + 1) * self._is_matched, depths)
        self._sizes = np.maximum(np.bincount(self._strata), 1)
        self._residuals = self._subtract_means(self._states)

    def _subtract_means(self, values: Ints | Bools) -> Floats:
        return values - (np.bincount(self._strata, values) / self._sizes)[self._strata]

    def _find_inside(self, end: int, start: int, stop: int) -> Bools:
        return (self.distances[end] >= start) & (self.distances[end] < stop)

    def measure_deviation(self, end: int, start: int, stop: int) -> float:
        """Of the range's level from the overall level, whatever the sites, times the root of its number of calls."""
        inside = self._states[self._find_inside(end, start, stop)]
        return abs(inside.sum() - len(inside) * self._states.mean()) / np.sqrt(len(inside) + 1)

    def search_range(self, end: int, start: int | None, max_stop: int = FAR) -> tuple[float, int, int]:
        """The largest approximate z of a range that begins at `start`, or anywhere. Also its start and stop."""
        sums, squares, counts = (
            np.append(0, np.bincount(self.distances[end], weights, FAR + 1)[:max_stop].cumsum())
            for weights in (self._residuals, np.square(self._residuals), None)
        )
        starts = np.arange(FAR) if start is None else np.array([start])
        sums, squares, counts = (values - values[starts, None] for values in (sums, squares, counts))
        proportions = counts / len(self._residuals)
        is_valid = (counts > 0) & (proportions <= MAX_RANGE_PROPORTION)
        z = np.where(is_valid, np.abs(sums) / np.sqrt(np.abs(squares * (1 - proportions)) + 1), 0)
        row, stop = np.unravel_index(z.argmax(), z.shape)
        return float(z[row, stop]), int(starts[row]), int(stop)

    def test_range(self, end: int, start: int, stop: int) -> tuple[float, float]:
        """Its z, with sites as the independent units, and its effect on the level. Both have the sign of the bias."""
        is_inside = self._find_inside(end, start, stop)
        contrasts = self._subtract_means(is_inside)
        products = contrasts * self._residuals
        scores, weights = np.bincount(self._sites, products), np.bincount(self._sites, np.square(contrasts))
        if not scores.any():
            return 0.0, 0.0
        bias = scores.sum() / weights.sum()
        # With enough sites, their scatter is measured around the bias, so that a bias in all of them is not noise.
        is_centred = self._is_matched & (weights.sum() ** 2 >= MIN_CENTRED_SITES * (weights @ weights))
        noise = max(np.linalg.norm(scores - is_centred * bias * weights), np.linalg.norm(products))
        return float(scores.sum() / noise), bias * is_inside.mean()


def find_m_bias(sample: CallSample, is_rrbs: bool) -> MBias:
    """Sites that are seen at only one position are pooled, except in RRBS, whose first sites are of their own kind."""
    bias = MBias.make_empty()
    if not sample.call_count or not _screen_positions(sample):
        return bias
    sample = sample.take_rows(np.argsort(sample.sites >> 1, kind="stable"))
    signs: dict[int, float] = {}  # of the bias at each end that is masked
    retained, total_effect, remaining_effect = sample, 0.0, 0.0
    for _ in range(MAX_ROUNDS):
        comparison = _Comparison(retained, is_pooling=not is_rrbs)
        if not (selected := _extend_range(comparison, bias.mask, signs) or _select_range(comparison, bias.mask)):
            break
        end, start, stop, z, effect = selected
        extended = MBias(bias.mask.copy())
        extended.mask[end, start:stop] = True
        is_retained = ~extended.find_masked(retained.distances)
        if is_retained.sum() < MIN_RETAINED_PROPORTION * sample.call_count:
            remaining_effect = effect
            break
        bias, retained, signs[end] = extended, retained.take_rows(is_retained), np.sign(effect)
        total_effect += abs(effect) * (abs(z) >= MIN_Z)
    if total_effect < MIN_TOTAL_EFFECT:
        return MBias.make_empty()
    return MBias(bias.mask, float(sample.states.mean() - retained.states.mean()), remaining_effect)


def _screen_positions(sample: CallSample) -> bool:
    """Whether the level of any range of positions differs enough from the overall level to need the full test."""
    level = sample.states.mean()
    for end, distances in enumerate(unpack_distances(sample.distances)):
        counts = np.bincount(2 * distances.astype(np.intp) + sample.states, minlength=2 * FAR + 2).reshape(-1, 2)
        totals, excess = (np.append(0, (counts[:FAR] @ weights).cumsum()) for weights in ([1, 1], [-level, 1 - level]))
        starts = np.arange(FAR if end in CYCLE_ENDS else 1)[:, None]
        totals, excess = np.abs(totals - totals[starts]), np.abs(excess - excess[starts])
        variances = level * (1 - level) * totals * (1 - totals / sample.call_count)
        if ((excess**2 > MIN_SCREEN_Z**2 * variances) & (excess > MIN_EFFECT * sample.call_count)).any():
            return True
    return False


def _select_range(comparison: _Comparison, mask: Bools) -> BiasedRange | None:
    """The strongest bias.

    Where fragments have fixed ends, too low a level at the 3' end of one strand is equally too high a level at the 5'
    end of the other. The range that also deviates from the overall level is the biased one.
    """
    searches: list[tuple[int, int | None, int]] = [(end, None, 0) for end in CYCLE_ENDS]
    searches += [(end, int(row.argmin()), 1 + (end == FRAGMENT_3)) for end, row in enumerate(mask)]
    strengths = {}
    for end, first_start, rank in searches:
        z, start, stop = comparison.search_range(end, first_start)
        strengths[end, start, stop] = np.sqrt(z * comparison.measure_deviation(end, start, stop)) * PREFERENCE**rank
    end, start, stop = max(strengths, key=strengths.__getitem__)
    z, effect = comparison.test_range(end, start, stop)
    return (end, start, stop, z, effect) if abs(z) >= MIN_Z and abs(effect) >= MIN_EFFECT else None


def _extend_range(comparison: _Comparison, mask: Bools, signs: dict[int, float]) -> BiasedRange | None:
    for end, sign in signs.items():
        if mask[end, 0]:
            start = int(mask[end].argmin())
            stop = comparison.search_range(end, start, min(2 * start + EXTENSION_MARGIN, FAR))[2]
            z, effect = comparison.test_range(end, start, stop)
            if sign * z >= MIN_EXTENSION_Z and sign * effect >= MIN_EXTENSION_EFFECT:
                return end, start, stop, z, effect
    return None
