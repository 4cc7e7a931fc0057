"""CellDMC (Zheng 2018): differential methylation within cell types, from interactions of fractions and phenotype."""

import numpy as np

from methcensus.association.design_matrix import Design, has_constant_sum
from methcensus.association.linear_model import Fit, LinearModel
from methcensus.core.dtypes import Floats
from methcensus.core.statistics import adjust_p_values, compute_two_sided_p

MIN_FRACTION = 1e-4  # a smaller fraction counts as absent
MIN_CARRIERS = 3  # samples of each group that have a cell type: two coefficients would fit fewer exactly


def is_testable(fractions: Floats, design: Design) -> bool:
    """Whether enough samples of each group, or of the cohort if the phenotype is numeric, have this cell type."""
    carriers = design.phenotype[fractions >= MIN_FRACTION]
    if design.groups:
        return bool(carriers.value_counts().min() >= MIN_CARRIERS)
    return len(carriers) >= 2 * MIN_CARRIERS and carriers.nunique() > 1


def build_interaction_model(
    design: Design, fractions: dict[str, Floats], untested: Floats, is_original: bool
) -> LinearModel:
    """Its terms are each cell type with each of the design's terms, the latter varying fastest.

    `untested` is each sample's total fraction of other cell types. The original model ignores it and has no intercept,
    so it attributes the methylation of those cells to the tested types.
    """
    terms = design.term_columns if design.groups else design.term_columns - design.term_columns.mean()
    columns = {name: values[:, None] for name, values in fractions.items()}
    nuisance = {f"the fraction of {name}": values for name, values in columns.items()} | design.covariates
    if not is_original and not has_constant_sum(np.hstack([*columns.values()])):
        nuisance[""] = np.hstack([design.intercept, untested[:, None], untested[:, None] * terms])
    names = [f"{term} in {name}" for name in columns for term in design.terms]
    return LinearModel(np.hstack([values * terms for values in columns.values()]), names, nuisance, design.subjects)


def call_effects(fit: Fit, threshold: float, is_original: bool) -> dict[str, Floats]:
    """The output columns, each probes × terms. The original adjusts each cell type's p-values separately."""
    errors = np.where(np.isnan(fit.effects), np.nan, fit.standard_errors)
    p = compute_two_sided_p(t := fit.effects / errors, fit.degrees_of_freedom)
    if is_original:
        adjusted = np.column_stack([adjust_p_values(column) for column in p.T])
    else:
        adjusted = adjust_p_values(p.ravel()).reshape(p.shape)
    calls = np.where(adjusted < threshold, np.sign(fit.effects), 0) + 0.0
    return {"estimate": fit.effects.clip(-1, 1), "se": errors, "t": t, "p": p, "adjusted_p": adjusted, "call": calls}
