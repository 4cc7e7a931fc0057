"""The levels of a study, streamed in blocks of rows from one matrix, or from several that have the same rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, zip_longest

import numpy as np

from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import Matrix, is_snp_probe
from methcensus.formats.tables.stored import TableInput
from methcensus.loaders.purified_arrays import ArrayLevels

BLOCK_CELLS, MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 1 << 18, 256, 4096


class StudyLevels:
    """The files stay open as long as `stack`. Matrices whose first rows differ are joined in memory, on the first's."""

    def __init__(self, matrices: Sequence[TableInput], sample_count: int, threads: int, stack: ExitStack) -> None:
        row_count = min(max(BLOCK_CELLS // sample_count, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)

        def open_streams(groups: Sequence[Sequence[TableInput]]) -> list[Matrix]:
            self._arrays = [ArrayLevels([(matrix, None) for matrix in group], [], threads) for group in groups]
            self._streams = [stack.enter_context(closing(a.read_stored_blocks(row_count))) for a in self._arrays]
            blocks = [next(stream, None) for stream in self._streams]
            if None in blocks:
                raise InputError(f"{groups[blocks.index(None)][0]} has no rows.")
            return list(filter(None, blocks))

        self._first_blocks = open_streams([[matrix] for matrix in matrices])
        self._snp_count = 0
        self._is_joined = any(block.markers != self._first_blocks[0].markers for block in self._first_blocks)
        if self._is_joined:
            self._first_blocks = open_streams([matrices])
        self.samples = [sample for block in self._first_blocks for sample in block.columns]
        require_unique(self.samples, "sample", format_names(matrices, 2))

    def read_blocks(self, samples: list[str]) -> Iterator[Matrix]:
        """Without genotyping probes. Call this once; `qc` and `warnings` are complete after the last block."""
        for arrays, block in zip(self._arrays, self._first_blocks, strict=True):
            columns = set(block.columns)
            arrays.samples = [sample for sample in samples if sample in columns]
        indices = {name: index for index, name in enumerate(s for arrays in self._arrays for s in arrays.samples)}
        order = [indices[sample] for sample in samples]
        for blocks in chain([self._first_blocks], zip_longest(*self._streams)):
            if any(block is None or block.markers != blocks[0].markers for block in blocks):
                names = format_names(block.source for block in self._first_blocks)
                raise InputError(f"{names} start with the same rows, but later differ. Join them into one matrix.")
            first, *others = (arrays.convert_block(block) for arrays, block in zip(self._arrays, blocks, strict=True))
            values = np.hstack([each.values for each in (first, *others)])[:, order] if others else first.values
            block = Matrix(first.markers, samples, values, first.source)
            rows = [row for row, marker in enumerate(block.markers) if not is_snp_probe(marker)]
            self._snp_count += len(block.markers) - len(rows)
            yield block if len(rows) == len(block.markers) else block.take_rows(rows)

    @property
    def qc(self) -> dict[str, int]:
        totals = {key: sum(arrays.qc[key] for arrays in self._arrays) for key in self._arrays[0].qc}
        return totals | {"snp_probes": self._snp_count}

    @property
    def warnings(self) -> list[str]:
        joined = ["the matrices have different rows. Only those of the first were tested."] * self._is_joined
        return [*joined, *(warning for arrays in self._arrays for warning in arrays.warnings)]
