"""The parameters that `methcensus train` fits for both models."""

from dataclasses import dataclass

from methcensus.subpopulations.dxm_parameters import Parameters
from methcensus.subpopulations.pair_counts import PairCounts

MIN_PAIR_SITES = 1000
BUILT_IN_WEIGHT = 10_000  # of the built-in counts, in sites, so that states that a user's methylomes lack stay defined


@dataclass(frozen=True)
class TrainedModel(Parameters):
    """The inherited fields are those of the dxm model."""

    pair_counts: PairCounts | None = None  # of the coupled model. None if it was not trained


def add_built_in_prior(counts: PairCounts, built_in: PairCounts) -> PairCounts:
    return counts.add_counts(built_in, BUILT_IN_WEIGHT / built_in.site_count)
