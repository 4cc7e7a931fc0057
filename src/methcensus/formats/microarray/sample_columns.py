"""Which numeric columns of a matrix are levels, signals or detection p-values, and the sample that each belongs to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.errors import InputError, format_names
from methcensus.formats.names import SAMPLE_NAME_SUFFIXES
from methcensus.formats.tables.stored import TableInput

DETECTION_LIMIT = 0.01  # a larger p-value fails, as is usual with minfi and ChAMP
POOBAH_LIMIT = 0.05  # the default of methylprep and SeSAMe for pOOBAH p-values
SIGNAL_OFFSET = 100  # Illumina's beta is M / (M + U + 100)

_COLUMN_SUFFIXES = {  # each follows a sample's name; R numbers repeated column names
    "detection": r"(det(ect(ion)?)?|dection)[ ._-]*p[ ._-]*(val(ue)?s?)?([ ._]+\d+)?",  # GEO has the misspelling
    "p": r"p[ ._-]*val(ue)?s?([ ._]+\d+)?",
    "average": r"avg[ ._]?beta",
    "beta": r"beta([ ._]?values?)?",
    "unmethylated": r"un[ ._-]?meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?a",
    "methylated": r"meth(ylated)?([ ._]*(signal|intensity))?|signal[ ._]?b",
}
_KEYWORD = re.compile("det|val|beta|meth|signal")  # each of the suffixes has one
_SUFFIX_BOUNDARY = r"[ ._:-]+|(?<=\d)|(?-i:(?=[A-Z][a-z]))"  # a separator, a digit or a capitalised word
_SUFFIXED_COLUMN = re.compile(
    rf"(?:(?P<sample>.*?)(?:{_SUFFIX_BOUNDARY}))??(?:"
    + "|".join(f"(?P<{role}>{end})" for role, end in _COLUMN_SUFFIXES.items())
    + ")",
    re.IGNORECASE,
)
# The level column of a file of one sample. A plain `beta` is not one, since it may be a cell type.
_SINGLE_SAMPLE_COLUMN = re.compile(r"beta[ ._]?values?", re.IGNORECASE)
_POOBAH_COLUMN = re.compile(r"poobah[ ._]?p[ ._]?val(ue)?s?", re.IGNORECASE)
_COUNT_COLUMN = re.compile(  # or another statistic of a site
    r"(?:.*[ ._-])?(?:(?:un)?meth(?:ylated)?|(?:un)?mod(?:ified)?|cov(?:erage)?|depth|total|counts?|reads|calls"
    r"|(?:num|freq)[ct]s?|score|[pq][ ._-]?val(?:ue)?)\d*|[mnux]",
    re.IGNORECASE,
)
_FILE_SUFFIXES = re.compile(f"([._]({'|'.join(re.escape(s[1:]) for s in SAMPLE_NAME_SUFFIXES)}))+$", re.IGNORECASE)


@dataclass(frozen=True)
class SampleColumns:
    names: list[str]
    values: list[int]  # the column of each sample's levels, or of its methylated signal
    unmethylated: list[int] = field(default_factory=list)
    detection: dict[int, int] = field(default_factory=dict)  # from a sample's index to its column of p-values
    unused: list[str] = field(default_factory=list)
    detection_limit: float = DETECTION_LIMIT

    @property
    def required_columns(self) -> list[int]:
        return [*self.values, *self.unmethylated, *self.detection.values()]

    def compute_levels(self, table: Floats) -> tuple[Floats, Bools]:
        """The levels from the required columns, and where detection failed in the samples that have p-values."""
        levels, unmethylated, p_values = np.split(table, np.cumsum([len(self.values), len(self.unmethylated)]), axis=1)
        if self.unmethylated:
            with np.errstate(invalid="ignore", over="ignore"):  # subtracting background leaves some signals negative
                levels = levels.clip(0) / (levels.clip(0) + unmethylated.clip(0) + SIGNAL_OFFSET)
        tested = list(self.detection)
        failed = (p_values > self.detection_limit) & ~np.isnan(levels[:, tested])
        if tested:
            levels = levels.copy()
            levels[:, tested] = np.where(failed, np.nan, levels[:, tested])
        return levels, failed


def derive_sample_name(path: TableInput) -> str:
    """The file's name without its format suffixes."""
    return _FILE_SUFFIXES.sub("", path.name) or path.name if isinstance(path, Path) else str(path)


def list_count_columns(column_names: Iterable[str]) -> list[str]:
    """The names that, beside coordinates, denote counts or statistics and not a sample's levels."""
    return [name for name in column_names if _COUNT_COLUMN.fullmatch(name)]


def get_column_role(column_name: str) -> str | None:
    """The key of `_COLUMN_SUFFIXES` that `column_name` ends in, if any."""
    match = _SUFFIXED_COLUMN.fullmatch(column_name) if len(column_name) < 500 else None
    return next(role for role in _COLUMN_SUFFIXES if match[role]) if match else None


