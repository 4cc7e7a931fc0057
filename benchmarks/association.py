"""`ewas` against limma, and the growth of `celldmc` and `ewas` with missing values and repeated measures."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methcensus
from harness import BENCHMARK_DIRECTORY, has_r_package, print_timing, run_jobs, time_call, time_command
from methcensus.formats.microarray.betas import format_rows

PROBE_COUNT, SAMPLE_COUNT, PART_COUNT, BLOCK_PROBES = 866_000, 1000, 10, 200
EWAS_OPTIONS = (
    *("--fractions", "ewas_fractions.csv", "--samples", "ewas_sheet.csv", "--phenotype", "group"),
    *("--covariates", "age,sex", "--prefix", "ewas"),
)


def simulate_cohort(sample_count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fractions, and a sheet."""
    samples = pd.Index([f"s{index}" for index in range(sample_count)], name="sample")
    traits = {name: rng.integers(0, 2, sample_count) for name in ("group", "sex")}
    traits |= {"age": rng.normal(50, 10, sample_count), "slide": np.arange(sample_count) // 8}
    sheet = pd.DataFrame(traits | {"subject": np.arange(sample_count) // 2}, samples)
    return pd.DataFrame(rng.dirichlet([30, 8, 5, 4, 3, 2], sample_count), samples).add_prefix("type"), sheet


def simulate_levels(probe_count: int, fractions: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    profiles = rng.uniform(0.15, 0.85, (probe_count, 1)) + rng.normal(0, 0.05, (probe_count, 6))
    noise = rng.standard_normal((probe_count, len(fractions)), np.float32) * rng.uniform(0.01, 0.04, (probe_count, 1))
    return (profiles @ fractions.to_numpy().T + noise).clip(0, 1)


def write_matrix(probe_count: int) -> Path:
    """Text with six decimals: 7.8 GB for a whole array."""
    if not (path := Path(f"ewas_{probe_count}.tsv")).exists():
        fractions, sheet = simulate_cohort(SAMPLE_COUNT, rng := np.random.default_rng(0))
        fractions.to_csv("ewas_fractions.csv")
        sheet.to_csv("ewas_sheet.csv")
        with (partial_path := path.with_suffix(".partial")).open("wb") as stream:
            stream.write("\t".join(["probe", *sheet.index]).encode() + b"\n")
            for start in range(0, probe_count, BLOCK_PROBES):
                probes = np.array([b"cg%08d" % index for index in range(start, start + BLOCK_PROBES)])
                stream.write(format_rows(probes, simulate_levels(BLOCK_PROBES, fractions, rng)))
        partial_path.rename(path)
    return path


def time_ewas() -> None:
    """R reads a tenth of the probes ten times, from the page cache. The whole file is cached too before it is timed."""
    whole, part = write_matrix(PROBE_COUNT), write_matrix(PROBE_COUNT // PART_COUNT)
    script = "Rscript", BENCHMARK_DIRECTORY / "ewas.R", "fread", part, PART_COUNT
    peer = time_command(*script, repeats=1, cores=1) if has_r_package("limma") else None
    for threads in (1, 2):
        time_command("cat", whole, repeats=1)
        timing = time_command("methcensus", "ewas", whole, *EWAS_OPTIONS, "--threads", threads, cores=threads)
        print_timing(f"`ewas`, 866,000 × 1,000, {threads} thread{'s' * (threads > 1)}", timing, "fread and limma", peer)


def time_ewas_tenth() -> None:
    part = write_matrix(PROBE_COUNT // PART_COUNT)
    timing = time_command("methcensus", "ewas", part, *EWAS_OPTIONS, "--threads", 1, cores=1)
    script = "Rscript", BENCHMARK_DIRECTORY / "ewas.R", "read.delim", part, 1
    peer = time_command(*script, repeats=1, cores=1) if has_r_package("limma") else None
    print_timing("`ewas`, 86,600 × 1,000", timing, "read.delim and limma", peer)


def time_growth() -> None:
    rng = np.random.default_rng(0)
    for sample_count in (500, 2000):
        fractions, sheet = simulate_cohort(sample_count, rng)
        probes = [f"cg{index:08d}" for index in range(2000)]
        complete = pd.DataFrame(simulate_levels(len(probes), fractions, rng), probes, sheet.index)
        for name, levels in (("complete", complete), ("1% missing", complete.mask(rng.random(complete.shape) < 0.01))):
            inputs, size = (levels, fractions, sheet, "group"), f"2,000 × {sample_count:,}, {name}"
            timing = time_call(partial(methcensus.celldmc, *inputs, "slide"), repeats=3)
            print_timing(f"Library, `celldmc` with slides of 8, {size}", timing)
            timing = time_call(partial(methcensus.run_ewas, *inputs, subject="subject"), repeats=1)
            print_timing(f"Library, `ewas` with pairs of samples, {size}", timing)


if __name__ == "__main__":
    run_jobs(__doc__, [time_ewas, time_ewas_tenth, time_growth])
