"""Training sets and mixture series of long molecules, from pure samples or from a synthetic chromosome."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from methcensus.core.dtypes import I64, Bools, Floats, Ints, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.mixtures import draw_fractions
from methcensus.core.molecules import Molecules
from methcensus.core.parallel import split_range
from methcensus.core.regions import Genes, Regions

CONTIGS = ["chr1"]
GENE_SPACING = 110_000  # bp on average, about that of human protein-coding genes
FLANK = 500_000  # bp without genes at each end
ENHANCERS_PER_GENE = 9
TEST_PROPORTION = 0.33  # of the smallest sample, as in the paper
BATCH_SIZE = 5000  # molecules
POSITION_ERROR = 200  # bp; the standard deviation of an optical label's position
CALL_ERROR = 0.05  # the probability that a read's call is wrong
BACKGROUND_UNMETHYLATED = 0.2  # outside the elements


class _AssayModel(NamedTuple):
    min_length: int  # bp of a molecule
    mean_excess_length: int
    site_spacing: tuple[int, int, int]  # bp, in promoters, in enhancers and elsewhere
    link_distance: int  # the median, in bp


ASSAYS = {
    "optical": _AssayModel(150_000, 100_000, (300, 300, 3000), 50_000),
    "reads": _AssayModel(10_000, 25_000, (50, 100, 400), 15_000),
}


@dataclass(frozen=True)
class SimulatedChromosome:
    """`elements` has each gene's promoter, followed by the enhancers."""

    assay: str
    genes: Genes
    elements: Regions
    links: I64  # (element, gene) × links
    linked_promoters: I64  # the promoter with which each element may be correlated
    levels: Floats  # sources × elements: the probability of being unmethylated
    linkage: Floats  # sources × elements: the probability of using that promoter's random variate
    sites: I64  # sorted positions
    site_elements: I64  # each site's element, or -1
    length: int

    def tabulate_links(self) -> dict[str, Any]:
        """The columns of an ABC table."""
        elements, genes = self.elements.take_rows(self.links[0]), self.links[1]
        columns = {"chr": CONTIGS * len(genes), "start": elements.starts, "end": elements.ends}
        return columns | {"TargetGene": [self.genes.names[g] for g in genes], "TargetGeneTSS": self.genes.tss[genes]}

    def tabulate_genes(self) -> dict[str, Any]:
        genes, strands = self.genes, np.where(self.genes.forward, "+", "-")
        columns = {"chrom": CONTIGS * len(genes), "tss": genes.tss + 1, "strand": strands}
        return columns | {"gene": genes.names, "gene_id": genes.ids}


class MixtureSeries(NamedTuple):
    fractions: Floats  # mixtures × sources
    samples: Iterator[Iterable[Molecules]]  # the training sets and then the mixtures; they must be consumed in order


