"""`--reference auto`: choose among the catalogue's references, and explain the choice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from methcensus.core.catalogue import ANY_TISSUE
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import DOUBTFUL, FAILED, Estimates
from methcensus.deconvolution.reference_selection import THRESHOLDS, Candidate, is_suitable, select_reference
from methcensus.loaders.candidate_references import CandidateLevels, CandidateLoader
from methcensus.preprocessing.status import Statuses


@dataclass(frozen=True)
class ReferenceChoice:
    name: str
    outliers: dict[str, str]  # by sample, what it resembles
    qc: dict[str, Any]
    warnings: list[str]

    def flag_outliers(self, run: Estimates) -> Estimates:
        status, reasons = list(run.status), list(run.reasons)
        for row, sample in enumerate(run.samples):
            if sample in self.outliers:
                status[row] = FAILED if status[row] == FAILED else DOUBTFUL
                reasons[row] = f"unlike the other samples, it looks like {self.outliers[sample]}"
        return replace(run, status=status, reasons=reasons)


def choose_reference(loader: CandidateLoader, statuses: Statuses) -> ReferenceChoice:
    """Raises InputError if no reference suits the samples. An array that failed by `statuses` takes no part."""
    samples, candidates, skipped = loader.load_candidates()
    failures = {sample: reason for sample, (status, reason) in statuses.items() if status == FAILED}
    if not (rows := [row for row, sample in enumerate(samples) if sample not in failures]):
        raise InputError(f"every array failed, so no reference can be chosen. {samples[0]}: {failures[samples[0]]}.")
    samples, candidates = [samples[row] for row in rows], [candidate.take_samples(rows) for candidate in candidates]
    selection = select_reference([candidate.score_samples() for candidate in candidates])
    best, *others = selection.ranking
    skipped_note = f"{format_names(skipped)} could not be scored: {next(iter(skipped.values()))}" if skipped else ""
    if not selection.suited_count:
        raise InputError(
            f"no published reference suits the samples. {_explain_failure(best, candidates)} {skipped_note}".strip()
        )
    reason = (
        f"Chose the reference '{best.name}' ({best.tissue}), which suits {selection.suited_count:,} of "
        f"{selection.sample_count:,} sample(s): {_describe_scores(best)}."
    )
    second = next((each for each in others if not np.isnan(each.scores.misfit[0])), None)
    if second:
        status = "" if is_suitable(second)[0] else f", but {_describe_status(second)}"
        reason += f" Second was '{second.name}' ({second.tissue}): {_describe_scores(second)}{status}."
    else:
        reason += " No other reference has enough of its markers in the samples."
    outliers = {samples[index]: candidate for index, candidate in selection.outliers.items()}
    qc = {
        "selected": best.name,
        "second": second and second.name,
        "reason": reason,
        "other_tissue": {name: {"tissue": each.tissue, "reference": each.name} for name, each in outliers.items()},
        "candidates": [_tabulate_candidate(candidate) for candidate in selection.ranking],
        "not_scored": skipped,
    }
    descriptions = {
        name: f"{'another tissue' if each.tissue == ANY_TISSUE else each.tissue} (reference '{each.name}')"
        for name, each in outliers.items()
    }
    return ReferenceChoice(best.name, descriptions, qc, [skipped_note] if skipped else [])


def _describe_scores(candidate: Candidate) -> str:
    count, _, explained, misfit, _ = (values[0] for values in candidate.scores)
    return f"it explains {explained:.0%} of the variance at {count:,.0f} markers, with a misfit of {misfit:.3f}"


def _describe_status(candidate: Candidate) -> str:
    if np.isnan(candidate.scores.misfit[0]):
        return "too few of its markers have a level"
    if not candidate.scores.has_good_fit()[0]:
        return "the fit is poor"
    return "it is suitable" if is_suitable(candidate)[0] else "its tissue's own cell types are absent"


def _tabulate_candidate(candidate: Candidate) -> dict[str, Any]:
    count, *scores = (float(values[0]) for values in candidate.scores)
    values = {name: round(score, 4) for name, score in zip(candidate.scores._fields[1:], scores, strict=True)}
    row = {"reference": candidate.name, "tissue": candidate.tissue, "markers_found": round(count)}
    return row | values | {"status": _describe_status(candidate)}


def _explain_failure(closest: Candidate, candidates: list[CandidateLevels]) -> str:
    if np.isnan(closest.scores.misfit[0]):
        return (
            f"They cover too few markers of each; the most is {closest.scores.marker_counts[0]:,.0f}, "
            f"{closest.scores.overlap[0]:.0%} of '{closest.name}'. Give all probes or sites, not a subset."
        )
    inverted = select_reference([candidate.score_samples(invert=True) for candidate in candidates])
    if inverted.suited_count:
        return f"Their levels look inverted: '{inverted.ranking[0].name}' suits 1 − level. Give methylated proportions."
    status = _describe_status(closest) if closest.scores.has_good_fit()[0] else ""
    limits = f"at least {THRESHOLDS.min_explained:.0%} and at most {THRESHOLDS.max_misfit} are needed"
    return (
        f"The closest is '{closest.name}': {_describe_scores(closest)}, but {status or limits}. Check that the IDs "
        "belong to their rows. For another tissue, name a reference, or build one with marker-select."
    )