def select_level_column(path: TableInput, column_names: dict[int, str], column: int, name: str) -> SampleColumns:
    """For a table whose only levels are in `column`. A column of p-values, if there is one, applies to them."""
    others = {index: text for index, text in column_names.items() if index != column}
    poobah = [index for index, text in others.items() if _POOBAH_COLUMN.fullmatch(text)]
    tested = poobah or [index for index, text in others.items() if get_column_role(text) in ("detection", "p")]
    if len(tested) > 1:
        names = format_names(others[index] for index in tested)
        raise InputError(f"{path} has one column of levels and several of p-values: {names}. Remove all but one.")
    unused = [text for index, text in others.items() if index not in tested]
    limit = POOBAH_LIMIT if poobah else DETECTION_LIMIT
    return SampleColumns([name], [column], [], dict(enumerate(tested)), unused, limit)


def find_samples(path: TableInput, column_names: dict[int, str]) -> SampleColumns:
    """`column_names` are those of the columns of numbers."""
    if not _KEYWORD.search("\n".join(column_names.values()).lower()):
        return SampleColumns(list(column_names.values()), list(column_names))
    single = [column for column, name in column_names.items() if _SINGLE_SAMPLE_COLUMN.fullmatch(name)]
    if len(single) == 1 and sum(get_column_role(name) == "beta" for name in column_names.values()) == 1:
        return select_level_column(path, column_names, single[0], derive_sample_name(path))
    columns_by_role: dict[str, dict[int, str]] = {
        role: {} for role in _COLUMN_SUFFIXES
    }  # the sample that each column names, or ''
    for column, column_name in column_names.items():
        if len(column_name) < 500 and (match := _SUFFIXED_COLUMN.fullmatch(column_name)):
            columns_by_role[next(role for role in _COLUMN_SUFFIXES if match[role])][column] = match["sample"] or ""
    # A plain p-value may be a marker's statistic. It is one of detection if its sample is there, or each has one.
    named = {
        *column_names.values(),
        *columns_by_role["beta"].values(),
        *columns_by_role["average"].values(),
        *columns_by_role["methylated"].values(),
    }
    is_one_per_sample = len(columns_by_role["p"]) > 1 and 2 * len(columns_by_role["p"]) == len(column_names)
    p_value_columns = columns_by_role["detection"] | {
        c: name for c, name in columns_by_role["p"].items() if is_one_per_sample or (name and name in named)
    }
    samples = {column: column_name for column, column_name in column_names.items() if column not in p_value_columns}
    unmethylated = {name: column for column, name in columns_by_role["unmethylated"].items() if name}
    signals = {column: name for column, name in columns_by_role["methylated"].items() if name in unmethylated}
    paired = []
    if columns_by_role["average"] or (p_value_columns and len(columns_by_role["beta"]) >= len(p_value_columns)):
        samples = {
            column: name or column_names[column]
            for column, name in (columns_by_role["average"] or columns_by_role["beta"]).items()
        }
    elif (
        signals
        and (p_value_columns or "signal" in column_names[min(signals)].lower())
        and not set(unmethylated) & {*samples.values()}
    ):
        samples, paired = signals, [unmethylated[name] for name in signals.values()]
    elif p_value_columns:
        samples = {
            c: name
            for c, name in samples.items()
            if c not in columns_by_role["methylated"] | columns_by_role["unmethylated"]
        }
    if p_value_columns and not samples:
        raise InputError(f"{path} holds detection p-values and no levels. Give the table of betas.")
    detection = _pair_detection_columns(path, samples, p_value_columns, column_names) if p_value_columns else {}
    used = {*samples, *paired, *p_value_columns}
    unused = [column_name for column, column_name in column_names.items() if column not in used]
    return SampleColumns(list(samples.values()), list(samples), paired, detection, unused)


def _pair_detection_columns(
    path: TableInput, samples: dict[int, str], p_value_columns: dict[int, str], column_names: dict[int, str]
) -> dict[int, int]:
    """By name; else by order, if each sample has one column of p-values."""
    indices_by_name = {name: number for number, name in enumerate(samples.values())}
    if all(name in indices_by_name for name in p_value_columns.values()):
        return {indices_by_name[name]: column for column, name in p_value_columns.items()}
    if len(p_value_columns) == len(samples):
        return dict(enumerate(sorted(p_value_columns)))
    sample_indices = {column: number for number, column in enumerate(samples)}
    if unpaired := [column_names[column] for column in p_value_columns if column - 1 not in sample_indices]:
        raise InputError(
            f"{path}: {format_names(unpaired)} follows no sample's column. Name it as in 'S1.Detection Pval'."
        )
    return {sample_indices[column - 1]: column for column in p_value_columns}
