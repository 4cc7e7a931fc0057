"""The published liftover chains, as they are cached, and the route between two assemblies."""

from functools import cache
from pathlib import Path

import numpy as np

from methcensus.core.catalogue import get_published_table
from methcensus.core.coordinates import MAX_POSITION, normalise_assembly_name
from methcensus.core.errors import InputError
from methcensus.core.liftover import Chain
from methcensus.core.regions import Regions
from methcensus.formats.genome.regions import make_regions
from methcensus.formats.io.download import fetch_table
from methcensus.formats.tables.reader import read_table

LIFTOVER_ROUTE = ("hg19", "hg38", "chm13")  # the catalogue has a chain 'A-to-B' for each adjacent pair
CHAIN_COLUMNS = ("chrom", "start", "length", "targetchrom", "targetstart", "isreversed")


@cache
def read_chain(path: Path, source_assembly: str, target_assembly: str) -> Chain:
    table = read_table(path, dict.fromkeys(CHAIN_COLUMNS, ()), CHAIN_COLUMNS)
    starts, lengths, target_starts, is_reversed = (
        table.parse_integers(name, 0, MAX_POSITION) for name in CHAIN_COLUMNS if not name.endswith("chrom")
    )
    return Chain(
        make_regions(table.columns["chrom"], starts, starts + lengths, [], source_assembly),
        make_regions(table.columns["targetchrom"], target_starts, target_starts + lengths, [], target_assembly),
        is_reversed.astype(np.bool_),
    )


def can_lift(source_assembly: str | None, target_assembly: str | None) -> bool:
    """Whether the assemblies differ, and published chains connect them."""
    assemblies = {normalise_assembly_name(name or "") for name in (source_assembly, target_assembly)}
    return len(assemblies) == 2 and assemblies <= set(LIFTOVER_ROUTE)


def lift_to_assembly(regions: Regions, assembly: str, accept_licence: bool, source: str) -> Regions:
    """Requires `can_lift`. Regions that do not lift become empty. `source` names the file that is on `assembly`."""
    first, last = (LIFTOVER_ROUTE.index(normalise_assembly_name(str(name))) for name in (regions.assembly, assembly))
    description = f"{source} on {assembly}, the reference's markers on {regions.assembly}"
    for index in range(first, last) if first < last else reversed(range(last, first)):
        older, newer = LIFTOVER_ROUTE[index : index + 2]
        entry = get_published_table(f"{older}-to-{newer}")
        try:
            chain = read_chain(fetch_table(entry, accept_licence), older, newer)
        except InputError as error:
            raise InputError(
                f"the inputs are on different assemblies: {description}. Liftover needs a chain: {error}"
            ) from None
        regions = (chain if first < last else chain.invert()).lift_regions(regions)
    return regions
