"""The methcensus tallies format: counts of fragments in each region, by majority state and by U/X/M class."""

from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.dtypes import I64x2
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import COLUMNS, UxmRule
from methcensus.core.library_quality import LibraryQuality
from methcensus.core.regions import Regions
from methcensus.formats.genome.regions import COLUMN_ALIASES, make_coordinate_columns, parse_regions
from methcensus.formats.metadata import format_metadata
from methcensus.formats.sequencing.quality_lines import format_quality, parse_quality
from methcensus.formats.tables.reader import read_table


def format_tallies(
    regions: Regions, tallies: I64x2, rule: UxmRule, assembly: str | None, quality: LibraryQuality
) -> tuple[dict[str, Any], str]:
    """Returns the columns and the ## lines."""
    metadata: dict[str, object] = {
        "assembly": assembly,
        "min_sites": rule.min_sites,
        "thresholds": f"{rule.low:g},{rule.high:g}",
        **format_quality(quality),
    }
    counts = dict(zip(COLUMNS, tallies.T.tolist(), strict=True))
    return {**make_coordinate_columns(regions), "name": regions.names, **counts}, format_metadata("tallies", metadata)


def read_tallies(path: Path) -> tuple[Regions, I64x2, int, LibraryQuality]:
    """The regions, their tallies, the U/X/M rule's `min_sites` (0 if it is not declared), and the QC measures."""
    table = read_table(path, COLUMN_ALIASES, required=("chrom", "start", "end"))
    if missing := [name for name in COLUMNS if name not in table.other_columns]:
        raise InputError(f"{path} lacks the columns {format_names(missing)} of a tallies file.")
    counts = np.column_stack([table.parse_integers(name, 0, 1 << 40) for name in COLUMNS])
    min_sites = table.metadata.get("min_sites", "")
    quality = parse_quality(table.metadata, path)
    return parse_regions(table), counts, int(min_sites) if min_sites.isdecimal() else 0, quality
