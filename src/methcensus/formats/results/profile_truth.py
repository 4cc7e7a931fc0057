"""P.truth.tsv.gz: the methylation level of each simulated population at each site."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, get_contig_indices, get_positions, make_loci
from methcensus.core.errors import InputError
from methcensus.formats.io.tabix import encode_rows, open_table_writer
from methcensus.formats.metadata import format_metadata, parse_metadata
from methcensus.formats.tables.column_parser import CONTIG, DECIMAL, INTEGER, MILLION, ColumnReader, read_first_lines
from methcensus.formats.tables.column_writer import Column
from methcensus.simulation.subpopulations import Populations


def list_level_columns(n_populations: int) -> list[str]:
    minors = [f"minor{number}_level" if number > 1 else "minor_level" for number in range(1, n_populations)]
    return [*minors, "major_level"]


def find_level_columns(header: Sequence[str], source: object) -> list[str]:
    """The level columns of `header`, with the minor populations first."""
    names = list_level_columns(max(sum(name.endswith("_level") for name in header), 1))
    if not {"chrom", "start", *names} <= set(header):
        raise InputError(f"{source} needs the columns chrom, start, major_level and optionally minor_level.")
    return names


def write_populations(path: Path, populations: Populations) -> None:
    names, loci = list_level_columns(populations.levels.shape[1]), populations.loci
    header = format_metadata("populations", {"fractions": ",".join(f"{value:.6g}" for value in populations.fractions)})
    header += "\t".join(["#chrom", "start", "end", *names]) + "\n"
    coordinates = (
        Column.from_names(get_contig_indices(loci), populations.contigs),
        get_positions(loci),
        get_positions(loci) + 2,
    )
    levels = [Column(np.rint(10_000 * column).astype(np.int64), decimals=4) for column in populations.levels.T]
    with open_table_writer(path, header, populations.contigs, columns=None) as writer:
        writer.write_rows(encode_rows([*coordinates, *levels], loci, loci + 2))


def read_populations(path: Path | Populations) -> Populations:
    if isinstance(path, Populations):  # converted from a DataFrame
        return path
    lines = read_first_lines(path)
    n_metadata = next((index for index, line in enumerate(lines) if not line.startswith("##")), 0)
    metadata = parse_metadata(lines[:n_metadata], path)
    header = "".join(lines[n_metadata : n_metadata + 1]).lower().removeprefix("#").split()
    names = find_level_columns(header, path)
    dtypes = {"chrom": CONTIG, "start": INTEGER, **dict.fromkeys(names, DECIMAL)}
    reader = ColumnReader(path, {name: (header.index(name), dtype) for name, dtype in dtypes.items()}, n_metadata + 1)
    rows = [np.c_[chunk.contigs, *(chunk[name] for name in ("start", *names))] for chunk in reader]
    table = np.concatenate(rows) if rows else np.zeros((0, 3), np.int64)
    if not len(table) or table.min() < 0 or table[:, 1].max() > MAX_POSITION or table[:, 2:].max() > MILLION:
        raise InputError(f"{path} must have a position, and levels from 0 to 1, in each row.")
    try:
        fractions = tuple(float(value) for value in metadata.get("fractions", "").split(",") if value)
    except ValueError:
        raise InputError(f"{path} has values in ##fractions that are not numbers.") from None
    return Populations.from_rows(reader.contigs, make_loci(table[:, 0], table[:, 1]), table[:, 2:] / MILLION, fractions)
