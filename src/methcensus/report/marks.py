"""Points, heat maps and stacked bars as vector paths that stay small with any amount of data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from numpy.typing import ArrayLike

from methcensus.core.dtypes import Floats
from methcensus.report import charts

MAX_NAMED_BARS, MAX_ANNOTATED_BARS = 50, 16  # with a tick label, and with percentages inside
MAX_BARS = 300  # narrower bars would be under a few pixels wide
COLOUR_COUNT = 20  # of a heat map; matplotlib rasterises a colour bar with 50 or more
POINT_GRID = 0.4  # in diameters: points that share a cell of this grid are drawn once
POINT_LENGTH = 0.03  # in typographic points: some programs do not draw a segment of length 0


class _Points(Line2D):
    """One path of minute segments with round caps, which is a quarter of the size of as many markers."""

    def draw(self, renderer: RendererBase) -> None:
        points = self.get_transform().transform(self.get_xydata())
        points = points[np.isfinite(points).all(axis=1)]
        pixels_per_point = float(np.asarray(renderer.points_to_pixels(1.0)))
        cells = np.floor(points / (POINT_GRID * self.get_markersize() * pixels_per_point))
        points = points[np.unique(cells @ [1 << 24, 1], return_index=True)[1]]
        if not len(points):
            return
        ends = points[:, None] + [[0, 0], [POINT_LENGTH * pixels_per_point, 0]]
        path = Path(ends.reshape(-1, 2), np.tile([Path.MOVETO, Path.LINETO], len(points)))
        path.should_simplify = False
        context = renderer.new_gc()
        context.set_foreground(self.get_color())
        context.set_linewidth(self.get_markersize())
        context.set_capstyle("round")
        context.set_snap(False)
        renderer.draw_path(context, path, IdentityTransform())
        context.restore()


def draw_points(axes: Axes, x: ArrayLike, y: ArrayLike, colour: str, diameter: float = 2.5, **settings: Any) -> Line2D:
    """The axes' limits must include the points, which are not clipped. `settings` are passed to `Line2D`."""
    points = _Points(x, y, color=colour, linestyle="", marker="o", markersize=diameter, **settings)
    points.set_in_layout(False)
    axes.add_line(points)
    axes.autoscale_view()
    return points


def draw_heatmap(axes: Axes, values: Floats, colour_map: str, low: float, high: float) -> ScalarMappable:
    """Cell (row, column) is centred on those coordinates, and is empty for NaN. The result is for a colour bar."""
    colours = colormaps[colour_map].resampled(COLOUR_COUNT)
    scaled = ((values - low) / (high - low) * COLOUR_COUNT).clip(0, COLOUR_COUNT - 1)
    indices = np.nan_to_num(scaled, nan=-1).astype(int)
    used, paths = np.unique(indices[indices >= 0]), []
    for index in used:  # one path for each colour, in which adjacent cells of a row are merged
        rows, edges = np.nonzero(np.diff(indices == index, prepend=False, append=False))
        top, left, right = rows[::2] - 0.5, edges[::2] - 0.5, edges[1::2] - 0.5
        corners = np.array([[left, right, right, left], [top, top, top + 1, top + 1]]).T
        paths.append(Path.make_compound_path_from_polys(corners))
    # The edges hide the seams that antialiasing leaves between cells.
    axes.add_collection(PathCollection(paths, facecolors=colours(used), edgecolors="face", linewidths=0.25))
    axes.set(xlim=(-0.5, values.shape[1] - 0.5), ylim=(len(values) - 0.5, -0.5), frame_on=False)
    return ScalarMappable(Normalize(low, high), colours)


def average_neighbours(rows: Floats, max_count: int) -> tuple[Floats, Floats]:
    """The means of at most `max_count` bins of consecutive `rows`, and the bins' edges."""
    bins = np.array_split(rows, min(len(rows), max_count))
    return np.array([each.mean(axis=0) for each in bins]), np.cumsum([0, *map(len, bins)])


def plot_stacked_bars(
    names: Sequence[str], values: Floats, series: Sequence[str], colours: Sequence[str], suffixes: Sequence[str] = ()
) -> Figure:
    """`values` is `names` × `series`. Bars are horizontal and named up to MAX_NAMED_BARS, else vertical and sorted."""
    values = np.nan_to_num(values).clip(0, 1e6)
    if len(names) <= MAX_NAMED_BARS:
        figure, (axes,) = charts.create_panels(0.3 + (0.2 if len(names) <= MAX_ANNOTATED_BARS else 0.13) * len(names))
        charts.label_rows(axes, names, suffixes=suffixes)
        _draw_named_bars(axes, values, colours)
    else:
        figure, (axes,) = charts.create_panels(2.5)
        _draw_sorted_bars(axes, values, colours)
    charts.add_legend(figure, [Patch(color=colour) for colour in colours], series)
    return figure


def _draw_named_bars(axes: Axes, values: Floats, colours: Sequence[str]) -> None:
    ends, corner_y = values.cumsum(axis=1), np.arange(len(values))[:, None] + [-0.4, -0.4, 0.4, 0.4]
    for low, high, colour in zip((ends - values).T, ends.T, colours, strict=True):
        corners = np.stack([np.column_stack([low, high, high, low]), corner_y], axis=-1)[high > low]
        axes.add_collection(PolyCollection(list(corners), facecolors=colour, edgecolors="white", linewidths=0.4))
    axes.set_xlim(0, limit := max(1.0, float(ends.max())))
    axes.spines["left"].set_visible(False)
    charts.set_percent_ticks(axes.xaxis, 3 if charts.is_narrow() else 6)
    min_annotated = limit * (0.17 if charts.is_narrow() else 0.06)
    for row, column in np.argwhere(values >= min_annotated) if len(values) <= MAX_ANNOTATED_BARS else ():
        colour = "white" if colours[column] in charts.DARK_COLOURS else charts.TEXT_COLOUR
        centre, text = ends[row, column] - values[row, column] / 2, f"{values[row, column]:.0%}"
        size = charts.SMALL_FONT_SIZE
        axes.text(centre, row, text, ha="center", va="center_baseline", color=colour, size=size, in_layout=False)


def _draw_sorted_bars(axes: Axes, values: Floats, colours: Sequence[str]) -> None:
    largest = values.argmax(axis=1)
    direction = np.where(largest == largest.max(), 1, -1) if np.ptp(largest) else -1  # the last group rises to the edge
    means, edges = average_neighbours(values[np.lexsort((direction * values.max(axis=1), largest))], MAX_BARS)
    ends = means.cumsum(axis=1)
    for high, colour in zip(ends.T[::-1], colours[::-1], strict=True):  # each covers the last, which leaves no seams
        axes.stairs(high, edges, fill=True, color=colour, linewidth=0)
    note = f"; neighbours are averaged into {MAX_BARS} bars" if len(values) > MAX_BARS else ""
    axes.set(xlim=(0, len(values)), ylim=(0, max(1.0, float(ends.max()))), xticks=[])
    axes.set_xlabel(f"{len(values):,} samples, sorted by their largest part{note}")
    charts.set_percent_ticks(axes.yaxis, 6)
