"""The recipes and the QC, against the peers' output and against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from methcensus import preprocess_idats
from methcensus.formats.microarray.betas import format_rows
from methcensus.formats.microarray.idat import read_idat
from methcensus.preprocessing.histogram import IDENTITY_MAP, MISSING, count_intensities
from methcensus.preprocessing.noob import NoobModel, estimate_huber
from support import get_real_data, read_table

MANIFESTS = {
    "mammal40": ("Mammal40.ordering.tsv.gz", "Mammal40.controls.tsv"),
    "27k": ("HM27.ordering.tsv.gz", "HM27.controls.rda"),
    "450k-cut-controls": ("HM450.ordering.rebuilt.tsv.gz", "HM450.controls.tsv"),
    "450k-cut-blood": ("HM450.ordering.rebuilt.tsv.gz", "HM450.controls.tsv"),
}
PEER_COLUMNS = {"noob": ("minfi_beta", "raw_p"), "sesame": ("beta", "p"), "raw": ("raw_beta", "raw_p")}


@pytest.fixture(autouse=True)
def use_temp_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("METHCENSUS_CACHE", str(tmp_path_factory.getbasetemp() / "manifest_cache"))


def preprocess_real_data(name, recipe="noob", sheet="", **options):
    manifest, controls = (get_real_data(f"idat/manifests/{file}") for file in MANIFESTS[name])
    path = get_real_data(f"idat/{name}/{sheet}")
    return preprocess_idats(path, recipe, manifest=manifest, control_probes=controls, **options)


def read_expected_probes(sample):
    table = read_table(get_real_data(f"idat/expected/{sample}.tsv.gz"))
    return table[~table.index.str.startswith("ctl")]


@pytest.mark.parametrize(
    ("name", "recipe"),
    [(name, recipe) for name in MANIFESTS for recipe in PEER_COLUMNS if name != "450k-cut-blood" or recipe == "sesame"],
)
def test_betas_and_qc_equal_those_of_minfi_and_sesame(name, recipe):
    result = preprocess_real_data(name, recipe, detection_p=1)
    for sample, betas in result.betas.items():
        expected = read_expected_probes(sample)[PEER_COLUMNS[recipe][0]].dropna()
        assert len(expected) >= 600
        np.testing.assert_allclose(betas[expected.index], expected, rtol=1e-6)
    summary = read_table(get_real_data("idat/expected/samples.tsv")).set_index("sample").loc[result.samples.index]
    np.testing.assert_allclose(result.samples[["detection_rate", "gct"]], summary[["detected_cg", "gct"]], rtol=1e-6)


@pytest.mark.parametrize("recipe", PEER_COLUMNS)
def test_the_masked_probes_are_those_that_fail_poobah(recipe):
    result = preprocess_real_data("mammal40", recipe)
    for sample, betas in result.betas.items():
        is_detected = read_expected_probes(sample)[PEER_COLUMNS[recipe][1]] <= 0.05
        assert betas[is_detected.index].notna().equals(is_detected.rename(sample)) and not is_detected.all()
    assert list(result.samples["status"]) == ["good", "failed", "good"]


def test_qc_agrees_with_the_sheet_and_with_ewastools():
    samples = preprocess_real_data("450k-cut-controls", sheet="SampleSheet.csv").samples
    sheet = pd.read_csv(get_real_data("idat/450k-cut-controls/SampleSheet.csv"), skiprows=7, index_col=0)
    assert samples["sex"].str[0].str.upper().to_dict() == sheet["sex"].to_dict()
    assert list(samples["individual"]) == list(pd.factorize(sheet["person"])[0] + 1)
    assert list(samples["status"]) == list(sheet["status"].map({"normal": "good", "cancer": "doubtful"}))
    expected = read_table(get_real_data("idat/expected/qc_450k_cut_controls.tsv")).loc[samples["array_id"]]
    distances = expected.filter(like="snp_distance").replace(0, np.nan).min(axis=1)
    np.testing.assert_allclose(
        samples[["conversion_ratio", "contamination", "snp_distance"]],
        expected[["bisulfite_II", "snp_log2_odds"]].assign(distance=distances),
        atol=1e-4,
    )


def test_27k_has_its_own_conversion_controls():
    assert preprocess_real_data("27k").samples["conversion_ratio"].tolist() == [2665 / 599]


def test_mammal40_needs_only_the_published_files(tmp_path, monkeypatch):
    """Its control types are EPIC's, whose conversion control at one shared address would fail good samples."""
    monkeypatch.setenv("METHCENSUS_CACHE", str(tmp_path))
    monkeypatch.setenv("METHCENSUS_MIRROR", str(get_real_data("idat/manifests")))
    monkeypatch.delenv("METHCENSUS_OFFLINE")
    result = preprocess_idats(get_real_data("idat/mammal40"), detection_p=1)
    assert list(result.samples["status"]) == ["good", "failed", "good"]
    for sample, betas in result.betas.items():
        expected = read_expected_probes(sample)["minfi_beta"].dropna()
        np.testing.assert_allclose(betas[expected.index], expected, rtol=1e-6)


