"""The output files and the QC record of a finished command."""

import csv
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.errors import InputError
from methcensus.formats.io.atomic_output import get_recorded_checksums
from methcensus.formats.io.qc import compute_checksum, read_records
from methcensus.formats.io.text import detect_binary_format, make_binary_error, open_lines, translate_read_errors
from methcensus.formats.tables.delimited import clean_cell
from methcensus.formats.tables.reader import Table, read_table
from methcensus.formats.tables.stored import TableInput

RUN_SUFFIXES = (".qc.json", ".fractions.tsv")  # another program's fractions have no QC file
RESULT_SUFFIXES = ("fractions.tsv", "estimates.tsv", "samples.tsv")
RECORD_ATTRIBUTE = "methcensus_run"  # in the `attrs` of a DataFrame of fractions: part of its QC record, as JSON
# For the suffixes that are looked up under any prefix, the commands that write them. "" is another program.
COMMANDS_BY_SUFFIX = {
    **dict.fromkeys(RESULT_SUFFIXES, ("regress-deconv", "ep-pairs deconv", "gather", "")),
    "fit.tsv": ("regress-deconv",),
    "reference.tsv": ("marker-select", "udmr-scan"),
}


@dataclass(frozen=True)
class Run:
    prefix: str
    name: str
    qc: dict[str, Any]
    tables: dict[str, Table] | None = field(default=None, repr=False)  # by suffix, for in-memory results

    @property
    def command(self) -> str:
        return str(self.qc.get("command", "")).removeprefix("methcensus ")

    @property
    def sample(self) -> str:
        """The sample name of a single-sample run."""
        return str(self.get_qc_value("sample") or self.get_qc_value("parameters", "sample") or self.name)

    def get_qc_value(self, *keys: str) -> Any:
        """The value at a path of `keys` in the QC record, or None."""
        value: Any = self.qc
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def get_path(self, suffix: str) -> Path:
        return Path(f"{self.prefix}.{suffix}")

    def has_output(self, suffix: str) -> bool:
        """Whether this run wrote the file, and not an earlier run or another command with the same prefix."""
        if self.tables is not None:
            return suffix in self.tables
        if "outputs" in self.qc:
            is_output = suffix in self.qc["outputs"]
        else:  # version 0.1.0, or another program
            is_output = self.command in COMMANDS_BY_SUFFIX.get(suffix, (self.command,))
        return is_output and self.get_path(suffix).is_file()

    def require_unchanged(self, suffix: str) -> None:
        path, checksum = self.get_path(suffix), self.get_qc_value("outputs", suffix)
        if checksum and compute_checksum(path) != checksum:
            raise InputError(
                f"{path} has changed since {self.command} wrote it, so it may not match that run's other files. "
                "Run the command again with --overwrite."
            )

    def find_changed_source(self) -> Path | None:
        """The first file that this run summarised and whose checksum has changed since."""
        for name, checksum in self.qc.get("summarised_files", {}).items():
            if (path := Path(self.prefix).parent / name).is_file() and compute_checksum(path) != checksum:
                return path
        return None

    def read_output(self, suffix: str, *required: str, others: bool = True, optional: Sequence[str] = ()) -> Table:
        """If `others` is false, only the `required` and `optional` columns are read."""
        selected_columns = () if others else (*required, *optional)
        table = _read_output(self.get_path(suffix), selected_columns) if self.tables is None else self.tables[suffix]
        if missing := ", ".join(name for name in required if name not in table.columns):
            raise InputError(f"{table.path} lacks the column {missing}. Run its command again with --overwrite.")
        self.require_unchanged(suffix)
        return table


def find_runs(locations: Sequence[str]) -> list[Run]:
    """Each location is a prefix, any file of a run, or a directory of runs."""
    prefixes = (prefix for location in locations for prefix in _find_prefixes(location))
    return read_runs({Path(prefix).parent.resolve() / Path(prefix).name: prefix for prefix in prefixes}.values())


