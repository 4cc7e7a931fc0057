"""A simulated genome, and the methylomes of cell types related by a lineage tree.

The genome is a sequence of short tiles with background CpGs. Some tiles also have a CpG cluster. A cluster is constant,
noisy, variable between donors, or a DMR, whose state changed on one branch of the tree and so marks that clade.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import POSITION_BITS, make_loci
from methcensus.core.dtypes import I64, U8, Bools, Floats, I64x2, Ints, concatenate_ranges
from methcensus.core.regions import Regions
from methcensus.simulation.reads import MethylomeMixture

TILE_SIZE = 400  # bases
TILES_PER_CONTIG = 10_000
CLUSTER_PROBABILITY, BACKGROUND_SITES = 0.15, 3  # per tile; together about one CpG in 105 bases, as in humans
MIN_CLUSTER_SITES, MAX_CLUSTER_SITES = 3, 9
CLUSTER_CLASS_PROPORTIONS = (0.4, 0.2, 0.1)  # of non-DMR clusters: islands, noisy, variable between donors
HYPOMETHYLATED_PROPORTION = 0.85  # most DMRs of human cell types are unmethylated in the types that they mark
MIN_EFFECT = 0.55  # ratio of the weakest DMR's logits to the strongest's
# On the logit scale: the methylated state, and the standard deviations between sites, types and donors.
METHYLATED_LOGIT, SITE_SD, TYPE_SD, NOISY_TYPE_SD, DONOR_SD = 3.4, 0.4, 0.25, 1.0, 0.25
A, C, G, T = b"ACGT"


@dataclass(frozen=True)
class Contig:
    seed: tuple[int, int]  # the genome's seed and the contig's index
    length: int
    positions: I64  # of each site's C
    site_clusters: Ints  # each site's cluster. All background sites share the last index
    ancestral_logits: Floats  # of each site
    type_sds: Floats  # each cluster's standard deviation between types
    is_polymorphic: Bools  # whether a donor can have the cluster in the opposite state
    branches: Ints  # each cluster's branch, or -1
    clusters: I64x2  # starts and ends

    def draw_sequence(self) -> U8:
        rng = np.random.default_rng([*self.seed, 1])
        bases = np.array([A, A, A, C, C, G, G, T, T, T], np.uint8)[rng.integers(0, 10, self.length, np.uint8)]
        bases[:-1][(bases[:-1] == C) & (bases[1:] == G)] = T
        bases[self.positions], bases[self.positions + 1] = C, G
        return bases

    def draw_levels(self, lineage: Bools, cell_type: int, donor: int) -> Floats:
        """Return one purified sample's levels. `lineage` marks the branches that its type descends from."""
        type_rng, donor_rng = (np.random.default_rng([*self.seed, 2, cell_type, key]) for key in (0, donor + 1))
        n, clusters = len(self.type_sds), self.site_clusters
        dosages = np.random.default_rng([*self.seed, 3, donor]).binomial(2, 0.3, n) / 2 * self.is_polymorphic
        logits = self.ancestral_logits * np.where(np.append(lineage, False)[self.branches], -1, 1)[clusters]
        logits += (self.type_sds * type_rng.standard_normal(n) + DONOR_SD * donor_rng.standard_normal(n))[clusters]
        levels = 1 / (1 + np.exp(-logits - SITE_SD / 2 * type_rng.standard_normal(len(logits))))
        return levels + dosages[clusters] * (1 - 2 * levels)


