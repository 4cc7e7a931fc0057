import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, scan_udmrs, select_regions, simulate_methylomes
from methcensus.loaders import cohort
from methcensus.markers import udmrs
from plain_udmrs import select_by_brute_force
from support import get_real_data


def make_count_frames(positions, methylated, total):
    sites = {"chrom": "chr1", "start": positions}
    return {f"t{t}": pd.DataFrame({**sites, "methylated": methylated[t], "total": total[t]}) for t in range(len(total))}


def make_clusters(*clusters, sites=5):
    """Each argument is one cluster: for each sample, the (methylated, total) calls at each of its `sites` sites."""
    positions = (1000 * np.arange(1, len(clusters) + 1)[:, None] + 10 * np.arange(sites)).ravel()
    return make_count_frames(positions, *np.repeat(np.array(clusters).T, sites, axis=2))


def list_intervals(result):
    return list(zip(result.reference.start, result.reference.end, strict=True))


def draw_counts(rng, n_types=5, n_clusters=60):
    sizes = rng.integers(1, 9, n_clusters)
    positions = np.repeat(400 * np.arange(n_clusters), sizes) + 2 * rng.integers(1, 18, sizes.sum()).cumsum()
    levels = np.repeat(rng.beta(0.08, 0.08, (n_types, n_clusters)), sizes, axis=1).clip(0.03, 0.97)
    total = rng.poisson(25, levels.shape) * (rng.random(levels.shape) > 0.06)
    return positions, rng.binomial(total, levels), total


@pytest.mark.parametrize(("seed", "per_pair"), [(0, 4), (1, 12), (2, 25), (3, 200)])
def test_episort_rule_matches_brute_force(seed, per_pair):
    counts = draw_counts(np.random.default_rng(seed))
    assert list_intervals(
        scan_udmrs(make_count_frames(*counts), rule="episort", per_pair=per_pair)
    ) == select_by_brute_force(*counts, per_pair)


@pytest.mark.parametrize("rule", ["robust", "episort"])
def test_result_is_invariant_to_bin_size_pruning_threads_and_row_order(rule, rng, monkeypatch):
    samples = make_count_frames(*draw_counts(rng, n_clusters=900))
    expected = scan_udmrs(samples, rule=rule, per_pair=3)
    for module, name, value in ((cohort, "BIN_BITS", 13), (cohort, "BIN_OVERLAP", 1500), (udmrs, "PRUNE_THRESHOLD", 1)):
        monkeypatch.setattr(module, name, value)
    shuffled = {name: frame.sample(frac=1, random_state=rng) for name, frame in samples.items()}
    actual = scan_udmrs(shuffled, rule=rule, per_pair=3, threads=3)
    pd.testing.assert_frame_equal(actual.reference, expected.reference)
    assert actual.qc == expected.qc


