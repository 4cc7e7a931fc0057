"""The page states what the runs' files do, and defines its terms."""

import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cli.test_report import ParsedPage
from methcensus import deconvolve, make_report
from methcensus.formats.results.fit import _select_markers
from methcensus.formats.results.runs import Run, find_runs
from methcensus.report import page
from methcensus.report.components import DataTable, Section
from methcensus.report.glossary import list_new_terms
from methcensus.report.samples import group_samples, read_samples
from methcensus.report.sections import composition_plots, fit, pairs, subpopulations
from methcensus.report.sections.methods import describe_methods
from support import DEMO, read_table, simulate_blood
from written_runs import write_run


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "MAX_FIGURE_BYTES", 0)


def test_failed_samples_have_their_own_reasons_rows_and_fit_plots(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=10)
    betas["s0"], betas["s1"] = 1 - betas["s0"], rng.permutation(betas["s1"])
    betas["s2"], betas["s3"] = rng.normal(0.9, 0.02, 600).clip(0, 1), betas["s3"][:7]
    deconvolve(betas, reference, prefix="a")
    report = make_report("a")
    parsed = ParsedPage(report.html)
    reasons = {row["sample"]: row["why"] for row in parsed.get_records("Samples to look at")}
    causes = {"s0": "inverted", "s1": "shuffled", "s2": "hardly vary", "s3": "only 7 of 600"}
    assert {name: [c for c in causes.values() if c in reasons[name]] for name in causes} == {
        name: [cause] for name, cause in causes.items()
    }
    assert [row["sample"] for row in parsed.get_records("Fractions by sample") if row["status"] == "failed"] == [
        *causes
    ]
    assert parsed.get_records("Fit of each sample")[0]["markers with data"] == "7 of 600"
    assert "600 of 600 markers have data in the median sample, and 7 of 600 in the sparsest" in report.findings[1]
    assert "failed" in parsed.figures["correlations"] and "1 sample failed with no correlation" in report.html
    failed = {each.sample: each for each in fit._read_worst_fits(find_runs(["a"])) if each.is_failed}
    assert {name: len(each.fitted) for name, each in failed.items()} == {"s0": 600, "s1": 600, "s2": 600}
    assert np.corrcoef(failed["s0"].fitted, failed["s0"].observed)[0, 1] < -0.5


def test_detected_types_are_marked_and_a_positive_bound_is_not_shown_as_zero():
    rows = [("A", 0.93, 0.9, 0.96, True), ("B", 0.03, 0.0004, 0.06, True), ("C", 0.04, 0, 0.09, False)]
    estimates = pd.DataFrame(
        [*rows, ("D", 1e-6, 0, 0.01, False)], columns=["cell_type", "fraction", "low", "high", "detected"]
    )
    fractions = estimates.set_index("cell_type")[["fraction"]].T.set_axis(["x"])
    (row,) = ParsedPage(make_report(fractions=fractions, estimates=estimates.assign(sample="x")).html).get_records(
        "Fractions by sample"
    )
    assert [row[name] for name in "ABCD"] == [
        "93.0 ●\n90.0–96.0",
        "3.00 ●\n0.04–6.00",
        "4.0\n0.0–9.0",
        "<0.01\n0.00–1.00",
    ]


@pytest.mark.parametrize(("sample_count", "expected"), [(2, "peak"), (10, "steady")])
def test_colours_follow_the_sizes_that_the_figure_shows(sample_count, expected):
    """One type is 6% in every sample, and another is 7% in the first alone."""
    fractions = pd.DataFrame(0.12, range(sample_count), list("ABCDEFG")).assign(steady=0.06, peak=0.0)
    fractions.loc[0, "peak"] = 0.07
    fractions.rename_axis("sample").to_csv("a.fractions.tsv", sep="\t")
    (group,) = group_samples(read_samples(find_runs(["a"])))
    assert {group.cell_types[index] for index in composition_plots.assign_colours(group, {})} == {*"ABCDEFG", expected}


@pytest.mark.parametrize("is_gathered", [False, True])
def test_percentages_of_another_program_are_converted(run, rng, is_gathered):
    Path("other.fractions.tsv").write_text("sample\tX\tY\nu\t70\t30\nv\t99.5\t0.5\n")
    write_run(Path("own"), rng, ["a", "b", "c"], ["B", "T"])
    if is_gathered:
        run("gather", "other", "own", "--prefix", "all")
    samples = read_samples(find_runs(["all"] if is_gathered else ["other", "own"]))
    assert [sample.values[0].sum() for sample in samples] == pytest.approx([1] * 5)
    assert samples[0].values[0].tolist() == pytest.approx([0.7, 0.3])


