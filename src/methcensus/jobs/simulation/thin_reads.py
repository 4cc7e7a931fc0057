"""Mix purified sequencing samples by subsampling their fragments or alignments."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import translate_loci
from methcensus.core.dtypes import I64, Floats, Ints, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.fragments import Fragments
from methcensus.core.regions import Regions
from methcensus.formats.genome.fasta import Fasta
from methcensus.formats.io.external_sort import open_spill
from methcensus.formats.io.tabix import open_table_writer
from methcensus.formats.sequencing.alignments import open_alignments
from methcensus.formats.sequencing.bam_writer import compress_records, write_bam
from methcensus.formats.sequencing.fragments import encode_fragments, format_fragments_header
from methcensus.jobs.job import Workspace
from methcensus.loaders.cohort import BIN_BITS, CohortCounts
from methcensus.reads.alignment_files import AlignedSample
from methcensus.simulation.reads import SequencingDesign, compute_sampling_rates, select_mapped_records

MIXTURE_SHIFT = 42  # an external sort key has the mixture's index above the index of the genomic bin


def thin_fragments(
    workspace: Workspace, cohort: CohortCounts, weights: Floats, design: SequencingDesign, paths: list[Path]
) -> Ints:
    """`weights` is mixtures × samples. Returns the number of fragments written to each of `paths`."""

    def read_batches(sample: int) -> Iterator[Fragments]:
        for batch in cohort.fragment_files[sample].iter_fragments():
            calls = 2 * translate_loci(batch.calls >> 1, batch.contigs, cohort.contigs) + (batch.calls & 1)
            batch = replace(batch, contigs=cohort.contigs, calls=calls, phases=None)  # donors share no haplotypes
            is_included = design.regions.overlaps_any(batch.first_loci, batch.last_loci + 1) if design.regions else True
            rows = np.flatnonzero(np.broadcast_to(is_included, len(batch)))
            yield batch.take_rows(rows[np.argsort(batch.first_loci[rows], kind="stable")])

    if design.regions:
        fragment_counts = [sum(int(b.copies.sum()) for b in read_batches(s)) for s in range(len(cohort.samples))]
        depths = np.array(fragment_counts) / len(design.regions)
    else:
        sums = cohort.map_bins(
            lambda table: np.append(table.total.sum(axis=1, dtype=float), table.total.any(axis=0).sum())
        )
        *call_counts, site_count = np.sum(list(sums), axis=0)
        depths = np.array(call_counts) / site_count
    rates, totals = (
        compute_sampling_rates(weights, depths, design.depth, cohort.samples),
        np.zeros(len(paths), np.int64),
    )
    with open_spill(workspace.temp_directory) as spill:
        for sample in np.flatnonzero(rates.any(axis=0)).tolist():
            rng = design.make_rng(sample)
            for batch in read_batches(sample):
                relative_depths = design.get_relative_depth(batch.first_loci)
                for mixture in np.flatnonzero(rates[:, sample]).tolist():
                    copies = rng.binomial(batch.copies, np.minimum(rates[mixture, sample] * relative_depths, 1))
                    retained = replace(batch, contigs=[], copies=copies).take_rows(np.flatnonzero(copies))
                    totals[mixture] += copies.sum()
                    bins = retained.first_loci >> BIN_BITS
                    for start, stop in pairwise([*find_run_starts(bins).tolist(), len(retained)]):
                        spill.add_part(mixture << MIXTURE_SHIFT | int(bins[start]), retained.slice_rows(start, stop))
        for mixture, path in enumerate(paths):
            with open_table_writer(path, format_fragments_header(cohort.assembly), cohort.contigs) as table:
                for group in spill.iter_groups(mixture << MIXTURE_SHIFT, mixture + 1 << MIXTURE_SHIFT):
                    joined = replace(Fragments.concatenate(group), contigs=cohort.contigs)
                    table.write_rows(encode_fragments(joined.take_rows(np.argsort(joined.first_loci, kind="stable"))))
    return totals


def thin_alignments(
    workspace: Workspace,
    bams: list[Path],
    fasta: Fasta | None,
    weights: Floats,
    design: SequencingDesign,
    paths: list[Path],
) -> Ints:
    """`bams` may be CRAM or SAM. Returns the number of records in each of `paths`. Mates are sampled together."""

    def open_sample(path: Path) -> Iterator[AlignedSample]:
        with open_alignments(path, fasta, None, workspace.temp_directory, workspace.workers, lambda s, _: s) as file:
            yield file.sample

    coverages, covered, first = np.zeros(len(bams)), np.zeros((2, 0), np.int64), None
    for index, path in enumerate(bams):
        for sample in open_sample(path):
            first = first or sample
            if sample.contigs != first.contigs or (sample.lengths != first.lengths).any():
                raise InputError(f"{path} and {bams[0]} list different contigs. Align them to one genome.")
            regions = design.regions and design.regions.reindex_contigs(sample.contigs)
            intervals = [covered]
            for records in sample.batches:
                molecules = select_mapped_records(records, regions, 0)
                starts, ends = records.starts[molecules.rows], records.ends[molecules.rows]
                coverages[index] += molecules.weights.sum() if regions else (ends - starts).sum()
                intervals.append(_merge_intervals(starts, ends))
            covered = _merge_intervals(*np.hstack(intervals))
    assert first
    depths = coverages / (len(design.regions) if design.regions else max(np.diff(covered, axis=0).sum(), 1))
    rates, totals = compute_sampling_rates(weights, depths, design.depth, bams), np.zeros(len(paths), np.int64)
    with ExitStack() as stack:
        streams = [stack.enter_context(write_bam(path, first.contigs, first.lengths, in_order=False)) for path in paths]
        for index in np.flatnonzero(rates.any(axis=0)).tolist():
            for records in (records for sample in open_sample(bams[index]) for records in sample.batches):
                for mixture in np.flatnonzero(rates[:, index]).tolist():
                    molecules = select_mapped_records(
                        records, regions, int(design.make_rng(mixture, index).integers(1 << 62))
                    )
                    retained = molecules.draws < rates[mixture, index] * design.get_relative_depth(molecules.loci)
                    data = records.data[
                        concatenate_ranges(records.offsets[molecules.rows[retained]], molecules.sizes[retained])
                    ]
                    streams[mixture].write(compress_records(data.data))
                    totals[mixture] += np.count_nonzero(retained)
    return totals


def _merge_intervals(starts: I64, ends: I64) -> I64:
    return np.array(Regions([], starts, ends, []).merged)
