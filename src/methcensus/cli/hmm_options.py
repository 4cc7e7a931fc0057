"""The input arguments that hmm-deconv shares with its related commands."""

from functools import partial
from pathlib import Path

from methcensus.cli.parser import Parser
from methcensus.formats.names import FORMAT_HELP


def add_format_inputs(parser: Parser) -> None:
    parser.add_input("--format", metavar="F", help=FORMAT_HELP)
    parser.add_input("--fasta", metavar="FA", type=Path, help="the genome, to merge strands; required for pat files")


def add_region_inputs(parser: Parser, default: str) -> None:
    add = partial(parser.add_input, group="regions", type=Path)
    add("--regions", metavar="BED", help=f"regions, which may overlap (default: {default})")
    add("--genes", metavar="FILE", help="or the promoter windows of a GTF, refGene or TSS table")
