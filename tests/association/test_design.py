"""The sheet, the choice of samples and the design matrix, which the three commands share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, celldmc, compare_groups, deconvolve, run_ewas, select_markers
from support import DEMO, simulate_blood

SLIDES = 7800246024 + np.arange(80) // 8 * 13


def compare(study, phenotype="status", covariates=(), columns=None, **options):
    return compare_groups(study[1], study[2].assign(**columns or {}), phenotype, covariates, **options)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("Sentrix_ID", SLIDES, {}),
        ("unnamed", SLIDES, {}),
        ("Sample Plate", SLIDES % 1000, {}),
        ("ward", SLIDES % 1000, {"factors": "ward"}),
        ("ward", pd.Categorical(SLIDES % 1000), {}),
    ],
)
def test_numbered_batches_are_factors(study, name, values, options):
    expected = compare(study, covariates="label", columns={"label": [f"s{slide}" for slide in SLIDES]})
    pd.testing.assert_frame_equal(compare(study, covariates=name, columns={name: values}, **options), expected)


@pytest.mark.parametrize("name", ["platelets", "age_at_run", "parasite"])
def test_other_numbers_are_slopes(study, name):
    assert compare(study, covariates=name, columns={name: SLIDES % 1000}).attrs["covariates"] == {name: "numeric"}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["RA", "Healthy", "OA", "healthy"], {}, "OA, RA against Healthy"),
        (["RA", "Healthy", "OA", "RA"], {"baseline": "ra"}, "Healthy, OA against RA"),
        (["heavy", "none", "light", "none"], {}, "heavy, light against none"),
        (["+", "-", "+", "-"], {"baseline": "-"}, "+ against -"),
        ([10, 2, 2, 10], {}, "10 against 2"),
        ([0, 1, 2, 1], {"baseline": 2}, "0, 1 against 2"),
        ([0, 1, 2, 1], {}, "one unit"),
        ([True, False, True, False], {}, "True against False"),
    ],
)
def test_groups_and_their_baseline(study, values, options, expected):
    qc = compare(study, columns={"status": values * 20}, **options).attrs
    assert qc["effect_of"] == expected and qc["samples"] == 80
    assert any("one slope" in warning for warning in qc["warnings"]) == (expected == "one unit")


def test_the_first_category_is_the_baseline(study):
    betas, fractions, sheet = study
    expected = celldmc(*study, "status", "age")
    sheet["status"] = pd.Categorical(sheet.status, ["unused", "case", "Control"])
    assert celldmc(betas, fractions, sheet, "status", "age").estimate.tolist() == pytest.approx(-expected.estimate)


def test_redundant_covariates_have_no_effect(study):
    columns = {"ward": "a", "id": range(80), "slide": SLIDES, "plate": np.arange(80) // 40}
    expected = compare(study, covariates="slide", columns=columns)
    pd.testing.assert_frame_equal(compare(study, covariates="ward,plate,slide", columns=columns), expected)


@pytest.mark.parametrize(
    ("arguments", "columns", "message"),
    [
        (("status", "age"), {"age": [np.inf, *range(79)]}, "row 1: age is 'inf'"),
        (("status", "age"), {"age": [1, "4o", *range(78)]}, "row 2: '4o' is in the column of numbers age"),
        (("status", "age,twice"), {"twice": lambda sheet: 2 * sheet.age}, "age, twice are collinear"),
        (("status", "age,batch"), {"batch": [1, 2] * 40}, "case is completely confounded with batch:"),
        (("status", "status"), {}, "more than one of"),
        (("status", "label"), {"label": [f"p{index}" for index in range(80)]}, "80 samples are too few"),
        (("status",), {"status": "case"}, "only the value case"),
        (("status",), {"status": ["csae", *["case"] * 39, *["control"] * 40]}, "only one sample in the group csae"),
        (("status",), {"status": "NA"}, "no sample can be used. 80 samples were left out"),
        (("weight",), {}, "no column weight. It has status, age, site"),
    ],
)
def test_unusable_designs_are_refused(study, arguments, columns, message):
    with pytest.raises(InputError, match=message):
        compare(study, *arguments, columns=columns)


def test_a_column_name_is_not_evaluated(study):
    name = "print(1 / 0) + `x`"
    actual = compare(study, covariates=[name], columns={name: study[2].site})
    pd.testing.assert_frame_equal(actual, compare(study, covariates="site"))


def test_confounding_with_a_batch_is_reported(study):
    is_case = study[2].status == "case"
    assert not compare(study, columns={"batch": np.arange(80) // 20}).attrs["warnings"]
    (warning,) = compare(study, columns={"batch": is_case ^ (np.arange(80) < 8)}).attrs["warnings"]
    assert "status is confounded with the batch batch, which explains 64%" in warning and "--covariates" in warning
    names = [f"GSM{index}_78002460{index % 2}{index // 16}_R01C01" for index in range(80)]
    renamed = None, study[1].set_axis(names), study[2].set_axis(names)
    assert "the slide in the samples' names" in compare(renamed).attrs["warnings"][0]


@pytest.mark.parametrize("command", ["compare", "ewas", "celldmc"])
def test_flagged_and_incomplete_samples_are_left_out_and_named(study, study_files, run, command):
    fractions = study[1].rename_axis("sample")
    fractions.iloc[1] = np.nan
    fractions.drop("s2").to_csv("run.fractions.tsv", sep="\t")
    Path("run.samples.tsv").write_text("sample\tstatus\treason\ns0\tdoubtful\tmisfit\ns1\tfailed\tempty\ns3\tgood\t\n")
    arguments = study_files[2:] if command == "compare" else study_files
    stderr = run(command, *arguments)
    assert "77 samples, status case against Control" in stderr and "left out (doubtful): s0." in stderr
    expected = {"s0": "doubtful", "s1": "failed", "s2": "no fractions"}
    assert json.loads(Path("methcensus.qc.json").read_text())["samples_left_out"] == expected
    assert "78 samples" in run(command, *arguments, "--keep-flagged")


def test_doubtful_samples_are_used_when_they_are_the_majority(study):
    statuses = pd.DataFrame({"status": ["failed"] + ["doubtful"] * 79, "reason": "misfit"}, study[2].index)
    qc = compare(study, statuses=statuses).attrs
    assert qc["samples"] == 79 and "79 of 80 samples are doubtful" in qc["warnings"][1]


@pytest.mark.parametrize("step", [2, 3])
def test_flags_that_fall_in_one_group_are_reported(study, step):
    statuses = pd.DataFrame({"status": "doubtful"}, study[2].index[::step][:12])
    expected = ["the 12 flagged samples that were left out depend on status"] * (step == 2)
    assert [text.partition(" (")[0] for text in compare(study, statuses=statuses).attrs["confounding"]] == expected


@pytest.mark.parametrize("phenotype", ["group", "dose"])
@pytest.mark.parametrize(
    ("reason", "step", "is_used"),
    [
        ("it may have foreign DNA: the markers of every cell type are weakened by 14%", 1, True),
        ("it may have foreign DNA: the markers of every cell type are weakened by 14%", 7, False),
        ("the fit is poor (correlation 0.70); the reference may not suit it", 1, True),
        ("the fit is poor (correlation 0.70); the reference may not suit it; its conversion is poor", 1, False),
        ("9% of its probes failed detection", 1, False),
    ],
)
def test_doubtful_fits_that_depend_on_the_phenotype_are_used(study, phenotype, reason, step, is_used):
    sheet = pd.DataFrame({"group": ["a"] * 40 + ["b"] * 40, "dose": range(80)}, study[1].index)
    statuses = pd.DataFrame({"status": "doubtful", "reason": reason}, sheet.index[::step][:12])
    qc = compare_groups(study[1], sheet, phenotype, statuses=statuses).attrs
    assert qc["samples"] == (80 if is_used else 68)
    assert bool(qc["confounding"]) == (step == 1 and not is_used)


@pytest.mark.parametrize("affected_count", [2, 11])
def test_disease_effects_at_invariant_probes_lose_no_case(rng, affected_count):
    purified, labels = (pd.read_csv(DEMO / name, index_col=0) for name in ("purified.csv", "purified_arrays.csv"))
    reference = select_markers(purified, labels.cell_type, markers=40).reference
    betas, sheet = (pd.read_csv(DEMO / name, index_col=0) for name in ("study.csv.gz", "phenotypes.csv"))
    probes = rng.choice(reference.index[reference.target == "invariant"], 12, replace=False)
    cases = sheet.index[sheet.disease == "case"][:affected_count]
    effects = np.sign(0.5 - betas.loc[probes].mean(axis=1)) * rng.uniform(0.1, 0.2, len(probes))
    betas.loc[probes, cases] += effects.to_numpy()[:, None]
    result = deconvolve(betas, reference)
    for qc in (compare_groups(result, sheet, "disease").attrs, run_ewas(betas, result, sheet, "disease").attrs):
        assert qc["flagged_samples_used"] == dict.fromkeys(cases, "doubtful") and qc["samples"] == 60


def test_library_fractions_carry_their_statuses(rng):
    betas, reference, _ = simulate_blood(rng, 3, 12)
    betas["s4"] = 0.6 * betas["s4"] + 0.4 * rng.random(len(betas))
    result, sheet = deconvolve(betas, reference), pd.DataFrame({"group": ["a", "b"] * 6}, betas.columns)
    for fractions in (result, result.fractions, result.fractions[::-1]):
        assert compare_groups(fractions, sheet, "group").attrs["samples_left_out"] == {"s4": "doubtful"}
