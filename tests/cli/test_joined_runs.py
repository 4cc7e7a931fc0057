"""gather and report include each current result once, and no stale result."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support import read_table

pytestmark = pytest.mark.usefixtures("demo_files")


@pytest.fixture
def fit(run):
    def fit_samples(prefix, *options, samples="betas.csv", reference="reference.tsv"):
        run("regress-deconv", samples, "--reference", reference, "--prefix", prefix, *options)

    return fit_samples


@pytest.fixture
def report(run):
    """Returns the counts of statuses, and the findings."""

    def make_report(*prefixes):
        run("methcensus", "report", *prefixes, "--prefix", "page")
        qc = json.loads(Path("page.qc.json").read_text())
        return qc["samples"], qc["findings"]

    return make_report


def write_other_cohort(name):
    pd.read_csv("betas.csv", index_col=0).iloc[:, :3].add_prefix("other_").to_csv(name)


def remove_provenance(prefix):
    """Convert the QC file to the format of version 0.1.0."""
    path = Path(f"{prefix}.qc.json")
    qc = json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in qc.items() if key not in ("outputs", "origins")}))


@pytest.mark.parametrize("is_released_format", [False, True])
def test_gathered_table_is_rejected_after_its_run_has_changed(
    run, assert_command_fails, fit, report, is_released_format
):
    fit("a")
    run("methcensus", "gather", "a", "--prefix", "all")
    if is_released_format:
        remove_provenance("all")
    assert report("a", "all")[0] == {"good": 8}
    fit("a", "--method", "nnls")
    for command in ("report", "gather"):
        assert "all is out of date: the results of a have changed" in assert_command_fails(
            "methcensus", command, "a", "all"
        )
    run("methcensus", "gather", "a", "--prefix", "all")
    assert "by non-negative least squares" in report("a", "all")[1][0]


def test_runs_with_equal_names_in_different_directories_are_distinct(run, fit, report):
    write_other_cohort("other.csv")
    fit("run")
    fit("other/run", samples="other.csv")
    run("methcensus", "gather", "./run", "--prefix", "g")
    assert report("g", "other/run")[0] == report("g", "other/run", "run")[0] == {"good": 11}


def test_gathered_run_is_matched_after_a_move(run, fit, report):
    fit("before/run")
    run("methcensus", "gather", "before/run", "--prefix", "g")
    shutil.move("before", "after")
    assert report("g", "after/run")[0] == {"good": 8}
    assert "results" not in re.search(r"8 samples[^<]*", Path("page.report.html").read_text())[0]


def test_overlapping_gathered_tables_are_deduplicated(run, fit, report):
    write_other_cohort("other.csv")
    fit("a")
    fit("b", samples="other.csv")
    run("methcensus", "gather", "a", "--prefix", "first")
    run("methcensus", "gather", "a", "b", "--prefix", "second")
    run("methcensus", "gather", "a", "first", "second", "--prefix", "all")
    assert len(read_table("all.fractions.tsv")) == 11
    assert report("all", "b", "first", "second")[0] == {"good": 11}


@pytest.mark.parametrize("is_gathered", [False, True])
def test_references_with_equal_file_names_are_distinct(run, fit, report, is_gathered):
    for directory, rows in (("x", slice(0, 120)), ("y", slice(120, 240))):
        Path(directory).mkdir()
        read_table("reference.tsv")[rows].to_csv(f"{directory}/ref.tsv", sep="\t")
        fit(f"run_{directory}", reference=f"{directory}/ref.tsv")
    if is_gathered:
        run("methcensus", "gather", "run_x", "run_y", "--prefix", "all")
    statuses, findings = report("run_x", "run_y", *(["all"] if is_gathered else []))
    assert statuses == {"good": 8}
    assert sum("Mean of 8 samples" in finding for finding in findings) == 2
    assert sum("has 120 markers" in finding for finding in findings) == 2
    assert "8 samples · 16 results" in Path("page.report.html").read_text()


def test_samples_with_equal_names_from_different_files_are_distinct(fit, report):
    pd.read_csv("betas.csv", index_col=0).round(2).to_csv("second.csv")
    fit("a")
    fit("b", samples="second.csv")
    assert report("a", "b")[0] == {"good": 16}


def test_stale_score_is_excluded_with_a_warning(run, fit, report):
    fit("a")
    run("methcensus", "score", "a.estimates.tsv", "--truth", "truth.tsv", "--prefix", "scored")
    assert any(finding.startswith("Accuracy") for finding in report("a", "scored")[1])
    fit("a", "--method", "nnls")
    assert not any(finding.startswith("Accuracy") for finding in report("a", "scored")[1])
    assert "a.estimates.tsv has changed" in Path("page.report.html").read_text()


def test_correlation_matches_the_plotted_levels(fit, report, rng):
    probes = read_table("probes.tsv")
    levels = read_table("reference.tsv").loc[probes.index] @ read_table("truth.tsv").iloc[0]
    methylated = rng.binomial(2, levels.clip(0, 1))
    counts = {"#chrom": probes["chrom"], "start": probes["start"], "end": probes["start"] + 2}
    pd.DataFrame(counts | {"methylated": methylated, "total": 2}).to_csv("shallow.tsv", sep="\t", index=False)
    fit("a", "--probes", "probes.tsv", samples="shallow.tsv")
    plotted = read_table("a.fit.tsv")
    expected = np.corrcoef(plotted["observed:shallow"], plotted["fitted:shallow"])[0, 1]
    assert expected < 0.8 and read_table("a.samples.tsv")["correlation"].item() == pytest.approx(expected, abs=1e-3)
    report("a")
    figures = re.findall(r"base64,([^\"]*)", Path("page.report.html").read_text())
    assert any(f"r = {expected:.3f}".encode() in base64.b64decode(figure) for figure in figures)
