"""Timing processes and calls, and printing each figure as a row of a Markdown table."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TIME_BUDGET_SECONDS = 8  # a command is not repeated once it has run for this long


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float | None = None

    def __str__(self) -> str:
        if self.seconds < 0.001:
            duration = f"{self.seconds * 1e6:.3g} µs"
        else:
            duration = f"{self.seconds * 1e3:.3g} ms" if self.seconds < 1 else f"{float(f'{self.seconds:.3g}'):,g} s"
        return duration + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


def run_jobs(description: str | None, jobs: Sequence[Callable[[], None]]) -> None:
    """Run the jobs named on the command line, or all, in a directory that caches generated inputs between runs.

    A job's name is its function's name without the prefix `time_` or `evaluate_`.
    """
    jobs_by_name = {re.sub("^(time|evaluate)_", "", job.__name__): job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("jobs", nargs="*", choices=jobs_by_name)
    parser.add_argument("--directory", type=Path, default=Path(tempfile.gettempdir(), "methcensus-benchmarks"))
    args = parser.parse_args()
    args.directory.mkdir(exist_ok=True)
    os.chdir(args.directory)
    for name, job in jobs_by_name.items():
        if not args.jobs or name in args.jobs:
            for path in Path().glob("methcensus.*"):  # a command refuses to replace another command's outputs
                path.unlink()
            job()


def time_command(*command: object, repeats: int = 3, cores: int | None = None) -> Timing | None:
    """Median wall time and peak memory (by GNU time), or None if the program is not on PATH.

    `cores` pins the command and its children, so that subprocesses count towards its thread limit.
    """
    if not shutil.which(str(command[0])):
        return None
    if cores:
        command = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), *command)
    durations = []
    while len(durations) < repeats and sum(durations) < TIME_BUDGET_SECONDS:
        start = time.perf_counter()
        result = subprocess.run(
            ["time", "-f", "%M", *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        durations.append(time.perf_counter() - start)
        if result.returncode:
            sys.exit(f"{command} failed:\n{result.stderr}")
    return Timing(statistics.median(durations), int(result.stderr.split()[-1]) / 1024)


def time_call(function: Callable[[], object], per: int = 1, repeats: int = 5) -> Timing:
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return Timing(statistics.median(durations) / per)


def has_r_package(name: str) -> bool:
    command = ["Rscript", "-e", f"library({name})"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def read_reported_time(*command: object) -> Timing:
    """Run a peer's script that times itself, and parse the seconds from the last word of its output."""
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    return Timing(float(output.split()[-1]))


def run_command(*command: object) -> None:
    """Run one of methcensus's commands without timing it."""
    subprocess.run([*map(str, command), "--quiet"], check=True)


def print_timing(label: str, timing: Timing | None, peer: str = "", peer_timing: Timing | None = None) -> None:
    if timing and peer_timing:
        speedup = peer_timing.seconds / timing.seconds
        print(f"| {label} | {timing} | {peer}: {peer_timing} | {speedup:.1f}× |", flush=True)
    else:
        print(f"| {label} | {timing} | {peer and peer + ': not installed'} | |", flush=True)
