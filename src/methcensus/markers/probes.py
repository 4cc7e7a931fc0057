"""Marker selection on purified arrays: the selection rules, IDOL's refinement, and the reference with its QC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from methcensus.core.dtypes import I64, Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix
from methcensus.core.mixtures import align_fractions, assign_samples, draw_fractions, mix_levels
from methcensus.core.reference import INVARIANT, Reference, Replicates
from methcensus.core.statistics import adjust_p_values
from methcensus.deconvolution.reference import find_confusable_pairs, split_invariants
from methcensus.markers.idol import CANDIDATES_PER_DIRECTION, run_idol
from methcensus.markers.options import PROBE_RULES, ProbeOptions
from methcensus.markers.pairwise import select_by_pairs
from methcensus.markers.statistics import Moments, assess_conditioning, select_top_rows

FALSE_DISCOVERY_RATE = 0.05
MINFI_MAX_P = 1e-8
MIN_UNTESTED_MARGIN = 0.2  # used when no type has replicates; several times the technical noise of arrays
IDOL_MIXTURE_COUNT = 24
MAX_TYPE_CORRELATION = 0.8  # in published blood references, CD4 and CD8 T cells reach 0.6


def select_probe_rows(moments: Moments, cell_types: Sequence[str], options: ProbeOptions) -> dict[int, str]:
    """Map each selected row to the first cell type that selected it. For IDOL these rows are the candidates."""
    if options.rule not in PROBE_RULES:
        raise InputError(f"the {options.rule} rule does not apply to a matrix. Choose from {', '.join(PROBE_RULES)}.")
    if not moments.is_complete.any():
        raise InputError("no probe has a value in every cell type. Check that no purified sample's column is empty.")
    invariants: list[int] = []
    if options.rule == "auto":
        rows_by_type, invariants = select_by_pairs(moments, options.markers_per_type)
    elif options.rule == "idol":
        rows_by_type = select_idol_candidates(moments, max(CANDIDATES_PER_DIRECTION, options.markers_per_type))
    elif options.rule.startswith("minfi"):
        rows_by_type = select_by_minfi(moments, options.markers_per_type, both_directions=options.rule == "minfi")
    else:
        rows_by_type = select_by_welch(moments, options.markers_per_type)
    targets: dict[int, str] = {}
    for name, rows in zip(cell_types, rows_by_type, strict=True):
        targets |= {row: name for row in rows.tolist() if row not in targets}
    if len(targets) < len(cell_types) + 2:
        raise InputError(
            f"the {options.rule} rule finds only {len(targets)} markers, too few for {len(cell_types)} cell types. "
            "Check the sheet's labels, merge related types, or add replicates."
        )
    return targets | dict.fromkeys(invariants if options.normalise == "none" else (), INVARIANT)


def build_reference(betas: Matrix, sample_types: list[str], targets: list[str], normalisation: str) -> Reference:
    """Average `betas` (markers × purified samples) by cell type."""
    replicates = Replicates(betas.columns, sample_types, betas.values)
    cell_types = list(dict.fromkeys(sample_types))
    levels = Matrix(betas.markers, cell_types, replicates.compute_means(cell_types), betas.source)
    complete_rows = np.flatnonzero(~np.isnan(levels.values).any(axis=1)).tolist()  # normalisation can introduce NaN
    return Reference(levels, targets, replicates=replicates, normalisation=normalisation).take_rows(complete_rows)


def refine_by_idol(candidates: Reference, training: tuple[Matrix, Matrix] | None, options: ProbeOptions) -> Reference:
    """`training` is the mixtures' levels at the candidates, and their truth. If None, the replicates are mixed."""
    rng, cell_types, replicates = np.random.default_rng(options.seed), candidates.cell_types, candidates.replicates
    assert replicates
    if training:
        betas, truth = training
        names = [name for name in betas.columns if name in truth.markers]
        if len(names) < 3:
            raise InputError(f"IDOL needs three or more mixtures that are in both {betas.source} and {truth.source}.")
        fractions = align_fractions(truth, cell_types)[[truth.markers.index(name) for name in names]]
        mixtures = betas.get_values(candidates.levels.markers)[:, [betas.columns.index(name) for name in names]]
    else:
        fractions = draw_fractions(rng, IDOL_MIXTURE_COUNT, len(cell_types))
        type_indices = np.array([cell_types.index(name) for name in replicates.cell_types])
        values = np.where(np.isnan(replicates.values), candidates.levels.values[:, type_indices], replicates.values)
        mixtures = mix_levels(values, assign_samples(rng, fractions, type_indices))
    rows = np.flatnonzero(~np.isnan(mixtures).any(axis=1))
    if len(rows) < 2 * len(cell_types):
        raise InputError(f"only {len(rows)} of IDOL's candidates have a value in every training mixture.")
    marker_count = options.markers_per_type * len(cell_types)
    best = run_idol(candidates.levels.values[rows], mixtures[rows].T, fractions, marker_count, options.iterations, rng)
    return candidates.take_rows(rows[best].tolist())


