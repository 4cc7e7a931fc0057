import numpy as np
import pandas as pd
import pytest
import scipy.stats

from methcensus import InputError, celldmc


def test_the_original_equals_one_regression_for_each_probe(study):
    betas, fractions, sheet = study
    tests = celldmc(betas, fractions[::-1], sheet, "Status", ["age", "site"], original=True).set_index("probe")
    interactions = fractions.mul(sheet.status == "case", axis=0)
    design = np.column_stack([interactions, fractions, sheet.age, sheet.site == "y", sheet.site == "z"]).astype(float)
    for probe, levels in betas.iterrows():
        x = design[levels.notna()]
        slopes, (squares,), *_ = np.linalg.lstsq(x, levels.dropna())
        t = slopes / np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - 9))
        expected = np.transpose([slopes, t, 2 * scipy.stats.t.sf(abs(t), len(x) - 9)])[:3]
        assert tests.loc[probe, ["estimate", "t", "p"]].to_numpy() == pytest.approx(expected, rel=1e-6)
    for _, rows in tests.groupby("cell_type"):
        assert rows.adjusted_p.to_numpy() == pytest.approx(scipy.stats.false_discovery_control(rows.p))


def test_the_default_finds_the_planted_effect_and_adjusts_over_all_types(study):
    tests = celldmc(*study, "status", ["age", "site"])
    assert tests.call.tolist() == [0, 1] + [0] * 88 and tests.estimate[1] == pytest.approx(0.2, abs=0.02)
    assert tests.adjusted_p.to_numpy() == pytest.approx(scipy.stats.false_discovery_control(tests.p))


def test_one_sample_with_much_of_a_rare_type_makes_no_call(study):
    betas, fractions, sheet = study
    rare = pd.Series([0.3, *[0.02, 0.03, 0.01] * 6, 0.1, *[0] * 60], fractions.index)
    fractions = fractions.mul(1 - rare, axis=0).assign(rare=rare)
    betas.iloc[1, 0] = betas.iloc[1].max() + 0.3
    calls = [celldmc(betas, fractions, sheet, "status", original=is_original).call[7] for is_original in (True, False)]
    assert calls == [1, 0]


def test_types_that_a_group_lacks_are_left_out_and_named(study):
    betas, fractions, sheet = study
    only_cases = 0.002 * sheet.age * fractions.type0 * (sheet.status == "case")
    fractions = fractions.assign(type0=fractions.type0 - only_cases, absent=0.0, blast=only_cases)
    tests = celldmc(betas, fractions, sheet, "status")
    assert tests.attrs["cell_types_left_out"] == ["absent", "blast"] and "absent, blast" in tests.attrs["warnings"][0]
    assert tests.cell_type[tests.call != 0].tolist() == ["type1"]


def test_an_effect_in_an_excluded_type_is_not_attributed_to_the_others(study):
    assert not celldmc(*study, "status", exclude="type1").call.any()


def test_three_groups_have_two_terms_for_each_type(study):
    betas, fractions, sheet = study
    betas.iloc[2] += 0.25 * fractions.type2 * (sheet.site == "z")
    tests = celldmc(betas[1:], fractions, sheet, "site")
    assert tests.loc[tests.call != 0, ["probe", "cell_type", "term"]].values.tolist() == [
        [betas.index[2], "type2", "z"]
    ]


def test_duplicated_cell_types_are_refused(study):
    betas, fractions, sheet = study
    with pytest.raises(InputError, match="case in copy is completely confounded with the other terms"):
        celldmc(betas, fractions.assign(type0=fractions.type0 / 2, copy=fractions.type0 / 2), sheet, "status")


def test_samples_may_be_labelled_with_integers(study):
    betas, fractions, sheet = study
    expected = celldmc(betas, fractions, sheet, "status", ["site"])
    numbered = betas.set_axis(range(80), axis=1), fractions.reset_index(drop=True), sheet.reset_index(drop=True)
    pd.testing.assert_frame_equal(celldmc(*numbered, "status", ["site"]), expected)
