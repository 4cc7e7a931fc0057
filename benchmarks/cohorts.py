"""The time and memory of `--method cohort`, `--components` and `--controls` on simulated whole arrays."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness import print_timing, run_jobs, time_command
from methcensus.core.parallel import start_workers
from methcensus.formats.microarray.betas import write_level_blocks

PROBE_COUNT, TYPE_COUNT, CONTROL_COUNT = 866_000, 6, 20


def write_inputs(sample_count: int) -> tuple[Path, Path, Path]:
    """The samples, the controls, and a reference without the last cell type, which the controls lack too."""
    rng, probes = np.random.default_rng(0), np.char.mod(b"cg%08d", 31 * np.arange(PROBE_COUNT))
    is_high = (rng.random((PROBE_COUNT, 1)) < 0.6) ^ (rng.random((PROBE_COUNT, TYPE_COUNT)) < 0.03)
    levels = np.where(is_high, 0.93, 0.05).astype(np.float32)
    paths = Path(f"cohort{sample_count}.tsv.gz"), Path("cohort_controls.tsv.gz"), Path("cohort_reference.tsv")
    markers = np.flatnonzero(np.ptp(levels, axis=1))[:1000]
    pd.DataFrame(levels[markers, :-1], np.char.decode(probes[markers])).add_prefix("type").to_csv(paths[2], sep="\t")
    concentrations = np.ones(TYPE_COUNT), np.append(np.full(TYPE_COUNT - 1, 20), 1e-3)
    for path, count, alpha in zip(paths, (sample_count, CONTROL_COUNT), concentrations, strict=False):
        fractions = rng.dirichlet(alpha, count).T.astype(np.float32)

        def mix_block(rows: slice, fractions: np.ndarray = fractions) -> np.ndarray:
            mixed = levels[rows] @ fractions
            return (mixed + 0.06 * np.random.default_rng(rows.start).random(mixed.shape, np.float32) - 0.03).round(3)

        if not path.exists():
            with start_workers(2) as workers:
                write_level_blocks(path, probes, [f"{path.stem}_{n}" for n in range(count)], mix_block, workers)
    return paths


def time_whole_arrays() -> None:
    for sample_count in (100, 1000):
        samples, controls, reference = write_inputs(sample_count)
        jobs = {
            "`--method cohort`": ["--reference", reference, "--method", "cohort"],
            "`--components 6`": ["--components", 6],
            "`--controls` with a reference": ["--reference", reference, "--controls", controls],
            "`--controls` alone": ["--controls", controls],
        }
        for name, arguments in jobs.items():
            command = "regress-deconv", samples, *arguments, "--threads", 2, "--prefix", "cohort"
            print_timing(f"{name}, {PROBE_COUNT:,} × {sample_count:,}", time_command(*command, repeats=1))


if __name__ == "__main__":
    run_jobs(__doc__, [time_whole_arrays])
