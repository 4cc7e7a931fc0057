"""Every route, against known fractions."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pysam
import pytest

from methcensus import __version__
from pipeline.launcher import (
    ENGINE_VARIABLES,
    TOOLS,
    assert_demo_recovered,
    compute_max_error,
    copy_example_with_modules,
    require_program,
)
from support import DEMO, ROOT, read_table


def test_the_demo_recovers_its_fractions(demo):
    assert_demo_recovered(demo)
    assert set(read_table(demo.output_directory / "methcensus.samples.tsv")["status"]) == {"good"}
    assert read_table(demo.output_directory / "accuracy.scores.tsv").query("cell_type == 'all'")["rmse"].max() < 0.03
    assert list(read_table(demo.output_directory / "subpopulations/all.cohort.tsv").index) == [
        f"plasma_{n}" for n in range(1, 6)
    ]
    html = (demo.output_directory / "methcensus.report.html").read_text()
    assert all(sample in html for sample in demo.read_fractions().index)


def test_the_demo_records_versions_and_parameters(demo):
    versions = (demo.output_directory / "pipeline_info/versions.yml").read_text()
    assert all(f'  {tool}: "{__version__}"' in versions for tool in TOOLS)
    assert json.loads((demo.output_directory / "pipeline_info/params.json").read_text())["marker_tool"] == "udmr-scan"


def test_the_demo_merges_lanes(demo):
    lane_reads = [int(pysam.view("-c", str(path))) for path in DEMO.glob("lane_*/plasma_4.bam")]
    qc = json.loads((demo.output_directory / "calls/plasma_4.qc.json").read_text())
    assert len(lane_reads) == 2 and qc["reads"]["read"] == sum(lane_reads)
    (merged_path,) = demo.directory.glob("work/*/*/plasma_5.merged.txt.gz")
    expected = b"".join(gzip.decompress(path.read_bytes()) for path in sorted(DEMO.glob("lane_*/plasma_5.cov.gz")))
    assert gzip.decompress(merged_path.read_bytes()) == expected


def test_the_demo_sums_groups(demo):
    sums, fractions = read_table(demo.output_directory / "methcensus.sums.tsv"), demo.read_fractions()
    expected = (fractions["CD4T"] + fractions["CD8T"]).dropna()
    assert sums["fraction"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)


def test_the_demo_finds_the_planted_effects(demo):
    directory, planted = demo.output_directory / "study", read_table(DEMO / "study_effects.tsv")["cell_type"]
    assert list(read_table(directory / "composition.comparison.tsv").query("q_value < 0.05").index) == ["Neutrophil"]
    assert set(read_table(directory / "probes.ewas.tsv").query("q_value < 0.001").index) == set(planted.index)
    calls = read_table(directory / "within_types.celldmc.tsv").query("cell_type == 'CD4T' and call != 0")
    assert set(planted.index[planted == "CD4T"]) <= set(calls.index) <= set(planted.index)
    assert json.loads((directory / "probes.qc.json").read_text())["parameters"]["covariates"] == ["age"]
    html = (demo.output_directory / "methcensus.report.html").read_text()
    assert (directory / "probes.manhattan.svg").exists() and all(probe in html for probe in planted.index)


def test_multiqc_shows_each_sample_once_under_its_name(demo, run, tmp_path):
    names = ["P1/day0", "P2/day0", "A.sorted", "A.bam", "B_trimmed", "B", "007", "#1 é"]
    pd.read_csv(DEMO / "betas.csv", index_col=0).set_axis(names, axis=1).to_csv("betas.csv")
    run("regress-deconv", "betas.csv", "--reference", DEMO / "reference.tsv", "--prefix", "arrays")
    run("read-call", DEMO / "plasma_1.bam", "--sample", "A.bam", "--prefix", "reads")
    run("methcensus", "gather", "arrays", "reads", "--multiqc", "--prefix", "renamed")
    command = [require_program("multiqc"), "--strict", "--no-version-check", "--no-ai", "--no-megaqc-upload"]
    subprocess.run([*command, demo.output_directory, tmp_path], check=True)
    plotted = read_table("multiqc_data/multiqc_methcensus_fractions_plot.txt")
    expected = pd.concat([demo.read_fractions(), read_table("renamed.fractions.tsv")])
    assert len(plotted) == len(expected) and plotted["B"].to_dict() == pytest.approx(expected["B"].to_dict())
    statistics = read_table("multiqc_data/multiqc_general_stats.txt")
    assert {"plasma_1", "A.bam"} < set(statistics.index)
    assert "read-call" in (tmp_path / "multiqc_data/multiqc_software_versions.txt").read_text()


def test_the_strict_parser_accepts_every_file(launcher):
    assert "had no errors" in launcher.lint_checkout()


def test_every_stub_runs(demo, launcher):
    launcher.run_pipeline("-profile", "test", "-stub")
    assert launcher.list_tasks() == demo.list_tasks()


def test_a_matrix_of_purified_and_mixed_arrays_provides_the_sequencing_reference(launcher):
    matrix = pd.read_csv(DEMO / "betas.csv", index_col=0).join(pd.read_csv(DEMO / "purified.csv", index_col=0))
    matrix.to_excel(launcher.directory / "all.xlsx")
    rows = [f"{name},all.xlsx,{name.split('_')[0] if 'array' in name else ''}" for name in matrix.columns]
    launcher.write_file("sheet.csv", "Sample ID,Path,Cell type", f"plasma_3,{DEMO}/plasma_3.cov.gz,", *rows)
    launcher.run_pipeline("--input", "sheet.csv", "--probes", DEMO / "probes.tsv", "--method", "NNLS,rpc")
    fractions = launcher.read_fractions()
    assert list(fractions.index) == ["plasma_3", *(f"donor_{number}" for number in range(1, 9))]
    assert max(compute_max_error(fractions, sample) for sample in fractions.index) < 0.03
    assert set(read_table(launcher.output_directory / "methcensus.estimates.tsv")["method"]) == {"nnls", "rpc"}


def test_methylseq_results_with_no_reference_are_routed_to_hmm_deconv(launcher):
    (directory := launcher.directory / "methylseq/bismark/deduplicated").mkdir(parents=True)
    shutil.copy(DEMO / "tumour.bam", directory / "tumour é.deduplicated.sorted.bam")
    launcher.run_pipeline("--input", "methylseq", "--regions", DEMO / "promoters.bed")
    (idmr_path,) = launcher.output_directory.glob("subpopulations/tumour*.idmrs.bed")
    genes = [
        {line.split("\t")[3] for line in path.read_text().splitlines() if line[0] != "#"}
        for path in (idmr_path, DEMO / "tumour_idmrs.bed")
    ]
    assert genes[0] == genes[1]
    cohort = read_table(launcher.output_directory / "subpopulations/all.cohort.tsv")
    assert cohort.loc["tumour é", "minor_fraction"] == pytest.approx(0.3, abs=0.05)
    html = (launcher.output_directory / "methcensus.report.html").read_text()
    assert "tumour é" in html and f">{idmr_path.name.removesuffix('.idmrs.bed')}<" not in html


def test_episorts_experiment(launcher):
    """Three replicates. The benchmark runs enough to measure the detection limit."""
    command = [sys.executable, ROOT / "benchmarks/episort_pipeline.py", "3"]
    subprocess.run(command, cwd=launcher.directory, env=os.environ | ENGINE_VARIABLES, check=True)
    truth = read_table(launcher.directory / "truth.tsv")
    assert ((launcher.read_fractions()[truth.columns] - truth) ** 2).mean(axis=None) ** 0.5 < 0.003


def test_copied_modules_work_alone_and_name_the_sample(launcher):
    copy_example_with_modules(launcher.directory)
    files = {"bams": "plasma_1.bam", "reference": "reference.tsv", "probes": "probes.tsv"}
    launcher.run_nextflow(
        "run", "examples/include_module", *(f"--{name}={DEMO / file}" for name, file in files.items())
    )
    assert compute_max_error(read_table(launcher.output_directory / "plasma_1.fractions.tsv"), "plasma_1") < 0.04


def test_the_snakemake_example(launcher):
    rows = [f"plasma 4,{DEMO}/lane_{number}/plasma_4.bam" for number in (1, 2)]
    files = {"sheet": launcher.write_file("sheet.csv", "sample,file", *rows)}
    files |= {name: DEMO / f"{name}.tsv" for name in ("reference", "probes")}
    command = [require_program("snakemake"), "--snakefile", ROOT / "examples/snakemake/Snakefile", "--cores", "1"]
    command += ["--config", *(f"{name}={path}" for name, path in files.items())]
    environment = os.environ | {"XDG_CACHE_HOME": str(launcher.directory / "cache")}
    subprocess.run(command, cwd=launcher.directory, env=environment, check=True)
    assert compute_max_error(read_table(launcher.output_directory / "all.fractions.tsv"), "plasma 4", "plasma_4") < 0.04
    assert "plasma 4" in (launcher.output_directory / "all.report.html").read_text()
