"""Rank methods, normalisations and marker counts on a user's purified samples or mixtures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names, require_unique, split_names
from methcensus.core.matrix import Matrix
from methcensus.core.mixtures import MixtureDesign, align_fractions, assign_samples, mix_levels
from methcensus.core.reference import Reference
from methcensus.deconvolution.fitting import run_plan
from methcensus.deconvolution.marker_reads import MarkerReads
from methcensus.deconvolution.options import FitOptions
from methcensus.deconvolution.plan import Plan, make_plan
from methcensus.deconvolution.samples import SampleLevels, convert_matrices, convert_reads
from methcensus.evaluation.fractions import Score, score_runs

COMPLETE = "complete"
# Takes the indices of purified samples, a marker count for each type, and a normalisation.
ReferenceBuilder = Callable[[Sequence[int], int | None, str], Reference]
# The levels of purified samples by index: at least at a reference's markers, and at all probes if it is normalised.
LevelsLoader = Callable[[Sequence[int], Reference], Matrix]


@dataclass(frozen=True)
class Grid:
    methods: tuple[str, ...]
    normalisations: tuple[str, ...]
    markers: tuple[int | None, ...] = (None,)
    depths: tuple[int | None, ...] = (None,)  # reads at each marker; None for the exact levels
    left_out: tuple[str, ...] = ()  # each in turn is in the mixtures and not in the reference
    added: tuple[str, ...] = ()  # each in turn is in the reference and not in the mixtures
    design: MixtureDesign = field(default_factory=MixtureDesign)

    def count_trials(self, cell_types: list[str], is_held_out: bool) -> int:
        scenario_count = len(list(_generate_scenarios(self, cell_types)))
        return scenario_count * len(self.normalisations) * len(self.markers) * (2 if is_held_out else 1)


class Setting(NamedTuple):
    scenario: str
    markers: int | None
    depth: int | None
    method: str
    normalisation: str


class Trial(NamedTuple):
    scenario: str
    markers: int | None
    normalisation: str
    reference: Reference
    mixtures: Matrix
    truth: Floats  # mixtures × the reference's cell types


@dataclass(frozen=True)
class Ranking:
    scores: dict[Setting, list[Score]]  # by scenario and depth, and within those from best to worst
    ranks: list[int]
    qc: dict[str, Any]

    def tabulate_overall(self) -> tuple[list[str], list[tuple[object, ...]]]:
        ranked = zip(self.ranks, self.scores.items(), strict=True)
        rows = [(position, *_replace_none(setting), *scores[-1][1:]) for position, (setting, scores) in ranked]
        return ["rank", *Setting._fields, *Score._fields[1:]], rows

    def tabulate_by_type(self) -> tuple[list[str], list[tuple[object, ...]]]:
        rows = [(*_replace_none(setting), *score) for setting, scores in self.scores.items() for score in scores]
        return [*Setting._fields, *Score._fields], rows


def _replace_none(setting: Setting) -> list[object]:
    return [np.nan if value is None else value for value in setting]


def _generate_scenarios(grid: Grid, cell_types: list[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each scenario's name, the types in its reference, and the types in its mixtures."""
    left_out, added = split_names(grid.left_out, cell_types), split_names(grid.added, cell_types)
    if invalid := [name for name in (*left_out, *added) if name not in cell_types]:
        raise InputError(
            f"there is no cell type {invalid[0]} to leave out or add, only {format_names(cell_types, 40)}."
        )
    yield COMPLETE, cell_types, cell_types
    for name in left_out:
        yield f"{name} left out", [other for other in cell_types if other != name], cell_types
    for name in added:
        yield f"{name} added", cell_types, [other for other in cell_types if other != name]


