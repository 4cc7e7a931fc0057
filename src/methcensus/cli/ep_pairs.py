"""Methylation of enhancers and their promoters on single molecules.

  ep-pairs build --links re2g.tsv.gz --genes gencode.gtf.gz --fasta hg38.fa --prefix ep
  ep-pairs count sample.xmap --pairs ep.pairs.bedpe --prefix sample
  ep-pairs deconv sample.patterns.tsv.gz --pure B=b.patterns.tsv.gz --pure T=t.patterns.tsv.gz

`ep-pairs COMMAND --help` describes each step."""

from collections.abc import Sequence

from methcensus.cli.parser import dispatch_command

COMMANDS = {
    "build": ("pairs_build", "make enhancer–promoter pairs from predicted links and a gene annotation"),
    "count": ("pairs_count", "count the four methylation patterns of each pair in one sample"),
    "deconv": ("pairs_deconv", "estimate the fractions of pure sources from pattern counts"),
    "place": ("pairs_place", "convert Bionano alignments to a molecule table"),
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch_command("ep-pairs", __doc__, COMMANDS, argv)
