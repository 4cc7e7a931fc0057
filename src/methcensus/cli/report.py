"""Render any tools' results as one HTML page, which needs no network and no other file.

  methcensus report results/cohort --prefix results/cohort
  methcensus report results/ --figures svg,pdf --prefix study

writes P.report.html and P.qc.json; P.report.qc.json if P is another run's
prefix. With --figures, each figure is also a file such as P.composition.svg.
"""

import logging

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.report.options import ReportOptions

MAX_FINDINGS_PRINTED = 8


def add_inputs(parser: Parser) -> None:
    parser.add_input(
        "runs", metavar="PREFIX", nargs="+", help="a run's prefix or any of its files, or a directory of runs"
    )


def describe_result(result: Result) -> list[str]:
    counts = ", ".join(f"{count:,} {status}" for status, count in result.qc["samples"].items())
    return [f"Samples: {counts}." if counts else "", *result.qc["findings"][:MAX_FINDINGS_PRINTED]]


logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns about a read-only home directory, which is harmless
main = Command("methcensus report", __doc__, "build_report", add_inputs, describe_result, ReportOptions)
