"""One self-contained HTML page, from any runs."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from methcensus import __version__
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.formats.results.runs import Run
from methcensus.report.answer import list_answer_paragraphs, select_lead_plot
from methcensus.report.charts import NARROW_WIDTH, WIDTH, use_report_style
from methcensus.report.components import DataTable, Plot, Section, format_count
from methcensus.report.glossary import list_new_terms
from methcensus.report.rendering import render_figure
from methcensus.report.samples import STATUS_DEFINITIONS, SampleResult, count_statuses, group_samples, read_samples
from methcensus.report.sections import (
    accuracy,
    celldmc,
    comparison,
    composition,
    ewas,
    fit,
    idats,
    pairs,
    reads,
    reference,
    reference_choice,
    subpopulations,
    unexplained,
)
from methcensus.report.sections.methods import describe_methods

PAGE_ROWS = 20
MAX_BYTES = 9_000_000  # of figures and tables, so that the page is under 10 MB
MAX_FIGURE_BYTES = 4_000_000  # further figures get no narrow layout
_SAMPLE_WARNING = re.compile(rf"sample .* \(({DOUBTFUL}|{FAILED})\): |the samples table lists ", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Report:
    html: str
    figures: dict[str, bytes]
    """File contents by suffix, such as `composition.svg`, in the requested formats."""
    findings: list[str]
    """The summary sentence of each section."""
    status_counts: dict[str, int]
    """The number of samples with each status."""
    warnings: list[str]
    """One for each run that was excluded because it is out of date."""

    def __repr__(self) -> str:
        return "\n".join(["Report", *self.findings])

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's do not mix."""
        frame_style = "width: 100%; height: 720px; border: 0"
        sandbox = "allow-scripts allow-downloads"
        return (
            f'<iframe title="Report" sandbox="{sandbox}" style="{frame_style}" srcdoc="{escape(self.html)}"></iframe>'
        )


class Image(NamedTuple):
    """A figure as base64-encoded SVG."""

    name: str
    relative_width: float  # of the wide layout, which may not fill both columns
    wide: str
    narrow: str = ""


