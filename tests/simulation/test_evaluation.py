"""The commands simulate, score and benchmark, on arrays."""

import numpy as np
import pandas as pd
import pytest
import scipy.spatial
import scipy.stats

from methcensus import benchmark, deconvolve, score, simulate_mixtures
from methcensus.evaluation.fractions import score_runs
from methcensus.formats.results.fractions import read_truth
from support import DEMO, read_table, simulate_betas, simulate_purified


def test_a_mixture_is_one_replicate_of_each_type(rng, run):
    levels, types = simulate_purified(rng, n_replicates=2)
    levels.iloc[0, 0] = np.nan
    levels.to_csv("pure.csv")
    types.to_csv("sheet.csv")
    run("methcensus", "simulate", "pure.csv", "--samples", "sheet.csv", "--mixtures", 20, "--design", "small")
    mixed, truth = read_table("methcensus.mixtures.tsv"), read_table("methcensus.truth.tsv")
    weights = np.linalg.lstsq(levels[1:], mixed[1:])[0].T.reshape(20, 4, 2)
    assert weights.max(axis=2) == pytest.approx(truth.to_numpy(), abs=1e-4) and abs(weights.min(axis=2)).max() < 1e-4
    assert mixed.iloc[0].isna().tolist() == (weights[:, 0, 0] > 1e-4).tolist()
    assert truth.to_numpy()[np.arange(20), np.arange(20) % 4].max() < 0.03
    assert truth.sum(axis=1).to_numpy() == pytest.approx(1)


def test_fractions_around_a_baseline_and_explicit_fractions(rng):
    levels, types = simulate_purified(rng)
    baseline = pd.DataFrame({"type0": [70], "TYPE1": 20, "type2": 9, "type3": 1})
    drawn = simulate_mixtures(levels, types, 200, around=baseline).truth
    assert drawn.mean().to_numpy() == pytest.approx([0.7, 0.2, 0.09, 0.01], rel=0.15)
    assert simulate_mixtures(levels, types, baseline).truth.to_numpy()[0] == pytest.approx([0.7, 0.2, 0.09, 0.01])


def test_scores_against_scipy(rng):
    betas, reference, truth = simulate_betas(rng, n_samples=30, noise=0.1)
    estimates = deconvolve(betas, reference, ["nnls", "dcq"]).estimates
    scores = score(estimates, truth.iloc[::-1, ::-1]).set_index(["method", "cell_type"])
    for (method, name), rows in estimates.groupby(["method", "cell_type"]):
        actual, true = rows.fraction.to_numpy(), truth[name].to_numpy()
        is_nonzero = (actual > 1e-4) & (true > 1e-4)
        expected = {
            "rmse": np.sqrt(np.mean((actual - true) ** 2)),
            "bias": np.mean(actual - true),
            "r2": scipy.stats.spearmanr(actual, true).statistic ** 2,
            "jsd": scipy.spatial.distance.jensenshannon(actual[is_nonzero], true[is_nonzero], 2) ** 2,
            "small_rmse": np.sqrt(np.mean((actual - true)[true < 0.03] ** 2)),
        }
        assert scores.loc[method, name][list(expected)].to_dict() == pytest.approx(expected)
    by_type = scores.drop("all", level=1)
    assert by_type.accuracy.tolist() == pytest.approx(
        (by_type[["rmse", "r2", "jsd"]] * [-1, 1, -1]).rank().mean(axis=1).tolist()
    )


def test_score_reports_unmatched_samples_and_cell_types(rng, run, assert_command_fails):
    _, _, truth = simulate_betas(rng)
    truth.rename_axis("sample").to_csv("run.fractions.tsv", sep="\t")
    (100 * truth[1:].drop(columns="type0")).rename(columns=str.upper).to_csv("truth.csv", sep=";", decimal=",")
    stderr = run("score", "run.fractions.tsv", "--truth", "truth.csv")
    assert "without truth: s0" in stderr and "without truth: type0" in stderr and "run 0.0000" in stderr
    truth.rename("x{}".format).to_csv("other.csv")
    assert "share no sample" in assert_command_fails("score", "run.fractions.tsv", "--truth", "other.csv")


def test_benchmark_covers_its_grid_and_ranks_by_error(rng):
    options = {"leave_out": ["type0"], "add": ["type1"], "mixtures": 20}
    ranking = benchmark(
        *simulate_purified(rng), ["rpc", "dcq", "icedt"], ["none", "z_score"], [3, 20], **options
    ).ranking
    assert ranking.groupby("scenario").size().to_dict() == {"complete": 10, "type0 left out": 10, "type1 added": 10}
    complete = ranking.query("scenario == 'complete'")
    assert complete.rmse.is_monotonic_increasing and complete["rank"].tolist() == list(range(1, 11))
    assert complete.markers.iloc[0] == 20 and complete.method.iloc[-1] == "dcq"
    assert ranking.query("scenario == 'type0 left out'").rmse.min() > 5 * complete.rmse.min()


def test_benchmark_holds_out_the_mixed_samples_from_marker_selection(rng):
    """With one sample per cell type in each fold, the RMSE on mixtures of the training samples would be 0."""
    levels, types = simulate_purified(rng, n_replicates=2, noise=0.05)
    assert benchmark(levels, types, ["nnls"], markers=[10], mixtures=20).ranking.rmse[0] > 0.003


def test_benchmark_on_known_mixtures_and_on_reads(run):
    mixture_options = ("--mixtures", DEMO / "betas.csv", "--truth", DEMO / "truth.tsv")
    run("benchmark", "--reference", DEMO / "reference.tsv", *mixture_options, "--method", "rpc")
    truth = read_table(DEMO / "truth.tsv")
    errors = deconvolve(DEMO / "betas.csv", DEMO / "reference.tsv", "rpc").fractions - truth
    assert read_table("methcensus.ranking.tsv").rmse.iloc[0] == pytest.approx(
        np.sqrt((errors**2).to_numpy().mean()), abs=1e-4
    )
    run("benchmark", "--samples", DEMO / "purified_counts.csv", "--method", "auto", "--depth", "5,200", "--count", 20)
    by_depth = read_table("methcensus.ranking.tsv").set_index("depth").rmse
    assert by_depth[200] < 0.02 and by_depth[200] < 0.5 * by_depth[5]


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"001" 0.25 0.75\n"S#2" 0.5 0.5\n',  # R's write.table
        "Known fractions;;\n;;\nSample;a;b\n001;25%;75%\nS#2;50%;50%\n",
        "\ufeff,a,b\r\n001,25,75\r\nS#2,50,50\r\n",
    ],
)
def test_truth_is_read_from_r_and_spreadsheet_exports(text, tmp_path):
    (tmp_path / "truth.txt").write_text(text)
    truth = read_truth(tmp_path / "truth.txt")
    assert (truth.markers, truth.columns) == (["001", "S#2"], ["a", "b"])
    assert truth.values.tolist() == [[0.25, 0.75], [0.5, 0.5]]


def test_methods_that_differ_by_rounding_error_tie_in_accuracy(rng):
    truth = rng.dirichlet(np.ones(3), 20)
    estimated = np.abs(truth + rng.normal(0, 0.02, truth.shape))
    first, second = score_runs([("ABC", estimated, truth), ("ABC", estimated + 1e-15, truth)])
    assert [score.accuracy for score in first] == [score.accuracy for score in second]
