"""Simulated subpopulations: their methylomes and DMRs, the truth for scoring, and counts or reads of their mixture."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from methcensus.core.coordinates import translate_loci
from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, Bools, F64x2, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.fragments import Fragments
from methcensus.core.jit import kernel
from methcensus.core.regions import Regions
from methcensus.subpopulations.fitting import normalise_proportions
from methcensus.subpopulations.options import TILE_SIZE, SubpopulationDesign
from methcensus.subpopulations.pair_counts import LEVEL_RANGE, MIN_DEPTH, mark_differing, smooth_levels
from methcensus.subpopulations.sites import Sites, group_by_region, group_by_tile
from methcensus.subpopulations.solution import Runs, find_true_runs

BINARY_LEVELS = 0.01, 0.98
SITE_DENSITIES = 0.085, 0.0125  # sites per base: the excess in a CpG island, and the baseline
DMR_SIZE_RANGE = 5, 30  # sites in an inserted DMR
MIN_LEVEL_MARGIN = 0.25  # a DMR is inserted only where every level is at least this far from 0.5
CORRELATION_LENGTH = 100  # bases over which the correlation of a molecule's calls decays by e
MAX_CALLS = 100_000_000
MIN_DMR_SITES, MIN_DMR_LENGTH = 4, 50  # the definition of a true DMR


def generate_methylome(rng: np.random.Generator, n_windows: int) -> tuple[Sites, F64x2]:
    """Windows with a central CpG island, usually unmethylated, and disordered levels on its shores and in patches."""
    starts = TILE_SIZE * (1 + 2 * np.arange(n_windows))
    half_widths = rng.uniform(200, 700, n_windows)  # of the islands
    spans = np.concatenate([half_widths, np.full(n_windows, TILE_SIZE / 2)])
    span_indices = np.repeat(np.arange(2 * n_windows), rng.poisson(2 * spans * np.repeat(SITE_DENSITIES, n_windows)))
    offsets = (TILE_SIZE / 2 + spans[span_indices] * rng.uniform(-1, 1, len(span_indices))).astype(np.int64) // 2 * 2
    loci = np.sort(starts[span_indices % n_windows] + offsets)
    loci = loci[find_run_starts(loci)]
    window = loci // (2 * TILE_SIZE)
    shore_distance = np.abs(loci - starts[window] - TILE_SIZE / 2) - half_widths[window]
    is_unmethylated = (rng.random(n_windows) < 0.8)[window]
    logits = np.where(is_unmethylated, np.interp(shore_distance, [0, 400], [-5, 2.8]), 2.8)
    patches = _draw_correlated_normals(rng, np.exp(-np.diff(loci, prepend=0) / 1000))
    logits += np.where(logits > 0, -2.5 * np.maximum(patches - 0.5, 0), 0) + rng.normal(0, 0.8, len(loci))
    names = [f"window{index + 1}" for index in range(n_windows)]
    counts = Counts(["chr1"], loci, np.zeros_like(loci), np.ones_like(loci))
    regions = Regions(counts.contigs, starts, starts + TILE_SIZE, names)
    return group_by_region(counts, None, regions), 1 / (1 + np.exp(-logits[:, None]))


def insert_dmrs(rng: np.random.Generator, sites: Sites, levels: F64, n_populations: int, dmr_share: float) -> F64x2:
    """Rows × populations. Each minor population gets a block of inverted levels in `dmr_share` of the regions."""
    table = np.repeat(levels[:, None], n_populations, axis=1)
    unusable = np.abs(levels - 0.5) < MIN_LEVEL_MARGIN
    for population in range(n_populations - 1):
        pending = np.flatnonzero(rng.random(len(sites.regions)) < dmr_share)
        for _ in range(20):  # retry at another position in the regions whose block was invalid
            lengths = rng.integers(DMR_SIZE_RANGE[0], DMR_SIZE_RANGE[1] + 1, len(pending))
            starts = rng.integers(sites.bounds[pending], sites.bounds[pending + 1])
            stops = np.minimum(starts + lengths, sites.bounds[pending + 1])
            unusable_counts = compute_offsets(unusable)
            is_valid = (stops - starts == lengths) & (unusable_counts[stops] == unusable_counts[starts])
            is_valid &= sites.counts.loci[stops - 1] - sites.counts.loci[starts] >= MIN_DMR_LENGTH
            rows = concatenate_ranges(starts[is_valid], lengths[is_valid])
            table[rows, population] = 1 - levels[rows]
            unusable[np.clip(concatenate_ranges(starts[is_valid] - 3, lengths[is_valid] + 6), 0, len(levels) - 1)] = (
                True
            )
            pending = pending[~is_valid]
    return table


def draw_counts(rng: np.random.Generator, populations: Populations, depth: int) -> Counts:
    """The level mixtures of Fong et al.: an independent binomial draw at each site, all with the same `depth`."""
    loci, levels = populations.loci, np.clip(populations.levels, *LEVEL_RANGE)
    total = np.full(len(loci), depth)
    return Counts(populations.contigs, loci, rng.binomial(total, levels @ populations.fractions), total)


def draw_reads(rng: np.random.Generator, populations: Populations, depth: int, length: int, linked: bool) -> Fragments:
    """Reads with uniformly distributed starts. If `linked`, a read's calls are correlated through a Gaussian copula."""
    from scipy.special import ndtri

    loci, levels = populations.loci, np.clip(populations.levels, *LEVEL_RANGE)
    # The number of start positions for which this site is a read's first.
    n_starts = np.minimum(np.diff(loci, prepend=loci[0] - length), length)
    starts = np.repeat(np.arange(len(loci)), rng.poisson(n_starts * depth / length))
    lengths = np.searchsorted(loci, loci[starts] - rng.integers(n_starts[starts]) + length) - starts
    rows, bounds = concatenate_ranges(starts, lengths), compute_offsets(lengths)
    population = np.repeat(rng.choice(levels.shape[1], len(starts), p=populations.fractions), lengths)
    correlations = np.exp(-np.abs(np.diff(loci[rows], prepend=0)) / CORRELATION_LENGTH) * linked
    correlations[bounds[:-1]] = 0
    methylated = _draw_correlated_normals(rng, correlations) < ndtri(levels)[rows, population]
    return Fragments(populations.contigs, bounds, 2 * loci[rows] + methylated, np.ones_like(lengths))