def simulate_chromosome(
    rng: np.random.Generator,
    gene_count: int,
    source_count: int,
    differing: float,
    linked: float,
    assay: str = "optical",
) -> SimulatedChromosome:
    """`differing` is the proportion of elements with source-specific levels, and `linked` that of correlated ones."""
    length, model = gene_count * GENE_SPACING + 2 * FLANK, ASSAYS[assay]
    offsets = rng.gamma(0.6, size=gene_count).cumsum()  # genes cluster
    offsets = (offsets / offsets[-1] * gene_count * (GENE_SPACING - 5000)).astype(np.int64)
    tss = FLANK + offsets + 5000 * np.arange(gene_count)
    names, ids = ([template.format(i + 1) for i in range(gene_count)] for template in ("GENE{}", "SIM{:06d}"))
    genes = Genes(CONTIGS, tss, rng.random(gene_count) < 0.5, names, ids)
    promoters = genes.make_promoters(2000, 500)

    targets = rng.integers(0, gene_count, ENHANCERS_PER_GENE * gene_count)
    distances = np.minimum(rng.lognormal(np.log(model.link_distance), 0.9, len(targets)), FLANK - 5000).astype(np.int64)
    bins, rows = np.unique((tss[targets] + rng.choice([-1, 1], len(targets)) * distances) // 2000, return_index=True)
    is_free = ~promoters.overlaps_any(bins * 2000 - 500, bins * 2000 + 2000)
    starts, targets = bins[is_free] * 2000, targets[rows[is_free]]
    ends = starts + rng.integers(200, 1400, len(starts))
    starts, ends = np.append(promoters.starts, starts), np.append(promoters.ends, ends)
    elements = Regions(CONTIGS, starts, ends, [""] * len(starts))
    adjacent = (targets + rng.choice([-1, 1], len(targets))).clip(0, gene_count - 1)
    links = np.unique([np.tile(np.arange(gene_count, len(elements)), 2), np.append(targets, adjacent)], axis=1)

    shape = (source_count, len(elements))
    is_specific = rng.random(shape) < 0.5
    is_specific[rng.integers(0, source_count, shape[1]), np.arange(shape[1])] = True
    is_specific &= rng.random(shape[1]) < differing
    levels = np.where(is_specific, rng.beta(0.6, 0.6, shape), rng.beta(0.6, 0.6, shape[1]))
    linkage = np.where(is_specific, rng.random(shape), rng.random(shape[1])) * (rng.random(shape[1]) < linked)

    widths = elements.ends - elements.starts
    spacing = np.where(np.arange(shape[1]) < gene_count, *model.site_spacing[:2])
    site_elements = np.repeat(np.arange(shape[1]), np.maximum(rng.poisson(widths / spacing), 1))
    background = rng.integers(0, length, length // model.site_spacing[2])
    background = background[~elements.overlaps_any(background, background + 2)]
    positions = np.append(elements.starts[site_elements] + rng.integers(1, widths[site_elements]), background)
    sites, rows = np.unique(positions // 2 * 2, return_index=True)
    site_elements = np.append(site_elements, np.full(len(background), -1))[rows]
    linked_promoters = np.append(np.arange(gene_count), targets)
    return SimulatedChromosome(
        assay, genes, elements, links, linked_promoters, levels, linkage, sites, site_elements, length
    )


def draw_molecules(
    rng: np.random.Generator, chromosome: SimulatedChromosome, sources: Ints, efficiency: float
) -> Molecules:
    """One molecule for each entry of `sources`. `efficiency` is the probability that a site is labelled or called."""
    model, size = ASSAYS[chromosome.assay], len(sources)
    lengths = np.minimum(model.min_length + rng.exponential(model.mean_excess_length, size).astype(np.int64), 2 * FLANK)
    starts = rng.integers(0, chromosome.length - lengths)
    first_sites = np.searchsorted(chromosome.sites, starts)
    counts = np.searchsorted(chromosome.sites, starts + lengths) - first_sites
    molecule, site = np.repeat(np.arange(size), counts), concatenate_ranges(first_sites, counts)
    element = chromosome.site_elements[site]
    run_indices = find_run_starts(molecule * (len(chromosome.elements) + 1) + element)
    states = _draw_states(rng, chromosome, molecule[run_indices], sources[molecule[run_indices]], element[run_indices])
    in_element = np.repeat(states, np.diff(run_indices, append=len(site)))
    unmethylated = np.where(element < 0, rng.random(len(site)) < BACKGROUND_UNMETHYLATED, in_element)

    is_observed, optical = rng.random(len(site)) < efficiency, chromosome.assay == "optical"
    if optical:
        is_observed &= unmethylated
        positions = chromosome.sites[site] + rng.normal(0, POSITION_ERROR, len(site)).astype(np.int64)
        calls = 2 * positions.clip(starts[molecule], (starts + lengths)[molecule])
    else:
        calls = 2 * chromosome.sites[site] + (unmethylated == (rng.random(len(site)) < CALL_ERROR))
    bounds = compute_offsets(np.bincount(molecule[is_observed], minlength=size))
    return Molecules(CONTIGS, starts, starts + lengths, bounds, calls[is_observed], optical).sort_calls()


def _draw_states(
    rng: np.random.Generator, chromosome: SimulatedChromosome, molecules: Ints, sources: Ints, elements: Ints
) -> Bools:
    """Each element of a molecule has one uniform variate. A correlated enhancer reuses its promoter's."""
    is_linked = rng.random(len(elements)) < chromosome.linkage[sources, elements]
    variate_elements = np.where(is_linked & (elements >= 0), chromosome.linked_promoters[elements], elements)
    keys, indices = np.unique(molecules * (len(chromosome.elements) + 1) + variate_elements, return_inverse=True)
    return rng.random(len(keys))[indices] < chromosome.levels[sources, elements]


def _draw_mixture_counts(rng: np.random.Generator, source_count: int, step_count: int, size: int) -> I64:
    """Molecule counts, as mixtures × sources. The first source rises from 0 to 100%; the others are random."""
    first = np.linspace(0, 1, step_count + 1)[:, None]
    fractions = np.hstack([first, (1 - first) * draw_fractions(rng, step_count + 1, source_count - 1)])
    return np.diff(np.rint(fractions.cumsum(axis=1) * size), prepend=0).astype(np.int64)


def simulate_series(
    rng: np.random.Generator, chromosome: SimulatedChromosome, size: int, efficiencies: Sequence[float], step_count: int
) -> MixtureSeries:
    """Each sample is an independent run of `size` molecules, with an efficiency drawn from the range `efficiencies`."""
    source_count = len(chromosome.levels)
    mixture_counts = _draw_mixture_counts(rng, source_count, step_count, size)

    def draw_sample(counts: Ints) -> Iterator[Molecules]:
        sources = rng.choice(source_count, size, p=counts / size)
        efficiency = rng.uniform(efficiencies[0], efficiencies[1])
        return (draw_molecules(rng, chromosome, sources[block], efficiency) for block in split_range(size, BATCH_SIZE))

    sample_counts = np.vstack([size * np.eye(source_count, dtype=int), mixture_counts])
    return MixtureSeries(mixture_counts / size, map(draw_sample, sample_counts))


def split_samples(
    rng: np.random.Generator, sizes: Sequence[tuple[str, int]], samples: Sequence[Iterable[Molecules]], step_count: int
) -> MixtureSeries:
    """The paper's design: mixtures are drawn from held-out test sets of equal size. `sizes` has names and counts."""
    name, min_size = min(sizes, key=lambda item: item[1])
    if (test_size := int(TEST_PROPORTION * min_size)) < step_count:
        raise InputError(f"{name} has {min_size} molecules, too few to mix in {step_count} steps.")
    mixture_counts = _draw_mixture_counts(rng, len(samples), step_count, test_size)
    test_sets: list[list[Molecules]] = [[] for _ in samples]

    def flag_subset(batches: Iterable[Molecules], size: int, subset_size: int) -> Iterator[tuple[Molecules, Bools]]:
        flags = rng.permutation(size) < subset_size
        for molecules in batches:
            yield molecules, flags[: len(molecules)]
            flags = flags[len(molecules) :]

    def draw_training_set(source: int) -> Iterator[Molecules]:
        for molecules, is_test in flag_subset(samples[source], sizes[source][1], test_size):
            test_sets[source].append(molecules.take_rows(np.flatnonzero(is_test)))
            yield molecules.take_rows(np.flatnonzero(~is_test))

    def draw_mixture(counts: Ints) -> Iterator[Molecules]:
        for batches, count in zip(test_sets, counts, strict=True):
            for molecules, is_drawn in flag_subset(batches, test_size, count):
                yield molecules.take_rows(np.flatnonzero(is_drawn))

    draws = [*map(draw_training_set, range(len(samples))), *map(draw_mixture, mixture_counts)]
    return MixtureSeries(mixture_counts / test_size, iter(draws))
