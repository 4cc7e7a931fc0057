"""Fragment formats: a reader for methcensus, pat, epiread and epiBED files, and encoders for the first two."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus.core.binary import read_u8
from methcensus.core.coordinates import MAX_POSITION, get_contig_indices, get_positions, make_loci, match_contigs
from methcensus.core.dtypes import I64, U8, Bools, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.fragments import MAX_HAPLOTYPE, MAX_PHASE_SET, Fragments, decode_phases, encode_phases
from methcensus.core.jit import kernel
from methcensus.core.library_quality import LibraryQuality
from methcensus.formats.dialect_detection import DetectedDialect
from methcensus.formats.genome.known_sites import AT_G, GenomeSites
from methcensus.formats.io.tabix import EncodedRows, encode_rows
from methcensus.formats.metadata import format_metadata
from methcensus.formats.sequencing.quality_lines import format_quality
from methcensus.formats.tables import column_parser as parser
from methcensus.formats.tables.column_parser import CONTIG, INTEGER, SPAN, SPAN_BITS, WORD, Chunk, ColumnReader
from methcensus.formats.tables.column_writer import Column, StringArray, write_digits

COLUMNS = ("chrom", "start", "end", "copies", "calls", "offsets")
PHASE_COLUMNS = ("haplotype", "phase_set")  # optional, after COLUMNS
CALL_CODES, PAT_CODES = np.frombuffer(b"UM", np.uint8), np.frombuffer(b"TC", np.uint8)  # by methylation state
PAT_INDEX_COLUMNS = (0, 1, 2, 2)  # as `tabix.BED_COLUMNS`
COMMA, DOT = b",."
MAX_COPIES = 1 << 31
NO_CALL, INVALID_CODE = 2, 3
_STATES = np.full(256, INVALID_CODE, np.int64)  # by character
_STATES[list(b"UT")], _STATES[list(b"MCH")], _STATES[list(b".-N")] = 0, 1, NO_CALL
_NUMBERED_CONTIG = re.compile(r"(?:chr)?(\d+|X|Y|M|MT)")
_START = {"start": (1, INTEGER)}
_COLUMN_SPECS = {
    "fragments": _START | {"end": (2, INTEGER), "copies": (3, INTEGER), "calls": (4, SPAN), "offsets": (5, SPAN)},
    "pat": _START | {"calls": (2, SPAN), "copies": (3, INTEGER)},
    "epiread": {"offsets": (6, SPAN), "calls": (7, SPAN)},
    "epibed": _START | {"strand": (5, WORD), "calls": (6, SPAN)},
}
type FragmentFilter = Callable[[list[str], I64, I64], Bools]  # takes the contigs, first loci and last loci


def format_fragments_header(
    assembly: str | None, has_phases: bool = False, quality: LibraryQuality | None = None
) -> str:
    columns = COLUMNS + PHASE_COLUMNS if has_phases else COLUMNS
    metadata = {"assembly": assembly, **format_quality(quality)}
    return format_metadata("fragments", metadata) + "#" + "\t".join(columns) + "\n"


def format_calls(fragments: Fragments) -> tuple[StringArray, StringArray]:
    """The `calls` and `offsets` columns."""
    offsets = StringArray(np.empty(11 * len(fragments.calls), np.uint8), np.zeros_like(fragments.bounds))
    _format_offsets(fragments.bounds, fragments.calls, offsets.characters, offsets.bounds)
    return StringArray(CALL_CODES[fragments.calls & 1], fragments.bounds), offsets


def encode_fragments(fragments: Fragments) -> EncodedRows:
    starts, ends, rows = fragments.first_loci, fragments.last_loci + 2, np.arange(len(fragments))
    calls, offsets = (Column(rows, texts=texts) for texts in format_calls(fragments))
    chrom = Column.from_names(get_contig_indices(starts), fragments.contigs)
    phases = () if fragments.phases is None else decode_phases(fragments.phases)
    return encode_rows(
        [chrom, get_positions(starts), get_positions(ends), fragments.copies, calls, offsets, *phases], starts, ends
    )


@kernel
def _format_offsets(bounds: I64, calls: I64, text: U8, text_bounds: I64) -> None:
    offset = 0
    for fragment in range(len(bounds) - 1):
        for index in range(bounds[fragment], bounds[fragment + 1]):
            offset = write_digits(text, offset, (calls[index] >> 1) - (calls[bounds[fragment]] >> 1), 1)
            text[offset] = COMMA
            offset += 1
        offset -= 1
        text_bounds[fragment + 1] = offset


def iter_fragments(
    path: Path,
    detected: DetectedDialect,
    genome: GenomeSites | None,
    row_filter: FragmentFilter | None,
    threads: int,
    read_texts: parser.TextReader | None = None,
) -> Iterator[tuple[Fragments, int]]:
    """Batches, each with the number of molecules that `row_filter` rejected.

    They share one growing list of contigs. Without `genome`, a pat file's positions are its CpG numbers.
    """
    pat_genome = genome if detected.format == "pat" else None
    column_specs = {"chrom": (0, CONTIG), **_COLUMN_SPECS[detected.format]}
    if detected.format == "fragments":
        column_specs |= _find_phase_columns(path, detected.header_lines)
    reader = ColumnReader(path, column_specs, detected.header_lines, threads=threads, read_texts=read_texts)
    for chunk in reader:
        if "copies" in chunk.columns:
            _check_range(chunk["copies"], MAX_COPIES, path)
        skipped_count = 0
        if row_filter and "copies" in chunk.columns:  # these formats can be filtered before rows are decoded
            end_loci = _get_end_loci(chunk, path)
            if pat_genome:
                end_loci = [_map_cpg_numbers(loci, reader.contigs, pat_genome, path) for loci in end_loci]
            skipped_count = int(chunk["copies"].sum())
            chunk = chunk.take(np.flatnonzero(row_filter(reader.contigs, *end_loci)))
            skipped_count -= int(chunk["copies"].sum())
        lengths, positions, states = (_decode_epibed if detected.format == "epibed" else _decode_calls)(chunk, path)
        copies = chunk.columns.get("copies", np.ones_like(lengths))
        is_called = (states != NO_CALL) & np.repeat(copies > 0, lengths)
        _check_range(positions[is_called], MAX_POSITION, path)
        loci = make_loci(np.repeat(chunk.contigs, lengths), positions)
        if detected.format == "epibed":
            loci -= _find_calls_at_g(loci, lengths, reader.contigs, genome)
        if pat_genome:
            loci[is_called] = _map_cpg_numbers(loci[is_called], reader.contigs, pat_genome, path)
        phases = _read_phases(chunk, path) if "haplotype" in chunk.columns else None
        fragments = Fragments(reader.contigs, compute_offsets(lengths), 2 * loci + states, copies, phases)
        fragments = _merge_duplicate_calls(fragments.filter_calls(is_called))
        if row_filter and "copies" not in chunk.columns:
            mask = row_filter(reader.contigs, fragments.first_loci, fragments.last_loci)
            fragments, skipped_count = fragments.take_rows(np.flatnonzero(mask)), int(np.count_nonzero(~mask))
        yield fragments, skipped_count


def _find_phase_columns(path: Path, header_lines: int) -> dict[str, tuple[int, int]]:
    """The column specs of those PHASE_COLUMNS that the header names."""
    headers = (line.lower().split() for line in parser.read_first_lines(path)[:header_lines])
    names = next((names for names in headers if "offsets" in names), [])
    return {name: (names.index(name), INTEGER) for name in PHASE_COLUMNS if name in names}


def _read_phases(chunk: Chunk, path: Path) -> I64:
    haplotypes = chunk["haplotype"]
    phase_sets = chunk.columns.get("phase_set", np.zeros_like(haplotypes))
    for name, values, max_value in (("haplotype", haplotypes, MAX_HAPLOTYPE), ("phase_set", phase_sets, MAX_PHASE_SET)):
        if values.min(initial=0) < 0 or values.max(initial=0) > max_value:
            raise InputError(f"{path} is damaged: its {name} column must contain integers from 0 to {max_value:,}.")
    return encode_phases(haplotypes, phase_sets)


def _check_range(values: I64, max_value: int, path: Path) -> None:
    if values.min(initial=0) < 0 or values.max(initial=0) > max_value:
        raise InputError(f"{path} is damaged: it has a position or a count that is not possible.")


def _get_end_loci(chunk: Chunk, path: Path) -> list[I64]:
    starts = chunk["start"]
    ends = chunk["end"] - 2 if "end" in chunk.columns else starts + _unpack_spans(chunk["calls"])[1] - 1
    for positions in (starts, ends):
        _check_range(positions, MAX_POSITION, path)
    return [make_loci(chunk.contigs, positions) for positions in (starts, ends)]


def _merge_duplicate_calls(fragments: Fragments) -> Fragments:
    """epiread lists a site twice where mates overlap. Calls that agree are merged, and others are dropped."""
    steps = np.diff(fragments.calls >> 1)
    steps[fragments.bounds[1:-1] - 1] = 1
    if (steps > 0).all():
        return fragments
    fragment_indices = np.repeat(np.arange(len(fragments)), fragments.lengths)
    calls = fragments.calls[np.lexsort((fragments.calls, fragment_indices))]
    starts = np.union1d(find_run_starts(calls >> 1), fragments.bounds[:-1])
    mask = np.zeros(len(calls), bool)
    mask[starts] = calls[starts] == calls[np.append(starts[1:], len(calls)) - 1]
    return replace(fragments, calls=calls).filter_calls(mask)


def _unpack_spans(column: I64) -> tuple[I64, I64]:
    return column >> SPAN_BITS, column & (1 << SPAN_BITS) - 1


def _decode_calls(chunk: Chunk, path: Path) -> tuple[I64, I64, I64]:
    starts, lengths = _unpack_spans(chunk["calls"])
    states = _STATES[chunk.text[concatenate_ranges(starts, lengths)]]
    if "offsets" in chunk.columns:
        positions = np.zeros(len(states), np.int64)
        is_valid = _parse_integer_lists(
            chunk.text, _unpack_spans(chunk["offsets"])[0], compute_offsets(lengths), positions
        )
        positions += np.repeat(chunk.columns.get("start", np.zeros_like(lengths)), lengths)
    else:
        positions, is_valid = concatenate_ranges(chunk["start"], lengths), True
    if not is_valid or (states == INVALID_CODE).any():
        raise InputError(f"{path} is damaged: a fragment's calls have unknown codes or do not match its positions.")
    return lengths, positions, states


@kernel
def _parse_integer_lists(text: U8, starts: I64, bounds: I64, values: I64) -> bool:
    for row in range(len(starts)):
        offset = starts[row] - 1
        if read_u8(text, offset + 1) == DOT and bounds[row + 1] == bounds[row] + 1:  # a read with no CpG
            continue
        for index in range(bounds[row], bounds[row + 1]):
            values[index], end = parser.read_integer(text, offset + 1)
            if end == offset + 1 or (read_u8(text, end) == COMMA) != (index + 1 < bounds[row + 1]):
                return False
            offset = end
    return True


def _decode_epibed(chunk: Chunk, path: Path) -> tuple[I64, I64, I64]:
    """epiBED has a code for each base, run-length encoded. It marks a bottom-strand call at the G."""
    text, lengths, positions, states = chunk.text.tobytes(), [], [], list[bool]()
    starts = chunk["start"] - (chunk["strand"] == parser.encode_word("-"))
    for position, offset, size in np.column_stack([starts, *_unpack_spans(chunk["calls"])]).tolist():
        previous_count = len(states)
        for code, repeats in re.findall(rb"(\D)(\d{0,9})", text[offset : offset + size]):
            if code in b"MU":
                positions.append(position)
                states.append(code == b"M")
            position += int(repeats or 1) * (code not in b"iacgt")  # those are inserted bases
        lengths.append(len(states) - previous_count)
    return np.array(lengths, np.int64), np.array(positions, np.int64), np.array(states, np.int64)


def _find_calls_at_g(loci: I64, lengths: I64, contigs: list[str], genome: GenomeSites | None) -> Bools:
    """From a modBAM, biscuit labels every read as top strand, and still marks a reverse read's calls at the G.

    Without `genome`, a read is reverse if more of its calls directly follow other reads' calls than precede them.
    """
    if genome:
        return genome.classify_loci(contigs, loci) == AT_G
    votes = np.isin(loci - 1, loci).astype(np.int64) - np.isin(loci + 1, loci)
    reads = np.repeat(np.arange(len(lengths)), lengths)
    return (np.bincount(reads, votes, len(lengths)) > 0)[reads]


def _map_cpg_numbers(numbered_loci: I64, names: list[str], genome: GenomeSites, path: Path) -> I64:
    contigs, numbers, loci = (
        get_contig_indices(numbered_loci),
        get_positions(numbered_loci),
        np.empty_like(numbered_loci),
    )
    genome_contigs = match_contigs(names, genome.contigs)
    for contig in np.unique(contigs[find_run_starts(contigs)]).tolist():
        mask, first_number = contigs == contig, genome.numbering.get(int(genome_contigs[contig]))
        indices = numbers[mask] - (first_number or 0)
        if (
            first_number is None
            or indices.min() < 0
            or indices.max() >= len(genome.get_positions(genome_contigs[contig]))
        ):
            raise InputError(
                f"{genome.fasta.path} looks like another assembly: the CpG numbers of {path} on "
                f"{names[contig]} are not that contig's. Give the FASTA that the pat file was made with."
            )
        loci[mask] = make_loci(contig, genome.get_positions(genome_contigs[contig])[indices])
    return loci


def list_numbered_contigs(names: Sequence[str]) -> list[int]:
    """The contigs whose CpGs wgbstools numbers, in its order: 1 to 22, X, Y, M."""
    labels = {index: match[1] for index, name in enumerate(names) if (match := _NUMBERED_CONTIG.fullmatch(name))}
    return sorted(labels, key=lambda n: (0, int(labels[n])) if labels[n].isdigit() else (1, "XYM".index(labels[n][0])))


def encode_pat(fragments: Fragments, positions: I64, first_number: int) -> EncodedRows:
    """For sorted fragments of one contig, whose CpGs are at `positions` and numbered from `first_number`."""
    numbers = np.searchsorted(positions, get_positions(fragments.calls >> 1)) + first_number
    first_numbers = numbers[fragments.bounds[:-1]]
    bounds = compute_offsets(numbers[fragments.bounds[1:] - 1] + 1 - first_numbers)
    codes = np.full(bounds[-1], ord("."), np.uint8)
    codes[numbers + np.repeat(bounds[:-1] - first_numbers, fragments.lengths)] = PAT_CODES[fragments.calls & 1]
    contigs = get_contig_indices(fragments.first_loci)
    patterns = Column(np.arange(len(fragments)), texts=StringArray(codes, bounds))
    chrom, loci = Column.from_names(contigs, fragments.contigs), make_loci(contigs, first_numbers)
    return encode_rows([chrom, first_numbers, patterns, fragments.copies], loci - 1, loci)
