"""The default model: one hidden Markov chain over the levels of a major and a minor population."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from methcensus.core.dtypes import F64, I64, Bools, Floats, find_run_starts
from methcensus.core.parallel import Workers, split_range
from methcensus.subpopulations.alleles import AlleleAnnotation, compare_haplotypes, label_idmrs
from methcensus.subpopulations.assignment import assign_profiles, mark_subclonal
from methcensus.subpopulations.detection import DETECTED, THRESHOLDS
from methcensus.subpopulations.hmm import compute_posteriors
from methcensus.subpopulations.learning import SampleFit
from methcensus.subpopulations.observations import Model, Observations
from methcensus.subpopulations.options import ProfileOptions
from methcensus.subpopulations.pair_counts import BIN_COUNT
from methcensus.subpopulations.proportions import (
    MinorProportions,
    PureLevels,
    mark_methylated_runs,
    measure_proportions,
)
from methcensus.subpopulations.sites import BLOCK_SITES, Sites
from methcensus.subpopulations.solution import Idmrs, Prevalence, Runs, Solution, find_true_runs

MARGIN_SITES = 200  # decoded on each side of a block, so that the result does not depend on the block boundaries
FLANK_SITES = 15
BLOCK_THRESHOLD = 0.5  # the posterior that delimits a clonal block that is used to estimate prevalence
CANDIDATE_THRESHOLD = 0.3  # with the related regime alone, blocks are searched for around sites above this posterior
# Counts cannot exclude one population with a constant intermediate level, which the related regime underrates.
COUNTS_DISCOUNT = 0.15
MIN_DISCORDANT_SITES = 3  # of an i-DMR: sites with both a methylated and an unmethylated call
MIN_BLOCK_POSTERIOR = 0.95  # at the peak of a clonal block that is used to estimate prevalence
# A certain block above this proportion is called at any threshold: a pure sample has two alleles too, and the related
# regime gives their level of 0.5 a low posterior.
MIN_ALLELE_PROPORTION = 0.35
# An i-DMR has one major state throughout if its proportion is above this, and within this many standard errors of 0.5.
MIN_BALANCED_PROPORTION, MAX_BALANCED_ERRORS = 0.18, 5


@dataclass(frozen=True)
class SitePosteriors:
    """For each row of a part."""

    differing: Floats
    is_major_methylated: Bools  # given that the populations differ
    is_methylated: Bools  # the major population, unconditionally
    is_allele_block: Bools  # see MIN_ALLELE_PROPORTION


@dataclass(frozen=True)
class PrevalenceEvidence:
    proportions: MinorProportions
    may_be_allelic: Bools
    excluded_counts: dict[str, int]


def get_pure_levels(fit: SampleFit) -> PureLevels:
    return PureLevels.from_bins(fit.clonal.space.bins, fit.block_frequencies)


def decode_part(
    sites: Sites, fit: SampleFit, options: ProfileOptions, annotation: AlleleAnnotation, workers: Workers
) -> tuple[SitePosteriors, SitePosteriors, PrevalenceEvidence]:
    """The posteriors of the clonal regime, those of the weighted average of the regimes, and the evidence.

    The evidence is always from the clonal regime, since a partial difference does not determine a proportion.
    """
    chunks = workers.map(partial(_decode_block, sites, fit), split_range(len(sites), BLOCK_SITES))
    clonal, averaged = (
        SitePosteriors(np.minimum(table[0], 1), 2 * table[1] > table[0], table[2] > 0.5, np.zeros(len(sites), bool))
        for table in np.concatenate(list(chunks), axis=2)
    )
    runs = _find_runs(sites, clonal.differing > BLOCK_THRESHOLD, options)
    runs = runs.take(runs.reduce(np.maximum, clonal.differing[runs.list_rows()]) >= MIN_BLOCK_POSTERIOR)
    proportions = _measure_runs(sites, runs, clonal, get_pure_levels(fit))[0]
    averaged.is_allele_block[runs.take(proportions.estimates > MIN_ALLELE_PROPORTION).list_rows()] = True
    sums = runs.reduce(np.add, averaged.differing[runs.list_rows()])
    indices = np.flatnonzero(sums > THRESHOLDS[DETECTED] * runs.lengths)
    indices = indices[_select_disjoint_runs(sites, runs.take(indices))]
    runs, proportions = runs.take(indices), proportions.take_rows(indices)
    tests = compare_haplotypes(sites, runs)
    is_used, excluded_counts = annotation.select_prevalence_runs(sites, runs, tests)
    may_be_allelic = ~tests.is_biallelic & (not options.include_allelic)
    evidence = PrevalenceEvidence(proportions.take_rows(is_used), may_be_allelic[is_used], excluded_counts)
    return clonal, averaged, evidence


def _decode_block(sites: Sites, fit: SampleFit, block: slice) -> Floats:
    """(The clonal regime, the weighted average of the regimes) × the rows of `_compute_marginals` × sites."""
    start, stop = max(block.start - MARGIN_SITES, 0), min(block.stop + MARGIN_SITES, len(sites))
    observations = Observations.from_rows(sites, np.arange(start, stop))
    if (weight := fit.related_weight) < 1:
        averaged = clonal = _compute_marginals(observations, fit.clonal)
        if weight:
            averaged = (1 - weight) * clonal + weight * _compute_marginals(observations, fit.related)
    else:  # the clonal regime is needed only for the prevalence, and so only around called sites
        averaged = _compute_marginals(observations, fit.related)
        clonal = np.zeros_like(averaged)
        called_counts = np.convolve(averaged[0] > CANDIDATE_THRESHOLD, np.ones(2 * FLANK_SITES + 1))
        if len(rows := np.flatnonzero(called_counts[FLANK_SITES:-FLANK_SITES])):
            clonal[:, rows] = _compute_marginals(Observations.from_rows(sites, start + rows), fit.clonal)
    return np.array([clonal, averaged])[:, :, block.start - start : block.stop - start]


def _compute_marginals(observations: Observations, model: Model) -> Floats:
    """P(differing), P(differing and major methylated) and P(major methylated) × sites."""
    differing, is_methylated = model.space.differing_probabilities, model.space.major_bins >= BIN_COUNT // 2
    indicators = np.array([differing, differing * is_methylated, is_methylated], np.float32)
    return (compute_posteriors(observations.build_chain(model))[0] @ indicators.T).T


def _find_runs(sites: Sites, is_called: Bools, options: ProfileOptions) -> Runs:
    """Without discordant calls at a site, there is no evidence of two populations."""
    runs = find_true_runs(is_called, sites.breaks)
    runs = runs.filter_by_size(sites.counts.loci, options.min_sites, options.min_length)
    counts = sites.counts.take_rows(runs.list_rows())
    is_discordant = (counts.methylated > 0) & (counts.methylated < counts.total)
    discordant_counts = runs.reduce(np.add, is_discordant.astype(np.int64))
    return runs.take(discordant_counts >= np.minimum(runs.lengths, MIN_DISCORDANT_SITES))


def _select_disjoint_runs(sites: Sites, runs: Runs) -> I64:
    """The index of the longest of each cluster of overlapping runs, which occur where regions overlap."""
    starts, ends = sites.counts.loci[runs.starts], sites.counts.loci[runs.stops - 1]
    order = np.argsort(starts, kind="stable")
    clusters = np.cumsum(starts[order] > np.append(-np.inf, np.maximum.accumulate(ends[order]))[:-1])
    return order[np.lexsort((-runs.lengths[order], clusters))[find_run_starts(clusters)]]


def _measure_runs(
    sites: Sites, runs: Runs, posteriors: SitePosteriors, levels: PureLevels
) -> tuple[MinorProportions, Bools]:
    """Also returns the major state of each row of the runs."""
    major_states = posteriors.is_major_methylated[runs.list_rows()]
    proportions = measure_proportions(sites, runs, major_states, levels)
    # Near 0.5, sampling noise decides which group is the larger at each site, and would appear as changes of state.
    is_balanced = (0.5 - proportions.estimates) * 2 * np.sqrt(proportions.molecule_counts) < MAX_BALANCED_ERRORS
    is_balanced &= proportions.estimates > MIN_BALANCED_PROPORTION
    major_states = np.where(np.repeat(is_balanced, runs.lengths), mark_methylated_runs(sites, runs), major_states)
    return measure_proportions(sites, runs, major_states, levels), major_states


def build_solution(
    sites: Sites,
    posteriors: SitePosteriors,
    fit: SampleFit,
    prevalence: Prevalence,
    options: ProfileOptions,
    annotation: AlleleAnnotation,
) -> Solution:
    threshold = fit.detection.select_threshold(options.min_posterior)
    runs = _find_runs(sites, (posteriors.differing > threshold) | posteriors.is_allele_block, options)
    means: F64 = runs.reduce(np.add, posteriors.differing[runs.list_rows()].astype(float)) / runs.lengths
    if sites.links is None:
        means *= 1 - fit.related_weight * COUNTS_DISCOUNT
    is_retained = means >= (options.min_posterior or 0)
    runs, means = runs.take(is_retained), means[is_retained]
    sites, rows = sites.extend_tiles(runs.starts, runs.stops), runs.list_rows()
    proportions, major_states = _measure_runs(sites, runs, posteriors, get_pure_levels(fit))

    regions, region_count = sites.find_regions(runs.starts), len(sites.regions)
    minor_masks, profile_counts, prevalences = assign_profiles(proportions, regions, region_count, prevalence.fractions)
    full_masks = ((1 << profile_counts) - 1).astype(np.uint8)
    states = np.repeat(full_masks, sites.lengths) * posteriors.is_methylated
    states[rows] = np.repeat(minor_masks, runs.lengths) ^ np.repeat(full_masks[regions], runs.lengths) * major_states

    scores = runs.reduce(np.add, -np.log10(np.maximum(1 - posteriors.differing[rows].astype(float), 1e-6)))
    alleles = label_idmrs(sites, runs, annotation, mark_subclonal(proportions, prevalence.fractions))
    idmrs = Idmrs(runs, scores, np.maximum(proportions.estimates, 0), means, alleles)
    region_scores = np.bincount(regions, scores, region_count).astype(float)
    return Solution(sites, states, posteriors.differing, profile_counts, prevalences, region_scores, idmrs, prevalence)
