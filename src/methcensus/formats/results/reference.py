"""References: a plain table of markers × cell types, a UXM atlas, or ours with its further columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import get_positions
from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, require_unique
from methcensus.core.matrix import Matrix, normalise_marker_id
from methcensus.core.reference import INVARIANT, LEVEL, UXM, Reference, Replicates
from methcensus.formats.genome.regions import COLUMN_ALIASES, make_coordinate_columns, parse_regions
from methcensus.formats.metadata import format_metadata
from methcensus.formats.microarray.layout import list_declared_types
from methcensus.formats.microarray.matrix import open_matrix
from methcensus.formats.tables.delimited import write_tsv
from methcensus.formats.tables.reader import Table, normalise_column_name
from methcensus.formats.tables.stored import TableInput

LAYERS = ("depth:", "binary:", "replicate:", "info:")
RESERVED = ("chrom", "start", "end", "marker", "name", "target", "direction", "sample", "unknown", "weight", INVARIANT)
DECIMALS = 6


def read_reference(path: TableInput, name: str | None = None) -> Reference:
    """`name` replaces the path in messages."""
    with open_matrix(path, joins_coordinates=False) as reader:
        matrix, names = replace(reader.read_rows(None), source=name or str(path)), reader.layout.names
    contigs = [
        index for index, name in enumerate(names) if normalise_column_name(name) in ("chrom", *COLUMN_ALIASES["chrom"])
    ]
    if contigs[:1] == [reader.layout.id_column] and not reader.layout.long_columns:  # regions with no names
        coordinates = {names[contigs[0]]: matrix.markers} | matrix.annotations
        matrix = replace(matrix, markers=[""] * len(matrix.markers), annotations=coordinates)
    if len(contigs) > 1 and not list_declared_types(
        names
    ):  # CelFiE's input has its samples first, and then the coordinates again
        retained = [index for index, name in enumerate(matrix.columns) if name in names[contigs[1] :]]
        matrix = replace(
            matrix, columns=[matrix.columns[index] for index in retained], values=matrix.values[:, retained]
        )
    return parse_reference(matrix, reader.head.metadata)


def parse_reference(matrix: Matrix, metadata: Mapping[str, str]) -> Reference:
    numeric = dict(zip(matrix.columns, matrix.values.T, strict=True))
    texts = {normalise_column_name(name): cells for name, cells in matrix.annotations.items()}
    for name in [name for name in numeric if name.lower() in ("target", "direction")]:  # too short to tell, or numbers
        texts[name.lower()] = [f"{value:g}" if value == value else "" for value in numeric[name]]
    declared_types = list_declared_types(numeric)
    weight_columns = [name for name in numeric if name.lower() in ("weight", "weights") and name not in declared_types]
    indices = [
        index
        for index, name in enumerate(matrix.columns)
        if not name.startswith(LAYERS) and name.lower() not in texts and name not in weight_columns
    ]
    types = [matrix.columns[index] for index in indices]
    known = {
        "target",
        "direction",
        "endcpg",
        "probes",
        *COLUMN_ALIASES,
        *(alias for names in COLUMN_ALIASES.values() for alias in names),
    }
    unused = {
        n: c
        for n, c in matrix.annotations.items()
        if normalise_column_name(n) not in known and not n.startswith(LAYERS)
    }
    levels = replace(matrix, columns=types, values=matrix.values[:, indices], annotations=unused)
    reference = Reference(
        levels,
        texts.get("target"),
        replicates=_get_replicates(numeric, types),
        depths=_get_layer(numeric, "depth:", types),
        binary=_get_layer(numeric, "binary:", types),
        normalisation=texts.get("info:normalisation", ["none"])[0],
        weights=_get_weights(matrix, weight_columns),
        probes=_parse_probes(texts["probes"], matrix.source) if "probes" in texts else None,
    )
    if any(name.lower().endswith(("_meth", "_methylated")) for name in set(types) - declared_types):
        reference = _convert_counts(reference)
    return _add_coordinates(reference, texts, metadata)


def _get_weights(matrix: Matrix, column_names: list[str]) -> Floats | None:
    """A missing weight is 0."""
    if not column_names:
        return None
    if len(column_names) > 1:
        raise InputError(f"{matrix.source} has several columns of weights: {', '.join(column_names)}. Keep one.")
    weights = matrix.values[:, matrix.columns.index(column_names[0])]
    if len(invalid_rows := np.flatnonzero((weights < 0) | np.isinf(weights))):
        raise InputError(
            f"{matrix.source} has the weight {weights[invalid_rows[0]]:g} in row {invalid_rows[0] + 1}. "
            "A weight must be finite and at least 0."
        )
    return np.nan_to_num(weights)


def _parse_probes(cells: list[str], source: str) -> list[list[str]]:
    probes = [list(map(normalise_marker_id, re.findall(r"[^\s,;|]+", cell))) for cell in cells]
    require_unique([probe for group in probes for probe in group], "probe", f"the column 'probes' of {source}")
    return probes


def _convert_counts(reference: Reference) -> Reference:
    from methcensus.formats.sequencing.wide import pair_columns  # needs numba, which other references do without

    table = reference.levels
    pairs = pair_columns(table.columns, table.source)
    methylated, total = (table.values[:, list(indices)] for indices in zip(*pairs.values(), strict=True))
    levels = np.divide(methylated, total, out=np.full_like(total, np.nan), where=total > 0)
    return replace(reference, levels=replace(table, columns=list(pairs), values=levels), depths=total)


def _get_layer(columns: Mapping[str, Floats], layer: str, types: list[str]) -> Floats | None:
    is_complete = types and all(layer + name in columns for name in types)
    return np.column_stack([columns[layer + name] for name in types]) if is_complete else None


def _get_replicates(columns: Mapping[str, Floats], types: list[str]) -> Replicates | None:
    matches: dict[str, tuple[str, str]] = {}
    for name in sorted(types, key=len):  # so that the type `T:naive` takes precedence over `T`
        start = f"replicate:{name}:"
        matches |= {
            column_name: (column_name[len(start) :], name) for column_name in columns if column_name.startswith(start)
        }
    column_names = [column_name for column_name in columns if column_name in matches]
    if not column_names:
        return None
    samples, cell_types = zip(*(matches[column_name] for column_name in column_names), strict=True)
    return Replicates(
        list(samples), list(cell_types), np.column_stack([columns[column_name] for column_name in column_names])
    )


def _add_coordinates(reference: Reference, texts: dict[str, list[str]], metadata: Mapping[str, str]) -> Reference:
    columns = {name: texts[key] for name, aliases in COLUMN_ALIASES.items() for key in (*aliases, name) if key in texts}
    if not {"chrom", "start", "end"} <= set(columns):
        return reference
    markers = reference.levels.markers
    lines = list(range(len(metadata) + 2, len(metadata) + 2 + len(markers)))
    table = Table(Path(reference.levels.source), lines, columns | {"name": markers}, texts, True, dict(metadata))
    has_cpg_numbers = "startcpg" in texts and "endcpg" in texts
    numbers = (
        np.column_stack([table.parse_integers(n, 1, 1 << 31) for n in ("startcpg", "endcpg")])
        if has_cpg_numbers
        else None
    )
    # wgbstools numbers the CpGs in its tables of levels too, but only an atlas has targets and directions.
    is_atlas = has_cpg_numbers and ("direction" in texts or "target" in texts)
    measure = metadata.get("measure", UXM if is_atlas else LEVEL)
    if measure not in (LEVEL, UXM) or not metadata.get("min_sites", "4").isdecimal():
        raise InputError(f"{reference.levels.source} has a ##measure or ##min_sites line that is not understood.")
    directions = texts.get("direction", ["U"] * len(markers))
    regions = parse_regions(table)
    return replace(
        reference,
        levels=replace(reference.levels, markers=regions.names),
        regions=regions,
        measure=measure,
        min_sites=int(metadata.get("min_sites", "4")),
        counts_m=np.array([text.upper() == "M" for text in directions]) if measure == UXM else None,
        cpg_numbers=numbers,
    )


def make_reference_columns(reference: Reference) -> dict[str, list[object]]:
    """The table that is written, by column name."""
    columns: dict[str, list[object]] = dict(make_coordinate_columns(reference.regions)) if reference.regions else {}
    columns["marker"] = list(reference.levels.markers)
    if reference.targets:
        columns["target"] = list(reference.targets)
    if reference.counts_m is not None:
        columns["direction"] = ["M" if is_m else "U" for is_m in reference.counts_m.tolist()]
    tables = {"": reference.levels.values, "binary:": reference.binary, "depth:": reference.depths}
    for layer, table in tables.items():
        if table is not None:
            columns |= zip((layer + name for name in reference.cell_types), _round_columns(table), strict=True)
    if replicates := reference.replicates:
        column_names = map("replicate:{}:{}".format, replicates.cell_types, replicates.samples, strict=True)
        columns |= zip(column_names, _round_columns(replicates.values), strict=True)
    if reference.weights is not None:
        columns["weight"] = reference.weights.tolist()
    if reference.probes:
        columns["probes"] = [" ".join(probes) for probes in reference.probes]
    if reference.normalisation != "none":
        columns["info:normalisation"] = [reference.normalisation] * len(reference.levels.markers)
    return columns | {f"info:{name}": column for name, column in reference.info.items()}


def _round_columns(table: Floats) -> list[list[object]]:
    return table.astype(float).round(DECIMALS).T.tolist()


def write_reference(path: Path, reference: Reference) -> None:
    columns = make_reference_columns(reference)
    if reference.regions and reference.cpg_numbers is not None:  # a table with CpG numbers counts its starts from 1
        numbers = dict(zip(("startCpG", "endCpG"), reference.cpg_numbers.T.tolist(), strict=True))
        columns |= {"start": (get_positions(reference.regions.starts) + 1).tolist(), **numbers}
    header, metadata = list(columns), ""
    if reference.regions:
        header[0] = "#chrom"
        min_sites = reference.min_sites if reference.measure == UXM else None
        attributes = {"assembly": reference.regions.assembly, "measure": reference.measure, "min_sites": min_sites}
        metadata = format_metadata("reference", attributes)
    write_tsv(path, header, zip(*columns.values(), strict=True), metadata)
