"""Which samples come from the same person, by the betas of their SNP probes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.preprocessing.qc import MIN_SNP_COUNT

MAX_SAME_PERSON_DISTANCE = 0.15  # one person's samples differ by 0.04 to 0.07, and two people's by 0.27 to 0.35


class Identity(NamedTuple):
    individual: int | None = None  # from 1, in order of first appearance
    closest_sample: int | None = None
    distance: float = np.nan  # to that sample
    false_match: int | None = None  # a sample of the same genotype, declared to be another person's
    false_mismatch: int | None = None  # a sample of another genotype, declared to be the same person's


def compare_genotypes(snp_betas: Floats, declared_persons: Sequence[str]) -> list[Identity]:
    """`snp_betas` is samples × SNPs, with NaN where missing. A sample's declared person may be empty."""
    persons, identities = np.array(declared_persons), list[Identity]()
    individual_count = 0
    for sample, betas in enumerate(snp_betas):
        if np.count_nonzero(~np.isnan(betas)) < MIN_SNP_COUNT:
            identities.append(Identity())
            continue
        differences = np.abs(snp_betas - betas)
        counts = np.count_nonzero(~np.isnan(differences), axis=1)
        counts[sample] = 0
        distances = np.where(counts >= MIN_SNP_COUNT, np.nansum(differences, axis=1) / counts.clip(1), np.inf)
        is_match, is_compared = distances <= MAX_SAME_PERSON_DISTANCE, np.isfinite(distances)
        if is_match[:sample].any():
            individual = identities[int(distances[:sample].argmin())].individual
        else:
            individual = individual_count = individual_count + 1
        closest = int(distances.argmin()) if is_compared.any() else None
        is_declared = is_compared & (persons != "") & (persons[sample] != "")
        is_same_person = persons == persons[sample]
        false_match, false_mismatch = (
            next(iter(np.flatnonzero(is_declared & is_conflict).tolist()), None)
            for is_conflict in (is_match & ~is_same_person, ~is_match & is_same_person)
        )
        distance = np.nan if closest is None else float(distances[closest])
        identities.append(Identity(individual, closest, distance, false_match, false_mismatch))
    return identities
