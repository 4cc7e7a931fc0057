"""One region's levels, and its subpopulations' profiles."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from methcensus.report import charts
from methcensus.report.charts import COLOURS, DARK, TEXT_COLOUR, label_rows, make_label
from methcensus.report.marks import draw_points
from methcensus.subpopulations.sites import split_loci
from methcensus.subpopulations.solution import Solution


def make_region_figure(solution: Solution, region: int) -> Figure:
    """Levels, posteriors and i-DMRs above a row of sites for each profile. It needs the style context of `charts`."""
    sites, runs, profile_count = solution.sites, solution.idmrs.runs, int(solution.n_profiles[region])
    figure = charts.create_figure(2 + 0.2 * profile_count)
    data_axes, profile_axes = figure.subplots(2, sharex=True, height_ratios=(6, profile_count))
    rows = slice(*sites.bounds[region : region + 2])
    counts = sites.counts.take_rows(rows)
    contigs, positions = split_loci(counts.loci)

    levels, is_deep = counts.methylated / counts.total, counts.total >= np.median(counts.total) / 2
    small_points = draw_points(data_axes, positions, levels, DARK, 1.5, zorder=3)
    legend = {"measured level": draw_points(data_axes, positions[is_deep], levels[is_deep], DARK, 3, zorder=3)}
    legend |= {} if is_deep.all() else {"at under half the median depth": small_points}
    if solution.posteriors is not None:
        (legend["probability that the profiles differ"],) = data_axes.plot(
            positions, solution.posteriors[rows], color=COLOURS[0], linewidth=0.9
        )
    idmrs, spans = runs.take(sites.find_regions(runs.starts) == region), []
    for start, stop in zip(idmrs.starts - rows.start, idmrs.stops - rows.start, strict=True):
        for axes in (data_axes, profile_axes):
            spans.append(axes.axvspan(positions[start], positions[stop - 1] + 2, color=COLOURS[1], alpha=0.25, lw=0))
    data_axes.set(ylim=(-0.04, 1.04), ylabel="level or probability", yticks=[0, 0.5, 1])
    charts.label_panels([data_axes], [sites.regions.names[region]])
    charts.add_legend(figure, [*legend.values(), *spans[:1]], [*legend, *["i-DMR"] * bool(spans)])

    profiles = range(profile_count - 1, -1, -1)  # the major profile is the top row
    for row, profile in enumerate(profiles):
        is_methylated, y = (solution.states[rows] >> profile & 1).astype(bool), np.full(len(positions), row)
        draw_points(profile_axes, positions, y, TEXT_COLOUR, 4.2)
        draw_points(profile_axes, positions[~is_methylated], y[~is_methylated], "white", 3.1)
    prevalences = [f" {solution.prevalences[region, profile]:.0%}" for profile in profiles]
    label_rows(profile_axes, ["profile of"] * profile_count, suffixes=prevalences)
    profile_axes.set_xlabel(f"position on {make_label(counts.contigs[contigs[0]])} (filled: methylated)")
    profile_axes.xaxis.set_major_locator(MaxNLocator(2 if charts.is_narrow() else 6, integer=True))
    profile_axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return figure
