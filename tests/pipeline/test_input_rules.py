"""The pipeline's Groovy and the Python package agree on data types, sheet columns, references and the cache."""

import json
from pathlib import Path

import pandas as pd
import pysam
import pytest

from count_formats import BY_CYTOSINE, BY_SITE
from methcensus import InputError
from methcensus.core.catalogue import CATALOGUE
from methcensus.formats.detection import MATRIX, detect_data_type
from methcensus.formats.dialect_detection import detect_dialect
from methcensus.formats.io.download import get_cache_directory
from methcensus.formats.microarray.idat_samples import find_idat_samples
from methcensus.formats.names import FRAGMENT_FORMATS, SEQUENCING_FORMATS, SHEET_COLUMNS
from methcensus.formats.results.reference import read_reference
from methcensus.formats.tables.sample_sheet import read_file_sheet, read_purified_sheet
from pipeline.launcher import Launcher
from saved_tables import WRITERS
from support import DEMO, ROOT, SHARED, get_real_data

POSITIONS = (100, 110, 120)
COUNTS = {
    name: header + "".join(format_row(position, "+", 4, 3) + "\n" for position in POSITIONS)
    for name, (header, format_row) in BY_CYTOSINE.items()
} | {name: "".join(format_row(p, 3, 7) + "\n" for p in POSITIONS) for name, format_row in BY_SITE.items()}
COUNTS |= {
    "counts": "##format=methcensus-counts\n#chrom start end methylated total\nchr1 100 102 3 7\n",
    "tallies": "##format=methcensus-tallies\n",
    "levels": "chr1 100 101 0.5\n",
    "levels-merged": "chr1 100 102 0.5\n",
    "wide": "chrom,start,end,a_meth,a_depth\nchr1,100,102,3,7\n",
    "named-by-probe": "chr1 100 101 cg00000029 7 + 100 101 0,0,0 7 43\n",
}
FRAGMENTS = {
    "fragments": "##format=methcensus-fragments\n",
    "pat": "chr1 100 CC.T 2\n",
    "epiread": "chr1 100 111 read 1 + 100,110 CT\n",
    "epibed": "chr1 100 111 read 1 + Mx9U .\n",
}
MATRICES = {
    "transposed": "sample,cg00000029,cg00000108\na,0.1,0.2\n",
    "commented-header": "#probe a b c\ncg00000029 0.1 0.2 0.3\n",
    "epic-v2": "probe;a\nCG00000029_TC21;0,5\n",
    "series": '!Series_title "study"\n"ID_REF" "GSM1"\n"cg00000029" 0.5\n',
    "annotated": "chr start end probe a\nchr1 100 102 cg00000029 0.5\n",
}
# Each file is named without its format's suffix, so that its type must be detected by content.
EXPECTED_TYPES = (
    dict.fromkeys(COUNTS, "counts")
    | dict.fromkeys(FRAGMENTS, "fragments")
    | dict.fromkeys([*MATRICES, *WRITERS], "array")
)
CONTENT_COPIES = {  # name: the demo's file, and its type
    "bam": ("plasma_1.bam", "reads"),
    "cram": ("plasma_2.cram", "reads"),
    "tagged-bam": ("nanopore/nanopore_1.bam", "long_reads"),
    "gzip-counts": ("plasma_3.cov.gz", "counts"),
    "molecules": ("optical/B.molecules.tsv.gz", "optical"),
    "map": ("optical/map_1.xmap.gz", "optical"),
}
SUFFIX_TYPES = {"x.beta": "counts", "x.lbeta": "counts", "x.COV.zst": "counts", "x.pat.gz": "fragments"}
SUFFIX_TYPES |= {"x.xlsb": "array", "x.sam": "reads"}
REFERENCES = {
    "probes.tsv": "probe A B\ncg00000029 0.1 0.9\ncg00000108 0.8 0.2\n",
    "bed.tsv": "#chrom start end A B\nchr1 100 200 0.1 0.9\nchr1 300 400 0.8 0.2\n",
    "aliases.tsv": "Chromosome Start End A B\nchr1 100 200 0.1 0.9\nchr1 300 400 0.8 0.2\n",
}
PURIFIED_ROWS = f"a,{DEMO}/sorted/B_1.cov.gz,B\nb,{DEMO}/sorted/NK_1.cov.gz,NK\nc,{DEMO}/plasma_3.cov.gz,NA\n"
PURIFIED_HEADERS = [
    *(f"{alias},file,cell_type" for alias in SHEET_COLUMNS["sample"]),
    *(f"sample,{alias},Cell Type" for alias in SHEET_COLUMNS["file"]),
    "sample,file,type",
]
SHEETS = {f"header-{index}": f"{header}\n{PURIFIED_ROWS}" for index, header in enumerate(PURIFIED_HEADERS)} | {
    "precedence": f"id|Sample name|path|file\n1|a|absent|{DEMO}/plasma_3.cov.gz\n",
    "data-types": f"sample,file,type\na,{DEMO}/nanopore/B.cram,Long reads\nb,{DEMO}/plasma_3.cov.gz,counts\n",
    "both": f"sample,file,type,cell_type\na,{DEMO}/plasma_1.bam,long_reads,B\nb,{DEMO}/plasma_3.cov.gz,,NK\n",
    "mixed": f"sample,file,type\na,{DEMO}/plasma_1.bam,reads\nb,{DEMO}/plasma_3.cov.gz,NK\n",
    "group": f"sample,file,group\na,{DEMO}/plasma_1.bam,case\nb,{DEMO}/plasma_3.cov.gz,control\n",
    "controls": f"sample,file,Is control\na,{DEMO}/plasma_1.bam,YES\nb,{DEMO}/tumour.bam,0\nc,{DEMO}/betas.csv,\n",
    "invalid-controls": f"sample,file,control,cell_type\na,{DEMO}/plasma_1.bam,healthy,\nb,{DEMO}/tumour.bam,1,B\n"
    f"c,{DEMO}/betas.csv,true,\nd,{DEMO}/betas.csv,,\n",
    "idats": "sample,file\nslide,a_Red.idat.gz\nb,b_grn.IDAT\nc,c_Grn.idat\n",
    "both-colours": "sample,file\na,a_Red.idat.gz\nb,a_Grn.idat\n",
}
ENVIRONMENTS = [
    {"HOME": "/home/user", "XDG_CACHE_HOME": user_cache, "METHCENSUS_CACHE": cache}
    for user_cache, cache in [("", ""), ("/user_cache", ""), ("/user_cache", "/cache")]
]
IDAT_NAMES = ("a_Grn.idat", "a_Grn.idat.gz", "a_Red.idat.gz", "b_grn.IDAT", "b_red.IDAT", "c_Grn.idat")


