"""HP and PS tags, from alignments to the fragments file and back."""

import gzip
from collections import Counter

import numpy as np
import pysam
import pytest

from methcensus import InputError, call_reads
from methcensus.core.fragments import decode_phases
from methcensus.formats.sequencing.calls import CallsFile
from support import get_real_data
from synthetic_reads import make_sam_line, write_bam, write_fasta

SEQUENCE = "AACGTTAACGTTAACGTTAA"
MOD_TAGS = "MM:Z:C+m?,0,0,0;", "ML:B:C,250,250,5"


def write_reads(path, tags_by_read):
    lines = [make_sam_line("r", 0, "chr1", 0, "20M", SEQUENCE, *MOD_TAGS, *tags) for tags in tags_by_read]
    return write_bam(path, {"chr1": SEQUENCE}, lines)


def test_only_molecules_with_equal_tags_share_a_row(tmp_path):
    tags = [("HP:i:2", "PS:i:7"), (), ("PS:i:4000000000", "HP:i:1"), ("HP:i:2", "PS:i:7"), ("HP:i:1",)]
    unusable_tags = [("PS:i:7",), ("HP:Z:H1",), ("HP:i:-1",), ("HP:i:256",)]
    fasta = write_fasta(tmp_path / "g.fa", {"chr1": SEQUENCE})
    bam = write_reads(tmp_path / "r.bam", tags + unusable_tags)
    result = call_reads(bam, fasta=fasta, fragments=True, export=["pat"], prefix=tmp_path / "p")
    expected = [[5, 0, 0], [1, 1, 0], [2, 2, 7], [1, 1, 4_000_000_000]]
    assert result.fragments[["copies", "haplotype", "phase_set"]].values.tolist() == expected
    assert result.qc["fragments"]["with_haplotype"] == 4
    stored = CallsFile(tmp_path / "p.fragments.tsv.gz").read_fragments()
    assert np.column_stack([stored.copies, *decode_phases(stored.phases)]).tolist() == expected
    assert gzip.decompress((tmp_path / "p.pat.gz").read_bytes()) == b"chr1\t1\tCCT\t9\n"


def test_untagged_reads_give_no_haplotype_columns(tmp_path):
    result = call_reads(write_reads(tmp_path / "r.bam", [()]), fragments=True, prefix=tmp_path / "p")
    assert "haplotype" not in result.fragments
    assert CallsFile(tmp_path / "p.fragments.tsv.gz").read_fragments().phases is None


@pytest.mark.parametrize(("first", "second", "expected"), [(1, 1, 1), (0, 2, 2), (2, 0, 2), (1, 2, 0)])
def test_the_tags_of_mates_are_merged(tmp_path, first, second, expected):
    lines = [
        make_sam_line("r", flag, "chr1", 0, "20M", SEQUENCE, *MOD_TAGS, f"HP:i:{haplotype}", mate=0)
        for flag, haplotype in ((0x43, first), (0x83, second))
    ]
    fragments = call_reads(write_bam(tmp_path / "r.bam", {"chr1": SEQUENCE}, lines), fragments=True).fragments
    assert fragments.copies.tolist() == [1] and list(fragments.get("haplotype", [0])) == [expected]


def test_a_haplotype_out_of_range_is_rejected(tmp_path):
    header = "##format=methcensus-fragments\n#chrom\tstart\tend\tcopies\tcalls\toffsets\thaplotype\n"
    (path := tmp_path / "f.tsv").write_text(header + "chr1\t2\t4\t1\tM\t0\t300\n")
    with pytest.raises(InputError, match="haplotype column must contain integers from 0 to 255"):
        CallsFile(path).read_fragments()


def test_real_tags_match_those_that_pysam_reads():
    path = get_real_data("reads/modbam/HG002_small.ch20._other.sorted.bam")
    with pysam.AlignmentFile(path) as reads:
        tagged = [read for read in reads if read.has_tag("HP") and read.modified_bases and not read.is_supplementary]
    fragments = call_reads(path, fragments=True, min_mapq=0).fragments.query("haplotype > 0")
    actual = fragments.groupby(["haplotype", "phase_set"]).copies.sum().to_dict()
    assert actual == Counter((read.get_tag("HP"), read.get_tag("PS")) for read in tagged)
