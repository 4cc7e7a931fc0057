"""The shared types as the DataFrames that callers of the library give and get."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from methcensus.core.coordinates import MAX_POSITION, get_contig_indices, get_positions, make_loci
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Floats
from methcensus.core.errors import InputError
from methcensus.core.fragments import Fragments, decode_phases
from methcensus.core.parallel import split_range
from methcensus.core.reference import Reference
from methcensus.formats.results.reference import make_reference_columns
from methcensus.formats.tables.stored import StoredTable


def wrap_frame(table: pd.DataFrame | pd.Series[Any], name: str) -> StoredTable:
    """A DataFrame as the file readers take it. Its index is a first column, unless that only numbers the rows."""
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    dtypes = frame.dtypes.tolist()
    text_dtypes = {dtype for dtype in set(dtypes) if dtype.kind not in "iuf"}
    text_columns = [index for index, dtype in enumerate(dtypes) if dtype in text_dtypes] if text_dtypes else []
    is_numbering = frame.index.name is None and frame.index.dtype.kind in "iu" and bool(text_columns)
    offset = 0 if is_numbering or frame.index.name in frame.columns else 1
    names = [str(frame.index.name or "")] * offset + list(map(str, frame.columns.tolist()))
    texts = {0: list(map(str, frame.index.tolist()))} if offset else {}
    texts |= {offset + index: frame.iloc[:, index].astype("string").fillna("").tolist() for index in text_columns}

    def read_numbers(columns: list[int], row_count: int) -> Iterator[Floats]:
        is_all = columns == list(range(offset, len(names)))
        values = (frame if is_all else frame.iloc[:, np.array(columns) - offset]).to_numpy(float, na_value=np.nan)
        return (values[rows] for rows in split_range(len(values), row_count))

    metadata = {str(key): str(value) for key, value in frame.attrs.items() if isinstance(value, str | int)}
    return StoredTable(names, texts, read_numbers, name, metadata, has_index=bool(offset))


def read_counts_frame(frame: pd.DataFrame, name: str) -> Counts:
    """A row for each of the frame's. As in a wide table, a missing count means no calls."""
    require_columns(frame, ("chrom", "start", "methylated", "total"), name)
    columns = ["start", "end" if "end" in frame else "start", "methylated", "total"]
    try:
        starts, ends, methylated, total = (frame[column].to_numpy(float, na_value=np.nan) for column in columns)
    except TypeError, ValueError:
        raise InputError(f"{name} have text in place of a number.") from None
    if (ends - starts > 2).any():
        raise InputError(f"{name} have a row for each region. Give a row for each CpG.")
    contigs, contig_names = pd.factorize(frame["chrom"])
    methylated, total = np.where(np.isnan(methylated + total), 0, [methylated.round(), total])
    values = np.array([contigs, starts, methylated, total])
    if not ((values >= 0) & (values <= MAX_POSITION) & (values == np.floor(values))).all():
        raise InputError(f"{name} need a chrom in each row, and whole numbers from 0 to {MAX_POSITION:,}.")
    if (methylated > total).any():
        raise InputError(f"{name} have more methylated calls than calls.")
    loci = make_loci(contigs, starts.astype(np.int64))
    return Counts(list(map(str, contig_names)), loci, methylated.astype(np.int64), total.astype(np.int64))


def require_columns(frame: pd.DataFrame, names: Sequence[str], description: str) -> None:
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"{description} need the columns {', '.join(names)}, and lack {', '.join(absent)}.")


def _make_coordinates(contigs: list[str], starts: I64, ends: I64) -> dict[str, Any]:
    chrom = pd.Categorical.from_codes(get_contig_indices(starts), pd.Index(contigs))
    return {"chrom": chrom, "start": get_positions(starts), "end": get_positions(ends)}


def make_counts_frame(counts: Counts) -> pd.DataFrame:
    coordinates = _make_coordinates(counts.contigs, counts.loci, counts.loci + 2)
    return pd.DataFrame({**coordinates, "methylated": counts.methylated, "total": counts.total})


def make_fragments_frame(fragments: Fragments) -> pd.DataFrame:
    from methcensus.formats.sequencing.fragments import (
        PHASE_COLUMNS,
        format_calls,
    )  # needs numba, which arrays do without

    calls, offsets = (texts.to_strings() for texts in format_calls(fragments))
    coordinates = _make_coordinates(fragments.contigs, fragments.first_loci, fragments.last_loci + 2)
    phases = {} if fragments.phases is None else dict(zip(PHASE_COLUMNS, decode_phases(fragments.phases), strict=True))
    return pd.DataFrame({**coordinates, "copies": fragments.copies, "calls": calls, "offsets": offsets, **phases})


def make_reference_frame(reference: Reference) -> pd.DataFrame:
    frame = pd.DataFrame(make_reference_columns(reference)).set_index("marker")
    if reference.regions:
        metadata = {
            "assembly": reference.regions.assembly,
            "measure": reference.measure,
            "min_sites": reference.min_sites,
        }
        frame.attrs.update((key, str(value)) for key, value in metadata.items() if value)
    return frame
