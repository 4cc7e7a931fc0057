"""Paths and small generated data sets that many tests use."""

import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "assets" / "demo"
SHARED = ROOT.parent / "shared" / "data"


def get_real_data(name):
    """A real data file or a peer's output. These cannot be shipped with the project."""
    if not SHARED.is_dir():
        pytest.skip("the real data in ../shared/data are absent")
    return SHARED / name


@contextmanager
def limit_file_size(byte_count):
    """Larger writes fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_table(path):
    return pd.read_csv(path, sep="\t", index_col=0, converters={0: str})


def read_peer_fractions(name, method, **filters):
    table = pd.read_csv(get_real_data(f"arrays/expected/{name}.tsv.gz"), sep="\t")
    for column, value in {"method": method, **filters}.items():
        table = table[table[column] == value]
    assert len(table)
    return table.pivot(index="sample", columns="cell_type", values="fraction")


def compute_max_difference(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.to_numpy() - expected.loc[actual.index, actual.columns].to_numpy()).max()


def simulate_purified(rng, n_probes=600, n_types=4, n_replicates=6, planted=20, noise=0.03):
    """Probes × samples, and each sample's type. The first `planted` probes set type0 apart, and so on."""
    levels = np.tile(rng.choice([0.1, 0.9], (n_probes, 1)), n_types)
    for k in range(n_types):
        levels[k * planted : (k + 1) * planted, k] = 1 - levels[k * planted : (k + 1) * planted, k]
    types = pd.Series({f"t{k}_{r}": f"type{k}" for k in range(n_types) for r in range(n_replicates)}, name="cell_type")
    values = np.repeat(levels, n_replicates, axis=1) + rng.normal(0, noise, (n_probes, len(types)))
    probes = pd.Index([f"cg{number:08d}" for number in range(n_probes)], name="probe")
    return pd.DataFrame(values.clip(0.001, 0.999), probes, types.index), types.rename_axis("sample")


def simulate_betas(rng, n_markers=120, n_types=4, n_samples=5, noise=0.02):
    """Betas, a reference and the true fractions."""
    probes = pd.Index([f"cg{number:08d}" for number in range(n_markers)], name="probe")
    types, samples = [f"type{k}" for k in range(n_types)], [f"s{j}" for j in range(n_samples)]
    reference = pd.DataFrame(0.03 + 0.94 * rng.beta(0.3, 0.3, (n_markers, n_types)), probes, types)
    truth = pd.DataFrame(rng.dirichlet(np.full(n_types, 0.7), n_samples), samples, types)
    betas = (reference @ truth.T + noise * rng.standard_t(4, (n_markers, n_samples))).clip(0.001, 0.999)
    return betas, reference, truth


def simulate_blood(rng, type_count=6, sample_count=40, noise=0.02):
    """Betas, a reference with 100 markers for each type, and the true fractions."""
    is_target = np.arange(100 * type_count)[:, None] % type_count == np.arange(type_count)
    is_high = is_target ^ (rng.random((len(is_target), 1)) < 0.7)
    levels = np.where(is_high, rng.beta(30, 3, is_high.shape), rng.beta(3, 30, is_high.shape))
    reference = pd.DataFrame(levels, [f"cg{index:08d}" for index in range(len(levels))]).add_prefix("type")
    truth = pd.DataFrame(rng.dirichlet(np.full(type_count, 2), sample_count)).add_prefix("type").rename("s{}".format)
    return (reference @ truth.T + rng.normal(0, noise, (len(levels), sample_count))).clip(0, 1), reference, truth
