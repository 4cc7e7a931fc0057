"""The style of all figures, and their panels, labels and legends. Each figure has a wide and a narrow layout."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from matplotlib import rcParams, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD
from methcensus.report.labels import shorten_names

# Okabe and Ito's palette and one of Tol's colours. More are not distinguishable with every type of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#332288")
LIGHT, GREY, DARK, TEXT_COLOUR = "#DDDDDD", "#9AA5B1", "#4D4D4D", "#1F2933"
DARK_COLOURS = (COLOURS[0], COLOURS[2], COLOURS[5], COLOURS[7], DARK)  # text on these is white
STATUS_STYLES = {GOOD: (COLOURS[0], "o"), DOUBTFUL: (COLOURS[1], "^"), FAILED: ("black", "x")}  # colour and marker
WIDTH, NARROW_WIDTH = 180 / 25.4, 85 / 25.4  # inches: a journal's two columns, and one column or a phone
ROW_HEIGHT = 0.16  # inches
FONT_SIZE, SMALL_FONT_SIZE = 8, 7  # points
MAX_LABEL_LENGTH, MAX_NARROW_LABEL_LENGTH, MAX_PANEL_TITLE_LENGTH = 40, 20, 30
MIN_LABEL_LENGTH, MAX_TYPES_PLOTTED = 10, 60
MAX_MEAN_CHARACTER_WIDTH = 0.68 * FONT_SIZE / 72  # inches; a digit has 0.64 of the font size
LEGEND_ENTRY_PADDING = 2.7 * FONT_SIZE / 72  # inches: the handle and the spaces beside it
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # $ and \ in names are literal
    "text.hinting": "no_hinting",  # so that one layout suits every file format
    "svg.fonttype": "none",  # text is not converted to paths, so it can be edited
    "svg.hashsalt": "methcensus",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "font.size": FONT_SIZE,
    "figure.labelsize": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "grid.color": "#E9EDF1",
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 1,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0,
    "figure.constrained_layout.wspace": 0.04,
    "figure.constrained_layout.hspace": 0.04,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], TEXT_COLOUR),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], SMALL_FONT_SIZE),
}


@contextmanager
def use_report_style(width: float = WIDTH) -> Iterator[None]:
    """Create and save figures inside this context, since ticks are created at render time."""
    with style.context(["default", STYLE | {"figure.figsize": (width, width)}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def is_narrow() -> bool:
    return rcParams["figure.figsize"][0] < WIDTH


def create_figure(height: float) -> Figure:
    return Figure((rcParams["figure.figsize"][0], height), layout="constrained")


def create_panels(
    row_height: float, count: int = 1, max_columns: int = 1, **settings: Any
) -> tuple[Figure, list[Axes]]:
    """The narrow layout has half the columns. `settings` are passed to `Figure.subplots`."""
    column_count = min(count, (1 if max_columns <= 2 else 2) if is_narrow() else max_columns)
    row_count = -(-count // column_count)
    figure = create_figure(row_count * row_height)
    grid = list(figure.subplots(row_count, column_count, squeeze=False, **settings).flat)
    for unused in grid[count:]:
        unused.remove()
    return figure, grid[:count]


def measure_text(text: str, size: float = FONT_SIZE, weight: Literal["normal", "bold"] = "normal") -> float:
    """The width of its longest line, in inches."""
    font = FontProperties(size=size, weight=weight)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72


def make_label(name: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    return make_labels([name], max_length)[0]


def make_labels(names: Sequence[str], max_length: int = MAX_LABEL_LENGTH) -> list[str]:
    """Different names get different labels."""
    max_length = min(max_length, MAX_NARROW_LABEL_LENGTH) if is_narrow() else max_length
    return _shorten_to_width(names, max_length, max_length * MAX_MEAN_CHARACTER_WIDTH)


def _shorten_to_width(names: Sequence[str], max_length: int, max_width: float) -> list[str]:
    """`max_width` is in inches. It limits names of wide characters, such as capitals."""
    while True:
        labels = shorten_names(names, max_length)
        long_labels = [label for label in labels if len(label) * FONT_SIZE / 72 > max_width]
        if max_length <= MIN_LABEL_LENGTH or max(map(measure_text, long_labels), default=0) <= max_width:
            return labels
        max_length -= 2


def label_rows(
    axes: Axes, names: Sequence[str], max_length: int = MAX_LABEL_LENGTH, suffixes: Sequence[str] = ()
) -> None:
    """Row 0 is at the top. `suffixes` are appended to the shortened names."""
    labels = make_labels(names, max_length)
    axes.set_yticks(range(len(names)), list(map(str.__add__, labels, suffixes, strict=True)) if suffixes else labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    for other in axes.get_shared_y_axes().get_siblings(axes):
        if other is not axes and not other.yaxis.get_tick_params().get("labelleft"):
            other.yaxis.set_visible(False)  # laying out its unlabelled ticks would take most of the time


def label_panels(grid: Sequence[Axes], names: Sequence[str], suffixes: Sequence[str] = ()) -> None:
    """A title that is wider than its panel is wrapped when the figure is rendered."""
    labels = shorten_names(names, MAX_LABEL_LENGTH if len(grid) == 1 else MAX_PANEL_TITLE_LENGTH)
    for axes, label, suffix in zip(grid, labels, suffixes or [""] * len(names), strict=True):
        axes.set_title(label + suffix)


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Above the panels, in as few rows as fit. The figure grows by the legend's height."""
    labels = _shorten_to_width(names, MAX_LABEL_LENGTH, figure.get_figwidth() - 2 * LEGEND_ENTRY_PADDING)
    widths = [measure_text(label) + LEGEND_ENTRY_PADDING for label in labels]
    for row_count in range(1, len(labels) + 1):
        column_count = -(-len(labels) // row_count)
        if sum(max(widths[column::column_count]) for column in range(column_count)) <= figure.get_figwidth():
            break
    order = sorted(range(len(labels)), key=lambda index: index % column_count)  # matplotlib fills columns first
    entries = [handles[index] for index in order], [labels[index] for index in order]
    figure.legend(*entries, loc="outside upper center", ncols=column_count)
    figure.set_figheight(figure.get_figheight() + 0.08 + ROW_HEIGHT * row_count)


def set_percent_ticks(axis: Any, max_intervals: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(max_intervals, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
