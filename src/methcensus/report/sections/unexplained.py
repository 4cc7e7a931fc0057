"""What was learned from a cohort or from controls: missing cell types, components, tumour purity and excesses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from methcensus.core.estimates import NORMAL_TYPE, UNKNOWN_TYPE
from methcensus.formats.results.runs import Run
from methcensus.report.charts import COLOURS, DARK, create_panels
from methcensus.report.components import (
    MISSING,
    Block,
    DataTable,
    Plot,
    Section,
    format_count,
    format_number,
    format_percent,
)
from methcensus.report.samples import read_estimates

MIN_STABILITY = 0.9  # a component with less is named in the finding
MAX_TYPES_NAMED = 3


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    builders = {
        "cohort": _build_cohort_section,
        "components": _build_components_section,
        "controls": _build_controls_section,
    }
    for key, build_section in builders.items():
        selected = [run for run in runs if run.command == "regress-deconv" and run.get_qc_value(key)]
        for run in selected:
            section = build_section(run)
            yield replace(section, title=f"{section.title} ({run.sample})") if len(selected) > 1 else section


def _build_cohort_section(run: Run) -> Section:
    qc = run.get_qc_value("cohort")
    if count := qc["missing_types"]:
        finding = (
            f"The samples have {format_count(count, 'cell type')} that the reference lacks, reported as "
            f"{UNKNOWN_TYPE}. {run.get_path('learned.reference.tsv').name} is the completed reference."
        )
    elif qc["gap"] is None:
        finding = "No missing cell type was searched for: --unknowns is 0, or too few markers have values."
    else:
        finding = "The samples show no cell type that the reference lacks."
    caption = (
        "The gap is the size of the main pattern in the residuals, as a multiple of their noise. The variation is how "
        "much that pattern differs between samples, relative to its mean: a laboratory's bias is alike in all of them."
    )
    rows = [[str(count), format_number(qc["gap"]), format_number(qc["variation"])]]
    table = DataTable("Evidence of missing types", caption, ["types learned", "gap", "variation"], rows)
    return Section("Missing cell types", finding, [table])


def _build_components_section(run: Run) -> Section:
    count, errors, rows = (run.get_qc_value("components", key) for key in ("count", "held_out_errors", "table"))
    records = [{name.replace("_", " "): _format_cell(value) for name, value in row.items()} for row in rows]
    finding = f"{format_count(count, 'component')} were learned without a reference"
    finding += ", their number chosen by how well they predict left-out levels." if errors else "."
    if unstable := [row["component"] for row in rows if row["stability"] < MIN_STABILITY]:
        finding += f" Restarts disagree about {', '.join(unstable)} (stability under {MIN_STABILITY})."
    else:
        finding += f" The lowest stability is {min(row['stability'] for row in rows):.2f}."
    caption = (
        "Stability is a component's mean correlation with its counterpart when the search is restarted, where 1 is "
        "identical. A component may be a blend of cell types, or a batch effect. "
    )
    if any(record["nearest type"] != MISSING for record in records):
        caption += "The nearest type is the published one that it correlates with best, however weakly."
    else:
        caption += "No published reference was available to compare them with."
    blocks: list[Block] = [DataTable.from_records("Stability and nearest types", caption, records)]
    return Section("Components", finding, blocks + ([_plot_held_out_errors(errors, count)] if errors else []))


def _format_cell(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) and value == value else format_number(value)


def _plot_held_out_errors(errors: Sequence[float], count: int) -> Plot:
    caption = "The error in predicting levels that were left out of the fit. The vertical line is the number chosen."
    return Plot("components", "Number of components", caption, partial(_draw_held_out_errors, errors, count))


def _draw_held_out_errors(errors: Sequence[float], count: int) -> Figure:
    figure, (axes,) = create_panels(1.6)
    axes.plot(np.arange(1, len(errors) + 1), 100 * np.array(errors, float), "o-", color=COLOURS[0])
    axes.axvline(count, color=DARK, linewidth=0.6)
    axes.set(xlabel="components", ylabel="RMSE of levels,\npercentage points", ylim=(0, 110 * max(errors)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _build_controls_section(run: Run) -> Section:
    names = run.get_qc_value("controls", "samples")
    estimates = read_estimates(run, ("sample", "method", "cell_type", "detected"), ("fraction", "detection_limit"))
    methods = estimates["method"][estimates["method"].str.match("controls|purity")]
    is_purity, comparison = methods.iloc[0] == "purity", f"Against {format_count(len(names), 'control')}"
    is_selected = (estimates["method"] == methods.iloc[0]) & (estimates["cell_type"] != NORMAL_TYPE)
    estimates = estimates[is_selected].dropna(subset="fraction")
    detected = estimates[estimates["detected"] == "true"].sort_values("fraction", ascending=False, kind="stable")
    proportion = f"{detected['sample'].nunique():,} of {format_count(estimates['sample'].nunique(), 'sample')}"
    controls = DataTable("Control samples", "", ["sample"], [[name] for name in names]).collapse()
    if is_purity:
        finding = f"{comparison}, tumour is detected in {proportion}"
        finding += f", at a median purity of {detected['fraction'].median():.0%}." if len(detected) else "."
        finding += f" A ploidy of {format_number(run.get_qc_value('parameters', 'ploidy'))} is assumed."
        return Section("Tumour purity", finding, [controls])
    finding = f"{comparison}, a cell type is in excess in {proportion}"
    counts = detected["cell_type"].value_counts().head(MAX_TYPES_NAMED)
    types = ", ".join(f"{name} in {count:,}" for name, count in counts.items())
    rows = [
        [sample, cell_type, format_percent(fraction), format_percent(limit)]
        for sample, _, cell_type, _, fraction, limit in detected.itertuples(index=False)
    ]
    caption = "Each is higher than the variation between the controls explains."
    table = DataTable(
        "Detected above the controls", caption, ["sample", "cell type", "excess", "detection limit"], rows
    )
    return Section("Excess over controls", f"{finding}: {types}." if types else f"{finding}.", [table, controls])
