"""The figures of a group of samples' fractions and intervals."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methcensus.core.dtypes import Bools
from methcensus.core.estimates import DOUBTFUL, NORMAL_TYPE, UNKNOWN_TYPE
from methcensus.report import charts, marks
from methcensus.report.charts import COLOURS, DARK, MAX_TYPES_PLOTTED, create_panels, label_rows, set_percent_ticks
from methcensus.report.components import Plot
from methcensus.report.samples import SampleGroup

MAX_SAMPLE_PANELS, MAX_SUM_PANELS, MAX_NAMED_INTERVALS = 4, 8, 24
MAX_STEPS = 120  # of a band in a small panel
NOT_ESTIMABLE = "not estimable"
CAPTIONS = {  # by method
    "cohort": "The fraction of each cell type in each sample. Unknown is the sum of the cell types that were learned "
    "from the samples, and of anything else that the reference does not explain.",
    "components": "The fraction of each component in each sample. Components are learned from the samples alone.",
    "controls": "Normal is the fraction of each sample that is like the controls, with all the cell types that they "
    "have. The other fractions are each cell type's excess over the controls, not its total.",
    "purity": "Unknown is the tumour's purity: its fraction of the cells. Normal is the fraction like the controls.",
}


def assign_colours(group: SampleGroup, palette: dict[str, str]) -> dict[int, str]:
    """By index, for the largest cell types. A type keeps its colour in `palette` if that is free."""
    sizes = group.fractions.max(axis=0) if len(group.samples) <= MAX_SAMPLE_PANELS else group.fractions.mean(axis=0)
    order = [index for index in np.argsort(-sizes, kind="stable").tolist() if group.cell_types[index] != UNKNOWN_TYPE]
    colours = dict.fromkeys(sorted(order[: len(COLOURS)]), "")
    for index in sorted(colours, key=lambda index: group.cell_types[index] not in palette):
        name = group.cell_types[index]
        preferred = [palette.get(name), *sorted(COLOURS, key=lambda colour: colour in palette.values())]
        colours[index] = next(colour for colour in preferred if colour and colour not in colours.values())
        palette.setdefault(name, colours[index])
    if UNKNOWN_TYPE in group.cell_types:
        colours[group.cell_types.index(UNKNOWN_TYPE)] = DARK
    return colours


def plot_composition(group: SampleGroup, colours: dict[int, str]) -> Iterator[Plot]:
    yield _plot_fractions(group, colours)
    if len(group.samples) <= MAX_SAMPLE_PANELS:
        yield Plot("intervals", "Each cell type", _describe_intervals(group), partial(_draw_by_sample, group))
        return
    if group.has_intervals:
        caption = _describe_panels(group, len(colours))
        yield Plot("intervals", "How certain they are", caption, partial(_draw_by_type, group, colours))
    if len(group.cell_types) > len(colours) or not group.has_intervals:
        yield Plot("spread", "Across samples", _describe_quantiles(group), partial(_draw_quantiles, group))


def plot_sums(sums: SampleGroup) -> Plot:
    if len(sums.samples) <= MAX_SAMPLE_PANELS:
        details, draw = _describe_intervals(sums), partial(_draw_by_sample, sums)
    elif sums.has_intervals:
        colours = dict.fromkeys(range(min(len(sums.cell_types), MAX_SUM_PANELS)), COLOURS[0])
        details, draw = _describe_panels(sums, len(colours)), partial(_draw_by_type, sums, colours)
    else:
        details, draw = _describe_quantiles(sums), partial(_draw_quantiles, sums)
    caption = "Similar cell types are hard to tell apart, so their sum is often more certain than any one of them."
    return Plot("sums", "Sums of cell types", f"{caption} A cell type may be in several sums. {details}", draw)


def _describe_panels(group: SampleGroup, panel_count: int) -> str:
    caption = _describe_intervals(group)
    if len(group.samples) > MAX_NAMED_INTERVALS:
        caption = "The line has the samples in order of their fraction, and the band their 95% intervals."
        caption += f" Neighbours are averaged into {MAX_STEPS} steps." * (len(group.samples) > MAX_STEPS)
    others = " The smaller ones are in the table." * (len(group.cell_types) > panel_count)
    return f"{caption} Each panel has its own scale.{others}"


def _describe_intervals(group: SampleGroup) -> str:
    caption = "Lines are 95% intervals." if group.has_intervals else "This method gives no intervals."
    caption += " A hollow dot is not detected: it may be absent." * bool(_find_undetected(group).any())
    return caption + _describe_type_limit(group) * (len(group.samples) <= MAX_SAMPLE_PANELS)


def _describe_quantiles(group: SampleGroup) -> str:
    caption = "The dot is the median of the samples, the bar their middle half, and the line their range."
    return caption + _describe_type_limit(group)


def _describe_type_limit(group: SampleGroup) -> str:
    return f" Only the {MAX_TYPES_PLOTTED} largest are drawn." * (len(group.cell_types) > MAX_TYPES_PLOTTED)


def _list_names(group: SampleGroup) -> tuple[list[str], list[str]]:
    """The samples' names, and their suffixes."""
    return [sample.name for sample in group.samples], [" (!)" * (s.status == DOUBTFUL) for s in group.samples]


