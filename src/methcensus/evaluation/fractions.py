"""Accuracy of estimated fractions: the metrics of De Ridder 2024, and the bias."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd  # for ranks; importing scipy.stats takes twice as long

from methcensus.core.dtypes import Floats
from methcensus.core.mixtures import SMALL_FRACTION

ALL_TYPES = "all"
MIN_JSD_FRACTION = 1e-4
RANK_DECIMALS = 12  # so that equal scores tie despite floating-point error


class Score(NamedTuple):
    cell_type: str
    samples: int  # that have both an estimate and a true fraction
    rmse: float
    bias: float  # for ALL_TYPES, the mean absolute bias of the cell types
    r2: float  # Spearman's correlation squared, with the sign of the correlation
    jsd: float
    small_rmse: float  # where the true fraction is under 3%
    accuracy: float  # the mean rank by RMSE, R² and JSD among all cell types of all runs; higher is better


def score_runs(runs: Sequence[tuple[Sequence[str], Floats, Floats]]) -> list[list[Score]]:
    """A run is cell types, and the estimated and true samples × cell types. Its last score is that of ALL_TYPES."""
    run_scores = [
        list(map(_score_cell_type, names, estimated.T, true.T, strict=True)) for names, estimated, true in runs
    ]
    metrics = np.array([(-s.rmse, s.r2, -s.jsd) for scores in run_scores for s in scores]).round(RANK_DECIMALS)
    is_defined, mean_ranks = ~np.isnan(metrics).any(axis=1), np.full(len(metrics), np.nan)
    mean_ranks[is_defined] = pd.DataFrame(metrics[is_defined]).rank().mean(axis=1)
    accuracies = iter(mean_ranks.tolist())
    for scores, (_, estimated, true) in zip(run_scores, runs, strict=True):
        scores[:] = [score._replace(accuracy=next(accuracies)) for score in scores]
        means = np.array([(abs(score.bias), score.r2, score.jsd, score.accuracy) for score in scores])
        bias, r2, jsd, accuracy = map(_compute_mean, means.T)
        rmse, small_rmse = _compute_rmses(estimated.ravel(), true.ravel())
        scores.append(Score(ALL_TYPES, max(s.samples for s in scores), rmse, bias, r2, jsd, small_rmse, accuracy))
    return run_scores


def _score_cell_type(name: str, estimated: Floats, true: Floats) -> Score:
    has_both = ~np.isnan(estimated + true)
    estimated, true = estimated[has_both], true[has_both]
    rmse, small_rmse = _compute_rmses(estimated, true)
    correlation = float(pd.DataFrame(np.column_stack([estimated, true])).corr("spearman").to_numpy()[0, 1])
    bias, r2 = _compute_mean(estimated - true), correlation * abs(correlation)
    return Score(name, len(true), rmse, bias, r2, _compute_jsd(estimated, true), small_rmse, np.nan)


def _compute_mean(values: Floats) -> float:
    """As `np.nanmean`, without its warning when every value is NaN."""
    return float(values.mean()) if len(values := values[~np.isnan(values)]) else np.nan


def _compute_rmses(estimated: Floats, true: Floats) -> list[float]:
    """Over all values, and over those where `true` is under SMALL_FRACTION."""
    squared_errors = (estimated - true) ** 2
    return [float(np.sqrt(_compute_mean(part))) for part in (squared_errors, squared_errors[true < SMALL_FRACTION])]


def _compute_jsd(estimated: Floats, true: Floats) -> float:
    if not (is_retained := (estimated > MIN_JSD_FRACTION) & (true > MIN_JSD_FRACTION)).any():
        return np.nan
    proportions = np.array([values[is_retained] / values[is_retained].sum() for values in (estimated, true)])
    return float((proportions * np.log2(proportions / proportions.mean(axis=0))).sum() / 2)
