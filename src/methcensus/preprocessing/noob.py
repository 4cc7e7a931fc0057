"""Noob (Triche et al. 2013): an intensity is a normal background plus an exponential signal."""

from math import erfc
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.preprocessing.histogram import IDENTITY_MAP, MISSING, Histogram, count_intensities
from methcensus.preprocessing.intensities import ChannelMaps, Intensities

MAD_TO_SD = 1.4826
HUBER_CUTOFF, HUBER_TOLERANCE = 1.5, 1e-6  # in units of the scale, as in R's MASS::huber
MIN_SIGNAL_MEAN, OFFSET = 10, 15  # as in minfi and sesame
MAX_TAIL_Z = 9  # above it, φ(z)/Φ(z) is less than the rounding error of z
MIN_DIRECT_Z, FRACTION_DEPTH = -20, 10  # below it, a continued fraction of this depth is exact to rounding
GREEN_NORMALISATION = ("NORM_C", "NORM_G", "NORMALIZATION-GREEN")
RED_NORMALISATION = ("NORM_A", "NORM_T", "NORMALIZATION-RED")


class NoobModel(NamedTuple):
    background_mean: float
    background_sd: float
    signal_mean: float

    def estimate_signal(self, values: Floats) -> Floats:
        """The expected signal given each intensity, plus OFFSET."""
        z = (values - self.background_mean - self.background_sd**2 / self.signal_mean) / self.background_sd
        return self.background_sd * _compute_truncated_means(z) + OFFSET


def _compute_truncated_means(z: Floats) -> Floats:
    """z + φ(z)/Φ(z), the mean of N(z, 1) above 0. Importing SciPy's erfcx would take longer than three arrays do."""
    means, is_far = z.copy(), z < MIN_DIRECT_Z
    is_near = ~is_far & (z < MAX_TAIL_Z)
    tails = np.array(list(map(erfc, (-z[is_near] / np.sqrt(2)).tolist())))
    means[is_near] += np.sqrt(2 / np.pi) * np.exp(-(z[is_near] ** 2) / 2) / tails
    fraction = np.zeros(np.count_nonzero(is_far))
    for term in range(FRACTION_DEPTH, 0, -1):  # Laplace's, since Φ underflows and the two terms cancel
        fraction = term / (fraction - z[is_far])
    means[is_far] = fraction
    return means


def estimate_huber(pool: Histogram) -> tuple[float, float]:
    """Huber's location, and the scale from the median absolute deviation."""
    if not pool.total:
        raise InputError("it has no type I probes of one colour, from which noob estimates the background.")
    location = pool.compute_quantile(0.5)
    scale = MAD_TO_SD * Histogram(np.abs(pool.values - location), pool.counts).compute_quantile(0.5)
    if not scale:
        raise InputError(f"most intensities of one colour are {location:g}, so the scan failed.")
    weights = pool.counts / pool.total
    while True:
        updated = float(pool.values.clip(location - HUBER_CUTOFF * scale, location + HUBER_CUTOFF * scale) @ weights)
        if abs(updated - location) < HUBER_TOLERANCE * scale:
            return location, scale
        location = updated


def fit_noob(background: Histogram, foreground: Histogram) -> NoobModel:
    mean, sd = estimate_huber(background)
    return NoobModel(mean, sd, max(estimate_huber(foreground)[0] - mean, MIN_SIGNAL_MEAN))


def run_minfi_noob(intensities: Intensities) -> tuple[Floats, tuple[str, ...]]:
    """minfi's single-sample noob. Returns the betas, and why any step was skipped.

    SNP and control rows take no part in the fit, but are corrected like the others.
    """
    manifest, positive_map = intensities.manifest, np.maximum(IDENTITY_MAP, 1)
    is_fitted_i, is_fitted_ii = np.split(~manifest.is_snp & ~manifest.is_control, [manifest.type_i_count])
    is_fitted_i = is_fitted_i & (intensities.green.type_i != MISSING).all(axis=0)
    maps, control_means = [], []
    for channel, control_types in zip(intensities.channels, (GREEN_NORMALISATION, RED_NORMALISATION), strict=True):
        out_of_band, in_band = (
            channel.type_i.compress(is_fitted_i & is_selected, axis=1)
            for is_selected in (~channel.is_in_band, channel.is_in_band)
        )
        foreground = count_intensities(positive_map, in_band, channel.type_ii[is_fitted_ii])
        model = fit_noob(count_intensities(IDENTITY_MAP, out_of_band), foreground)
        maps.append(model.estimate_signal(positive_map))
        if len(controls := intensities.get_controls(channel, *control_types)):
            control_means.append(model.estimate_signal(controls.astype(float)).mean())
    has_controls = len(control_means) == 2
    red_factor = control_means[0] / control_means[1] if has_controls else 1
    methylated, unmethylated = intensities.compute_signals(ChannelMaps(maps[0], maps[1] * red_factor))
    skipped = "dye bias is not corrected, since it has no normalisation controls (--recipe sesame needs none)"
    return methylated / (methylated + unmethylated), () if has_controls else (skipped,)
