"""Turn Illumina IDAT files into betas, and check each sample's quality.

  methcensus idat scans/ --prefix results/arrays
  methcensus idat SampleSheet.csv --recipe sesame

writes P.betas.tsv.gz (probes × samples), P.samples.tsv (each sample's status,
detection rate, conversion, sex, contamination and identity) and P.qc.json.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.preprocessing.options import IdatOptions


def add_inputs(parser: Parser) -> None:
    help = "a directory to search, an Illumina sample sheet, or IDAT files; with a sheet, the others are searched"
    parser.add_input("inputs", metavar="DIRECTORY_OR_SHEET", type=Path, nargs="+", help=help)


def describe_result(result: Result) -> Iterator[str]:
    table, qc = result.value, result.qc["idat"]
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(table["status"]).items())
    arrays = " and ".join(dict.fromkeys(label for label in table["array"] if isinstance(label, str)))
    yield f"Samples: {counts} ({qc['recipe']} on {qc['probes']:,} {arrays} probes)."


# Its prefix differs from regress-deconv's, since both write P.samples.tsv.
main = Command(
    "methcensus idat", __doc__, "preprocess_idats", add_inputs, describe_result, IdatOptions, default_prefix="idat"
)
