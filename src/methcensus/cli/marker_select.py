"""Build a reference from purified samples.

  marker-select purified.csv.gz --samples sheet.csv --prefix results/blood
  marker-select idat_directory/ --samples sheet.csv
  marker-select --samples count_files.csv --fasta genome.fa
  marker-select my_cells.csv --samples sheet.csv --extend blood

writes P.reference.tsv, for regress-deconv, and P.qc.json.
"""

from functools import partial
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.cli.purified_inputs import add_genome_inputs, add_purified_inputs
from methcensus.core.errors import format_names
from methcensus.core.result import Result
from methcensus.markers.options import KEEPING_GROUP, MarkerOptions


def add_inputs(parser: Parser) -> None:
    add_purified_inputs(parser)
    parser.add_input("--mixtures", metavar="MATRIX", type=Path, help="idol: training mixtures (default: simulated)")
    parser.add_input("--truth", metavar="FILE", type=Path, help="idol: their fractions, samples × cell types")
    add_genome_inputs(parser, search_flag="--within")
    add = partial(parser.add_input, group=KEEPING_GROUP)
    add("--regions", metavar="BED", type=Path, help="sequencing: measure every one of these regions, and select none")
    add("--extend", metavar="FILE_OR_NAME", help="add the sheet's new cell types to this reference, at its markers")
    add("--probes", metavar="FILE_OR_NAME", help="its probe positions (default: published, for the assembly)")


def describe_result(result: Result) -> list[str]:
    if added := result.qc.get("added"):
        return [
            f"Added {name} to {result.qc['extended']['source']}: it has a level at {qc['markers_with_level']:,} of "
            f"{result.qc['markers']:,} markers, and {qc['specific_markers']:,} set it apart from every other type."
            for name, qc in added.items()
        ]
    by_type = format_names((f"{name} {count:,}" for name, count in result.qc["markers_by_type"].items()), 40)
    support = f", and {count:,} that support them" if (count := result.qc.get("supporting_markers")) else ""
    return [f"Markers from {result.value:,} samples: {by_type}{support}."]


main = Command(
    "marker-select", __doc__, "select_markers", add_inputs, describe_result, MarkerOptions, main_output="reference.tsv"
)
