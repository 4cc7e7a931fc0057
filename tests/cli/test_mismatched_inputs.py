"""Inputs that do not belong together, and options that cannot act."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import methcensus
from support import get_real_data, read_table

pytestmark = pytest.mark.usefixtures("demo_files")
REGRESS = ["regress-deconv", "--reference", "reference.tsv", "--probes", "probes.tsv"]


@pytest.fixture
def calibration(run):
    run(*REGRESS, "betas.csv", "--calibrate", "truth.tsv", "--prefix", "standards")
    return ["--calibration", "standards.calibration.tsv"]


def assert_calibration_is_checked(run, assert_command_fails, calibration):
    read_table("reference.tsv")[::2].to_csv("half.tsv", sep="\t")
    assert "warning" not in run(*REGRESS, "betas.csv", *calibration)
    assert "another reference" in assert_command_fails(
        "regress-deconv", "betas.csv", "--reference", "half.tsv", *calibration
    )
    assert "cannot be applied to sequencing data" in assert_command_fails(*REGRESS, "plasma_3.cov.gz", *calibration)
    assert "without --raw" in assert_command_fails(*REGRESS, "betas.csv", "--raw", *calibration)


def test_a_calibration_is_for_its_reference_and_data_type(run, assert_command_fails, calibration):
    assert_calibration_is_checked(run, assert_command_fails, calibration)
    assert "sequencing data" in assert_command_fails(
        *REGRESS, "betas.csv", "plasma_3.cov.gz", "--calibrate", "truth.tsv"
    )


def test_a_calibration_suits_its_reference_in_another_order_and_format(run, calibration):
    reference = read_table("reference.tsv").iloc[::-1, ::-1]
    saved = pd.read_csv("standards.calibration.tsv", sep="\t")
    result = methcensus.deconvolve("betas.csv", reference, calibration=saved)
    assert result.qc["warnings"] == []
    expected = read_table("standards.fractions.tsv")
    assert result.fractions[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


def test_a_released_calibration_is_identified_by_its_qc_file(run, assert_command_fails, calibration):
    path, qc_path = Path("standards.calibration.tsv"), Path("standards.qc.json")
    pd.read_csv(path, sep="\t").iloc[:, :4].to_csv(path, sep="\t", index=False)
    qc_path.write_text(json.dumps({k: v for k, v in json.loads(qc_path.read_text()).items() if k != "outputs"}))
    assert_calibration_is_checked(run, assert_command_fails, calibration)
    qc_path.unlink()
    assert "does not state its reference" in run(*REGRESS, "betas.csv", *calibration)
    assert "cannot be applied to sequencing data" in assert_command_fails(*REGRESS, "plasma_3.cov.gz", *calibration)


def test_the_released_calibration_opens(run):
    released = get_real_data("../released/0.1.0")
    options = ("--reference", released / "own.reference.tsv", "--calibration", released / "arrays.calibration.tsv")
    assert "warning" not in run("regress-deconv", released / "betas.csv", "--method", "rpc", *options)


@pytest.mark.parametrize("normalisation", ["qn", "z_score", "min_max", "lognorm"])
def test_a_normalised_reference_gives_a_sample_the_same_answer_in_any_batch(normalisation):
    purified, betas = (pd.read_csv(name, index_col=0) for name in ("purified.csv", "betas.csv"))
    sheet = pd.read_csv("purified_arrays.csv")
    reference = methcensus.select_markers(purified, sheet, markers=30, normalise=normalisation).reference
    betas.loc[reference.index[:20], "donor_2"] = 0
    alone, together = (methcensus.deconvolve(levels, reference).fractions for levels in (betas[["donor_1"]], betas))
    assert alone.loc["donor_1"].to_numpy() == pytest.approx(together.loc["donor_1"].to_numpy(), abs=1e-9)


@pytest.fixture
def assemblies(run):
    run("read-call", "plasma_1.bam", "--prefix", "s")
    counts = gzip.decompress(Path("s.counts.tsv.gz").read_bytes()).decode()
    for name in ("hg19", "hg38"):
        Path(f"{name}.tsv").write_text(counts.replace("#chrom", f"##assembly={name}\n#chrom"))
    return "hg19.tsv", "hg38.tsv"


@pytest.mark.parametrize(
    "command",
    [
        REGRESS,
        [*REGRESS, "--keep-going"],
        ["methcensus", "train"],
        ["methcensus", "simulate", "subpopulations", "--levels"],
    ],
)
def test_samples_on_two_assemblies_are_refused(assert_command_fails, assemblies, command):
    assert "different assemblies: hg19.tsv on hg19, hg38.tsv on hg38" in assert_command_fails(*command, *assemblies)


def test_batches_on_two_assemblies_are_not_gathered(run, assert_command_fails, assemblies):
    for prefix, name in zip("ab", assemblies, strict=True):
        run(*REGRESS, name, "--prefix", prefix)
    assert "different assemblies: a on hg19, b on hg38" in assert_command_fails("methcensus", "gather", "a", "b")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({("donor_1", "Monocyte"): 2.73}, "2.73 for Monocyte in donor_1"),
        ({("donor_2", "B"): 3.7, ("donor_5", "NK"): 95}, "3.7 for B in donor_2"),
    ],
)
def test_a_mistyped_truth_is_refused_with_its_cell(assert_command_fails, cells, message):
    truth = read_table("truth.tsv")
    for (sample, cell_type), value in cells.items():
        truth.loc[sample, cell_type] = value
    truth.to_csv("typo.csv")
    assert message in assert_command_fails("methcensus", "score", "truth.tsv", "--truth", "typo.csv")


def test_one_row_does_not_change_the_scale_of_a_table(run, assert_command_fails):
    truth = read_table("truth.tsv")
    truth.mul([1] + [100] * 7, axis=0).to_csv("mixed.csv")
    assert "donor_1 in mixed.csv sum to 1" in assert_command_fails(
        "methcensus", "score", "truth.tsv", "--truth", "mixed.csv"
    )
    truth.mul([10] + [1] * 7, axis=0).to_csv("raw.csv")
    (100 * truth[1:]).to_csv("percent.csv")
    assert "RMSE: raw.csv 0.0000" in run("methcensus", "score", "raw.csv", "--truth", "percent.csv")


def test_min_score_acts_or_is_refused(run, assert_command_fails):
    Path("genes.tsv").write_text("chrom\ttss\tstrand\tgene\nchr1\t1000\t+\tG1\n")
    rows = "chr1\t20000\t20500\tG1\t0.5\nchr1\t22000\t22500\tG1\t0.001\nchr1\t24000\t24500\tG1\tNA\n"
    command = ("ep-pairs", "build", "--links", "own.tsv", "--genes", "genes.tsv", "--min-score", "0.02")
    Path("own.tsv").write_text(f"chr\tstart\tend\tTargetGene\tpowerlaw.Score\n{rows}")
    assert run(*command).count("1 pairs of 1 enhancers") == 1
    Path("own.tsv").write_text(f"chr\tstart\tend\tTargetGene\tweight\n{rows}")
    assert "--min-score has no effect on own.tsv" in assert_command_fails(*command)


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("regress-deconv betas.csv --reference reference.tsv", "--variance-floor 0.1"),
        ("regress-deconv betas.csv --reference reference.tsv", "--unknowns 2"),
        ("regress-deconv plasma_3.cov.gz --reference reference.tsv --probes probes.tsv", "--scale percent"),
        ("read-call plasma_1.bam", "--mods 5hmc"),
        ("read-call nanopore/nanopore_1.bam", "--min-base-quality 20"),
        ("marker-select purified.csv --samples purified_arrays.csv", "--exclude regions.bed"),
        ("marker-select purified.csv --samples purified_arrays.csv", "--iterations 5"),
        ("marker-select --samples purified_counts.csv", "--p-value 0.01"),
        ("marker-select --samples purified_counts.csv", "--flank 10"),
        ("hmm-deconv tumour.cov.gz", "--purity 0.5"),
        ("hmm-deconv tumour.cov.gz --model dxm", "--min-posterior 0.9"),
        ("hmm-deconv tumour.cov.gz", "--flank 100"),
        ("hmm-deconv tumour.cov.gz --regions promoters.bed", "--tile 500"),
        ("methcensus simulate purified.csv --samples purified_arrays.csv --fractions truth.tsv", "--design small"),
        ("methcensus simulate reads --samples purified_counts.csv --fractions truth.tsv", "--mixtures 3"),
        ("methcensus simulate molecules --genes 5 --molecules 20", "--min-confidence 3"),
        ("methcensus benchmark --reference reference.tsv --mixtures betas.csv --truth truth.tsv", "--count 4"),
        ("methcensus references", "--mirror elsewhere"),
    ],
)
def test_an_option_that_cannot_act_is_an_error(assert_command_fails, command, option):
    assert f"{option.split()[0]} has no effect" in assert_command_fails(*command.split(), *option.split())


def test_subtypes_that_cannot_be_fitted_print_no_nan(run):
    (1 - read_table("reference.tsv")[["Monocyte", "B", "NK"]]).add_prefix("sub_").to_csv("inverted.csv")
    printed = run(*REGRESS, "betas.csv", "--subtypes", "inverted.csv", "--split", "Neutrophil")
    assert "could not be split" in printed and "nan" not in printed
