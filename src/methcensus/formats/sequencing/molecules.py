"""Long molecules from an XMAP, fragments, a DataFrame or a molecule table (`id chrom start end labels`, no header)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from methcensus.core.binary import read_u8
from methcensus.core.coordinates import MAX_POSITION, POSITION_MASK, get_contig_indices, get_positions, make_loci
from methcensus.core.dtypes import I64, U8, I64x2, compute_offsets
from methcensus.core.errors import InputError
from methcensus.core.jit import helper, kernel
from methcensus.core.molecules import Molecules
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.io import bgzf
from methcensus.formats.metadata import FORMAT_PREFIX, parse_metadata
from methcensus.formats.names import ALIGNMENT_SUFFIXES, SEQUENCING_FORMATS
from methcensus.formats.sequencing.bionano import OpticalMaps, is_xmap
from methcensus.formats.tables.column_parser import (
    CONTIG,
    INTEGER,
    SPAN,
    SPAN_BITS,
    ColumnReader,
    read_first_lines,
    read_integer,
)
from methcensus.formats.tables.column_writer import Column, StringArray, render_rows, write_digits
from methcensus.pairs.options import BionanoOptions

if TYPE_CHECKING:
    import pandas as pd

# The labels are parsed from the offset of the `end` cell, because a molecule without labels has no cell for them.
_COLUMNS = {"chrom": (1, CONTIG), "start": (2, INTEGER), "end": (3, SPAN)}
_ROW = re.compile(r'\S+\s+\S*[^\s+-]\s+\d+\s+\d+(\s+"?[-\d,.]*"?)?\s*')
NEWLINE, SPACE, QUOTE, COMMA, MINUS, DOT = b'\n ",-.'


@dataclass
class MoleculeSource:
    """`dropped` and `warnings` are complete once `batches` is exhausted. Batches share one growing list of contigs."""

    name: str
    format: str
    batches: Iterable[Molecules] = ()
    assembly: str | None = None
    optical: bool = True
    dropped: Counter[str] = field(default_factory=Counter)
    contig_lengths: dict[str, int] = field(default_factory=dict)  # if the file declares them
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.name


def open_molecule_sources(
    inputs: Sequence[Path | MoleculeSource], options: BionanoOptions, temp_directory: Path
) -> list[MoleculeSource]:
    """All inputs must be from one assay."""
    if len(inputs) > 1 and options.query_cmap:
        raise InputError("--query-cmap applies to one XMAP. Put each XMAP's _q.cmap in the XMAP's directory instead.")
    sources = [_open_file(item, options, temp_directory) if isinstance(item, Path) else item for item in inputs]
    if len({source.optical for source in sources}) > 1:
        raise InputError("optical maps and reads measure different sites, so they cannot be combined.")
    return sources


def _open_file(path: Path, options: BionanoOptions, temp_directory: Path) -> MoleculeSource:
    if path.suffix.lower() in ALIGNMENT_SUFFIXES:
        raise InputError(f"{path} contains reads. Run read-call --fragments on it, and give the fragments.")
    if is_xmap(lines := read_first_lines(path)):
        maps = OpticalMaps(path, options, temp_directory)
        return MoleculeSource(str(path), "xmap", maps, maps.assembly, True, maps.dropped, maps.contig_lengths)
    if lines and lines[0].startswith(("# CMAP", "# BNX")):
        raise InputError(f"{path} contains unaligned maps. Give their alignment, the XMAP file.")
    data_lines = [index for index, line in enumerate(lines) if line.strip() and not line.startswith("#")]
    first_row = next((index for index in data_lines[:3] if _ROW.fullmatch(lines[index])), None)
    if first_row is None or parse_metadata(lines, path).get("format", "").startswith(FORMAT_PREFIX):
        return _open_fragments(path)
    source = MoleculeSource(str(path), "molecules")
    source.batches = _read_table_batches(ColumnReader(path, _COLUMNS, first_row), source)
    return source


def _open_fragments(path: Path) -> MoleculeSource:
    from methcensus.formats.dialect_detection import detect_dialect
    from methcensus.formats.sequencing.calls import CallsFile

    if (dialect := detect_dialect(path)) is None or dialect.format not in SEQUENCING_FORMATS:
        table = "a tab-separated molecule table (id, chrom, start, end, labels)"
        raise InputError(f"{path} is not an XMAP, read-call's fragments, or {table}.")
    if (calls := CallsFile(path)).has_cpg_numbers:
        raise InputError(f"{path} has CpG indices instead of genome coordinates. Give read-call's fragments.")
    batches = map(Molecules.from_fragments, calls.iter_fragments())
    return MoleculeSource(str(path), calls.format, batches, calls.assembly, optical=False)


def _read_table_batches(reader: ColumnReader, source: MoleculeSource) -> Iterator[Molecules]:
    for chunk in reader:
        origins, calls = make_loci(chunk.contigs, 0), np.empty(len(chunk.text) // 2, np.int64)
        rows = np.zeros((3, len(origins)), np.int64)
        valid_count = _parse_labels(chunk.text, chunk["end"] >> SPAN_BITS, origins, rows, calls)
        ends, label_counts, negative_counts = rows
        is_invalid = (ends < chunk["start"]) | (ends > MAX_POSITION) | (np.arange(len(ends)) >= valid_count)
        if is_invalid.any():
            locus = f"{reader.contigs[chunk.contigs[is_invalid][0]]}:{chunk['start'][is_invalid][0]}"
            raise InputError(f"{source} is damaged: the molecule at {locus} has an invalid end or list of labels.")
        source.dropped["labels_before_contig"] += int(negative_counts.sum())
        starts, bounds = origins + chunk["start"], compute_offsets(label_counts)
        yield Molecules(reader.contigs, starts, origins + ends, bounds, calls[: bounds[-1]], True).sort_calls()
    source.warnings += reader.warnings


def read_molecules_frame(frame: pd.DataFrame, name: str) -> MoleculeSource:
    """`labels` has an array of positions in each cell. Reads also have `methylated`, with a state for each position."""
    from methcensus.formats.tables.dataframe import require_columns, wrap_frame

    require_columns(frame, ("chrom", "start", "end", "labels"), name)
    spans, optical = read_regions(wrap_frame(frame[["chrom", "start", "end"]], name)), "methylated" not in frame
    labels = [np.ravel(cell) for cell in frame["labels"]]
    positions, lengths = np.concatenate(labels), np.array([len(cell) for cell in labels])
    if positions.dtype.kind not in "iuf" or not ((positions >= 0) & (positions <= MAX_POSITION)).all():
        raise InputError(f"in {name}, each 'labels' cell must be a list of positions from 0 to {MAX_POSITION:,}.")
    calls = 2 * (np.repeat(spans.starts - get_positions(spans.starts), lengths) + positions.astype(np.int64))
    if not optical:
        states = [np.ravel(cell) for cell in frame["methylated"]]
        if list(map(len, states)) != lengths.tolist() or not np.isin(values := np.concatenate(states), (0, 1)).all():
            raise InputError(f"in {name}, each 'methylated' cell must have one boolean for each position in 'labels'.")
        calls += values.astype(np.int64)
    molecules = Molecules(spans.contigs, spans.starts, spans.ends, compute_offsets(lengths), calls, optical)
    return MoleculeSource(name, "frame", [molecules.sort_calls()], spans.assembly, optical)


def make_molecules_frame(batches: Iterable[Molecules], assembly: str | None = None) -> pd.DataFrame:
    """The inverse of `read_molecules_frame`, with an `id` column if the molecules have IDs."""
    import pandas as pd

    frames = []
    for batch in filter(len, batches):
        chroms, boundaries = np.array(batch.contigs)[get_contig_indices(batch.starts)], batch.bounds[1:-1]
        columns = {
            "id": batch.ids,
            "chrom": chroms,
            "start": get_positions(batch.starts),
            "end": get_positions(batch.ends),
        }
        cells: dict[str, Any] = {"labels": np.split(get_positions(batch.calls >> 1), boundaries)}
        cells["methylated"] = None if batch.optical else np.split(batch.calls % 2 == 1, boundaries)
        frames.append(pd.DataFrame({name: values for name, values in (columns | cells).items() if values is not None}))
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs["assembly"] = assembly
    return frame


def write_molecules(path: Path, batches: Iterable[Molecules]) -> int:
    """Molecules that have no IDs are numbered from 1. Returns the number of molecules."""
    row_count = 0
    with path.open("wb") as stream:
        for molecules in batches:
            rows = np.arange(len(molecules))
            labels = StringArray(np.empty(11 * len(molecules.calls), np.uint8), np.zeros_like(molecules.bounds))
            _format_labels(molecules.bounds, molecules.calls, labels.characters, labels.bounds)
            ids = rows + row_count + 1 if molecules.ids is None else molecules.ids
            chroms = Column.from_names(get_contig_indices(molecules.starts), molecules.contigs)
            span = (chroms, get_positions(molecules.starts), get_positions(molecules.ends))
            stream.writelines(
                bgzf.compress_blocks(render_rows([ids, *span, Column(rows, texts=labels)], len(rows))[0].data)
            )
            row_count += len(rows)
        stream.write(bgzf.EOF_BLOCK)
    return row_count


@helper
def _skip_whitespace(text: U8, offset: int) -> int:
    while (read_u8(text, offset) <= SPACE and read_u8(text, offset) != NEWLINE) or read_u8(text, offset) == QUOTE:
        offset += 1
    return offset


@kernel
def _parse_labels(text: U8, cell_offsets: I64, origins: I64, rows: I64x2, calls: I64) -> int:
    """Fill `rows` with each row's end, label count and negative label count. Returns the number of valid rows."""
    call_count = 0
    for row in range(len(cell_offsets)):
        rows[0, row], offset = read_integer(text, cell_offsets[row])
        if read_u8(text, offset) > SPACE:
            return row
        offset, first_call = _skip_whitespace(text, offset), call_count
        offset += read_u8(text, offset) == DOT
        while read_u8(text, offset) > QUOTE:
            is_negative = read_u8(text, offset) == MINUS
            position, end = read_integer(text, offset + is_negative)
            if end == offset + is_negative or position > MAX_POSITION:
                return row
            calls[call_count] = 2 * (origins[row] + position)
            call_count += 1 - is_negative
            rows[2, row] += is_negative
            offset = end + (read_u8(text, end) == COMMA)
        if read_u8(text, _skip_whitespace(text, offset)) != NEWLINE:
            return row
        rows[1, row] = call_count - first_call
        if call_count > first_call and calls[first_call] > calls[call_count - 1]:  # a reversed molecule
            for step in range((call_count - first_call) // 2):
                left, right = first_call + step, call_count - 1 - step
                calls[left], calls[right] = calls[right], calls[left]
    return len(cell_offsets)


@kernel
def _format_labels(bounds: I64, calls: I64, text: U8, text_bounds: I64) -> None:
    offset = 0
    for molecule in range(len(bounds) - 1):
        for index in range(bounds[molecule], bounds[molecule + 1]):
            text[offset] = COMMA
            offset = write_digits(text, offset + (index > bounds[molecule]), calls[index] >> 1 & POSITION_MASK, 1)
        text_bounds[molecule + 1] = offset
