"""The test for foreign DNA in sequencing data, with a reference that marker-select built from sequencing."""

import numpy as np
import pandas as pd
import pytest

from methcensus import deconvolve, select_markers, select_regions
from support import DEMO

REGION_COUNT, MARKER_COUNT, X_COUNT, SITE_COUNT = 900, 90, 60, 4
TYPES = ["a", "b", "c"]
FRACTIONS = np.array([0.5, 0.3, 0.2])
STARTS = (5000 * np.arange(1, REGION_COUNT + 1)[:, None] + 10 * np.arange(SITE_COUNT)).ravel()
CONTIGS = np.repeat(["chr1", "chrX"], [SITE_COUNT * (REGION_COUNT - X_COUNT), SITE_COUNT * X_COUNT])
ROWS = np.arange(REGION_COUNT)
# Regions × cell types. The first regions are markers, and the types agree at the others.
LEVELS = np.where(
    ((ROWS[:, None] % 3 == np.arange(3)) & (ROWS[:, None] < MARKER_COUNT)) ^ (ROWS[:, None] % 5 > 0), 0.93, 0.04
)


def draw_counts(rng, levels, depth):
    total = rng.poisson(depth, REGION_COUNT)
    columns = {"methylated": rng.binomial(total, levels).repeat(SITE_COUNT), "total": total.repeat(SITE_COUNT)}
    return pd.DataFrame({"chrom": CONTIGS, "start": STARTS, "end": STARTS + 2, **columns})


def fit_levels(rng, tmp_path, reference, levels, depth, method="auto"):
    """The result for eight samples with these levels."""
    tables = [draw_counts(rng, levels, depth).set_index(["chrom", "start", "end"]) for _ in range(8)]
    wide = pd.concat([t.set_axis([f"s{i}_meth", f"s{i}_depth"], axis=1) for i, t in enumerate(tables)], axis=1)
    wide.to_csv(path := tmp_path / "samples.tsv", sep="\t")
    return deconvolve(path, reference, method)


@pytest.fixture(scope="module")
def purified():
    rng = np.random.default_rng(0)
    return {name: draw_counts(rng, levels, 40) for name, levels in zip(TYPES, LEVELS.T, strict=True)}


@pytest.fixture(scope="module")
def reference(purified):
    return select_regions(purified, markers=30).reference


@pytest.mark.parametrize(
    ("foreign_fraction", "depth", "expected"),
    [(0, 8, "not tested"), (0, 30, "not found"), (0, 300, "not found"), (0.25, 30, "suspected")],
)
def test_a_type_that_differs_only_at_invariant_regions(rng, tmp_path, reference, foreign_fraction, depth, expected):
    foreign = np.where((ROWS >= MARKER_COUNT) & (ROWS % 13 == 0), 0.97 - LEVELS[:, 0], LEVELS[:, 0])
    levels = (1 - foreign_fraction) * LEVELS @ FRACTIONS + foreign_fraction * foreign
    samples = fit_levels(rng, tmp_path, reference, levels, depth).samples
    assert set(samples.foreign_dna) == {expected}
    assert set(samples.status) == {"doubtful" if foreign_fraction else "good"}


@pytest.mark.parametrize("cause", ["sex", "variants", "conversion"])
def test_other_differences_are_no_foreign_dna(rng, tmp_path, reference, cause):
    levels = LEVELS @ FRACTIONS
    changed = {
        "sex": np.where(ROWS >= REGION_COUNT - X_COUNT, 0.5, levels),
        "variants": np.where((ROWS >= MARKER_COUNT) & (ROWS % 71 == 0), 0.5, levels),
        "conversion": 0.04 + 0.92 * levels,
    }
    assert set(fit_levels(rng, tmp_path, reference, changed[cause], 60).samples.foreign_dna) == {"not found"}


@pytest.mark.parametrize("method", ["auto", "nnls"])
def test_invariant_regions_change_no_fraction(tmp_path, reference, method):
    actual, expected = (
        fit_levels(np.random.default_rng(1), tmp_path, table, LEVELS @ FRACTIONS, 30, method)
        for table in (reference, reference[reference.target != "invariant"])
    )
    assert actual.fractions.equals(expected.fractions)
    assert set(actual.samples.markers_used) == {actual.qc["inputs"][0]["markers_found"]} == {MARKER_COUNT}


def test_measuring_a_reference_again_keeps_its_invariant_regions(purified, reference):
    assert select_regions(purified, regions=reference).reference.target.equals(reference.target)
    assert (reference.target == "invariant").sum() == REGION_COUNT - MARKER_COUNT - X_COUNT


def test_invariant_probes_with_coordinates_still_test_arrays():
    table = select_markers(DEMO / "purified.csv", DEMO / "purified_arrays.csv", markers=40).reference
    starts = 1000 * np.arange(len(table))
    located = table.assign(chrom="chr1", start=starts, end=starts + 2)
    assert set(deconvolve(DEMO / "betas.csv", located).samples.foreign_dna) == {"not found"}
