"""read-call against the stored outputs of other programs, on real data."""

import gzip
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest

from methcensus import call_reads
from support import get_real_data
from synthetic_reads import convert_counts_frame, make_sam_line, write_fasta, write_sam

WGBSTOOLS_OPTIONS = ("--overlap", "agree", "--whole-cpg", "--min-base-quality", 0, "--exclude-flags", 1796)
MODKIT_OPTIONS = ("--mod-rule", "likeliest", "--min-probability", 0)


def get_data_path(name):
    return get_real_data(f"reads/{name}")


def read_rows(path):
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt") as lines:
        return [line.split() for line in lines if not line.startswith(("track", "#", "chrom\t"))]


def read_cytosine_counts(path):
    return {(row[0], int(row[1])): (int(row[4]), int(row[5])) for row in read_rows(path)}


@pytest.fixture
def run_read_call(run):
    def run_on_file(bam, fasta, *options):
        run(
            "read-call",
            get_data_path(bam),
            *(["--fasta", get_data_path(fasta)] if fasta else []),
            "--prefix",
            "out",
            "--keep-variants",  # as the peers do
            *options,
        )

    return run_on_file


@pytest.mark.parametrize(
    ("bam", "fasta", "expected_name"),
    [
        *[
            (f"bisulfite/{name}.bam", "bisulfite/ref.fa", name)
            for name in ("biscuit_pe", "bismark_nondir_pe", "bismark_pbat_pe", "bismark_pe", "bismark_se", "bwameth_pe")
        ],
        ("bisulfite/bismark_nondir_pe.unsorted.bam", "bisulfite/ref.fa", "bismark_nondir_pe"),
        ("bisulfite/bwameth_pe.cram", "bisulfite/ref.fa", "bwameth_pe"),
        ("aligners/bsmapz_pe.bam", "aligners/bsmapz.fa", "bsmapz_pe"),
        ("emseq/bwameth_pe.bam", "emseq/ref.fa", "emseq"),
        ("taps/human_pe.bam", "taps/human.fa", "taps_human"),
        ("taps/lambda_pe.bam", "taps/lambda.fa", "taps_lambda"),
    ],
)
def test_counts_match_methyldackel(bam, fasta, expected_name, run_read_call):
    run_read_call(bam, fasta, "--export", "bedgraph")
    expected = read_cytosine_counts(get_data_path(f"expected/methyldackel/{expected_name}_CpG.bedGraph.gz"))
    if "taps" in bam:  # MethylDackel treats every library as bisulfite
        expected = {key: pair[::-1] for key, pair in expected.items()}
    assert read_cytosine_counts("out.bedGraph.gz") == expected


def test_merged_counts_match_methyldackel():
    actual = call_reads(
        get_data_path("bisulfite/bwameth_pe.bam"), get_data_path("bisulfite/ref.fa"), keep_variants=True
    ).counts
    expected = read_cytosine_counts(get_data_path("expected/methyldackel/bwameth_pe.merged_CpG.bedGraph.gz"))
    assert convert_counts_frame(actual) == {
        site: (methylated, methylated + unmethylated) for site, (methylated, unmethylated) in expected.items()
    }


def test_trimming_matches_methyldackel(run_read_call):
    """MethylDackel trimmed 2, 3, 5 and 7 bases from the ends as stored in SEQ, so the 5' end depends on the strand."""
    genome = "".join(get_data_path("bisulfite/ref.fa").read_text().splitlines()[1:]).upper()
    actual = {}
    for base, trims in {"C": (2, 3, 7, 5), "G": (3, 2, 5, 7)}.items():
        options = zip(("--trim-5", "--trim-3", "--trim-5-r2", "--trim-3-r2"), trims, strict=True)
        run_read_call(
            "bisulfite/bwameth_pe.bam", "bisulfite/ref.fa", "--export=bedgraph", *(f"{o}={n}" for o, n in options)
        )
        actual |= {key: pair for key, pair in read_cytosine_counts("out.bedGraph.gz").items() if genome[key[1]] == base}
    assert actual == read_cytosine_counts(get_data_path("expected/methyldackel/bwameth_pe.trim_CpG.bedGraph.gz"))


