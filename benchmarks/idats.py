"""`methcensus idat` on simulated 450K arrays of full size, compared with mepylome if it is installed.

Install mepylome in a virtual environment of its own, and set MEPYLOME_PYTHON to that environment's interpreter.
"""

import os
import sys
from pathlib import Path

from harness import BENCHMARK_DIRECTORY, Timing, print_timing, read_reported_time, run_jobs, time_command

sys.path.append(str(BENCHMARK_DIRECTORY.parent / "tests"))
from simulated_idats import SimulatedArray, simulate_levels

PROBE_COUNT, ADDRESS_COUNT = 485_477, 622_399
DISTINCT_PAIR_COUNT, SERIES_LENGTH = 4, 20
DIRECTORY = Path("idats")


def link_samples(count: int) -> Path:
    """A directory of `count` pairs, which are links to a few distinct ones."""
    if not (DIRECTORY / "illumina.csv").exists():
        levels = simulate_levels(PROBE_COUNT)
        array = SimulatedArray.create("450k", levels.index, ADDRESS_COUNT)
        array.write_manifest(DIRECTORY)
        for index in range(DISTINCT_PAIR_COUNT):
            array.write_sample(DIRECTORY / f"scans/2001_R0{index}C01", levels, person=index)
        array.write_illumina_manifest(DIRECTORY / "illumina.csv")
    (directory := DIRECTORY / str(count)).mkdir(exist_ok=True)
    for index in range(count):
        for colour in ("Grn", "Red"):
            if not (link := directory / f"{index:04d}_R01C01_{colour}.idat").exists():
                link.symlink_to(f"../scans/2001_R0{index % DISTINCT_PAIR_COUNT}C01_{colour}.idat")
    return directory


def time_idat(count: int, *options: object, repeats: int = 3) -> Timing:
    manifest = ("--manifest", DIRECTORY / "HM450.ordering.tsv.gz")
    controls = ("--control-probes", DIRECTORY / "manifest-450k_control-probes.csv.gz")
    command = ("methcensus", "idat", link_samples(count), *manifest, *controls, *options, "--threads", 1, "--quiet")
    return time_command(*command, repeats=repeats, cores=1) or sys.exit("methcensus is not on PATH")


def time_pairs() -> None:
    """methcensus also computes the QC and writes the betas, and mepylome does neither."""
    single, series = time_idat(1), time_idat(1 + SERIES_LENGTH)
    peer_single = peer_per_pair = None
    if python := os.environ.get("MEPYLOME_PYTHON"):
        peer = (python, BENCHMARK_DIRECTORY / "mepylome_noob.py", DIRECTORY / "illumina.csv")
        peer_per_pair = read_reported_time(*peer, link_samples(1 + SERIES_LENGTH))  # this also fills its manifest cache
        peer_single = time_command(*peer, link_samples(1), cores=1)
    print_timing("One 450K pair, noob, with start-up", single, "mepylome", peer_single)
    per_pair = Timing((series.seconds - single.seconds) / SERIES_LENGTH)
    print_timing("Each further 450K pair, noob", per_pair, "mepylome", peer_per_pair)
    print_timing("One 450K pair, sesame, with start-up", time_idat(1, "--recipe", "sesame"))


def time_cohorts() -> None:
    """1,000 arrays need 4 GB of disk."""
    for count in (100, 1000):
        print_timing(f"{count:,} 450K pairs, noob", time_idat(count, repeats=1))
    Path("idat.betas.tsv.gz").unlink()


if __name__ == "__main__":
    run_jobs(__doc__, [time_pairs, time_cohorts])
