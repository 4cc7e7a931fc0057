"""Why `--reference auto` chose a reference, and the samples that look like another tissue."""

from collections.abc import Iterator, Sequence

from methcensus.formats.results.runs import Run
from methcensus.report.components import DataTable, Section, format_count, format_percent

COLUMN_NAMES = ("reference", "tissue", "markers found", "variance explained", "misfit", "status")
CAPTION = (
    "Medians over the samples of the chosen tissue. The misfit is the typical difference between a sample's levels "
    "and the best mixture of the reference's cell types."
)


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    selections = [(run, selection) for run in runs if (selection := run.get_qc_value("reference_selection"))]
    for run, selection in selections:
        rows = [
            [
                *(row["reference"], row["tissue"], f"{row['markers_found']:,}"),
                *(format_percent(row["explained"], 0), f"{row['misfit']:.3f}", row["status"]),
            ]
            for row in selection["candidates"]
            if row["misfit"] is not None
        ]
        finding, tables = selection["reason"], [DataTable("References compared", CAPTION, COLUMN_NAMES, rows)]
        if outliers := selection["other_tissue"]:
            finding += f" Another tissue suits {format_count(len(outliers), 'sample')} better."
            rows = [[sample, match["tissue"], match["reference"]] for sample, match in outliers.items()]
            caption = "Check their labels, or deconvolve them separately with the reference shown."
            tables.append(DataTable("Samples of another tissue", caption, ["sample", "tissue", "reference"], rows))
        yield Section("Choice of reference" + f" ({run.sample})" * (len(selections) > 1), finding, tables)
