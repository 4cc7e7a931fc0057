"""Array type aliases, and index arithmetic for ragged arrays."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# Arguments of compiled kernels: contiguous arrays, with the element type and dimensions that they are compiled for.
U8 = Annotated[NDArray[np.uint8], "uint8", 1]
U8x3 = Annotated[NDArray[np.uint8], "uint8", 3]
U16 = Annotated[NDArray[np.uint16], "uint16", 1]
U16x2 = Annotated[NDArray[np.uint16], "uint16", 2]
I32 = Annotated[NDArray[np.int32], "int32", 1]
I64 = Annotated[NDArray[np.int64], "int64", 1]
I64x2 = Annotated[NDArray[np.int64], "int64", 2]
F32 = Annotated[NDArray[np.float32], "float32", 1]
F32x2 = Annotated[NDArray[np.float32], "float32", 2]
F32x3 = Annotated[NDArray[np.float32], "float32", 3]
F64 = Annotated[NDArray[np.float64], "float64", 1]
F64x2 = Annotated[NDArray[np.float64], "float64", 2]
F64x3 = Annotated[NDArray[np.float64], "float64", 3]


def compute_offsets(lengths: Ints | Bools) -> I64:
    """The start offset of each concatenated item, followed by the total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concatenate_ranges(starts: Ints, lengths: Ints) -> I64:
    """`arange(start, start + length)` for each pair, concatenated."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def find_run_starts(values: NDArray[Any]) -> I64:
    """The start index of each run of equal values."""
    return np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))
