"""SeSAMe's recipe CDPB (Zhou et al. 2018): channel inference, dye bias, pOOBAH, and background by noob."""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.preprocessing.histogram import IDENTITY_MAP, MISSING, Histogram, count_intensities
from methcensus.preprocessing.intensities import (
    MIN_BACKGROUND_COUNT,
    RAW_MAPS,
    Channel,
    ChannelMaps,
    Intensities,
    RecipeResult,
    compute_betas,
)
from methcensus.preprocessing.noob import fit_noob

# All of these are sesame's.
CHANNEL_QUANTILE = 0.95
MAX_DISTORTION, BRIGHTEST_COUNT = 10, 20
MAX_BACKGROUND_IQRS = 10


def run_sesame(intensities: Intensities) -> RecipeResult:
    intensities, skipped_steps = infer_channels(intensities), []
    is_distorted = not compute_distortion(intensities) <= MAX_DISTORTION  # true for NaN
    maps = RAW_MAPS if is_distorted else fit_dye_maps(intensities)
    p_values = intensities.compute_p_values(maps)
    if is_distorted:
        p_values[np.flatnonzero(intensities.green.is_in_band)] = np.nan
        skipped_steps.append("its colours are too unequal to correct dye bias, so green type I probes are masked")
    if corrected_maps := subtract_background(intensities, maps):
        maps = corrected_maps
    else:
        skipped_steps.append(f"background is not corrected, since it has under {MIN_BACKGROUND_COUNT} such values")
    return RecipeResult(compute_betas(*intensities.compute_signals(maps)), p_values, tuple(skipped_steps))


def infer_channels(intensities: Intensities) -> Intensities:
    """Each type I probe takes the colour of its strongest signal, unless that is within the background."""
    green, red = (channel.type_i.max(axis=0) for channel in intensities.channels)
    is_complete = green != MISSING
    is_red = np.where(is_complete, red > green, intensities.red.is_in_band)
    candidates = intensities.replace_colours(is_red)
    background = count_intensities(IDENTITY_MAP, candidates.green.out_of_band, candidates.red.out_of_band)
    if not background.total:
        return intensities
    is_bright = np.maximum(red, green) >= background.compute_quantile(CHANNEL_QUANTILE)
    return intensities.replace_colours(np.where(is_bright, is_red, intensities.red.is_in_band))


def compute_distortion(intensities: Intensities) -> float:
    """The red/green ratio of the brightest type I probes, divided by that of all. NaN if it is undefined."""
    ratios = []
    for channel in intensities.channels:
        totals = IDENTITY_MAP.take(channel.in_band).sum(axis=0)
        totals = np.sort(totals[~np.isnan(totals)])
        if not len(totals) or not (median := np.median(totals)):
            return np.nan
        ratios.append(np.median(totals[-BRIGHTEST_COUNT:]) / median)
    return float(ratios[1] / ratios[0])


def fit_dye_maps(intensities: Intensities) -> ChannelMaps:
    green, red = (count_intensities(IDENTITY_MAP, channel.in_band) for channel in intensities.channels)
    return ChannelMaps(_fit_dye_map(green, red), _fit_dye_map(red, green))


def _fit_dye_map(pool: Histogram, other_pool: Histogram) -> Floats:
    """Moves each intensity half way to the other colour's intensity of the same quantile."""
    mean_ranks = pool.cumulative_counts - (pool.counts + 1) / 2
    targets = (pool.values + other_pool.compute_quantiles(mean_ranks / (pool.total - 1))) / 2
    lowest, highest = int(pool.values[0]), int(pool.values[-1])
    intensity_map = IDENTITY_MAP + (targets[-1] - highest)
    intensity_map[: highest + 1] = np.interp(IDENTITY_MAP[: highest + 1], pool.values, targets)
    intensity_map[:lowest] = np.linspace(0, targets[0], lowest, endpoint=False)
    return intensity_map


def subtract_background(intensities: Intensities, maps: ChannelMaps) -> ChannelMaps | None:
    """`maps` followed by noob. None if either colour has too little background."""

    def correct_channel(channel: Channel, intensity_map: Floats) -> Floats | None:
        pool = count_intensities(intensity_map, channel.out_of_band, intensities.get_controls(channel, "NEGATIVE"))
        if pool.counts[pool.values > 0].sum() < MIN_BACKGROUND_COUNT:
            return None
        pool = Histogram(_replace_zeros(pool.values), pool.counts)
        low, median, high = pool.compute_quantiles(np.array([0.25, 0.5, 0.75]))
        is_background = (pool.values < median + MAX_BACKGROUND_IQRS * (high - low)) | (low == high)
        foreground = count_intensities(_replace_zeros(intensity_map), channel.in_band, channel.type_ii)
        return fit_noob(Histogram(pool.values, pool.counts * is_background), foreground).estimate_signal(intensity_map)

    green, red = map(correct_channel, intensities.channels, maps, strict=True)
    return None if green is None or red is None else ChannelMaps(green, red)


def _replace_zeros(values: Floats) -> Floats:
    return np.where(values == 0, 1, values)
