"""regress-deconv gives the same results as a command and as a library function."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from support import read_table

pytestmark = pytest.mark.usefixtures("demo_files")
COMMAND = ("regress-deconv", "--reference", "reference.tsv", "--prefix", "command")


def read_frames():
    return pd.read_csv("betas.csv", index_col=0), read_table("reference.tsv")


def assert_matches_file(actual, suffix):
    """Files have 10 significant digits."""
    expected = pd.read_csv(f"command.{suffix}", sep="\t", keep_default_na=False, na_values="NA")[list(actual)]
    expected = expected.astype({name: "boolean" for name in actual if name == "detected"})
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_names=False, rtol=1e-8, atol=1e-12)


def assert_matches_command(result):
    assert_matches_file(result.fractions.reset_index(), "fractions.tsv")
    assert_matches_file(result.estimates, "estimates.tsv")


def test_frames_give_the_same_tables_as_files(run):
    run(*COMMAND, "betas.csv", "--exclude", "NK", "--min-overlap", 0.5)
    result = deconvolve(*read_frames(), exclude="NK", min_overlap=0.5)
    assert_matches_command(result)
    assert_matches_file(result.samples.reset_index(), "samples.tsv")
    assert_matches_command(pickle.loads(pickle.dumps(deconvolve(*read_frames(), exclude="NK"))))


def test_a_prefix_writes_the_same_files_as_the_command(run):
    run(*COMMAND, "betas.csv", "--method", "rpc,nnls", "--calibrate", "truth.tsv")
    deconvolve("betas.csv", "reference.tsv", ["rpc", "nnls"], calibrate="truth.tsv", prefix="library", threads=2)
    for suffix in ("fractions.tsv", "estimates.tsv", "samples.tsv", "fit.tsv", "calibration.tsv"):
        assert Path(f"library.{suffix}").read_bytes() == Path(f"command.{suffix}").read_bytes()
    assert json.loads(Path("library.qc.json").read_text()) == json.loads(Path("command.qc.json").read_text())


def test_detection_p_values_mask_a_frame_as_they_do_a_file(run, rng):
    betas, reference = read_frames()
    is_failed = rng.random(len(betas)) < 0.4
    table = betas[["donor_1"]].mask(is_failed[:, None], 0.5).assign(**{"donor_1 Detection Pval": 0.9 * is_failed})
    table.to_csv("detection.csv")
    assert "detection p" in run(*COMMAND, "detection.csv")
    result = deconvolve(table, reference)
    assert_matches_command(result)
    masked = deconvolve(betas.donor_1[~is_failed], reference).fractions
    unmasked = deconvolve(table.donor_1, reference).fractions
    assert result.fractions.to_numpy() == pytest.approx(masked.to_numpy(), abs=0.005)
    assert result.fractions.to_numpy() != pytest.approx(unmasked.to_numpy(), abs=0.005)


def test_a_sheet_with_an_unreadable_file(run):
    Path("corrupt.gz").write_bytes(b"\x1f\x8b\x08")
    sheet = pd.DataFrame({"sample": ["plasma", "corrupt"], "file": ["plasma_3.cov.gz", "corrupt.gz"]})
    sheet.to_csv("sheet.csv", index=False)
    run(*COMMAND, "--samples", "sheet.csv", "--probes", "probes.tsv", "--format", "bismark", "--keep-going")
    options = {"probes": "probes.tsv", "format": "bismark", "accept_licence": True}
    for samples in (sheet, "sheet.csv"):
        assert_matches_command(deconvolve([], "reference.tsv", samples=samples, keep_going=True, **options))
    with pytest.raises(InputError, match="corrupt"):
        deconvolve([], "reference.tsv", samples=sheet, **options)


def test_a_calibration_applies_as_a_file_and_as_a_frame(run):
    betas, reference = read_frames()
    biased = read_table("truth.tsv") * 0.8 + 0.2 / 6
    learned = deconvolve(betas, reference, calibrate=biased, prefix="standards")
    assert learned.qc["calibration"]["auto"]["applied"]
    run(*COMMAND, "betas.csv", "--calibration", "standards.calibration.tsv")
    for calibration in (learned.calibration, "standards.calibration.tsv"):
        assert_matches_command(deconvolve(betas, reference, calibration=calibration))


def test_subtypes(run):
    betas, reference = read_frames()
    subtypes = reference[["CD4T", "CD8T"]].add_prefix("sub_")
    subtypes.to_csv("subtypes.csv")
    run(*COMMAND, "betas.csv", "--subtypes", "subtypes.csv", "--split", "CD4T")
    assert_matches_command(deconvolve(betas, reference, subtypes=("CD4T", subtypes)))


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_overlap", -3), ("variance_floor", 0), ("unknowns", 21), ("scale", "log"), ("format", "bam"), ("threads", 0)],
)
def test_invalid_options_are_rejected_by_the_command_and_the_library(assert_command_fails, name, value):
    flag = f"--{name.replace('_', '-')}"
    assert flag in assert_command_fails(*COMMAND, "betas.csv", f"{flag}={value}", status=2)
    with pytest.raises(InputError, match=f"{name}: '{value}' is not"):
        deconvolve(*read_frames(), **{name: value})


def test_incompatible_arguments_are_usage_errors(assert_command_fails):
    assert "give a FILE" in assert_command_fails(*COMMAND, status=2)
    assert "--split" in assert_command_fails(*COMMAND, "betas.csv", "--split", "B", status=2)
    with pytest.raises(InputError, match="--calibrate excludes --calibration"):
        deconvolve(*read_frames(), calibrate="truth.tsv", calibration="truth.tsv")


def test_no_files_are_written_if_every_sample_fails():
    betas, reference = read_frames()
    assert set(deconvolve(1 - betas, reference).samples.status) == {"failed"}
    with pytest.raises(InputError, match="no sample could be fitted"):
        deconvolve(1 - betas, reference, prefix="library")
    assert not list(Path().glob("library.*"))
