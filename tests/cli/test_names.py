"""Whatever we write we read, whatever users call their samples, cell types and regions."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

from support import read_table

pytestmark = pytest.mark.usefixtures("demo_files")
CELL_TYPES = ["293", "1e5", "cg00000029", "chr", "pos", "T_meth", "A.Detection Pval", "AVG_Beta", "=x", "a,b", "None"]


def rename_neutrophils(sheet, name):
    pd.read_csv(sheet).replace({"cell_type": {"Neutrophil": name}}).to_csv("renamed.csv", index=False)
    return "renamed.csv"


def assert_scored_completely(run, prefix):
    run("methcensus", "score", f"{prefix}.estimates.tsv", "--truth", f"{prefix}.fractions.tsv", "--prefix", "scored")
    scores = read_table("scored.scores.tsv")
    assert len(scores) == 7 and set(scores["samples"]) == {len(read_table(f"{prefix}.fractions.tsv"))}


@pytest.mark.parametrize("name", CELL_TYPES)
@pytest.mark.parametrize(
    ("builder", "sheet", "sample"),
    [
        ("marker-select purified.csv --markers 10", "purified_arrays.csv", "betas.csv"),
        ("udmr-scan --per-pair 5", "purified_counts.csv", "plasma_3.cov.gz"),
    ],
)
def test_a_cell_type_keeps_its_name_from_reference_to_score(run, builder, sheet, sample, name):
    run(*builder.split(), "--samples", rename_neutrophils(sheet, name), "--prefix", "p")
    run("regress-deconv", sample, "--reference", "p.reference.tsv", "--method", "nnls", "--prefix", "p")
    assert read_table("p.fractions.tsv").mean().idxmax().removeprefix("'") == name
    assert_scored_completely(run, "p")


@pytest.mark.parametrize("name", ["X", "id", "probe", "#1", "cg00000029", "'=x"])
def test_a_sample_keeps_its_name_from_fractions_to_score(run, name):
    pd.DataFrame({"sample": [name], "file": ["plasma_3.cov.gz"]}).to_csv("files.csv", index=False)
    inputs = ("--samples", "files.csv", "--reference", "reference.tsv", "--probes", "probes.tsv")
    run("regress-deconv", *inputs, "--method", "nnls", "--prefix", "p")
    assert_scored_completely(run, "p")


@pytest.mark.parametrize(
    "arguments", [["--exclude", "CD4+ T, naive,B"], ["--exclude", "b", "--exclude", "cd4+ t,naive"]]
)
def test_a_name_with_a_comma_can_be_given(run, arguments):
    read_table("reference.tsv").rename(columns={"CD4T": "CD4+ T, naive"}).to_csv("commas.csv")
    run("regress-deconv", "betas.csv", "--reference", "commas.csv", "--method", "nnls", *arguments)
    assert list(read_table("methcensus.fractions.tsv")) == ["Neutrophil", "Monocyte", "CD8T", "NK"]


def test_a_region_named_like_a_formula_is_text_in_every_output(run):
    rows = [line.split("\t")[:3] for line in Path("promoters.bed").read_text().splitlines()]
    Path("named.bed").write_text("".join("\t".join([*row, f"=1+{n}\n"]) for n, row in enumerate(rows)))
    run("hmm-deconv", "tumour.cov.gz", "--regions", "named.bed", "--model", "dxm", "--dxm-files", "--prefix", "p")
    run("methcensus", "simulate", "subpopulations", "--levels", "tumour.cov.gz", "--regions", "named.bed")
    for name in (
        "p.profiles.tsv.gz",
        "p.reconstructed_1_subpops.txt",
        "p.allVitProb.txt",
        "methcensus.regions.bed",
    ):
        content = gzip.decompress(Path(name).read_bytes()) if name.endswith(".gz") else Path(name).read_bytes()
        assert content.count(b"=1+") == content.count(b"'=1+") > 0, name
    assert "Drew =1+1:" in run("methcensus", "plot-region", "p", "--region", "=1+1", "--prefix", "figure")
