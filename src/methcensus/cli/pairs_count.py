"""Count the four methylation patterns of each pair on one sample's molecules.

  ep-pairs count sample.xmap --pairs ep.pairs.bedpe --prefix sample
  ep-pairs count nanopore.fragments.tsv.gz --pairs ep.pairs.bedpe --prefix nanopore

writes P.patterns.tsv.gz and P.qc.json. The counts of several files are summed.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.pairs.options import PatternCountOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("molecules", metavar="MOLECULES", type=Path, nargs="+", help="XMAP, molecule table or fragments")
    parser.add_input("--pairs", metavar="BEDPE", type=Path, required=True, help="from 'build'; the enhancer is first")


def describe_result(result: Result) -> Iterator[str]:
    molecules, pairs, association = (result.qc[key] for key in ("molecules", "pairs", "association"))
    spanned = f"{pairs['spanned']:,} of {pairs['read']:,} pairs, a median of {pairs['median_molecules']:g} per pair"
    yield f"{molecules['used']:,} of {molecules['read']:,} molecules span {spanned}."
    odds_ratio = f" (odds ratio over all pairs: {association['odds_ratio']:.2f})" if association["odds_ratio"] else ""
    yield f"Enhancer and promoter are linked in {association['pairs_linked']:,} pairs{odds_ratio}."


main = Command(
    "ep-pairs count",
    __doc__,
    "count_patterns",
    add_inputs,
    describe_result,
    PatternCountOptions,
    main_output="patterns.tsv.gz",
)
