"""The QC of arrays that were read from IDAT files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD
from methcensus.formats.results.runs import Run
from methcensus.preprocessing.identity import MAX_SAME_PERSON_DISTANCE
from methcensus.preprocessing.qc import MAX_CONTAMINATION, MAX_FEMALE_SEX_SCORE, MAX_GCT
from methcensus.report.charts import STATUS_STYLES, add_legend, create_panels, set_percent_ticks
from methcensus.report.components import MISSING, DataTable, Plot, Section, format_count, format_number, format_percent

type Row = dict[str, Any]
MEASURES = {  # each with its title and its threshold
    "detection_rate": ("Detection rate", None),
    "gct": ("Conversion (GCT)", MAX_GCT),
    "sex_score": ("Y signal minus X signal", MAX_FEMALE_SEX_SCORE),
    "contamination": ("Contamination", MAX_CONTAMINATION),
}
DEFINITIONS = {
    "detected": "The proportion of CpG probes whose signal is above the background.",
    "conversion controls": "The signal of converted control probes over that of unconverted ones. It should be well "
    "above 1.",
    "GCT": "A second measure of bisulfite conversion, from probes that end at a cytosine. It should be near 1.",
    "sex": "Predicted from the signals of the X and Y chromosomes.",
    "contamination": "The mean log₂ odds that a genotyping probe fits no genotype. Mixed DNA raises it.",
    "same person as": "The sample with the closest matching genotype.",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    """An array that several runs read is shown once, with the worst status that any gave it."""
    rows_by_array: dict[tuple[str, str], Row] = {}
    all_rows = [row for run in runs for row in run.get_qc_value("idat", "samples") or ()]
    for row in sorted(all_rows, key=lambda row: [FAILED, DOUBTFUL, GOOD].index(row["status"])):
        rows_by_array.setdefault((row["sample"], row["array_id"]), row)
    if not (rows := list(rows_by_array.values())):
        return
    status_counts = Counter(row["status"] for row in rows)
    counts = ", ".join(f"{status_counts[status]:,} {status}" for status in STATUS_STYLES if status_counts[status])
    finding = f"{format_count(len(rows), 'array')} read from IDAT files: {counts}."
    table = DataTable.from_records("Quality of each array", "", list(map(_summarise_array, rows)), DEFINITIONS)
    flagged = [[row["sample"], row["status"], row["reason"]] for row in rows if row["reason"]]
    problems = DataTable("Arrays to look at", "", ["sample", "status", "why"], flagged)
    yield Section("Arrays", finding, [problems, *_plot_measures(rows), table])


def _summarise_array(row: Row) -> dict[str, str]:
    has_match = row["snp_distance"] is not None and row["snp_distance"] <= MAX_SAME_PERSON_DISTANCE
    return {
        "sample": row["sample"],
        "status": row["status"],
        "array": row["array"] or MISSING,
        "detected": format_percent(row["detection_rate"]),
        "conversion controls": format_number(row["conversion_ratio"]),
        "GCT": format_number(row["gct"]),
        "sex": row["sex"] or MISSING,
        "contamination": format_number(row["contamination"]),
        "same person as": row["closest_sample"] if has_match else MISSING,
    }


def _plot_measures(rows: Sequence[Row]) -> Iterator[Plot]:
    if names := [name for name in MEASURES if any(row[name] is not None for row in rows)]:
        caption = (
            "A point for each array. Above a dashed line, conversion is incomplete, the sex is male, or DNA is mixed."
        )
        yield Plot("arrays", "Array quality", caption, partial(_draw_measures, rows, names))


def _draw_measures(rows: Sequence[Row], names: Sequence[str]) -> Figure:
    figure, grid = create_panels(1.5, len(names), 2)
    for axes, name in zip(grid, names, strict=True):
        title, threshold = MEASURES[name]
        ranked = sorted((row for row in rows if row[name] is not None), key=lambda row: row[name])
        for status, (colour, marker) in STATUS_STYLES.items():
            if points := [(rank, row[name]) for rank, row in enumerate(ranked, 1) if row["status"] == status]:
                ranks, values = zip(*points, strict=True)
                axes.plot(ranks, values, marker, color=colour)
        if threshold is None:
            set_percent_ticks(axes.yaxis)
        else:
            axes.axhline(threshold, color="grey", linestyle="--", linewidth=1)
        axes.set_title(title)
        axes.set(xlabel="arrays, in ascending order", xticks=[])
        axes.grid(axis="y")
    styles = {status: style for status, style in STATUS_STYLES.items() if any(row["status"] == status for row in rows)}
    add_legend(figure, [Line2D([], [], ls="", color=c, marker=marker) for c, marker in styles.values()], list(styles))
    return figure
