"""Test every probe or region for association with a phenotype, adjusted for cell-type composition.

  methcensus ewas betas.csv --fractions run.fractions.tsv --samples sheet.csv \\
      --phenotype disease --covariates age,sex

writes P.ewas.tsv (each probe's effect and q-value), P.qq.svg, P.volcano.svg, P.manhattan.svg,
P.ewas_points.tsv (the points of those plots) and P.qc.json.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.association.options import EwasOptions
from methcensus.cli.compare import FRACTIONS_HELP, add_sheet_inputs, describe_design
from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    add = parser.add_input
    add("matrices", metavar="MATRIX", type=Path, nargs="+", help="probes or regions × samples")
    add("--fractions", metavar="FILE", type=Path, help=f"{FRACTIONS_HELP}, to adjust for")
    add_sheet_inputs(parser)
    add("--probes", metavar="FILE_OR_NAME", help="probe positions for the Manhattan plot (default: any in the cache)")


def describe_result(result: Result) -> Iterator[str]:
    qc = result.qc
    yield f"Tested {qc['probes'] - qc['probes_not_tested']:,} probes {describe_design(qc)}."
    for term, scan in qc["scans"].items():
        line = f"{term}: {_describe_scan(scan['hits'], scan['inflation'])}"
        if qc["adjusted_for"]:
            unadjusted = _describe_scan(scan["unadjusted_hits"], scan["unadjusted_inflation"])
            line += f". Without adjustment for composition: {unadjusted}"
        yield line + "."


def _describe_scan(hit_count: int, inflation: float | None) -> str:
    return f"{hit_count:,} hit{'s' * (hit_count != 1)}" + ("" if inflation is None else f", inflation {inflation:.2f}")


main = Command("methcensus ewas", __doc__, "run_ewas", add_inputs, describe_result, EwasOptions)