@pytest.mark.parametrize(
    ("bam", "expected_name"),
    [("bisulfite/bismark_se.bam", "bismark_se"), ("no_reference/bismark_nondir_se.bam", "noref_nondir_se")],
)
def test_single_end_counts_without_fasta_match_bismark(bam, expected_name, run_read_call):
    run_read_call(bam, None, "--min-mapq", 0, "--min-base-quality", 0, "--export", "bismark")
    assert read_cytosine_counts("out.cov.gz") == read_cytosine_counts(
        get_data_path(f"expected/bismark/{expected_name}.cov.gz")
    )


@pytest.mark.parametrize(
    ("bam", "expected_name"),
    [
        ("bisulfite/bismark_pe.bam", "bismark_pe"),
        ("no_reference/bismark_rrbs_pe.bam", "noref_rrbs_pe"),
        ("no_reference/bismark_nondir_pe.bam", "noref_nondir_pe"),
    ],
)
def test_paired_end_counts_without_fasta_are_within_1_percent_of_bismark(bam, expected_name, run_read_call):
    """Where mates overlap Bismark uses read 1, and read-call uses the base of higher quality."""
    run_read_call(bam, None, "--min-mapq", 0, "--min-base-quality", 0, "--export", "bismark")
    actual, expected = (
        read_cytosine_counts("out.cov.gz"),
        read_cytosine_counts(get_data_path(f"expected/bismark/{expected_name}.cov.gz")),
    )
    difference = sum(
        np.abs(np.subtract(actual.get(p, 0), expected.get(p, 0))).sum() for p in actual.keys() | expected.keys()
    )
    assert difference < 0.01 * np.sum(list(expected.values()))


@pytest.mark.parametrize("fasta", [None, "aligners/ref.fa"])
def test_single_end_counts_match_dragen(fasta, run_read_call):
    run_read_call(
        "aligners/dragen-se-unsort-xg-xm.bam", fasta, "--min-mapq=0", "--min-base-quality=0", "--export=bismark"
    )
    report = read_rows(get_data_path("expected/dragen/dragen-se.CX_report.txt.gz"))
    expected = {(r[0], int(r[1])): (int(r[3]), int(r[4])) for r in report if r[5] == "CG" and r[3:5] != ["0", "0"]}
    assert read_cytosine_counts("out.cov.gz") == expected


@pytest.mark.parametrize("name", ["bsmap-pe-unsort-zs", "bsmap-se-unsort-zs", "bwameth-pe-unsort-yd"])
def test_level_from_other_aligners_matches_dragen(name):
    dragen = f"dragen-{name.split('-')[1]}-unsort-xg-xm"
    actual, expected = (
        call_reads(get_data_path(f"aligners/{n}.bam"), get_data_path("aligners/ref.fa")).qc for n in (name, dragen)
    )
    assert actual["calls"]["level"] == pytest.approx(expected["calls"]["level"], abs=0.02)


@pytest.mark.parametrize("name", ["bismark_nondir_pe", "bismark_pbat_pe", "bismark_pe", "bismark_se", "bwameth_pe"])
def test_pat_export_matches_wgbstools(name, run_read_call):
    run_read_call(f"bisulfite/{name}.bam", "bisulfite/ref.fa", *WGBSTOOLS_OPTIONS, "--export", "pat")
    assert read_rows("out.pat.gz") == read_rows(get_data_path(f"expected/wgbstools/{name}.pat.gz"))


def test_tallies_match_wgbstools(run_read_call):
    blocks = get_data_path("expected/wgbstools/bwameth_pe.blocks.bed.gz")
    run_read_call(
        "bisulfite/bwameth_pe.bam", "bisulfite/ref.fa", *WGBSTOOLS_OPTIONS, "--regions", blocks, "--min-sites", 3
    )
    expected = read_rows(get_data_path("expected/wgbstools/bwameth_pe.l3.uxm.bed.gz"))
    assert [row[-3:] for row in read_rows("out.tallies.tsv")] == [row[-3:] for row in expected]


