"""The batched solver against generalised least squares with dense matrices, one response at a time."""

import numpy as np
import pytest

from methcensus.association.linear_model import LinearModel, Solver


def fit_dense(design, response, indicators, ratio):
    """The last two coefficients, their unscaled variances, the residual variance and the restricted deviance."""
    is_present = ~np.isnan(response)
    design, response, indicators = design[is_present], response[is_present], indicators[is_present]
    covariance = np.eye(len(design)) + ratio * indicators @ indicators.T
    precision = np.linalg.inv(covariance)
    inverse = np.linalg.pinv(design.T @ precision @ design)
    coefficients = inverse @ design.T @ precision @ response
    residuals, df = response - design @ coefficients, len(design) - np.linalg.matrix_rank(design)
    squares = residuals @ precision @ residuals
    deviance = df * np.log(squares) + np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(inverse)[1]
    return coefficients[-2:], inverse.diagonal()[-2:], squares / df, deviance


@pytest.mark.parametrize("has_subjects", [False, True])
@pytest.mark.parametrize("missing_count", [0, 1, 5, 23])
def test_equals_dense_fits_and_deletions(rng, has_subjects, missing_count):
    subjects = np.unique(rng.integers(0, 16, 40), return_inverse=True)[1]
    indicators, ratio = np.eye(subjects.max() + 1)[subjects], 0.7 * has_subjects
    basis = np.linalg.qr(np.column_stack([np.ones(40), rng.normal(size=(40, 3))]))[0]
    responses = rng.normal(size=(3, 40))
    for response in responses[1:]:
        response[rng.permutation(40)[:missing_count]] = np.nan
    fit = Solver(basis, np.eye(4)[:, 2:], subjects if has_subjects else None, ratio).fit_responses(responses, True)
    for row, response in enumerate(responses):
        effects, unscaled, variance, deviance = fit_dense(basis, response, indicators, ratio)
        assert fit.effects[row] == pytest.approx(effects) and fit.unscaled_variances[row] == pytest.approx(unscaled)
        assert fit.residual_variances[row] == pytest.approx(variance)
        deleted = np.where(np.eye(40, dtype=bool), np.nan, response)
        jackknife = sum((fit_dense(basis, each, indicators, ratio)[0] - effects) ** 2 for each in deleted)
        if has_subjects:
            assert fit.deviances[row] == pytest.approx(deviance)
            shifted = (fit_dense(np.column_stack([z, basis]), response, indicators, ratio)[0] for z in indicators.T)
            assert (fit.jackknife_variances[row] >= 0.999999 * sum((each - effects) ** 2 for each in shifted)).all()
        else:
            fitted_count = 40 if missing_count <= 20 else np.isfinite(response).sum()
            assert fit.jackknife_variances[row] == pytest.approx(jackknife * (1 - 4 / fitted_count))


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_a_fit_without_the_jackknife_equals_the_dense_fit(rng, noise):
    """With the smaller noise, a difference of sums of squares would cancel."""
    basis = np.linalg.qr(np.column_stack([np.ones(40), rng.normal(size=(40, 3))]))[0]
    responses = 0.9 + noise * rng.normal(size=(3, 40))
    fit = Solver(basis, np.eye(4)[:, 2:], None, 0).fit_responses(responses, False)
    expected = [fit_dense(basis, response, np.eye(40), 0)[2] for response in responses]
    np.testing.assert_allclose(fit.residual_variances[:, 0], expected, rtol=1e-6)


def test_a_missing_slide_returns_its_degree_of_freedom_and_a_missing_group_is_not_tested(rng):
    slides, groups = np.eye(10)[np.arange(40) // 4], np.eye(3)[[0, 1] * 18 + [0, 1, 2, 2]][:, 1:]
    responses = rng.normal(size=(4, 40))
    responses[0, :4] = responses[1, -2:] = responses[2] = np.nan
    responses[3] = 0.25
    fit = LinearModel(groups, ["b", "c"], {"slide": slides}, None).fit_responses(responses, True)
    effects, _, variance, _ = fit_dense(np.hstack([slides, groups]), responses[0], slides, 0)
    assert fit.degrees_of_freedom[0, 0] == 36 - 11
    assert [*fit.effects[0], fit.residual_variances[0, 0]] == pytest.approx([*effects, variance], rel=1e-4)
    assert np.isnan(fit.effects).tolist() == [[False, False], [False, True], [True, True], [True, True]]


@pytest.mark.parametrize("missing_count", [0, 3])
def test_the_variance_ratio_minimises_the_restricted_deviance(rng, missing_count):
    subjects = np.unique(rng.integers(0, 16, 40), return_inverse=True)[1]
    indicators, design = np.eye(subjects.max() + 1)[subjects], np.column_stack([np.ones(40), rng.normal(size=(40, 2))])
    responses = rng.normal(size=(3, 40)) + [[0], [1], [4]] * rng.normal(size=(3, 16))[:, subjects]
    responses[:, :missing_count] = np.nan
    fit = LinearModel(design[:, 1:], ["a", "b"], {"": design[:, :1]}, subjects).fit_responses(responses)
    for effects, response in zip(fit.effects, responses, strict=True):
        fits = (fit_dense(design, response, indicators, (step / (64 - step)) ** 2) for step in range(64))
        assert effects == pytest.approx(min(fits, key=lambda each: each[-1])[0])


def test_balanced_repeats_have_the_degrees_of_freedom_of_a_split_plot(rng):
    subjects = np.arange(36) // 3
    tested = np.column_stack([subjects % 2, np.arange(36) % 3])
    responses = rng.normal(size=(2, 36)) + 3 * rng.normal(size=(2, 12))[:, subjects]
    fit = LinearModel(tested, ["group", "visit"], {"": np.ones((36, 1))}, subjects).fit_responses(responses)
    assert fit.degrees_of_freedom == pytest.approx(np.array([[10, 23]] * 2))
