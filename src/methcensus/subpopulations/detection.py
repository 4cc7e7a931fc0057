"""Test whether a whole sample shows subpopulations, which sets the posterior that each of its sites needs.

A site's posterior assumes two populations. One cell type also has intermediate levels, and from counts they get the
same posteriors as the differences between two related types. So the threshold is lowered only on separate evidence.
"""

from dataclasses import dataclass

import numpy as np

DETECTED, UNDETERMINED, NOT_DETECTED = "detected", "undetermined", "not detected"
# The posterior above which a site is called. docs/hmm-deconv.md gives the effect on pure and on mixed samples.
THRESHOLDS = {DETECTED: 0.4, UNDETERMINED: 0.5, NOT_DETECTED: 0.7}
MIN_THRESHOLD = 0.25  # below this, the calls follow the prior of the related regime and not the data
MIN_LOG_RATIO = np.log(20)
MIN_LOG_RATIO_PER_SITE = 0.001  # in a large sample, a small misfit of the copula would otherwise exceed MIN_LOG_RATIO


@dataclass(frozen=True)
class Detection:
    status: str  # a key of THRESHOLDS
    reason: str

    def select_threshold(self, min_posterior: float | None) -> float:
        """`min_posterior` can only lower the threshold of sites. A higher one filters whole i-DMRs instead."""
        default = THRESHOLDS[self.status]
        return default if min_posterior is None else min(max(min_posterior, MIN_THRESHOLD), default)


FROM_COUNTS = Detection(UNDETERMINED, "counts cannot tell a mixture from one cell type with intermediate levels")
FROM_PREVALENCE = Detection(DETECTED, "the i-DMRs agree on a prevalence")


def detect_from_links(log_ratio: float, site_count: int) -> Detection:
    """`log_ratio` compares the link tables' likelihood under two populations and under one with the same levels."""
    margin = max(MIN_LOG_RATIO, MIN_LOG_RATIO_PER_SITE * site_count)
    if log_ratio > margin:
        return Detection(DETECTED, "the reads fit two populations better than one")
    if log_ratio < -margin:
        return Detection(NOT_DETECTED, "the reads fit one population better than two")
    return Detection(UNDETERMINED, "the reads fit one population about as well as two")
