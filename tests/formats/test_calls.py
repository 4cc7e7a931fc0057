import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from count_formats import BY_CYTOSINE, BY_SITE
from methcensus import InputError
from methcensus.core.coordinates import get_contig_indices, get_positions
from methcensus.core.fragments import Fragments
from methcensus.formats.genome.known_sites import MarkerSites, open_genome_sites
from methcensus.formats.io import bgzf
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.tables import column_parser
from support import get_real_data
from synthetic_reads import make_random_genome, simulate_converted_pairs, write_bam, write_fasta


def convert_counts(counts):
    names = [counts.contigs[index].removeprefix("chr") for index in get_contig_indices(counts.loci)]
    pairs = zip(counts.methylated.tolist(), counts.total.tolist(), strict=True)
    return dict(zip(zip(names, get_positions(counts.loci).tolist(), strict=True), pairs, strict=True))


def read_sites(path, fasta=None, strand_policy="error", **options):
    with open_genome_sites(fasta) as genome:
        file = CallsFile(path, genome=genome, **options)
        sites = convert_counts(file.read_counts(strand_policy))
        return file.format, sites


@pytest.fixture
def sample(rng, tmp_path):
    """A FASTA, cytosines with calls, and their sums by site."""
    genome = make_random_genome(rng, {"chr1": 5000})
    sites = [position for position in range(5000) if genome["chr1"][position : position + 2] == "CG"]
    cytosines = [
        (position + (strand == "-"), strand, *rng.integers(1, 9, 2).tolist())
        for position in sites
        for strand in "+-"
        if rng.random() < 0.7
    ]
    expected = {}
    for position, strand, methylated, unmethylated in cytosines:
        previous = expected.get(site := ("1", position - (strand == "-")), (0, 0))
        expected[site] = (previous[0] + methylated, previous[1] + methylated + unmethylated)
    return write_fasta(tmp_path / "g.fa", genome), cytosines, expected


def write_lines(path, header, lines):
    path.write_text(header + "".join(line.replace(" ", "\t") + "\n" for line in lines))
    return path


