"""The `Dialect` of any table of one sample's counts, from the names in its header or from a user's column map."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from fastnumbers import try_float

from methcensus.core.errors import InputError, format_names
from methcensus.formats.genome.regions import COLUMN_ALIASES
from methcensus.formats.sequencing.dialects import Dialect, is_cpg_in_any_notation
from methcensus.formats.tables.reader import normalise_column_name

type Columns = dict[str, int]  # the index of each role's column
_CALLS = "(?:reads?|calls?|counts?|cs?)?"
# Patterns for normalised names. `pos` counts from 1 and `start` from 0, unless the rows show otherwise.
ROLE_PATTERNS = {
    "chrom": "|".join(("chrom", *COLUMN_ALIASES["chrom"], "seqname", "chrm")),
    "pos": "pos|position|base|bp|coord(?:inate)?|loc(?:ation)?|cpgpos",
    "start": "(?:chrom)?start(?:pos(?:ition)?)?|begin",
    "end": "(?:chrom)?end(?:pos(?:ition)?)?|stop",
    "strand": "strand",
    "context": "context|mcclass",
    "level": "level|beta(?:est|value)?|ratio|freqc|modscore|(?:meth(?:yl(?:ated|ation))?|mod(?:ified|ification)?)?"
    "(?:level|ratio|rate|percent(?:age)?|perc|pct|frac(?:tion)?|freq(?:uency)?|%)(?:meth(?:yl(?:ated|ation))?|modified)?",
    "m": f"(?:n|num|count|calledsites)?(?:meth(?:ylated)?|mod(?:ified)?){_CALLS}|m|x|mc|numcs?|ccount",
    "u": f"(?:n|num|count)?(?:(?:un|non)(?:meth(?:ylated)?|mod(?:ified)?)|canonical){_CALLS}|u|numts?|tcount",
    "n": f"(?:n|valid|read)?(?:total|cov(?:erage)?|depth){_CALLS}|total(?:cov(?:erage)?|depth)|n|nreads|reads|"
    "calledsites|ctcount",
    "other": "(?:count|n)othermod",
    "code": "(?:mod)?code|name|modification",
    "haplotype": "type|haplotype",
    "sample": "sample(?:id|name)?",
    "motifs": "num(?:motifs|cpgs)ingroup",
    "sequence": "groupsequence",
}
_MAP_ROLES = {"methylated": "m", "unmethylated": "u", "total": "n"}
_MAP_ROLES |= {role: role for role in ("chrom", "pos", "start", "end", "strand", "context", "level")}
MODIFICATION_CODE = r"(?:[a-zACGT]|\d{5,6})(?:[,.]\S+)?"  # modkit's, with any motif


def match_roles(names: Sequence[str]) -> dict[str, list[int]]:
    """The columns whose names fit each role."""
    matches: dict[str, list[int]] = {}
    for index, key in enumerate(map(normalise_column_name, names)):
        if role := next((role for role, pattern in ROLE_PATTERNS.items() if re.fullmatch(pattern, key)), None):
            matches.setdefault(role, []).append(index)
    return matches


def has_coordinates(roles: Sequence[str] | dict[str, list[int]] | Columns) -> bool:
    return "chrom" in roles and ("pos" in roles or "start" in roles)


def list_numbers(rows: Sequence[Sequence[str]], index: int) -> list[float]:
    numbers = (try_float(row[index], on_fail=None, nan=None, inf=None) for row in rows if index < len(row))
    return [number for number in numbers if number is not None]


def find_columns(path: Path, names: Sequence[str], rows: Sequence[Sequence[str]]) -> Columns | None:
    """None if the columns do not give one sample's calls or levels."""
    matches = match_roles(names)
    # X is DSS's name for methylated calls, and R's for a column of row numbers.
    if list(names[:1]) == ["X"] and all(a < b for a, b in pairwise(list_numbers(rows, 0))):
        del matches["m"][0]
    columns = {role: indices[0] for role, indices in matches.items() if indices}

    def has_only(role: str, pattern: str) -> bool:
        return all(re.fullmatch(pattern, row[columns[role]]) for row in rows if columns[role] < len(row))

    for role, pattern in (("code", f"{MODIFICATION_CODE}|5h?mC"), ("haplotype", r"Total|hap\d"), ("strand", r"\D+")):
        if role in columns and not has_only(role, pattern):
            del columns[role]
    for role in columns.keys() & {"m", "u", "n"}:
        numbers = list_numbers(rows, columns[role])
        if not numbers or not all(map(float.is_integer, numbers)):  # `meth` may be a level
            index = columns.pop(role)
            if role == "m" and numbers:
                columns.setdefault("level", index)
    count_roles = columns.keys() & {"m", "u", "n"}
    if not has_coordinates(columns) or not (len(count_roles) > 1 or ("level" in columns and count_roles <= {"n"})):
        return None
    for role in count_roles if len(count_roles) > 1 else (*count_roles, "level"):
        if len(repeated := matches.get(role, ())) > 1:
            raise InputError(
                f"{path} has several columns for one value: {format_names(names[index] for index in repeated)}. "
                "Choose among them with a column map in --format, such as chrom=1,pos=2,methylated=3,total=4."
            )
    return columns


