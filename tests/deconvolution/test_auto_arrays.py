"""The default estimator on arrays: its equations, its invariance, and the evidence for its statuses."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

from methcensus import deconvolve, fetch_references, select_markers, simulate_mixtures
from methcensus.core.catalogue import get_published_table
from methcensus.deconvolution.methods.auto import constants
from support import compute_max_difference, get_real_data, simulate_blood, simulate_purified


def fit_one_sample(levels, reference):
    """The model of docs/accuracy.md for a plain table, with SciPy's bounded least squares."""
    type_count = reference.shape[1]
    contrasts = (reference.var(axis=1, keepdims=True) + constants.CONTRAST_FLOOR) ** constants.CONTRAST_POWER
    shapes = (reference * (1 - reference) + 0.01) ** 2 / contrasts
    weights, curve, curve_sd = 1 / shapes.mean(axis=1), np.zeros(len(levels)), 1
    for _ in range(constants.ROUND_COUNT):
        design = np.column_stack([reference, np.ones(len(levels)), curve])
        rows = np.vstack([design * np.sqrt(weights)[:, None], np.eye(type_count + 2)[-1] / curve_sd])
        bounds = [0] * type_count + [-np.inf] * 2, np.inf
        coefficients = lsq_linear(rows, np.append(levels * np.sqrt(weights), 0), bounds, "bvls").x
        gain, squares = coefficients[:type_count].sum(), (levels - design @ coefficients) ** 2
        fractions = coefficients[:type_count] / gain
        variances = shapes @ fractions**2
        variances *= np.median(squares / variances) / 0.455
        weights = (constants.DEGREES_OF_FREEDOM + 1) / (constants.DEGREES_OF_FREEDOM * variances + squares)
        curve, curve_sd = reference @ fractions * (1 - reference @ fractions), constants.CURVATURE_SD * gain
    return fractions


def get_unknown(result):
    return result.estimates.query("cell_type == 'unknown'").set_index("sample")


def test_fractions_equal_the_stated_model(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=4, noise=0.05)
    betas = betas.mask(rng.random(betas.shape) < 0.1)
    actual = deconvolve(betas, reference).fractions
    for name, levels in betas.items():
        expected = fit_one_sample(levels.dropna().to_numpy(), reference[levels.notna()].to_numpy())
        assert actual.loc[name, reference.columns].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("source", ["one-sided markers", "whole array", "replicates"])
def test_an_affine_change_of_levels_moves_no_fraction(source, rng):
    if source == "replicates":
        levels, types = simulate_purified(rng)
        reference, betas = (
            select_markers(levels, types[::2]).reference,
            simulate_mixtures(levels, types[1::2], 8).levels,
        )
    else:
        betas, reference, _ = simulate_blood(rng, sample_count=8)
        reference = reference[reference.median(axis=1) > 0.5]
    if source == "whole array":
        others = rng.beta(0.5, 0.5, (9000, 8)) * 0.94 + 0.02
        betas = pd.concat([betas, pd.DataFrame(others, [f"cg1{n:07d}" for n in range(9000)], betas.columns)])
    before, after = deconvolve(betas, reference), deconvolve(0.08 + 0.85 * betas, reference)
    assert compute_max_difference(after.fractions, before.fractions) < 1e-6
    assert after.samples.gain.to_numpy() == pytest.approx(0.85 * before.samples.gain) and set(after.samples.status) == {
        "good"
    }


def test_a_plate_effect_moves_no_fraction_of_real_blood():
    betas = pd.read_csv(get_real_data("arrays/bulk/liu2013_blood_50.tsv.gz"), sep="\t", index_col=0)
    reference = get_real_data("arrays/references/epidish_centDHSbloodDMC.tsv.gz")
    before, after = deconvolve(betas, reference), deconvolve(0.08 + 0.85 * betas, reference)
    assert compute_max_difference(after.fractions, before.fractions) < 1e-6


def test_the_range_of_a_whole_array_is_the_same_from_a_file_and_a_frame(rng, tmp_path):
    """Two symmetric cell types leave the gain undetermined without it."""
    probes, is_high = [f"cg{n:08d}" for n in range(20_000)], rng.random(20_000) < 0.5
    levels = pd.DataFrame(
        0.03 + 0.92 * np.column_stack([is_high, is_high ^ (np.arange(20_000) < 99)]), probes, ["a", "b"]
    )
    betas = (0.1 + 0.7 * levels @ [0.9, 0.1] + rng.normal(0, 0.002, 20_000)).to_frame("s")
    betas.sample(frac=1, random_state=0).to_csv(tmp_path / "betas.csv")
    from_frame, from_file = (deconvolve(source, levels[1:99]).fractions for source in (betas, tmp_path / "betas.csv"))
    assert from_file.a["s"] == pytest.approx(0.9, abs=0.01) and compute_max_difference(from_frame, from_file) < 1e-9


def test_marker_weights_are_used(rng):
    betas, reference, truth = simulate_blood(rng, sample_count=1)
    betas[:400] = (reference[:400] @ np.full(6, 1 / 6)).to_numpy()[:, None]
    result = deconvolve(betas, reference.assign(weight=np.where(np.arange(600) < 400, 1e-4, 1)))
    assert compute_max_difference(result.fractions[truth.columns], truth) < 0.02 and not result.qc["warnings"][:-1]