@pytest.mark.parametrize("name", BY_CYTOSINE)
def test_formats_by_cytosine(name, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(column_parser, "CHUNK_BYTES", 3000)
    fasta, cytosines, expected = sample
    header, format_line = BY_CYTOSINE[name]
    path = write_lines(tmp_path / "calls", header, (format_line(*cytosine) for cytosine in cytosines))
    assert read_sites(path, fasta) == (name, expected)
    if name in ("bismark", "bedgraph", "bismark-context", "biscuit", "bismark-counts", "bismark-no-end"):
        with pytest.raises(InputError, match="has no strand column"):
            read_sites(path)
        file = CallsFile(path)
        paired = convert_counts(file.pair_adjacent_rows(file.read_counts("keep")))
        assert np.sum(list(paired.values())) == np.sum(list(expected.values())) and len(paired) < 1.1 * len(expected)
    else:
        assert read_sites(path)[1] == expected


@pytest.mark.parametrize("name", BY_SITE)
def test_formats_by_site(name, sample, tmp_path):
    fasta, _, expected = sample
    path = write_lines(tmp_path / "calls", "", (BY_SITE[name](site[1], *pair) for site, pair in expected.items()))
    assert read_sites(path, fasta) == (name, expected)


def test_ambiguous_position_base_requires_known_sites_or_declared_format(sample, tmp_path):
    fasta, _, expected = sample
    known_sites = MarkerSites(["1"], np.array([site[1] for site in expected])[::8])
    format_line = BY_SITE["bismark-merged"]
    merged = write_lines(tmp_path / "merged", "", (format_line(site[1], *pair) for site, pair in expected.items()))
    top_only = write_lines(tmp_path / "top", "", (format_line(site[1] - 1, *pair) for site, pair in expected.items()))
    with pytest.raises(InputError, match="1-based merged CpGs or 0-based cytosines"):
        read_sites(merged)
    assert read_sites(merged, known_sites=known_sites) == ("bismark-merged", expected)
    assert read_sites(merged, declared_format="bismark-merged") == ("bismark-merged", expected)
    assert read_sites(top_only, fasta) == ("bedgraph", expected)
    with pytest.raises(InputError, match="positions are shifted"):
        read_sites(top_only, fasta, declared_format="bismark-merged")


@pytest.mark.parametrize("full_level", [1, 100])
def test_levels_without_counts(full_level, tmp_path):
    path = write_lines(tmp_path / "levels", "track\n", [f"chr1 5 7 {full_level / 4}", f"chr1 9 11 {full_level}"])
    assert read_sites(path)[1] == {("1", 5): (25, 100), ("1", 9): (100, 100)}
    assert not CallsFile(path).has_depth


def test_file_with_all_cytosines_requires_genome(sample, tmp_path):
    fasta, _, _ = sample
    bases = fasta.read_text().split()[1]
    path = write_lines(
        tmp_path / "cx.cov", "", (f"chr1 {p} {p} 0 0 3" for p, base in enumerate(bases, 1) if base in "CG")
    )
    with pytest.raises(InputError, match="every cytosine"):
        read_sites(path, strand_policy="keep")
    assert len(read_sites(path, fasta)[1]) == bases.count("CG")


def test_formats_exported_from_one_bam_have_equal_counts(rng, tmp_path, run):
    genome = make_random_genome(rng, {"chr2": 3000, "chr1": 2000})
    fasta = write_fasta(tmp_path / "g.fa", genome)
    bam = write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 300))
    run("read-call", bam, "--fasta", fasta, "--prefix=o", "--fragments", "--export=bismark,bedgraph,bedmethyl,pat")
    expected = read_sites(tmp_path / "o.counts.tsv.gz")[1]
    for suffix in ("fragments.tsv.gz", "cov.gz", "bedGraph.gz", "bedmethyl.gz", "pat.gz"):
        assert read_sites(tmp_path / f"o.{suffix}", fasta)[1] == expected

    lines = gzip.decompress((tmp_path / "o.bedGraph.gz").read_bytes()).decode().splitlines()
    rows = [line.split() for line in lines[1:]]
    cytosines = [
        (int(r[1]), "+-"[genome["chr1"][int(r[1])] == "G"], int(r[4]), int(r[5])) for r in rows if r[0] == "chr1"
    ]
    expected = {site: pair for site, pair in expected.items() if site[0] == "1"}
    for name, (header, format_line) in BY_CYTOSINE.items():
        path = write_lines(tmp_path / "calls", header, (format_line(*row) for row in cytosines))
        assert read_sites(path, fasta) == (name, expected)
    for name, format_line in BY_SITE.items():
        path = write_lines(tmp_path / "calls", "", (format_line(site[1], *pair) for site, pair in expected.items()))
        assert read_sites(path, fasta) == (name, expected)


