import numpy as np
import pandas as pd
import pytest

from methcensus import celldmc, deconvolve
from methcensus.deconvolution.methods import support_vector
from methcensus.deconvolution.normalisation import normalise_values
from support import compute_max_difference, get_real_data, read_peer_fractions, read_table

EPIDISH = [("rpc", "epidish"), ("cp", "epidish_cp_inequality"), ("cp_equality", "epidish_cp_equality")]
EXACT = ("epidish", "nnls", "minfi", "meth_atlas", "bvls", "ols", "fardeep", "emeth_normal", "emeth_binom")
# The original tools stop before convergence, or round their output.
TOLERANCES = dict.fromkeys(EXACT, 1e-9) | dict.fromkeys(("ridge", "lasso", "elastic_net"), 3.5e-4)
TOLERANCES |= {"dcq": 1.01e-4, "icedt": 5e-5}
NORMALISATIONS = ("none", "QN", "col_min_max", "col_z_score", "lognorm", "min_max", "z_score")


def read_salas_tables(normalisation="none"):
    prefix = "" if normalisation == "none" else f"normalised/{normalisation}_"
    return [
        read_table(get_real_data(f"arrays/salas2018_mix/{prefix}{name}.tsv.gz")) for name in ("mixtures", "reference")
    ]


@pytest.mark.parametrize("normalisation", NORMALISATIONS)
def test_published_method_and_normalisation_combinations(normalisation):
    methods = [*TOLERANCES, "methylresolver", "emeth_laplace"]
    estimates = deconvolve(*read_salas_tables(normalisation), methods, raw=True).estimates.replace(
        {"method": {"rpc": "epidish"}}
    )
    assert estimates.method.nunique() == (15 if normalisation in ("col_z_score", "lognorm", "z_score") else 16)
    truth = read_table(get_real_data("arrays/salas2018_mix/truth.tsv"))
    for method, rows in estimates.groupby("method"):
        actual = rows.pivot(index="sample", columns="cell_type", values="fraction")
        expected = read_peer_fractions("salas2018_published", method, normalisation=normalisation)
        if method in TOLERANCES:
            assert compute_max_difference(actual, expected) < TOLERANCES[method], method
        else:  # random, or not converging
            actual_error, peer_error = (np.sqrt(((t - truth) ** 2).to_numpy().mean()) for t in (actual, expected))
            assert actual_error < peer_error + 0.001, method


@pytest.mark.parametrize(("method", "peer"), [*EPIDISH, ("cbs", "epidish_cbs")])
def test_salas_mixtures(method, peer):
    actual = deconvolve(*read_salas_tables(), method, raw=True).fractions
    assert compute_max_difference(actual, read_peer_fractions("salas2018_rerun", peer)) < 1e-8


def test_the_solver_of_cbs_for_large_references_is_near_the_original(monkeypatch):
    monkeypatch.setattr(support_vector, "MAX_LIBSVM_MARKERS", 0)
    actual = deconvolve(*read_salas_tables(), "cbs").fractions
    assert 1e-8 < compute_max_difference(actual, read_peer_fractions("salas2018_rerun", "epidish_cbs")) < 0.01


@pytest.mark.parametrize(("method", "peer"), EPIDISH)
def test_liu_blood(method, peer):
    betas = read_table(get_real_data("arrays/bulk/liu2013_blood_50.tsv.gz"))
    reference = read_table(get_real_data("arrays/references/epidish_centDHSbloodDMC.tsv.gz"))
    result = deconvolve(betas, reference, method, raw=True)
    assert compute_max_difference(result.fractions, read_peer_fractions("liu2013_blood_50_epidish", peer)) < 1e-8
    assert set(result.samples.status) == {"good"}


@pytest.mark.parametrize(("method", "peer"), [("rpc", "RPC"), ("cp", "CP")])
def test_hepidish(method, peer):
    coarse, fine = (
        get_real_data(f"arrays/references/epidish_{name}.tsv.gz") for name in ("centEpiFibIC", "centBloodSub")
    )
    actual = deconvolve(
        get_real_data("arrays/bulk/epidish_dummy_10.tsv.gz"), coarse, method, subtypes=("IC", fine), raw=True
    )
    assert compute_max_difference(actual.fractions, read_peer_fractions("epidish_dummy_10_hepidish", peer)) < 1e-8


def test_quantile_normalisation_with_ties():
    expected = read_table(get_real_data("arrays/expected/quantile_ties.tsv.gz"))
    rounded = read_salas_tables()[0].loc[expected.index, expected.columns].map(lambda level: float(f"{level:.2f}"))
    assert normalise_values(rounded.to_numpy(), "qn") == pytest.approx(expected.to_numpy(), abs=1e-9)


def test_celldmc():
    levels, sheet = (
        read_table(get_real_data(f"arrays/bulk/liu2013_ra_100{suffix}")) for suffix in (".tsv.gz", "_samples.tsv")
    )
    fractions = read_table(get_real_data("arrays/expected/liu2013_ra_100_rpc.tsv.gz"))
    actual = celldmc(levels, fractions, sheet, "disease", ["age", "gender"], original=True).set_index(
        ["probe", "cell_type"]
    )
    expected = pd.read_csv(get_real_data("arrays/expected/liu2013_ra_100_celldmc.tsv.gz"), sep="\t", index_col=[0, 1])
    assert actual.loc[expected.index].drop(columns="term").to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-7)


@pytest.mark.parametrize(
    ("atlas", "result_name"),
    [
        ("U250.l4.hg19.full", "sorted31.U250full"),
        ("U250.l4.hg19.full", "sorted31.U250full.include31"),
        ("U25.l4.hg19", "tissues.U25.l4.hg19"),
        ("U250.l4.hg19.full", "tissues.U250.l4.hg19.full"),
    ],
)
def test_uxm(atlas, result_name):
    expected = pd.read_csv(get_real_data(f"reads/expected/uxm/{result_name}.csv"), index_col=0).T
    files = [
        get_real_data(f"reads/{'mixtures' if name == 'sorted31' else 'uxm'}/{name}.pat.gz") for name in expected.index
    ]
    include = list(expected.columns) if "include" in result_name else ()
    actual = deconvolve(files, get_real_data(f"reads/uxm/Atlas.{atlas}.tsv.gz"), "uxm", include=include)
    assert compute_max_difference(actual.fractions, expected) < 1e-6


def test_celfie_detects_placenta_only_in_pregnancy():
    table = get_real_data("reads/mixtures/celfie_cfdna.tsv.gz")
    actual = deconvolve(table, table, "celfie").fractions
    pregnant = actual.index.str.startswith("preg")
    assert actual.placenta[pregnant].min() > 0.03 > 0.015 > actual.placenta[~pregnant].max()
    expected = read_table(next(get_real_data("reads/expected/celfie").iterdir()))
    assert (actual.placenta - expected.placenta).abs().max() < 0.01
    assert deconvolve(table, table, "celfie", threads=2).fractions.equals(actual)


def test_every_published_reference_recovers_its_cell_types():
    paths = sorted(get_real_data("arrays/references").iterdir())
    assert paths
    for path in paths:
        reference = read_table(path)
        assert deconvolve(reference, reference).fractions.to_numpy().diagonal() == pytest.approx(1, abs=1e-4)
