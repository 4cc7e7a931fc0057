"""Convert each published file, as its authors laid it out, to the plain table that is cached."""

import csv
import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.catalogue import PublishedTable
from methcensus.formats.tables.delimited import write_tsv
from methcensus.formats.tables.rdata import read_objects, read_r_tables

type Rows = Iterable[Sequence[Any]]  # from the header on

TSS200_GROUP, FIRST_EXON_GROUP = 2, 4  # EpiSCORE's codes for a probe's part of its gene
MIN_GENE_WEIGHT = 0.4  # EpiSCORE's authors fit the genes above it


def convert_published_file(entry: PublishedTable, original: Path, dependency: Path | None, table: Path) -> None:
    """`dependency` is the verified file `entry.dependency`."""
    rows = iter(CONVERTERS[entry.layout or original.suffix](entry, original, dependency))
    write_tsv(table, next(rows), rows, entry.metadata)


def _iter_text_rows(path: Path | None, separator: str = "\t") -> Iterator[list[str]]:
    assert path
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as stream:
        yield from csv.reader(stream, delimiter=separator)


def _iter_r_rows(entry: PublishedTable, original: Path) -> Iterator[tuple[str, ...]]:
    tables = read_r_tables(original)
    (stored,) = [tables[entry.object_name]] if entry.object_name else tables.values()
    return stored.iter_rows()


def _convert_r_table(entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    rows = _iter_r_rows(entry, original)
    yield "probe", *next(rows)[1:]
    yield from ((name, *(1 - float(cell) for cell in cells)) for name, *cells in rows) if entry.inverted else rows


def _convert_r_positions(entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    rows = _iter_r_rows(entry, original)
    next(rows)
    yield "probe", "chrom", "pos"
    yield from (row[:3] for row in rows)


def _convert_experiment(entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    """`entry.object_name` is a SummarizedExperiment in a list. Its one assay has the levels."""
    (experiments,) = read_objects(original).values()
    experiment = experiments.value[experiments.get("names").index(entry.object_name)]
    (assay,) = experiment.attributes["assays"].attributes["data"].get("listData")
    probes, cell_types = (part.value for part in assay.get("dimnames"))
    yield "probe", *cell_types
    yield from zip(probes, *assay.value.reshape(len(cell_types), -1).tolist(), strict=True)


def _convert_r_text(_entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    """R's write.table: separated by spaces, with no header cell above the IDs."""
    rows = _iter_text_rows(original, " ")
    yield "probe", *next(rows)
    yield from rows


def _convert_coordinates(_entry: PublishedTable, original: Path, ordering: Path | None) -> Rows:
    """`original` has no IDs: its rows are those of `ordering`. An ambiguous alignment (mapQ 0) gets no `pos`."""
    rows = zip(_iter_text_rows(ordering), _iter_text_rows(original), strict=True)
    next(rows)
    yield "probe", "chrom", "pos"
    for (probe, *_), (contig, start, _, quality) in rows:
        yield probe, contig, int(start) + 1 if start.isdecimal() and quality != "0" else "NA"


def _convert_one_based_regions(_entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    """The starts are wgbstools', which count the first C from 1."""
    rows = _iter_text_rows(original)
    yield "#chrom", *next(rows)[1:]
    yield from ((contig, int(start) - 1, *cells) for contig, start, *cells in rows)


@cache
def _read_promoter_probes(gene_map: Path | None) -> dict[str, list[str]]:
    """By Entrez ID, the probes within 200 bases of the gene's start site, or else those in its first exon."""
    assert gene_map
    (annotation,) = read_objects(gene_map).values()
    columns = {name: column.value for name, column in zip(annotation.get("names"), annotation.value, strict=True)}
    genes, groups = columns["EID"], columns["GeneGroup"]
    with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
        is_promoter = (genes > 0) & (groups == TSS200_GROUP)
        is_promoter |= (genes > 0) & (groups == FIRST_EXON_GROUP) & ~np.isin(genes, genes[is_promoter])
    probes_by_gene: dict[str, list[str]] = {}
    for row in np.flatnonzero(is_promoter):
        probes_by_gene.setdefault(str(int(genes[row])), []).append(columns["probeID"][row])
    return probes_by_gene


def _convert_gene_reference(entry: PublishedTable, original: Path, gene_map: Path | None) -> Rows:
    """The genes that have promoter probes and a weight above MIN_GENE_WEIGHT."""
    probes_by_gene, rows = _read_promoter_probes(gene_map), _iter_r_rows(entry, original)
    yield "marker", *next(rows)[1:], "probes"
    for gene, *levels, weight in rows:
        if gene in probes_by_gene and float(weight or 0) > MIN_GENE_WEIGHT:
            yield gene, *(level or "NA" for level in levels), weight, " ".join(probes_by_gene[gene])


def _convert_chain(_entry: PublishedTable, original: Path, _: Path | None) -> Rows:
    """A row for each ungapped block, best chain first. `target_start` is the block's lowest position there."""
    chains: list[list[list[str]]] = []
    with gzip.open(original, "rt", encoding="utf-8") as stream:
        for cells in filter(None, map(str.split, stream)):
            if cells[0] == "chain":
                chains.append([cells])
            elif chains:
                chains[-1].append(cells)
    yield "chrom", "start", "length", "target_chrom", "target_start", "is_reversed"
    for header, *blocks in sorted(chains, key=lambda chain: -float(chain[0][1])):
        contig, target_contig, target_length, strand = header[2], header[7], int(header[8]), header[9]
        start, target_start = int(header[5]), int(header[10])
        for block in blocks:
            length, gap, target_gap, *_rest = *map(int, block), 0, 0
            lowest_position = target_start if strand == "+" else target_length - target_start - length
            yield contig, start, length, target_contig, lowest_position, int(strand == "-")
            start, target_start = start + length + gap, target_start + length + target_gap


CONVERTERS: dict[str, Callable[[PublishedTable, Path, Path | None], Rows]] = {
    ".rda": _convert_r_table,
    "r-positions": _convert_r_positions,
    "r-text": _convert_r_text,
    "experiment": _convert_experiment,
    "coordinates": _convert_coordinates,
    "one-based-regions": _convert_one_based_regions,
    "gene-reference": _convert_gene_reference,
    "chain": _convert_chain,
}
