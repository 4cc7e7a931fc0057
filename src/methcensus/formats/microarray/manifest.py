"""The positions of an array's probes, from a plain table, a BED, an Illumina manifest or one of SeSAMe's."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION
from methcensus.core.errors import InputError
from methcensus.core.matrix import is_probe, normalise_marker_id
from methcensus.core.regions import Regions
from methcensus.formats.genome.regions import make_regions
from methcensus.formats.io.text import open_lines
from methcensus.formats.tables.delimited import MISSING, Head, clean_cell, read_head
from methcensus.formats.tables.reader import Table, normalise_column_name

_IDS = ("probe", "probeid", "ilmnid", "name", "id", "marker", "cpg", "targetid", "")
_CONTIGS = ("chrom", "chr", "chromosome", "seqnames", "cpgchrm")
_POSITION_ORIGINS = {"pos": 1, "position": 1, "mapinfo": 1, "cpgbeg": 0, "start": 0, "chromstart": 0}
_BUILDS = {"37": "hg19", "38": "hg38", "grch37": "hg19", "grch38": "hg38", "hg19": "hg19", "hg38": "hg38"}


def read_probe_positions(path: Path, markers: Sequence[str]) -> Regions:
    """The CpG of each of these marker keys, in their order. One that the file lacks is an empty region."""
    requested_keys, rows_by_key = set(markers), {}
    with open_lines(path) as stream:
        lines = enumerate(stream, 1)
        head = read_head(lines, path)
        header_line, (name, contig, position), origin, build = _find_columns(head)
        for number, line in chain((line for line in head.lines if line[0] > header_line), lines):
            # Splitting all fifty cells of a manifest's million rows would take most of the run.
            start = line.split(None if head.separator == " " else head.separator, name + 1)
            if len(start) > name and (key := normalise_marker_id(start[name].strip('"\n '))) in requested_keys:
                cells = [clean_cell(cell) for cell in head.split_line(line, number)] + [""] * (
                    max(contig, position, build) + 1
                )
                if cells[position].lower() not in (*MISSING, "0"):  # manifests put unmapped probes at 0
                    rows_by_key[key] = (number, cells[contig], cells[position], _BUILDS.get(cells[build].lower()))
    if not rows_by_key:
        raise InputError(f"{path} gives a position for none of the reference's markers, which look like {markers[0]}.")
    line_numbers, contigs, positions, builds = zip(*rows_by_key.values(), strict=True)
    table = Table(path, list(line_numbers), {"position": list(positions)}, {}, True, {})
    coordinates = dict(
        zip(
            rows_by_key,
            zip(contigs, table.parse_integers("position", 1, MAX_POSITION - 2) - origin, strict=True),
            strict=True,
        )
    )
    contigs, starts = zip(*(coordinates.get(marker, ("", 0)) for marker in markers), strict=True)
    widths = np.array([2 * (marker in coordinates) for marker in markers])
    assembly = head.metadata.get("assembly") or (builds[0] if len(set(builds)) == 1 else None)
    return make_regions(contigs, np.array(starts), starts + widths, list(markers), assembly)


def _find_columns(head: Head) -> tuple[int, tuple[int, int, int], int, int]:
    """The header's line number; the columns of ID, contig and position; the positions' origin; the build's column."""
    for number, cells in head.split_rows():
        keys = list(map(normalise_column_name, cells))
        matches = [next((key for key in names if key in keys), None) for names in (_IDS, _CONTIGS, _POSITION_ORIGINS)]
        if None not in matches:
            name, contig, position = (keys.index(str(key)) for key in matches)
            build = keys.index("genomebuild") if "genomebuild" in keys else -1
            return number, (name, contig, position), _POSITION_ORIGINS[keys[position]], build
        if len(cells) > 3 and cells[1].isdecimal() and is_probe(cells[3]):
            return number - 1, (3, 0, 1), 0, -1
    raise InputError(f"{head.path} needs the columns probe, chrom and pos (the C, from 1), or to be a manifest or BED.")
