"""The references and held-out levels of a benchmark on purified arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from methcensus.core.matrix import Matrix
from methcensus.core.reference import Reference
from methcensus.deconvolution.normalisation import normalise_values
from methcensus.evaluation.benchmark import LevelsLoader, ReferenceBuilder
from methcensus.markers.options import ProbeOptions
from methcensus.markers.probes import build_reference, select_probe_rows
from methcensus.markers.statistics import Moments

CACHED_SELECTIONS = 64


def make_array_source(purified: Matrix, sample_types: list[str], rule: str) -> tuple[ReferenceBuilder, LevelsLoader]:
    purified = purified.merge_replicates()
    rows_by_marker = {marker: row for row, marker in enumerate(purified.markers)}

    def take_samples(samples: Sequence[int]) -> Matrix:
        return replace(purified, columns=[purified.columns[n] for n in samples], values=purified.values[:, samples])

    @lru_cache(CACHED_SELECTIONS)
    def select_targets(samples: tuple[int, ...], count: int | None) -> dict[int, str]:
        types = list(dict.fromkeys(sample_types[n] for n in samples))
        groups = np.array([types.index(sample_types[n]) for n in samples])
        moments = Moments.from_values(purified.values[:, samples], groups, len(types))
        return select_probe_rows(moments, types, ProbeOptions(rule, count))

    @lru_cache(1)
    def normalise_samples(samples: tuple[int, ...], normalisation: str) -> Matrix:
        table = take_samples(samples)
        return replace(table, values=normalise_values(table.values, normalisation))

    def make_reference(samples: Sequence[int], count: int | None, normalisation: str) -> Reference:
        targets = select_targets(tuple(samples), count)
        levels = normalise_samples(tuple(samples), normalisation).take_rows(list(targets))
        return build_reference(levels, [sample_types[n] for n in samples], list(targets.values()), normalisation)

    def get_levels(samples: Sequence[int], reference: Reference) -> Matrix:
        if reference.normalisation != "none":  # which is computed over all probes
            return take_samples(samples)
        return take_samples(samples).take_rows([rows_by_marker[marker] for marker in reference.levels.markers])

    return make_reference, get_levels
