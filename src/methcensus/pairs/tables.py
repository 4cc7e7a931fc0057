"""Predicted links, the pairs built from them, a sample's pattern counts, and the panel of pure samples."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    make_loci,
    normalise_contig_name,
    require_same_assembly,
)
from methcensus.core.dtypes import F64, I64, Bools, I64x2, Ints
from methcensus.core.errors import InputError, format_names
from methcensus.core.regions import Regions
from methcensus.pairs.options import MAX_SOURCES

# A pattern's index is 2 if the enhancer is unmethylated, plus 1 if the promoter is.
PATTERNS = ("enh_m_prom_m", "enh_m_prom_um", "enh_um_prom_m", "enh_um_prom_um")
UNKNOWN = -1
BY_NAME, BY_CONTIG_AND_NAME, BY_COORDINATES = range(3)  # key levels: the columns that identify a table's pairs
type Key = tuple[Hashable, Hashable]  # of the enhancer and of the promoter


@dataclass(frozen=True)
class Links:
    source: str
    elements: Regions
    genes: list[str]  # empty where a link has only a TSS
    gene_ids: list[str]
    tss: I64  # position on the element's contig, or UNKNOWN
    scores: F64
    sites: I64  # measurable sites in each element, or UNKNOWN
    is_promoter: Bools
    is_trans: Bools  # the gene is on another contig


@dataclass(frozen=True)
class Pairs:
    """`enhancers` and `promoters` have the same contig in each row. `promoters` are named by gene."""

    enhancers: Regions
    promoters: Regions
    names: list[str]
    scores: F64
    sites: I64x2  # pairs × (enhancer, promoter), or UNKNOWN

    def __len__(self) -> int:
        return len(self.names)

    def select_rows(self, rows: Ints) -> Pairs:
        names = [self.names[row] for row in rows.tolist()]
        return Pairs(
            self.enhancers.take_rows(rows), self.promoters.take_rows(rows), names, self.scores[rows], self.sites[rows]
        )

    @property
    def spans(self) -> Regions:
        first, second = self.enhancers, self.promoters
        starts, ends = np.minimum(first.starts, second.starts), np.maximum(first.ends, second.ends)
        return Regions(first.contigs, starts, ends, self.names, first.assembly)

    @property
    def distances(self) -> I64:
        first, second = self.enhancers, self.promoters
        return np.maximum(np.maximum(first.starts - second.ends, second.starts - first.ends), 0)

    def deduplicate_rows(self) -> Pairs:
        """Sorted by span. Of the rows with equal coordinates, the highest-scoring one is retained."""
        loci = np.array([self.promoters.ends, self.promoters.starts, self.enhancers.ends, self.enhancers.starts])
        order = np.lexsort((-self.scores, *loci, self.spans.starts))
        return self.select_rows(order[np.diff(loci[:, order], prepend=-1).any(axis=0)])


@dataclass(frozen=True)
class Patterns:
    """One sample's molecule count for each pattern. The published script's tables have names but no coordinates."""

    source: str
    chroms: list[str] | None
    enhancers: list[str]
    genes: list[str]
    counts: I64x2  # pairs × PATTERNS
    coordinates: I64x2 | None = None  # pairs × (enhancer start, end, promoter start, end)
    sites: I64x2 | None = None
    molecule_length: int | None = None  # bp; the length-weighted mean
    assay: str | None = None
    assembly: str | None = None
    problem: str | None = None  # that `count` found, which makes every estimate from these counts doubtful


def format_intervals(regions: Regions) -> list[str]:
    columns = (get_contig_indices(regions.starts), get_positions(regions.starts), get_positions(regions.ends))
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [f"{regions.contigs[contig]}:{start}-{end}" for contig, start, end in rows]


def factorise_keys(keys: Iterable[Hashable]) -> I64:
    """An integer code for each key, from 0 in order of first appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys], np.int64)


