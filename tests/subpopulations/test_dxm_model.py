"""The dxm model, compared with enumeration, the published formulas and the output of DXM."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom, binom

from methcensus.api.subpopulations import find_subpopulations, train_dxm
from methcensus.core.counts import Counts
from methcensus.formats.sequencing.dxm import read_transitions
from methcensus.subpopulations.dxm import count_levels, estimate_l1_prevalences, find_best_paths, join_runs
from methcensus.subpopulations.dxm_parameters import DEFAULT_PREVALENCES, PUBLISHED, Emissions, build_log_transitions
from methcensus.subpopulations.sites import classify_distances, compute_count_codes, group_by_tile
from methcensus.subpopulations.solution import find_true_runs
from support import get_real_data


def compute_pure_emission(k, n, mixture):
    return sum(weight * betabinom.pmf(k, n, a, b) for weight, a, b in mixture)


def compute_emission(k, n, proportion):
    i, j = np.ogrid[: n + 1, : k + 1]
    terms = compute_pure_emission(j, i, PUBLISHED.methylated)
    terms = terms * compute_pure_emission(k - j, n - i, PUBLISHED.unmethylated)
    return (binom.pmf(i, n, min(proportion, 1)) * terms).sum()


def get_transition(distance, before, after):
    change = PUBLISHED.transitions.changes[(PUBLISHED.transitions.edges < distance).sum(), before]
    return 0.5 if distance <= 0 else change if before != after else 1 - change


def enumerate_best_path(frame, prevalences):
    states = list(product((0, 1), repeat=len(prevalences)))
    logs = [
        {s: np.log(compute_emission(row.methylated, row.total, np.dot(s, prevalences))) for s in states}
        for row in frame.itertuples()
    ]
    gaps = np.diff(frame.start)
    steps = [
        {
            (a, b): sum(np.log(get_transition(gap, *pair)) for pair in zip(a, b, strict=True))
            for a, b in product(states, states)
        }
        for gap in gaps
    ]

    def compute_log_probability(path):
        emitted = sum(row[state] for row, state in zip(logs, path, strict=True))
        return emitted + sum(step[pair] for step, pair in zip(steps, pairwise(path), strict=True))

    best = max(product(states, repeat=len(frame)), key=compute_log_probability)
    return compute_log_probability(best), ["".join("UM"[bit] for bit in state) for state in best]


@pytest.mark.parametrize("seed", range(12))
def test_profiles_match_the_best_enumerated_path(seed):
    rng = np.random.default_rng(seed)
    total = rng.integers(20, 60, 4)
    levels = rng.choice([0, 0.08, 0.25, 0.29, 0.75, 1], 2).repeat(2)
    starts = np.cumsum(rng.choice([0, 2, 3, 21, 998, 999], 4, p=[0.05, 0.35, 0.3, 0.2, 0.05, 0.05]))
    frame = pd.DataFrame({"chrom": "1", "start": starts, "methylated": rng.binomial(total, levels), "total": total})
    best = baseline = enumerate_best_path(frame, (1,))
    for number in (2, 3):
        if (candidate := enumerate_best_path(frame, DEFAULT_PREVALENCES[number]))[0] <= best[0]:
            break
        best = candidate
    result = find_subpopulations(frame.assign(region="r"), model="dxm", max_profiles=3)
    assert result.profiles.states.tolist() == best[1]
    assert result.regions.score[0] == pytest.approx(best[0] - baseline[0], abs=0.006)


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 4), (3, 10), (50, 50), (0, 300), (77, 300), (300, 300)])
def test_emissions_are_the_double_sum(k, n):
    table = Emissions(PUBLISHED, 300).build_table((0.25, 0.75))
    expected = [compute_emission(k, n, proportion) for proportion in (0, 0.25, 0.75, 1)]
    assert np.exp(table[compute_count_codes(k, n)]) == pytest.approx(expected, rel=1e-6)
    assert np.exp(table[compute_count_codes(np.arange(n + 1), n)]).sum(axis=0) == pytest.approx(1)


def test_the_first_site_is_scored_and_depth_is_unlimited():
    counts = {"start": [0, 2, 4, 0, 2, 4], "methylated": [0, 50, 50, *[250_000] * 3], "total": [50] * 3 + [10**6] * 3}
    result = find_subpopulations(pd.DataFrame({"chrom": list("111222"), **counts}), model="dxm")
    assert result.profiles.states.tolist() == [*"UMM", "MU", "MU", "MU"]


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.sampled_from([0.5, 0.75, 0.9, 0.99]))
def test_join_runs_matches_the_published_sequential_algorithm(differs, purity):
    expected, run = [], []
    for site, differing in enumerate(differs):
        if site % 15 == 0 or not (differing or sum(differs[s] for s in run) / (len(run) + 1) >= purity):
            expected.append(run := [])
        if differing or run:
            run.append(site)
    expected = [(run[0], max(site for site in run if differs[site]) + 1) for run in expected if run]
    loci = np.arange(len(differs))
    sites = group_by_tile(Counts(["1"], loci, loci, loci), None, 15)
    runs = join_runs(find_true_runs(np.array(differs), sites.bounds), sites, purity)
    assert list(zip(runs.starts, runs.stops, strict=True)) == expected


@pytest.mark.parametrize("truth", [(0.2, 0.8), (0.1, 0.3, 0.6)])
def test_l1_prevalences_fit_the_levels(rng, truth):
    levels, total = rng.integers(0, 2, (3000, len(truth))) @ truth, np.full(3000, 1000)
    counts = Counts(["1"], np.arange(3000), rng.binomial(total, np.minimum(levels, 1)), total)
    assert estimate_l1_prevalences(count_levels(counts), len(truth)) == pytest.approx(truth, abs=0.015)


def test_training_recovers_a_chain_and_its_emissions(rng):
    gaps = rng.choice([8, 150], 60_000)
    flips = rng.random(len(gaps)) < np.where(gaps == 8, 0.02, 0.3)
    levels = np.where(np.cumsum(flips) % 2, rng.beta(15, 1, len(gaps)), rng.beta(1, 50, len(gaps)))
    frame = pd.DataFrame({"chrom": "1", "start": gaps.cumsum(), "methylated": rng.binomial(40, levels), "total": 40})
    trained = train_dxm([frame[:30_000], frame[30_000:]])
    assert trained.transitions.changes[[2, 10]] == pytest.approx(np.array([[0.02, 0.02], [0.3, 0.3]]), rel=0.15)
    assert trained.transitions.changes[0] == pytest.approx(PUBLISHED.transitions.changes[0])
    means = [weights @ (a / (a + b)) for weights, a, b in (trained.unmethylated.T, trained.methylated.T)]
    assert means == pytest.approx([1 / 51, 15 / 16], abs=0.003)


def read_states(paths):
    tables = [pd.read_csv(path, sep="\t", header=None) for path in paths if path.stat().st_size]
    return {tuple(row[:4]): tuple(row[4:]) for table in tables for row in table.itertuples(index=False)}


@pytest.mark.parametrize("use_dxm_table", [False, True])
def test_states_and_idmrs_match_dxm_on_its_example(run, tmp_path, use_dxm_table):
    directory = get_real_data("subpopulations/dxm_example")
    options = ["--transitions", directory / "Bins.txt.gz", directory / "Freqs.txt.gz"] if use_dxm_table else []
    run("hmm-deconv", directory / "sampleInput.bed.gz", "--model", "dxm", "--dxm-files", "--prefix", "x", *options)
    actual, expected = read_states(tmp_path.glob("x.recon*")), read_states(directory.glob("expected/default_recon*"))
    assert actual.keys() == expected.keys()
    assert np.mean([actual[site] == expected[site] for site in actual]) >= 0.99
    expected_idmrs = pd.read_csv(directory / "expected/default_DXMdmrs.txt.gz", sep="\t", header=None)
    assert pd.read_csv("x.DXMdmrs.txt", sep="\t", header=None).equals(expected_idmrs)


@pytest.mark.parametrize(
    ("name", "candidates"),
    [("max3", [DEFAULT_PREVALENCES[2], DEFAULT_PREVALENCES[3]]), ("userfracs", [(0.49, 0.51), (0.1, 0.2, 0.7)])],
)
def test_scores_match_dxm_when_the_same_two_terms_are_omitted(name, candidates):
    """DXM omits each region's first site, and the probability that all reads of a site come from one group."""
    directory = get_real_data("subpopulations/dxm_example")
    sites = find_subpopulations(directory / "sampleInput.bed.gz", model="dxm")._solution.sites
    table, counts = read_transitions(directory / "Bins.txt.gz", directory / "Freqs.txt.gz"), sites.counts
    classes, scores = classify_distances(counts.loci, np.append(0, table.edges)), []
    for fractions in [(1,), *candidates]:
        probabilities = np.exp(
            Emissions(PUBLISHED, 400).build_table(fractions)[compute_count_codes(counts.methylated, counts.total)]
        )
        proportions = np.array([np.dot(state[::-1], fractions) for state in product((0, 1), repeat=len(fractions))])[
            1:-1
        ]
        depths = counts.total[:, None]
        probabilities[:, 1:-1] -= (1 - proportions) ** depths * probabilities[
            :, :1
        ] + proportions**depths * probabilities[:, -1:]
        probabilities[sites.bounds[:-1]] = 1
        rows = classes, np.arange(len(sites)), sites.bounds, np.arange(len(sites.regions))
        scores.append(
            find_best_paths(build_log_transitions(table, len(fractions)), np.log(probabilities), *rows)[1]
            / sites.lengths
        )
    path = directory / f"expected/{name}_allVitProb.txt.gz"
    expected = pd.read_csv(path, sep="\t", names=range(4), index_col=0).to_numpy()
    is_scored = ~np.isnan(expected)
    assert np.maximum.accumulate(scores).T[is_scored] == pytest.approx(expected[is_scored], abs=1e-5)
