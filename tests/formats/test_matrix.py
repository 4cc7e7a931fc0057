import contextlib
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methcensus import InputError
from methcensus.formats.io import text
from methcensus.formats.microarray.matrix import read_matrix

CLEAN = "probe,S#1,002\ncg00000001,0.25,0.5\ncg00000002,NA,1\ncg00000003,0.125,0\n"
VALUES = [[0.25, 0.5], [np.nan, 1], [0.125, 0]]
KEYS = {"cg00000001", "cg00000002", "cg00000003"}


def map_lines(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": map_lines(lambda line: ",".join(f'"{c.replace(".", ",")}"' for c in line.split(","))),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Betas, batch 2\n\n" + CLEAN,
    "padded title": "Betas,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": map_lines(lambda line: "," + line),
    "write.table": CLEAN.replace("probe,", ""),
    "write.csv": CLEAN.replace("probe", '""'),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "IDs last": map_lines(lambda line: ",".join([*line.split(",")[1:], line.split(",")[0]])),
    "positions": "".join(f"{line},{n or 'POS'}\n" for n, line in enumerate(CLEAN.splitlines())),
    "comments": "# made by a script\n" + CLEAN.replace("\ncg00000002", "\n# checked\ncg00000002"),
    "series matrix": '!Series_title,"x"\n!series_matrix_table_begin\n' + CLEAN + "!series_matrix_table_end",
    "preamble": "Project,X\nSamples,2\n" + "[Data],,\n" + CLEAN,
    "numbered under Index": "".join(f"{n or 'Index'},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "line break in a heading": CLEAN.replace("probe", '"probe\nID"'),
    "percent signs": CLEAN.replace("0.25", "25%"),
    "spelt-out missing": CLEAN.replace("NA", "#N/A"),
    "transposed": "sample,cg00000001,cg00000002,cg00000003\nS#1,0.25,,0.125\n002,0.5,1,0\n",
}


@pytest.mark.parametrize("requested_keys", [None, KEYS])
@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them(form, requested_keys, tmp_path):
    (path := tmp_path / "betas.txt").write_bytes(AS_SAVED[form].encode())
    matrix = read_matrix(path, requested_keys)
    assert (matrix.markers, matrix.columns) == (sorted(KEYS), ["S#1", "002"])
    np.testing.assert_array_equal(matrix.values, VALUES)


@pytest.mark.parametrize(
    "content",
    ["Title\nprobe,7\nm1,1\nm2,0\n", "gene,7\nm1,1\nm2,0\n", "7\nm1,1\nm2,0\n", "Title\nprobe\t7\nm1\t1\nm2\t0\n"],
)
def test_one_numbered_sample_with_other_ids(content, tmp_path):
    (path := tmp_path / "betas.txt").write_text(content)
    matrix = read_matrix(path)
    assert (matrix.markers, matrix.columns, matrix.values.tolist()) == (["m1", "m2"], ["7"], [[1], [0]])


INVALID_CASES = {
    "is empty": b"\n\n",
    "has no header": CLEAN.partition("\n")[2].encode(),
    "line 2, column '002': 'oops' is text": CLEAN.replace("0.5", "oops").encode(),
    "'1_0' is text": CLEAN.replace("0.5", "1_0").encode(),
    "truncated: it ends in the middle of line 4": CLEAN[:-5].encode(),
    "truncated: its compressed data": gzip.compress(CLEAN.encode())[:-12],
    "damaged": gzip.compress(CLEAN.encode())[:-8] + bytes(8),
    "line 3: 2 cells under a header of 3": CLEAN.replace("NA,", "").encode(),
    "Decimal commas need quotes": CLEAN.replace(".", ",").encode(),
    "more than one column named 002": CLEAN.replace("S#1", "002").encode(),
    "has no name": CLEAN.replace("S#1", "").encode(),
    "no column of IDs": b"a,b\n0.25,0.5\n0.75,0.1\n",
    "line 3: a quotation mark is never closed": CLEAN.replace("NA", '"NA').encode(),
    "Windows encoding": CLEAN.replace("S#1", "Sé").encode("cp1252"),
    "not UTF-8": CLEAN.encode("utf-16"),
    "does not look like a table": b"Dear colleague\nplease find attached\n",
}


@pytest.mark.parametrize("cause", INVALID_CASES)
def test_errors_name_their_cause(cause, tmp_path):
    (path := tmp_path / "betas").write_bytes(INVALID_CASES[cause])
    with pytest.raises(InputError, match=cause):
        read_matrix(path, KEYS)


def test_unrequested_rows_are_counted_unparsed_and_truncation_among_them_is_detected(tmp_path):
    (path := tmp_path / "betas.csv").write_text(CLEAN + "cg00000009,text,text\n" * 1000)
    assert read_matrix(path, KEYS).rows_skipped == 1000
    path.write_text(CLEAN + "cg00000009,0.1,0.1\n" * 1000 + "cg00000010,0.")
    with pytest.raises(InputError, match="truncated"):
        read_matrix(path, KEYS)


def test_an_overlong_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_LENGTH", 100)
    (path := tmp_path / "betas.csv").write_text("1," * 100)
    with pytest.raises(InputError, match="line of over 100 characters"):
        read_matrix(path)


TOKENS = ["cg00000001", "cg00000002_TC21", "probe", "0.5", "1", "NA", "x", "#", "!", "%", "é", "\0", *',;\t "\n\n\r']


@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 20), st.sampled_from(TOKENS)), max_size=8),
    st.sampled_from(list(AS_SAVED.values())),
    st.sampled_from([None, KEYS]),
)
def test_fuzzed_text_is_read_or_refused(tmp_path_factory, edits, content, requested_keys):
    for index, length, chunk in edits:
        content = content[:index] + chunk + content[index + length :]
    (path := tmp_path_factory.getbasetemp() / "fuzzed").write_bytes(content.encode())
    with contextlib.suppress(InputError):
        matrix = read_matrix(path, requested_keys)
        assert matrix.values.shape == (len(matrix.markers), len(matrix.columns))
