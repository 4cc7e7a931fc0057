"""Simulated sequencing of mixtures: counts or reads drawn from known levels, and subsampling of real alignments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from methcensus.core.binary import read_i32, read_u8
from methcensus.core.coordinates import POSITION_BITS
from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, U8, Bools, Floats, I64x2, Ints, compute_offsets, concatenate_ranges
from methcensus.core.errors import InputError
from methcensus.core.fragments import Fragments
from methcensus.core.jit import kernel
from methcensus.core.regions import Regions
from methcensus.reads.records import MATE_UNMAPPED, PAIRED, Records, parse_record

READ_LENGTH = 100
CONVERSION_RATE = 0.997  # of cytosines outside CpGs. At CpGs, the level includes failed conversion
CORRELATED_PROPORTION = 0.5  # of molecules whose sites all use one random draw
TILE_BITS = 10  # depth varies between tiles of 2**TILE_BITS bases
A, C, G, T, N = b"ACGTN"
_TILE_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_FNV_PRIME, _NAME_HASH_FACTOR = np.uint64(0x100000001B3), np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True)
class MethylomeMixture:
    """The methylomes in one sample and their fractions, over a span of one contig."""

    span: range
    loci: I64
    levels: Floats  # methylomes × sites
    fractions: Floats


@dataclass(frozen=True)
class SequencingDesign:
    depth: float  # calls per site, or reads per region if `regions` is set
    evenness: float = 1
    seed: int = 0
    regions: Regions | None = None

    @cached_property
    def _weights(self) -> Floats:
        variance = (1 / self.evenness - 1) ** 2
        return self.make_rng(0).gamma(1 / variance, variance, 1 << 16) if variance else np.ones(1 << 16)

    def make_rng(self, *key: int) -> np.random.Generator:
        """Each `key` has an independent random stream, so results do not depend on thread scheduling."""
        return np.random.default_rng([self.seed, len(key), *key])

    def get_relative_depth(self, loci: Ints) -> Floats:
        """Gamma weights with mean 1 and coefficient of variation 1/evenness − 1, the same in every sample."""
        return self._weights[(loci >> TILE_BITS).astype(np.uint64) * _TILE_HASH_FACTOR >> np.uint64(48)]

    def draw_counts(self, sample: int, mixture: MethylomeMixture, contigs: list[str]) -> Counts:
        rng = self.make_rng(sample, mixture.span.start)
        in_regions = self.regions.overlaps_any(mixture.loci, mixture.loci + 1) if self.regions else True
        total = rng.poisson(self.depth * self.get_relative_depth(mixture.loci) * in_regions)
        methylated = rng.binomial(total, np.clip(mixture.fractions @ mixture.levels, 0, 1))
        return Counts(contigs, mixture.loci, methylated, total).take_rows(total > 0)

    def draw_read_starts(self, sample: int, mixture: MethylomeMixture, contig_end: int) -> I64:
        """Draw sorted start loci, restricted to those at which a read overlaps a site."""
        if self.regions:
            starts, stops = (np.searchsorted(mixture.loci, edges) for edges in self.regions.merged)
            lows = mixture.loci[starts[stops > starts]] + 2 - READ_LENGTH
            highs = mixture.loci[stops[stops > starts] - 1] + 1
            density = self.depth / (highs - lows)
        else:
            highs = mixture.loci + 1
            lows = np.maximum(highs - READ_LENGTH, np.append(0, highs)[:-1])
            density = np.full(len(lows), self.depth / READ_LENGTH)
        lows, highs = np.maximum(lows, mixture.span.start), np.minimum(highs, contig_end - READ_LENGTH + 1)
        rng = self.make_rng(sample, mixture.span.start)
        read_counts = rng.poisson(np.maximum(highs - lows, 0) * density * self.get_relative_depth(lows))
        return np.sort(rng.integers(np.repeat(lows, read_counts), np.repeat(highs, read_counts)))


@dataclass(frozen=True)
class Reads:
    """Sorted single-end reads of READ_LENGTH bases. Read i has `calls[bounds[i]:bounds[i + 1]]`, which may be empty."""

    starts: I64  # loci
    is_bottom: Bools  # whether the converted strand is the bottom strand
    bounds: I64
    calls: I64  # encoded as in Fragments

    def to_fragments(self, contigs: list[str]) -> Fragments:
        rows = np.flatnonzero(np.diff(self.bounds))
        fragments = Fragments(contigs, self.bounds, self.calls, np.ones_like(self.starts))
        return fragments.take_rows(rows[np.argsort(self.calls[self.bounds[rows]] >> 1, kind="stable")])


def draw_reads(rng: np.random.Generator, starts: I64, mixture: MethylomeMixture) -> Reads:
    """Draw each read's strand, its methylome in `mixture`, and its calls."""
    is_bottom = rng.random(len(starts)) < 0.5
    start_indices, stop_indices = (np.searchsorted(mixture.loci, starts + end - is_bottom) for end in (0, READ_LENGTH))
    site_counts = stop_indices - start_indices
    sites, read_indices = concatenate_ranges(start_indices, site_counts), np.repeat(np.arange(len(starts)), site_counts)
    methylomes = rng.choice(len(mixture.fractions), len(starts), p=mixture.fractions)
    is_correlated = rng.random(len(starts)) < CORRELATED_PROPORTION
    draws = np.where(is_correlated[read_indices], rng.random(len(starts))[read_indices], rng.random(len(sites)))
    calls = 2 * mixture.loci[sites] + (draws < mixture.levels[methylomes[read_indices], sites])
    return Reads(starts, is_bottom, compute_offsets(site_counts), calls)


