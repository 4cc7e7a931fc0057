"""`read-call` and `call_reads` run the same job."""

import json
from pathlib import Path

import pandas as pd
import pytest

from methcensus import InputError, call_reads
from methcensus.jobs import call_reads as job

pytestmark = pytest.mark.usefixtures("demo_files")
EXPORTS = ("bismark", "bedgraph", "bedmethyl", "pat")
INPUTS = ("plasma_2.cram", "genome.fa")
COMMAND = ("read-call", INPUTS[0], "--fasta", INPUTS[1], "--regions", "regions.bed", "--fragments", "--trim-5", 3)


def read_output(path):
    frame = pd.read_csv(path, sep="\t", header=None, dtype=str, names=range(10))
    frame = frame[~frame[0].str.startswith("##")].dropna(axis="columns", how="all")
    return [name.removeprefix("#") for name in frame.iloc[0]], frame.iloc[1:].to_numpy().tolist()


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize("as_frame", [False, True])
def test_tables_and_qc_match_command(as_frame, run):
    run(*COMMAND, "--prefix", "out")
    frame = pd.read_csv("regions.bed", sep="\t", names=["chrom", "start", "end", "name"])
    result = call_reads(*INPUTS, frame if as_frame else "regions.bed", fragments=True, trim_5=3, threads=2)
    tables = {"counts.tsv.gz": result.counts, "fragments.tsv.gz": result.fragments, "tallies.tsv": result.tallies}
    for suffix, table in tables.items():
        assert (list(table), table.astype(str).to_numpy().tolist()) == read_output(f"out.{suffix}")
    expected_qc = json.loads(Path("out.qc.json").read_text())
    assert result.qc == {key: expected_qc[key] for key in result.qc}
    assert result.qc["sites"] == len(result.counts)


def test_prefix_writes_same_files_as_command(run):
    run(*COMMAND, *(f"--export={name}" for name in EXPORTS), "--prefix", "command/out")
    call_reads(*INPUTS, "regions.bed", fragments=True, trim_5=3, export=EXPORTS, prefix="library/out")
    expected = read_directory("command")
    assert len(expected) == 12 and read_directory("library") == expected


@pytest.mark.parametrize("export", ["bismark", "pat"])
def test_export_requires_prefix(export):
    with pytest.raises(InputError, match="Give prefix"):
        call_reads(*INPUTS, export=export)


def test_pat_export_does_not_return_fragments():
    result = call_reads(*INPUTS, export="pat", prefix="out")
    assert result.fragments is None and result.tallies is None and Path("out.pat.gz").exists()


def test_published_name_and_licence_are_passed_to_lookup(run, monkeypatch):
    lookups = []

    def record_lookup(*arguments):
        lookups.append(arguments)
        return Path("regions.bed")

    monkeypatch.setattr(job, "resolve_table_path", record_lookup)
    run("read-call", "plasma_1.bam", "--regions", "atlas", "--accept-licence", "--prefix", "out")
    tallies = call_reads("plasma_1.bam", regions="atlas", accept_licence=True).tallies
    assert lookups == [("atlas", "reference", True)] * 2
    assert tallies.astype(str).to_numpy().tolist() == read_output("out.tallies.tsv")[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [("trim_5", -5), ("min_mapq", 256), ("min_sites", 0), ("min_probability", 1.5), ("export", "bam")],
)
def test_invalid_option_fails_in_command_and_library(name, value, assert_command_fails):
    flag = f"--{name.replace('_', '-')}"
    assert flag in assert_command_fails("read-call", "plasma_1.bam", f"{flag}={value}", status=2)
    with pytest.raises(InputError, match=name):
        call_reads("plasma_1.bam", **{name: value})


def test_reversed_thresholds_fail_in_command_and_library(assert_command_fails):
    assert "wrong order" in assert_command_fails("read-call", "plasma_1.bam", "--uxm-thresholds", 0.8, 0.2)
    with pytest.raises(InputError, match="wrong order"):
        call_reads("plasma_1.bam", uxm_thresholds=(0.8, 0.2))
