"""Find short, uniformly methylated regions that distinguish each pair of cell types.

  udmr-scan --samples purified.csv --prefix results/blood
  udmr-scan counts_of_all_types.tsv.gz --regions panel.bed

writes P.reference.tsv (for regress-deconv), P.targets.bed (for designing a
capture panel) and P.qc.json (pairs with too few regions; standard errors).
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.cli.purified_inputs import add_genome_inputs
from methcensus.core.result import Result
from methcensus.markers.options import ScanOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("table", metavar="TABLE", type=Path, nargs="?", help="chrom, start, end, X_meth, X_depth, ...")
    parser.add_input("--samples", metavar="SHEET", type=Path, help="columns sample, cell_type and, without TABLE, file")
    add_genome_inputs(parser)


def describe_result(result: Result) -> Iterator[str]:
    qc, separation = result.qc, result.qc["separation"]
    cell_type, max_error = max(separation["standard_errors"].items(), key=lambda item: item[1])
    yield (
        f"{qc['regions']:,} regions for {len(qc['cell_types'])} cell types, from {qc['sites']:,} sites. "
        f"{qc['pairs'] - len(qc['short_pairs']):,} of {qc['pairs']:,} pairs have {result.value:,}."
    )
    yield (
        f"Condition number {separation['condition_number']:,.1f}. The largest standard error is that of {cell_type}: "
        f"±{max_error:.2%} from sampling, at {separation['reads_assumed']} reads per region."
    )


main = Command(
    "udmr-scan", __doc__, "scan_udmrs", add_inputs, describe_result, ScanOptions, main_output="reference.tsv"
)
