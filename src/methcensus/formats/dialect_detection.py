"""Which format a file of methylation calls appears to have, from its header and first rows.

The answer is a claim. `sequencing/invariants.py` checks it in every row as the file is read.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from methcensus.core.errors import InputError
from methcensus.formats.metadata import get_declared_format, parse_metadata
from methcensus.formats.names import PACKED_FORMATS, is_column_map
from methcensus.formats.sequencing import named_columns
from methcensus.formats.sequencing.dialects import DIALECTS, Dialect
from methcensus.formats.sequencing.named_columns import MODIFICATION_CODE, list_numbers
from methcensus.formats.tables.column_parser import normalise_cells, read_first_lines

# Six columns with end = start + 1 and no track line: Bismark's merged CpGs from 1, or cytosines from 0.
UNDECIDED = "bismark-merged or bedgraph"
NAMED = "table"
CACHED_HEADS = 8  # a file's format is detected several times in succession, which costs more than reading a small one
MAX_TITLE_LINES, MATCHED_ROWS, INSPECTED_ROWS = 30, 30, 3000
MIN_DEPTH_ROWS = 200  # among this many percentages, some are 0 or 100

_N, _W, _STRAND = r"\d+(?:\.\d+)?(?:e\+\d+)?", r"\S+", r"[-+.]"
_D = r"(?:[\d.]+(?:e[-+]?\d+)?|-?nan|NA|NaN|\*|-1(?:\.0+)?)"
_COORDINATES, _EXTRA = f"{_W} {_N} {_N}", "(?: .*)?"
_BED = f"{_W} ({_N}) ({_N})"  # thickStart and thickEnd repeat these two groups
_AFTER_NAME = rf"{_D} {_STRAND} (?:\1 \2|0 0) (?:\d+[,.]\d+[,.]\d+|0\??) {_N} {_D}"
ROW_PATTERNS = {  # the first that matches every row is used
    "pat": rf"{_W} \d+ [CTH.]*[CTH][CTH.]* \d+{_EXTRA}",
    "epiread": rf"{_COORDINATES} {_W} {_W} {_STRAND} [\d,.]+ [-CTN.]+{_EXTRA}",
    "epibed": rf"{_COORDINATES} {_W} [12] {_STRAND} [A-Za-z][A-Za-z\d]*(?: {_W}){{1,2}}",
    "modkit": rf"{_BED} {MODIFICATION_CODE} {_AFTER_NAME}(?: {_N}){{3}}{_EXTRA}",
    "modkit-short": rf"{_BED} {MODIFICATION_CODE} {_AFTER_NAME}{_EXTRA}",
    "modbam2bed": rf"{_BED} \d[a-zA-Z]+ {_AFTER_NAME}(?: {_N}){{2}}{_EXTRA}",
    "modbam2bed-short": rf"{_BED} \d[a-zA-Z]+ {_AFTER_NAME}{_EXTRA}",
    "encode": rf"{_BED} {_W} {_AFTER_NAME}{_EXTRA}",
    "pb-cpg": rf"{_COORDINATES} {_D} (?:Total|hap1|hap2)(?: {_D}){{3}}{_EXTRA}",
    "methylkit": rf"{_W} {_W} {_N} [FR] {_N} {_D} {_D}{_EXTRA}",
    "methylkit-db": rf"{_COORDINATES} [-+*] {_N} {_N} {_N}",
    "cgmap": rf"{_W} [CG] {_N} {_W} {_W} {_D} {_N} {_N}{_EXTRA}",
    "bismark-report": rf"{_W} {_N} [-+] {_N} {_N} (?:C[GHN]{{1,2}}|G?C|U[a-z]*){_EXTRA}",
    "methratio": rf"{_W} {_N} [-+] [A-Za-z]+(?: -?{_D}){{8}}{_EXTRA}",
    "allc": rf"{_W} {_N} [-+] [A-Z]+ {_N} {_N} [01]",
    "dnmtools": rf"{_W} {_N} [-+] [A-Za-z]+ {_D} {_N}",
    "bismark-context": rf"{_W} [-+] {_W} {_N} [ZzXxHhUu]",
    "astair": rf"{_COORDINATES} {_D} {_N} {_N} [CG] {_W} {_W} {_W}{_EXTRA}",
    "biscuit-context": rf"{_COORDINATES} [CG] [A-Z]+ [A-Z]+ [A-Z]+ {_D} {_N}",
    "rastair": rf"{_COORDINATES} {_W}(?: {_D})? [-+] {_N} {_N}{_EXTRA}",
    "biscuit-merged": rf"{_COORDINATES} {_D} {_N} C:{_W}",
    "six": rf"{_COORDINATES} (?!\. ){_D} {_N} {_N}(?: [^\d\s].*)?",
    "five": rf"{_W} {_N} {_D} {_D} {_N}",
    "levels": rf"{_COORDINATES} {_D}",
    "per-read": rf"{_W} {_W} {_N} {_D} {_N}",
}
HEADER_LINE = re.compile(r"#|track\b|chrBase\s|chr\s+pos\s|chrom\s+(chromStart|start)|Bismark\smethylation|\s*$")
_NUMERIC_CELL = re.compile(r'(?:^|[\s,;])"?\d+"?[\s,;]')


@dataclass(frozen=True)
class DetectedDialect:
    format: str
    header_lines: int = 0
    rows: list[list[str]] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    dialect: Dialect | None = None  # for counts at sites
    separator: str | None = None  # for a file that was saved by a spreadsheet


@dataclass(frozen=True)
class TableHead:
    """The first lines of a table, split at its separator."""

    header: list[str]  # every line above the rows
    lines: list[str]
    separator: str
    names: list[str]  # of the columns, if a line names the coordinates
    rows: list[list[str]]


def read_table_head(path: Path) -> TableHead:
    return _parse_table_head(tuple(read_first_lines(path)))


@lru_cache(CACHED_HEADS)
def _parse_table_head(first_lines: tuple[str, ...]) -> TableHead:
    lines = list(first_lines)
    length = next((number for number, line in enumerate(lines) if not HEADER_LINE.match(line)), len(lines))
    for number in range(length, min(length + MAX_TITLE_LINES, len(lines))):
        if _NUMERIC_CELL.search(lines[number]):
            break
        if named_columns.has_coordinates(named_columns.match_roles(re.split(r'[\s,;"]+', lines[number]))):
            length = number + 1
    body = [line for line in lines[length : length + INSPECTED_ROWS] if line.strip() and line[0] != "#"]
    separator = next((character for character in "\t;," if body and body[0].count(character) > 2), " ")
    text = normalise_cells(bytearray("\n".join([*body, ""]).encode()), separator).decode()
    rows = list(filter(None, map(str.split, text.split("\n"))))
    for line in reversed(lines[:length]):
        names = [name.strip(' "') for name in line.split(separator if separator in line.replace(" ", "") else None)]
        if named_columns.has_coordinates(named_columns.match_roles(names)):
            has_row_names = bool(rows) and len(rows[0]) == len(names) + 1 and rows[0][0].isdecimal() and '"' in line
            return TableHead(lines[:length], body, separator, [""] * has_row_names + names, rows)
    return TableHead(lines[:length], body, separator, [], rows)


def detect_dialect(path: Path, declared_format: str | None = None) -> DetectedDialect | None:
    """None if the file is in no sequencing format. `declared_format` is a format's name, or a column map."""
    if declared_format in PACKED_FORMATS or (not declared_format and path.suffix[1:] in PACKED_FORMATS):
        return DetectedDialect(declared_format or path.suffix[1:])
    return _detect_from_lines(path, declared_format, tuple(read_first_lines(path)))


