"""Where a table starts, where its coordinates count from, and whether its end is there."""

import gzip

import pytest

from methcensus import InputError
from methcensus.formats.genome.regions import make_coordinate_columns, read_regions
from methcensus.formats.io import bgzf
from methcensus.formats.io.text import open_lines
from methcensus.formats.results.fractions import read_truth


@pytest.fixture
def write_text(tmp_path):
    def write_file(text):
        (path := tmp_path / "table.txt").write_text(text)
        return path

    return write_file


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('"seqnames","start","end","width","strand"\n"chr1",201,252,52,"*"\n', "chr1:200-252"),
        (",seqnames,start,end,width,strand,gene\n1,chr1,201,252,52,*,A\n", "A"),
        ("seqnames\tstart\tend\nchr1\t201\t252\n", "chr1:200-252"),
        ("chr\tstart\tend\tlength\nchr1\t201\t252\t52\n", "chr1:200-252"),
        ("seqnames\tstart\tend\twidth\nchr1\t200\t252\t52\n", "chr1:200-252"),
        ("GeneID\tChr\tStart\tEnd\tStrand\nA\tchr1\t201\t252\t+\n", "A"),
        ("@HD\tVN:1.6\n" + "@SQ\tSN:chr1\tLN:999\n" * 400 + "chr1\t201\t252\t+\tA\n", "A"),
        ("chr1:201-252\n", "chr1:200-252"),
        ("Regions of chr1\ntrack name=x\nchr1\t200\t252\tA\n", "A"),
    ],
    ids=range(9),
)
def test_region_starts_are_converted_to_0_based(text, name, write_text):
    regions = read_regions(write_text(text))
    assert make_coordinate_columns(regions) == {"chrom": ["chr1"], "start": [200], "end": [252]}
    assert regions.names == [name]


def test_widths_of_both_conventions_are_refused(write_text):
    with pytest.raises(InputError, match="line 3: by 'width'"):
        read_regions(write_text("chr,start,end,width\nchr1,201,252,52\nchr1,300,352,52\n"))


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("chr2\t\t6000\tA", 1),
        ("chrX\t#REF!\t#REF!", 1),
        ("scaffold\tNA\t6000", 1),
        ("chr2", 1),
        ("chr2\t1\t9\nchrom\tstart\tend", 2),
    ],
)
def test_damaged_first_rows_are_not_a_title(rows, line, write_text):
    with pytest.raises(InputError, match=f"line {line}:"):
        read_regions(write_text(f"{rows}\nchr2\t14000\t16000\tB\nchr2\t19000\t21000\tC\n"))


@pytest.mark.parametrize("name", ["X", "ID", "V1", "index", "Sample", "name"])
@pytest.mark.parametrize(
    "template",
    [
        *(f"{label}A,B\n{{}},0.25,0.75\ns2,1,0\n" for label in ("", ",", "sample,", "ID,", "mixture,")),
        *(f"A\tB\t{label}\n0.25\t0.75\t{{}}\n1\t0\ts2\n" for label in ("sample", "Sample_ID")),
    ],
)
def test_a_truth_table_has_any_first_sample_and_names_first_or_last(template, name, write_text):
    truth = read_truth(write_text(template.format(name)))
    assert (truth.markers, truth.columns, truth.values.tolist()) == ([name, "s2"], ["A", "B"], [[0.25, 0.75], [1, 0]])


def test_bgzf_text_needs_its_eof_block(tmp_path):
    path, (block,) = tmp_path / "table.gz", bgzf.compress_blocks(b"a,b\n")
    for end in (bgzf.EOF_BLOCK, gzip.compress(b"c,d\n")):
        path.write_bytes(block + end)
        with open_lines(path) as lines:
            assert next(lines) == "a,b\n"
    for content in (block, block + bgzf.EOF_BLOCK + block):
        path.write_bytes(content)
        with pytest.raises(InputError, match="end-of-file block is missing"), open_lines(path):
            pass
