"""Summarise the results of hmm-deconv over many samples.

  methcensus cohort results/ --genes gencode.gtf.gz --features islands.bed enhancers.bed

writes P.cohort.tsv (a row for each sample), P.shared.bed (i-DMRs of two samples
or more), P.enrichment.tsv (with --genes or --features) and P.qc.json.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    parser.add_input("runs", metavar="PREFIX", nargs="+", help="a run's prefix, any of its files, or a directory")
    parser.add_input("--genes", metavar="FILE", type=Path, help="for enrichment by distance from the TSS")
    help = "for enrichment in each file's regions"
    parser.add_input("--features", metavar="BED", type=Path, nargs="+", action="extend", default=[], help=help)


def describe_result(result: Result) -> Iterator[str]:
    samples, qc = result.value[0], result.qc
    medians = f"{median(samples['idmrs']):,g} i-DMRs and {median(samples['share_split']):.1%} of regions split"
    yield f"Median of {qc['samples']:,}: {medians}. {qc['shared']:,} intervals are shared."


main = Command("methcensus cohort", __doc__, "summarise_cohort", add_inputs, describe_result)
