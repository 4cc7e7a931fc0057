"""Sorting more than fits in memory: parts are spilled to a file by genomic bin, and read back in order of bin."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

from methcensus.core.dtypes import I64, find_run_starts

BIN_BITS = 20
MAX_MEMORY_BYTES = 1 << 25
MIN_GROUP_BYTES = 1 << 22  # small bins are returned together, to amortise the cost of processing a group


class SpillFile[Part]:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)  # each part's offset and size, by bin

    def add_part(self, bin_index: int, part: Part) -> None:
        offset = self._file.seek(0, 2)
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
        self._spans[bin_index].append((offset, self._file.tell() - offset))

    @property
    def bin_indices(self) -> list[int]:
        return sorted(self._spans)

    def read_parts(self, bin_index: int) -> list[Part]:
        parts = []
        for offset, _ in self._spans[bin_index]:
            self._file.seek(offset)
            parts.append(pickle.load(self._file))  # safe: the file is unnamed, and only this object writes it
        return parts

    def iter_groups(self, start_bin: int = 0, stop_bin: int = 1 << 62) -> Iterator[list[Part]]:
        """The parts of the bins from `start_bin` to before `stop_bin`. A bin is never split between groups."""
        group, byte_count = list[Part](), 0
        for bin_index in sorted(index for index in self._spans if start_bin <= index < stop_bin):
            group += self.read_parts(bin_index)
            byte_count += sum(size for _, size in self._spans[bin_index])
            if byte_count >= MIN_GROUP_BYTES:
                yield group
                group, byte_count = [], 0
        if group:
            yield group


@contextmanager
def open_spill(temp_directory: Path) -> Iterator[SpillFile[Any]]:
    with tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=str(temp_directory)) as file:
        yield SpillFile(file)


class SpilledList[Item]:
    """A list that can be appended to and iterated, with one item in memory at a time."""

    def __init__(self, spill: SpillFile[Item]) -> None:
        self._spill, self._length = spill, 0

    def append(self, item: Item) -> None:
        self._spill.add_part(self._length, item)
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return (self._spill.read_parts(index)[0] for index in range(self._length))


def split_into_bins(positions: I64) -> Iterator[tuple[int, int, int]]:
    """For sorted genome-wide `positions`: each bin's index, its first row and the row after its last."""
    bounds = [*find_run_starts(positions >> BIN_BITS).tolist(), len(positions)]
    return ((int(positions[start]) >> BIN_BITS, start, stop) for start, stop in pairwise(bounds))
