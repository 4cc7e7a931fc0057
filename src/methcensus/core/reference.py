"""The levels of pure cell types at a set of markers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from methcensus.core.dtypes import Bools, Floats, I64x2
from methcensus.core.matrix import Matrix, normalise_marker_id
from methcensus.core.regions import Regions

LEVEL, UXM = "level", "uxm"
ESTIMATED_DEPTH = 100  # the calls that an estimated level is taken to be worth
INVARIANT = "invariant"  # the target of a row at which all cell types agree; only the default estimator uses these


@dataclass(frozen=True)
class Replicates:
    """The purified samples from which a reference was built."""

    samples: list[str]
    cell_types: list[str]  # of each sample
    values: Floats  # markers × samples, NaN where missing

    def compute_means(self, cell_types: Sequence[str]) -> Floats:
        """Markers × these types, over the values that are present."""
        membership = (np.array(self.cell_types)[:, None] == np.array(cell_types)).astype(float)
        counts = ~np.isnan(self.values) @ membership
        return np.nan_to_num(self.values) @ membership / np.where(counts > 0, counts, np.nan)


@dataclass(frozen=True)
class Reference:
    levels: Matrix  # markers × cell types
    targets: list[str] | None = None  # the cell type that each marker was chosen for
    regions: Regions | None = None
    replicates: Replicates | None = None
    depths: Floats | None = None  # the calls, or for UXM the fragments, that each level was computed from
    binary: Floats | None = None  # EpiSort's matrix of 0 and 1
    # LEVEL: the methylated proportion of calls. UXM: the proportion of fragments with `min_sites` calls that are of
    # class U, or of class M where `counts_m` is set.
    measure: str = LEVEL
    min_sites: int = 4
    counts_m: Bools | None = None
    cpg_numbers: I64x2 | None = None  # wgbstools' first CpG of each marker, and the one after its last
    normalisation: str = "none"  # applied to the purified samples, over all their probes
    weights: Floats | None = None  # of each marker's squared residual
    probes: list[list[str]] | None = None  # of markers such as genes, whose level is the mean of several probes
    info: dict[str, list[object]] = field(default_factory=dict)  # descriptive columns, which no method uses

    @property
    def cell_types(self) -> list[str]:
        return self.levels.columns

    def get_markers_by_probe(self) -> dict[str, str]:
        """The marker that each of `probes` belongs to."""
        pairs = zip(self.levels.markers, self.probes or (), strict=False)
        return {probe: marker for marker, probes in pairs for probe in probes}

    def compute_checksum(self) -> str:
        """The SHA-256 of the levels, independent of the file's format and the order of its rows and columns."""
        keys = np.array([normalise_marker_id(marker) for marker in self.levels.markers])
        rows, columns = np.argsort(keys, kind="stable"), np.argsort(self.cell_types)
        with np.errstate(over="ignore"):  # single precision hides differences between number parsers
            values = np.nan_to_num(self.levels.values[np.ix_(rows, columns)].astype("<f4"), nan=-1)
            if self.weights is not None:
                values = np.column_stack([values, self.weights[rows].astype("<f4")])
        labels = "\t".join([*keys[rows].tolist(), *sorted(self.cell_types)])
        return hashlib.sha256(labels.encode() + values.tobytes()).hexdigest()

    def take_rows(self, rows: Sequence[int]) -> Reference:
        index = np.array(rows, dtype=np.intp)
        arrays = {name: getattr(self, name) for name in ("depths", "binary", "counts_m", "cpg_numbers", "weights")}
        return replace(
            self,
            levels=self.levels.take_rows(rows),
            targets=self.targets and [self.targets[row] for row in rows],
            probes=self.probes and [self.probes[row] for row in rows],
            regions=self.regions and self.regions.take_rows(index),
            replicates=self.replicates and replace(self.replicates, values=self.replicates.values[index]),
            info={name: [column[row] for row in rows] for name, column in self.info.items()},
            **{name: array[index] for name, array in arrays.items() if array is not None},
        )

    def append_rows(self, other: Reference) -> Reference:
        """The levels and replicates of both, which must have the same columns."""
        values = np.vstack([self.levels.values, other.levels.values])
        levels = Matrix(self.levels.markers + other.levels.markers, self.cell_types, values, self.levels.source)
        if not (self.replicates and other.replicates):
            return Reference(levels)
        values = np.vstack([self.replicates.values, other.replicates.values])
        return Reference(levels, replicates=replace(self.replicates, values=values))

    def append_regions(self, other: Reference) -> Reference:
        """As `append_rows`, with the coordinates of both, which must have the same contigs."""
        assert self.regions and other.regions
        first, second = self.regions, other.regions
        starts, ends = np.append(first.starts, second.starts), np.append(first.ends, second.ends)
        numbers = None
        if self.cpg_numbers is not None and other.cpg_numbers is not None:
            numbers = np.vstack([self.cpg_numbers, other.cpg_numbers])
        regions = replace(first, starts=starts, ends=ends, names=first.names + second.names)
        return replace(self.append_rows(other), regions=regions, cpg_numbers=numbers)

    def add_types(self, names: Sequence[str], levels: Floats) -> Reference:
        """With further cell types, whose `levels` (markers × `names`) are estimates without counts."""
        table = replace(self.levels, columns=[*self.cell_types, *names], values=np.hstack([self.levels.values, levels]))
        depths = None if self.depths is None else np.hstack([self.depths, np.full_like(levels, ESTIMATED_DEPTH)])
        return replace(self, levels=table, depths=depths, binary=None)

    def select_types(self, names: Sequence[str]) -> Reference:
        """Only these cell types, in this order, at all the markers."""
        columns = [self.cell_types.index(name) for name in names]
        replicates = self.replicates
        if replicates:
            retained = [index for index, name in enumerate(replicates.cell_types) if name in names]
            samples, types = ([texts[i] for i in retained] for texts in (replicates.samples, replicates.cell_types))
            replicates = Replicates(samples, types, replicates.values[:, retained])
        return replace(
            self,
            levels=replace(self.levels, columns=list(names), values=self.levels.values[:, columns]),
            replicates=replicates,
            depths=None if self.depths is None else self.depths[:, columns],
            binary=None if self.binary is None else self.binary[:, columns],
        )
