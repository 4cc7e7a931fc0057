"""Scores of a method on a set with known fractions."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pandas as pd

from estimator_sets import KnownSet
from methcensus import deconvolve
from methcensus.api.regression import Deconvolution

MIN_OVERLAP = 0.05  # one laboratory's table has few of another's probes
LARGE_FOREIGN_FRACTION = 0.2


def fit_set(known: KnownSet, method: str = "auto") -> Deconvolution:
    return deconvolve(known.levels, known.reference, method, min_overlap=MIN_OVERLAP)


def get_column(result: Deconvolution, name: str) -> pd.DataFrame:
    """Samples × cell types."""
    return result.estimates.pivot(index="sample", columns="cell_type", values=name)


def align_truth(known: KnownSet, result: Deconvolution) -> pd.DataFrame:
    """For the reference's cell types and the samples that did not fail."""
    fitted = result.fractions.dropna().drop(columns="unknown", errors="ignore")
    return known.truth.reindex(index=fitted.index, columns=fitted.columns, fill_value=0.0)


def compute_rmse(known: KnownSet, result: Deconvolution) -> float:
    truth, fractions = align_truth(known, result), result.fractions
    if "Eosino" in truth:  # the truth has granulocytes
        truth, fractions = truth.drop(columns="Eosino"), fractions.assign(Neutro=fractions.Neutro + fractions.Eosino)
    return float(np.sqrt(np.mean((fractions.loc[truth.index, truth.columns] - truth).to_numpy() ** 2)))


def score_fractions(known: KnownSet) -> dict[str, float]:
    result = fit_set(known)
    truth = align_truth(known, result)
    low, high = (get_column(result, name).loc[truth.index, truth.columns] for name in ("low", "high"))
    is_covered, is_absent = (low <= truth + 1e-9) & (truth <= high + 1e-9), truth == 0
    is_detected = get_column(result, "detected").loc[truth.index, truth.columns]
    is_scored = is_detected.notna() | ~is_absent  # an absent type that is not estimable has a trivial interval
    return {
        "rmse": compute_rmse(known, result),
        "coverage": is_covered[is_scored].stack().mean(),
        "width": (high - low)[is_scored].stack().mean(),
        "false_detection": (is_detected.fillna(False) & is_absent).any(axis=1).mean(),
        "good": (result.samples.status == "good").mean(),
    }


def score_statuses(known: KnownSet) -> pd.DataFrame:
    """For each sample: `good`, and whether that is `wrong`. `is_complete` is true if the reference lacks no type."""
    result = fit_set(known)
    missing = [] if known.truth is None else known.truth.columns.difference(result.fractions.columns)
    foreign = known.truth[missing].sum(axis=1) if len(missing) else pd.Series(0.0, result.samples.index)
    low, high = (get_column(result, name).unknown[foreign.index] for name in ("low", "high"))
    is_good = result.samples.status == "good"
    is_wrong = is_good & ((foreign > LARGE_FOREIGN_FRACTION) | ~foreign.between(low, high))
    return pd.DataFrame({"good": is_good, "wrong": is_wrong, "is_complete": not len(missing)})


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format, na_rep='')}", flush=True)


def search_grid(
    constants: ModuleType,
    grid: Mapping[str, Sequence[float]],
    score_sets: Callable[[], pd.DataFrame],
    compute_loss: Callable[[pd.DataFrame], float],
) -> pd.DataFrame:
    """`score_sets` gives rows with a `study`. Returns each study's rows under the values that the others select."""
    tables = {}
    for values in product(*grid.values()):
        with patch.multiple(constants, **dict(zip(grid, values, strict=True))):
            tables[values] = score_sets()

    def select_values(excluded_study: str | None) -> tuple[float, ...]:
        return min(tables, key=lambda values: compute_loss(tables[values][tables[values].study != excluded_study]))

    selected = {study: select_values(study) for study in next(iter(tables.values())).study.unique()}
    rows = {"committed": [getattr(constants, name) for name in grid], "all studies": select_values(None)}
    rows |= {f"without {study}": values for study, values in selected.items()}
    print_table("Constants", pd.DataFrame.from_dict(rows, "index", columns=list(grid)))
    return pd.concat(tables[values][tables[values].study == study] for study, values in selected.items())
