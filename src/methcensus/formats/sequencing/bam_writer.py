"""Writing BAM files of simulated and mixed reads.

pysam encodes the header, sorts and indexes. Records are encoded here with numpy, a batch at a time on any thread:
converting each batch from SAM text with htslib takes more CPU time, and pysam's samtools calls are not thread-safe.
"""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pysam
from numpy.typing import NDArray

from methcensus.core.dtypes import Ints
from methcensus.formats.io import bgzf

_FIXED_FIELDS = [
    *((name, "<i4") for name in ("record_size", "contig", "position")),
    *((name, "u1") for name in ("name_length", "mapq")),
    *((name, "<u2") for name in ("bin", "cigar_length", "flag")),
    *((name, "<i4") for name in ("read_length", "mate_contig", "mate_position", "insert_size")),
]
_BASE_CODES = np.full(256, 15, np.uint8)
_BASE_CODES[list(b"ACGT")] = 1, 2, 4, 8


def encode_reads(names: NDArray[Any], bases: NDArray[np.uint8], tags: NDArray[Any], **fields: Any) -> bytes:
    """Encode ungapped reads as BAM records. `bases` is reads × an even length, in upper case.

    `names` and `tags` are arrays of fixed-length bytes. `fields` are `contig`, `position`, `flag`, `mapq` and
    `quality`, and for paired reads `mate_contig`, `mate_position` and `insert_size`.
    """
    length, codes = bases.shape[1], _BASE_CODES[bases]
    variable_fields = [("name", f"S{names.itemsize + 1}"), ("cigar", "<u4"), ("bases", "u1", length // 2)]
    layout = np.dtype([*_FIXED_FIELDS, *variable_fields, ("quality", "u1", length), ("tags", tags.dtype)])
    records = np.zeros(len(bases), layout)
    values = {"record_size": layout.itemsize - 4, "name_length": names.itemsize + 1, "name": names, "tags": tags}
    values |= {"cigar_length": 1, "cigar": length << 4, "read_length": length, "mate_contig": -1, "mate_position": -1}
    values |= {"bases": codes[:, ::2] << 4 | codes[:, 1::2], "bin": _compute_bins(fields["position"], length)}
    for field, value in (values | fields).items():
        records[field] = value
    return records.tobytes()


def _compute_bins(starts: Ints, length: int) -> Ints:
    """Return the smallest BAI bin that contains each read."""
    bins = np.zeros_like(starts)
    for level, shift in enumerate(range(26, 13, -3), 1):
        bins = np.where(starts >> shift == starts + length - 1 >> shift, (8**level - 1) // 7 + (starts >> shift), bins)
    return bins


def compress_records(records: bytes | memoryview) -> bytes:
    """Compress `records` into BGZF blocks for the stream of `write_bam`. Thread-safe."""
    return b"".join(bgzf.compress_blocks(memoryview(records)))


@contextmanager
def write_bam(path: Path, contigs: Sequence[str], lengths: Iterable[int], in_order: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream for compressed records. On exit, sort the file unless `in_order`, and write PATH.bai."""
    sequences = [{"SN": name, "LN": int(length)} for name, length in zip(contigs, lengths, strict=True)]
    path = path.absolute()  # samtools could parse a relative path as an option
    stream_path = path if in_order else path.with_suffix(".unsorted")
    header = {"HD": {"VN": "1.6", "SO": "coordinate"}, "SQ": sequences}
    verbosity = pysam.set_verbosity(0)  # htslib would also print a write error to stderr
    try:
        pysam.AlignmentFile(str(stream_path), "wb", header=header).close()
    finally:
        pysam.set_verbosity(verbosity)
    encoded_header = gzip.decompress(stream_path.read_bytes())
    with stream_path.open("wb") as stream:
        stream.write(compress_records(encoded_header))
        yield stream
        stream.write(bgzf.EOF_BLOCK)
    if not in_order:
        pysam.sort("--no-PG", "-l", "1", "-T", str(stream_path), "-o", str(path), str(stream_path))
        stream_path.unlink()
    pysam.index(str(path))
