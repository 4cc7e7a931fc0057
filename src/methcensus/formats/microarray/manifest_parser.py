"""Manifests for IDAT files: the published ones, or the user's in the same layout, SeSAMe's or Illumina's."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv
from xopen import xopen

from methcensus.core.dtypes import Bools, Ints
from methcensus.core.errors import InputError
from methcensus.formats.io.text import open_lines, translate_read_errors
from methcensus.formats.tables.delimited import read_head
from methcensus.formats.tables.reader import normalise_column_name
from methcensus.preprocessing.arrays import ArrayType
from methcensus.preprocessing.manifest import NO_ADDRESS, Manifest

PROBE_COLUMNS = {
    "probe": ("probeid", "ilmnid", "name"),
    "methylated": ("m", "addressbid", "addressb"),
    "unmethylated": ("u", "addressaid", "addressa"),
    "colour": ("col", "colorchannel", "channel"),
}
ANNOTATION_COLUMNS = {"chromosomes": ("cpgchrm", "chr", "chrom"), "extensions": ("ext",)}
CONTROL_SECTION = b"\n[Controls]"  # of Illumina's manifests
REPLICATE_SUFFIX = r"_[TBN][CON][12]\d+$"
MAX_ID_BYTES = 200
MAX_BYTES = 2_000_000_000  # Illumina's EPICv2 manifest has under a third of this


def parse_manifest(paths: Mapping[str, Path], array: ArrayType) -> Manifest:
    """`paths` has `probes`, and may have `chromosomes` and `extensions`. See `ArrayType.file_names`."""
    path = paths["probes"]
    columns, control_section = _read_columns(path, PROBE_COLUMNS, ANNOTATION_COLUMNS)
    row_count = len(columns["probe"])
    for name in ANNOTATION_COLUMNS.keys() & paths.keys() - columns.keys():
        columns |= _read_columns(paths[name], {name: ANNOTATION_COLUMNS[name]}, {})[0]
        if len(columns[name]) != row_count:
            raise InputError(
                f"{paths[name]} has {len(columns[name]):,} rows and {path} has {row_count:,}, but they are joined by "
                "row. Use the files of one release, or move the first to another directory."
            )

    def match_cells(name: str, pattern: str) -> Bools:
        """For a column with few distinct values."""
        if name not in columns:
            return np.zeros(row_count, bool)
        encoded = columns[name].dictionary_encode()
        return _convert_mask(pc.match_substring_regex(encoded.dictionary, pattern, ignore_case=True))[
            _convert_integers(encoded.indices)
        ]

    ids, is_red = columns["probe"], match_cells("colour", "^r(ed)?$")
    is_type_i = is_red | match_cells("colour", "^g(rn|reen)?$")
    if not is_type_i.any():
        raise InputError(f"{path} has no type I probes. Its column col must have G or R for them.")
    # Grouping type I by colour makes selections by colour sequential, and so faster.
    type_i_rows = np.concatenate([np.flatnonzero(is_type_i & ~is_red), np.flatnonzero(is_red)])
    type_ii_rows = np.flatnonzero(~is_type_i)
    rows = np.concatenate([type_i_rows, type_ii_rows])
    methylated, unmethylated = (_parse_addresses(columns[name], path) for name in ("methylated", "unmethylated"))
    probes, probe_indices = _group_replicates(ids, path)
    addresses, types = _parse_controls(control_section)
    return Manifest(
        array=array,
        source=str(path),
        probes=probes,
        probe_indices=probe_indices[rows],
        type_i_addresses=np.stack([methylated[type_i_rows], unmethylated[type_i_rows]]),
        type_ii_addresses=unmethylated[type_ii_rows],
        is_red=is_red[type_i_rows],
        extends_c=match_cells("extensions", "^C$")[type_i_rows],
        extends_t=match_cells("extensions", "^T$")[type_i_rows],
        is_cpg=_convert_mask(pc.starts_with(ids, "cg"))[rows],
        is_snp=_convert_mask(pc.starts_with(ids, "rs"))[rows],
        is_on_x=match_cells("chromosomes", "^(chr)?X$")[rows] & bool(array.assembly),
        is_on_y=match_cells("chromosomes", "^(chr)?Y$")[rows] & bool(array.assembly),
        control_addresses=addresses,
        control_types=types,
    )


def _parse_controls(section: bytes) -> tuple[Ints, NDArray[np.str_]]:
    lines = section.decode(errors="replace").splitlines()
    rows = [cells for cells in csv.reader(lines) if len(cells) > 1 and cells[0].isdecimal() and len(cells[0]) < 10]
    return np.array([int(cells[0]) for cells in rows], np.int32), np.array([cells[1].upper() for cells in rows], str)


def _read_columns(
    path: Path, required: Mapping[str, Sequence[str]], optional: Mapping[str, Sequence[str]]
) -> tuple[dict[str, Any], bytes]:
    """Arrow arrays of strings by name, and the text of any section of controls."""
    with open_lines(path) as lines:
        head = read_head(enumerate(lines, 1), path)
    for header_line, cells in head.split_rows():  # noqa: B007
        keys = list(map(normalise_column_name, cells))
        indices = {
            name: str(keys.index(key))
            for name, aliases in {**required, **optional}.items()
            if (key := next((alias for alias in aliases if alias in keys), None))
        }
        if indices.keys() >= required.keys():
            break
    else:
        raise InputError(f"{path} is not a manifest. One needs the columns Probe_ID, M, U and col, or Illumina's.")
    with translate_read_errors(path), xopen(path, "rb", threads=0) as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6:,} MB, the limit for a manifest. Check that it is one.")
    content, _, control_section = content.partition(CONTROL_SECTION)
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(use_threads=False, skip_rows=header_line, column_names=map(str, range(len(keys)))),
            arrow_csv.ParseOptions(delimiter=head.separator),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(indices.values(), pa.string()), include_columns=list(indices.values())
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} has a row that does not fit its header ({error}). Get a fresh copy.") from None
    return {name: table.column(index).combine_chunks() for name, index in indices.items()}, control_section


def _convert_integers(array: Any) -> Ints:
    """The values of an Arrow array, without `to_numpy`, which imports pandas. A null has an arbitrary value."""
    return np.frombuffer(array.buffers()[1], str(array.type))[array.offset : array.offset + len(array)]


def _convert_mask(array: Any) -> Bools:
    return _convert_integers(array.cast(pa.uint8())).astype(bool)


def _parse_addresses(cells: Any, path: Path) -> Ints:
    is_number = pc.ascii_is_decimal(cells)
    texts = cells.filter(pc.invert(is_number)).unique().to_pylist()
    addresses = np.full(len(cells), NO_ADDRESS, np.int32)
    try:
        if invalid := [text for text in texts if text.strip().upper() not in ("", "NA", ".")]:
            raise pa.ArrowInvalid(f"'{invalid[0][:40]}'")
        addresses[_convert_mask(is_number)] = _convert_integers(cells.filter(is_number).cast(pa.int32()))
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} has a bead address that is not a 32-bit integer: {error}. Correct it.") from None
    return addresses


def _group_replicates(ids: Any, path: Path) -> tuple[Any, Ints]:
    """The distinct IDs without suffixes or controls, and each row's index among them."""
    is_probe_row = pc.invert(pc.starts_with(ids, "ctl"))
    ids = ids.filter(is_probe_row)
    if (
        not len(ids)
        or not 0 < pc.min(lengths := pc.binary_length(ids)).as_py() <= pc.max(lengths).as_py() <= MAX_ID_BYTES
    ):
        raise InputError(f"{path} must have probes, each with an ID of 1 to {MAX_ID_BYTES} characters.")
    if pc.any(pc.match_substring(ids, "_")).as_py():
        ids = pc.replace_substring_regex(ids, REPLICATE_SUFFIX, "", max_replacements=1)
    encoded = ids.dictionary_encode()
    width = pc.max(pc.binary_length(encoded.dictionary)).as_py()
    padded = pc.ascii_rpad(encoded.dictionary, width, "\0")
    probes = np.frombuffer(padded.buffers()[2], f"S{width}", len(padded))
    indices = np.full(len(is_probe_row), len(probes), np.intp)
    indices[_convert_mask(is_probe_row)] = _convert_integers(encoded.indices)
    return probes, indices
