"""Merge the count or fragment files of one sample's lanes or flow cells.

  methcensus merge lane_1.cov.gz lane_2.cov.gz --prefix plasma

writes P.merged.txt.gz, with the rows of all lanes in their own format, and
P.qc.json. The tools sum the rows of each site. Give alignments to read-call
instead, which takes several files.
"""

from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    parser.add_input("files", metavar="FILE", type=Path, nargs="+", help="counts or fragments, all in one format")


def describe_result(result: Result) -> list[str]:
    lanes = result.qc["inputs"]
    return [f"Merged {sum(lane['rows'] for lane in lanes):,} rows of {len(lanes):,} files."]


main = Command("methcensus merge", __doc__, "merge_lanes", add_inputs, describe_result)
