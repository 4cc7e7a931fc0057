"""Stale and mistyped MM/ML tags, `=` in SEQ, and the conventions of rastair, Dorado, Jasmine and TAPS libraries."""

import gzip

import pysam
import pytest

from methcensus import InputError, call_reads
from synthetic_reads import (
    COMPLEMENT,
    convert_counts_frame,
    make_sam_line,
    simulate_converted_pairs,
    write_bam,
    write_fasta,
    write_sam,
)

SHORT_SEQUENCE = "AACGTTAACGTTAACGTTAA"


@pytest.fixture
def call_short_reads(tmp_path):
    def call(*tags_by_read, **options):
        lines = [make_sam_line("r", 0, "c", 0, "20M", SHORT_SEQUENCE, *tags) for tags in tags_by_read]
        return call_reads(write_bam(tmp_path / "r.bam", {"c": SHORT_SEQUENCE}, lines), **options)

    return call


def reverse_complement(sequence):
    return sequence.translate(COMPLEMENT)[::-1]


def make_mod_tags(sequence, indices, skip_flag=""):
    """Tags that list the cytosines at `indices` as methylated."""
    ranks = [sequence.count("C", 0, index) for index in indices]
    skips = "".join(f",{rank - previous - 1}" for previous, rank in zip([-1, *ranks], ranks, strict=False))
    return f"MM:Z:C+m{skip_flag}{skips};", "ML:B:C" + ",250" * len(ranks)


def find_cpgs(sequence):
    return [index for index in range(len(sequence)) if sequence.startswith("CG", index)]


def make_trimmed_read(genome, start, flag, trimmed_length, max_entries=None):
    """Its tags were written before `trimmed_length` bases were removed from its 5' end."""
    aligned = genome["chr1"][start : start + 600]
    sequenced = reverse_complement(aligned) if flag else aligned
    tags = make_mod_tags(sequenced, find_cpgs(sequenced[:500])[:max_entries])
    sequence = aligned[: 600 - trimmed_length] if flag else aligned[trimmed_length:]
    return make_sam_line("r", flag, "chr1", start + trimmed_length * (not flag), f"{len(sequence)}M", sequence, *tags)


@pytest.mark.parametrize("flag", [0, 16])
def test_tags_of_trimmed_reads_are_void(flag, genome, tmp_path):
    intact = [make_trimmed_read(genome, start, flag, 0) for start in range(0, 2000, 200)]
    trimmed = [make_trimmed_read(genome, start, flag, 40) for start in range(0, 2000, 200)]
    trimmed.append(make_trimmed_read(genome, 0, flag, 40, max_entries=4))
    expected = call_reads(write_bam(tmp_path / "intact.bam", genome, intact))
    actual = call_reads(write_bam(tmp_path / "r.bam", genome, intact + trimmed))
    assert actual.counts.equals(expected.counts) and not expected.qc["warnings"]
    assert actual.qc["reads"]["dropped"]["void_call_tags"] == len(trimmed)
    assert "trimming" in actual.qc["warnings"][0]


def test_explicit_tags_of_reverse_complemented_read_are_void(tmp_path):
    sequence = "ACGTCATGA" * 10
    tags = make_mod_tags(sequence, find_cpgs(sequence), "?")
    line = make_sam_line("r", 0, "c", 0, "90M", reverse_complement(sequence), *tags)
    with pytest.raises(InputError, match="does not fit the CpGs"):
        call_reads(write_bam(tmp_path / "r.bam", {"c": sequence}, [line]))


@pytest.mark.parametrize("proportion", [0.02, 0.25, 1])
def test_lists_of_cytosines_in_any_context_are_valid(proportion, rng, genome, tmp_path):
    lines = []
    for start in range(0, 2400, 10):
        sequence = genome["chr1"][start : start + 600]
        indices = [index for index, base in enumerate(sequence) if base == "C" and rng.random() < proportion]
        lines.append(make_sam_line("r", 0, "chr1", start, "600M", sequence, *make_mod_tags(sequence, indices, ".")))
    assert call_reads(write_bam(tmp_path / "r.bam", genome, lines)).qc["reads"]["used"] == len(lines)


