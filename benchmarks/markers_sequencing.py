"""udmr-scan compared with `gzip -dc`, and marker-select with wgbstools, on simulated methylomes.

wgbstools must have a default genome: its `segment` fails without one, even with --genome.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from harness import Timing, print_timing, run_command, run_jobs, time_command
from methcensus.core.coordinates import make_loci
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.sequencing.calls import CallsFile

BASES_PER_SITE = 102


def simulate_cohort(n_sites: int, types: int, donors: int) -> Path:
    """Simulate about one DMR per 130 sites, close to the proportion of windows that pass in real data."""
    prefix = f"cohort{n_sites}_{types}_{donors}"
    if not Path(f"{prefix}.qc.json").exists():
        options = {"types": types, "donors": donors, "held-out": 0, "length": n_sites * BASES_PER_SITE}
        options["dmrs"] = min(n_sites // 130 // (2 * types - 2), 20_000)
        flags = (f"--{name}={value}" for name, value in options.items())
        run_command("methcensus", "simulate", "methylomes", *flags, "--prefix", prefix)
    return Path(f"{prefix}.purified.tsv")


def compare_with_gzip(n_sites: int, donors: int, thread_counts: tuple[int, ...], repeats: int) -> None:
    sheet = simulate_cohort(n_sites, 23, donors)
    peer_timing = time_command("gzip", "-dc", *pd.read_csv(sheet, sep="\t")["file"], repeats=repeats)
    for threads in thread_counts:
        timing = time_command("udmr-scan", "--samples", sheet, "--threads", threads, cores=threads, repeats=repeats)
        label = f"udmr-scan, {n_sites:,} sites × {23 * donors} samples, {threads} thread(s)"
        print_timing(label, timing, "`gzip -dc`", peer_timing)


def time_scan() -> None:
    compare_with_gzip(100_000, 1, (1,), 3)
    compare_with_gzip(2_800_000, 1, (1, 2), 1)
    compare_with_gzip(2_800_000, 3, (2,), 1)


def time_whole_genome() -> None:
    """The inputs take 9 GB and several minutes to generate."""
    compare_with_gzip(28_000_000, 1, (1, 2), 1)


def write_contigs(contig_count: int, site_count: int = 300_000) -> Path:
    """Six samples of three cell types. The same sites, in clusters of 15, are divided among `contig_count` contigs."""
    rng, sites = np.random.default_rng(0), np.arange(site_count)
    contigs, indices = np.divmod(sites, site_count // contig_count)
    starts = 100 + 20 * indices + 500 * (indices // 15)
    levels = np.repeat(np.where(rng.random((3, site_count // 15)) < 0.05, 0.02, 0.97), 15, axis=1)
    rows = [(f"s{index}", f"type{index % 3}", f"contigs{contig_count}_{index}.tsv") for index in range(6)]
    for index, (_, _, name) in enumerate(rows):
        table = {"#chrom": np.char.add("scaffold_", contigs.astype(str)), "start": starts, "end": starts + 2}
        table |= {"methylated": rng.binomial(30, levels[index % 3]), "total": 30}
        Path(name).write_text("##format=methcensus-counts\n" + pd.DataFrame(table).to_csv(sep="\t", index=False))
    pd.DataFrame(rows, columns=["sample", "cell_type", "file"]).to_csv("contigs.csv", index=False)
    return Path("contigs.csv")


def time_contigs() -> None:
    for contig_count in (20, 10_000, 100_000):
        sheet = write_contigs(contig_count)
        for command in ("udmr-scan", "marker-select"):
            timing = time_command(command, "--samples", sheet, "--threads", 1, "--prefix", command)
            print_timing(f"{command}, 300,000 sites × 6 samples on {contig_count:,} contigs, 1 thread", timing)


def write_beta_files(sheet: Path, fasta: Path) -> tuple[Path, list[Path]]:
    """Convert the samples to wgbstools' beta format. Return a sheet that both programs read, and the files."""
    samples = pd.read_csv(sheet, sep="\t")
    files = [Path(f"{sample}.beta") for sample in samples["sample"]]
    with open_genome_sites(fasta) as genome:
        loci = np.concatenate([make_loci(contig, genome.get_positions(contig)) for contig in genome.numbering])
    for counts_file, file in zip(samples["file"], files, strict=True):
        counts, pairs = CallsFile(Path(counts_file)).read_counts(), np.zeros((len(loci), 2), np.uint8)
        pairs[np.searchsorted(loci, counts.loci)] = np.column_stack([counts.methylated, counts.total])
        pairs.tofile(file)
    rows = "".join(map("{},{},{}\n".format, samples["sample"], samples["cell_type"], files, strict=True))
    Path("groups.csv").write_text("name,group,file\n" + rows)
    return Path("groups.csv"), files


def compare_with_wgbstools(n_sites: int, types: int, donors: int, thread_counts: tuple[int, ...]) -> None:
    sheet, name = simulate_cohort(n_sites, types, donors), "methcensus_markers"
    fasta = Path(sheet.name.replace("purified.tsv", "genome.fa"))
    beta_sheet, betas = write_beta_files(sheet, fasta)
    if shutil.which("wgbstools"):
        initialise = ["wgbstools", "init_genome", name, "--fasta_path", fasta.absolute(), "--force", "--no_default"]
        subprocess.run(initialise, check=True, capture_output=True)
    for threads in thread_counts:
        options = ("--samples", beta_sheet, "--fasta", fasta, "--rule", "wgbstools", "--min-sites", 3)
        timing = time_command("marker-select", *options, "--threads", threads, cores=threads)
        steps = (
            ("segment", "--genome", name, "--min_cpg", 3, "-o", "blocks.bed"),
            ("find_markers", "--blocks_path", "blocks.bed", "--groups_file", beta_sheet, "-o", "peer"),
        )
        timings = [
            time_command("wgbstools", *step, "--betas", *betas, "-@", threads, cores=threads, repeats=1)
            for step in steps
        ]
        peer_timing = (
            Timing(sum(t.seconds for t in timings), max(t.megabytes for t in timings)) if all(timings) else None
        )
        label = f"Segments and markers, {n_sites:,} sites × {types * donors} samples, {threads} thread(s)"
        print_timing(label, timing, "wgbstools", peer_timing)


def time_markers() -> None:
    compare_with_wgbstools(100_000, 6, 3, (1,))
    compare_with_wgbstools(2_800_000, 6, 3, (1, 2))


if __name__ == "__main__":
    run_jobs(__doc__, [time_scan, time_contigs, time_markers, time_whole_genome])
