import gzip
from pathlib import Path

import pysam
import pytest

from methcensus.formats.io import bgzf
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.tallies import read_tallies
from synthetic_reads import make_random_genome, simulate_converted_pairs, write_bam, write_fasta

COMMAND = ("read-call", "r.bam", "--fasta", "g.fa", "--prefix", "out")


@pytest.fixture
def genome(rng, tmp_path):
    genome = make_random_genome(rng, {"chr2": 4000, "chr1": 2000, "lambda": 500})
    write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 1500), sort=True)
    write_fasta(tmp_path / "g.fa", genome)
    return genome


def test_outputs_are_identical_at_any_thread_count(run, genome):
    Path("regions.bed").write_text("chr1\t10\t1900\n")
    exports = [f"--export={name}" for name in ("bismark", "bedgraph", "bedmethyl", "pat")]
    for threads in (1, 3):
        run(*COMMAND, "--fragments", "--regions=regions.bed", *exports, f"--prefix=t{threads}/o", "--threads", threads)
    expected, actual = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("t1", "t3"))
    assert len(expected) == 12 and actual == expected


def test_pat_numbers_cpgs_in_wgbstools_order(run, genome):
    run(*COMMAND, "--export", "pat")
    with pysam.TabixFile("out.pat.gz", index="out.pat.gz.csi") as pat:
        numbers = {contig: [int(line.split()[1]) for line in pat.fetch(contig)] for contig in pat.contigs}
    assert list(numbers) == ["chr1", "chr2"]
    assert max(numbers["chr1"]) <= genome["chr1"].count("CG") < min(numbers["chr2"])


def test_fasta_compressed_with_plain_gzip(run, genome):
    run(*COMMAND)
    Path("g.fa.gz").write_bytes(gzip.compress(Path("g.fa").read_bytes()))
    run(*COMMAND, "--fasta", "g.fa.gz", "--prefix", "gzipped")
    assert Path("gzipped.counts.tsv.gz").read_bytes() == Path("out.counts.tsv.gz").read_bytes()


@pytest.mark.parametrize("file_format", ["bam", "cram"])
@pytest.mark.parametrize("corruption", ["half", "end marker", "flipped"])
def test_truncated_or_corrupt_input_fails(file_format, corruption, assert_command_fails, genome):
    pysam.view("-C", "-T", "g.fa", "-o", "r.cram", "r.bam", catch_stdout=False)
    data = bytearray(Path(f"r.{file_format}").read_bytes())
    if corruption == "flipped":
        data[len(data) // 2] ^= 0x55
    else:
        del data[len(data) // 2 if corruption == "half" else {"bam": -28, "cram": -38}[file_format] :]
    Path(f"bad.{file_format}").write_bytes(data)
    assert ("corrupt" if corruption == "flipped" else "truncated") in assert_command_fails(
        "read-call", f"bad.{file_format}", *COMMAND[2:]
    )


def test_duplicate_contig_name_fails(assert_command_fails, genome):
    data = gzip.decompress(Path("r.bam").read_bytes()).replace(b"chr2", b"chr1")
    Path("r.bam").write_bytes(b"".join([*bgzf.compress_blocks(data), bgzf.EOF_BLOCK]))
    assert "more than one contig named chr1" in assert_command_fails(*COMMAND)


@pytest.mark.parametrize("file_format", ["bam", "cram"])
@pytest.mark.parametrize("change", ["other bases", "shifted", "shifted late on one contig", "other names", "subset"])
def test_fasta_of_another_assembly_fails(file_format, change, assert_command_fails, genome, rng):
    pysam.view("-C", "-T", "g.fa", "-o", "r.cram", "r.bam", catch_stdout=False)
    other_genome = {
        "other bases": make_random_genome(rng, {name: len(bases) for name, bases in genome.items()}),
        "shifted": {name: "A" + bases[:-1] for name, bases in genome.items()},
        "shifted late on one contig": genome | {"chr1": genome["chr1"][:1200] + "T" + genome["chr1"][1200:]},
        "other names": {f"NC_{name}": bases for name, bases in genome.items()},
        "subset": {"lambda": genome["lambda"]},
    }[change]
    assert "another assembly" in assert_command_fails(
        "read-call", f"r.{file_format}", "--fasta", write_fasta(Path("other.fa"), other_genome)
    )


def test_unusable_inputs_fail_with_specific_messages(assert_command_fails, genome):
    Path("hg19.bed").write_text("chr7\t1\t100\n")
    write_bam(Path("empty.bam"), genome, [])
    assert "not a BAM" in assert_command_fails("read-call", "g.fa")
    assert "not a FASTA" in assert_command_fails(*COMMAND, "--fasta", "hg19.bed")
    assert "cannot read absent.bam" in assert_command_fails("read-call", "absent.bam")
    assert "has no reads" in assert_command_fails("read-call", "empty.bam")
    assert "3,000 low mapq" in assert_command_fails(*COMMAND, "--min-mapq", 61)
    assert "none of the regions' contigs" in assert_command_fails(*COMMAND, "--regions", "hg19.bed")
    assert "Give --fasta" in assert_command_fails("read-call", "r.bam", "--export", "pat")


@pytest.mark.parametrize(("chemistry", "unconverted_count"), [("bisulfite", 0), ("bisulfite", 60), ("taps", 0)])
def test_every_table_declares_the_conversion_rate_of_bisulfite(chemistry, unconverted_count, run, rng):
    genome = make_random_genome(rng, {"chr1": 3000})
    lines = simulate_converted_pairs(rng, genome, 600 - unconverted_count, chemistry)
    lines += [f"u{line}" for line in simulate_converted_pairs(rng, genome, unconverted_count, "none")]
    Path("regions.bed").write_text("chr1\t0\t3000\n")
    inputs = write_bam(Path("r.bam"), genome, lines), "--fasta", write_fasta(Path("g.fa"), genome)
    run("read-call", *inputs, "--regions", "regions.bed", "--fragments", "--keep-unconverted", "--prefix", "s")
    rates = [CallsFile(Path(f"s.{name}.tsv.gz")).quality.conversion_rate for name in ("counts", "fragments")]
    expected = pytest.approx(1 - unconverted_count / 600, abs=0.03) if chemistry == "bisulfite" else None
    assert [*rates, read_tallies(Path("s.tallies.tsv"))[3].conversion_rate] == [expected] * 3
