"""Little-endian integers and characters in a byte buffer, for kernels."""

import numpy as np

from methcensus.core.dtypes import U8
from methcensus.core.jit import helper


@helper
def read_u8(data: U8, offset: int) -> int:
    # An unsigned index avoids the check for negative indices, so that adjacent loads can be combined.
    return np.int64(data[np.uint64(offset)])  # type: ignore[return-value]


@helper
def read_u16(data: U8, offset: int) -> int:
    return read_u8(data, offset) | read_u8(data, offset + 1) << 8


@helper
def read_u32(data: U8, offset: int) -> int:
    return (
        read_u8(data, offset)
        | read_u8(data, offset + 1) << 8
        | read_u8(data, offset + 2) << 16
        | read_u8(data, offset + 3) << 24
    )


@helper
def read_i32(data: U8, offset: int) -> int:
    return (read_u32(data, offset) ^ 0x80000000) - 0x80000000


@helper
def read_i64(data: U8, offset: int) -> int:
    return read_u32(data, offset) | read_u32(data, offset + 4) << 32


@helper
def read_lowercase(data: U8, offset: int) -> int:
    return read_u8(data, offset) | 0x20
