"""celldmc: how many probes differ with the phenotype in each cell type."""

from collections.abc import Iterator, Sequence

from methcensus.formats.results.runs import Run
from methcensus.report.components import MISSING, DataTable, Section, format_count, format_number, join_words
from methcensus.report.sections import study

DEFINITIONS = {
    "calls": "Tests in which a probe's level in that cell type differs with the phenotype.",
    "effect": "The estimated change in level within that cell type.",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    for run in (run for run in runs if run.command == "celldmc"):
        calls, design = run.get_qc_value("calls") or {}, study.describe_design(run)
        counts = [f"{calls[name]:,} in {name}" for name in sorted(calls, key=lambda name: -calls[name]) if calls[name]]
        sentences = [f"Within single cell types, no probe differs {design}."]
        if counts:
            total = format_count(sum(calls.values()), "call")
            sentences = [
                f"Within single cell types, methylation differs {design}: {total}, with {study.list_briefly(counts)}."
            ]
        if untested := run.get_qc_value("cell_types_left_out"):
            sentences.append(f"Too few samples have {join_words(untested)} for a test.")
        rows = [[name, format_number(count)] for name, count in calls.items()]
        caption = f"The probes are in {run.name}.celldmc.tsv. A rare cell type needs a much larger effect for a call."
        table = DataTable("Calls", caption, ["cell type", "calls"], rows, DEFINITIONS)
        yield study.make_section(run, "Differential methylation", sentences, [table, _tabulate_strongest(run)])


def _tabulate_strongest(run: Run) -> DataTable:
    records = [
        {
            "probe": probe,
            "cell type": cell_type,
            "group": term if len(run.qc["terms"]) > 1 else MISSING,
            "effect": format_number(estimate),
            "q-value": format_number(q),
        }
        for probe, cell_type, term, estimate, q in run.get_qc_value("strongest_calls") or ()
    ]
    return DataTable.from_records("The strongest calls", "", records, DEFINITIONS)
