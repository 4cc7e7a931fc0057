"""Properties of every method, and solvers against reference implementations."""

import importlib
import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
import sklearn.linear_model

from methcensus import InputError, deconvolve
from methcensus.core.estimates import Estimates
from methcensus.core.matrix import Matrix
from methcensus.core.reference import Reference
from methcensus.deconvolution.methods import METHODS, Method, constrained, trimmed
from methcensus.deconvolution.methods.fragment_likelihood import fit_mixing_weights
from methcensus.deconvolution.methods.penalised import solve_penalised
from methcensus.deconvolution.normalisation import normalise_values
from methcensus.deconvolution.options import FitOptions
from methcensus.deconvolution.plan import make_plan
from methcensus.deconvolution.problem import build_problem
from methcensus.deconvolution.samples import convert_matrices
from methcensus.deconvolution.solvers import Design, solve_nonnegative
from support import compute_max_difference, simulate_betas

ARRAY_METHODS = [  # test_unexplained.py has those that need a cohort or controls
    name
    for name, method in METHODS.items()
    if method.needs in ("numbers", "levels") and not method.min_samples and not method.needs_controls
]


def make_problem(betas, reference, method):
    samples, levels = (Matrix(list(table.index), list(table), table.to_numpy(), "") for table in (betas, reference))
    plan = make_plan(Reference(levels), FitOptions())
    (group,), _ = convert_matrices([samples], plan)
    return build_problem(group, plan, method)


@pytest.mark.parametrize("method", ARRAY_METHODS)
def test_a_method_takes_a_problem_and_returns_estimates(method, rng):
    betas, reference, _ = simulate_betas(rng)
    module = importlib.import_module(f"methcensus.deconvolution.methods.{METHODS[method].module}")
    block = make_problem(betas, reference, method).select_samples(slice(1, 3))
    estimates = getattr(module, METHODS[method].function)(block)
    assert isinstance(estimates, Estimates) and estimates.samples == ["s1", "s2"]
    assert estimates.fractions.shape == (2, len(estimates.cell_types))
    assert estimates.known_types == list(reference) and bool(estimates.bounds) == METHODS[method].has_intervals


def test_a_new_method_needs_only_a_function_and_an_entry(rng, monkeypatch):
    def fit_uniform(problem):
        return problem.make_estimates(np.ones((len(problem.samples), problem.type_count)))

    monkeypatch.setattr(constrained, "fit_uniform", fit_uniform, raising=False)
    monkeypatch.setitem(METHODS, "uniform", Method("constrained", "fit_uniform"))
    _, reference, _ = simulate_betas(rng)
    assert deconvolve(reference.mean(axis=1), reference, "uniform").fractions.to_numpy().tolist() == [[0.25] * 4]


@pytest.mark.parametrize("method", ARRAY_METHODS)
def test_recovers_fractions_that_sum_to_one_and_drops_missing_values_by_sample(method, rng):
    betas, reference, truth = simulate_betas(rng, 200, noise=0.01)
    betas.iloc[:30, 0] = np.nan
    fractions = deconvolve(betas, reference, method).fractions
    assert fractions.min().min() >= 0 and fractions.sum(axis=1).to_numpy() == pytest.approx(1)
    assert compute_max_difference(fractions[truth.columns], truth) < (0.25 if method == "dcq" else 0.03)
    with_missing, without_rows = (
        deconvolve(levels, reference, method).fractions for levels in (betas.s0, betas.s0.dropna())
    )
    inexact = method.startswith(("methylresolver", "auto"))  # their starts and priors depend on the rows
    assert compute_max_difference(with_missing, without_rows) < (0.01 if inexact else 1e-6)
    if not METHODS[method].cohort:
        assert compute_max_difference(with_missing, fractions.loc[["s0"]]) < 1e-7


@pytest.mark.parametrize("method", ARRAY_METHODS)
def test_noiseless_pure_samples_are_recovered(method, rng):
    _, reference, _ = simulate_betas(rng)
    assert deconvolve(reference, reference, method).fractions.to_numpy().diagonal().min() > 0.9


def test_several_methods_and_normalisations_equal_separate_runs(rng):
    betas, reference, _ = simulate_betas(rng)
    result = deconvolve(betas, reference, ["EpiDISH", "icedt", "uxm"], normalise=["none", "z_score"])
    assert list(result.estimates.method.unique()) == ["rpc", "rpc+z_score", "icedt"]
    assert set(result.qc["not_run"]) == {"icedt+z_score", "uxm", "uxm+z_score"}
    single = deconvolve(betas, reference, "icedt").fractions.to_numpy().ravel()
    assert result.estimates.query("method == 'icedt'").fraction.to_numpy() == pytest.approx(single)
    with pytest.raises(InputError, match="uxm needs sequencing data"):
        deconvolve(betas, reference, "uxm")


