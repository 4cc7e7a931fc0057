"""Haplotype tests, labels, the exclusions from prevalence, and the checks at imprinted regions and on chrX."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from methcensus import InputError, call_reads, find_subpopulations, summarise_cohort
from methcensus.core.dtypes import compute_offsets
from methcensus.core.fragments import Fragments, encode_phases
from methcensus.formats.tables.dataframe import make_fragments_frame
from methcensus.subpopulations.imprinted import get_imprinted_regions
from support import get_real_data

CONTIGS = [*(f"chr{number}" for number in range(1, 23)), "chrX"]
DEPTH, SITE_COUNT, DMR_SITES = 50, 60, slice(20, 40)
SUBCLONAL_START, ALLELIC_START = 100_000, 5_000_000  # on chr2


@cache
def simulate_female(subclone):
    """Long reads over methylated windows. The middle of each is unmethylated in a subclone or on one allele."""
    rng, imprinted = np.random.default_rng(1), get_imprinted_regions("hg38").starts[::9] - 15 * DMR_SITES.start
    windows = [("imprinted", start) for start in imprinted]
    windows += [("chrx", (22 << 32) + 20_000 * index) for index in range(1, 41)]
    windows += [("allelic", (1 << 32) + ALLELIC_START + 20_000 * index) for index in range(25)]
    windows += [("subclonal", (1 << 32) + SUBCLONAL_START + 20_000 * index) for index in range(15)]
    calls, phases = [], []
    for kind, start in windows:
        haplotypes, draws = rng.integers(1, 3, DEPTH), (rng.permutation(DEPTH) + rng.random()) / DEPTH
        # Each cell inactivates either X chromosome, so the state is independent of the haplotype.
        is_unmethylated = {"subclonal": draws < subclone, "chrx": draws < 0.5}.get(kind, haplotypes == 1)
        levels = np.full((DEPTH, SITE_COUNT), 0.96)
        levels[is_unmethylated, DMR_SITES] = 0.03
        calls.append(2 * (start + 15 * np.arange(SITE_COUNT)) + (rng.random(levels.shape) < levels))
        phases.append(encode_phases(haplotypes, np.full(DEPTH, start % (1 << 32))))
    ones = np.ones(len(windows) * DEPTH, np.int64)
    return Fragments(CONTIGS, compute_offsets(ones * SITE_COUNT), np.ravel(calls), ones, np.ravel(phases))


def find_in_female(subclone, is_tagged=True, **options):
    fragments = simulate_female(subclone)
    return find_subpopulations(
        make_fragments_frame(fragments if is_tagged else replace(fragments, phases=None)), **options
    )


def get_labels(result):
    idmrs = result.idmrs
    kinds = np.select(
        [
            idmrs.chrom == "chrX",
            (idmrs.chrom != "chr2") | (idmrs.start > 2 * ALLELIC_START),
            idmrs.start > ALLELIC_START,
        ],
        ["chrx", "imprinted", "allelic"],
        "subclonal",
    )
    return idmrs.groupby(kinds).label.agg(lambda labels: labels.mode()[0]).to_dict()


@pytest.mark.parametrize("is_tagged", [True, False])
def test_a_subclone_in_a_female_is_estimated_and_labelled(is_tagged):
    result = find_in_female(0.25, is_tagged, assembly="GRCh38")
    assert result.qc["prevalence"]["fractions"] == pytest.approx([0.25, 0.75], abs=0.04)
    excluded = {"by_user": 0, "imprinted": 11, "chrx": 40, "allelic": 25 * is_tagged}
    assert result.qc["prevalence"]["idmrs"]["excluded"] == excluded
    unlisted_label = "allelic" if is_tagged else "undetermined"
    expected = {"subclonal": "subclonal", "imprinted": "allelic", "allelic": unlisted_label, "chrx": "undetermined"}
    assert get_labels(result) == expected
    assert result.qc["checks"]["imprinted"] == {"covered": 12, "split": 12, "proportion": 1}  # two loci adjoin
    assert result.qc["checks"]["chrx_islands"] == {"covered": 40, "split": 40, "proportion": 1}


@pytest.mark.parametrize("is_tagged", [True, False])
def test_a_normal_female_has_no_subclone(is_tagged):
    result = find_in_female(0, is_tagged)
    assert (
        len(result.idmrs) == 76 and not result.qc["prevalence"]["determined"] and not result.qc["labels"]["subclonal"]
    )
    assert is_tagged or "as two alleles do" in result.qc["prevalence"]["reason"]


def test_a_half_is_a_prevalence_if_tags_exclude_alleles_or_alleles_are_included():
    for result in (find_in_female(0.5), find_in_female(0, False, include_allelic=True)):
        assert result.qc["prevalence"]["fractions"] == pytest.approx([0.5, 0.5], abs=0.04)


def test_haplotype_levels_and_p_values_match_a_direct_count():
    fragments, idmrs = simulate_female(0.25), find_in_female(0.25).idmrs
    loci, states = np.divmod(fragments.calls.reshape(-1, SITE_COUNT), 2)
    for idmr in idmrs.iloc[::7].itertuples():
        start = (CONTIGS.index(idmr.chrom) << 32) + idmr.start
        is_inside = (loci >= start) & (loci < start + idmr.end - idmr.start)
        masks = [is_inside & (fragments.phases[:, None] == int(idmr.phase_set) * 256 + value) for value in (1, 2)]
        levels, sizes = np.array([[states[mask].mean(), mask.any(axis=1).sum()] for mask in masks]).T
        assert [idmr.haplotype_1_level, idmr.haplotype_2_level] == pytest.approx(levels, abs=0.001)
        table = np.rint([levels * sizes, sizes - np.rint(levels * sizes)])
        assert idmr.allelic_p_value == pytest.approx(fisher_exact(table).pvalue, rel=0.01)


def test_haplotypes_of_different_phase_sets_are_not_compared():
    frame = make_fragments_frame(simulate_female(0))
    result = find_subpopulations(frame.assign(phase_set=frame.phase_set + frame.haplotype))
    assert len(result.idmrs) and result.idmrs.allelic_p_value.isna().all() and not result.qc["labels"]["allelic"]


def test_the_command_writes_labels_and_applies_an_exclusion_bed(run):
    frame = make_fragments_frame(simulate_female(0.25)).rename(columns={"chrom": "#chrom"})
    Path("f.tsv").write_text("##format=methcensus-fragments\n##assembly=hg38\n" + frame.to_csv(sep="\t", index=False))
    Path("gain.bed").write_text(f"2\t0\t{SUBCLONAL_START + 70_000}\n")
    stderr = run("hmm-deconv", "f.tsv", "--exclude", "gain.bed", "--prefix", "p")
    qc = json.loads(Path("p.qc.json").read_text())
    assert qc["prevalence"]["idmrs"]["excluded"]["by_user"] == 4 and qc["prevalence"]["idmrs"]["used"] == 11
    assert "36 allelic" in stderr and "12 of 12 imprinted regions have two profiles" in stderr
    assert summarise_cohort(["p"]).samples.allelic_idmrs.tolist() == [36]
    run("methcensus", "report", "p", "--prefix", "r")
    assert "Alleles and subclones" in (page := Path("r.report.html").read_text()) and "40 of 40" in page


def test_given_regions_replace_the_built_in_imprinted_regions_and_islands():
    regions = pd.DataFrame({"chrom": ["2", "2", "X"], "start": [ALLELIC_START, SUBCLONAL_START, 20_000]})
    regions = regions.assign(end=regions.start + 900)
    checks = find_in_female(0, False, assembly="mm10", imprinted=regions[:2], islands=regions).qc["checks"]
    assert (
        checks["imprinted"] == {"covered": 2, "split": 1, "proportion": 0.5} and checks["chrx_islands"]["covered"] == 1
    )


def test_an_assembly_without_built_in_regions_gives_a_warning_and_an_invalid_one_an_error():
    counts = pd.DataFrame({"chrom": "1", "start": [5, 9], "methylated": 3, "total": 20})
    assert "For mm10, give --imprinted" in find_subpopulations(counts, assembly="mm10").qc["warnings"][0]
    with pytest.raises(InputError, match="not an assembly name"):
        find_subpopulations(counts, assembly="hg38\n##version=2")


def test_an_exclusion_is_rejected_if_the_prevalence_is_given():
    with pytest.raises(InputError, match="exclude"):
        find_in_female(0, exclude=pd.DataFrame({"chrom": ["1"], "start": 0, "end": 9}), prevalence=[0.2])


def test_haplotypes_are_compared_in_real_tagged_reads():
    reads = call_reads(get_real_data("reads/modbam/HG002_small.ch20._other.sorted.bam"), fragments=True)
    result = find_subpopulations(reads.fragments, regime="related", min_posterior=0.3)
    assert set(result.idmrs.phase_set.dropna()) == {88108, 121264} and not result.qc["prevalence"]["determined"]
    assert result.qc["subpopulations"]["status"] == "not detected"  # HG002 is one cell line
