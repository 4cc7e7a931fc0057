"""The genomic position of each row of a matrix, for a Manhattan plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from methcensus.core.catalogue import POSITION_TABLES, get_published_table
from methcensus.core.coordinates import get_contig_indices, get_positions
from methcensus.core.matrix import are_marker_ids, normalise_marker_id
from methcensus.core.regions import Regions
from methcensus.formats.io.download import fetch_table, is_cached
from methcensus.formats.microarray.manifest import read_probe_positions
from methcensus.formats.microarray.position_ids import parse_position_id
from methcensus.formats.microarray.published_positions import read_published_positions

MIN_LOCATED_PROPORTION = 0.5  # of the probes, in the cached tables of one assembly
SUFFICIENT_PROPORTION = 0.98  # no further table is read; the rest have no unique alignment


def locate_rows(ids: Sequence[str], probes: Path | None) -> pd.DataFrame | None:
    """`chrom` and the 0-based `start` of each ID, or NaN. None if no positions are known. Nothing is downloaded.

    They come from `probes`, or from IDs such as `chr1:1000-1002`, or from the published tables in the cache.
    """
    if probes:
        keys = list(map(normalise_marker_id, ids))
        return _tabulate_positions(read_probe_positions(probes, keys)).reindex(keys).reset_index(drop=True)
    if parse_position_id(ids[0]):
        rows = (match[:2] if (match := parse_position_id(name)) else (None, None) for name in ids)
        return pd.DataFrame(rows, columns=["chrom", "start"]).astype({"start": float})
    return _locate_published_probes(ids) if are_marker_ids(ids) else None


def _locate_published_probes(ids: Sequence[str]) -> pd.DataFrame | None:
    keys: list[str] = []
    for assembly in POSITION_TABLES:
        located = None
        for path in _list_cached_tables(assembly):
            keys = keys or list(map(normalise_marker_id, ids))
            table = _tabulate_positions(read_published_positions(path, assembly, keys)).reindex(keys)
            table = table.reset_index(drop=True)
            located = table if located is None else located.fillna(table)
            if located["start"].notna().mean() >= SUFFICIENT_PROPORTION:
                break
        if located is not None and located["start"].notna().mean() >= MIN_LOCATED_PROPORTION:
            return located
    return None


def _list_cached_tables(assembly: str) -> Iterator[Path]:
    for entry in filter(is_cached, map(get_published_table, POSITION_TABLES[assembly])):
        yield fetch_table(entry, accept_licence=False)


def _tabulate_positions(regions: Regions) -> pd.DataFrame:
    """Indexed by probe, without those that have no position."""
    contigs = pd.Index(regions.contigs, dtype="str")[get_contig_indices(regions.starts)]
    table = pd.DataFrame({"chrom": contigs, "start": get_positions(regions.starts).astype(float)}, regions.names)
    table = table[regions.ends > regions.starts]
    return table[~table.index.duplicated()]
