import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus.api.pairs import deconvolve_pairs
from methcensus.pairs import levels
from methcensus.pairs.deconvolution import fit_paper_method, score_pairs
from methcensus.pairs.options import METHODS
from methcensus.pairs.tables import PATTERNS
from support import get_real_data, read_table


def compute_pattern_probabilities(enhancers, promoters):
    """The pattern probabilities of independent elements with these unmethylated levels."""
    return np.stack([a * b for a in (1 - enhancers, enhancers) for b in (1 - promoters, promoters)], -1)


def draw_source_levels(rng, source_count, pair_count=400, differing=0.2):
    """Unmethylated levels, as (enhancer, promoter) × sources × pairs."""
    shape = (2, source_count, pair_count)
    return np.where(
        rng.random((2, 1, pair_count)) < differing, rng.beta(0.6, 0.6, shape), rng.beta(0.6, 0.6, (2, 1, pair_count))
    )


def draw_patterns(rng, probabilities, depth=50):
    frame = pd.DataFrame(rng.multinomial(depth, probabilities), columns=PATTERNS)
    return frame.assign(gene=[f"G{row}" for row in frame.index], enhancer=[f"E{row}" for row in frame.index])


def deconvolve_simulated_mixtures(rng, sources, fractions, **options):
    pure = {f"S{index}": draw_patterns(rng, probabilities) for index, probabilities in enumerate(sources)}
    samples = {str(row): draw_patterns(rng, np.tensordot(weights, sources, 1)) for row, weights in enumerate(fractions)}
    return deconvolve_pairs(samples, pure, **options)


def test_paper_estimators_match_their_definitions(rng):
    sources = compute_pattern_probabilities(*draw_source_levels(rng, 2, 60, 0.6))
    pure, mixture = rng.multinomial(50, sources), rng.multinomial(40, 0.3 * sources[0] + 0.7 * sources[1])
    pure[1, 0] = pure[0, 0]
    a, b, t = pure[0] / 50, pure[1] / 50, mixture / 40
    sa, sb, st = ((proportions + 0.01) / 1.04 for proportions in (a, b, t))

    def find_grid_minimum(steps, loss):
        return min(np.linspace(0, 1, steps + 1), key=lambda alpha: loss(alpha * sa + (1 - alpha) * sb).sum())

    expected = {
        "sse": find_grid_minimum(100, lambda q: (st - q) ** 2),
        "kld": find_grid_minimum(100, lambda q: st * np.log(st / q) + q * np.log(q / st)),
        "mle": find_grid_minimum(5000, lambda q: -mixture * np.log(q)),
        "projection": np.mean(
            [1 - (z - x) @ (y - x) / ((y - x) @ (y - x)) for x, y, z in zip(a, b, t, strict=True) if (x != y).any()]
        ),
    }
    for method, alpha in expected.items():
        assert fit_paper_method(method, pure, mixture) == pytest.approx([alpha, 1 - alpha], abs=2e-4)
    forward_terms, reverse_terms = sa * np.log(sa / sb), sb * np.log(sb / sa)
    scores = {"kld": forward_terms + reverse_terms, "wkld": pure[0] * forward_terms + pure[1] * reverse_terms}
    for ranking, terms in scores.items():
        assert score_pairs(pure, ranking) == pytest.approx(terms.sum(axis=1))
    assert score_pairs(pure, "euclidean") == pytest.approx(np.sqrt(((a - b) ** 2).sum(axis=1)))


@pytest.mark.parametrize("method", METHODS[1:])
def test_paper_estimators_recover_three_sources_without_noise(rng, method):
    sources, fractions = rng.dirichlet([5] * 4, (3, 50)), np.array([0.2, 0, 0.8])
    counts = (1e7 * sources).astype(int), (1e7 * np.tensordot(fractions, sources, 1)).astype(int)
    assert fit_paper_method(method, *counts) == pytest.approx(fractions, abs=0.04 if method == "mle" else 1e-4)


def test_posterior_levels_match_enumeration(rng):
    totals = np.full((2, 3), 12)
    unmethylated = rng.integers(0, 13, (2, 3))
    model = levels._LevelModel(unmethylated, totals, np.zeros(3, int))
    size, efficiencies = len(model.grid), np.array([[0.6, 0.4], [0.9, 0.1]])
    prior = levels._LevelPrior(
        *(rng.dirichlet(np.ones(n), rows) for n, rows in ((size, None), (2, None), (3, 2), (4, 1))), efficiencies
    )
    means, products = model.compute_moments(prior, slice(None))
    transitions = [
        equal * np.eye(size) + drift * model._drift + independent * prior.levels
        for equal, drift, independent in prior.deviations
    ]
    with_base = np.einsum("b,bi,bj->ij", prior.levels, *transitions)
    joint = prior.has_base[0] * with_base + prior.has_base[1] * np.outer(prior.levels, prior.levels)
    probabilities = (1 - efficiencies[:, 1:] ** levels.SITE_CLASSES)[:, :, None] * model.grid
    for element, observed in enumerate(unmethylated.T[:, :, None, None]):
        likelihoods = probabilities**observed * (1 - probabilities) ** (12 - observed)
        weights = np.einsum("c,ij,ci,cj->cij", prior.classes[0], joint, *likelihoods)
        weights /= weights.sum()
        assert means[element, :, 0] == pytest.approx(weights.sum(axis=2) @ model.grid)
        assert products[element, :, 0, 1] == pytest.approx(weights @ model.grid @ model.grid)


