"""Fit the selected model to a sample, one part at a time, using any prior information on its prevalences."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from methcensus.core.dtypes import F64
from methcensus.core.errors import InputError
from methcensus.core.parallel import Workers
from methcensus.core.progress import track_items
from methcensus.subpopulations import coupled, dxm
from methcensus.subpopulations.alleles import AlleleAnnotation, label_idmrs
from methcensus.subpopulations.detection import FROM_PREVALENCE
from methcensus.subpopulations.dxm_parameters import DEFAULT_PREVALENCES
from methcensus.subpopulations.learning import fit_sample, select_learning_sites
from methcensus.subpopulations.options import MAX_PROFILES, ProfileOptions
from methcensus.subpopulations.prevalence import estimate_prevalence, extend_interval, list_minor_groups
from methcensus.subpopulations.proportions import (
    MinorProportions,
    PureLevels,
    mark_methylated_runs,
    measure_proportions,
)
from methcensus.subpopulations.sites import Sites
from methcensus.subpopulations.solution import Prevalence, Runs, Solution
from methcensus.subpopulations.training import TrainedModel

MIN_PREVALENCE = 0.001
# Up to this weight of the related regime, blocks that agree on a prevalence select the clonal regime alone.
MAX_UNDECIDED_WEIGHT = 0.75


class Store(Protocol):
    """A list whose items need not be in memory."""

    def append(self, item: Any, /) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...


@dataclass(frozen=True)
class SampleParts:
    """A sample's sites in genome order. No region or chain spans two parts."""

    parts: Iterable[Sites]  # can be iterated repeatedly
    site_count: int
    max_depth: int
    signature: list[Sites] = field(default_factory=list)  # regions known to differ between the subpopulations


@dataclass(frozen=True)
class PriorInformation:
    parameters: TrainedModel
    annotation: AlleleAnnotation
    prevalences: dict[int, tuple[float, ...]] = field(default_factory=dict)  # ascending, by subpopulation count
    estimate_prevalences: bool = False  # from all sites, instead of using the dxm model's DEFAULT_PREVALENCES


def normalise_proportions(numbers: Iterable[float]) -> F64:
    """Scale `numbers` to sum to 1. A single number is the first of two proportions or percentages."""
    values = np.array(list(numbers), float)
    if len(values) == 1:
        values = np.append(values, (1 if values[0] < 1 else 100) - values[0])
    total = values.sum()
    if not (2 <= len(values) <= MAX_PROFILES and 0 < total < np.inf and values.min() >= MIN_PREVALENCE * total):
        raise InputError(f"prevalences must be 2 to {MAX_PROFILES} proportions of at least 0.1% each, as in 0.2,0.8.")
    return values / total


def fit_profiles(
    sample: SampleParts,
    options: ProfileOptions,
    prior: PriorInformation,
    workers: Workers,
    make_store: Callable[[], Store],
) -> Iterator[Solution]:
    """A solution for each part."""
    if prior.prevalences and sample.signature:
        raise InputError("--prevalence sets the prevalences, and --signature estimates them. Drop one.")
    max_count = options.max_profiles or max(prior.prevalences, default=2)
    if (min_count := min(prior.prevalences, default=0)) > max_count:
        raise InputError(f"--prevalence has {min_count} values; --max-profiles allows at most {max_count} profiles.")
    if options.model == "dxm":
        return _fit_dxm(sample, options, prior, max_count, workers)
    fractions = max((row for row in prior.prevalences.values() if len(row) <= max_count), key=len, default=())
    return _fit_coupled(sample, options, prior, fractions, workers, make_store())


