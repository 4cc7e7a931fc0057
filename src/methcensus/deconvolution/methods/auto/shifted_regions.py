"""The test for foreign DNA in one sample's counts at a reference's invariant regions.

At usual depths no single region shows a shift, so the test is a likelihood ratio over all of them. Foreign DNA moves a
proportion of the regions by one step towards the opposite extreme. Without it, only the donor's own variants do.
"""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.reference import Reference
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.quasi_likelihood import compute_binomial_variances

SHIFTS = np.array([0.1, 0.14, 0.2, 0.28, 0.4, 0.56, 0.8])  # as proportions of the distance to the opposite extreme
PROPORTIONS = np.array([0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32])  # of the regions that foreign DNA shifts
MIN_VARIANT_SHIFT = 0.4  # a variant changes one allele or both
MAX_LOG_RATIO = 300  # keeps the ratio finite
MIN_SIDE_REGIONS = 10  # unmethylated or methylated; fewer do not give that side's baseline


def measure_region_signal(invariants: Reference, reads: MarkerReads, fractions: Floats) -> Floats:
    """As `Fit.signal`: the likeliest shift twice, or zeros if there is none. NaN if the depth is too low to tell."""
    predicted, variances = invariants.levels.values @ fractions, np.zeros(len(reads.total))
    if invariants.depths is not None:
        variances = compute_binomial_variances(invariants.levels.values) / np.fmax(invariants.depths, 1) @ fractions**2
    is_covered, parts = reads.total > 0, []
    for extreme in (0, 1):
        rows = np.flatnonzero(is_covered & (predicted.round() == extreme))
        if len(rows) >= MIN_SIDE_REGIONS:
            distances = np.abs(reads.levels[rows] - extreme), np.abs(predicted[rows] - extreme)
            parts.append(_compute_log_ratios(*distances, reads.molecules[rows], variances[rows]))
    if not parts:
        return np.full(2, np.nan)
    ratios = np.exp(np.minimum(np.hstack(parts), MAX_LOG_RATIO))
    is_variant = SHIFTS >= MIN_VARIANT_SHIFT
    null = 1 + constants.VARIANT_PROPORTION * (ratios[is_variant].mean(axis=0) - 1)
    null += constants.DRIFT_PROPORTION * (ratios[~is_variant].mean(axis=0) - 1)
    statistics = np.log1p(PROPORTIONS[:, None, None] * (ratios / null - 1)).sum(axis=2).max(axis=0)
    if statistics.max() > constants.MIN_REGION_LOG_RATIO:
        return np.full(2, SHIFTS[statistics.argmax()])
    is_deep = np.median(reads.molecules[is_covered]) >= constants.MIN_TESTED_DEPTH
    return np.full(2, 0 if is_deep and len(null) >= constants.MIN_TESTED_REGIONS else np.nan)


def _compute_log_ratios(observed: Floats, predicted: Floats, molecules: Floats, reference_variances: Floats) -> Floats:
    """SHIFTS × regions: the quasi-likelihood of each shift over that of none. Levels are distances from an extreme.

    The baseline is a line in `predicted`, which absorbs conversion errors and any other change of all regions.
    """
    sizes = 1 / (
        1 / molecules + constants.REGION_OVERDISPERSION + reference_variances / compute_binomial_variances(predicted)
    )
    design = np.column_stack([np.ones(len(predicted)), predicted])
    roots = np.sqrt(sizes)
    baseline = np.clip(design @ np.linalg.lstsq(design * roots[:, None], observed * roots)[0], 0.01, 0.99)
    shifted = baseline + SHIFTS[:, None] * (1 - baseline)
    return sizes * (observed * np.log(shifted / baseline) + (1 - observed) * np.log1p(-SHIFTS[:, None]))
