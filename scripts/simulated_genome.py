"""Simulated genomes and methylomes, written in the output formats of aligners and instruments."""

import gzip
import re
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam

READ_LENGTH = 100
CONVERSION_RATE = 0.995
XMAP_HEADER = [
    ["# XMAP File Version:\t0.2"],
    [
        "#h XmapEntryID\tQryContigID\tRefContigID\tQryStartPos\tQryEndPos\tRefStartPos\tRefEndPos",
        "Orientation\tConfidence\tHitEnum\tQryLen\tRefLen\tLabelChannel\tAlignment",
    ],
]
CMAP_HEADER = [["# CMAP File Version:\t0.1"], ["#h CMapId\tContigLength\tNumSites\tSiteID\tLabelChannel\tPosition"]]


@dataclass(frozen=True)
class Contig:
    name: str
    sequence: str
    sites: np.ndarray  # of each CpG's C
    levels: np.ndarray  # sites × cell types

    def draw_molecule(self, rng, fractions, start, end):
        """Return the sites of one molecule of a mixture, and whether each is methylated."""
        start_index, stop_index = np.searchsorted(self.sites, [start, end - 1])
        cell_type = rng.choice(len(fractions), p=fractions)
        return self.sites[start_index:stop_index], rng.random(stop_index - start_index) < self.levels[
            start_index:stop_index, cell_type
        ]


