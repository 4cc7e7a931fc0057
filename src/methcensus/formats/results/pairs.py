"""Pairs as BEDPE with the enhancer first, tables of their pattern counts, and sample sheets that list those tables."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, get_contig_indices, get_positions
from methcensus.core.dtypes import F64, I64, I64x2
from methcensus.core.regions import Regions
from methcensus.formats.genome.links import COLUMN_ALIASES, find_trans_rows, parse_site_counts
from methcensus.formats.genome.regions import make_coordinate_columns, make_regions
from methcensus.formats.metadata import format_metadata
from methcensus.formats.names import SHEET_COLUMNS
from methcensus.formats.tables.delimited import escape_formula
from methcensus.formats.tables.reader import read_table
from methcensus.formats.tables.stored import TableInput
from methcensus.pairs.tables import PATTERNS, UNKNOWN, Pairs, Patterns, format_intervals

type NamedTable = tuple[str, TableInput]
BEDPE_COLUMNS = ("chrom1", "start1", "end1", "chrom2", "start2", "end2")
ELEMENT_COLUMNS = ("enhancer_start", "enhancer_end", "promoter_start", "promoter_end")
SITE_COLUMNS = ("enhancer_sites", "promoter_sites")
PAIR_ALIASES = {f"{name}1": COLUMN_ALIASES[name] for name in ("chrom", "start", "end")} | {
    name: COLUMN_ALIASES.get(name, ()) for name in (*BEDPE_COLUMNS[3:], "name", "gene", "enhancer", *SITE_COLUMNS)
}
PATTERN_ALIASES = {"gene": ("gene_sym",), "enhancer": ("enh_id",), "chrom": ("chr",)}
PUBLISHED_ORDER = (0, 3, 2, 1)  # of the PATTERNS columns
MAX_MOLECULES = 10**9


def _tabulate_sites(pairs: Pairs) -> dict[str, F64]:
    return dict(zip(SITE_COLUMNS, np.where(pairs.sites == UNKNOWN, np.nan, pairs.sites).T, strict=True))


def tabulate_pairs(pairs: Pairs) -> dict[str, Any]:
    coordinates = (
        *make_coordinate_columns(pairs.enhancers).values(),
        *make_coordinate_columns(pairs.promoters).values(),
    )
    columns: dict[str, Any] = dict(zip(BEDPE_COLUMNS, coordinates, strict=True))
    columns |= {"name": pairs.names, "score": pairs.scores} | {f"strand{side}": ["."] * len(pairs) for side in "12"}
    return columns | {"gene": pairs.promoters.names, "enhancer": pairs.enhancers.names} | _tabulate_sites(pairs)


def read_pairs(path: TableInput) -> Pairs:
    table = read_table(path, PAIR_ALIASES, BEDPE_COLUMNS, (*BEDPE_COLUMNS, "name"))
    chroms, advice = table.get_nonempty_cells("chrom1"), "Make pairs from links with 'ep-pairs build'."
    if (is_trans := find_trans_rows(chroms, table.get_cells("chrom2"))).any():
        raise table.make_row_error(
            int(np.argmax(is_trans)), f"chrom1 and chrom2 of a BEDPE pair must be equal. {advice}"
        )
    anchors = []
    for side, label in (("1", "enhancer"), ("2", "gene")):
        starts, ends = (table.parse_integers(name + side, 0, MAX_POSITION) for name in ("start", "end"))
        if (ends <= starts).any():
            raise table.make_row_error(
                int(np.argmax(ends <= starts)), f"end{side} must be greater than start{side}. {advice}"
            )
        regions = make_regions(chroms, starts, ends, [], table.metadata.get("assembly"))
        names = table.get_nonempty_cells(label) if label in table.columns else format_intervals(regions)
        anchors.append(replace(regions, names=names))
    names = [name or "." for name in table.columns.get("name", [""] * len(chroms))]
    sites = np.column_stack([parse_site_counts(table, name) for name in SITE_COLUMNS])
    return Pairs(anchors[0], anchors[1], names, np.full(len(chroms), np.nan), sites)


def tabulate_patterns(pairs: Pairs, counts: I64x2) -> dict[str, Any]:
    spans, enhancers, promoters = pairs.spans, pairs.enhancers, pairs.promoters
    loci = (enhancers.starts, enhancers.ends, promoters.starts, promoters.ends)
    columns: dict[str, Any] = {"chrom": [spans.contigs[contig] for contig in get_contig_indices(spans.starts).tolist()]}
    columns |= {"start": get_positions(spans.starts), "end": get_positions(spans.ends)}
    columns |= {"name": pairs.names, "gene": promoters.names, "enhancer": enhancers.names}
    columns |= dict(zip(ELEMENT_COLUMNS, map(get_positions, loci), strict=True)) | _tabulate_sites(pairs)
    columns |= {"distance": pairs.distances, "molecules": counts.sum(axis=1)}
    return columns | {PATTERNS[pattern]: counts[:, pattern] for pattern in PUBLISHED_ORDER}


def write_patterns(path: Path, spans: Regions, columns: Mapping[str, Any], metadata: Mapping[str, object]) -> None:
    from methcensus.formats.io.tabix import (  # these import numba, which reading does not need
        encode_rows,
        open_table_writer,
    )
    from methcensus.formats.tables.column_writer import Column, StringArray

    def encode_column(values: list[str] | I64 | F64) -> Column:
        if isinstance(values, list):
            texts = [escape_formula(text).replace("\t", " ") for text in values]
            return Column(np.arange(len(texts)), texts=StringArray.from_strings(texts))
        if values.dtype.kind == "i":
            return Column(values.astype(np.int64))
        unique_values, indices = np.unique(values, return_inverse=True)
        texts = [f"{value:.6g}" if value == value else "NA" for value in unique_values.tolist()]
        return Column(indices, texts=StringArray.from_strings(texts))

    header = format_metadata("patterns", metadata) + "#" + "\t".join(columns) + "\n"
    with open_table_writer(path, header, spans.contigs) as writer:
        writer.write_rows(encode_rows(list(map(encode_column, columns.values())), spans.starts, spans.ends))


def read_patterns(path: TableInput) -> Patterns:
    aliases = dict.fromkeys((*PATTERNS, *ELEMENT_COLUMNS, *SITE_COLUMNS), ()) | PATTERN_ALIASES
    table = read_table(path, aliases, ("gene", "enhancer", *PATTERNS), integer_columns=(*PATTERNS, *ELEMENT_COLUMNS))
    chroms = table.get_nonempty_cells("chrom") if "chrom" in table.columns else None
    counts, coordinates = np.column_stack([table.parse_integers(name, 0, MAX_MOLECULES) for name in PATTERNS]), None
    if chroms and table.columns.keys() >= set(ELEMENT_COLUMNS):
        coordinates = np.column_stack([table.parse_integers(name, 0, MAX_POSITION) for name in ELEMENT_COLUMNS])
    sites = np.column_stack([parse_site_counts(table, name) for name in SITE_COLUMNS])
    length_text, *descriptions = map(table.metadata.get, ("molecule_length", "assay", "assembly", "problem"))
    length = min(int(length_text), MAX_POSITION) if length_text and length_text.isdecimal() else None
    enhancers, genes = table.get_nonempty_cells("enhancer"), table.get_nonempty_cells("gene")
    return Patterns(str(path), chroms, enhancers, genes, counts, coordinates, sites, length, *descriptions)


def read_patterns_sheet(path: TableInput) -> tuple[list[NamedTable], list[NamedTable]]:
    """The mixtures' files by sample, and the pure files by cell type. Paths are relative to the sheet's directory."""
    table = read_table(path, SHEET_COLUMNS, ("sample", "file"))
    files = [(path.parent if isinstance(path, Path) else Path()) / name for name in table.get_nonempty_cells("file")]
    labels = ["" if name.lower() == "na" else name for name in table.columns.get("cell_type", [""] * len(files))]
    rows = list(zip(table.get_nonempty_cells("sample"), labels, files, strict=True))
    return [(n, file) for n, label, file in rows if not label], [(label, file) for _, label, file in rows if label]
