import json

import pandas as pd
import pytest

from support import DEMO, read_table, simulate_betas


@pytest.fixture
def runs(run, rng, tmp_path):
    """Two runs, whose references share three of five cell types."""
    for prefix, types, samples in [("a", list("wxyz"), ["007", "=1+1"]), ("b", list("vwxy"), ["<b>", "NA"])]:
        betas, reference, _ = simulate_betas(rng, n_samples=2)
        betas.set_axis(samples, axis=1).to_csv(tmp_path / "betas.csv")
        reference.set_axis(types, axis=1).to_csv(tmp_path / "reference.csv")
        run("regress-deconv", "betas.csv", "--reference", "reference.csv", "--method", "nnls", "--prefix", prefix)


def test_sample_names_and_values_are_preserved(runs, run, tmp_path):
    assert "4 good" in run("methcensus", "gather", "a", "b", "--prefix", "all")
    expected = pd.concat([read_table("a.fractions.tsv"), read_table("b.fractions.tsv")])
    pd.testing.assert_frame_equal(read_table("all.fractions.tsv"), expected)
    for table in ("estimates", "samples"):
        a, b, gathered = ((tmp_path / f"{prefix}.{table}.tsv").read_text().splitlines() for prefix in ("a", "b", "all"))
        assert gathered == a + b[1:]


def test_duplicate_sample_names_get_the_run_name(runs, run):
    run("regress-deconv", "betas.csv", "--reference", "reference.csv", "--prefix", "c")
    assert "several runs have a sample named <b>" in run("methcensus", "gather", "b", "c", "--prefix", "all")
    assert list(read_table("all.fractions.tsv").index[::2]) == ["<b> (b)", "<b> (c)"]


def test_sheet_sorts_excludes_and_adds_samples(runs, run, tmp_path):
    (tmp_path / "sheet.csv").write_text("sample,cell_type,failure\nmissing,,timeout\n<b>,,\n=1+1,x,\n007,,\nNA,,\n")
    run("methcensus", "gather", "a", "b", "--samples", "sheet.csv", "--prefix", "all")
    fractions = read_table("all.fractions.tsv")
    assert list(fractions.index[:3]) == ["missing", "<b>", "007"] and len(fractions) == 4
    assert fractions.loc["missing"].isna().all()
    qc = json.loads((tmp_path / "all.qc.json").read_text())
    assert (qc["samples"]["failed"], qc["purified_left_out"]) == ({"missing": "timeout"}, ["=1+1"])


def test_columns_follow_the_row_order_and_omit_excluded_runs(runs, run, tmp_path):
    (tmp_path / "reversed.csv").write_text("sample\n<b>\nNA\n007\n=1+1\n")
    (tmp_path / "purified.csv").write_text("sample,cell_type\n<b>,x\nNA,x\n")
    for sheet, expected in (("reversed", "vwxyz"), ("purified", "wxyz")):
        run("methcensus", "gather", "a", "b", "--samples", f"{sheet}.csv", "--prefix", sheet)
        assert list(read_table(f"{sheet}.fractions.tsv")) == list(expected)


def test_multiqc_content(runs, run):
    run("read-call", DEMO / "plasma_1.bam", "--sample", "plasma 1", "--prefix", "plasma")
    run("methcensus", "gather", "a", "b", "plasma", "--multiqc", "--prefix", "all")
    fractions, statuses, reads = (
        pd.read_csv(f"all.{name}_mqc.tsv", sep="\t", comment="#", index_col=0)
        for name in ("fractions", "statuses", "reads")
    )
    assert fractions.loc["007"].dropna().to_dict() == pytest.approx(read_table("a.fractions.tsv").loc["007"].to_dict())
    assert statuses.loc["&lt;b&gt;", "status"] == "good"
    assert reads.loc["plasma 1", "conversion_rate"] == pytest.approx(99.5, abs=0.1)


def test_sequencing_qc_survives_in_the_samples_table_and_multiqc(runs, run):
    run("read-call", DEMO / "plasma_1.bam", "--prefix", "plasma")
    tables = ("--reference", DEMO / "reference.tsv", "--probes", DEMO / "probes.tsv")
    run("regress-deconv", "plasma.counts.tsv.gz", *tables, "--prefix", "fit")
    run("methcensus", "gather", "a", "fit", "--multiqc", "--prefix", "all")
    expected = read_table("fit.samples.tsv").loc["plasma"].dropna()
    assert read_table("all.samples.tsv").loc["plasma", expected.index].to_dict() == expected.to_dict()
    statistics = pd.read_csv("all.reads_mqc.tsv", sep="\t", comment="#", index_col=0)
    assert list(statistics.index) == ["plasma"] and statistics.loc["plasma", "fragment_length"] == 100
    assert statistics.loc["plasma", "marker_depth"] == expected["marker_depth"]


@pytest.mark.parametrize(
    "text",
    ["sample\tB\tT\ns1\t0.25\t0.75\n", '"B" "T"\n"s1" 0.25 0.75', ",B,T\r\ns1,25,75\r\n", "ID;B;T\ns1;0,25;0,75\n"],
)
def test_another_program_needs_only_a_fractions_table(runs, run, tmp_path, text):
    (tmp_path / "own.fractions.tsv").write_text(text)
    assert "2 good, 0 doubtful, 0 failed, 1 not judged" in run("methcensus", "gather", "a", "own", "--prefix", "all")
    assert read_table("all.fractions.tsv").loc["s1"].dropna().to_dict() == {"B": 0.25, "T": 0.75}
    assert list(read_table("all.estimates.tsv").loc["s1", "fraction"]) == [0.25, 0.75]
    assert list(read_table("all.samples.tsv").loc["s1", ["method", "status"]]) == ["external", "not judged"]
    run("methcensus", "gather", "own", "--sample", "P1/day0", "--prefix", "named")
    assert list(read_table("named.fractions.tsv").index) == ["P1/day0"]


def test_errors_name_the_invalid_input(runs, assert_command_fails, tmp_path):
    assert "there is no c.fractions.tsv" in assert_command_fails("methcensus", "gather", "a", "c")
    assert "more than one run" in assert_command_fails("methcensus", "gather", "a", "./a")
    assert "would overwrite an input" in assert_command_fails("methcensus", "gather", "a", "b", "--prefix", "a")
    (tmp_path / "b.estimates.tsv").write_text((tmp_path / "b.estimates.tsv").read_text()[:70])
    assert "b.estimates.tsv is truncated" in assert_command_fails("methcensus", "gather", "a", "b")
