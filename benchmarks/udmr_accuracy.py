"""EpiSort's experiment on simulated data: 23 related types, regions, 200 reads per region, fractions.

The mixtures are of held-out donors. In each, one type is at 0.5% and another is absent.
"""

import numpy as np
import pandas as pd

from harness import run_command, run_jobs

N_TYPES, N_MIXTURES, RARE_FRACTION = 23, 46, 0.005


def draw_fractions() -> pd.DataFrame:
    fractions, rows = np.random.default_rng(0).random((N_MIXTURES, N_TYPES)), np.arange(N_MIXTURES)
    fractions[rows, rows % N_TYPES] = fractions[rows, (rows + 1) % N_TYPES] = 0
    fractions *= (1 - RARE_FRACTION) / fractions.sum(axis=1, keepdims=True)
    fractions[rows, rows % N_TYPES] = RARE_FRACTION
    samples = pd.Index([f"m{row}" for row in rows], name="sample")
    return pd.DataFrame(fractions, samples, [f"type{k + 1:02}" for k in range(N_TYPES)])


def run_experiment(rule: str, dmrs: int = 120, per_pair: int = 100) -> None:
    truth = draw_fractions()
    truth.to_csv("fractions.tsv", sep="\t")
    design = ("--types", N_TYPES, "--dmrs", dmrs, "--held-out", 2)
    run_command("methcensus", "simulate", "methylomes", *design, "--prefix", "family")
    run_command(
        "udmr-scan", "--samples", "family.purified.tsv", "--rule", rule, "--per-pair", per_pair, "--prefix", rule
    )
    inputs = ("--samples", "family.held_out.tsv", "--fractions", "fractions.tsv", "--regions", f"{rule}.targets.bed")
    run_command(
        "methcensus", "simulate", "reads", *inputs, "--depth", 200, "--output", "fragments", "--prefix", "mixed"
    )
    fit_options = ("--samples", "mixed.samples.tsv", "--reference", f"{rule}.reference.tsv", "--method", "auto,episort")
    run_command("regress-deconv", *fit_options, "--prefix", "fitted")
    n_regions = len(pd.read_csv(f"{rule}.targets.bed", header=None))
    estimates = pd.read_csv("fitted.estimates.tsv", sep="\t")
    estimates = estimates.join(truth.stack().rename("truth"), on=["sample", "cell_type"], how="inner")
    for method, method_estimates in estimates.groupby("method"):
        rmse = np.sqrt(np.mean((method_estimates.fraction - method_estimates.truth) ** 2))
        rare, absent = (method_estimates[method_estimates.truth == fraction] for fraction in (RARE_FRACTION, 0))
        detected_counts = [
            (rows[column] > 0).sum() if method_estimates[column].notna().any() else ""
            for column in ("fraction", "low")
            for rows in (rare, absent)
        ]
        print("|", " | ".join(map(str, [rule, n_regions, method, f"{rmse:.4f}", *detected_counts])), "|", flush=True)


def evaluate_robust() -> None:
    run_experiment("robust")


def evaluate_episort() -> None:
    run_experiment("episort")


def evaluate_more_regions() -> None:
    """Select about as many regions as the paper's 9,291."""
    run_experiment("robust", 400, 300)


if __name__ == "__main__":
    print("| Rule | Regions | Method | RMSE | Estimate over 0: at 0.5% | at 0% | Interval over 0: at 0.5% | at 0% |")
    run_jobs(__doc__, [evaluate_robust, evaluate_episort, evaluate_more_regions])
