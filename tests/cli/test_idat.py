"""`methcensus idat`, and IDAT files as the input of other commands, on simulated arrays."""

import gzip
import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methcensus
from methcensus.core.catalogue import PUBLISHED_FILES
from methcensus.formats.microarray import manifest_files, manifest_parser
from methcensus.preprocessing.arrays import ARRAY_TYPES
from simulated_idats import SimulatedArray, encode_idat, simulate_levels
from support import compute_max_difference, read_table, simulate_betas, simulate_purified

LEVELS = simulate_levels(2000)
MANIFEST = ("--manifest", "manifest/EPIC.ordering.tsv.gz")
MANIFEST += ("--control-probes", "manifest/manifest-epic_control-probes.csv.gz")
MANIFEST_OPTIONS = {"manifest": MANIFEST[1], "control_probes": MANIFEST[3]}


@pytest.fixture
def array(run):
    """A small array, whose manifest is in the directory in which `run` works."""
    array = SimulatedArray.create("epic", [*(f"cg{number:08d}" for number in range(600)), *LEVELS.index], 4000)
    array.write_manifest(Path("manifest"))
    return array


@pytest.fixture
def publish_manifest(run, monkeypatch):
    """Makes a simulated manifest the published one, on a mirror."""
    monkeypatch.setenv("METHCENSUS_CACHE", "cache")
    monkeypatch.setenv("METHCENSUS_MIRROR", "mirror")
    monkeypatch.delenv("METHCENSUS_OFFLINE")

    def write_files(array):
        for path in array.write_manifest(Path("mirror")).values():
            entry = replace(PUBLISHED_FILES[path.name], sha256=hashlib.sha256(path.read_bytes()).hexdigest())
            monkeypatch.setitem(PUBLISHED_FILES, path.name, entry)

    return write_files


def write_samples(array, count, directory="scans"):
    for index in range(1, count + 1):
        array.write_sample(Path(directory, f"2001_R0{index}C01"), LEVELS, person=index)


@pytest.mark.parametrize("name", ARRAY_TYPES)
def test_each_array_type_is_detected_and_gives_its_levels(name, publish_manifest):
    publish_manifest(array := SimulatedArray.create(name, LEVELS.index))
    array.write_sample(Path("scans/2001_R01C01"), LEVELS, is_male=True)
    errors = {}
    for recipe in ("noob", "sesame", "raw"):
        result = methcensus.preprocess_idats("scans", recipe)
        assert list(result.betas.index) == list(array.rows["probe"].unique())
        errors[recipe] = (result.betas.iloc[:, 0] - LEVELS).abs().mean()
        sample = result.samples.iloc[0]
        assert (sample["status"], sample["array"]) == ("good", ARRAY_TYPES[name].label)
        assert pd.isna(sample["sex"]) if name == "mammal40" else sample["sex"] == "male"
        assert pd.isna(sample["contamination"]) == (name in ("mouse", "mammal40"))
    assert errors["noob"] < 0.01 and errors["sesame"] < 0.02 < errors["raw"]


def test_replicates_are_averaged_after_masking(run):
    array = SimulatedArray.create("epicv2", LEVELS.index, 4000)
    paths = array.write_manifest(Path("manifest"))
    array.rows.loc[array.rows.index[-10:], "probe"] = "replicate"
    array.rows.loc[array.rows.index[-1], "CpG_chrm"] = "chrY"  # which gives it no signal
    array.write_sample(Path("scans/2001_R01C01"), pd.concat([LEVELS * 0 + 0.2, pd.Series({"replicate": 0.6})]))
    options = {"manifest": paths["probes"], "control_probes": paths["controls"], "detection_p": 0.001}
    betas = methcensus.preprocess_idats("scans", **options).betas.iloc[:11, 0]
    np.testing.assert_allclose(betas, [0.4] * 9 + [0.2] * 2, atol=0.03)


