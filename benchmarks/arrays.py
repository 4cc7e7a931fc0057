"""regress-deconv on simulated beta matrices, compared with R's EpiDISH if it is installed."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methcensus
from harness import (
    BENCHMARK_DIRECTORY,
    has_r_package,
    print_timing,
    read_reported_time,
    run_jobs,
    time_call,
    time_command,
)


def simulate_betas(n_markers: int, n_types: int, n_samples: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng([n_markers, n_types])
    is_target = np.arange(n_markers)[:, None] % n_types == np.arange(n_types)
    is_methylated = is_target ^ (rng.random((n_markers, 1)) < 0.7)
    levels = np.where(is_methylated, rng.beta(15, 3, is_target.shape), rng.beta(3, 15, is_target.shape))
    probes = pd.Index([f"cg{number * 97:08d}" for number in range(n_markers)], name="probe")
    betas = levels @ rng.dirichlet(np.ones(n_types), n_samples).T + 0.02 * rng.standard_t(4, (n_markers, n_samples))
    return (
        pd.DataFrame(betas.clip(0.001, 0.999), probes, [f"s{number}" for number in range(n_samples)]),
        pd.DataFrame(levels, probes, [f"type{number}" for number in range(n_types)]),
    )


def write_input_files(n_probes: int, n_samples: int, n_markers: int = 600, n_types: int = 6) -> tuple[Path, Path]:
    """Write a gzipped matrix with R's 15 digits and evenly spaced markers, and its reference."""
    path, reference_path = Path(f"{n_probes}x{n_samples}x{n_types}.csv.gz"), Path(f"{n_markers}x{n_types}.csv")
    if not path.exists():
        betas, reference = simulate_betas(n_markers, n_types, n_samples)
        reference.to_csv(reference_path)
        header, *markers = betas.to_csv(float_format="%.15g").splitlines(keepends=True)
        # Non-marker rows repeat, but with a period longer than gzip's window.
        background = np.random.default_rng(0).beta(0.5, 0.5, (2000 if n_probes > n_markers else 0, n_samples))
        background_lines = [",".join(f"{value:.15g}" for value in row) + "\n" for row in background]
        marker_rows = np.linspace(0, n_probes - 1, n_markers).round().astype(int).tolist()
        marker_lines = dict(zip(marker_rows, markers, strict=True))
        with gzip.open("partial.gz", "wt", compresslevel=4) as stream:
            stream.write(header)
            stream.writelines(
                marker_lines.get(row) or f"cg5{row:07d},{background_lines[row % 2000]}" for row in range(n_probes)
            )
        Path("partial.gz").rename(path)
    return path, reference_path


def time_per_sample() -> None:
    for n_markers, n_types, n_samples in [(600, 6, 2000), (600, 12, 2000), (6000, 25, 200)]:
        script = (
            "Rscript",
            BENCHMARK_DIRECTORY / "epidish.R",
            *write_input_files(n_markers, n_samples, n_markers, n_types),
            "r.tsv",
        )
        peer_timing = read_reported_time(*script) if has_r_package("EpiDISH") else None
        tables = simulate_betas(n_markers, n_types, n_samples)
        for threads in (1, 2):
            timing = time_call(partial(methcensus.deconvolve, *tables, "rpc", threads=threads), per=n_samples)
            print_timing(
                f"Library, RPC a sample, {n_markers:,} × {n_types}, {threads} thread(s)", timing, "EpiDISH", peer_timing
            )


def time_process() -> None:
    print_timing("`regress-deconv --help`", time_command("regress-deconv", "--help", repeats=9))
    for n_probes, n_samples in [(600, 12), (600, 10_000), (86_600, 100), (866_000, 100)]:
        betas, reference = write_input_files(n_probes, n_samples)
        script = ("Rscript", BENCHMARK_DIRECTORY / "epidish.R", betas, reference, "r.tsv")
        peer_timing = time_command(*script) if has_r_package("EpiDISH") else None
        for threads in (1, 2):
            timing = time_command(
                "regress-deconv", betas, "--reference", reference, "--method=rpc", "--threads", threads
            )
            print_timing(
                f"Command, {n_probes:,} × {n_samples:,}, {threads} thread(s)", timing, "fread and EpiDISH", peer_timing
            )


def time_pipeline() -> None:
    for n_probes, n_samples in [(600, 12), (866_000, 100)]:
        betas, reference = write_input_files(n_probes, n_samples)
        Path("sheet.csv").write_text(f"sample,file\ncohort,{betas}\n")
        options = ("--input", "sheet.csv", "--reference", reference, "--outdir", "results")
        print_timing(
            f"Pipeline, {n_probes:,} × {n_samples}",
            time_command("nextflow", "run", BENCHMARK_DIRECTORY.parent, *options),
        )


if __name__ == "__main__":
    run_jobs(__doc__, [time_per_sample, time_process, time_pipeline])
