"""The DXM model: independent chains along each region, added while the Viterbi path's probability increases."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, U8, F64x2, F64x3
from methcensus.core.jit import kernel
from methcensus.core.parallel import Workers
from methcensus.core.progress import track_items
from methcensus.subpopulations.dxm_parameters import MAX_DEPTH, Emissions, Parameters, build_log_transitions
from methcensus.subpopulations.options import ProfileOptions
from methcensus.subpopulations.sites import (
    Sites,
    cap_counts,
    classify_distances,
    compute_count_codes,
    list_region_blocks,
)
from methcensus.subpopulations.solution import AlleleCalls, Idmrs, Prevalence, Runs, Solution, find_true_runs

LEVEL_BINS, CANDIDATE_COUNT = 100, 10_000  # of the L1 prevalence estimate


def fit_dxm(
    parts: Iterable[Sites],
    max_depth: int,
    options: ProfileOptions,
    parameters: Parameters,
    prevalences: list[Prevalence],
    workers: Workers,
) -> Iterator[Solution]:
    """`prevalences` has one item for each subpopulation count to try, from 2 upwards."""
    fractions = [(1.0,), *(prevalence.fractions for prevalence in prevalences)]
    transitions, emissions = parameters.transitions, Emissions(parameters, min(max_depth, MAX_DEPTH))
    tables = [(build_log_transitions(transitions, len(row)), emissions.build_table(row)) for row in fractions]
    for sites in track_items(parts, "Decoding", "parts"):
        decode = partial(_decode_block, sites, np.append(0, transitions.edges), tables)
        chunks = workers.map(decode, list_region_blocks(sites.bounds))
        states, n_profiles, path_scores = map(np.concatenate, zip(*chunks, strict=True))
        yield _build_solution(sites, states, n_profiles, path_scores, options, prevalences)


def _build_solution(
    sites: Sites,
    states: U8,
    n_profiles: I64,
    path_scores: F64x2,
    options: ProfileOptions,
    prevalences: list[Prevalence],
) -> Solution:
    fractions = [(1.0,), *(prevalence.fractions for prevalence in prevalences)]
    padded = np.array([[*row, *[np.nan] * (len(fractions) - len(row))] for row in fractions])
    by_region, gains = padded[n_profiles - 1], (path_scores[:, -1] - path_scores[:, 0]) * sites.lengths
    differing = (states > 0) & (states < np.repeat(((1 << n_profiles) - 1).astype(np.uint8), sites.lengths))
    runs = join_runs(find_true_runs(differing, sites.bounds), sites, options.purity)
    runs = runs.filter_by_size(sites.counts.loci, options.min_sites, options.min_length)
    regions = sites.find_regions(runs.starts)
    methylated = np.nansum(by_region[regions] * (states[runs.starts, None] >> np.arange(len(fractions)) & 1), axis=1)
    proportions, alleles = np.minimum(methylated, 1 - methylated), AlleleCalls.make_undetermined(len(runs))
    idmrs = Idmrs(runs, gains[regions], proportions, np.full(len(runs), np.nan), alleles)
    prevalence = prevalences[max(int(n_profiles.max()), 2) - 2]
    return Solution(sites, states, None, n_profiles, by_region, gains, idmrs, prevalence, path_scores)


def count_levels(counts: Counts) -> I64:
    """The histogram of the levels in LEVEL_BINS bins."""
    bins = np.minimum(-(-LEVEL_BINS * counts.methylated // counts.total), LEVEL_BINS - 1)
    return np.bincount(bins, minlength=LEVEL_BINS)


def estimate_l1_prevalences(frequencies: I64, n_profiles: int) -> tuple[float, ...]:
    """The prevalences whose subset sums are closest to the levels. Ties go to the smallest minor subpopulation."""
    centres = (np.arange(LEVEL_BINS) + 0.5) / LEVEL_BINS
    candidates = np.sort(np.random.default_rng(0).dirichlet(np.ones(n_profiles), CANDIDATE_COUNT), axis=1)
    candidates = candidates[np.argsort(candidates[:, 0])]
    min_distances = np.full((CANDIDATE_COUNT, LEVEL_BINS), np.inf)
    for subset in np.arange(1 << n_profiles)[:, None] >> np.arange(n_profiles) & 1:
        np.minimum(min_distances, np.abs((candidates @ subset)[:, None] - centres), out=min_distances)
    return tuple(candidates[np.argmin((min_distances @ frequencies).round(6))].tolist())


def join_runs(runs: Runs, sites: Sites, purity: float) -> Runs:
    """From left to right, extend a run across agreeing sites while the proportion that differs is at least `purity`."""
    is_first = np.ones(len(runs), np.uint8)
    _mark_first_runs(runs.starts, runs.stops, sites.find_regions(runs.starts), purity, is_first)
    return Runs(runs.starts[is_first > 0], runs.stops[np.roll(is_first, -1) > 0])


@kernel
def _mark_first_runs(starts: I64, stops: I64, regions: I64, purity: float, is_first: U8) -> None:
    start = n_differing = 0
    for run in range(len(starts)):
        if run and regions[run] == regions[run - 1] and n_differing / (starts[run] - start) >= purity:
            is_first[run] = 0
        else:
            start, n_differing = starts[run], 0
        n_differing += stops[run] - starts[run]


def _decode_block(sites: Sites, edges: I64, tables: list[tuple[F64x3, F64x2]], regions: slice) -> tuple[U8, I64, F64x2]:
    bounds = sites.bounds[regions.start : regions.stop + 1]
    counts, bounds = sites.counts.take_rows(slice(bounds[0], bounds[-1])), bounds - bounds[0]
    codes, classes = compute_count_codes(*cap_counts(counts, MAX_DEPTH)), classify_distances(counts.loci, edges)
    lengths = np.diff(bounds)
    states, n_profiles = np.zeros(len(codes), np.uint8), np.zeros(len(lengths), np.int64)
    scores = np.full((len(lengths), len(tables) + 1), -np.inf)
    for profile_count, (transitions, emissions) in enumerate(tables, 1):
        active_regions = np.flatnonzero(n_profiles == profile_count - 1)
        path, totals = find_best_paths(transitions, emissions, classes, codes, bounds, active_regions)
        is_better = totals / lengths > scores[:, profile_count - 1]
        n_profiles[is_better] = profile_count
        scores[:, profile_count] = np.where(is_better, totals / lengths, scores[:, profile_count - 1])
        np.copyto(states, path, where=np.repeat(is_better, lengths))
    return states, n_profiles, scores[:, 1:]


def find_best_paths(
    transitions: F64x3, emissions: F64x2, classes: I64, codes: I64, bounds: I64, regions: I64
) -> tuple[U8, F64]:
    """The Viterbi state of each row, and each region's log probability, which is -inf if it is not in `regions`."""
    n_states = emissions.shape[1]
    path, scores = np.zeros(len(codes), np.uint8), np.full(len(bounds) - 1, -np.inf)
    backpointers = np.empty(np.diff(bounds).max() * n_states, np.uint8)
    buffer = np.empty((2, n_states))
    _run_viterbi(transitions, emissions, classes, codes, bounds, regions, backpointers, buffer, path, scores)
    return path, scores


@kernel
def _run_viterbi(
    transitions: F64x3,
    emissions: F64x2,
    classes: I64,
    codes: I64,
    bounds: I64,
    regions: I64,
    backpointers: U8,
    buffer: F64x2,
    path: U8,
    scores: F64,
) -> None:
    n_states = emissions.shape[1]
    for region in regions:
        start, stop = bounds[region], bounds[region + 1]
        previous, current = buffer[0], buffer[1]
        for state in range(n_states):
            current[state] = emissions[codes[start], state]
        for row in range(start + 1, stop):
            previous, current = current, previous
            incoming, emission = transitions[classes[row]], emissions[codes[row]]
            for state in range(n_states):
                best, origin = -np.inf, 0
                for source in range(n_states):
                    if previous[source] + incoming[state, source] > best:
                        best, origin = previous[source] + incoming[state, source], source
                current[state] = best + emission[state]
                backpointers[(row - start) * n_states + state] = origin
        last = 0
        for state in range(n_states):
            if current[state] > current[last]:
                last = state
        scores[region], path[stop - 1] = current[last], last
        for row in range(stop - 1, start, -1):
            path[row - 1] = backpointers[(row - start) * n_states + path[row]]
