"""The betas of a cohort of arrays: buffered on disk by sample, and read or written by probe."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.parallel import Workers, split_range
from methcensus.formats.microarray.array_statuses import add_status_comment
from methcensus.formats.tables.delimited import escape_formula
from methcensus.formats.tables.stored import StoredTable
from methcensus.preprocessing.manifest import Manifest
from methcensus.preprocessing.status import Statuses

BLOCK_CELLS = 1 << 20
FORMATTED_CELLS = 1 << 15  # at once, so that the temporary arrays stay in the processor's cache
MIN_BLOCK_ROWS = 1024  # each block costs a system call for each sample
STORED_TYPE = np.dtype(np.float32)  # its relative error is under 1e-7
COMPRESSION_LEVEL = 1


@dataclass(frozen=True, eq=False)
class BetaTable(StoredTable):
    """A `BetaStore` as an input of the matrix reader, which streams it."""

    def __str__(self) -> str:
        return "the IDAT files"


class BetaStore:
    """Its rows are the probes of all samples' manifests, in order of first appearance."""

    def __init__(self, temp_file: BinaryIO) -> None:
        self._file = temp_file
        self.samples: list[str] = []
        self._columns: list[tuple[Manifest, int] | None] = []  # with the offset in the file

    def add_sample(self, name: str, manifest: Manifest | None, betas: Floats) -> None:
        """A sample without a manifest has no values."""
        self.samples.append(name)
        self._columns.append((manifest, self._file.tell()) if manifest else None)
        if manifest:
            self._file.write(betas.astype(STORED_TYPE).data)
            self._file.flush()

    @cached_property
    def _layout(self) -> tuple[NDArray[np.bytes_], dict[Manifest, Ints]]:
        """The probes, and for each manifest the index of each in its own probes, or -1."""
        manifests = list(dict.fromkeys(column[0] for column in self._columns if column))
        probes = np.concatenate([manifest.probes for manifest in manifests])
        if len(manifests) == 1:
            return probes, {manifests[0]: np.arange(len(probes))}
        _, first_indices, groups = np.unique(probes, return_index=True, return_inverse=True)
        rows, indices_by_manifest, start = np.argsort(np.argsort(first_indices))[groups], {}, 0
        for manifest in manifests:
            indices_by_manifest[manifest] = indices = np.full(len(first_indices), -1)
            indices[rows[start : (start := start + len(manifest.probes))]] = np.arange(len(manifest.probes))
        return probes[np.sort(first_indices)], indices_by_manifest

    @property
    def probes(self) -> NDArray[np.bytes_]:
        return self._layout[0]

    def read_block(self, rows: slice, samples: Sequence[int]) -> Floats:
        """Probes × samples."""
        ranges = {}  # for each manifest: the block's rows that it has, their indices in a range of its own, the range
        for manifest, indices in self._layout[1].items():
            if len(present_rows := np.flatnonzero(indices[rows] >= 0)):
                own_indices = indices[rows][present_rows]
                low, high = int(own_indices.min()), int(own_indices.max())
                ranges[manifest] = present_rows, own_indices - low, low, high + 1 - low
        block = np.full((len(samples), rows.stop - rows.start), np.nan, STORED_TYPE)
        for values, sample in zip(block, samples, strict=True):
            if (column := self._columns[sample]) and column[0] in ranges:
                present_rows, own_indices, start, count = ranges[column[0]]
                size = STORED_TYPE.itemsize
                data = os.pread(self._file.fileno(), count * size, column[1] + start * size)
                values[present_rows] = np.frombuffer(data, STORED_TYPE)[own_indices]
        return block.T

    def list_probes(self) -> list[str]:
        return [probe.decode() for probe in self.probes.tolist()]

    def wrap_as_table(self) -> BetaTable:
        def read_numbers(columns: list[int], _: int) -> Iterator[Floats]:
            samples = [column - 1 for column in columns]
            blocks = _split_rows(len(self.probes), len(self.samples))
            return (self.read_block(rows, samples).astype(np.float64, order="C") for rows in blocks)

        return BetaTable(["probe", *self.samples], {0: self.list_probes()}, read_numbers)

    def load_frame(self) -> Any:
        import pandas as pd  # which commands do without

        values = self.read_block(slice(0, len(self.probes)), range(len(self.samples)))
        index, columns = pd.Index(self.list_probes(), name="probe"), pd.Index(self.samples, name="sample")
        return pd.DataFrame(values, index, columns, copy=False)

    def write_tsv(self, path: Path, statuses: Statuses, workers: Workers) -> None:
        read_block = partial(self.read_block, samples=range(len(self.samples)))
        write_level_blocks(path, self.probes, self.samples, read_block, workers, statuses)


