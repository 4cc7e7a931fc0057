"""The commands for long molecules and their library functions give the same results."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from methcensus import InputError
from methcensus.api.pairs import build_pairs, count_patterns, deconvolve_pairs, place_molecules, simulate_molecules
from methcensus.formats.sequencing.molecules import read_molecules_frame
from support import read_table
from synthetic_maps import read_labels

pytestmark = pytest.mark.usefixtures("demo_files")
XMAP = "optical/map_1.xmap.gz"
PURE = {name: f"optical/{name}.molecules.tsv.gz" for name in ("B", "Monocyte")}
BUILD = ("ep-pairs", "build", "--links", "links.tsv", "--genes", "genes.gtf", "--prefix", "ep")


def assert_frame_equals_file(frame, path, metadata_line_count=0):
    expected = pd.read_csv(path, sep="\t", skiprows=metadata_line_count).rename(columns=lambda name: name.lstrip("#"))
    pd.testing.assert_frame_equal(frame.replace("", float("nan")), expected, check_dtype=False, rtol=1e-5)


def assert_equal_outputs(qc):
    """Compare the files of the prefixes `command` and `library`, and `qc` with the command's QC values."""
    command, library = (json.loads(Path(f"{prefix}.qc.json").read_text()) for prefix in ("command", "library"))
    assert command["outputs"] and library["outputs"] == command["outputs"]  # checksums
    assert library["parameters"].keys() == command["parameters"].keys()
    keys = qc.keys() - {"inputs", "input_fingerprints"}  # which describe files
    assert {key: qc[key] for key in keys} == {key: command[key] for key in keys}


def test_build_pairs_with_promoters_and_several_link_tables(run):
    links = pd.read_csv("links.tsv", sep="\t")
    links[:15].to_csv("first.tsv", sep="\t", index=False)
    links[15:].to_csv("second.tsv", sep="\t", index=False)
    promoters = pd.read_csv("promoters.bed", sep="\t", usecols=range(4), names=["chrom", "start", "end", "gene"])
    inputs = ("--links", "first.tsv", "second.tsv", "--promoters", "promoters.bed", "--fasta", "genome.fa")
    run("ep-pairs", "build", *inputs, "--min-width", 900, "--prefix", "command")
    pairs = build_pairs(
        [links[:15], links[15:]], promoters=promoters, fasta="genome.fa", min_width=900, prefix="library"
    )
    assert_frame_equals_file(pairs, "command.pairs.bedpe", 2)
    assert_equal_outputs(pairs.attrs["qc"])


def test_place_molecules(run):
    run("ep-pairs", "place", XMAP, "--prefix", "command")
    molecules = place_molecules(XMAP, prefix="library")
    actual = {row.id: row.labels.tolist() for row in molecules.itertuples() if len(row.labels)}
    assert actual == {key: labels.tolist() for key, labels in read_labels("command.molecules.tsv.gz").items()}
    assert_equal_outputs(molecules.attrs["qc"])
    assert place_molecules(XMAP).attrs == molecules.attrs


def test_count_patterns(run):
    run(*BUILD)
    run("ep-pairs", "count", XMAP, PURE["B"], "--pairs", "ep.pairs.bedpe", "--margin", 100, "--prefix", "command")
    molecules, pairs = [place_molecules(XMAP), PURE["B"]], build_pairs("links.tsv", "genes.gtf")
    patterns = count_patterns(molecules, pairs, margin=100, threads=2, prefix="library")
    assert_frame_equals_file(patterns, "command.patterns.tsv.gz", 4)
    assert_equal_outputs(patterns.attrs["qc"])


def test_deconvolve_pairs_with_a_sheet_and_several_methods(run):
    run(*BUILD)
    files = PURE | {"map": XMAP}
    frames = {name: count_patterns(path, "ep.pairs.bedpe", prefix=name) for name, path in files.items()}
    sheet = pd.DataFrame({"sample": ["absent"], "file": ["absent.tsv"]})
    sheet.to_csv("sheet.csv", index=False)
    inputs = ("--pure", *(f"{name}={name}.patterns.tsv.gz" for name in PURE), "map.patterns.tsv.gz")
    options = ("--samples", "sheet.csv", "--method", "auto,mle", "--min-molecules", 5, "--keep-going")
    run("ep-pairs", "deconv", *inputs, *options, "--prefix", "command")
    samples, keywords = {"map": frames.pop("map")}, {"min_molecules": 5, "keep_going": True, "prefix": "library"}
    result = deconvolve_pairs(samples, frames, ["auto", "mle"], sheet=sheet, **keywords)
    assert_frame_equals_file(result.estimates, "command.estimates.tsv")
    pd.testing.assert_frame_equal(result.fractions, read_table("command.fractions.tsv"), check_names=False)
    assert result.samples.status["absent"] == "failed"
    assert_equal_outputs(result.qc)


