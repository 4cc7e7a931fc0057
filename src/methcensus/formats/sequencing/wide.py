"""Wide tables of counts: coordinates, then two or three columns for each sample, as CelFiE and methylKit write."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, make_loci
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.formats.dialect_detection import read_table_head
from methcensus.formats.metadata import get_declared_format, parse_metadata
from methcensus.formats.sequencing.dialects import is_bottom_strand
from methcensus.formats.sequencing.named_columns import Columns, list_numbers, match_roles
from methcensus.formats.tables import column_parser as parser
from methcensus.formats.tables.column_parser import ABSENT, CONTIG, DECIMAL, INTEGER, MILLION, WORD

_CELFIE_COLUMN = re.compile(r"(.+)[_. ](?:(meth|methylated)|depth|total|cov|coverage)", re.IGNORECASE)
_COUNT_ROLES = ("m", "u", "n")
_CELL_SEPARATOR = re.compile(r"[_. :-]")


def pair_columns(column_names: Sequence[str], source: str) -> dict[str, tuple[int, int]]:
    """For each sample X, the indices of its columns X_meth and X_depth."""
    matches = [(match, index) for index, name in enumerate(column_names) if (match := _CELFIE_COLUMN.fullmatch(name))]
    require_unique((f"{match[1]}_{'meth' if match[2] else 'depth'}" for match, _ in matches), "column", source)
    methylated, total = ({m[1]: index for m, index in matches if bool(m[2]) == is_meth} for is_meth in (True, False))
    if unpaired := format_names(sorted(methylated.keys() ^ total.keys())):
        raise InputError(f"{source} needs both X_meth and X_depth for each sample X, and lacks one of {unpaired}.")
    return {sample: (index, total[sample]) for sample, index in methylated.items()}


def _split_column_name(name: str) -> list[tuple[str, str]]:
    """Each way of reading `name` as a sample and a role: `s1_meth`, `meth.s1`, or methylKit's `numCs1`."""
    cuts = [(name[: match.start()], name[match.end() :]) for match in _CELL_SEPARATOR.finditer(name)]
    pairs = [*cuts, *((sample, word) for word, sample in cuts)]
    if match := re.fullmatch(r"([A-Za-z]{3,})(\d+)", name):
        pairs.append((f"sample{match[2]}", match[1]))
    return [(sample, role) for sample, word in pairs for role in match_roles([word]) if sample and role in _COUNT_ROLES]


def _group_columns(names: Sequence[str], source: str) -> dict[str, Columns]:
    """The count columns of each sample that has two or more."""
    groups: dict[str, Columns] = {}
    for index, name in enumerate(names):
        for sample, role in _split_column_name(name):
            if groups.setdefault(sample, {}).setdefault(role, index) != index:
                raise InputError(f"{source} has more than one column named like {name}. Give each its own name.")
    groups = {sample: columns for sample, columns in groups.items() if len(columns) > 1}
    used = {index for columns in groups.values() for index in columns.values()}
    pair_columns([name for index, name in enumerate(names) if index not in used], source)  # reports unpaired columns
    return groups


class WideTable:
    """Rows are sites or regions. Where `chrom start end` occur twice, as in CelFiE's input, the first are read."""

    def __init__(self, path: Path) -> None:
        head = read_table_head(path)
        self.path, self._header_lines, self._separator = path, len(head.header), head.separator
        self._groups: dict[str, Columns] = {}
        roles = {role: indices[0] for role, indices in match_roles(head.names).items()}
        self._roles: Columns = {role: roles[role] for role in ("chrom", "start", "end", "strand") if role in roles}
        self._base = int("start" not in roles)
        if head.names and get_declared_format(parse_metadata(head.header, path)) is None:
            self._roles.setdefault("start", roles.get("pos", 0))
            starts, ends = (list_numbers(head.rows, self._roles.get(r, self._roles["start"])) for r in ("start", "end"))
            width = max((end - start for start, end in zip(starts, ends, strict=False)), default=0)
            if len(counts := {role: roles[role] for role in _COUNT_ROLES if role in roles}) < 2:
                self._groups = _group_columns(head.names, str(path))
            elif width > 2 and "motifs" not in roles and "sample" not in roles:  # one sample's regions
                self._groups = {path.name.partition(".")[0]: counts}
            # CelFiE's layout counts from 0. Any other whose rows start and end at one position counts from 1.
            if "end" in roles and not width and not any(map(_CELFIE_COLUMN.fullmatch, head.names)):
                self._base = 1
        self.samples = list(self._groups)

    def iter_batches(self, samples: Sequence[str]) -> Iterator[tuple[list[Counts], I64]]:
        """The counts of each of `samples`, on the same rows, and the rows' end loci. An empty cell means no calls."""
        specs = {
            role: (index, {"chrom": CONTIG, "strand": WORD}.get(role, INTEGER)) for role, index in self._roles.items()
        }
        for sample in samples:
            specs |= {f"{role}:{sample}": (index, DECIMAL) for role, index in self._groups[sample].items()}
        separator = None if self._separator == " " else self._separator
        reader = parser.ColumnReader(self.path, specs, self._header_lines, separator)
        for chunk in reader:
            starts = chunk["start"] - self._base
            ends = chunk.columns.get("end", starts + 1)
            if "strand" in chunk.columns:
                starts = starts - (is_bottom_strand(chunk) & (ends - starts < 2))
            if ends.max(initial=0) > MAX_POSITION or (ends < starts).any() or starts.min(initial=0) < 0:
                raise InputError(f"{self.path} has a row that ends before it starts, or beyond any chromosome's end.")
            loci = make_loci(chunk.contigs, starts)
            counts = [Counts(reader.contigs, loci, *self._round_counts(chunk, sample)) for sample in samples]
            yield counts, make_loci(chunk.contigs, ends)

    def read_counts(self) -> tuple[list[Counts], I64]:
        """All rows of all samples, in file order."""
        batches = list(self.iter_batches(self.samples))
        if not sum(len(ends) for _, ends in batches):
            raise InputError(f"{self.path} has no rows.")
        counts, ends = zip(*batches, strict=True)
        return [Counts.concatenate(parts) for parts in zip(*counts, strict=True)], np.concatenate(ends)

    def _round_counts(self, chunk: parser.Chunk, sample: str) -> tuple[I64, I64]:
        """CelFiE stores methylated calls as level × depth, which is only approximately an integer."""
        cells = {role: chunk[f"{role}:{sample}"] for role in self._groups[sample]}
        is_present = np.logical_and.reduce([column != ABSENT for column in cells.values()])
        methylated = cells["m"] if "m" in cells else cells["n"] - cells["u"]
        total = methylated + cells["u"] if "u" in cells else cells["n"]
        if len(cells) == 3 and len(rows := np.flatnonzero(is_present & (total > cells["n"] + MILLION))):
            raise InputError(f"{self.path}, line {chunk.find_line(rows[0])}: {sample} has more calls than its depth.")
        if (total[is_present] % MILLION).any():
            raise InputError(
                f"{self.path}: {sample} has a depth that is not an integer. Remove any thousands separators."
            )
        methylated, total = ((column + MILLION // 2) // MILLION * is_present for column in (methylated, total))
        if ((methylated > total) | (methylated < 0)).any():
            raise InputError(f"{self.path}: {sample} has more methylated calls than its depth. Both must be counts.")
        return methylated, total


def open_wide_table(path: Path) -> WideTable | None:
    """None if the file does not have a wide table's header."""
    table = WideTable(path)
    return table if table.samples else None
