"""One DataFrame in each supported file format."""

import numpy as np
import pandas as pd
import rdata

from methcensus.formats.microarray.matrix import read_matrix


def convert_for_r(frame):
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))
    if not isinstance(frame.index, pd.RangeIndex):
        frame.index = frame.index.astype(object)
    return frame


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "xlsx": lambda frame, path: frame.to_excel(path, engine="openpyxl"),
    "parquet": lambda frame, path: frame.to_parquet(path, compression=None),
    "rds": lambda frame, path: rdata.write_rds(path, convert_for_r(frame), compression=None),
    "rda": lambda frame, path: rdata.write_rda(path, {"x": convert_for_r(frame), "note": "hello"}, compression="xz"),
}


def save_table(frame, directory, file_format):
    """Under a name that does not reveal its format."""
    WRITERS[file_format](frame, path := directory / f"table.{file_format}")
    return path.replace(directory / f"table-{file_format}")


def assert_matrix_equals(path, expected):
    matrix = read_matrix(path)
    assert (matrix.markers, matrix.columns) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(matrix.values, expected.to_numpy())
