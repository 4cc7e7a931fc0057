"""What a fit says about the sample as a whole: its range of levels, and any foreign DNA."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import FOREIGN_DNA, NOT_FOUND, NOT_TESTED, SUSPECTED
from methcensus.core.reference import UXM
from methcensus.deconvolution import reasons
from methcensus.deconvolution.methods.auto import constants
from methcensus.deconvolution.methods.auto.fit import Fit
from methcensus.deconvolution.methods.auto.uncertainty import INTERVAL_Z
from methcensus.deconvolution.problem import Problem
from methcensus.deconvolution.status import Rule, select_reasons


@dataclass(frozen=True)
class Evidence:
    """The first axis is the sample."""

    unknown: Floats  # × 3: the foreign fraction, and the ends of its interval
    detection_limits: Floats  # of foreign DNA; NaN if it was not tested
    is_detected: Floats  # 1 or 0, or NaN if it was not tested
    reasons: list[str]  # against the status `good`
    details: dict[str, list[Any]]


def assess_evidence(problem: Problem, fit: Fit) -> Evidence:
    is_uxm, (signal, tail_signal) = problem.reference.measure == UXM, fit.signal.T
    residual, sigma = fit.residuals.T
    consensus, consensus_error = np.nan_to_num(fit.consensus), np.nan_to_num(fit.consensus_error, nan=1)
    consensus_z = np.where(consensus > constants.MAX_CONSENSUS, consensus / np.maximum(consensus_error, 1e-9), 0)
    has_signal = signal > (constants.MAX_REPLICATE_SIGNAL if problem.reference.replicates else constants.MAX_SIGNAL)
    # The median of three cell types is nearly a mixture of them, so any bias of the reference passes for it.
    has_consensus = consensus_z > (INTERVAL_Z if is_uxm or problem.type_count == 3 else constants.MIN_CONSENSUS_Z)
    is_expanded = fit.expansion > constants.MAX_CONSENSUS
    is_suspected, is_tested = has_signal | has_consensus | is_expanded, ~np.isnan(signal) | is_uxm
    range_rules, is_compressed = _check_range(problem, fit)

    # The shifted markers measure the fraction better than the consensus, if there are any.
    has_tail = tail_signal > constants.MAX_SIGNAL
    estimate = np.where(has_tail, tail_signal, consensus).clip(0, 0.99) * is_suspected
    # Failed probes give a signal too, but no consensus.
    is_certain = (signal > constants.REPORTED_SIGNAL) & (consensus > constants.MIN_CONSENSUS_TRACE * estimate)
    is_certain &= ~(tail_signal < constants.REPORTED_TAIL_RATIO * sigma)  # true for the NaN of counts
    is_certain |= consensus_z > INTERVAL_Z
    # Where most of a sample is foreign, its lost range is more likely foreign too than an error of measurement.
    is_mostly_foreign = (consensus > 0.5) & is_compressed
    unknown = np.where(is_certain & (estimate > constants.MIN_REPORTED_UNKNOWN), estimate, 0)
    unknown = np.where(is_mostly_foreign, 1 - (1 - consensus) * np.minimum(fit.gain, 1), unknown).clip(0, 0.99)
    is_reported = unknown > 0

    if is_uxm:
        margins = INTERVAL_Z * consensus_error
        low, high = unknown - margins, np.maximum(consensus + margins, constants.TESTED_BOUND + estimate)
    else:
        low, high = unknown / 3, constants.TESTED_BOUND + 1.5 * estimate
        # Without a test, a close relative can pass for the whole of any cell type.
        untested = np.maximum(constants.UNTESTED_BOUND, fit.fractions.max(axis=1) + constants.TESTED_BOUND)
        high = np.where(is_tested, high, np.where(is_suspected, 1, untested))
    is_unexplained = ~is_tested & (residual > constants.MAX_UNTESTED_RESIDUAL)
    high = np.where(is_compressed | is_unexplained, 1, high)

    rules = [
        (is_reported & has_signal, reasons.REPORTED_SHIFTED, unknown),
        (is_reported, reasons.REPORTED_WEAKENED, unknown),
        (has_consensus, reasons.WEAKENED, consensus),
        (is_expanded, reasons.EXPANDED, fit.expansion),
        *range_rules,
        (is_unexplained, reasons.UNEXPLAINED, residual),
        (has_signal, reasons.SHIFTED, tail_signal),  # last, since a study uses the samples that have only this one
    ]
    results = np.select([is_suspected | is_reported, is_tested], [SUSPECTED, NOT_FOUND], NOT_TESTED)
    return Evidence(
        np.column_stack([unknown, low.clip(0, 1), high.clip(0, 1)]),
        np.where(is_tested, constants.TESTED_BOUND, np.nan),
        np.where(is_tested | is_reported, is_reported, np.nan),
        select_reasons(rules),
        {FOREIGN_DNA: results.tolist(), "offset": fit.offset.tolist(), "gain": fit.gain.tolist()},
    )


def _check_range(problem: Problem, fit: Fit) -> tuple[list[Rule], Bools]:
    """Also returns which samples have lost range. Comparisons with the NaN of U/X/M proportions are false."""
    is_sequenced = bool(problem.reads) and problem.reference.regions is not None
    max_loss = (constants.MAX_READ_RANGE_LOSS if is_sequenced else constants.MAX_ARRAY_RANGE_LOSS) + fit.range_error
    top_loss = 1 - fit.offset - fit.gain
    is_raised, is_lowered = fit.offset > max_loss, top_loss > max_loss
    is_narrow, is_wide = (
        fit.gain + fit.range_error < constants.MIN_GAIN,
        fit.gain - fit.range_error > constants.MAX_GAIN,
    )
    rules = [
        (is_raised, "unmethylated markers read {:.2f} too high, from poor conversion or foreign DNA", fit.offset),
        (is_lowered, "methylated markers read {:.2f} too low, from lost methylation or foreign DNA", top_loss),
        (is_narrow | is_wide, "its range of levels is {:.2f} times the reference's", fit.gain),
    ]
    return rules, is_raised | is_lowered | is_narrow
