"""The references: their levels, and the correlations between their cell types."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from methcensus.core.dtypes import Floats
from methcensus.core.errors import format_names
from methcensus.core.reference import UXM
from methcensus.deconvolution.reference import find_confusable_pairs, split_invariants
from methcensus.formats.results.reference import read_reference
from methcensus.formats.results.runs import Run
from methcensus.report import charts
from methcensus.report.charts import MAX_TYPES_PLOTTED, ROW_HEIGHT, SMALL_FONT_SIZE, create_panels, label_rows
from methcensus.report.components import Block, DataTable, Plot, Section, format_count
from methcensus.report.marks import draw_heatmap
from methcensus.report.method_names import describe_reference

MAX_REFERENCES, MAX_MARKERS_PLOTTED, MAX_CELLS_PLOTTED, MAX_PAIRS_LISTED = 6, 1000, 8000, 5
MAX_ANNOTATED_TYPES, MAX_NARROW_ANNOTATED_TYPES, MAX_NARROW_TYPES = 14, 7, 16
CORRELATION_TOLERANCE = 0.005  # a fit file's levels are rounded
type Pair = dict[str, Any]  # as `find_confusable_pairs` returns it


class ShownReference(NamedTuple):
    name: str
    cell_types: list[str]
    levels: Floats  # of all markers that have every level, or of a subset
    marker_count: int
    measure: str
    recorded_pairs: list[Pair] | None  # from the QC file, which used all markers
    unused_marker_count: int = 0
    unused_types: Sequence[str] = ()
    all_pairs: Sequence[Pair] = ()  # also from the QC file, in descending order; 0.1.0 did not record them


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    references = list(_read_references(runs))
    for number, reference in enumerate(references, 1):
        types, levels, finding = reference.cell_types, reference.levels, _describe_size(reference)
        has_plots = len(levels) > 0 and len(types) <= MAX_TYPES_PLOTTED
        blocks: list[Block] = [_plot_levels(reference)] if has_plots else []
        if len(levels) > 2 and len(types) > 2:
            pairs = reference.all_pairs or find_confusable_pairs(levels, types, len(types) ** 2)
            listed = (reference.recorded_pairs or pairs)[:MAX_PAIRS_LISTED]
            rows = [[*pair["cell_types"], f"{pair['correlation']:.2f}"] for pair in listed if pair["correlation"] > 0]
            template = " The two most alike are {} and {} (correlation {})."
            finding += template.format(*rows[0]) if rows else " No two are alike."
            measure = (
                "How their departures from each marker's mean correlate. The nearer to 1, the harder to tell apart."
            )
            if has_plots and len(types) > 3 and _have_same_correlations(listed, pairs):
                blocks.append(
                    Plot("likeness", "Likeness of the cell types", measure, partial(_draw_pairs, types, pairs))
                )
            caption = "An error in one of a close pair is offset in the other, so their sum is surer than either."
            columns = ["cell type", "with", "correlation"]
            blocks.append(DataTable("Most easily confused", caption, columns, rows, {"correlation": measure}))
        yield Section("Reference" if len(references) == 1 else f"Reference {number}", finding, blocks)


def _have_same_correlations(recorded: Sequence[Pair], computed: Sequence[Pair]) -> bool:
    """False if the stored levels are too few to reproduce the QC file's correlations."""
    pairs = zip(recorded, computed, strict=False)
    return all(abs(first["correlation"] - second["correlation"]) < CORRELATION_TOLERANCE for first, second in pairs)


def _describe_size(reference: ShownReference) -> str:
    marker_count, unused_types = reference.marker_count + reference.unused_marker_count, reference.unused_types
    type_count = format_count(len(reference.cell_types) + len(unused_types), "cell type")
    subject = re.sub("^the ", "The ", describe_reference(reference.name))
    text = f"{subject} has {format_count(marker_count, 'marker')} for {type_count}."
    if unused_types:
        text += f" The run used {len(reference.cell_types)} of the types, without {format_names(unused_types)}."
    if reference.unused_marker_count:
        text += f" The method could use {reference.marker_count:,} of the markers."
    return text


def _find_reference_file(run: Run) -> Path | None:
    """The reference that `run` built, or learned from its samples."""
    suffixes = ["reference.tsv"]
    if run.get_qc_value("components") or run.get_qc_value("cohort", "missing_types"):
        suffixes.append("learned.reference.tsv")
    return next(map(run.get_path, filter(run.has_output, suffixes)), None)


def _read_references(runs: Sequence[Run]) -> Iterator[ShownReference]:
    """From reference files, and then from the subsets in fit files."""
    identities: set[tuple[str, ...]] = set()  # the checksum, and any cell types that were left out
    names: set[str] = set()
    for run in sorted(runs, key=lambda run: not _find_reference_file(run)):
        if len(identities) == MAX_REFERENCES or not ((path := _find_reference_file(run)) or run.has_output("fit.tsv")):
            continue
        reference, qc = (read_reference(path), {}) if path else (None, run.get_qc_value("reference") or {})
        source = run.get_qc_value("reference_selection", "selected") or run.get_qc_value("parameters", "reference")
        name = (path or Path(str(source))).name
        checksum = reference.compute_checksum() if reference else qc.get("checksum")
        unused_types = qc.get("cell_types_left_out") or []
        if (checksum, *unused_types) in identities or (not checksum and name in names):  # 0.1.0 has no checksums
            continue
        identities.add((checksum or name, *unused_types))
        name = f"{name} ({run.name})" if name in names else name
        names.add(name)
        if reference:
            markers = split_invariants(reference)[0].levels
            levels, pairs = _select_complete_rows(markers.values), run.get_qc_value("confusable")
            yield ShownReference(name, reference.cell_types, levels, len(markers.markers), reference.measure, pairs)
            continue
        table = run.read_output("fit.tsv")
        if columns := [column for column in table.columns if column.startswith("reference:")]:
            levels, types = np.column_stack([*map(table.parse_floats, columns)]), [c.partition(":")[2] for c in columns]
            fields = qc.get("markers") or len(levels), qc.get("measure", ""), qc.get("confusable")
            unused_count = qc.get("markers_not_used") or 0
            pairs = _list_recorded_pairs(qc) if qc.get("cell_types") == types else []
            yield ShownReference(name, types, _select_complete_rows(levels), *fields, unused_count, unused_types, pairs)


