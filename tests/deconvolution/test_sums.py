"""Sums of cell types: their intervals, the grouping table, and the natural groups."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve, gather_results
from methcensus.core.catalogue import GROUPINGS, find_natural_groups
from methcensus.deconvolution.methods.auto.fit import Solution, eliminate_free_terms, make_contrasts
from support import read_table, simulate_blood

T_CELLS = {"T cells": ["CD4T", "CD8T"]}
BLOOD_TYPES = ["B", "NK", "CD4T", "CD8T", "Mono", "Neutro", "Eosino"]
COMMAND = ("regress-deconv", "betas.csv", "--reference", "reference.tsv")


def get_sums(result, group, method="auto"):
    return result.sums[(result.sums.group == group) & (result.sums.method == method)].set_index("sample")


def get_estimates(result, cell_type):
    return result.estimates.query("cell_type == @cell_type and method == 'auto'").set_index("sample")


def assert_consistent(result):
    """Each sum is that of the fractions table, and lies in its interval."""
    for group, members in result.qc["groups"].items():
        rows = get_sums(result, group, result.qc["methods"][0])
        assert rows.fraction.to_numpy() == pytest.approx(result.fractions[members].sum(axis=1).to_numpy())
        assert ((rows.low >= 0) & (rows.low <= rows.fraction) & (rows.fraction <= rows.high)).all()
        assert (rows.high <= 1 + 1e-9).all()
    assert result.fractions.sum(axis=1).to_numpy() == pytest.approx(1)


def compute_coverage(rows, expected):
    return ((rows.low <= expected + 1e-9) & (expected - 1e-9 <= rows.high)).mean()


def convert_to_counts(path, levels, reference, rng, depth=100):
    """A wide table of counts, and the reference with the same regions."""
    regions = pd.DataFrame({"chrom": "chr1", "start": 1000 * np.arange(len(levels))}).eval("end = start + 100")
    counts = {}
    for name, column in levels.items():
        counts |= {f"{name}_meth": rng.binomial(depth, column), f"{name}_depth": np.full(len(column), depth)}
    regions.join(pd.DataFrame(counts)).to_csv(path, sep="\t", index=False)
    return path, reference.join(regions.set_axis(reference.index))


def test_the_variance_of_a_sum_is_that_of_simulated_fits(rng):
    design, fractions = rng.random((200, 4)), np.array([0.2, 0.3, 0.4, 0.1])
    design[:, 1] = 0.8 * design[:, 0] + 0.2 * design[:, 1]
    observed = design @ fractions + rng.normal(0, 0.01, (4000, 200))
    extended = np.column_stack([design, np.ones(200)]) / 0.01
    solution = Solution(
        eliminate_free_terms(np.tile(extended.T @ extended, (4000, 1, 1)), observed / 0.01 @ extended, 4)
    )
    contrasts = make_contrasts(np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool))
    expected = (solution.fractions @ contrasts.T).var(axis=0)
    assert solution.compute_variances(contrasts).mean(axis=0) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("data", ["arrays", "counts"])
def test_a_sum_of_similar_types_is_more_precise_than_either(data, rng, tmp_path):
    _, reference, truth = simulate_blood(rng)
    reference["type1"] = 0.95 * reference.type0 + 0.05 * reference.type1
    levels = (reference @ truth.T + rng.normal(0, 0.01, (len(reference), len(truth)))).clip(0, 1)
    if data == "counts":
        levels, reference = convert_to_counts(tmp_path / "counts.tsv", levels, reference, rng)
    result = deconvolve(levels, reference, groups={"pair": ["type0", "type1"], "one": "type2"})
    pair, member = get_sums(result, "pair"), get_estimates(result, "type0")
    assert_consistent(result)
    assert compute_coverage(pair, truth.type0 + truth.type1) >= 0.95
    assert (pair.high - pair.low).mean() < 0.6 * (member.high - member.low).mean()
    assert pair.detected.mean() > 0.9 > 0.5 > member.detected.fillna(False).mean()
    columns = ["fraction", "low", "high", "detection_limit", "detected"]
    pd.testing.assert_frame_equal(get_sums(result, "one")[columns], get_estimates(result, "type2")[columns])


def test_the_noise_of_many_absent_types_is_not_detected_as_their_sum(rng, tmp_path):
    _, reference, _ = simulate_blood(rng, type_count=30)
    reference, absent = reference.iloc[:900], list(reference)[3:]

    def estimate_sum(fraction):
        fractions = np.tile([*(1 - fraction) * np.array([0.6, 0.3, 0.1]), *[fraction / 27] * 27], (30, 1))
        levels = pd.DataFrame(reference.to_numpy() @ fractions.T).add_prefix("s")
        inputs = convert_to_counts(tmp_path / "counts.tsv", levels, reference, rng, depth=10)
        result = deconvolve(*inputs, groups={"rest": absent, "blood": ["type0", "type1", "type2"]})
        assert compute_coverage(get_sums(result, "blood"), 1 - fraction) >= 0.9
        return get_sums(result, "rest"), result.estimates[result.estimates.cell_type.isin(absent)]

    rows, _ = estimate_sum(0)
    assert rows.fraction.min() > 0.02 and not rows.detected.any() and (rows.low == 0).all()
    rows, members = estimate_sum(limit := rows.detection_limit.median())
    assert rows.detected.mean() >= 0.85 and members.detected.mean() < 0.05 and compute_coverage(rows, limit) >= 0.9


def test_a_member_without_reads_widens_the_sum(rng, tmp_path):
    _, reference, truth = simulate_blood(rng, sample_count=10)
    truth = (0.85 * truth.assign(type5=0).div(1 - truth.type5, axis=0)).assign(type5=0.15)
    path, reference = convert_to_counts(tmp_path / "counts.tsv", reference @ truth.T, reference, rng)
    counts = pd.read_csv(path, sep="\t")
    reference["target"] = [f"type{row % 6}" for row in range(len(reference))]
    counts.loc[counts.index % 6 == 5, counts.columns[3:]] = 0
    counts.to_csv(path, sep="\t", index=False)
    result = deconvolve(path, reference, groups={"both": ["type0", "type5"], "unseen": "type5"})
    assert compute_coverage(get_sums(result, "both"), truth.type0 + truth.type5) == 1
    assert compute_coverage(get_estimates(result, "type0"), truth.type0 + truth.type5) < 0.5
    unseen = get_sums(result, "unseen")
    assert unseen.detected.isna().all() and (unseen.high == 1).all() and (unseen.fraction == 0).all()


@pytest.mark.parametrize("method", ["auto", "cohort"])
def test_unknown_counts_only_where_a_group_lists_it(method, rng):
    betas, reference, truth = simulate_blood(rng)
    groups = {"known": ["type1", "type2"], "with": ["type1", "type2", "Unknown"], "alone": "unknown"}
    result = deconvolve(betas, reference.drop(columns="type0"), [method, "rpc"], groups=groups)
    assert_consistent(result)
    assert result.fractions.unknown.max() > 0.2
    assert compute_coverage(get_sums(result, "with", method), truth.iloc[:, :3].sum(axis=1)) >= 0.95
    unknown, columns = result.estimates.query("cell_type == 'unknown'").set_index("sample"), ["fraction", "low", "high"]
    pd.testing.assert_frame_equal(get_sums(result, "alone", method)[columns], unknown[columns])
    assert get_sums(result, "with", "rpc").fraction.equals(get_sums(result, "known", "rpc").fraction)
    assert get_sums(result, "known", "rpc").low.isna().all() and get_sums(result, "alone", "rpc").fraction.isna().all()


def test_a_sum_of_excesses_over_controls(rng):
    _, reference, _ = simulate_blood(rng)
    fractions = np.pad(rng.dirichlet([60, 30, 10], 40), ((0, 0), (0, 3)))
    fractions[:10] = 0.8 * fractions[:10] + [0, 0, 0, 0, 0.1, 0.1]
    noise = rng.normal(0, 0.01, (len(reference), 40))
    levels = pd.DataFrame(reference.to_numpy() @ fractions.T + noise, reference.index).clip(0, 1).add_prefix("s")
    groups = {"tumour": ["type3", "type4", "type5"]}
    result = deconvolve(levels.iloc[:, :20], reference, controls=levels.iloc[:, 20:], groups=groups)
    rows = get_sums(result, "tumour", "controls")
    assert_consistent(result)
    assert rows.detected[:10].all() and rows.detected[10:].sum() <= 1 and (rows.low[:10] > 0.1).all()
    assert compute_coverage(rows, fractions[:20, 3:].sum(axis=1)) >= 0.95


def test_sums_across_a_split_type(rng):
    _, reference, truth = simulate_blood(rng)
    subtypes, is_fine = ["type3", "type4", "type5"], np.arange(len(reference)) % 6 >= 3
    reference.loc[is_fine, ["type0", "type1", "type2"]] = 0.5
    betas = (reference @ truth.T + rng.normal(0, 0.02, (len(reference), len(truth)))).clip(0, 1)
    coarse = reference.drop(columns=subtypes).assign(immune=reference[subtypes].mean(axis=1))
    fine = reference[subtypes][is_fine]
    groups = {"whole": ["immune", "type0"], "part": ["type3", "type4"], "mixed": ["type0", "type3"], "one": "type5"}
    result = deconvolve(betas, coarse[~is_fine], subtypes=("immune", fine), groups=groups)
    assert_consistent(result)
    assert result.qc["groups"]["whole"] == ["type0", *subtypes]
    for group, members in result.qc["groups"].items():
        assert compute_coverage(get_sums(result, group), truth[members].sum(axis=1)) >= 0.95
    columns = ["fraction", "low", "high", "detection_limit", "detected"]
    pd.testing.assert_frame_equal(get_sums(result, "one")[columns], get_estimates(result, "type5")[columns])
    natural, undivided = (
        deconvolve(betas, coarse[~is_fine], subtypes=("immune", fine)),
        deconvolve(betas, coarse[~is_fine]),
    )
    pd.testing.assert_frame_equal(get_sums(natural, "immune")[columns], get_estimates(undivided, "immune")[columns])


def test_calibration_moves_the_interval_with_the_sum(rng):
    _, reference, truth = simulate_blood(rng)
    biased = truth * [1.6, 1.6, 1, 1, 1, 1]
    betas = reference @ biased.div(biased.sum(axis=1), axis=0).T + rng.normal(0, 0.005, (len(reference), len(truth)))
    groups, expected = {"pair": ["type0", "type1"]}, truth.type0 + truth.type1
    before, after = (deconvolve(betas.clip(0, 1), reference, groups=groups, calibrate=t) for t in (None, truth))
    assert_consistent(after)
    assert (
        compute_coverage(get_sums(before, "pair"), expected)
        < 0.2
        < 0.7
        < compute_coverage(get_sums(after, "pair"), expected)
    )


def test_natural_groups_follow_the_names_of_the_cell_types(rng):
    betas, reference, _ = simulate_blood(rng, type_count=7, sample_count=3)
    assert deconvolve(betas, reference).sums is None
    reference.columns = BLOOD_TYPES
    result = deconvolve(betas.assign(failed=np.nan), reference)
    assert result.qc["groups"] == T_CELLS | {
        "Lymphocytes": ["B", "NK", "CD4T", "CD8T"],
        "Granulocytes": ["Neutro", "Eosino"],
        "Myeloid cells": ["Mono", "Neutro", "Eosino"],
    }
    assert result.sums.query("sample == 'failed'").iloc[:, 3:].isna().all(axis=None)
    excluded = deconvolve(betas, reference, exclude=["Eosino", "NK"]).qc["groups"]
    assert excluded == T_CELLS | {"Lymphocytes": ["B", "CD4T", "CD8T"], "Myeloid cells": ["Mono", "Neutro"]}
    assert deconvolve(betas, reference.rename(columns={"B": "my cells"})).sums is None


@pytest.mark.parametrize("grouping", [grouping for grouping in GROUPINGS if "Blood" in grouping])
def test_blood_and_non_blood_partition_an_atlas(grouping):
    cell_types = sorted({name for names in grouping.values() for name in names} - grouping.keys())
    groups = find_natural_groups(cell_types)
    assert sorted(groups["Blood"] + groups["Non-blood"]) == cell_types


@pytest.mark.parametrize(
    "text",
    [
        "group\tcell_type\nT cells\tCD4T\nT cells\tCD8T\n",
        "\ufeffGroups\r\n\r\nCell Type;Lineage;note\r\ncd8t;T cells;x\r\nB;;\r\n;;\r\nCD4-T; t CELLS ;\r\nNK;NA;\r\n",
        'Group,Cell types\nT cells,"CD4T, CD8T"\nT cells,CD4T\n',
        "group\tmembers\nT cells\tCD8T; CD4T\n",
    ],
)
def test_a_grouping_table_as_users_type_it(text, demo_files, run):
    Path("groups.txt").write_text(text, encoding="utf-8")
    assert "Mean sums: T cells" in run(*COMMAND, "--groups", "groups.txt")
    deconvolve("betas.csv", "reference.tsv", groups=T_CELLS, prefix="library")
    assert Path("methcensus.sums.tsv").read_bytes() == Path("library.sums.tsv").read_bytes()
    assert json.loads(Path("methcensus.qc.json").read_text())["groups"] == T_CELLS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("group,cell_type\nT,CD4T\nT,CD8\n", "has 'CD8', which is not a cell type of the reference. Did you mean CD8T"),
        ("group,cell_type\nGut,Colon\n", "It has Neutrophil, Monocyte"),
        ("group,cell_type\nT,CD4T\n,CD8T\n", "line 3: 'CD8T' has no group"),
        ("group,cell_type\nT,\n", "has no cell type"),
        ("cell_type,group\nB,\n", "has 0 groups"),
        ("T cells,Myeloid\nCD4T,Monocyte\n", "Give a row for each cell type of each group"),
        ("group,cell_type\n" + "".join(f"g{index},B\n" for index in range(1001)), "1 to 1,000"),
    ],
    ids=lambda value: value[:24],
)
def test_an_unusable_grouping_table_is_refused(text, message, demo_files, assert_command_fails):
    Path("groups.csv").write_text(text)
    assert message in assert_command_fails(*COMMAND, "--groups", "groups.csv")


def test_a_group_without_fitted_types_is_reported(demo_files):
    groups = T_CELLS | {"Gut": "Colon", "Innate": "NK"}
    result = deconvolve("betas.csv", "reference.tsv", groups=groups, exclude=["NK", "CD8T"])
    assert result.qc["groups"] == {"T cells": ["CD4T"]} and "no sum for Gut, Innate" in result.qc["warnings"][0]
    with pytest.raises(InputError, match="--groups has no effect without --reference"):
        deconvolve("betas.csv", components=2, groups=groups)


def test_gather_joins_the_runs_that_have_sums_and_a_rerun_removes_them(demo_files, run):
    betas = pd.read_csv("betas.csv", index_col=0)
    first = deconvolve(betas.iloc[:, :2], "reference.tsv", groups={"1": ["CD4T", "CD8T"]}, prefix="first")
    deconvolve(betas.iloc[:, 2:], "reference.tsv", prefix="second")
    gathered = gather_results("second", "first", prefix="all")
    pd.testing.assert_frame_equal(gathered.sums, first.sums, check_dtype=False)
    assert gathered.qc["groups"] == first.qc["groups"] and len(read_table("all.sums.tsv")) == 2
    deconvolve(betas.iloc[:, :2], "reference.tsv", prefix="first")
    assert gather_results("second", "first", prefix="all").sums is None and not list(Path().glob("*.sums.tsv"))
