"""Simulate a sample with known profiles and i-DMRs."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.counts import Counts
from methcensus.core.errors import UsageError
from methcensus.core.options import reject_inputs
from methcensus.core.parallel import split_range
from methcensus.core.result import Output, Result
from methcensus.formats.genome.regions import write_bed
from methcensus.formats.io.tabix import EncodedRows, open_table_writer
from methcensus.formats.results.profile_truth import read_populations, write_populations
from methcensus.formats.sequencing.counts import encode_counts, format_counts_header
from methcensus.formats.sequencing.fragments import encode_fragments, format_fragments_header
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, add_index_suffixes, define_job
from methcensus.loaders.sequenced_sample import SampleInput, open_sample, read_target_regions
from methcensus.simulation.subpopulations import Populations, estimate_populations, simulate_sample
from methcensus.subpopulations.options import SubpopulationDesign

BLOCK_ROWS = 1 << 16


@define_job("methcensus simulate subpopulations")
def simulate_subpopulations(
    workspace: Workspace,
    options: SubpopulationDesign,
    levels: Sequence[SampleInput] | None,
    truth: Path | Populations | None,
    format: str | None,
    fasta: Path | None,
    regions: TableInput | None,
    genes: Path | None,
) -> Result:
    if levels and truth:
        raise UsageError("give --levels or --truth, not both.")
    if not levels:
        reject_inputs("without --levels", format=format)
    if levels or truth:
        options.reject(["windows"], "with --levels or --truth")
    else:
        reject_inputs("without --levels or --truth", regions=regions, genes=genes)
    tables = ["counts.tsv.gz", "fragments.tsv.gz"] if options.read_length else ["counts.tsv.gz"]
    workspace.declare_outputs([*add_index_suffixes(*tables), "regions.bed", "truth.tsv.gz"])
    targets, workers = read_target_regions(regions, genes, options), workspace.workers
    samples = [
        workspace.stack.enter_context(open_sample(file, format, fasta, workspace.temp_directory, workspace.threads))
        for file in levels or ()
    ]
    assemblies = {sample.source: sample.assembly for sample in samples}
    assembly = require_same_assembly(assemblies | {"the regions": targets.assembly if targets else None})
    source = read_populations(truth) if truth else None
    if samples:
        source = estimate_populations([Counts.concatenate(list(sample.iter_counts())) for sample in samples])
    mixture = simulate_sample(options, source, targets)
    counts, fragments, windows = mixture.counts, mixture.fragments, mixture.truth.sites.regions

    def make_output[T](header: str, encode: Callable[[T], EncodedRows], batches: Iterable[T]) -> Output:
        def write_batches(path: Path) -> None:
            with open_table_writer(path, header, counts.contigs) as writer:
                for chunk in workers.map(encode, batches):
                    writer.write_rows(chunk)

        return Output(write_batches)

    count_batches = map(counts.take_rows, split_range(len(counts), BLOCK_ROWS))
    outputs = {
        "counts.tsv.gz": make_output(format_counts_header(assembly), encode_counts, count_batches),
        "regions.bed": Output(lambda path: write_bed(path, windows)),
        "truth.tsv.gz": Output(lambda path: write_populations(path, mixture.populations)),
    }
    if fragments:
        batches = (fragments.slice_rows(rows.start, rows.stop) for rows in split_range(len(fragments), BLOCK_ROWS))
        outputs["fragments.tsv.gz"] = make_output(format_fragments_header(assembly), encode_fragments, batches)
    qc = {"inputs": [sample.qc for sample in samples], "fractions": mixture.populations.fractions}
    totals = {"sites": len(counts), "regions": len(windows), "dmrs": len(mixture.truth.find_dmrs())}
    warnings = [warning for sample in samples for warning in sample.warnings]
    return Result(outputs, qc | totals | {"warnings": warnings}, mixture)
