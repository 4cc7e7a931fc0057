"""hmm-deconv and its related commands give the same results as their library functions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methcensus
from methcensus import InputError

pytestmark = pytest.mark.usefixtures("demo_files")
SIMULATE = ("methcensus", "simulate", "subpopulations")


def read_output(path):
    n_metadata = 0 if path.endswith(("accuracy.tsv", "cohort.tsv", "enrichment.tsv")) else 2
    return pd.read_csv(path, sep="\t", skiprows=n_metadata, dtype={"prevalences": str}).rename(
        columns={"#chrom": "chrom"}
    )


def assert_table_equal(actual, path):
    pd.testing.assert_frame_equal(actual, read_output(path), check_dtype=False, check_categorical=False)


def assert_outputs_equal(actual_prefix="library", expected_prefix="command"):
    """The QC files list the checksum of every output."""
    actual, expected = (
        json.loads(Path(f"{prefix}.qc.json").read_text()) for prefix in (actual_prefix, expected_prefix)
    )
    assert actual["outputs"] and actual["outputs"] == expected["outputs"]
    assert actual.keys() == expected.keys() and actual["parameters"].keys() == expected["parameters"].keys()


@pytest.fixture
def sample(run):
    run(*SIMULATE, "--windows", 20, "--mode", "binary", "--prefix", "s")
    return methcensus.simulate_subpopulations(windows=20, mode="binary")


@pytest.fixture
def results(run, sample):
    for model in ("coupled", "dxm"):
        run("hmm-deconv", "s.counts.tsv.gz", "--regions", "s.regions.bed", "--model", model, "--prefix", f"r/{model}")
    return {
        model: methcensus.find_subpopulations(sample.counts, sample.regions, model=model)
        for model in ("coupled", "dxm")
    }


@pytest.mark.parametrize("evidence", ["counts", "fragments"])
def test_find_subpopulations_reads_frames(run, sample, evidence):
    options = ("--regions", "s.regions.bed", "--min-posterior", 0.9, "--sample", "one", "--prefix", "command")
    run("hmm-deconv", f"s.{evidence}.tsv.gz", *options)
    frames = getattr(sample, evidence), sample.regions
    result = methcensus.find_subpopulations(*frames, min_posterior=0.9, name="one", prefix="library", threads=2)
    assert_outputs_equal()
    assert_table_equal(result.regions, "command.regions.tsv")
    assert_table_equal(result.idmrs, "command.idmrs.bed")
    assert result.qc["sample"] == "one"


def test_find_subpopulations_reads_and_writes_dxm_files(run):
    Path("bins.txt").write_text("0\n50\n1000\n")
    Path("frequencies.txt").write_text("9 1\n1 9\n6 4\n3 7\n")
    Path("prevalences.txt").write_text("0.3\n0.7\n")
    files = ("--transitions", "bins.txt", "frequencies.txt", "--prevalence", "prevalences.txt", "--genes", "genes.gtf")
    run("hmm-deconv", "tumour.cov.gz", *files, "--flank", 900, "--model", "dxm", "--dxm-files", "--prefix", "command")
    inputs = {"transitions": files[1:3], "prevalence": Path("prevalences.txt"), "genes": "genes.gtf"}
    methcensus.find_subpopulations("tumour.cov.gz", **inputs, flank=900, model="dxm", dxm_files=True, prefix="library")
    assert_outputs_equal()
    with pytest.raises(InputError, match="Give prefix"):
        methcensus.find_subpopulations("tumour.cov.gz", model="dxm", dxm_files=True)


def test_train_dxm(run, sample):
    run("methcensus", "train", "s.counts.tsv.gz", "--prefix", "command")
    methcensus.train_dxm(iter([sample.counts]), prefix="library")
    assert_outputs_equal()
    from_memory, from_file = (
        methcensus.find_subpopulations(sample.counts, model="dxm", trained=trained).regions
        for trained in (methcensus.train_dxm(iter([sample.counts])), "command.model.json")
    )
    assert from_memory.equals(from_file)


def test_simulate_subpopulations_from_levels(run):
    inputs = ("--levels", "tumour.cov.gz", "--fasta", "genome.fa", "--genes", "genes.gtf", "--flank", 800)
    run(*SIMULATE, *inputs, "--fractions", "30,70", "--prefix", "command")
    options = {"fasta": "genome.fa", "genes": "genes.gtf", "flank": 800, "fractions": (30, 70)}
    simulated = methcensus.simulate_subpopulations(["tumour.cov.gz"], **options, prefix="library")
    assert_outputs_equal()
    assert simulated.counts.methylated.tolist() == read_output("command.counts.tsv.gz").methylated.tolist()


def test_simulate_subpopulations_from_a_truth_frame(run, sample):
    run(*SIMULATE, "--truth", "s.truth.tsv.gz", "--regions", "s.regions.bed", "--draw", 3, "--prefix", "command")
    methcensus.simulate_subpopulations(truth=sample.truth, regions=sample.regions, draw=3, prefix="library")
    assert_outputs_equal()


def test_score_subpopulations(run, sample, results):
    run("methcensus", "score", "subpopulations", "r", "--truth", "s.truth.tsv.gz", "--prefix", "command")
    assert_table_equal(methcensus.score_subpopulations(results, sample.truth), "command.accuracy.tsv")
    table = methcensus.score_subpopulations(["r"], "s.truth.tsv.gz", prefix="library")
    assert_outputs_equal()
    for result in (results["dxm"], Path("r/dxm")):
        scores = methcensus.score_subpopulations(result, sample.truth)
        assert scores.to_dict() == pytest.approx(table.iloc[1, 2:].to_dict(), nan_ok=True)
    with pytest.raises(InputError, match="contains 2 runs"):
        methcensus.score_subpopulations("r", sample.truth)


def test_summarise_cohort(run, sample, results):
    run("methcensus", "cohort", "r", "--features", "s.regions.bed", "--genes", "genes.gtf", "--prefix", "command")
    methcensus.summarise_cohort("r", "genes.gtf", ["s.regions.bed"], prefix="library")
    assert_outputs_equal()
    summary = methcensus.summarise_cohort(
        results | {"coupled": "r/coupled"}, "genes.gtf", {"s.regions": sample.regions}
    )
    assert_table_equal(summary.samples, "command.cohort.tsv")
    assert_table_equal(summary.shared, "command.shared.bed")
    assert_table_equal(summary.enrichment, "command.enrichment.tsv")
    assert "different methods" in summary.qc["warnings"][0]
    for invalid, message in (({}, "at least one"), (list(results.values()), "as a mapping")):
        with pytest.raises(InputError, match=message):
            methcensus.summarise_cohort(invalid)


def test_plot_region(run, results):
    run("methcensus", "plot-region", "r/dxm", "--region", "window2", "--image", "svg", "--prefix", "command")
    from_files = methcensus.plot_region("r/dxm", "WINDOW2", image="svg", prefix="library")
    assert_outputs_equal()
    from_memory = methcensus.plot_region(results["dxm"], "1:30,500-31,000")
    assert np.array_equal(*(figure.axes[0].lines[0].get_xydata() for figure in (from_memory, from_files)))


@pytest.mark.parametrize(("name", "value"), [("min_posterior", 1.4), ("min_sites", 0), ("tile", 99), ("model", "hmm")])
def test_find_subpopulations_rejects_a_value_out_of_range(run, name, value):
    run("hmm-deconv", "tumour.cov.gz", f"--{name.replace('_', '-')}", value, status=2)
    with pytest.raises(InputError, match=name):
        methcensus.find_subpopulations("tumour.cov.gz", **{name: value})


@pytest.mark.parametrize(("name", "value"), [("dmr_share", 1.5), ("depth", 100_001), ("fractions", "half")])
def test_simulate_subpopulations_rejects_a_value_out_of_range(run, name, value):
    run(*SIMULATE, f"--{name.replace('_', '-')}", value, status=2)
    with pytest.raises(InputError, match=name):
        methcensus.simulate_subpopulations(**{name: value})


def test_mutually_exclusive_inputs_are_usage_errors(run):
    run("hmm-deconv", "tumour.cov.gz", "--regions", "promoters.bed", "--genes", "genes.gtf", status=2)
    run(*SIMULATE, "--levels", "tumour.cov.gz", "--truth", "truth.tsv", status=2)
    with pytest.raises(InputError, match="not both"):
        methcensus.find_subpopulations("tumour.cov.gz", "promoters.bed", genes="genes.gtf")
    with pytest.raises(InputError, match="not both"):
        methcensus.simulate_subpopulations(["tumour.cov.gz"], truth="truth.tsv")
