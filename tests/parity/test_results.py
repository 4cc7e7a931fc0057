"""Library results in a notebook, as saved runs, and as AnnData."""

import html
import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

import methcensus
from support import DEMO


@pytest.fixture(scope="module")
def result():
    return methcensus.deconvolve(DEMO / "betas.csv", DEMO / "reference.tsv", ["auto", "rpc"], threads=2)


def read_files(prefix):
    contents = {path.name.removeprefix(prefix): path.read_bytes() for path in Path().glob(f"{prefix}.*")}
    return contents | {".qc.json": json.loads(contents[".qc.json"])}


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("deconvolve", [DEMO / "betas.csv", DEMO / "reference.tsv"]),
        ("call_reads", [DEMO / "plasma_1.bam"]),
        ("find_subpopulations", [DEMO / "tumour.cov.gz", DEMO / "promoters.bed"]),
        ("select_markers", [DEMO / "purified.csv", DEMO / "purified_arrays.csv"]),
    ],
)
def test_saving_writes_the_files_of_a_prefix(run, function, arguments):
    function = getattr(methcensus, function)
    function(*arguments, prefix="direct")
    pickle.loads(pickle.dumps(function(*arguments, threads=2))).save("saved")
    assert read_files("saved") == read_files("direct")


def test_saved_runs_and_results_are_gathered_and_reported(run, result):
    result.save("saved")
    run("gather", "saved", "--prefix", "all")
    gathered = methcensus.gather_results(result)
    assert gathered.fractions.to_numpy() == pytest.approx(result.fractions.to_numpy())
    assert gathered.save("library") == Path("library")
    assert Path("library.fractions.tsv").read_bytes() == Path("all.fractions.tsv").read_bytes()
    report = methcensus.make_report(result)
    assert report.findings == methcensus.make_report("saved").findings
    assert "default estimator against reference.tsv" in report.findings[0]
    assert report.html.count("<figure") > 1 and report.html.partition('section-1">\n')[0].count("<figure") == 1
    assert html.unescape(report._repr_html_().partition('srcdoc="')[2].partition('"')[0]) == report.html


def test_a_result_s_tables_name_their_method_and_reference(result):
    report = methcensus.make_report(fractions=result.fractions, samples=result.samples, estimates=result.estimates)
    assert "default estimator against reference.tsv" in report.findings[0]


def test_saving_replaces_no_foreign_file_and_derived_tables_are_not_runs(run, result):
    Path("own.fractions.tsv").write_text("mine")
    with pytest.raises(methcensus.InputError, match="exists"):
        result.save("own")
    assert [path.name for path in Path().iterdir()] == ["own.fractions.tsv"]
    scores = methcensus.score(result.fractions, DEMO / "truth.tsv")
    assert type(scores.head()) is pd.DataFrame and scores.save("scores").with_suffix(".scores.tsv").exists()
    with pytest.raises(methcensus.InputError, match="a DataFrame is not a run"):
        methcensus.make_report(scores.head())


def test_results_show_as_a_summary(result):
    assert repr(result).startswith("Deconvolution(fractions: 8 × 7, samples: 8 × ") and len(repr(result)) < 400
    result.qc["warnings"].append("<script>")
    page = result._repr_html_()
    assert "Method: auto, rpc." in page and "Samples: 8 good." in page and "donor_8" in page and "<script>" not in page
    result.qc["warnings"].pop()


def test_anndata_round_trip(run, result):
    anndata = pytest.importorskip("anndata")
    result.to_anndata().write_h5ad("fractions.h5ad")
    stored = anndata.read_h5ad("fractions.h5ad")
    assert stored.to_df().to_dict() == result.fractions.to_dict() and set(stored.obs.status) == {"good"}
    assert (stored.layers["low"] <= stored.X).all() and json.loads(stored.uns["methcensus_qc"])["methods"][0] == "auto"
    betas = pd.read_csv(DEMO / "betas.csv", index_col=0)
    result.to_anndata(betas.iloc[:, ::-1]).write_h5ad("levels.h5ad")
    refitted = methcensus.deconvolve("levels.h5ad", DEMO / "reference.tsv").fractions
    assert anndata.read_h5ad("levels.h5ad").obsm["fractions"].to_numpy() == pytest.approx(refitted.to_numpy())


def test_dir_lists_the_public_names():
    assert {"deconvolve", "run_ewas", "InputError", "__version__"} <= set(dir(methcensus))
    assert all(hasattr(methcensus, name) for name in dir(methcensus)) and "import_module" not in dir(methcensus)
