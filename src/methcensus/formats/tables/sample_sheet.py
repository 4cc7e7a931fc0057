"""Sample sheets: each purified sample's cell type and, where samples are files, its path."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from methcensus.core.errors import InputError, require_unique
from methcensus.formats.names import MISSING_CELL_TYPES, SHEET_COLUMNS, is_data_type
from methcensus.formats.results.reference import LAYERS, RESERVED
from methcensus.formats.tables.reader import Table, read_table
from methcensus.formats.tables.stored import TableInput

CONTROL_ALIASES = ("iscontrol",)
TRUE_WORDS, FALSE_WORDS = ("true", "yes", "1", "y", "t"), ("false", "no", "0", "n", "f", "", "na")


@dataclass(frozen=True)
class PurifiedSheet:
    samples: list[str]
    cell_types: list[str]  # of each sample
    files: list[Path] = field(default_factory=list)  # of each sample, if the sheet was read with `with_files`
    unlabelled: list[str] = field(default_factory=list)  # samples that are ignored because they have no cell type
    samples_by_path: dict[Path, str] = field(default_factory=dict)  # for each resolved path that a `file` may mean

    @property
    def types(self) -> list[str]:
        return list(dict.fromkeys(self.cell_types))


def read_purified_sheet(path: TableInput, with_files: bool, min_type_count: int = 2) -> PurifiedSheet:
    table = read_table(path, SHEET_COLUMNS, required=("sample", "cell_type", "file")[: 2 + with_files])
    samples, labels = table.get_nonempty_cells("sample"), table.get_cells("cell_type")
    require_unique(samples, "sample", str(path))
    rows = [row for row, label in enumerate(labels) if label.lower() not in MISSING_CELL_TYPES]
    spellings: dict[str, str] = {}  # `B cell` and `b cell` are one cell type, which keeps its first spelling
    cell_types = [spellings.setdefault(normalize("NFKC", labels[row]).casefold(), labels[row]) for row in rows]
    for row, name in zip(rows, cell_types, strict=True):
        if problem := find_reserved_name_error([name]):
            raise table.make_row_error(row, problem)
        if is_data_type(name):
            raise table.make_row_error(row, f"'{name}' is a data type. Put the cell types in a column named cell_type.")
    if len(spellings) < min_type_count:
        requirement = "one is" if min_type_count == 1 else "two are"
        raise InputError(f"{path} names {len(spellings)} cell type(s). At least {requirement} needed.")
    files = [_resolve_file(table, row) for row in rows] if with_files else []
    require_unique(map(str, files), "file", str(path))
    unlabelled = [samples[row] for row in sorted(set(range(len(samples))) - set(rows))]
    file_samples = zip(table.columns.get("file", ()), samples, strict=False)
    by_path = {file.resolve(): sample for name, sample in file_samples for file in _list_candidate_paths(table, name)}
    return PurifiedSheet([samples[row] for row in rows], cell_types, files, unlabelled, by_path)


def find_reserved_name_error(cell_types: Iterable[str]) -> str | None:
    names = [name for name in cell_types if name.lower() in RESERVED or name.startswith(LAYERS)]
    return f"'{names[0]}' is a reserved column name. Give the cell type another name." if names else None


def read_file_sheet(path: TableInput) -> tuple[list[tuple[Path, str]], list[tuple[Path, str]]]:
    """Each file with its sample's name: the samples to deconvolve, and those that the column `control` marks."""
    table = read_table(path, {**SHEET_COLUMNS, "control": CONTROL_ALIASES}, required=("sample", "file"))
    cells = [cell.lower() for cell in table.columns.get("control", [""] * len(table.lines))]
    groups: tuple[list[tuple[Path, str]], list[tuple[Path, str]]] = [], []
    for row, name in enumerate(table.get_nonempty_cells("sample")):
        if cells[row] not in (*TRUE_WORDS, *FALSE_WORDS):
            raise table.make_row_error(row, f"'{cells[row]}' in the column control is not true or false.")
        groups[cells[row] in TRUE_WORDS].append((_resolve_file(table, row), name))
    return groups


def _list_candidate_paths(table: Table, name: str) -> list[Path]:
    """A relative path is relative to the working directory or to the sheet's directory."""
    return [Path(name), Path(str(table.path)).parent / name]


def _resolve_file(table: Table, row: int) -> Path:
    name = table.get_cells("file")[row]
    matches = {path.resolve(): path for path in _list_candidate_paths(table, name) if path.is_file()}
    if len(matches) != 1:
        problem = f"'{name}' could be {' or '.join(map(str, matches))}" if matches else f"there is no file '{name}'"
        raise table.make_row_error(row, f"{problem}. Give its full path.")
    return next(iter(matches.values()))
