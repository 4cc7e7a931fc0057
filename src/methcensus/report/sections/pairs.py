"""ep-pairs: the methylation patterns of enhancers and promoters on single molecules."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from methcensus.formats.results.runs import Run
from methcensus.pairs.options import FALSE_DISCOVERY_RATE
from methcensus.report.charts import COLOURS
from methcensus.report.components import DataTable, Plot, Section, format_count, format_number, format_percent
from methcensus.report.marks import plot_stacked_bars

PATTERNS = {
    "enh_um_prom_um": "both unmethylated",
    "enh_m_prom_um": "only enhancer methylated",
    "enh_um_prom_m": "only promoter methylated",
    "enh_m_prom_m": "both methylated",
}
PATTERN_COLOURS = (COLOURS[0], COLOURS[4], COLOURS[1], COLOURS[5])
MAX_SAMPLES_SEARCHED, MAX_PAIRS_LISTED = 10, 20
DEFINITIONS = {
    "spanning a pair": "Molecules that hold both an enhancer and the promoter of its gene.",
    "median molecules": "On each pair that is spanned.",
    "odds ratio": "Over 1, a molecule's enhancer and promoter tend to be in the same state. At 1 they are independent.",
    "pairs linked": f"Those whose two states are associated, at a q-value of at most {FALSE_DISCOVERY_RATE}.",
    "correlation": "Of the two states over the molecules, from −1 to 1. The file calls it phi.",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    if not (runs := [run for run in runs if run.command == "ep-pairs count"]):
        return
    counts = np.array(
        [[run.get_qc_value("patterns", pattern) or 0 for pattern in PATTERNS] for run in runs], dtype=float
    )
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    draw = partial(
        plot_stacked_bars, [run.sample for run in runs], proportions, list(PATTERNS.values()), PATTERN_COLOURS
    )
    table = DataTable.from_records("Molecules and pairs", "", [*map(_summarise_run, runs)], DEFINITIONS)
    plot = Plot("patterns", "Patterns", "Of every molecule that spans both an enhancer and its promoter.", draw)
    agreement = format_percent(counts[:, [0, 3]].sum() / max(counts.sum(), 1))
    samples = format_count(len(runs), "sample")
    finding = f"In {samples}, a molecule spans an enhancer and its promoter {counts.sum():,.0f} times, "
    finding += f"and the two are in the same state in {agreement} of those."
    yield Section("Enhancer–promoter pairs", finding, [plot, table, _tabulate_top_pairs(runs)])


def _summarise_run(run: Run) -> dict[str, str]:
    return {
        "sample": run.sample,
        "molecules": format_number(run.get_qc_value("molecules", "read")),
        "spanning a pair": format_number(run.get_qc_value("molecules", "used")),
        "pairs spanned": format_number(run.get_qc_value("pairs", "spanned")),
        "median molecules": format_number(run.get_qc_value("pairs", "median_molecules")),
        "odds ratio": format_number(run.get_qc_value("association", "odds_ratio")),
        "pairs linked": format_number(run.get_qc_value("association", "pairs_linked")),
    }


def _tabulate_top_pairs(runs: Sequence[Run]) -> DataTable:
    candidates = []
    for run in (run for run in runs[:MAX_SAMPLES_SEARCHED] if run.has_output("patterns.tsv.gz")):
        table = run.read_output("patterns.tsv.gz", "gene", "enhancer", *PATTERNS, "phi", "q_value", others=False)
        q_values = table.parse_floats("q_value")
        for row in np.argsort(q_values, kind="stable")[
            : min(MAX_PAIRS_LISTED, (q_values <= FALSE_DISCOVERY_RATE).sum())
        ]:
            numbers = [format_number(table.get_cells(name)[row]) for name in (*PATTERNS, "phi", "q_value")]
            gene, enhancer = table.get_cells("gene")[row], table.get_cells("enhancer")[row]
            candidates.append((q_values[row], [run.sample, gene, enhancer, *numbers]))
    scope = f", in the first {MAX_SAMPLES_SEARCHED} samples" if len(runs) > MAX_SAMPLES_SEARCHED else ""
    column_names = ["sample", "gene", "enhancer", *PATTERNS.values(), "correlation", "q-value"]
    rows = [row for _, row in sorted(candidates)[:MAX_PAIRS_LISTED]]
    caption = f"Molecules by pattern, at up to {MAX_PAIRS_LISTED} linked pairs with the lowest q-values{scope}."
    return DataTable("The most strongly linked pairs", caption, column_names, rows, DEFINITIONS).collapse()
