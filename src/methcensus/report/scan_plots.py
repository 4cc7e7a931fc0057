"""The QQ, volcano and Manhattan plots of `methcensus ewas`, with a panel for each term."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import betaincinv

from methcensus.association.scan_points import compute_genome_offsets, convert_to_scores
from methcensus.report import charts
from methcensus.report.charts import COLOURS, DARK, GREY, LIGHT
from methcensus.report.marks import draw_points
from methcensus.report.rendering import render_figure

MAX_PANELS = 6
SCORE_LABEL = "−log₁₀ p"
RAISED, LOWERED = COLOURS[5], COLOURS[0]
LABEL_CHARACTER_WIDTH = 0.075  # inches, of a chromosome's name with its spacing


@dataclass(frozen=True)
class ScanPlots:
    points: pd.DataFrame  # as P.ewas_points.tsv
    qc: Mapping[str, Any]
    threshold: float
    has_m_values: bool

    def render_svg(self, name: str) -> bytes:
        with charts.use_report_style():
            draw = {"qq": self.draw_qq, "volcano": self.draw_volcano, "manhattan": self.draw_manhattan}[name]
            return render_figure(draw(), "svg")

    def draw_qq(self) -> Figure:
        figure, grid = self._create_panels(2.7, 3)
        is_adjusted, test_count = bool(self.qc["adjusted_for"]), self.qc["probes"] - self.qc["probes_not_tested"]
        ranks = np.unique(np.geomspace(1, test_count, 100).round())
        band = (convert_to_scores(betaincinv(ranks, test_count + 1 - ranks, level)) for level in (0.025, 0.975))
        diagonal, low, high = convert_to_scores((ranks - 0.5) / test_count), *band
        for axes, term, points in self._pair_with_terms(grid):
            axes.fill_between(diagonal, low, high, color=LIGHT, linewidth=0)
            axes.plot(diagonal[[0, -1]], diagonal[[0, -1]], color=DARK, linewidth=0.6)
            expected, scan = _get_scores(points, "expected_p"), self.qc["scans"][term]
            inflation = f"λ = {scan['inflation']:.2f}"
            if is_adjusted:
                draw_points(axes, expected, _get_scores(points, "unadjusted_p"), COLOURS[1])
                inflation = f"adjusted {inflation}\nunadjusted λ = {scan['unadjusted_inflation']:.2f}"
            draw_points(axes, expected, _get_scores(points), COLOURS[0])
            axes.text(0.03, 0.98, inflation, transform=axes.transAxes, va="top")
            axes.set(xlabel=f"Expected {SCORE_LABEL}", ylabel=f"Observed {SCORE_LABEL}")
            axes.set_ylim(0, axes.get_ylim()[1] * 1.2)
        entries = {"adjusted for composition": COLOURS[0], "unadjusted": COLOURS[1]} if is_adjusted else {}
        handles = [*map(_make_handle, entries.values()), Patch(color=LIGHT)]
        charts.add_legend(figure, handles, [*entries, "95% range by chance"])
        return figure

    def draw_volcano(self) -> Figure:
        figure, grid = self._create_panels(2.7, 3)
        unit = "M-value" if self.has_m_values else "level"
        for axes, _, points in self._pair_with_terms(grid):
            self._draw_tests(axes, points, points["effect"], [(GREY, points)])
            axes.set_xlabel(f"Difference in {unit}" if self.qc["groups"] else f"Change in {unit} per unit")
            axes.set_xlim(-(limit := 1.05 * points["effect"].abs().max() or 1), limit)
            axes.locator_params(axis="x", nbins=4)
        self._add_hit_legend(figure)
        return figure

    def draw_manhattan(self) -> Figure:
        figure, grid = self._create_panels(2.2, 1)
        has_positions = self.qc["probes_without_position"] < self.qc["probes"]
        offsets = compute_genome_offsets(self.points["chrom"], self.points["start"])
        length = float((self.points["chrom"].map(offsets) + self.points["start"]).max()) + 1
        for axes, _, points in self._pair_with_terms(grid):
            is_odd = points["chrom"].isin(offsets.index[1::2])
            layers = [(GREY, points[~is_odd]), ("#C9D0D8", points[is_odd])]
            self._draw_tests(axes, points, points["chrom"].map(offsets) + points["start"], layers)
            axes.set_xlim(-0.01 * length, 1.01 * length)
            axes.set_xlabel("Chromosome" if has_positions else "Row of the matrix (give --probes for positions)")
            if has_positions:
                _label_contigs(axes, offsets, length, figure.get_figwidth())
            else:
                axes.locator_params(axis="x", nbins=4)
                axes.xaxis.set_major_formatter("{x:,.0f}")
        self._add_hit_legend(figure)
        return figure

    def _list_terms(self) -> list[str]:
        return self.points["term"].unique().tolist()[:MAX_PANELS]

    def _create_panels(self, height: float, max_columns: int) -> tuple[Figure, list[Axes]]:
        terms, groups = self._list_terms(), list(self.qc["groups"])
        figure, grid = charts.create_panels(height, len(terms), 1 if charts.is_narrow() else max_columns)
        if len(terms) == 1 and max_columns > 1:
            figure.set_figwidth(min(figure.get_figwidth(), 1.4 * charts.NARROW_WIDTH))
        prefix = terms[0].removesuffix(groups[1]) if groups and terms[0] not in groups else ""  # as in disease=1
        suffix = f" against {charts.make_labels([prefix + groups[0], *terms], 30)[0]}" if groups else ""
        charts.label_panels(grid, terms, [suffix] * len(terms))
        return figure, grid

    def _pair_with_terms(self, grid: list[Axes]) -> Iterator[tuple[Axes, str, pd.DataFrame]]:
        for axes, term in zip(grid, self._list_terms(), strict=True):
            yield axes, term, self.points[self.points["term"] == term]

    def _draw_tests(
        self, axes: Axes, points: pd.DataFrame, x: pd.Series[float], layers: list[tuple[str, pd.DataFrame]]
    ) -> None:
        """`layers` are subsets of `points` and their colours. The hits are drawn over them."""
        hits = points[points["q_value"] < self.threshold]
        for colour, rows in (*layers, (RAISED, hits[hits["effect"] > 0]), (LOWERED, hits[hits["effect"] < 0])):
            draw_points(axes, x[rows.index], _get_scores(rows), colour, 3.5 if colour in (RAISED, LOWERED) else 2.5)
        axes.set(ylabel=SCORE_LABEL, ylim=(0, 1.05 * max(_get_scores(points).max(), 1)))

    def _add_hit_legend(self, figure: Figure) -> None:
        names = [f"higher, q < {self.threshold:g}", f"lower, q < {self.threshold:g}", "not significant"]
        charts.add_legend(figure, list(map(_make_handle, (RAISED, LOWERED, GREY))), names)


def _get_scores(points: pd.DataFrame, column: str = "p_value") -> Any:
    return convert_to_scores(points[column].to_numpy())


def _make_handle(colour: str) -> Line2D:
    return Line2D([], [], color=colour, linestyle="", marker="o")


def _label_contigs(axes: Axes, offsets: pd.Series[float], length: float, figure_width: float) -> None:
    """A name is skipped if it would touch the one before."""
    centres = (offsets + offsets.shift(-1, fill_value=length)) / 2
    ticks, previous_end = {}, -np.inf
    for name, centre in centres.items():
        label = charts.make_label(str(name).removeprefix("chr"), 12)
        half_width = (len(label) + 0.4) * LABEL_CHARACTER_WIDTH / 2 * length / (0.85 * figure_width)
        if centre - half_width > previous_end:
            ticks[centre], previous_end = label, centre + half_width
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.tick_params(axis="x", length=0)
