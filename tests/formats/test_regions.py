import pytest

from methcensus import InputError
from methcensus.formats.genome.regions import make_coordinate_columns, read_regions
from methcensus.formats.tables.reader import read_table

FORMS = {
    "bed": "chr1\t1000\t1200\ta\nchr2\t50\t90\tb\n",
    "bed6 with a track line": 'track name="x y"\nchr1\t1000\t1200\ta\t0\t+\nchr2\t50\t90\tb\t0\t-\n',
    "spaces and a comment": "# panel\nchr1 1000 1200 a\nchr2  50  90  b\n",
    "spreadsheet": "Panel;;;\r\nName;Chromosome;START;End\r\na;chr1;1.000;1.200\r\n;;;\r\nb;chr2;50;90\r\n",
    "R": '"chr","start","end","amplicon"\n"chr1",1e+03,1200,"a"\n"chr2",50,90,"b"\n',
    "atlas": "chr\tstart\tend\tstartCpG\tendCpG\tname\tT\nchr1\t1001\t1200\t5\t9\ta\t1\nchr2\t51\t90\t20\t22\tb\t0\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_regions(form, tmp_path):
    (path := tmp_path / "regions").write_text(FORMS[form])
    regions = read_regions(path)
    assert make_coordinate_columns(regions) == {"chrom": ["chr1", "chr2"], "start": [1000, 50], "end": [1200, 90]}
    assert regions.names == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("chr1\t1\t5\nchr1\t9\t3\n", "line 2: the region ends before"),
        ("chr1\t1\t5\nchr1\tx\t3\n", "line 2: 'x' in column 'start'"),
        ("chr1\t1\t5\nchr1\t7\n", "line 2: the 'end' cell is empty"),
        ("probe\tB\ncg00000001\t0.5\n", "needs a header with the columns chrom"),
    ],
)
def test_errors_name_their_cause(content, cause, tmp_path):
    (path := tmp_path / "regions").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_regions(path)


@pytest.mark.parametrize(
    "row", ["b\t7", "'=b \t7", "b\t1,000", '"b"\t7', "\t", "b\t7\t", "b\t7\t8", "b\t-1", "b\tx", "b"]
)
def test_declaring_integer_columns_changes_no_result_and_no_error(row, tmp_path):
    (path := tmp_path / "table.tsv").write_text("name\tcount\n" + "a\t1\n" * 400 + f"{row}\nc\t2\n")

    def read_columns(**options):
        try:
            table = read_table(path, {"name": (), "count": ()}, ["name", "count"], **options)
            return table.get_cells("name"), table.parse_integers("count", 0, 9999).tolist(), table.lines
        except InputError as error:
            return str(error)

    assert read_columns(integer_columns=["count"]) == read_columns()
