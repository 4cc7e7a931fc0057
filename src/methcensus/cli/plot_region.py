"""Plot one region's levels and the profiles that hmm-deconv inferred for it.

  methcensus plot-region results/tumour --region GENE4 --prefix gene4

writes P.region.png and P.qc.json.
"""

from collections.abc import Iterator

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.subpopulations.options import RegionPlotOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("source", metavar="PREFIX", help="the prefix of a run of hmm-deconv, or any of its files")
    parser.add_input("--region", metavar="NAME", required=True, help="a name from P.regions.tsv, or chrom:start-end")


def describe_result(result: Result) -> Iterator[str]:
    yield "Drew {region}: {sites:,} sites in {profiles} profile(s).".format(**result.qc)


main = Command("methcensus plot-region", __doc__, "plot_region", add_inputs, describe_result, RegionPlotOptions)
