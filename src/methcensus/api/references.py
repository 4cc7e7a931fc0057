"""`methcensus references` as functions."""

from pathlib import Path
from typing import Any

import pandas as pd

from methcensus.api.arguments import run_job
from methcensus.core.catalogue import REFERENCE, FetchOptions
from methcensus.formats.io.download import resolve_table_path
from methcensus.formats.results.reference import read_reference
from methcensus.formats.tables.dataframe import make_reference_frame
from methcensus.jobs.fetch_references import fetch_references as job


def list_references(*names: str, **options: Any) -> pd.DataFrame:
    """The published references and probe positions, or those in `names`, with their citations and licences."""
    with run_job(job, FetchOptions, options, action="list", names=names) as result:
        return pd.DataFrame(result.qc["tables"]).set_index("name")


def fetch_references(*names: str, **options: Any) -> dict[str, Path]:
    """Download tables, or "all", and return their paths by name. `options` has `accept_licence`, `cache`, `mirror`."""
    with run_job(job, FetchOptions, options, action="fetch", names=names) as result:
        return result.value


def load_reference(name: str, *, accept_licence: bool = False) -> pd.DataFrame:
    """A reference, indexed by marker, with any coordinate columns and then a column for each cell type.

    Args:
        name: one from `list_references`, or the path of a file. A published table is downloaded once and cached.
        accept_licence: needed the first time for a table that is for research use only.

    Raises:
        InputError: the name is unknown, the licence was not accepted, or the download failed.
    """
    reference = read_reference(resolve_table_path(name, REFERENCE, accept_licence))
    frame = make_reference_frame(reference)
    frame[reference.cell_types] = reference.levels.values  # `make_reference_frame` rounds the levels as in a file
    return frame
