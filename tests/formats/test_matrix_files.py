"""Matrices and sheets in files other than plain tables."""

import re
import shutil
import struct
import subprocess

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError
from methcensus.formats.microarray import matrix
from methcensus.formats.microarray.decimal_parser import parse_decimal_rows
from methcensus.formats.microarray.matrix import open_matrix, read_matrix
from methcensus.formats.tables.reader import read_table
from saved_tables import WRITERS, save_table
from support import simulate_betas

SHEET = {"sample": (), "cell_type": ()}


@pytest.fixture
def betas(rng):
    frame = simulate_betas(rng, n_markers=30, n_samples=4)[0].round(6).set_axis(["001", "S#1", "é 2", "x,y"], axis=1)
    frame.iloc[3, 1] = np.nan
    return frame


def assert_same_matrix(actual, frame):
    assert (actual.markers, actual.columns) == (list(frame.index), list(frame.columns))
    np.testing.assert_array_equal(actual.values, frame)


@pytest.mark.parametrize("form", ["as is", "turned", "IDs in a column"])
@pytest.mark.parametrize("file_format", WRITERS)
def test_every_format_in_either_orientation(betas, file_format, form, tmp_path, monkeypatch):
    path = save_table(
        {"as is": betas, "turned": betas.T, "IDs in a column": betas.reset_index()}[form], tmp_path, file_format
    )
    monkeypatch.setattr(matrix, "CHUNK_CELLS", 40)
    assert_same_matrix(read_matrix(path), betas)
    some = read_matrix(path, set(betas.index[2::5]))
    assert_same_matrix(some, betas[2::5])
    assert some.rows_skipped == 24
    with open_matrix(path, threads=2) as reader:
        for start, block in zip(range(0, 30, 7), reader.iter_blocks(7), strict=True):
            assert_same_matrix(block, betas[start : start + 7])


@pytest.mark.parametrize("file_format", WRITERS)
def test_sheets_in_every_format(file_format, tmp_path):
    sheet = pd.DataFrame({"Cell Type": ["B", 'T\t"x"', None], "age": [30, 41.5, np.nan]}, index=["001", "S#1", "c"])
    table = read_table(save_table(sheet, tmp_path, file_format), SHEET, list(SHEET))
    assert table.columns == {"sample": ["001", "S#1", "c"], "cell_type": ["B", 'T\t"x"', ""]}
    np.testing.assert_array_equal(table.parse_floats("age"), sheet["age"])


@pytest.mark.parametrize("file_format", WRITERS)
def test_text_among_numbers_and_truncation_are_reported(betas, file_format, tmp_path):
    betas["001"] = betas["001"].astype(str)
    assert read_matrix(save_table(betas, tmp_path, file_format)).values[0, 0] == float(betas.iloc[0, 0])
    betas.iloc[4, 0] = "failed"
    with pytest.raises(InputError, match=r"(line 6|row 5), column '001': 'failed' is text"):
        read_matrix(path := save_table(betas, tmp_path, file_format))
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match=r"truncated|damaged"):
        read_matrix(path)


def test_the_sheet_of_a_workbook_is_selected_or_reported_as_ambiguous(betas, tmp_path):
    def write_workbook(**more):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes", index=False)
            pd.DataFrame({"sample": ["a"], "age": [3], "cell_type": ["B"]}).to_excel(book, sheet_name="s", index=False)
            for name, frame in {"betas": betas, **more}.items():
                frame.to_excel(book, sheet_name=name, startrow=3, startcol=1)
        return tmp_path / "book.xlsx"

    assert_same_matrix(read_matrix(write_workbook()), betas)
    assert read_table(write_workbook(), SHEET, list(SHEET)).columns["sample"] == ["a"]
    with pytest.raises(InputError, match="several such tables: betas, raw"):
        read_matrix(write_workbook(raw=betas))