@pytest.mark.parametrize("ending", ["", "\n"])
def test_lines_can_span_bgzf_batches(ending, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(bgzf, "BLOCK_DATA_BYTES", 17)
    monkeypatch.setattr(bgzf, "BATCH_BYTES", 1)
    fasta, cytosines, expected = sample
    header, format_line = BY_CYTOSINE["methylkit"]
    text = header + "\n".join(format_line(*cytosine) for cytosine in cytosines) + ending
    (tmp_path / "calls.gz").write_bytes(b"".join([*bgzf.compress_blocks(text.encode()), bgzf.EOF_BLOCK]))
    assert read_sites(tmp_path / "calls.gz", fasta)[1] == expected


def test_genome_lookup_is_correct_for_sorted_and_unsorted_loci(sample, rng):
    bases = sample[0].read_text().split()[1]
    with open_genome_sites(sample[0]) as genome:
        for loci in (np.arange(5010), rng.integers(0, 5000, 3000), np.arange(0, 5000, 401)):
            expected = [
                0 if bases[position : position + 2] == "CG" else 1 if bases[position - 1 : position + 1] == "CG" else 2
                for position in loci
            ]
            assert genome.classify_loci(["1"], loci).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"chr1\t5\t5\t50\t1\t1\n" * 40 + b"chr1\t9\t9\t50\tx\t1\n", "line 41: column 5"),
        (b"chr1\t5\t5\t50\t1\t1\n" * 40 + b"chr1\t9\t9\t50\t1", "truncated"),
        (gzip.compress(b"chr1\t5\t5\t50\t1\t1\n" * 40)[:-9], "truncated"),
        (b"chr1\t5\t+\tCGA\t7\t3\t1\n", "counts or levels"),
        (b"read1\tchr1\t500\t50.0\t4\n", "a level for each read"),
        (b"##format=methcensus-counts\n##version=2\n", "newer methcensus"),
        (b"##format=methcensus-fragments\nc\t5\t9\t1\tMU\t0\n", "do not match its positions"),
        (b"chr1\t5\t6\t0..67\t3\n", "line 1: column 4"),
        (b"chr1\t5\t7\t0.5\n" * 40 + "chr1\t9\t11\t0²25\n".encode(), "line 41: column 4"),
        ("##format=methcensus-counts\n##version=²\n".encode(), "newer methcensus"),
        (b"##format=methcensus-counts\n##version=-1\n", "newer methcensus"),
        (b"hello\n", "not in a known format"),
    ],
)
def test_malformed_file_raises_input_error(content, message, tmp_path):
    (tmp_path / "calls").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_sites(tmp_path / "calls", strand_policy="keep")


REAL_FILE_FORMATS = {
    "counts/biscuit.bed.gz": "biscuit",
    "counts/biscuit.epibed.gz": "epibed",
    "counts/bismark.CX_report.txt": "bismark-report",
    "counts/bismark.cov": "bismark",
    "counts/bsbolt.CGmap.gz": "cgmap",
    "counts/dnmtools.sym.gz": "dnmtools",
    "counts/methylkit.txt": "methylkit",
    "counts/modbam2bed.bed.gz": "modbam2bed",
    "counts/modkit_combined.bed.gz": "modkit",
    "counts/modkit_mixed_delim.bed.gz": "modkit",
    "expected/astair/human_pe.mods.gz": "astair",
    "expected/bsmap/bsmapz_pe.methratio.txt.gz": "methratio",
    "expected/dragen/dragen-pe.CX_report.txt.gz": "bismark-report",
    "expected/modkit/pileup_with_header.bed": "modkit",
    "expected/bismark/bismark_pe.bedGraph.gz": "levels",
    "expected/methyldackel/bwameth_pe.fraction_CpG.meth.bedGraph.gz": "levels",
    "mixtures/sorted31.epiread.gz": "epiread",
}


@pytest.mark.parametrize("name", REAL_FILE_FORMATS)
def test_format_of_real_file_is_detected(name):
    format_name, sites = read_sites(get_real_data(f"reads/{name}"), strand_policy="keep")
    assert format_name == REAL_FILE_FORMATS[name]
    assert sites and all(0 <= methylated <= total for methylated, total in sites.values())


@pytest.mark.parametrize(
    "names",
    [
        ["bismark/bismark_pe.cov.gz", "bismark/bismark_pe.CpG_report.txt.gz", "bismark/bismark_pe.merged_CpG.cov.gz"],
        ["bismark/bismark_se.cov.gz", "bismark/bismark_se.CpG_context.txt.gz"],
        [f"methyldackel/bwameth_pe{n}.gz" for n in ("_CpG.bedGraph", ".merged_CpG.bedGraph", ".kit_CpG.methylKit")],
        [f"biscuit/biscuit_pe.{n}.gz" for n in ("bed", "counts.bed", "mergecg.bed")],
        ["wgbstools/bwameth_pe.pat.gz", "wgbstools/bwameth_pe.beta"],
    ],
)
def test_third_party_formats_from_one_bam_have_equal_counts(names):
    first, *others = (
        read_sites(get_real_data(f"reads/expected/{name}"), get_real_data("reads/bisulfite/ref.fa"))[1]
        for name in names
    )
    for other in others:
        assert other == first


