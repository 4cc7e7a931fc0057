"""PREFIX.fit.tsv: the reference, and the observed and fitted levels of the samples that fit worst, for plots."""

from pathlib import Path

import numpy as np

from methcensus.core.dtypes import Bools, Ints
from methcensus.core.estimates import Estimates
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.solvers import normalise_fractions
from methcensus.formats.tables.delimited import write_tsv

MAX_MARKERS, MIN_OTHER_MARKERS, MAX_SAMPLES = 1000, 200, 12


def write_fit(path: Path, problem: Problem, estimates: Estimates) -> None:
    reference, indices = problem.reference.levels, {sample: row for row, sample in enumerate(estimates.samples)}
    rows = np.array([indices[name] for name in problem.samples])
    worst = np.argsort(np.array(estimates.details["correlation"])[rows], kind="stable")[:MAX_SAMPLES]
    markers = _select_markers(~np.isnan(problem.observed[worst]).all(axis=0))
    fitted = reference.values[markers] @ normalise_fractions(estimates.fractions[rows[worst], : problem.type_count]).T
    table = np.hstack([reference.values[markers], problem.observed[worst][:, markers].T, fitted]).round(4).tolist()
    header = ["marker", *(f"reference:{name}" for name in reference.columns)]
    header += [f"{prefix}:{problem.samples[sample]}" for prefix in ("observed", "fitted") for sample in worst]
    write_tsv(path, header, ([reference.markers[marker], *row] for marker, row in zip(markers, table, strict=True)))


def _select_markers(has_data: Bools) -> Ints:
    """Evenly spaced. Most are from those with data, and the others represent the rest of the reference."""
    with_data, others = np.flatnonzero(has_data), np.flatnonzero(~has_data)
    count = min(len(with_data), MAX_MARKERS - min(len(others), MIN_OTHER_MARKERS))
    return np.union1d(_thin_evenly(with_data, count), _thin_evenly(others, min(len(others), MAX_MARKERS - count)))


def _thin_evenly(indices: Ints, count: int) -> Ints:
    return indices[np.linspace(0, len(indices) - 1, count).round().astype(int)]
