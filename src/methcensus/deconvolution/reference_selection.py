"""Which of several references suits a set of samples.

Each sample y is fitted to each reference X as y ≈ a + Xb with b ≥ 0, by least squares. The three scores are
unchanged by y → c + dy for d > 0, and are adjusted for the number of fitted parameters and for sampling error:

    explained = 1 − residual variance / variance of y
    misfit    = residual standard deviation / Σb, which is on the scale of the reference's levels
    gain      = 1 − residual variance / that of a fit to the reference's background types alone

A high `gain` shows that the tissue's own cell types are present. Without it, blood would be taken for any tissue
whose reference has immune cells. scripts/fit_selection_thresholds.py fits the values of `Thresholds`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from methcensus.core.catalogue import ADULT_BLOOD, ANY_TISSUE
from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.core.parallel import split_range
from methcensus.deconvolution.solvers import solve_nonnegative

MIN_MARKER_COUNT = 30  # in excess of the number of cell types; with fewer, shuffled levels can fit
PREFERRED_OVERLAP = 0.5  # below it, the status of every fit is doubtful
HALF_WEIGHT_MOLECULES = 10  # the depth at which sampling error about equals the error of a reference's level
BLOCK_SAMPLES = 256
RIDGE = 1e-9  # relative; makes collinear cell types solvable


class Thresholds(NamedTuple):
    min_explained: float = 0.15
    max_misfit: float = 0.13
    min_gain: float = 0.07
    misfit_ratio: float = 1.58  # two references of a sample's own tissue rarely differ by more


THRESHOLDS = Thresholds()


class Scores(NamedTuple):
    """A value for each sample. The last three are NaN where too few markers have a level."""

    marker_counts: Floats
    overlap: Floats
    explained: Floats
    misfit: Floats
    gain: Floats

    def compute_medians(self, samples: Ints) -> Scores:
        """As the scores of one sample, over those of `samples` that were scored, if any were."""
        scored = samples[~np.isnan(self.misfit[samples])]
        return Scores(*(np.median(values[scored if len(scored) else samples], keepdims=True) for values in self))

    def has_good_fit(self, thresholds: Thresholds = THRESHOLDS) -> Bools:
        return (self.explained >= thresholds.min_explained) & (self.misfit <= thresholds.max_misfit)


@dataclass(frozen=True)
class Candidate:
    name: str
    tissue: str  # candidates of one tissue are alternatives
    scores: Scores


@dataclass(frozen=True)
class Selection:
    ranking: list[Candidate]  # best first, with the median scores of the samples of the selected tissue
    suited_count: int  # of the samples that the first suits; 0 if no candidate is selected
    sample_count: int  # of the samples that could be scored
    outliers: dict[int, Candidate]  # by sample index, the candidate of another tissue that suits it


def score_reference(
    reference: Floats, is_background: Bools, levels: Floats, molecules: Floats | None, min_overlap: Floats | float
) -> Scores:
    """`reference` is markers × cell types. `levels` and `molecules` (infinite for arrays) are samples × markers."""
    is_complete = ~np.isnan(reference).any(axis=1)
    reference, levels = reference[is_complete], levels[:, is_complete]
    molecules = np.full(levels.shape, np.inf) if molecules is None else molecules[:, is_complete]
    counts = np.count_nonzero(~np.isnan(levels), axis=1).astype(float)
    overlap = counts / max(len(reference), 1)
    is_scored = (counts >= MIN_MARKER_COUNT + reference.shape[1]) & (overlap >= min_overlap)
    is_scored &= np.fmax.reduce(levels, axis=1, initial=-np.inf) > np.fmin.reduce(levels, axis=1, initial=np.inf)
    scores, indices = np.full((3, len(levels)), np.nan), np.flatnonzero(is_scored)
    for block in split_range(len(indices), BLOCK_SAMPLES):
        rows = indices[block]
        scores[:, rows] = _score_block(reference, is_background, levels[rows], molecules[rows])
    return Scores(counts, overlap, *scores)


def _score_block(reference: Floats, is_background: Bools, levels: Floats, molecules: Floats) -> list[Floats]:
    is_present = ~np.isnan(levels)
    counts, molecules = is_present.sum(axis=1), np.maximum(molecules, 1)
    weights = is_present / (1 + HALF_WEIGHT_MOLECULES / molecules)
    weights /= weights.sum(axis=1, keepdims=True)
    mean_levels = np.vecdot(weights, np.nan_to_num(levels))[:, None]
    centred, means = np.nan_to_num(levels - mean_levels), weights @ reference
    gram = np.array([(reference.T * row) @ reference for row in weights]) - means[:, :, None] * means[:, None, :]
    gram += RIDGE * (1 + np.trace(gram, axis1=1, axis2=2))[:, None, None] * np.eye(reference.shape[1])
    moments = (weights * centred) @ reference

    def fit_types(is_included: Bools) -> tuple[Floats, Floats, Floats]:
        """The fitted levels, the squared residuals adjusted for the degrees of freedom, and the sum of slopes."""
        slopes = np.zeros(moments.shape)
        if is_included.any():
            slopes[:, is_included] = solve_nonnegative(gram[:, is_included][:, :, is_included], moments[:, is_included])
        fitted = slopes @ reference.T - np.vecdot(slopes, means)[:, None]
        adjustment = counts / (counts - 1 - np.count_nonzero(slopes, axis=1))
        return fitted + mean_levels, (centred - fitted) ** 2 * adjustment[:, None], slopes.sum(axis=1)

    fitted, squares, slope = fit_types(np.ones_like(is_background))
    sampling_variances = (fitted * (1 - fitted)).clip(0) / molecules
    sampling_variance, excess = np.vecdot(weights, sampling_variances), squares - sampling_variances
    # One standard error is added, so that few markers or few reads cannot fit best by chance.
    standard_error = np.sqrt(np.vecdot(weights**2, (excess - np.vecdot(weights, excess)[:, None]) ** 2))
    variance = np.vecdot(weights, squares)
    residual = np.maximum(variance - sampling_variance, 0) + standard_error
    explained, gain = (
        (reduction := np.maximum(np.vecdot(weights, fit_types(is_included)[1]) - variance, 0))
        / np.maximum(reduction + residual, 1e-300)
        for is_included in (np.zeros_like(is_background), is_background)
    )
    return [explained, np.sqrt(residual) / np.maximum(slope, np.sqrt(residual) + 1e-300), gain]


def is_suitable(candidate: Candidate, thresholds: Thresholds = THRESHOLDS) -> Bools:
    """Adult blood has no cell types of its own to show, and an atlas applies to any tissue."""
    is_general = candidate.tissue in (ADULT_BLOOD, ANY_TISSUE)
    return candidate.scores.has_good_fit(thresholds) & (is_general | (candidate.scores.gain >= thresholds.min_gain))


def _choose_for_samples(candidates: Sequence[Candidate]) -> Ints:
    """For each sample, the index of a candidate of its tissue, or -1."""
    misfits = np.array([np.where(is_suitable(each), each.scores.misfit, np.inf) for each in candidates])
    is_blood = np.array([each.tissue == ADULT_BLOOD for each in candidates])[:, None]
    has_gain = np.array([each.scores.gain >= THRESHOLDS.min_gain for each in candidates])
    # A tissue whose own cell types are present takes precedence over blood, unless it fits clearly worse.
    costs = misfits * np.where(is_blood, THRESHOLDS.misfit_ratio, 1) + (~is_blood & ~has_gain)  # a misfit is below 1
    return np.where(np.isfinite(costs).any(axis=0), costs.argmin(axis=0), -1)


def select_reference(candidates: Sequence[Candidate]) -> Selection:
    """The samples' most common tissue is selected, and then its best candidate. Half the samples must have a tissue."""
    choices = _choose_for_samples(candidates)
    scored = np.flatnonzero(np.any([~np.isnan(each.scores.misfit) for each in candidates], axis=0))
    tissues = np.array([*(each.tissue for each in candidates), ""])[choices]
    votes = Counter(sorted(filter(None, tissues.tolist())))
    tissue = votes.most_common(1)[0][0] if votes and 2 * votes.total() >= len(scored) else None
    samples = np.flatnonzero(tissues == tissue) if tissue else scored if len(scored) else np.arange(len(choices))

    def get_sort_key(candidate: Candidate) -> tuple[Any, ...]:
        medians = candidate.scores.compute_medians(samples)
        if not tissue:
            return (-np.nan_to_num(medians.explained[0], nan=-1), -medians.marker_counts[0])
        is_unsuited = 2 * is_suitable(candidate)[samples].sum() <= len(samples)
        misfit = np.nan_to_num(medians.misfit[0], nan=np.inf)
        return is_unsuited, candidate.tissue != tissue, medians.overlap[0] < PREFERRED_OVERLAP, misfit

    ranking = sorted(candidates, key=get_sort_key)
    best, outliers = ranking[0], {}
    is_suited = is_suitable(best) & bool(tissue)
    for sample in np.flatnonzero((choices >= 0) & (tissues != best.tissue) & bool(tissue)).tolist():
        other = candidates[choices[sample]]
        if not is_suited[sample] or best.scores.misfit[sample] > THRESHOLDS.misfit_ratio * other.scores.misfit[sample]:
            outliers[sample], is_suited[sample] = other, False
    ranking = [Candidate(each.name, each.tissue, each.scores.compute_medians(samples)) for each in ranking]
    return Selection(ranking, int(is_suited.sum()), len(scored), outliers)
