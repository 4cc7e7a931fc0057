"""The matrix X of an AnnData file (.h5ad), with a row for each marker."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import are_marker_ids
from methcensus.formats.io.read_warnings import add_read_warning
from methcensus.formats.tables.stored import MIN_BATCH_ROWS, StoredTable, format_cell

MAX_NAMES = 50_000_000  # of either axis
MAX_VALUES = 1 << 32


@contextmanager
def open_anndata(path: Path) -> Iterator[StoredTable]:
    with _translate_errors(path):
        file = h5py.File(path, "r", locking=False)
    with file:
        with _translate_errors(path):
            table = _wrap_file(file, path)
        yield table


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError:
        raise InputError(
            f"{path} is a damaged, truncated or compressed HDF5 file. Decompress it, or get a fresh copy."
        ) from None


def _wrap_file(file: Any, path: Path) -> StoredTable:
    if "obs" not in file or "var" not in file:
        raise InputError(
            f"{path} is an HDF5 file, but not AnnData: it has no obs and var. "
            "Export its table as .h5ad, Parquet or CSV, which regress-deconv takes."
        )
    matrix = _find_matrix(file, path)
    is_dense = isinstance(matrix, h5py.Dataset)
    attributes = matrix.attrs
    shape = tuple(map(int, matrix.shape if is_dense else attributes.get("shape", attributes.get("h5sparse_shape"))))
    if max(shape) > MAX_NAMES or shape[0] * shape[1] > MAX_VALUES:
        raise InputError(
            f"{path} has a matrix of {shape[0]:,} × {shape[1]:,}. The limits are {MAX_VALUES:,} values and "
            f"{MAX_NAMES:,} rows or columns. Save a subset."
        )
    observations, variables = (_read_index(file[key], size) for key, size in zip(("obs", "var"), shape, strict=True))
    marker_axis = 0 if are_marker_ids(observations) and not are_marker_ids(variables) else 1
    markers, samples = (variables, observations) if marker_axis else (observations, variables)
    # An array's beta is never exactly 0, so a probe that a sparse matrix omits was not measured.
    has_probes = are_marker_ids(markers)
    # Each chunk is then decompressed once.
    chunk_extent = matrix.chunks[marker_axis] if is_dense and matrix.chunks else 1
    if not is_dense:
        matrix = _read_sparse_matrix(matrix, shape).asformat("csc" if marker_axis else "csr")
        if (absent_count := shape[0] * shape[1] - matrix.nnz) > 0:
            meaning = "missing" if has_probes else "0. Store NaN for those that were not measured"
            add_read_warning(
                f"{path}: {absent_count:,} of {shape[0] * shape[1]:,} values are not stored in its sparse matrix, "
                f"and count as {meaning}."
            )
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"{path} has a matrix of type {matrix.dtype}, not of real numbers. Store the levels in X.")

    def read_numbers(columns: list[int], row_count: int) -> Iterator[Floats]:
        row_count = -(-min(max(row_count, MIN_BATCH_ROWS), max(len(markers), 1)) // chunk_extent) * chunk_extent
        indices = np.array(columns, dtype=np.intp) - 1
        with _translate_errors(path):
            for start in range(0, len(markers), row_count):
                rows = slice(start, min(start + row_count, len(markers)))
                block = matrix[:, rows].T if marker_axis else matrix[rows]
                with np.errstate(invalid="ignore"):  # a signalling NaN
                    values = (block if is_dense else block.toarray())[:, indices].astype(float, copy=False)
                yield np.where(values == 0, np.nan, values) if has_probes and not is_dense else values

    return StoredTable(["", *samples], {0: markers}, read_numbers)


def _find_matrix(file: Any, path: Path) -> Any:
    """X, or else the only layer."""
    if "X" in file and file["X"].attrs.get("encoding-type") != "null":
        return file["X"]
    layers = list(file.get("layers", ()))
    if len(layers) != 1:
        description = f"the layers {format_names(layers)}" if layers else "no layers"
        raise InputError(f"{path} has no matrix X, and {description}. Store the levels in X.")
    return file["layers"][layers[0]]


def _read_index(frame: Any, length: int) -> list[str]:
    if isinstance(frame, h5py.Dataset):  # before anndata 0.7, a record array whose first field is the index
        if frame.shape != (length,):
            raise ValueError
        return _decode_names(frame[frame.dtype.names[0]])
    index = frame[frame.attrs["_index"]]
    if isinstance(index, h5py.Dataset):
        return _decode_names(_read_vector(index, length, length))
    if "categories" in index:
        categories = _decode_names(_read_vector(index["categories"], 0, MAX_NAMES))
        return [categories[code] if code >= 0 else "" for code in _read_vector(index["codes"], length, length).tolist()]
    values, mask = (_read_vector(index[key], length, length) for key in ("values", "mask"))
    return ["" if is_missing else name for name, is_missing in zip(_decode_names(values), mask.tolist(), strict=True)]


def _read_vector(dataset: Any, min_length: int, max_length: int) -> Any:
    if dataset.ndim != 1 or not min_length <= len(dataset) <= max_length:
        raise ValueError
    return dataset[()]


def _decode_names(values: Any) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else format_cell(value) for value in values.tolist()]


def _read_sparse_matrix(group: Any, shape: tuple[int, ...]) -> Any:
    from scipy import sparse

    encoding = group.attrs.get("encoding-type") or group.attrs["h5sparse_format"]
    encoding = encoding.decode() if isinstance(encoding, bytes) else encoding
    value_count = shape[0] * shape[1]
    data, indices, offsets = (
        _read_vector(group[key], 0, value_count + max(shape) + 1) for key in ("data", "indices", "indptr")
    )
    if offsets[-1] != len(data) or (np.diff(offsets.astype(np.int64)) < 0).any():
        raise ValueError
    array_class: Any = {"csr": sparse.csr_array, "csc": sparse.csc_array}[encoding.removesuffix("_matrix")]
    matrix = array_class((data.astype(np.float32) if data.dtype == np.float16 else data, indices, offsets), shape)
    matrix.check_format(full_check=True)
    return matrix
