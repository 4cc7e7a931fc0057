"""report, gather, references and score give the same results as commands and as functions."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, list_references, make_report, score
from methcensus.api.gather import gather_results
from methcensus.api.references import fetch_references
from methcensus.core import catalogue
from methcensus.formats.io.qc import compute_checksum
from support import read_table

pytestmark = pytest.mark.usefixtures("demo_files")


@pytest.fixture
def fitted_runs(run, demo_files):
    for prefix, methods in (("a", "rpc,nnls"), ("b", "ols")):
        run("regress-deconv", "betas.csv", "--reference", "reference.tsv", "--method", methods, "--prefix", prefix)


def assert_same_files(*suffixes):
    for suffix in suffixes:
        assert Path(f"library.{suffix}").read_bytes() == Path(f"command.{suffix}").read_bytes(), suffix


def assert_same_values(actual, expected):
    options = {"check_dtype": False, "check_index_type": False, "rtol": 1e-9}
    pd.testing.assert_frame_equal(actual, expected, **options)


def test_gather(run, fitted_runs):
    sheet = pd.DataFrame({"sample": ["missing", "donor_2 (b)", "donor_1 (a)"], "failure": ["timeout", None, None]})
    sheet.to_csv("sheet.csv", index=False)
    run("gather", "a", "b", "--samples", "sheet.csv", "--multiqc", "--prefix", "command")
    gather_results("a", Path("b"), samples=sheet, multiqc=True, prefix="library")
    assert_same_files("fractions.tsv", "estimates.tsv", "samples.tsv", "fractions_mqc.tsv", "statuses_mqc.tsv")
    result = gather_results("a", "b", samples=sheet)
    assert_same_values(result.fractions, read_table("command.fractions.tsv"))
    assert_same_values(result.estimates.set_index("sample"), read_table("command.estimates.tsv"))
    assert_same_values(result.samples.replace("", np.nan), read_table("command.samples.tsv"))
    assert result.qc.items() <= json.loads(Path("command.qc.json").read_text()).items()


def test_report(run, fitted_runs):
    run("report", "b", "--title", "Study", "--figures", "svg", "--prefix", "command")
    report = make_report("b", title="Study", figures="svg", prefix="library")
    assert_same_files("report.html", "composition.svg", "qc.json")
    assert report.html == Path("command.report.html").read_text()
    paths = {name: f"b.{name}.tsv" for name in ("fractions", "samples", "estimates")}
    from_frames = make_report(**{name: read_table(path) for name, path in paths.items()}, figures=["svg"])
    assert from_frames.figures["composition.svg"] == report.figures["composition.svg"]
    assert from_frames.html == make_report(**paths).html


def test_score(run, fitted_runs):
    run("score", "a.estimates.tsv", "--truth", "truth.tsv", "--prefix", "command")
    scores = score(pd.read_csv("a.estimates.tsv", sep="\t"), read_table("truth.tsv"), prefix="library")
    assert_same_values(scores.set_index("method"), read_table("command.scores.tsv"))
    assert_same_values(read_table("library.scores.tsv"), read_table("command.scores.tsv"))


def test_score_names_the_column_that_an_estimates_table_lacks(assert_command_fails, fitted_runs):
    read_table("b.estimates.tsv").drop(columns="method").to_csv("incomplete.csv")
    assert "method, sample, cell_type, fraction" in assert_command_fails(
        "score", "incomplete.csv", "--truth", "truth.tsv"
    )


def test_score_reads_pipes_once(fitted_runs):
    read_ends = []
    for path in ("b.estimates.tsv", "truth.tsv"):
        read_end, write_end = os.pipe()
        os.write(write_end, Path(path).read_bytes())
        os.close(write_end)
        read_ends.append(read_end)
    actual = score(*(f"/dev/fd/{read_end}" for read_end in read_ends))
    for read_end in read_ends:
        os.close(read_end)
    assert_same_values(actual, score("b.estimates.tsv", "truth.tsv"))


def test_references(run, monkeypatch):
    repository = catalogue.Repository("a/b", "0" * 40, "MIT")
    fields = "demo", "blood", "240 × 6", "450K", "nobody", repository, "reference.tsv"
    entry = catalogue.PublishedTable(*fields, compute_checksum(Path("reference.tsv")))
    monkeypatch.setattr(catalogue, "CATALOGUE", [entry])
    monkeypatch.delenv("METHCENSUS_OFFLINE")  # the mirror is the working directory
    assert list_references("demo", cache="first")["cached"].item() == "no"
    run("references", "fetch", "demo", "--cache", "first", "--mirror", ".", "--prefix", "command")
    paths = fetch_references("demo", cache=Path("second"), mirror=".", prefix="library")
    assert_same_files("demo.tsv", "qc.json")
    assert paths["demo"].read_bytes() == Path("reference.tsv").read_bytes()
    assert list_references("demo", cache="first")["cached"].item() == "yes"
    assert json.loads(Path("library.qc.json").read_text())["parameters"] == {"names": ["demo"]}


def test_library_rejects_invalid_options(assert_command_fails, fitted_runs):
    assert "'tiff' is not one of svg, pdf, png" in assert_command_fails("report", "a", "--figures", "tiff", status=2)
    with pytest.raises(InputError, match="'tiff' is not one of svg, pdf, png"):
        make_report("a", figures=["tiff"])
    with pytest.raises(InputError, match="threads: '0' is not"):
        gather_results("a", threads=0)
    with pytest.raises(InputError, match="can only be written to a file"):
        gather_results("a", multiqc=True)
    with pytest.raises(InputError, match="--mirror has no effect"):
        list_references(mirror=".")
