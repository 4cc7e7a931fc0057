"""A reference as the methods need it: validated, on one scale, with one row for each marker."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64, Bools, Floats
from methcensus.core.errors import InputError, format_names, require_unique, split_names
from methcensus.core.matrix import normalise_marker_id
from methcensus.core.reference import INVARIANT, Reference
from methcensus.core.scales import UNKNOWN, convert_to_levels, recognise_scale
from methcensus.deconvolution.options import FitOptions

MAX_CELL_TYPES = 500
MAX_IMPUTED_PROPORTION = 0.25  # of a marker's levels
# Cell types are collinear if a combination of them has under this proportion of their mean standard deviation.
# A mixture rounded to three decimals has 0.001; published references have at least 0.08.
COLLINEARITY_TOLERANCE = 0.002
MAX_CORRELATED_TYPES = 60  # with more, the QC file has only the most correlated pairs


def prepare_reference(reference: Reference, options: FitOptions) -> tuple[Reference, dict[str, Any]]:
    """Marker IDs become keys. Rows with missing levels stay, since some methods use them. Also returns the QC."""
    source, checksum, all_types = reference.levels.source, reference.compute_checksum(), reference.cell_types
    require_unique(all_types, "cell type", source)
    excluded = _resolve_types(options.exclude, reference)
    cell_types = [name for name in _resolve_types(options.include, reference) or all_types if name not in excluded]
    if cell_types != all_types:
        reference = reference.select_types(cell_types)
    if not 2 <= len(cell_types) <= MAX_CELL_TYPES:
        raise InputError(f"{source} has {len(cell_types)} cell type columns. A reference needs 2 to {MAX_CELL_TYPES}.")
    levels = reference.levels
    if (is_empty := np.isnan(levels.values).all(axis=0)).any():
        raise InputError(f"cell type {cell_types[is_empty.argmax()]} has no values in {source}. Remove its column.")
    as_is = options.scale == "as-is" or reference.normalisation in ("z_score", "col_z_score", "lognorm")
    scale = UNKNOWN if as_is else recognise_scale(levels.values)
    scale = "as-is" if scale == UNKNOWN else scale  # z-scores or logarithms, which the samples must have too
    converted = convert_to_levels(levels.values, scale)
    if converted.impossible_counts.any():
        row, column = np.argwhere(np.isnan(converted.values) & ~np.isnan(levels.values))[0]
        raise InputError(
            f"{source} has {levels.values[row, column]:g} for {cell_types[column]} at "
            f"{levels.markers[row]}, which is not possible on its scale ({scale}). Correct it, or write NA."
        )
    if reference.replicates:
        values = convert_to_levels(reference.replicates.values, scale).values
        reference = replace(reference, replicates=replace(reference.replicates, values=values))
    merged = _merge_duplicate_markers(replace(reference, levels=replace(levels, values=converted.values)))
    return merged, {
        "source": source,
        "checksum": checksum,
        "scale": scale,
        "measure": reference.measure,
        "cell_types": cell_types,
        "cell_types_left_out": [name for name in all_types if name not in cell_types],
        "columns_without_values": list(levels.annotations),
        "rows_averaged_into_another": len(levels.markers) - len(merged.levels.markers),
    }


def _resolve_types(names: Sequence[str], reference: Reference) -> list[str]:
    """The cell types that `names` match in any letter case, in the reference's order."""
    cell_types, source = reference.cell_types, reference.levels.source
    spellings = {name.casefold(): name for name in cell_types}
    names = [n if n in cell_types else spellings.get(n.casefold(), n) for n in split_names(names, cell_types)]
    if invalid := [name for name in names if name not in cell_types]:
        raise InputError(f"{source} has no cell type {invalid[0]}. It has {format_names(cell_types, 60)}.")
    return [name for name in cell_types if name in names]


def _merge_duplicate_markers(reference: Reference) -> Reference:
    """Rows of one probe are averaged. Regions are identified by their coordinates, so repeated names get a suffix."""
    keys = [normalise_marker_id(marker) for marker in reference.levels.markers]
    if reference.regions and len(set(keys)) < len(keys):
        counts: Counter[str] = Counter()
        for row, key in enumerate(keys):
            counts[key] += 1
            keys[row] = key if counts[key] == 1 else f"{key}#{counts[key]}"
    if len(set(keys)) == len(keys):
        return replace(reference, levels=replace(reference.levels, markers=keys))
    reference.levels.require_consistent_ids()
    first_rows = sorted({key: row for row, key in reversed(list(enumerate(keys)))}.values())
    return replace(reference.take_rows(first_rows), levels=reference.levels.merge_replicates())


