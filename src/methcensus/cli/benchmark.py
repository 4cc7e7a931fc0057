"""Rank methods, normalisations and marker counts on your data, against known fractions.

  methcensus benchmark purified.csv --samples sheet.csv --markers 25,50,100
  methcensus benchmark --reference ref.tsv --mixtures mixed.csv --truth truth.tsv
  methcensus benchmark --samples count_files.csv --depth 10,30,100

Without --mixtures, it uses two-fold cross-validation: markers are selected on
half of each cell type's samples, and the other half are mixed. It writes
P.ranking.tsv, P.scores.tsv (by cell type) and P.qc.json.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.cli.purified_inputs import add_around_input, add_genome_inputs, add_purified_inputs
from methcensus.core.result import Result
from methcensus.evaluation.options import BenchmarkOptions

MAX_SETTINGS_LISTED = 5


def add_inputs(parser: Parser) -> None:
    add_purified_inputs(parser, required=False)
    parser.add_input("--reference", metavar="FILE", type=Path, help="replaces purified samples; requires --mixtures")
    parser.add_input("--mixtures", metavar="MATRIX", type=Path, help="score on these instead of simulated mixtures")
    parser.add_input("--truth", metavar="FILE", type=Path, help="their fractions, samples × cell types")
    add_around_input(parser)
    add_genome_inputs(parser)


def describe_result(result: Result) -> Iterator[str]:
    yield f"The best of {len(result.value):,} settings, by RMSE:"
    for setting, rmse in islice(result.value.items(), MAX_SETTINGS_LISTED):
        markers = f", {setting.markers} markers per type" if setting.markers else ""
        depth = f", depth {setting.depth}" if setting.depth else ""
        yield f"  {rmse:.4f}  {setting.method}, normalisation {setting.normalisation}{markers}{depth}"


main = Command("methcensus benchmark", __doc__, "run_benchmark", add_inputs, describe_result, BenchmarkOptions)
