"""Concatenate the result tables of several runs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from pathlib import Path
from typing import Any, cast

import pandas as pd
from fastnumbers import try_float

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD, UNKNOWN_TYPE
from methcensus.core.result import Result
from methcensus.formats.results import multiqc
from methcensus.formats.results.external import complete_external_run
from methcensus.formats.results.fractions import SUMS
from methcensus.formats.results.origins import Origin, select_results
from methcensus.formats.results.runs import RESULT_SUFFIXES, Run, read_runs
from methcensus.formats.tables.reader import read_table
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.report.options import GatherOptions
from methcensus.report.samples import NO_STATUS

type Parts = dict[str, list[pd.DataFrame]]  # by suffix, the tables to concatenate
LEADING_COLUMNS = {
    "fractions.tsv": ("sample",),
    "estimates.tsv": ("sample", "method", "cell_type", "fraction", "low", "high"),
    "samples.tsv": ("sample", "method", "status", "reason"),
    SUMS: ("sample", "method", "group", "fraction", "low", "high"),
}
TEXT_COLUMNS = {"sample", "method", "cell_type", "group", "status", "reason"}


@define_job("methcensus gather")
def gather_results(
    workspace: Workspace, options: GatherOptions, runs: Sequence[str], samples: TableInput | None
) -> Result:
    """`runs` are prefixes, and `samples` is a sample sheet."""
    input_paths = [Path(f"{prefix}.{suffix}") for prefix in runs for suffix in LEADING_COLUMNS]
    workspace.declare_outputs([*LEADING_COLUMNS, *(multiqc.SUFFIXES if options.multiqc else ())], input_paths)
    input_runs = _read_input_runs(runs)
    parts, origins, warnings = _read_parts(input_runs, workspace)
    sample_order, purified = _apply_sheet(parts, samples) if samples else ({}, [])
    tables = {suffix: _concatenate_parts(parts[suffix], suffix, sample_order, purified) for suffix in parts}
    # A sample's first row is that of the method in the fractions table.
    statuses = tables["samples.tsv"].drop_duplicates("sample").set_index("sample")
    if options.multiqc:
        fractions = {
            row["sample"]: {name: value for name, value in row.items() if isinstance(value, float) and value == value}
            for row in tables["fractions.tsv"].to_dict("records")
        }
        call_runs = [run for run in input_runs if run.command == "read-call"]
        multiqc.write_sections(workspace.get_path, fractions, statuses.to_dict("index"), call_runs)
    reasons = {name: statuses["reason"][statuses["status"] == name].to_dict() for name in (GOOD, DOUBTFUL, FAILED)}
    qc: dict[str, Any] = {"samples": reasons | {GOOD: len(reasons[GOOD])}}
    qc |= {"purified_left_out": purified, "warnings": warnings}
    if count := int((statuses["status"] == NO_STATUS).sum()):
        qc["samples_without_status"] = count
    if SUMS in tables:
        qc["groups"] = _merge_groups(input_runs)
    outputs = {suffix: make_table_output(cast(Any, table.to_dict("list"))) for suffix, table in tables.items()}
    return Result(outputs, qc | {"origins": [origin.to_record(workspace.prefix or "") for origin in origins]})


def _read_input_runs(prefixes: Sequence[str]) -> list[Run]:
    require_unique((str(Path(prefix).resolve()) for prefix in prefixes), "run", "the list of prefixes")
    runs = read_runs(prefixes)
    usable = {run.prefix for run in runs if run.has_output("fractions.tsv") or run.command == "read-call"}
    if unusable := [prefix for prefix in prefixes if prefix not in usable]:
        raise InputError(f"there is no {unusable[0]}.fractions.tsv. Give the --prefix of a finished run.")
    return [run if run.command else complete_external_run(run, NO_STATUS) for run in runs]


def _read_parts(runs: Sequence[Run], workspace: Workspace) -> tuple[Parts, list[Origin], list[str]]:
    """Also returns warnings. A sample name that occurs in several runs gets its run's name as a suffix."""
    if not (selections := list(select_results(runs))):
        raise InputError("none of the runs has fractions. Give prefixes of regress-deconv or ep-pairs deconv.")
    suffixes = [*RESULT_SUFFIXES, *([SUMS] if any(run.has_output(SUMS) for run, *_ in selections) else [])]
    parts = {s: [_read_frame(run, s, excluded) for run, _, excluded in selections] for s in suffixes}
    name_counts = Counter(sample for frame in parts["fractions.tsv"] for sample in frame["sample"].tolist())
    duplicates, origins = [name for name, count in name_counts.items() if count > 1], []
    names = list(name_counts.elements())
    requested_names = dict(zip(names, workspace.name_samples(names), strict=True))
    for (run, run_origins, _), *frames in zip(selections, *parts.values(), strict=True):
        new_names = requested_names if workspace.sample else {name: f"{name} ({run.name})" for name in duplicates}
        for frame in frames:
            frame["sample"] = [new_names.get(sample, sample) for sample in frame["sample"].tolist()]
        origins += [replace(o, samples={new_names.get(k, k): v for k, v in o.samples.items()}) for o in run_origins]
    _rename_components(parts, [run.name for run, *_ in selections])
    # Samples that were fitted at the same coordinates must be on one assembly, as within a single run.
    for key in dict.fromkeys((origin.reference, origin.probes) for origin in origins if origin.reference):
        require_same_assembly(
            {origin.name: origin.assembly for origin in origins if (origin.reference, origin.probes) == key}
        )
    warning = f"several runs have a sample named {format_names(duplicates)}, so the run's name is added."
    return parts, origins, [warning] if duplicates else []


