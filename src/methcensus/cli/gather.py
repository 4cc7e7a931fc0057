"""Join the fractions of several runs into one table.

  methcensus gather results/arrays results/plasma --prefix results/all

writes P.fractions.tsv, P.estimates.tsv, P.samples.tsv and P.qc.json. A cell
type that a sample's reference lacks is NA. Another program's run needs only its
PREFIX.fractions.tsv, of samples × cell types.
"""

from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.report.options import GatherOptions

SHEET_HELP = (
    "sets the order of its samples, which follow any others. A sample with a cell_type is excluded. "
    "A sample with a failure and no result is listed as failed, with that reason"
)


def add_inputs(parser: Parser) -> None:
    add = parser.add_input
    add("runs", metavar="PREFIX", nargs="+", help="of regress-deconv or ep-pairs deconv; for --multiqc, read-call too")
    add("--samples", metavar="SHEET", type=Path, help=SHEET_HELP)


def describe_result(result: Result) -> list[str]:
    samples = result.qc["samples"]
    counts = f"{samples['good']:,} good, {len(samples['doubtful']):,} doubtful, {len(samples['failed']):,} failed"
    unjudged_count = result.qc.get("samples_without_status")
    return [f"Samples: {counts}{f', {unjudged_count:,} not judged' if unjudged_count else ''}."]


main = Command(
    "methcensus gather",
    __doc__,
    "gather_results",
    add_inputs,
    describe_result,
    GatherOptions,
    main_output="fractions.tsv",
)
