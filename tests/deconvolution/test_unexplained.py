"""Samples that no reference explains: the methods cohort, components, controls and purity."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, linear_sum_assignment

from methcensus import InputError, deconvolve, select_markers, simulate_mixtures
from methcensus.core.level_table import decode_levels, encode_levels
from methcensus.deconvolution import simplex
from methcensus.deconvolution.baseline import Controls
from methcensus.deconvolution.low_rank import decompose_matrix
from methcensus.deconvolution.sex_linkage import recognise_sex_linked
from support import compute_max_difference, get_real_data, read_table, simulate_blood, simulate_purified


def write_counts(path, levels, rng, depth=200):
    """A wide table of regions, which stand for the probes in their order."""
    starts = 1000 * np.arange(len(levels))
    columns = {"chrom": "chr1", "start": starts, "end": starts + 100}
    for name, column in levels.items():
        columns |= {f"{name}_meth": rng.binomial(depth, column), f"{name}_depth": depth}
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False)
    return path


def add_regions(reference):
    starts = 1000 * np.arange(len(reference))
    return reference.assign(chrom="chr1", start=starts, end=starts + 100)


def get_rows(result, cell_type):
    return result.estimates[result.estimates.cell_type == cell_type].set_index("sample")


def match_components(result, truth):
    errors = np.square(truth.to_numpy()[:, :, None] - result.fractions.to_numpy()[:, None]).mean(axis=0)
    return result.fractions.iloc[:, linear_sum_assignment(errors)[1]].set_axis(truth.columns, axis=1)


def simulate_tumours(rng, changed_proportion=0.2, marker_count=3000):
    """Tumours, controls, the fractions of tumour DNA, and the pure tumour's levels."""
    probes, purities = [f"cg{n:08d}" for n in range(marker_count)], np.array([0, 0, 0.2, 0.4, 0.6, 0.9])
    normal = rng.choice([0.04, 0.5, 0.95], marker_count)
    changes = (rng.random(marker_count) < changed_proportion) * rng.choice([1, 1, 0.5], marker_count)
    tumour = normal + changes * (np.where(normal < 0.5, 0.95, 0.04) - normal)
    mixed = np.outer(normal, 1 - np.pad(purities, (0, 20))) + np.outer(tumour, np.pad(purities, (0, 20)))
    levels = pd.DataFrame(mixed + rng.normal(0, 0.015, mixed.shape), probes).clip(0, 1).add_prefix("s")
    return levels.iloc[:, :6], levels.iloc[:, 6:], purities, tumour


def test_the_simplex_gradient_equals_finite_differences(rng, monkeypatch):
    space = simplex.Subspace(rng.random(50), rng.normal(0, 0.2, (50, 2)), rng.normal(0, 0.3, (2, 9)), (0.0, 1.0))

    def check_gradient(compute_loss, start, **_):
        expected = approx_fprime(start, lambda point: compute_loss(point)[0], 1e-4)
        assert compute_loss(start)[1] == pytest.approx(expected, rel=0.03, abs=0.05)
        raise StopIteration

    monkeypatch.setattr(simplex, "minimize", check_gradient)
    with pytest.raises(StopIteration):
        simplex.fit_vertices(space, np.array([[1, -0.5, -0.4], [0, 0.6, -0.7]]), 1, 0.3)


def test_singular_values_and_level_codes(rng):
    matrix = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 40)) + rng.normal(0, 0.1, (200, 40))
    assert decompose_matrix(matrix, 3)[0] == pytest.approx(np.linalg.svdvals(matrix)[:3])
    levels = np.append(rng.uniform(-0.25, 1.25, 1000), [np.nan, -0.25, 1.25])
    assert decode_levels(encode_levels(levels)) == pytest.approx(levels, abs=2e-5, nan_ok=True)


@pytest.mark.parametrize("data", ["arrays", "counts"])
def test_cohort_learns_a_missing_type_and_its_reference_is_reusable(data, rng, run):
    betas, reference, truth = simulate_blood(rng)
    incomplete = reference.drop(columns="type0")
    if data == "counts":
        write_counts("samples.tsv", betas, rng)
        incomplete = add_regions(incomplete)
    else:
        betas.mask(rng.random(betas.shape) < 0.05).to_csv("samples.tsv", sep="\t")
    incomplete.to_csv("reference.tsv", sep="\t")
    assert "lacks: 1" in run("regress-deconv", "samples.tsv", "--reference", "reference.tsv", "--method", "cohort")
    result = deconvolve("samples.tsv", "reference.tsv", "cohort")
    unknown = get_rows(result, "unknown")
    assert compute_max_difference(result.fractions, read_table("methcensus.fractions.tsv")) < 1e-9
    assert (unknown.fraction - truth.type0).abs().mean() < 0.03 and truth.type0.between(unknown.low, unknown.high).all()
    reused = deconvolve("samples.tsv", "methcensus.learned.reference.tsv").fractions
    assert (reused.missing_1 - unknown.fraction).abs().max() < 0.01 and set(result.samples.status) == {"good"}