def _merge_groups(runs: Sequence[Run]) -> dict[str, list[str]]:
    """For each group, the cell types that it has in any of `runs`."""
    groups: dict[str, list[str]] = {}
    for name, members in (item for run in runs for item in (run.get_qc_value("groups") or {}).items()):
        groups[name] = list(dict.fromkeys([*groups.get(name, ()), *members]))
    return groups


def _rename_components(parts: Parts, run_names: Sequence[str]) -> None:
    """Components of different runs are unrelated, so if several runs have any, each gets its run's name as a suffix."""
    new_names = [
        {column: f"{column} ({run_name})" for column in frame.columns if re.fullmatch(r"component_\d+", column)}
        for run_name, frame in zip(run_names, parts["fractions.tsv"], strict=True)
    ]
    if sum(map(bool, new_names)) < 2:
        return
    for index, names in enumerate(new_names):
        parts["fractions.tsv"][index] = parts["fractions.tsv"][index].rename(columns=names)
        estimates = parts["estimates.tsv"][index]
        estimates["cell_type"] = estimates["cell_type"].replace(names)


def _read_frame(run: Run, suffix: str, excluded_samples: set[str]) -> pd.DataFrame:
    """Outside the text columns, a cell that is a number or NA becomes a float."""
    if suffix == SUMS and not run.has_output(SUMS):
        return pd.DataFrame({"sample": []}, dtype=object)
    parse_cells = partial(try_float, on_fail=lambda cell: nan if cell == "NA" else cell, map=list)
    text_columns = {"sample"} if suffix == "fractions.tsv" else TEXT_COLUMNS
    columns = run.read_output(suffix, *LEADING_COLUMNS[suffix]).columns.items()
    frame = pd.DataFrame({name: cells if name in text_columns else parse_cells(cells) for name, cells in columns})
    return frame[~frame["sample"].isin(excluded_samples)]


def _apply_sheet(parts: Parts, source: TableInput) -> tuple[dict[str, int], list[str]]:
    """Append to `parts` the samples that failed without a result.

    Returns each sample's row index in the sheet, and the samples in `parts` that have a cell type.
    """
    table = read_table(source, {"sample": (), "cell_type": (), "failure": ()}, required=("sample",))
    sheet = pd.DataFrame(
        {"cell_type": "", "failure": "", **table.columns, "sample": table.get_nonempty_cells("sample")}
    )
    purified = set(sheet["sample"][sheet["cell_type"] != ""])
    estimated = {sample for frame in parts["fractions.tsv"] for sample in frame["sample"].tolist()}
    failed = sheet[(sheet["failure"] != "") & ~sheet["sample"].isin(estimated | purified)]
    parts["fractions.tsv"].append(failed[["sample"]])
    parts["samples.tsv"].append(failed[["sample"]].assign(status=FAILED, reason=failed["failure"]))
    return {sample: index for index, sample in enumerate(sheet["sample"])}, sorted(purified & estimated)


def _concatenate_parts(
    parts: Sequence[pd.DataFrame], suffix: str, sample_order: Mapping[str, int], excluded_samples: Sequence[str]
) -> pd.DataFrame:
    """Samples that are not in `sample_order` come first. Columns are in the order in which the rows first use them."""
    frame = pd.concat(parts, keys=range(len(parts)))
    frame = frame[~frame["sample"].isin(excluded_samples)]
    frame = frame.sort_values("sample", key=lambda samples: samples.map(sample_order).fillna(-1), kind="stable")
    names = dict.fromkeys(
        [*LEADING_COLUMNS[suffix], *(name for index in frame.index.unique(0) for name in parts[index])]
    )
    return frame.reindex(columns=sorted(names, key=lambda name: name == UNKNOWN_TYPE))
