"""hmm-deconv on simulated samples, on one core, compared with DXM if dxm_solveMethylation is on PATH."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness import Timing, print_timing, run_jobs, time_command
from methcensus import simulate_subpopulations

FRACTIONS = (0.2, 0.8)
SITES_PER_WINDOW = 192
GENOME_SITES = 28_600_000
MAX_DXM_SITES = 30_000  # its run time is linear, and 5 million sites would take 40 minutes


def write_sample(n_sites: int, depth: int) -> Path:
    """Write DXM's format, which both programs read. Depths are overdispersed, as in a real sample."""
    path = Path(f"subpopulations_{n_sites}x{depth}.bed")
    if not path.exists():
        simulated = simulate_subpopulations(
            fractions=FRACTIONS, read_length=0, windows=n_sites // SITES_PER_WINDOW + 20
        )
        sites, regions, rng = simulated.truth[:n_sites], simulated.regions, np.random.default_rng(1)
        total = 4 + rng.poisson((depth - 4) * rng.gamma(10, 0.1, n_sites))
        methylated = rng.binomial(total, sites.filter(like="level").to_numpy() @ FRACTIONS)
        names = regions["name"].to_numpy()[np.searchsorted(regions.start, sites.start, "right") - 1]
        table = pd.DataFrame({"chrom": "chr1", "start": sites.start, "end": sites.start + 1, "region": names})
        table = table.assign(level=methylated / total, total=total)
        table.to_csv("partial", sep="\t", header=False, index=False, float_format="%.4f")
        Path("partial").rename(path)
    return path


def run_hmm_deconv(path: Path, model: str, cores: int = 1) -> Timing | None:
    return time_command("hmm-deconv", path, "--model", model, "--threads", cores, cores=cores)


def time_process() -> None:
    print_timing("`hmm-deconv --help`", time_command("hmm-deconv", "--help", repeats=9))
    peer_timing = None
    for n_sites in (1_000, MAX_DXM_SITES, 500_000, 5_000_000):
        path, peer = write_sample(n_sites, 55), "DXM"
        if n_sites <= MAX_DXM_SITES:
            peer_timing = measured = time_command("dxm_solveMethylation", "-i", path, "-o", "dxm", repeats=1, cores=1)
        elif measured:
            peer_timing = Timing(measured.seconds * n_sites / MAX_DXM_SITES)
            peer = f"DXM, scaled from {MAX_DXM_SITES:,}"
        for model in ("dxm", "coupled"):
            print_timing(f"`--model {model}`, {n_sites:,} sites at 55×", run_hmm_deconv(path, model), peer, peer_timing)


def time_depth_and_threads() -> None:
    for model in ("dxm", "coupled"):
        print_timing(
            f"`--model {model}`, 5,000,000 sites at 2,000×", run_hmm_deconv(write_sample(5_000_000, 2000), model)
        )
        timing = run_hmm_deconv(write_sample(5_000_000, 55), model, cores=2)
        print_timing(f"`--model {model}`, 5,000,000 sites at 55×, 2 threads", timing)


def time_whole_genome() -> None:
    """Copies of one sample on 22 contigs. The related regime is forced, since it is the slower one."""
    if not (path := Path("subpopulations_genome.bed")).exists():
        text = write_sample(GENOME_SITES // 22, 55).read_text()
        with Path("partial").open("w") as stream:
            stream.writelines(text.replace("chr1\t", f"chr{number}\t") for number in range(1, 23))
        Path("partial").rename(path)
    timing = time_command("hmm-deconv", path, "--regime", "related", repeats=1, cores=1)
    print_timing(f"`--regime related`, {GENOME_SITES:,} sites at 55×", timing)


def time_fragments() -> None:
    time_command("methcensus", "simulate", "subpopulations", "--windows", 2600, "--prefix", "linked", repeats=1)
    timing = run_hmm_deconv(Path("linked.fragments.tsv.gz"), "coupled")
    print_timing("`--model coupled`, fragments of 500,000 sites at 55×", timing)


if __name__ == "__main__":
    run_jobs(__doc__, [time_process, time_depth_and_threads, time_whole_genome, time_fragments])
