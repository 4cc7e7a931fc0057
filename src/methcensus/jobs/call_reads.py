"""Call methylation in one pass over each of a sample's files of alignments."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import (
    match_contigs,
    require_same_assembly,
)
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError
from methcensus.core.regions import Regions
from methcensus.core.result import Output, Result
from methcensus.formats.genome.chains import can_lift, lift_to_assembly
from methcensus.formats.genome.fasta import Fasta, open_fasta
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.io.download import resolve_table_path
from methcensus.formats.io.temporary import open_temp_directory
from methcensus.formats.io.text import translate_read_errors
from methcensus.formats.sequencing.alignments import STANDARD_INPUT, open_alignments, read_assembly
from methcensus.formats.sequencing.tallies import format_tallies
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, add_index_suffixes, define_job, make_table_output
from methcensus.loaders.call_store import INDEXED_SUFFIXES, CallStore
from methcensus.reads.alignment_files import AlignedSample, ReferenceGenome
from methcensus.reads.calling import Caller
from methcensus.reads.controls import add_control_regions, find_controls
from methcensus.reads.options import EXPORT_SUFFIXES, CallOptions
from methcensus.reads.sign_off import assess_library


@define_job("read-call")
def call_reads(
    workspace: Workspace,
    options: CallOptions,
    bam: Path,
    lanes: Sequence[Path],
    fasta: Path | None,
    regions: TableInput | str | None,
) -> Result:
    """`lanes` are further files of the same sample."""
    _check_paths([bam, *lanes])
    if not regions:
        options.reject(["min_on_target_rate"], "without --regions")
    if "pat" in options.export and not fasta:
        raise InputError("--export pat numbers the CpGs of the whole genome. Give --fasta.")
    if isinstance(regions, str | Path):
        regions = resolve_table_path(str(regions), "reference", options.accept_licence) if regions else None
    suffixes = ["counts.tsv.gz", *(EXPORT_SUFFIXES[name] for name in options.export)]
    suffixes += [name for name, option in (("fragments.tsv.gz", options.fragments), ("tallies.tsv", regions)) if option]
    index_suffixes = add_index_suffixes(*(suffix for suffix in suffixes if suffix in INDEXED_SUFFIXES))
    workspace.declare_outputs([*suffixes, *index_suffixes], [regions])
    export_paths = {name: workspace.get_path(EXPORT_SUFFIXES[name]) for name in options.export if name != "pat"}
    pat_path = workspace.get_path(EXPORT_SUFFIXES["pat"]) if "pat" in options.export else None

    targets, lift_qc = _lift_targets(read_regions(regions), bam, options) if regions else (None, {})
    # A subdirectory, since an interrupted run may have left files of the same names in the staging directory.
    directory = workspace.stack.enter_context(open_temp_directory(workspace.temp_directory))
    genome = workspace.stack.enter_context(open_fasta(fasta, directory)) if fasta else None
    get_regions = partial(_list_seek_regions, targets, genome, options, str(bam)) if targets else None
    for index, path in enumerate([bam, *lanes]):
        with open_alignments(path, genome, get_regions, directory, workspace.workers, workspace.wrap_progress) as file:
            sample = file.sample
            if not index:
                calls = CallStore(sample, workspace.workers, workspace.stack, directory)
                assemblies = {str(regions): targets.assembly if targets else None, sample.source: calls.qc["assembly"]}
                require_same_assembly(assemblies)
                caller = Caller(sample, _match_genome(genome, sample) if genome else None, targets, options)
            batches = caller.iter_calls(sample, file.indexed_reads, workspace.workers)
            calls.add_batches(batches, options.fragments or bool(pat_path), keep_for_tallies=bool(targets))
    caller.statistics.check_totals(options.mods)
    variants = calls.find_variants()
    if not options.keep_variants:
        calls.exclude_sites(variants.loci)
    rule = caller.statistics.uxm_rule
    tallies = calls.tally_fragments(caller.regions, rule) if caller.regions else None
    calls.quality, qc = assess_library(caller, options, variants, tallies)
    calls.qc |= qc | lift_qc
    if genome and pat_path:
        fragment_qc = calls.qc["fragments"]
        fragment_qc["left_out_of_pat"] = fragment_qc["with_calls"] - calls.write_pat(genome, pat_path)
    outputs = {"counts.tsv.gz": Output(partial(calls.write_counts, export_paths=export_paths), calls.load_counts)}
    if options.fragments:
        outputs["fragments.tsv.gz"] = Output(calls.write_fragments, calls.load_fragments)
    if targets and tallies is not None:
        columns, metadata = format_tallies(targets, tallies, rule, calls.qc["assembly"], calls.quality)
        outputs["tallies.tsv"] = make_table_output(columns, metadata)
    return Result(outputs, calls.qc)


def _check_paths(paths: Sequence[Path]) -> None:
    """Before the first file is read, which may take an hour."""
    identities: dict[tuple[int, int], Path] = {}
    for path in paths:
        if path != STANDARD_INPUT:
            with translate_read_errors(path):
                status = path.stat()
            if (identity := (status.st_dev, status.st_ino)) in identities:
                raise InputError(f"{identities[identity]} and {path} are the same file. Give each lane once.")
            identities[identity] = path


def _list_seek_regions(
    targets: Regions, genome: Fasta | None, options: CallOptions, source: str, contigs: list[str], lengths: I64
) -> Regions:
    """A CRAM could not be decoded at a control that `genome` lacks."""
    controls = find_controls(contigs, lengths, options, source)
    readable = [index for index in controls if not genome or match_contigs([contigs[index]], genome.contigs)[0] >= 0]
    return add_control_regions(targets.reindex_contigs(contigs), readable, lengths)


def _lift_targets(targets: Regions, bam: Path, options: CallOptions) -> tuple[Regions, dict[str, Any]]:
    """The regions on the assembly of `bam`, and the QC of any liftover."""
    if not targets.assembly or not can_lift(targets.assembly, assembly := read_assembly(bam)):
        return targets, {}
    lifted = lift_to_assembly(targets, str(assembly), options.accept_licence, str(bam))
    if not len(rows := np.flatnonzero(lifted.ends > lifted.starts)):
        raise InputError(f"none of the regions, which are on {targets.assembly}, lifts over to {assembly}.")
    qc = {"from": targets.assembly, "regions_without_position": len(targets) - len(rows)}
    return lifted.take_rows(rows), {"liftover": qc}


def _match_genome(fasta: Fasta, sample: AlignedSample) -> ReferenceGenome:
    indices = match_contigs(sample.contigs, fasta.contigs)
    if len(indices) and (indices < 0).all():
        raise InputError(
            f"{fasta.path} looks like another assembly: it has contigs such as {fasta.contigs[0]}, and "
            f"{sample.source} such as {sample.contigs[0]}. Give the FASTA that the reads were aligned to."
        )
    lengths = np.where(indices < 0, 0, fasta.lengths[indices])
    return ReferenceGenome(
        fasta.path, lengths, lambda contig, start, end: fasta.fetch_bases(indices[contig], start, end)
    )
