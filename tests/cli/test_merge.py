"""Lanes give the results of the file that they were split from."""

import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import methcensus
from support import DEMO, read_table

FIT = ("--reference", "reference.tsv", "--probes", "probes.tsv")


def split_coverage(name, rng):
    """Writes a.cov and b.cov, which has no final newline. Each call goes to one of them."""
    table = pd.read_csv(DEMO / name, sep="\t", header=None)
    first = pd.DataFrame(rng.binomial(table[[4, 5]], 0.3), columns=[4, 5])
    for path, counts in (("a.cov", first), ("b.cov", table[[4, 5]] - first)):
        lane = table[[0, 1, 2]].join((100 * counts[4] / counts.sum(axis=1)).rename(3)).join(counts).dropna()
        Path(path).write_text(lane.to_csv(sep="\t", header=False, index=False)[: -1 if path == "b.cov" else None])


def assert_same_tables(run, suffix, command, expected_file):
    for prefix, file in (("expected", expected_file), ("actual", "lanes.merged.txt.gz")):
        run(*(file if word == "FILE" else word for word in command), "--sample", "s", "--prefix", prefix)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{p}.{suffix}", sep="\t", comment="#") for p in ("actual", "expected"))
    )


def test_merged_counts_give_the_same_fractions_and_profiles(run, demo_files, rng):
    split_coverage("plasma_3.cov.gz", rng)
    assert "of 2 files" in run("methcensus", "merge", "a.cov", "b.cov", "--prefix", "lanes")
    assert_same_tables(run, "fractions.tsv", ["regress-deconv", "FILE", *FIT], "plasma_3.cov.gz")
    command = ["hmm-deconv", "FILE", "--regions", "regions.bed", "--model", "dxm"]
    assert_same_tables(run, "profiles.tsv.gz", command, "plasma_3.cov.gz")


def test_a_merged_purified_sample_gives_the_same_reference(run, demo_files, rng):
    split_coverage("sorted/B_1.cov.gz", rng)
    merged = methcensus.merge_lanes("a.cov", "b.cov", prefix="lanes")
    Path("lanes.csv").write_text(Path("purified_counts.csv").read_text().replace("sorted/B_1.cov.gz", str(merged)))
    for name in ("lanes", "purified_counts"):
        run("udmr-scan", "--samples", f"{name}.csv", "--prefix", name)
    assert Path("lanes.reference.tsv").read_text() == Path("purified_counts.reference.tsv").read_text()


def test_merged_fragments_have_one_header_and_every_row(run, demo_files):
    for prefix, bam in (("a", "sorted/B.bam"), ("b", "sorted/NK.bam")):
        run("read-call", bam, "--fragments", "--prefix", prefix)
    run("methcensus", "merge", "a.fragments.tsv.gz", "b.fragments.tsv.gz", "--prefix", "lanes")
    lines = gzip.decompress(Path("lanes.merged.txt.gz").read_bytes()).decode().splitlines()
    row_counts = [lane["rows"] for lane in json.loads(Path("lanes.qc.json").read_text())["inputs"]]
    assert [line[0] != "#" for line in lines][-sum(row_counts) - 1 :] == [False] + [True] * sum(row_counts)
    run("regress-deconv", "lanes.merged.txt.gz", *FIT, "--sample", "s", "--prefix", "fit")
    assert list(read_table("fit.fractions.tsv").loc["s", ["B", "NK"]]) == pytest.approx([0.5, 0.5], abs=0.05)


def test_the_worst_lane_sets_the_quality(run, assert_command_fails, demo_files):
    run("read-call", "plasma_1.bam", "--prefix", "good")
    text = gzip.decompress(Path("good.counts.tsv.gz").read_bytes()).decode()
    Path("poor.tsv").write_text(re.sub("##conversion_rate=.*", "##conversion_rate=0.9\n##uncorrected=m_bias", text))
    run("methcensus", "merge", "good.counts.tsv.gz", "poor.tsv", "--prefix", "lanes")
    run("regress-deconv", "lanes.merged.txt.gz", *FIT, "--sample", "s", "--prefix", "fit")
    reason = read_table("fit.samples.tsv").loc["s", "reason"]
    assert "only 90.0% of its non-CpG" in reason and "M-bias" in reason
    for sex in ("female", "male"):
        Path(f"{sex}.tsv").write_text(text.replace("#chrom", f"##sex={sex}\n#chrom"))
    assert "differ in sex" in assert_command_fails("methcensus", "merge", "female.tsv", "male.tsv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t100\tCC.T\t2\n", "differ in format or columns"),
        ("chr1\t100\t102\t0.5\n", "has levels and no counts"),
        ("probe,a\ncg00000029,0.5\n", "cannot be merged"),
    ],
)
def test_incompatible_lanes_are_refused(assert_command_fails, demo_files, text, message):
    Path("other.txt").write_text(text)
    assert message in assert_command_fails("methcensus", "merge", "plasma_3.cov.gz", "other.txt")


def test_truncated_and_repeated_lanes_are_refused(assert_command_fails, demo_files):
    Path("cut.cov.gz").write_bytes(Path("plasma_3.cov.gz").read_bytes()[:-100])
    assert "truncated" in assert_command_fails("methcensus", "merge", "plasma_3.cov.gz", "cut.cov.gz")
    assert "more than one file" in assert_command_fails("methcensus", "merge", "plasma_3.cov.gz", "./plasma_3.cov.gz")
