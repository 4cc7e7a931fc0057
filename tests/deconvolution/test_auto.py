"""The default estimator, and calibration."""

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve, select_markers, simulate_mixtures
from support import compute_max_difference, get_real_data, read_table, simulate_betas, simulate_blood, simulate_purified


def compute_rmse(fractions, truth):
    return np.sqrt(((fractions[truth.columns] - truth) ** 2).to_numpy().mean())


def compute_coverage(result, truth):
    rows = result.estimates.merge(truth.stack().rename("true"), left_on=["sample", "cell_type"], right_index=True)
    return rows.true.between(rows.low, rows.high).mean()


def test_intervals_cover_the_truth_and_scale_with_noise(rng):
    widths = []
    for noise in (0.01, 0.04):
        betas, reference, truth = simulate_blood(rng, noise=noise)
        result = deconvolve(betas, reference)
        assert compute_coverage(result, truth) > 0.9 and set(result.samples.status) == {"good"}
        assert (result.fractions.unknown == 0).all()
        widths.append(result.estimates.query("cell_type != 'unknown'").eval("high - low").mean())
    assert 2 < widths[1] / widths[0] < 5 and widths[0] < 0.05


@pytest.mark.parametrize("evidence", ["its markers", "the range of the array", "none"])
def test_a_missing_type_is_unknown_or_within_its_interval(evidence, rng):
    betas, reference, truth = simulate_blood(rng)
    expected = truth.type0[truth.type0.between(0.2, 0.5)]
    incomplete = reference.drop(columns="type0")[(evidence == "its markers") | (np.arange(600) % 6 > 0)]
    if evidence == "the range of the array":
        others = rng.choice(reference.to_numpy().ravel(), (20_000, 1)).repeat(betas.shape[1], axis=1)
        betas = pd.concat([betas, pd.DataFrame(others, [f"cg1{n:07d}" for n in range(20_000)], betas.columns)])
    result = deconvolve(betas[expected.index], incomplete)
    unknown = result.estimates.query("cell_type == 'unknown'").set_index("sample")
    assert len(expected) > 5 and expected.between(unknown.low, unknown.high).all()
    assert set(result.samples.status) == {"doubtful"} and set(result.samples.foreign_dna) == {"suspected"}
    if evidence != "none":
        assert (unknown.fraction - expected).abs().mean() < 0.07
        assert result.samples.reason.str.contains("like no cell type").all()


@pytest.mark.parametrize("size", [0.3, 1])
def test_failed_probes_are_not_an_unknown_type(size, rng):
    betas, reference, truth = simulate_blood(rng)
    corrupted = (betas + size * rng.uniform(-1, 1, betas.shape) * (rng.random(betas.shape) < 0.05)).clip(0, 1)
    fractions = deconvolve(corrupted, reference).fractions
    assert (fractions.unknown == 0).all()
    assert compute_rmse(fractions, truth) < 1.1 * compute_rmse(deconvolve(corrupted, reference, "rpc").fractions, truth)


def test_inverted_shuffled_and_random_levels_are_never_good(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=10)
    other_tissue = pd.DataFrame(rng.beta(0.4, 0.4, betas.shape), betas.index, betas.columns)
    for invalid in (1 - betas, betas.set_axis(rng.permutation(betas.index)), other_tissue):
        assert "good" not in set(deconvolve(invalid, reference).samples.status)


def test_replicates_correct_correlated_errors(rng):
    levels, types = simulate_purified(rng, 200, n_replicates=24, planted=50, noise=0.01)
    batches = (
        rng.normal(0, 0.02, (200, 3))
        + 0.06 * np.repeat(np.eye(4, 3), 50, axis=0) * np.sign(0.5 - levels.median(axis=1).to_numpy())[:, None]
    )
    levels = 0.15 + 0.7 * levels + batches @ rng.normal(size=(3, len(types)))
    reference = select_markers(levels, types[::2], markers=50).reference
    mixed = simulate_mixtures(levels, types[1::2], 60)
    learned, baseline = (deconvolve(mixed.levels, table) for table in (reference, reference[types.unique()]))
    assert compute_rmse(learned.fractions, mixed.truth) < 0.5 * compute_rmse(baseline.fractions, mixed.truth)
    assert compute_coverage(learned, mixed.truth) > 0.9
    single = deconvolve(mixed.levels.iloc[:, [7]], reference)
    assert compute_max_difference(single.fractions, learned.fractions.iloc[[7]]) < 1e-9


def test_accuracy_on_real_mixtures_and_blood():
    names = ("mixtures.tsv.gz", "reference.tsv.gz", "truth.tsv")
    betas, reference, truth = (read_table(get_real_data(f"arrays/salas2018_mix/{name}")) for name in names)
    assert compute_rmse(deconvolve(betas, reference).fractions, truth) < 0.0154  # NNLS's
    assert deconvolve(betas, reference, calibrate=truth).qc["calibration"]["auto"]["rmse_cross_validated"] < 0.0089
    blood = deconvolve(
        get_real_data("arrays/bulk/liu2013_blood_50.tsv.gz"),
        get_real_data("arrays/references/epidish_centDHSbloodDMC.tsv.gz"),
    )
    assert set(blood.samples.status) == {"good"} and blood.fractions.unknown.max() == 0


def test_calibration_removes_a_bias_and_can_be_applied_later(rng):
    _, reference, truth = simulate_blood(rng, 4, 30)
    yields = truth * [1.3, 1, 1, 0.8]  # some cell types give more DNA
    betas = reference @ yields.div(yields.sum(axis=1), axis=0).T + rng.normal(0, 0.01, (400, 30))
    baseline, calibrated = deconvolve(betas, reference), deconvolve(betas, reference, calibrate=100 * truth[:15])
    assert compute_rmse(calibrated.fractions[15:], truth[15:]) < 0.5 * compute_rmse(baseline.fractions[15:], truth[15:])
    reapplied = deconvolve(betas.iloc[:, 15:], reference, calibration=calibrated.calibration)
    assert compute_max_difference(reapplied.fractions, calibrated.fractions[15:]) < 1e-9
    with pytest.raises(InputError, match="same --method"):
        deconvolve(betas, reference, "rpc", calibration=calibrated.calibration)


@pytest.mark.parametrize("standard_count", [1, 3, 8])
def test_calibration_is_the_identity_with_few_standards_or_no_bias(standard_count, rng):
    betas, reference, truth = simulate_betas(rng, n_samples=12)
    result = deconvolve(betas, reference, calibrate=truth[:standard_count])
    assert not result.qc["calibration"]["auto"]["applied"]
    assert compute_max_difference(result.fractions, deconvolve(betas, reference).fractions) < 1e-12
