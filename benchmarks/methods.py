"""Each regression method, marker-select and celldmc, against the original tools that are installed."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methcensus
from arrays import simulate_betas, write_input_files
from harness import (
    BENCHMARK_DIRECTORY,
    has_r_package,
    print_timing,
    read_reported_time,
    run_jobs,
    time_call,
    time_command,
)

ORIGINALS = {  # method: the R package, and how many samples it is timed on
    "nnls": ("nnls", 2000),
    "ols": ("stats", 500),
    "cp": ("EpiDISH", 500),
    **dict.fromkeys(("ridge", "elastic_net", "lasso"), ("glmnet", 500)),
    "dcq": ("ComICS", 100),
    "methylresolver": ("robustbase", 30),
    "fardeep": ("FARDEEP", 30),
    **dict.fromkeys(("emeth_normal", "emeth_binom", "emeth_laplace"), ("EMeth", 12)),
    "icedt": ("ICeDT", 12),
    "cbs": ("EpiDISH", 12),
}


def time_in_r(package: str, task: str, *paths: Path | str):
    return (
        read_reported_time("Rscript", BENCHMARK_DIRECTORY / "methods.R", task, *paths)
        if has_r_package(package)
        else None
    )


def time_methods() -> None:
    for method, (package, sample_count) in ORIGINALS.items():
        peer_seconds = time_in_r(package, method, *write_input_files(600, sample_count))
        batch_size = sample_count if method == "cbs" or sample_count > 200 else 200
        fit = partial(methcensus.deconvolve, *simulate_betas(600, 6, batch_size), method)
        seconds = time_call(fit, per=batch_size, repeats=3)
        print_timing(f"`{method}`", seconds, package, peer_seconds)


def time_many_types() -> None:
    """EpiDISH's CBS takes minutes here."""
    timing = time_call(partial(methcensus.deconvolve, *simulate_betas(6000, 60, 2), "cbs"), per=2, repeats=3)
    print_timing(
        "`cbs`, 6,000 × 60", timing, "EpiDISH", time_in_r("EpiDISH", "cbs", *write_input_files(6000, 2, 6000, 60))
    )
    for type_count in (6, 60):
        levels, types = simulate_purified(20_000, 4 * type_count, type_count)
        levels.round(4).to_csv("many.csv")
        types.rename_axis("sample").to_csv("many_types.csv")
        timing = time_command("methcensus", "benchmark", "many.csv", "--samples", "many_types.csv", "--count", 20)
        print_timing(f"`benchmark` of all methods, 20 mixtures of {type_count} types", timing)


def simulate_purified(probe_count: int, sample_count: int, type_count: int = 6) -> tuple[pd.DataFrame, pd.Series]:
    """Each type has heavy-tailed differences at a tenth of the probes."""
    rng = np.random.default_rng(0)
    logits = rng.choice([-2.5, 0, 2.5], (probe_count, 1)) + rng.standard_t(3, (probe_count, type_count)) * (
        rng.random((probe_count, type_count)) < 0.1
    )
    values = 1 / (
        1 + np.exp(-logits[:, np.arange(sample_count) % type_count] - rng.normal(0, 0.2, (probe_count, sample_count)))
    )
    types = pd.Series({f"s{number}": f"type{number % type_count}" for number in range(sample_count)}, name="cell_type")
    return pd.DataFrame(values, pd.Index([f"cg{n:08d}" for n in range(probe_count)], name="probe"), types.index), types


