"""Standard input, pipes and binary files as file arguments."""

import io
import os
import pickle
import sys
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pytest

from methcensus.formats.io import pipes
from support import DEMO

pytestmark = pytest.mark.usefixtures("demo_files")
FIT = ("regress-deconv", "--reference", "reference.tsv")
FIT_COUNTS = (*FIT, "--probes", "probes.tsv")
BINARY_FILES = {
    "levels.bw": (b"\x26\xfc\x8f\x88" + bytes(60), "bigWigToBedGraph"),
    "betas.pkl": (pickle.dumps({"a": 1}), "is a Python pickle"),
    "reads.bam": ((DEMO / "plasma_1.bam").read_bytes(), "Run read-call"),
}


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def read_fractions(prefix):
    return pd.read_csv(f"{prefix}.fractions.tsv", sep="\t", index_col=0)


@pytest.mark.parametrize(
    "arguments",
    [
        (*FIT, "betas.csv"),
        (*FIT_COUNTS, "plasma_3.cov.gz"),
        (*FIT, "plasma_3.cov.gz", "--probes", "probes.tsv"),
        ("regress-deconv", "betas.csv", "--reference", "reference.tsv"),
    ],
)
def test_standard_input_is_read_as_the_file(arguments, run, set_stdin, monkeypatch, tmp_path):
    run(*arguments, "--prefix", "file")
    (temp_directory := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory))
    set_stdin(Path(arguments[-1]).read_bytes())
    run(*arguments[:-1], "-", "--prefix", "piped")
    assert read_fractions("piped").to_numpy().tolist() == read_fractions("file").to_numpy().tolist()
    assert str(temp_directory) not in Path("piped.qc.json").read_text() and not list(temp_directory.iterdir())


def test_a_named_pipe_names_its_sample(run):
    os.mkfifo("donor.cov.gz")
    content = Path("plasma_3.cov.gz").read_bytes()
    threading.Thread(target=Path("donor.cov.gz").write_bytes, args=[content], daemon=True).start()
    run(*FIT_COUNTS, "donor.cov.gz", "--prefix", "out")
    assert read_fractions("out").index.tolist() == ["donor"]


def test_a_large_matrix_is_streamed(run, set_stdin, monkeypatch):
    run(*FIT, "betas.csv", "--prefix", "file")
    monkeypatch.setattr(pipes, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(pipes, "MIN_STREAMED_BYTES", 2000)
    monkeypatch.setattr(pipes.shutil, "copyfileobj", None)
    set_stdin(Path("betas.csv").read_bytes())
    run(*FIT, "-", "--prefix", "piped")
    assert read_fractions("piped").equals(read_fractions("file"))


def test_errors_name_standard_input(assert_command_fails, set_stdin):
    set_stdin(b"")
    assert "/dev/stdin " in assert_command_fails(*FIT, "-")
    assert "only one input" in assert_command_fails("regress-deconv", "-", "--reference", "-", status=2)


@pytest.mark.parametrize("name", BINARY_FILES)
@pytest.mark.parametrize(
    "command",
    [
        "regress-deconv --reference reference.tsv {}",
        "regress-deconv betas.csv --reference {}",
        "regress-deconv --reference reference.tsv --samples {}",
        "regress-deconv --reference reference.tsv plasma_3.cov.gz --probes {}",
        "regress-deconv --reference reference.tsv betas.csv --calibration {}",
        "read-call plasma_1.bam --fasta {}",
        "read-call plasma_1.bam --regions {}",
        "hmm-deconv {}",
        "hmm-deconv plasma_3.cov.gz --genes {}",
        "hmm-deconv plasma_3.cov.gz --prevalence {}",
        "hmm-deconv plasma_3.cov.gz --model dxm --trained {}",
        "udmr-scan {}",
        "ep-pairs place {}",
        "methcensus train {}",
        "methcensus score {} --truth truth.tsv",
        "methcensus report {}",
    ],
)
def test_binary_files_are_identified(command, name, assert_command_fails):
    content, expected = BINARY_FILES[name]
    Path(name).write_bytes(content)
    assert expected in assert_command_fails(*command.format(name).split())


def test_read_call_identifies_a_bigwig_file(assert_command_fails):
    Path("levels.bw").write_bytes(BINARY_FILES["levels.bw"][0])
    assert "is a bigWig file, not BAM, CRAM or SAM" in assert_command_fails("read-call", "levels.bw")
