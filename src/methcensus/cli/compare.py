"""Test which cell types differ between groups, or along a numeric trait.

  methcensus compare run.fractions.tsv --samples sheet.csv --phenotype disease --covariates age,sex

writes P.comparison.tsv (each cell type's effect, interval and q-value), P.compared_fractions.tsv
(the samples that were used) and P.qc.json. An effect is the log2 fold change of a cell type
relative to the types that do not differ.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from methcensus.association.options import StudyOptions
from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result

FRACTIONS_HELP = "samples × cell types, from regress-deconv"
MAX_CALLS_SHOWN = 12


def add_sheet_inputs(parser: Parser) -> None:
    add = parser.add_input
    add("--samples", metavar="SHEET", type=Path, required=True, help="a sample column, and a column for each trait")
    add("--phenotype", metavar="COLUMN", required=True, help="the trait to test: groups, or numbers")
    add("--statuses", metavar="FILE", type=Path, help="the samples' statuses (default: P.samples.tsv of the fractions)")


def describe_design(qc: Mapping[str, Any]) -> str:
    subjects = f" of {qc['subjects']:,} subjects" if qc["subjects"] else ""
    contrast = qc["effect_of"] if qc["groups"] else "per unit"
    return f"in {qc['samples']:,} samples{subjects}, {qc['phenotype']} {contrast}"


def add_inputs(parser: Parser) -> None:
    parser.add_input("fractions", metavar="FRACTIONS", type=Path, help=FRACTIONS_HELP)
    add_sheet_inputs(parser)


def describe_result(result: Result) -> Iterator[str]:
    yield f"Compared {len(result.qc['cell_types']):,} cell types {describe_design(result.qc)}."
    for row in result.value.head(MAX_CALLS_SHOWN).itertuples():
        yield (
            f"{row.cell_type}, {row.term}: log2 fold change {row.effect:+.3g} ({row.low:+.3g} to {row.high:+.3g}), "
            f"{100 * row.difference:+.3g} percentage points, q = {row.q_value:.2g}"
        )
    if len(result.value) > MAX_CALLS_SHOWN:
        yield f"The table has {len(result.value) - MAX_CALLS_SHOWN:,} more differences."
    if result.value.empty:
        yield "No cell type differs significantly."


main = Command("methcensus compare", __doc__, "compare_groups", add_inputs, describe_result, StudyOptions)
