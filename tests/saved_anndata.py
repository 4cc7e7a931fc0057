"""A DataFrame in AnnData's on-disk layout."""

import pytest
from scipy import sparse


def save_anndata(frame, path, encoding="array"):
    """The rows are obs, and the columns var. `encoding` is array, csr_matrix or csc_matrix."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        for key, names in (("obs", frame.index), ("var", frame.columns)):
            file.create_dataset(f"{key}/_index", data=list(names), dtype=h5py.string_dtype())
            file[key].attrs["_index"] = "_index"
        if encoding == "array":
            file.create_dataset("X", data=frame.to_numpy(), compression="gzip")
        else:
            matrix = getattr(sparse, encoding)(frame.to_numpy())
            for key in ("data", "indices", "indptr"):
                file[f"X/{key}"] = getattr(matrix, key)
            file["X"].attrs["shape"] = frame.shape
        file["X"].attrs["encoding-type"] = encoding
    return path
