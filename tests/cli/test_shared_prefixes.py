"""A command touches only its own files, and commands that share a prefix keep each other's records."""

import json
import shutil
from pathlib import Path

import pytest

from support import get_real_data, read_table

pytestmark = pytest.mark.usefixtures("demo_files")
REGRESS = ["regress-deconv", "--reference", "reference.tsv", "--probes", "probes.tsv"]
HMM = ["hmm-deconv", "--fasta", "genome.fa", "--regions", "regions.bed"]


@pytest.mark.parametrize(
    ("command", "suffixes"),
    [
        ("read-call plasma_1.bam", "cov.gz bedGraph.gz pat.gz pat.gz.csi tallies.tsv counts.tsv.gz.csi"),
        ("hmm-deconv tumour.cov.gz", "DXMdmrs.txt allVitProb.txt reconstructed_3_subpops.txt"),
        ("methcensus simulate subpopulations --windows 2 --read-length 0", "fragments.tsv.gz"),
    ],
)
def test_other_programs_files_are_left_alone(run, command, suffixes):
    paths = [Path(f"s.{suffix}") for suffix in suffixes.split()]
    for path in paths:
        path.write_text("another program's")
    for _ in range(2):
        run(*command.split(), "--prefix", "s")
    assert [path.read_text() for path in paths] == ["another program's"] * len(paths)


@pytest.mark.parametrize("suffix", ["cov.gz", "counts.tsv.gz", "qc.json"])
def test_another_programs_file_is_replaced_only_with_overwrite(run, assert_command_fails, suffix):
    (path := Path(f"s.{suffix}")).write_text("{}")
    command = ("read-call", "plasma_1.bam", "--export", "bismark", "--prefix", "s")
    assert f"{path} exists" in assert_command_fails(*command)
    assert path.read_text() == "{}"
    run(*command, "--overwrite")
    assert path.stat().st_size > 100


def test_an_edited_output_is_not_replaced_or_joined(run, assert_command_fails):
    run(*REGRESS, "betas.csv", "--prefix", "s")
    path = Path("s.fractions.tsv")
    path.write_text(path.read_text().replace("donor_1", "patient"))
    for command in ((*REGRESS, "betas.csv", "--prefix", "s"), ("methcensus", "report", "s")):
        assert "s.fractions.tsv has changed since regress-deconv wrote it" in assert_command_fails(*command)


def test_another_commands_result_is_replaced_only_with_overwrite(run, assert_command_fails):
    run("marker-select", "purified.csv", "--samples", "purified_arrays.csv")
    scan = ("udmr-scan", "--samples", "purified_counts.csv", "--per-pair", "5")
    assert "methcensus.reference.tsv is a result of marker-select" in assert_command_fails(*scan)
    run(*scan, "--overwrite")
    run("methcensus", "report", "methcensus")
    assert "marker-select" not in Path("methcensus.report.html").read_text()


def test_an_output_that_is_no_longer_requested_stays_and_is_named(run):
    run("read-call", "plasma_1.bam", "--export", "bismark")
    exported = Path("methcensus.cov.gz").read_bytes()
    assert "methcensus.{cov.gz} remain from an earlier run" in run("read-call", "tumour.bam")
    assert Path("methcensus.cov.gz").read_bytes() == exported
    run("read-call", "tumour.bam", "--export", "bismark")
    assert Path("methcensus.cov.gz").read_bytes() != exported


def test_a_workflow_engine_may_delete_some_outputs_before_a_rerun(run):
    run(*REGRESS, "betas.csv", "--prefix", "s")
    for name in ("s.qc.json", "s.fractions.tsv"):
        Path(name).unlink()
    run(*REGRESS, "plasma_3.cov.gz", "--prefix", "s")
    assert list(read_table("s.samples.tsv").index) == ["plasma_3"]


def test_each_commands_record_survives(run):
    run("read-call", "plasma_1.bam", "--fragments")
    first = json.loads(Path("methcensus.qc.json").read_text())
    for _ in range(2):
        run(*REGRESS, "methcensus.fragments.tsv.gz")
        run("methcensus", "report", "methcensus")
    latest = json.loads(Path("methcensus.qc.json").read_text())
    assert latest["command"] == "regress-deconv" and latest.get("other_commands") == [first]
    findings = json.loads(Path("methcensus.report.qc.json").read_text())["findings"]
    assert [finding.partition(":")[0] for finding in findings] == ["Composition", "Fit", "Reference", "Reads"]


def test_a_cohort_has_the_samples_whose_prefix_another_command_used(run):
    for name in "abc":
        run(*HMM, "plasma_3.cov.gz", "--prefix", f"runs/{name}")
    run(*REGRESS, "plasma_3.cov.gz", "--prefix", "runs/b")
    run("methcensus", "cohort", "runs", "--prefix", "runs/a")
    assert list(read_table("runs/a.cohort.tsv").index) == ["a", "b", "c"]


def test_profiles_without_a_record_are_not_passed_over(run, assert_command_fails):
    for name in "ab":
        run(*HMM, "plasma_3.cov.gz", "--prefix", f"runs/{name}")
    Path("runs/b.qc.json").unlink()
    run(*REGRESS, "plasma_3.cov.gz", "--prefix", "runs/b")
    assert "no record of runs/b.profiles.tsv.gz" in assert_command_fails("methcensus", "cohort", "runs")


def test_released_runs_are_joined_and_can_be_run_again(run):
    shutil.copytree(get_real_data("../released/0.1.0"), "old", copy_function=shutil.copyfile)
    Path("old").chmod(0o755)
    assert "Samples: 9 good" in run("methcensus", "report", "old")
    assert "Samples: 9 good" in run("methcensus", "gather", "old/arrays", "old/cfdna", "old/plasma", "--prefix", "all")
    run("methcensus", "cohort", "old", "--prefix", "cohort")
    run("regress-deconv", "old/betas.csv", "--reference", "old/own.reference.tsv", "--prefix", "old/arrays")
    assert json.loads(Path("old/arrays.qc.json").read_text())["outputs"]
