"""The coverage and width of the intervals of sums of cell types, for docs/sums.md. No constant is fitted to sums."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

import estimator_sets as sets
from estimator_scores import MIN_OVERLAP, align_truth, get_column, print_table
from harness import run_jobs
from methcensus import deconvolve

RANDOM_GROUP_COUNT, DRAW_COUNT = 50, 50
UNCOVERED_TYPES = ("Bone-Osteob", "Colon-Fibro", "Dermal-Fibro", "Epid-Kerat", "Gallbladder", "Heart-Fibro")
UNCOVERED_TYPES += ("Megakaryocytes", "Skeletal-Musc", "Smooth-Musc")  # the sorted reads avoid their markers


def score_sums(
    known: sets.KnownSet, groups: Mapping[str, Sequence[str]] | None = None, exclude: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each sample and group. `added_width` is that of adding the members' bounds."""
    result = deconvolve(known.levels, known.reference, groups=groups, exclude=exclude, min_overlap=MIN_OVERLAP)
    assert result.sums is not None
    truth, low, high = align_truth(known, result), get_column(result, "low"), get_column(result, "high")
    tables = []
    for group, members in result.qc["groups"].items():
        rows, expected = result.sums[result.sums.group == group].set_index("sample"), truth[members].sum(axis=1)
        rows = rows.loc[expected.index]
        scores = {
            "truth": expected,
            "bias": rows.fraction - expected,
            "coverage": expected.between(rows.low - 1e-9, rows.high + 1e-9),
            "width": rows.high - rows.low,
            "added_width": high[members].sum(axis=1).clip(upper=1) - low[members].sum(axis=1),
            "detected": rows.detected.astype(float),
            "limit": rows.detection_limit,
        }
        tables.append(pd.DataFrame(scores).assign(name=known.name, group=group))
    return pd.concat(tables)


def draw_groups(cell_types: Sequence[str], seed: int) -> dict[str, list[str]]:
    """Each leaves out at least two cell types, so that it is not the complement of one."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, len(cell_types) - 1, RANDOM_GROUP_COUNT)
    return {f"group_{index}": rng.choice(cell_types, size, replace=False).tolist() for index, size in enumerate(sizes)}


def evaluate_random_groups() -> None:
    tables = []
    for seed, known in enumerate([*sets.iter_array_sets(), sets.simulate_metdecode_mixtures()]):
        assert known.truth is not None
        if known.truth.shape[1] >= 4:
            tables.append(score_sums(known, draw_groups(list(known.truth), seed)))
    table = pd.concat(tables).groupby("name", sort=False)[["coverage", "width", "added_width"]].mean()
    print_table("Random groups", table)


def evaluate_plasma() -> None:
    blood = pd.Series(sets.PLASMA).drop(["Liver-Hep", "Endothel"])
    tables = []
    for seed, liver in enumerate((0, 0.05, 0.1, 0.2), 1000):
        fractions = pd.concat([blood * (1 - liver) / blood.sum(), pd.Series({"Liver-Hep": liver})])
        truth = pd.DataFrame([fractions] * DRAW_COUNT).rename("sums_{}".format)
        known = sets.draw_read_mixtures(f"Blood with {liver:.0%} liver", truth, seed)
        tables += [score_sums(known).assign(atlas=40), score_sums(known, exclude=UNCOVERED_TYPES).assign(atlas=31)]
    table = pd.concat(tables)
    selected = table[table.group.isin(["Non-blood", "Lymphocytes", "Pancreas"])]
    print_table("Plasma-like", selected.groupby(["atlas", "group", "name"], sort=False).mean().sort_index(level=[0, 1]))
    print_table("All natural groups", table.groupby("atlas")[["coverage", "width", "added_width"]].mean())
    print_table("Absent groups", table[table.truth == 0].groupby("atlas").detected.agg(["sum", "count"]))


def evaluate_real_plasma() -> None:
    """The sum of the tumour types. A control is scored against the other controls."""
    samples, reference = (sets.DATA / f"truth/metdecode_plasma/{name}_294.tsv.gz" for name in ("plasma", "reference"))
    groups = {"Tumour": [name for name in deconvolve(samples, reference).fractions if name.isupper()]}
    pd.read_csv(samples, sep="\t").filter(regex="^Control|^(?!.*_(meth|depth)$)").to_csv(
        "healthy.tsv", sep="\t", index=False
    )
    for controls in (None, "healthy.tsv"):
        rows = deconvolve(samples, reference, groups=groups, controls=controls).sums
        assert rows is not None
        by_donor = rows.groupby(rows["sample"].str.startswith("Control").rename("healthy"))
        print_table(f"Controls: {controls}", by_donor.agg({"fraction": "median", "detected": ["sum", "size"]}))


if __name__ == "__main__":
    run_jobs(__doc__, [evaluate_random_groups, evaluate_plasma, evaluate_real_plasma])