def test_reference_is_described_as_in_the_qc_file_and_sums_are_shown(rng):
    betas, reference, _ = simulate_blood(rng, 7, 2)
    reference["type1"] = 0.6 * reference["type0"] + 0.4 * reference["type1"]
    groups = {"pair": ["type0", "type1"]}
    deconvolve(betas.iloc[::3], reference, exclude="type6", groups=groups, prefix="a")
    report, qc = make_report("a"), json.loads(Path("a.qc.json").read_text())["reference"]
    parsed = ParsedPage(report.html)
    assert "700 markers for 7 cell types. The run used 6 of the types, without type6." in report.findings[-1]
    expected = [[*pair["cell_types"], f"{pair['correlation']:.2f}"] for pair in qc["confusable"]]
    assert parsed.tables["Most easily confused"][1:] == [row for row in expected if float(row[2]) > 0]
    assert {row[2].replace("-", "−") for row in expected} <= set(parsed.figures["likeness"])
    value, interval = parsed.get_records("Sums by sample")[0]["pair"].split("\n")
    actual = [float(text) / 100 for text in (value.split()[0], *interval.split("–"))]
    assert actual == pytest.approx(read_table("a.sums.tsv").iloc[0][["fraction", "low", "high"]].tolist(), abs=6e-4)
    assert "<dt>pair</dt> <dd>type0 + type1</dd>" in report.html and "pair" in parsed.figures["sums"]
    assert "by auto" not in report.html and "<dt>default estimator</dt>" in report.html


def test_fit_file_has_every_covered_marker_of_a_sparse_sample(rng):
    has_data = rng.random(9000) < 0.08
    selected = _select_markers(has_data)
    assert len(selected) == 1000 and has_data[selected].sum() == has_data.sum()


def test_methods_name_every_option_that_changed_the_fractions(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=2)
    coarse = reference.drop(columns=["type0", "type1"]).assign(both=reference[["type0", "type1"]].mean(axis=1))
    reference[["type0", "type1"]].to_csv("fine.csv")
    deconvolve(betas, coarse, method="auto,rpc", exclude="type5", subtypes=("both", "fine.csv"), prefix="a")
    text, citations = describe_methods(find_runs(["a"]))
    for phrase in (
        "type5 was left out",
        "both was divided among subtypes by a second fit, as in HEpiDISH [1], against the reference in 'fine.csv'",
        "also estimated by robust partial correlations [2]",
        "The default estimator (the method auto) fits",
    ):
        assert phrase in text
    assert [citation.split()[0] for citation in citations] == ["Zheng", "Teschendorff"]


def test_citation_numbers_are_text(rng):
    write_run(Path("a"), rng, ["x"], ["B", "T"])
    text = unescape(re.sub("<[^>]*>", "", make_report("a").html))
    assert "correlations [1]" in text and "[1] Teschendorff" in text


def test_a_term_is_defined_once_with_the_terms_in_its_definition():
    table = DataTable("", "", ["q-value"], [["0.1"]])
    sections = [Section("", "3 i-DMRs"), Section("", "an i-DMR", [table, DataTable("RMSE", "", [], [])])]
    actual = [[term.name for term in terms] for terms in list_new_terms(sections)]
    assert actual == [["site", "subpopulation", "profile", "i-DMR"], ["p-value", "q-value"]]


@pytest.mark.parametrize(
    ("prevalences", "proportions", "expected"),
    [
        ([0.1, 0.9], [0.1, 0.9], ""),
        (
            [0.1, 0.9],
            [0.39, 0.61],
            " Here they are 61% and 39%, not the sample's 90% and 10%: this region does not fit",
        ),
        ([0.1, 0.25, 0.65], [0.35, 0.65], " Here they are 65% and 35%, not the sample's 65%, 25% and 10%, since subp"),
    ],
)
def test_region_proportions_are_reconciled_with_the_prevalences(prevalences, proportions, expected):
    run = Run("", "", {"prevalence": {"determined": True, "fractions": prevalences}})
    assert subpopulations._reconcile_prevalences(run, proportions)[: len(expected) or None] == expected


def test_only_significant_pairs_are_listed_as_linked(run):
    run("ep-pairs", "build", "--links", DEMO / "links.tsv", "--genes", DEMO / "genes.gtf", "--prefix", "ep")
    run("ep-pairs", "count", DEMO / "optical" / "map_1.xmap.gz", "--pairs", "ep.pairs.bedpe", "--prefix", "a")
    (counted,) = find_runs(["a"])
    q_values = [float(row[-1]) for row in pairs._tabulate_top_pairs([counted]).rows]
    assert len(q_values) == counted.get_qc_value("association", "pairs_linked") < 20 and max(q_values) <= 0.05
