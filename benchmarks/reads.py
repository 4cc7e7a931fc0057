"""read-call on simulated reads, beside MethylDackel, wgbstools, minimod, modkit and samtools if they are on PATH."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pysam

import methcensus
from harness import BENCHMARK_DIRECTORY, Timing, print_timing, run_jobs, time_call, time_command
from simulated_reads import CONTIG_LENGTH, write_genome, write_long_bam, write_paired_bam


def make_read_call_command(bam: Path, n_contigs: int, threads: int, *options: object) -> tuple[object, ...]:
    return ("read-call", bam, "--fasta", write_genome(n_contigs), "--threads", threads, *options)


def compare_with_decompression(bam: Path, timing: Timing | None, threads: int) -> None:
    if threads == 1:
        print_timing("The same", timing, "`samtools view -c`", time_command("samtools", "view", "-c", bam, cores=1))


def compare_with_methyldackel(
    n_reads: int, n_contigs: int, qualities: str, thread_counts: tuple[int, ...] = (1, 2)
) -> None:
    bam = write_paired_bam(n_reads, n_contigs, qualities)
    for threads in thread_counts:
        timing = time_command(*make_read_call_command(bam, n_contigs, threads), cores=threads)
        peer_command = ("MethylDackel", "extract", "-@", threads, "-o", "peer", write_genome(n_contigs), bam)
        label = f"{n_reads:,} paired reads, {25 * n_contigs:,} Mb, {qualities} qualities, {threads} thread(s)"
        print_timing(
            label, timing, "MethylDackel", time_command(*peer_command, cores=threads, repeats=1 if n_reads > 1e7 else 3)
        )
        compare_with_decompression(bam, timing, threads)


def time_counts() -> None:
    compare_with_methyldackel(100_000, 1, "binned", (1,))
    compare_with_methyldackel(2_000_000, 2, "binned", (1,))
    compare_with_methyldackel(10_000_000, 8, "binned")
    compare_with_methyldackel(10_000_000, 2, "unbinned")


def time_scaling() -> None:
    compare_with_methyldackel(100_000_000, 80, "binned", (2,))


def time_fragments() -> None:
    bam, name = write_paired_bam(2_000_000, 2, "binned"), "methcensus_benchmark"
    if shutil.which("wgbstools"):
        fasta = write_genome(2).absolute()
        initialise = ["wgbstools", "init_genome", name, "--fasta_path", fasta, "--force", "--no_default"]
        subprocess.run(initialise, check=True, capture_output=True)
    for threads in (1, 2):
        timing = time_command(*make_read_call_command(bam, 2, threads, "--fragments"), cores=threads)
        peer_command = ("wgbstools", "bam2pat", bam, "--genome", name, "--force", "-@", threads)
        peer_timing = time_command(*peer_command, cores=threads, repeats=1)
        print_timing(f"2,000,000 paired reads with `--fragments`, {threads} thread(s)", timing, "bam2pat", peer_timing)


def time_regions() -> None:
    bam, rng = write_paired_bam(10_000_000, 8, "binned"), np.random.default_rng(0)
    starts = sorted(
        zip(rng.integers(1, 9, 300).tolist(), rng.integers(0, CONTIG_LENGTH - 500, 300).tolist(), strict=True)
    )
    Path("panel.bed").write_text("".join(f"chr{number}\t{start}\t{start + 300}\n" for number, start in starts))
    timing = time_command(*make_read_call_command(bam, 8, 1, "--regions", "panel.bed"), cores=1)
    peer_command = ("MethylDackel", "extract", "-l", "panel.bed", "-o", "peer", write_genome(8), bam)
    print_timing(
        "300 regions of 10,000,000 reads, 1 thread", timing, "MethylDackel", time_command(*peer_command, cores=1)
    )


def time_long_reads() -> None:
    bam = write_long_bam(40_000, 2)
    for threads in (1, 2):
        timing = time_command(*make_read_call_command(bam, 2, threads), cores=threads)
        peer_command = ("modkit", "pileup", bam, "peer.bed", "--cpg", "--ref", write_genome(2), "--threads", threads)
        peer_timing = time_command(*peer_command, cores=threads, repeats=1)
        print_timing(f"40,000 reads of 15 kb, {threads} thread(s)", timing, "modkit", peer_timing)
        peer_command = ("minimod", "freq", "-t", threads, "-b", write_genome(2), bam)
        print_timing("The same", timing, "minimod", time_command(*peer_command, cores=threads, repeats=1))
        compare_with_decompression(bam, timing, threads)


def time_cram() -> None:
    bam, fasta = write_paired_bam(10_000_000, 8, "binned"), write_genome(8)
    if not (path := bam.with_suffix(".cram")).exists():
        output = ("-O", "cram,version=3.0", "--reference", str(fasta), "-o", str(path))
        pysam.addreplacerg("-@2", "-r", "ID:sample1", *output, str(bam), catch_stdout=False)  # CRAM needs an @RG line
    for threads in (1, 2):
        timing = time_command(*make_read_call_command(path, 8, threads), cores=threads)
        peer_command = ("samtools", "view", "-@", threads if threads > 1 else 0, "-T", fasta, path)
        peer_timing = time_command(*peer_command, cores=threads)
        print_timing(f"10,000,000 reads as CRAM, {threads} thread(s)", timing, "`samtools view`", peer_timing)


def time_interfaces() -> None:
    bam, fasta = write_paired_bam(10_000_000, 8, "binned"), write_genome(8)
    print_timing(
        "Library, 10,000,000 reads, 2 threads",
        time_call(partial(methcensus.call_reads, bam, fasta, threads=2), repeats=3),
    )
    Path("sheet.csv").write_text(f"sample,file\nreads,{bam}\n")
    options = ("--input", "sheet.csv", "--fasta", fasta, "--outdir", "results")
    print_timing("Pipeline, the same", time_command("nextflow", "run", BENCHMARK_DIRECTORY.parent, *options))


if __name__ == "__main__":
    run_jobs(
        __doc__, [time_counts, time_fragments, time_regions, time_long_reads, time_cram, time_interfaces, time_scaling]
    )