@pytest.mark.parametrize("name", ["Lung_STL002", "Pancreas_STL002", "Sigmoid_Colon_STL003"])
def test_tallies_from_indexed_bam_match_wgbstools(name, run_read_call):
    options = (
        "--regions",
        get_data_path("expected/tissue/blocks.small.bed"),
        "--min-sites",
        3,
        "--uxm-thresholds",
        0.25,
        0.75,
    )
    run_read_call(f"tissue/{name}.small.bam", "tissue/chr3_window.fa.gz", *WGBSTOOLS_OPTIONS, *options)
    expected = read_rows(get_data_path(f"expected/tissue/{name}.small.uxm.bed.gz"))
    assert [row[-3:] for row in read_rows("out.tallies.tsv")] == [row[-3:] for row in expected]


@pytest.mark.parametrize(("percent", "proportion"), [("000", 0), ("010", 34 / 394), ("100", 384 / 388)])
def test_amplicon_standards_have_expected_methylated_proportion(percent, proportion):
    region = pd.DataFrame({"chrom": ["17"], "start": [43_124_800], "end": [43_126_100]})
    tallies = call_reads(get_data_path(f"mixtures/amplicon{percent}meth.bam"), regions=region, min_mapq=0).tallies.iloc[
        0
    ]
    assert tallies.methylated / (tallies.methylated + tallies.unmethylated) == pytest.approx(proportion, abs=0.005)


def write_explicit_tags(name):
    """modkit's expected output for old tags was made after adding the `?` flag to them."""
    Path("explicit.sam").write_text(
        pysam.view("-h", str(get_data_path(f"modbam/{name}"))).replace("Mm:Z:C+m,", "Mm:Z:C+m?,")
    )
    return "explicit.sam"


def read_modkit_counts(path, codes="mh"):
    """Modified and valid calls of each cytosine."""
    modified, valid = Counter(), {}
    for row in read_rows(path):
        key = (row[0], int(row[1]), row[5])
        modified[key] += int(row[11]) * (row[3] in codes)
        valid[key] = int(row[9])
    return {key: (modified[key], total) for key, total in valid.items()}


@pytest.mark.parametrize("bam", ["bc_anchored_10_reads.sorted.bam", "bc_anchored_10_reads.sorted.cram"])
@pytest.mark.parametrize(("mods", "codes"), [("5mc+5hmc", "mh"), ("5mc", "m"), ("5hmc", "h")])
def test_nanopore_calls_match_modkit(bam, mods, codes, run_read_call):
    run_read_call(
        f"modbam/{bam}", "modbam/CGI_ladder_3.6kb_ref.fa", *MODKIT_OPTIONS, "--mods", mods, "--export", "bedmethyl"
    )
    expected = read_modkit_counts(get_data_path("expected/modkit/bc_anchored_10_reads_nofilt_cg_motif.bed"), codes)
    assert read_modkit_counts("out.bedmethyl.gz") == expected


@pytest.mark.parametrize(
    ("bam", "expected_name"),
    [
        ("duplex_modbam.sorted.bam", "duplex_modbam_pileup_nofilt.bed"),
        ("HG002_small.ch20._other.sorted.bam", "pileup-old-tags-regressiontest.methyl.bed"),
    ],
)
def test_long_read_calls_without_fasta_are_subset_of_modkit(bam, expected_name, run):
    """modkit also reports a cytosine whose G is not aligned next to it, and which is therefore not at a genomic CpG."""
    run("read-call", write_explicit_tags(bam), *MODKIT_OPTIONS, "--export", "bedmethyl", "--prefix", "out")
    expected = read_modkit_counts(get_data_path(f"expected/modkit/{expected_name}"))
    contigs = {key[0] for key in expected}
    actual = {key: pair for key, pair in read_modkit_counts("out.bedmethyl.gz").items() if key[0] in contigs}
    assert len(actual) > 0.85 * len(expected)
    for key, (modified, total) in actual.items():
        assert modified <= expected[key][0] and total - modified <= expected[key][1] - expected[key][0]