def draw_sequence(rng, length, sites, motif="ACGT", period=None):
    """CpGs occur only at `sites`. The other bases repeat with `period`, so that files compress well."""
    unit = "".join(rng.choice(list("ACGT"), period or length))
    bases = list((unit * -(-length // len(unit)))[:length].replace("CG", "CA"))
    for site in sites:
        bases[site - 1 : site + 3] = motif
    return "".join(bases)


def write_text(path, lines):
    data = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def write_rows(path, rows, separator="\t"):
    write_text(path, (separator.join(map(str, row)) for row in rows))


def write_fasta(path, contigs):
    write_text(path, (line for c in contigs for line in (f">{c.name}", *re.findall(".{1,100}", c.sequence))))
    pysam.faidx(str(path))


def write_coverage(path, rng, contig, fractions, depth):
    """Bismark's coverage file: a row for each strand's C, with half of the site's reads."""
    total = rng.poisson(depth, len(contig.sites)) + 1
    methylated = rng.binomial(total, contig.levels @ fractions)
    top = np.column_stack([contig.sites + 1, methylated // 2, (total - methylated + 1) // 2])
    bottom = np.column_stack([contig.sites + 2, methylated - top[:, 1], total - methylated - top[:, 2]])
    rows = np.hstack([top, bottom]).reshape(-1, 3)
    write_rows(
        path, ((contig.name, position, position, f"{100 * m / (m + u):.4g}", m, u) for position, m, u in rows if m + u)
    )


def draw_bisulfite_reads(rng, contig, fractions, starts):
    """Yield top-strand reads with Bismark's tags, as (start, sequence, tags)."""
    for start in sorted(starts):
        sites, methylated = contig.draw_molecule(rng, fractions, start, start + READ_LENGTH + 1)
        original = contig.sequence[start : start + READ_LENGTH]
        calls = ["h" if base == "C" else "." for base in original]
        for offset in np.flatnonzero(rng.random(READ_LENGTH) > CONVERSION_RATE):
            calls[offset] = calls[offset].upper()
        for site, state in zip(sites, methylated, strict=True):
            calls[site - start] = "Z" if state else "z"
        bases = "".join("T" if call in "hz" else base for base, call in zip(original, calls, strict=True))
        yield start, bases, [("XM", "".join(calls)), ("XR", "CT"), ("XG", "CT")]


def draw_long_molecules(rng, contig, fractions, count, length):
    """Yield (start, end, sites, methylated) in sorted order, with uniform depth up to the contig's ends."""
    for start in np.sort(rng.integers(-length // 2, len(contig.sequence) - length // 2, count)).tolist():
        span = max(start, 0), min(start + length, len(contig.sequence))
        yield *span, *contig.draw_molecule(rng, fractions, *span)


def make_nanopore_reads(contig, molecules):
    for start, end, sites, methylated in molecules:
        bases = contig.sequence[start:end]
        cytosines = start + np.flatnonzero(np.frombuffer(bases.encode(), np.uint8) == ord("C"))
        skips = np.diff(np.searchsorted(cytosines, sites), prepend=-1) - 1
        probabilities = array("B", np.where(methylated, 250, 5).tolist())
        yield start, bases, [("MM", "C+m?" + "".join(f",{skip}" for skip in skips) + ";"), ("ML", probabilities)]


def write_alignments(path, genome, contig, reads, fasta=None):
    """Write a sorted and indexed BAM, or a CRAM if `fasta` is given."""
    header = {
        "HD": {"VN": "1.6", "SO": "coordinate"},
        "SQ": [{"SN": c.name, "LN": len(c.sequence)} for c in genome],
    }
    # A CRAM records its FASTA's full path. This path is the same in every checkout.
    mode, reference = ("wc", f"/proc/self/cwd/{fasta}") if fasta else ("wb", None)
    with pysam.AlignmentFile(str(path), mode, header=header, reference_filename=reference) as file:
        for number, (start, bases, tags) in enumerate(reads):
            read = pysam.AlignedSegment(file.header)
            read.query_name, read.reference_name, read.reference_start = f"r{number}", contig.name, int(start)
            read.mapping_quality, read.cigarstring, read.query_sequence = 60, f"{len(bases)}M", bases
            read.query_qualities = array("B", [37] * len(bases))
            read.set_tags(tags)
            file.write(read)
    pysam.index(str(path))


def label_molecules(rng, molecules, efficiency):
    """Label each unmethylated site with probability `efficiency`, as optical mapping does."""
    for start, end, sites, methylated in molecules:
        yield start, end, sites[~methylated & (rng.random(len(sites)) < efficiency)]


def write_molecule_table(path, contig, molecules):
    rows = enumerate(molecules, 1)
    write_rows(
        path, ((n, contig.name, start, end, ",".join(map(str, positions))) for n, (start, end, positions) in rows)
    )


def write_bionano(prefix, contig, molecules, spacing=5000):
    """Write the XMAP, both CMAPs and the key. Channel 1 is a motif every `spacing` bases; channel 2 is methylation."""
    length = len(contig.sequence)
    anchors = np.arange(100, length, spacing)
    alignments, labels = [], []
    for molecule_id, (start, end, labelled_sites) in enumerate(molecules, 1):
        start_index, stop_index = np.searchsorted(anchors, [start + 1, end])
        offsets = anchors[start_index:stop_index] - start
        pairs = "".join(f"({start_index + index},{index})" for index in range(1, len(offsets) + 1))
        ends = (offsets[0], offsets[-1], anchors[start_index], anchors[stop_index - 1])
        alignments.append(
            (molecule_id, molecule_id, 1, *ends, "+", 30, f"{len(offsets)}M", end - start, length, 1, pairs)
        )
        labels += _make_cmap_rows(
            molecule_id,
            end - start,
            [(position, 1) for position in offsets] + [(position - start + 1, 2) for position in labelled_sites],
        )
    write_rows(Path(f"{prefix}.xmap.gz"), XMAP_HEADER + alignments)
    write_rows(Path(f"{prefix}_q.cmap.gz"), CMAP_HEADER + labels)
    write_rows(
        Path(f"{prefix}_r.cmap.gz"), CMAP_HEADER + _make_cmap_rows(1, length, [(position, 1) for position in anchors])
    )
    write_rows(Path(f"{prefix}_key.txt"), [("CompntId", "CompntName", "CompntLength"), (1, contig.name, length)])


def _make_cmap_rows(map_id, length, labels):
    terminated = enumerate([*sorted(labels), (length, 0)], 1)
    return [(map_id, length, len(labels), site, channel, position) for site, (position, channel) in terminated]
