"""nanopolish's rows for groups of nearby CpGs, which share one call."""

import re
from pathlib import Path

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import Bools, compute_offsets
from methcensus.core.errors import InputError
from methcensus.formats.tables.column_parser import Chunk

FLANK_SIZE = 5  # bases of `group_sequence` before the group's first CpG


def split_groups(chunk: Chunk, groups: Counts, mask: Bools, path: Path) -> Counts:
    """A row for each CpG of the groups in `mask`. A group's counts are its reads times its CpGs."""
    rows = np.flatnonzero(mask)
    sizes, offsets_by_row = chunk["motifs"][rows], {}
    for index in np.flatnonzero(sizes != 1).tolist():
        sequence = chunk.get_text("sequence", rows[index])[FLANK_SIZE:] if "sequence" in chunk.columns else ""
        offsets_by_row[index] = [match.start() for match in re.finditer("CG", sequence.upper())][: sizes[index]]
        if len(offsets_by_row[index]) != sizes[index] or offsets_by_row[index][:1] != [0]:
            raise InputError(
                f"{path}, line {chunk.find_line(rows[index])}: group_sequence does not show the CpGs of this group. "
                "Run calculate_methylation_frequency.py with --split-groups."
            )
    sites, bounds = groups.take_rows(np.repeat(rows, sizes)), compute_offsets(sizes)
    for index, offsets in offsets_by_row.items():
        sites.loci[bounds[index] : bounds[index + 1]] += offsets
    divisors = np.repeat(sizes, sizes)
    return Counts(sites.contigs, sites.loci, sites.methylated // divisors, sites.total // divisors)
