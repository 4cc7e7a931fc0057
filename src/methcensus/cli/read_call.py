"""Call methylation from aligned reads: bisulfite, EM-seq, TAPS, 5-Base, nanopore or PacBio.

  read-call sample.bam --fasta genome.fa --prefix results/sample
  read-call sample.cram --fasta genome.fa --regions atlas.tsv --fragments
  read-call lane1.bam lane2.bam --fasta genome.fa --max-length 220

writes P.counts.tsv.gz (each site) and P.qc.json; P.tallies.tsv (each region)
with --regions; P.fragments.tsv.gz (each molecule) with --fragments.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.reads.descriptions import describe_corrections
from methcensus.reads.options import CallOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("bam", metavar="BAM", type=Path, help="BAM, CRAM or SAM, in any order; - for standard input")
    parser.add_input("lanes", metavar="BAM", type=Path, nargs="*", help="more lanes or flow cells of the same sample")
    parser.add_input("--fasta", metavar="FA", type=Path, help="the genome; optional if calls are in XM or MM/ML tags")
    parser.add_input("--regions", metavar="FILE_OR_NAME", help="call and tally only these: a BED or a reference")


def describe_result(result: Result) -> Iterator[str]:
    qc = result.qc
    conversion = f", non-CpG conversion {qc['conversion_rate']:.2%}" if qc["conversion_rate"] is not None else ""
    yield f"Used {qc['reads']['used']:,} of {qc['reads']['read']:,} reads ({qc['chemistry']}{conversion})."
    yield f"{qc['calls']['used']:,} calls at {qc['sites']:,} sites, {qc['calls']['level'] or 0:.1%} methylated."
    for control in qc["controls"]:
        level = f"{control['level']:.2%} of {control['total']:,} calls"
        yield f"The {control['expected']} control {control['contig']} is methylated in {level}."
    yield from describe_corrections(qc)
    yield f"Status: {qc['status']}."


main = Command(
    "read-call", __doc__, "call_reads", add_inputs, describe_result, CallOptions, main_output="counts.tsv.gz"
)
