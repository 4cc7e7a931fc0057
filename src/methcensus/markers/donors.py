"""Each cell type's methylation level and its variance, estimated from the counts of purified samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methcensus.core.dtypes import I64, Floats, Ints
from methcensus.core.matrix import Matrix
from methcensus.core.reference import INVARIANT, Reference, Replicates
from methcensus.core.regions import Regions

PRIOR_READS = 0.5  # pseudocount of each state (Jeffreys prior)
NO_TARGET = -1  # in place of the index of a cell type, for an invariant region


def compute_ratio(numerator: Floats, denominator: Floats, min_denominator: float | Floats = 1) -> Floats:
    """Divide elementwise. The result is NaN where `denominator` is below `min_denominator`."""
    with np.errstate(invalid="ignore"):
        return np.where(denominator >= min_denominator, numerator / denominator, np.nan)


@dataclass(frozen=True)
class Donors:
    """The purified samples. Methods take arrays of samples × regions and return arrays of types × regions."""

    samples: Sequence[str]
    cell_types: Sequence[str]  # of each sample

    @cached_property
    def types(self) -> list[str]:
        return list(dict.fromkeys(self.cell_types))

    @cached_property
    def type_indices(self) -> I64:
        return np.array([self.types.index(name) for name in self.cell_types])

    def sum_by_type(self, values: NDArray[Any]) -> Floats:
        if len(self.types) == len(self.samples):
            return values
        sums = np.zeros((len(self.types), values.shape[1]), np.result_type(values, np.float32))
        for type_index, row in zip(self.type_indices, values, strict=True):
            sums[type_index] += row
        return sums

    def estimate_levels(self, methylated: Floats, total: Floats, n_sites: Ints) -> tuple[Floats, Floats]:
        """Return levels and their predictive variances: sampling plus between-donor (DerSimonian–Laird) variance.

        A read's calls in one region are correlated, so the effective sample size is `total / n_sites`.
        """
        sum_by_type, depths, sample_levels = self.sum_by_type, total / n_sites, methylated / np.maximum(total, 1)
        type_depths = sum_by_type(depths)
        means = sum_by_type(depths * sample_levels) / np.maximum(type_depths, 1e-9)
        levels = (means * type_depths + PRIOR_READS) / (type_depths + 2 * PRIOR_READS)
        read_variances = levels * (1 - levels)
        variances = read_variances / (type_depths + 2 * PRIOR_READS + 1)
        if len(self.types) < len(self.samples):
            squares = sum_by_type(depths * (sample_levels - means[self.type_indices]) ** 2)
            excess = squares - (sum_by_type(total > 0) - 1) * read_variances
            weight = type_depths - sum_by_type(depths**2) / np.maximum(type_depths, 1e-9)
            variances += np.where(weight > 1e-3, np.clip(excess / np.maximum(weight, 1e-3), 0, 0.25), 0)
        return levels, variances

    def build_reference(
        self, regions: Regions, targets: Ints, counts: Floats, total: Floats, min_depth: int
    ) -> Reference:
        """A type's level is `counts / total`, each summed over its samples. It is NaN below `min_depth`."""
        depths = self.sum_by_type(total)
        type_levels = compute_ratio(self.sum_by_type(counts), depths, min_depth).T
        levels = Matrix(regions.names, self.types, type_levels, "the reference")
        replicates = Replicates(list(self.samples), list(self.cell_types), compute_ratio(counts, total, min_depth).T)
        names = [INVARIANT if target == NO_TARGET else self.types[target] for target in targets.tolist()]
        return Reference(levels, names, regions, replicates, depths.T)
