"""Finds each sample's pair of IDAT files, from directories, file names and sample sheets."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import is_probe
from methcensus.formats.io.pipes import SpooledPath
from methcensus.formats.io.text import translate_read_errors
from methcensus.formats.names import IDAT_NAME_PATTERN, IDAT_SHEET_COLUMNS
from methcensus.formats.tables.delimited import MISSING
from methcensus.formats.tables.reader import MissingHeaderError, Table, read_table
from methcensus.formats.tables.stored import TableInput

_IDAT_NAME = re.compile(IDAT_NAME_PATTERN)
_SHEET_HEADER = re.compile(r"sentrix[ _.-]?(?:id|barcode)|\bbasename\b", re.IGNORECASE)
_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,]\d+)?e\+?\d+", re.IGNORECASE)
INSPECTED_BYTES = 8192


@dataclass(frozen=True)
class IdatSample:
    name: str
    prefix: str  # of its files' names
    paths: tuple[Path, ...] = ()  # green and red, unless there is an error
    error: str = ""
    sex: str = ""  # this and `person` are as a sheet declares them
    person: str = ""


def is_idat_name(name: str) -> bool:
    return _IDAT_NAME.fullmatch(name) is not None


def is_idat_input(source: TableInput) -> bool:
    """Whether a command's FILE is an IDAT file, a directory or an Illumina sample sheet."""
    if not isinstance(source, Path) or isinstance(source, SpooledPath):  # reading a pipe would block
        return False
    with suppress(OSError):  # the file's reader reports it
        if is_idat_name(source.name) or source.is_dir():
            return True
        if source.is_file():
            with source.open("rb") as stream:
                start = stream.read(INSPECTED_BYTES).decode("latin-1")
            if _SHEET_HEADER.search(start) and not any(map(is_probe, re.findall(r"\bcg\w+", start))):
                return is_idat_sheet(source)
    return False


def is_idat_sheet(source: TableInput) -> bool:
    """Whether all the samples of a sheet are IDAT files."""
    if isinstance(source, Path) and not source.is_file():  # a pipe can be read only once
        return False
    try:
        table = _read_sheet(source)
    except InputError:
        return False
    return "file" not in table.columns or all(map(is_idat_name, filter(None, table.columns["file"])))


def find_idat_samples(inputs: Sequence[tuple[TableInput, str | None]]) -> tuple[list[IdatSample], list[str]]:
    """Each input is a file, a directory or a sheet, with the sample's name if it has one. Also returns warnings.

    A sheet selects its samples from the unnamed files and directories, or else from the directory that it is in.
    """
    sheets, unnamed_paths, named_paths = [], list[Path](), defaultdict[str, list[Path]](list)
    for source, name in inputs:
        if isinstance(source, Path) and (paths := _list_input_files(source)) is not None:
            (named_paths[name] if name else unnamed_paths).extend(paths)
        else:
            sheets.append(source)
    samples = [replace(sample, name=name) for name, paths in named_paths.items() for sample in _pair_files(paths)]
    warnings, available_paths = [], list(unnamed_paths)
    for sheet in sheets:
        table = _read_sheet(sheet)
        samples += _match_rows(table, unnamed_paths, available_paths)
    if not sheets:
        samples += _pair_files(unnamed_paths)
    used_paths = {path.resolve() for sample in samples for path in sample.paths}
    if unused := dict.fromkeys(path for path in available_paths if path.resolve() not in used_paths):
        cause = "no row of the sheet names them, or " if sheets else ""
        warnings.append(
            f"{len(unused):,} IDAT files are not used, since {cause}an uncompressed copy is: {format_names(unused, 2)}."
        )
    return _make_names_unique(samples), warnings


def _list_input_files(path: Path) -> list[Path] | None:
    """None for a sheet."""
    with translate_read_errors(path):
        if path.is_dir():
            if not (paths := _search_directory(path)):
                raise InputError(f"{path} is a directory with no IDAT files. Give files, or a directory that has them.")
            return paths
        if is_idat_name(path.name):
            return _list_pair_files(path) or [path]
        return None if path.exists() else _list_pair_files(path) or None


