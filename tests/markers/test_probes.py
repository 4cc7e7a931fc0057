"""marker-select on arrays."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats

from methcensus import deconvolve, select_markers, simulate_mixtures
from methcensus.core.statistics import adjust_p_values
from methcensus.markers.idol import fit_leave_one_out
from methcensus.markers.probes import select_by_welch
from methcensus.markers.statistics import Moments
from support import compute_max_difference, get_real_data, read_table, simulate_purified


def test_statistics_equal_r():
    r_results = pd.read_csv(get_real_data("arrays/expected/cimpleg_train_tests.tsv.gz"), sep="\t", index_col=0)
    types = read_table(get_real_data("arrays/purified/cimpleg_train_samples.tsv")).cell_type
    names = r_results.cell_type.unique()
    types = types[types.isin(names)]
    levels = read_table(get_real_data("arrays/purified/cimpleg_train.tsv.gz"))[types.index]
    moments = Moments.from_values(levels.to_numpy(), types.map(list(names).index).to_numpy(), len(names))
    for k, name in enumerate(names):
        p = moments.compute_max_welch_p(k)
        actual = [
            p,
            adjust_p_values(p),
            moments.compute_difference(k),
            moments.compute_welch_t(k),
            moments.compute_pooled_t(k),
        ]
        expected = r_results[r_results.cell_type == name].loc[levels.index].iloc[:, 1:6]
        assert np.transpose(actual) == pytest.approx(expected.to_numpy(), rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [3, 500])
def test_welch_rule_matches_testing_every_probe(seed, count):
    rng = np.random.default_rng(seed)
    type_indices = np.repeat([0, 1, 2], [4, 6, 9])
    values = rng.normal(size=(300, 19)) * rng.uniform(0.2, 2, (300, 1)) + rng.normal(0, 1.5, (300, 3))[:, type_indices]
    values[rng.random(300) < 0.2, 5] = np.nan
    for k, selected_rows in enumerate(select_by_welch(Moments.from_values(values, type_indices, 3), count)):
        target, options = values[:, type_indices == k], {"axis": 1, "equal_var": False, "nan_policy": "omit"}
        p = np.max(
            [scipy.stats.ttest_ind(target, values[:, type_indices == j], **options).pvalue for j in {0, 1, 2} - {k}],
            axis=0,
        )
        order = np.argsort(-np.abs(np.nanmean(target, axis=1) - np.nanmean(values[:, type_indices != k], axis=1)))
        assert selected_rows.tolist() == order[scipy.stats.false_discovery_control(p)[order] < 0.05][:count].tolist()


@pytest.mark.parametrize("rule", ["auto", "welch", "minfi_any"])
def test_selects_exactly_the_simulated_markers(rule, rng):
    levels, types = simulate_purified(rng)
    result = select_markers(levels.mask(rng.random(levels.shape) < 0.02), types, rule, 20)
    markers = result.reference.query("target != 'invariant'")
    assert markers.target.sort_index().tolist() == [f"type{k}" for k in range(4) for _ in range(20)]
    assert not result.qc["short_types"]


def test_minfi_selects_half_in_each_direction(rng):
    reference = select_markers(*simulate_purified(rng), "minfi", 10).reference
    assert (reference.query("target == 'type0'").type0 > 0.5).tolist() == [True] * 5 + [False] * 5


def test_invariant_probes_affect_only_the_default_method(rng):
    levels, types = simulate_purified(rng)
    result = select_markers(levels, types, markers=20)
    reference, mixed = result.reference, simulate_mixtures(levels, types, 5).levels
    is_invariant = reference.target == "invariant"
    assert result.qc["invariant_probes"] == is_invariant.sum() >= 500 and result.qc["markers"] == 80
    assert not set(reference.index[is_invariant]) & set(levels.index[:80])
    assert deconvolve(mixed, reference, "rpc").fractions.equals(
        deconvolve(mixed, reference[~is_invariant], "rpc").fractions
    )
    assert set(deconvolve(mixed, reference).samples.foreign_dna) == {"not found"}
    assert set(deconvolve(mixed, reference[~is_invariant]).samples.foreign_dna) == {"not tested"}


@pytest.mark.parametrize("replicate_count", [2, 3])
def test_few_replicates_give_every_type_markers_as_good_as_all_probes(replicate_count, rng):
    levels, types = simulate_purified(rng, 3000, n_types=8, n_replicates=2 * replicate_count, planted=40, noise=0.08)
    is_training = np.arange(len(types)) % 2 == 0
    result = select_markers(levels, types[is_training], markers=40)
    assert set(result.qc["markers_by_type"].values()) == {40}
    mixed = simulate_mixtures(levels, types[~is_training], 40)
    selected_error, full_error = (
        np.sqrt(np.mean((deconvolve(mixed.levels, reference, "nnls").fractions - mixed.truth) ** 2))
        for reference in (result.reference, levels.T.groupby(types[is_training]).mean().T)
    )
    assert selected_error < 1.1 * full_error


@pytest.mark.parametrize("retained", [slice(5, None), slice(None, None, 6)])
def test_unreplicated_types_get_markers_and_a_warning(retained, rng):
    levels, types = simulate_purified(rng)
    result = select_markers(levels, types[retained], markers=20)
    assert set(result.reference.query("target != 'invariant'").index) == set(levels.index[:80])
    assert "one sample of type0" in result.qc["warnings"][-1]


def test_correlated_types_raise_a_warning(rng):
    levels, types = simulate_purified(rng)
    levels.iloc[:40, :12] = np.tile(levels.iloc[:40, :6], 2) + rng.normal(0, 0.01, (40, 12))
    assert "correlation above 0.8: type0 and type1" in " ".join(select_markers(levels, types).qc["warnings"])


def test_leave_one_out_update_matches_refitting(rng):
    reference = rng.random((15, 4))
    mixed = rng.dirichlet(np.full(4, 0.3), 6) @ reference.T + rng.normal(0, 0.1, (6, 15))
    expected = [[scipy.optimize.nnls(np.delete(reference, j, 0), np.delete(y, j))[0] for y in mixed] for j in range(15)]
    assert fit_leave_one_out(reference, mixed)[1:] == pytest.approx(np.array(expected), abs=1e-8)


def test_idol_avoids_noisy_markers(rng):
    levels, types = simulate_purified(rng, 200, planted=50)
    training = simulate_mixtures(levels, types, 12)
    training.levels.iloc[::2] += rng.normal(0, 0.1, (100, 12))
    training_data = (training.levels.clip(0, 1), training.truth)
    reference = select_markers(levels, types, "idol", 10, training=training_data, iterations=300).reference
    assert len(reference) == 40 and reference.index.isin(levels.index[1::2]).mean() > 0.6


def test_command_matches_library_for_each_matrix_layout(rng, run, assert_command_fails, tmp_path, monkeypatch):
    monkeypatch.setattr("methcensus.loaders.purified_arrays.BLOCK_PROBES", 149)
    levels, types = simulate_purified(rng)
    expected = select_markers(levels, types, markers=20).reference
    types.to_csv("sheet.csv")
    np.log2(levels / (1 - levels)).rename("{}_TC21".format).assign(other=0).to_csv("m.csv")
    levels.iloc[:, :10].T.to_csv("first.csv")
    levels.iloc[::-1, 10:].to_csv("second.csv")
    for matrices in (["m.csv"], ["first.csv", "second.csv"]):
        run("marker-select", *matrices, "--samples", "sheet.csv", "--markers", 20)
        written = read_table("methcensus.reference.tsv")
        assert compute_max_difference(written.drop(columns="target"), expected.drop(columns="target")) < 2e-6
    assert json.loads((tmp_path / "methcensus.qc.json").read_text())["probes"] == 600
    assert "no column for t1_4" in assert_command_fails("marker-select", "first.csv", "--samples", "sheet.csv")


def test_reference_normalisation_is_applied_to_samples(rng, run):
    levels, types = simulate_purified(rng)
    mixed = simulate_mixtures(levels, types, 5)
    for name, table in (("sheet", types), ("pure", levels), ("mixed", mixed.levels)):
        table.to_csv(f"{name}.csv")
    run("marker-select", "pure.csv", "--samples", "sheet.csv", "--markers", 20, "--normalise", "z_score")
    run("regress-deconv", "mixed.csv", "--reference", "methcensus.reference.tsv", "--method", "nnls", "--prefix", "out")
    assert set(read_table("out.samples.tsv").method) == {"nnls+z_score"}
    assert compute_max_difference(read_table("out.fractions.tsv"), mixed.truth) < 0.03
