"""Mix purified sequencing samples, by subsampling their molecules or by drawing new calls from their levels."""

import re
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.errors import InputError, require_unique
from methcensus.core.result import Result
from methcensus.core.site_table import SiteTable
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.names import ALIGNMENT_SUFFIXES
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.jobs.simulation.sequencer import SampleSet, Sequencer
from methcensus.jobs.simulation.simulate_arrays import design_mixtures, list_mixed_samples
from methcensus.jobs.simulation.thin_reads import thin_alignments, thin_fragments
from methcensus.loaders.cohort import open_cohort
from methcensus.loaders.purified_counts import CountInputs, CountsInput, resolve_inputs
from methcensus.simulation.options import ReadMixtureOptions
from methcensus.simulation.reads import MethylomeMixture, SequencingDesign

UNITS = {"counts": "calls", "fragments": "fragments", "bam": "reads"}


@define_job("methcensus simulate reads")
def simulate_reads(
    workspace: Workspace,
    options: ReadMixtureOptions,
    samples: TableInput | None,
    fractions: TableInput | None,
    counts: CountsInput | None = None,
    **genome: Any,
) -> Result:
    """`genome` has `fasta` and `regions`. The result's value is the `SampleSet`, cell type count and unit."""
    inputs = resolve_inputs(samples, counts, options.format, **genome)
    sheet, regions = inputs.sheet, inputs.regions
    design = SequencingDesign(options.depth, options.evenness, options.seed, read_regions(regions) if regions else None)
    names, weights, truth = design_mixtures(design.make_rng(), options, sheet, fractions)
    input_format = _detect_input_format(inputs, options.output)
    stems = [re.sub(r"[^\w-]", "_", name)[:100] for name in names]
    outputs = SampleSet(workspace, stems, options.output or input_format, design)
    if not outputs.is_in_memory:
        require_unique(stems, "mixture", f"{fractions}, with only letters, digits and - kept,")
    workspace.declare_outputs([*outputs.indexed_suffixes, "samples.tsv", "truth.tsv"], inputs.paths)
    totals, qc = _mix_samples(workspace, inputs, weights, outputs)
    if not totals.all():
        advice = qc["warnings"][-1] if qc["warnings"] else "Check --regions and --depth."
        raise InputError(f"{names[totals.argmin()]} would be empty: its samples share no site. {advice}")
    unit = UNITS[outputs.format]
    qc["mixtures"] = {
        name: {unit: total, "samples": list_mixed_samples(sheet, row)}
        for name, total, row in zip(names, totals.tolist(), weights, strict=True)
    }
    file_sheet = make_table_output({"sample": names, "file": [path.name for path in outputs.paths]})
    tables = {"samples.tsv": file_sheet, "truth.tsv": truth}
    return Result(tables, qc | {"unlabelled": sheet.unlabelled}, (outputs, len(sheet.types), unit))


def _detect_input_format(inputs: CountInputs, output_format: str | None) -> str:
    paths, sample_count = inputs.paths, len(inputs.sheet.samples)
    if alignment_count := sum(path.suffix.lower() in ALIGNMENT_SUFFIXES for path in paths):
        if alignment_count < sample_count or output_format not in (None, "bam"):
            raise InputError("alignments mix only with each other, and into BAM files. Run read-call on them first.")
        return "bam"
    has_fragments = len(paths) == sample_count and all(CallsFile(p, inputs.file_format).has_fragments for p in paths)
    return "fragments" if has_fragments else "counts"


def _mix_samples(
    workspace: Workspace, inputs: CountInputs, weights: Floats, outputs: SampleSet
) -> tuple[Ints, dict[str, Any]]:
    """Returns each mixture's number of calls, fragments or reads, and the QC values."""
    temp_directory, workers, design, paths = workspace.temp_directory, workspace.workers, outputs.design, outputs.paths
    with ExitStack() as stack:
        genome = stack.enter_context(open_genome_sites(inputs.fasta, temp_directory))
        fasta = genome.fasta if genome else None
        if any(path.suffix.lower() in ALIGNMENT_SUFFIXES for path in inputs.paths):
            return thin_alignments(workspace, inputs.paths, fasta, weights, design, paths), {"warnings": []}
        cohort = stack.enter_context(
            open_cohort(inputs.open_sources(genome), genome, temp_directory, workers, packs_contigs=False)
        )
        design = outputs.design = replace(design, regions=design.regions and cohort.reindex_regions(design.regions))
        if cohort.fragment_files and outputs.format == "fragments":
            return thin_fragments(workspace, cohort, weights, design, paths), cohort.qc | {"warnings": cohort.warnings}
        sequencer = Sequencer(stack, outputs, cohort.contigs, cohort.assembly, fasta)
        for table in cohort.map_bins(lambda table: table, design.regions):
            sequencer.sequence_span((_make_mixture(table, row) for row in weights), workers)
        if dropped_count := cohort.qc["sites_of_unknown_strand"]:
            cohort.warnings.append(f"{dropped_count:,} cytosines of unknown strand are left out. Give --fasta.")
        return sequencer.totals, cohort.qc | {"warnings": cohort.warnings}


def _make_mixture(table: SiteTable, weights: Floats) -> MethylomeMixture:
    """A mixture has only the sites that all of its samples cover, since its level is unknown at the others."""
    methylated, total = table.methylated[weights > 0], table.total[weights > 0]
    is_known = (total > 0).all(axis=0) & ~table.is_ambiguous
    return MethylomeMixture(
        table.span, table.loci[is_known], methylated[:, is_known] / total[:, is_known], weights[weights > 0]
    )
