"""read-call's curves: M-bias and fragment lengths."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from methcensus.core.dtypes import Floats
from methcensus.formats.results.runs import Run
from methcensus.report.charts import COLOURS, add_legend, create_panels, set_percent_ticks
from methcensus.report.components import Plot

MIN_CALLS = 100  # per point of an M-bias curve, so that its standard error is under 5%
MAX_POINTS, MAX_CURVES = 150, 200
MAX_SHORT_READ_LENGTH, MAX_SHORT_FRAGMENT_LENGTH = 600, 1000  # longer ones have panels of their own
type Panels = Mapping[str, Mapping[int, Floats]]  # by title, then by the index of the run: rows of x and y


def plot_curves(runs: Sequence[Run]) -> Iterator[Plot]:
    plotted = runs[:: -(-len(runs) // MAX_CURVES)]
    subject = "A line for " + ("each sample" if len(plotted) == len(runs) else f"{len(plotted):,} of the samples")
    bias_panels: dict[str, dict[int, Floats]] = {}
    length_panels: dict[str, dict[int, Floats]] = {}
    for index, run in enumerate(plotted):
        is_long = len(run.get_qc_value("m_bias", "read1", "total") or ()) > MAX_SHORT_READ_LENGTH
        for mate in (1, 2):
            if (curve := _compute_m_bias(run, f"read{mate}")).shape[1] > 1:
                bias_panels.setdefault("Long reads" if is_long else f"Read {mate}", {})[index] = curve
        if lengths := run.get_qc_value("fragment_lengths"):
            title = "Fragments, from pairs" if lengths["measured_on"] == "pairs" else "Single reads"
            title = "Long molecules" if lengths["median"] > MAX_SHORT_FRAGMENT_LENGTH else title
            counts = np.array([*lengths["counts"], 0])
            middles = (np.arange(len(counts)) + 0.5) * lengths["bin_width"] - 0.5
            length_panels.setdefault(title, {})[index] = np.array([middles, counts / max(counts.max(), 1)])
    names = [run.sample for run in plotted]
    if bias_panels:
        caption = f"{subject}, before any correction. A bend at an end is an artefact of the library's preparation."
        yield Plot("m-bias", "M-bias", caption, partial(_draw_curves, names, bias_panels, _label_m_bias))
    if length_panels:
        caption = f"{subject}, before any filter by length. Cell-free DNA has its peak near 167 bases."
        yield Plot(
            "fragment-lengths", "Fragment lengths", caption, partial(_draw_curves, names, length_panels, _label_lengths)
        )


def _compute_m_bias(run: Run, mate: str) -> Floats:
    """Rows of cycles and levels. Adjacent cycles are binned until a bin has MIN_CALLS."""
    methylated, total = (
        np.array(run.get_qc_value("m_bias", mate, count) or [], float) for count in ("methylated", "total")
    )
    if not total.sum():
        return np.empty((2, 0))
    min_calls = max(MIN_CALLS, total.sum() / MAX_POINTS if len(total) > MAX_POINTS else 0)
    bins = ((total.cumsum() - total) // min_calls).astype(int)
    calls, *sums = (np.bincount(bins, w) for w in (total, total * np.arange(1, len(total) + 1), methylated))
    is_retained = calls >= MIN_CALLS / 2
    return np.array(sums)[:, is_retained] / calls[is_retained]


def _label_m_bias(axes: Axes) -> None:
    axes.set(xlabel="base from the start of the read", ylabel="methylated", ylim=(0, 1))
    set_percent_ticks(axes.yaxis)


def _label_lengths(axes: Axes) -> None:
    axes.set(xlabel="length in bases", ylabel="count, relative to the peak", ylim=(0, 1.05))


def _draw_curves(names: Sequence[str], panels: Panels, label_axes: Callable[[Axes], None]) -> Figure:
    has_legend = len(names) <= len(COLOURS)
    figure, grid = create_panels(2.0, len(panels), 2)
    for axes, (title, curves) in zip(grid, panels.items(), strict=True):
        for index, curve in curves.items():
            axes.plot(*curve, color=COLOURS[index * has_legend], alpha=1 if has_legend else 0.3)
        axes.set(title=title, xlim=(0, None))
        axes.grid(axis="y")
        label_axes(axes)
    if has_legend:
        add_legend(figure, [Line2D([], [], color=colour, linewidth=3) for colour in COLOURS[: len(names)]], names)
    return figure