@pytest.mark.parametrize(
    ("offset", "gain", "reason"),
    [(0.3, 0.7, "unmethylated markers read 0.30 too high"), (0, 0.6, "methylated markers read 0.40 too low")],
)
def test_a_large_loss_of_range_is_doubtful_and_named(offset, gain, reason, rng):
    betas, reference, _ = simulate_blood(rng, sample_count=1, noise=0.005)
    result = deconvolve(offset + gain * betas, reference)
    assert result.samples.status.iloc[0] == "doubtful" and result.samples.reason.iloc[0].startswith(reason)
    assert get_unknown(result).high.iloc[0] == 1


@pytest.mark.parametrize("method", ["auto", "rpc"])
def test_failed_detection_is_never_good(method, rng):
    betas, reference, _ = simulate_blood(rng, sample_count=2)
    p_values = {"s0 Detection Pval": 0.0, "s1 Detection Pval": 0.5 * (np.arange(600) % 5 == 0)}
    samples = deconvolve(betas.assign(**p_values), reference, method).samples
    assert samples.reason.tolist() == ["", "20% of its probes failed detection"]
    assert samples.checks.str.contains("detection").all()
    assert not deconvolve(betas, reference, method).samples.checks.str.contains("detection").any()


def test_without_agreeing_probes_foreign_dna_is_not_tested(run, rng):
    betas, reference, _ = simulate_blood(rng, sample_count=5)
    betas.to_csv("betas.csv")
    reference.to_csv("reference.csv")
    assert "Foreign DNA was not tested in 5" in run("regress-deconv", "betas.csv", "--reference", "reference.csv")
    result = deconvolve(betas, reference)
    assert set(result.samples.checks) == {"fit, range"} and set(result.samples.foreign_dna) == {"not tested"}
    assert (get_unknown(result).high >= 0.5).all() and get_unknown(result).detected.isna().all()


def test_invariant_probes_show_a_type_that_the_reference_lacks(rng):
    levels, types = simulate_purified(rng, n_types=5)
    known = types[(types != "type4") & (np.arange(len(types)) % 2 == 0)]
    foreign = np.repeat([0, 0.3], 10)
    truth = (
        pd.DataFrame(rng.dirichlet(np.ones(4), 20) * (1 - foreign[:, None])).add_prefix("type").assign(type4=foreign)
    )
    mixed = simulate_mixtures(levels, types[1::2], truth.rename("s{}".format)).levels
    result = deconvolve(mixed, select_markers(levels, known).reference)
    unknown = get_unknown(result)
    assert result.samples.status.tolist() == ["good"] * 10 + ["doubtful"] * 10
    assert result.samples.reason[10:].str.contains("all cell types agree are shifted").all()
    assert ((unknown.low <= foreign) & (foreign <= unknown.high)).all() and unknown.high[:10].max() == 0.2


@pytest.mark.parametrize("is_prefetched", [False, True])
def test_blood_references_borrow_invariant_probes_from_the_tissue_atlas(is_prefetched, publish, rng, monkeypatch):
    betas, reference, _ = simulate_blood(rng, sample_count=2, noise=0.01)
    probes, blood = [f"cg2{n:07d}" for n in range(400)], rng.choice([0.05, 0.95], 400)
    atlas = pd.DataFrame(dict.fromkeys(get_published_table("tissues").background, blood), probes)
    atlas["Colon"] = np.where(np.arange(400) % 10, 0.9 * blood + 0.05, 1 - blood)
    publish.add_plain_table("blood", reference)
    publish.add_plain_table("tissues", atlas)
    if is_prefetched:
        assert list(fetch_references("blood")) == ["blood"]
        monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    others = pd.DataFrame({"s0": blood, "s1": 0.8 * blood + 0.2 * atlas.Colon}) + rng.normal(0, 0.01, (400, 2))
    assert deconvolve(pd.concat([betas, others]), "blood").samples.foreign_dna.tolist() == ["not found", "suspected"]
    assert set(deconvolve(betas, "blood").samples.foreign_dna) == {"not tested"}


def test_a_blood_reference_is_fetched_from_a_mirror_that_lacks_the_atlas(publish, run, rng):
    publish.add_plain_table("blood", simulate_blood(rng)[1])
    assert "cannot be tested for foreign DNA" in run("references", "fetch", "blood", "--prefix", "p")
    assert sorted(path.name for path in Path().iterdir()) == ["p.blood.tsv", "p.qc.json"]


def test_the_test_for_each_type_is_corrected_for_their_number(rng):
    _, reference, _ = simulate_blood(rng, type_count=20)
    errors = rng.normal(0, 0.03, (len(reference), 200))
    betas = pd.DataFrame(reference.iloc[:, :2].to_numpy() @ [[0.7], [0.3]] + errors, reference.index).add_prefix("s")
    estimates = deconvolve(betas, reference).estimates.query("cell_type != 'unknown'")
    is_present = estimates.cell_type.isin(["type0", "type1"])
    assert (
        estimates.detected[is_present].all() and estimates[~is_present].groupby("sample").detected.any().mean() <= 0.05
    )
    assert ((estimates.low > 0) == estimates.detected).all()
