"""Compare estimated fractions with the truth.

  methcensus score results/run.estimates.tsv --truth truth.tsv

writes P.scores.tsv (for each method, each cell type and all) and P.qc.json.
"""

import math
from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.errors import format_names
from methcensus.core.result import Result

MAX_METHODS_NAMED = 8


def add_inputs(parser: Parser) -> None:
    parser.add_input("files", metavar="FILE", type=Path, nargs="+", help="a table of fractions or of estimates")
    parser.add_input("--truth", metavar="FILE", type=Path, required=True, help="samples × cell types")


def describe_result(result: Result) -> Iterator[str]:
    ranked = sorted(result.value.items(), key=lambda item: math.inf if math.isnan(item[1]) else item[1])
    yield f"RMSE: {format_names((f'{method} {rmse:.4f}' for method, rmse in ranked), MAX_METHODS_NAMED)}"


main = Command("methcensus score", __doc__, "score_fractions", add_inputs, describe_result)