def assess_reference(reference: Reference, options: ProbeOptions) -> tuple[dict[str, Any], list[str]]:
    """Return QC values, and warnings about types with too few markers, correlated levels or a single sample."""
    reference, invariants = split_invariants(reference)
    assert reference.targets and reference.replicates
    marker_counts = {name: reference.targets.count(name) for name in reference.cell_types}
    sample_counts = {name: reference.replicates.cell_types.count(name) for name in reference.cell_types}
    below_quota = [
        name for name, count in marker_counts.items() if count < options.markers_per_type and options.rule != "idol"
    ]
    separation, warnings = assess_conditioning(reference.levels)
    pairs = find_confusable_pairs(reference.levels.values, reference.cell_types)
    if below_quota:
        counts = format_names((f"{name} ({marker_counts[name]})" for name in below_quota), 40)
        warnings.append(f"fewer than {options.markers_per_type} type-specific markers were found for {counts}.")
    if correlated := [" and ".join(pair["cell_types"]) for pair in pairs if pair["correlation"] > MAX_TYPE_CORRELATION]:
        warnings.append(f"cell types with a correlation above {MAX_TYPE_CORRELATION}: {'; '.join(correlated)}.")
    if unreplicated := [name for name, count in sample_counts.items() if count == 1]:
        untested = len(unreplicated) == len(sample_counts)
        fallback = "no test was possible" if untested else "the other types' variance was used"
        warnings.append(f"there is one sample of {format_names(unreplicated)}, so {fallback}.")
    qc = {
        "cell_types": sample_counts,
        "markers": len(reference.targets),
        "markers_by_type": marker_counts,
        "invariant_probes": len(invariants.levels.markers) if invariants else 0,
        "short_types": below_quota,
        "confusable": pairs,
        "separation": separation,
    }
    return qc, warnings


def select_by_welch(moments: Moments, count: int) -> list[I64]:
    """De Ridder 2024: of the markers that differ significantly from every other type, the `count` that differ most."""
    if not (moments.pooled_dof > 0).any():
        margins = map(moments.compute_margin, range(len(moments.n)))
        return [select_top_rows(margin, count, margin >= MIN_UNTESTED_MARGIN) for margin in margins]
    min_t = moments.compute_min_welch_t()
    n_tests = int(np.count_nonzero(~np.isnan(min_t[0])))
    rows_by_type = []
    for k, t in enumerate(min_t):
        candidates = np.flatnonzero(t >= -ndtri(FALSE_DISCOVERY_RATE / 2))  # Student's p is never below the normal p
        ranked = candidates[np.argsort(-np.abs(moments.compute_difference(k)[candidates]), kind="stable")]
        rows_by_type.append(_select_first_significant(moments, k, ranked, count, n_tests))
    return rows_by_type


def _select_first_significant(moments: Moments, k: int, ranked: I64, count: int, n_tests: int) -> I64:
    """P-values are slow, so they are computed in batches until the untested rows cannot change the first `count`."""
    p: Floats = np.zeros(0)
    while True:
        p = np.append(p, moments.select_markers(ranked[len(p) : 4 * (len(p) + count)]).compute_max_welch_p(k))
        is_significant = adjust_p_values(p, n_tests) < FALSE_DISCOVERY_RATE
        lower_bounds = adjust_p_values(np.pad(p, (0, len(ranked) - len(p))), n_tests)[: len(p)]
        indices = np.flatnonzero(lower_bounds < FALSE_DISCOVERY_RATE)[:count]
        if len(p) == len(ranked) or (len(indices) == count and is_significant[indices].all()):
            return ranked[indices]


def select_by_minfi(moments: Moments, count: int, both_directions: bool) -> list[I64]:
    """Filter by pooled t-tests, then take the largest differences: half of each sign if `both_directions`."""
    sample_counts = moments.n_total.astype(np.intp)
    critical_t = -stdtrit(np.arange(sample_counts.max() + 1) - 2.0, MINFI_MAX_P / 2)[sample_counts]
    rows_by_type = []
    for k in range(len(moments.n)):
        passed, difference = np.abs(moments.compute_pooled_t(k)) > critical_t, moments.compute_difference(k)
        if both_directions:
            higher = select_top_rows(difference, count // 2, passed & (difference > 0))
            lower = select_top_rows(-difference, count - count // 2, passed & (difference < 0))
            rows_by_type.append(np.append(higher, lower))
        else:
            rows_by_type.append(select_top_rows(np.abs(difference), count, passed))
    return rows_by_type


def select_idol_candidates(moments: Moments, count: int) -> list[I64]:
    """For each type, the `count` largest and `count` smallest Welch statistics against all other samples."""
    statistics = map(moments.compute_welch_t, range(len(moments.n)))
    return [np.append(select_top_rows(t, count, t > 0), select_top_rows(-t, count, t < 0)) for t in statistics]
