import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf

from methcensus import InputError, compare_groups


def simulate_fractions(rng, log_changes, noise=0.2):
    """`log_changes` is samples × 6 cell types, on the scale of cell counts."""
    counts = [60, 15, 10, 7, 5, 3] * np.exp(log_changes + rng.normal(0, noise, log_changes.shape))
    return pd.DataFrame(counts / counts.sum(axis=1, keepdims=True)).add_prefix("type").rename("s{}".format)


def compute_log_ratio(fractions, cell_type, reference_types):
    proportions = fractions[cell_type] / fractions[list({cell_type, *reference_types})].sum(axis=1)
    return np.log2((proportions + 0.005) / (1.005 - proportions))


def test_equals_statsmodels(study):
    _, fractions, sheet = study
    table = compare_groups(fractions, sheet, "site", ["age", "status"])
    assert table.term.tolist() == ["y", "z"] * 3 and set(table.baseline) == {"x"}
    for row in table.itertuples():
        ratio = compute_log_ratio(fractions, row.cell_type, table.attrs["reference_types"][row.term])
        for response, actual in (
            (ratio, [row.effect, row.high, row.p_value]),
            (fractions[row.cell_type], [row.difference, row.difference_high, row.difference_p_value]),
        ):
            fit, name = smf.ols("y ~ site + age + status", sheet.assign(y=response)).fit(), f"site[T.{row.term}]"
            effect, error = fit.params[name], max(fit.bse[name], fit.HC3_se[name] * np.sqrt(1 - 5 / 80))
            distribution = scipy.stats.t(fit.df_resid)
            expected = [effect, effect + distribution.ppf(0.975) * error, 2 * distribution.sf(abs(effect) / error)]
            assert actual == pytest.approx(expected)
    assert table.q_value.to_numpy() == pytest.approx(scipy.stats.false_discovery_control(table.p_value))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_repeated_measures_equal_the_mixed_model_of_statsmodels(rng):
    donors = rng.integers(0, 25, 70)
    fractions = simulate_fractions(rng, rng.normal(0, 0.3, (25, 6))[donors])
    sheet = pd.DataFrame(
        {"donor": donors, "dose": rng.normal(size=70) + donors % 3, "sex": donors % 2}, fractions.index
    )
    row = compare_groups(fractions, sheet, "dose", "sex", subject="donor").iloc[0]
    model = smf.mixedlm("y ~ dose + sex", sheet.assign(y=100 * fractions.type0), groups="donor")
    fit = model.fit(method="nm", maxiter=500)
    assert 100 * row.difference == pytest.approx(fit.params["dose"], rel=1e-3)
    assert 100 * (row.difference_high - row.difference) == pytest.approx(2.1 * fit.bse["dose"], rel=0.15)


def test_pairs_equal_a_paired_t_test(rng):
    fractions = simulate_fractions(rng, rng.normal(0, 0.6, (10, 6)).repeat(2, axis=0), noise=0.05)
    sheet = pd.DataFrame({"donor": np.arange(20) // 2, "visit": [1, 2] * 10}, fractions.index)
    table = compare_groups(fractions, sheet, "visit", subject="donor")
    expected = scipy.stats.ttest_rel(fractions[1::2], fractions[::2]).pvalue
    assert table.difference_p_value.to_numpy() == pytest.approx(expected, rel=0.01)


def test_copies_of_samples_add_no_evidence(study):
    _, fractions, sheet = study
    expected = compare_groups(fractions, sheet, "status").p_value
    fractions, sheet = (pd.concat([t] * 3, ignore_index=True) for t in (fractions, sheet.assign(donor=range(80))))
    actual = compare_groups(fractions, sheet, "status", subject="donor").p_value
    assert actual.to_numpy() == pytest.approx(expected, rel=0.05)


def test_types_that_shrink_only_because_another_expands_are_not_called(rng):
    is_case = np.arange(200) % 2
    fractions = simulate_fractions(rng, np.outer(is_case, [np.log(2), 0, 0, 0, 0, 0]))
    table = compare_groups(fractions, pd.DataFrame({"case": is_case}, fractions.index), "case")
    assert (table.difference_p_value < 1e-6).all() and (table.q_value < 0.05).tolist() == [True] + [False] * 5
    assert table.low[0] < 1 < table.high[0] and table.attrs["reference_types"] == {"case=1": list(fractions)[1:]}


def test_if_most_types_differ_each_is_compared_with_all_others(rng):
    is_case = np.arange(200) % 2
    fractions = simulate_fractions(rng, np.outer(is_case, [0.6, 0.3, 0, -0.3, -0.6, -0.9]))
    table = compare_groups(fractions, pd.DataFrame({"case": is_case}, fractions.index), "case")
    assert table.attrs["reference_types"] == {"case=1": None} and "most cell types differ" in table.attrs["warnings"][0]
    assert np.sign(table.effect).tolist() == np.sign(table.difference).tolist() == [1] + [-1] * 5


def test_absent_types_are_left_out_and_two_are_needed(study):
    _, fractions, sheet = study
    table = compare_groups(100 * fractions.assign(absent=0.0, unknown=0.0), sheet, "age")
    assert table.attrs["warnings"] == ["cell types that are 0 in every sample were left out: absent."]
    pd.testing.assert_frame_equal(table, compare_groups(fractions, sheet, "age"))
    with pytest.raises(InputError, match="Give at least two cell types"):
        compare_groups(fractions, sheet, "age", exclude="type1,type2")