def _search_directory(directory: Path) -> list[Path]:
    """Recursively and through links, without hidden files, such as the ._ files of macOS."""

    def raise_error(error: OSError) -> None:
        raise InputError(f"cannot search {error.filename} for IDAT files: {error.strerror}.")

    paths, visited = [], set()
    for parent, directory_names, file_names in directory.walk(on_error=raise_error, follow_symlinks=True):
        if (resolved := parent.resolve()) in visited:
            directory_names.clear()
            continue
        visited.add(resolved)
        directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
        paths += [parent / name for name in sorted(file_names) if is_idat_name(name) and not name.startswith(".")]
    return paths


def _split_name(name: str) -> tuple[str, str]:
    """The prefix and the colour, which is 'grn', 'red' or empty. A name with no IDAT suffix is a prefix."""
    match = _IDAT_NAME.fullmatch(name)
    return (match[1], (match[2] or "").lower()) if match else (name, "")


def _list_pair_files(path: Path) -> list[Path]:
    """The existing files with the prefix of `path`, which may be either file or the prefix itself."""
    prefix = _split_name(path.name)[0]
    names = [f"{prefix}_{colour}.idat{suffix}" for colour in ("Grn", "Red") for suffix in ("", ".gz")]
    if is_idat_name(path.name):
        suffix = path.name[len(prefix) :]
        spellings = {"Grn": "Red", "grn": "red", "GRN": "RED"}
        colours = spellings | {red: green for green, red in spellings.items()}
        names += [path.name, prefix + suffix.replace(suffix[1:4], colours.get(suffix[1:4], suffix[1:4]))]
    return [path.parent / name for name in dict.fromkeys(names) if os.path.isfile(path.parent / name)]  # noqa: PTH113


def _pair_files(paths: Iterable[Path]) -> list[IdatSample]:
    """Files pair by prefix. If a prefix has more than two, they pair within each directory."""
    by_prefix = defaultdict[str, dict[tuple[Path, str], Path]](dict)
    for path in paths:
        prefix, colour = _split_name(path.name)
        key = path.parent.resolve(), colour
        if key not in by_prefix[prefix] or path.suffix.lower() != ".gz":
            by_prefix[prefix][key] = path
    samples = []
    for prefix, files in by_prefix.items():
        is_pair = sorted(colour for _, colour in files) == ["grn", "red"]
        groups = defaultdict[Path | None, dict[str, Path]](dict)
        for (directory, colour), path in files.items():
            groups[None if is_pair else directory][colour] = path
        samples += [_make_sample(prefix, group) for group in groups.values()]
    return samples


def _make_sample(prefix: str, paths: dict[str, Path]) -> IdatSample:
    if "grn" in paths and "red" in paths:
        return IdatSample(prefix, prefix, (paths["grn"], paths["red"]))
    colour, path = next(iter(paths.items()))
    if not path.exists():
        error = f"there is no file {path}"
    elif colour:
        error = f"{path} has no partner {prefix}_{'Red' if colour == 'grn' else 'Grn'}.idat"
    else:
        error = f"the name of {path} does not end in _Grn.idat or _Red.idat, so its colour is unknown"
    return IdatSample(prefix, prefix, tuple(paths.values()), error)


def _read_sheet(source: TableInput) -> Table:
    for required in (("barcode", "position"), ("basename",), ("file",)):
        with suppress(MissingHeaderError):
            return read_table(source, IDAT_SHEET_COLUMNS, required)
    raise InputError(
        f"{source} is neither an IDAT file nor a sample sheet. A sheet needs the columns Sentrix_ID and "
        "Sentrix_Position, or Basename, or file."
    )


