"""A sample of calls with their positions in reads and fragments, from which a library's artefacts are diagnosed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from methcensus.core.coordinates import POSITION_BITS
from methcensus.core.dtypes import I64, U8, Bools, I64x2, Ints
from methcensus.core.jit import kernel
from methcensus.reads import observations as ob
from methcensus.reads.observations import Observations


class CallSample(NamedTuple):
    """Mates are not merged."""

    sites: I64  # twice the locus, plus 1 for the bottom strand
    states: I64
    distances: I64
    flags: I64  # of the read

    @property
    def call_count(self) -> int:
        return len(self.sites)

    def take_rows(self, rows: Ints | Bools | slice) -> CallSample:
        return CallSample(*(np.ascontiguousarray(column[rows]) for column in self))

    @staticmethod
    def concatenate(parts: Sequence[CallSample]) -> CallSample:
        return CallSample(*np.hstack([np.zeros((len(CallSample._fields), 0), np.int64), *parts]))


def sample_calls(batch: Observations, is_control: Bools, min_quality: int, read_step: int = 1) -> CallSample:
    """The calls of every `read_step`th read, except on the contigs of controls."""
    columns = np.empty((len(CallSample._fields), len(batch.values)), np.int64)
    arguments = batch.reads, batch.values, batch.distances, is_control.view(np.uint8), min_quality, read_step
    return CallSample(*columns[:, : _list_calls(*arguments, columns)].copy())


@kernel
def _list_calls(
    reads: I64x2, values: I64, distances: I64, is_control: U8, min_quality: int, read_step: int, columns: I64x2
) -> int:
    count = stop = next_read = 0
    for read in range(len(reads)):
        start, stop = stop, stop + reads[read, ob.COUNT]
        if read == next_read:
            next_read += read_step
            contig = reads[read, ob.LOCUS] >> POSITION_BITS
            for index in range(start, start if is_control[contig] else stop):
                columns[0, count] = (contig << POSITION_BITS + 1) + (values[index] >> ob.SITE_SHIFT)
                columns[1, count] = state = values[index] >> ob.STATE_SHIFT & ob.STATE_MASK
                columns[2, count], columns[3, count] = distances[index], reads[read, ob.FLAGS]
                count += (state < 2) & (values[index] & 0xFF >= min_quality)
    return count