def parse_column_map(text: str, path: Path, names: Sequence[str]) -> Columns:
    """`text` is a --format such as `chrom=1,pos=2,methylated=numCs,total=depth`. Numbers count from 1."""
    keys, columns = list(map(normalise_column_name, names)), {}
    for item in text.split(","):
        role, _, column = (part.strip() for part in item.partition("="))
        if role not in _MAP_ROLES:
            raise InputError(f"--format: '{role}' is not one of {', '.join(_MAP_ROLES)}.")
        if column.isdecimal() and 1 <= int(column) <= len(names):
            columns[_MAP_ROLES[role]] = int(column) - 1
        elif keys.count(key := normalise_column_name(column)) == 1:
            columns[_MAP_ROLES[role]] = keys.index(key)
        else:
            raise InputError(f"--format: {path} has no single column '{column}'. It has {format_names(names, 12)}.")
    count_roles = columns.keys() & {"m", "u", "n"}
    has_calls = len(count_roles) > 1 or ("level" in columns and count_roles <= {"n"})
    if not has_coordinates(columns) or not has_calls or len({*columns.values()}) < len(columns):
        raise InputError(
            "--format needs different columns for chrom, for pos (from 1) or start (from 0), and for two of "
            "methylated, unmethylated and total. A level, with or without a total, can replace those two."
        )
    return columns


def build_dialect(columns: Columns, rows: Sequence[Sequence[str]], is_declared: bool = False) -> Dialect:
    """The first `rows` show the table's coordinates and strands. `is_declared` fixes the base of its positions."""
    columns, base = dict(columns), int("pos" in columns)
    columns["position"] = columns.pop("pos" if base else "start")
    if base:  # any `start` and `end` describe something else
        columns = {role: index for role, index in columns.items() if role not in ("start", "end")}
    starts, ends = (list_numbers(rows, columns.get(role, columns["position"])) for role in ("position", "end"))
    widths = {end - start for start, end in zip(starts, ends, strict=False)} if "end" in columns else set()
    strand_index = columns.get("strand")
    strands = {row[strand_index] for row in rows if strand_index is not None and strand_index < len(row)}
    if "motifs" in columns:  # nanopolish counts from 0, and ends a row at the C of its last CpG
        columns.pop("end", None)
    elif widths == {0} and not is_declared:
        base = 1
    if not (is_stranded := bool(strands - {".", "*", "NA"})):
        columns.pop("strand", None)
    is_merged = 2 in widths or bool(columns.keys() & {"motifs", "haplotype"})
    roles = {index: role for role, index in columns.items()}
    return Dialect(
        " ".join(roles.get(index, "_") for index in range(max(roles) + 1)),
        base,
        "explicit" if is_stranded else "merged" if is_merged else "implicit",
        (0, 2),
        is_cpg_in_any_notation if "context" in columns else None,
        is_exact=False,
        has_fixed_base=is_declared,
    )