def test_legacy_tags_without_skip_flag_match_modbam2bed(run_read_call):
    """modbam2bed also counts a read as unmethylated where it has no CpG, and so no call from the basecaller."""
    run_read_call("modbam/400ecoli.bam", "modbam/ecoli.fa.gz", "--min-probability", 0.66, "--export", "bedmethyl")
    actual = read_modkit_counts("out.bedmethyl.gz")
    expected = {
        (r[0], int(r[1]), r[5]): (int(r[12]), int(r[11]) + int(r[12]))
        for r in read_rows(get_data_path("expected/modbam2bed/400ecoli.5mC.first30000.bed.gz"))
    }
    assert {key: actual.get(key, (0, 0))[0] for key in expected} == {key: pair[0] for key, pair in expected.items()}
    assert all(actual[key][1] <= pair[1] for key, pair in expected.items() if key in actual)


@pytest.mark.parametrize(
    "name", ["duplex_modbam.sorted", "HG002_small.ch20._other.sorted", "bc_anchored_10_reads.sorted"]
)
def test_long_read_calls_match_htslib_tag_decoding(name, run):
    expected = Counter()
    with pysam.AlignmentFile(get_data_path(f"modbam/{name}.bam")) as bam:
        for read in bam:
            positions, weights = dict(read.get_aligned_pairs(matches_only=True)), Counter()
            for modifications in read.modified_bases.values():
                for index, byte in modifications:
                    weights[index] += (byte + 0.5) / 256
            for index, weight in weights.items():
                c_index = index - (read.query_sequence[index] == "G")
                is_adjacent = positions.get(c_index, -9) + 1 == positions.get(c_index + 1)
                if read.query_sequence[c_index : c_index + 2] == "CG" and is_adjacent:
                    expected[read.reference_name, positions[c_index], weight > 0.5] += 1
    actual = Counter()
    counts = call_reads(write_explicit_tags(f"{name}.bam"), min_probability=0).counts
    for (contig, site), (methylated, total) in convert_counts_frame(counts).items():
        actual[contig, site, True], actual[contig, site, False] = methylated, total - methylated
    if "HG002" in name:  # its CIGARs mark mismatches, which read-call skips
        assert +actual <= expected and actual.total() > 0.9 * expected.total()
    else:
        assert +actual == expected


@pytest.mark.parametrize("name", ["chebi", "double", "explicit", "multi", "orient"])
def test_mm_decoding_matches_specification_examples(name, tmp_path, run):
    """Each read is aligned so that every cytosine, on either strand, is at a separate CpG."""
    expected_texts = get_data_path(f"mmtags/MM-{name}.txt").read_text().strip().split("\n\n")
    records = [row for row in read_rows(get_data_path(f"mmtags/MM-{name}.sam")) if row[0][0] != "@"]
    for (_, flag, *_, sequence, _, mm, ml), expected_text in zip(
        (record[:13] for record in records), expected_texts, strict=True
    ):
        genome = {"c": "".join({"C": "ACG", "G": "CGA"}.get(base, "AAA") for base in sequence) + "A"}
        line = make_sam_line("r", flag, "c", 1, "1M2D" * len(sequence), sequence, mm, ml)
        inputs = (write_sam(tmp_path / "r.sam", genome, [line]), "--fasta", write_fasta(tmp_path / "g.fa", genome))
        cytosines = {}
        for index, strands in enumerate(expected_text.splitlines()):
            for cell in strands.split():
                if cell[0] == "C":
                    read_index = len(sequence) - 1 - index if flag == "16" else index
                    cytosines[1 + 3 * read_index] = sum(map(int, re.findall(r"(?:[mh]|\(76792\))(\d+)", cell)))
        for min_probability in (0.52, 0.62, 0.72):
            run("read-call", *inputs, "--min-probability", min_probability, "--export", "bedgraph", "--prefix", "out")
            called = {key[1] for key, pair in read_cytosine_counts("out.bedGraph.gz").items() if pair[0]}
            assert called == {key for key, percent in cytosines.items() if percent >= 100 * min_probability}