def write_data_files(directory):
    for name, text in (COUNTS | FRAGMENTS | MATRICES).items():
        (directory / name).write_text(text if name == "bismark-context" else text.replace(" ", "\t"))
    for name, write_frame in WRITERS.items():
        frame = pd.DataFrame({"a": [0.1, 0.2]}, ["cg00000029", "cg00000108"])
        write_frame(frame, path := directory / f"table.{name}")
        path.rename(directory / get_file_name(name))
    for name, (demo_name, _) in CONTENT_COPIES.items():
        (DEMO / demo_name).copy(directory / name)
    for suffix in ("_q.cmap.gz", "_r.cmap.gz", "_key.txt"):
        (DEMO / f"optical/map_1{suffix}").copy(directory / f"map{suffix}")
    (directory / "sam").write_text(pysam.view("--with-header", str(DEMO / "plasma_1.bam")))
    for name in (*SUFFIX_TYPES, *IDAT_NAMES):
        (directory / name).touch()


def get_file_name(name):
    """The .rda file is compressed with xz, which the pipeline cannot decompress, so it keeps its suffix."""
    return "table.rda" if name == "rda" else name


def list_real_files():
    paths = [*get_real_data("reads/counts").iterdir(), *get_real_data("reads/uxm").glob("*.pat.gz")]
    paths += [*get_real_data("arrays/bulk").glob("*.tsv.gz"), get_real_data("arrays/salas2018_mix/mixtures.tsv.gz")]
    return sorted(paths)


def detect_type_in_python(path):
    if detect_data_type(path, None, ()) == MATRIX:
        return "array"
    dialect = detect_dialect(path)
    return "fragments" if dialect and dialect.format in FRAGMENT_FORMATS else "counts"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_data_files(directory)
    file_names = [*map(get_file_name, EXPECTED_TYPES), *CONTENT_COPIES, *SUFFIX_TYPES, "sam"]
    # One sheet for each file, since an undetected type would be taken from the other rows.
    sheets = {f"file-{name}": f"sample,file\na,{name}\n" for name in file_names} | SHEETS
    # Without other rows an undetected type is `array`, so matrices get a row that makes it `counts`.
    for name in map(get_file_name, [*MATRICES, *WRITERS, "x.xlsb"]):
        sheets[f"file-{name}"] += f"b,{DEMO}/plasma_3.cov.gz\n"
    for index, path in enumerate(list_real_files() if SHARED.is_dir() else ()):
        (directory / f"real-{index}").symlink_to(path)
        sheets[f"real-{index}"] = f"sample,file\na,real-{index}\nb,{DEMO}/plasma_1.bam\n"
    (directory / "sheets").mkdir()
    for name, text in sheets.items():
        (directory / f"sheets/{name}.csv").write_text(text)
    (directory / "references").mkdir()
    for name, text in REFERENCES.items():
        (directory / "references" / name).write_text(text.replace(" ", "\t"))
    return directory


@pytest.fixture(scope="module")
def parsed(input_directory):
    return Launcher(input_directory).parse_inputs(environments=ENVIRONMENTS)


def test_every_sequencing_format_has_a_test_file():
    assert set(SEQUENCING_FORMATS) <= {*COUNTS, *FRAGMENTS, *(name.removeprefix("x.") for name in SUFFIX_TYPES)}