def test_a_cohort_of_two_array_types_works_offline_from_the_cache(run, publish_manifest, monkeypatch):
    for name, levels in (("27k", LEVELS[:1500]), ("mammal40", LEVELS[::-1][:1500])):
        publish_manifest(array := SimulatedArray.create(name, levels.index))
        array.write_sample(Path(f"scans/{name}"), levels)
    run("methcensus", "references", "fetch", "27k-manifest")
    monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    assert "methcensus references fetch mammal40-manifest" in run("idat", "scans", status=1)
    monkeypatch.delenv("METHCENSUS_OFFLINE")
    methcensus.fetch_references("mammal40-manifest")
    shutil.rmtree("mirror")
    run("idat", "scans")
    errors = read_table("idat.betas.tsv.gz").loc[LEVELS.index].sub(LEVELS, axis=0).abs()
    assert errors.count().tolist() == [1500, 1500] and errors.max().max() < 0.06
    assert errors["27k"][1500:].isna().all() and errors["mammal40"][:500].isna().all()


def test_the_command_equals_the_library_at_any_thread_count(array, run):
    write_samples(array, 3)
    for threads in (1, 2):
        run("idat", "scans", *MANIFEST, "--threads", threads, "--prefix", f"t{threads}")
    assert Path("t1.betas.tsv.gz").read_bytes() == Path("t2.betas.tsv.gz").read_bytes()
    result = methcensus.preprocess_idats("scans", **MANIFEST_OPTIONS)
    np.testing.assert_allclose(read_table("t1.betas.tsv.gz"), result.betas, atol=5.1e-7)
    np.testing.assert_allclose(read_table("t1.samples.tsv")["gct"], result.samples["gct"])
    result.save("saved")
    assert Path("saved.betas.tsv.gz").read_bytes() == Path("t1.betas.tsv.gz").read_bytes()
    illumina = methcensus.preprocess_idats("scans", manifest=array.write_illumina_manifest(Path("illumina.csv")))
    assert illumina.betas.equals(result.betas) and illumina.samples["sex"].equals(result.samples["sex"])


def test_the_cache_of_parsed_manifests_follows_their_content(array, monkeypatch):
    monkeypatch.setenv("METHCENSUS_CACHE", "cache")
    monkeypatch.setattr(manifest_files, "MIN_CACHED_PROBES", 0)
    write_samples(array, 1)

    def read_betas():
        return methcensus.preprocess_idats("scans", **MANIFEST_OPTIONS).betas

    expected = read_betas()
    (cached_path,) = Path("cache/parsed").iterdir()
    content = cached_path.read_bytes()
    cached_path.write_bytes(content[:500] + bytes(100) + content[600:])
    assert read_betas().equals(expected)
    with monkeypatch.context() as context:
        context.delattr(manifest_parser, "parse_manifest")
        assert read_betas().equals(expected)
    array.rows.loc[0, "Probe_ID"] = "cg12345678"
    array.write_manifest(Path("manifest"))
    assert read_betas().index[0] == "cg12345678"


def test_a_bad_file_fails_its_sample_alone(array, run):
    write_samples(array, 1)
    green, red = (Path(f"scans/2001_R01C01_{colour}.idat").read_bytes() for colour in ("Grn", "Red"))
    means = array.simulate_means(LEVELS)
    cases = {
        "has no partner": (green, None),
        "it is empty": (green, b""),
        "only zero bytes": (bytes(999), red),
        "starts outside": (green, red[:5000]),
        "compressed data end early": (gzip.compress(green)[:-99], red),
        "version 1": (b"IDAT\1\0\0\0" + bytes(range(99)), red),
        "is not an IDAT file": (b"<html>", red),
        "the same intensities": (green, green),
        "are of the arrays": (green, encode_idat(array.addresses, means[1], "2001", "R02C01")),
        "addresses differ": (green, encode_idat(array.addresses + 1, means[1], "2001")),
        "another array type": [encode_idat(array.addresses + 10**8, values) for values in means],
        "the scan failed": [encode_idat(array.addresses, 0 * means[0] + value) for value in (0, 1)],
    }
    for index, contents in enumerate(cases.values()):
        for colour, content in zip(("Grn", "Red"), contents, strict=True):
            if content is not None:
                Path(f"scans/bad{index:02d}_{colour}.idat").write_bytes(content)
    assert "1 good, 12 failed" in run("idat", "scans", *MANIFEST)
    reasons, betas = read_table("idat.samples.tsv")["reason"][1:], read_table("idat.betas.tsv.gz")
    assert [expected for expected, reason in zip(cases, reasons, strict=True) if expected not in reason] == []
    assert betas.count().gt(0).tolist() == [True] + [False] * len(cases)