def test_cohort_finds_a_type_that_only_the_invariant_probes_show(rng):
    levels, types = simulate_purified(rng, n_types=5)
    mixed = simulate_mixtures(levels, types[1::2], 30)
    reference = select_markers(levels, types[::2][lambda labels: labels != "type4"]).reference
    result = deconvolve(mixed.levels, reference, "cohort")
    assert (result.fractions.unknown - mixed.truth.type4).abs().mean() < 0.04
    assert set(result.learned_reference.query("target == 'missing_1'").index) == set(levels.index[80:100])


def test_cohort_learns_two_missing_types(rng):
    betas, reference, truth = simulate_blood(rng, sample_count=60)
    result = deconvolve(betas, reference.iloc[:, 2:], "cohort", unknowns=3)
    assert result.qc["cohort"]["missing_types"] == 2
    assert (result.fractions.unknown - truth.type0 - truth.type1).abs().mean() < 0.04


@pytest.mark.parametrize("artefact", ["none", "plate", "laboratory"])
def test_cohort_reports_nothing_if_nothing_is_missing(artefact, rng):
    betas, reference, _ = simulate_blood(rng)
    if artefact == "plate":
        betas.iloc[:, :20] = 0.08 + 0.85 * betas.iloc[:, :20]
    betas += (artefact == "laboratory") * rng.normal(0, 0.03, (len(betas), 1))
    result = deconvolve(betas, reference, "cohort")
    assert result.qc["cohort"]["missing_types"] == 0 and result.fractions.equals(deconvolve(betas, reference).fractions)


def test_cohort_joins_files_with_different_probes(rng):
    betas, reference, truth = simulate_blood(rng, sample_count=14)
    result = deconvolve([betas.iloc[5:, :7], betas.iloc[:-5, 7:]], reference.iloc[:, 1:], "cohort")
    assert (result.fractions.unknown - truth.type0).abs().mean() < 0.05


@pytest.mark.parametrize("data", ["arrays", "counts"])
def test_components_recover_the_fractions_and_their_number(data, rng, tmp_path):
    betas, _, truth = simulate_blood(rng, type_count=4, sample_count=40)
    samples = (
        betas.mask(rng.random(betas.shape) < 0.05) if data == "arrays" else write_counts(tmp_path / "s", betas, rng)
    )
    result = deconvolve(samples, components="auto")
    assert list(result.fractions) == [f"component_{n}" for n in (1, 2, 3, 4)] and set(result.samples.status) == {"good"}
    assert np.sqrt(np.mean((match_components(result, truth) - truth) ** 2)) < 0.05
    assert (result.components.stability > 0.95).all() and set(result.estimates.method) == {"components"}
    assert result.estimates.eval("low <= fraction <= high").all()


def test_components_are_named_and_sex_is_none_of_them(publish, rng, run):
    betas, reference, truth = simulate_blood(rng, type_count=3, sample_count=30)
    publish.add_plain_table("tissues", reference)
    x_linked = pd.DataFrame(np.outer(np.ones(200), np.arange(30) % 2 * 0.45 + 0.05), columns=betas.columns)
    betas = pd.concat([betas, x_linked.rename("cg1{:07d}".format)])
    betas.to_csv("betas.csv")
    contigs = np.repeat(["chr1", "chrX"], [300, 200])
    pd.DataFrame({"chrom": contigs, "pos": np.arange(1, 501)}, betas.index).rename_axis("probe").to_csv("probes.csv")
    assert "nearest to type" in run("regress-deconv", "betas.csv", "--components", "auto", "--probes", "probes.csv")
    nearest, fractions = read_table("methcensus.components.tsv").nearest_type, read_table("methcensus.fractions.tsv")
    assert compute_max_difference(fractions.rename(columns=nearest), truth) < 0.15
    assert json.loads(Path("methcensus.qc.json").read_text())["components"]["sex_linked_markers_left_out"] == 200