def _draw_correlated_normals(rng: np.random.Generator, correlations: F64) -> F64:
    """Standard normals, each with the given correlation to the previous one."""
    values = rng.standard_normal(len(correlations))
    _apply_autoregression(values, correlations)
    return values


@kernel
def _apply_autoregression(values: F64, correlations: F64) -> None:
    for index in range(1, len(values)):
        values[index] = correlations[index] * values[index - 1] + np.sqrt(1 - correlations[index] ** 2) * values[index]


@dataclass(frozen=True)
class SimulatedSample:
    populations: Populations
    truth: TrueProfiles  # restricted to the regions
    counts: Counts
    fragments: Fragments | None


def estimate_populations(methylomes: Sequence[Counts]) -> Populations:
    """Smoothed levels at the sites that have MIN_DEPTH calls in all `methylomes`."""
    contigs, filtered = methylomes[0].contigs, [counts.take_rows(counts.total >= MIN_DEPTH) for counts in methylomes]
    translated = [translate_loci(counts.loci, counts.contigs, contigs) for counts in filtered]
    loci = reduce(np.intersect1d, translated)
    if not len(loci):
        raise InputError(f"no site has {MIN_DEPTH} calls in every methylome. Check that their assemblies match.")
    levels = [
        smooth_levels(counts)[np.intersect1d(sample_loci, loci, return_indices=True)[1]]
        for counts, sample_loci in zip(filtered, translated, strict=True)
    ]
    return Populations(contigs, loci, np.stack(levels, axis=1))


def simulate_sample(
    design: SubpopulationDesign, source: Populations | None = None, regions: Regions | None = None
) -> SimulatedSample:
    """`source` has every population, or one into which DMRs are inserted. By default it is a synthetic methylome."""
    rng = np.random.default_rng(design.seed)
    proportions = np.ones(1) if list(design.fractions) in ([1], [100]) else normalise_proportions(design.fractions)
    fractions = tuple(sorted(proportions.tolist()))
    if source is None:
        sites, levels = generate_methylome(rng, design.windows)
    else:
        sites = _group_sites(source, regions)
        levels = source.select_sites(sites).levels
    if design.mode == "imprinted":
        fractions, levels = (0.5, 0.5), np.tile([1.0, 0.0], (len(sites), 1))
    else:
        levels = _assign_levels(rng, sites, levels, proportions, design.dmr_share)
    populations = Populations.from_rows(sites.counts.contigs, sites.counts.loci, levels, fractions)
    populations = populations.simplify_levels(binary=design.mode != "levels")

    rng, fragments = np.random.default_rng([design.seed, design.draw, 1]), None
    if not design.read_length:
        counts = draw_counts(rng, populations, design.depth)
    elif len(populations.loci) * design.depth > MAX_CALLS:
        raise InputError(f"the sample exceeds {MAX_CALLS:,} calls. Use fewer regions, less --depth or --read-length 0.")
    else:
        fragments = draw_reads(rng, populations, design.depth, design.read_length, design.mode == "levels")
        counts = fragments.to_counts().sum_by_locus()
        if not len(counts):
            raise InputError("no simulated read covers a site. Increase --depth, or use more regions.")
    return SimulatedSample(populations, populations.select_sites(sites), counts, fragments)


