"""One sample's raw intensities at a manifest's probes, and the steps that all recipes share."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Bools, Floats, Ints
from methcensus.preprocessing.histogram import IDENTITY_MAP, MISSING, Histogram, count_intensities
from methcensus.preprocessing.manifest import NO_ADDRESS, Manifest

MIN_BACKGROUND_COUNT = 100
DEFAULT_BACKGROUND = Histogram(np.arange(1.0, 1001.0), np.ones(1000, np.int64))  # sesame's, where a file has too few


class ChannelMaps(NamedTuple):
    green: Floats = IDENTITY_MAP
    red: Floats = IDENTITY_MAP


RAW_MAPS = ChannelMaps()


class RecipeResult(NamedTuple):
    betas: Floats  # at the manifest's rows, not masked
    p_values: Floats  # of detection; NaN masks a probe at any threshold
    skipped_steps: tuple[str, ...] = ()  # each as a reason for a doubtful status


@dataclass(frozen=True)
class Channel:
    """The intensities of one colour, with MISSING at addresses that the file lacks."""

    type_i: Ints  # (methylated, unmethylated) × type I probes
    type_ii: Ints
    controls: Ints
    is_in_band: Bools  # whether each type I probe has this colour

    @property
    def in_band(self) -> Ints:
        return self.type_i.compress(self.is_in_band, axis=1)

    @property
    def out_of_band(self) -> Ints:
        """Signal in the colour that a probe does not use, which measures background."""
        return self.type_i.compress(~self.is_in_band, axis=1)


@dataclass(frozen=True)
class Intensities:
    manifest: Manifest
    green: Channel
    red: Channel

    @property
    def channels(self) -> tuple[Channel, Channel]:
        return self.green, self.red

    def replace_colours(self, is_red: Bools) -> Intensities:
        return replace(self, green=replace(self.green, is_in_band=~is_red), red=replace(self.red, is_in_band=is_red))

    def get_controls(self, channel: Channel, *control_types: str) -> Ints:
        values = channel.controls[np.isin(self.manifest.control_types, control_types)]
        return values[values != MISSING]

    def compute_signals(self, maps: ChannelMaps = RAW_MAPS) -> tuple[Floats, Floats]:
        """The methylated and unmethylated signal at each row of the manifest."""
        type_i = np.where(self.red.is_in_band, maps.red.take(self.red.type_i), maps.green.take(self.green.type_i))
        methylated = np.concatenate([type_i[0], maps.green.take(self.green.type_ii)])
        return methylated, np.concatenate([type_i[1], maps.red.take(self.red.type_ii)])

    def select_raw_signals(self, is_selected: Bools) -> tuple[Floats, Floats]:
        """As `compute_signals`, at a few rows."""
        rows_i, rows_ii = map(np.flatnonzero, np.split(is_selected, [self.manifest.type_i_count]))
        green, red = (
            Channel(channel.type_i[:, rows_i], channel.type_ii[rows_ii], channel.controls, channel.is_in_band[rows_i])
            for channel in self.channels
        )
        return replace(self, green=green, red=red).compute_signals()

    def compute_p_values(self, maps: ChannelMaps = RAW_MAPS) -> Floats:
        """pOOBAH (Zhou et al. 2018): the proportion of the background that exceeds a probe's strongest signal."""
        type_i, type_ii = [], []
        for channel, intensity_map in zip(self.channels, maps, strict=True):
            background = count_intensities(intensity_map, channel.out_of_band, self.get_controls(channel, "NEGATIVE"))
            background = background if background.total > MIN_BACKGROUND_COUNT else DEFAULT_BACKGROUND
            tails = background.compute_upper_tails(intensity_map)
            type_i.append(np.fmin(*tails.take(channel.type_i)))
            type_ii.append(tails.take(channel.type_ii))
        return np.concatenate([np.fmin(*type_i), np.fmin(*type_ii)])


def compute_betas(methylated: Floats, unmethylated: Floats) -> Floats:
    return np.maximum(methylated, 1) / np.maximum(methylated + unmethylated, 2)


def average_replicates(manifest: Manifest, betas: Floats, is_retained: Bools) -> Floats:
    """For each of `manifest.probes`, the mean of its retained rows, or NaN if it has none."""
    if not manifest.has_replicates:
        values = np.empty(len(manifest.probes) + 1)
        values[manifest.probe_indices] = np.where(is_retained, betas, np.nan)
        return values[:-1]
    is_retained = is_retained & ~np.isnan(betas)
    indices, length = manifest.probe_indices[is_retained], len(manifest.probes)
    with np.errstate(invalid="ignore"):
        means = np.bincount(indices, betas[is_retained], length) / np.bincount(indices, minlength=length)
    return means[:length]


class AddressLookup:
    """The index of each address of a manifest among a file's `addresses`. The files of a cohort usually share one."""

    def __init__(self, manifest: Manifest, addresses: Ints) -> None:
        """`addresses` are ascending."""
        self.manifest, self.addresses = manifest, addresses
        groups = manifest.type_i_addresses.ravel(), manifest.type_ii_addresses, manifest.control_addresses
        requested = np.concatenate(groups)
        order = np.argsort(requested)  # a search for sorted keys stays in cache
        indices = np.empty(len(requested), np.intp)
        indices[order] = np.searchsorted(addresses, requested[order])
        is_present = (addresses.take(indices, mode="clip") == requested) & (requested != NO_ADDRESS)
        self._indices = np.where(is_present, indices, len(addresses))
        self._boundaries = np.cumsum([len(group) for group in groups[:2]])
        probe_address_count = int(self._boundaries[1])
        # A file may be a subset of the manifest, or the manifest a subset of the file.
        self.overlap = np.count_nonzero(is_present[:probe_address_count]) / min(probe_address_count, len(addresses))

    def select_intensities(self, green: Ints, red: Ints) -> Intensities:
        def select_channel(means: Ints, is_in_band: Bools) -> Channel:
            values = np.append(means, np.intp(MISSING)).take(self._indices)
            type_i, type_ii, controls = np.split(values, self._boundaries)
            return Channel(type_i.reshape(2, -1), type_ii, controls, is_in_band)

        is_red = self.manifest.is_red
        return Intensities(self.manifest, select_channel(green, ~is_red), select_channel(red, is_red))
