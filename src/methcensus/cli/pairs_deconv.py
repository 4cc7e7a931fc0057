"""Estimate the fractions of two or more pure sources in samples, from their pattern counts.

  ep-pairs deconv sample.patterns.tsv.gz --pure B=b.patterns.tsv.gz --pure T=t.patterns.tsv.gz

writes P.fractions.tsv (by the first method), P.estimates.tsv (with intervals),
P.samples.tsv (each sample's status) and P.qc.json; with --groups, P.sums.tsv.
"""

import re
from argparse import Action, Namespace
from pathlib import Path
from typing import Any

from methcensus.cli.parser import Command, Parser
from methcensus.cli.summaries import describe_fractions, describe_sums
from methcensus.core.result import Result
from methcensus.formats.names import GROUPS_HELP
from methcensus.pairs.options import DeconvOptions, parse_named_file


def _parse_sample(text: str) -> tuple[str, Path]:
    if (named_file := parse_named_file(text)) and not Path(text).exists():
        return named_file
    if text == "-":
        return "stdin", Path(text)
    return re.sub(r"^SM_results_|(\.patterns)?(\.(tsv|txt|csv))?(\.gz)?$", "", Path(text).name) or text, Path(text)


class _PureAction(Action):
    """argparse also passes --pure the sample files that follow it. They have no NAME=, and are moved to `files`."""

    def __call__(self, parser: object, namespace: Namespace, values: Any, option_string: str | None = None) -> None:
        namespace.pure = [*namespace.pure, *filter(None, map(parse_named_file, values))]
        namespace.files = [*namespace.files, *(_parse_sample(text) for text in values if not parse_named_file(text))]


def add_inputs(parser: Parser) -> None:
    help = "from 'count' or the published script; or NAME=PATTERNS"
    parser.add_input("files", metavar="PATTERNS", type=_parse_sample, nargs="*", action="extend", default=[], help=help)
    help = "a pure source; files with the same NAME are summed"
    parser.add_input("--pure", metavar="NAME=PATTERNS", nargs="+", action=_PureAction, default=[], help=help)
    parser.add_input("--samples", metavar="SHEET", type=Path, help="sample, file and, for pure samples, cell_type")
    parser.add_input("--groups", metavar="TABLE", type=Path, help=GROUPS_HELP)


def describe_result(result: Result) -> list[str]:
    (first, *_), sums = result.value
    max_pair_count = max((count for count in first.details["pairs"] if count == count), default=0)
    return describe_fractions(first, f"up to {max_pair_count:,} pairs") + describe_sums(sums)


main = Command(
    "ep-pairs deconv",
    __doc__,
    "deconvolve_pairs",
    add_inputs,
    describe_result,
    DeconvOptions,
    main_output="fractions.tsv",
)
