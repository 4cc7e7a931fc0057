"""HiBED's layers (Zhang 2023): each has the subtypes of one cell type, beside the other cell types undivided."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import Estimates


def select_subtypes(layer: Estimates, coarse_types: Collection[str]) -> Estimates:
    """Where the layer's fit has none of the subtypes, they get equal fractions and the interval from 0 to 1."""
    columns = [index for index, name in enumerate(layer.known_types) if name not in coarse_types]
    is_undetermined = layer.fractions[:, columns].sum(axis=1, keepdims=True) == 0

    def widen_bounds(bounds: dict[str, Floats]) -> dict[str, Floats]:
        limits = {"low": 0, "high": 1}
        return {key: np.where(is_undetermined, limits.get(key, table), table) for key, table in bounds.items()}

    return replace(
        layer,
        cell_types=[layer.cell_types[index] for index in columns],
        fractions=np.where(is_undetermined, 1 / len(columns), layer.fractions[:, columns]),
        bounds=widen_bounds({key: table[:, columns] for key, table in layer.bounds.items()}),
        sum_bounds=widen_bounds(layer.sum_bounds),
    )
