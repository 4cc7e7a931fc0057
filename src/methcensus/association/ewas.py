"""An association scan with moderated variances (Smyth 2004), with and without adjustment for composition."""

import numpy as np
from scipy.special import digamma, ndtri, polygamma

from methcensus.association.design_matrix import Design, has_constant_sum
from methcensus.association.linear_model import Fit, LinearModel
from methcensus.core.dtypes import Floats
from methcensus.core.statistics import adjust_p_values, compute_two_sided_p

M_VALUE_MARGIN = 0.001  # levels are clipped to this distance from 0 and 1
MIN_RELATIVE_VARIANCE = 1e-5  # of the median variance, when the prior is fitted
MIN_PRIOR_PROBES = 3
# Outlying levels make false calls when they meet a heavily weighted sample. This is the kurtosis of the weights
# for groups of about 15% and 85%.
MAX_MODERATED_KURTOSIS = 5


def build_scan_model(design: Design, fractions: Floats | None) -> LinearModel:
    """`fractions` is samples × cell types. If they sum to a constant, the intercept replaces the most abundant."""
    nuisance = {"": design.intercept} | design.covariates
    if fractions is not None:
        redundant = [fractions.mean(axis=0).argmax()] if has_constant_sum(fractions) else []
        nuisance["the cell-type fractions"] = np.delete(fractions, redundant, axis=1)
    return LinearModel(design.term_columns, design.terms, nuisance, design.subjects)


def convert_to_m_values(levels: Floats) -> Floats:
    clipped = levels.clip(M_VALUE_MARGIN, 1 - M_VALUE_MARGIN)
    return np.log2(clipped / (1 - clipped))


def fit_variance_prior(variances: Floats, df: Floats) -> tuple[float, float]:
    """The degrees of freedom and the scale of a scaled inverse chi-square prior, by the moments of log `variances`."""
    if len(variances) < MIN_PRIOR_PROBES:
        return 0.0, 0.0
    variances = np.maximum(variances, MIN_RELATIVE_VARIANCE * np.median(variances))
    halves, indices, counts = np.unique(df / 2, return_inverse=True, return_counts=True)
    unbiased_logs = np.log(variances) - (digamma(halves) - np.log(halves))[indices]
    excess = unbiased_logs.var(ddof=1) - np.average(polygamma(1, halves), weights=counts)
    if excess <= 1e-9:
        return np.inf, float(variances.mean())
    half = np.asarray(0.5 + 1 / excess)
    for _ in range(50):  # Newton's method on 1 / trigamma, which is nearly linear
        trigamma = polygamma(1, half)
        half += trigamma * (1 - trigamma / excess) / polygamma(2, half)
    return float(2 * half), float(np.exp(unbiased_logs.mean() + digamma(half) - np.log(half)))


def moderate_tests(fit: Fit, has_subjects: bool, is_robust: bool) -> dict[str, Floats]:
    """The output columns, each probes × terms. The robust error is the larger of the moderated one and the jackknife's.

    With subjects each probe has two variances, so the one that is moderated is that of the effect itself.
    """
    errors, total_df = np.full((2, *fit.effects.shape), np.nan)
    for term in range(fit.effects.shape[1]):
        rows = ~np.isnan(fit.effects[:, term])
        df, variances = fit.degrees_of_freedom[rows, term], fit.residual_variances[rows, term]
        factors = fit.unscaled_variances[rows, term]
        if has_subjects:
            variances, factors = variances * factors, np.ones_like(factors)
        prior_df, prior_variance = fit_variance_prior(variances, df)
        posterior = prior_variance + (variances - prior_variance) * df / (df + prior_df)
        errors[rows, term], total_df[rows, term] = np.sqrt(posterior * factors), np.minimum(df + prior_df, df.sum())
    p = compute_two_sided_p(fit.effects / errors, total_df)
    robust_errors, robust_p = np.sqrt(fit.jackknife_variances), p.copy()
    is_larger = robust_errors > errors
    robust_p[is_larger] = compute_two_sided_p(fit.effects[is_larger] / robust_errors[is_larger], total_df[is_larger])
    if is_robust:
        errors, p = np.where(is_larger, robust_errors, errors), robust_p
    q, robust_q = (adjust_p_values(values.ravel()).reshape(p.shape) for values in (p, robust_p))
    return {"effect": fit.effects, "standard_error": errors, "p_value": p, "q_value": q, "robust_q_value": robust_q}


def compute_inflation(p: Floats) -> float | None:
    """The genomic inflation factor: the median chi-square statistic over that of tests without effects."""
    p = p[~np.isnan(p)]
    return float((ndtri(max(float(np.median(p)), 1e-300) / 2) / ndtri(0.25)) ** 2) if len(p) else None
