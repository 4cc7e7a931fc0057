"""The cost of --reference auto and of published probe positions. The tables are downloaded if they are not cached."""

from pathlib import Path

import numpy as np
import pandas as pd

import methcensus
from harness import run_jobs, time_command

SAMPLE_COUNTS = (100, 1000)
OTHER_SITE_COUNT, DEPTH = 5_000_000, 30


def simulate_levels(rng, sample_count):
    """Mixtures of `tissues` at its markers, and random levels at those of the other array references."""
    names = [name for name in methcensus.fetch_references("auto") if not name.startswith(("tissues-", "uxm-"))]
    probes = pd.Index(sorted({probe for name in names for probe in methcensus.load_reference(name).index}))
    probes, reference = probes[probes.str.startswith("cg")], methcensus.load_reference("tissues")
    levels = pd.DataFrame(rng.random((len(probes), sample_count)), probes)
    levels.loc[reference.index] = reference @ rng.dirichlet(np.full(reference.shape[1], 0.3), sample_count).T
    return levels.add_prefix("s").round(4)


def time_auto():
    for sample_count in SAMPLE_COUNTS:
        if not (path := Path(f"references_{sample_count}.csv")).exists():
            simulate_levels(np.random.default_rng(0), sample_count).to_csv(path)
        for reference in ("tissues", "auto"):
            timing = time_command("regress-deconv", path, "--reference", reference, "--prefix=references")
            print(f"| {sample_count:,} arrays, `--reference {reference}` | {timing} |")


def time_positions():
    rng, table = np.random.default_rng(0), methcensus.fetch_references("450k", "450k-hg38")["450k-hg38"]
    if not (path := Path("references_hg38.cov")).exists():
        probes = pd.read_csv(table, sep="\t", skiprows=1, index_col=0).dropna()
        probes["level"] = simulate_levels(rng, 1)["s0"]
        others = {"chrom": rng.choice(probes["chrom"], OTHER_SITE_COUNT), "pos": rng.integers(1, 5e7, OTHER_SITE_COUNT)}
        sites = (
            pd.concat([probes, pd.DataFrame(others)]).drop_duplicates(["chrom", "pos"]).sort_values(["chrom", "pos"])
        )
        positions, methylated = sites["pos"].astype(int).to_numpy(), rng.binomial(DEPTH, sites["level"].fillna(0.8))
        columns = [
            sites["chrom"],
            positions,
            positions,
            (100 * methylated / DEPTH).round(2),
            methylated,
            DEPTH - methylated,
        ]
        pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep="\t", header=False, index=False)
    for reference in ("tissues", "auto"):
        timing = time_command("regress-deconv", path, "--reference", reference, "--prefix=references")
        print(f"| 5.5 million sites on hg38, `--reference {reference}` | {timing} |")


if __name__ == "__main__":
    run_jobs(__doc__, [time_auto, time_positions])
