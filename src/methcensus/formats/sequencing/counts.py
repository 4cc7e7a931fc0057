"""Per-site counts: encoders for the methcensus format and for exports."""

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions
from methcensus.core.counts import Counts
from methcensus.core.dtypes import Ints
from methcensus.core.library_quality import LibraryQuality
from methcensus.formats.io.tabix import EncodedRows, encode_rows
from methcensus.formats.metadata import format_metadata
from methcensus.formats.sequencing.quality_lines import format_quality
from methcensus.formats.tables.column_writer import Column

COLUMNS = ("chrom", "start", "end", "methylated", "total")
EXPORT_HEADERS = {"bismark": "", "bedgraph": 'track type="bedGraph" description="CpG methylation"\n', "bedmethyl": ""}


def format_counts_header(assembly: str | None, quality: LibraryQuality | None = None) -> str:
    metadata = {"assembly": assembly, **format_quality(quality)}
    return format_metadata("counts", metadata) + "#" + "\t".join(COLUMNS) + "\n"


def encode_counts(counts: Counts) -> EncodedRows:
    starts = get_positions(counts.loci)
    chrom = Column.from_names(get_contig_indices(counts.loci), counts.contigs)
    return encode_rows([chrom, starts, starts + 2, counts.methylated, counts.total], counts.loci, counts.loci + 2)


def encode_export(format_name: str, counts: Counts) -> EncodedRows:
    """`counts` has loci of twice the site's, plus 1 for the bottom strand, whose row is at the G."""
    strand = counts.loci & 1
    loci = (counts.loci >> 1) + strand
    chrom, start = Column.from_names(get_contig_indices(loci), counts.contigs), get_positions(loci)
    methylated, total = counts.methylated, counts.total
    percent = Column(np.rint(10_000 * methylated / total).astype(np.int64), decimals=2)
    columns: list[Column | Ints]
    if format_name == "bismark":
        columns = [chrom, start + 1, start + 1, percent, methylated, total - methylated]
    elif format_name == "bedgraph":
        columns = [chrom, start, start + 1, 100 * methylated // total, methylated, total - methylated]
    else:
        columns = [
            chrom,
            start,
            start + 1,
            Column.from_constant("m"),
            total,
            Column.from_names(strand, "+-"),
            start,
            start + 1,
        ]
        columns += [Column.from_constant("255,0,0"), total, percent, methylated, total - methylated, *[Column(0)] * 5]
    return encode_rows(columns, loci, loci + 1)
