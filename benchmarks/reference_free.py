"""`--components` beside the installed peers: RMSE and CPU time on 100 simulated mixtures of five sorted cell types.

Every tool is given the number of types. The peers are the R packages RefFreeEWAS and TOAST, and `demethify` on PATH.
The times are those of the fit, except that DeMethify's includes its start and the compilation of its kernels.
"""

import resource
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from estimator_sets import T_CELLS, draw_truth, load_cimpleg, load_houseman
from harness import BENCHMARK_DIRECTORY, Timing, has_r_package, read_reported_time, run_jobs
from methcensus import deconvolve, simulate_mixtures
from methcensus.core.dtypes import Floats

MIXTURE_COUNT, TYPE_COUNT, SEED_COUNT = 100, 5, 3

type Fit = tuple[Floats, Timing]  # samples × components, and the CPU time


def iter_mixtures() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """A name, the levels and the true fractions. Probes with missing values are omitted, as the peers need that."""
    levels, types = load_houseman()
    sets = [("Houseman's blood", levels, types.replace(T_CELLS), 0)]
    levels, _, types = load_cimpleg()
    for seed in range(SEED_COUNT):
        names = np.random.default_rng(seed).choice(types.unique(), TYPE_COUNT, replace=False)
        sets.append((f"CimpleG, seed {seed}", levels, types[types.isin(names)], seed))
    for name, levels, types, seed in sets:
        truth = draw_truth(list(types.unique()), MIXTURE_COUNT, seed)
        yield name, simulate_mixtures(levels.dropna(), types, truth).levels, truth


def compute_matched_rmse(fractions: Floats, truth: Floats) -> float:
    """After scaling each sample to sum 1, for the best one-to-one assignment of components to cell types."""
    fractions = fractions / fractions.sum(axis=1, keepdims=True)
    errors = np.square(fractions[:, :, None] - truth[:, None, :]).mean(axis=0)
    return float(np.sqrt(errors[linear_sum_assignment(errors)].mean()))


def fit_methcensus(levels: pd.DataFrame) -> Fit:
    deconvolve(levels, components=TYPE_COUNT)  # so that imports are not timed
    start = time.process_time()
    fractions = deconvolve(levels, components=TYPE_COUNT).fractions
    return fractions.filter(like="component_").to_numpy(), Timing(time.process_time() - start)


def fit_r_package(package: str, levels: pd.DataFrame) -> Fit:
    levels.to_csv("reference_free_levels.csv")
    arguments = package, "reference_free_levels.csv", TYPE_COUNT, "reference_free_fractions.csv"
    timing = read_reported_time("Rscript", BENCHMARK_DIRECTORY / "reference_free.R", *arguments)
    return pd.read_csv("reference_free_fractions.csv", index_col=0).to_numpy(), timing


def fit_demethify(levels: pd.DataFrame) -> Fit:
    (directory := Path("demethify")).mkdir(exist_ok=True)
    paths = [directory / f"{sample}.csv" for sample in levels]
    for path, (_, column) in zip(paths, levels.items(), strict=True):
        column.to_csv(path, header=["percent_modified"], index=False)
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = ["demethify", "--methfreq", *paths, "--nbunknown", TYPE_COUNT, "--outdir", directory]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    timing = Timing(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return pd.read_csv(directory / "celltypes_proportions.csv", index_col=0).to_numpy().T, timing


def evaluate_components() -> None:
    tools: dict[str, Callable[[pd.DataFrame], Fit]] = {"methcensus": fit_methcensus}
    tools |= {name: partial(fit_r_package, name) for name in ("RefFreeEWAS", "TOAST") if has_r_package(name)}
    tools |= {"DeMethify": fit_demethify} if shutil.which("demethify") else {}
    print(f"| Data | {' | '.join(tools)} |\n|{'---|' * (len(tools) + 1)}")
    for name, levels, truth in iter_mixtures():
        fits = (fit(levels) for fit in tools.values())
        cells = [f"{compute_matched_rmse(fractions, truth.to_numpy()):.4f} in {timing}" for fractions, timing in fits]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run_jobs(__doc__, [evaluate_components])
