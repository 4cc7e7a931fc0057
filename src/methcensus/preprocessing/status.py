"""A sample's status from the problems of its array, and the effect of that status on its fractions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD, Estimates

type Statuses = Mapping[str, tuple[str, str]]  # the status and reason of each sample that is not good


def combine_problems(problems: Iterable[tuple[str, str]]) -> tuple[str, str]:
    """The worst status, with the reasons for that status."""
    problems = list(problems)
    for worst in (FAILED, DOUBTFUL):
        if reasons := [reason for status, reason in problems if status == worst]:
            return worst, "; ".join(reasons)
    return GOOD, ""


def apply_array_statuses(estimates: Estimates, statuses: Statuses) -> Estimates:
    """Each sample takes the worse of its array's status and its fit's. A failed sample has no fractions."""
    if not statuses:
        return estimates
    status, reasons = estimates.status.copy(), estimates.reasons.copy()
    for index, sample in enumerate(estimates.samples):
        if sample in statuses:
            array_status, array_reason = statuses[sample]
            if array_status == FAILED:  # which is also why its fit may have failed
                status[index], reasons[index] = FAILED, array_reason
            else:
                status[index] = FAILED if status[index] == FAILED else DOUBTFUL
                reasons[index] = "; ".join(filter(None, (reasons[index], array_reason)))
    is_failed = (np.array(status) == FAILED)[:, None]
    bounds = {name: np.where(is_failed, np.nan, table) for name, table in estimates.bounds.items()}
    fractions = np.where(is_failed, np.nan, estimates.fractions)
    return replace(estimates, fractions=fractions, status=status, reasons=reasons, bounds=bounds)
