"""Fit the constants of the default estimator, and score each study with constants that were fitted without it.

Each job searches one group of constants, with the others as committed. It prints the values that all studies select,
which are those of deconvolution/methods/auto/constants.py, and the held-out figures of docs/accuracy.md.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import estimator_sets as sets
from estimator_scores import compute_rmse, fit_set, print_table, score_fractions, score_statuses, search_grid
from harness import run_jobs
from methcensus.deconvolution.methods.auto import constants
from methcensus.formats.results.reference import read_reference
from methcensus.loaders.marker_reader import MarkerReader

MIN_COVERAGE = 0.95
MAX_FALSE_ALARMS = 0.2


def list_array_cases() -> list[tuple[str, sets.KnownSet, float]]:
    """Each set as a plain table with RPC's error, and as a built reference with the least of three methods' errors."""
    cases = []
    for known in sets.iter_array_sets():
        plain = replace(known, reference=sets.make_plain_table(known.reference))
        errors = {method: compute_rmse(plain, fit_set(plain, method)) for method in ("rpc", "nnls", "cp")}
        cases.append(("plain", plain, errors["rpc"]))
        if "target" in known.reference:
            cases.append(("replicates", known, min(errors.values())))
    return cases


def score_array_cases(cases: list[tuple[str, sets.KnownSet, float]]) -> pd.DataFrame:
    rows = [
        {"study": known.study, "name": known.name, "reference": form, "peer": peer_error, **score_fractions(known)}
        for form, known, peer_error in cases
    ]
    table = pd.DataFrame(rows).groupby(["reference", "study", "name"], sort=False, as_index=False).mean()
    return table.assign(ratio=table.rmse / table.peer)


def evaluate_array_fit() -> None:
    cases = list_array_cases()
    grid = {"CONTRAST_POWER": (0, 0.5, 1), "CURVATURE_SD": (0.03, 0.1)}
    grid |= {"RANDOM_EFFECT_VARIANCE": (0.1, 0.3, 1)}
    table = search_grid(
        constants, grid, lambda: score_array_cases(cases), lambda rows: rows.groupby("study").ratio.mean().mean()
    )
    table = table.pivot(index="name", columns="reference", values=["peer", "ratio"])
    print_table("Held-out RMSE over the peer's", pd.concat([table, table.mean().to_frame("Mean").T]))


def evaluate_array_intervals() -> None:
    def compute_loss(rows: pd.DataFrame) -> float:
        rows = rows[rows.study != "Du"]  # no residual shows its bias
        return rows.width.mean() + 10 * max(MIN_COVERAGE - rows.coverage.min(), 0)

    cases, grid = list_array_cases(), {"MARKER_CORRELATION": (0.1, 0.15, 0.2, 0.25, 0.3), "BIAS_VARIANCE": (2, 4, 6)}
    table = search_grid(constants, grid, lambda: score_array_cases(cases), compute_loss)
    print_table("Held-out intervals", table.pivot(index="name", columns="reference", values=["coverage", "width"]))


def evaluate_foreign_test() -> None:
    known_sets = [*sets.iter_missing_type_sets(), *sets.iter_tissue_sets()]

    def score_sets() -> pd.DataFrame:
        parts = (score_statuses(k).assign(study=k.study, name=k.name, is_blood=k.is_blood) for k in known_sets)
        return pd.concat(parts).groupby(["study", "name", "is_blood", "is_complete"], as_index=False).mean()

    def compute_loss(rows: pd.DataFrame) -> float:
        false_alarms, wrong = 1 - rows[rows.is_complete].good, rows[rows.is_blood & ~rows.is_complete].wrong
        return wrong.mean() + 0.2 * false_alarms.mean() + (false_alarms - MAX_FALSE_ALARMS).clip(0).sum()

    grid = {"MAX_SIGNAL": (0.06, 0.08, 0.1), "MAX_REPLICATE_SIGNAL": (0.05, 0.06, 0.07, 0.08)}
    grid |= {"MAX_CONSENSUS": (0.12, 0.15), "MIN_AGREEING_MARKERS": (8, 20)}
    table = search_grid(constants, grid, score_sets, compute_loss).set_index("name")
    columns = {"good if complete": table[table.is_complete].good, "wrongly good": table[~table.is_complete].wrong}
    print_table("Held-out statuses", pd.DataFrame(columns))


def evaluate_short_fragments() -> None:
    """By maximum likelihood, on the reads of the cell types that the plasma-like mixtures lack."""
    atlas, reads, parts = read_reference(sets.ATLAS), sets.read_sorted_reads(), []
    reader, path = MarkerReader(atlas, atlas.regions, None, keep_segments=False), Path("one_type.epiread")
    for name in sets.list_solid_types():
        reads[reads[10] == name].to_csv(path, sep="\t", header=False, index=False)
        proportions = atlas.levels.values[:, atlas.cell_types.index(name)]
        parts.append((proportions, reader.read_calls(path, None).reads[0].short))
    proportions, short = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
    is_present = ~np.isnan(proportions)

    def compute_deviance(curve: np.ndarray, uniform: np.ndarray, total: np.ndarray) -> float:
        expected = np.clip(curve[0] + curve[1] * proportions[is_present] ** curve[2], 1e-6, 1 - 1e-6)
        return -(uniform @ np.log(expected) + (total - uniform) @ np.log1p(-expected))

    fits = [
        minimize(compute_deviance, [0.02, 0.8, 1], tuple(counts), "Nelder-Mead").x for counts in short[..., is_present]
    ]
    print_table("SHORT_FRAGMENT_CURVES", pd.DataFrame(fits, [1, 2, 3], ["intercept", "slope", "power"]))


def evaluate_count_fit() -> None:
    known_sets = [sets.draw_solid_mixtures(30), sets.load_lister(), sets.simulate_metdecode_mixtures()]

    def score_sets() -> pd.DataFrame:
        return pd.DataFrame([{"study": k.study, "name": k.name, **score_fractions(k)} for k in known_sets])

    def compute_loss(rows: pd.DataFrame) -> float:
        shortfall = max(MIN_COVERAGE - rows.coverage.min(), 0) + max(rows.false_detection.max() - 0.05, 0)
        return np.log(rows.rmse * rows.width).mean() + 100 * shortfall

    grid = {"COUNT_CONTRAST_POWER": (0, 0.5, 1), "COUNT_CORRELATION": (0.05, 0.1, 0.25), "COUNT_BIAS_VARIANCE": (2, 6)}
    print_table("Held-out counts", search_grid(constants, grid, score_sets, compute_loss).set_index("name"))


if __name__ == "__main__":
    jobs = evaluate_array_fit, evaluate_array_intervals, evaluate_foreign_test, evaluate_short_fragments
    run_jobs(__doc__, [*jobs, evaluate_count_fit])
