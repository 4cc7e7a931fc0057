"""The counted parameters of the coupled model, and `methcensus train`."""

import json
import subprocess
import sys
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import find_subpopulations, score_subpopulations, simulate_subpopulations, train_dxm
from methcensus.core.counts import Counts
from methcensus.formats.results.trained import BUILT_IN_PATH, read_parameters
from methcensus.subpopulations.pair_counts import DISTANCE_EDGES, LEVEL_EDGES, PairCounts, count_pairs, smooth_levels
from support import ROOT, get_real_data


def test_pair_counts_match_a_direct_count(rng):
    loci = np.cumsum(rng.integers(2, 200, 80))
    methylomes = [Counts(["1"], loci, rng.binomial(n, rng.beta(0.5, 0.5, 80)), n) for n in rng.poisson(8, (3, 80))]
    deep = [counts.take_rows(counts.total >= 4) for counts in methylomes]
    levels = [dict(zip(counts.loci, smooth_levels(counts), strict=True)) for counts in deep]
    expected = PairCounts.make_empty()
    for major, minor in permutations(levels, 2):
        states = {}
        for locus in sorted(major.keys() & minor.keys()):
            states[locus] = 8 * sum(major[locus] > LEVEL_EDGES) + sum(minor[locus] > LEVEL_EDGES)
            is_differing = (major[locus] > 0.5) != (minor[locus] > 0.5) and abs(major[locus] - minor[locus]) >= 0.3
            expected.sites[:, states[locus]] += 1, is_differing
        for first, second in [*pairwise(states), *pairwise(reversed(states))]:
            expected.steps[sum(abs(second - first) > DISTANCE_EDGES), states[first], states[second]] += 1
    actual = count_pairs(methylomes)
    assert (actual.steps == expected.steps).all() and (actual.sites == expected.sites).all()


def make_methylome(rng, chrom, low, high):
    """Alternating runs of 10 sites at the levels `low` and `high`."""
    levels = np.where(np.arange(20_000) // 10 % 2, low, high)
    frame = pd.DataFrame({"chrom": chrom, "start": 30 * np.arange(len(levels)), "total": 60})
    return frame.assign(methylated=rng.binomial(60, levels))


def test_trained_parameters_replace_the_built_in_ones(rng, tmp_path):
    """In these types an intermediate level is never a difference, so the trained model splits fewer regions."""
    methylomes = [make_methylome(rng, chrom, 0.28, 0.02) for chrom in ("chr1", "1")]
    trained = train_dxm(methylomes, prefix=tmp_path / "m")
    assert json.loads((tmp_path / "m.qc.json").read_text())["pair_sites"] == 20_000
    assert read_parameters(tmp_path / "m.model.json").pair_counts.steps == pytest.approx(
        trained.pair_counts.steps, abs=1e-4
    )
    sample = make_methylome(rng, "chr1", 0.28, 0.02)[:2000]
    built_in, custom = (
        find_subpopulations(sample, regime="related", trained=value) for value in (None, tmp_path / "m.model.json")
    )
    assert len(built_in.idmrs) > 50 and len(custom.idmrs) < 5


def test_one_methylome_trains_only_the_dxm_model(run, assert_command_fails, rng):
    make_methylome(rng, "chr1", 0.9, 0.02)[:2000].to_csv("a.tsv", sep="\t", index=False)
    assert "only the dxm model is trained" in run("methcensus", "train", "a.tsv", "--prefix", "m")
    assert "Add --model dxm" in assert_command_fails("hmm-deconv", "a.tsv", "--trained", "m.model.json")
    record, counts = json.loads(Path("m.model.json").read_text()), json.loads(BUILT_IN_PATH.read_text())
    for change in ({"steps": [[1]]}, {"moments": [[1] * 8] * 3}, {"sites": [[float("nan")] * 64] * 2}, {"sites": None}):
        Path("bad.json").write_text(json.dumps(record | {"pair_counts": counts | change}))
        assert "out of range" in assert_command_fails("hmm-deconv", "a.tsv", "--trained", "bad.json")


def test_the_script_reproduces_the_built_in_parameters(tmp_path):
    table, script = get_real_data("udmr/wgbs_19_types_chr1.tsv.gz"), ROOT / "scripts/count_built_in_pairs.py"
    subprocess.run([sys.executable, script, table, "--output", tmp_path / "counts.json"], check=True)
    assert (tmp_path / "counts.json").read_text() == BUILT_IN_PATH.read_text()


def test_left_out_cell_types_are_separated_better_than_by_the_dxm_model():
    table = pd.read_csv(get_real_data("udmr/wgbs_19_types_chr1.tsv.gz"), sep="\t")

    def get_methylome(name):
        return table[["chrom", "start"]].assign(methylated=table[f"{name}_meth"], total=table[f"{name}_depth"])

    sample = simulate_subpopulations([get_methylome("skeletal"), get_methylome("neutrophil")], fractions=(25, 75))
    trained = train_dxm(map(get_methylome, ("monocyte", "tcell", "fibroblast", "eosinophil", "hepatocyte", "mammary")))
    baseline = score_subpopulations(find_subpopulations(sample.counts, model="dxm"), sample.truth).idmr_f1
    result = find_subpopulations(sample.fragments, trained=trained)
    assert result.qc["learned"]["regime"] == "related"
    assert score_subpopulations(result, sample.truth).idmr_f1 > baseline + 0.1
