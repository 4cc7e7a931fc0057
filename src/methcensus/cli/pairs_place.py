"""Convert Bionano alignments to a molecule table, with the labels in genome coordinates.

  ep-pairs place sample.xmap --prefix sample

writes P.molecules.tsv.gz and P.qc.json. 'count' reads an XMAP without this step.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.pairs.options import BionanoOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("xmap", metavar="XMAP", type=Path, help="the molecules' alignments")


def describe_result(result: Result) -> Iterator[str]:
    reasons = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in result.qc["dropped"].items() if count]
    yield f"Placed {result.qc['placed']:,} molecules. Dropped: {', '.join(reasons) or 'none'}."


main = Command(
    "ep-pairs place",
    __doc__,
    "place_molecules",
    add_inputs,
    describe_result,
    BionanoOptions,
    main_output="molecules.tsv.gz",
)
