"""ep-pairs on simulated molecules, compared with the published counting script if it is on PATH."""

import gzip
from pathlib import Path

import pandas as pd

from harness import Timing, print_timing, run_command, run_jobs, time_command

PEER = "SM_methylation_combinations_series_of_inputs.py"
CHROMOSOME_GENES, GENOME_GENES = 460, 8900  # gene counts that give about 6,700 and 130,000 pairs
MAX_DISTINCT_MOLECULES = 400_000  # larger files repeat molecules, which saves simulation time but no counting work


def simulate_molecules(n_genes: int, n_molecules: int) -> str:
    """Return the prefix of the output files. The annotation depends only on `n_genes`."""
    prefix = f"molecules{n_genes}_{n_molecules}"
    if not Path(f"{prefix}.qc.json").exists():
        options = ("--genes", n_genes, "--molecules", n_molecules, "--steps", 1, "--prefix", prefix)
        run_command("methcensus", "simulate", "molecules", *options)
    return prefix


def prepare_inputs(n_genes: int, n_molecules: int, source: str = "A") -> tuple[Path, str]:
    """Return a molecule table and the pairs' prefix. PEER needs the table uncompressed and alone in its directory."""
    n_distinct, prefix = min(n_molecules, MAX_DISTINCT_MOLECULES), f"ep{n_genes}"
    simulated = simulate_molecules(n_genes, n_distinct)
    if not Path(f"{prefix}.pairs.bedpe").exists():
        run_command(*make_build_command(simulated, prefix))
        pairs = pd.read_csv(f"{prefix}.pairs.bedpe", sep="\t", skiprows=2).assign(sites=1)
        layouts = {"promoters": ["start2", "end2", "gene"], "enhancers": ["start1", "end1", "gene", "enhancer"]}
        for name, columns in layouts.items():
            table = pairs[["#chrom1", *columns, "sites"]].drop_duplicates()
            table.to_csv(f"{prefix}.{name}.bed", sep="\t", header=False, index=False)
    path = Path(
        f"{prefix}_{n_molecules}_{source}", "molecules.tsv" if n_genes == CHROMOSOME_GENES else "molecules.tsv.gz"
    )
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        data = Path(f"{simulated}.pure_{source}.molecules.tsv.gz").read_bytes()
        with path.open("wb") as stream:
            stream.writelines([data if path.suffix == ".gz" else gzip.decompress(data)] * (n_molecules // n_distinct))
    return path, prefix


def make_build_command(simulated: str, prefix: str) -> tuple[str, ...]:
    inputs = ("--links", f"{simulated}.links.tsv", "--genes", f"{simulated}.genes.gtf")
    return ("ep-pairs", "build", *inputs, "--prefix", prefix)


def run_count(n_genes: int, n_molecules: int, threads: int = 1, source: str = "A", repeats: int = 3) -> Timing | None:
    path, prefix = prepare_inputs(n_genes, n_molecules, source)
    options = ("--pairs", f"{prefix}.pairs.bedpe", "--threads", threads, "--prefix", path.parent)
    return time_command("ep-pairs", "count", path, *options, cores=threads, repeats=repeats)


def run_peer(n_molecules: int) -> Timing | None:
    path, prefix = prepare_inputs(CHROMOSOME_GENES, n_molecules)
    options = ("-pr", f"{prefix}.promoters.bed", "-en", f"{prefix}.enhancers.bed", "-m", f"{path.parent}/", "-o", "./")
    return time_command(PEER, *options, cores=1, repeats=1)


def time_count() -> None:
    """Time both processes, and then the marginal cost per molecule, which excludes start-up."""
    sizes = (1200, 12_000, 120_000)
    timings = [(run_count(CHROMOSOME_GENES, size), run_peer(size)) for size in sizes]
    for size, (timing, peer_timing) in zip(sizes, timings, strict=True):
        print_timing(f"`count`, {size:,} molecules, 6,700 pairs", timing, "published script", peer_timing)
    marginal = [
        Timing((large.seconds - medium.seconds) / (sizes[2] - sizes[1])) if medium and large else None
        for medium, large in zip(*timings[1:], strict=True)
    ]
    print_timing("The same, for each further molecule", marginal[0], "published script", marginal[1])


def time_genome() -> None:
    for n_molecules, threads in ((400_000, 1), (4_000_000, 1), (4_000_000, 2)):
        label = f"`count`, {n_molecules:,} molecules, 130,000 pairs, {threads} thread(s)"
        print_timing(label, run_count(GENOME_GENES, n_molecules, threads, repeats=1))
    command = make_build_command(simulate_molecules(GENOME_GENES, MAX_DISTINCT_MOLECULES), f"ep{GENOME_GENES}")
    print_timing("`build`, 130,000 pairs", time_command(*command, repeats=1))


def time_deconv() -> None:
    for n_genes, n_molecules, n_pairs in ((CHROMOSOME_GENES, 12_000, "6,700"), (GENOME_GENES, 400_000, "130,000")):
        for source in "AB":
            run_count(n_genes, n_molecules, source=source, repeats=1)
        a, b = (f"ep{n_genes}_{n_molecules}_{source}.patterns.tsv.gz" for source in "AB")
        for method in ("auto", "mle"):
            command = ("ep-pairs", "deconv", a, "--pure", f"A={a}", f"B={b}", "--method", method)
            print_timing(f"`deconv --method {method}`, {n_pairs} pairs", time_command(*command, cores=1, repeats=1))


if __name__ == "__main__":
    run_jobs(__doc__, [time_count, time_genome, time_deconv])