@pytest.mark.parametrize("source_count", [2, 4])
def test_default_estimator_has_low_error_and_high_interval_coverage(rng, source_count):
    fractions = np.vstack([np.eye(source_count)[:2], rng.dirichlet(np.ones(source_count), 20)])
    result = deconvolve_simulated_mixtures(
        rng, compute_pattern_probabilities(*draw_source_levels(rng, source_count)), fractions
    )
    assert np.abs(result.fractions - fractions).to_numpy().mean() < 0.015
    assert np.diag(result.fractions)[:2].min() > 0.96
    low, high = result.estimates.low, result.estimates.high
    assert ((low <= fractions.ravel()) & (fractions.ravel() <= high)).mean() > 0.85
    assert (high - low).max() < 0.1


def test_a_sum_of_similar_sources_is_more_precise_than_either(rng):
    levels, fractions = draw_source_levels(rng, 4), rng.dirichlet(np.full(4, 3), 20)
    levels[:, 1, 40:] = levels[:, 0, 40:]
    sources = compute_pattern_probabilities(*levels)
    result = deconvolve_simulated_mixtures(rng, sources, fractions, groups={"pair": ["S0", "S1"]})
    sums, member, expected = result.sums, result.estimates.query("cell_type == 'S0'"), fractions[:, :2].sum(axis=1)
    assert sums.fraction.to_numpy() == pytest.approx(result.fractions.S0 + result.fractions.S1)
    assert ((sums.low <= expected) & (expected <= sums.high)).mean() >= 0.85
    assert (sums.high - sums.low).mean() < 0.6 * (member.high - member.low).mean()


def test_labelling_efficiency_does_not_bias_fractions(rng):
    proportions, sites = draw_source_levels(rng, 2, 1500, 0.04), rng.integers(1, 4, (2, 1, 1500))
    low_efficiency, high_efficiency = (
        compute_pattern_probabilities(*proportions * (1 - (1 - efficiency) ** sites)) for efficiency in (0.6, 0.9)
    )
    pure = {"A": draw_patterns(rng, low_efficiency[0]), "B": draw_patterns(rng, high_efficiency[1])}
    samples = {
        "low": draw_patterns(rng, low_efficiency.mean(axis=0)),
        "high": draw_patterns(rng, high_efficiency.mean(axis=0)),
    }
    result = deconvolve_pairs(samples, pure)
    assert result.fractions["A"].tolist() == pytest.approx([0.5, 0.5], abs=0.04)
    assert result.samples.labelling["low"] < 1 < result.samples.labelling["high"]
    assert np.ptp(deconvolve_pairs(samples, pure, "mle").fractions["A"]) > 0.2


def test_sources_that_differ_only_in_linkage_are_resolved_by_pairs(rng):
    sources = np.array([np.tile(probabilities, (200, 1)) for probabilities in ([0.45, 0.05, 0.05, 0.45], [0.25] * 4)])
    assert deconvolve_simulated_mixtures(rng, sources, [[0.3, 0.7]]).fractions.iloc[0, 0] == pytest.approx(
        0.3, abs=0.06
    )
    assert (
        deconvolve_simulated_mixtures(rng, sources, [[0.3, 0.7]], promoter_only=True).samples.status.iloc[0] != "good"
    )


def test_duplicated_pairs_do_not_narrow_the_interval(rng):
    sources = compute_pattern_probabilities(*draw_source_levels(rng, 2, 150, 0.4))
    tables = [draw_patterns(rng, probabilities) for probabilities in (*sources, sources.mean(axis=0))]
    repeated = [pd.concat(frame.assign(enhancer=frame.enhancer + copy) for copy in "abcdefghi") for frame in tables]
    widths = []
    for a, b, mixture in (tables, repeated):
        estimates = deconvolve_pairs({"m": mixture}, {"A": a, "B": b}).estimates
        widths.append(estimates.high[0] - estimates.low[0])
    assert widths[1] > 0.8 * widths[0]


def test_missing_and_identical_sources_are_reported(rng):
    sources = compute_pattern_probabilities(*draw_source_levels(rng, 3, differing=0.5))
    pure = {"A": draw_patterns(rng, sources[0]), "B": draw_patterns(rng, sources[1])}
    assert (
        "a source may be missing" in deconvolve_pairs({"m": draw_patterns(rng, sources[2])}, pure).samples.reason["m"]
    )
    assert deconvolve_simulated_mixtures(rng, sources[[0, 0]], [[0.5, 0.5]]).samples.status.iloc[0] != "good"


