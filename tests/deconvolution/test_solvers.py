"""The batched solvers against naive implementations."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.optimize
from sklearn import svm

from methcensus import deconvolve
from methcensus.deconvolution import solvers
from methcensus.deconvolution.methods import support_vector
from methcensus.deconvolution.methods.auto.fit import Solution, eliminate_free_terms
from support import compute_max_difference, simulate_betas


def solve_naive_rpc(x, y):
    a = np.column_stack([np.ones(len(y)), x])
    residuals = y - a @ np.linalg.lstsq(a, y)[0]
    for _ in range(50):
        scale = np.median(np.abs(residuals)) / 0.6745
        root = np.sqrt(np.minimum(1, 1.345 * scale / np.abs(residuals)))
        slopes = np.linalg.lstsq(a * root[:, None], y * root)[0]
        previous, residuals = residuals, y - a @ slopes
        if np.linalg.norm(previous - residuals) <= 1e-4 * np.linalg.norm(previous):
            break
    return np.maximum(slopes[1:], 0) / np.maximum(slopes[1:], 0).sum()


def solve_naive_nnls(x, y):
    return scipy.optimize.nnls(x, y)[0]


def solve_naive_cp_equality(x, y):
    """Try every face of the simplex."""
    candidates = []
    for size in range(1, x.shape[1] + 1):
        for first, *rest in itertools.combinations(range(x.shape[1]), size):
            fractions = np.zeros(x.shape[1])
            fractions[rest] = np.linalg.lstsq(x[:, rest] - x[:, [first]], y - x[:, first])[0]
            fractions[first] = 1 - fractions.sum()
            if fractions.min() >= 0:
                candidates.append(fractions)
    return min(candidates, key=lambda fractions: np.sum((y - x @ fractions) ** 2))


def solve_naive_cp(x, y):
    return solve_naive_cp_equality(np.column_stack([x, np.zeros(len(y))]), y)[:-1]


NAIVE_SOLVERS = {
    "rpc": solve_naive_rpc,
    "nnls": solve_naive_nnls,
    "cp": solve_naive_cp,
    "cp_equality": solve_naive_cp_equality,
}


@pytest.mark.parametrize("method", NAIVE_SOLVERS)
@pytest.mark.parametrize("seed", range(6))
def test_equals_naive_solver_with_missing_values(method, seed):
    rng = np.random.default_rng(seed)
    betas, reference, _ = simulate_betas(rng, 60 + seed, 2 + seed, 12, noise=0.06)
    betas = betas.mask(rng.random(betas.shape) < rng.choice([0, 0.3], 12))
    result = deconvolve(betas, reference, method, raw=True).fractions
    for sample, levels in betas.items():
        present = levels.notna()
        expected = NAIVE_SOLVERS[method](reference[present].to_numpy(), levels[present].to_numpy())
        assert result.loc[sample].to_numpy() == pytest.approx(expected, abs=1e-9)


def test_nnls_with_many_similar_types(rng):
    betas, reference, _ = simulate_betas(rng, 90, 40, 100, noise=0.05)
    reference = 0.1 * reference + 0.9 * reference.iloc[:, [0]].to_numpy()
    betas = 0.3 * betas + 0.7 * reference.iloc[:, [0]].to_numpy()
    expected = [solve_naive_nnls(reference.to_numpy(), levels.to_numpy()) for _, levels in betas.items()]
    assert deconvolve(betas, reference, "nnls", raw=True).fractions.to_numpy() == pytest.approx(
        np.array(expected), abs=1e-7
    )


@pytest.mark.parametrize("method", NAIVE_SOLVERS)
def test_exact_mixtures_and_pure_samples_are_recovered(method, rng):
    betas, reference, truth = simulate_betas(rng, noise=0)
    assert deconvolve(betas, reference, method).fractions.to_numpy() == pytest.approx(truth.to_numpy(), abs=1e-9)
    assert deconvolve(reference, reference, method).fractions.to_numpy() == pytest.approx(np.eye(4), abs=1e-9)


def test_large_designs_give_the_same_gram_matrices(rng, monkeypatch):
    matrix, weights = rng.random((50, 4)), rng.random((3, 50))
    expected = np.einsum("sn,ni,nj->sij", weights, matrix, matrix)
    assert solvers.Design(matrix).compute_weighted_gram(weights) == pytest.approx(expected)
    monkeypatch.setattr(solvers, "MAX_PRODUCT_TABLE_SIZE", 1)
    assert solvers.Design(matrix).compute_weighted_gram(weights) == pytest.approx(expected)


def test_the_interior_point_solver_of_cbs_equals_converged_libsvm(rng, monkeypatch):
    betas, reference, _ = simulate_betas(rng, noise=0.05)
    betas = betas.mask(rng.random(betas.shape) < 0.1 * np.arange(5))
    monkeypatch.setattr(svm, "NuSVR", partial(svm.NuSVR, tol=1e-7))
    expected = deconvolve(betas, reference, "cbs").fractions
    monkeypatch.setattr(support_vector, "MAX_LIBSVM_MARKERS", 0)
    actual = deconvolve(betas.assign(pure=reference.type1), reference, "cbs").fractions
    assert compute_max_difference(actual[:5], expected) < 1e-4 and actual.type1["pure"] > 0.999


def test_eliminating_free_terms_solves_the_full_equations(rng):
    design = rng.random((3, 50, 9))
    gram, moments = (
        design.mT @ design,
        np.matvec(design.mT, design @ (1 + rng.random(9)) + rng.normal(0, 0.01, (3, 50))),
    )
    solution, expected = Solution(eliminate_free_terms(gram, moments, 4)), np.linalg.solve(gram, moments[..., None])
    assert np.hstack([solution.slopes, solution.free]) == pytest.approx(expected[..., 0], abs=1e-7)


@pytest.mark.parametrize("row_count", [1, 20])
def test_updated_grams_equal_those_of_the_selected_markers(row_count, rng):
    design = solvers.Design(rng.random((200, 8)))
    previous, selected = rng.random((2, row_count, 200)) < 0.7
    actual = design.update_grams(design.compute_weighted_gram(1.0 * previous), previous, selected)
    np.testing.assert_allclose(actual, [design.matrix[row].T @ design.matrix[row] for row in selected])


@pytest.mark.parametrize("counts", [[9, 9, 9], [6, 6, 6], [10, 10, 10], [1, 1, 1], [3, 10, 6]])
def test_prefix_medians_equal_those_of_the_smallest_values(counts, rng):
    values = rng.random((3, 10))
    expected = [np.median(np.sort(row)[:count]) for row, count in zip(values, counts, strict=True)]
    np.testing.assert_allclose(solvers.compute_prefix_medians(values, np.array(counts)), expected)
