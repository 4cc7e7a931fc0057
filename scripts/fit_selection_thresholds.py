"""Fit the `Thresholds` of deconvolution/reference_selection.py, and print them. It downloads the array references.

Samples are simulated from each published reference, and scored against the references of other repositories at the
probes that they share. The differences between laboratories are therefore real, and no real sample takes part.
`min_gain` gives the highest balanced accuracy. The limits of the fit accept as few samples of other tissues as they
can while accepting MIN_SENSITIVITY of the reference's own: a wrong reference that passes must still beat the right one.
"""

from itertools import combinations, product

import numpy as np

from methcensus import load_reference
from methcensus.core.catalogue import ADULT_BLOOD, CATALOGUE, REFERENCE
from methcensus.deconvolution.reference_selection import Candidate, Thresholds, score_reference

SAMPLE_COUNT = 40
NOISE_RANGE = (0.02, 0.08)  # of the standard deviation of a sample's technical and individual variation
TISSUES = (ADULT_BLOOD, "cord blood", "brain", "placenta")
OTHER_TISSUE_SOURCES = ("tissues", "epithelial")
AMBIGUOUS_TYPES = ("Cortical_neurons", "Erythrocyte_progenitors")  # of those sources, but present in TISSUES
SHUFFLED = "shuffled"
EXPLAINED_GRID, MISFIT_GRID = np.arange(0.05, 0.9, 0.05), np.arange(0.05, 0.3, 0.01)
GAIN_GRID = np.arange(0.01, 0.5, 0.01)
MIN_SENSITIVITY = 0.99
RATIO_QUANTILE = 0.95


def get_tissue(entry):
    """Also of the references that `--reference auto` does not consider. The layers of HiBED are not whole tissues."""
    if entry.sample_type or entry.name.startswith("brain-hibed"):
        return entry.sample_type
    return {"brain": "brain", "cord": "cord blood"}.get(entry.name.partition("-")[0])


def add_noise(levels, rng):
    return (levels + rng.normal(size=levels.shape) * rng.uniform(*NOISE_RANGE, SAMPLE_COUNT)).clip(0, 1)


def iter_samples(references, rng):
    """The source, the tissue, and markers × samples."""
    for entry, reference in references.items():
        is_own = ~reference.columns.isin(entry.background)
        if (tissue := get_tissue(entry)) in TISSUES:
            # Trophoblasts are about two thirds of a placenta, as are neurons and glia of a brain.
            own_weight = 1 if tissue.endswith("blood") else max(2 * (~is_own).sum() / is_own.sum(), 1)
            mixtures = add_noise(reference @ rng.dirichlet(np.where(is_own, own_weight, 1), SAMPLE_COUNT).T, rng)
            yield entry, tissue, mixtures
            yield entry, SHUFFLED, mixtures.set_axis(rng.permutation(mixtures.index))
        elif entry.name in OTHER_TISSUE_SOURCES:
            for cell_type in reference.columns[is_own].difference(AMBIGUOUS_TYPES):
                yield entry, cell_type, add_noise(reference[[cell_type] * SAMPLE_COUNT], rng)


def find_best_thresholds(grid, predict, cases, min_sensitivity=0.0):
    """`cases` are pairs of a candidate and whether it is of the samples' tissue. Ties give the median of `grid`."""
    is_expected = np.repeat([is_same for _, is_same in cases], SAMPLE_COUNT)
    predictions = (np.concatenate([predict(candidate, *values) for candidate, _ in cases]) for values in grid)
    rates = np.array([(each[is_expected].mean(), 1 - each[~is_expected].mean()) for each in predictions])
    accuracies = rates.mean(axis=1) * (rates[:, 0] >= min_sensitivity)
    sensitivity, specificity = rates[accuracies.argmax()]
    print(f"{len(is_expected):,} cases: sensitivity {sensitivity:.3f}, specificity {specificity:.3f}")
    return np.median(np.array(grid)[accuracies == accuracies.max()], axis=0)


def main():
    rng = np.random.default_rng(0)
    entries = [e for e in CATALOGUE if e.kind == REFERENCE and not e.assembly and not e.dependency and get_tissue(e)]
    references = {entry: load_reference(entry.name) for entry in entries}
    fit_cases, gain_cases, ratios = [], [], []
    for source, tissue, samples in iter_samples(references, rng):
        own_misfits = []
        for entry in (entry for entry in entries if entry.sample_type and entry.repository != source.repository):
            reference = references[entry]
            levels = samples.reindex(reference.index).to_numpy().T
            scores = score_reference(reference.to_numpy(), reference.columns.isin(entry.background), levels, None, 0)
            if np.isnan(scores.misfit).all():
                continue
            case = Candidate(entry.name, entry.sample_type, scores), (is_same := entry.sample_type == tissue)
            # Blood fits any reference that has immune cells, so only the gain can reject it.
            if is_same or (entry.sample_type in TISSUES and not tissue.endswith("blood")):
                fit_cases.append(case)
            if entry.background and (is_same or tissue == ADULT_BLOOD):
                gain_cases.append(case)
            own_misfits += [scores.misfit] if is_same else []
        ratios += [np.maximum(first / second, second / first) for first, second in combinations(own_misfits, 2)]
    (min_gain,) = find_best_thresholds(
        list(product(GAIN_GRID)), lambda each, gain: each.scores.gain >= gain, gain_cases
    )
    fit_limits = find_best_thresholds(
        list(product(EXPLAINED_GRID, MISFIT_GRID)),
        lambda each, explained, misfit: each.scores.has_good_fit(Thresholds(explained, misfit)),
        fit_cases,
        MIN_SENSITIVITY,
    )
    ratio = np.quantile(np.concatenate(ratios), RATIO_QUANTILE)
    print(Thresholds(*(round(float(value), 2) for value in (*fit_limits, min_gain, ratio))))


if __name__ == "__main__":
    main()
