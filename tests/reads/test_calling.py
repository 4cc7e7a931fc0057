"""call_reads against a naive caller on simulated reads, for each library type, sort order and file format."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pysam
import pytest

from methcensus import InputError, call_reads
from methcensus.formats.io import bgzf, external_sort
from methcensus.loaders import call_store
from support import ROOT
from synthetic_reads import (
    call_fragments_naively,
    convert_counts_frame,
    convert_fragments_frame,
    make_sam_line,
    simulate_converted_pairs,
    sum_fragment_counts,
    write_bam,
    write_fasta,
)


@pytest.fixture
def small_batches(monkeypatch):
    for module, name in [
        (bgzf, "BATCH_BYTES"),
        (call_store, "MAX_BUFFERED_CALLS"),
        (external_sort, "MAX_MEMORY_BYTES"),
        (external_sort, "MIN_GROUP_BYTES"),
    ]:
        monkeypatch.setattr(module, name, 500)
    for module in (external_sort, call_store):
        monkeypatch.setattr(module, "BIN_BITS", 9)


def assert_calls_equal(result, expected):
    assert convert_fragments_frame(result.fragments) == expected
    assert convert_counts_frame(result.counts) == sum_fragment_counts(expected)


LIBRARIES = {
    "untagged": {},
    "untagged PBAT": {"original": (2,)},
    "untagged non-directional": {"original": (1, 2), "level": 0.2},
    "DRAGEN": {"original": (1, 2), "tags": lambda is_top: [f"XG:Z:{'CT' if is_top else 'GA'}"]},
    "bwa-meth": {"tags": lambda is_top: ["XG:i:0", "XM:i:3", f"YD:Z:{'f' if is_top else 'r'}"]},
    "biscuit": {"original": (1, 2), "tags": lambda is_top: [f"YD:A:{'f' if is_top else 'r'}"]},
    "BSMAP": {"original": (1, 2), "tags": lambda is_top: [f"ZS:Z:{'+-' if is_top else '-+'}"]},
    "BS Seeker2": {
        "original": (1, 2),
        "tags": lambda is_top: [f"XO:Z:{'+FW' if is_top else '-FW'}", "XG:Z:CT_ACGT_GA"],
    },
    "TAPS": {"chemistry": "taps"},
    "TAPS on read 2": {"chemistry": "taps", "original": (2,)},
    "5-Base": {"chemistry": "taps", "original": (2,), "tags": lambda is_top: [f"XG:Z:{'CT' if is_top else 'GA'}"]},
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_library_type_is_detected(library, rng, genome, fasta, tmp_path):
    bam = write_bam(
        tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 300, **LIBRARIES[library]), sort=True
    )
    is_taps = LIBRARIES[library].get("chemistry") == "taps"
    result = call_reads(bam, fasta, fragments=True)
    assert_calls_equal(result, call_fragments_naively(bam, genome, is_taps))
    assert result.qc["conversion_rate"] == pytest.approx(0 if is_taps else 1, abs=0.02)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", ["by name", "sorted", "shuffled"])
def test_calls_are_independent_of_sort_order_and_batching(order, threads, rng, genome, fasta, tmp_path, small_batches):
    lines = simulate_converted_pairs(rng, genome, 1500)
    lines = list(rng.permutation(lines)) if order == "shuffled" else lines
    bam = write_bam(tmp_path / "r.bam", genome, lines, sort=order == "sorted")
    result = call_reads(bam, fasta, fragments=True, threads=threads)
    assert_calls_equal(result, call_fragments_naively(bam, genome))
    assert result.qc["reads"]["mate_not_found"] == 0


def test_missing_mates_with_trimming(rng, genome, fasta, tmp_path, small_batches):
    bam = write_bam(
        tmp_path / "r.bam", genome, np.delete(simulate_converted_pairs(rng, genome, 900), np.s_[::10]), sort=True
    )
    result = call_reads(bam, fasta, fragments=True, trim_5=3, trim_3=9, trim_5_r2=14, trim_3_r2=1)
    assert_calls_equal(result, call_fragments_naively(bam, genome, trim=(3, 9, 14, 1)))
    assert result.qc["reads"]["mate_not_found"] == 180


@pytest.mark.parametrize("file_format", ["bam", "sam", "cram"])
def test_file_and_stdin_input_with_renamed_contigs(file_format, rng, genome, fasta, tmp_path):
    bam = write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 200), sort=True)
    pysam.view("-C", "-T", str(fasta), "-o", str(tmp_path / "r.cram"), str(bam), catch_stdout=False)
    fasta.unlink()
    renamed_fasta = write_fasta(
        tmp_path / "other.fa", {name[3:]: bases.lower() for name, bases in reversed(genome.items())}
    )
    expected = call_fragments_naively(bam, genome)
    assert_calls_equal(call_reads(tmp_path / f"r.{file_format}", renamed_fasta, fragments=True), expected)
    command = [sys.executable, ROOT / "bin/read-call", "-", "--fasta", renamed_fasta, "--prefix", tmp_path / "piped"]
    subprocess.run(command, input=(tmp_path / f"r.{file_format}").read_bytes(), check=True)
    columns = ["chrom", "start", "end", "methylated", "total"]
    piped = pd.read_csv(tmp_path / "piped.counts.tsv.gz", sep="\t", comment="#", names=columns)
    assert convert_counts_frame(piped) == sum_fragment_counts(expected)
    assert not list(tmp_path.glob("other.fa.*"))


@pytest.mark.parametrize("is_indexed", [False, True])
def test_overlapping_and_nested_regions(is_indexed, rng, genome, fasta, tmp_path):
    bam = write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 1500), sort=is_indexed)
    starts = rng.integers(500, 1200, 25)
    regions = pd.DataFrame({"chrom": "1", "start": starts, "end": starts + rng.integers(1, 300, 25)})
    regions.loc[25] = "chrUn", 0, 500
    result = call_reads(bam, fasta, regions, fragments=True, min_sites=4)
    tallies, expected = np.zeros((26, 6), int), Counter()
    for (contig, calls), copies in call_fragments_naively(bam, genome).items():
        retained = set()
        for row in regions[:25].itertuples() if contig == "chr1" else ():
            region_calls = [call for call in calls if row.start <= call[0] < row.end]
            retained.update(region_calls)
            if region_calls:
                proportion = np.mean([methylated for _, methylated in region_calls])
                tallies[row.Index, 0 if proportion > 0.5 else 1 if proportion < 0.5 else 2] += copies
                tallies[row.Index, 3 if proportion <= 0.25 else 5 if proportion >= 0.75 else 4] += copies * (
                    len(region_calls) >= 4
                )
        expected[contig, tuple(sorted(retained))] += copies * bool(retained)
    assert_calls_equal(result, +expected)
    np.testing.assert_array_equal(result.tallies.iloc[:, 4:], tallies)
    assert 0.1 < result.qc["on_target_rate"] < 0.3
    assert (result.qc["reads"]["read"] < 1000) == is_indexed


def test_qc_counts_dropped_reads_by_filter(tmp_path):
    genome = {"c": "ACGTCA" * 5, "absent": "A" * 30}
    cases = {
        "unmapped": (4, "c", 60),
        "secondary": (256, "c", 60),
        "supplementary": (2048, "c", 60),
        "qc_fail": (512, "c", 60),
        "duplicate": (1024, "c", 60),
        "low_mapq": (0, "c", 9),
        "improper_pair": (65, "c", 60),
        "multiple_hits": (0, "c", 60, "NH:i:2"),
        "not_in_fasta": (0, "absent", 60),
        "used": (0, "c", 10),
    }
    lines = [
        make_sam_line(name, flag, contig, 0, "30M", "ACGTTA" * 4 + "ATGTTA", *tags, mapq=mapq)
        for name, (flag, contig, mapq, *tags) in cases.items()
    ]
    qc = call_reads(
        write_bam(tmp_path / "r.bam", genome, lines),
        write_fasta(tmp_path / "g.fa", {"c": genome["c"]}),
        chemistry="bisulfite",
    ).qc
    assert {name for name, count in qc["reads"]["dropped"].items() if count == 1} == cases.keys() - {"used"}
    assert (qc["reads"]["read"], qc["calls"]["used"], qc["calls"]["level"]) == (10, 5, 0.8)
    assert qc["m_bias"]["read1"]["methylated"][1::6] == [1, 1, 1, 1, 0]


def test_trim_5_uses_sequencing_direction_on_bismark_complementary_strand(tmp_path):
    line = make_sam_line("r", 0, "c", 0, "8M", "CGTTTTCG", "XM:Z:Z.hhhhZ.", "XR:Z:GA", "XG:Z:CT")
    bam = write_bam(tmp_path / "r.bam", {"c": "CGCCCCCG"}, [line] * 20)
    assert convert_counts_frame(call_reads(bam, trim_5=2).counts) == {("c", 0): (20, 20)}


MM_CASES = {  # for ACGTCGACG, the calls at its three sites
    "explicit": (["MM:Z:C+m?,0,1;", "ML:B:C,250,3"], (1, None, 0)),
    "implicit": (["MM:Z:C+m.,1;", "ML:B:C,250"], (0, 1, 0)),
    "legacy names, no skip flag": (["Mm:Z:C+m,1;", "Ml:B:C,250"], (0, 1, 0)),
    "no ML": (["MM:Z:C+m?,2;"], (None, None, 1)),
    "empty list": (["MM:Z:C+m.;"], (0, 0, 0)),
    "uncertain": (["MM:Z:C+m?,0,0;", "ML:B:C,128,255"], (None, 1, None)),
    "interleaved": (["MM:Z:C+mh?,0,0;", "ML:B:C,100,100,10,10"], (1, 0, None)),
    "after 6mA": (["MM:Z:A+a.,0,0;C+h?,0;C+m?,0;", "ML:B:C,9,9,100,100"], (1, None, None)),
    "ChEBI": (["MM:Z:C+27551?,0;C+76792?,1;C+21839?,2;", "ML:B:C,255,255,255"], (1, 1, None)),
    "any modification": (["MM:Z:C+C?,0;", "ML:B:C,255"], (1, None, None)),
    "base N": (["MM:Z:N+m?,4;", "ML:B:C,255"], (None, 1, None)),
}


@pytest.mark.parametrize("case", MM_CASES)
def test_mm_tag_variants(case, tmp_path):
    tags, states = MM_CASES[case]
    bam = write_bam(tmp_path / "r.bam", {"c": "ACGTCGACG"}, [make_sam_line("r", 0, "c", 0, "9M", "ACGTCGACG", *tags)])
    expected = {("c", site): (state, 1) for site, state in zip((1, 4, 7), states, strict=True) if state is not None}
    assert convert_counts_frame(call_reads(bam).counts) == expected


def test_invalid_mm_tags_are_counted_and_skipped(tmp_path):
    invalid = [
        ("9M", "MM:Z:C+m?,3;", "ML:B:C,1"),
        ("9M", "MM:Z:C+m?,0;", "ML:B:C,1,1"),
        ("9M", "MM:Z:C+m?,0,0;", "ML:B:C,1"),
        ("9M", "MM:Z:C+m?,0;", "ML:B:C,1", "MN:i:12"),
        ("3H9M", "MM:Z:C+m?,0;", "ML:B:C,1"),
        ("9M", "MM:Z:C+m?,x;", "ML:B:C,1"),
    ]
    valid = ("3H9M", "MM:Z:C+m?,0;", "ML:B:C,255", "MN:i:9")
    lines = [make_sam_line("r", 0, "c", 0, cigar, "ACGTCGACG", *tags) for cigar, *tags in [*invalid, valid]]
    result = call_reads(write_bam(tmp_path / "r.bam", {"c": "ACGTCGACG"}, lines))
    assert convert_counts_frame(result.counts) == {("c", 1): (1, 1)}
    assert result.qc["reads"]["dropped"]["void_call_tags"] == len(invalid)


def test_two_megabase_read_with_cigar_in_cg_tag(tmp_path):
    repeat_count = 100_000
    genome = {"c": ("TCGA" * 5 + "T") * repeat_count}
    tags = ("MM:Z:C+m." + ",4" * repeat_count + ";", "ML:B:C" + ",255" * repeat_count)
    line = make_sam_line("long", 0, "c", 0, "20M1D" * repeat_count, "TCGA" * 5 * repeat_count, *tags)
    result = call_reads(
        write_bam(tmp_path / "r.bam", genome, [line]), write_fasta(tmp_path / "g.fa", genome), fragments=True
    )
    assert list(result.fragments.calls) == ["UUUUM" * repeat_count]


def test_amplicon_with_depth_100000(tmp_path):
    genome = {"c": "ACGTCCAT" * 4}
    mates = [(99, 0, 8), (147, 8, 0)]
    lines = [
        make_sam_line(name, flag, "c", start, "24M", "ACGTTTAT" * 3, mate=mate_start)
        for flag, start, mate_start in mates
        for name in range(100_000)
    ]
    result = call_reads(
        write_bam(tmp_path / "r.bam", genome, lines), write_fasta(tmp_path / "g.fa", genome), fragments=True
    )
    assert list(result.counts.total) == [100_000] * 4 and list(result.fragments.copies) == [100_000]


def test_genome_with_100000_contigs(tmp_path, run):
    genome = dict.fromkeys((f"scaffold{index}" for index in range(100_000)), "ACGTCCAT")
    lines = [make_sam_line("r", 0, name, 0, "8M", "ACGTTTAT") for name in list(genome)[::7]]
    run("read-call", write_bam(tmp_path / "r.bam", genome, lines), "--fasta", write_fasta(tmp_path / "g.fa", genome))
    with pysam.TabixFile("methcensus.counts.tsv.gz") as counts:
        assert len(counts.contigs) == len(lines)
        assert list(counts.fetch("scaffold99995")) == ["scaffold99995\t1\t3\t1\t1"]


def test_unconverted_reads_raise_input_error(rng, genome, fasta, tmp_path):
    bam = write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 500, "none"))
    with pytest.raises(InputError, match="no usable methylation information"):
        call_reads(bam, fasta)
    with pytest.raises(InputError, match="no methylation calls in XM or MM/ML"):
        call_reads(bam)
    assert call_reads(bam, fasta, chemistry="taps").qc["calls"]["level"] < 0.02


def test_taps_is_detected_after_leading_unmethylated_reads(rng, genome, fasta, tmp_path, small_batches):
    lines = simulate_converted_pairs(rng, genome, 900, "taps", level=0) + simulate_converted_pairs(
        rng, genome, 600, "taps"
    )
    assert call_reads(write_bam(tmp_path / "r.bam", genome, lines), fasta).qc["chemistry"] == "taps"
