"""ep-pairs' accuracy: against the published programs' outputs, on a fixed series, and on new simulations.

The first three jobs read ../shared/data/enhancer-promoter. `simulations` takes a few minutes.
"""

import os
from itertools import product

import numpy as np
import pandas as pd

from harness import BENCHMARK_DIRECTORY, run_command, run_jobs
from methcensus import build_pairs, count_patterns, deconvolve_pairs

DATA = BENCHMARK_DIRECTORY.parents[1] / "shared" / "data" / "enhancer-promoter"
METHODS = ("auto", "mle", "kld", "sse", "projection")
PATTERNS = ("enh_m_prom_m", "enh_m_prom_um", "enh_um_prom_m", "enh_um_prom_um")
COORDINATES = ["enhancer_start", "enhancer_end", "promoter_start", "promoter_end"]
PAIR_COUNTS = (10, 30, 100, 300, 1000, None)
FIRST_SEED = int(os.environ.get("SEED", 1000))
REPEATS = int(os.environ.get("REPEATS", 3))


def evaluate_counts() -> None:
    directory = DATA / "simulated"
    inputs = ("--links", directory / "enhancers_1kb.bed.gz", "--promoters", directory / "promoters.bed.gz")
    run_command("ep-pairs", "build", *inputs)
    for name in ("pure_A", "pure_B", "mix_A30"):
        patterns = count_patterns(directory / f"molecules/{name}.tsv.gz", "methcensus.pairs.bedpe")
        actual = patterns.query("molecules > 10")
        expected = pd.read_csv(directory / f"expected_1kb/SM_results_{name}.txt.gz", sep="\t")
        matches = actual.merge(
            expected.rename(columns={"gene_sym": "gene", "enh_ID": "enhancer"}), on=["gene", "enhancer", *PATTERNS]
        )
        print(f"{name}: {len(matches):,} equal rows, of the script's {len(expected):,} and ep-pairs' {len(actual):,}")


def read_labels(path: object) -> dict[int, np.ndarray]:
    table = pd.read_csv(path, sep="\t", header=None, dtype={4: str}).dropna()
    return {row[0]: np.sort(np.array(row[4].split(","), int)) for row in table.itertuples(index=False)}


def evaluate_labels() -> None:
    directory = DATA / "bionano_two_channel"
    run_command("ep-pairs", "place", directory / "two.xmap.gz")
    truth = read_labels(directory / "two_truth.tsv.gz")
    paths = {"methcensus": "methcensus.molecules.tsv.gz", "converter": directory / "expected_labels.tsv.gz"}
    for name, path in paths.items():
        errors = np.concatenate(
            [np.abs(positions[:, None] - truth[key]).min(axis=1) for key, positions in read_labels(path).items()]
        )
        median, p99 = np.quantile(errors, [0.5, 0.99])
        print(f"{name}: {len(errors):,} labels, a median of {median:.0f} bp from a true one; 99% within {p99:.0f} bp")


def evaluate_series() -> None:
    directory = DATA / "simulated"
    pure = {name: directory / f"expected_1kb/SM_results_pure_{name}.txt.gz" for name in "AB"}
    samples = dict(list(pd.read_csv(directory / "mixture_series.tsv.gz", sep="\t").groupby("true_fraction_A")))
    print("| Method | Pairs | Mean error | At 0 | At 1 |")
    for method, top in product(METHODS, (None, 100)):
        estimates = 100 * deconvolve_pairs(samples, pure, method, top=top).fractions["A"]
        error = np.abs(estimates - 100 * estimates.index).mean()
        print(f"| {method} | {top or 'all'} | {error:.2f} | {estimates[0.0]:.1f} | {estimates[1.0]:.1f} |")


def simulate_series(seed: int, n_sources: int, differing: float, efficiencies: tuple[float, float], input_type: str):
    """Return the patterns of the pure samples and of the mixtures, and the mixtures' true fractions."""
    assay = "reads" if input_type == "reads" else "optical"
    suffix, n_molecules = ("fragments", 50_000) if assay == "reads" else ("molecules", 10_000)
    options = ("--assay", assay, "--sources", n_sources, "--differing", differing, "--efficiency", *efficiencies)
    options += ("--genes", 300, "--molecules", n_molecules, "--steps", 10, "--seed", seed)
    run_command("methcensus", "simulate", "molecules", *options, "--prefix", assay)
    pairs = build_pairs(f"{assay}.links.tsv", f"{assay}.genes.gtf")
    truth = pd.read_csv(f"{assay}.truth.tsv", sep="\t", index_col=0)

    def count_sample(name: str) -> pd.DataFrame:
        patterns = count_patterns(f"{assay}.{name}.{suffix}.tsv.gz", pairs)
        return patterns.drop(columns=COORDINATES) if input_type == "no places" else patterns

    pure = {source: count_sample(f"pure_{source}") for source in truth.columns}
    return pure, {name: count_sample(name) for name in truth.index}, truth


def evaluate_simulations() -> None:
    """MLE's number of pairs is the one with the smallest true error over all mixtures of a row."""
    print("| Input | Sources | Differing | Labelling | Default | MLE at its best (pairs) | MLE, all pairs | Coverage |")
    variable, constant = (0.6, 0.9), (0.8, 0.8)
    designs = [(*design, variable, "optical") for design in product((2, 3, 5), (0.02, 0.1, 0.4))]
    designs += [
        (2, 0.02, constant, "optical"),
        (2, 0.4, constant, "optical"),
        (5, 0.1, constant, "optical"),
        (3, 0.2, variable, "reads"),
        (2, 0.2, variable, "no places"),
    ]
    for index, (n_sources, differing, efficiencies, input_type) in enumerate(designs):
        auto_errors, covered, mle_errors = [], [], {top: [] for top in PAIR_COUNTS}
        for repeat in range(REPEATS):
            seed = FIRST_SEED + 100 * index + repeat
            pure, samples, truth = simulate_series(seed, n_sources, differing, efficiencies, input_type)
            result = deconvolve_pairs(samples, pure)
            auto_errors.append(np.abs(result.fractions - truth))
            low, high = (result.estimates.pivot(index="sample", columns="cell_type", values=v) for v in ("low", "high"))
            covered.append(truth.ge(low) & truth.le(high))
            for top, errors in mle_errors.items():
                errors.append(np.abs(deconvolve_pairs(samples, pure, "mle", top=top).fractions - truth))
        mean_errors = {top: 100 * np.mean(errors) for top, errors in mle_errors.items()}
        best = min(mean_errors, key=mean_errors.get)
        labelling = "–".join(f"{100 * efficiency:.0f}" for efficiency in dict.fromkeys(efficiencies))
        print(
            f"| {input_type} | {n_sources} | {differing:.0%} | {labelling}% | {100 * np.mean(auto_errors):.2f} "
            f"| {mean_errors[best]:.2f} ({best or 'all'}) | {mean_errors[None]:.2f} | {np.mean(covered):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    data_jobs = [evaluate_counts, evaluate_labels, evaluate_series] if DATA.is_dir() else []
    run_jobs(__doc__, [*data_jobs, evaluate_simulations])
