"""A file of counts gives the true counts or an error, however it was edited."""

import numpy as np
import pytest

from count_formats import BY_CYTOSINE, BY_SITE, format_bed9
from methcensus import InputError
from methcensus.core.coordinates import get_positions, make_loci
from methcensus.core.regions import Regions
from methcensus.deconvolution.positions import find_position_error, has_wrong_numbering
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.dxm import is_dxm_input
from methcensus.formats.sequencing.wide import open_wide_table
from methcensus.formats.tables import column_parser
from synthetic_reads import make_random_genome, write_fasta

# With no header, nothing in a row tells these two columns apart.
UNDETECTABLE_SWAPS = {
    "bismark-report": (3, 4),
    "bismark-counts": (3, 4),
    "methylkit-db": (5, 6),
    "pb-cpg": (6, 7),
    "modkit": (12, 13),
    "encode": (9, 10),
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A genome, and (position, strand, methylated, unmethylated) for both cytosines of each CpG."""
    rng = np.random.default_rng(17)
    sequences = make_random_genome(rng, {"chr1": 3000})
    sites = [position for position in range(3000) if sequences["chr1"][position : position + 2] == "CG"]
    cytosines = [(site + k, "+-"[k], *rng.integers(1, 15, 2).tolist()) for site in sites for k in (0, 1)]
    with open_genome_sites(write_fasta(tmp_path_factory.mktemp("genome") / "g.fa", sequences)) as genome:
        yield genome, cytosines


@pytest.fixture
def read(tmp_path):
    def read_lines(lines, genome=None, declared_format=None, separator="\t"):
        (path := tmp_path / "calls").write_text("".join(line.replace(" ", separator) + "\n" for line in lines))
        counts = CallsFile(path, declared_format, genome).read_counts("keep")
        pairs = zip(counts.methylated.tolist(), counts.total.tolist(), strict=True)
        return dict(zip(get_positions(counts.loci).tolist(), pairs, strict=True))

    return read_lines


def sum_by_site(cytosines):
    sites = {}
    for position, strand, m, u in cytosines:
        methylated, total = sites.get(site := position - (strand == "-"), (0, 0))
        sites[site] = methylated + m, total + m + u
    return sites


def format_table(name, cytosines):
    """Any line that is not a row of cells, and the rows of cells with any header."""
    if name in BY_SITE:
        return [], [BY_SITE[name](site, *pair).split() for site, pair in sum_by_site(cytosines).items()]
    header, format_lines = BY_CYTOSINE[name]
    rows = [line.split() for cytosine in cytosines for line in format_lines(*cytosine).split("\n")]
    return ([], [header.split(), *rows]) if len(header.split()) == len(rows[0]) else (header.splitlines(), rows)


def generate_edits(name, rows, rng):
    """Every way to add, drop, swap or cut off columns."""
    width = len(rows[0])
    for index in range(width + 1):
        for label, values in (("text", ["GENE1"] * len(rows)), ("numbers", rng.integers(0, 40, len(rows)).astype(str))):
            yield f"add {label} {index}", [[*r[:index], v, *r[index:]] for r, v in zip(rows, values, strict=True)]
    for index in range(width):
        yield f"drop {index}", [row[:index] + row[index + 1 :] for row in rows]
        yield f"cut {index}", [row[:index] for row in rows]
        for other in range(index):
            if (other, index) != UNDETECTABLE_SWAPS.get(name):
                order = [{index: other, other: index}.get(column, column) for column in range(width)]
                yield f"swap {other} {index}", [[row[column] for column in order] for row in rows]


@pytest.mark.parametrize("name", [*BY_CYTOSINE, *BY_SITE])
def test_edited_columns_give_the_true_counts_or_an_error(name, sample, read, rng, tmp_path):
    genome, cytosines = sample
    expected, misread = sum_by_site(cytosines), []
    title, rows = format_table(name, cytosines)
    assert read([*title, *map(" ".join, rows)], genome) == expected
    for edit, edited in generate_edits(name, rows, rng):
        try:
            actual = read([*title, *map(" ".join, edited)], genome)
        except InputError:
            continue
        # What remains may be a valid table of levels, which is read with a warning that it has no counts.
        if actual != expected and CallsFile(tmp_path / "calls").has_depth:
            misread.append(edit)
    assert not misread


@pytest.mark.parametrize("name", [*BY_CYTOSINE, *BY_SITE])
def test_edited_rows_give_the_true_counts_or_an_error(name, sample, read, rng):
    genome, cytosines = sample
    retained = [cytosines[index] for index in rng.permutation(len(cytosines))[:150]]
    expected = sum_by_site(retained)
    title, rows = format_table(name, retained)
    assert read([*title, *map(" ".join, rows)], genome) == expected
    for row in rng.integers(1, len(rows), 3).tolist():
        for width in range(1, len(rows[0])):
            try:
                actual = read([*title, *map(" ".join, [*rows[:row], rows[row][:width], *rows[row + 1 :]])], genome)
            except InputError:
                continue
            assert actual == expected


def test_a_contradiction_far_into_the_file_names_its_line(read, monkeypatch):
    monkeypatch.setattr(column_parser, "CHUNK_BYTES", 999)
    lines = [f"chr1 {p} {p} 80 16 4" for p in range(100, 200_000, 50)]
    with pytest.raises(InputError, match=f"line {len(lines) + 3}, read as bismark: its methylation level contradicts"):
        read([*lines, "", "# another batch", "chr1 900000 900000 80 16 20"])


TABLES = {
    "DSS": ("chr pos N X", lambda p, s, m, u: f"chr1 {p + 1} {m + u} {m}"),
    "DSS reversed": ("X N pos chr", lambda p, s, m, u: f"{m} {m + u} {p + 1} chr1"),
    "row numbers": ("X chr pos cov meth", lambda p, s, m, u: f"{p} chr1 {p + 1} {m + u} {m}"),
    "M and U": ("Chr Pos M U", lambda p, s, m, u: f"chr1 {p + 1} {m} {u}"),
    "pos from 0": ("chrom position unmeth meth", lambda p, s, m, u: f"chr1 {p} {u} {m}"),
    "cov": (
        "chr start end percent methylated unmethylated",
        lambda p, s, m, u: f"chr1 {p + 1} {p + 1} {100 * m / (m + u):.1f} {m} {u}",
    ),
    "nanomix": ("chromosome start end total_calls modified_calls", lambda p, s, m, u: f"chr1 {p} {p + 1} {m + u} {m}"),
    "level and depth": ("depth chr start beta", lambda p, s, m, u: f"{m + u} chr1 {p} {m / (m + u):.4f}"),
    "write.csv": (
        '"" "chr" "start" "end" "strand" "coverage" "numCs" "numTs"',
        lambda p, s, m, u: f'"{p}" "chr1" {p + 1} {p + 1} "{s}" {m + u} {m} {u}',
    ),
    "title": ("Methylation_calls\n\nchr pos strand N X", lambda p, s, m, u: f"chr1 {p + 1} {s} {m + u} {m}"),
}


@pytest.mark.parametrize("separator", "\t,; ")
@pytest.mark.parametrize("name", TABLES)
def test_columns_are_found_by_name(name, separator, sample, read):
    genome, cytosines = sample
    header, format_line = TABLES[name]
    lines = [header, *(format_line(*cytosine) for cytosine in cytosines)]
    assert read(lines, genome, separator=separator) == sum_by_site(cytosines)


def test_a_cov_file_saved_with_decimal_commas(sample, read):
    genome, cytosines = sample
    lines = [BY_CYTOSINE["bismark"][1](*cytosine).replace(".", ",") for cytosine in cytosines]
    assert read(lines, genome, separator=";") == read(lines, genome) == sum_by_site(cytosines)


def test_a_column_map_takes_numbers_or_names(read):
    assert read(["chr1 101 101 80 16 20"], None, "chrom=1,pos=2,methylated=5,total=6") == {100: (16, 20)}
    assert read(["a b c d", "9 chr1 100 3"], None, "chrom=B,start=c,methylated=d,total=a") == {100: (3, 9)}
    with pytest.raises(InputError, match="no single column 'e'"):
        read(["a b c d", "9 chr1 100 3"], None, "chrom=b,start=c,methylated=e,total=a")


def test_the_rows_of_two_samples_are_not_summed(read):
    with pytest.raises(InputError, match=r"line 3.*a second sample"):
        read(["sample chr pos N X", "patient_01 chr1 101 9 3", "patient_02 chr1 101 9 3"])


def test_nanopolish_groups_are_split(read):
    header = "chromosome start end num_motifs_in_group called_sites called_sites_methylated group_sequence"
    lines = [header, "chr1 100 100 1 9 3 AAAAACGAAAA", "chr1 200 204 2 20 8 ACGAACGTTCGAAAA"]
    assert read(lines) == {100: (3, 9), 200: (4, 10), 204: (4, 10)}


def test_methbat_haplotypes_are_not_added_to_the_total(read):
    lines = [
        f"chr1 100 101 m . {name} {m + u} {m} {u}" for name, m, u in (("Total", 5, 3), ("hap1", 4, 0), ("hap2", 1, 3))
    ]
    assert read(["#chrom start end name strand type cov mod_count unmod_count", *lines]) == {100: (5, 8)}


def format_modkit(code, position=100, counts="10 30.00 3 5 2"):
    return f"{format_bed9(position, '+', code, 10)} {counts} 0 0 0 0"


def test_modkit_rows(read):
    assert read([format_modkit("m")]) == {100: (5, 10)}
    assert read([format_modkit("m,CG,0"), format_modkit("m,C,0")]) == {100: (5, 10)}
    assert read([f"{format_modkit('m')} chr1 0 {end} region" for end in (500, 900)]) == {100: (5, 10)}
    with pytest.raises(InputError, match="no rows for 5mC"):
        read([format_modkit("h")])


def test_shallow_rows_outside_cpgs_do_not_suggest_another_assembly(sample, read):
    genome, cytosines = sample
    sites, positions = sum_by_site(cytosines), {position for position, *_ in cytosines}
    errors = [format_modkit("m", p, "1 0.00 0 1 0") for p in range(1, 3000, 25) if p not in positions]
    assert read([*(format_modkit("m", site) for site in sites), *errors], genome) == dict.fromkeys(sites, (5, 10))


def test_a_report_that_counts_from_zero(sample, read):
    genome, cytosines = sample
    assert read([f"chr1 {p} {s} {m} {u} CG CGT" for p, s, m, u in cytosines], genome) == sum_by_site(cytosines)


def test_an_empty_level_does_not_shift_the_columns(read):
    assert read(["chr1 100 101 .  + 0 0 0 0", "chr1 200 201 . 0.25 + 3 1 0 0"]) == {200: (1, 4)}


def test_levels(read, monkeypatch):
    monkeypatch.setattr(column_parser, "CHUNK_BYTES", 9999)
    assert read(["chr1 100 102 -1", "chr1 200 202 0.8"]) == {200: (80, 100)}
    sites = read([*(f"chr1 {p} {p + 2} 0.9" for p in range(100, 200_000, 50)), "chr1 10 12 80"])
    assert (sites[100], sites[10]) == ((1, 100), (80, 100))
    with pytest.raises(InputError, match="depth and not its methylation"):
        read(['track description="s_CpG methylation counts"', "chr1 100 101 34"], separator=" ")


def test_reverse_reads_of_a_modbam_epibed_are_moved_to_the_c(read):
    lines = [f"chr1 100 200 r{shift} 1 + x{20 + shift}Mx9Ux50 . x100" for shift in (0, 1)]
    assert read(lines) == {120: (2, 2), 130: (0, 2)}


def test_methylkit_tables(tmp_path):
    (path := tmp_path / "db").write_text("chr1\t101\t101\t+\t1\t0\t1\n")
    assert not is_dxm_input(path)
    header = "chr,start,end,strand,coverage1,numCs1,numTs1,coverage2,numCs2,numTs2\n"
    path.write_text(header + "chr1,101,101,+,9,3,6,5,4,1\nchr1,102,102,-,8,2,6,NA,NA,NA\n")
    with pytest.raises(InputError, match="wide table of sample1, sample2"):
        CallsFile(path)
    first, second = (counts.sum_by_locus() for counts in open_wide_table(path).read_counts()[0])
    assert [(c.loci.tolist(), c.methylated.tolist(), c.total.tolist()) for c in (first, second)] == [
        ([100], [5], [17]),
        ([100], [4], [5]),
    ]


def test_a_shift_of_top_strand_rows_is_reported_exactly():
    sites = np.arange(1000, 31_000, 500)
    assert "shifted by -1 " in find_position_error(sites - 1, sites, by_cytosine=True)


@pytest.mark.parametrize("shift", [0, 40])
def test_cpg_numbers_that_drift_after_the_first_chromosome_are_detected(shift):
    contigs = np.repeat(np.arange(4), 30)
    starts = make_loci(contigs, 1000 + 500 * np.arange(120))
    markers = Regions(["chr1", "chr2", "chr3", "chr4"], starts, starts + 6, [])
    assert has_wrong_numbering(starts + shift * (contigs > 0), markers) == bool(shift)
