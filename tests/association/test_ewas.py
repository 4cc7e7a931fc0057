import subprocess
from pathlib import Path
from shutil import which

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, run_ewas
from methcensus.association.ewas import compute_inflation, fit_variance_prior
from methcensus.association.scan_points import TOP_COUNT, select_points
from support import simulate_blood

LIMMA_SCRIPT = """
if (!requireNamespace("limma", quietly = TRUE)) quit(status = 3)
sheet <- read.csv("sheet.csv", sep = ";")
fractions <- as.matrix(read.delim("run.fractions.tsv", row.names = 1))[, -1]
betas <- as.matrix(read.csv("betas.csv", row.names = 1))
fit <- limma::eBayes(limma::lmFit(betas, model.matrix(~ site + age + fractions, sheet)))
errors <- fit$stdev.unscaled * sqrt(fit$s2.post)
write.csv(sapply(list(fit$coefficients, errors, fit$p.value), function(x) t(x[, 2:3])), "limma.csv")
"""


def test_equals_limma(study, study_files, rng):
    betas = study[0] + rng.normal(size=study[0].shape) * 0.02 * rng.random((30, 1))
    betas.to_csv("betas.csv")
    if not which("Rscript") or subprocess.run(["Rscript", "-"], input=LIMMA_SCRIPT, text=True).returncode == 3:
        pytest.skip("R with limma is not installed")
    actual = run_ewas(betas, *study[1:], "site", "age")[["effect", "standard_error", "p_value"]]
    assert actual.to_numpy() == pytest.approx(pd.read_csv("limma.csv", index_col=0).to_numpy(), rel=1e-6)


def test_the_variance_prior_is_recovered(rng):
    df = rng.choice([4.0, 12.0], 50_000)
    variances = 0.3 * 7 / rng.chisquare(7, len(df)) * rng.chisquare(df) / df
    assert fit_variance_prior(variances, df) == pytest.approx((7, 0.3), rel=0.04)
    assert fit_variance_prior(np.full(9, 0.5), df[:9]) == (np.inf, 0.5)


def test_moderation_shrinks_each_variance_towards_the_prior(rng):
    levels = pd.DataFrame(0.5 + rng.normal(size=(400, 6)) * rng.uniform(0.01, 0.05, (400, 1))).add_prefix("s")
    levels.index = [f"cg{index:08d}" for index in range(400)]
    table = run_ewas(levels, None, pd.DataFrame({"group": list("aaabbb")}, levels.columns), "group")
    variances = (levels.iloc[:, :3].var(axis=1) + levels.iloc[:, 3:].var(axis=1)).to_numpy() / 2
    prior_df, prior_variance = fit_variance_prior(variances, np.full(400, 4.0))
    expected = np.sqrt((prior_df * prior_variance + 4 * variances) / (prior_df + 4) * 2 / 3)
    assert table.standard_error.to_numpy() == pytest.approx(expected) and "not adjusted" in table.attrs["warnings"][0]


def test_inflation_is_the_ratio_of_median_chi_squares():
    assert compute_inflation(np.array([0.01, 0.3173105, np.nan, 0.9])) == pytest.approx(1 / 0.4549364)


@pytest.mark.parametrize("m_values", [False, True])
def test_adjustment_removes_a_shift_in_composition_and_keeps_planted_effects(rng, m_values):
    betas, _, fractions = simulate_blood(rng, 4, 100, noise=0.01)
    betas = 0.3 + 0.3 * betas
    is_case = fractions.type0 + rng.normal(0, 0.1, 100) > 0.25
    betas.iloc[:5] += 0.01 * is_case
    table = run_ewas(betas, fractions.round(4), pd.DataFrame({"case": is_case}), "case", m_values=m_values)
    scan = table.attrs["scans"]["True"]
    assert (table.robust_q_value[:5] < 0.05).all() and scan["hits"] <= 6 and scan["unadjusted_hits"] > 90
    assert 0.7 < scan["inflation"] < 1.4 < scan["unadjusted_inflation"]
    assert table.effect[:5].mean() == pytest.approx(0.06 if m_values else 0.01, rel=0.2)