def convert_bases(rng: np.random.Generator, reads: Reads, sequence: U8, origin: int) -> NDArray[np.uint8]:
    """Return reads × bases after bisulfite conversion. `sequence` starts at locus `origin`. Uncalled CpGs are N."""
    is_cpg = np.append((sequence[:-1] == C) & (sequence[1:] == G), False)
    top, bottom = sequence.copy(), sequence.copy()
    top[sequence == C], bottom[sequence == G] = T, A
    top[is_cpg], bottom[np.roll(is_cpg, 1)] = N, N
    offsets, windows = reads.starts - origin, sliding_window_view(np.append(top, bottom), READ_LENGTH)
    bases = windows[offsets + reads.is_bottom * len(sequence)]
    rows, columns = np.divmod(rng.integers(0, bases.size, rng.binomial(bases.size, 1 - CONVERSION_RATE)), READ_LENGTH)
    unconverted = bases[rows, columns] != N
    bases[rows[unconverted], columns[unconverted]] = sequence[offsets[rows[unconverted]] + columns[unconverted]]
    read_indices = np.repeat(np.arange(len(offsets)), np.diff(reads.bounds))
    strands = reads.is_bottom[read_indices].astype(np.intp)
    called_bases = np.array([[T, C], [A, G]], np.uint8)[strands, reads.calls & 1]
    bases[read_indices, (reads.calls >> 1) + strands - reads.starts[read_indices]] = called_bases
    return bases


def compute_sampling_rates(proportions: Floats, depths: Floats, depth: float, samples: Sequence[object]) -> Floats:
    """Return the probability that a sample's molecule is in a mixture. Sampling is without replacement."""
    rates = proportions * depth / np.maximum(depths, 1e-300)
    if rates.max() > 1 + 1e-9:
        limiting = int(np.argmax(rates.max(axis=0)))
        raise InputError(
            f"{samples[limiting]} has a depth of {depths[limiting]:.3g}, too low for its fraction of a mixture. "
            f"Give a --depth under {depth / rates.max():.3g}."
        )
    return rates


@dataclass(frozen=True)
class MappedRecords:
    """The mapped records of a batch. Mates have the same locus and the same draw."""

    rows: I64
    sizes: I64  # bytes
    loci: I64
    draws: F64  # uniform from 0 to 1, from a hash of the read name
    weights: F64  # 1 / the number of records in the molecule


def select_mapped_records(records: Records, regions: Regions | None, salt: int) -> MappedRecords:
    """Select the mapped records. If `regions` is given, the read or its insert must overlap one."""
    fields, draws = np.empty((4, len(records)), np.int64), np.empty(len(records))
    _decode_records(records.data, records.offsets, salt, fields, draws)
    sizes, loci, insert_sizes, record_counts = fields
    selected = records.starts >= 0
    if regions:
        selected &= regions.overlaps_any(loci, np.where(insert_sizes > 0, loci + insert_sizes, records.ends))
    rows = np.flatnonzero(selected)
    return MappedRecords(rows, sizes[rows], loci[rows], draws[rows], 1 / record_counts[rows])


@kernel
def _decode_records(data: U8, offsets: I64, salt: int, fields: I64x2, draws: F64) -> None:
    for row in range(len(offsets)):
        offset = offsets[row]
        read = parse_record(data, offset)
        locus, paired = (read.contig << POSITION_BITS) + read.position, read.flag & (PAIRED | MATE_UNMAPPED) == PAIRED
        mate = (read_i32(data, offset + 24) << POSITION_BITS) + read_i32(data, offset + 28)
        fields[0, row], fields[1, row] = read.end_offset - offset, min(locus, mate) if paired and mate >= 0 else locus
        fields[2, row], fields[3, row] = abs(read_i32(data, offset + 32)) * paired, 1 + paired
        name_hash = np.uint64(salt)
        for index in range(read.name_offset, read.cigar_offset):
            name_hash = (name_hash ^ np.uint64(read_u8(data, index))) * _FNV_PRIME
        for _ in range(2):  # avalanche, so that names that differ in one digit have independent draws
            name_hash = (name_hash ^ name_hash >> np.uint64(31)) * _NAME_HASH_FACTOR
        draws[row] = (name_hash >> np.uint64(11)) / 2.0**53
