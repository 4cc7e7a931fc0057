import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methcensus.api.simulated_counts import simulate_methylomes
from methcensus.core.site_table import DROPPED, resolve_strands
from methcensus.formats.results.reference import read_reference
from methcensus.formats.sequencing.wide import open_wide_table
from methcensus.loaders import cohort
from support import get_real_data


@pytest.fixture(scope="module")
def methylomes():
    return simulate_methylomes(3, dmrs=15)


def write_sheet(methylomes, write_sample):
    for sample, counts in methylomes.counts.items():
        write_sample(sample, counts)
    rows = "".join(f"{sample},{cell_type},{sample}.txt\n" for sample, cell_type in methylomes.cell_types.items())
    Path("sheet.csv").write_text("sample,cell_type,file\n" + rows)


def write_counts(sample, counts):
    counts.to_csv(f"{sample}.txt", sep="\t", index=False)


def split_by_strand(counts):
    """Two rows for each site, one per strand. Rows with no reads are dropped."""
    top = counts.assign(methylated=counts.methylated // 2, total=counts.total // 2)
    top.loc[top.start % 14 == 0, ["methylated", "total"]] = 0
    bottom = counts.assign(
        start=counts.start + 1,
        methylated=counts.methylated - top.methylated,
        total=counts.total - top.total,
    )
    rows = pd.concat([top, bottom]).sort_values(["chrom", "start"])
    return rows[rows.total > 0]


def write_bismark(sample, counts):
    rows = split_by_strand(counts)
    columns = [
        rows.chrom,
        rows.start + 1,
        rows.start + 1,
        100 * rows.methylated / rows.total,
        rows.methylated,
        rows.total - rows.methylated,
    ]
    pd.concat(columns, axis=1).to_csv(f"{sample}.txt", sep="\t", index=False, header=False)


def make_wide_table(methylomes):
    columns = {}
    for sample, counts in methylomes.counts.items():
        indexed = counts.set_index(["chrom", "start", "end"])
        columns |= {f"{sample}_meth": indexed.methylated, f"{sample}_depth": indexed.total}
    return pd.DataFrame(columns).reset_index()


def run_scan(run, *options):
    run("udmr-scan", "--samples=sheet.csv", "--per-pair=10", "--prefix=o", *options)
    return pd.read_csv("o.reference.tsv", sep="\t", skiprows=3), json.loads(Path("o.qc.json").read_text())


def test_outputs_are_consistent_and_independent_of_thread_count(run, methylomes):
    write_sheet(methylomes, write_counts)
    table, qc = run_scan(run, "--threads=1")
    written = {path: path.read_bytes() for path in Path().glob("o.*")}
    run_scan(run, "--threads=4")
    assert len(written) == 3 and all(path.read_bytes() == data for path, data in written.items())
    reference = read_reference(Path("o.reference.tsv"))
    assert reference.cell_types == ["type1", "type2", "type3"] and reference.replicates.samples == list(
        methylomes.counts
    )
    assert reference.depths.min() > 50 and (reference.binary == (reference.levels.values > 0.5)).all()
    assert (
        pd.read_csv("o.targets.bed", sep="\t", header=None).to_numpy().tolist() == table.iloc[:, :4].to_numpy().tolist()
    )
    assert qc["regions"] == len(table) == sum(qc["regions_by_step"]) and qc["fewest_regions_of_a_pair"] >= 10


def test_pairs_below_the_quota_are_reported(run, methylomes):
    write_sheet(methylomes, write_counts)
    assert "3 of 3 pairs have under 900 regions" in run("udmr-scan", "--samples=sheet.csv", "--per-pair=900")
    short_pairs = json.loads(Path("methcensus.qc.json").read_text())["short_pairs"]
    assert len(short_pairs) == 3 and 0 < short_pairs[0]["regions"] <= short_pairs[2]["regions"] < 900


def test_unstranded_files_need_no_genome(run, methylomes, monkeypatch):
    write_sheet(methylomes, write_counts)
    expected = run_scan(run)[0]
    monkeypatch.setattr(cohort, "BIN_BITS", 12)
    monkeypatch.setattr(cohort, "BIN_OVERLAP", 2000)
    write_sheet(
        methylomes, lambda sample, counts: (write_counts if sample == "type2_1" else write_bismark)(sample, counts)
    )
    pd.testing.assert_frame_equal(run_scan(run)[0], expected)

    write_sheet(methylomes, write_bismark)
    table, qc = run_scan(run)
    assert qc["sites_of_unknown_strand"] > 100 and qc["cytosines_not_placed"] > 0
    for row in table.to_dict("records"):  # for any strand assignment, a region's counts are the sums over its sites
        counts = pd.concat([methylomes.counts["type1_1"], methylomes.counts["type1_2"]])
        region_counts = counts[(counts.chrom == row["#chrom"]) & counts.start.between(row["start"], row["end"] - 1)]
        assert (region_counts.total.sum(), region_counts.start.nunique()) == (row["depth:type1"], row["info:sites"])


@given(st.sets(st.integers(1, 30), min_size=1), st.data())
def test_a_known_top_strand_resolves_its_run_of_cytosines(half_positions, data):
    sites = 2 * np.array(sorted(half_positions))
    positions = np.array(sorted(data.draw(st.sets(st.sampled_from([*sites, *sites + 1]), min_size=1))))
    is_top_strand = np.array([position % 2 == 0 and data.draw(st.booleans()) for position in positions])
    resolved, is_ambiguous = resolve_strands(positions, is_top_strand)
    for rows in np.split(np.arange(len(positions)), np.flatnonzero(np.diff(positions) > 1) + 1):
        if is_top_strand[rows].any() or (len(rows) % 2 == 0 and positions[rows[0]] % 2 == 0):
            assert (resolved[rows] == positions[rows] // 2 * 2).all() and not is_ambiguous[rows].any()
        elif len(rows) % 2:
            assert (
                is_ambiguous[rows].all() and (resolved[rows] == (positions[rows] if len(rows) == 1 else DROPPED)).all()
            )


def test_contig_naming_and_row_order_do_not_change_the_reference(run, methylomes):
    write_sheet(methylomes, write_counts)
    expected = run_scan(run)[0]
    counts = methylomes.counts["type3_2"][::-1]
    write_counts("type3_2", counts.assign(chrom=counts.chrom.str[3:]))
    pd.testing.assert_frame_equal(run_scan(run)[0], expected)


@pytest.mark.parametrize(
    "csv_options",
    [{"sep": "\t"}, {"sep": ",", "quoting": 2}, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}, {"sep": " "}],
)
def test_a_wide_table_and_per_sample_files_give_the_same_reference(csv_options, run, methylomes):
    write_sheet(methylomes, write_counts)
    expected, table = run_scan(run)[0], make_wide_table(methylomes)
    table = table.astype({"type1_1_meth": float}).rename(columns={"chrom": "Chr"})
    text = "Counts of sorted cells\n\n" + table.to_csv(index=False, **csv_options)
    Path("wide.gz").write_bytes(gzip.compress(text.encode()))
    pd.testing.assert_frame_equal(run_scan(run, "wide.gz")[0], expected)


def test_blank_cells_of_a_wide_table_are_no_calls(tmp_path):
    (tmp_path / "t.csv").write_text(
        ",chrom,start,end,a_meth,a_depth,b_meth,b_depth\n,c,4,5,,,2.98,7\n,,,,,,\n,c,9,10,1,2,,\n"
    )
    (a, b), ends = open_wide_table(tmp_path / "t.csv").read_counts()
    assert [a.total.tolist(), b.methylated.tolist(), b.total.tolist(), ends.tolist()] == [
        [0, 2],
        [3, 0],
        [7, 0],
        [5, 10],
    ]


def test_read_uniformity_detects_partially_methylated_fragments(run):
    def write_fragments(name, regions):
        rows = [
            f"c\t{start}\t{start + 42}\t{n}\t{calls}\t0,10,20,30,40\n" for start, reads in regions for calls, n in reads
        ]
        Path(f"{name}.txt").write_text("##format=methcensus-fragments\n" + "".join(rows))

    partial_patterns = [("U" * at + "M" + "U" * (4 - at), 8) for at in range(5)]
    write_fragments("a", [(100, [*partial_patterns, ("UUUUU", 60)]), (900, [("MMMMM", 9), ("UUUUU", 91)])])
    write_fragments(
        "b",
        [
            (100, [*((calls.translate({77: 85, 85: 77}), n) for calls, n in partial_patterns), ("MMMMM", 60)]),
            (900, [("UUUUU", 9), ("MMMMM", 91)]),
        ],
    )
    Path("sheet.csv").write_text("sample,cell_type,file\na,A,a.txt\nb,B,b.txt\n")
    table = run_scan(run)[0]
    assert table["info:read_uniformity"].tolist() == [0.016, 0]


def test_a_sample_on_another_assembly_is_rejected(run, assert_command_fails, methylomes):
    write_sheet(methylomes, write_counts)
    write_counts("type2_2", methylomes.counts["type2_2"][5:].eval("start = start + 1234\nend = end + 1234"))
    assert "few sites of type2_2 are in" in assert_command_fails("udmr-scan", "--samples=sheet.csv")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("chrom start end a b\nc 1 2 3 4\n", "X_meth and X_depth"),
        ("chrom start end a_meth a_depth b_meth\nc 1 2 3 4 5\n", "lacks one of b"),
        ("chrom start end a_meth a_depth\nc 1 2 3 4\n", "1 cell type"),
        ("chrom start end a_meth a_depth b_meth b_depth\n", "has no rows"),
        ("chrom start end a_meth a_depth b_meth b_depth\rc 1 2 4 4 0 9\r", "carriage return"),
        ("chrom;start;end;a_meth;a_depth;b_meth;b_depth\nc;1;2;1.100;1.234;0;9\n", "thousands separators"),
        ('chrom,start,end,a_meth,a_depth,b_meth,b_depth\nc,1,2,"1,100","1,234",0,9\n', "line 2: column 4"),
        ("chrom start end a_meth a_depth b_meth b_depth\nc 1 2 5 4 0 9\n", "more methylated calls"),
        ("chrom start end a_meth a_depth b_meth b_depth\nc 1 200 4 4 0 9\n", "a row for each region"),
        ("chrom start end a_meth a_depth b_meth b_depth\nc 1 2 4 4 0 9\n", "no uniform region"),
        ("chrom start end a_meth a_depth b_meth b_depth\nc 1 2 4 4 -1 9\n", "line 2: column 6"),
    ],
)
def test_invalid_tables_are_rejected(table, message, assert_command_fails, tmp_path):
    (tmp_path / "t.txt").write_text(table)
    assert message in assert_command_fails("udmr-scan", "t.txt")


def test_no_input_is_a_usage_error(assert_command_fails):
    assert "--samples" in assert_command_fails("udmr-scan", status=2)


def test_real_wide_tables_are_read(run):
    assert "for 19 cell types, from 10,000 sites" in run("udmr-scan", get_real_data("udmr/wgbs_19_types_chr1.tsv.gz"))
    path = get_real_data("reads/mixtures/celfie_cfdna.tsv.gz")
    table, expected = open_wide_table(path), pd.read_csv(path, sep="\t")
    counts = dict(zip(table.samples, table.read_counts()[0], strict=True))
    assert len(counts) == 34 and np.abs(counts["placenta"].methylated - expected.placenta_meth).max() <= 0.5
