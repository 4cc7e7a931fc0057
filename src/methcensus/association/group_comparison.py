"""Which cell types differ with a phenotype, by linear models of log-ratios.

Fractions sum to 1, so when one cell type expands, all others shrink. Each type is therefore compared with a set of
reference types. That set starts as all types, and loses the most significant one until none is significant.
If fewer than half would remain, the data cannot say which types are unchanged, and all are used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import stdtrit

from methcensus.association.design_matrix import Design
from methcensus.association.linear_model import Fit, LinearModel
from methcensus.core.dtypes import Floats
from methcensus.core.statistics import adjust_p_values, compute_two_sided_p

PSEUDO_FRACTION = 0.005  # about the error of a small estimated fraction; it keeps the log-ratio of 0 finite
REFERENCE_ALPHA = 0.05  # Bonferroni level at which a cell type leaves the reference set
RATIO_RESOLUTION = 2**-16  # of the search for the subjects' variance


@dataclass(frozen=True)
class Comparison:
    columns: dict[str, Floats]  # each cell types × terms
    reference_types: list[tuple[int, ...] | None]  # for each term; None if too few types are unchanged


def compute_log_ratios(fractions: Floats, reference_types: Sequence[int]) -> Floats:
    """Cell types × samples: log2 of each type over the sum of the other reference types. NaN where both are 0.

    PSEUDO_FRACTION is added after the two are scaled to sum to 1, so a change in any third type has no effect.
    """
    others = np.array([fractions[[j for j in reference_types if j != k]].sum(axis=0) for k in range(len(fractions))])
    proportions = fractions / np.where(fractions + others > 0, fractions + others, np.nan)
    return np.log2((proportions + PSEUDO_FRACTION) / (1 - proportions + PSEUDO_FRACTION))


def compare_fractions(fractions: Floats, design: Design) -> Comparison:
    """`fractions` is cell types × samples, with at least two types and no negative value."""
    nuisance = {"": design.intercept} | design.covariates
    model = LinearModel(design.term_columns, design.terms, nuisance, design.subjects, RATIO_RESOLUTION)
    type_count, term_count = len(fractions), len(design.terms)

    @cache
    def fit_ratios(reference_types: tuple[int, ...]) -> Floats:
        return _summarise_fit(model.fit_responses(compute_log_ratios(fractions, reference_types), jackknife=True))

    def find_unchanged_types(term: int) -> tuple[int, ...] | None:
        types = list(range(type_count))
        while len(types) >= max(2, type_count / 2):
            p = np.nan_to_num(fit_ratios(tuple(types))[-1, types, term], nan=1)
            if p.min() * type_count * term_count >= REFERENCE_ALPHA:
                return tuple(types)
            del types[p.argmin()]
        return None

    references = list(map(find_unchanged_types, range(term_count)))
    results = [fit_ratios(types or tuple(range(type_count)))[:, :, term] for term, types in enumerate(references)]
    effect, low, high, p = np.stack(results, axis=-1)
    columns = {"effect": effect, "low": low, "high": high, "p_value": p}
    columns["q_value"] = adjust_p_values(p.ravel()).reshape(p.shape)
    differences = _summarise_fit(model.fit_responses(fractions, jackknife=True))
    columns |= zip(("difference", "difference_low", "difference_high", "difference_p_value"), differences, strict=True)
    return Comparison(columns, references)


def _summarise_fit(fit: Fit) -> Floats:
    """The effects, the bounds of their 95% intervals, and the p-values."""
    errors, df = fit.standard_errors, fit.degrees_of_freedom
    margins = stdtrit(df, 0.975) * errors
    p = compute_two_sided_p(fit.effects / errors, df)
    return np.array([fit.effects, fit.effects - margins, fit.effects + margins, p])