def test_errors_on_the_fixed_mixture_series():
    directory = get_real_data("enhancer-promoter/simulated")
    pure = {name: directory / f"expected_1kb/SM_results_pure_{name}.txt.gz" for name in "AB"}
    samples = dict(list(pd.read_csv(directory / "mixture_series.tsv.gz", sep="\t").groupby("true_fraction_A")))
    auto, mle = (deconvolve_pairs(samples, pure, method).fractions["A"] for method in ("auto", "mle"))
    assert np.abs(mle - mle.index).mean() == pytest.approx(0.052, abs=0.001)
    assert np.abs(auto - auto.index).mean() < 0.01
    assert auto[0.0] <= 0.005 and auto[1.0] >= 0.995


@pytest.mark.parametrize(
    ("assay", "suffix", "molecule_count"), [("optical", "molecules", 2000), ("reads", "fragments", 8000)]
)
def test_simulated_fractions_are_recovered_end_to_end(run, assay, suffix, molecule_count):
    synthetic_options = (
        "--assay",
        assay,
        "--genes",
        30,
        "--molecules",
        molecule_count,
        "--differing",
        0.5,
        "--steps",
        1,
    )
    run("methcensus", "simulate", "molecules", *synthetic_options, "--prefix", "w")
    pure = [f"{name}=w.pure_{name}.{suffix}.tsv.gz" for name in "AB"]
    run("methcensus", "simulate", "molecules", "--pure", *pure, "--steps", 2, "--prefix", "s")
    run("ep-pairs", "build", "--links", "w.links.tsv", "--genes", "w.genes.gtf", "--prefix", "w")
    rows = {}
    for name in ("pure_A", "pure_B", "mix_000", "mix_050", "mix_100"):
        run("ep-pairs", "count", f"s.{name}.{suffix}.tsv.gz", "--pairs", "w.pairs.bedpe", "--prefix", name)
        lines = gzip.decompress(Path(f"s.{name}.{suffix}.tsv.gz").read_bytes()).splitlines()
        rows[name] = {line.partition(b"\t")[2] for line in lines if not line.startswith(b"#")}
    assert (
        len(rows["mix_050"])
        == len(rows["mix_100"])
        == int(0.33 * molecule_count)
        == molecule_count - len(rows["pure_A"])
    )
    assert rows["mix_050"] <= rows["mix_000"] | rows["mix_100"] and not rows["mix_100"] & rows["pure_A"]

    arguments = ("--pure", "A=pure_A.patterns.tsv.gz", "B=pure_B.patterns.tsv.gz", *sorted(Path().glob("mix*.gz")))
    for threads in (1, 2):
        options = ("--method", "all", "--min-molecules", 5, "--threads", threads, "--prefix", threads)
        run("ep-pairs", "deconv", *arguments, *options)
    assert Path("1.estimates.tsv").read_bytes() == Path("2.estimates.tsv").read_bytes()
    assert (read_table("1.fractions.tsv") - read_table("s.truth.tsv")).abs().to_numpy().max() < 0.06


@pytest.fixture
def tables(run, rng):
    sources = compute_pattern_probabilities(*draw_source_levels(rng, 2, 80, 0.8))
    for name, probabilities in zip(("a", "b", "m"), (*sources, sources.mean(axis=0)), strict=True):
        draw_patterns(rng, probabilities).to_csv(name, sep="\t", index=False)


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text.replace("\tG", "\tH"), "count all with one pairs file"),
        (lambda text: text + text.splitlines()[-1], "G79 and E79 twice"),
        (lambda text: "chrom\tstart\n1\t2\n", "needs a header"),
    ],
)
def test_invalid_sample_fails_the_run_unless_keep_going_is_set(
    run, assert_command_fails, tables, corrupt_text, message
):
    Path("bad").write_text(corrupt_text(Path("m").read_text()))
    assert message in assert_command_fails("ep-pairs", "deconv", "bad", "--pure", "A=a", "--pure", "B=b")
    Path("sheet").write_text("sample,file,cell_type\n1,a,A\n2,b,B\nmy mix,m,\nbad,bad,\n")
    run("ep-pairs", "deconv", "--samples", "sheet", "--keep-going")
    assert read_table("methcensus.samples.tsv").status.to_dict() == {"my mix": "good", "bad": "failed"}


def test_two_sources_of_one_assay_are_required(assert_command_fails, tables):
    assert "two or more sources" in assert_command_fails("ep-pairs", "deconv", "m", "--pure", "A=a", "--pure", "A=b")
    for name, assay in (("a", "reads"), ("m", "optical")):
        Path(name).write_text(f"##assay={assay}\n" + Path(name).read_text())
    assert "different assays" in assert_command_fails("ep-pairs", "deconv", "m", "--pure", "A=a", "B=b")