def time_default_estimator() -> None:
    for marker_count, type_count, sample_count in [(600, 6, 2000), (600, 12, 2000), (6000, 25, 200)]:
        peer_seconds = time_in_r(
            "EpiDISH", "rpc", *write_input_files(marker_count, sample_count, marker_count, type_count)
        )
        seconds = time_call(
            partial(methcensus.deconvolve, *simulate_betas(marker_count, type_count, sample_count)), per=sample_count
        )
        print_timing(f"`auto`, {marker_count:,} × {type_count}", seconds, "EpiDISH's RPC", peer_seconds)
    levels, types = simulate_purified(50_000, 120)
    reference = methcensus.select_markers(levels, types).reference
    for sample_count in (200, 2000):
        mixed = methcensus.simulate_mixtures(levels.loc[reference.index], types, sample_count).levels
        mixed.to_csv("mixed.csv")
        reference[types.unique()].to_csv("plain.csv")
        seconds = time_call(partial(methcensus.deconvolve, mixed, reference), per=sample_count)
        label = f"`auto`, {len(reference)} × 6 with 120 replicates, {sample_count:,} samples"
        print_timing(label, seconds, "EpiDISH's RPC", time_in_r("EpiDISH", "rpc", "mixed.csv", "plain.csv"))


def time_markers() -> None:
    levels, types = simulate_purified(450_000, 36)
    if not Path("purified.csv").exists():
        levels.round(6).to_csv("purified.csv")
    types.rename_axis("sample").to_csv("types.csv")
    peer_seconds = time_in_r("genefilter", "t_tests", "purified.csv")
    for rule in ("auto", "minfi"):
        seconds = time_call(partial(methcensus.select_markers, levels, types, rule), repeats=3)
        print_timing(f"Library, `{rule}` markers, 450,000 × 36", seconds, "genefilter's t-tests", peer_seconds)
    peer_total = (
        time_command("Rscript", BENCHMARK_DIRECTORY / "methods.R", "t_tests", "purified.csv") if peer_seconds else None
    )
    seconds = time_command("marker-select", "purified.csv", "--samples", "types.csv")
    print_timing("Command, the same", seconds, "fread and genefilter", peer_total)
    seconds = time_call(
        partial(methcensus.select_markers, levels[:50_000], types, "idol", iterations=200), per=200, repeats=1
    )
    print_timing("IDOL an iteration, 300 markers, 24 mixtures", seconds)


def time_many_purified() -> None:
    levels, types = simulate_purified(8660, 500)
    if not (path := Path("purified866000x500.csv.gz")).exists():
        header, *rows = levels.to_csv(float_format="%.4f").splitlines(keepends=True)
        with gzip.open(path, "wt", compresslevel=1) as stream:
            stream.write(header)
            stream.writelines(f"cg{copy:02d}{row[4:]}" for copy in range(100) for row in rows)
    types.rename_axis("sample").to_csv("types.csv")
    print_timing(
        "Command, 866,000 × 500, gzipped", time_command("marker-select", path, "--samples", "types.csv", repeats=1)
    )


def time_celldmc() -> None:
    rng = np.random.default_rng(0)
    for probe_count in (3000, 30_000):
        levels = simulate_purified(probe_count, 100)[0]
        fractions = pd.DataFrame(rng.dirichlet(np.ones(6), 100), levels.columns.rename("sample")).add_prefix("type")
        sheet = pd.DataFrame({"group": np.arange(1, 101) % 2}, fractions.index)
        for name, table in (("cohort", levels), ("fractions", fractions), ("sheet", sheet)):
            table.to_csv(f"{name}.csv")
        peer_seconds = time_in_r("EpiDISH", "celldmc", "cohort.csv", "fractions.csv")
        seconds = time_call(partial(methcensus.celldmc, levels, fractions, sheet, "group"))
        print_timing(f"Library, `celldmc`, {probe_count:,} × 100", seconds, "CellDMC", peer_seconds)
        options = ("--fractions", "fractions.csv", "--samples", "sheet.csv", "--phenotype", "group")
        print_timing(
            "Command, the same",
            time_command("methcensus", "celldmc", "cohort.csv", *options),
            "CellDMC's fit",
            peer_seconds,
        )


if __name__ == "__main__":
    run_jobs(
        __doc__, [time_methods, time_many_types, time_default_estimator, time_markers, time_many_purified, time_celldmc]
    )
