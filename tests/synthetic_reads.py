"""Small generated genomes and alignments, and a naive reference implementation of the caller."""

from collections import Counter, defaultdict

import numpy as np
import pysam

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def make_random_genome(rng, lengths):
    return {name: "".join(rng.choice(list("ACGT"), length)) for name, length in lengths.items()}


def write_fasta(path, genome):
    path.write_text("".join(f">{name}\n{sequence}\n" for name, sequence in genome.items()))
    return path


def write_sam(path, genome, lines):
    header = "".join(f"@SQ\tSN:{name}\tLN:{len(sequence)}\n" for name, sequence in genome.items())
    path.write_text(header + "".join(line + "\n" for line in lines))
    return path


def write_bam(path, genome, lines, sort=False):
    sam = write_sam(path.with_suffix(".sam"), genome, lines)
    if sort:
        pysam.sort("-o", str(path), str(sam))
        pysam.index(str(path))
    else:
        pysam.view("-b", "-o", str(path), str(sam), catch_stdout=False)
    return path


def make_sam_line(name, flag, contig, start, cigar, sequence, *tags, mapq=60, mate=None, qualities="*"):
    mate_fields = ("*", 0) if mate is None else ("=", mate + 1)
    fields = [name, flag, contig, start + 1, mapq, cigar, *mate_fields, 0, sequence, qualities, *tags]
    return "\t".join(map(str, fields))


def _simulate_read(rng, molecule, start, length):
    """Returns the CIGAR and bases of a read with errors, and possibly a clip, an indel or a skip."""
    split, size, operation = (
        int(rng.integers(5, length - 10)),
        int(rng.integers(1, 4)),
        rng.choice(list("MMMIDNS")),
    )
    left, right, extra = molecule[start : start + split], molecule[start + split : start + length], "ATA"[:size]
    sequence, cigar = {
        "M": (left + right, f"{length}M"),
        "S": (extra + left + right, f"{size}S{length}M"),
        "I": (left + extra + right, f"{split}M{size}I{length - split}M"),
    }.get(operation, (left + right[size:], f"{split}M{size}{operation}{length - split - size}M"))
    return cigar, "".join(rng.choice(list("ACGT")) if rng.random() < 0.02 else base for base in sequence)


def simulate_converted_pairs(
    rng, genome, pair_count, chemistry="bisulfite", tags=lambda is_top: (), original=(1,), level=0.7
):
    """`original` lists the mates that may be the molecule's strand of origin."""
    lines = []
    for index in range(pair_count):
        contig = rng.choice(list(genome))
        sequence, is_top, size = genome[contig], rng.random() < 0.5, int(rng.integers(50, 130))
        start = int(rng.integers(0, len(sequence) - size + 1))
        molecule = list(sequence[start : start + size])
        for position, base in enumerate(molecule, start):
            if base == ("C" if is_top else "G"):
                dinucleotide = sequence[position : position + 2] if is_top else sequence[position - 1 : position + 1]
                methylated = dinucleotide == "CG" and rng.random() < level
                if {"bisulfite": not methylated, "taps": methylated, "none": False}[chemistry]:
                    molecule[position - start] = "T" if is_top else "A"
        flags = (99, 147) if is_top == (rng.choice(original) == 1) else (163, 83)
        for flag, offset in zip(flags, (0, size - 50), strict=True):
            cigar, bases = _simulate_read(rng, "".join(molecule), offset, 50)
            qualities = "".join(chr(33 + quality) for quality in rng.choice([2, 4, 12, 30, 30, 37], len(bases)))
            keywords = {"mate": start + size - 50 - offset, "qualities": qualities}
            lines.append(
                make_sam_line(
                    f"{index}:{int(is_top)}", flag, contig, start + offset, cigar, bases, *tags(is_top), **keywords
                )
            )
    return lines


def call_fragments_naively(bam, genome, taps=False, trim=(0, 0, 0, 0)):
    """Each molecule's calls, for reads from `simulate_converted_pairs`, whose names give the strand."""
    observations = defaultdict(lambda: defaultdict(list))
    with pysam.AlignmentFile(str(bam)) as reads:
        for read in reads:
            is_bottom, (trim_5, trim_3) = read.query_name.endswith(":0"), trim[2:] if read.is_read2 else trim[:2]
            for index, position in read.get_aligned_pairs(matches_only=True):
                site, cycle = position - is_bottom, read.query_length - 1 - index if read.is_reverse else index
                if site >= 0 and genome[read.reference_name][site : site + 2] == "CG":  # noqa: SIM102
                    if trim_5 <= cycle < read.query_length - trim_3:
                        base = read.query_sequence[index].translate(COMPLEMENT if is_bottom else {})
                        observations[read.query_name, read.reference_name][site].append(
                            (read.query_qualities[index], base)
                        )
    fragments = Counter()
    for (_, contig), sites in observations.items():
        calls = []
        for site, bases in sorted(sites.items()):
            (quality, base), *mate = sorted(bases, reverse=True)
            if mate:
                quality = int(quality * 1.2) if mate[0][1] == base else quality - mate[0][0]
            if quality >= 5 and base in "CT":
                calls.append((site, (base == "C") != taps))
        fragments[contig, tuple(calls)] += bool(calls)
    return +fragments


def sum_fragment_counts(fragments):
    counts = defaultdict(lambda: np.zeros(2, int))
    for (contig, calls), copies in fragments.items():
        for site, methylated in calls:
            counts[contig, site] += copies * methylated, copies
    return {site: tuple(pair.tolist()) for site, pair in counts.items()}


def convert_counts_frame(frame):
    return {(row.chrom, row.start): (row.methylated, row.total) for row in frame.itertuples()}


def convert_fragments_frame(frame):
    def parse_calls(row):
        return tuple(
            (row.start + int(offset), call == "M")
            for offset, call in zip(row.offsets.split(","), row.calls, strict=True)
        )

    return Counter({(row.chrom, parse_calls(row)): row.copies for row in frame.itertuples()})