def _split_rows(row_count: int, sample_count: int) -> list[slice]:
    return split_range(row_count, max(BLOCK_CELLS // (sample_count + 2), MIN_BLOCK_ROWS))


def write_level_blocks(
    path: Path,
    markers: NDArray[np.bytes_],
    samples: list[str],
    get_block: Callable[[slice], Floats],
    workers: Workers,
    statuses: Statuses | None = None,
) -> None:
    """Each block of rows is a gzip member, so threads can compress them. The first member is the header."""

    def compress_block(rows: slice) -> bytes:
        names, levels = markers[rows], get_block(rows)
        chunks = split_range(len(names), 1 + FORMATTED_CELLS // (len(samples) + 2))
        text = b"".join(format_rows(names[chunk], np.ascontiguousarray(levels[chunk])) for chunk in chunks)
        return igzip.compress(text, COMPRESSION_LEVEL, mtime=0)

    header = io.StringIO()
    id_column = "marker" if statuses is None else "probe"
    csv.writer(header, delimiter="\t", lineterminator="\n").writerow([id_column, *map(escape_formula, samples)])
    with path.open("wb") as stream:
        member = igzip.compress(header.getvalue().encode(errors="replace"), COMPRESSION_LEVEL, mtime=0)
        stream.write(member if statuses is None else add_status_comment(member, len(samples), statuses))
        blocks = _split_rows(len(markers), len(samples))
        stream.writelines(workers.map_as_step(compress_block, blocks, "Compressing", "blocks"))


@cache
def _tabulate_digits() -> tuple[Ints, Ints]:
    """A beta with six decimals has eight characters, so it is one uint64: its first five, plus its last three.

    Entry 1001 of the first table, with entry 1000 of the second, is NA padded with zero bytes.
    """
    leading = [f"{number / 1000:.3f}" for number in range(1001)] + ["NA"]
    trailing = [f"\0\0\0\0\0{number:03d}" for number in range(1000)] + [""]
    return np.array(leading, "S8").view(np.uint64), np.array(trailing, "S8").view(np.uint64)


def format_rows(probes: NDArray[np.bytes_], betas: Floats) -> bytes:
    """Tab-separated lines of betas from 0 to 1, with six decimals."""
    leading, trailing = _tabulate_digits()
    is_missing = np.isnan(betas)
    millionths = np.rint(np.where(is_missing, 0, betas).astype(np.float64) * 1e6).astype(np.int32)
    thousandths = millionths // 1000
    remainders = millionths - 1000 * thousandths
    thousandths[is_missing], remainders[is_missing] = 1001, 1000
    cell_type = np.dtype([("tab", np.uint8), ("digits", np.uint64)])
    lines = np.empty(len(probes), [("probe", probes.dtype), ("cells", cell_type, betas.shape[1:]), ("end", np.uint8)])
    lines["probe"], lines["end"] = probes, ord("\n")
    lines["cells"]["tab"], lines["cells"]["digits"] = ord("\t"), leading.take(thousandths) | trailing.take(remainders)
    return lines.tobytes().translate(None, b"\0")