def _list_recorded_pairs(qc: dict[str, Any]) -> list[Pair]:
    values = zip(combinations(qc["cell_types"], 2), qc.get("correlations") or (), strict=False)
    pairs: list[Pair] = [{"cell_types": list(names), "correlation": correlation} for names, correlation in values]
    return sorted(pairs, key=lambda pair: -pair["correlation"])


def _select_complete_rows(levels: Floats) -> Floats:
    return levels[np.isfinite(levels).all(axis=1)]


def _plot_levels(reference: ShownReference) -> Plot:
    levels, caption = reference.levels, "Markers are grouped by the cell type that they set apart."
    deviations = levels - np.median(levels, axis=1, keepdims=True)
    target = np.abs(deviations).argmax(axis=1)
    order = np.lexsort((deviations[np.arange(len(levels)), target], target))
    if len(levels) > (count := min(MAX_MARKERS_PLOTTED, MAX_CELLS_PLOTTED // len(reference.cell_types))):
        quota = count // len(targets := np.unique(target))
        groups = (order[target[order] == each] for each in targets)
        order = np.concatenate([indices[:: -(-len(indices) // quota)] for indices in groups])
        caption += f" Up to {quota:,} of each are drawn."
    if reference.measure == UXM:
        caption += " The colour is the proportion of a cell type's fragments that are in the marker's state, usually "
        caption += "unmethylated."
    return Plot("reference", "Levels", caption, partial(_draw_levels, reference, levels[order]))


def _draw_levels(reference: ShownReference, levels: Floats) -> Figure:
    type_count = len(reference.cell_types)
    figure, (axes,) = create_panels(max(1.3, 0.3 + 0.85 * ROW_HEIGHT * type_count))
    limits = (0, 1) if levels.min() > -0.3 and levels.max() < 1.3 else (levels.min(), levels.max() + 1e-9)
    heatmap = draw_heatmap(axes, levels.T, "cividis", *limits)
    label_rows(axes, reference.cell_types)
    subset = f"{len(levels):,} of " * (len(levels) < reference.marker_count)
    axes.set(xticks=[], xlabel=subset + format_count(reference.marker_count, "marker"))
    unit = "proportion of fragments" if reference.measure == UXM else "level"
    figure.colorbar(heatmap, ax=axes, label=unit, pad=0.02, aspect=max(12, 1.2 * type_count))
    return figure


def _draw_pairs(types: list[str], pairs: Sequence[Pair]) -> Figure:
    correlations = np.full((len(types), len(types)), np.nan)
    for pair in pairs:
        first, second = map(types.index, pair["cell_types"])
        correlations[second, first] = pair["correlation"]
    names = charts.make_labels(types, 24)
    if is_numbered := charts.is_narrow() and len(types) > MAX_NARROW_TYPES:  # the columns are too narrow for names
        names = [f"{name} {number}" for number, name in enumerate(charts.make_labels(types, 17), 1)]
    first_row = 0 if is_numbered else 1  # the first type's row is empty, but names its number
    lower = correlations[first_row:, :-1]
    label_width = max(charts.measure_text(name, SMALL_FONT_SIZE) for name in names)
    is_rotated = not is_numbered and (label_width + 0.1) * len(types) > rcParams["figure.figsize"][0] - 0.9
    label_height = label_width if is_rotated else 0.2
    is_annotated = len(types) <= (MAX_NARROW_ANNOTATED_TYPES if charts.is_narrow() else MAX_ANNOTATED_TYPES)
    figure, (axes,) = create_panels(max(1.3, (0.2 if is_annotated else 0.125) * len(types)) + label_height)
    heatmap = draw_heatmap(axes, lower, "PuOr_r", -1, 1)
    label_rows(axes, names[first_row:])
    if is_numbered:
        axes.set_xticks(range(4, len(types) - 1, 5), map(str, range(5, len(types), 5)))
    else:
        axes.set_xticks(range(len(types) - 1), names[:-1], rotation=90 * is_rotated)
    axes.tick_params(length=0)
    for row, column in np.argwhere(~np.isnan(lower)) if is_annotated else ():
        colour = charts.TEXT_COLOUR if -0.45 < (value := lower[row, column]) < 0.6 else "white"
        style: dict[str, Any] = {"size": SMALL_FONT_SIZE, "color": colour, "in_layout": False}
        axes.text(column, row, f"{value:z.2f}".replace("-", "−"), ha="center", va="center", **style)
    figure.colorbar(heatmap, ax=axes, label="correlation", ticks=[-1, 0, 1], pad=0.02, aspect=max(12, 1.2 * len(types)))
    return figure