R_FILES = """
m <- matrix(c(.25, NA, .125, .5, 1, 0), 3, dimnames = list(sprintf("cg%08d", 1:3), as.character(1:2)))
saveRDS(m, "matrix"); saveRDS(t(m), "turned", compress = "bzip2"); saveRDS(m, "old", version = 2, compress = FALSE)
frame <- data.frame(probe = factor(rownames(m)), pos = 1:3, m, check.names = FALSE)
saveRDS(frame, "factor", compress = "xz"); saveRDS(list(n = 1:9, deep = list(m)), "list")
text <- m; mode(text) <- "character"; saveRDS(text, "character")
wrapped <- .Internal(wrap_meta(m, 0L, 0L)); saveRDS(wrapped, "wrapped")
e <- new.env(); e$self <- e; f <- function(x) x + 1; formula <- y ~ x; save(e, f, formula, m, file = "workspace")
f <- compiler::cmpfun(function(x) { if (x) g(x + 1) else function() 2 }); save(f, m, file = "compiled")
saveRDS(m, "no.usual binary", ascii = TRUE); saveRDS(unname(m), "no.no matrix with column names")
bare <- m; rownames(bare) <- NULL; saveRDS(bare, "no.no row names"); save(m, frame, file = "no.several such tables")
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_that_r_itself_writes(tmp_path):
    subprocess.run(["Rscript", "-"], input=R_FILES.encode(), cwd=tmp_path, check=True)
    expected = pd.DataFrame({"1": [0.25, np.nan, 0.125], "2": [0.5, 1, 0]}, [f"cg0000000{n}" for n in (1, 2, 3)])
    assert len(list(tmp_path.iterdir())) == 13
    for path in tmp_path.iterdir():
        if path.stem == "no":
            with pytest.raises(InputError, match=path.suffix[1:] + r"(\W|\w)+[Ss]ave"):
                read_matrix(path)
        else:
            assert_same_matrix(read_matrix(path), expected)


def format_interleaved(column_names, *rows, preamble=""):
    lines = [
        column_names.replace("|", "\t"),
        *(f"cg0000000{n}\t" + row.replace(" ", "\t") for n, row in enumerate(rows)),
    ]
    return preamble + "\n".join(lines) + "\n"


BETA_THEN_P = ("0.25 0 0.5 0.01", "0.75 0.3 0.5 1e-9")
PREAMBLE = "[Header]\nGSGX Version\t1.9.0\nNormalization\tnone\nSamples\t2\n[Sample Methylation Profile]\n"
WITH_DETECTION = {
    "GEO": format_interleaved("ID_REF|A|Detection Pval|B|Detection Pval", *BETA_THEN_P),
    "through R": format_interleaved("ID_REF|A|Detection.Pval|B|Detection.Pval.1", *BETA_THEN_P),
    "named": format_interleaved("ID_REF|A|A_Detection_PVal|B|B.detection p-value", *BETA_THEN_P),
    "short": format_interleaved("ID_REF|A beta|A pval|B beta|B pval", *BETA_THEN_P),
    "apart": format_interleaved("ID|A|B|B Detection P|A Detection P", "0.25 0.5 0.01 0", "0.75 0.5 0 0.3"),
    "first": format_interleaved("ID|Detection Pval|A|Detection Pval|B", "0 0.25 0 0.5", "0.3 0.75 0 0.5"),
    "signals": format_interleaved(
        "ID_REF|" + "|".join(f"{s} Unmethylated Signal|{s} Methylated Signal|{s} Detection Pval" for s in "AB"),
        "200 100 0 900 1000 0",
        "5 9 0.6 -3 100 0",
    ),
    "GenomeStudio": format_interleaved(
        "TargetID|ProbeID_A|" + "|".join(f"{s}.AVG_Beta|{s}.Signal_A|{s}.Signal_B|{s}.Detection Pval" for s in "AB"),
        "7 0.25 1 1 0 0.5 1 1 0",
        "8 0.75 1 1 0.02 0.5 1 1 0",
        preamble=PREAMBLE,
    ),
}


@pytest.mark.parametrize("form", WITH_DETECTION)
def test_values_that_fail_detection_are_masked_and_counted(form, tmp_path):
    (path := tmp_path / "table.txt").write_text(WITH_DETECTION[form])
    actual = read_matrix(path)
    assert_same_matrix(actual, pd.DataFrame({"A": [0.25, np.nan], "B": [0.5, 0.5]}, ["cg00000000", "cg00000001"]))
    assert "1 values with detection p > 0.01 count as missing: 1 in A." in actual.warnings[-1]
    assert len(actual.warnings) == 1 + (form == "GenomeStudio")


def test_names_that_only_look_like_such_columns_are_kept(tmp_path):
    names = ["Pancreas-Beta", "ctrl methylated", "ctrl unmethylated", "info:p_value", "HeLa.P2", "DTP", "Det P5"]
    (path := tmp_path / "table.txt").write_text(format_interleaved("|".join(["probe", *names]), "0 0 0 0 0 0 0"))
    assert read_matrix(path).columns == names


@pytest.mark.parametrize(("rows", "cause"), [("!series_matrix_table_end\n", "no values"), ("cg00000001\t1\n", "trunc")])
def test_a_series_matrix_with_no_rows_or_no_end(rows, cause, tmp_path):
    (path := tmp_path / "s.txt").write_text(f'!Series_title\t"x"\n!series_matrix_table_begin\n"ID_REF"\t"GSM1"\n{rows}')
    with pytest.raises(InputError, match=cause):
        read_matrix(path)


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"quoting": 1}, {"na_rep": "N/A"}, {"sep": " "}])
def test_the_arrow_parser_gives_the_same_bits_and_the_same_errors(rng, style, tmp_path, monkeypatch):
    betas = simulate_betas(rng, n_markers=200)[0].mask(lambda frame: frame < 0.02).assign(chrom="chr1")
    betas.to_csv(path := tmp_path / "betas.csv", **{"na_rep": "NA"} | style)
    monkeypatch.setattr(matrix, "MIN_ARROW_CELLS", 0)
    with monkeypatch.context() as patch:
        patch.delattr(matrix.TextRows, "_parse_cells")
        actual = read_matrix(path)
    assert_same_matrix(actual, betas.drop(columns="chrom"))
    assert actual.annotations == {"chrom": ["chr1"] * 200}
    path.write_text(re.sub('"?cg00000150"?', '""', path.read_text()))
    with pytest.raises(InputError, match="line 152: the row has no ID"):
        read_matrix(path)


@pytest.mark.parametrize(
    "number_format", ["%.1f", "%.3f", "%.8f", "%.9f", "%.4g", "%.15g", "%.17g", "%.16E", "%.4E", "%d"]
)
def test_the_decimal_kernel_gives_the_bits_of_float(rng, number_format, tmp_path, monkeypatch):
    values = rng.choice([1, -1, 100, 1e-5, np.nan], (200, 7)) * rng.uniform(0.1, 1, (200, 7))
    cells = [[number_format % x if x == x else rng.choice(["NA", "", "NaN"]) for x in row] for row in values]
    rows = (",".join([f'"cg{index:08d}"', *row]) + "\n" for index, row in enumerate(cells))
    (path := tmp_path / "betas.csv").write_text('"",a,b,c,d,e,f,g\n' + "".join(rows))
    monkeypatch.setattr(matrix, "MIN_KERNEL_CELLS", 0)
    monkeypatch.delattr(matrix.TextRows, "_parse_cells")
    actual, expected = read_matrix(path), [[float(cell.replace("NA", "") or "nan") for cell in row] for row in cells]
    assert repr(actual.values.tolist()) == repr(expected) and actual.markers[-1] == "cg00000199"


def test_the_decimal_kernel_rounds_17_digits_correctly(rng):
    values = rng.random((50, 2000)) * 10.0 ** rng.integers(-4, 3, (50, 1))
    _, actual = parse_decimal_rows([f"a,{','.join(map(repr, row))}\n" for row in values.clip(1e-5).tolist()], ",", 2000)
    assert np.array_equal(actual, values.clip(1e-5))


def test_the_decimal_kernel_reads_only_the_requested_rows(tmp_path, monkeypatch):
    (path := tmp_path / "betas.csv").write_text("id,a,b\ncg00000001,0.1,0.2\ncg00000002,0.3,NA\ncg00000003,0.5,0.6\n")
    expected = read_matrix(path, {"cg00000002", "cg00000003"})
    monkeypatch.setattr(matrix, "MIN_KERNEL_CELLS", 0)
    monkeypatch.delattr(matrix.TextRows, "_parse_cells")
    actual = read_matrix(path, {"cg00000002", "cg00000003"})
    assert (actual.markers, actual.rows_skipped) == (expected.markers, 1)
    np.testing.assert_array_equal(actual.values, expected.values)


@pytest.mark.parametrize(
    "row", ["0.1234567890123456789,1", "1e5,1", "1e,1", "1", "1,2,3", "1 ,2", ".5,1", "-,1", "nat,1", "9" * 25 + ",1"]
)
def test_the_decimal_kernel_leaves_other_rows_to_the_other_parsers(row):
    assert parse_decimal_rows(["a,1,2\n"], ",", 2) and not parse_decimal_rows(["a,1,2\n", f"b,{row}\n"], ",", 2)


def test_a_line_break_in_a_quoted_cell_does_not_start_a_row(tmp_path):
    rows = [f'{number:03},B,"said ""low"",\nrerun,T"\n{number}b,T,5" tube\n' for number in range(200)]
    (path := tmp_path / "sheet.csv").write_text("sample,cell_type,notes\n" + "".join(rows))
    table = read_table(path, SHEET, list(SHEET))
    assert table.other_columns["notes"] == ['said "low", rerun,T', '5" tube'] * 200
    assert table.lines[:3] == [2, 4, 5]


def test_an_r_sequence_with_an_infinite_step_is_refused(tmp_path):
    def encode_pair(name):
        return struct.pack(">4i", 2, 1, 0x40009, len(name)) + name

    about = encode_pair(b"compact_intseq") + encode_pair(b"base") + struct.pack(">5i", 2, 13, 1, 13, 254)
    start = b"X\n" + struct.pack(">4i", 3, 0x40201, 0x30500, 5) + b"UTF-8" + struct.pack(">i", 238) + about
    for step, cause in ((1, "matrix"), (np.inf, "damaged")):
        (tmp_path / "x.rds").write_bytes(start + struct.pack(">2i3di", 14, 3, 6, 0, step, 254))
        with pytest.raises(InputError, match=cause):
            read_matrix(tmp_path / "x.rds")
