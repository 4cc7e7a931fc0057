"""CPU time of library calls on one thread, at a small size and at ten times that along one axis."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from arrays import simulate_betas
from harness import run_jobs
from methcensus import deconvolve, gather_results, select_markers
from methods import simulate_purified

type Call = Callable[[], object]


def print_growth(label: str, size: int, make_call: Callable[[int], Call]) -> None:
    """`make_call` prepares the inputs of a size. The first call only loads modules and kernels."""
    seconds = []
    for call in [small := make_call(size), small, make_call(10 * size)]:
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    _, before, after = seconds
    print(f"| {label}, {size:,} to {10 * size:,} | {before:.2f} s | {after:.2f} s | {after / before:.1f}× |")


def make_method_call(method: str, type_count: int = 6, sample_count: int = 40, control_count: int = 20) -> Call:
    """Each cell type has 30 markers."""
    betas, reference = simulate_betas(30 * type_count, type_count, sample_count + control_count)
    samples, controls = betas.iloc[:, :sample_count], betas.iloc[:, sample_count:]
    options = {
        "cohort": {"reference": reference.iloc[:, 1:], "method": "cohort"},
        "controls": {"reference": reference, "controls": controls},
        "components": {"components": 4},
        "purity": {"controls": 0.1 * controls},
    }
    return partial(deconvolve, samples, **options[method])


def time_cohort_methods() -> None:
    for method in ("cohort", "controls", "components", "purity"):
        print_growth(f"{method}, samples", 200, lambda size, method=method: make_method_call(method, sample_count=size))
    for method in ("cohort", "controls"):
        print_growth(f"{method}, cell types", 6, lambda size, method=method: make_method_call(method, type_count=size))
    for method in ("controls", "purity"):
        print_growth(
            f"{method}, controls", 50, lambda size, method=method: make_method_call(method, control_count=size)
        )


def make_replicate_call(type_count: int) -> Call:
    levels, types = simulate_purified(30 * type_count, 10 * type_count, type_count)
    replicates = levels.rename(columns=lambda sample: f"replicate:{types[sample]}:{sample}")
    reference = pd.concat([levels.T.groupby(types).mean().T, replicates], axis=1)
    fractions = np.random.default_rng(0).dirichlet(np.ones(levels.shape[1]), 20)
    return partial(deconvolve, (levels @ fractions.T).add_prefix("m"), reference)


def make_group_call(group_count: int) -> Call:
    betas, reference = simulate_betas(600, 20, 200)
    rng = np.random.default_rng(0)
    groups = {f"g{index}": rng.choice(reference.columns, 5).tolist() for index in range(group_count)}
    return lambda: deconvolve(betas, reference, groups=groups).sums


def time_default_estimator() -> None:
    print_growth("auto with 10 replicates of each type, cell types", 6, make_replicate_call)
    print_growth("Sums, groups", 20, make_group_call)


def time_marker_selection() -> None:
    print_growth(
        "marker-select, cell types",
        6,
        lambda size: partial(select_markers, *simulate_purified(5000, 3 * size, size), markers=20),
    )


def make_file_call(file_count: int, contig_count: int = 20, options: dict[str, object] | None = None) -> Call:
    """Count files of 2,000 sites, which are the reference's markers."""
    betas, reference = simulate_betas(2000, 6, file_count)
    contigs, indices = np.divmod(np.arange(len(betas)), len(betas) // contig_count)
    sites = pd.DataFrame({"chrom": np.char.add("c", contigs.astype(str)), "start": 1000 * indices + 1000}, betas.index)
    sites["end"], paths = sites.start + 2, [Path(f"growth_{name}.tsv") for name in betas]
    for path, name in zip(paths, betas, strict=True):
        table = sites.assign(methylated=(50 * betas[name]).astype(int), total=50).to_csv(sep="\t", index=False)
        path.write_text(f"##format=methcensus-counts\n#{table}")
    return partial(deconvolve, paths, **options or {"reference": sites.join(reference)})


def make_gather_call(run_count: int) -> Call:
    betas, reference = simulate_betas(60, 6, run_count)
    for name in betas:
        deconvolve(betas[[name]], reference, groups={"pair": ["type0", "type1"]}, prefix=f"growth_run_{name}")
    return partial(gather_results, *(f"growth_run_{name}" for name in betas))


def time_files() -> None:
    for label, options in (("auto on counts", None), ("components on counts", {"components": 3})):
        print_growth(f"{label}, files", 15, partial(make_file_call, options=options))
        print_growth(f"{label}, contigs", 200, partial(make_file_call, 15, options=options))
    print_growth("gather, runs", 10, make_gather_call)


if __name__ == "__main__":
    run_jobs(__doc__, [time_cohort_methods, time_default_estimator, time_marker_selection, time_files])
