"""BGZF: gzip in independent blocks of at most 64 KiB (SAM specification, section 4.1), through libdeflate."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import deflate
import numpy as np

from methcensus.core.binary import read_u16, read_u32
from methcensus.core.dtypes import U8, I64x2
from methcensus.core.errors import InputError
from methcensus.core.jit import kernel, link_c_function

_HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
EOF_BLOCK = _HEADER + b"\x1b\0\x03\0" + bytes(8)
MAX_BLOCK_BYTES = 1 << 16
BLOCK_DATA_BYTES = 0xFF00  # so that incompressible data also fit in a block
COMPRESSION_LEVEL = 1  # the fastest
BATCH_BYTES = 1 << 23  # inflated
READ_BYTES = 1 << 24
HEADROOM = 1 << 17  # bytes reserved for the incomplete record at the end of the previous batch
MAX_BATCH_BLOCKS = 1024
MIN_BLOCK_BYTES = len(EOF_BLOCK)
# The first four bytes of a gzip member with extra fields, and the ID of the field that has the block size.
GZIP_MAGIC, SIZE_FIELD = int.from_bytes(_HEADER[:4], "little"), int.from_bytes(b"BC", "little")

_LIBDEFLATE = deflate._deflate.__file__
_allocate_decompressor = link_c_function(_LIBDEFLATE, "libdeflate_alloc_decompressor", "uintp()")
_free_decompressor = link_c_function(_LIBDEFLATE, "libdeflate_free_decompressor", "void(uintp)")
_gunzip = link_c_function(_LIBDEFLATE, "libdeflate_gzip_decompress", "int32(uintp, uintp, uintp, uintp, uintp, uintp)")


def is_bgzf(head: bytes) -> bool:
    return head[:4] == _HEADER[:4] and head[12:14] == b"BC"


def make_truncated_error(source: str) -> InputError:
    return InputError(f"{source} is truncated: its end is missing. Copy or download it again.")


def make_corrupt_error(source: str) -> InputError:
    return InputError(f"{source} is corrupt: part of it cannot be decoded. Get a fresh copy.")


def require_eof_marker(path: Path, marker: bytes, source: str) -> None:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 38, 0))  # the size of CRAM's EOF container; BGZF's is smaller
        if marker not in stream.read():
            raise make_truncated_error(source)


@dataclass(frozen=True)
class BlockBatch:
    """Complete blocks that inflate to about BATCH_BYTES. `spans` omits empty blocks."""

    data: U8
    spans: I64x2
    size: int  # inflated


def read_blocks(stream: BinaryIO, head: bytes, source: str) -> Iterator[BlockBatch]:
    """`head` has the bytes that were already read from `stream`."""
    data, is_eof, last_size = np.frombuffer(bytearray(head), np.uint8), False, -1
    while not is_eof or len(data):
        if not is_eof and len(data) < READ_BYTES // 4:
            buffer = np.empty(len(data) + READ_BYTES, np.uint8)
            buffer[: len(data)] = data
            read_bytes = stream.readinto(buffer[len(data) :].data)  # type: ignore[attr-defined]
            data, is_eof = buffer[: len(data) + read_bytes], read_bytes < READ_BYTES
        spans = np.empty((MAX_BATCH_BLOCKS, 2), np.int64)
        count, consumed_bytes, size, last_size = _find_blocks(data, BATCH_BYTES, last_size, spans)
        if count < 0:
            raise make_corrupt_error(source)
        if is_eof and len(data) and not consumed_bytes:
            raise make_truncated_error(source)
        yield BlockBatch(data, spans[:count], size)
        data = data[consumed_bytes:]
    if last_size:  # a complete file ends with an empty block
        raise make_truncated_error(source)


@kernel
def _find_blocks(data: U8, max_bytes: int, last_size: int, spans: I64x2) -> tuple[int, int, int, int]:
    count = offset = total_size = 0
    while offset + MIN_BLOCK_BYTES <= len(data) and total_size < max_bytes and count < len(spans):
        end = offset + 1 + read_u16(data, offset + 16)
        if (
            read_u32(data, offset) != GZIP_MAGIC
            or read_u16(data, offset + 12) != SIZE_FIELD
            or end < offset + MIN_BLOCK_BYTES
        ):
            return -1, offset, 0, last_size
        if end > len(data):
            break
        last_size = read_u32(data, end - 4)
        if last_size > MAX_BLOCK_BYTES:
            return -1, offset, 0, last_size
        spans[count, 0], spans[count, 1] = offset, end
        count += last_size > 0
        total_size += last_size
        offset = end
    return count, offset, total_size, last_size


def inflate_blocks(blocks: BlockBatch, source: str) -> U8:
    """The blocks' content, after HEADROOM unused bytes."""
    inflated = np.empty(HEADROOM + blocks.size, np.uint8)
    if not _inflate_batch(blocks.data, blocks.spans, inflated[HEADROOM:]):
        raise make_corrupt_error(source)
    return inflated


@kernel
def _inflate_batch(data: U8, spans: I64x2, inflated: U8) -> bool:
    """One call per batch: acquiring the GIL for each block would serialise the threads."""
    decompressor, offset, status = _allocate_decompressor(), 0, 0
    for block in range(len(spans)):
        start, end = spans[block, 0], spans[block, 1]
        size = read_u32(data, end - 4)
        source, target = data[start:end], inflated[offset : offset + size]
        status |= _gunzip(decompressor, source.ctypes.data, len(source), target.ctypes.data, len(target), 0)
        offset += size
    _free_decompressor(decompressor)
    return status == 0


def prepend_remainder(remainder: U8, inflated: U8) -> U8:
    """The previous batch's `remainder`, then the content of `inflated`. A record or a line may span batches."""
    start = HEADROOM - len(remainder)
    if start < 0:
        return np.concatenate([remainder, inflated[HEADROOM:]])
    inflated[start:HEADROOM] = remainder
    return inflated[start:]


def compress_blocks(data: bytes | memoryview) -> list[bytes]:
    """One block for every BLOCK_DATA_BYTES bytes of `data`."""
    blocks = []
    for start in range(0, len(data), BLOCK_DATA_BYTES):
        chunk = data[start : start + BLOCK_DATA_BYTES]
        body = deflate.deflate_compress(chunk, COMPRESSION_LEVEL)
        trailer = struct.pack("<II", deflate.crc32(chunk), len(chunk))
        blocks.append(b"".join([_HEADER, struct.pack("<H", len(body) + 25), body, trailer]))
    return blocks