@pytest.mark.parametrize("has_genome", [False, True])
def test_packing_small_contigs_changes_no_result(has_genome, rng, monkeypatch, tmp_path):
    """Each CpG has a row per strand, some of which are missing. The contig `big` is not packed."""
    positions, methylated, total = draw_counts(rng, n_clusters=300)
    contigs = np.where(positions < 20_000, "big", np.char.add("c", (positions // 900).astype(str)))
    positions = np.where(positions < 20_000, positions, positions % 900 // 2 * 2)
    sites = pd.DataFrame({"chrom": contigs, "start": positions}).drop_duplicates().index
    for sample, (sample_methylated, sample_total) in enumerate(zip(methylated, total, strict=True)):
        rows = pd.DataFrame({"chrom": contigs, "m": sample_methylated, "u": sample_total - sample_methylated})
        rows = pd.concat(rows.assign(start=positions + offset).loc[sites] for offset in (1, 2)).query("m + u > 0")
        rows = rows.assign(level=100 * rows.m / (rows.m + rows.u)).sample(frac=0.9, random_state=rng)
        columns = ["chrom", "start", "start", "level", "m", "u"]
        rows[columns].to_csv(tmp_path / f"t{sample}.cov", sep="\t", header=False, index=False)
    options = {"format": "bismark", "threads": 2}
    if has_genome:
        sequences = {name: ["A"] * (20_100 if name == "big" else 1000) for name in dict.fromkeys(contigs)}
        for name, position in zip(contigs, positions, strict=True):
            sequences[name][position : position + 2] = "CG"
        options["fasta"] = tmp_path / "genome.fa"
        options["fasta"].write_text("".join(f">{name}\n{''.join(bases)}\n" for name, bases in sequences.items()))
    samples, results = {path.stem: path for path in sorted(tmp_path.glob("*.cov"))}, []
    monkeypatch.setattr(cohort, "BIN_BITS", 14)
    monkeypatch.setattr(cohort, "BIN_OVERLAP", 1500)
    for min_rows in (0, 100):
        monkeypatch.setattr(cohort, "MIN_CONTIG_ROWS", min_rows)
        results.append((scan_udmrs(samples, per_pair=20, **options), select_regions(samples, **options)))
    for expected, actual in zip(*results, strict=True):
        pd.testing.assert_frame_equal(actual.reference, expected.reference)
        assert actual.qc == expected.qc and actual.reference.chrom.nunique() > 10


def test_reference_has_pooled_levels_and_preserves_missing_values():
    samples = make_clusters([(19, 20), (27, 30), (1, 20), (0, 0)])
    row = scan_udmrs(samples, {"t0": "A", "t1": "A", "t2": "B", "t3": "C"}).reference.iloc[0]
    assert (row.start, row.end, row["info:sites"]) == (1000, 1042, 5)
    assert (row.A, row.B, row["binary:A"], row["binary:B"], row["depth:A"]) == (0.92, 0.05, 1, 0, 250)
    assert (row["replicate:A:t0"], row["replicate:A:t1"]) == (0.95, 0.9)
    assert np.isnan(row.C) and np.isnan(row["binary:C"])


def test_robust_rule_prefers_high_depth_to_extreme_levels_at_low_depth():
    samples = make_clusters([(5, 5), (0, 5)], [(98, 100), (2, 100)])
    assert list_intervals(scan_udmrs(samples, per_pair=1, rule="episort")) == [(1000, 1042)]
    assert list_intervals(scan_udmrs(samples, per_pair=1)) == [(2000, 2042)]


def test_sampling_does_not_inflate_uniformity(rng):
    total = np.full((2, 2000), 20)
    samples = make_count_frames(np.arange(2000) * 10, rng.binomial(total, [[0.05], [0.95]]), total)
    episort, robust = (scan_udmrs(samples, rule=rule, per_pair=999).reference for rule in ("episort", "robust"))
    assert episort["info:uniformity"].mean() > 0.004
    assert robust["info:uniformity"].mean() == pytest.approx(0.05**2, abs=0.0006)


def test_robust_rule_excludes_regions_with_high_donor_variance():
    samples = make_clusters([(0, 60), (0, 60), (28, 30), (39, 40)], [(4, 40), (3, 40), (4, 40), (38, 40)])
    types = {"t0": "A", "t1": "A", "t2": "A", "t3": "B"}
    assert len(list_intervals(scan_udmrs(samples, types, rule="episort"))) == 2
    assert list_intervals(scan_udmrs(samples, types)) == [(2000, 2042)]


def test_single_differential_site_is_not_a_region():
    total = np.full((2, 3), 30)
    with pytest.raises(InputError, match="no uniform region"):
        scan_udmrs(make_count_frames([10, 20, 30], np.array([[30, 30, 30], [30, 0, 30]]), total))


def test_type_specific_regions_prevent_a_singular_reference():
    methylated, unmethylated, mostly_unmethylated = (50, 50), (0, 50), (6, 50)
    shared_by_two = [[methylated, methylated, unmethylated, unmethylated]] * 10 + [
        [methylated, unmethylated, methylated, unmethylated]
    ] * 10
    type_specific = [[mostly_unmethylated if t == k else methylated for t in range(4)] for k in range(4)] * 5
    episort, robust = (
        scan_udmrs(make_clusters(*shared_by_two, *type_specific), rule=r, per_pair=10).qc for r in ("episort", "robust")
    )
    assert not episort["short_pairs"] and episort["separation"]["condition_number"] > 1000
    assert "cannot be distinguished from mixtures" in episort["warnings"][0]
    assert robust["separation"]["condition_number"] < 3 and not robust["warnings"]


def test_standard_errors_match_least_squares(rng):
    result = scan_udmrs(make_count_frames(*draw_counts(rng, n_types=3)), max_missing=0)
    levels = result.reference[["t0", "t1", "t2"]].to_numpy()
    noise = rng.normal(0, np.sqrt(0.25 / 200), (len(levels), 20_000))
    first_two = np.linalg.lstsq(levels[:, :2] - levels[:, 2:], noise)[0]
    expected = np.vstack([first_two, first_two.sum(axis=0)]).std(axis=1)
    assert list(result.qc["separation"]["standard_errors"].values()) == pytest.approx(expected, rel=0.03)


def test_regions_and_exclude_restrict_the_search():
    samples = make_clusters(*[[(30, 30), (0, 30)]] * 3)
    bed = pd.DataFrame({"chrom": "1", "start": [1010, 2000], "end": [1031, 2500]})
    assert list_intervals(scan_udmrs(samples, regions=bed)) == [(1010, 1032), (2000, 2042)]
    snp = pd.DataFrame({"chrom": ["chr1"], "start": [2021], "end": [2022]})
    assert list_intervals(scan_udmrs(samples, regions=bed, exclude=snp)) == [(1010, 1032), (2000, 2012), (2030, 2042)]


def test_regions_on_another_genome_are_rejected():
    other_genome = pd.DataFrame({"chrom": ["scaffold"], "start": [0], "end": [5000]})
    with pytest.raises(InputError, match="no calls near the regions"):
        scan_udmrs(make_clusters([(30, 30), (0, 30)]), regions=other_genome)


def test_regions_overlap_simulated_dmrs_of_their_target():
    methylomes = simulate_methylomes(8, dmrs=25)
    result = scan_udmrs(methylomes.counts, methylomes.cell_types, per_pair=20)
    joined = result.reference.reset_index().merge(methylomes.dmrs, on="chrom", suffixes=("", "_dmr"))
    overlapping = joined[(joined.start < joined.end_dmr) & (joined.start_dmr < joined.end)]
    assert overlapping.marker.nunique() >= 0.98 * len(result.reference) and not result.qc["short_pairs"]
    type_specific = overlapping[~overlapping.name.str.contains("-")]
    assert len(type_specific) > 50 and (type_specific.name == type_specific.target).all()


def test_episort_rule_matches_brute_force_on_real_counts():
    table = pd.read_csv(get_real_data("udmr/wgbs_19_types_chr1.tsv.gz"), sep="\t")
    counts = (table.start.to_numpy(), *(table.filter(like=suffix).to_numpy().T for suffix in ("_meth", "_depth")))
    actual = list_intervals(scan_udmrs(table, rule="episort"))
    assert actual == select_by_brute_force(*counts, 100) and len(actual) > 50