def test_qc_finds_each_kind_of_problem(array, run):
    cases = {
        "first": ({"person": 1}, "F,a", "good", ""),
        "repeat": ({"person": 1, "seed": 1}, "female,A", "good", ""),
        "dim": ({"person": 2, "undetected": 0.3}, ",", "doubtful", "above background"),
        "dark": ({"person": 3, "undetected": 0.7}, ",", "failed", "above background"),
        "incomplete": ({"person": 4, "unconverted": 0.1}, ",", "doubtful", "conversion is incomplete"),
        "unconverted": ({"person": 5, "unconverted": 0.7}, ",", "failed", "conversion failed"),
        "mixed": ({"person": 6, "contamination": 0.3}, ",", "doubtful", "contamination"),
        "male": ({"person": 7, "is_male": True}, "F,b", "doubtful", "are male, but the sheet has female"),
        "twin1": ({"person": 8}, ",c", "doubtful", "has the genotype of twin2"),
        "twin2": ({"person": 8, "seed": 1}, ",d", "doubtful", "has the genotype of twin1"),
        "swap1": ({"person": 9}, ",e", "doubtful", "differs from that of swap2"),
        "swap2": ({"person": 10}, ",e", "doubtful", "differs from that of swap1"),
    }
    for name, (conditions, *_) in cases.items():
        array.write_sample(Path("scans", name), LEVELS, **conditions)
    Path("sheet.csv").write_text("Basename,Sex,Subject\n" + "".join(f"scans/{n},{c[1]}\n" for n, c in cases.items()))
    run("idat", "sheet.csv", *MANIFEST)
    samples = read_table("idat.samples.tsv").fillna({"reason": ""})
    for name, (*_, status, reason) in cases.items():
        assert samples.loc[name, "status"] == status and reason in samples.loc[name, "reason"], name
    assert samples["individual"][:3].tolist() == [1, 1, 2] and samples.loc["first", "closest_sample"] == "repeat"
    run("report", "idat")
    html = Path("methcensus.report.html").read_text()
    assert "12 arrays read from IDAT files: 2 good, 8 doubtful, 2 failed" in html and "single-sample noob" in html


def test_the_further_snps_of_msa_do_not_affect_identity_or_contamination(run):
    levels = pd.concat([LEVELS, pd.Series(0.25, [f"rs9000{number:04d}" for number in range(500)])])
    array = SimulatedArray.create("msa", levels.index, 4000)
    paths = array.write_manifest(Path("manifest"))
    for person in (1, 2):
        array.write_sample(Path(f"scans/{person}"), levels, person=person)
    samples = methcensus.preprocess_idats("scans", manifest=paths["probes"], control_probes=paths["controls"]).samples
    assert list(samples["individual"]) == [1, 2] and list(samples["status"]) == ["good", "good"]


def test_noob_reports_that_it_cannot_correct_dye_bias_without_controls(array, run):
    write_samples(array, 1)
    assert "dye bias is not corrected" in run("idat", "scans", *MANIFEST[:2])
    assert "1 good" in run("idat", "scans", *MANIFEST[:2], "--recipe", "sesame")


