import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import deconvolve
from support import compute_max_difference, read_table, simulate_betas

COMMAND = ("regress-deconv", "betas.csv", "--reference", "reference.tsv", "--prefix", "out")


@pytest.fixture
def tables(rng, tmp_path):
    betas, reference, _ = simulate_betas(rng)
    betas.to_csv(tmp_path / "betas.csv")
    reference.to_csv(tmp_path / "reference.tsv", sep="\t")
    return betas, reference


def test_outputs_equal_the_library_and_count_unused_rows(run, tables):
    betas, reference = tables
    betas["empty"] = np.nan
    pd.concat([betas.iloc[5:], betas.iloc[:7].rename(lambda probe: probe + "9")]).to_csv("betas.csv")
    assert "sample empty (failed): only 0 of 120 markers" in run(*COMMAND)
    fractions = read_table("out.fractions.tsv")
    assert compute_max_difference(fractions.iloc[:5], deconvolve(betas.iloc[5:, :5], reference).fractions) < 1e-9
    assert fractions.loc["empty"].isna().all()
    estimates = pd.read_csv("out.estimates.tsv", sep="\t")
    assert list(estimates) == [
        "sample",
        "method",
        "cell_type",
        "fraction",
        "low",
        "high",
        "detection_limit",
        "detected",
    ]
    np.testing.assert_array_equal(estimates.fraction, fractions.to_numpy().ravel())
    assert list(read_table("out.samples.tsv").markers_used) == [115] * 5 + [0]
    qc = json.loads(Path("out.qc.json").read_text())
    assert (qc["inputs"][0]["rows_not_markers"], qc["inputs"][0]["markers_absent"]) == (7, 5)
    assert list(qc["samples"]["failed"]) == ["empty"]


def test_several_files_with_different_probes(run, tables):
    betas, reference = tables
    betas.iloc[10:, :2].to_csv("a.csv")
    betas.iloc[:-10, 2:].to_csv("b.tsv.gz", sep="\t")
    run("regress-deconv", "a.csv", "b.tsv.gz", *COMMAND[2:])
    expected = pd.concat(deconvolve(part, reference).fractions for part in (betas.iloc[10:, :2], betas.iloc[:-10, 2:]))
    assert compute_max_difference(read_table("out.fractions.tsv"), expected) < 1e-9


def test_outputs_are_identical_at_any_thread_count(run, rng):
    betas, reference, _ = simulate_betas(rng, 600, 4, 700)
    betas.to_csv("betas.csv.gz", float_format="%.4f", compression={"method": "gzip", "compresslevel": 1})
    reference.to_csv("reference.tsv", sep="\t")
    for threads in (1, 3):
        run("regress-deconv", "betas.csv.gz", *COMMAND[2:4], "--prefix", f"t{threads}/out", "--threads", threads)
    one, three = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("t1", "t3"))
    assert len(one) == 5 and one == three


def test_sample_names_are_preserved_as_text(run, tables):
    tables[0].set_axis(["=1+1", "007", 'a "b"', "é,x", "S#1"], axis=1).to_csv("betas.csv")
    run(*COMMAND)
    assert list(read_table("out.fractions.tsv").index) == ["'=1+1", "007", 'a "b"', "é,x", "S#1"]


def test_too_little_overlap(assert_command_fails, tables):
    tables[0].iloc[:3].to_csv("betas.csv")
    assert "only 3 of the 120 markers in reference.tsv are in betas.csv" in assert_command_fails(*COMMAND)


def test_collinear_cell_types(assert_command_fails, tables):
    tables[1].assign(copy=tables[1].type2).to_csv("reference.tsv", sep="\t")
    assert "type2 and copy are collinear" in assert_command_fails(*COMMAND)


def test_text_in_a_number_column(assert_command_fails, tables):
    tables[0].assign(s1=[0.5, "failed", *tables[0].s1[2:]]).to_csv("betas.csv")
    assert "line 3, column 's1': 'failed' is text" in assert_command_fails(*COMMAND)


def test_a_column_of_annotation_is_ignored_with_a_warning(run, tables):
    tables[0].assign(gene="TP53").to_csv("betas.csv")
    assert "ignored the columns gene" in run(*COMMAND)
    assert list(read_table("out.fractions.tsv").index) == list(tables[0])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["part.csv", "part.csv.gz", "part.csv.bz2", "part.csv.xz"])
def test_truncated_file(name, threads, assert_command_fails, tables):
    tables[0].to_csv(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-50])
    assert f"{name} is truncated" in assert_command_fails("regress-deconv", name, *COMMAND[2:], "--threads", threads)


@pytest.mark.parametrize("prefix", ["betas.csv/out", "no/such/directory/out", "/proc/out"])
def test_unwritable_prefix(prefix, assert_command_fails, tables):
    assert f"cannot write {prefix}.*" in assert_command_fails(*COMMAND, "--prefix", prefix)


def test_other_input_and_usage_errors(assert_command_fails, tables):
    assert "cannot read absent.csv: No such file" in assert_command_fails("regress-deconv", "absent.csv", *COMMAND[2:])
    assert "more than one sample named s0" in assert_command_fails("regress-deconv", "betas.csv", *COMMAND[1:])
    assert "no method 'invalid'" in assert_command_fails(*COMMAND, "--method", "invalid", status=2)
    assert "whole number" in assert_command_fails(*COMMAND, "--threads", "0", status=2)
    Path("betas.csv").rename("out.samples.tsv")
    assert "would overwrite an input" in assert_command_fails("regress-deconv", "out.samples.tsv", *COMMAND[2:])
    Path("out.samples.tsv").unlink()
    (1 - tables[0]).to_csv("betas.csv")
    assert "no sample could be fitted" in assert_command_fails(*COMMAND)
