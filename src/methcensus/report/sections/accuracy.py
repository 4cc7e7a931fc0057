"""Scores against known fractions, and a benchmark's ranking."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from methcensus.core.dtypes import Floats
from methcensus.core.mixtures import SMALL_FRACTION
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.reader import Table
from methcensus.report.charts import COLOURS, ROW_HEIGHT, SMALL_FONT_SIZE, create_panels, label_rows
from methcensus.report.components import Column, DataTable, Plot, Section, format_count, format_points
from methcensus.report.method_names import define_names, find_method_name

MAX_RUNS_PLOTTED, MAX_SCENARIOS_PLOTTED, MAX_BARS = 6, 4, 20
SETTINGS = {"markers": "{} markers a type", "depth": "depth {}"}
COLUMNS = {
    "scenario": Column(
        "scenario",
        "Complete has the same cell types in the reference and the mixtures. Otherwise one is left out of the "
        "reference, or added to it.",
    ),
    "markers": Column("markers", "The number for each cell type."),
    "rmse": Column("RMSE", "", format_points),
    "bias": Column(
        "bias", "The estimate minus the truth, on average. Over all cell types, its mean size.", format_points
    ),
    "r2": Column("R²", "Spearman's correlation with the truth, squared but with its sign. 1 is best."),
    "jsd": Column("divergence", "The Jensen–Shannon divergence of the estimates from the truth, in bits. 0 is best."),
    "small_rmse": Column("RMSE of small fractions", f"Where the truth is under {SMALL_FRACTION:.0%}.", format_points),
    "accuracy": Column(
        "mean rank",
        "By RMSE, R² and divergence, among all cell types and methods compared. Higher is better, and it means nothing "
        "outside this table. The file calls it accuracy.",
    ),
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    for command, name, build in (("score", "Accuracy", _present_scores), ("benchmark", "Benchmark", _present_ranking)):
        matches = [run for run in runs if run.command == command]
        for index, run in enumerate(matches):
            yield build(run, name if len(matches) == 1 else f"{name} ({run.name})", index < MAX_RUNS_PLOTTED)


def _tabulate_scores(title: str, table: Table) -> DataTable:
    columns = {
        name: Column(name, define_names(table.columns.get(name, ())), str) for name in ("method", "normalisation")
    }
    return DataTable.from_output(title, "RMSE and bias are in percentage points.", table, columns=COLUMNS | columns)


def _format_rmse(error: float) -> str:
    return f"{format_points(error)} percentage points"


def _present_ranking(run: Run, title: str, has_plots: bool) -> Section:
    table = run.read_output("ranking.tsv", "scenario", "rmse", "method", "normalisation", *SETTINGS)
    varied = [name for name in SETTINGS if len(set(table.get_cells(name))) > 1]
    errors, scenarios = table.parse_floats("rmse"), np.array(table.get_cells("scenario"))
    methods = zip(table.get_cells("method"), table.get_cells("normalisation"), strict=True)
    labels = [method if normalisation == "none" else f"{method}+{normalisation}" for method, normalisation in methods]

    def name_setting(method: str, row: int) -> str:
        return ", ".join([method, *(SETTINGS[name].format(table.get_cells(name)[row]) for name in varied)])

    findings, plots = [], []
    for scenario in list(dict.fromkeys(scenarios.tolist()))[:MAX_SCENARIOS_PLOTTED]:
        rows = np.flatnonzero(scenarios == scenario).tolist()
        best = name_setting(find_method_name(labels[rows[0]]).description, rows[0])
        error = _format_rmse(errors[rows[0]])
        findings.append(f"First of {format_count(len(rows), 'setting')} is {best}, with an RMSE of {error}.")
        names = [name_setting(labels[row], row) for row in rows]
        plots += [_plot_errors("ranking", f"Scenario: {scenario}", names, errors[rows])] if has_plots else []
    return Section(title, "".join(findings[:1]), [*plots, _tabulate_scores("Ranking", table)])


def _present_scores(run: Run, title: str, has_plots: bool) -> Section:
    table = run.read_output("scores.tsv", "method", "cell_type", "rmse")
    errors, is_overall = table.parse_floats("rmse"), np.array(table.get_cells("cell_type")) == "all"
    ranked = [row for row in np.argsort(errors, kind="stable") if is_overall[row] and np.isfinite(errors[row])]
    if not ranked:
        return Section(title, "No sample could be compared with the truth.")
    finding = f"Against the known fractions, the RMSE is {_format_rmse(errors[ranked[0]])}"
    if len(ranked) > 1:
        best = find_method_name(table.get_cells("method")[ranked[0]]).description
        finding += f" for {best}, the best of {len(ranked)} methods"
        column, rows = "method", ranked
    else:
        column, rows = "cell_type", [row for row in np.argsort(-errors, kind="stable") if not is_overall[row]]
    names = [table.get_cells(column)[row] for row in rows]
    plots = [_plot_errors("accuracy", "Error", names, errors[rows])] if has_plots else []
    return Section(title, f"{finding}.", [*plots, _tabulate_scores("Scores", table)])


def _plot_errors(name: str, title: str, names: Sequence[str], errors: Floats) -> Plot:
    caption = "The root mean square error of the fractions. Shorter is better."
    caption += f" The first {MAX_BARS} of {len(names):,} are drawn." if len(names) > MAX_BARS else ""
    return Plot(name, title, caption, partial(_draw_errors, names[:MAX_BARS], errors[:MAX_BARS]))


def _draw_errors(names: Sequence[str], errors: Floats) -> Figure:
    figure, (axes,) = create_panels(0.5 + ROW_HEIGHT * len(names))
    bars = axes.barh(range(len(names)), 100 * np.nan_to_num(errors, posinf=0), height=0.7, color=COLOURS[0])
    labels = [format_points(error) if error == error else "failed" for error in errors]
    axes.bar_label(bars, labels, padding=3, size=SMALL_FONT_SIZE)
    axes.margins(x=0.2)
    axes.set(xlabel="RMSE, percentage points", xlim=(0, None))
    axes.locator_params(axis="x", nbins=4)
    label_rows(axes, names or [""], 60)
    return figure