@pytest.mark.parametrize(("female_count", "sample_count"), [(15, 30), (2, 30), (9, 12)])
def test_sex_is_no_component_without_positions(rng, female_count, sample_count):
    betas = simulate_blood(rng, type_count=3, sample_count=sample_count)[0]
    is_female = np.arange(sample_count) < female_count
    islands = 0.05 + np.outer(rng.uniform(0.25, 0.55, 120), is_female)
    others = 0.9 - np.outer(rng.uniform(0.15, 0.35, 60), is_female)
    x_linked = pd.DataFrame(np.vstack([islands, others]), columns=betas.columns).rename("cg1{:07d}".format)
    x_linked = (x_linked + rng.normal(0, 0.02, x_linked.shape)).clip(0, 1).mask(rng.random(x_linked.shape) < 0.02)
    result = deconvolve(pd.concat([betas, x_linked]), components=3)
    assert result.qc["components"]["sex_linked_markers_left_out"] == 180
    assert compute_max_difference(result.fractions, deconvolve(betas, components=3).fractions) < 1e-6


def test_genotypes_and_two_groups_of_mixtures_are_not_taken_for_sex(rng):
    betas, reference, _ = simulate_blood(rng, type_count=2, sample_count=30)
    genotypes = 0.05 + 0.45 * (rng.random((300, 30)) < 0.3)
    two_groups = reference.to_numpy() @ np.repeat([[1, 0.5], [0, 0.5]], 15, axis=1)
    for levels in (np.vstack([betas, genotypes]), two_groups):
        blocks = np.array_split(levels + rng.normal(0, 0.01, levels.shape), 3)
        assert not recognise_sex_linked(blocks.copy).any()


@pytest.mark.parametrize("changed_proportion", [0.08, 0.5])
def test_purity_does_not_depend_on_how_many_markers_change(changed_proportion, rng):
    tumours, controls, purities, _ = simulate_tumours(rng, changed_proportion)
    result = deconvolve(tumours.mask(rng.random(tumours.shape) < 0.1), controls=controls, ploidy=2)
    rows = get_rows(result, "unknown")
    assert list(result.fractions) == ["normal", "unknown"] and set(result.samples.status) == {"good"}
    assert rows.fraction.to_numpy() == pytest.approx(purities, abs=0.04) and rows.detected.tolist() == list(
        purities > 0
    )
    assert ((rows.low <= purities) & (purities <= rows.high)).all()


def test_purity_writes_the_tumour_levels_and_allows_for_ploidy(rng, run):
    tumours, controls, purities, pure = simulate_tumours(rng)
    tumours.to_csv("tumours.csv")
    controls.to_csv("controls.csv")
    Path("sheet.csv").write_text("Sample,File,Control\nt,tumours.csv,no\nc,controls.csv,TRUE\n")
    run("regress-deconv", "--samples", "sheet.csv", "--ploidy", 4)
    assert read_table("methcensus.fractions.tsv").unknown.to_numpy() == pytest.approx(
        purities / (2 - purities), abs=0.04
    )
    levels = read_table("methcensus.tumour.tsv.gz")
    assert levels.s0.isna().all() and np.abs(levels.s4 - pure).mean() < 0.03
    assert levels.to_numpy() == pytest.approx(
        deconvolve(tumours, controls=controls).tumour_levels.to_numpy(), abs=1e-5, nan_ok=True
    )


def test_purity_from_count_files(rng, tmp_path):
    tumours, controls, purities, _ = simulate_tumours(rng, marker_count=1000)
    positions, paths = 500 * np.arange(1000).repeat(2) + np.tile([11, 21], 1000), []
    for name, levels in pd.concat([tumours, controls.iloc[:, :6]], axis=1).items():
        methylated = rng.binomial(200, levels.repeat(2))
        columns = ["chr1", positions, positions, methylated / 2, methylated, 200 - methylated]
        paths.append(tmp_path / f"{name}.cov")
        pd.DataFrame(dict(enumerate(columns))).to_csv(paths[-1], sep="\t", header=False, index=False)
    result = deconvolve(paths[:6], controls=paths[6:], ploidy=2)
    assert result.fractions.unknown.to_numpy() == pytest.approx(purities, abs=0.06)


def test_a_tumour_with_another_range_or_too_few_values_is_not_good(rng):
    tumours, controls, _, _ = simulate_tumours(rng)
    tumours = tumours.assign(s0=0.15 + 0.7 * tumours.s0, s1=tumours.s1[:50])
    samples = deconvolve(tumours, controls=controls).samples
    assert samples.status[:3].tolist() == ["doubtful", "failed", "good"] and "have moved" in samples.reason["s0"]