@lru_cache(CACHED_HEADS)
def _detect_from_lines(path: Path, declared_format: str | None, lines: tuple[str, ...]) -> DetectedDialect | None:
    head = _parse_table_head(lines)
    metadata = parse_metadata(head.header, path)
    if declared_format and is_column_map(declared_format):
        return _apply_column_map(path, head, declared_format, metadata)
    name = declared_format or get_declared_format(metadata)
    rows, separator = [line.split() for line in head.lines], None
    if name not in (None, NAMED, *DIALECTS):
        return DetectedDialect(str(name), len(head.header), rows, metadata)
    columns = None if declared_format in DIALECTS else named_columns.find_columns(path, head.names, head.rows)
    if not (name := name or _match_row_patterns(path, head, rows, bool(columns))) or head.separator in ",;":
        rows, separator = head.rows, head.separator
        name = name or _match_row_patterns(path, head, rows, bool(columns))
    dialect = DIALECTS.get("bedgraph" if name == UNDECIDED else name or "")
    if columns and (not name or name == NAMED or (dialect and not _agrees_with_names(dialect, columns))):
        name, rows, separator = NAMED, head.rows, head.separator
        dialect = named_columns.build_dialect(columns, rows)
    elif not name or name == NAMED:
        return None
    elif name == "methylkit-db" and dialect and all(row[3:4] == ["*"] for row in rows):
        dialect = replace(dialect, strands="implicit")
    return DetectedDialect(name, len(head.header), rows, metadata, dialect, separator)


