"""Parquet files, read a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, require_unique
from methcensus.formats.tables.stored import MIN_BATCH_ROWS, StoredTable, format_cell

BUFFER_BYTES = 1 << 16  # for each column; without a buffer, whole row groups are buffered


@contextmanager
def open_parquet(path: Path) -> Iterator[StoredTable]:
    with _translate_errors(path):
        file = ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
    with file:
        with _translate_errors(path):
            table = _wrap_file(file, path)
        yield table


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except pa.ArrowException, OSError, ValueError, KeyError:
        raise InputError(f"{path} is a damaged or truncated Parquet file. Copy or download it again.") from None


def _wrap_file(file: Any, path: Path) -> StoredTable:
    schema = file.schema_arrow
    require_unique(schema.names, "column", str(path))
    index = (schema.pandas_metadata or {}).get("index_columns", [])  # pandas writes its row names last
    fields = sorted(schema, key=lambda field: field.name not in index)
    names = [field.name for field in fields]
    texts = {
        position: list(map(format_cell, file.read([field.name], use_threads=False).column(0).to_pylist()))
        for position, field in enumerate(fields)
        if not (pa.types.is_floating(field.type) or pa.types.is_integer(field.type))
    }

    def read_numbers(columns: list[int], rows: int) -> Iterator[Floats]:
        selected, row_count = [names[column] for column in columns], 0
        with _translate_errors(path):
            for batch in file.iter_batches(max(rows, MIN_BATCH_ROWS), columns=selected, use_threads=False):
                row_count += batch.num_rows
                yield batch.select(selected).to_tensor(null_to_nan=True).to_numpy().astype(float, copy=False)
            if row_count != file.metadata.num_rows:
                raise ValueError

    if any(len(cells) != file.metadata.num_rows for cells in texts.values()):
        raise ValueError
    return StoredTable(["" if name.startswith("__index_level_") else name for name in names], texts, read_numbers)
