"""Find differential methylation within cell types, with the model of CellDMC.

  methcensus celldmc betas.csv --fractions run.fractions.tsv --samples sheet.csv \\
      --phenotype disease --covariates age,sex

writes P.celldmc.tsv (each probe in each cell type) and P.qc.json.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.association.options import CellDmcOptions
from methcensus.cli.compare import FRACTIONS_HELP, add_sheet_inputs, describe_design
from methcensus.cli.parser import Command, Parser
from methcensus.core.errors import format_names
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    parser.add_input("matrices", metavar="MATRIX", type=Path, nargs="+", help="probes × samples")
    parser.add_input("--fractions", metavar="FILE", type=Path, required=True, help=FRACTIONS_HELP)
    add_sheet_inputs(parser)


def describe_result(result: Result) -> Iterator[str]:
    qc = result.qc
    yield f"Tested {qc['probes'] - qc['probes_not_tested']:,} probes {describe_design(qc)}."
    yield f"Calls: {format_names((f'{name} {count:,}' for name, count in qc['calls'].items()), 40)}"


main = Command("methcensus celldmc", __doc__, "run_celldmc", add_inputs, describe_result, CellDmcOptions)
