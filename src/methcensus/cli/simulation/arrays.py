"""Mix purified arrays in known fractions. Each mixture has one random sample of each cell type.

  methcensus simulate purified.csv --samples sheet.csv --mixtures 200

writes P.mixtures.tsv (probes × mixtures), P.truth.tsv and P.qc.json. For other
data, see `methcensus simulate reads`, `subpopulations` and `molecules`.
"""

from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.cli.purified_inputs import add_around_input, add_purified_inputs
from methcensus.core.result import Result
from methcensus.simulation.options import ArrayMixtureOptions


def add_inputs(parser: Parser) -> None:
    add_purified_inputs(parser)
    parser.add_input("--fractions", metavar="FILE", type=Path, help="mixtures × cell types (default: random)")
    add_around_input(parser)


def describe_result(result: Result) -> list[str]:
    return [f"{len(result.qc['mixtures']):,} mixture(s) of {result.value} cell types."]


main = Command(
    "methcensus simulate", __doc__, "simulation.simulate_arrays", add_inputs, describe_result, ArrayMixtureOptions
)
