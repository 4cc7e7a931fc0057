"""Make enhancer–promoter pairs from predicted links and a gene annotation.

  ep-pairs build --links re2g.tsv.gz --genes gencode.gtf.gz --fasta hg38.fa --prefix ep

writes P.pairs.bedpe and P.qc.json.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.pairs.options import BuildOptions


def add_inputs(parser: Parser) -> None:
    add_file = partial(parser.add_input, metavar="FILE", type=Path, group="inputs")
    add_file("--links", nargs="+", action="extend", required=True, help="JEME, ABC, ENCODE-rE2G or BEDPE")
    add_file("--genes", help="GTF, refGene, or a BED or table of TSSs")
    add_file("--promoters", help="BED of promoter windows named by gene, instead of --genes")
    add_file("--fasta", help="the genome, to drop elements with no measurable site")
    add_file("--blacklist", help="BED of regions to subtract from enhancers")


def describe_result(result: Result) -> Iterator[str]:
    qc = result.qc
    elements = f"{qc['enhancers']:,} enhancers and {qc['promoters']:,} promoters"
    yield f"{qc['pairs']:,} pairs of {elements}, a median of {qc['median_distance']:,} bp apart."
    yield f"Dropped, of {qc['links']['read']:,} links: {result.value}."


main = Command(
    "ep-pairs build", __doc__, "build_pairs", add_inputs, describe_result, BuildOptions, main_output="pairs.bedpe"
)