def read_runs(prefixes: Collection[str]) -> list[Run]:
    """A run for each command that used a prefix. Its name is the prefix, without the directory if that is unique."""
    has_unique_names = len({Path(prefix).name for prefix in prefixes}) == len(prefixes)
    runs = []
    for prefix in prefixes:
        name, records = Path(prefix).name if has_unique_names else prefix, read_records(Path(f"{prefix}.qc.json"))
        current = [Run(prefix, name, record) for record in records if record.get("outputs") != {}]
        is_recorded = any("fractions.tsv" in get_recorded_checksums(record) for record in records)
        other_program = Run(prefix, name, {})
        if (
            other_program.has_output("fractions.tsv")
            and not is_recorded
            and not any(r.has_output("fractions.tsv") for r in current)
        ):
            current.append(other_program)
        runs += current
    return runs


def read_tables_as_run(sources: Mapping[str, TableInput]) -> Run:
    """`sources` has `fractions`, and optionally `samples` and `estimates`, in which the `method` column is optional."""
    tables = {}
    for name, source in sources.items():
        table = read_table(source, {"sample": ()}, required=("sample",))
        defaults = {} if name == "fractions" else {"method": [""] * len(table.lines)}
        tables[f"{name}.tsv"] = replace(table, columns=defaults | table.columns | table.other_columns)
    record = json.loads(tables["fractions.tsv"].metadata.get(RECORD_ATTRIBUTE, "{}"))
    return Run("the tables given", "tables", record, tables)


def _find_prefixes(location: str) -> Iterable[str]:
    path = Path(location)
    with translate_read_errors(path):
        parts = path.name.split(".")
        for length in range(len(parts), 0, -1) if path.is_file() else [len(parts)]:
            prefix = str(path.parent / ".".join(parts[:length]))
            if any(Path(prefix + suffix).is_file() for suffix in RUN_SUFFIXES):
                return [prefix]
        prefixes = {str(file).removesuffix(suffix) for suffix in RUN_SUFFIXES for file in path.glob(f"*{suffix}")}
    if not prefixes and (file_format := detect_binary_format(path)):
        raise make_binary_error(path, file_format, "a file of a finished run")
    if not prefixes:
        raise InputError(f"there is no {location}.qc.json. Give the --prefix of a finished run, or its directory.")
    return sorted(prefixes)


def _read_output(path: Path, selected_columns: Sequence[str]) -> Table:
    """Stricter than `read_table`, but the table may have no rows, and no row is a comment. () selects all columns."""
    with open_lines(path) as stream:
        lines = _require_final_newline(stream, path)
        content = ((number, line) for number, line in enumerate(lines, 1) if not line.startswith(("##", "\n")))
        header_line, header = next(content, (1, ""))
        try:
            names = list(map(clean_cell, next(csv.reader(chain([header.removeprefix("#")], lines), delimiter="\t"))))
            if not names or len(set(names)) < len(names):
                raise ValueError
            # Other columns are cut to one character: with `usecols`, NumPy would not check the length of the rows.
            dtype = [("", object if name in (selected_columns or [name]) else "U1") for name in names]
            rows = chain(["\t".join("0" * len(names))], lines)  # a dummy first row, as NumPy warns about empty input
            records = np.loadtxt(rows, dtype, comments=None, delimiter="\t", quotechar='"', ndmin=1)[1:]
        except csv.Error, ValueError:
            raise _make_format_error(path) from None
    columns = {name: records[f"f{index}"].tolist() for index, name in enumerate(names) if dtype[index][1] is object}
    columns = {
        name: list(map(clean_cell, cells)) if "'" in "".join(cells) else cells for name, cells in columns.items()
    }
    return Table(path, list(range(header_line + 1, header_line + 1 + len(records))), columns, {}, True, {})


def _require_final_newline(lines: Iterable[str], path: Path) -> Iterator[str]:
    for line in lines:
        if not line.endswith("\n"):  # a truncated number would still parse
            raise _make_format_error(path)
        yield line


def _make_format_error(path: Path) -> InputError:
    return InputError(f"{path} is truncated, or is not a tab-separated table. Run its command again with --overwrite.")