@given(st.lists(st.tuples(st.integers(0, 10**14), st.floats(0, 1000), st.integers(0, 25)), min_size=1, max_size=6))
def test_parsed_numbers_match_python_at_any_length(tmp_path_factory, rows):
    cells = [(str(integer), "x" * (digits + 1), f"{decimal:.{digits}f}") for integer, decimal, digits in rows]
    path = write_lines(tmp_path_factory.getbasetemp() / "numbers", "", map(" ".join, cells))
    column_specs = {"integer": (0, column_parser.INTEGER), "decimal": (2, column_parser.DECIMAL)}
    (chunk,) = column_parser.ColumnReader(path, column_specs)
    assert chunk["integer"].tolist() == [row[0] for row in rows]
    assert chunk["decimal"].tolist() == pytest.approx([float(row[2]) * 1e6 for row in cells], abs=0.501)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("file_format", ["fragments", "pat", "pat with genome", "epiread"])
def test_row_filter_matches_filtering_after_reading(file_format, threads, sample, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(bgzf, "BLOCK_DATA_BYTES", 200)
    monkeypatch.setattr(bgzf, "BATCH_BYTES", 1)
    lines = []
    for first_number in rng.integers(1, 100, 300).tolist():
        size, copies = rng.integers(1, 9, 2).tolist()
        calls, sites = "".join(rng.choice(["C", "T"], size)), range(9 * first_number, 9 * (first_number + size), 9)
        coordinates, offsets = f"chr1 {sites[0]} {sites[-1] + 2}", ",".join(str(site - sites[0]) for site in sites)
        layouts = {
            "fragments": f"{coordinates} {copies} {calls.replace('C', 'M').replace('T', 'U')} {offsets}",
            "epiread": f"{coordinates} read 1 + {','.join(map(str, sites))} {calls}",
        }
        lines.append(layouts.get(file_format, f"chr1 {first_number} {calls} {copies}"))
    path = write_lines(tmp_path / "calls", "##format=methcensus-fragments\n" * (file_format == "fragments"), lines)
    path.write_bytes(b"".join([*bgzf.compress_blocks(path.read_bytes()), bgzf.EOF_BLOCK]))
    with open_genome_sites(sample[0] if file_format == "pat with genome" else None) as genome:
        unfiltered_file, filtered_file = CallsFile(path, genome=genome), CallsFile(path, genome=genome, threads=threads)
        all_fragments = Fragments.concatenate(list(unfiltered_file.iter_fragments()))
        median_locus = np.sort(all_fragments.first_loci)[150]

        def filter_rows(_, first_loci, last_loci):
            return (first_loci <= median_locus) & (last_loci >= median_locus)

        actual = Fragments.concatenate(list(filtered_file.iter_fragments(filter_rows)))
    expected = all_fragments.take_rows(
        np.flatnonzero(filter_rows(None, all_fragments.first_loci, all_fragments.last_loci))
    )
    assert 0 < len(actual) < 100 and filtered_file.get_qc() == unfiltered_file.get_qc()
    for name in ("bounds", "calls", "copies"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name))


def test_invalid_count_in_filtered_out_fragment_raises_input_error(tmp_path):
    path = write_lines(tmp_path / "calls", "", ["chr1 5 CT 1", f"chr1 900 CT {1 << 40}"])
    with pytest.raises(InputError, match="not possible"):
        list(CallsFile(path).iter_fragments(lambda _, first_loci, last_loci: first_loci < 100))


@pytest.mark.parametrize("contig", ["chr1", "1"])
@pytest.mark.parametrize("name", ["encode", "modbam2bed"])
def test_a_site_in_two_intersected_intervals_counts_once(name, contig, sample, tmp_path):
    fasta, cytosines, expected = sample
    lines = [BY_CYTOSINE[name][1](*cytosine) for cytosine in cytosines]
    text = "".join(f"{line} chr1 0 {end} gene\n" for line in lines for end in (5000, 6000))
    (tmp_path / "s.bed").write_text(text.replace("chr1", contig).replace(" ", "\t"))
    assert read_sites(tmp_path / "s.bed", fasta)[1] == expected
