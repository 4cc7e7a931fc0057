"""Commands that have no peer, at two sizes; and each tool's first run, which compiles its kernels."""

import tempfile
from collections.abc import Iterator

from harness import BENCHMARK_DIRECTORY, print_timing, run_jobs, time_command

DEMO = BENCHMARK_DIRECTORY.parent / "assets" / "demo"
REFERENCE = ("--reference", DEMO / "reference.tsv", "--probes", DEMO / "probes.tsv")
PURIFIED = (DEMO / "purified.csv", "--samples", DEMO / "purified_arrays.csv")


def iter_demo_commands() -> Iterator[tuple[object, ...]]:
    """Yield a small command for each tool."""
    links = ("--links", DEMO / "links.tsv", "--genes", DEMO / "genes.gtf")
    time_command("ep-pairs", "build", *links, "--prefix", "demo", repeats=1)
    for command in (
        ("read-call", DEMO / "plasma_1.bam", "--fragments"),
        ("regress-deconv", DEMO / "plasma_3.cov.gz", *REFERENCE),
        ("marker-select", *PURIFIED),
        ("udmr-scan", "--samples", DEMO / "purified_counts.csv"),
        ("hmm-deconv", DEMO / "tumour.cov.gz", "--genes", DEMO / "genes.gtf"),
        ("ep-pairs", "count", DEMO / "optical/B.molecules.tsv.gz", "--pairs", "demo.pairs.bedpe"),
    ):
        yield (*command, "--threads", 1, "--prefix", "task")


def time_first_runs() -> None:
    for command in iter_demo_commands():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (time_command("env", f"NUMBA_CACHE_DIR={cache}", *command, repeats=n) for n in (1, 5))
        print_timing(f"{command[0]} on the demo", warm, "its first run", cold)


def time_mixtures() -> None:
    for size in (1_000, 10_000):
        steps = {
            "simulate": (*PURIFIED, "--mixtures", size),
            "score": ("fitted.estimates.tsv", "--truth", "simulate.truth.tsv"),
            "gather": ("fitted",),
            "report": ("fitted",),
            "benchmark": (*PURIFIED, "--method", "auto,rpc,nnls", "--count", size),
        }
        for name, arguments in steps.items():
            print_timing(f"`{name}`, {size:,} mixtures", time_command("methcensus", name, *arguments, "--prefix", name))
            if name == "simulate":
                time_command("regress-deconv", "simulate.mixtures.tsv", *REFERENCE[:2], "--prefix", "fitted", repeats=1)


def time_subpopulations() -> None:
    for size in (260, 2_600):
        steps = {
            "simulate subpopulations": ("--windows", size),
            "train": ("simulate.counts.tsv.gz",),
            "score subpopulations": ("profiled", "--truth", "simulate.truth.tsv.gz"),
            "cohort": ("profiled",),
        }
        for name, arguments in steps.items():
            command = name.split()
            print_timing(
                f"`{name}`, {size:,} windows",
                time_command("methcensus", *command, *arguments, "--prefix", command[0]),
            )
            if command[0] == "simulate":
                regions = ("--regions", "simulate.regions.bed")
                time_command("hmm-deconv", "simulate.counts.tsv.gz", *regions, "--prefix", "profiled", repeats=1)


def time_simulators() -> None:
    for scale in (1, 10):
        steps = {
            f"methylomes`, 23 types of {10 * scale} Mb": ("--types", 23, "--length", 10_000_000 * scale),
            f"reads`, ten mixtures of {10 * scale} Mb": ("--samples", "methylomes.held_out.tsv"),
            f"molecules`, {300 * scale:,} genes": ("--genes", 300 * scale),
        }
        for label, arguments in steps.items():
            name = label.partition("`")[0]
            print_timing(
                f"`simulate {label}", time_command("methcensus", "simulate", name, *arguments, "--prefix", name)
            )


if __name__ == "__main__":
    run_jobs(__doc__, [time_first_runs, time_mixtures, time_subpopulations, time_simulators])
