"""ewas: which probes differ with the phenotype once composition is allowed for."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from methcensus.formats.results.associations import EWAS_POINTS, read_output_frame
from methcensus.formats.results.runs import Run
from methcensus.report.components import MISSING, DataTable, Plot, Section, format_count, format_number
from methcensus.report.scan_plots import MAX_PANELS, ScanPlots
from methcensus.report.sections import study

TOP_COUNT = 40
MAX_INFLATION = 1.2  # above this by two standard errors, the finding warns of confounding
INFLATION_SD = 2.33  # the standard error of λ times the square root of the number of tests
DEFINITIONS = {
    "hits": "Probes whose q-value is under the threshold.",
    "robust hits": "Hits by a standard error that grows when a result rests on a few samples.",
    "λ": "The inflation factor: the median test statistic over what chance would give. Well above 1, many probes "
    "are shifted at once, as by composition or a batch.",
    "unadjusted hits": "In the same scan without the cell-type fractions.",
    "robust q-value": "The q-value by the standard error of the robust hits.",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    for run in (run for run in runs if run.command == "ewas"):
        blocks: list[Plot | DataTable] = [_tabulate_scans(run)]
        if run.has_output(EWAS_POINTS):
            points = read_output_frame(run, EWAS_POINTS, ("probe", "term", "chrom"))
            blocks += [*_make_plots(run, points), _tabulate_strongest(run, points)]
        yield study.make_section(run, f"Probes by {study.get_phenotype(run)}", list(_describe_scans(run)), blocks)


def _describe_scans(run: Run) -> Iterator[str]:
    scans, is_adjusted = pd.DataFrame(run.get_qc_value("scans")).T, bool(run.get_qc_value("adjusted_for"))
    hit_count, tested_count = run.get_qc_value("hit_probes"), run.qc["probes"] - run.qc["probes_not_tested"]
    opening = "With cell composition allowed for" if is_adjusted else "With no allowance for cell composition"
    subject = f"{f'{hit_count:,}' if hit_count else 'none'} of {format_count(tested_count, 'probe')}"
    yield f"{opening}, {subject} {'differ' if hit_count > 1 else 'differs'} {study.describe_design(run)}."
    if is_adjusted and (unadjusted_count := run.get_qc_value("unadjusted_hit_probes")) != hit_count:
        yield f"Without that allowance, {f'{unadjusted_count:,}' if unadjusted_count else 'none'} would."
    if (inflation := scans["inflation"].max()) > MAX_INFLATION + 2 * INFLATION_SD / tested_count**0.5:
        yield f"The tests are inflated (λ = {inflation:.2f}): look for a batch or a trait that the model lacks."
    if 2 * scans["robust_hits"].sum() < scans["hits"].sum():
        yield "Most of the hits may rest on a few samples."


def _tabulate_scans(run: Run) -> DataTable:
    columns = {"hits": "hits", "robust hits": "robust_hits", "λ": "inflation"}
    if run.get_qc_value("adjusted_for"):
        columns |= {"unadjusted hits": "unadjusted_hits", "unadjusted λ": "unadjusted_inflation"}
    records = [
        {"group" if study.list_groups(run) else "trait": term}
        | {label: format_number(scan[key]) for label, key in columns.items()}
        for term, scan in run.get_qc_value("scans").items()
    ]
    caption = f"The threshold is a q-value of {study.get_threshold(run):g}."
    return DataTable.from_records("Hits and inflation", caption, records, DEFINITIONS)


def _make_plots(run: Run, points: pd.DataFrame) -> list[Plot]:
    plots = ScanPlots(points, run.qc, study.get_threshold(run), bool(run.get_qc_value("parameters", "m_values")))
    note = f" The first {MAX_PANELS} groups are drawn." if points["term"].nunique() > MAX_PANELS else ""
    manhattan = "Each point is a probe. The higher it is, the smaller its p-value: 6 means one in a million."
    if 0 < (unplaced_count := run.qc["probes_without_position"]) < run.qc["probes"]:
        manhattan += f" Probes without a position ({unplaced_count:,}) are not drawn."
    qq = "The sorted p-values against those of chance. Without effects or confounding, they follow the diagonal."
    return [
        Plot("manhattan", "Manhattan plot", manhattan + note, plots.draw_manhattan),
        Plot("qq", "QQ plot", qq + note, plots.draw_qq),
        Plot("volcano", "Volcano plot", f"Each probe's effect against its p-value.{note}", plots.draw_volcano),
    ]


def _tabulate_strongest(run: Run, points: pd.DataFrame) -> DataTable:
    rows: list[Any] = list(points.nsmallest(TOP_COUNT, "p_value").itertuples())
    records = [
        {
            "probe": row.probe,
            "group": row.term if len(run.qc["terms"]) > 1 else MISSING,
            "position": f"{row.chrom}:{row.start + 1:,.0f}" if row.chrom and row.start >= 0 else MISSING,
            "effect": format_number(row.effect),
            "p-value": format_number(row.p_value),
            "q-value": format_number(row.q_value),
            "robust q-value": format_number(row.robust_q_value),
        }
        for row in rows
    ]
    scale, groups = "M-value" if run.get_qc_value("parameters", "m_values") else "level", study.list_groups(run)
    effect = f"The change in {scale} " + (
        f"from {groups[0]}." if groups else f"per unit of {study.get_phenotype(run)}."
    )
    caption = f"Significant or not. All probes are in {run.name}.ewas.tsv."
    return DataTable.from_records("The smallest p-values", caption, records, DEFINITIONS | {"effect": effect})
