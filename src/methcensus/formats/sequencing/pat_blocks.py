"""Reading only those BGZF blocks of a sorted pat file that lie near some regions.

The first line of each block locates it. That is finer than a tabix index, whose windows have thousands of CpGs.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import deflate
import numpy as np
from isal import igzip, isal_zlib

from methcensus.core.coordinates import get_contig_indices, make_loci
from methcensus.core.dtypes import I64, U8, Bools
from methcensus.core.parallel import Workers
from methcensus.core.progress import track_items
from methcensus.core.regions import Regions
from methcensus.formats.io import bgzf
from methcensus.formats.io.text import translate_read_errors

MIN_FILE_BYTES = 1 << 25  # a smaller file is read completely
MAX_SEEN_SITES = 200  # a file in which a longer fragment is seen has long reads, and is read completely
LOOKBACK_SITES = 1000  # a fragment is found if it starts at most this many CpGs before a region
HEADER_BYTES, PROBE_BYTES, PROBE_TEXT_BYTES = 18, 600, 2 * MAX_SEEN_SITES + 100
BATCH_BLOCKS = 32
_FIRST_LINE = re.compile(rb"([^\n]*\n)([\w.]+)\t(\d{1,9})\t")


@dataclass(frozen=True)
class PatBlocks:
    """The lines of a block are those after its first line break, up to the first line break of the next block."""

    path: Path
    offsets: list[int]  # of each block in the file, and then of the end of the last one
    prefixes: list[bytes]  # each block's text that belongs to the previous block, and then an empty one
    contigs: list[str]
    first_loci: I64  # with CpG numbers as positions
    is_selected: Bools

    def select_near(self, regions: Regions) -> PatBlocks:
        """A block at either end of a contig is always selected, since its extent is not known."""
        starts, ends = self.first_loci, np.append(self.first_loci[1:], -1)
        is_selected = regions.reindex_contigs(self.contigs).overlaps_any(starts, ends + LOOKBACK_SITES + 1)
        is_selected |= get_contig_indices(starts) != get_contig_indices(ends)
        is_selected[0] = True
        return replace(self, is_selected=is_selected)

    def iter_texts(self, workers: Workers) -> Iterator[U8]:
        """The lines of the selected blocks."""
        with self.path.open("rb", buffering=0) as file:

            def inflate_lines(index: int) -> bytes:
                start, stop = self.offsets[index : index + 2]
                decompress = igzip.decompress if stop == self.offsets[-1] else deflate.gzip_decompress
                text: bytes = decompress(os.pread(file.fileno(), stop - start, start))
                return text[len(self.prefixes[index]) :] + self.prefixes[index + 1]

            def inflate_batch(indices: tuple[int, ...]) -> U8:
                try:
                    return np.frombuffer(bytearray().join(map(inflate_lines, indices)), np.uint8)
                except deflate.DeflateError:
                    raise bgzf.make_corrupt_error(str(self.path)) from None

            batches = list(batched(np.flatnonzero(self.is_selected).tolist(), BATCH_BLOCKS, strict=False))
            yield from track_items(workers.map(inflate_batch, batches), "Reading markers", "batches", len(batches))


def scan_pat_blocks(path: Path) -> PatBlocks | None:
    """None unless the file is large, BGZF and sorted, with short lines. Its reader reports any damage."""
    offsets, prefixes, positions, contig_indices, indices = [0], list[bytes](), [], [], dict[bytes, int]()
    with translate_read_errors(path), path.open("rb", buffering=0) as file:
        size = os.fstat(descriptor := file.fileno()).st_size - len(bgzf.EOF_BLOCK)
        while MIN_FILE_BYTES <= size > offsets[-1]:
            if not bgzf.is_bgzf(data := os.pread(descriptor, PROBE_BYTES, offsets[-1])):
                return None
            try:
                text = isal_zlib.decompressobj(-15).decompress(data[HEADER_BYTES:], PROBE_TEXT_BYTES)
            except isal_zlib.error:  # type: ignore[misc]  # the stub lacks its base
                return None
            offsets.append(offsets[-1] + 1 + int.from_bytes(data[16:HEADER_BYTES], "little"))
            if not (match := _FIRST_LINE.match(text)):
                if offsets[-1] != size or not prefixes:
                    return None
                del offsets[-2]  # the last block has no complete line, and is read with the one before it
                break
            prefixes.append(match[1])
            contig_indices.append(indices.setdefault(match[2], len(indices)))
            positions.append(int(match[3]))
    loci = make_loci(np.array(contig_indices, np.int64), np.array(positions, np.int64))
    if offsets[-1] != size or (np.diff(loci) < 0).any():
        return None
    contigs = [name.decode() for name in indices]
    return PatBlocks(path, offsets, [b"", *prefixes[1:], b""], contigs, loci, np.ones(len(loci), bool))
