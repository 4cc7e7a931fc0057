"""Simulate a sample with known profiles and i-DMRs.

  methcensus simulate subpopulations --fractions 10,25,65 --mode binary
  methcensus simulate subpopulations --levels b_cells.cov.gz monocytes.cov.gz --genes genes.gtf

DMRs are inserted into one real methylome or, without --levels, a synthetic one.
Several methylomes are mixed without inserting DMRs.
Writes P.counts.tsv.gz, P.fragments.tsv.gz, P.regions.bed, P.truth.tsv.gz and P.qc.json.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.hmm_options import add_format_inputs, add_region_inputs
from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.subpopulations.options import SubpopulationDesign


def add_inputs(parser: Parser) -> None:
    parser.add_input("--levels", metavar="FILE", type=Path, nargs="+", help="counts of one or of every population")
    parser.add_input("--truth", metavar="FILE", type=Path, help="or the populations' levels, as in P.truth.tsv.gz")
    add_format_inputs(parser)
    add_region_inputs(parser, "10 kb tiles of --levels or --truth")


def describe_result(result: Result) -> Iterator[str]:
    yield "Simulated {sites:,} sites in {regions:,} regions, with {dmrs:,} DMRs.".format(**result.qc)


main = Command(
    "methcensus simulate subpopulations",
    __doc__,
    "simulation.simulate_subpopulations",
    add_inputs,
    describe_result,
    SubpopulationDesign,
)