def split_invariants(reference: Reference) -> tuple[Reference, Reference | None]:
    """The markers, and any invariant probes that have a level for every cell type."""
    if INVARIANT not in (reference.targets or ()) or INVARIANT in reference.cell_types:
        return reference, None
    is_invariant = np.array(reference.targets) == INVARIANT
    rows = np.flatnonzero(is_invariant & ~np.isnan(reference.levels.values).any(axis=1)).tolist()
    return reference.take_rows(np.flatnonzero(~is_invariant).tolist()), reference.take_rows(rows) if rows else None


def has_beta_scale(reference: Reference) -> bool:
    return recognise_scale(reference.levels.values) == "beta"


def select_usable_rows(reference: Reference, is_extended: bool) -> tuple[Reference, I64]:
    """The markers with a level for every cell type, and their row indices.

    `is_extended` adds those that lack a few levels other than their target type's, with the marker's median imputed.
    """
    values, type_count = reference.levels.values, len(reference.cell_types)
    missing = np.isnan(values)
    usable = ~missing.any(axis=1)
    if is_extended and reference.targets and not usable.all():
        is_target = np.array(reference.targets)[:, None] == np.array(reference.cell_types)
        imputed = ~usable & (missing.mean(axis=1) <= MAX_IMPUTED_PROPORTION) & ~(missing & is_target).any(axis=1)
        values, medians = values.copy(), np.nanmedian(values[imputed], axis=1, keepdims=True)
        values[imputed] = np.where(missing[imputed], medians, values[imputed])
        reference, usable = replace(reference, levels=replace(reference.levels, values=values)), usable | imputed
    if reference.weights is not None:
        usable = usable & (reference.weights > 0)
    rows = np.flatnonzero(usable)
    if len(rows) < type_count + 2:
        raise InputError(
            f"{reference.levels.source} has {len(rows)} markers with a level for every cell type"
            f"{'' if reference.weights is None else ' and a weight above 0'}. "
            f"{type_count} cell types need at least {type_count + 2}."
        )
    return reference if usable.all() else reference.take_rows(rows.tolist()), rows


def is_collinear(scatter: Floats, products: Floats | None = None) -> Bools:
    """For each `scatter` matrix. Without an intercept, pass the uncentred `products`: a constant mixture is allowed."""
    mean_variance = np.trace(scatter, axis1=-2, axis2=-1) / scatter.shape[-1]
    min_eigenvalue = np.linalg.eigvalsh(scatter if products is None else products)[..., 0]
    return min_eigenvalue <= np.maximum(COLLINEARITY_TOLERANCE**2 * mean_variance, 1e-10)


def describe_collinearity(products: Floats, cell_types: list[str]) -> str:
    weights = np.abs(np.linalg.eigh(products)[1][:, 0])
    names = [name for name, weight in zip(cell_types, weights, strict=True) if weight > 0.05 * weights.max()]
    if len(names) == 1:
        return f"cell type {names[0]} has the same level at every marker"
    return f"cell types {', '.join(names[:-1])} and {names[-1]} are collinear"


def compute_scatter(levels: Floats) -> Floats:
    centred = levels - levels.mean(axis=0)
    return centred.T @ centred


def compute_type_correlations(levels: Floats) -> Floats:
    """Of the deviations from the markers' mean levels, for each pair of cell types in the order of `combinations`."""
    scatter = compute_scatter(levels - levels.mean(axis=1, keepdims=True))
    norms = np.sqrt(np.maximum(scatter.diagonal(), 1e-300))
    first, second = np.triu_indices(len(scatter), 1)
    return scatter[first, second] / (norms[first] * norms[second])


def find_confusable_pairs(levels: Floats, cell_types: list[str], max_count: int = 5) -> list[dict[str, Any]]:
    """The most correlated pairs, in descending order."""
    correlations, (first, second) = compute_type_correlations(levels), np.triu_indices(len(cell_types), 1)
    return [
        {"cell_types": [cell_types[first[pair]], cell_types[second[pair]]], "correlation": round(correlations[pair], 4)}
        for pair in np.argsort(-correlations, kind="stable")[:max_count]
    ]


def summarise_markers(reference: Reference, used_count: int | None) -> dict[str, Any]:
    """QC values. `used_count` is None if no sample was fitted."""
    values = reference.levels.values
    complete = values[~np.isnan(values).any(axis=1)]
    used_count = len(complete) if used_count is None else used_count
    has_all_pairs = len(complete) and len(reference.cell_types) <= MAX_CORRELATED_TYPES
    return {
        "markers_with_missing_levels": len(values) - len(complete),
        "markers_not_used": len(values) - used_count,
        "markers": used_count,
        "confusable": find_confusable_pairs(complete, reference.cell_types) if len(complete) else [],
        "correlations": compute_type_correlations(complete).round(4).tolist() if has_all_pairs else None,
    }
