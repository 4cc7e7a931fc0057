from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from methcensus import InputError, select_regions, simulate_methylomes
from methcensus.core.coordinates import get_positions
from methcensus.core.site_table import SiteTable
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.markers.blocks import SiteBlocks, segment_sites, select_by_wgbstools
from methcensus.markers.donors import Donors
from methcensus.markers.options import MarkerOptions
from support import get_real_data

TISSUES = {"Lung_STL002": "lung", "Pancreas_STL002": "pancreas", "Sigmoid_Colon_STL003": "colon"}


def make_site_table(loci, methylated, total):
    counts = (np.ascontiguousarray(values, np.float32) for values in (methylated, total))
    return SiteTable(range(0), np.array(loci, np.int64), *counts, np.zeros(len(loci), bool))


def compute_log_likelihood(table, boundaries):
    log_likelihood = 0
    for start, stop in pairwise(boundaries):
        if table.loci[stop - 1] - table.loci[start] > 2000:
            return -np.inf
        m, n = (values[:, start:stop].sum(axis=1, dtype=float) for values in (table.methylated, table.total))
        log_likelihood += np.sum(m * np.log((m + 15) / (n + 30)) + (n - m) * np.log(1 - (m + 15) / (n + 30)))
    return log_likelihood


@pytest.mark.parametrize("depth", [3, 60, 100_000])
def test_segmentation_matches_exhaustive_search(depth, rng):
    for _ in range(5):
        total = rng.poisson(depth, (2, 9))
        levels = np.repeat(rng.random((2, 3)), 3, axis=1)
        table = make_site_table(rng.integers(2, 900, 9).cumsum(), rng.binomial(total, levels), total)
        segmentations = ([0, *inner, 9] for size in range(9) for inner in combinations(range(1, 9), size))
        assert compute_log_likelihood(table, segment_sites(table)) == pytest.approx(
            max(compute_log_likelihood(table, boundaries) for boundaries in segmentations), rel=1e-12
        )


def test_a_segment_has_at_most_a_thousand_sites():
    boundaries = segment_sites(make_site_table(2 * np.arange(2500), np.zeros((1, 2500)), np.full((1, 2500), 9)))
    assert len(boundaries) == 4 and np.diff(boundaries).max() <= 1000 and boundaries[-1] == 2500


def read_beta_files(fasta, *names):
    with open_genome_sites(get_real_data(f"reads/{fasta}")) as genome:
        loci = genome.get_positions(0)
    pairs = np.array(
        [np.fromfile(get_real_data(f"reads/expected/{name}.beta"), np.uint8).reshape(-1, 2) for name in names]
    )
    return make_site_table(loci, pairs[..., 0], pairs[..., 1])


def test_segments_equal_those_of_wgbstools():
    table = read_beta_files("bisulfite/ref.fa", "wgbstools/bwameth_pe")
    blocks = pd.read_csv(get_real_data("reads/expected/wgbstools/bwameth_pe.blocks.bed.gz"), sep="\t", header=None)
    actual, expected = segment_sites(table), np.append(blocks[3], blocks[4].iloc[-1]) - 1
    assert compute_log_likelihood(table, actual) == pytest.approx(compute_log_likelihood(table, expected), abs=1e-9)
    assert len(np.setxor1d(actual, expected)) <= 4 and len(expected) == 797  # rounding decides between tied boundaries


def test_markers_equal_those_of_wgbstools():
    files = {name: get_real_data(f"reads/expected/tissue/{name}.small.beta") for name in TISSUES}
    options = {"rule": "wgbstools", "min_sites": 3, "delta_quantiles": 0.3, "p_value": 1}
    actual = select_regions(files, TISSUES, fasta=get_real_data("reads/tissue/chr3_window.fa.gz"), **options).reference
    expected = pd.concat(
        pd.read_csv(get_real_data(f"reads/expected/tissue/Markers.{t}.bed"), sep="\t") for t in ("colon", "lung")
    )
    expected = expected.sort_values("delta_quants").drop_duplicates("start", keep="last").sort_values("start")
    assert (actual.start + 1).tolist() == expected.start.tolist() and actual.end.tolist() == expected.end.tolist()
    assert actual.target.tolist() == expected.target.tolist()
    assert actual["info:score"].tolist() == pytest.approx(expected.delta_quants.tolist(), abs=1e-3)
    assert actual["info:p"].tolist() == pytest.approx(expected.ttest.tolist(), rel=0.01)


def test_wgbstools_rule_handles_replicates_and_missing_values(rng):
    type_indices, n = np.repeat(np.arange(3), 3), 400
    total = rng.poisson(300, (9, n)) * (rng.random((9, n)) > 0.15)
    methylated = rng.binomial(total, rng.uniform(0.1, 0.9, (3, n))[type_indices])
    blocks = SiteBlocks(np.arange(n), np.arange(n) + 1, np.ones(n, int), methylated * 1.0, total * 1.0)
    candidates_by_type = select_by_wgbstools(
        blocks, Donors(list("abcdefghi"), list(type_indices)), MarkerOptions(rule="wgbstools")
    )
    for k, candidates in enumerate(candidates_by_type):
        expected = []
        for block in range(n):
            levels = methylated[:, block] / np.maximum(total[:, block], 1)
            target, background = (
                levels[(total[:, block] >= 5) & mask] for mask in (type_indices == k, type_indices != k)
            )
            if len(target) >= 2 and len(background) >= 4 and abs(target.mean() - background.mean()) >= 0.3:
                is_lower = np.quantile(target, 0.75) <= np.quantile(background, 0.025)
                is_higher = np.quantile(target, 0.25) >= np.quantile(background, 0.975)
                if (is_lower or is_higher) and stats.ttest_ind(target, background).pvalue <= 0.05:
                    expected.append(block)
        assert candidates.starts.tolist() == expected and len(expected) > 30


