"""Converted libraries with known methylation and chosen artefacts, for tests and for benchmarks/reads_accuracy.py."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from methcensus.formats.genome.fasta import write_fasta
from methcensus.formats.sequencing.bam_writer import compress_records, encode_reads, write_bam

A, C, G, T = b"ACGT"
MARGIN = 500  # at each end of a contig, in which no fragment starts


@dataclass(frozen=True)
class Genome:
    """The contigs are concatenated. `levels` is each CpG's, at its C and its G."""

    lengths: dict
    bases: np.ndarray
    levels: np.ndarray

    @cached_property
    def offsets(self):
        return np.cumsum([0, *self.lengths.values()])

    @cached_property
    def sites(self):
        return np.flatnonzero((self.bases[:-1] == C) & (self.bases[1:] == G))

    def write_fasta(self, path):
        write_fasta(path, self.lengths, np.split(self.bases, self.offsets[1:-1]))
        return path

    def compute_level_error(self, counts):
        """The level of `counts`, less the true level at the same sites and depths."""
        positions = counts.chrom.map(dict(zip(self.lengths, self.offsets, strict=False))).astype(int) + counts.start
        return (counts.methylated.sum() - self.levels[positions] @ counts.total) / counts.total.sum()


def make_genome(rng, lengths=None, control_levels=None):
    """Levels are correlated within 500 bases. `control_levels` gives some contigs one level throughout."""
    lengths = lengths or {"chr1": 40_000}
    size = sum(lengths.values())
    genome = Genome(lengths, rng.choice(np.array([A, C, G, T], np.uint8), size, p=[0.3, 0.2, 0.2, 0.3]), np.zeros(size))
    regional = np.repeat(rng.beta(0.9, 0.6, size // 500 + 1), 500)[:size]
    levels = (regional + rng.normal(0, 0.08, size)).clip(0, 1)
    for name, level in (control_levels or {}).items():
        index = list(lengths).index(name)
        levels[genome.offsets[index] : genome.offsets[index + 1]] = level
    genome.levels[genome.sites] = genome.levels[genome.sites + 1] = levels[genome.sites]
    return genome


@dataclass(frozen=True)
class Library:
    fragment_count: int = 3000
    layout: str = "shotgun"  # or with fixed ends: rrbs, amplicon (one strand) or digest (both)
    is_paired: bool = True
    read_length: int = 100
    mean_length: int = 167
    is_taps: bool = False
    position_count: int = 150  # of the fragments of RRBS or amplicons
    contig_weights: tuple | None = None  # of each contig's density of fragments
    failure_rate: float = 0.003  # of conversion
    loss_rate: float = 0  # of methylation
    error_rate: float = 0.002
    fill_in: tuple = (0, 0)  # the range of the number of unmethylated bases at the 3' end
    mean_overhang: float = 0  # of further such bases, with an exponential distribution
    raised_cycles: tuple = (1, 0, 0)  # the mate, start and stop of cycles at which every CpG reads methylated
    escaped_proportion: float = 0
    copy_count: int = 1  # of each molecule, by PCR
    marking: str | None = None  # of duplicates: by position, or by umi
    variants: tuple = ()  # the position of each C>T or G>A change, and its allele frequency

    def change(self, **changes):
        return replace(self, **changes)


def _draw_fragments(rng, genome, library):
    """Each fragment's start in the concatenated genome, its length, and whether it is of the top strand."""
    count = library.fragment_count if library.layout == "shotgun" else library.position_count
    weights = np.diff(genome.offsets) * np.array(library.contig_weights or 1.0)
    contigs = rng.choice(len(weights), count, p=weights / weights.sum())
    starts = rng.integers(genome.offsets[contigs] + 1, genome.offsets[contigs + 1] - MARGIN)
    lengths = rng.normal(library.mean_length, 30, count).clip(library.read_length, MARGIN - 100).astype(int)
    is_top = rng.random(count) < 0.5
    if library.layout == "rrbs":  # from the C of one CpG to the G of another, which end repair has filled in
        starts, ends = (genome.sites[np.searchsorted(genome.sites, values)] for values in (starts, starts + lengths))
        lengths = np.maximum(ends + 2 - starts, library.read_length)
    if library.layout == "shotgun":
        return starts, lengths, is_top
    rows = rng.integers(0, count, library.fragment_count)
    return starts[rows], lengths[rows], is_top[rows] if library.layout == "amplicon" else rng.random(len(rows)) < 0.5


def _convert_molecules(rng, genome, library, starts, lengths, is_top):
    """Fragments × bases from the left end. Also returns which bases are the cytosines of CpGs."""
    columns = np.arange(lengths.max())
    positions = np.minimum(starts[:, None] + columns, len(genome.bases) - 1)
    bases, levels, is_top = genome.bases[positions], genome.levels[positions], is_top[:, None]
    is_cpg = np.isin(positions - ~is_top, genome.sites)
    for position, frequency in library.variants:
        is_carrier = rng.random((len(starts), 1)) < frequency
        bases[is_carrier & (positions == position)] = T if genome.bases[position] == C else A
        levels[is_carrier & (positions == position + (1 if genome.bases[position] == C else -1))] = 0
    # Most of a molecule's CpGs share one draw, as neighbouring CpGs of one cell do.
    draws = np.where(rng.random(bases.shape) < 0.7, rng.random((len(starts), 1)), rng.random(bases.shape))
    filled = rng.integers(library.fill_in[0], library.fill_in[1] + 1, (len(starts), 1))
    filled = filled + rng.exponential(library.mean_overhang, filled.shape).astype(int)
    is_original = np.where(is_top, lengths[:, None] - 1 - columns, columns) >= filled
    is_methylated = (draws < levels) & is_original & (rng.random(bases.shape) >= library.loss_rate)
    is_converted = (is_methylated == library.is_taps) & (rng.random(bases.shape) >= library.failure_rate)
    is_converted &= (bases == np.where(is_top, C, G)) & (rng.random(filled.shape) >= library.escaped_proportion)
    return np.where(is_converted, np.where(is_top, T, A), bases).astype(np.uint8), is_cpg


def write_library(rng, genome, library, path):
    """A sorted and indexed BAM."""
    starts, lengths, is_top = _draw_fragments(rng, genome, library)
    molecules, is_cpg = _convert_molecules(rng, genome, library, starts, lengths, is_top)
    ids = np.repeat(np.arange(len(starts)), library.copy_count)
    starts, lengths, is_top = starts[ids], lengths[ids], is_top[ids]
    keys = ids if library.marking == "umi" else (2 * starts + is_top) * MARGIN * 2 + lengths
    is_marked = ~np.isin(np.arange(len(ids)), np.unique(keys, return_index=True)[1]) & bool(library.marking)
    contigs = np.searchsorted(genome.offsets, starts, "right") - 1
    left, size, parts = starts - genome.offsets[contigs], library.read_length, []
    for mate in (1, 2)[: 1 + library.is_paired]:
        is_reverse = is_top == (mate == 2)
        offsets = (lengths - size) * is_reverse
        cells = ids[:, None], offsets[:, None] + np.arange(size)
        bases, cycles = molecules[cells], np.where(is_reverse[:, None], np.arange(size)[::-1], np.arange(size))
        raised_mate, first_cycle, stop_cycle = library.raised_cycles
        is_raised = is_cpg[cells] & (cycles >= first_cycle) & (cycles < stop_cycle) & (mate == raised_mate)
        bases = np.where(is_raised, np.where(is_top, C, G)[:, None], bases).astype(np.uint8)
        is_error = rng.random(bases.shape) < library.error_rate * 4 / 3
        bases[is_error] = rng.choice([A, C, G, T], is_error.sum())
        fields = {"contig": contigs, "position": left + offsets, "flag": 0x10 * is_reverse + 0x400 * is_marked}
        if library.is_paired:
            fields["flag"] += 3 + 0x40 * mate + 0x20 * ~is_reverse
            fields |= {"mate_contig": contigs, "mate_position": left + lengths - size - offsets}
            fields["insert_size"] = np.where(is_reverse, -lengths, lengths)
        names, tags = np.array([b"%08d" % i for i in range(len(ids))]), np.where(is_top, b"XGZCT\0", b"XGZGA\0")
        parts.append(encode_reads(names, bases, tags.astype("S6"), mapq=60, quality=37, **fields))
    with write_bam(Path(path), genome.lengths, genome.lengths.values(), in_order=False) as stream:
        stream.writelines(map(compress_records, parts))
    return path
