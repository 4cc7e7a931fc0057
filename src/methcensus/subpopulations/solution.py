"""The result types that both models share: states, i-DMRs and prevalences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import F64, I64, U8, Bools, F64x2, Floats, Ints, compute_offsets, concatenate_ranges
from methcensus.subpopulations.sites import Sites

LABELS = ("undetermined", "allelic", "subclonal")
UNDETERMINED, ALLELIC, SUBCLONAL = range(3)


@dataclass(frozen=True)
class Prevalence:
    """The subpopulations' proportions of the sample, ascending. If `fractions` is empty, `reason` explains why."""

    source: str  # estimated, signature, given or built-in
    fractions: tuple[float, ...] = ()
    low: tuple[float, ...] = ()  # a 95% interval, if the method provides one
    high: tuple[float, ...] = ()
    reason: str = ""
    idmr_counts: dict[str, Any] = field(
        default_factory=dict
    )  # of those used and excluded, if it was estimated from them

    @property
    def is_determined(self) -> bool:
        return bool(self.fractions) and self.source != "built-in"

    def build_qc(self) -> dict[str, Any]:
        numbers = {name: [round(value, 4) for value in getattr(self, name)] for name in ("fractions", "low", "high")}
        counts = {"idmrs": self.idmr_counts} if self.idmr_counts else {}
        return {"source": self.source, "determined": self.is_determined, "reason": self.reason, **numbers, **counts}


@dataclass(frozen=True)
class Runs:
    """Sorted half-open ranges of consecutive rows, each within one region."""

    starts: I64
    stops: I64

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> I64:
        return self.stops - self.starts

    def take(self, selection: Any) -> Runs:
        return Runs(self.starts[selection], self.stops[selection])

    def list_rows(self) -> I64:
        return concatenate_ranges(self.starts, self.lengths)

    def reduce(self, operation: np.ufunc, values: Floats | Ints | Bools) -> Any:
        """Apply `operation` within each run. `values` has one item for each of `list_rows()`."""
        return operation.reduceat(values, compute_offsets(self.lengths)[:-1])

    def filter_by_size(self, loci: I64, min_sites: int, min_length: int) -> Runs:
        return self.take((self.lengths >= min_sites) & (loci[self.stops - 1] - loci[self.starts] >= min_length))


def find_true_runs(mask: Bools, bounds: I64) -> Runs:
    """The runs of true values in `mask`, split at the region `bounds`."""
    is_first, is_last = mask.copy(), mask.copy()
    is_joined = mask[1:] & mask[:-1]
    is_joined[bounds[1:-1] - 1] = False
    is_first[1:] &= ~is_joined
    is_last[:-1] &= ~is_joined
    return Runs(np.flatnonzero(is_first), np.flatnonzero(is_last) + 1)


@dataclass(frozen=True)
class AlleleCalls:
    """One item per i-DMR. All except `labels` are NaN where the two haplotypes could not be compared."""

    labels: I64  # indices into LABELS
    haplotype_levels: F64x2  # i-DMRs × haplotypes
    p_values: F64
    phase_sets: F64

    @staticmethod
    def make_undetermined(count: int) -> AlleleCalls:
        return AlleleCalls(np.full(count, UNDETERMINED), np.full((count, 2), np.nan), *np.full((2, count), np.nan))


@dataclass(frozen=True)
class Idmrs:
    runs: Runs
    scores: F64
    minor_proportions: F64  # of the sample, in the smaller of the two groups that differ
    posteriors: F64  # NaN if the model provides none
    alleles: AlleleCalls


@dataclass(frozen=True)
class Solution:
    sites: Sites
    states: U8  # per row; bit j is set if profile j of its region is methylated. Profile 0 is the rarest
    posteriors: Floats | None  # per row, the probability that the profiles differ
    n_profiles: I64  # per region
    prevalences: F64x2  # regions × profiles, padded with NaN
    scores: F64  # per region
    idmrs: Idmrs
    prevalence: Prevalence
    path_scores: F64x2 | None = None  # dxm only; regions × K, the best mean log probability with up to K profiles
    learned_parameters: dict[str, Any] = field(default_factory=dict)
    detection: dict[str, Any] = field(default_factory=dict)  # coupled only; the test of the whole sample


def select_prevalence(solutions: Iterable[Solution]) -> Prevalence:
    """The dxm model gives each part the prevalences for the largest number of profiles that occurs in it."""
    return max((solution.prevalence for solution in solutions), key=lambda prevalence: len(prevalence.fractions))


def concatenate_solutions(parts: Sequence[Solution]) -> Solution:
    """The solution of a whole sample, from those of its parts."""
    if len(parts) == 1:
        return parts[0]

    def join_field(path: str) -> Any:
        values = list(map(attrgetter(path), parts))
        return None if values[0] is None else np.concatenate(values)

    def join_rows(path: str) -> I64:
        return np.concatenate([attrgetter(path)(part) + offset for part, offset in zip(parts, offsets, strict=False)])

    offsets = compute_offsets(np.array([len(part.sites) for part in parts]))
    names = [name for part in parts for name in part.sites.regions.names]
    starts, ends = join_field("sites.regions.starts"), join_field("sites.regions.ends")
    regions = replace(parts[-1].sites.regions, starts=starts, ends=ends, names=names)
    counts = Counts.concatenate([part.sites.counts for part in parts])
    sites = Sites(counts, regions, compute_offsets(join_field("sites.lengths")), is_tiled=parts[0].sites.is_tiled)
    idmrs = Idmrs(
        Runs(join_rows("idmrs.runs.starts"), join_rows("idmrs.runs.stops")),
        scores=join_field("idmrs.scores"),
        minor_proportions=join_field("idmrs.minor_proportions"),
        posteriors=join_field("idmrs.posteriors"),
        alleles=AlleleCalls(*(join_field(f"idmrs.alleles.{item.name}") for item in fields(AlleleCalls))),
    )
    array_names = "states", "posteriors", "n_profiles", "prevalences", "scores", "path_scores"
    arrays = {name: join_field(name) for name in array_names}
    return replace(parts[0], sites=sites, idmrs=idmrs, prevalence=select_prevalence(parts), **arrays)
