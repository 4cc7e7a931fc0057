"""compare: which cell types differ between groups, or along a trait."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from methcensus.formats.results.associations import COMPARED_FRACTIONS, COMPARISON, FRACTION_PREFIX, read_output_frame
from methcensus.formats.results.runs import Run
from methcensus.report import charts
from methcensus.report.charts import COLOURS, DARK, GREY
from methcensus.report.components import MISSING, Block, DataTable, Plot, Section, format_number
from methcensus.report.sections import study

MAX_PLOTTED_TYPES, MAX_PLOTTED_GROUPS = 15, 6
GROUP_COLOURS = (GREY, COLOURS[5], COLOURS[0], COLOURS[2], COLOURS[3], COLOURS[1])
DEFINITIONS = {
    "log2 fold change": "The change relative to the cell types that do not differ (or to all others, if most differ), "
    "with its 95% interval. "
    "1 is a doubling, and −1 a halving. The q-value is for this.",
    "difference": "The change in the fraction itself, in percentage points, with its 95% interval. "
    "It includes what a type loses or gains only because another expands or shrinks.",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    for run in (run for run in runs if run.command == "compare" and run.has_output(COMPARISON)):
        tests = read_output_frame(run, COMPARISON, ("cell_type", "term", "baseline"))
        tests["is_called"] = tests["q_value"] < study.get_threshold(run)
        plots = [_make_plot(run, tests)] if run.has_output(COMPARED_FRACTIONS) else []
        title, blocks = f"Cell types by {study.get_phenotype(run)}", list[Block]([*plots, _tabulate_tests(run, tests)])
        yield study.make_section(run, title, list(_describe_tests(run, tests)), blocks)


def _describe_tests(run: Run, tests: pd.DataFrame) -> Iterator[str]:
    calls, type_count = tests[tests["is_called"]].sort_values("p_value", kind="stable"), tests["cell_type"].nunique()
    threshold, design = study.get_threshold(run), study.describe_design(run)
    if calls.empty:
        yield f"None of the {type_count} cell types differs {design}, at a q-value under {threshold:g}."
        return
    called_count, groups = calls["cell_type"].nunique(), study.list_groups(run)
    yield f"{called_count} of the {type_count} cell types {'differs' if called_count == 1 else 'differ'} {design}."

    def describe_call(row: Any) -> str:
        name = f"{row.cell_type} in {row.term}" if len(groups) > 2 else row.cell_type
        if row.effect * row.difference <= 0:
            return f"{name} (relative to the other types; q = {row.q_value:.2g})"
        return f"{name} ({_format_signed(100 * row.difference)} percentage points; q = {row.q_value:.2g})"

    context = f"per unit of {study.get_phenotype(run)}" if not groups else f"than in {groups[0]}"
    context = f"in {groups[1]} {context}" if len(groups) == 2 else context
    for direction, rows in (("Higher", calls[calls["effect"] > 0]), ("Lower", calls[calls["effect"] < 0])):
        if len(rows):
            yield f"{direction} {context}: {study.list_briefly(list(map(describe_call, rows.itertuples())))}."
    if None in run.qc["reference_types"].values():
        yield "Fractions sum to 100%, so a rise in some types cannot be told from a fall in the others."
        return
    is_passive = (tests["difference_p_value"] * len(tests) < threshold) & ~tests["cell_type"].isin(calls["cell_type"])
    if passive := tests["cell_type"][is_passive].unique().tolist():
        yield f"The shift in {study.list_briefly(passive)} can be explained by this, since fractions sum to 100%."


def _format_signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−") if abs(value) >= 0.1 else f"{value:+.2g}".replace("-", "−")


def _tabulate_tests(run: Run, tests: pd.DataFrame) -> DataTable:
    def format_interval(value: float, low: float, high: float) -> str:
        return MISSING if np.isnan(value) else "{}\n{} to {}".format(*map(format_number, (value, low, high)))

    groups, rows = study.list_groups(run), list[Any](tests.itertuples())
    records = [
        {
            "cell type": row.cell_type,
            "group": row.term if len(groups) > 2 else MISSING,
            "log2 fold change": format_interval(row.effect, row.low, row.high),
            "q-value": format_number(row.q_value),
            "difference": format_interval(100 * row.difference, 100 * row.difference_low, 100 * row.difference_high),
        }
        for row in rows
    ]
    caption = f"{study.list_briefly(groups[1:])} against {groups[0]}." if groups else f"Per unit of {rows[0].term}."
    return DataTable.from_records("Effects", caption, records, DEFINITIONS)


def _make_plot(run: Run, tests: pd.DataFrame) -> Plot:
    groups, phenotype = study.list_groups(run), study.get_phenotype(run)
    samples = read_output_frame(run, COMPARED_FRACTIONS, ("sample", "phenotype") if groups else ("sample",))
    if groups:
        labels = samples["phenotype"].map(dict(zip(run.get_qc_value("groups"), groups, strict=True)))
    else:
        is_high = samples["phenotype"] > (median := samples["phenotype"].median())
        groups = [f"{phenotype} {relation} {format_number(median)}" for relation in ("≤", ">")]
        labels = is_high.map({False: groups[0], True: groups[1]})
    strongest = set(tests.sort_values("p_value", kind="stable")["cell_type"].unique()[:MAX_PLOTTED_TYPES])
    means = {name: samples[FRACTION_PREFIX + name].mean() for name in tests["cell_type"] if name in strongest}
    cell_types = sorted(means, key=lambda name: -means[name])
    fractions = {
        group: samples.loc[labels == group, [FRACTION_PREFIX + name for name in cell_types]].to_numpy()
        for group in groups[:MAX_PLOTTED_GROUPS]
    }
    has_reference = None not in run.qc["reference_types"].values()
    reference = "the cell types that do not differ" if has_reference else "the other cell types"
    caption = (
        "Boxes hold the middle half of the samples, with the median marked and whiskers from the 5th to the 95th "
        f"percentile. Points are the change relative to {reference}, with its 95% interval: "
        f"1 is a doubling. A point is filled if its q-value is under {study.get_threshold(run):g}."
    )
    if len(cell_types) < tests["cell_type"].nunique():
        caption += f" The {len(cell_types)} most significant cell types are drawn."
    if len(groups) > MAX_PLOTTED_GROUPS:
        caption += f" The first {MAX_PLOTTED_GROUPS} groups are drawn."
    label = "log2 fold change" + ("" if study.list_groups(run) else " per unit")
    draw = partial(_draw_comparison, cell_types, fractions, tests, label)
    return Plot("comparison", f"Cell types by {phenotype}", caption, draw)


def _draw_comparison(cell_types: list[str], fractions: dict[str, Any], tests: pd.DataFrame, label: str) -> Figure:
    height = 0.5 + len(cell_types) * 0.09 * (len(fractions) + 1)
    figure, (boxes, forest) = charts.create_panels(height, 2, 2)
    rows, spacing = np.arange(len(cell_types)), 0.8 / len(fractions)
    for index, (values, colour) in enumerate(zip(fractions.values(), GROUP_COLOURS, strict=False)):
        if len(values):
            y = rows + (index - (len(fractions) - 1) / 2) * spacing
            low, first, median, third, high = np.percentile(values, [5, 25, 50, 75, 95], axis=0)
            boxes.hlines(y, low, high, colour, linewidth=0.8)
            boxes.barh(y, third - first, 0.85 * spacing, first, color=colour)
            boxes.vlines(median, y - 0.42 * spacing, y + 0.42 * spacing, "black", linewidth=0.9, clip_on=False)
    boxes.set_xlim(0, 1.02 * boxes.get_xlim()[1])
    boxes.set_xlabel("Fraction")
    charts.set_percent_ticks(boxes.xaxis)
    _draw_effects(forest, tests, cell_types, len(fractions) - 1)
    forest.set_xlabel(label)
    for axes in (boxes, forest):
        charts.label_rows(axes, cell_types)
        axes.grid(axis="x")
    forest.tick_params(labelleft=charts.is_narrow())
    charts.add_legend(figure, [Patch(color=colour) for colour in GROUP_COLOURS[: len(fractions)]], list(fractions))
    return figure


def _draw_effects(axes: Axes, tests: pd.DataFrame, cell_types: list[str], term_count: int) -> None:
    axes.axvline(0, color=DARK, linewidth=0.6)
    for index, (term, colour) in enumerate(zip(tests["term"].unique()[:term_count], GROUP_COLOURS[1:], strict=False)):
        rows = tests[tests["term"] == term].set_index("cell_type").loc[cell_types]
        y = np.arange(len(cell_types)) + (index - (term_count - 1) / 2) * 0.7 / term_count
        axes.hlines(y, rows["low"], rows["high"], colour)
        faces = [colour if is_called else "white" for is_called in rows["is_called"]]
        axes.scatter(rows["effect"], y, 16, facecolors=faces, edgecolors=colour, linewidths=1, zorder=3)
    axes.locator_params(axis="x", nbins=5)
