"""False calls and power of `compare`, `ewas` and `celldmc`: the tables of docs/association.md.

A repeat has a false call if any row of the command's table has q < 0.05. DATA has the arthritis set (GSE42861) as
liu2013_ra_100.tsv.gz, liu2013_ra_100_reference.tsv.gz and liu2013_ra_100_samples.tsv.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

import methcensus

COLUMNS = ("compare", "ewas", "ewas, robust q", "celldmc", "celldmc --original")
PLANTED_COUNT = 50


@dataclass(frozen=True)
class Study:
    levels: pd.DataFrame
    fractions: pd.DataFrame
    sheet: pd.DataFrame  # its phenotype is `trait`
    options: dict = field(default_factory=dict)

    def find_calls(self) -> Iterator[pd.DataFrame]:
        """The rows that are called, for each of COLUMNS."""
        inputs = self.levels, self.fractions, self.sheet, "trait"
        yield methcensus.compare_groups(*inputs[1:], **self.options).query("q_value < 0.05")
        scan = methcensus.run_ewas(*inputs, **self.options)
        yield from (scan[scan[name] < 0.05] for name in ("q_value", "robust_q_value"))
        for is_original in (False, True):
            yield methcensus.celldmc(*inputs, original=is_original, **self.options).query("call != 0")


def read_arthritis_set(directory: Path) -> Study:
    levels, reference, sheet = (
        pd.read_csv(directory / f"liu2013_ra_100{suffix}", sep="\t", index_col=0)
        for suffix in (".tsv.gz", "_reference.tsv.gz", "_samples.tsv")
    )
    return Study(levels, methcensus.deconvolve(levels, reference).fractions, sheet, {"covariates": ["age", "gender"]})


def simulate_study(rng: np.random.Generator, probe_count: int = 1000, expansion: float = 1.0) -> Study:
    """Groups of 30, 20 and 10 subjects with one to three visits, and seven cell types, of which one is rare.

    Subjects have their own levels in each cell type. The noise has heavy tails, and 0.2% of values are outliers.
    The first cell type is `expansion` times as abundant in group B.
    """
    subjects = np.repeat(np.arange(60), rng.integers(1, 4, 60))
    groups, count = np.repeat(list("ABC"), [30, 20, 10])[subjects], len(subjects)
    noise = rng.normal(0, 0.35, (60, 7))[subjects] + rng.normal(0, 0.2, (count, 7))
    cells = [55, 16, 10, 8, 6, 4, 3] * np.exp(noise)
    cells[:, 0] *= np.where(groups == "B", expansion, 1)
    cells[:, -1] *= (rng.random(count) < 0.25) * rng.exponential(size=count)
    fractions = pd.DataFrame(cells / cells.sum(axis=1, keepdims=True)).add_prefix("type").rename("s{}".format)
    profiles = rng.uniform(0.25, 0.75, (probe_count, 1)) + rng.normal(0, 0.08, (probe_count, 7))
    personal = rng.normal(size=(probe_count, 60, 7))[:, subjects] * rng.exponential(0.02, (probe_count, 1, 1))
    levels = np.vecdot(profiles[:, None] + personal, fractions.to_numpy())
    levels += rng.standard_t(4, levels.shape) * rng.uniform(0.005, 0.02, (probe_count, 1))
    levels += (rng.random(levels.shape) < 0.002) * rng.normal(0, 0.2, levels.shape)
    frame = pd.DataFrame(levels.clip(0, 1), [f"cg{index:08d}" for index in range(probe_count)], fractions.index)
    sheet = pd.DataFrame({"trait": groups, "subject": subjects, "age": rng.normal(50, 9, 60)[subjects]}, frame.columns)
    return Study(frame, fractions, sheet, {"covariates": "age", "subject": "subject"})


def print_false_calls(label: str, draw_study: Callable[[], Study], repeats: int) -> None:
    """In brackets is the rate of the cell type that has the most."""
    results = [list(draw_study().find_calls()) for _ in range(repeats)]
    cells = []
    for tables in zip(*results, strict=True):
        cells.append(f"{np.mean([len(table) > 0 for table in tables]):.1%}")
        if "cell_type" in tables[0]:
            counts = pd.concat(table.cell_type.drop_duplicates() for table in tables).value_counts()
            cells[-1] += f" ({max(counts, default=0) / repeats:.1%})"
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def print_power(
    label: str, draw_study: Callable[[], Study], cell_type: str, size: float, repeats: int, rng: np.random.Generator
) -> None:
    """The proportion of planted probes that are found, and in brackets the mean proportion of calls that are false."""
    scores = []
    for _ in range(repeats):
        study = draw_study()
        is_case, levels = study.sheet.trait.isin([1, "B"]), study.levels.copy()
        planted = rng.choice(levels.index, PLANTED_COUNT, replace=False)
        signs = np.where(levels.loc[planted].mean(axis=1) < 0.5, 1, -1)
        levels.loc[planted] += size * np.outer(signs, study.fractions[cell_type] * is_case)
        for calls in list(replace(study, levels=levels).find_calls())[1:]:
            is_true = calls.probe.isin(planted) & (calls.get("cell_type", cell_type) == cell_type) & (calls.term != "C")
            scores.append([is_true.sum() / PLANTED_COUNT, (~is_true).sum() / max(len(calls), 1)])
    means = np.reshape(scores, (repeats, -1, 2)).mean(axis=0)
    print(f"| {label} | {' | '.join(f'{power:.0%} ({false:.1%})' for power, false in means)} |", flush=True)


def print_composition_shift(repeats: int, rng: np.random.Generator) -> None:
    rows = []
    for _ in range(repeats):
        study = simulate_study(rng, expansion=1.6)
        inputs = study.fractions, study.sheet, "trait"
        comparison = methcensus.compare_groups(*inputs, **study.options).query("term == 'B'")
        scan = methcensus.run_ewas(study.levels, *inputs, **study.options).attrs["scans"]["B"]
        is_called, effect = comparison.q_value < 0.05, comparison.iloc[0]
        calls = {"expanded type called": is_called.iloc[0], "another type called": is_called.iloc[1:].any()}
        calls["another type's plain difference"] = (comparison.difference_p_value.iloc[1:] < 0.05 / 14).any()
        calls["interval covers"] = effect.low < np.log2(1.6) < effect.high
        rows.append(scan | calls | {"any hit": scan["hits"] > 0})
    print(f"\nOne type is 1.6 times as abundant in group B. Means:\n{pd.DataFrame(rows).mean().round(3).to_string()}")


def permute_trait(study: Study, values: object, rng: np.random.Generator) -> Callable[[], Study]:
    return lambda: replace(study, sheet=study.sheet.assign(trait=rng.permutation(np.asarray(values))))


def print_real_false_calls(study: Study, repeats: int, rng: np.random.Generator) -> None:
    def print_row(label: str, values: object) -> None:
        print_false_calls(f"Arthritis, {label}", permute_trait(study, values, rng), repeats)

    print_row("50 against 50", study.sheet.disease)
    for size in (20, 10):
        print_row(f"{size} against {100 - size}", 1 * (np.arange(100) < size))
    print_row("a normal trait", rng.normal(size=100))
    print_row("a log-normal trait", rng.lognormal(0, 0.7, 100))


def print_real_power(study: Study, repeats: int, rng: np.random.Generator) -> None:
    for cell_type, size in (("Gran", 0.2), ("Gran", 0.4), ("CD8T", 0.8)):
        draw_study = permute_trait(study, study.sheet.disease, rng)
        print_power(f"Arthritis, {size} in {cell_type}", draw_study, cell_type, size, repeats, rng)


def draw_visit_study(rng: np.random.Generator) -> Study:
    study = simulate_study(rng)
    return replace(study, sheet=study.sheet.assign(trait=study.sheet.groupby("subject").cumcount().clip(0, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, only the simulated study is scored")
    parser.add_argument("--repeats", type=int, default=300)
    parser.add_argument("--seed", type=int, default=20270108)
    args = parser.parse_args()
    rng, real = np.random.default_rng(args.seed + 1), args.data and read_arthritis_set(args.data)
    print(f"| False calls | {' | '.join(COLUMNS)} |")
    if real:
        print_real_false_calls(real, args.repeats, np.random.default_rng(args.seed))
    print_false_calls("Simulated, three groups", lambda: simulate_study(rng), args.repeats // 2)
    print_false_calls("Simulated, later visits against the first", lambda: draw_visit_study(rng), args.repeats // 2)
    print(f"\n| Planted effect | {' | '.join(COLUMNS[1:])} |")
    repeats = max(args.repeats // 20, 1)
    if real:
        print_real_power(real, repeats, np.random.default_rng(args.seed + 2))
    print_power("Simulated, 0.3 in the largest type", lambda: simulate_study(rng), "type0", 0.3, repeats, rng)
    print_composition_shift(args.repeats // 2, rng)


if __name__ == "__main__":
    main()
