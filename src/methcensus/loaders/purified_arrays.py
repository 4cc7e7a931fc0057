"""The levels of named samples in one or more matrices, which may be larger than memory."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import Matrix, normalise_marker_id
from methcensus.core.parallel import split_range
from methcensus.core.scales import UNKNOWN, convert_to_levels
from methcensus.formats.microarray.matrix import open_matrix, read_matrix
from methcensus.formats.tables.sample_sheet import PurifiedSheet
from methcensus.formats.tables.stored import TableInput

BLOCK_PROBES = 10_000


class ArrayLevels:
    """Every matrix that it returns holds levels, with a column for each of `samples` in that order."""

    def __init__(self, sources: Sequence[tuple[TableInput, str | None]], samples: list[str], threads: int = 1) -> None:
        """Each of `sources` is a matrix and an optional sample name, which is used if it has only one column."""
        self.samples, self._threads = samples, threads
        self.warnings: list[str] = []
        self.qc = {"impossible_values": 0, "columns_not_in_sheet": 0}
        self._scales: list[str] = []
        self._source: Path | Matrix
        if len(sources) == 1 and isinstance(path := sources[0][0], Path) and path.is_file():
            self._source = path
        else:  # a pipe cannot be read twice, and a DataFrame is already in memory
            matrices = [self._read_source(source, name) for source, name in sources]
            is_frame = len(sources) == 1 and not isinstance(sources[0][0], Path)
            self._source = matrices[0] if is_frame else _join_columns(matrices)

    def _read_source(self, source: TableInput, name: str | None) -> Matrix:
        matrix = read_matrix(source, None, self._threads)
        matrix.require_consistent_ids()
        self.warnings += matrix.warnings
        return replace(matrix, columns=[name]) if name and len(matrix.columns) == 1 else matrix

    def read_blocks(self) -> Iterator[Matrix]:
        """`qc` and `warnings` are complete after the last block."""
        self.qc["impossible_values"] = 0
        yield from map(self.convert_block, self.read_stored_blocks(BLOCK_PROBES))

    def read_stored_blocks(self, row_count: int) -> Generator[Matrix]:
        """All columns, as they are stored. `samples` may be changed until `convert_block` is first called."""
        if isinstance(source := self._source, Matrix):
            for rows in split_range(len(source.markers), row_count):
                yield Matrix(source.markers[rows], source.columns, source.values[rows], source.source)
        else:
            with open_matrix(source, self._threads) as reader:
                yield from reader.iter_blocks(row_count)
                self.warnings[:] = reader.warnings

    def read_all(self) -> Matrix:
        parts = list(self.read_blocks())
        markers = [marker for part in parts for marker in part.markers]
        return Matrix(markers, self.samples, np.concatenate([part.values for part in parts]), parts[0].source)

    def read_markers(self, markers: Sequence[str]) -> Matrix:
        """Call this after a pass over the blocks, which detects the scales."""
        keys, source = set(map(normalise_marker_id, markers)), self._source
        matrix = source.select_markers(keys) if isinstance(source, Matrix) else read_matrix(source, keys, self._threads)
        return self.convert_block(matrix, count_impossible=False)

    def convert_block(self, matrix: Matrix, count_impossible: bool = True) -> Matrix:
        """Select the samples and convert them to levels, on the scales that were detected in the first block."""
        matrix.require_consistent_ids()
        values = matrix.values if matrix.columns == self.samples else matrix.values[:, self._find_columns(matrix)]
        self.qc["columns_not_in_sheet"] = len(matrix.columns) - len(self.samples)
        self._scales = self._scales or convert_to_levels(values).scales
        if UNKNOWN in self._scales:
            sample = self.samples[self._scales.index(UNKNOWN)]
            raise InputError(f"the values of {sample} in {matrix.source} are not betas, percentages or M-values.")
        converted = convert_to_levels(values, self._scales)
        if count_impossible:
            self.qc["impossible_values"] += int(converted.impossible_counts.sum())
        return Matrix(matrix.markers, self.samples, converted.values, matrix.source)

    def _find_columns(self, matrix: Matrix) -> list[int]:
        indices = {name: index for index, name in enumerate(matrix.columns)}
        if missing := [sample for sample in self.samples if sample not in indices]:
            raise InputError(
                f"{matrix.source} has no column for {format_names(missing)} of the sheet. "
                f"It has {format_names(indices)}."
            )
        return [indices[sample] for sample in self.samples]


def open_arrays(matrices: Sequence[TableInput], sheet: PurifiedSheet, threads: int) -> ArrayLevels:
    """A one-column matrix whose path is in the sheet's `file` column takes the sample name of that row."""
    names = [sheet.samples_by_path.get(path.resolve()) if isinstance(path, Path) else None for path in matrices]
    return ArrayLevels(list(zip(matrices, names, strict=True)), sheet.samples, threads)


def _join_columns(matrices: Sequence[Matrix]) -> Matrix:
    """Left join on the probes of the first matrix, since a marker needs a level in every cell type."""
    columns, source = [name for m in matrices for name in m.columns], format_names((m.source for m in matrices), 2)
    require_unique(columns, "sample", source)
    markers = list(dict.fromkeys(map(normalise_marker_id, matrices[0].markers)))
    return Matrix(markers, columns, np.hstack([matrix.get_values(markers) for matrix in matrices]), source)
