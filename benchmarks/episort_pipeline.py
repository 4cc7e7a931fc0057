"""EpiSort's experiment as one run of the pipeline, on simulated data, in the current directory.

Usage: episort_pipeline.py [DRAWS]. Purified samples of 23 related cell types give the regions. Each mixture is a BAM
of 200 reads per region, drawn from other donors. Each type in turn is at 0.5%, and the next is absent.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
N_TYPES, RARE_FRACTION = 23, 0.005


def run_command(*command):
    subprocess.run(list(map(str, command)), check=True)


def draw_truth(types, n_draws):
    draws = np.arange(n_draws)
    fractions = np.random.default_rng(1).dirichlet(np.ones(N_TYPES), n_draws)
    fractions[draws, draws % N_TYPES] = fractions[draws, (draws + 1) % N_TYPES] = 0
    fractions *= (1 - RARE_FRACTION) / fractions.sum(axis=1, keepdims=True)
    fractions[draws, draws % N_TYPES] = RARE_FRACTION
    return pd.DataFrame(fractions, pd.Index([f"draw_{draw + 1}" for draw in draws], name="sample"), types)


def main(n_draws):
    run_command("methcensus", "simulate", "methylomes", "--types", N_TYPES, "--prefix", "sim")
    purified = pd.read_csv("sim.purified.tsv", sep="\t")
    truth = draw_truth(purified["cell_type"].unique(), n_draws)
    truth.to_csv("truth.tsv", sep="\t")
    inputs = ("--samples", "sim.held_out.tsv", "--regions", "sim.dmrs.bed", "--fasta", "sim.genome.fa")
    design = ("--fractions", "truth.tsv", "--depth", 200, "--output", "bam", "--prefix", "mix")
    run_command("methcensus", "simulate", "reads", *inputs, *design)
    pd.concat([purified, pd.read_csv("mix.samples.tsv", sep="\t")]).to_csv("sheet.csv", index=False)
    options = ("--marker_tool", "udmr-scan", "--fasta", "sim.genome.fa", "--truth", "truth.tsv")
    run_command("nextflow", "run", ROOT, "-ansi-log", "false", "--input", "sheet.csv", *options)

    estimates = pd.read_csv("results/methcensus.estimates.tsv", sep="\t", index_col=["sample", "cell_type"])
    estimates = estimates.join(truth.rename_axis(columns="cell_type").stack().rename("truth"), how="inner")
    rmse = np.sqrt(np.mean((estimates["fraction"] - estimates["truth"]) ** 2))
    detected = estimates["low"] > 0
    rare, absent = detected[estimates["truth"] == RARE_FRACTION], detected[estimates["truth"] == 0]
    print(f"RMSE {rmse:.4f}. The interval excludes 0 for {rare.sum()} of {len(rare)} types at 0.5%", end="")
    print(f", and for {absent.sum()} of {len(absent)} absent types.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2 * N_TYPES)