def test_one_extreme_sample_makes_no_hit_unless_moderated_errors_are_requested(study):
    betas, fractions, sheet = study
    betas.iloc[1, 0] = betas.iloc[1].max() + 0.3
    inputs = betas[1:], fractions, sheet.assign(dose=[30, *np.linspace(0, 1, 79)]), "dose"
    default, moderated = run_ewas(*inputs), run_ewas(*inputs, errors="moderated")
    assert default.q_value[0] > 0.05 and "much of the weight" in default.attrs["warnings"][0]
    assert moderated.q_value[0] < 1e-6 and "may rest on a few samples" in moderated.attrs["warnings"][0]
    assert moderated.robust_q_value.tolist() == default.q_value.tolist()


def test_constant_rows_are_counted_and_not_tested(study):
    betas, fractions, sheet = study
    betas.iloc[3], betas.iloc[4] = 0.5, np.nan
    table = run_ewas(betas, fractions, sheet, "status")
    assert table.attrs["probes_not_tested"] == 2 and table.p_value.isna().tolist() == [i in (3, 4) for i in range(30)]
    with pytest.raises(InputError, match="can be tested"):
        run_ewas(betas[3:5], fractions, sheet, "status")


def test_genotyping_probes_are_counted_and_not_tested(study, monkeypatch):
    betas, *others = study
    monkeypatch.setattr("methcensus.loaders.study_levels.MAX_BLOCK_ROWS", 14)
    table = run_ewas(betas.set_axis([*betas.index[:27], "rs10796216", "rs715359_TC21", "rs1040870"]), *others, "status")
    assert table.attrs["snp_probes"] == 3 and table.probe.tolist() == betas.index[:27].tolist()


def test_thinned_points_keep_the_strongest_tests_and_their_ranks(rng):
    p = rng.random(200_000)
    tests = pd.DataFrame({"effect": rng.normal(size=len(p)), "p_value": p, "chrom": "1", "start": range(len(p))})
    points = select_points(tests, p / 2)
    assert len(points) < 40_000 and points.p_value[:TOP_COUNT].tolist() == sorted(p)[:TOP_COUNT]
    assert points.expected_p.to_numpy() == pytest.approx((tests.p_value.rank()[points.index] - 0.5) / len(p))
    assert (points.unadjusted_p == points.p_value / 2).all()


def test_the_manhattan_plot_takes_positions_from_a_table_or_from_ids(study, study_files, run):
    betas, contigs = study[0], ["chrX"] * 10 + ["chr10"] * 10 + ["chr2"] * 10
    positions = pd.DataFrame({"chrom": contigs, "pos": np.arange(30) % 10 * 1000 + 1}, betas.index)
    positions[1:].to_csv("probes.csv")
    run("ewas", *study_files, "--probes", "probes.csv")
    points = pd.read_csv("methcensus.ewas_points.tsv", sep="\t", index_col=0)
    assert points.start.dropna().to_dict() == (positions.pos[1:] - 1).to_dict()
    betas.set_axis([f"{row.chrom}:{row.pos}-{row.pos + 500}" for row in positions.itertuples()]).to_csv("betas.csv")
    run("ewas", *study_files)
    plot = Path("methcensus.manhattan.svg").read_text()
    assert 0 < plot.index(">2<") < plot.index(">10<") < plot.index(">X<") < plot.index(">Chromosome<")


def test_matrices_of_different_samples_are_joined(study, monkeypatch):
    betas, *others = study
    monkeypatch.setattr("methcensus.loaders.study_levels.MAX_BLOCK_ROWS", 8)
    expected, first, second = run_ewas(*study, "status"), betas.iloc[:, 30:], betas.iloc[:, :30]
    for matrices in ([first, 100 * second], [first, second[::-1]], [first.add_prefix("other"), betas]):
        pd.testing.assert_frame_equal(run_ewas(matrices, *others, "status"), expected)
    for matrices in ([first, second[:24]], [first[:24], second], [first, second.drop(second.index[20])]):
        with pytest.raises(InputError, match="start with the same rows, but later differ"):
            run_ewas(matrices, *others, "status")
