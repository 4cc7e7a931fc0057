"""Simulate a genome, and purified samples of related cell types with known DMRs.

  methcensus simulate methylomes --types 23 --prefix sim

writes P.genome.fa, a file for each sample, their sheet P.purified.tsv, and
P.dmrs.bed. P.held_out.tsv lists high-depth counts of other donors, which
`methcensus simulate reads` can mix to test a reference.
"""

from methcensus.cli.parser import Command
from methcensus.core.result import Result
from methcensus.simulation.options import MethylomeOptions


def describe_result(result: Result) -> list[str]:
    qc, type_count = result.qc, len(set(result.value[0].cell_types.values()))
    return [f"{type_count} cell types, with {qc['dmrs']:,} DMRs among {qc['sites']:,} sites in {qc['bases']:,} bases."]


main = Command(
    "methcensus simulate methylomes",
    __doc__,
    "simulation.simulate_methylomes",
    lambda _: None,
    describe_result,
    MethylomeOptions,
)