def test_files_are_read_as_illuminaio_reads_them():
    expected = pd.read_csv(get_real_data("idat/expected/files.tsv"), sep="\t", dtype={"barcode": str})
    for row in expected.itertuples():
        idat = read_idat(get_real_data(f"idat/{row.file}"))
        actual = len(idat.addresses), idat.barcode, idat.position, idat.addresses[0], idat.means.sum()
        assert actual == (row.addresses, row.barcode, row.position, row.first_address, row.sum_mean)


@given(st.lists(st.integers(0, 30) | st.integers(0, MISSING), min_size=1).filter(lambda pool: min(pool) < MISSING))
def test_histogram_statistics_equal_those_of_the_values(pool):
    intensity_map = np.abs(IDENTITY_MAP - 10)  # not monotonic, and with ties
    histogram, values = count_intensities(intensity_map, np.array(pool)), intensity_map[pool]
    values, probabilities = values[~np.isnan(values)], np.array([0, 0.25, 0.5, 0.95, 1])
    np.testing.assert_allclose(histogram.compute_quantiles(probabilities), np.quantile(values, probabilities))
    np.testing.assert_allclose(
        histogram.compute_upper_tails(values), (values > values[:, None]).mean(axis=1), atol=1e-12
    )


def test_huber_location_solves_its_equation(rng):
    values = rng.lognormal(6, 0.8, 5000).astype(int)
    location, scale = estimate_huber(count_intensities(IDENTITY_MAP, values))
    assert scale == pytest.approx(stats.median_abs_deviation(values) * 1.4826)
    assert (values - location).clip(-1.5 * scale, 1.5 * scale).mean() == pytest.approx(0, abs=1e-6 * scale)


def test_noob_gives_the_mean_of_the_truncated_normal_posterior():
    model, values = NoobModel(900, 20, 2000), np.array([0.0, 500, 501, 900, 1000, 1079, 1081, 65535])
    means = values - 900 - 20**2 / 2000
    expected = [stats.truncnorm(-mean / 20, np.inf, mean, 20).mean() + 15 for mean in means]
    np.testing.assert_allclose(model.estimate_signal(values), expected, rtol=1e-9)


def test_rows_are_formatted_as_python_formats_them(rng):
    betas = np.append(rng.random(2994), [0, 1, np.nan, 0.9999996, 1e-7, 0.001]).astype(np.float32).reshape(-1, 3)
    probes = np.array([f"cg{number}" for number in range(len(betas))], "S")
    lines = ["\t".join([f"cg{row}", *(f"{beta:.6f}" for beta in values)]) + "\n" for row, values in enumerate(betas)]
    assert format_rows(probes, betas).decode() == "".join(lines).replace("nan", "NA")
