"""The coupled model: its kernels compared with enumeration, and its results on samples of known composition."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, nchypergeom_fisher, norm

from methcensus.api.subpopulations import find_subpopulations, score_subpopulations, simulate_subpopulations
from methcensus.core.dtypes import compute_offsets
from methcensus.core.fragments import Fragments
from methcensus.formats.results.trained import read_built_in_parameters
from methcensus.subpopulations import coupled
from methcensus.subpopulations.batches import merge_batches, tally_fragments
from methcensus.subpopulations.detection import detect_from_links
from methcensus.subpopulations.hmm import Chain, compute_log_likelihoods, compute_posteriors
from methcensus.subpopulations.linkage import LOG_ODDS, compute_copula_tables, compute_table_likelihoods
from methcensus.subpopulations.prevalence import estimate_prevalence
from methcensus.subpopulations.proportions import MinorProportions, PureLevels
from methcensus.subpopulations.states import BlockParameters, LevelBins, build_clonal_space, build_related_space
from support import get_real_data


@pytest.mark.parametrize("linked", [False, True])
def test_posteriors_steps_and_likelihood_match_enumeration(rng, linked):
    transitions = rng.dirichlet(np.ones(3), (3, 3))
    transitions[2] = transitions[2, 0]
    classes, codes, emissions = np.array([2, 0, 1, 2, 1]), rng.integers(0, 4, 5), rng.random((4, 3))
    links = np.where(classes[:, None] < 2, rng.gamma(2, 1, (5, 4)), 1) if linked else np.ones((5, 4))
    odds_indices = rng.integers(0, 4, (3, 3, 3), np.uint8)
    expected, steps = np.zeros((5, 3)), np.zeros((3, 3, 3))
    for path in map(np.array, product(range(3), repeat=5)):
        step_indices = classes, np.append(0, path[:-1]), path
        weight = (
            transitions[step_indices] * emissions[codes, path] * links[range(5), odds_indices[step_indices]]
        ).prod()
        expected[range(5), path] += weight
        np.add.at(steps, step_indices, weight)
    transitions, emissions, links = (table.astype(np.float32) for table in (transitions, emissions, links))
    chain = Chain(transitions, emissions, classes, codes, links if linked else links[:0], odds_indices, 1e-7)
    weights, step_counts = compute_posteriors(chain, count_transitions=True)
    assert compute_log_likelihoods(chain).sum() == pytest.approx(np.log(expected[0].sum()), abs=1e-5)
    assert weights == pytest.approx(expected / expected[0].sum(), abs=1e-5)
    assert step_counts[:2] == pytest.approx(steps[:2] / expected[0].sum(), abs=1e-5)
    assert step_counts[2].sum(axis=0) == pytest.approx(weights[0] + weights[3], abs=1e-5)


def test_transitions_are_probabilities(rng):
    counts = read_built_in_parameters().pair_counts
    bins = LevelBins(counts.means, counts.variances, rng.gamma(2, 1, counts.single_weights.shape))
    blocks = BlockParameters(np.array([0.1, 0.5]), np.array([0.01, 0.02]), np.array([0.2, 0.1]), 0.9)
    for space in (build_clonal_space(counts, bins, blocks), build_related_space(counts, bins, 0.25)):
        assert space.transitions.min() >= 0 and space.transitions.sum(axis=2) == pytest.approx(1)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.97])
def test_copula_tables_match_the_bivariate_normal_distribution(correlation):
    levels = np.array([0.02, 0.3, 0.6, 0.97])
    distribution = multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    expected = [distribution.cdf(norm.ppf(pair)) for pair in product(levels, levels)]
    tables = compute_copula_tables(levels, np.array([correlation]))[:, 0]
    assert tables[3].ravel() == pytest.approx(expected, abs=2e-4) and tables.sum(axis=0) == pytest.approx(1, abs=1e-4)


def test_tables_follow_the_noncentral_hypergeometric_distribution(rng):
    tables = rng.integers(1, 30, (20, 4)) * (rng.random((20, 4)) < [1, 0.6, 0.6, 1])
    uu, um, mu, mm = tables.T[:, :, None]
    expected = nchypergeom_fisher.pmf(mm, uu + um + mu + mm, mu + mm, um + mm, np.exp(LOG_ODDS))
    assert compute_table_likelihoods(tables) == pytest.approx(expected, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_link_counts_are_independent_of_the_batch_size(rng, batch_size):
    loci = [np.unique(10 * (start + rng.integers(0, 5, 4))) for start in rng.integers(0, 30, 150)]
    calls, copies = (
        [2 * fragment + rng.integers(0, 2, len(fragment)) for fragment in loci],
        rng.integers(1, 4, 150),
    )
    fragments = Fragments(["1"], compute_offsets(np.array(list(map(len, loci)))), np.concatenate(calls), copies)
    batches = (fragments.slice_rows(start, min(start + batch_size, 150)) for start in range(0, 150, batch_size))
    merged = merge_batches(list(map(tally_fragments, batches)))
    counts, links = merged.counts, merged.links
    pairs = Counter()
    for fragment, copy_count in zip(calls, copies, strict=True):
        pairs.update(dict.fromkeys(pairwise(fragment), copy_count))
    expected = [
        [pairs[2 * before + a, 2 * after + b] for a, b in product((0, 1), (0, 1))]
        for before, after in pairwise([-1, *counts.loci])
    ]
    assert links.tolist() == expected
    expected_counts = fragments.to_counts().sum_by_locus()
    assert (counts.methylated == expected_counts.methylated).all() and (counts.total == expected_counts.total).all()


def simulate_and_score(evidence="counts", options=None, **design):
    sample = simulate_subpopulations(**design)
    result = find_subpopulations(getattr(sample, evidence), sample.regions, **options or {})
    return result, score_subpopulations(result, sample.truth)


@pytest.mark.parametrize(("minor", "depth"), [(10, 55), (35, 55), (20, 300)])
def test_binary_dmrs_and_their_prevalence_are_recovered(minor, depth):
    result, scores = simulate_and_score(fractions=(minor, 100 - minor), mode="binary", depth=depth, windows=60)
    assert scores.true_dmrs > 20 and min(scores.idmr_recall, scores.idmr_precision) >= 0.95
    assert scores.prevalence_error <= 0.02 and scores.differing_cpgs_right > 0.95
    assert result.qc["prevalence"]["low"][0] <= minor / 100 <= result.qc["prevalence"]["high"][0]


def test_fragments_distinguish_disorder_from_subpopulations():
    (pure, from_fragments), (pure_counts, from_counts) = (
        simulate_and_score("fragments", fractions=(1,)),
        simulate_and_score(fractions=(1,)),
    )
    assert from_fragments.false_split <= 0.03 and from_counts.false_split <= 0.15
    assert pure.qc["subpopulations"]["status"] == "not detected"
    assert pure_counts.qc["subpopulations"]["status"] == "undetermined"
    assert not pure.qc["prevalence"]["determined"] and pure.qc["prevalence"]["reason"]
    mixed, scores = simulate_and_score("fragments")
    assert scores.idmr_f1 > 0.8 and mixed.qc["subpopulations"]["status"] == "detected"


@pytest.mark.parametrize(
    ("log_ratio", "site_count", "expected"),
    [
        (4, 1000, "detected"),
        (2, 1000, "undetermined"),
        (-4, 1000, "not detected"),
        (40, 50_000, "undetermined"),
        (-40, 50_000, "undetermined"),
    ],
)
def test_the_margin_of_the_link_test_grows_with_the_site_count(log_ratio, site_count, expected):
    assert detect_from_links(log_ratio, site_count).status == expected


def test_min_posterior_lowers_the_site_threshold_or_filters_idmrs():
    counts = simulate_subpopulations(fractions=(1,)).counts
    results = [find_subpopulations(counts, min_posterior=value) for value in (0, 0.3, None, 0.7)]
    assert [result.qc["subpopulations"]["threshold"] for result in results] == [0.25, 0.3, 0.5, 0.5]
    assert len(results[0].idmrs) > len(results[1].idmrs) > len(results[2].idmrs) > len(results[3].idmrs)


def test_three_populations_give_three_profiles_only_where_there_are_three():
    scores = simulate_and_score(fractions=(10, 25, 65), mode="binary")[1]
    assert scores.three_profiles_found > 0.8 and scores.false_three_profiles < 0.05 and scores.prevalence_error < 0.03
    assert (
        simulate_and_score(fractions=(10, 25, 65), mode="binary", options={"max_profiles": 2})[0].regions.profiles.max()
        == 2
    )


def simulate_dmr_counts(rng, proportions, depth=100, sites=12):
    """One region per proportion: 30 unmethylated sites, a DMR at that level, 30 unmethylated and 30 methylated."""
    levels = np.concatenate(
        [[0.01] * 30 + [0.01 + 0.97 * proportion] * sites + [0.01] * 30 + [0.98] * 30 for proportion in proportions]
    )
    frame = pd.DataFrame({"chrom": "1", "start": 40 * np.arange(len(levels)), "total": depth})
    return frame.assign(methylated=rng.binomial(depth, levels), region=np.arange(len(levels)) // (90 + sites))


def test_inconsistent_proportions_give_no_prevalence(rng):
    result = find_subpopulations(simulate_dmr_counts(rng, rng.uniform(0.08, 0.5, 80)))
    assert len(result.idmrs) == 80 and "do not agree" in result.qc["prevalence"]["reason"]


def test_the_prevalence_interval_allows_for_the_minoritys_unobserved_level(rng):
    """A 30% minority at a level of 0.9 gives the counts of a 27.5% one at 0.98, at any depth."""
    counts = simulate_dmr_counts(rng, [0.3 * 0.89 / 0.97] * 60, depth=1000)
    levels = counts.methylated / counts.total
    varied = np.where(levels > 0.9, rng.beta(12, 1, len(counts)), levels)
    prevalence = find_subpopulations(counts.assign(methylated=rng.binomial(1000, varied))).qc["prevalence"]
    assert prevalence["high"][0] - prevalence["low"][0] > 0.05 and prevalence["low"][0] < 0.3 < prevalence["high"][0]


def test_an_imprinted_region_has_a_local_prevalence_in_a_mixture(rng):
    result = find_subpopulations(simulate_dmr_counts(rng, [0.15] * 30 + [0.5] * 3))
    assert result.qc["prevalence"]["fractions"] == pytest.approx([0.15, 0.85], abs=0.01)
    minors = result.regions.prevalences.str.split(",").str[0].astype(float)
    assert minors[:30].nunique() == 1 and minors[30:].min() > 0.45


def test_given_prevalences_and_a_signature_are_used(rng):
    frame = simulate_dmr_counts(rng, [0.02] * 20, depth=2000, sites=30)
    assert len(find_subpopulations(frame, prevalence=[0.02]).idmrs) == 20
    frame = simulate_dmr_counts(rng, [0.3] * 6 + [0.1] * 30)
    signature = pd.DataFrame({"chrom": "chr1", "start": 40 * (102 * np.arange(6) + 30)}).eval("end = start + 480")
    for model in ("coupled", "dxm"):
        prevalence = find_subpopulations(frame, signature=signature, model=model).qc["prevalence"]
        assert prevalence["source"] == "signature" and prevalence["fractions"] == pytest.approx([0.3, 0.7], abs=0.025)


def test_imprinted_regions_at_depth_ten_have_two_profiles(rng):
    frame = pd.DataFrame({"chrom": "1", "start": 20 * np.arange(3000), "methylated": rng.binomial(10, 0.5, 3000)})
    result = find_subpopulations(frame.assign(total=10, region=frame.start // 300))
    assert (result.regions.profiles == 2).mean() >= 0.99


@pytest.mark.parametrize("tile", [1400, 200])
def test_a_tile_is_extended_over_an_idmr_that_crosses_its_boundary(rng, tile):
    frame = simulate_dmr_counts(rng, [0.3] * 6).drop(columns="region")
    result, untiled = find_subpopulations(frame, tile=tile), find_subpopulations(frame, tile=1 << 30)
    assert len(untiled.idmrs) == 6 and result.idmrs.drop(columns="region").equals(untiled.idmrs.drop(columns="region"))
    regions = result.regions
    assert (regions.start[1:].to_numpy() >= regions.end[:-1].to_numpy()).all()
    assert regions.sites.tolist() == [frame.start.between(r.start, r.end, "left").sum() for r in regions.itertuples()]


def test_profiles_are_independent_of_the_block_size(monkeypatch):
    counts = simulate_subpopulations(windows=20).counts
    untiled = find_subpopulations(counts, tile=1 << 30)
    monkeypatch.setattr(coupled, "BLOCK_SITES", 700)
    pd.testing.assert_frame_equal(find_subpopulations(counts, tile=1 << 30, threads=2).profiles, untiled.profiles)


@pytest.mark.parametrize("minor", [10, 20, 35])
def test_inserted_dmrs_in_real_promoters_are_detected(minor):
    directory = get_real_data("subpopulations/mixtures")
    result = find_subpopulations(directory / f"imr90.binary.55x.minor{minor}.bed.gz")
    scores = score_subpopulations(result, directory / "imr90.truth.tsv.gz", binary=True)
    assert scores.true_dmrs == 82 and scores.idmr_recall >= 78 / 82 and scores.idmr_precision >= 0.95
    assert result.qc["prevalence"]["fractions"][0] == pytest.approx(minor / 100, abs=0.02)


def test_the_metrics_reproduce_the_scores_of_dxm():
    directory = get_real_data("subpopulations/mixtures")
    result = find_subpopulations(directory / "imr90.levels.55x.minor20.bed.gz", model="dxm")
    actual = score_subpopulations(result, directory / "imr90.truth.tsv.gz")
    table = pd.read_csv(directory / "dxm_scores.tsv", sep="\t").query("not true_fractions_given and depth == '55x'")
    expected = table.query("data == 'imr90' and mode == 'levels' and minor_percent == 20").iloc[0]
    metrics = table.columns[8:16].tolist()
    assert actual[metrics].tolist() == pytest.approx(expected[metrics].tolist(), abs=0.03)


@pytest.mark.parametrize("regime", ["auto", "related"])
def test_one_read_per_site_gives_no_idmr(rng, regime):
    frame = pd.DataFrame({"chrom": "1", "start": 35 * np.arange(1500), "total": 1})
    result = find_subpopulations(frame.assign(methylated=rng.binomial(1, 0.5, 1500)), regime=regime)
    assert result.idmrs.empty and (result.regions.profiles == 1).all()


def test_the_correlation_of_calls_is_estimated():
    independent, correlated = (
        simulate_and_score("fragments", mode=mode, windows=40)[0].qc["learned"]["correlations"]
        for mode in ("binary", "levels")
    )
    assert max(independent[:5]) < 0.3
    assert correlated[1:5] == pytest.approx(np.exp(-np.array([9, 16, 27, 46]) / 100), abs=0.08)


@pytest.mark.parametrize(
    ("proportion", "idmr_count", "site_count", "expected"),
    [
        (0.1, 100, 30_000, True),
        (0.1, 100, 1_000_000, False),
        (0.25, 100, 1_000_000, True),
        (0.25, 7, 3000, True),
        (0.25, 7, 1_000_000, False),
    ],
)
def test_idmrs_as_rare_as_in_a_pure_sample_need_more_evidence(proportion, idmr_count, site_count, expected):
    levels, is_false = PureLevels(np.array([0.01, 0.98]), np.full(2, 1e-3)), np.zeros(idmr_count, bool)
    estimates = proportion + np.linspace(-0.04, 0.04, idmr_count)
    proportions = MinorProportions(levels, estimates, is_false, np.full(idmr_count, 150.0))
    assert estimate_prevalence(proportions, ~is_false, 2, "estimated", site_count).is_determined == expected


def test_a_disordered_sample_is_rarely_split_and_its_dmrs_are_found():
    directory = get_real_data("subpopulations/mixtures")
    pure, mixed = (find_subpopulations(directory / f"imr90.levels.55x.minor{minor}.bed.gz") for minor in ("00", "20"))
    assert (pure.regions.profiles > 1).mean() <= 0.1 and not pure.qc["prevalence"]["determined"]
    assert (find_subpopulations(directory.parent / "imr90_chr22/input.bed.gz").regions.profiles > 1).mean() <= 0.1
    assert score_subpopulations(mixed, directory / "imr90.truth.tsv.gz").idmr_f1 > 0.6
    assert mixed.qc["subpopulations"]["status"] == "detected" and mixed.qc["learned"]["regime"] == "clonal"


@pytest.mark.parametrize("evidence", ["counts", "fragments"])
def test_one_imprinted_region_in_pure_cells_is_detected(evidence):
    truth = pd.read_csv(get_real_data("subpopulations/mixtures/blood.truth.tsv.gz"), sep="\t")
    truth = pd.concat([truth.assign(chrom=chrom, minor_level=truth.major_level) for chrom in "12"], ignore_index=True)
    recalls = []
    for start in range(200, 2600, 400):
        imprinted = truth.copy()
        imprinted.loc[start : start + 25, ["minor_level", "major_level"]] = 0.98, 0.02
        sample = simulate_subpopulations(truth=imprinted, fractions=(0.5, 0.5), depth=20)
        recalls.append(score_subpopulations(find_subpopulations(getattr(sample, evidence)), sample.truth).idmr_recall)
    assert min(recalls) == 1


def test_real_counts_of_sorted_cells_are_rarely_split_and_have_no_prevalence():
    """Each type is one contig of the sample, which then has enough clonal i-DMRs for a prevalence to be estimated."""
    table = pd.read_csv(get_real_data("udmr/wgbs_19_types_chr1.tsv.gz"), sep="\t")
    names = "dendritic eosinophil erythroblast macrophage megakaryocyte monocyte neutrophil tcell"
    counts = pd.concat(
        table[["start"]].assign(chrom=name, methylated=table[f"{name}_meth"], total=table[f"{name}_depth"])
        for name in names.split()
    )
    result = find_subpopulations(counts[["chrom", "start", "methylated", "total"]].query("total > 0"))
    assert (result.regions.profiles > 1).mean() <= 0.1 and result.qc["subpopulations"]["status"] == "undetermined"
    assert result.qc["prevalence"]["idmrs"]["used"] >= 10 and not result.qc["prevalence"]["determined"]
    assert result.qc["labels"]["subclonal"] == 0
