"""The commands on purified samples and their library functions give the same tables."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from methcensus import (
    InputError,
    benchmark,
    mix_counts,
    scan_udmrs,
    select_markers,
    select_regions,
    simulate_methylomes,
    simulate_mixtures,
)
from methcensus.api.simulated_counts import simulate_reads
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.tables.dataframe import make_counts_frame, make_fragments_frame

pytestmark = pytest.mark.usefixtures("demo_files")
ARRAYS = ("purified.csv", "--samples=purified_arrays.csv")
METHYLOME_OPTIONS = ("--types=3", "--dmrs=12")


def read_frame(path):
    return pd.read_csv(path, sep="," if path.endswith(".csv") else "\t", index_col=0)


def read_sample(path):
    file = CallsFile(Path(path))
    return make_fragments_frame(file.read_fragments()) if file.has_fragments else make_counts_frame(file.read_counts())


def assert_table_equals_file(actual, path):
    metadata_line_count = Path(path).read_text().count("##")
    expected = pd.read_csv(path, sep="\t", skiprows=metadata_line_count).rename(columns={"#chrom": "chrom"})
    actual = actual.reset_index(drop=actual.index.name is None).rename_axis(columns=None)
    assert_frame_equal(actual, expected, check_like=True, check_dtype=False, atol=1e-6)


def assert_sample_equals_file(actual, path):
    assert_frame_equal(actual.astype({"chrom": str}), read_sample(path).astype({"chrom": str}), check_dtype=False)


def assert_outputs_equal():
    """The library wrote the same files under lib.* as the command did under cli.*."""
    actual, expected = (json.loads(Path(f"{prefix}.qc.json").read_text()) for prefix in ("lib", "cli"))
    assert actual.keys() == expected.keys() and actual["outputs"].keys() == expected["outputs"].keys()
    for suffix in expected["outputs"]:
        content = Path(f"cli.{suffix}").read_bytes()
        is_sheet = suffix in ("samples.tsv", "purified.tsv", "held_out.tsv")
        assert Path(f"lib.{suffix}").read_bytes() == (content.replace(b"cli.", b"lib.") if is_sheet else content)


def test_marker_selection_on_arrays_masks_failed_probes(run):
    levels, sheet = read_frame("purified.csv"), read_frame("purified_arrays.csv")
    probe = select_markers(levels, sheet, markers=10).reference.index[0]
    sample = levels.columns[0]
    levels.insert(1, f"{sample}.Detection Pval", (levels.index == probe) * 0.5)
    levels.to_csv("detected.csv")
    run("marker-select", "detected.csv", ARRAYS[1], "--markers=10", "--prefix=cli")
    reference = select_markers(levels, sheet, markers=10, prefix="lib").reference
    assert reference.filter(regex=f":{sample}$").isna().any(axis=1)[lambda rows: rows].index.tolist() == [probe]
    assert_table_equals_file(reference, "cli.reference.tsv")
    assert_outputs_equal()


def test_marker_selection_by_idol(run):
    options = ("--rule=idol", "--markers=5", "--iterations=5", "--mixtures=betas.csv", "--truth=truth.tsv")
    run("marker-select", *ARRAYS, *options, "--prefix=cli")
    training = read_frame("betas.csv"), read_frame("truth.tsv")
    result = select_markers("purified.csv", "purified_arrays.csv", "idol", 5, training=training, iterations=5)
    assert_table_equals_file(result.reference, "cli.reference.tsv")


@pytest.mark.parametrize(("command", "function"), [("marker-select", select_regions), ("udmr-scan", scan_udmrs)])
def test_region_selection(command, function, run):
    run("methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, "--prefix=s")
    run(command, "--samples=s.purified.tsv", "--regions=s.dmrs.bed", "--min-depth=8", "--prefix=cli")
    methylomes = simulate_methylomes(3, dmrs=12)
    result = function(methylomes.counts, methylomes.cell_types, regions=methylomes.dmrs, min_depth=8)
    assert_table_equals_file(result.reference, "cli.reference.tsv")
    function(cell_types="s.purified.tsv", regions="s.dmrs.bed", min_depth=8, prefix="lib", threads=2)
    assert_outputs_equal()


def test_scan_of_a_wide_table(run):
    columns = {}
    for sample, counts in simulate_methylomes(3, 1, dmrs=12).counts.items():
        counts = counts.set_index(["chrom", "start", "end"])
        columns |= {f"{sample}_meth": counts.methylated, f"{sample}_depth": counts.total}
    table = pd.DataFrame(columns).reset_index()
    table.to_csv("wide.csv", index=False)
    run("udmr-scan", "wide.csv", "--prefix=cli")
    for samples in (table, "wide.csv"):
        assert_table_equals_file(scan_udmrs(samples).reference, "cli.reference.tsv")


@pytest.mark.parametrize("source", ["arrays", "sequencing", "reference"])
def test_benchmark(source, run):
    if source == "arrays":
        arguments = (*ARRAYS, "--count=6", "--markers=5,10", "--around=truth.tsv")
        tables = {"purified": "purified.csv", "cell_types": "purified_arrays.csv", "around": "truth.tsv"}
        keywords = {name: read_frame(path) for name, path in tables.items()} | {"mixtures": 6, "markers": [5, 10]}
    elif source == "sequencing":
        arguments = ("--samples=purified_counts.csv", "--count=6", "--depth=50", "--min-sites=4")
        keywords = {"cell_types": read_frame("purified_counts.csv"), "mixtures": 6, "depths": [50], "min_sites": 4}
    else:
        arguments = ("--reference=reference.tsv", "--mixtures=betas.csv", "--truth=truth.tsv")
        mixtures = read_frame("betas.csv"), read_frame("truth.tsv")
        keywords = {"reference": read_frame("reference.tsv"), "mixtures": mixtures}
    run("benchmark", *arguments, "--method=nnls,rpc", "--prefix=cli")
    result = benchmark(methods=["nnls", "rpc"], **keywords)
    assert_table_equals_file(result.ranking, "cli.ranking.tsv")
    assert_table_equals_file(result.scores, "cli.scores.tsv")


def test_array_mixtures_and_their_qc(run):
    levels = read_frame("purified.csv")
    levels.iloc[0, 0] = 7
    levels.to_csv("damaged.csv")
    run(
        "methcensus", "simulate", "damaged.csv", ARRAYS[1], "--mixtures=5", "--design=small", "--seed=3", "--prefix=cli"
    )
    result = simulate_mixtures(levels, read_frame("purified_arrays.csv"), 5, design="small", seed=3, prefix="lib")
    assert_table_equals_file(result.levels, "cli.mixtures.tsv")
    assert_table_equals_file(result.truth, "cli.truth.tsv")
    assert_outputs_equal()
    assert result.qc["impossible_values"] == json.loads(Path("cli.qc.json").read_text())["impossible_values"] == 1


@pytest.mark.parametrize("output", ["counts", "fragments"])
def test_methylomes_and_their_mixtures(output, run):
    run(
        "methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, f"--output={output}", "--length=60000", "--prefix=s"
    )
    methylomes = simulate_methylomes(3, dmrs=12, output=output, length=60_000)
    assert_sample_equals_file(methylomes.counts["type2_2"], f"s.type2_2.{output}.tsv.gz")
    assert_sample_equals_file(methylomes.held_out_counts["type1_3"], "s.type1_3.counts.tsv.gz")
    run("methcensus", "simulate", "reads", "--samples=s.purified.tsv", "--mixtures=2", "--depth=9", "--prefix=cli")
    samples = methylomes.counts if output == "counts" else read_frame("s.purified.tsv").file.to_dict()
    for keywords in ({}, {"prefix": "lib"}):
        result = simulate_reads(samples, 2, methylomes.cell_types, depth=9, **keywords)
        assert_sample_equals_file(result.samples["mixture2"], f"cli.mixture2.{output}.tsv.gz")
        assert_table_equals_file(result.truth, "cli.truth.tsv")
    assert_outputs_equal()


def test_methylomes_as_bam_files(run):
    run("methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, "--output=bam", "--depth=3", "--prefix=cli")
    assert simulate_methylomes(3, dmrs=12, output="bam", depth=3, prefix="lib").counts["type1_1"].is_file()
    assert_outputs_equal()


def test_bam_mixtures_require_a_prefix(run):
    run("methcensus", "simulate", "reads", "--samples=purified_reads.csv", "--mixtures=1", "--depth=5", "--prefix=cli")
    result = simulate_reads(None, 1, "purified_reads.csv", depth=5, prefix="lib")
    assert result.samples == {"mixture1": Path("lib.mixture1.bam")}
    assert_outputs_equal()
    with pytest.raises(InputError, match="prefix"):
        simulate_reads(None, 1, "purified_reads.csv", depth=5)


@pytest.mark.parametrize(
    ("function", "arguments", "name", "value"),
    [
        (select_markers, ("purified.csv", "purified_arrays.csv"), "markers", 0),
        (select_regions, (None, "purified_counts.csv"), "min_sites", -1),
        (select_regions, (None, "purified_counts.csv"), "format", "bigwig"),
        (scan_udmrs, (None, "purified_counts.csv"), "max_missing", -1),
        (benchmark, ("purified.csv", "purified_arrays.csv"), "markers", [10, 0]),
        (simulate_mixtures, ("purified.csv", "purified_arrays.csv"), "seed", -1),
        (mix_counts, (None, 2, "purified_counts.csv"), "evenness", 2),
        (simulate_methylomes, (), "types", 1),
    ],
)
def test_the_library_rejects_values_out_of_range(function, arguments, name, value):
    with pytest.raises(InputError, match=f"{name}: .* is not"):
        function(*arguments, **{name: value})
