"""`--reference auto`, on generated references under the catalogue's names and on real samples."""

import gzip
import json
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from methcensus import InputError, deconvolve
from methcensus.core import catalogue
from methcensus.deconvolution.reference_selection import score_reference
from methcensus.formats.microarray.array_statuses import add_status_comment
from published_tables import link_originals
from support import get_real_data, read_table, simulate_betas

BLOOD = ["CD8T", "CD4T", "NK", "Bcell", "Mono", "Gran"]
CELL_TYPES = {
    "blood": BLOOD,
    "cord-blood": [*BLOOD, "nRBC"],
    "placenta-immune": [*BLOOD[:5], "Stromal", "Syncytiotrophoblast"],
    "brain-idol-1": ["neuron", "glia"],
}
MARKER_COUNT = 150


@pytest.fixture
def simulate(publish, rng, run, monkeypatch):
    """Returns a function from a reference's cell types to samples, at the markers of all the references."""
    types = sorted({name for names in CELL_TYPES.values() for name in names})
    levels = simulate_betas(rng, MARKER_COUNT * len(CELL_TYPES), len(types))[1].set_axis(types, axis=1)
    for index, (name, cell_types) in enumerate(CELL_TYPES.items()):
        background = [each for each in cell_types if each in (*BLOOD, "Stromal")] * (name != "blood")
        reference = levels[cell_types][index * MARKER_COUNT : (index + 1) * MARKER_COUNT]
        publish.add_plain_table(name, reference, background=background)
    names = [*CELL_TYPES, "uxm-u250-hg38-full"]  # the only candidates
    entries = [entry if entry.name in names else replace(entry, sample_type=None) for entry in catalogue.CATALOGUE]
    monkeypatch.setattr(catalogue, "CATALOGUE", entries)

    def simulate_samples(name, count):
        mixtures = levels[CELL_TYPES[name]] @ rng.dirichlet(np.full(len(CELL_TYPES[name]), 20), count).T
        return (mixtures + rng.normal(0, 0.03, mixtures.shape)).clip(0, 1).add_prefix(f"{name}_")

    return simulate_samples


def get_selection(samples, **options):
    return deconvolve(samples, "auto", "nnls", **options).qc["reference_selection"]


def test_scores_match_a_direct_fit(rng):
    betas, reference, _ = simulate_betas(rng, noise=0.05)
    levels, is_background = betas.mask(rng.random(betas.shape) < 0.2).to_numpy().T, np.array([True, True, False, False])
    scores = score_reference(reference.to_numpy(), is_background, levels, None, 0)
    for sample, values in enumerate(levels):
        design, y = reference.to_numpy()[~np.isnan(values)], values[~np.isnan(values)]
        design, y = design - design.mean(axis=0), y - y.mean()
        slopes, background_slopes = nnls(design, y)[0], nnls(design[:, :2], y)[0]
        squares, background_squares = (
            (y - design[:, : len(b)] @ b) ** 2 * len(y) / (len(y) - 1 - (b > 0).sum())
            for b in (slopes, background_slopes)
        )
        residual = squares.mean() + squares.std() / np.sqrt(len(y))
        reductions = np.maximum([y.var(ddof=1) - squares.mean(), background_squares.mean() - squares.mean()], 0)
        assert scores.misfit[sample] == pytest.approx(np.sqrt(residual) / slopes.sum(), rel=1e-5)
        assert [scores.explained[sample], scores.gain[sample]] == pytest.approx(
            reductions / (reductions + residual), abs=1e-5
        )


