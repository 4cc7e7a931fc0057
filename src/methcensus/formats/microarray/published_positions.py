"""The cached tables of probe positions. Their layout is fixed, so Arrow reads them ten times faster than a manifest."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
from pyarrow import compute, csv

from methcensus.core.coordinates import make_loci
from methcensus.core.regions import Regions

CPG_WIDTH = 2


@lru_cache(maxsize=2)  # the 450K array on two assemblies; a path includes the file's checksum
def _read_table(path: Path) -> pa.Table:
    column_types = {"chrom": pa.dictionary(pa.int32(), pa.string()), "pos": pa.int64()}
    return csv.read_csv(
        path,
        csv.ReadOptions(use_threads=False, skip_rows=1),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=column_types),
    )


def read_published_positions(path: Path, assembly: str, probes: Collection[str] | None = None) -> Regions:
    """The CpGs of `probes`, by key, or of all probes, unnamed. A probe that is listed with no position is empty."""
    table, names = _read_table(path), []
    if probes is not None:
        keys = compute.ascii_lower(table["probe"])
        if "_" in keys[0].as_py():  # the IDs have replicate suffixes
            keys = compute.list_element(compute.split_pattern(keys, "_", max_splits=1), 0)
        is_requested = compute.is_in(keys, pa.array(list(probes), pa.string()))
        table, names = table.filter(is_requested), keys.filter(is_requested).to_pylist()
    contigs = table["chrom"].unify_dictionaries().combine_chunks()
    positions = table["pos"].fill_null(0).to_numpy()
    starts = make_loci(contigs.indices.to_numpy(), (positions - 1).clip(0))
    return Regions(contigs.dictionary.to_pylist(), starts, starts + CPG_WIDTH * (positions > 0), names, assembly)