def _fit_coupled(
    sample: SampleParts,
    options: ProfileOptions,
    prior: PriorInformation,
    fractions: tuple[float, ...],
    workers: Workers,
    posteriors_by_part: Store,
) -> Iterator[Solution]:
    assert prior.parameters.pair_counts
    minor_fractions = list_minor_groups(fractions)[1].round(3).tolist() if fractions else []
    observations = select_learning_sites(sample.parts, sample.site_count)
    fit = fit_sample(observations, prior.parameters.pair_counts, minor_fractions, options.regime)
    evidence, is_undecided = [], 0 < fit.related_weight <= MAX_UNDECIDED_WEIGHT
    for sites in track_items(sample.parts, "Decoding", "parts"):
        clonal, averaged, part_evidence = coupled.decode_part(sites, fit, options, prior.annotation, workers)
        posteriors_by_part.append((clonal if is_undecided else averaged, averaged))
        evidence.append(part_evidence)

    max_count = options.max_profiles or 3
    if fractions:
        prevalence = Prevalence("given", fractions)
    elif sample.signature:
        proportions = _measure_signature(sample.signature, coupled.get_pure_levels(fit))
        may_be_allelic = np.ones(len(proportions), bool)
        prevalence = estimate_prevalence(proportions, may_be_allelic, max_count, "signature", sample.site_count)
    else:
        proportions = MinorProportions.concatenate([part.proportions for part in evidence])
        may_be_allelic, idmr_counts = np.concatenate([part.may_be_allelic for part in evidence]), Counter[str]()
        for part in evidence:
            idmr_counts.update(part.excluded_counts)
        prevalence = estimate_prevalence(proportions, may_be_allelic, max_count, "estimated", sample.site_count)
        if prevalence.is_determined:
            fit = replace(fit, detection=FROM_PREVALENCE, related_weight=0 if is_undecided else fit.related_weight)
        contrast = prior.parameters.pair_counts.mean_difference / np.ptp(proportions.levels.means)
        prevalence = extend_interval(prevalence, float(np.interp(fit.related_weight, [0.5, 1], [1, contrast])))
        prevalence = replace(prevalence, idmr_counts={"used": len(proportions), "excluded": dict(idmr_counts)})
    parts = track_items(sample.parts, "Building profiles", "parts")
    detection = asdict(fit.detection) | {"threshold": fit.detection.select_threshold(options.min_posterior)}
    for sites, (clonal, averaged) in zip(parts, posteriors_by_part, strict=True):
        posteriors = averaged if fit.related_weight else clonal
        solution = coupled.build_solution(sites, posteriors, fit, prevalence, options, prior.annotation)
        yield replace(solution, learned_parameters=fit.build_qc(), detection=detection)


def _measure_signature(signature: list[Sites], levels: PureLevels) -> MinorProportions:
    parts = []
    for sites in signature:
        runs = Runs(sites.bounds[:-1], sites.bounds[1:])
        parts.append(measure_proportions(sites, runs, mark_methylated_runs(sites, runs), levels))
    return MinorProportions.concatenate(parts)


def _fit_dxm(
    sample: SampleParts, options: ProfileOptions, prior: PriorInformation, max_count: int, workers: Workers
) -> Iterator[Solution]:
    prevalences = _list_dxm_prevalences(sample, prior, range(2, max_count + 1))
    for solution in dxm.fit_dxm(sample.parts, sample.max_depth, options, prior.parameters, prevalences, workers):
        runs = solution.idmrs.runs
        alleles = label_idmrs(solution.sites, runs, prior.annotation, np.zeros(len(runs), bool))
        yield replace(solution, idmrs=replace(solution.idmrs, alleles=alleles))


def _list_dxm_prevalences(sample: SampleParts, prior: PriorInformation, counts: range) -> list[Prevalence]:
    if not sample.signature and not prior.estimate_prevalences:
        available = DEFAULT_PREVALENCES | prior.prevalences
        if missing := [count for count in counts if count not in available]:
            raise InputError(f"there are no built-in prevalences for {missing[0]} subpopulations. Set --prevalence.")
        return [Prevalence("given" if prior.prevalences else "built-in", available[count]) for count in counts]
    histogram = np.zeros(dxm.LEVEL_BINS, np.int64)
    for sites in sample.signature or sample.parts:
        loci = sites.counts.loci
        exclusions = prior.annotation.list_exclusions(sites.counts.contigs, loci, loci + 1).values()
        is_used = ~np.any(list(exclusions), axis=0) | bool(sample.signature)
        histogram += dxm.count_levels(sites.counts.take_rows(is_used))
    if not histogram.any():
        raise InputError(
            "--prevalence estimate has no site outside chrX, imprinted regions and --exclude. Add --include-allelic."
        )
    source = "signature" if sample.signature else "estimated"
    return [Prevalence(source, dxm.estimate_l1_prevalences(histogram, count)) for count in counts]