def render_report(runs: Sequence[Run], title: str, figure_formats: Sequence[str] = ()) -> Report:
    runs, warnings = _select_current_runs(runs)
    samples = read_samples(runs)
    status_counts, sample_count = count_statuses(samples), len({sample.specimen for sample in samples})
    counts = {"sample": sample_count, "result": len(samples) if len(samples) > sample_count else 0, "run": len(runs)}
    sections = [*composition.build_sections(group_samples(samples), runs), *unexplained.build_sections(runs)]
    sections += fit.build_sections(runs, samples)
    for module in (subpopulations, pairs, accuracy, reference_choice, reference, idats, reads):
        sections += module.build_sections(runs)
    tests = [section for module in (comparison, ewas, celldmc) for section in module.build_sections(runs)]
    lead_plot, sections = select_lead_plot([*sections, *tests], bool(samples)), [*tests, *sections]
    if not sections and not samples:
        message = f"there are no results to show in {format_names(run.prefix for run in runs)}. Add a tool's prefix."
        raise InputError(" ".join(warnings) or message)
    images, figures = _render_plots(sections, figure_formats)
    problem_tables, runs_table = list(_tabulate_problems(runs, samples, warnings)), _tabulate_runs(runs)
    tables = [*problem_tables, runs_table, *(b for s in sections for b in s.blocks if isinstance(b, DataTable))]
    max_table_bytes = _compute_size_limit(tables, MAX_BYTES - _count_bytes(images.values()))
    loader = PackageLoader("methcensus.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    methods, citations = describe_methods(runs)
    answer = list(list_answer_paragraphs(sections))
    opening = Section("", " ".join(answer), [lead_plot] if lead_plot else [])
    opening_terms, *terms = list_new_terms([opening, *sections])
    html = environment.get_template("page.html").render(
        title=title,
        version=__version__,
        subtitle=" · ".join(format_count(count, noun) for noun, count in counts.items() if count),
        status_counts=status_counts,
        status_definitions=STATUS_DEFINITIONS,
        problem_tables=problem_tables,
        answer=answer,
        lead_plot=lead_plot,
        sections=sections,
        opening_terms=opening_terms,
        terms=terms,
        get_image=lambda plot: images[id(plot)],
        truncate_table=partial(_truncate_table, max_table_bytes),
        methods=methods,
        citations=citations,
        runs_table=runs_table,
        page_rows=PAGE_ROWS,
    )
    return Report(html, figures, [f"{s.title}: {s.finding}" for s in sections], status_counts, warnings)


def _select_current_runs(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Also returns a warning for each run that is excluded because a file that it summarised has changed."""
    current, warnings = [], []
    for run in (run for run in runs if run.command != "report"):
        if path := run.find_changed_source():
            warnings.append(f"{run.command} at {run.prefix} is left out, since {path} has changed. Run it again.")
        else:
            current.append(run)
    return current, warnings


def _render_plots(sections: Sequence[Section], formats: Sequence[str]) -> tuple[dict[int, Image], dict[str, bytes]]:
    """The page's images by the `id` of their plots, and the files in `formats` by suffix."""
    plots, images, files = _name_plots(sections), dict[int, Image](), dict[str, bytes]()
    with use_report_style():
        for name, plot in plots.items():
            figure = plot.draw()
            contents = {each: render_figure(figure, each) for each in dict.fromkeys(["svg", *formats])}
            images[id(plot)] = Image(
                name, round(figure.get_figwidth() / WIDTH, 3), base64.b64encode(contents["svg"]).decode()
            )
            files |= {f"{name}.{each}": contents[each] for each in formats}
    with use_report_style(NARROW_WIDTH):
        for plot in plots.values():
            if _count_bytes(images.values()) < MAX_FIGURE_BYTES:
                narrow = base64.b64encode(render_figure(plot.draw(), "svg")).decode()
                images[id(plot)] = images[id(plot)]._replace(narrow=narrow)
    return images, files


def _count_bytes(images: Iterable[Image]) -> int:
    return sum(len(image.wide) + len(image.narrow) for image in images)


def _name_plots(sections: Sequence[Section]) -> dict[str, Plot]:
    """A repeated name gets the suffix -2, -3 and so on."""
    plots, counts = {}, Counter[str]()
    for plot in (block for section in sections for block in section.blocks if isinstance(block, Plot)):
        counts[plot.name] += 1
        plots[plot.name if counts[plot.name] == 1 else f"{plot.name}-{counts[plot.name]}"] = plot
    return plots


def _tabulate_problems(
    runs: Sequence[Run], samples: Sequence[SampleResult], warnings: Sequence[str]
) -> Iterator[DataTable]:
    rows = [[s.name, status, s.reason] for status in (FAILED, DOUBTFUL) for s in samples if s.status == status]
    yield DataTable("Samples to look at", "", ["sample", "status", "why"], rows)
    run_names = {warning: ["report"] for warning in warnings}
    for run in runs:
        for warning in map(str, run.get_qc_value("warnings") or ()):
            if not _SAMPLE_WARNING.match(warning):
                run_names.setdefault(warning, []).append(run.sample)
    yield DataTable(
        "Warnings",
        "",
        ["run", "warning"],
        [[format_names(dict.fromkeys(names), 2), w] for w, names in run_names.items()],
    )


def _tabulate_runs(runs: Sequence[Run]) -> DataTable:
    def format_value(value: object) -> str:
        if not isinstance(value, list):
            return str(value)
        return format_names("=".join(map(str, item)) if isinstance(item, list) else item for item in value)

    def format_parameters(run: Run) -> Iterator[str]:
        for name, value in (run.get_qc_value("parameters") or {}).items():
            if value is not None and value is not False and value != []:
                yield f"{name}: {format_value(value)}"

    rows = [[run.sample, str(run.get_qc_value("command") or ""), "; ".join(format_parameters(run))] for run in runs]
    caption = "Defaults are included, even of options that had no effect on a run. A command's --help explains them."
    return DataTable("Runs and their settings", caption, ["run", "command", "settings"], rows).collapse()


def _estimate_bytes(table: DataTable) -> int:
    """In JSON, each of <>&' is escaped to six bytes, and a cell has up to four bytes of delimiters."""
    text = "".join(map("".join, table.rows))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&'")) + 4 * len(table.column_names) * len(table.rows)


def _compute_size_limit(tables: Sequence[DataTable], available_bytes: int) -> float:
    """The largest limit on each table's size with which all `tables` fit in `available_bytes`."""
    for index, size in enumerate(sorted(map(_estimate_bytes, tables))):
        if size > (limit := available_bytes / (len(tables) - index)):
            return limit
        available_bytes -= size
    return MAX_BYTES


def _truncate_table(max_bytes: float, table: DataTable) -> DataTable:
    rows = table.rows[: max(1, int(len(table.rows) * max_bytes / _estimate_bytes(table)))]
    return replace(table, rows=rows, omitted_row_count=len(table.rows) - len(rows))