@pytest.mark.parametrize(("assay", "suffix"), [("optical", "molecules.tsv.gz"), ("reads", "fragments.tsv.gz")])
def test_simulate_molecules_from_a_synthetic_chromosome_and_from_pure_samples(run, assay, suffix):
    options = {"assay": assay, "genes": 8, "molecules": 300, "steps": 2, "seed": 3}
    flags = (f"--{name}={value}" for name, value in options.items())
    run("methcensus", "simulate", "molecules", *flags, "--prefix", "command")
    assert_equal_outputs(simulate_molecules(**options, prefix="library").qc)
    result = simulate_molecules(**options)
    pd.testing.assert_frame_equal(result.truth, read_table("command.truth.tsv"), check_dtype=False)
    pairs = build_pairs(result.links, result.genes)
    pd.testing.assert_frame_equal(pairs, build_pairs("command.links.tsv", "command.genes.gtf"))
    assert list(result.samples) == ["pure_A", "pure_B", "mix_000", "mix_050", "mix_100"]
    for name, frame in result.samples.items():
        pd.testing.assert_frame_equal(count_patterns(frame, pairs), count_patterns(f"command.{name}.{suffix}", pairs))

    run("methcensus", "simulate", "molecules", "--pure", *(f"{name}=command.pure_{name}.{suffix}" for name in "AB"))
    simulate_molecules({name: result.samples[f"pure_{name}"] for name in "AB"}, prefix="split")
    actual, expected = (Path(f"{prefix}.mix_030.{suffix}").read_bytes() for prefix in ("split", "methcensus"))
    assert gzip.decompress(actual) == gzip.decompress(expected)


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        (build_pairs, ("links.tsv", "genes.gtf"), {"upstream": -1}, "upstream: '-1' is not a whole number"),
        (build_pairs, ("links.tsv", "genes.gtf"), {"promoters": "promoters.bed"}, "exactly one of"),
        (build_pairs, ("links.tsv",), {"promoters": "promoters.bed", "all_genes": True}, "--all-genes has no effect"),
        (build_pairs, ([], "genes.gtf"), {}, "empty list"),
        (place_molecules, (XMAP,), {"min_aligned": 1.5}, "min_aligned: '1.5' is not a number"),
        (count_patterns, (XMAP, "pairs"), {"min_calls": 0}, "min_calls: '0' is not a whole number"),
        (count_patterns, (PURE["B"], "pairs"), {"min_confidence": 3}, "no effect without an XMAP"),
        (deconvolve_pairs, ({}, {}), {"top": 0}, "top: '0' is not a whole number"),
        (deconvolve_pairs, ({}, {}, "nnls"), {}, "'nnls' is not one of"),
        (simulate_molecules, (), {"efficiency": (0.5, 2)}, "efficiency: '2' is not a number"),
    ],
)
def test_library_rejects_invalid_arguments(function, arguments, options, message):
    with pytest.raises(InputError, match=message):
        function(*arguments, **options)


def test_build_without_genes_or_promoters_is_a_usage_error(assert_command_fails):
    assert "exactly one of" in assert_command_fails("ep-pairs", "build", "--links", "links.tsv", status=2)


@pytest.mark.parametrize("columns", [{"labels": [[-1, 5]]}, {"methylated": [[True]]}, {"methylated": [[0, 2]]}])
def test_invalid_calls_in_a_molecule_frame_are_rejected(columns):
    frame = pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [100], "labels": [[3, 5]]} | columns)
    with pytest.raises(InputError, match=f"each '{next(iter(columns))}' cell"):
        read_molecules_frame(frame, "the molecules")