@pytest.mark.parametrize(("name", "expected"), EXPECTED_TYPES.items())
def test_both_detect_the_same_data_type(parsed, input_directory, name, expected):
    assert detect_type_in_python(input_directory / get_file_name(name)) == expected
    assert parsed["sheets"][f"file-{get_file_name(name)}"][0]["type"] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [*((name, data_type) for name, (_, data_type) in CONTENT_COPIES.items()), ("sam", "reads"), *SUFFIX_TYPES.items()],
)
def test_the_pipeline_detects_binary_files_molecules_and_suffixes(parsed, name, expected):
    assert parsed["sheets"][f"file-{name}"][0]["type"] == expected


@pytest.mark.parametrize("name", ["bam", "cram", "sam"])
def test_read_call_accepts_what_the_pipeline_routes_to_it(run, input_directory, name):
    run("read-call", input_directory / name, "--fasta", DEMO / "genome.fa", "--prefix", "calls")


def test_both_find_the_same_bionano_files(parsed, input_directory, run):
    staged_names = parsed["sheets"]["file-map"][0]["files"]
    assert staged_names == ["map", "map_q.cmap.gz", "map_r.cmap.gz", "map_key.txt"]
    for name in staged_names:
        (input_directory / name).copy(name)
    run("ep-pairs", "place", "map", "--prefix", "molecules")


def test_both_find_the_same_idat_files(parsed, input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)
    samples, _ = find_idat_samples([(Path("sheets/idats.csv"), None)])
    expected = [[path.name for path in sample.paths] for sample in samples]
    assert [row["files"] for row in parsed["sheets"]["idats"]] == expected and list(map(len, expected)) == [2, 2, 1]
    assert "line 2 has the same file" in parsed["sheets"]["both-colours"]


def test_both_detect_the_same_data_type_in_real_files(parsed):
    paths = list_real_files()
    actual = {path.name: parsed["sheets"][f"real-{index}"][0]["type"] for index, path in enumerate(paths)}
    assert actual == {path.name: detect_type_in_python(path) for path in paths}


@pytest.mark.parametrize("name", [*(name for name in SHEETS if name.startswith("header-")), "both"])
def test_both_read_the_same_purified_samples(parsed, input_directory, name):
    sheet = read_purified_sheet(input_directory / f"sheets/{name}.csv", with_files=True)
    expected = list(zip(sheet.samples, sheet.cell_types, [path.name for path in sheet.files], strict=True))
    rows = parsed["sheets"][name]
    assert [(row["sample"], row["cell_type"], row["files"][0]) for row in rows if row["cell_type"]] == expected


@pytest.mark.parametrize("name", ["precedence", "data-types", "group"])
def test_both_read_the_same_mixtures(parsed, input_directory, name):
    expected = [(sample, "", path.name) for path, sample in read_file_sheet(input_directory / f"sheets/{name}.csv")[0]]
    assert [(row["sample"], row["cell_type"], row["files"][0]) for row in parsed["sheets"][name]] == expected


def test_both_read_the_same_controls(parsed, input_directory):
    _, controls = read_file_sheet(input_directory / "sheets/controls.csv")
    actual = [row["sample"] for row in parsed["sheets"]["controls"] if row.get("control")]
    assert actual == [name for _, name in controls] == ["a"]
    for message in ("2: 'healthy' in the column control", "3: a control cannot have", "4: line 5 has the same matrix"):
        assert f"line {message}" in parsed["sheets"]["invalid-controls"]


def test_the_pipeline_reads_data_types_from_the_type_column(parsed):
    for name in ("data-types", "both"):
        assert [row["type"] for row in parsed["sheets"][name]] == ["long_reads", "counts"]
    assert "line 3: the type must be one of array," in parsed["sheets"]["mixed"]


@pytest.mark.parametrize("name", ["data-types", "mixed"])
def test_the_commands_do_not_read_data_types_as_cell_types(input_directory, name):
    with pytest.raises(InputError, match="data type"):
        read_purified_sheet(input_directory / f"sheets/{name}.csv", with_files=True)


@pytest.mark.parametrize("name", REFERENCES)
def test_both_find_coordinates_in_the_same_references(parsed, input_directory, name):
    reference = read_reference(input_directory / "references" / name)
    assert parsed["has_coordinates"][name] == (reference.regions is not None) == (name != "probes.tsv")


def test_the_published_references_with_fragment_classes_are_the_uxm_atlases():
    expected = [entry.name for entry in CATALOGUE if entry.repository.name == "nloyfer/UXM_deconv"]
    rules = json.loads((ROOT / "assets/input_rules.json").read_text())
    assert rules["references"]["with_fragment_classes"] == expected


@pytest.mark.parametrize("index", range(len(ENVIRONMENTS)))
def test_both_use_the_same_cache_directory(parsed, monkeypatch, index):
    for name, value in ENVIRONMENTS[index].items():
        monkeypatch.setenv(name, value)
    assert parsed["caches"][index] == str(get_cache_directory())