def _plot_fractions(group: SampleGroup, colours: dict[int, str]) -> Plot:
    series = [(group.cell_types[index], group.fractions[:, index], colour) for index, colour in colours.items()]
    caption = "The fraction of each cell type in each sample."
    if UNKNOWN_TYPE in group.cell_types:
        caption += " Unknown is the fraction that no cell type of the reference explains."
    caption = CAPTIONS.get(group.method, caption)
    if others := [index for index in range(len(group.cell_types)) if index not in colours]:
        name = f"{len(others)} others" if len(others) > 1 else group.cell_types[others[0]]
        series.insert(len(COLOURS), (name, group.fractions[:, others].sum(axis=1), charts.LIGHT))
    if len(others) > 1:
        measure = "mean fractions" if len(group.samples) > MAX_SAMPLE_PANELS else "fractions"
        caption += f" The {len(COLOURS)} cell types with the largest {measure} have colours, and the others are summed."
    names, suffixes = _list_names(group)
    caption += " (!) marks a doubtful sample." * (len(names) <= marks.MAX_NAMED_BARS and any(suffixes))
    labels, columns, fills = zip(*series, strict=True)
    draw = partial(marks.plot_stacked_bars, names, np.column_stack(columns), labels, fills, suffixes)
    return Plot("composition", "Fractions", caption, draw)


def _find_undetected(group: SampleGroup) -> Bools:
    """Samples × cell types. An untested fraction is included if the method tests others, except for NORMAL_TYPE."""
    return (group.values[3] != 1) & group.has_detection & (np.array(group.cell_types) != NORMAL_TYPE)


def _mark_unestimable(axes: Axes, is_estimable: Bools) -> None:
    transform = axes.get_yaxis_transform()
    for row in np.flatnonzero(~is_estimable).tolist():
        axes.text(0.03, row, NOT_ESTIMABLE, transform=transform, va="center", size=charts.SMALL_FONT_SIZE, color=DARK)


def _draw_intervals(axes: Axes, group: SampleGroup, cells: tuple[int | slice, int | slice], colour: str) -> None:
    """`cells` selects one sample's cell types, or one cell type's samples."""
    is_estimable, is_hollow = group.is_estimable[cells], _find_undetected(group)[cells]
    fraction, low, high = np.where(is_estimable, group.values[:3, *cells], np.nan)
    rows = np.arange(len(fraction))
    _mark_unestimable(axes, is_estimable)
    axes.hlines(rows, low, high, colors=colour, linewidth=1.5)
    for is_selected, fill in ((is_hollow, "white"), (~is_hollow, colour)):
        style: dict[str, Any] = {"color": colour, "markerfacecolor": fill, "clip_on": False, "in_layout": False}
        axes.plot(fraction[is_selected], rows[is_selected], "o", markersize=4, markeredgewidth=0.9, **style)
    axes.set_xlim(np.nanmin([*fraction, 0]), 1.05 * np.nanmax([*high.clip(0, 1), *fraction, 0.01]))
    axes.grid(axis="x")
    axes.tick_params(axis="y", length=0, pad=5)


