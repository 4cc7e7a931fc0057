"""MultiQC's custom content: files that it detects by the suffix _mqc.tsv and plots without a plug-in.

They are not JSON, since MultiQC would then shorten the sample names as if they were file names, and merge samples.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from methcensus.formats.results.runs import Run

type Rows = Mapping[Any, Mapping[Any, Any]]  # by sample, then by column
SUFFIXES = ("fractions_mqc.tsv", "statuses_mqc.tsv", "reads_mqc.tsv")
STATUS_COLOURS = {"pass": [{"s_eq": "good"}], "warn": [{"s_eq": "doubtful"}], "fail": [{"s_eq": "failed"}]}
_PERCENTAGE = {"suffix": "%", "min": 0, "max": 100}
# By the column of the samples table, where it has one: the keys in read-call's QC, and the header in MultiQC.
READ_MEASURES: dict[str, tuple[str, dict[str, object]]] = {
    "library": ("status", {"title": "Library", "cond_formatting_rules": STATUS_COLOURS}),
    "reads": ("reads.used", {"title": "Reads used", "format": "{:,.0f}"}),
    "methylated": ("calls.level", {"title": "CpG methylation", **_PERCENTAGE}),
    "conversion_rate": ("conversion_rate", {"title": "Non-CpG conversion", "format": "{:.2f}", **_PERCENTAGE}),
    "control_conversion": ("control_conversion", {"title": "Control conversion", "format": "{:.2f}", **_PERCENTAGE}),
    "control_protection": ("control_protection", {"title": "Control protection", "format": "{:.2f}", **_PERCENTAGE}),
    "duplicate_rate": ("duplicate_rate", {"title": "Duplicates", **_PERCENTAGE}),
    "on_target_rate": ("on_target_rate", {"title": "On target", **_PERCENTAGE}),
    "fragment_length": ("fragment_lengths.median", {"title": "Fragment length", "suffix": " bp", "format": "{:,.0f}"}),
    "marker_fragments": ("regions.fragments", {"title": "Marker fragments", "format": "{:,.0f}"}),
    "marker_depth": ("regions.median_depth", {"title": "Marker depth"}),
    "sex": ("sex.call", {"title": "Sex"}),
    "corrected": ("corrected", {"title": "Corrected artefacts"}),
}


def write_sections(get_path: Callable[[str], Path], fractions: Rows, samples: Rows, read_runs: Sequence[Run]) -> None:
    """`get_path` maps SUFFIXES to paths. `samples` is the samples table. A section without values is omitted."""

    def write_section(name: str, title: str, data: Rows, **settings: object) -> None:
        if not (columns := list(dict.fromkeys(column for row in data.values() for column in row))):
            return
        parent = {"parent_id": "methcensus", "parent_name": "methcensus"}
        section = {"id": f"methcensus_{name}", "section_name": title, "file_format": "tsv", **parent, **settings}
        rows = [["Sample", *columns], *([sample, *map(row.get, columns)] for sample, row in data.items() if row)]
        lines = [f"# {key}: {json.dumps(value)}" for key, value in section.items()]
        lines += ["\t".join(map(_format_cell, row)) for row in rows]
        get_path(f"{name}_mqc.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")

    plot = {"id": "methcensus_fractions_plot", "title": "methcensus: cell types", "ylab": "Fraction", "tt_decimals": 3}
    settings = {"description": "Each cell type's share of each sample.", "pconfig": plot | {"cpswitch": False}}
    write_section("fractions", "Cell-type fractions", fractions, plot_type="bargraph", **settings)

    statuses = {sample: {name: row[name] for name in ("status", "reason")} for sample, row in samples.items()}
    headers: Rows = {
        "status": {"title": "Status", "cond_formatting_rules": STATUS_COLOURS},
        "reason": {"title": "Reason"},
    }
    table = {"id": "methcensus_statuses_table", "title": "methcensus: statuses"}
    settings = {"description": "How far each sample's fractions can be believed.", "pconfig": table, "headers": headers}
    write_section("statuses", "Statuses", statuses, plot_type="table", **settings)

    statistics = _summarise_reads(samples, read_runs)
    headers = {name: READ_MEASURES[name][1] for name in READ_MEASURES if any(name in r for r in statistics.values())}
    write_section("reads", "Reads", statistics, plot_type="generalstats", headers=headers)


def _summarise_reads(samples: Rows, read_runs: Sequence[Run]) -> Rows:
    """The samples table has some measures of every sequencing sample, and read-call's QC has the others."""
    runs = {run.sample: run for run in read_runs}
    statistics: dict[str, dict[str, object]] = {}
    for sample in dict.fromkeys([*samples, *runs]):
        row = samples.get(sample, {})
        for name, (keys, header) in READ_MEASURES.items():
            candidates = [row.get(name), runs[sample].get_qc_value(*keys.split(".")) if sample in runs else None]
            if values := [value for value in candidates if value == value and value not in (None, "", [])]:
                value = ", ".join(values[0]) if isinstance(values[0], list) else values[0]
                statistics.setdefault(sample, {})[name] = 100 * value if header.get("suffix") == "%" else value
    return statistics


def _format_cell(value: object) -> str:
    """MultiQC takes unquoted text for a number or a comment where it can, and does not escape names or cells."""
    if isinstance(value, str):
        return '"' + escape(" ".join(value.replace("\t", " ").splitlines()), quote=False) + '"'
    return "" if value is None else str(value)
