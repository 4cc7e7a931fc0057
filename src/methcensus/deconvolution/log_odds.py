"""Whether log odds are M-values (base 2) or natural logits, which only their fit to a reference can show."""

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.core.matrix import Matrix
from methcensus.core.scales import MIN_LEVEL, convert_log_odds, recognise_scale
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.solvers import solve_simplex

# In public blood cohorts, the median ratio is 0.5 to 0.94 for natural logits and 1.2 to 1.9 for M-values. A reference
# that lacks a major cell type can lower it to 0.7 for M-values, so a low ratio is an error and not a change of scale.
MIN_RESIDUAL_RATIO = 0.95
MAX_TESTED_SAMPLES = 50


def check_log_odds_base(matrix: Matrix, plan: Plan) -> None:
    """Raise InputError if the samples that would be detected as M-values fit better as natural logits."""
    if plan.options.scale != "auto" or plan.is_transformed or plan.reference.normalisation != "none":
        return
    columns = np.flatnonzero(np.fmin.reduce(matrix.values, initial=0.0) < MIN_LEVEL)[:MAX_TESTED_SAMPLES].tolist()
    if not (columns := [column for column in columns if recognise_scale(matrix.values[:, column]) == "m"]):
        return
    reference = plan.reference.levels
    tested = Matrix(matrix.markers, [matrix.columns[column] for column in columns], matrix.values[:, columns], "")
    ratio = np.median([compute_residual_ratio(x, reference.values) for x in tested.get_values(reference.markers).T])
    if ratio < MIN_RESIDUAL_RATIO:
        raise InputError(
            f"{matrix.source} holds log odds that fit {reference.source} better as natural logits than as M-values "
            f"(residuals {1 - ratio:.0%} smaller). Pass --scale logit for ln(beta / (1 - beta)), or --scale m for log2."
        )


def compute_residual_ratio(log_odds: Floats, reference_levels: Floats) -> float:
    """The RMS residual as natural logits, divided by that as M-values. 1 if too few markers have a value."""
    is_present = np.isfinite(log_odds) & ~np.isnan(reference_levels).any(axis=1)
    design = reference_levels[is_present]
    if len(design) < design.shape[1] + 2:
        return 1.0
    levels = np.array([convert_log_odds(log_odds[is_present], scale) for scale in ("logit", "m")])
    gram = design.T @ design + 1e-8 * np.eye(design.shape[1])  # collinear cell types are reported later
    residuals = levels - solve_simplex(np.array([gram, gram]), levels @ design) @ design.T
    logit_norm, m_norm = np.linalg.norm(residuals, axis=1)
    return float(logit_norm / max(m_norm, 1e-300))
