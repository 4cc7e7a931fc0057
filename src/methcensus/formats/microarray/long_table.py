"""Long tables, which have a row for each marker in each sample."""

from collections.abc import Container, Iterable

import numpy as np

from methcensus.core.errors import InputError
from methcensus.core.matrix import Matrix, normalise_marker_id

MAX_CELLS_PER_ROW, MIN_CELL_LIMIT = 100, 1_000_000  # a sparser table does not have markers that samples share


def pivot_chunks(
    chunks: Iterable[Matrix], sample_column: str, requested_keys: Container[str] | None, source: str
) -> Matrix:
    """Markers × samples, each in order of first appearance. `sample_column` is an annotation of the `chunks`."""
    marker_indices: dict[str, int] = {}  # -1 if not requested
    sample_indices: dict[str, int] = {}
    markers: list[str] = []
    index_parts, level_parts = [np.empty((2, 0), np.intp)], [np.empty(0)]
    for chunk in chunks:
        names = chunk.annotations[sample_column]
        if "" in names:
            raise InputError(f"{source}: a row of {chunk.markers[names.index('')]} has an empty '{sample_column}'.")
        for marker in dict.fromkeys(chunk.markers):
            if marker not in marker_indices:
                is_requested = requested_keys is None or normalise_marker_id(marker) in requested_keys
                marker_indices[marker] = len(markers) if is_requested else -1
                markers += [marker] * is_requested
        rows = [marker_indices[marker] for marker in chunk.markers]
        indices = np.array([rows, [sample_indices.setdefault(name, len(sample_indices)) for name in names]], np.intp)
        is_retained = (indices[0] >= 0) & ~np.isnan(chunk.values[:, 0])
        index_parts.append(indices[:, is_retained])
        level_parts.append(chunk.values[is_retained, 0])
    (row_indices, column_indices), levels = np.hstack(index_parts), np.concatenate(level_parts)
    samples = list(sample_indices)
    if len(markers) * len(samples) > max(MAX_CELLS_PER_ROW * len(levels), MIN_CELL_LIMIT):
        raise InputError(
            f"{source} has {len(levels):,} values for {len(markers):,} markers and {len(samples):,} names in "
            f"'{sample_column}'. If that column does not hold sample names, rename it."
        )
    values = np.full((len(markers), len(samples)), np.nan)
    values[row_indices, column_indices] = levels
    if len(conflicts := np.flatnonzero(values[row_indices, column_indices] != levels)):
        row, column = row_indices[conflicts[0]], column_indices[conflicts[0]]
        raise InputError(
            f"{source} has different values for {markers[row]} in sample {samples[column]}: {levels[conflicts[0]]:g} "
            f"and {values[row, column]:g}. A long table needs one row for each marker in each sample."
        )
    return Matrix(markers, samples, values, source, len(marker_indices) - len(markers))
