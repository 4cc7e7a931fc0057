"""Invariant probes for the published references of adult blood, which have none, from the atlas of many tissues."""

from methcensus.core.catalogue import PublishedTable, find_invariant_source
from methcensus.core.errors import InputError
from methcensus.core.reference import Reference
from methcensus.deconvolution.invariants import borrow_invariants
from methcensus.formats.io.download import fetch_table, is_cached
from methcensus.formats.results.reference import read_reference


def load_borrowed_invariants(entry: PublishedTable | None, may_download: bool) -> Reference | None:
    """None if `entry` is of another tissue, or if the atlas is unavailable: the fractions do not depend on it.

    `may_download` is true if `entry` was not cached either, so that a machine without a network never waits for it.
    """
    atlas = find_invariant_source(entry) if entry else None
    if not atlas or not (may_download or is_cached(atlas)):
        return None
    try:
        path = fetch_table(atlas, accept_licence=False)
    except InputError:
        return None
    return borrow_invariants(read_reference(path, atlas.name).levels, list(atlas.background))