def test_trimmed_list_of_every_cytosine_is_void(genome, tmp_path):
    sequence = genome["chr1"][:900]
    indices = [index for index, base in enumerate(sequence[:800]) if base == "C"]
    mm_tag, _ = make_mod_tags(sequence, indices, ".")
    ml_tag = "ML:B:C" + "".join(",250" if sequence[index + 1] == "G" or index % 29 == 0 else ",9" for index in indices)
    lines = [make_sam_line("r", 0, "chr1", cut, f"{900 - cut}M", sequence[cut:], mm_tag, ml_tag) for cut in (0, 30)]
    actual = call_reads(write_bam(tmp_path / "r.bam", genome, lines))
    assert actual.qc["reads"]["dropped"]["void_call_tags"] == 1
    assert actual.counts.equals(call_reads(write_bam(tmp_path / "intact.bam", genome, lines[:1])).counts)


@pytest.mark.parametrize("tags", ["ML:Z:4", "ML:B:S,4", "ML:B:f,0.1", "ML:i:4", "Ml:H:04", "ML:B:C,4 MN:Z:20"])
def test_mistyped_tags_are_void(tags, call_short_reads):
    with pytest.raises(InputError, match=r"1 void call tags.*wrong type"):
        call_short_reads(["MM:Z:C+m?,0;", *tags.split()])


def test_file_whose_ml_tags_were_removed_is_refused(call_short_reads):
    with pytest.raises(InputError, match="no ML tags"):
        call_short_reads(*[["MM:Z:C+m?,0,0,0;"]] * 20)


@pytest.mark.parametrize(
    ("tags", "mods", "expected"),
    [
        ("MM:Z:C+m?,0,0,0;A+a.;T-a.;C+h?;G-h?,1; ML:B:C,240,240,240,200", "5mc+5hmc", [(1, 1)] * 3),
        ("MM:Z:C+m?,0;C+h?,0,0;G-h?,0,0; ML:B:C,240,2,2,2,2", "5mc+5hmc", [(1, 1)]),
        ("MM:Z:C+h.;C+m?,0; ML:B:C,250", "5mc+5hmc", [(1, 1)]),
        ("MM:Z:C+h.;C+m?,0; ML:B:C,250", "5hmc", [(0, 1)] * 3),
        ("MM:Z:C+h?,0;C+m.; ML:B:C,250", "5mc+5hmc", [(1, 1), (0, 1), (0, 1)]),
        ("MM:Z:C+m?,0,0;C+m?,0,0; ML:B:C,128,3,128,3", "5mc+5hmc", [(0, 1)]),
    ],
)
def test_each_list_describes_only_its_own_modification(tags, mods, expected, call_short_reads):
    assert list(convert_counts_frame(call_short_reads(tags.split(), mods=mods).counts).values()) == expected


@pytest.mark.parametrize(
    ("mm_list", "mods", "name"), [("C+h?", "5mc+5hmc", "5mC"), ("A+a.", "5mc", "5mC"), ("C+m.", "5hmc", "5hmC")]
)
def test_error_names_the_missing_modification(mm_list, mods, name, call_short_reads):
    with pytest.raises(InputError, match=f"have no {name} list"):
        call_short_reads([f"MM:Z:{mm_list},0;", "ML:B:C,2"], mods=mods)


def test_duplex_parents_are_dropped(call_short_reads):
    parent, simplex = (["MM:Z:C+m?,0;", "ML:B:C,250", f"dx:i:{status}"] for status in (-1, 0))
    result = call_short_reads(parent, parent, simplex, ["MM:Z:C+m?,0;G-m?,0;", "ML:B:C,2,2", "dx:i:1"])
    assert convert_counts_frame(result.counts) == {("c", 2): (1, 3)}
    assert result.qc["reads"]["dropped"]["duplex_parent"] == 2 and not result.qc["warnings"]
    assert "no duplex read" in call_short_reads(parent, simplex).qc["warnings"][0]