@pytest.mark.parametrize(
    ("bam", "fasta"),
    [
        *[(f"bisulfite/{name}.bam", "bisulfite/ref.fa") for name in ("bismark_pe", "bismark_pbat_pe", "bwameth_pe")],
        *[(f"mixtures/amplicon{level}meth.bam", None) for level in ("000", "010", "100")],
        ("emseq/bwameth_pe.bam", "emseq/ref.fa"),
        ("no_reference/bismark_rrbs_pe.bam", None),
        ("taps/human_pe.bam", "taps/human.fa"),
        ("tissue/Lung_STL002.small.bam", "tissue/chr3_window.fa.gz"),
        ("modbam/HG002_small.ch20._other.sorted.bam", None),
    ],
)
def test_real_libraries_have_no_artefact_but_variants(bam, fasta):
    qc = call_reads(get_data_path(bam), fasta and get_data_path(fasta)).qc
    assert qc["status"] == "good" and set(qc["corrected"]) <= {"variants"}
    assert qc["is_rrbs"] == ("rrbs" in bam)


def test_variant_sites_are_those_at_which_biscuit_omits_a_cytosine():
    inputs = get_data_path("bisulfite/biscuit_pe.bam"), get_data_path("bisulfite/ref.fa")
    actual, complete = (convert_counts_frame(call_reads(*inputs, keep_variants=keep).counts) for keep in (False, True))
    cytosines = read_cytosine_counts(get_data_path("expected/biscuit/biscuit_pe.counts.bed.gz"))
    variants = complete.keys() - actual.keys()
    assert 10 < len(variants) < 0.01 * len(complete) and actual.items() <= complete.items()
    assert all(((contig, start) in cytosines) != ((contig, start + 1) in cytosines) for contig, start in variants)


def test_conversion_of_lambda_matches_methyldackel_and_astair():
    qc = call_reads(get_data_path("taps/lambda_pe.bam"), get_data_path("taps/lambda.fa")).qc
    counts = read_cytosine_counts(get_data_path("expected/methyldackel/taps_lambda_CpG.bedGraph.gz"))
    unconverted, converted = np.sum(list(counts.values()), axis=0)
    (control,) = qc["controls"]
    assert (control["expected"], control["methylated"], control["total"]) == (
        "methylated",
        converted,
        converted + unconverted,
    )
    modified, unmodified = np.sum(
        list(read_cytosine_counts(get_data_path("expected/astair/lambda_pe.mods.gz")).values()), axis=0
    )
    assert qc["control_conversion"] == pytest.approx(modified / (modified + unmodified), abs=0.005)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((f"mixtures/amplicon{level}meth", "amplicon") for level in ("000", "010", "100")),
        ("no_reference/bismark_rrbs_pe", "rrbs"),
        ("bisulfite/bismark_pe", None),
    ],
)
def test_real_libraries_marked_by_samtools(name, expected, tmp_path):
    named, fixed, ordered, marked = (str(tmp_path / f"{index}.bam") for index in range(4))
    pysam.sort("-n", "-o", named, str(get_data_path(f"{name}.bam")))
    pysam.fixmate("-m", named, fixed)
    pysam.sort("-o", ordered, fixed)
    pysam.markdup(ordered, marked)
    qc = call_reads(marked).qc
    assert qc["duplicate_rate"] > 0.02 and qc["files"][0]["marked_by_position"] == expected
    assert (qc["reads"]["dropped"]["duplicate"] == 0) == bool(expected)
