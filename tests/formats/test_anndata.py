"""AnnData files."""

import numpy as np
import pytest

from methcensus import InputError
from methcensus.formats.io.read_warnings import collect_read_warnings
from methcensus.formats.microarray.matrix import open_matrix, read_matrix
from saved_anndata import save_anndata
from saved_tables import assert_matrix_equals
from support import simulate_betas

PROBES = [f"cg{number:08}" for number in range(6)]
LEVELS = np.linspace(0.1, 0.6, 6)

h5py = pytest.importorskip("h5py")


@pytest.fixture
def betas(rng):
    return simulate_betas(rng, n_markers=30, n_samples=3)[0].round(3)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("encoding", ["array", "csr_matrix", "csc_matrix"])
def test_anndata_is_read_in_either_orientation(encoding, is_transposed, betas, tmp_path):
    betas.iloc[0, :2] = 0, np.nan
    path = save_anndata(betas.T if is_transposed else betas, tmp_path / "b.h5ad", encoding)
    betas.iloc[0, 0] = 0 if encoding == "array" else np.nan  # a sparse matrix does not store that probe
    with collect_read_warnings() as warnings:
        assert_matrix_equals(path, betas)
    assert len(warnings) == (encoding != "array")
    with open_matrix(path) as reader:
        np.testing.assert_array_equal(np.concatenate([block.values for block in reader.iter_blocks(7)]), betas)


def test_a_level_that_a_sparse_matrix_omits_is_0_at_a_region(betas, tmp_path):
    levels = betas.rename(lambda probe: f"region_{probe}")
    levels.iloc[0, 0] = 0
    with collect_read_warnings() as warnings:
        assert_matrix_equals(save_anndata(levels.T, tmp_path / "b.h5ad", "csr_matrix"), levels)
    assert "count as 0" in warnings[0]


def test_anndata_with_one_layer_and_a_nullable_index(betas, tmp_path):
    with h5py.File(path := save_anndata(betas.T, tmp_path / "b.h5ad"), "r+") as file:
        file.move("X", "layers/beta")
        file.move("obs/_index", "names")
        file.move("names", "obs/_index/values")
        file["obs/_index/mask"] = np.zeros(3, bool)
    assert_matrix_equals(path, betas)
    with h5py.File(path, "r+") as file:
        file["layers/m"] = file["layers/beta"]
    with pytest.raises(InputError, match="no matrix X, and the layers beta, m"):
        read_matrix(path)


def test_invalid_hdf5_files_are_refused(betas, tmp_path):
    with h5py.File(path := save_anndata(betas.T, tmp_path / "b.h5ad", "csr_matrix"), "r+") as file:
        file["X/indices"][0] = len(betas)
    with pytest.raises(InputError, match="damaged"):
        read_matrix(path)
    with h5py.File(path, "r+") as file:
        del file["obs"]
    with pytest.raises(InputError, match="not AnnData"):
        read_matrix(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="truncated"):
        read_matrix(path)