@pytest.mark.parametrize(
    "sheet",
    [
        "\ufeff[Header],,\r\nDate,1/2/20,\r\n,,\r\n[Data],,\r\nSample_Name,Sentrix_ID,Sentrix_Position,,\r\n"
        "b,2001,R02C01,,\r\n,,,,\r\na,2001,R01C01,,\r\n",
        "sample name;SentrixBarcode_A;SentrixPosition_A\nb; 2001 ;r02c01\na;2001.0;R01C01\n",
        "Sample_ID\tBasename\nb\tC:\\scans\\GSM2_2001_R02C01\na\t/absent/2001_R01C01\n",
        "sample,file\nb,geo/GSM2_2001_R02C01_Red.idat.gz\na,2001/2001_R01C01_Grn.idat\na,2001/2001_R01C01_Red.idat\n",
    ],
)
def test_sheets_select_and_name_the_samples(sheet, array, run):
    array.write_sample(Path("scans/2001/2001_R01C01"), LEVELS)
    array.write_sample(Path("scans/geo/GSM2_2001_R02C01"), LEVELS, compress=True)
    array.write_sample(Path("scans/12001_R01C01"), LEVELS)
    Path("scans/sheet.csv").write_text(sheet, newline="")
    run("idat", "scans/sheet.csv", *MANIFEST)
    assert list(read_table("idat.samples.tsv")["array_id"].items()) == [("b", "GSM2_2001_R02C01"), ("a", "2001_R01C01")]


def test_repeated_names_copies_and_absent_samples(array, run):
    write_samples(array, 2)
    write_samples(array, 1, "scans/rescan")
    array.write_sample(Path("scans/2001_R02C01"), LEVELS, compress=True)
    Path("scans/._2001_R01C01_Grn.idat").write_text("macOS")
    Path("scans/loop").symlink_to(".")
    assert "2 IDAT files are not used" in run("idat", "scans", *MANIFEST)
    samples = read_table("idat.samples.tsv")
    assert list(samples.index) == ["2001_R01C01 (scans)", "2001_R01C01 (scans/rescan)", "2001_R02C01"]
    rows = "".join(f"=x,2001,R0{number}C01\n" for number in (1, 2, 3))
    Path("sheet.csv").write_text(f"Sample_Name,Sentrix_ID,Sentrix_Position\n{rows}")
    run("idat", "sheet.csv", "scans", *MANIFEST)
    samples = read_table("idat.samples.tsv")
    assert list(samples.index) == list(read_table("idat.betas.tsv.gz")) == [f"'=x (2001_R0{n}C01)" for n in (1, 2, 3)]
    assert "could be" in samples["reason"].iloc[0] and "no IDAT files" in samples["reason"].iloc[2]
    assert list(samples["status"]) == ["failed", "good", "failed"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("manifest",), "a directory with no IDAT files"),
        (("scans",), "fits no methylation array"),
        (("absent_Grn.idat",), "there is no file absent_Grn.idat"),
        (("rounded.csv",), "a spreadsheet has rounded the chip's barcode to 2.07E+11"),
        ((MANIFEST[1],), "neither an IDAT file nor a sample sheet"),
        (("scans", "--manifest", "rounded.csv"), "is not a manifest"),
        (("scans", "--manifest", "address.tsv"), "not a 32-bit integer: '1e7'"),
        (("scans", "--manifest", "absent/x.ordering.tsv"), "No such file"),
    ],
)
def test_unusable_input(arguments, expected, array, assert_command_fails):
    write_samples(array, 1)
    Path("rounded.csv").write_text("Sample_Name,Sentrix_ID,Sentrix_Position\na,2.07E+11,R01C01\n")
    Path("address.tsv").write_text("Probe_ID\tM\tU\tcol\ncg00000001\t1e7\t5\tG\n")
    assert expected in assert_command_fails("idat", *arguments)


