"""Simulate sequencing of known methylomes, as counts, fragments or BAM records."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, POSITION_BITS, POSITION_MASK, get_positions, match_contigs
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, U8
from methcensus.core.errors import InputError
from methcensus.core.parallel import Workers
from methcensus.formats.genome.fasta import Fasta
from methcensus.formats.io.tabix import EncodedRows, open_table_writer
from methcensus.formats.sequencing.bam_writer import compress_records, encode_reads, write_bam
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.counts import encode_counts, format_counts_header
from methcensus.formats.sequencing.fragments import encode_fragments, format_fragments_header
from methcensus.jobs.job import Workspace, add_index_suffixes
from methcensus.reads.records import REVERSE
from methcensus.simulation.options import MAX_OPEN_SAMPLES
from methcensus.simulation.reads import READ_LENGTH, MethylomeMixture, SequencingDesign, convert_bases, draw_reads

BLOCK_READS = 20_000
STRAND_TAGS = np.array([b"XGZCT", b"XGZGA"], "S6")
QUALITY, MAPQ, NAME_DIGITS = 37, 60, 13

type Chunk = tuple[
    int, int, EncodedRows | bytes | Counts
]  # the sample's index, its number of calls or reads, and the data


class SampleSet:
    """Samples that are sequenced by one `design`. Without a prefix, counts stay in memory and fragments in TMPDIR."""

    def __init__(
        self, workspace: Workspace, stems: Sequence[str], output_format: str, design: SequencingDesign
    ) -> None:
        self.format, self.design, self._workspace = output_format, design, workspace
        self.is_in_memory = output_format == "counts" and workspace.prefix is None
        if len(stems) > MAX_OPEN_SAMPLES and not self.is_in_memory:
            raise InputError(
                f"{len(stems):,} samples exceed the limit of {MAX_OPEN_SAMPLES} open files. Request fewer."
            )
        self.suffixes = [f"{stem}.bam" if self.format == "bam" else f"{stem}.{self.format}.tsv.gz" for stem in stems]
        self.buffers: list[list[Counts]] = [[] for _ in stems]

    @property
    def indexed_suffixes(self) -> list[str]:
        if self.format == "bam":
            return [suffix + index for suffix in self.suffixes for index in ("", ".bai")]
        return add_index_suffixes(*self.suffixes)

    @property
    def paths(self) -> list[Path]:
        """Available after `Workspace.declare_outputs`."""
        if self._workspace.prefix is None and self.format != "bam":
            return [] if self.is_in_memory else [self._workspace.temp_directory / name for name in self.suffixes]
        return [self._workspace.get_path(suffix) for suffix in self.suffixes]

    def load_samples(self) -> list[Any]:
        """A DataFrame of counts or fragments for each sample, or the final path of its BAM file."""
        from methcensus.formats.tables.dataframe import make_counts_frame, make_fragments_frame  # imports pandas

        if self.is_in_memory:
            return [make_counts_frame(Counts.concatenate(parts)) for parts in self.buffers]
        if self.format == "bam":
            return [Path(f"{self._workspace.prefix}.{suffix}") for suffix in self.suffixes]
        files = map(CallsFile, self.paths)
        return [
            make_counts_frame(f.read_counts()) if self.format == "counts" else make_fragments_frame(f.read_fragments())
            for f in files
        ]


class Sequencer:
    """Writes all samples of `outputs` in one pass over the genome. The files are complete when `stack` closes."""

    def __init__(
        self, stack: ExitStack, outputs: SampleSet, contigs: list[str], assembly: str | None, fasta: Fasta | None
    ) -> None:
        self._outputs, self._design, self._contigs = outputs, outputs.design, contigs
        self._fasta = fasta if outputs.format == "bam" else None
        self.totals = np.zeros(len(outputs.suffixes), np.int64)  # each sample's calls or reads
        self._next_serials = np.zeros_like(self.totals)  # each sample's next read number
        self._fasta_indices = match_contigs(contigs, fasta.contigs if fasta else [])
        self._lengths = np.append(fasta.lengths if fasta else [], MAX_POSITION).astype(np.int64)[self._fasta_indices]
        if outputs.format != "bam":
            header = (format_counts_header if outputs.format == "counts" else format_fragments_header)(assembly)
            self._tables = [stack.enter_context(open_table_writer(path, header, contigs)) for path in outputs.paths]
        elif not fasta:
            raise InputError("--output bam needs the genome sequence. Give --fasta, or choose another --output.")
        elif (self._fasta_indices < 0).any():
            raise InputError(f"{fasta.path} lacks {contigs[self._fasta_indices.argmin()]}. Give the samples' genome.")
        else:
            self._streams = [stack.enter_context(write_bam(path, contigs, self._lengths)) for path in outputs.paths]

    def sequence_span(self, mixtures: Iterator[MethylomeMixture], workers: Workers) -> None:
        """`mixtures` has each sample's methylomes in the next span of the genome."""
        if self._outputs.format == "counts":
            chunks = workers.map(lambda task: self._draw_counts(*task), enumerate(mixtures))
        else:
            tasks = (task for sample, mixture in enumerate(mixtures) for task in self._split_reads(sample, mixture))
            chunks = workers.map(lambda task: self._draw_reads(*task), tasks)
        for sample, count, data in chunks:
            self.totals[sample] += count
            if isinstance(data, Counts):
                self._outputs.buffers[sample].append(data)
            elif isinstance(data, EncodedRows):
                self._tables[sample].write_rows(data)
            else:
                self._streams[sample].write(data)

    def _draw_counts(self, sample: int, mixture: MethylomeMixture) -> Chunk:
        counts = self._design.draw_counts(sample, mixture, self._contigs)
        return sample, int(counts.total.sum()), counts if self._outputs.is_in_memory else encode_counts(counts)

    def _split_reads(
        self, sample: int, mixture: MethylomeMixture
    ) -> Iterator[tuple[int, MethylomeMixture, I64, int, U8 | None]]:
        """Draw the read starts, and yield the arguments of `_draw_reads` for each block of them."""
        contig, fasta = mixture.span.start >> POSITION_BITS, self._fasta
        length = int(self._lengths[contig])
        starts = self._design.draw_read_starts(sample, mixture, (contig << POSITION_BITS) + length)
        serial = int(self._next_serials[sample])
        self._next_serials[sample] += len(starts)
        # Reads with the same start stay in one block, which keeps their first calls sorted across blocks.
        for first, stop in pairwise([*np.unique(np.searchsorted(starts, starts[::BLOCK_READS])).tolist(), len(starts)]):
            low, high = int(starts[first]) & POSITION_MASK, (int(starts[stop - 1]) & POSITION_MASK) + READ_LENGTH
            bases = (
                fasta.fetch_bases(self._fasta_indices[contig], max(low - 1, 0), min(high + 1, length))
                if fasta
                else None
            )
            yield sample, mixture, starts[first:stop], serial + first, bases

    def _draw_reads(self, sample: int, mixture: MethylomeMixture, starts: I64, serial: int, bases: U8 | None) -> Chunk:
        rng = self._design.make_rng(sample, mixture.span.start, serial)
        reads = draw_reads(rng, starts, mixture)
        if bases is None:
            return sample, len(starts), encode_fragments(reads.to_fragments(self._contigs))
        origin = int(starts[0]) - bool(starts[0] & POSITION_MASK)
        sequences = convert_bases(rng, reads, bases & np.uint8(0xDF), origin)  # the mask converts to upper case
        numbers = sample * 10 ** (NAME_DIGITS - 3) + serial + np.arange(len(starts))
        digits = (numbers[:, None] // 10 ** np.arange(NAME_DIGITS)[::-1] % 10 + ord("0")).astype(np.uint8)
        fields = {
            "contig": origin >> POSITION_BITS,
            "position": get_positions(starts),
            "flag": REVERSE * reads.is_bottom,
        }
        names, tags = digits.view(f"S{NAME_DIGITS}")[:, 0], STRAND_TAGS[reads.is_bottom.astype(np.intp)]
        records = encode_reads(names, sequences, tags, mapq=MAPQ, quality=QUALITY, **fields)
        return sample, len(starts), compress_records(records)
