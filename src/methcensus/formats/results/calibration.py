"""A saved calibration: a line for each method and cell type, and the scope in which it was learned."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from methcensus.deconvolution.calibration import ARRAY, SEQUENCING, Calibration
from methcensus.formats.io.qc import read_records
from methcensus.formats.tables.reader import Table, read_table
from methcensus.formats.tables.stored import TableInput

LINE_COLUMNS = ("method", "cell_type", "offset", "slope")
SCOPE_COLUMNS = ("data_type", "raw", "reference_checksum")
MAX_COEFFICIENT = 1000  # far above any learned offset or slope


def tabulate_calibrations(calibrations: Iterable[Calibration]) -> dict[str, Sequence[object]]:
    rows = [
        (each.method, *row, "+".join(each.data_types), str(each.raw).lower(), each.reference_id)
        for each in calibrations
        for row in zip(each.cell_types, each.offsets.tolist(), each.slopes.tolist(), strict=True)
    ]
    return dict(zip(LINE_COLUMNS + SCOPE_COLUMNS, zip(*rows, strict=True), strict=True))


def read_calibrations(path: TableInput) -> dict[str, Calibration]:
    """By method."""
    table = read_table(path, dict.fromkeys(LINE_COLUMNS + SCOPE_COLUMNS, ()), required=LINE_COLUMNS)
    offsets, slopes = table.parse_floats("offset"), table.parse_floats("slope")
    if not (is_valid := np.maximum(np.abs(offsets), np.abs(slopes)) <= MAX_COEFFICIENT).all():
        message = f"the offset and the slope must be numbers within ±{MAX_COEFFICIENT:,}."
        raise table.make_row_error(int(np.argmin(is_valid)), message)
    methods, cell_types, calibrations = table.get_nonempty_cells("method"), table.get_nonempty_cells("cell_type"), {}
    for method in dict.fromkeys(methods):
        rows = [row for row, name in enumerate(methods) if name == method]
        names = [cell_types[row] for row in rows]
        calibrations[method] = Calibration(method, names, offsets[rows], slopes[rows], *_parse_scope(table, rows[0]))
    return calibrations


def get_legacy_reference_id(reference_qc: dict[str, object]) -> str:
    """Version 0.1.0 recorded no checksum of a reference, but the correlations of its cell types identify it too."""
    return json.dumps(reference_qc.get("confusable"))


def _parse_scope(table: Table, row: int) -> tuple[str, tuple[str, ...], bool | None]:
    """The `reference_id`, `data_types` and `raw` of a Calibration."""
    if table.columns.keys() >= set(SCOPE_COLUMNS):
        data_types, raw, checksum = (table.get_nonempty_cells(name)[row].lower() for name in SCOPE_COLUMNS)
        return checksum, tuple(data_types.split("+")), raw == "true"
    # Version 0.1.0 wrote only LINE_COLUMNS. The QC file with the same prefix has the scope.
    for record in read_records(Path(f"{str(table.path).removesuffix('.calibration.tsv')}.qc.json")):
        if record.get("calibration") and "outputs" not in record:
            types = sorted({SEQUENCING if "format" in qc else ARRAY for qc in record["inputs"]})
            return get_legacy_reference_id(record["reference"]), tuple(types), record["parameters"]["raw"]
    return "", (ARRAY,), None
