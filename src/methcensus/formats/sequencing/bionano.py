"""Bionano's alignments (XMAP), maps (CMAP) and key file, read as molecules with labels in genome coordinates."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NoReturn

import numpy as np

from methcensus.core.binary import read_u8
from methcensus.core.coordinates import MAX_POSITION, recognise_assembly
from methcensus.core.dtypes import I64, U8, I64x2, compute_offsets, concatenate_ranges, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.jit import kernel
from methcensus.core.molecules import Molecules
from methcensus.formats.names import KEY_SUFFIX, QUERY_CMAP_SUFFIX, REFERENCE_CMAP_SUFFIX, XMAP_SIGNATURES
from methcensus.formats.tables.column_parser import (
    DECIMAL,
    INTEGER,
    MILLION,
    SPAN,
    SPAN_BITS,
    ColumnReader,
    read_first_lines,
    read_integer,
)
from methcensus.formats.tables.reader import read_table
from methcensus.pairs.label_mapping import POSITION_TOLERANCE, QUERY_MISMATCH, MapAlignments, Maps, map_labels
from methcensus.pairs.options import BionanoOptions

_CMAP = {"id": (0, INTEGER), "length": (1, DECIMAL), "channel": (4, INTEGER), "position": (5, DECIMAL)}
_ENDS = ("query_start", "query_end", "reference_start", "reference_end")
_XMAP = {"query": (1, INTEGER), "reference": (2, INTEGER), **{name: (i, DECIMAL) for i, name in enumerate(_ENDS, 3)}}
_XMAP |= {"confidence": (8, DECIMAL), "length": (10, DECIMAL), "channel": (12, INTEGER), "matches": (13, SPAN)}
_HUMAN_ASSEMBLIES = ("hg19", "hg38", "chm13")
OPEN, COMMA, CLOSE, QUOTE = b'(,)"'


def is_xmap(lines: list[str]) -> bool:
    return any(line.startswith(XMAP_SIGNATURES) for line in lines)


class OpticalMaps:
    """An iterable of batches of molecules. Each complete iteration fills in `dropped` and `qc`."""

    def __init__(self, xmap: Path, options: BionanoOptions, temp_directory: Path) -> None:
        self._xmap, self._options, self._temp_directory = xmap, options, temp_directory
        rows = [line.split() for line in read_first_lines(xmap) if line.strip() and line[0] != "#"]
        if rows and len(rows[0]) < len(_XMAP) + 1:
            raise InputError(f"{xmap} has no column of matched labels. Align again to get XMAP 0.2.")
        self._query_cmap = options.query_cmap or _require_companion(xmap, QUERY_CMAP_SUFFIX, "--query-cmap")
        self._reference_cmap = options.reference_cmap or _require_companion(
            xmap, REFERENCE_CMAP_SUFFIX, "--reference-cmap"
        )
        self._references = _read_reference_maps(self._reference_cmap)
        lengths = self._references.lengths.astype(np.int64)
        self._contigs = self._read_contig_names(options.key or _find_companion(xmap, KEY_SUFFIX), lengths)
        self.contig_lengths = dict(zip(self._contigs, lengths.tolist(), strict=True))
        self.assembly, self.dropped = recognise_assembly(self._contigs, lengths), Counter[str]()
        self.qc: dict[str, object] = {"assembly": self.assembly, "placed": 0, "dropped": self.dropped}

    def _read_contig_names(self, key: Path | None, map_lengths: I64) -> list[str]:
        map_ids, cmap = self._references.ids.tolist(), self._reference_cmap
        if key is None:
            names = [{23: "chrX", 24: "chrY"}.get(map_id, f"chr{map_id}") for map_id in map_ids]
            if recognise_assembly(names, map_lengths) not in _HUMAN_ASSEMBLIES:
                raise InputError(f"{cmap} has only numeric contig IDs. Give the file of their names with --key.")
            return names
        columns = ("CompntId", "CompntName", "CompntLength")
        table = read_table(key, dict.fromkeys(columns, ()), columns)
        key_ids, key_lengths = (table.parse_integers(name, 0, MAX_POSITION).tolist() for name in columns[::2])
        entries = dict(zip(key_ids, zip(table.get_nonempty_cells("CompntName"), key_lengths, strict=True), strict=True))
        for map_id, length in zip(map_ids, map_lengths.tolist(), strict=True):
            if map_id not in entries or abs(entries[map_id][1] - length) > POSITION_TOLERANCE:
                raise InputError(f"{key} is not the key of {cmap}: it has no map {map_id} of {length:,} bp.")
        return [entries[map_id][0].split()[0] for map_id in map_ids]

    def __iter__(self) -> Iterator[Molecules]:
        self.dropped.clear()
        cmap, channels = self._query_cmap, set()
        # The matched labels of a run take gigabytes, so they are buffered on disk while the query CMAP is streamed.
        with TemporaryFile(dir=self._temp_directory) as match_file:
            best = self._read_best_alignments(match_file)
            has_map = np.zeros(len(best["query"]), bool)
            for maps in _iterate_maps(cmap):
                rows = np.searchsorted(best["query"], maps.ids).clip(max=len(has_map) - 1)
                map_indices = np.flatnonzero(best["query"][rows] == maps.ids)
                self.dropped["maps_not_aligned"] += len(rows) - len(map_indices)
                rows = rows[map_indices]
                if has_map[rows].any() or len(np.unique(rows)) < len(rows):
                    raise InputError(f"{cmap} has two maps with one CMapId. Give each run's files separately.")
                has_map[rows] = True
                channels |= {channel for channel in (1, 2) if (maps.channels == channel).any()}
                yield self._map_batch({name: best[name][rows] for name in best}, map_indices, maps, match_file)
        if not has_map.all():
            self._raise_mismatch(cmap, f"it lacks {(~has_map).sum():,} of the {len(has_map):,} aligned molecules")
        self.qc["placed"] = len(has_map)
        self.dropped["maps_not_aligned"] -= self.dropped["below_min_confidence"] + self.dropped["below_min_aligned"]
        if not channels >= ({self._options.label_channel} if self._options.label_channel else {1, 2}):
            advice = "Give the two-colour maps (or --label-channel, to use the alignment's labels)."
            raise InputError(f"{cmap} has labels of only one colour, and so no methylation channel. {advice}")

    def _raise_mismatch(self, cmap: Path, reason: str) -> NoReturn:
        raise InputError(f"{cmap} does not match {self._xmap}: {reason}. Give the files of one alignment run.")

    def _read_best_alignments(self, match_file: IO[bytes]) -> dict[str, I64]:
        """The columns of each molecule's highest-confidence alignment, sorted by molecule ID."""
        parts, xmap = [], self._xmap
        for chunk in ColumnReader(xmap, _XMAP):
            part = {name: column.copy() for name, column in chunk.columns.items()}
            matches, counts = np.empty((len(chunk.text) // 5 + 1, 2), np.int64), np.zeros_like(part["query"])
            if not _parse_matches(chunk.text, part.pop("matches") >> SPAN_BITS, matches, counts):
                raise InputError(f"{xmap} is damaged: an alignment is not a list like (5,1)(6,2).")
            match_file.write(matches[: counts.sum()].astype(np.int32).data)
            parts.append(part | {"match_count": counts})
        match_file.flush()
        table = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        table["first_match"] = compute_offsets(table["match_count"])[:-1]
        order = np.lexsort((-table["confidence"], table["query"]))
        best = order[find_run_starts(table["query"][order])]
        is_confident = table["confidence"][best] >= self._options.min_confidence * MILLION
        aligned_lengths = np.abs(table["query_end"] - table["query_start"])[best]
        is_retained = is_confident & (aligned_lengths >= self._options.min_aligned * table["length"][best])
        self.dropped["lesser_alignments"] = len(order) - len(best)
        self.dropped["below_min_confidence"] = int((~is_confident).sum())
        self.dropped["below_min_aligned"] = int((is_confident & ~is_retained).sum())
        if not is_retained.any():
            raise InputError(
                f"none of the {len(best):,} molecules in {xmap} passes --min-confidence and --min-aligned."
            )
        return {name: table.pop(name)[best[is_retained]] for name in list(table)}

    def _map_batch(self, rows: dict[str, I64], map_indices: I64, maps: Maps, match_file: IO[bytes]) -> Molecules:
        reference_ids, query_ids, match_counts = self._references.ids, rows["query"], rows["match_count"]
        references = np.searchsorted(reference_ids, rows["reference"]).clip(max=len(reference_ids) - 1)
        if (is_absent := reference_ids[references] != rows["reference"]).any():
            self._raise_mismatch(self._reference_cmap, f"it lacks map {rows['reference'][is_absent][0]}")
        if (differs := np.abs(rows["length"] / MILLION - maps.lengths[map_indices]) > POSITION_TOLERANCE).any():
            self._raise_mismatch(self._query_cmap, f"the length of molecule {query_ids[differs][0]} differs")
        all_matches = np.memmap(match_file, np.int32, "r").reshape(-1, 2)
        matches = np.array(all_matches[concatenate_ranges(rows["first_match"], match_counts)], np.int64)
        ends = np.column_stack([rows[name] for name in _ENDS]) / MILLION
        alignments = MapAlignments(
            map_indices, references, rows["channel"], ends, compute_offsets(match_counts), matches
        )
        channel = self._options.label_channel
        molecules, statuses, dropped_count = map_labels(alignments, maps, self._references, self._contigs, channel)
        if len(invalid_rows := np.flatnonzero(statuses)):
            cmap = self._query_cmap if statuses[invalid_rows[0]] == QUERY_MISMATCH else self._reference_cmap
            self._raise_mismatch(cmap, f"the matched labels of molecule {query_ids[invalid_rows[0]]} differ")
        self.dropped["labels_beyond_alignment"] += dropped_count
        return molecules


def _find_companion(xmap: Path, suffix: str) -> Path | None:
    name = Path(xmap.name.removesuffix(".gz")).stem + suffix
    return next(filter(Path.exists, [xmap.with_name(name), xmap.with_name(f"{name}.gz")]), None)


def _require_companion(xmap: Path, suffix: str, flag: str) -> Path:
    if path := _find_companion(xmap, suffix):
        return path
    raise InputError(f"{xmap} has no {suffix} file of the same name in its directory. Give that file with {flag}.")


def _iterate_maps(path: Path) -> Iterator[Maps]:
    """Batches of complete maps. The last line of each map has channel 0."""
    buffered = np.zeros((len(_CMAP), 0), np.int64)
    for chunk in ColumnReader(path, _CMAP):
        table = np.hstack([buffered, [chunk[name] for name in _CMAP]])
        last_rows = np.flatnonzero(table[2] == 0)
        stop = int(last_rows.max(initial=-1)) + 1
        (ids, lengths, channels, positions), buffered = table[:, :stop], table[:, stop:]
        is_label = channels != 0
        if np.diff(ids)[is_label[:-1]].any():
            raise InputError(f"{path} is not a complete CMAP file: a map lacks its last line, with channel 0.")
        if ((np.diff(positions) < 0) & is_label[:-1] & is_label[1:]).any():  # the labels are grouped by channel
            order = np.lexsort((positions, ~is_label, compute_offsets(~is_label)[:-1]))
            channels, positions = channels[order], positions[order]
        if stop:
            bounds, positions = np.append(0, last_rows - np.arange(len(last_rows))), positions[is_label] / MILLION
            yield Maps(ids[last_rows], lengths[last_rows] / MILLION, bounds, positions, channels[is_label])
    if buffered.size:
        raise InputError(f"{path} is truncated or not a CMAP file: its last map lacks the line with channel 0.")


def _read_reference_maps(path: Path) -> Maps:
    """Sorted by ID, with only the labels of channel 1."""
    maps = {}
    for batch in _iterate_maps(path):
        for map_id, length, start, stop in zip(batch.ids, batch.lengths, batch.bounds, batch.bounds[1:], strict=False):
            maps[map_id] = length, batch.positions[start:stop][batch.channels[start:stop] == 1]
    if not maps or max(length for length, _ in maps.values()) > MAX_POSITION:
        raise InputError(f"{path} has no maps, or one longer than {MAX_POSITION:,} bp.")
    lengths, labels = zip(*(maps[map_id] for map_id in sorted(maps)), strict=True)
    bounds, positions = compute_offsets(np.array(list(map(len, labels)))), np.concatenate(labels)
    return Maps(np.array(sorted(maps)), np.array(lengths), bounds, positions, np.ones(len(positions), np.int64))


@kernel
def _parse_matches(text: U8, starts: I64, matches: I64x2, counts: I64) -> bool:
    match_count = 0
    for row in range(len(starts)):
        offset = starts[row] + (read_u8(text, starts[row]) == QUOTE)
        while read_u8(text, offset) == OPEN:
            reference, comma_offset = read_integer(text, offset + 1)
            if comma_offset == offset + 1 or read_u8(text, comma_offset) != COMMA:
                return False
            query, offset = read_integer(text, comma_offset + 1)
            if offset == comma_offset + 1 or read_u8(text, offset) != CLOSE or max(reference, query) > MAX_POSITION:
                return False
            matches[match_count, 0], matches[match_count, 1] = reference, query
            match_count, offset = match_count + 1, offset + 1
            counts[row] += 1
        if counts[row] < 2:
            return False
    return True