def test_regress_deconv_keeps_the_status_of_the_array(array, run, rng, assert_command_fails):
    _, reference, truth = simulate_betas(rng)
    reference.to_csv("reference.csv")
    conditions = [{}, {"contamination": 0.3}, {"unconverted": 0.7}, {"undetected": 0.25}, {}]
    for (name, fractions), condition in zip(truth.iterrows(), conditions, strict=True):
        array.write_sample(Path("scans", name), pd.concat([reference @ fractions, LEVELS]), **condition)
    Path("scans/s4_Red.idat").write_bytes(b"")
    Path("sheet.csv").write_text("Basename\n" + "".join(f"scans/{name}\n" for name in truth.index))
    run("idat", "scans", *MANIFEST)
    Path("idat.betas.tsv.gz").rename("moved.gz")
    Path("idat.betas.tsv").write_bytes(gzip.decompress(Path("moved.gz").read_bytes()))
    read_table("idat.betas.tsv").to_csv("idat.betas.csv.gz")
    files, matrices = sorted(Path("scans").iterdir()), [["moved.gz"], ["idat.betas.tsv"], ["idat.betas.csv.gz"]]
    for inputs in (["scans"], files, files[::2], ["sheet.csv"], ["--samples", "sheet.csv"], *matrices):
        run("regress-deconv", *inputs, "--reference", "reference.csv", *(() if inputs in matrices else MANIFEST))
        samples, fractions = read_table("methcensus.samples.tsv"), read_table("methcensus.fractions.tsv")
        assert list(samples["status"]) == ["good", "doubtful", "failed", "doubtful", "failed"]
        for reason, expected in zip(
            samples["reason"][1:], ("contam", "conversion", "background", "empty"), strict=True
        ):
            assert expected in reason
        assert list(fractions.isna().all(axis=1)) == [False, False, True, False, True]
        assert compute_max_difference(fractions[truth.columns][:2], truth[:2]) < 0.01
    result = methcensus.deconvolve({"named": "scans/s1_Red.idat"}, reference, ["auto", "rpc"], **MANIFEST_OPTIONS)
    assert result.samples["status"].to_dict() == {"named": "doubtful"} and result.qc["idat"]["recipe"] == "noob"
    message = assert_command_fails("regress-deconv", "moved.gz", "--reference", "reference.csv", "--recipe", "raw")
    assert "--recipe has no effect without IDAT files" in message
    Path("methcensus.samples.tsv").rename("idat.samples.tsv")  # another command's table says nothing of the arrays
    assert methcensus.deconvolve("idat.betas.tsv", reference).fractions.loc["s2"].notna().all()


def test_marker_select_omits_failed_arrays(array, run, rng, assert_command_fails):
    levels, types = simulate_purified(rng, n_types=2, n_replicates=4)
    for index, name in enumerate(levels):
        array.write_sample(
            Path("scans", name),
            pd.concat([levels[name], LEVELS]),
            unconverted=0.7 * (index == 0),
            person=index // 4,
            seed=index,
        )
    types.to_frame().assign(file="scans/" + types.index + "_Grn.idat").to_csv("sheet.csv")
    assert "t0_0 is left out: bisulfite conversion failed" in run("marker-select", "--samples", "sheet.csv", *MANIFEST)
    result = methcensus.select_markers("scans", types, markers=20, **MANIFEST_OPTIONS)
    expected = levels.iloc[:, 1:].T.groupby(types).mean().T.loc[result.reference.index[:20]]
    assert set(expected.index) <= set(levels.index[:40]) and not result.reference.index.str.startswith("rs").any()
    assert compute_max_difference(result.reference.loc[expected.index, expected.columns], expected) < 0.03
    types.drop(["t0_1", "t0_2", "t0_3"]).to_csv("sheet.csv")
    assert "every array of type0 failed" in assert_command_fails(
        "marker-select", "scans", "--samples", "sheet.csv", *MANIFEST
    )
