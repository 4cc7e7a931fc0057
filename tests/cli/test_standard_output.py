"""--stdout and --sample, which all six tools take."""

import gzip
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from support import DEMO, ROOT, read_table

FIT = "--reference reference.tsv --probes probes.tsv"
PURE = "--pure B=B.patterns.tsv.gz Monocyte=Monocyte.patterns.tsv.gz"
MAIN_OUTPUTS = {
    "read-call plasma_1.bam": "counts.tsv.gz",
    "marker-select purified.csv --samples purified_arrays.csv": "reference.tsv",
    "udmr-scan --samples purified_counts.csv --per-pair 5": "reference.tsv",
    f"regress-deconv plasma_3.cov.gz {FIT}": "fractions.tsv",
    "hmm-deconv tumour.cov.gz --regions promoters.bed --model dxm": "profiles.tsv.gz",
    "ep-pairs build --links links.tsv --genes genes.gtf": "pairs.bedpe",
    "ep-pairs place optical/map_1.xmap.gz": "molecules.tsv.gz",
}


@pytest.fixture
def print_table(demo_files, capsys):
    def run_command(command):
        tool, *arguments = command.split()
        assert import_module(f"methcensus.cli.{tool.replace('-', '_')}").main([*arguments, "--stdout"]) == 0
        return capsys.readouterr().out

    return run_command


@pytest.mark.parametrize(("command", "suffix"), MAIN_OUTPUTS.items())
def test_the_printed_table_equals_the_file(print_table, command, suffix):
    before = set(Path().iterdir())
    printed = print_table(command)
    assert set(Path().iterdir()) == before
    assert print_table(f"{command} --prefix out --sample P1/day0") == printed.replace("plasma_3", "P1/day0")
    content = Path(f"out.{suffix}").read_bytes()
    content = gzip.decompress(content) if suffix.endswith(".gz") else content
    assert content.decode() == printed.replace("plasma_3", "P1/day0")
    assert json.loads(Path("out.qc.json").read_text())["parameters"]["sample"] == "P1/day0"


def test_pairs_are_counted_and_fitted_under_the_sample_name(print_table):
    Path("pairs.bedpe").write_text(print_table("ep-pairs build --links links.tsv --genes genes.gtf"))
    for name in ("B", "Monocyte"):
        printed = print_table(f"ep-pairs count optical/{name}.molecules.tsv.gz --pairs pairs.bedpe --prefix {name}")
    Path("printed.tsv").write_text(printed)
    Path("fractions.tsv").write_text(print_table(f"ep-pairs deconv printed.tsv --sample 007 {PURE}"))
    assert read_table("fractions.tsv").loc["007", "Monocyte"] > 0.95


def test_tools_form_a_pipe(tmp_path):
    python = f"{sys.executable} {ROOT}/bin"
    command = f"{python}/read-call plasma_1.bam --stdout | {python}/regress-deconv - {FIT} --sample 'a b' --stdout"
    result = subprocess.run(command, shell=True, cwd=DEMO, capture_output=True, text=True, check=True)
    (tmp_path / "fractions.tsv").write_text(result.stdout)
    assert read_table(tmp_path / "fractions.tsv").loc["a b", "Neutrophil"] == pytest.approx(0.568, abs=0.04)


@pytest.mark.parametrize("files", ["betas.csv", "plasma_3.cov.gz sorted/B_1.cov.gz"])
def test_sample_is_refused_for_several_samples(demo_files, assert_command_fails, files):
    assert "--sample names one sample" in assert_command_fails(*f"regress-deconv {files} {FIT} --sample a".split())


@pytest.mark.parametrize("name", [" ", "a\tb"])
def test_invalid_sample_names_are_refused(assert_command_fails, name):
    assert "one line of text" in assert_command_fails("read-call", "a.bam", "--sample", name, status=2)


def test_a_full_standard_output_is_an_error():
    command = [sys.executable, ROOT / "bin/regress-deconv", "betas.csv", "--reference=reference.tsv", "--stdout"]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, cwd=DEMO, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.endswith("standard output: No space left on device.\n")
