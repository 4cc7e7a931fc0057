"""Workbooks, R objects and JSON: unusual content and the stated limits."""

import resource
import struct
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest

from methcensus import InputError
from methcensus.formats.io.qc import MAX_QC_BYTES, read_records
from methcensus.formats.io.read_warnings import collect_read_warnings
from methcensus.formats.microarray.matrix import read_matrix
from methcensus.formats.results.trained import MAX_MODEL_BYTES, read_parameters
from methcensus.formats.tables import workbook
from saved_tables import assert_matrix_equals, save_table
from support import DEMO, ROOT, read_table, simulate_betas

PROBES = [f"cg{number:08}" for number in range(6)]
LEVELS = np.linspace(0.1, 0.6, 6)


@pytest.fixture
def betas(rng):
    return simulate_betas(rng, n_markers=30, n_samples=3)[0].round(3)


def save_workbook(frame, path, **extra_cells):
    frame.to_excel(path)
    book = openpyxl.load_workbook(path)
    for reference, value in extra_cells.items():
        book.active[reference] = value
    book.save(path)
    return path


def run_with_memory_limit(*arguments):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    command = [sys.executable, ROOT / "bin/regress-deconv", "--reference", DEMO / "reference.tsv", "--threads", "1"]
    return subprocess.run([*command, *arguments], preexec_fn=limit_memory, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("cells", [{"ZZ100000": " "}, {"XFD1048576": "x", "A5000": 1}, {"ZZ2": "note"}])
def test_stray_cells_are_ignored_with_a_warning(cells, betas, tmp_path):
    with collect_read_warnings() as warnings:
        assert_matrix_equals(save_workbook(betas, tmp_path / "b.xlsx", **cells), betas)
    assert len(warnings) == 1 and all(reference in warnings[0] for reference in cells)


def test_a_stray_cell_fits_in_2_gb(tmp_path):
    path = save_workbook(read_table(DEMO / "reference.tsv"), tmp_path / "b.xlsx", ZZ100000=" ")
    process = run_with_memory_limit(path, "--prefix", tmp_path / "out")
    assert process.returncode == 0 and "ZZ100000" in process.stderr


def test_a_distant_block_of_cells_exceeds_the_workbook_limit(betas, tmp_path):
    cells = dict.fromkeys(["ZY100000", "ZZ100000", "ZY100001", "ZZ100001"], 1)
    with pytest.raises(InputError, match="30,000,000 cells"):
        read_matrix(save_workbook(betas, tmp_path / "b.xlsx", **cells))


def test_an_opendocument_sheet_over_the_limit_is_refused_in_2_gb(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    rows = (
        f'<table:table-row>{cell}</table:table-row><table:table-row table:number-rows-repeated="99999">'
        '<table:table-cell/></table:table-row><table:table-row><table:table-cell table:number-columns-repeated="701"/>'
        f"{cell}</table:table-row>"
    )
    with zipfile.ZipFile(path := tmp_path / "b.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<office:spreadsheet><table:table table:name="a">{rows}</table:table>')
    process = run_with_memory_limit(path, "--prefix", tmp_path / "out")
    assert process.returncode == 1 and "too large a workbook" in process.stderr


def test_a_child_process_reads_a_workbook_alike(betas, tmp_path, monkeypatch):
    betas.columns = ['a "b"', "c\td", "1.0"]
    monkeypatch.setattr(workbook, "MAX_IN_PROCESS_BYTES", 0)
    assert_matrix_equals(save_table(betas, tmp_path, "xlsx"), betas)


def test_the_inflated_size_of_a_workbook_is_limited(betas, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_INFLATED_BYTES", 1000)
    with pytest.raises(InputError, match="too large a workbook"):
        read_matrix(save_table(betas, tmp_path, "xlsx"))


def pack_integers(*values):
    return struct.pack(f">{len(values)}i", *values)


def encode_string(text):
    return pack_integers(9, len(text)) + text.encode()


def encode_pairs(pairs):
    tagged = (pack_integers(2 | 1 << 10, 1) + encode_string(name) + value for name, value in pairs.items())
    return b"".join(tagged) + pack_integers(254)


def encode_r(values=None, **attributes):
    """A vector, a list of encoded objects, or with no values an S4 object. `row_names` stands for row.names."""
    if values is None:
        sexp_type, body = 25, b""
    else:
        sexp_type, encode = {
            str: (16, encode_string),
            bytes: (19, bytes),
            int: (13, pack_integers),
            float: (14, struct.Struct(">d").pack),
        }[type(values[0])]
        body = pack_integers(len(values)) + b"".join(map(encode, values))
    pairs = {name.strip("_").replace("_", "."): value for name, value in attributes.items()}
    return pack_integers(sexp_type | bool(pairs) << 9) + body + (encode_pairs(pairs) if pairs else b"")


def encode_frame(row_names, **columns):
    return encode_r(list(columns.values()), names=encode_r(list(columns)), row_names=encode_r(row_names))


def encode_matrix(column_names):
    dimnames = encode_r([encode_r(PROBES), column_names])
    return encode_r(LEVELS.tolist() * 2, dim=encode_r([6, 2]), dimnames=dimnames)


def save_r(directory, content, magic=b""):
    (path := directory / "x.rds").write_bytes(magic + b"X\n" + pack_integers(2, 0, 0) + content)
    return path


def test_rle_columns_are_expanded(tmp_path):
    def encode_rle(values, lengths):
        return encode_r(values=None, values_=encode_r(values), lengths=encode_r(lengths), class_=encode_r(["Rle"]))

    columns = encode_r([encode_rle([0.25, 0.5], [2, 4]), encode_rle(["chr1"], [6])], names=encode_r(["s1", "chr"]))
    matrix = read_matrix(save_r(tmp_path, encode_r(rownames=encode_r(PROBES), nrows=encode_r([6]), listData=columns)))
    assert matrix.columns == ["s1"] and matrix.values[:, 0].tolist() == [0.25] * 2 + [0.5] * 4


@pytest.mark.parametrize(
    "column", [encode_r([1, 2, 3, 4, 5, 6], dim=encode_r([3, 2])), encode_r([encode_r([1, 2, 3])] * 9), encode_r()]
)
def test_an_unrelated_frame_with_a_nested_column_is_harmless(column, tmp_path):
    other = encode_frame([-(1 << 31), -3], id=encode_r([1, 2, 3]), nested=column)
    objects = encode_pairs({"betas": encode_matrix(encode_r(["a", "b"])), "other": other})
    assert read_matrix(save_r(tmp_path, objects, b"RDX2\n")).columns == ["a", "b"]


def test_a_matrix_column_is_split_and_a_list_column_is_no_sample(tmp_path):
    frame = encode_frame(PROBES, m=encode_matrix(encode_r(["a", "b"])), notes=encode_r([encode_r([1])] * 6))
    matrix = read_matrix(save_r(tmp_path, frame))
    assert matrix.columns == ["m.a", "m.b"] and matrix.values[:, 1].tolist() == LEVELS.tolist()


@pytest.mark.parametrize("numbers", [[1, -(1 << 31)], [1.0, float("nan")]])
def test_a_column_name_converted_from_na_is_refused(numbers, tmp_path):
    description = pack_integers(2, 1) + encode_string("deferred_string") + pack_integers(254)
    names = pack_integers(238) + description + pack_integers(2) + encode_r(numbers) + pack_integers(254, 254)
    with pytest.raises(InputError, match="column 3 has no name"):
        read_matrix(save_r(tmp_path, encode_matrix(names)))


@pytest.mark.parametrize(
    ("header", "limit"),
    [((19, 4_000_000), "3,000,000 objects"), ((16, 1 << 26), "50,000,000 strings"), ((14, -1, 1, 0), "0 numbers")],
)
def test_r_limits_apply_before_a_vector_is_read(header, limit, tmp_path):
    with pytest.raises(InputError, match=limit):
        read_matrix(save_r(tmp_path, pack_integers(*header)))


@pytest.mark.parametrize(("read", "limit"), [(read_records, MAX_QC_BYTES), (read_parameters, MAX_MODEL_BYTES)])
def test_json_size_is_limited(read, limit, tmp_path):
    (path := tmp_path / "x.json").write_bytes(b"{}".rjust(limit + 1))
    with pytest.raises(InputError, match="MB, the limit"):
        read(path)


def test_a_warning_from_a_worker_thread_is_reported(run, tmp_path):
    path = save_workbook(read_table(DEMO / "reference.tsv"), tmp_path / "b.xlsx", ZZ100000=" ")
    assert "ZZ100000" in run("regress-deconv", path, "--reference", DEMO / "reference.tsv", "--threads", "2")
