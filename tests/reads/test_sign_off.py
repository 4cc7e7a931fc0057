"""Controls, measures, thresholds and lanes, from read-call to regress-deconv's samples table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest

from methcensus import InputError, call_reads, deconvolve
from methcensus.reads.measures import infer_sex
from simulated_libraries import Library, make_genome, write_library
from synthetic_reads import convert_counts_frame

LENGTHS = {"chr1": 20_000, "phage_lambda": 6000, "plasmid_puc19c": 2686, "spike": 3000}
REGIONS = pd.DataFrame({"chrom": "chr1", "start": range(1000, 9000, 400), "end": range(1200, 9200, 400)})


@pytest.fixture
def genome(rng):
    return make_genome(rng, LENGTHS, {"phage_lambda": 0, "plasmid_puc19c": 1, "spike": 1})


@pytest.fixture
def write_inputs(rng, genome, tmp_path):
    fasta = genome.write_fasta(tmp_path / "genome.fa")
    return lambda name="r.bam", **changes: (write_library(rng, genome, Library(**changes), tmp_path / name), fasta)


@pytest.mark.parametrize("access", ["whole", "indexed regions", "streamed regions"])
def test_controls_give_both_error_rates(access, write_inputs):
    bam, fasta = write_inputs(failure_rate=0.04, loss_rate=0.1, error_rate=0)
    if access == "streamed regions":
        Path(f"{bam}.bai").unlink()
    result = call_reads(bam, fasta, None if access == "whole" else REGIONS, methylated_control="spike")
    assert [(row["contig"], row["expected"]) for row in result.qc["controls"]] == [
        ("phage_lambda", "unmethylated"),
        ("plasmid_puc19c", "methylated"),
        ("spike", "methylated"),
    ]
    assert result.qc["control_conversion"] == pytest.approx(0.96, abs=0.01)
    assert result.qc["control_protection"] == pytest.approx(0.904, abs=0.015)
    assert ["conversion" in result.qc["reasons"][0], "protection" in result.qc["reasons"][1]] == [True, True]
    assert result.qc["calls"]["level"] == result.qc["contigs"]["chr1"]["level"]
    if access != "whole":
        reads = list(pysam.AlignmentFile(str(bam)))
        on_target = [
            r.reference_name == "chr1" and ((REGIONS.start < r.reference_end) & (REGIONS.end >= r.pos)).any()
            for r in reads
        ]
        expected = sum(on_target) / sum(read.reference_name == "chr1" for read in reads)
        assert result.qc["on_target_rate"] == pytest.approx(expected, abs=0.002)
        assert set(result.counts.chrom) == {"chr1"}
        assert result.qc["regions"]["fragments"] == result.tallies.iloc[:, 4:7].sum().sum()


@pytest.mark.parametrize("is_indexed", [False, True])
def test_control_that_the_fasta_lacks_is_named(is_indexed, write_inputs):
    bam, fasta = write_inputs(contig_weights=(1, 20, 1, 1))
    Path(f"{fasta}.fai").unlink()
    fasta.write_text(fasta.read_text().partition(">phage")[0])
    if not is_indexed:
        Path(f"{bam}.bai").unlink()
    qc = call_reads(bam, fasta, REGIONS).qc
    assert not qc["controls"] and "lacks the control phage_lambda" in qc["warnings"][0]


@pytest.mark.parametrize(("lambda_level", "key"), [(0, "control_protection"), (1, "control_conversion")])
def test_lambda_may_have_either_state_in_taps(lambda_level, key, rng, tmp_path):
    genome = make_genome(rng, {"chr1": 20_000, "ctl": 48_502}, {"ctl": lambda_level})  # recognised by its length
    bam = write_library(rng, genome, Library(is_taps=True), tmp_path / "r.bam")
    qc = call_reads(bam, genome.write_fasta(tmp_path / "g.fa")).qc
    assert qc[key] > 0.99 and qc["status"] == "good"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unmethylated_control": "T4"}, "T4 is not a contig"),
        ({"unmethylated_control": "spike", "methylated_control": "spike"}, "both"),
        ({"min_length": 200, "max_length": 100}, "Swap"),
        ({"min_on_target_rate": 0.5}, "without --regions"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message, write_inputs):
    with pytest.raises(InputError, match=message):
        call_reads(*write_inputs(fragment_count=100), **options)


def test_fragment_lengths_and_their_filter(write_inputs):
    bam, fasta = write_inputs()
    lengths = np.array([abs(read.template_length) for read in pysam.AlignmentFile(str(bam))])
    qc = call_reads(bam, fasta, min_length=120, max_length=170).qc
    summary = qc["fragment_lengths"]
    assert (summary["measured_on"], summary["median"]) == ("pairs", int(np.median(lengths)))
    assert summary["counts"] == (np.bincount(lengths // summary["bin_width"]) // 2)[: len(summary["counts"])].tolist()
    assert qc["reads"]["dropped"]["fragment_length"] == np.count_nonzero((lengths < 120) | (lengths > 170))


@pytest.mark.parametrize(
    ("densities", "expected"),
    [
        ((1, 1, 1, 1, 0.02), "female"),
        ((1, 1, 1, 0.5, 0.2), "male"),
        ((1, 1, 1, 1, 0.4), None),  # XXY
        ((1, 1, 1, 0.5, 0), None),  # X0, or a male who has lost Y
        ((3, 1, 0.2, 1, 0), None),  # a panel
    ],
)
def test_sex_follows_the_density_of_reads(densities, expected):
    lengths = np.array([9000, 8000, 7000, 6000, 2000])
    assert infer_sex(["1", "2", "3", "X", "Y"], lengths, (lengths * densities).astype(int))["call"] == expected


def test_unexpected_sex_sets_the_status(rng, tmp_path):
    genome = make_genome(rng, dict.fromkeys(("chr1", "chr2", "chrX", "chrY"), 10_000))
    bam = write_library(rng, genome, Library(contig_weights=(1, 1, 0.5, 0.3)), tmp_path / "r.bam")
    inputs = bam, genome.write_fasta(tmp_path / "g.fa"), REGIONS
    assert [call_reads(*inputs, expected_sex=sex).qc["status"] for sex in ("male", "female")] == ["good", "doubtful"]


def test_measures_and_thresholds_reach_the_samples_table(genome, write_inputs, run):
    inputs = write_inputs(loss_rate=0.08, fill_in=(0, 30), copy_count=2, marking="position")
    levels = np.array(
        [genome.levels[genome.sites[(genome.sites >= s) & (genome.sites < s + 200)]].mean() for s in REGIONS.start]
    )
    REGIONS.assign(name=REGIONS.index.map("m{}".format), a=levels, b=levels[::-1]).to_csv(
        "reference.tsv", sep="\t", index=False
    )
    for prefix, options in (("strict", ()), ("lenient", ("--min-protection", 0.85))):
        arguments = "--regions", "reference.tsv", "--fragments", "--prefix", prefix, *options
        messages = run("read-call", inputs[0], "--fasta", inputs[1], *arguments)
        assert "3' end of the fragment" in messages and ("protection" in messages.partition("Used")[0]) != bool(options)
    for suffix in ("counts.tsv.gz", "fragments.tsv.gz", "tallies.tsv"):
        samples = deconvolve([f"strict.{suffix}", f"lenient.{suffix}"], "reference.tsv", method="nnls").samples
        assert ["protection" in reason for reason in samples.reason] == [True, False]
        row = samples.loc["strict"]
        assert (row.corrected, round(row.duplicate_rate, 1)) == ("m_bias", 0.5) and 160 < row.fragment_length < 175
        assert row.control_protection == pytest.approx(0.92, abs=0.03) and row.marker_fragments > 300 > row.marker_depth
    overrides = {
        "min_protection": 0.5,
        "max_duplicate_rate": 0.3,
        "min_on_target_rate": 0.9,
        "min_marker_fragments": 10**6,
    }
    reason = deconvolve("strict.counts.tsv.gz", "reference.tsv", **overrides).samples.reason.iloc[0]
    assert [word in reason for word in ("protection", "duplicates", "on target", "fragments")] == [False, *[True] * 3]


def test_lanes_give_the_counts_of_their_merged_file(genome, write_inputs, tmp_path):
    site = genome.sites[200]
    (first, fasta), (second, _) = (write_inputs(f"{n}.bam", fragment_count=1500, variants=((site, 1),)) for n in "ab")
    pysam.cat("-o", str(tmp_path / "merged.bam"), str(first), str(second))  # the lanes have the same read names
    lines = pysam.view("-h", str(second)).splitlines(keepends=True)
    header, reads = [line for line in lines if line.startswith("@SQ")], [line for line in lines if line[0] != "@"]
    (tmp_path / "b.sam").write_text("".join([*header[::-1], *reads]))  # its contigs are in another order
    crams = [tmp_path / f"{name}.cram" for name in "ab"]
    for cram in crams:
        pysam.view("-C", "-T", str(fasta), "-o", str(cram), str(cram.with_suffix(".bam")), catch_stdout=False)
    expected = call_reads(tmp_path / "merged.bam", fasta, fragments=True)
    assert ("chr1", site) not in convert_counts_frame(expected.counts)
    for lanes in ([first, tmp_path / "b.sam"], crams):
        actual = call_reads(lanes, fasta, fragments=True)
        assert actual.counts.equals(expected.counts) and actual.fragments.equals(expected.fragments)
        assert actual.qc["reads"] == expected.qc["reads"] and len(actual.qc["files"]) == 2


def test_files_that_are_not_lanes_of_one_sample_are_refused(rng, write_inputs, tmp_path, assert_command_fails):
    (bam, fasta), (taps, _) = write_inputs(fragment_count=300), write_inputs("t.bam", fragment_count=300, is_taps=True)
    other = write_library(rng, make_genome(rng, {"chr1": 9000}), Library(100), tmp_path / "other.bam")
    cases = {bam: "same file", taps: "chemistry", other: "one genome", tmp_path / "absent.bam": "absent.bam"}
    for lane, message in cases.items():
        assert message in assert_command_fails("read-call", bam, lane, "--fasta", fasta)


def test_report_shows_the_library_checks(write_inputs, run):
    bam, fasta = write_inputs(loss_rate=0.1, fill_in=(12, 12))
    run("read-call", bam, "--fasta", fasta, "--prefix", "s")
    assert "0 good and 1 doubtful" in run("report", "s")
    page = Path("methcensus.report.html").read_text()
    for text in ("the protection of its control", "at bases 1 to 12 from the 3", "Level by contig", "Fragment lengths"):
        assert text in page