def _apply_column_map(path: Path, head: TableHead, text: str, metadata: dict[str, str]) -> DetectedDialect:
    names, rows, header_lines = head.names, head.rows, len(head.header)
    if not names and rows:
        names = rows[0]
        if not _NUMERIC_CELL.search(head.lines[0]):
            rows, header_lines = rows[1:], header_lines + 1
    dialect = named_columns.build_dialect(named_columns.parse_column_map(text, path, names), rows, is_declared=True)
    return DetectedDialect(NAMED, header_lines, rows, metadata, dialect, head.separator)


def _agrees_with_names(dialect: Dialect, columns: named_columns.Columns) -> bool:
    """Whether a header has the columns of `dialect` where that has them."""
    named = columns | {"position": columns.get("pos", columns.get("start", 0))}
    expected = {role: index for role, (index, _) in dialect.column_specs.items()}
    roles_by_index = {index: role for role, index in named.items()}
    return "sample" not in named and all(
        named.get(role, index) == index
        and (role not in ("m", "u", "n", "level") or roles_by_index.get(index, role) == role)
        for role, index in expected.items()
    )


def _match_row_patterns(path: Path, head: TableHead, rows: list[list[str]], has_count_columns: bool) -> str | None:
    texts = [" ".join(row) for row in rows[:MATCHED_ROWS]]
    names = (name for name, row in ROW_PATTERNS.items() if texts and all(re.fullmatch(row, text) for text in texts))
    name = next(names, None)
    if name == "per-read" and not has_count_columns:
        raise InputError(f"{path} has a level for each read and no sites. Run read-call on the BAM, or give counts.")
    if name == "encode" and _has_row_per_modification(rows):
        raise InputError(f"{path} has several rows for each cytosine, and no modification code in column 4.")
    if name not in ("six", "five", "levels", "per-read"):
        return name
    if has_count_columns:  # these layouts say less than a header does
        return None
    starts, ends = list_numbers(rows, 1), list_numbers(rows, 2)
    widths = {end - start for start, end in zip(starts[:MATCHED_ROWS], ends, strict=False)}
    if not widths <= {0, 1, 2}:
        return "bismark-no-end" if name == "five" and max(ends, default=0) <= 100 else None
    if name == "five":  # a header that is not understood may name two samples
        return None if head.names else _resolve_five_columns(path, rows, widths)
    is_merged = any(end - start == 2 for start, end in zip(starts, ends, strict=False))
    if name == "levels":
        _require_levels(path, head.header, list_numbers(rows, 3))
        return "levels-merged" if is_merged else name
    if widths == {0}:
        return "bismark"
    if is_merged:
        return "bedgraph-merged"
    neighbours = any(after - before == 1 for before, after in pairwise(starts))
    return "bedgraph" if neighbours or any(line.startswith("track") for line in head.header) else UNDECIDED


def _has_row_per_modification(rows: list[list[str]]) -> bool:
    """Such rows share a position and a depth, and differ in level."""
    pairs = ((a, b) for a, b in pairwise(rows) if a[:3] == b[:3] and a[9:10] == b[9:10])
    return 4 * sum(a[10:11] != b[10:11] for a, b in pairs) > len(rows)


def _resolve_five_columns(path: Path, rows: list[list[str]], widths: set[float]) -> str | None:
    """After the coordinates come a level and a depth, or two counts."""
    first, second = list_numbers(rows, 3), list_numbers(rows, 4)
    are_integers = all(row[3].isdecimal() for row in rows if len(row) > 3)
    if max(first, default=0) <= 1 and 0 not in widths and not (are_integers and widths == {2}):
        return "biscuit"
    if not are_integers or widths not in ({0}, {2}):
        return None
    pairs = list(zip(first, second, strict=False))
    has_totals = all(methylated <= other for methylated, other in pairs)
    if max(first) == 100 or (widths == {0} and has_totals and any(first)):
        raise InputError(
            f"{path} has five columns and no header, and its last two can be read in more than one way. "
            "Name them with --format, for example chrom=1,pos=2,methylated=4,unmethylated=5."
        )
    return "bismark-counts" if widths == {0} else "beta2bed" if has_totals else None


def _require_levels(path: Path, header: list[str], values: list[float]) -> None:
    """MethylDackel writes depths with --counts, in the layout that it uses for levels."""
    has_only_depths = len(values) >= MIN_DEPTH_ROWS and all(v.is_integer() and v not in (0, 100) for v in values)
    if has_only_depths or any(re.match(r'track.*methylation counts"', line) for line in header):
        raise InputError(
            f"{path} has each site's depth and not its methylation, as MethylDackel writes with --counts. "
            "Extract it again without that option, or give --format levels if its values are percentages."
        )
