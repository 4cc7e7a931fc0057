"""Simulate a genome, and purified samples of related cell types with known DMRs."""

from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import NamedTuple

from methcensus.core.progress import track_items
from methcensus.core.result import Output, Result
from methcensus.formats.genome.fasta import open_fasta, write_fasta
from methcensus.formats.genome.regions import make_coordinate_columns, write_bed
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.jobs.simulation.sequencer import SampleSet, Sequencer
from methcensus.simulation.methylomes import LineageModel
from methcensus.simulation.options import MethylomeOptions
from methcensus.simulation.reads import SequencingDesign

HELD_OUT_DEPTH = 2000  # high enough for the counts to approximate the true levels


class SampleGroup(NamedTuple):
    members: list[tuple[int, int]]  # each sample's cell type index and donor index
    cell_types: dict[str, str]  # by sample name
    outputs: SampleSet


@define_job("methcensus simulate methylomes")
def simulate_methylomes(workspace: Workspace, options: MethylomeOptions) -> Result:
    """The result's value has the purified and the held-out `SampleGroup`."""
    family = LineageModel.from_seed(options.seed, options.types, options.dmrs, options.length)

    def make_group(donors: range, output_format: str, design: SequencingDesign) -> SampleGroup:
        members = list(product(range(options.types), donors))
        cell_types = {
            family.format_sample_name(cell_type, donor): family.cell_types[cell_type] for cell_type, donor in members
        }
        return SampleGroup(members, cell_types, SampleSet(workspace, list(cell_types), output_format, design))

    design = SequencingDesign(options.depth, options.evenness, options.seed)
    purified = make_group(range(options.donors), options.output, design)
    held_out_donors = range(options.donors, options.donors + options.held_out)
    held_out = make_group(held_out_donors, "counts", SequencingDesign(HELD_OUT_DEPTH, 1, options.seed + 1))
    groups = {"purified.tsv": purified, "held_out.tsv": held_out}
    sample_suffixes = [*purified.outputs.indexed_suffixes, *held_out.outputs.indexed_suffixes]
    workspace.declare_outputs(["genome.fa", "genome.fa.fai", "dmrs.bed", *groups, *sample_suffixes])
    contigs = list(workspace.workers.map(family.make_contig, range(len(family.contigs))))
    dmrs = family.collect_dmrs(contigs)
    dmr_table = make_table_output({**make_coordinate_columns(dmrs), "name": dmrs.names})
    outputs = {"dmrs.bed": Output(partial(write_bed, regions=dmrs), dmr_table.load)}
    with ExitStack() as stack:
        fasta = None
        if workspace.prefix is not None or options.output != "counts":
            path = workspace.get_path("genome.fa") if workspace.files else workspace.temp_directory / "simulated.fa"
            write_fasta(path, family.contigs, (contig.draw_sequence() for contig in contigs))
            fasta = stack.enter_context(open_fasta(path, workspace.temp_directory))
        for suffix, group in groups.items():
            with ExitStack() as files:
                sequencer = Sequencer(files, group.outputs, family.contigs, None, fasta)
                for contig in track_items(contigs, f"Simulating {suffix}", "contigs"):
                    sequencer.sequence_span(
                        (family.draw_methylome(contig, *m) for m in group.members), workspace.workers
                    )
            if group.members:
                columns = {"sample": list(group.cell_types), "cell_type": list(group.cell_types.values())}
                outputs[suffix] = make_table_output(columns | {"file": [path.name for path in group.outputs.paths]})
    base_count, site_count = sum(c.length for c in contigs), sum(len(c.positions) for c in contigs)
    qc = {"bases": base_count, "sites": site_count, "dmrs": len(dmrs), "warnings": []}
    return Result(outputs, qc, (purified, held_out))
