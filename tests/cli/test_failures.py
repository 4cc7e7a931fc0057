"""Every command under the same mishaps: one line, no partial file, and earlier results as they were."""

import fcntl
import gzip
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest

from support import DEMO, ROOT, limit_file_size

# The word in braces is the input that gets damaged or overwritten, and the last is an output's suffix.
COMMANDS = [
    "regress-deconv {betas.csv} --reference reference.tsv : fractions.tsv",
    "regress-deconv {plasma_3.cov.gz} --reference reference.tsv --probes probes.tsv : estimates.tsv",
    "marker-select {purified.csv} --samples purified_arrays.csv : reference.tsv",
    "udmr-scan --samples purified_counts.csv --regions {regions.bed} --per-pair 5 : targets.bed",
    "read-call plasma_1.bam --fragments --regions {regions.bed} : tallies.tsv",
    "hmm-deconv {tumour.cov.gz} --regions promoters.bed --fasta genome.fa : regions.tsv",
    "ep-pairs build --links {links.tsv} --genes genes.gtf : pairs.bedpe",
    "methcensus simulate {purified.csv} --samples purified_arrays.csv --mixtures 3 : mixtures.tsv",
    "methcensus score truth.tsv --truth {truth_all.tsv} : scores.tsv",
    "methcensus benchmark {purified.csv} --samples purified_arrays.csv --method nnls --count 4 : ranking.tsv",
]


class Case:
    def __init__(self, text):
        self.template, self.suffix = text.split(" : ")
        self.input = Path(self.template[self.template.index("{") + 1 : self.template.index("}")])

    def build_arguments(self, name=None):
        return [*self.template.replace(f"{{{self.input}}}", str(name or self.input)).split(), "--prefix", "out"]


@pytest.fixture(params=COMMANDS, ids=lambda text: text[: text.index("}")])
def case(request, tmp_path, run):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    return Case(request.param)


def read_results():
    return {path.name: path.read_bytes() for path in Path().glob("*out.*")}


def test_mishaps_leave_earlier_results_whole(case, run, assert_command_fails):
    run(*case.build_arguments())
    earlier = read_results()
    data = case.input.read_bytes() if case.input.suffix == ".gz" else gzip.compress(case.input.read_bytes())
    Path("cut.gz").write_bytes(data[: len(data) // 2])
    assert "truncated" in assert_command_fails(*case.build_arguments("cut.gz"))
    assert "would overwrite an input" in assert_command_fails(*case.build_arguments(f"out.{case.suffix}"))
    Path(".out.partial").mkdir()
    with Path(".out.partial/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run" in assert_command_fails(*case.build_arguments())
    shutil.rmtree(".out.partial")
    with limit_file_size(200):
        full = assert_command_fails(*case.build_arguments())
    assert "File too large" in full
    assert read_results() == earlier


def launch_command(*arguments, **options):
    return subprocess.Popen([sys.executable, ROOT / "bin" / arguments[0], *arguments[1:]], **options)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_that_is_stopped_midway(stop, run):
    arguments = ("regress-deconv", "--reference", DEMO / "reference.tsv", "--prefix", "out")
    run(*arguments, DEMO / "betas.csv")
    earlier = read_results()
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = launch_command(*arguments, "/dev/stdin", preexec_fn=restore_sigint, **streams)
    while not Path(".out.partial/lock").exists():
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.2)
    process.send_signal(stop)
    assert process.communicate()[1] == b"" and process.returncode != 0
    assert {name: Path(name).read_bytes() for name in earlier} == earlier
    run(*arguments, DEMO / "betas.csv")
    assert read_results() == earlier and not Path(".out.partial").exists()


@pytest.mark.parametrize("arguments", [("methcensus", "references"), ("read-call", str(DEMO / "plasma_1.bam"))])
def test_a_closed_pipe_and_no_home(arguments, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    closed = "stdout" if "references" in arguments else "stderr"
    streams = {"stderr": subprocess.PIPE, closed: writing}
    process = launch_command(*arguments, cwd=tmp_path, env=os.environ | {"HOME": "/dev/null"}, **streams)
    os.close(writing)
    assert b"Error" not in (process.communicate()[1] or b"")
    assert process.returncode == 0
    assert closed == "stdout" or (tmp_path / "methcensus.counts.tsv.gz").exists()


@pytest.mark.parametrize("arguments", [("methcensus", "references"), ("read-call", "--help")])
def test_a_full_standard_output_is_one_line(arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        process = launch_command(*arguments, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
        (line,) = process.communicate()[1].splitlines()
    assert "cannot write to standard output: No space left" in line and process.returncode == 1


def test_deeply_nested_json_is_one_line(assert_command_fails):
    Path("model.json").write_text("[" * 200_000)
    assert "not a model" in assert_command_fails(
        "hmm-deconv", DEMO / "tumour.cov.gz", "--model", "dxm", "--trained", "model.json"
    )


@pytest.mark.parametrize("max_bytes", [20, 50_000])
def test_a_full_temp_directory_is_named(assert_command_fails, tmp_path_factory, monkeypatch, max_bytes):
    """The genome is decompressed there, or only indexed there."""
    genome = (DEMO / "genome.fa").read_bytes()
    Path("genome").write_bytes(gzip.compress(genome) if max_bytes > 20 else genome)
    monkeypatch.setattr(tempfile, "tempdir", temp_directory := str(tmp_path_factory.mktemp("temp")))
    inputs = (DEMO / "plasma_3.cov.gz", "--reference", DEMO / "reference.tsv", "--probes", DEMO / "probes.tsv")
    with limit_file_size(max_bytes):
        message = assert_command_fails("regress-deconv", *inputs, "--fasta", "genome")
    assert f"cannot write temporary files to {temp_directory}: File too large" in message