def generate_held_out_trials(
    build: ReferenceBuilder, load_levels: LevelsLoader, sample_types: list[str], grid: Grid
) -> Iterator[Trial]:
    """Two folds: markers are selected on one half of every type's samples, and tested on mixtures of the other.

    A type with one sample is in the reference and in no mixture.
    """
    cell_types, rng = list(dict.fromkeys(sample_types)), np.random.default_rng(grid.design.seed)
    folds = np.full(len(sample_types), -1)
    for members in (np.flatnonzero(np.array(sample_types) == name) for name in cell_types):
        folds[rng.permutation(members)] = np.arange(len(members)) % 2 if len(members) > 1 else -1
    design = replace(grid.design, count=-(-grid.design.count // 2))
    for (scenario, reference_types, mixture_types), fold in product(_generate_scenarios(grid, cell_types), (0, 1)):
        mixed = [name for name in mixture_types if sample_types.count(name) > 1]
        if len(mixed) < 2:
            raise InputError("holding samples out needs two or more cell types that have two or more samples.")
        training = [i for i, name in enumerate(sample_types) if folds[i] != fold and name in reference_types]
        held_out = [i for i, name in enumerate(sample_types) if folds[i] == fold and name in mixed]
        fractions = design.draw_fractions(rng, cell_types, mixed)
        weights = assign_samples(rng, fractions, np.array([mixed.index(sample_types[i]) for i in held_out]))
        names = [f"mixture{index}" for index in range(len(weights))]
        for normalisation, count in product(grid.normalisations, grid.markers):
            reference = build(training, count, normalisation)
            pure = load_levels(held_out, reference)
            truth = _select_columns(fractions, mixed, reference.cell_types)
            mixtures = replace(pure, columns=names, values=mix_levels(pure.values, weights))
            yield Trial(scenario, count, normalisation, reference, mixtures, truth)


def generate_external_trials(
    build: ReferenceBuilder, sample_types: list[str], mixtures: Matrix, truth: Matrix, grid: Grid
) -> Iterator[Trial]:
    """For `mixtures` that are independent of the purified samples."""
    cell_types = list(dict.fromkeys(sample_types))
    if grid.added:
        raise InputError("--add needs mixtures that lack the type, which are made from the purified samples alone.")
    columns = [column for column, name in enumerate(mixtures.columns) if name in truth.markers]
    if not columns:
        raise InputError(
            f"none of the samples in {truth.source} ({format_names(truth.markers)}) is in {mixtures.source}."
        )
    mixtures = replace(mixtures, columns=[mixtures.columns[c] for c in columns], values=mixtures.values[:, columns])
    all_types = cell_types + [name for name in truth.columns if name.casefold() not in map(str.casefold, cell_types)]
    fractions = align_fractions(truth, all_types)[[truth.markers.index(name) for name in mixtures.columns]]
    scenarios = _generate_scenarios(grid, cell_types)
    for (scenario, reference_types, _), normalisation, count in product(scenarios, grid.normalisations, grid.markers):
        reference = build([i for i, name in enumerate(sample_types) if name in reference_types], count, normalisation)
        expected = _select_columns(fractions, all_types, reference.cell_types)
        yield Trial(scenario, count, normalisation, reference, mixtures, expected)


def _select_columns(fractions: Floats, names: list[str], requested: list[str]) -> Floats:
    columns = dict(zip(names, fractions.T, strict=True))
    return np.column_stack([columns.get(name, np.zeros(len(fractions))) for name in requested])


def rank_settings(trials: Iterator[Trial], grid: Grid, threads: int = 1) -> Ranking:
    """Settings are sorted by their number of failed samples, and then by RMSE."""
    rng = np.random.default_rng([grid.design.seed, 1])
    not_run: dict[str, str] = {}
    parts: dict[Setting, list[tuple[list[str], Floats, Floats]]] = {}
    for trial in trials:
        plan = make_plan(trial.reference, FitOptions(method=grid.methods, normalise=(trial.normalisation,)))
        exact, _ = convert_matrices([trial.mixtures], plan)
        require_unique(trial.mixtures.columns, "sample", "the input")
        for depth in grid.depths:
            groups = [_simulate_reads(trial.mixtures, plan, depth, rng)] if depth else exact
            runs, _, skipped = run_plan(plan, groups, dict.fromkeys(trial.mixtures.columns, ""), threads)
            not_run |= skipped
            for run in runs:
                method, estimated = run.method.partition("+")[0], run.fractions[:, : len(run.known_types)]
                setting = Setting(trial.scenario, trial.markers, depth, method, trial.normalisation)
                parts.setdefault(setting, []).append((run.known_types, estimated, trial.truth))
    if not parts:
        raise InputError(" ".join(f"{label} {reason}." for label, reason in list(not_run.items())[:1]))
    scores: dict[Setting, list[Score]] = {}
    ranks: list[int] = []
    for group in dict.fromkeys((setting.scenario, setting.depth) for setting in parts):
        settings = [setting for setting in parts if (setting.scenario, setting.depth) == group]
        folds = (zip(*parts[setting], strict=True) for setting in settings)
        tables = [(names[0], np.concatenate(estimates), np.concatenate(truths)) for names, estimates, truths in folds]
        scored = zip(settings, score_runs(tables), strict=True)
        scores |= sorted(scored, key=lambda pair: (-pair[1][-1].samples, np.nan_to_num(pair[1][-1].rmse, nan=np.inf)))
        ranks += range(1, len(settings) + 1)
    return Ranking(scores, ranks, {"settings": len(scores), "not_run": not_run})


def _simulate_reads(mixtures: Matrix, plan: Plan, depth: int, rng: np.random.Generator) -> SampleLevels:
    """Each marker gets a Poisson number of independent reads."""
    levels = mixtures.get_values(plan.reference.levels.markers).T
    totals = rng.poisson(depth, levels.shape) * ~np.isnan(levels)
    positives = rng.binomial(totals, np.clip(np.nan_to_num(levels), 0, 1))
    reads = list(map(MarkerReads, positives, totals, totals.astype(float), strict=True))
    return convert_reads(mixtures.columns, mixtures.source, reads, plan)