def _draw_by_sample(group: SampleGroup) -> Figure:
    types, count = group.cell_types[:MAX_TYPES_PLOTTED], len(group.samples)
    figure, grid = create_panels(0.45 + 0.85 * charts.ROW_HEIGHT * len(types), count, count, sharey=True)
    for row, axes in enumerate(grid):
        _draw_intervals(axes, group, (row, slice(len(types))), COLOURS[0])
        set_percent_ticks(axes.xaxis, 2 if count > 2 and charts.is_narrow() else 3 if count > 1 else 5)
    limits = min(axes.get_xlim()[0] for axes in grid), max(axes.get_xlim()[1] for axes in grid)
    for axes in grid:
        axes.set_xlim(limits)
    charts.label_panels(grid, *_list_names(group))
    label_rows(grid[0], types, 28 if count > 2 else charts.MAX_LABEL_LENGTH)
    return figure


def _draw_by_type(group: SampleGroup, colours: dict[int, str]) -> Figure:
    names, suffixes = _list_names(group)
    is_named, column_count = len(names) <= MAX_NAMED_INTERVALS, 3 if len(colours) in (5, 6, 9) else 4
    row_height = 0.45 + 0.125 * len(names) if is_named else 1.3
    figure, grid = create_panels(row_height, len(colours), column_count, sharey=is_named)
    charts.label_panels(grid, [group.cell_types[index] for index in colours])
    for axes, (index, colour) in zip(grid, colours.items(), strict=True):
        if is_named:
            _draw_intervals(axes, group, (slice(None), index), colour)
            set_percent_ticks(axes.xaxis, 2 if charts.is_narrow() else 3)
            continue
        means, edges = marks.average_neighbours(
            group.values[:3, :, index].T[np.argsort(group.fractions[:, index])], MAX_STEPS
        )
        fraction, low, high = means.T
        axes.stairs(high, edges, baseline=low, fill=True, color=colour, alpha=0.45, linewidth=0)
        axes.plot((edges[1:] + edges[:-1]) / 2, fraction, color=charts.TEXT_COLOUR, linewidth=0.8)
        axes.set(xlim=(0, len(names)), xticks=[], ylim=(min(0, fraction[0]), max(1.05 * axes.get_ylim()[1], 0.01)))
        set_percent_ticks(axes.yaxis, 4)
    if is_named:
        label_rows(grid[0], names, 16 if charts.is_narrow() else 28, suffixes)
    else:
        figure.supxlabel(f"{len(names):,} samples, in order of their fraction")
    return figure


def _draw_quantiles(group: SampleGroup) -> Figure:
    types = group.cell_types[:MAX_TYPES_PLOTTED]
    figure, (axes,) = create_panels(0.3 + 0.85 * charts.ROW_HEIGHT * len(types))
    fractions = pd.DataFrame(group.fractions).where(group.is_estimable).iloc[:, : len(types)]
    minimum, q1, median, q3, maximum = fractions.quantile([0, 0.25, 0.5, 0.75, 1]).to_numpy()
    rows = np.arange(len(types))
    _mark_unestimable(axes, ~np.isnan(median))
    axes.hlines(rows, minimum, maximum, colors=COLOURS[0], linewidth=0.8)
    axes.hlines(rows, q1, q3, colors=COLOURS[0], linewidth=5.5)
    axes.plot(median, rows, "o", color=DARK, markerfacecolor="white", markeredgewidth=0.7, clip_on=False)
    axes.set_xlim(left=np.nanmin([0, *minimum]))
    axes.grid(axis="x")
    label_rows(axes, types)
    axes.tick_params(axis="y", pad=5)
    set_percent_ticks(axes.xaxis, 4 if charts.is_narrow() else 8)
    return figure
