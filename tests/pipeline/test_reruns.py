"""A second run into one output directory, a user's config, and samples that have no result."""

import gzip
import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from pipeline.launcher import Launcher, compute_max_error
from support import DEMO

REFERENCE = ("--reference", DEMO / "reference.tsv", "--probes", DEMO / "probes.tsv")


def list_results(launcher):
    paths = (path.relative_to(launcher.output_directory) for path in launcher.output_directory.rglob("*"))
    return sorted(str(path) for path in paths if path.parts[0] not in ("pipeline_info", "multiqc"))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Purified BAM files build the reference, and a config adds to the arguments of two tools."""
    launcher = Launcher(tmp_path_factory.mktemp("first_run"))
    rows = [f"{r.sample},{DEMO / r.file},{r.cell_type}" for r in pd.read_csv(DEMO / "purified_reads.csv").itertuples()]
    launcher.write_file("first.csv", "sample,file,cell_type,Sex", f"plasma_1,{DEMO}/plasma_1.bam,,F", *rows)
    selectors = [
        "withName: READ_CALL { ext.args = '--trim-5-r2 10' }",
        "withName: REGRESS_DECONV { ext.args = '--exclude B' }",
    ]
    launcher.write_file("user.config", "process {", *selectors, "}")
    arguments = ("--input", "first.csv", "--truth", DEMO / "truth_all.tsv", "--method", "auto,nnls")
    launcher.run_pipeline(*arguments, "-c", "user.config")
    return launcher


def test_purified_bams_build_a_reference(first_run):
    assert compute_max_error(first_run.read_fractions(), "plasma_1") < 0.05
    assert json.loads((first_run.output_directory / "calls/plasma_1.qc.json").read_text())["parameters"]["regions"]


def test_ext_args_are_appended_to_the_pipeline_args(first_run):
    call, fit = (
        json.loads((first_run.output_directory / f"{directory}/plasma_1.qc.json").read_text())["parameters"]
        for directory in ("calls", "fractions")
    )
    assert (call["trim_5_r2"], call["fragments"], call["expected_sex"]) == (10, True, "female")
    assert fit["method"] == ["auto", "nnls"] and "B" not in first_run.read_fractions()


def test_a_rerun_keeps_only_new_results_and_user_files(first_run, launcher):
    first_run.output_directory.copy(launcher.output_directory)
    launcher.write_file("results/fractions/notes.tsv", "written by the user")
    launcher.write_file("results/fractions/plasma_1.fit.tsv", "edited by the user")
    launcher.write_file("second.csv", "sample,file", f"plasma_3,{first_run.output_directory}/calls/B.fragments.tsv.gz")
    launcher.run_pipeline("--input", "second.csv", "--reference", "results/references/sequencing.reference.tsv")
    tables = ("estimates.tsv", "fractions.tsv", "qc.json", "samples.tsv")
    assert list_results(launcher) == sorted(
        [
            *("fractions", "fractions/notes.tsv", "fractions/plasma_1.fit.tsv", "fractions/plasma_3.fit.tsv"),
            *(f"{prefix}.{suffix}" for prefix in ("fractions/plasma_3", "methcensus") for suffix in tables),
            *("methcensus.report.html", "references", "references/sequencing.reference.tsv"),
        ]
    )
    assert "plasma_1" not in (launcher.output_directory / "multiqc/methcensus.reads_mqc.tsv").read_text()
    subprocess.run(
        ["sha256sum", "--check", "pipeline_info/published.sha256"], cwd=launcher.output_directory, check=True
    )


def test_samples_without_a_result_fail_the_run(launcher):
    launcher.write_file("sheet.csv", "sample,file", f"plasma_1,{DEMO}/plasma_1.bam", f"plasma_3,{DEMO}/plasma_3.cov.gz")
    selector = "withName: 'READ_CALL|HMM_DECONV' { ext.args = '--wrong'; errorStrategy = 'ignore' }"
    launcher.write_file("user.config", f"process {{ {selector} }}")
    arguments = ("--input", "sheet.csv", *REFERENCE, "--subpopulations", "-c", "user.config")
    output = launcher.run_pipeline(*arguments, expect_success=False)
    assert "plasma_1: it has no fractions" in output and "plasma_3: it has no profiles" in output


def test_samples_on_two_assemblies_fail_the_run(launcher, run):
    run("read-call", DEMO / "plasma_1.bam", "--prefix", "calls")
    counts = gzip.decompress(Path("calls.counts.tsv.gz").read_bytes()).decode()
    rows = [
        f"{name},{launcher.write_file(f'{name}.tsv', counts.replace('#chrom', f'##assembly={name}\n#chrom'))}"
        for name in ("hg19", "hg38")
    ]
    launcher.write_file("sheet.csv", "sample,file", *rows)
    assert "different assemblies" in launcher.run_pipeline("--input", "sheet.csv", *REFERENCE, expect_success=False)
