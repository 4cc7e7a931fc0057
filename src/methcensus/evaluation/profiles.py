"""The accuracy of inferred profiles and i-DMRs against simulated populations."""

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.simulation.subpopulations import Populations, TrueProfiles
from methcensus.subpopulations.solution import Solution


def _compute_mean(values: Bools | Floats) -> float:
    return float(values.mean()) if len(values) else float("nan")


def score_profiles(solution: Solution, populations: Populations) -> dict[str, float]:
    """docs/hmm-deconv.md defines the metrics."""
    sites, idmrs, truth = solution.sites, solution.idmrs.runs, populations.select_sites(solution.sites)
    dmrs, differing = truth.find_dmrs(), truth.mark_differing()
    differential = np.bincount(sites.find_regions(dmrs.starts), minlength=len(sites.regions)) > 0
    split, true_profiles = solution.n_profiles > 1, truth.count_profiles()

    called, idmr_rows = np.zeros(len(sites), bool), idmrs.list_rows()
    called[idmr_rows] = True
    precision = _compute_mean(2 * idmrs.reduce(np.add, differing[idmr_rows].astype(np.int64)) >= idmrs.lengths)
    recall = _compute_mean(dmrs.reduce(np.logical_or, called[dmrs.list_rows()]))

    minor, major = solution.states & 1 > 0, solution.states >> np.repeat(solution.n_profiles - 1, sites.lengths) > 0
    minor_correct, major_correct = minor == truth.states[:, 0], major == truth.states[:, -1]
    detected = np.repeat(differential & split, sites.lengths)
    differing_in_regions = differing & np.repeat(differential, sites.lengths)
    rounded = 2 * sites.counts.methylated > sites.counts.total
    estimated, expected = solution.prevalence.fractions, populations.fractions
    is_comparable = len(expected) == len(estimated) > 1
    return {
        "regions": len(sites.regions),
        "differential_regions": int(differential.sum()),
        "true_dmrs": len(dmrs),
        "idmrs": len(idmrs),
        "regions_found": _compute_mean(split[differential]),
        "false_split": _compute_mean(split[~differential]),
        "major_accuracy": _compute_mean(major_correct[detected] if len(dmrs) else major_correct),
        "minor_accuracy": _compute_mean(minor_correct[detected]),
        "rounding_baseline": _compute_mean((rounded == truth.states[:, 0])[detected]),
        "differing_cpgs_right": _compute_mean((minor_correct & major_correct)[differing_in_regions]),
        "idmr_precision": precision,
        "idmr_recall": recall,
        "idmr_f1": 2 * precision * recall / (precision + recall) if recall > 0 else recall,
        **_score_matched_profiles(solution, truth, differential & split),
        "three_profiles_found": _compute_mean(solution.n_profiles[true_profiles == 3] == 3),
        "false_three_profiles": _compute_mean(solution.n_profiles[true_profiles < 3] >= 3),
        "prevalence_error": float(np.abs(np.subtract(estimated, expected)).max()) if is_comparable else np.nan,
    }


def _score_matched_profiles(solution: Solution, truth: TrueProfiles, regions: Bools) -> dict[str, float]:
    """The metrics of Fong et al., which first assign each profile to its most similar population."""
    sites, last = solution.sites, solution.n_profiles - 1
    profiles = solution.states[:, None] >> np.arange(last.max() + 1) & 1
    matches = np.add.reduceat(profiles[:, :, None] == truth.states[:, None], sites.bounds[:-1], dtype=np.int64)
    best_matches = matches.max(axis=2)  # regions × profiles
    major = np.arange(len(last)), last
    accuracy = best_matches / sites.lengths[:, None]
    return {
        "matched_major_accuracy": _compute_mean(accuracy[major][regions]),
        "matched_minor_accuracy": _compute_mean(accuracy[regions, 0]),
        "major_assigned_right": _compute_mean((matches[major][:, -1] == best_matches[major])[regions]),
    }
