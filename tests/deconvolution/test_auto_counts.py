"""The default estimator on sequencing data: overdispersion, conversion errors, and which types can be estimated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from support import get_real_data, read_table

TYPE_COUNT, MARKER_COUNT = 8, 320
STARTS, TYPES = 1000 * np.arange(1, MARKER_COUNT + 1), [f"type{k}" for k in range(TYPE_COUNT)]
TARGETS = np.arange(MARKER_COUNT) % TYPE_COUNT
IS_TARGET = TARGETS[:, None] == np.arange(TYPE_COUNT)
FRACTIONS = np.array([0.55, 0.3, 0.15, 0, 0, 0, 0, 0])
REGIONS = pd.DataFrame({"chrom": "chr1", "start": STARTS, "end": STARTS + 2})


@pytest.fixture
def levels(rng, tmp_path, monkeypatch):
    """Also writes them to levels.tsv in the current directory."""
    monkeypatch.chdir(tmp_path)
    is_high = IS_TARGET ^ (rng.random((MARKER_COUNT, 1)) < 0.7)
    values = np.where(is_high, rng.beta(30, 2, is_high.shape), rng.beta(2, 30, is_high.shape))
    REGIONS.join(pd.DataFrame(values, columns=TYPES)).to_csv("levels.tsv", sep="\t", index=False)
    return values


@pytest.fixture
def atlas(rng, tmp_path, monkeypatch):
    """U proportions, which are also written to atlas.tsv in the current directory."""
    monkeypatch.chdir(tmp_path)
    values = np.where(IS_TARGET, rng.beta(16, 3, IS_TARGET.shape), rng.beta(1, 60, IS_TARGET.shape))
    table = REGIONS.assign(marker="m", target=np.array(TYPES)[TARGETS]).join(pd.DataFrame(values, columns=TYPES))
    Path("atlas.tsv").write_text("##measure=uxm\n" + table.to_csv(sep="\t", index=False))
    return values


def write_counts(name, rng, expected, depth, metadata=""):
    table = REGIONS.assign(methylated=rng.binomial(depth, expected), total=depth).rename(columns={"chrom": "#chrom"})
    Path(name).write_text(f"##format=methcensus-counts\n{metadata}" + table.to_csv(sep="\t", index=False))
    return name


def write_tallies(name, rng, expected, depths, mixed=0.05, metadata=""):
    u = rng.binomial(depths, expected)
    x = rng.binomial(depths - u, mixed)
    table = REGIONS.assign(name="m", methylated=depths - u, unmethylated=u, uninformative=0, u=u, x=x, m=depths - u - x)
    Path(name).write_text(
        f"##format=methcensus-tallies\n##min_sites=4\n{metadata}" + table.to_csv(sep="\t", index=False)
    )
    return name


def list_known_rows(result):
    rows = result.estimates.query("cell_type != 'unknown'")
    return rows.assign(truth=np.tile(FRACTIONS, len(result.samples)))


@pytest.mark.parametrize("depth", [3, 300])
def test_overdispersed_fragments_give_few_false_detections(depth, atlas, rng):
    donors = (rng.beta(20 * atlas + 1e-9, 20 * (1 - atlas)) for _ in range(20))
    files = [write_tallies(f"s{i}", rng, d @ FRACTIONS, rng.poisson(depth, MARKER_COUNT)) for i, d in enumerate(donors)]
    rows = list_known_rows(deconvolve(files, "atlas.tsv"))
    assert rows.query("truth == 0").groupby("sample").detected.any().mean() <= 0.05
    assert (
        rows.query("truth > 0.2").detected.all() and rows.query("truth > 0").eval("low <= truth <= high").mean() > 0.9
    )


def test_a_type_at_its_detection_limit_is_detected(atlas, rng):
    def estimate_last_type(fraction):
        expected = atlas @ np.append(FRACTIONS[:-1] * (1 - fraction), fraction)
        files = [write_tallies(f"s{index}", rng, expected, np.full(MARKER_COUNT, 5)) for index in range(20)]
        return deconvolve(files, "atlas.tsv").estimates.query("cell_type == 'type7'")

    limit = estimate_last_type(0).detection_limit.median()
    assert estimate_last_type(limit).detected.mean() >= 0.85 > 0.5 > estimate_last_type(limit / 3).detected.mean()


def test_a_type_without_reads_at_its_markers_is_not_estimable(atlas, run, rng):
    write_tallies("s", rng, atlas @ FRACTIONS, 20 * (TARGETS != 7))
    run("regress-deconv", "s", "--reference", "atlas.tsv")
    rows = pd.read_csv("methcensus.estimates.tsv", sep="\t", dtype=str, keep_default_na=False, index_col="cell_type")
    assert rows.detected[TYPES].tolist() == ["true"] * 3 + ["false"] * 4 + ["NA"]
    assert rows.loc["type7", ["fraction", "low", "high", "detection_limit"]].tolist() == ["0", "0", "1", "NA"]
    assert read_table("methcensus.samples.tsv").status["s"] == "good"


def test_the_unknown_fraction_rises_with_a_missing_type(atlas, rng):
    foreign, background = np.array([0, 0.2, 0.3, 0.5]), np.median(atlas, axis=1)
    expected = np.outer(1 - foreign, atlas @ FRACTIONS) + np.outer(foreign, background)
    files = [write_tallies(f"s{index}", rng, row, np.full(MARKER_COUNT, 100)) for index, row in enumerate(expected)]
    result = deconvolve(files, "atlas.tsv")
    assert result.fractions.unknown.to_numpy() == pytest.approx(foreign, abs=0.06)
    assert result.samples.status.tolist() == ["good"] + ["doubtful"] * 3


def test_lost_methylation_is_never_good(atlas, rng):
    write_tallies("s", rng, atlas @ FRACTIONS, np.full(MARKER_COUNT, 30), mixed=0.5)
    for method in ("auto", "uxm"):
        assert deconvolve("s", "atlas.tsv", method).samples.reason["s"].startswith("it has lost methylation")


@pytest.mark.parametrize(("offset", "top", "reason"), [(0.02, 0.97, ""), (0.2, 1, "unmeth"), (0, 0.7, "meth")])
def test_conversion_errors_are_fitted_and_large_ones_named(offset, top, reason, levels, rng):
    result = deconvolve(write_counts("s", rng, offset + (top - offset) * levels @ FRACTIONS, 300), "levels.tsv")
    assert result.fractions.loc["s", TYPES].to_numpy() == pytest.approx(FRACTIONS, abs=0.03)
    assert result.samples.reason["s"].partition("ylated markers read")[0] == reason


def test_a_declared_conversion_rate_sets_the_status(levels, atlas, rng):
    for rate, reason in ((0.995, ""), (0.9, "only 90.0% of its non-CpG cytosines are converted")):
        metadata = f"##conversion_rate={rate}\n"
        write_counts("counts", rng, 1 - rate + rate * levels @ FRACTIONS, 30, metadata)
        write_tallies("tallies", rng, atlas @ FRACTIONS, np.full(MARKER_COUNT, 30), metadata=metadata)
        for result in (deconvolve("counts", "levels.tsv"), deconvolve("tallies", "atlas.tsv")):
            assert result.samples.reason.tolist() == [reason] and "conversion" in result.samples.checks.iloc[0]
    with pytest.raises(InputError, match="proportion from 0 to 1"):
        deconvolve(write_counts("counts", rng, levels @ FRACTIONS, 30, "##conversion_rate=99\n"), "levels.tsv")


def test_the_noise_of_levels_without_counts_is_estimated(levels, rng):
    table = pd.DataFrame(rng.binomial(3, levels @ FRACTIONS, (30, MARKER_COUNT)).T / 3).add_prefix("s")
    for name, column in table.items():
        REGIONS.assign(level=column).to_csv(f"{name}.bedGraph", sep="\t", header=False, index=False)
    files = deconvolve([f"{name}.bedGraph" for name in table], "levels.tsv")
    matrix = deconvolve(table.rename("cg{:08d}".format), pd.DataFrame(levels, columns=TYPES).rename("cg{:08d}".format))
    for result in (files, matrix):
        rows = list_known_rows(result)
        assert result.fractions.unknown.mean() < 0.01 and rows.eval("low <= truth <= high").mean() > 0.9
        assert result.fractions[TYPES].mean().to_numpy() == pytest.approx(FRACTIONS, abs=0.06)


def test_real_plasma_has_no_tissue_that_its_donors_lack():
    path = get_real_data("reads/mixtures/celfie_cfdna.tsv.gz")
    placenta = deconvolve(path, path).estimates.query("cell_type == 'placenta'")
    is_pregnant = placenta["sample"].str.startswith("preg")
    assert not placenta.detected[~is_pregnant].any() and placenta.detected[is_pregnant].sum() >= 6
    paths = (get_real_data(f"truth/metdecode_plasma/{name}_294.tsv.gz") for name in ("plasma", "reference"))
    rows = deconvolve(*paths).estimates
    tumours = rows[rows["sample"].str.startswith("Control") & rows.cell_type.str.isupper()]
    assert tumours.groupby("sample").detected.any().mean() <= 0.05


def test_intervals_cover_real_mixtures_of_two_cell_lines():
    mixtures, reference, truth = (
        get_real_data(f"truth/lister_chr21/{n}.tsv.gz") for n in ("mixtures", "reference", "truth")
    )
    rows = deconvolve(mixtures, reference).estimates.query("cell_type == 'imr90'").set_index("sample")
    assert read_table(truth).imr90.between(rows.low, rows.high).all()
