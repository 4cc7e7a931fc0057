import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest
from scipy import stats

from methcensus import InputError, count_patterns, deconvolve_pairs
from methcensus.formats.results.pairs import read_patterns
from methcensus.formats.tables import column_parser
from methcensus.pairs.association import compute_associations, compute_common_odds_ratio
from methcensus.pairs.tables import PATTERNS
from support import get_real_data
from synthetic_maps import write_bedpe, write_molecule_table

PAIR = ("chr1", 10_000, 10_200, 20_000, 22_500)


def draw_pairs(rng):
    starts = rng.integers(0, 40, (60, 2)) * 500
    ends = starts + rng.choice([100, 500, 1000, 2500], (60, 2))
    return list(
        {
            (f"chr{rng.integers(1, 3)}", start[0], end[0], start[1], end[1])
            for start, end in zip(starts, ends, strict=True)
        }
    )


def count_by_brute_force(pairs, molecules, call_state):
    counts = {pair: [0] * 4 for pair in pairs}
    for pair in pairs:
        for chrom, start, end, calls in molecules:
            if chrom == pair[0] and start - 500 <= min(pair[1:]) and max(pair[1:]) <= end + 500:
                enhancer, promoter = call_state(calls, *pair[1:3]), call_state(calls, *pair[3:])
                if None not in (enhancer, promoter):
                    counts[pair][2 * enhancer + promoter] += 1
    return counts


def get_counts_by_pair(frame):
    coordinates = frame[["chrom", "enhancer_start", "enhancer_end", "promoter_start", "promoter_end"]]
    return dict(
        zip(coordinates.itertuples(index=False, name=None), frame[list(PATTERNS)].to_numpy().tolist(), strict=True)
    )


def test_label_counts_match_brute_force(rng, tmp_path, monkeypatch):
    def has_label(labels, start, end):
        if end - start < 1000:
            start = max((start + end) // 2 - 500, 0)
            end = start + 1000
        return any(start <= label <= end for label in labels)

    monkeypatch.setattr(column_parser, "CHUNK_BYTES", 2000)
    pairs, molecules = draw_pairs(rng), []
    for _ in range(400):
        start, end = np.sort(rng.integers(0, 100, 2)) * 250
        labels = rng.integers(start // 50, end // 50 + 1, rng.integers(0, 12)) * 50
        order = (labels, np.sort(labels), np.sort(labels)[::-1])[rng.integers(3)]
        molecules.append((f"chr{rng.integers(1, 4)}", start, end, order))
    actual = count_patterns(
        write_molecule_table(tmp_path / "m", molecules), write_bedpe(tmp_path / "p", pairs), threads=2
    )
    assert get_counts_by_pair(actual) == count_by_brute_force(pairs, molecules, has_label)


@pytest.mark.parametrize("min_calls", [1, 3])
def test_read_counts_match_brute_force(rng, tmp_path, min_calls):
    def is_unmethylated(calls, start, end):
        inside = [state for position, state in calls if start <= position < end]
        return inside.count("U") > inside.count("M") if len(inside) >= min_calls else None

    pairs, molecules, lines = draw_pairs(rng), [], ["##format=methcensus-fragments\n"]
    for _ in range(150):
        positions = np.unique(rng.integers(0, rng.integers(50, 450), 90)) * 50
        states, chrom, copies = (
            rng.choice(["U", "M"], len(positions)),
            rng.integers(1, 3),
            rng.integers(1, 3),
        )
        molecules += [
            (f"chr{chrom}", positions[0], positions[-1] + 2, list(zip(positions, states, strict=True)))
        ] * copies
        offsets = ",".join(map(str, positions - positions[0]))
        lines.append(f"{chrom}\t{positions[0]}\t{positions[-1] + 2}\t{copies}\t{''.join(states)}\t{offsets}\n")
    (tmp_path / "f").write_text("".join(lines))
    actual = count_patterns(tmp_path / "f", write_bedpe(tmp_path / "p", pairs), min_calls=min_calls)
    assert get_counts_by_pair(actual) == count_by_brute_force(pairs, molecules, is_unmethylated)


def test_a_short_enhancer_can_be_unmethylated_and_the_output_is_indexed(run, tmp_path):
    molecules = [("chr1", 0, 30_000, labels) for labels in ([10_100], [10_550, 21_000], [10_700], [])]
    run(
        "ep-pairs",
        "count",
        write_molecule_table(tmp_path / "m", molecules),
        "--pairs",
        write_bedpe(tmp_path / "p", [PAIR]),
    )
    with pysam.TabixFile("methcensus.patterns.tsv.gz") as table:
        (row,) = table.fetch("chr1", 15_000, 15_001)
        cells = dict(zip(table.header[-1].split("\t"), row.split("\t"), strict=True))
    assert [cells[name] for name in (*PATTERNS, "distance")] == ["2", "0", "1", "1", "9800"]


@pytest.mark.parametrize("name", ["pure_A", "mix_A30"])
def test_counts_equal_those_of_the_published_script(run, name):
    directory = get_real_data("enhancer-promoter/simulated")
    run(
        "ep-pairs",
        "build",
        "--links",
        directory / "enhancers_1kb.bed.gz",
        "--promoters",
        directory / "promoters.bed.gz",
    )
    actual = count_patterns(directory / f"molecules/{name}.tsv.gz", "methcensus.pairs.bedpe").query("molecules > 10")
    expected = pd.read_csv(directory / f"expected_1kb/SM_results_{name}.txt.gz", sep="\t")
    assert sorted(actual[["gene", "enhancer", "distance", *PATTERNS]].to_numpy().tolist()) == sorted(
        expected[["gene_sym", "enh_ID", "EP_distance", *PATTERNS]].to_numpy().tolist()
    )


def test_association_agrees_with_scipy(rng):
    counts = np.vstack([rng.integers(0, 4, (80, 4)), rng.integers(0, 60, (80, 4)), [[9000, 10, 10, 9000]]])
    actual = compute_associations(counts)
    for row, table in enumerate(counts.reshape(-1, 2, 2)):
        if table.sum(axis=0).all() and table.sum(axis=1).all():
            states = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], table.ravel(), axis=1)
            assert actual["phi"][row] == pytest.approx(np.corrcoef(states)[0, 1])
            assert actual["p_value"][row] == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-6)
        else:
            assert np.isnan([column[row] for column in actual.values()]).all()
    assert compute_common_odds_ratio(np.array([[6, 2, 1, 4], [12, 4, 2, 8]])) == pytest.approx(12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\tchr1\t9900\t10300\t10000\n", "too short to span any pair"),
        ("##format=methcensus-fragments\nchr1\t10000\t10102\t1\tUM\t0,100\n", "too short to span any pair"),
        ("##format=methcensus-fragments\n##assembly=hg19\nchr1\t1\t3\t1\tU\t0\n", "different assemblies"),
        ("1\tscaffold7\t0\t90000\t10000\n", "on scaffold7, and the pairs on chr1"),
        ("1\tchr1\t50000\t90000\t60000\n", "no molecule of m spans a pair"),
        ("1\tchr1\t0\t90000\t5\n2\tchr1\t7\t90000\t10,x\n", "chr1:7 has an invalid end or list"),
        ("chr1\t10\t10\t50\t1\t1\n", "has counts, not fragments"),
        ("a b c\n", "is not an XMAP"),
    ],
)
def test_unusable_molecules_are_rejected(assert_command_fails, tmp_path, text, message):
    (tmp_path / "m").write_text(text)
    (tmp_path / "p").write_text("##assembly=hg38\n" + write_bedpe(tmp_path / "p", [PAIR]).read_text())
    assert message in assert_command_fails("ep-pairs", "count", "m", "--pairs", "p")


