"""The report and `gather` on runs that learn from a cohort or from controls, and on the default estimator's tests."""

from html import unescape

import numpy as np
import pandas as pd
import pytest

from cli.test_report import ParsedPage
from methcensus import deconvolve, gather_results, make_report
from methcensus.cli import regress_deconv
from support import read_table, simulate_blood


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def render_runs(*prefixes):
    """The findings by section title, the page, and its text."""
    report = make_report(*prefixes)
    return dict(finding.split(": ", 1) for finding in report.findings), ParsedPage(report.html), unescape(report.html)


def simulate_cases(rng, normal, foreign, fractions):
    """Levels of samples that have `fractions` of the profile `foreign`."""
    levels = np.outer(normal, 1 - fractions) + np.outer(foreign, fractions)
    return pd.DataFrame(levels + rng.normal(0, 0.01, levels.shape), normal.index).clip(0, 1).add_prefix("s")


def test_a_learned_cell_type_is_shown_with_the_completed_reference(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=20)
    deconvolve(betas, reference.drop(columns="type5"), method="cohort", prefix="a")
    findings, page, text = render_runs("a")
    assert "1 cell type that the reference lacks" in findings["Missing cell types"]
    assert "missing_1" in page.figures["reference"] and "and 1 passed the test" in text
    samples = read_table("a.samples.tsv")
    assert samples["checks"].str.contains("foreign DNA").all() and "not tested" not in set(samples["foreign_dna"])


def test_components_without_a_published_reference_have_no_nearest_type(rng, capsys):
    simulate_blood(rng, 3, 16)[0].to_csv("betas.tsv", sep="\t")
    regress_deconv.main(["betas.tsv", "--components", "3", "--prefix", "a"])
    assert "component_3: stability" in (output := "".join(capsys.readouterr())) and "nearest to" not in output
    assert read_table("a.components.tsv")["nearest_type"].isna().all()
    assert "3 components" in render_runs("a")[0]["Composition"]


def test_components_are_shown_with_their_stability_and_kept_apart_by_gather(rng, publish):
    betas, reference, _ = simulate_blood(rng, 3, 16)
    publish.add_plain_table("tissues", reference)
    for prefix, count in (("a", "auto"), ("b", 3)):
        deconvolve(betas.add_prefix(prefix), components=count, prefix=prefix)
    findings, page, text = render_runs("a")
    rows = page.get_records("Stability and nearest types")
    assert sorted(row["nearest type"] for row in rows) == list(reference)
    stabilities = [float(row["stability"]) for row in rows]
    assert stabilities == pytest.approx(list(read_table("a.components.tsv")["stability"]), abs=0.0051)
    assert "3 components, by the default" in findings["Composition"] and "Foreign DNA" not in findings["Composition"]
    assert findings["Reference"].startswith("a.learned.reference.tsv") and "components" in page.figures
    assert "bi-cross-validation" in text and "cell types of the reference 'tissues'" in text
    gathered = gather_results("a", "b", prefix="all")
    expected = [f"component_{number} ({prefix})" for prefix in "ab" for number in (1, 2, 3)]
    assert list(gathered.fractions) == list(gathered.estimates["cell_type"].unique()) == expected
    assert {"Components (a)", "Components (b)"} <= render_runs("all", "a", "b")[0].keys()


def test_excesses_over_controls_are_listed(rng):
    reference = simulate_blood(rng)[1]
    arguments = rng, reference.iloc[:, :3].mean(axis=1), reference["type5"]
    cases, controls = simulate_cases(*arguments, np.array([0.2, 0])), simulate_cases(*arguments, np.zeros(8))
    deconvolve(cases, reference, controls=controls.add_prefix("c"), prefix="a")
    findings, page, text = render_runs("a")
    assert (
        findings["Excess over controls"]
        == "Against 8 controls, a cell type is in excess in 1 of 2 samples: type5 in 1."
    )
    (row,) = page.get_records("Detected above the controls")
    assert row["sample"] == "s0" and float(row["excess"].rstrip("%")) == pytest.approx(20, abs=2)
    assert "Normal is the fraction of each sample that is like the controls" in text and "not estimable" not in text
    assert "over the pooled levels of 8 control samples" in text


def test_purity_is_shown_without_a_reference(rng):
    normal = pd.Series(rng.choice([0.05, 0.95], 1000)).rename("cg{:08d}".format)
    arguments = rng, normal, normal.where(rng.random(1000) < 0.7, 1 - normal)
    cases, controls = simulate_cases(*arguments, np.array([0.6, 0])), simulate_cases(*arguments, np.zeros(8))
    purity = deconvolve(cases, controls=controls.add_prefix("c"), ploidy=2, prefix="a").fractions.loc["s0", "unknown"]
    gather_results("a", prefix="all")
    findings, _, text = render_runs("all", "a")
    assert list(findings) == ["Composition", "Tumour purity"] and "not estimable" not in text
    assert (
        f"detected in 1 of 2 samples, at a median purity of {purity:.0%}. A ploidy of 2 " in findings["Tumour purity"]
    )
    assert "Unknown is the tumour's purity" in text and "Tumour purity was estimated" in text


def test_untested_foreign_dna_and_unestimable_types_are_stated():
    rows = [("A", 0.9, 0.8, 1, True), ("B", 0.1, 0, 1, None), ("unknown", 0, 0, 0.6, None)]
    estimates = pd.DataFrame(rows, columns=["cell_type", "fraction", "low", "high", "detected"]).assign(sample="x")
    samples = pd.DataFrame({"status": "good", "reason": "", "checks": "fit, range", "foreign_dna": "not tested"}, ["x"])
    fractions = estimates.pivot(index="sample", columns="cell_type", values="fraction")
    report = make_report(fractions=fractions, samples=samples, estimates=estimates.astype({"detected": "boolean"}))
    page = ParsedPage(report.html)
    expected = ["x", "good", "90.0 ●\n80.0–100.0", "–\nnot estimable", "0.0\n0.0–60.0", "not tested"]
    assert page.tables["Fractions by sample"][1] == expected and "not estimable" in page.figures["intervals"]
    assert [row[:2] for row in page.tables["Checks made"][1:]] == [["fit", "1 of 1"], ["range", "1 of 1"]]
    assert "Foreign DNA was not tested in 1 sample" in report.findings[0]
    assert "1 cell type is not estimable in 1 sample" in report.findings[0]


def test_gather_preserves_detected_beside_a_method_without_it(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=3)
    expected = deconvolve(betas, reference, prefix="a").estimates["detected"]
    deconvolve(betas.add_prefix("b"), reference, method="nnls", prefix="b")
    actual = gather_results("a", "b", prefix="all").estimates["detected"]
    pd.testing.assert_series_equal(actual[: len(expected)], expected)
    assert actual[len(expected) :].isna().all()
    cells = pd.read_csv("all.estimates.tsv", sep="\t", dtype=str, keep_default_na=False)["detected"]
    assert list(cells) == [{True: "true", False: "false", pd.NA: "NA"}[value] for value in actual]
    text = render_runs("all", "a", "b")[2]
    assert "not estimable" not in text and "with a free offset and gain" in text
