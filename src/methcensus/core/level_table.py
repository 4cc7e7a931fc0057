"""The levels of a whole cohort at all of its markers, in two bytes each."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.library_quality import LibraryQuality
from methcensus.core.regions import Regions
from methcensus.core.scales import MIN_LEVEL

type Codes = NDArray[np.uint16]  # 0 is a missing level

STEPS_PER_LEVEL = 40_000


def allocate_codes(row_count: int, column_count: int) -> Codes:
    """Zeros that become resident page by page, and that return to the system when freed, unlike those on the heap."""
    pages = mmap.mmap(-1, max(2 * row_count * column_count, 1), mmap.MAP_PRIVATE)
    return np.ndarray((row_count, column_count), np.uint16, pages)


def encode_levels(levels: Floats) -> Codes:
    return np.nan_to_num((levels - MIN_LEVEL) * STEPS_PER_LEVEL + 1.5).astype(np.uint16)


def decode_levels(codes: Codes) -> Floats:
    return np.where(codes == 0, np.nan, (codes - 1.0) / STEPS_PER_LEVEL + MIN_LEVEL)


@dataclass(frozen=True)
class LevelTable:
    samples: list[str]
    markers: list[str]
    regions: Regions | None  # for sequencing
    codes: Codes  # samples × markers
    failure_rates: Floats  # of detection; NaN for a sample whose file does not give one
    qualities: list[LibraryQuality]

    def get_column(self, sample: int) -> Floats:
        return decode_levels(self.codes[sample])

    def get_block(self, rows: Ints | slice, samples: Sequence[int]) -> Floats:
        """Markers × samples."""
        return decode_levels(self.codes[:, rows][samples].T)

    def count_values(self, sample: int) -> int:
        return int(np.count_nonzero(self.codes[sample]))

    def sum_moments(self, samples: Sequence[int]) -> Floats:
        """For each marker: the number of `samples` with a level, the levels' sum, and the sum of their squares."""
        moments = np.zeros((3, len(self.markers)))
        for codes in (self.codes[sample] for sample in samples):
            levels = ((codes - np.float32(1)) / np.float32(STEPS_PER_LEVEL) + np.float32(MIN_LEVEL)) * (codes > 0)
            moments[0] += codes > 0
            moments[1] += levels
            moments[2] += levels * levels
        return moments
