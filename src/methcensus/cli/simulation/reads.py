"""Mix purified sequencing samples in known fractions.

  methcensus simulate reads --samples purified.csv --mixtures 10 --depth 20 --prefix mix
  methcensus simulate reads --samples purified.csv --fractions fractions.tsv --regions panel.bed \\
      --depth 200 --output bam --fasta genome.fa --prefix mix

writes a file for each mixture, their sheet P.samples.tsv, and P.truth.tsv.
BAMs and fragments are subsampled. From counts, new calls or reads are drawn.
"""

from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.simulation.options import ReadMixtureOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("--samples", metavar="SHEET", required=True, type=Path, help="columns sample, cell_type, file")
    parser.add_input("--fractions", metavar="FILE", type=Path, help="mixtures × cell types (default: random)")
    parser.add_input("--fasta", metavar="FA", type=Path, help="the genome, for BAM output or CRAM, pat or beta input")
    parser.add_input("--regions", metavar="FILE", type=Path, help="sequence only these: a BED file or a reference")


def describe_result(result: Result) -> list[str]:
    _, type_count, unit = result.value
    totals = [mixture[unit] for mixture in result.qc["mixtures"].values()]
    mean = sum(totals) / len(totals)
    return [f"{len(totals):,} mixture(s) of {type_count} cell types, with {mean:,.0f} {unit} on average."]


main = Command(
    "methcensus simulate reads", __doc__, "simulation.simulate_reads", add_inputs, describe_result, ReadMixtureOptions
)
