"""Map optical labels to the genome by linear interpolation between a molecule's aligned labels."""

from typing import NamedTuple

import numpy as np

from methcensus.core.coordinates import make_loci
from methcensus.core.dtypes import F64, I64, F64x2, I64x2, compute_offsets
from methcensus.core.jit import helper, kernel
from methcensus.core.molecules import Molecules

# An aligner may leave one or two labels unmatched at an end. More indicate that the molecule diverges from the genome.
MAX_UNALIGNED = 2
END_MARGIN = 10  # bp beyond the outermost label, as in the published converter
POSITION_TOLERANCE = 2.0  # bp; the files round positions
VALID, QUERY_MISMATCH, REFERENCE_MISMATCH = range(3)


class Maps(NamedTuple):
    """Map i has the labels from `bounds[i]` to `bounds[i + 1]`, in order."""

    ids: I64
    lengths: F64
    bounds: I64
    positions: F64
    channels: I64


class MapAlignments(NamedTuple):
    """Alignment i matches `matches[bounds[i]:bounds[i + 1]]`: reference and molecule label indices, 1-based."""

    queries: I64  # indices into the molecules' maps
    references: I64
    channels: I64
    ends: F64x2  # the molecule's and then the reference's outermost aligned positions, as in the XMAP
    bounds: I64
    matches: I64x2


def map_labels(
    alignments: MapAlignments, queries: Maps, references: Maps, contigs: list[str], label_channel: int | None
) -> tuple[Molecules, I64, int]:
    """Returns the molecules, each alignment's status, and the number of labels outside the mappable range."""
    spans, labels = np.zeros((len(alignments.queries), 4), np.int64), np.empty(len(queries.positions), np.int64)
    aligned, anchors = np.empty(len(labels)), np.empty((2, np.diff(alignments.bounds).max(initial=0)))
    dropped_count = _interpolate_labels(
        alignments, queries, references, label_channel or 0, aligned, anchors, spans, labels
    )
    starts, ends, label_counts, statuses = spans.T
    origins, bounds = make_loci(alignments.references, 0), compute_offsets(label_counts)
    calls = 2 * (np.repeat(origins, label_counts) + labels[: bounds[-1]])
    ids = queries.ids[alignments.queries]
    molecules = Molecules(contigs, origins + starts, origins + ends, bounds, calls, True, ids)
    return molecules.sort_calls(), statuses, dropped_count


@helper
def _has_same_ends(first: float, last: float, start: float, end: float) -> bool:
    return abs(min(first, last) - min(start, end)) + abs(max(first, last) - max(start, end)) <= 2 * POSITION_TOLERANCE


@helper
def _find_anchors(alignments: MapAlignments, row: int, query_sites: F64, reference_sites: F64, anchors: F64x2) -> int:
    """Fill `anchors` with the matched positions in reference order. Returns their count, or the negated status."""
    count, query, reference = 0, 0.0, 0.0
    for match in range(alignments.bounds[row], alignments.bounds[row + 1]):
        reference_label, query_label = alignments.matches[match, 0], alignments.matches[match, 1]
        if not 1 <= reference_label <= len(reference_sites):
            return -REFERENCE_MISMATCH
        if not 1 <= query_label <= len(query_sites):
            return -QUERY_MISMATCH
        query, reference = query_sites[query_label - 1], reference_sites[reference_label - 1]
        if not count or query != anchors[0, count - 1]:  # two sites too close to resolve share a label
            anchors[0, count], anchors[1, count] = query, reference
            count += 1
    if count < 2 or not _has_same_ends(anchors[0, 0], query, alignments.ends[row, 0], alignments.ends[row, 1]):
        return -QUERY_MISMATCH
    if not _has_same_ends(anchors[1, 0], reference, alignments.ends[row, 2], alignments.ends[row, 3]):
        return -REFERENCE_MISMATCH
    return count


@helper
def _find_mappable_range(aligned: F64, start: float, end: float) -> tuple[float, float]:
    """The open interval of the molecule over which the alignment from `start` to `end` may be extrapolated."""
    before = after = 0
    for position in aligned:
        before += position < min(start, end)
        after += position > max(start, end)
    first = aligned[before - MAX_UNALIGNED - 1] if before > MAX_UNALIGNED else -np.inf
    return first, aligned[len(aligned) - after + MAX_UNALIGNED] if after > MAX_UNALIGNED else np.inf


@kernel
def _interpolate_labels(
    alignments: MapAlignments,
    queries: Maps,
    references: Maps,
    label_channel: int,
    aligned: F64,
    anchors: F64x2,
    spans: I64x2,
    labels: I64,
) -> int:
    label_count = dropped_count = 0
    for row in range(len(alignments.queries)):
        query, reference, channel = alignments.queries[row], alignments.references[row], alignments.channels[row]
        first, stop, aligned_count = queries.bounds[query], queries.bounds[query + 1], 0
        for label in range(first, stop):
            aligned[aligned_count] = queries.positions[label]
            aligned_count += queries.channels[label] == channel
        reference_sites = references.positions[references.bounds[reference] : references.bounds[reference + 1]]
        count = _find_anchors(alignments, row, aligned[:aligned_count], reference_sites, anchors)
        if count == -QUERY_MISMATCH:  # the labels of both colours may have been numbered together
            count = _find_anchors(alignments, row, queries.positions[first:stop], reference_sites, anchors)
        if count < 0:
            spans[row, 3] = -count
            continue
        last, length = count - 1, references.lengths[reference]
        low, high = _find_mappable_range(aligned[:aligned_count], anchors[0, 0], anchors[0, last])
        # Extrapolation uses the slope of the full alignment, because that of the last two anchors is too noisy.
        mean_slope = (anchors[1, last] - anchors[1, 0]) / (anchors[0, last] - anchors[0, 0])
        direction = 1 if anchors[0, last] > anchors[0, 0] else -1
        start, end, right = length, 0.0, 0
        for step in range(stop - first):
            label = first + step if direction == 1 else stop - 1 - step
            position, colour = queries.positions[label], queries.channels[label]
            while right < count and direction * (position - anchors[0, right]) >= 0:
                right += 1
            left, slope = max(right - 1, 0), mean_slope
            if 0 < right < count:
                slope = (anchors[1, right] - anchors[1, left]) / (anchors[0, right] - anchors[0, left])
            mapped = anchors[1, left] + slope * (position - anchors[0, left])
            is_selected = colour == label_channel if label_channel else colour != channel
            if low < position < high and 0 <= mapped < length:
                start, end = min(start, mapped), max(end, mapped)
                labels[label_count] = int(mapped)
                label_count += is_selected
                spans[row, 2] += is_selected
            else:
                dropped_count += is_selected
        spans[row, 0], spans[row, 1] = max(int(start) - END_MARGIN, 0), min(int(end) + END_MARGIN, int(length))
    return dropped_count