def widen_intervals(starts: I64, ends: I64, width: int) -> tuple[I64, I64]:
    """Extend shorter intervals to `width` around their midpoint, without crossing the contig's start."""
    is_short = ends - starts < width
    new_starts = np.maximum(starts + (ends - starts) // 2 - width // 2, starts - get_positions(starts))
    return np.where(is_short, new_starts, starts), np.where(is_short, new_starts + width, ends)


class Panel:
    """The pure samples' counts, summed by source name. A pair that is absent from a table has counts of 0."""

    def __init__(self, pure: Sequence[tuple[str, Patterns]]) -> None:
        self.sources = list(dict.fromkeys(name for name, _ in pure))
        if not 2 <= len(self.sources) <= MAX_SOURCES:
            raise InputError(f"{len(self.sources)} pure source(s) given. From 2 to {MAX_SOURCES} are needed.")
        self._tables = tables = [table for _, table in pure]
        self._check_compatibility(tables[0])
        self.problems = [f"in the pure sample of {name}, {table.problem}" for name, table in pure if table.problem]
        self._level = min(map(_get_key_level, tables))
        keys = [_list_keys(table, self._level) for table in tables]
        self._rows = factorise_keys(chain.from_iterable(keys))
        first_rows = np.unique(self._rows, return_index=True)[1]
        self.counts = np.zeros((len(self.sources), len(first_rows), 4), np.int64)
        for (name, table), rows in zip(pure, np.split(self._rows, np.cumsum(list(map(len, keys)))), strict=False):
            self.counts[self.sources.index(name), rows] += table.counts
        if not (self.counts.sum(axis=2) > 0).all(axis=0).any():
            raise InputError(f"{format_names(t.source for t in tables)} share no pair. Count all with one pairs file.")
        unique_keys = list(dict.fromkeys(chain.from_iterable(keys)))
        self.promoters: I64 = factorise_keys(promoter for _, promoter in unique_keys)
        self.enhancers: I64 = factorise_keys(enhancer for enhancer, _ in unique_keys)
        sites = [np.full((len(table.genes), 2), UNKNOWN) if table.sites is None else table.sites for table in tables]
        self.sites: I64x2 = np.concatenate(sites)[first_rows]
        self.molecule_length = max(table.molecule_length or 0 for table in tables)
        self.promoter_loci: I64 | None = None
        if self._level == BY_COORDINATES and self.molecule_length:
            contigs = factorise_keys(key for table in tables for key in _list_contig_keys(table))
            starts = np.concatenate([table.coordinates[:, 2] for table in tables if table.coordinates is not None])
            self.promoter_loci = make_loci(contigs, starts)[first_rows]
        self._indexes = {self._level: {key: row for row, key in enumerate(unique_keys)}}

    def _get_index(self, level: int) -> dict[Key, int]:
        if level not in self._indexes:
            keys = (key for table in self._tables for key in _list_keys(table, level))
            self._indexes[level] = dict(zip(keys, self._rows.tolist(), strict=True))
        return self._indexes[level]

    def _check_compatibility(self, sample: Patterns) -> None:
        tables = [*self._tables, sample]
        require_same_assembly({table.source: table.assembly for table in tables})
        if len(assays := {table.assay: table.source for table in tables if table.assay}) > 1:
            raise InputError(f"{format_names(assays.values())} are from different assays, so they cannot be compared.")

    def align_counts(self, sample: Patterns) -> I64x2:
        self._check_compatibility(sample)
        index = self._get_index(level := min(self._level, _get_key_level(sample)))
        rows = np.array([index.get(key, UNKNOWN) for key in _list_keys(sample, level)])
        counts = np.zeros_like(self.counts[0])
        counts[rows[rows != UNKNOWN]] = sample.counts[rows != UNKNOWN]
        return counts


def _get_key_level(table: Patterns) -> int:
    return BY_NAME if table.chroms is None else BY_CONTIG_AND_NAME if table.coordinates is None else BY_COORDINATES


def _list_contig_keys(table: Patterns) -> list[str]:
    return list(map(cache(normalise_contig_name), table.chroms or ()))


def _list_keys(table: Patterns, level: int) -> list[Key]:
    contigs = _list_contig_keys(table) if level != BY_NAME else [""] * len(table.genes)
    sides: Sequence[Sequence[Sequence[Hashable]]] = [table.enhancers], [table.genes]
    if table.coordinates is not None and level == BY_COORDINATES:
        sides = table.coordinates.T.reshape(2, 2, -1).tolist()
    keys: list[Key] = list(zip(*(zip(contigs, *side, strict=True) for side in sides), strict=True))
    if len(set(keys)) < len(keys):
        row = int(np.argmax(factorise_keys(keys) != np.arange(len(keys))))
        pair = f"{table.genes[row]} and {table.enhancers[row]}"
        raise InputError(f"{table.source} has the pair of {pair} twice. Give each sample a separate table.")
    return keys
