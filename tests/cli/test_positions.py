"""Markers are located on each sample's assembly. The published positions and the chain are generated."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methcensus import InputError, deconvolve
from methcensus.core.coordinates import get_contig_indices, get_positions
from methcensus.core.liftover import Chain
from methcensus.deconvolution.assembly import choose_assembly
from methcensus.formats.genome.regions import make_regions
from support import compute_max_difference, read_table, simulate_betas

PROBE_COUNT, EPIC_ONLY_COUNT, STRAND_DEPTH = 200, 60, 500
SHIFT, REVERSED_LENGTH = 7777, 1_000_000  # from hg19 to hg38, chr1 is shifted and chr2 is reversed
CHAIN = (
    f"chain 9 chr1 900000 + 0 500010 chr1 900000 + {SHIFT} {SHIFT + 500000} 1\n250000\t10\t0\n250000\n\n"
    f"chain 8 chr2 900000 + 0 500000 chr2 {REVERSED_LENGTH} - 0 500000 2\n500000\n"
)


@pytest.fixture
def study(publish, rng, run):
    """Each probe's 1-based position on both assemblies. The first EPIC_ONLY_COUNT are not on the 450K array."""
    _, reference, truth = simulate_betas(rng, n_markers=PROBE_COUNT, n_samples=1)
    positions = rng.choice(np.arange(100, 249_000, 100), PROBE_COUNT, replace=False) + rng.integers(0, 50, PROBE_COUNT)
    hg19 = pd.DataFrame({"chrom": ["chr1", "chr2"] * (PROBE_COUNT // 2), "pos": positions}, reference.index)
    hg38 = hg19.assign(pos=np.where(hg19["chrom"] == "chr1", positions + SHIFT, REVERSED_LENGTH - positions), mapq=60)
    publish.add_plain_table("450k", hg19[EPIC_ONLY_COUNT:])
    hg38.loc[hg38.index[-1], "mapq"] = 0
    publish.add_hg38_positions("450k-hg38", hg38[EPIC_ONLY_COUNT:])
    publish.add_hg38_positions("epic-hg38", hg38)
    publish.add_table("hg19-to-hg38", CHAIN)
    reference.to_csv("reference.csv")
    levels = reference @ truth.iloc[0]
    for assembly, sites in {"hg19": hg19, "hg38": hg38}.items():
        write_bedmethyl(f"{assembly}.bedmethyl", sites, levels)
    return SimpleNamespace(reference=reference, truth=truth.iloc[0], levels=levels, hg19=hg19, hg38=hg38)


def write_bedmethyl(path, sites, levels):
    """Each strand has STRAND_DEPTH reads."""
    rows = sites.assign(count=(levels * STRAND_DEPTH).round().astype(int)).sort_values(["chrom", "pos"]).itertuples()
    lines = (
        f"{row.chrom} {start} {start + 1} m {STRAND_DEPTH} {strand} {start} {start + 1} 255,0,0 {STRAND_DEPTH} "
        f"{100 * row.count / STRAND_DEPTH} {row.count} {STRAND_DEPTH - row.count} 0 0 0 0 0\n"
        for row in rows
        for start, strand in ((row.pos - 1, "+"), (row.pos, "-"))
    )
    Path(path).write_text("".join(lines).replace(" ", "\t"))


def write_region_reference(study, path="regions.tsv"):
    coordinates = pd.DataFrame(
        {"#chrom": study.hg38["chrom"], "start": study.hg38["pos"] - 9, "end": study.hg38["pos"] + 9}
    )
    Path(path).write_text("##assembly=GRCh38\n" + coordinates.join(study.reference).to_csv(sep="\t", index=False))
    return path


def assert_truth_recovered(fractions, study):
    assert (fractions[study.truth.index] - study.truth).abs().max(axis=None) < 0.01


def test_each_sample_gets_the_positions_of_its_own_assembly(study, run):
    run(
        "regress-deconv",
        "hg19.bedmethyl",
        "hg38.bedmethyl",
        "--reference=reference.csv",
        "--accept-licence",
        "--prefix=p",
    )
    fractions, qc = read_table("p.fractions.tsv"), json.loads(Path("p.qc.json").read_text())
    assert_truth_recovered(fractions, study)
    assert np.abs(fractions.loc["hg19"] - fractions.loc["hg38"]).max() < 1e-9
    assert qc["marker_positions"] == {  # one probe's alignment is ambiguous
        "hg19": {"from": ["450k", "epic-hg38"], "markers_without_position": 1},
        "hg38": {"from": ["450k-hg38", "epic-hg38"], "markers_without_position": 1},
    }
    assert [file["markers_found"] for file in qc["inputs"]] == [PROBE_COUNT - 1] * 2
    run("report", "p", "--prefix=report")
    assert "Markers were located on hg38" in Path("report.report.html").read_text()


def test_probes_that_need_the_chain_are_counted_if_its_licence_is_not_accepted(study):
    result = deconvolve("hg19.bedmethyl", "reference.csv")
    assert_truth_recovered(result.fractions, study)
    assert result.qc["marker_positions"]["hg19"]["markers_without_position"] == EPIC_ONLY_COUNT + 1
    assert any("60 probes have no position" in text and "--accept-licence" in text for text in result.qc["warnings"])


@pytest.mark.parametrize("assembly", ["hg19", "hg38"])
def test_a_matrix_keyed_by_position_needs_no_probes(study, assembly):
    sites = getattr(study, assembly)
    levels = study.levels.set_axis(sites["chrom"] + ":" + sites["pos"].astype(str)).to_frame("s")
    assert_truth_recovered(deconvolve(levels, study.reference).fractions, study)


def test_a_reference_of_regions_is_lifted_to_the_detected_assembly(study, run, assert_command_fails):
    arguments = "regress-deconv", "hg19.bedmethyl", "--reference", write_region_reference(study), "--prefix=p"
    run("references", "fetch", "450k", "450k-hg38")
    assert "non-commercial use only" in assert_command_fails(*arguments)
    run(*arguments, "--accept-licence")
    assert_truth_recovered(read_table("p.fractions.tsv"), study)
    assert read_table("p.samples.tsv")["markers_used"].item() == PROBE_COUNT


def test_read_call_lifts_regions_to_the_assembly_of_the_alignments(study, run):
    position = int(study.hg19["pos"].iloc[0]) - 1
    header = {"SQ": [{"SN": "chr1", "LN": 249_250_621}]}
    with pysam.AlignmentFile("s.bam", "wb", header=header) as bam:
        line = f"r\t0\tchr1\t{position}\t60\t4M\t*\t0\t0\tACGA\tIIII\tXM:Z:.Z..\tXG:Z:CT\tXR:Z:CT"
        bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    run(
        "read-call",
        "s.bam",
        "--regions",
        write_region_reference(study),
        "--accept-licence",
        "--chemistry=bisulfite",
        "--prefix=p",
    )
    tallies = pd.read_csv(
        "p.tallies.tsv", sep="\t", comment=None, skiprows=Path("p.tallies.tsv").read_text().count("##")
    )
    assert tallies.iloc[0, :3].tolist() == ["chr1", position - 8, position + 10]
    assert tallies.iloc[:, 4].tolist() == [1] + [0] * (PROBE_COUNT - 1)


def test_a_marker_of_several_probes_has_their_mean_level(study, rng):
    genes = study.reference[EPIC_ONLY_COUNT:].rename(lambda probe: str(int(probe[2:]))).rename_axis("marker")
    probes = study.reference.index[EPIC_ONLY_COUNT:]
    genes["probes"] = probes + " " + probes.str.replace("cg0", "cg1")
    levels = study.levels[probes]
    deviations = rng.uniform(-1, 1, len(probes)) * np.minimum(levels, 1 - levels)
    betas = pd.concat([levels + deviations, (levels - deviations).rename(lambda probe: probe.replace("cg0", "cg1"))])
    m_values = np.log2(betas / (1 - betas)).to_frame("s")  # the mean must be of levels, not of M-values
    assert compute_max_difference(deconvolve(m_values, genes, "nnls").fractions, study.truth.to_frame("s").T) < 1e-6
    assert_truth_recovered(deconvolve("hg38.bedmethyl", genes, "nnls").fractions, study)
    genes.loc[genes.index[0], "probes"] = probes[1]
    with pytest.raises(InputError, match=f"more than one probe named {probes[1]}"):
        deconvolve(m_values, genes)


def test_t2t_is_detected_by_liftover(study, publish):
    chains = (
        f"chain 9 {contig} 2000000 + 0 1000000 {contig} 2000000 + 333 1000333 1\n1000000\n\n"
        for contig in ("chr1", "chr2")
    )
    publish.add_table("hg38-to-chm13", "".join(chains))
    write_bedmethyl("t2t.bedmethyl", study.hg38.assign(pos=study.hg38["pos"] + 333), study.levels)
    result = deconvolve("t2t.bedmethyl", study.reference)
    assert_truth_recovered(result.fractions, study)
    assert result.qc["marker_positions"] == {
        "chm13": {"from": ["450k-hg38", "epic-hg38"], "markers_without_position": 1}
    }


def test_an_unknown_assembly_is_refused(study, assert_command_fails):
    write_bedmethyl("other.bedmethyl", study.hg19.assign(pos=study.hg19["pos"] + 33), study.levels)
    assert "match neither hg38 nor hg19" in assert_command_fails(
        "regress-deconv", "other.bedmethyl", "--reference=reference.csv"
    )


def test_cached_positions_work_offline(study, run, assert_command_fails, monkeypatch):
    arguments = "regress-deconv", "hg38.bedmethyl", "--reference=reference.csv", "--prefix=p"
    with monkeypatch.context() as offline:
        offline.setenv("METHCENSUS_OFFLINE", "1")
        assert "references fetch 450k-hg38" in assert_command_fails(*arguments)
    run("references", "fetch", "450k-hg38", "epic-hg38")
    monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    run(*arguments)
    assert_truth_recovered(read_table("p.fractions.tsv"), study)


def test_dense_sites_of_another_genome_match_no_assembly(rng):
    sites = np.unique(rng.integers(0, 1_000_000, 100_000))
    known_sites = {"other": rng.integers(0, 1_000_000, 20_000)}
    assert choose_assembly(sites, known_sites) is None
    assert choose_assembly(sites + 1, known_sites | {"own": sites[::50]}) == "own"


BLOCKS = st.tuples(st.integers(0, 60), st.integers(1, 30), st.integers(0, 1), st.integers(0, 60), st.booleans())


@given(st.lists(BLOCKS, min_size=1, max_size=5), st.integers(0, 80), st.integers(1, 12))
def test_liftover_matches_a_base_by_base_mapping(blocks, start, length):
    mapping = {}
    for source, size, contig, target, is_reversed in reversed(blocks):
        targets = range(target, target + size)[:: -1 if is_reversed else 1]
        mapping |= {source + index: (str(contig), is_reversed, value) for index, value in enumerate(targets)}
    expected, first, last = None, mapping.get(start), mapping.get(start + length - 1)
    if first and last and first[:2] == last[:2]:
        low, high = (last[2], first[2]) if first[1] else (first[2], last[2])
        expected = (first[0], low, high + 1) if length / 1.25 <= high + 1 - low <= 1.25 * length else None
    sources, sizes, contigs, targets, is_reversed = map(np.array, zip(*blocks, strict=True))
    chain = Chain(
        make_regions(["1"] * len(blocks), sources, sources + sizes, [], "a"),
        make_regions(list(map(str, contigs)), targets, targets + sizes, [], "b"),
        is_reversed,
    )
    lifted = chain.lift_regions(make_regions(["chr1"], np.array([start]), np.array([start + length]), ["r"], "a"))
    actual = lifted.contigs[get_contig_indices(lifted.starts)[0]], *get_positions(np.append(lifted.starts, lifted.ends))
    assert (actual if actual[2] > actual[1] else None) == expected
