"""The library call: matching, scales and statuses."""

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from support import compute_max_difference, simulate_betas


def convert_to_m_values(levels):
    return np.log2(levels / (1 - levels))


EQUIVALENT_FORMS = {
    "shuffled rows": lambda betas: betas.sample(frac=1, random_state=1),
    "percent": lambda betas: betas * 100,
    "m-values": convert_to_m_values,
    "one sample in percent": lambda betas: betas * [1, 100, 1, 1, 1],
    "epicv2": lambda betas: betas.rename(lambda probe: f"{probe}_TC21"),
    "upper case": lambda betas: betas.rename(str.upper),
    "replicates": lambda betas: pd.concat(
        [(betas + 0.01).rename(lambda p: f"{p}_BC11"), (betas - 0.01).rename(lambda p: f"{p}_BC12"), betas * np.nan]
    ),
    "transposed": lambda betas: betas.T,
    "ids in a column": lambda betas: betas.reset_index(),
    "text cells": lambda betas: betas.astype(str),
    "nullable": lambda betas: betas.astype("Float64"),
    "other probes": lambda betas: pd.concat([betas, betas.rename(lambda probe: probe.replace("cg0", "cg1")) * -7]),
}


@pytest.mark.parametrize("form", EQUIVALENT_FORMS)
def test_equivalent_matrices_give_equal_fractions(form, rng):
    betas, reference, _ = simulate_betas(rng)
    expected = deconvolve(betas, reference, "nnls", raw=True).fractions
    actual = deconvolve(EQUIVALENT_FORMS[form](betas), reference, "nnls", raw=True).fractions
    assert compute_max_difference(actual, expected) < 1e-9


@pytest.mark.parametrize("form", ["percent", "m-values", "epicv2", "replicates", "transposed", "shuffled rows"])
def test_equivalent_references_give_equal_fractions(form, rng):
    betas, reference, _ = simulate_betas(rng)
    actual = deconvolve(betas, EQUIVALENT_FORMS[form](reference)).fractions
    assert compute_max_difference(actual, deconvolve(betas, reference).fractions) < 1e-9


def test_a_sample_is_independent_of_its_cohort(rng):
    betas, reference, _ = simulate_betas(rng)
    betas.iloc[:30, 0] = np.nan
    cohort = deconvolve(betas, reference).fractions
    for sample in betas:
        assert compute_max_difference(deconvolve(betas[sample], reference).fractions, cohort.loc[[sample]]) < 1e-12


@pytest.mark.parametrize("method", ["rpc", "nnls", "cp", "cp_equality"])
def test_invalid_samples_fail_with_a_reason_and_the_others_are_fitted(method, rng):
    _, reference, truth = simulate_betas(rng, 400)
    reference.iloc[:200, 1] = reference.iloc[:200, 0]
    good = reference @ truth.iloc[0]
    bad = {
        "only 0 of 400": good * np.nan,
        "only 10 of 400": good.iloc[:10],
        "same value": good * 0 + 0.5,
        "type0 and type1 are collinear": good.iloc[:200],
        "inverted": 1 - good,
        "not betas": good * 20000,
    }
    result = deconvolve(pd.DataFrame({"good": good, **bad}), reference, method)
    assert result.fractions.loc["good"].to_numpy() == pytest.approx(truth.iloc[0].to_numpy())
    for cause in bad:
        assert result.samples.status[cause] == "failed" and cause in result.samples.reason[cause]
        assert result.fractions.loc[cause].isna().all()


def test_shuffled_and_sparse_samples_are_not_good(rng):
    betas, reference, _ = simulate_betas(rng)
    betas["s0"] = rng.permutation(betas["s0"].to_numpy())
    betas.iloc[:80, 1] = np.nan
    status = deconvolve(betas, reference).samples.status
    assert status["s0"] != "good" and list(status[1:]) == ["doubtful", "good", "good", "good"]


def test_impossible_values_are_dropped_and_counted(rng):
    betas, reference, _ = simulate_betas(rng)
    coded, masked = betas.copy(), betas.copy()
    coded.iloc[:3, 0], masked.iloc[:3, 0] = [-999, 85, np.inf], np.nan
    result = deconvolve(coded, reference)
    assert list(result.samples.impossible_values) == [3, 0, 0, 0, 0]
    assert compute_max_difference(result.fractions, deconvolve(masked, reference).fractions) == 0


def test_fit_statistics(rng):
    betas, reference, _ = simulate_betas(rng)
    result = deconvolve(betas, reference, "rpc")
    fitted = reference @ result.fractions.T
    assert result.samples.correlation.to_numpy() == pytest.approx(fitted.corrwith(betas).to_numpy())
    assert result.samples.rmse.to_numpy() == pytest.approx(np.sqrt(((fitted - betas) ** 2).mean()).to_numpy())


def test_z_scores_are_not_detected_as_m_values(rng):
    betas, reference, _ = simulate_betas(rng)
    z_scores, z_reference = (betas - 0.5) / 0.35, (reference - 0.5) / 0.35
    expected = deconvolve(betas, reference, "rpc").fractions
    assert compute_max_difference(deconvolve(z_scores, z_reference).fractions, expected) < 1e-9
    assert set(deconvolve(z_scores, reference).samples.status) == {"failed"}
    with pytest.raises(InputError, match="not betas"):
        deconvolve(betas, z_reference)


def test_reference_errors_name_their_cause(rng):
    betas, reference, _ = simulate_betas(rng)
    mistyped, mixture = reference.copy(), (reference.type0 + reference.type1) / 2
    mistyped.iloc[3, 1] = 85
    invalid_references = {
        "type0, type1 and mixture are collinear": reference.assign(mixture=mixture.round(3)),
        "flat has the same level": reference.assign(flat=0.5),
        "85 for type1 at cg00000003": mistyped,
        "empty has no values": reference.assign(empty=np.nan),
        "1 cell type columns": reference[["type0"]],
        "more than one column named type0": reference.rename(columns={"type1": "type0"}),
        "'high' is text": reference.assign(type1=[0.5, "high", *reference.type1[2:]]),
    }
    for cause, invalid in invalid_references.items():
        with pytest.raises(InputError, match=cause):
            deconvolve(betas, invalid)


def test_a_text_column_of_a_reference_is_ignored_and_reported(rng):
    betas, reference, _ = simulate_betas(rng)
    result = deconvolve(betas, reference.assign(note="high"))
    assert result.qc["reference"]["columns_without_values"] == ["note"]
    assert result.fractions.equals(deconvolve(betas, reference).fractions)


def test_input_frames_are_not_modified_and_labels_are_preserved(rng):
    betas, reference, _ = simulate_betas(rng)
    percent = (betas * 100).set_axis(range(5), axis=1)
    original = percent.copy()
    assert list(deconvolve(percent, reference).fractions.index) == list(range(5))
    assert list(deconvolve(percent.T, reference).samples.index) == list(range(5))
    pd.testing.assert_frame_equal(percent, original)
