"""Transcription start sites (TSSs) from GTF or GFF3, UCSC's refGene, BED, or a table with a TSS column."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, UCSC_NAMES
from methcensus.core.errors import InputError
from methcensus.core.regions import Genes, strip_accession_version
from methcensus.formats.genome import regions
from methcensus.formats.io.text import open_lines
from methcensus.formats.tables.reader import Table, read_table
from methcensus.formats.tables.stored import TableInput

COLUMN_ALIASES = {
    "chrom": (*regions.COLUMN_ALIASES["chrom"], "chromosome/scaffold name", "chromosome_name"),
    "tss": ("transcription_start_site", "transcription start site (tss)", "position", "pos"),
    "start": ("txstart", "chromstart"),
    "end": ("txend", "chromend"),
    "gene": ("name2", "gene_name", "symbol", "gene_symbol", "external_gene_name", "name", "gene_id"),
    "gene_id": ("ensembl_id", "ensembl_gene_id", "gene stable id"),
    "gene_type": ("gene_biotype", "biotype"),
    **dict.fromkeys(("strand", "cds_start", "cds_end"), ()),
}
_BED_COLUMNS = ("chrom", "start", "end", "gene", "score", "strand")
_STRANDS = {"+": True, "1": True, "+1": True, "-": False, "-1": False, "−": False}
_GTF_ROW = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[^\t]*\t")
_REFGENE_ROW = re.compile(r"(\d+\t)?[^\t]+\t[^\t]+\t[-+](\t\d+){5}\t[\d,]+\t")
_ATTRIBUTE = re.compile(r'\b(gene_id|gene_name|gene_type|gene_biotype|biotype|gene|Name)[ =]"?([^";\n]*)')


class _TssRecord(NamedTuple):
    chrom: str
    forward: bool
    name: str
    id: str
    position: int
    coding: bool  # True if the file has no gene type


def read_leading_lines(path: TableInput, line_count: int) -> list[str]:
    """For format detection. A DataFrame has none."""
    if not isinstance(path, Path):
        return []
    with open_lines(path) as lines:
        return list(islice(lines, line_count))


def read_genes(path: TableInput, coding_only: bool = True) -> Genes:
    """One TSS per gene: the most upstream of its rows."""
    head = read_leading_lines(path, 50)
    if isinstance(path, Path) and any(map(_GTF_ROW.match, head)):
        # A GENCODE header names the original assembly first, and the target of a liftover second.
        names = re.findall("|".join(UCSC_NAMES), "".join(line for line in head if line.startswith("#")))
        return _collect_genes(_read_gtf_records(path), path, coding_only, UCSC_NAMES[names[-1]] if names else None)
    if isinstance(path, Path) and any(map(_REFGENE_ROW.match, head)):
        return _collect_genes(_read_refgene_records(path), path, coding_only, None)
    table = read_table(path, COLUMN_ALIASES, ("chrom", "strand", "gene"), _BED_COLUMNS)
    return _collect_genes(_read_table_records(table), path, coding_only, table.metadata.get("assembly"))


def _collect_genes(records: Iterator[_TssRecord], path: object, coding_only: bool, assembly: str | None) -> Genes:
    upstream: dict[tuple[object, ...], _TssRecord] = {}
    noncoding = set()
    for record in records:
        key = record[:4]
        if not 0 <= record.position <= MAX_POSITION:
            raise InputError(f"{path}: gene {record.name} has a TSS outside 0 to {MAX_POSITION:,}.")
        if coding_only and not record.coding:
            noncoding.add(key)
        elif key not in upstream or (record.position < upstream[key].position) == record.forward:
            upstream[key] = record
    if not upstream:
        raise InputError(f"{path} has no {'protein-coding ' if noncoding else ''}genes.")
    chroms, forward, names, ids, positions, _ = map(list, zip(*upstream.values(), strict=True))
    sites = regions.make_regions(chroms, np.array(positions), np.array(positions), names, assembly)
    dropped = {"not_protein_coding": len(noncoding - upstream.keys())}
    return Genes(sites.contigs, sites.starts, np.array(forward), names, ids, assembly, dropped)


def _read_rows(path: Path, pattern: re.Pattern[str], format_name: str, substring: str = "\t") -> Iterator[list[str]]:
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            if substring in line and not line.startswith("#") and line.strip():
                if not pattern.match(line):
                    raise InputError(f"{path}, line {line_number}: invalid {format_name} row. Download the file again.")
                yield line.rstrip("\n").split("\t")


def _read_gtf_records(path: Path) -> Iterator[_TssRecord]:
    for feature in ("gene", "transcript", "exon"):  # UCSC's files have no gene lines
        rows = [row for row in _read_rows(path, _GTF_ROW, "GTF", f"\t{feature}\t") if row[6] in "+-"]
        if rows:
            break
    for chrom, _, _, start, end, _, strand, _, text, *_ in rows:
        attributes = dict(_ATTRIBUTE.findall(text))
        gene_id = strip_accession_version(attributes.get("gene_id", ""))
        name = attributes.get("gene_name") or attributes.get("gene") or attributes.get("Name") or gene_id
        gene_type = attributes.get("gene_type") or attributes.get("gene_biotype") or attributes.get("biotype", "")
        position = int(start if strand == "+" else end) - 1
        yield _TssRecord(chrom, strand == "+", name, gene_id, position, _is_protein_coding(gene_type))


def _read_refgene_records(path: Path) -> Iterator[_TssRecord]:
    for row in _read_rows(path, _REFGENE_ROW, "refGene"):
        offset = 2 if row[2] in ("+", "-") else 3  # of the strand column, after an optional bin column
        forward, (start, end, cds_start, cds_end) = row[offset] == "+", map(int, row[offset + 1 : offset + 5])
        # refFlat starts with the symbol, and refGene has it after the exons.
        name = row[offset + 9] if len(row) > offset + 9 else row[offset - 2] if row[0].isdigit() else row[0]
        yield _TssRecord(row[offset - 1], forward, name, "", start if forward else end - 1, cds_start < cds_end)


def _read_table_records(table: Table) -> Iterator[_TssRecord]:
    columns = table.columns
    if "strand" not in columns or not ("tss" in columns or {"start", "end"} <= columns.keys()):
        raise InputError(f"{table.path} needs a strand, and a TSS or a start and an end, for each gene.")
    for row, strand in enumerate(columns["strand"]):
        if strand not in _STRANDS:
            raise table.make_row_error(row, f"the strand must be + or -, not '{strand[:40]}'.")
    forward = np.array([_STRANDS[strand] for strand in columns["strand"]])
    if "tss" in columns:
        positions = table.parse_integers("tss", 1, MAX_POSITION) - 1
    else:
        starts, ends = (table.parse_integers(name, 0, MAX_POSITION) for name in ("start", "end"))
        widths = ends - starts
        # Intervals of equal width are windows centred on the TSS. Otherwise they are gene bodies.
        are_windows = len(widths) > 1 and np.mean(widths == np.median(widths)) > 0.9
        tss_offsets = widths // 2 if are_windows else 0
        positions = np.where(forward, starts + tss_offsets, ends - tss_offsets - 1)
    coding = [_is_protein_coding(gene_type) for gene_type in columns.get("gene_type", [""] * len(forward))]
    if {"cds_start", "cds_end"} <= columns.keys():
        coding = (table.parse_floats("cds_start") < table.parse_floats("cds_end")).tolist()
    ids = map(strip_accession_version, columns.get("gene_id", [""] * len(forward)))
    chroms, names = table.get_nonempty_cells("chrom"), table.get_nonempty_cells("gene")
    return map(_TssRecord, chroms, forward.tolist(), names, ids, positions.tolist(), coding, strict=True)


def _is_protein_coding(gene_type: str) -> bool:
    return re.sub("[ -]", "_", gene_type.lower()) in ("", "protein_coding")
