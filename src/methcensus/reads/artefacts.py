"""Diagnose M-bias and unconverted reads from the first calls of a file, and remove them from all of its calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from methcensus.core.dtypes import Bools, compute_offsets
from methcensus.core.library_quality import M_BIAS, POSITION_DUPLICATES, UNCONVERTED_READS
from methcensus.reads import observations as ob
from methcensus.reads.call_sample import CallSample, sample_calls
from methcensus.reads.duplicates import is_rrbs
from methcensus.reads.m_bias import MBias, find_m_bias
from methcensus.reads.observations import Observations, ReadCounters
from methcensus.reads.options import CallOptions

DIAGNOSIS_CALLS, MAX_DIAGNOSIS_BATCHES = 1 << 17, 64
MONITORING_CALLS = 1 << 16  # at most, from all files, to test what the corrections have left
# Of the used reads. A lower rate raises the level by under half a point, and is left as other callers leave it.
MIN_UNCONVERTED_RATE, MIN_UNCONVERTED_READS = 0.005, 10
MAX_REMAINING_EFFECT = 0.01  # on the level, of an artefact that was not corrected


@dataclass
class Corrections:
    """Of one file."""

    source: str
    marked_library: str | None = None  # the type of library, if its duplicates were marked by position
    m_bias: MBias = field(default_factory=MBias.make_empty)
    drops_unconverted: bool = False


class ArtefactFilter:
    def __init__(self, options: CallOptions, is_control: Bools) -> None:
        self._options, self._is_control = options, is_control
        self._files: list[Corrections] = []
        self._monitored: list[CallSample] = []
        self._read_step, self._retained_unconverted_count = 1, 0

    def iter_corrected(
        self, batches: Iterator[tuple[Observations, ReadCounters]], corrections: Corrections, min_quality: int
    ) -> Iterator[tuple[Observations, ReadCounters]]:
        """For the batches of one file. It completes `corrections` before it yields the first."""
        self._files.append(corrections)
        buffered, samples, totals = [], [], ReadCounters.make_empty(len(self._is_control))
        for batch, counters in batches:
            buffered.append((batch, counters))
            samples.append(sample_calls(batch, self._is_control, min_quality))
            totals.add_counts(counters)
            if sum(sample.call_count for sample in samples) >= DIAGNOSIS_CALLS or len(samples) == MAX_DIAGNOSIS_BATCHES:
                break
        self._diagnose_file(corrections, CallSample.concatenate(samples), totals)
        samples.clear()
        has_m_bias = corrections.m_bias.mask.any()
        for batch, counters in chain((buffered.pop(0) for _ in range(len(buffered))), batches):
            if not corrections.drops_unconverted and (count := counters.tag_counts[ob.ESCAPED_CONVERSION]):
                self._retained_unconverted_count += int(count)
                batch.reads[:, ob.FLAGS] &= ~ob.IS_UNCONVERTED
            if has_m_bias:
                is_retained = ~corrections.m_bias.find_masked(batch.distances)
                counters.dropped_calls[ob.BIASED_POSITION] += len(is_retained) - is_retained.sum()
                batch.reads[:, ob.COUNT] = np.diff(
                    compute_offsets(is_retained)[compute_offsets(batch.reads[:, ob.COUNT])]
                )
                batch = replace(batch, values=batch.values[is_retained], distances=batch.distances[is_retained])
            self._monitor_calls(sample_calls(batch, self._is_control, min_quality, self._read_step))
            yield batch, counters

    def _diagnose_file(self, corrections: Corrections, sample: CallSample, totals: ReadCounters) -> None:
        min_count = max(MIN_UNCONVERTED_RATE * totals.statuses[ob.USED], MIN_UNCONVERTED_READS)
        if totals.tag_counts[ob.ESCAPED_CONVERSION] >= min_count and not self._options.keep_unconverted:
            corrections.drops_unconverted = True
            sample = sample.take_rows(sample.flags & ob.IS_UNCONVERTED == 0)
        if not self._options.keep_m_bias:
            corrections.m_bias = find_m_bias(sample, is_rrbs(totals.m_bias))

    def _monitor_calls(self, sample: CallSample) -> None:
        """Keeps an even sample of all calls, by halving it and the sampling rate whenever it is full."""
        self._monitored.append(sample)
        if len(self._monitored) > MAX_DIAGNOSIS_BATCHES:
            self._monitored = [CallSample.concatenate(self._monitored)]
        if sum(part.call_count for part in self._monitored) > MONITORING_CALLS:
            self._monitored = [CallSample.concatenate(self._monitored).take_rows(slice(None, None, 2))]
            self._read_step = 2 * self._read_step + 1  # odd, since mates may alternate

    def list_artefacts(self, totals: ReadCounters) -> tuple[list[str], list[str]]:
        """After the last file: the artefacts that were corrected, and those that remain."""
        options, used_count = self._options, totals.statuses[ob.USED]
        is_marked = any(file.marked_library for file in self._files)
        remaining_bias = find_m_bias(CallSample.concatenate(self._monitored), is_rrbs(totals.m_bias))
        remaining_effects = [remaining_bias.effect, *(file.m_bias.remaining_effect for file in self._files)]
        max_unconverted = max(MAX_REMAINING_EFFECT * used_count, MIN_UNCONVERTED_READS)
        outcomes = {
            M_BIAS: (
                any(file.m_bias.mask.any() for file in self._files),
                max(map(abs, remaining_effects)) > MAX_REMAINING_EFFECT,
            ),
            UNCONVERTED_READS: (
                any(file.drops_unconverted for file in self._files),
                self._retained_unconverted_count > max_unconverted,
            ),
            POSITION_DUPLICATES: (is_marked and not options.drop_duplicates, is_marked and options.drop_duplicates),
        }
        corrected, remaining = ([name for name, pair in outcomes.items() if pair[index]] for index in (0, 1))
        return corrected, remaining

    def summarise_files(self) -> list[dict[str, Any]]:
        return [
            {
                "source": file.source,
                "marked_by_position": file.marked_library,
                "unconverted_reads_dropped": file.drops_unconverted,
                "m_bias_positions": file.m_bias.list_ranges(),
                "m_bias_effect": round(file.m_bias.effect, 6),
            }
            for file in self._files
        ]