@pytest.mark.parametrize("data", ["arrays", "counts"])
def test_controls_remove_the_false_tumour_of_a_biased_reference(data, rng, tmp_path):
    _, reference, _ = simulate_blood(rng)
    fractions = np.pad(rng.dirichlet([60, 30, 10], 40), ((0, 0), (0, 3)))
    fractions[:10] = 0.9 * fractions[:10] + 0.1 * np.eye(6)[5]
    biased = reference.to_numpy() @ fractions.T * 0.9 + 0.1 * reference[["type4"]].to_numpy()
    levels = pd.DataFrame(biased + rng.normal(0, 0.01, biased.shape), reference.index).clip(0, 1).add_prefix("s")
    samples, controls = levels.iloc[:, :20], levels.iloc[:, 20:]
    if data == "counts":
        samples, controls = (write_counts(tmp_path / n, t, rng) for n, t in (("s", samples), ("c", controls)))
        reference = add_regions(reference)
    result = deconvolve(samples, reference, controls=controls)
    tumour = get_rows(result, "type5")
    assert deconvolve(samples, reference).fractions.type4.min() > 0.05 > 5 * result.fractions.type4[10:].max()
    assert tumour.detected.tolist() == [True] * 10 + [False] * 10 and not get_rows(result, "type4").detected[10:].any()
    assert ((tumour.low < 0.09) & (tumour.high > 0.09))[:10].all() and set(result.samples.status) == {"good"}
    assert result.fractions.sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_sample_that_is_also_a_control_is_left_out_of_the_controls(rng):
    betas, reference, _ = simulate_blood(rng, sample_count=8)
    included, excluded = (deconvolve(betas[["s0"]], reference, controls=betas.iloc[:, n:]) for n in (0, 1))
    assert compute_max_difference(included.fractions, excluded.fractions) < 0.05
    levels = betas.to_numpy().T
    left_out = Controls(list(betas), levels, None).summarise(excluded=0)
    assert np.array(left_out) == pytest.approx(np.array(Controls(list(betas)[1:], levels[1:], None).summarise()))


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        ("--reference reference.tsv --method cohort", "at least 10 samples to learn from, and there are 8", 1),
        ("--components 3", "3 components need at least 12 samples", 1),
        ("--controls few.csv", "at least 5 control samples with values, and there are 2", 1),
        ("--controls few.csv --reference reference.tsv", "at least 5 control samples", 1),
        ("--reference reference.tsv --method controls", "needs --controls", 1),
        ("--reference reference.tsv --controls betas.csv --method rpc", "only by the method controls", 1),
        ("--reference reference.tsv --controls plasma_3.cov.gz --probes probes.tsv", "must all be arrays", 1),
        ("--controls plasma_3.cov.gz", "partly arrays and partly sequencing", 1),
        ("--components 2 --reference reference.tsv", "Omit one", 2),
        ("", "give --reference", 2),
    ],
)
def test_unusable_requests_are_refused(arguments, message, status, demo_files, assert_command_fails):
    pd.read_csv("betas.csv").iloc[:, :3].to_csv("few.csv", index=False)
    assert message in assert_command_fails("regress-deconv", "betas.csv", *arguments.split(), status=status)


def test_a_sheet_with_an_unclear_control_column_is_refused(demo_files):
    with pytest.raises(InputError, match="'maybe' in the column control"):
        deconvolve([], samples=pd.DataFrame({"sample": ["a"], "file": ["betas.csv"], "control": ["maybe"]}))


def test_real_tumours_and_plasma(tmp_path):
    tumours, normals, truth = (
        get_real_data(f"truth/tcga_lusc_purity/{n}.tsv.gz") for n in ("tumours", "normals", "truth")
    )
    purities, expected = deconvolve(tumours, controls=normals).fractions.unknown, read_table(truth).tumour
    assert purities.corr(expected) >= 0.85 and np.sqrt(np.mean((purities - expected) ** 2)) <= 0.1
    plasma, reference = (get_real_data(f"truth/metdecode_plasma/{n}_294.tsv.gz") for n in ("plasma", "reference"))
    pd.read_csv(plasma, sep="\t").filter(regex="^(chrom|start|end|Control)").to_csv(tmp_path / "c.csv", index=False)
    rows = deconvolve(plasma, reference, controls=tmp_path / "c.csv").estimates
    healthy = rows[rows["sample"].str.startswith("Control") & rows.cell_type.str.isupper()].groupby("sample")
    assert healthy.fraction.sum().median() <= 0.01 and healthy.detected.any().mean() <= 0.05