@dataclass(frozen=True)
class LineageModel:
    seed: int
    lineages: Bools  # types × branches
    tile_branches: list[Ints]  # for each contig, the branch of each tile's DMR, or -1

    @staticmethod
    def from_seed(seed: int, n_types: int, dmrs: int, length: int = 0) -> LineageModel:
        """Put `dmrs` DMRs on each branch. The genome exceeds `length` if they would occupy over half of its tiles."""
        rng = np.random.default_rng(seed)
        tree = _draw_tree(rng, n_types)
        n_dmrs = len(tree) * dmrs
        branches = np.full(max(length // TILE_SIZE, 2 * n_dmrs), -1, np.int16)
        branches[rng.choice(len(branches), n_dmrs, replace=False)] = np.repeat(np.arange(len(tree)), dmrs)
        return LineageModel(seed, tree.T, np.array_split(branches, min(22, max(2, len(branches) // TILES_PER_CONTIG))))

    @property
    def cell_types(self) -> list[str]:
        return [f"type{number:0{len(str(len(self.lineages)))}}" for number in range(1, len(self.lineages) + 1)]

    @property
    def contigs(self) -> list[str]:
        return [f"chr{number}" for number in range(1, len(self.tile_branches) + 1)]

    def format_sample_name(self, cell_type: int, donor: int) -> str:
        return f"{self.cell_types[cell_type]}_{donor + 1}"

    def make_contig(self, index: int) -> Contig:
        return _make_contig((self.seed, index), self.tile_branches[index])

    def draw_methylome(self, contig: Contig, cell_type: int, donor: int) -> MethylomeMixture:
        origin = contig.seed[1] << POSITION_BITS
        levels = contig.draw_levels(self.lineages[cell_type], cell_type, donor)
        return MethylomeMixture(
            range(origin, origin + contig.length), origin + contig.positions, levels[None], np.ones(1)
        )

    def collect_dmrs(self, contigs: Sequence[Contig]) -> Regions:
        """Return the DMRs, each named after the first and last type of the clade that it marks."""
        clades = [np.array(self.cell_types)[branch].tolist() for branch in self.lineages.T]
        names = [clade[0] if len(clade) == 1 else f"{clade[0]}-{clade[-1]}" for clade in clades]
        branches = np.concatenate([contig.branches[:-1] for contig in contigs])
        clusters = np.hstack([make_loci(index, contig.clusters) for index, contig in enumerate(contigs)])
        starts, ends = clusters[:, branches >= 0]
        return Regions(self.contigs, starts, ends, [names[branch] for branch in branches[branches >= 0].tolist()])


def _draw_tree(rng: np.random.Generator, n_types: int) -> Bools:
    """Return which types descend from each branch of a random binary tree, as branches × types. A clade is a range."""
    clades, types = [(0, n_types)], np.arange(n_types)
    for start, stop in clades:
        if stop - start > 1:
            split = int(rng.integers(start + 1, stop))
            clades += (start, split), (split, stop)
    return np.array([(types >= start) & (types < stop) for start, stop in clades[1:]])


def _make_contig(seed: tuple[int, int], branches: Ints) -> Contig:
    rng, length = np.random.default_rng([*seed, 0]), len(branches) * TILE_SIZE
    tiles = np.flatnonzero((branches >= 0) | (rng.random(len(branches)) < CLUSTER_PROBABILITY))
    n, is_dmr = len(tiles), branches[tiles] >= 0
    sizes = rng.integers(MIN_CLUSTER_SITES, MAX_CLUSTER_SITES + 1, n)
    offsets = TILE_SIZE // 4 + 2 * rng.integers(1, 11, (n, MAX_CLUSTER_SITES)).cumsum(axis=1)  # even: no CpGs overlap
    clustered = (tiles[:, None] * TILE_SIZE + offsets).ravel()[
        concatenate_ranges(np.arange(n) * MAX_CLUSTER_SITES, sizes)
    ]
    starts, ends = clustered[sizes.cumsum() - sizes], clustered[sizes.cumsum() - 1] + 2
    background = 2 * rng.integers(0, length // 2, BACKGROUND_SITES * len(branches))
    background = background[np.searchsorted(starts, background, "right") == np.searchsorted(ends, background, "right")]
    positions, order = np.unique(np.concatenate([clustered, background]), return_index=True)
    clusters = np.append(np.repeat(np.arange(n), sizes), np.full(len(background), n))[order]

    classes = np.where(is_dmr, -1, np.searchsorted(np.cumsum(CLUSTER_CLASS_PROPORTIONS), rng.random(n)))
    is_island, is_noisy, is_polymorphic = classes == np.arange(3)[:, None]
    effects = rng.uniform(MIN_EFFECT, 1, n) * np.where(rng.random(n) < HYPOMETHYLATED_PROPORTION, 1, -1)
    states = METHYLATED_LOGIT * np.select([is_dmr, is_island, is_noisy], [effects, -1, rng.uniform(-0.4, 0.4, n)], 1)
    logits = np.append(states, 0.6 * METHYLATED_LOGIT)[clusters] + SITE_SD * rng.standard_normal(len(clusters))
    type_sds = np.append(np.where(is_noisy, NOISY_TYPE_SD, TYPE_SD), TYPE_SD)
    per_cluster = (type_sds, np.append(is_polymorphic, False), np.append(branches[tiles], -1))
    return Contig(seed, length, positions, clusters, logits, *per_cluster, np.array([starts, ends]))
