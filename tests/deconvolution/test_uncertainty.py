"""Intervals, detection limits and statuses behave as documented, on generated data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet

from methcensus import deconvolve
from support import simulate_betas

TYPE_COUNT, MARKER_COUNT = 6, 600
IS_TARGET = np.arange(MARKER_COUNT)[:, None] % TYPE_COUNT == np.arange(TYPE_COUNT)


@pytest.fixture
def reference(rng):
    is_high = IS_TARGET ^ (rng.random((MARKER_COUNT, 1)) < 0.7)
    levels = np.where(is_high, rng.beta(30, 5, is_high.shape), rng.beta(5, 30, is_high.shape))
    return pd.DataFrame(levels, [f"cg{n:08d}" for n in range(MARKER_COUNT)], [f"type{k}" for k in range(TYPE_COUNT)])


def mix_samples(reference, fractions, errors):
    return pd.DataFrame(reference.to_numpy() @ fractions.T + errors, reference.index).add_prefix("s")


def draw_correlated_errors(rng, reference, sample_count, deviation=0.02, correlation=0.2):
    """The errors at one cell type's markers have a common component, along the direction in which that type differs."""
    directions = np.sign(reference.to_numpy() - reference.to_numpy().mean(axis=1, keepdims=True)) * IS_TARGET
    common = directions @ rng.normal(size=(TYPE_COUNT, sample_count))
    return deviation * (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * rng.normal(size=common.shape))


def test_intervals_account_for_correlated_errors(reference, rng):
    fractions = rng.dirichlet(np.full(TYPE_COUNT, 8), 200)
    estimates = deconvolve(
        mix_samples(reference, fractions, draw_correlated_errors(rng, reference, 200)), reference
    ).estimates
    known = estimates.query("cell_type != 'unknown'")
    assert ((known.low <= fractions.ravel()) & (fractions.ravel() <= known.high)).mean() > 0.85


def test_a_type_at_its_detection_limit_is_detected(reference, rng):
    def estimate_first_type(fraction):
        fractions = np.tile([fraction, *[(1 - fraction) / 5] * 5], (100, 1))
        levels = mix_samples(reference, fractions, draw_correlated_errors(rng, reference, 100))
        return deconvolve(levels, reference).estimates.query("cell_type == 'type0'")

    absent = estimate_first_type(0)
    assert (absent.low > 0).mean() < 0.1
    assert (estimate_first_type(absent.detection_limit.median()).low > 0).mean() > 0.8


def test_a_large_misfit_is_doubtful_although_the_correlation_is_high(reference, rng):
    fractions = np.array([[0.9, 0.02, 0.02, 0.02, 0.02, 0.02]])
    sample = deconvolve(
        mix_samples(reference, fractions, rng.uniform(-0.25, 0.25, (600, 1))), reference, "nnls"
    ).samples.iloc[0]
    assert sample.correlation > 0.8 and sample.status == "doubtful" and "fit is poor" in sample.reason


def test_a_wide_interval_is_doubtful(reference, rng):
    reference["type1"] = reference["type0"] + rng.normal(0, 0.003, MARKER_COUNT)
    levels = mix_samples(reference, np.array([[0.4, 0.4, 0.05, 0.05, 0.05, 0.05]]), rng.normal(0, 0.03, (600, 1)))
    sample = deconvolve(levels, reference).samples.iloc[0]
    assert sample.status == "doubtful" and "uncertain by" in sample.reason


def test_fragments_too_short_for_a_class_narrow_the_intervals(tmp_path, rng):
    starts, levels = 1000 * np.arange(1, 151), np.where(np.arange(150)[:, None] % 3 == np.arange(3), 0.04, 0.93)
    u_proportions = (1 - levels) ** 5 + 5 * levels * (1 - levels) ** 4
    atlas = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 40, "marker": "m"})
    atlas[["a", "b", "c"]] = u_proportions
    (tmp_path / "atlas.tsv").write_text("##measure=uxm\n" + atlas.to_csv(sep="\t", index=False))

    def draw_fragments(depth, site_count):
        markers = np.repeat(np.arange(150), depth)
        cell_types = rng.choice(3, len(markers), p=[0.6, 0.3, 0.1])
        calls = np.where(rng.random((len(markers), site_count)) < levels[markers, cell_types][:, None], "M", "U")
        offsets = ",".join(str(7 * site) for site in range(site_count))
        end = 7 * site_count - 5
        return [
            f"chr1\t{s}\t{s + end}\t1\t{''.join(row)}\t{offsets}\n"
            for s, row in zip(starts[markers], calls, strict=True)
        ]

    long = draw_fragments(1, 5)
    for name, lines in (("long", long), ("both", long + draw_fragments(30, 3))):
        (tmp_path / name).write_text("".join(["##format=methcensus-fragments\n", *lines]))
    estimates = deconvolve([tmp_path / "long", tmp_path / "both"], tmp_path / "atlas.tsv").estimates.query(
        "cell_type == 'b'"
    )
    long_width, both_width = estimates.high - estimates.low
    assert both_width < 0.8 * long_width and estimates.fraction.iloc[1] == pytest.approx(0.3, abs=0.04)


def test_dcq_is_an_elastic_net_at_a_fifth_of_the_largest_penalty(rng):
    betas, reference, _ = simulate_betas(rng, n_samples=1)
    x, y = (((table - table.mean()) / table.std(ddof=0)).to_numpy() for table in (reference, betas))
    largest_penalty = np.abs(x.T @ y).max() / len(y) / 0.05
    fit = ElasticNet(0.2 * largest_penalty, l1_ratio=0.05, tol=1e-12).fit(x, y.ravel())
    slopes = fit.coef_ / reference.std().to_numpy()
    actual = deconvolve(betas, reference, "dcq", raw=True).fractions.iloc[0]
    assert actual.to_numpy() == pytest.approx(slopes.clip(0) / np.abs(slopes).sum(), abs=2e-4)