@pytest.fixture(scope="module")
def methylomes():
    return simulate_methylomes(4, donors=4, dmrs=25, depth=40)


@pytest.mark.parametrize("rule", ["auto", "welch", "wgbstools"])
def test_markers_are_disjoint_and_overlap_dmrs_of_their_target(rule, methylomes):
    reference = select_regions(methylomes.counts, methylomes.cell_types, rule=rule, markers=10).reference.reset_index()
    assert ((reference.start >= reference.end.shift()) | (reference.chrom != reference.chrom.shift())).all()
    assert (reference.target == "invariant").any() == (rule == "auto")
    reference = reference[reference.target != "invariant"]
    assert reference.target.value_counts().tolist() == [10] * 4
    joined = reference.merge(methylomes.dmrs, on="chrom", suffixes=("", "_dmr"))
    overlapping = joined[(joined.start < joined.end_dmr) & (joined.start_dmr < joined.end)]
    # Welch's test also passes a DMR that the target shares with a sibling, if the two differ a little.
    assert len(overlapping) == 40 and (overlapping.name == overlapping.target).mean() >= (
        0.75 if rule == "welch" else 0.9
    )


def test_windows_have_the_largest_welch_p_and_the_pooled_level(methylomes):
    reference = select_regions(methylomes.counts, methylomes.cell_types, rule="welch", markers=3).reference
    for row in reference.to_dict("records"):
        sums = {
            sample: counts[(counts.chrom == row["chrom"]) & counts.start.between(row["start"], row["end"] - 1)]
            for sample, counts in methylomes.counts.items()
        }
        sums = pd.DataFrame({sample: counts[["methylated", "total"]].sum() for sample, counts in sums.items()}).T
        levels = dict(list((sums.methylated / sums.total).groupby(methylomes.cell_types)))
        target_levels, pooled = levels.pop(row["target"]), sums.groupby(methylomes.cell_types).sum().loc[row["target"]]
        max_p = max(stats.ttest_ind(target_levels, other, equal_var=False).pvalue for other in levels.values())
        assert row["info:p"] == pytest.approx(max_p, rel=1e-3)
        assert row[row["target"]] == pytest.approx(pooled.methylated / pooled.total, abs=1e-6)


@pytest.mark.parametrize("rule", ["auto", "welch"])
def test_samples_of_one_type_give_no_markers(rule, methylomes):
    split_labels = {f"type1_{donor}": "AB"[donor % 2] for donor in (1, 2, 3, 4)}
    with pytest.raises(InputError, match="is a marker"):
        select_regions(methylomes.counts, split_labels, rule=rule, within=methylomes.dmrs)


def test_per_site_depths_sum_to_block_depths(methylomes):
    blocks, sites = (
        select_regions(methylomes.counts, methylomes.cell_types, markers=5, measure=m).reference
        for m in ("level", "sites")
    )
    assert (sites.end - sites.start == 2)[sites.target != "invariant"].all()
    depths = sites.groupby("info:region")["depth:type2"].agg(["sum", "size"]).loc[blocks.index]
    blocks.loc[blocks.target == "invariant", "info:sites"] = 1  # these stay whole
    assert depths.to_numpy().tolist() == blocks[["depth:type2", "info:sites"]].to_numpy().tolist()


def test_uxm_proportions_match_fragment_counts(run, tmp_path):
    run(
        "methcensus",
        "simulate",
        "methylomes",
        "--types=3",
        "--donors=1",
        "--dmrs=12",
        "--output=fragments",
        "--prefix=s",
    )
    files = {f"type{k}": tmp_path / f"s.type{k}_1.fragments.tsv.gz" for k in (1, 2, 3)}
    reference = select_regions(files, measure="uxm", markers=8).reference
    assert reference.attrs["measure"] == "uxm" and set(reference.direction) == {"U", "M"}
    fragments = CallsFile(files["type2"]).read_fragments()
    for row in reference.to_dict("records"):
        loci, states = fragments.calls >> 1, fragments.calls & 1
        in_region = (loci >> 32 == fragments.contigs.index(row["chrom"])) & (get_positions(loci) >= row["start"])
        in_region &= get_positions(loci) < row["end"]
        calls = pd.Series(states[in_region]).groupby(np.repeat(range(len(fragments)), fragments.lengths)[in_region])
        fragment_levels = calls.mean()[calls.size() >= 4]
        expected = (fragment_levels >= 0.75 if row["direction"] == "M" else fragment_levels <= 0.25).mean()
        assert (row["type2"], row["depth:type2"]) == (pytest.approx(expected, abs=1e-6), len(fragment_levels))
        assert row[row["target"]] > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "uxm"}, "needs every sample's fragments"),
        ({"rule": "welch"}, "two samples"),
        ({"rule": "idol"}, "one of"),
    ],
)
def test_options_incompatible_with_the_samples_are_rejected(options, message, methylomes):
    with pytest.raises(InputError, match=message):
        select_regions(methylomes.counts, {"type1_1": "A", "type2_1": "B"}, **options)
