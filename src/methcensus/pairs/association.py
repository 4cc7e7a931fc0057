"""Association between the methylation states of an enhancer and its promoter on the same molecule."""

import numpy as np

from methcensus.core.dtypes import F64, I64x2
from methcensus.core.fisher import compute_fisher_p_values
from methcensus.core.statistics import adjust_p_values


def compute_associations(counts: I64x2) -> dict[str, F64]:
    """The statistics are NaN for a pair in which either element has the same state on every molecule."""
    neither, promoter, enhancer, both = counts.T.astype(float)
    margin_product = (neither + promoter) * (enhancer + both) * (neither + enhancer) * (promoter + both)
    varies = margin_product > 0
    phi = (neither * both - promoter * enhancer) / np.sqrt(np.where(varies, margin_product, np.nan))
    log_odds = np.log((neither + 0.5) * (both + 0.5) / ((promoter + 0.5) * (enhancer + 0.5)))  # Haldane's correction
    p_values = np.full(len(counts), np.nan)
    p_values[varies] = compute_fisher_p_values(counts[varies])
    q_values = adjust_p_values(p_values).astype(float)
    return {"phi": phi, "log_odds_ratio": np.where(varies, log_odds, np.nan), "p_value": p_values, "q_value": q_values}


def compute_common_odds_ratio(counts: I64x2) -> float | None:
    """The Mantel–Haenszel estimate, with each pair as a stratum."""
    neither, promoter, enhancer, both = counts.T / np.sqrt(np.maximum(counts.sum(axis=1), 1))
    discordant = (promoter * enhancer).sum()
    return float((neither * both).sum() / discordant) if discordant else None
