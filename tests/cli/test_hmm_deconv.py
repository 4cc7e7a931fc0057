"""hmm-deconv and its related commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest

from methcensus import InputError
from methcensus.api import subpopulations as api
from support import DEMO


def read_output(path):
    table = pd.read_csv(path, sep="\t", skiprows=2 * (not path.endswith(("accuracy.tsv", "cohort.tsv", "ment.tsv"))))
    return table.rename(columns={"#chrom": "chrom"})


def read_qc(prefix):
    return json.loads(Path(f"{prefix}.qc.json").read_text())


def make_dxm_rows(blocks, chrom="chr1", name="A", origin=1000):
    """60 sites, 20 bases disjoint, with a level of 0.25 in each (start, stop) of `blocks` and 0 elsewhere."""
    levels = [0.25 * any(start <= site < stop for start, stop in blocks) for site in range(60)]
    return [f"{chrom}\t{origin + 20 * n}\t{origin + 20 * n + 1}\t{name}\t{x}\t80\n" for n, x in enumerate(levels)]


@pytest.fixture
def simulated(run):
    run("methcensus", "simulate", "subpopulations", "--windows", 20, "--mode", "binary", "--prefix", "s")


def test_the_demo_tumour_gives_its_idmrs(run):
    genes = "--genes", DEMO / "genes.gtf", "--flank", 1000
    stderr = run("hmm-deconv", DEMO / "tumour.cov.gz", "--fasta", DEMO / "genome.fa", *genes, "--prefix", "t")
    truth = pd.read_csv(DEMO / "tumour_idmrs.bed", sep="\t", header=None)
    actual = pd.read_csv("t.idmrs.bed", sep="\t", comment="#", header=None)
    assert actual.iloc[:, :4].equals(truth) and sorted(actual[5]) == list(range(1, 11))
    assert "10 of 40 regions" in stderr and "Prevalence (estimated)" in stderr


def test_overlapping_windows_do_not_change_the_prevalence():
    disjoint, overlapping = (
        api.find_subpopulations(DEMO / "tumour.cov.gz", genes=DEMO / "genes.gtf", flank=flank) for flank in (1000, 5000)
    )
    assert len(overlapping.idmrs) > 2 * len(disjoint.idmrs)
    for name in ("fractions", "low", "high"):
        assert overlapping.qc["prevalence"][name] == pytest.approx(disjoint.qc["prevalence"][name], abs=0.006)


@pytest.mark.parametrize(("evidence", "model"), [("counts", "coupled"), ("fragments", "coupled"), ("fragments", "dxm")])
def test_files_match_the_library_result_at_any_thread_count(run, simulated, evidence, model):
    for threads in (1, 2):
        options = "--regions", "s.regions.bed", "--model", model, "--threads", threads, "--prefix", f"t{threads}"
        run("hmm-deconv", f"s.{evidence}.tsv.gz", *options)
    for path in Path().glob("t1.*"):
        assert path.read_bytes() == path.with_name(f"t2{path.name[2:]}").read_bytes()
    sample = api.simulate_subpopulations(windows=20, mode="binary")
    result = api.find_subpopulations(getattr(sample, evidence), sample.regions, model=model)
    assert read_output("t1.profiles.tsv.gz").states.tolist() == result.profiles.states.tolist()
    pd.testing.assert_frame_equal(read_output("t1.idmrs.bed"), result.idmrs, check_dtype=False)
    run("methcensus", "score", "subpopulations", "t1.idmrs.bed", "--truth", "s.truth.tsv.gz", "--prefix", "a")
    expected = api.score_subpopulations(result, sample.truth)
    assert read_output("a.accuracy.tsv").iloc[0, 2:].tolist() == pytest.approx(expected.tolist(), nan_ok=True)


def test_overlapping_regions_with_one_name_are_renamed_and_indexed(run, simulated):
    Path("r.bed").write_text("1\t14000\t36000\tA\n1\t10000\t16000\tA\n2\t0\t10\tempty\n")
    run("hmm-deconv", "s.counts.tsv.gz", "--regions", "r.bed", "--prefix", "o")
    counts, regions = read_output("s.counts.tsv.gz"), read_output("o.regions.tsv")
    assert regions.region.tolist() == ["A", "A.2"] and read_qc("o")["regions"]["without_sites"] == 1
    assert regions.sites.tolist() == [
        counts.start.between(*span, "left").sum() for span in ((10000, 16000), (14000, 36000))
    ]
    assert read_qc("o")["sites"]["outside_regions"] == (counts.start >= 36000).sum()
    with pysam.TabixFile("o.profiles.tsv.gz") as indexed:
        assert len(list(indexed.fetch("chr1", 14500, 15500))) == 2 * counts.start.between(14499, 15499).sum()


def test_shuffled_and_irregular_dxm_input_gives_the_same_result(run, rng):
    rows = make_dxm_rows([(10, 30)], origin=-300) + make_dxm_rows([], name="7157", origin=100_000 - 400)
    Path("plain.bed").write_text("".join(rows))
    irregular = [row.replace("100000", "1e+05").replace("\t80\n", " 80.7 extra\r\n") for row in rng.permutation(rows)]
    Path("irregular.bed").write_text("".join(["chrom start end region level depth\n", *irregular, "chr1 5 6 A 0 0\n"]))
    for name in ("plain", "irregular"):
        run("hmm-deconv", f"{name}.bed", "--prefix", name)
    assert read_output("irregular.idmrs.bed").equals(read_output("plain.idmrs.bed"))
    assert read_output("irregular.idmrs.bed").iloc[0, :4].tolist() == ["chr1", -100, 282, "A"]
    assert read_qc("irregular")["input"]["rows_without_calls"] == 1 and read_qc("irregular")["sites"]["used"] == 120


def test_dxm_files_are_written_even_if_no_region_is_split(run):
    Path("split.bed").write_text("".join(make_dxm_rows([(0, 60)])))
    Path("uniform.bed").write_text("".join(make_dxm_rows([])))
    run("hmm-deconv", "split.bed", "--model", "dxm", "--dxm-files", "--prefix", "x")
    assert Path("x.DXMdmrs.txt").read_text() == "chr1\t1000\t2180\tA\n"
    assert Path("x.reconstructed_2_subpops.txt").read_text().startswith("chr1\t1000\t1001\tA\t1\t0\n")
    run("hmm-deconv", "uniform.bed", "--model", "dxm", "--dxm-files", "--prefix", "x")
    assert Path("x.DXMdmrs.txt").read_text() == Path("x.reconstructed_2_subpops.txt").read_text() == ""


@pytest.mark.parametrize("text", ["0.3,0.7", "70:30", "30%", "1\n0.3\t0.7\n", "0.3\n0.7\n", "0,3;0,7\n"])
def test_prevalences_are_parsed_from_the_argument_or_a_file(run, text):
    Path("in.bed").write_text("".join(make_dxm_rows([(10, 30)])))
    Path("fracs.txt").write_text(text)
    run("hmm-deconv", "in.bed", "--prevalence", "fracs.txt" if "\n" in text else text, "--prefix", "p")
    assert read_output("p.regions.tsv").prevalences[0] == "0.3,0.7"


def test_a_trained_model_is_used(run, simulated):
    run("methcensus", "simulate", "subpopulations", "--windows", 20, "--mode=binary", "--fractions=1", "--prefix=pure")
    run("methcensus", "train", "pure.counts.tsv.gz", "--prefix", "m")
    run("hmm-deconv", "s.counts.tsv.gz", "--model", "dxm", "--prefix", "published")
    run("hmm-deconv", "s.counts.tsv.gz", "--model", "dxm", "--trained", "m.model.json", "--prefix", "trained")
    assert read_qc("trained")["regions"]["split"] > read_qc("published")["regions"]["split"]


def test_real_methylomes_are_mixed_in_their_fractions(run):
    for name, methylated in (("a", 40), ("b", 0)):
        rows = "".join(f"chr1\t{20 * n}\t{20 * n + 2}\t{methylated}\t40\n" for n in range(500))
        Path(f"{name}.tsv").write_text("#chrom\tstart\tend\tmethylated\ttotal\n" + rows)
    run("methcensus", "simulate", "subpopulations", "--levels", "a.tsv", "b.tsv", "--fractions", "70,30")
    counts = read_output("methcensus.counts.tsv.gz")
    assert counts.methylated.sum() / counts.total.sum() == pytest.approx(0.7, abs=0.02)
    assert counts.total.mean() == pytest.approx(55, rel=0.05)


def test_a_cohort_counts_shared_idmrs_and_enrichment(run):
    Path("runs").mkdir()
    for name, chrom, blocks in (("a", "chr1", [(10, 20), (40, 50)]), ("b", "1", [(15, 25)]), ("c", "chr1", [])):
        Path("in.bed").write_text("".join(make_dxm_rows(blocks, chrom)))
        run("hmm-deconv", "in.bed", "--sample", f"={name}", "--prefix", f"runs/{name}")
    Path("island.bed").write_text("chr1\t1200\t1400\n")
    Path("genes.tsv").write_text("chrom\ttss\tstrand\tgene\nchr1\t1701\t-\tG\nchr9\t5\t+\tH\n")
    run("methcensus", "cohort", "runs", "--features", "island.bed", "--genes", "genes.tsv", "--prefix", "c")
    samples, enrichment = read_output("c.cohort.tsv"), read_output("c.enrichment.tsv")
    assert samples[["sample", "idmrs", "shared_idmrs"]].values.tolist() == [["'=a", 2, 1], ["'=b", 1, 1], ["'=c", 0, 0]]
    assert read_output("c.shared.bed").iloc[:, :5].values.tolist() == [["chr1", 1300, 1382, "A", 2]]
    assert enrichment.iloc[0, 3:].tolist() == [30, 15, 5, pytest.approx(np.log2(3), abs=0.001)]
    tss_rows = enrichment.query("sample == 'all' and feature == 'TSS' and idmr_sites > 0")
    assert dict(zip(tss_rows.distance, tss_rows.idmr_sites, strict=True)) == {-500: 10, 0: 19, 500: 1}


def test_a_region_is_plotted_by_name_or_coordinates(run, simulated):
    run("hmm-deconv", "s.counts.tsv.gz", "--regions", "s.regions.bed", "--prefix", "r")
    run("methcensus", "plot-region", "r", "--region", "1:30,500-31,000", "--image", "svg", "--prefix", "p")
    assert read_qc("p")["region"] == "window2" and "window2" in Path("p.region.svg").read_text()
    result = api.find_subpopulations("s.counts.tsv.gz", "s.regions.bed")
    name = result.idmrs.region[0]
    levels, profiles = api.plot_region(result, name).axes
    region_rows = result.profiles.query("region == @name")
    assert np.allclose(
        levels.lines[0].get_xydata(), np.c_[region_rows.start, region_rows.methylated / region_rows.total]
    )
    assert len(profiles.get_yticks()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hmm-deconv percent.bed", "divide them by 100"),
        ("hmm-deconv malformed.bed", "line 11"),
        ("hmm-deconv betas.tsv", "not in a known format"),
        ("hmm-deconv levels.bedgraph", "need each site's depth"),
        ("hmm-deconv in.bed --regions other_contig.bed", "none of the regions contains a site"),
        ("hmm-deconv in.bed --min-depth 81", "Lower --min-depth"),
        ("hmm-deconv in.bed --prevalence 0,1", "at least 0.1% each"),
        ("hmm-deconv in.bed --prevalence nan", "at least 0.1% each"),
        ("hmm-deconv in.bed --prevalence 1,2,3 --max-profiles 2", "at most 2 profiles"),
        ("hmm-deconv in.bed --prevalence 1,2 --signature in.bed", "Drop one"),
        ("hmm-deconv in.bed --model dxm --max-profiles 5", "no built-in prevalences"),
        ("hmm-deconv in.bed --model dxm --trained r.qc.json", "not a model"),
        ("hmm-deconv in.bed --model dxm --transitions in.bed in.bed", "only numbers"),
        ("methcensus train in.bed", "needs 1,000 sites"),
        ("methcensus cohort absent", "absent.qc.json"),
        ("methcensus plot-region r --region B", "no region named"),
        ("methcensus score subpopulations r --truth truth.tsv", "lacks 60"),
        ("methcensus score subpopulations r --truth in.bed", "needs the columns"),
        ("methcensus simulate subpopulations --windows 2000 --depth 9000", "calls"),
        ("methcensus simulate subpopulations --truth truth.tsv --fractions 1,2,3", "2 populations, but 3"),
    ],
)
def test_invalid_input_is_rejected(run, assert_command_fails, arguments, message):
    Path("in.bed").write_text("".join(make_dxm_rows([(10, 30)])))
    Path("percent.bed").write_text(Path("in.bed").read_text().replace("0.25", "25"))
    Path("malformed.bed").write_text(Path("in.bed").read_text().replace("0.25", "0,25", 1))
    Path("betas.tsv").write_text("cg01\t0.1\t0.2\t0.3\t0.4\t0.5\n")
    Path("levels.bedgraph").write_text("chr1\t10\t12\t50\nchr1\t20\t22\t70\n")
    Path("other_contig.bed").write_text("chr2\t0\t5000\n")
    Path("truth.tsv").write_text("chrom\tstart\tmajor_level\tminor_level\nchr1\t5\t0\t1\n")
    run("hmm-deconv", "in.bed", "--prefix", "r")
    assert message in assert_command_fails(*arguments.split())


@pytest.mark.parametrize("change", [{"methylated": 11}, {"start": -1}, {"total": 2.5}, {"chrom": None}])
def test_the_library_rejects_invalid_counts(change):
    with pytest.raises(InputError):
        api.find_subpopulations(pd.DataFrame([{"chrom": "1", "start": 5, "methylated": 1, "total": 10} | change]))


def test_the_library_summarises_a_cohort():
    samples = {f"s{draw}": api.simulate_subpopulations(windows=20, mode="binary", draw=draw) for draw in range(2)}
    summary = api.summarise_cohort({name: api.find_subpopulations(sample.counts) for name, sample in samples.items()})
    assert summary.samples.shared_idmrs.tolist() == [len(summary.shared)] * 2
    assert set(summary.shared.samples) == {"s0,s1"}