def _match_rows(table: Table, input_paths: list[Path], searched_paths: list[Path]) -> Iterator[IdatSample]:
    """Files are searched for among `input_paths`, or else in the sheet's directory, and added to `searched_paths`."""
    directory = table.path.parent if isinstance(table.path, Path) else Path()
    by_suffix: dict[str, list[IdatSample]] | None = None
    rows = _group_rows(table, directory)
    for row, label, paths in rows:
        candidates = _pair_files(paths)
        if not candidates:
            if by_suffix is None:
                searched_paths += [] if input_paths else (directory_paths := _search_directory(directory))
                by_suffix = _index_by_suffix(_pair_files(input_paths or directory_paths))
            candidates = by_suffix.get(label.lower()) or by_suffix.get(_get_array_id(table, row).lower(), [])
        if len(candidates) == 1:
            sample = candidates[0]
        elif candidates:
            all_paths = tuple(path for candidate in candidates for path in candidate.paths)
            locations = format_names(candidate.paths[0] for candidate in candidates)
            sample = IdatSample(label, label, all_paths, f"{label} could be {locations}. Remove all but one pair")
        elif _SCIENTIFIC_NOTATION.fullmatch(barcode := _get_cell(table, "barcode", row)):
            raise table.make_row_error(
                row,
                f"a spreadsheet has rounded the chip's barcode to {barcode}. Format that column as text, and enter "
                "the barcodes again.",
            )
        else:
            sample = IdatSample(label, label, (), f"there are no IDAT files whose names end in {label}")
        sex, person = (_get_cell(table, column, row) for column in ("sex", "person"))
        name = table.columns["sample"][row] if "sample" in table.columns else ""
        yield replace(sample, name=name or sample.prefix, sex=sex, person=person)


def _get_cell(table: Table, column: str, row: int) -> str:
    cell = table.columns[column][row] if column in table.columns else ""
    return "" if cell.lower() in MISSING else cell


def _get_array_id(table: Table, row: int) -> str:
    barcode, position = _get_cell(table, "barcode", row).removesuffix(".0"), _get_cell(table, "position", row)
    return f"{barcode}_{position}" if barcode and position else ""


def _group_rows(table: Table, directory: Path) -> list[tuple[int, str, list[Path]]]:
    """Each sample's first row, the end of its prefix, and any files that its paths lead to.

    A sample may have a row for each of its two files.
    """
    groups: dict[tuple[str, str], tuple[int, str, list[Path]]] = {}
    for row in range(len(table.lines)):
        text = _get_cell(table, "file", row) or _get_cell(table, "basename", row)
        if not (label := _split_name(PureWindowsPath(text).name)[0] or _get_array_id(table, row)):
            raise table.make_row_error(
                row, "the row has no barcode and position, and no path. Fill it in, or remove it."
            )
        paths = (_list_pair_files(directory / text) or _list_pair_files(Path(text))) if text else []
        groups.setdefault((_get_cell(table, "sample", row), label), (row, label, []))[2].extend(paths)
    return list(groups.values())


def _index_by_suffix(samples: Iterable[IdatSample]) -> dict[str, list[IdatSample]]:
    """By the prefix, and by each part of it that follows a separator: GEO puts an accession before the barcode."""
    index = defaultdict(list)
    for sample in samples:
        for start in (0, *(separator.end() for separator in re.finditer(r"[_. -](?=.)", sample.prefix))):
            index[sample.prefix[start:].lower()].append(sample)
    return index


def _make_names_unique(samples: list[IdatSample]) -> list[IdatSample]:
    """A repeated name is followed by the sample's prefix or, if that is repeated too, by its directory."""
    name_counts = Counter(sample.name for sample in samples)
    prefix_counts = Counter((sample.name, sample.prefix) for sample in samples)
    renamed = []
    for sample in samples:
        has_repeated_prefix = prefix_counts[sample.name, sample.prefix] > 1 and sample.paths
        qualifier = sample.paths[0].parent if has_repeated_prefix else sample.prefix
        renamed.append(replace(sample, name=f"{sample.name} ({qualifier})") if name_counts[sample.name] > 1 else sample)
    require_unique((sample.name for sample in renamed), "sample", "the input")
    return renamed
