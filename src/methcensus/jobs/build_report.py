"""Render the results of any runs as one HTML page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from methcensus.core.result import Output, Result
from methcensus.formats.io.qc import read_records
from methcensus.formats.results.runs import find_runs, read_tables_as_run
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job
from methcensus.report.options import ReportOptions
from methcensus.report.page import render_report

COMMAND = "methcensus report"


@define_job(COMMAND)
def build_report(workspace: Workspace, options: ReportOptions, runs: Sequence[str], **tables: TableInput) -> Result:
    """`tables` may have the `fractions`, `samples` and `estimates` of a result that has no prefix."""
    input_runs = find_runs(runs) + ([read_tables_as_run(tables)] if "fractions" in tables else [])
    report = render_report(input_runs, options.title, options.figures)
    contents = {"report.html": report.html.encode(errors="replace"), **report.figures}
    if workspace.prefix is not None:  # the figures' suffixes are not known before they are rendered
        qc_path = Path(f"{workspace.prefix}.qc.json")
        is_shared = qc_path.exists() and [record["command"] for record in read_records(qc_path)] != [COMMAND]
        workspace.declare_outputs(contents, qc_suffix="report.qc.json" if is_shared else "qc.json")
    outputs = {suffix: Output(partial(Path.write_bytes, data=content)) for suffix, content in contents.items()}
    qc = {"samples": report.status_counts, "findings": report.findings, "figures": list(report.figures)}
    return Result(outputs, qc | {"warnings": report.warnings}, report)