def test_include_and_exclude(rng):
    betas, reference, _ = simulate_betas(rng)
    expected = deconvolve(betas, reference.drop(columns="type1"), "nnls").fractions
    assert deconvolve(betas, reference, "nnls", exclude="TYPE1").fractions.equals(expected)
    assert deconvolve(betas, reference, "nnls", include=["type3", "type0", "type2"]).fractions.equals(expected)
    with pytest.raises(InputError, match="no cell type type9"):
        deconvolve(betas, reference, exclude="type9")


def test_normalisations_equal_their_formulas(rng):
    values = rng.random((30, 4)).round(1)
    target = np.sort(values, axis=0).mean(axis=1)
    ranks = scipy.stats.rankdata(values, axis=0) - 1
    expected = {
        "z_score": scipy.stats.zscore(values, axis=None, ddof=1),
        "col_z_score": scipy.stats.zscore(values, ddof=1),
        "min_max": (values - values.min()) / np.ptp(values),
        "col_min_max": (values - values.min(axis=0)) / np.ptp(values, axis=0),
        "qn": np.interp(ranks, np.arange(30), target),
        "lognorm": np.log(np.where(values.min(axis=1, keepdims=True) > 0, values, np.nan)),
    }
    for name, table in expected.items():
        padded = normalise_values(np.vstack([values, np.full(4, np.nan)]), name)
        assert padded[:-1] == pytest.approx(table, nan_ok=True), name


def test_samples_are_normalised_over_all_their_probes(rng):
    betas, reference, _ = simulate_betas(rng)
    markers = reference[:80]
    normalised = [(table - table.mean()) / table.std() for table in (betas, markers)]
    actual = deconvolve(betas, markers, "nnls", normalise="col_z_score").fractions
    assert compute_max_difference(actual, deconvolve(*normalised, "nnls", scale="as-is").fractions) < 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(12, 7)), 4 * rng.normal(size=(40, 12))
    expected = [scipy.optimize.lsq_linear(x, row, (0, 1), method="bvls").x for row in y]
    assert solve_nonnegative(np.tile(x.T @ x, (40, 1, 1)), y @ x, upper=1) == pytest.approx(
        np.array(expected), abs=1e-9
    )


@pytest.mark.parametrize("alpha", [0.05, 0.5, 1.0])
def test_elastic_net(alpha, rng):
    betas, reference, _ = simulate_betas(rng)
    x, y = reference.to_numpy(), betas.s0.to_numpy()
    z, u = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()
    model = sklearn.linear_model.ElasticNet(0.3 * np.abs(z.T @ u).max() / len(u) / alpha, l1_ratio=alpha, tol=1e-14)
    expected = model.fit(z, u).coef_ * y.std() / x.std(axis=0)
    slopes = solve_penalised(make_problem(betas, reference, "elastic_net"), alpha, np.array([0.3]), 1e-22)
    assert slopes[0] == pytest.approx(expected)


def test_least_trimmed_squares_finds_the_best_subset(rng):
    x, y = np.column_stack([np.ones(11), rng.random(11)]), rng.standard_t(2, 11)
    best = min(np.linalg.lstsq(x[list(rows)], y[list(rows)])[1][0] for rows in itertools.combinations(range(11), 7))
    starts = np.array(
        [[np.linalg.solve(x[list(rows)], y[list(rows)]) for rows in itertools.combinations(range(11), 2)]]
    )
    assert trimmed.fit_trimmed_squares(Design(x), y[None], np.array([7]), starts, 50)[1].min() == pytest.approx(best)
    assert trimmed.compute_subset_sizes(np.array(600), 6, 0.5) == 304
    assert trimmed.compute_small_sample_factor(600, 6, 0.5) == pytest.approx(1.111313745)


@pytest.mark.parametrize("seed", range(4))
def test_mixing_weights_are_the_limit_of_em(seed):
    rng = np.random.default_rng(seed)
    likelihoods, copies, weights = rng.random((60, 5)) ** 6, rng.integers(1, 9, 60), np.full(5, 0.2)
    likelihoods[:, 4] *= 0.2
    for _ in range(5000):
        weights = weights * (copies / (likelihoods @ weights) @ likelihoods) / copies.sum()
    assert fit_mixing_weights(likelihoods, copies.astype(float)) == pytest.approx(weights, abs=1e-6)


@pytest.mark.parametrize("method", ARRAY_METHODS)
def test_a_reference_of_two_levels_whose_columns_sum_to_a_constant(method, rng):
    _, reference, truth = simulate_betas(rng)
    reference[:] = np.tile(0.95 - 0.9 * np.eye(4), (30, 1))
    betas = reference @ truth.T + rng.normal(0, 0.01, (120, 5))
    if METHODS[method].intercept:
        with pytest.raises(InputError, match="collinear"):
            deconvolve(betas, reference, method)
    else:
        assert compute_max_difference(deconvolve(betas, reference, method).fractions[truth.columns], truth) < 0.02
