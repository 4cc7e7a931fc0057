"""Simulated libraries with known levels: each artefact is corrected or named, and a clean library is left alone."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pysam
import pytest

from methcensus import call_reads
from methcensus.formats.io import bgzf, external_sort
from methcensus.reads import artefacts
from simulated_libraries import Library, make_genome, write_library
from synthetic_reads import convert_counts_frame, convert_fragments_frame, sum_fragment_counts

SHOTGUN = Library()
RRBS, AMPLICONS = SHOTGUN.change(layout="rrbs"), SHOTGUN.change(layout="amplicon", position_count=20)
DIGEST = SHOTGUN.change(layout="digest", position_count=30)
UNCORRECTED = dict.fromkeys(("keep_m_bias", "keep_unconverted", "keep_variants", "drop_duplicates"), True)


@pytest.fixture
def genome(rng):
    return make_genome(rng)


@pytest.fixture
def write_inputs(rng, genome, tmp_path):
    fasta = genome.write_fasta(tmp_path / "genome.fa")
    return lambda library, name="r.bam": (write_library(rng, genome, library, tmp_path / name), fasta)


@pytest.mark.parametrize(
    "library",
    [
        SHOTGUN,
        SHOTGUN.change(is_paired=False, fragment_count=300),
        SHOTGUN.change(is_taps=True),
        SHOTGUN.change(fragment_count=600, copy_count=5),
        SHOTGUN.change(fragment_count=200, copy_count=8, marking="position"),
        RRBS,
        RRBS.change(fragment_count=1500, copy_count=2, marking="umi"),
        AMPLICONS,
        AMPLICONS.change(position_count=150),
        DIGEST,
        AMPLICONS.change(fragment_count=1000, copy_count=3, marking="umi"),
    ],
)
def test_clean_library_is_not_corrected(library, write_inputs):
    inputs = write_inputs(library)
    actual = call_reads(*inputs)
    assert (actual.qc["status"], actual.qc["corrected"], actual.qc["warnings"]) == ("good", [], [])
    assert actual.counts.equals(call_reads(*inputs, **UNCORRECTED).counts)


@pytest.mark.parametrize(
    ("library", "artefact", "option", "wording"),
    [
        (SHOTGUN.change(fill_in=(0, 40)), "m_bias", "keep_m_bias", "M-bias"),
        (SHOTGUN.change(mean_overhang=20), "m_bias", "keep_m_bias", "M-bias"),
        (SHOTGUN.change(mean_overhang=15, is_taps=True), "m_bias", "keep_m_bias", "M-bias"),
        (SHOTGUN.change(fill_in=(15, 15), is_paired=False, mean_length=60), "m_bias", "keep_m_bias", "M-bias"),
        (SHOTGUN.change(raised_cycles=(1, 0, 12)), "m_bias", "keep_m_bias", "M-bias"),
        (DIGEST.change(fill_in=(20, 20)), "m_bias", "keep_m_bias", "M-bias"),
        (DIGEST.change(raised_cycles=(1, 0, 20)), "m_bias", "keep_m_bias", "M-bias"),
        (AMPLICONS.change(position_count=300, fill_in=(20, 20)), "m_bias", "keep_m_bias", "M-bias"),
        (RRBS.change(fill_in=(2, 2)), "m_bias", "keep_m_bias", "M-bias"),
        (SHOTGUN.change(escaped_proportion=0.1), "unconverted_reads", "keep_unconverted", "unconverted"),
        (
            SHOTGUN.change(escaped_proportion=0.1, is_paired=False),
            "unconverted_reads",
            "keep_unconverted",
            "unconverted",
        ),
    ],
)
def test_artefact_is_corrected_or_named(library, artefact, option, wording, genome, write_inputs):
    inputs = write_inputs(library.change(fragment_count=8000))  # for a sampling error of 0.3 points
    corrected, uncorrected = call_reads(*inputs), call_reads(*inputs, **{option: True})
    assert (
        abs(genome.compute_level_error(corrected.counts)) < 0.01 < abs(genome.compute_level_error(uncorrected.counts))
    )
    assert (corrected.qc["status"], corrected.qc["corrected"]) == ("good", [artefact])
    assert uncorrected.qc["status"] == "doubtful" and wording in "".join(uncorrected.qc["reasons"])
    reads = corrected.qc["reads"]
    assert reads["used"] + sum(reads["dropped"].values()) == reads["read"]


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        (SHOTGUN.change(fill_in=(12, 12)), ("fragment_3", 1, 12)),
        (SHOTGUN.change(raised_cycles=(2, 40, 55)), ("read2_5", 41, 55)),
        (RRBS.change(fill_in=(2, 2)), ("fragment_3", 1, 2)),
    ],
)
def test_biased_positions_are_reported_and_their_calls_counted(library, expected, write_inputs):
    inputs = write_inputs(library.change(error_rate=0))
    corrected, complete = (call_reads(*inputs, keep_m_bias=keep).qc for keep in (False, True))
    assert [tuple(row.values()) for row in corrected["files"][0]["m_bias_positions"]] == [expected]
    totals = [qc["calls"]["used"] + sum(qc["calls"]["dropped"].values()) for qc in (corrected, complete)]
    assert totals[0] == totals[1] and corrected["calls"]["dropped"]["m_bias"] > 0


def test_bias_through_most_of_the_fragment_is_named(write_inputs):
    qc = call_reads(*write_inputs(SHOTGUN.change(mean_overhang=100))).qc
    assert qc["status"] == "doubtful" and "M-bias" in qc["reasons"][0]


def test_artefacts_that_begin_after_the_diagnosis_are_named(rng, genome, write_inputs, tmp_path, monkeypatch):
    clean, fasta = write_inputs(SHOTGUN.change(fragment_count=1000), "clean.bam")
    biased, _ = write_inputs(SHOTGUN.change(fill_in=(0, 40), escaped_proportion=0.1), "biased.bam")
    pysam.cat("-o", str(tmp_path / "both.bam"), str(clean), str(biased))
    monkeypatch.setattr(bgzf, "BATCH_BYTES", 1 << 16)
    for name in ("DIAGNOSIS_CALLS", "MONITORING_CALLS"):
        monkeypatch.setattr(artefacts, name, 5000)
    reasons = "".join(call_reads(tmp_path / "both.bam", fasta).qc["reasons"])
    assert "M-bias" in reasons and "unconverted reads" in reasons


def test_unconverted_reads_match_a_naive_count(genome, write_inputs):
    bam, fasta = write_inputs(SHOTGUN.change(escaped_proportion=0.2, failure_rate=0.02, is_paired=False))
    expected = 0
    for read in pysam.AlignmentFile(str(bam)):
        bases = read.get_forward_sequence()
        counted = [base for base, following in pairwise(bases[1:]) if following != "G"]
        expected += counted.count("C") >= max(4, 0.15 * (counted.count("C") + counted.count("T")))
    qc = call_reads(bam, fasta).qc
    assert qc["reads"]["dropped"]["unconverted"] == expected
    assert qc["conversion_rate"] == pytest.approx(0.98, abs=0.005)  # of the reads that were used


@pytest.mark.parametrize(
    ("library", "expected"), [(RRBS, "rrbs"), (RRBS.change(is_paired=False), "rrbs"), (AMPLICONS, "amplicon")]
)
def test_duplicates_marked_by_position_are_used(library, expected, write_inputs):
    inputs = write_inputs(library.change(marking="position"))
    qc, dropped_qc = (call_reads(*inputs, drop_duplicates=drop).qc for drop in (False, True))
    assert (qc["status"], qc["files"][0]["marked_by_position"]) == ("good", expected)
    assert qc["reads"]["used"] == qc["reads"]["read"] and qc["duplicate_rate"] > 0.85
    assert dropped_qc["reads"]["used"] == pytest.approx((1 - qc["duplicate_rate"]) * qc["reads"]["read"], abs=1)
    assert "marked by position" in dropped_qc["reasons"][0]


def test_deep_shotgun_library_keeps_its_duplicates_marked(rng, tmp_path):
    genome = make_genome(rng, {"chr1": 520})  # so that many molecules share a position
    bam = write_library(rng, genome, SHOTGUN.change(copy_count=2, marking="position"), tmp_path / "r.bam")
    qc = call_reads(bam, genome.write_fasta(tmp_path / "g.fa")).qc
    assert qc["duplicate_rate"] > 0.6 and qc["reads"]["dropped"]["duplicate"] > 0.6 * qc["reads"]["read"]


def test_amplicons_of_one_state_are_named_by_their_duplicate_rate(rng, tmp_path):
    genome = make_genome(rng, control_levels={"chr1": 1})
    bam = write_library(rng, genome, AMPLICONS.change(marking="position"), tmp_path / "r.bam")
    assert "amplicons" in call_reads(bam, genome.write_fasta(tmp_path / "g.fa")).qc["reasons"][0]


@pytest.mark.parametrize("is_taps", [False, True])
def test_variant_sites_are_left_out_of_every_output(is_taps, rng, tmp_path, monkeypatch):
    for name, value in (("BIN_BITS", 6), ("MIN_GROUP_BYTES", 1)):  # so that fragments move between groups
        monkeypatch.setattr(external_sort, name, value)
    genome = make_genome(rng, {"chr1": 10_000})
    sites = genome.sites[(genome.sites > 300) & (genome.sites < 9300)][::12]
    variants = tuple((site + index % 2, 0.5 if index % 3 else 1) for index, site in enumerate(sites))
    bam = write_library(rng, genome, SHOTGUN.change(variants=variants, is_taps=is_taps), tmp_path / "r.bam")
    Path(bed := tmp_path / "r.bed").write_text("".join(f"chr1\t{site}\t{site + 2}\n" for site in genome.sites))
    inputs = bam, genome.write_fasta(tmp_path / "g.fa"), bed
    actual, complete = (call_reads(*inputs, fragments=True, keep_variants=keep) for keep in (False, True))
    assert np.setdiff1d(complete.counts.start, actual.counts.start).tolist() == sites.tolist()
    assert actual.qc["variant_sites"] == complete.qc["variant_sites"] == len(sites)
    assert abs(genome.compute_level_error(actual.counts)) < 0.015 and "variants" in complete.qc["reasons"][0]
    assert sum_fragment_counts(convert_fragments_frame(actual.fragments)) == convert_counts_frame(actual.counts)
    assert actual.fragments.start.is_monotonic_increasing
    assert actual.tallies.methylated.sum() == actual.counts.methylated.sum()
    assert actual.qc["calls"]["used"] == actual.counts.total.sum()
    assert actual.qc["calls"]["dropped"]["variant"] == complete.counts.total.sum() - actual.counts.total.sum()
