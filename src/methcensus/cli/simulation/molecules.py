"""Split pure samples' long molecules into training sets and a series of mixtures.

  methcensus simulate molecules --pure B=b.xmap --pure T=t.xmap --prefix series
  methcensus simulate molecules --genes 100 --molecules 4000 --prefix synthetic

writes P.pure_NAME.* for each source, P.mix_000.* to P.mix_100.* (the percentage of the first
source), P.truth.tsv and P.qc.json. Molecules are .molecules.tsv.gz, or .fragments.tsv.gz for
reads. Without --pure they are synthetic, on a chromosome described by P.links.tsv and P.genes.gtf.
"""

from argparse import ArgumentTypeError
from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.pairs.options import MoleculeSimulationOptions, parse_named_file


def _parse_source(text: str) -> tuple[str, Path]:
    if named_file := parse_named_file(text):
        return named_file
    raise ArgumentTypeError(f"'{text}' is not NAME=FILE")


def add_inputs(parser: Parser) -> None:
    help = "XMAP, molecule table or fragments"
    parser.add_input("--pure", metavar="NAME=MOLECULES", type=_parse_source, nargs="+", action="extend", help=help)


def describe_result(result: Result) -> Iterator[str]:
    (_, mixtures, sources), counts = result.value, result.qc["molecules"]
    pure = ", ".join(f"{counts[f'pure_{source}']:,} of {source}" for source in sources)
    yield f"Pure molecules: {pure}. {len(mixtures)} mixtures of {counts[mixtures[-1]]:,}."


NAME = "methcensus simulate molecules"
main = Command(NAME, __doc__, "simulation.simulate_molecules", add_inputs, describe_result, MoleculeSimulationOptions)