@pytest.mark.parametrize(("program", "total"), [("rastair", 3), ("other", 1)])
def test_untagged_reads_are_unmethylated_only_from_rastair(program, total, tmp_path):
    lines = [f"@PG\tID:{program}.rewrite_bam\tPN:{program}"]
    for name, flags in enumerate([(99, 147), (163, 83), (99, 147)]):
        for flag, mm_tag in zip(flags, ("MM:Z:C+m,0;", "MM:Z:G-m,2;"), strict=True):
            tags = () if name else (mm_tag, "ML:B:C,255")
            lines.append(make_sam_line(name, flag, "c", 0, "20M", SHORT_SEQUENCE, *tags, mate=0))
    result = call_reads(write_sam(tmp_path / "r.sam", {"c": SHORT_SEQUENCE}, lines))
    assert list(convert_counts_frame(result.counts).values()) == [(1, total), (0, total), (0, total)]
    assert bool(result.qc["warnings"]) == (program == "other")


@pytest.mark.parametrize("options", [{}, {"chemistry": "taps"}, {"original_strand": "either"}])
def test_non_directional_taps_counts_each_molecule_once(options, rng, genome, fasta, tmp_path):
    lines, expected = [], {}
    for name in range(600):
        start, is_bottom, level = int(rng.integers(0, 2900)), int(rng.integers(2)), rng.choice([0, 0.3, 0.9])
        molecule = list(genome["chr1"][start : start + 80])
        for offset in find_cpgs("".join(molecule)):
            is_methylated = rng.random() < level
            if is_methylated:
                molecule[offset + is_bottom] = "TA"[is_bottom]
            methylated, total = expected.get(("chr1", start + offset), (0, 0))
            expected["chr1", start + offset] = methylated + is_methylated, total + 1
        for flag, offset in zip([(99, 147), (163, 83)][rng.integers(2)], (0, 30), strict=True):
            bases = "".join(molecule[offset : offset + 50])
            lines.append(make_sam_line(name, flag, "chr1", start + offset, "50M", bases, mate=start + 30 - offset))
    result = call_reads(write_bam(tmp_path / "r.bam", genome, lines, sort=True), fasta, **options)
    assert (result.qc["chemistry"], result.qc["original_strand"]) == ("taps", "either")
    assert convert_counts_frame(result.counts) == expected


@pytest.mark.parametrize("chemistry", ["bisulfite", "taps", "modifications"])
def test_equals_in_sequence_gives_the_same_calls(chemistry, rng, genome, fasta, tmp_path):
    if chemistry == "modifications":
        lines = [make_trimmed_read(genome, start, flag, 0) for start in (0, 2300) for flag in (0, 16)]
    else:
        lines = simulate_converted_pairs(rng, genome, 300, chemistry)
    bam, equals_bam = write_bam(tmp_path / "r.bam", genome, lines, sort=True), tmp_path / "equals.bam"
    equals_bam.write_bytes(pysam.calmd("-e", "-b", str(bam), str(fasta)))
    assert call_reads(equals_bam, fasta).counts.equals(call_reads(bam, fasta).counts)
    with pytest.raises(InputError, match=r"`=` in SEQ.*--fasta"):
        call_reads(equals_bam)
    with pytest.raises(InputError, match="another assembly"):
        call_reads(equals_bam, write_fasta(tmp_path / "other.fa", genome | {"chr1": "A" + genome["chr1"]}))


def test_pat_has_the_contig_names_of_the_fasta(rng, genome, tmp_path):
    bam = write_bam(tmp_path / "r.bam", genome, simulate_converted_pairs(rng, genome, 100))
    fasta = write_fasta(tmp_path / "g.fa", {name[3:]: bases for name, bases in genome.items()})
    call_reads(bam, fasta, export=["pat"], prefix=tmp_path / "out")
    with gzip.open(tmp_path / "out.pat.gz", "rt") as pat:
        assert {line.split()[0] for line in pat} == {"1", "2"}
    with pysam.TabixFile(str(tmp_path / "out.pat.gz"), index=str(tmp_path / "out.pat.gz.csi")) as pat:
        assert pat.contigs == ["1", "2"]