def test_low_promoter_enrichment_makes_every_estimate_doubtful(run, tmp_path):
    run("methcensus", "simulate", "molecules", "--genes", 70, "--molecules", 500, "--steps", 1, "--prefix", "s")
    run("ep-pairs", "build", "--links", "s.links.tsv", "--genes", "s.genes.gtf", "--prefix", "s")
    assert "warning" not in run("ep-pairs", "count", "s.pure_A.molecules.tsv.gz", "--pairs", "s.pairs.bedpe")
    pairs = pd.read_csv("s.pairs.bedpe", sep="\t", skiprows=2)
    pairs[["start1", "end1", "start2", "end2"]] += 333_333
    pairs.to_csv("shifted.bedpe", sep="\t", index=False)
    assert "another assembly" in run("ep-pairs", "count", "s.pure_A.molecules.tsv.gz", "--pairs", "shifted.bedpe")
    run("ep-pairs", "count", "s.pure_B.molecules.tsv.gz", "--pairs", "shifted.bedpe", "--prefix", "b")
    pure = "--pure", "A=methcensus.patterns.tsv.gz", "--pure", "B=b.patterns.tsv.gz"
    run("ep-pairs", "deconv", "b.patterns.tsv.gz", *pure, "--method", "mle", "--min-molecules", 1, "--prefix", "d")
    sample = pd.read_csv("d.samples.tsv", sep="\t").iloc[0]
    assert sample.status == "doubtful" and "another assembly" in sample.reason


def test_molecules_without_labels_are_an_error_unless_they_span_few_promoters():
    starts = 20_000 * np.arange(50)
    coordinates = {"start1": starts, "end1": starts + 1000, "start2": starts + 9000, "end2": starts + 10_000}
    pairs = pd.DataFrame({"chrom1": "chr1", "chrom2": "chr1", **coordinates})

    def count_molecules(labels, pair_count=3):
        molecules = pd.DataFrame({"id": ["a", "b"], "chrom": "chr1", "start": 0, "end": 10**6, "labels": [labels] * 2})
        return count_patterns(molecules, pairs[:pair_count])

    with pytest.raises(InputError, match="no molecule has a label"):
        count_molecules([], 50)
    tables = {"none": count_molecules([]), "first": count_molecules([500]), "second": count_molecules([9500])}
    pure = {name: tables[name] for name in ("first", "second")}
    assert deconvolve_pairs(tables, pure, "mle", min_molecules=1).samples.status.tolist() == [
        "doubtful",
        "good",
        "good",
    ]
    reasons = deconvolve_pairs(pure, tables, "mle", min_molecules=1).samples.reason
    assert reasons.str.startswith("in the pure sample of none, no molecule has a label").all()


def test_patterns_survive_a_spreadsheet_round_trip_with_escaped_formulas(run, tmp_path):
    Path("p").write_text(
        "chrom1,start1,end1,chrom2,start2,end2,gene,promoter_sites\nchr1,100,900,chr1,9000,9900,=A 1,7\n"
    )
    run("ep-pairs", "count", write_molecule_table(tmp_path / "m", [("chr1", 0, 30_000, [500])]), "--pairs", "p")
    written = gzip.decompress(Path("methcensus.patterns.tsv.gz").read_bytes()).decode()
    assert "\t'=A 1\t" in written
    Path("saved").write_text(written.replace("\t", ";"))
    original, saved = (
        vars(read_patterns(Path(name))) | {"source": ""} for name in ("methcensus.patterns.tsv.gz", "saved")
    )
    np.testing.assert_equal(original, saved)
    assert (original["genes"], original["sites"].tolist(), original["counts"].tolist()) == (
        ["=A 1"],
        [[-1, 7]],
        [[0, 0, 1, 0]],
    )
