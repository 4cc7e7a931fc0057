"""Regions: BED, a table with named columns (a reference, a UXM atlas, GRanges), wgbstools' blocks, or intervals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, get_contig_indices, get_positions, make_loci
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError
from methcensus.core.regions import Regions
from methcensus.formats.tables.delimited import NotANumberError, escape_formula, parse_numbers
from methcensus.formats.tables.reader import Table, normalise_column_name, read_table
from methcensus.formats.tables.stored import TableInput

COLUMN_ALIASES = {
    "chrom": ("chr", "chromosome", "seqnames", "contig"),
    "start": ("chromstart",),
    "end": ("chromend", "stop"),
    "name": ("marker", "region", "id"),
    "startcpg": (),
}
WIDTH_COLUMNS = ("width", "length", "len", "size")
_SAF_HEADER = ["geneid", "chr", "start", "end", "strand"]  # featureCounts' annotation format
_INTERVAL = re.compile(r"\s*([^\s,;]+):(\d[\d,]{0,14})-(\d[\d,]{0,14})\s*")  # as samtools and GATK take it


def read_regions(path: TableInput) -> Regions:
    return read_regions_with_targets(path)[0]


def read_regions_with_targets(path: TableInput) -> tuple[Regions, list[str]]:
    """The targets are the column `target` of a reference, or empty strings."""
    required = ("chrom", "start", "end")
    table = read_table(path, COLUMN_ALIASES, required, (*required, "name"), convert_lines=_convert_interval_list)
    if not table.has_header and _are_blocks(table):
        table.columns["startcpg"] = table.columns.pop("name")
    elif table.has_header and "name" not in table.columns and "startcpg" not in table.columns:
        labels = [label for label in table.other_columns if label.lower() not in (*WIDTH_COLUMNS, "strand")]
        if labels:
            table.columns["name"] = table.other_columns[labels[0]]
    return parse_regions(table), list(table.other_columns.get("target") or [""] * len(table.lines))


def _convert_interval_list(lines: Iterator[str]) -> Iterator[str]:
    """Picard's interval list as a GRanges table, and chrom:start-end as BED. Both count from 1."""
    first = next(lines, "")
    if first.startswith(("@HD\t", "@SQ\t")):
        yield "seqnames\tstart\tend\tstrand\tname\n"
        yield from ("\n" if line.startswith("@") else line for line in lines)
    elif _INTERVAL.fullmatch(first):
        for line in chain([first], lines):
            match = _INTERVAL.fullmatch(line.replace(",", ""))
            yield f"{match[1]}\t{int(match[2]) - 1}\t{match[3]}\n" if match else line
    else:
        yield from chain([first], lines)


def _is_one_based(table: Table, lengths: I64) -> bool:
    """`lengths` are end − start. A column of widths decides; without one, the header of GRanges or SAF does."""
    for label, cells in table.other_columns.items():
        if label.lower() in WIDTH_COLUMNS:
            try:
                excess = parse_numbers(cells) - lengths
            except NotANumberError:
                continue
            if np.isin(excess, (0, 1)).all():
                if (is_different := excess != excess[0]).any():
                    raise table.make_row_error(
                        int(np.argmax(is_different)),
                        f"by '{label}', some starts count from 0 and others from 1. Use one convention.",
                    )
                return bool(excess[0])
    header = list(map(normalise_column_name, table.header or table.other_columns))
    return "seqnames" in header or header == _SAF_HEADER


def parse_regions(table: Table) -> Regions:
    starts, ends = (table.parse_integers(name, 0, MAX_POSITION) for name in ("start", "end"))
    if len(starts) and "startcpg" not in table.columns and _is_one_based(table, ends - starts):
        starts = np.maximum(starts - 1, 0)
    chroms = table.get_nonempty_cells("chrom")
    names = table.columns.get("name", [""] * len(chroms))
    names = [
        name if name not in ("", ".") else f"{chrom}:{start}-{end}"
        for name, chrom, start, end in zip(names, chroms, starts.tolist(), ends.tolist(), strict=True)
    ]
    if "startcpg" in table.columns:
        starts = np.maximum(starts - 1, 0)  # wgbstools gives the first C's position from 1
    if (ends <= starts).any():
        raise table.make_row_error(int(np.argmax(ends <= starts)), "the region ends before it starts, or is empty.")
    return make_regions(chroms, starts, ends, names, table.metadata.get("assembly"))


def make_regions(chroms: Sequence[str], starts: I64, ends: I64, names: list[str], assembly: str | None) -> Regions:
    indices: dict[str, int] = {}
    contigs = np.array([indices.setdefault(chrom, len(indices)) for chrom in chroms], dtype=np.int64)
    return Regions(list(indices), make_loci(contigs, starts), make_loci(contigs, ends), names, assembly)


def make_coordinate_columns(regions: Regions) -> Mapping[str, list[object]]:
    return {
        "chrom": [regions.contigs[index] for index in get_contig_indices(regions.starts).tolist()],
        "start": get_positions(regions.starts).tolist(),
        "end": get_positions(regions.ends).tolist(),
    }


def _are_blocks(table: Table) -> bool:
    """Blocks have a range of CpG numbers that fits each block's length, where a BED has a name and a score."""
    if "name" not in table.columns or not table.other_columns:
        return False
    try:
        first, stop = (np.array(cells, dtype=np.int64) for cells in (table.columns["name"], table.other_columns["5"]))
        length = table.parse_integers("end", 0, MAX_POSITION) - table.parse_integers("start", 0, MAX_POSITION)
    except ValueError, OverflowError, InputError:
        return False
    return bool(((stop > first) & (2 * (stop - first) <= length + 1)).all()) and len(set(stop.tolist())) == len(stop)


def write_bed(path: Path, regions: Regions) -> None:
    names = (escape_formula(re.sub(r"\s", "_", name)) for name in regions.names)
    rows = zip(*make_coordinate_columns(regions).values(), names, strict=True)
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
