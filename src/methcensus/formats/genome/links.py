"""Predicted enhancer–gene links: JEME, ABC, ENCODE-rE2G, BEDPE, or the published script's enhancer file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, normalise_contig_name
from methcensus.core.dtypes import I64, Bools
from methcensus.core.errors import InputError
from methcensus.core.regions import Regions, strip_accession_version
from methcensus.formats.genome import regions
from methcensus.formats.genome.genes import read_leading_lines
from methcensus.formats.io.text import open_lines
from methcensus.formats.tables.reader import Table, read_table
from methcensus.formats.tables.stored import TableInput
from methcensus.pairs.tables import UNKNOWN, Links

COLUMN_ALIASES = {
    "chrom": (*regions.COLUMN_ALIASES["chrom"], "chrom1"),
    "start": ("chromstart", "start1"),
    "end": ("chromend", "end1"),
    "gene": ("TargetGene", "gene_name", "symbol"),
    "gene_id": ("TargetGeneEnsembl_ID", "TargetGeneEnsemblID"),
    "tss": ("TargetGeneTSS",),
    "encode-re2g.score": ("score", "abc.score", "powerlaw.score"),  # an rE2G file has ABC's score too
    "enhancer": ("enhancer_id", "enh_id"),
    "sites": ("n_sites",),
    **dict.fromkeys(("chrom2", "start2", "end2", "name", "class", "isSelfPromoter"), ()),
}
SCORE = "encode-re2g.score"
_BEDPE_COLUMNS = ("chrom", "start", "end", "chrom2", "start2", "end2", "name", SCORE)
_PUBLISHED_COLUMNS = ("chrom", "start", "end", "gene", "enhancer", "sites")
_JEME_SYNTAX = "chrom:start-end,ID$symbol$chrom$TSS$strand,score"
_JEME_ROW = re.compile(r'"?([^\s:,;"]+):(\d+)-(\d+)"?[,;\t]"?([^,;\t"]*\$[^,;\t"]*)"?[,;\t]"?([^\s"]*)"?\s*')
_BEDPE_ROW = re.compile(r"\S+?([\s,;]+\d+){2}[\s,;]+[^\s,;]+([\s,;]+\d+){2}([\s,;]|$)")


def read_links(path: TableInput) -> Links:
    table = _read_links_table(path)
    columns, row_count = table.columns, len(table.lines)
    blank = [""] * row_count
    if not {"gene", "gene_id", "start2"} & columns.keys():
        raise InputError(f"{path} does not name each element's target gene. It needs a TargetGene column.")
    tss = table.parse_integers("tss", 0, MAX_POSITION) if "tss" in columns else np.full(row_count, UNKNOWN)
    genes, names = columns.get("gene", blank), columns.get("name", blank)
    if {"start2", "end2"} <= columns.keys():
        tss = (table.parse_integers("start2", 0, MAX_POSITION) + table.parse_integers("end2", 0, MAX_POSITION)) // 2
        genes = columns.get("gene") or [name.rpartition("_")[0] or name for name in names]  # ABC writes GENE_element
    rows = zip(map(str.lower, columns.get("class", blank)), columns.get("isSelfPromoter", blank), names, strict=True)
    is_promoter = [label == "promoter" or flag.lower() == "true" or "promoter|" in name for label, flag, name in rows]
    is_trans = find_trans_rows(columns["chrom"], columns.get("chrom2", columns["chrom"]))
    elements = replace(regions.parse_regions(table), names=columns.get("enhancer", blank))
    gene_ids, sites = (
        list(map(strip_accession_version, columns.get("gene_id", blank))),
        parse_site_counts(table, "sites"),
    )
    scores = table.parse_floats(SCORE) if SCORE in columns else np.full(row_count, np.nan)
    return Links(str(path), elements, genes, gene_ids, tss, scores, sites, np.array(is_promoter), is_trans)


def _read_links_table(path: TableInput) -> Table:
    head = read_leading_lines(path, 20)
    if isinstance(path, Path) and any(map(_JEME_ROW.fullmatch, head)):
        return _read_jeme_table(path)
    column_order = _BEDPE_COLUMNS if any(map(_BEDPE_ROW.match, head)) else _PUBLISHED_COLUMNS
    return read_table(path, COLUMN_ALIASES, ("chrom", "start", "end"), column_order)


def find_trans_rows(first_chroms: list[str], second_chroms: list[str]) -> Bools:
    chroms = zip(first_chroms, second_chroms, strict=True)
    return np.array(
        [first != second and normalise_contig_name(first) != normalise_contig_name(second) for first, second in chroms]
    )


def read_promoters(path: TableInput) -> tuple[Regions, I64]:
    """The published script's promoter file: `chrom start end gene n_sites`."""
    aliases = {**regions.COLUMN_ALIASES, "name": ("gene", "gene_name"), "sites": ("n_sites",)}
    table = read_table(path, aliases, ("chrom", "start", "end", "name"), ("chrom", "start", "end", "name", "sites"))
    if not table.has_header and table.other_columns:  # the fifth column of a longer BED is a score, not a site count
        del table.columns["sites"]
    return regions.parse_regions(table), parse_site_counts(table, "sites")


def parse_site_counts(table: Table, column_name: str) -> I64:
    counts = table.parse_floats(column_name) if column_name in table.columns else np.full(len(table.lines), np.nan)
    return np.where((counts >= 0) & (counts <= MAX_POSITION), counts, UNKNOWN).astype(np.int64)


def _read_jeme_table(path: Path) -> Table:
    """Each line is `_JEME_SYNTAX`, where several targets may be joined by %."""
    line_numbers, rows = list[int](), []
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            match = _JEME_ROW.fullmatch(line)
            targets = [target.split("$") for target in match[4].split("%")] if match else []
            if match and all(len(target) == 5 for target in targets):
                rows += [(*match.groups()[:3], *target[:4], match[5]) for target in targets]
                line_numbers += [line_number] * len(targets)
            elif match or (rows and line.strip(",;\t \n")):
                raise InputError(f"{path}, line {line_number}: a JEME link must be {_JEME_SYNTAX}.")
    names = ("chrom", "start", "end", "gene_id", "gene", "chrom2", "tss", SCORE)
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    return Table(path, line_numbers, columns, {}, False, {})
