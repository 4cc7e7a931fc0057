import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest

from methcensus import call_reads
from methcensus.api.simulated_counts import mix_counts, simulate_methylomes
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.tables.dataframe import make_counts_frame
from synthetic_reads import make_random_genome, simulate_converted_pairs, write_bam

METHYLOME_OPTIONS = ("--types=3", "--donors=1", "--dmrs=10")


def read_counts(path):
    return make_counts_frame(CallsFile(Path(path)).read_counts())


def assert_counts_equal(actual, expected):
    assert actual.astype({"chrom": str}).to_numpy().tolist() == expected.astype({"chrom": str}).to_numpy().tolist()


def fit_fractions(mixture, purified):
    levels = pd.concat(
        [c.set_index(["chrom", "start"]).eval("methylated / total") for c in (mixture, *purified)], axis=1
    )
    levels = levels.dropna().to_numpy()
    return np.linalg.lstsq(levels[:, 1:], levels[:, 0])[0]


def test_the_command_and_the_function_make_the_same_methylomes(run):
    run("methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, "--prefix=s")
    methylomes = simulate_methylomes(3, 1, dmrs=10)
    assert_counts_equal(read_counts("s.type2_1.counts.tsv.gz"), methylomes.counts["type2_1"])
    with pysam.FastaFile("s.genome.fa") as fasta:
        bases = fasta.fetch("chr2")
    sites = methylomes.counts["type2_1"].query("chrom == 'chr2'").start.tolist()
    assert sites == [index for index in range(len(bases)) if bases[index : index + 2] == "CG"]
    assert pd.read_csv("s.held_out.tsv", sep="\t")["sample"].tolist() == ["type1_2", "type2_2", "type3_2"]


def test_calls_from_a_simulated_bam_equal_the_simulated_fragments(run):
    for output in ("bam", "fragments"):
        run(
            "methcensus",
            "simulate",
            "methylomes",
            *METHYLOME_OPTIONS,
            "--held-out=0",
            "--depth=8",
            f"--output={output}",
            "--prefix",
            output,
        )
    called = call_reads("bam.type3_1.bam", "bam.genome.fa")
    assert_counts_equal(called.counts, read_counts("fragments.type3_1.fragments.tsv.gz"))
    assert called.counts.total.mean() == pytest.approx(8, rel=0.05)
    assert called.qc["conversion_rate"] == pytest.approx(0.997, abs=0.002)


@pytest.mark.parametrize("output", ["counts", "fragments", "bam"])
def test_mixtures_of_counts_have_the_requested_fractions_and_depth(output, run):
    run("methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, "--prefix=s")
    Path("fractions.csv").write_text("Sample;TYPE1;type3\nmy mix;70;30\n")
    options = ("--samples=s.held_out.tsv", "--fractions=fractions.csv", "--regions=s.dmrs.bed", "--fasta=s.genome.fa")
    for threads in (1, 3):
        run(
            "methcensus",
            "simulate",
            "reads",
            *options,
            "--depth=600",
            f"--output={output}",
            f"--threads={threads}",
            f"--prefix=t{threads}",
        )
    first, second = (pd.read_csv(f"t{threads}.samples.tsv", sep="\t").file[0] for threads in (1, 3))
    assert Path(first).read_bytes() == Path(second).read_bytes()
    assert Path("t1.truth.tsv").read_text() == "sample\ttype1\ttype2\ttype3\nmy mix\t0.7\t0\t0.3\n"
    mixture = call_reads(first, "s.genome.fa").counts if output == "bam" else read_counts(first)
    purified = [read_counts(f"s.type{k}_2.counts.tsv.gz") for k in (1, 2, 3)]
    assert fit_fractions(mixture[mixture.total > 100], purified) == pytest.approx([0.7, 0, 0.3], abs=0.02)
    total = next(iter(json.loads(Path("t1.qc.json").read_text())["mixtures"]["my mix"].values()))
    assert total / (len(mixture) if output == "counts" else 40) == pytest.approx(600, rel=0.03)


@pytest.mark.parametrize(("evenness", "coefficient_of_variation"), [(1, 0), (0.5, 1)])
def test_evenness_sets_the_variation_of_depth(evenness, coefficient_of_variation):
    sites = pd.DataFrame({"chrom": "c", "start": np.arange(5000) * 3000, "methylated": 1, "total": 4})
    fractions = pd.DataFrame({"a": [0.5], "b": [0.5]}, ["m"])
    mixed = mix_counts({"a": sites, "b": sites.assign(methylated=3)}, fractions, depth=5000, evenness=evenness)["m"]
    assert mixed.total.mean() == pytest.approx(5000, rel=0.05)
    assert mixed.total.std() / 5000 == pytest.approx(coefficient_of_variation, abs=0.07)
    assert mixed.methylated.sum() / mixed.total.sum() == pytest.approx(0.5, abs=0.001)


def test_fragment_subsampling_corrects_for_sample_depth(run, assert_command_fails):
    for name, calls, copies in (("a", "MM", 40), ("b", "UU", 400)):
        rows = "".join(f"c\t{start}\t{start + 12}\t{copies}\t{calls}\t0,10\n" for start in range(9_000_000, 0, -9000))
        Path(name).write_text("##format=methcensus-fragments\n" + rows)
    Path("sheet.csv").write_text("sample,cell_type,file\na,A,a\nb,B,b\n")
    Path("fractions.csv").write_text("sample,A,B\nm,0.25,0.75\n")
    options = ("methcensus", "simulate", "reads", "--samples=sheet.csv", "--fractions=fractions.csv", "--prefix=o")
    assert "Give a --depth under 160" in assert_command_fails(*options, "--depth=200")
    run(*options, "--depth=80")
    counts = read_counts("o.m.fragments.tsv.gz")
    assert (counts.methylated.mean(), counts.total.mean()) == pytest.approx((20, 80), rel=0.02)
    assert len(list(pysam.TabixFile("o.m.fragments.tsv.gz").fetch("c", 9000, 9001))) == 2


def test_bam_subsampling_retains_both_mates(run, assert_command_fails, rng):
    genome = make_random_genome(rng, {"chr1": 1500, "chr2": 500})
    for name, pair_count in (("a", 500), ("b", 1200)):
        write_bam(
            Path(f"{name}.bam"), genome, [name + line for line in simulate_converted_pairs(rng, genome, pair_count)]
        )
    Path("sheet.csv").write_text("sample,cell_type,file\na,A,a.bam\nb,B,b.bam\n")
    Path("fractions.csv").write_text("sample,A,B\nm,0.6,0.4\nn,0,1\n")
    options = ("methcensus", "simulate", "reads", "--samples=sheet.csv", "--fractions=fractions.csv", "--prefix=o")
    assert "only with each other" in assert_command_fails(*options, "--output=counts")
    run(*options, "--depth=35", "--evenness=0.95")
    with pysam.AlignmentFile("o.m.bam") as mixed:
        names = Counter(read.query_name for contig in genome for read in mixed.fetch(contig))
    assert set(names.values()) == {2} and len(names) == pytest.approx(35 * 2000 / 100, rel=0.1)
    assert np.mean([name[0] == "a" for name in names]) == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(
    ("fractions", "option", "message"),
    [
        ("sample,type1,liver\nm,0.5,0.5\n", "--seed=0", "fractions of liver"),
        ("sample,type1,type2\nm,0.2,0.3\n", "--seed=0", "sum to 0.5"),
        ("sample,type1\n../m,1\n.. m,1\n", "--seed=0", "more than one mixture"),
        ("sample,type1\nm,1\n", "--output=bam", "Give --fasta"),
    ],
)
def test_invalid_fractions_and_options_are_rejected(fractions, option, message, run, assert_command_fails):
    run("methcensus", "simulate", "methylomes", *METHYLOME_OPTIONS, "--prefix=s")
    Path("fractions.csv").write_text(fractions)
    assert message in assert_command_fails(
        "methcensus", "simulate", "reads", "--samples=s.purified.tsv", "--fractions=fractions.csv", option
    )