@pytest.mark.parametrize(("offset", "slope"), [(0.2, 0.5), (-3, 100), (0.4, 0.01)])
def test_scores_are_invariant_to_an_affine_change_of_levels(rng, offset, slope):
    betas, reference, _ = simulate_betas(rng)
    actual, expected = (
        score_reference(reference.to_numpy(), np.arange(4) < 2, levels.to_numpy().T, None, 0)
        for levels in (offset + slope * betas, betas)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_sampling_error_does_not_count_as_misfit(rng):
    betas, reference, _ = simulate_betas(rng, n_markers=2000, noise=0)
    levels, arguments = rng.binomial(5, betas.T) / 5, (reference.to_numpy(), np.zeros(4, bool))
    assert score_reference(*arguments, levels, None, 0).misfit.min() > 0.15
    assert score_reference(*arguments, levels, np.full(levels.shape, 5), 0).misfit.max() < 0.07


@pytest.mark.parametrize("name", CELL_TYPES)
def test_each_tissue_gets_its_reference(simulate, name):
    """Adult blood also fits the references of cord blood, but lacks nucleated red cells."""
    samples = simulate(name, 4)
    result = deconvolve(samples, "AUTO", "nnls")
    assert result.qc["reference_selection"]["selected"] == name and not result.qc["reference_selection"]["other_tissue"]
    assert result.fractions.equals(deconvolve(samples, name, "nnls").fractions)


def test_the_command_and_report_explain_the_choice_and_name_other_tissues(simulate, run):
    pd.concat([simulate("blood", 5), simulate("brain-idol-1", 1), simulate("placenta-immune", 1)], axis=1).to_csv(
        "b.csv"
    )
    printed = run("regress-deconv", "b.csv", "--reference=auto", "--prefix=p")
    assert "Chose the reference 'blood' (adult blood), which suits 5 of 7" in printed
    assert "Second was 'cord-blood'" in printed and "own cell types are absent" in printed
    outliers = json.loads(Path("p.qc.json").read_text())["reference_selection"]["other_tissue"]
    assert {name: each["tissue"] for name, each in outliers.items()} == {
        "brain-idol-1_0": "brain",
        "placenta-immune_0": "placenta",
    }
    samples = read_table("p.samples.tsv")
    assert list(samples.index[samples["status"] != "good"]) == list(outliers)
    assert "looks like brain" in samples.loc["brain-idol-1_0", "reason"]
    run("report", "p", "--prefix=report")
    page = Path("report.report.html").read_text()
    assert "Samples of another tissue" in page and "Teschendorff" in page


def test_failed_arrays_take_no_part_in_the_choice(simulate):
    failed = simulate("brain-idol-1", 5)
    samples = pd.concat([failed, simulate("blood", 2)], axis=1)
    member = gzip.compress(samples.to_csv().encode())
    for name, names in (("some.gz", failed.columns), ("all.gz", samples.columns)):
        Path(name).write_bytes(add_status_comment(member, 7, dict.fromkeys(names, ("failed", "no signal"))))
    assert get_selection(samples)["selected"] == "brain-idol-1"
    selection = get_selection("some.gz")
    assert selection["selected"] == "blood" and "2 of 2" in selection["reason"] and not selection["other_tissue"]
    with pytest.raises(InputError, match="every array failed"):
        get_selection("all.gz")


def test_unsuitable_samples_are_declined_with_the_cause(simulate, rng, assert_command_fails):
    samples = simulate("blood", 3)
    causes = {
        "IDs belong to their rows": samples.set_axis(rng.permutation(samples.index)),
        "look inverted": 1 - samples,
        "too few markers": samples[::10],
    }
    for cause, levels in causes.items():
        levels.to_csv("b.csv")
        message = assert_command_fails("regress-deconv", "b.csv", "--reference=auto")
        assert "no published reference suits" in message and cause in message


def test_offline_only_cached_references_are_scored(simulate, run, monkeypatch):
    samples = simulate("blood", 2)
    with monkeypatch.context() as offline, pytest.raises(InputError, match="references fetch auto"):
        offline.setenv("METHCENSUS_OFFLINE", "1")
        get_selection(samples)
    run("references", "fetch", "blood", "brain-idol-1")
    with monkeypatch.context() as offline:
        offline.setenv("METHCENSUS_OFFLINE", "1")
        selection = get_selection(samples)
        assert selection["selected"] == "blood" and list(selection["not_scored"]) == ["placenta-immune", "cord-blood"]
    run("references", "fetch", "auto")
    monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    assert not get_selection(samples)["not_scored"]


def test_an_unreachable_mirror_is_tried_for_one_reference_only(simulate, run, monkeypatch):
    run("references", "fetch", "blood")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed_server:
        closed_server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("METHCENSUS_MIRROR", f"http://127.0.0.1:{closed_server.getsockname()[1]}")
        selection = get_selection(simulate("blood", 2))
    (reason,) = set(selection["not_scored"].values())
    assert selection["selected"] == "blood" and len(selection["not_scored"]) == 3 and "unreachable" in reason


def test_sequencing_is_scored_and_no_licence_is_accepted(simulate, publish, rng):
    levels = simulate("placenta-immune", 1).iloc[:, 0]
    sites = pd.DataFrame({"chrom": "chr1", "pos": 1000 + 137 * np.arange(len(levels)), "mapq": 60}, levels.index)
    publish.add_hg38_positions("450k-hg38", sites)
    counts = zip(sites["pos"], rng.binomial(30, levels), strict=True)
    Path("s.cov").write_text("".join(f"chr1\t{pos}\t{pos}\t{m / 0.3}\t{m}\t{30 - m}\n" for pos, m in counts))
    selection = get_selection("s.cov")
    assert selection["selected"] == "placenta-immune"
    assert "--accept-licence" in selection["not_scored"]["uxm-u250-hg38-full"]


@pytest.fixture(scope="module")
def real_directories(tmp_path_factory):
    return link_originals(tmp_path_factory.mktemp("mirror")), tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("truth/known_tissues/cortex", "brain"),
        ("truth/known_tissues/placenta", "placenta"),
        ("truth/known_tissues/whole_blood_raw", "adult blood"),
        ("arrays/bulk/cetygo_blood_10", "adult blood"),
        ("arrays/bulk/liu2013_blood_50", "adult blood"),
    ],
)
def test_real_samples_get_a_reference_of_their_tissue(real_directories, monkeypatch, rng, name, expected):
    monkeypatch.setenv("METHCENSUS_MIRROR", str(real_directories[0]))
    monkeypatch.setenv("METHCENSUS_CACHE", str(real_directories[1]))
    monkeypatch.delenv("METHCENSUS_OFFLINE")
    samples = read_table(get_real_data(f"{name}.tsv.gz"))
    selection = get_selection(samples)
    assert selection["candidates"][0]["tissue"] == expected and not selection["other_tissue"]
    with pytest.raises(InputError, match="no published reference suits"):
        get_selection(samples.set_axis(rng.permutation(samples.index)))
