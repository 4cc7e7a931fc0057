"""The input arguments that the commands on purified samples share."""

from functools import partial
from pathlib import Path

from methcensus.cli.parser import Parser
from methcensus.markers.options import SEQUENCING_GROUP
from methcensus.simulation.options import FRACTIONS_GROUP


def add_purified_inputs(parser: Parser, required: bool = True) -> None:
    add = partial(parser.add_input, type=Path)
    add("matrices", metavar="MATRIX", nargs="*", help="probes × purified samples; omit it for sequencing files")
    add("--samples", metavar="SHEET", required=required, help="columns sample, cell_type and, without MATRIX, file")


def add_genome_inputs(parser: Parser, search_flag: str = "--regions") -> None:
    add = partial(parser.add_input, type=Path, group=SEQUENCING_GROUP)
    add("--fasta", metavar="FA", help="the genome, which validates positions and is required for pat and beta files")
    add(search_flag, metavar="BED", help="search only these regions")
    add("--exclude", metavar="BED", help="select no marker that overlaps these regions, such as common SNPs")


def add_around_input(parser: Parser) -> None:
    help = "draw realistic fractions around the mean of this table of samples × cell types"
    parser.add_input("--around", metavar="FILE", type=Path, group=FRACTIONS_GROUP, help=help)