def _group_sites(source: Populations, regions: Regions | None) -> Sites:
    counts = Counts(source.contigs, source.loci, np.zeros_like(source.loci), np.ones_like(source.loci))
    sites = group_by_tile(counts, None, TILE_SIZE) if regions is None else group_by_region(counts, None, regions)
    if not len(sites):
        raise InputError("none of the regions contains a site with a level. Check that the assemblies match.")
    return sites


def _assign_levels(rng: np.random.Generator, sites: Sites, levels: F64x2, proportions: F64, dmr_share: float) -> F64x2:
    """Rows × populations, by ascending proportion."""
    if levels.shape[1] == 1 or len(proportions) == 1:
        return insert_dmrs(rng, sites, levels[:, -1], len(proportions), dmr_share)
    if levels.shape[1] != len(proportions):
        raise InputError(f"there are levels for {levels.shape[1]} populations, but {len(proportions)} --fractions.")
    return levels[:, np.argsort(proportions, kind="stable")]


@dataclass(frozen=True)
class TrueProfiles:
    sites: Sites
    levels: F64x2  # rows × populations, minor first

    @property
    def states(self) -> Bools:
        return self.levels > 0.5

    def mark_differing(self, populations: list[int] | slice = slice(None)) -> Bools:
        return mark_differing(self.levels[:, populations])

    def find_dmrs(self, populations: list[int] | slice = slice(None)) -> Runs:
        runs = find_true_runs(self.mark_differing(populations), self.sites.bounds)
        return runs.filter_by_size(self.sites.counts.loci, MIN_DMR_SITES, MIN_DMR_LENGTH)

    def count_profiles(self) -> I64:
        """Per region, the number of populations that differ by a DMR from every preceding population."""
        count = np.zeros(len(self.sites.regions), np.int64)
        for population in range(self.levels.shape[1]):
            is_distinct = np.ones(len(count), bool)
            for other in range(population):
                regions = self.sites.find_regions(self.find_dmrs([other, population]).starts)
                is_distinct &= np.bincount(regions, minlength=len(count)) > 0
            count += is_distinct
        return count


@dataclass(frozen=True)
class Populations:
    contigs: list[str]
    loci: I64 = field(repr=False)  # sorted and unique
    levels: F64x2 = field(repr=False)  # sites × populations, minor first
    fractions: tuple[float, ...] = ()

    @staticmethod
    def from_rows(contigs: list[str], loci: I64, levels: F64x2, fractions: tuple[float, ...] = ()) -> Populations:
        """Rows may be unsorted. If a locus is repeated, its first row is used."""
        distinct, rows = np.unique(loci, return_index=True)
        return Populations(contigs, distinct, levels[rows], fractions)

    def simplify_levels(self, binary: bool, pure: bool = False) -> Populations:
        """`binary` rounds the levels to BINARY_LEVELS, and `pure` retains only the major population."""
        levels = np.where(self.levels > 0.5, BINARY_LEVELS[1], BINARY_LEVELS[0]) if binary else self.levels
        return replace(self, levels=levels[:, -1:], fractions=(1.0,)) if pure else replace(self, levels=levels)

    def select_sites(self, sites: Sites) -> TrueProfiles:
        loci = translate_loci(sites.counts.loci, sites.counts.contigs, self.contigs)
        rows = np.minimum(np.searchsorted(self.loci, loci), len(self.loci) - 1)
        if n_missing := np.count_nonzero(self.loci[rows] != loci):
            raise InputError(f"--truth lacks {n_missing:,} of the run's {len(loci):,} sites. It is for another sample.")
        return TrueProfiles(sites, self.levels[rows])
