"""Samples that are fitted together: levels on one scale, at the same rows of a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix, normalise_marker_id
from methcensus.core.scales import UNKNOWN, convert_to_levels, recognise_scale
from methcensus.deconvolution.auxiliary import Auxiliary, collect_auxiliary
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.normalisation import normalise_values
from methcensus.deconvolution.plan import Plan


@dataclass(frozen=True)
class SampleLevels:
    names: list[str]
    source: str  # describes them in messages
    rows: Ints  # of the reference, ascending
    levels: dict[str, Floats]  # by normalisation: samples × `rows`, NaN where missing
    scales: list[str]
    impossible_counts: Ints  # of values outside each sample's scale
    auxiliary: Auxiliary
    reads: list[MarkerReads] = field(default_factory=list)  # for sequencing, at all rows of the reference
    probe_count: int = 0  # of the source, markers or not; 0 if its IDs are not probes


def convert_reads(names: list[str], source: str, reads: list[MarkerReads], plan: Plan) -> SampleLevels:
    values = np.array([sample.levels for sample in reads]).T
    levels = {name: normalise_values(values, name, not plan.options.normalise).T for name in plan.normalisations}
    scales, impossible_counts = ["reads"] * len(names), np.zeros(len(names), np.int64)
    auxiliary = collect_auxiliary(Matrix([], names, np.empty((0, len(names))), source), plan)
    return SampleLevels(names, source, np.arange(len(values)), levels, scales, impossible_counts, auxiliary, reads)


def convert_matrices(matrices: Sequence[Matrix], plan: Plan) -> tuple[list[SampleLevels], list[dict[str, Any]]]:
    """Matrices with the same rows form one cohort. Also returns the QC of each matrix."""
    cohorts: dict[tuple[str, ...], list[Matrix]] = {}
    for matrix in matrices:
        if not matrix.columns:
            raise InputError(f"{matrix.source} has no samples. It needs marker IDs and a column of values for each.")
        cohorts.setdefault(tuple(matrix.markers), []).append(matrix)
    reference_rows = {marker: row for row, marker in enumerate(plan.reference.levels.markers)}
    markers_by_probe = plan.reference.get_markers_by_probe()
    groups, qc = [], []
    for cohort in cohorts.values():
        keys = [markers_by_probe.get(key, key) for key in map(normalise_marker_id, cohort[0].markers)]
        marker_rows = [row for row, key in enumerate(keys) if key in reference_rows]
        values = np.hstack([matrix.values for matrix in cohort]) if len(cohort) > 1 else cohort[0].values
        needs_transform = plan.is_transformed and plan.options.scale != "as-is"
        if needs_transform and marker_rows and (scale := recognise_scale(values)) != UNKNOWN:
            raise InputError(
                f"the values in {plan.qc['source']} are not betas, percentages or M-values, while {cohort[0].source} "
                f"is on the {scale} scale. Give a reference of betas, or transform both and pass --scale as-is."
            )
        converted = convert_to_levels(values, "as-is" if plan.is_transformed else plan.options.scale)
        names, levels = [name for matrix in cohort for name in matrix.columns], {}
        for name in plan.normalisations:
            normalised = Matrix(keys, names, normalise_values(converted.values, name, not plan.options.normalise), "")
            merged = (
                normalised if len(marker_rows) == len(keys) else normalised.take_rows(marker_rows)
            ).merge_replicates()
            rows = np.array([reference_rows[key] for key in merged.markers], dtype=np.intp)
            levels[name] = merged.values.T if (np.diff(rows) > 0).all() else merged.values[np.argsort(rows)].T
        source = format_names((matrix.source for matrix in cohort), 2)
        probe_count = cohort[0].has_probes * (cohort[0].rows_skipped + len(keys))
        rates = [np.full(len(m.columns), np.nan) if m.failure_rates is None else m.failure_rates for m in cohort]
        auxiliary = collect_auxiliary(
            Matrix(keys, names, converted.values, source, failure_rates=np.hstack(rates)), plan
        )
        fields = converted.scales, converted.impossible_counts, auxiliary
        groups.append(SampleLevels(names, source, np.sort(rows), levels, *fields, probe_count=probe_count))
        qc += [
            {
                "source": matrix.source,
                "samples": len(matrix.columns),
                "columns_without_values": list(matrix.annotations),
                "rows_not_markers": matrix.rows_skipped + len(keys) - len(marker_rows),
                "rows_averaged_into_another": len(marker_rows) - len(rows),
                "markers_found": len(rows),
                "markers_absent": len(reference_rows) - len(rows),
            }
            for matrix in cohort
        ]
    return groups, qc


def merge_groups(groups: Sequence[SampleLevels]) -> SampleLevels:
    """For a method that compares samples with each other. A marker that a sample's file lacks is missing."""
    if len(groups) == 1:
        return groups[0]
    if len({(bool(group.reads), any(reads.is_majority for reads in group.reads)) for group in groups}) > 1:
        raise InputError("a cohort must be all arrays, all tallies, or all counts or fragments.")
    rows, names = np.unique(np.concatenate([group.rows for group in groups])), [n for g in groups for n in g.names]
    levels = {name: np.full((len(names), len(rows)), np.nan) for name in groups[0].levels}
    start = 0
    for group in groups:
        samples = slice(start, start := start + len(group.names))
        for name, table in levels.items():
            table[samples, np.searchsorted(rows, group.rows)] = group.levels[name]
    return SampleLevels(
        names,
        format_names((group.source for group in groups), 2),
        rows,
        levels,
        [scale for group in groups for scale in group.scales],
        np.concatenate([group.impossible_counts for group in groups]),
        Auxiliary(*map(np.concatenate, zip(*(group.auxiliary for group in groups), strict=True))),
        [reads for group in groups for reads in group.reads],
    )
