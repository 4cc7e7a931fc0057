"""Distinguish differences between alleles from differences between cells, by haplotype tags and by position."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methcensus.core.coordinates import match_contigs
from methcensus.core.dtypes import F64, I64, Bools, F64x2, concatenate_ranges, find_run_starts
from methcensus.core.fisher import compute_fisher_p_values
from methcensus.core.fragments import decode_phases
from methcensus.core.regions import Regions
from methcensus.subpopulations.imprinted import ASSEMBLIES, get_imprinted_regions
from methcensus.subpopulations.sites import Sites, split_loci
from methcensus.subpopulations.solution import ALLELIC, SUBCLONAL, UNDETERMINED, AlleleCalls, Runs, Solution

MAX_P_VALUE, MIN_ALLELIC_DIFFERENCE = 0.01, 0.3  # between the levels of the two haplotypes
MAX_BIALLELIC_DIFFERENCE, ONE_SIDED_Z = 0.5, 1.645  # for the upper 95% confidence limit of that difference
ISLAND_SITES, ISLAND_LENGTH = 20, 400  # a CpG island has this many consecutive sites within this many bases
MIN_CHECKED_SITES, MIN_CHECKED_DEPTH = 3, 4  # for a region to be counted in a check


@dataclass(frozen=True)
class HaplotypeTests:
    """One item per run. Values are NaN unless both haplotypes of one phase set have calls in the run."""

    levels: F64x2  # runs × haplotypes
    p_values: F64
    phase_sets: F64
    upper_differences: F64

    @property
    def is_allelic(self) -> Bools:
        return (self.p_values < MAX_P_VALUE) & (np.ptp(self.levels, axis=1) >= MIN_ALLELIC_DIFFERENCE)

    @property
    def is_biallelic(self) -> Bools:
        """Whether the haplotypes are shown to be too similar to explain the i-DMR."""
        return (self.upper_differences < MAX_BIALLELIC_DIFFERENCE) & ~self.is_allelic


def compare_haplotypes(sites: Sites, runs: Runs) -> HaplotypeTests:
    """Fisher's exact test, in the phase set with the most molecules on its rarer haplotype.

    The calls of one molecule are not independent, so a haplotype's sample size is its maximum depth in the run.
    """
    values = np.full((len(runs), 5), np.nan)
    if sites.haplotypes:
        table, loci = sites.haplotypes.counts, sites.counts.loci
        starts, stops = np.searchsorted(table.loci, [loci[runs.starts], loci[runs.stops - 1] + 1])
        rows = concatenate_ranges(starts, stops - starts)
        haplotypes, phase_sets = decode_phases(sites.haplotypes.phases[rows])
        keys, groups = np.unique(np.repeat(np.arange(len(runs)), stops - starts) << 32 | phase_sets, False, True)
        methylated, total, sizes = np.zeros((3, len(keys), 2), np.int64)
        np.add.at(methylated, (groups, haplotypes - 1), table.methylated[rows])
        np.add.at(total, (groups, haplotypes - 1), table.total[rows])
        np.maximum.at(sizes, (groups, haplotypes - 1), table.total[rows])
        order = np.lexsort((-sizes.min(axis=1), keys >> 32))
        best = order[find_run_starts(keys[order] >> 32)]
        best = best[sizes[best].min(axis=1) > 0]
        levels, sizes = methylated[best] / total[best], sizes[best]
        successes = np.rint(levels * sizes).astype(np.int64)
        p_values = compute_fisher_p_values(np.c_[successes, sizes - successes])
        adjusted = (levels * sizes + 1) / (sizes + 2)  # as in the Agresti–Caffo interval
        limits = np.ptp(levels, axis=1) + ONE_SIDED_Z * np.sqrt((adjusted * (1 - adjusted) / (sizes + 2)).sum(axis=1))
        values[keys[best] >> 32] = np.c_[levels, p_values, keys[best] & (1 << 32) - 1, limits]
    return HaplotypeTests(values[:, :2], *values[:, 2:].T)


@dataclass(frozen=True)
class AlleleAnnotation:
    """The positions at which alleles are expected to differ."""

    imprinted: Regions | None  # None if they are not known for the sample's assembly
    islands: Regions | None  # None to find them by CpG density
    excluded: Regions | None
    assembly: str | None
    include_allelic: bool

    def list_exclusions(self, contigs: list[str], starts: I64, ends: I64) -> dict[str, Bools]:
        """For each positional reason to omit an interval from the prevalence estimate, the intervals that have it."""
        reasons = {"by_user": _mark_overlaps([self.excluded], contigs, starts, ends)}
        if not self.include_allelic:
            # If the assembly is unknown, excluding the loci of each costs only a few i-DMRs.
            imprinted = [self.imprinted] if self.imprinted or self.assembly else map(get_imprinted_regions, ASSEMBLIES)
            reasons["imprinted"] = _mark_overlaps(list(imprinted), contigs, starts, ends)
            reasons["chrx"] = _mark_chrx(contigs, starts)
        return reasons

    def select_prevalence_runs(self, sites: Sites, runs: Runs, tests: HaplotypeTests) -> tuple[Bools, dict[str, int]]:
        """Also returns the number of runs that each reason excludes. A run is counted under its first reason."""
        reasons = self.list_exclusions(sites.counts.contigs, *_get_spans(sites, runs))
        if not self.include_allelic:
            reasons["allelic"] = tests.is_allelic
        is_used, counts = np.ones(len(runs), bool), {}
        for reason, is_excluded in reasons.items():
            counts[reason] = int(np.count_nonzero(is_used & is_excluded))
            is_used &= ~is_excluded
        return is_used, counts


def _get_spans(sites: Sites, runs: Runs) -> tuple[I64, I64]:
    return sites.counts.loci[runs.starts], sites.counts.loci[runs.stops - 1] + 2


def _mark_overlaps(region_sets: Sequence[Regions | None], contigs: list[str], starts: I64, ends: I64) -> Bools:
    mask = np.zeros(len(starts), bool)
    for regions in filter(None, region_sets):
        mask |= regions.reindex_contigs(contigs).overlaps_any(starts, ends)
    return mask


def _mark_chrx(contigs: list[str], loci: I64) -> Bools:
    return (match_contigs(contigs, ["chrX"]) == 0)[split_loci(loci)[0]]


def label_idmrs(sites: Sites, runs: Runs, annotation: AlleleAnnotation, fits_subclone: Bools) -> AlleleCalls:
    """Haplotypes take precedence over position, and position over `fits_subclone`, which is from the proportion.

    Cells inactivate either X chromosome, so equal haplotypes on chrX are no evidence of a subclone.
    """
    tests, contigs, spans = compare_haplotypes(sites, runs), sites.counts.contigs, _get_spans(sites, runs)
    rules = (
        (tests.is_allelic, ALLELIC),
        (_mark_chrx(contigs, spans[0]), UNDETERMINED),
        (tests.is_biallelic, SUBCLONAL),
        (_mark_overlaps([annotation.imprinted], contigs, *spans), ALLELIC),
        (fits_subclone, SUBCLONAL),
    )
    labels = np.select([mask for mask, _ in rules], [label for _, label in rules], UNDETERMINED)
    return AlleleCalls(labels, tests.levels, tests.p_values, tests.phase_sets)


def count_checked_regions(solution: Solution, annotation: AlleleAnnotation) -> Counter[tuple[str, str]]:
    """The checks of Fong et al.: imprinted regions and chrX islands that are covered, and that overlap an i-DMR."""
    sites, contigs, counts = solution.sites, solution.sites.counts.contigs, Counter[tuple[str, str]]()
    loci = np.sort(sites.counts.loci[sites.counts.total >= MIN_CHECKED_DEPTH], kind="stable")
    loci = loci[find_run_starts(loci)]
    idmrs = Regions(contigs, *_get_spans(sites, solution.idmrs.runs), [])
    islands = annotation.islands or _find_islands(contigs, loci[_mark_chrx(contigs, loci)])
    islands = islands.take_rows(np.flatnonzero(_mark_chrx(islands.contigs, islands.starts)))
    for name, regions in (("imprinted", annotation.imprinted), ("chrx_islands", islands)):
        if regions:
            regions = regions.reindex_contigs(contigs)
            is_covered = np.diff(np.searchsorted(loci, [regions.starts, regions.ends]), axis=0)[0] >= MIN_CHECKED_SITES
            counts[name, "covered"] = int(is_covered.sum())
            counts[name, "split"] = int(idmrs.overlaps_any(regions.starts, regions.ends)[is_covered].sum())
    return counts


def _find_islands(contigs: list[str], loci: I64) -> Regions:
    starts, ends = loci[: 1 - ISLAND_SITES], loci[ISLAND_SITES - 1 :] + 2
    is_dense = ends - starts <= ISLAND_LENGTH
    starts, ends = Regions(contigs, starts[is_dense], ends[is_dense], []).merged
    return Regions(contigs, starts, ends, [""] * len(starts))
