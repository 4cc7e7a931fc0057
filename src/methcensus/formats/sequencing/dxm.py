"""The file formats of DXM: its input, prevalences, transition table and results."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Ints
from methcensus.core.errors import InputError
from methcensus.core.parallel import split_range
from methcensus.formats.io.text import open_lines
from methcensus.formats.metadata import get_declared_format, parse_metadata
from methcensus.formats.tables.column_parser import ABSENT, DECIMAL, MILLION, RegionRows, read_first_lines
from methcensus.formats.tables.column_writer import Column, StringArray, render_rows
from methcensus.formats.tables.delimited import escape_formula
from methcensus.subpopulations.batches import SiteBatch
from methcensus.subpopulations.dxm_parameters import Transitions
from methcensus.subpopulations.options import MAX_PROFILES
from methcensus.subpopulations.sites import split_loci
from methcensus.subpopulations.solution import Solution

OUTPUT_SUFFIXES = (
    *(f"reconstructed_{count}_subpops.txt" for count in range(1, MAX_PROFILES + 1)),
    *("allVitProb.txt", "solvedPrevalences.txt", "DXMdmrs.txt"),
)
MAX_DISTANCE = 1_000_000
_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"\s*\S+\s+({_NUMBER})\s+({_NUMBER})\s+(\S+)\s+({_NUMBER})\s+{_NUMBER}(?:\s|$)")


def _read_head(path: Path) -> tuple[int, list[str]]:
    """The number of header lines, which precede the first line with a position, and the first data lines."""
    lines = read_first_lines(path)[:200]
    header = next((index for index, line in enumerate(lines) if re.match(r"\s*[^#\s]\S*\s+-?\d", line)), len(lines))
    return header, [line for line in lines[header:] if line.strip() and not line.startswith("#")]


def is_dxm_input(path: Path) -> bool:
    """A majority of valid rows suffices, so that `DxmInput` can report the line number of an invalid row."""
    lines = _read_head(path)[1]
    rows = [row.groups() for row in map(_ROW.match, lines) if row]
    rows = [row for row in rows if float(row[0]).is_integer() and float(row[1]) - float(row[0]) in (0, 1, 2)]
    declared_format = get_declared_format(parse_metadata(read_first_lines(path)[:1], path))
    if 2 * len(rows) <= len(lines) or {row[2] for row in rows} <= {"+", "-", "*"} or declared_format is not None:
        return False
    if 2 * sum(not re.fullmatch(f"{_NUMBER}|NA|nan", region, re.IGNORECASE) for _, _, region, _ in rows) > len(rows):
        return True
    # Region names may be numeric. No count format has values strictly between 0 and 1 in column 5.
    return any(0 < float(level) < 1 for *_, level in rows)


class DxmInput:
    """`names` and the QC values are complete once `iter_batches` is exhausted."""

    def __init__(self, path: Path) -> None:
        self._path, self._header_lines = path, _read_head(path)[0]
        self._rows = RegionRows(path, {"level": (4, DECIMAL), "depth": (5, DECIMAL)}, self._header_lines)
        self._row_count = self._used_count = 0

    @property
    def names(self) -> list[str]:
        """The distinct values of column 4."""
        return self._rows.names

    @property
    def warnings(self) -> list[str]:
        return self._rows.reader.warnings

    def get_qc(self) -> dict[str, Any]:
        qc = {"source": str(self._path), "format": "dxm", "header_lines": self._header_lines}
        return qc | {"rows_without_calls": self._row_count - self._used_count, "rows_used": self._used_count}

    def iter_batches(self) -> Iterator[SiteBatch]:
        for chunk, loci, name_indices in self._rows:
            if chunk["level"].max(initial=0) > MILLION:
                raise InputError(
                    f"{self._path} has levels above 1 in column 5. If they are percentages, divide them by 100."
                )
            total = np.minimum(chunk["depth"] // MILLION, 1 << 31)
            is_used = (total > 0) & (chunk["level"] != ABSENT)
            methylated = np.rint(total * chunk["level"] / MILLION).astype(np.int64)
            counts = Counts(self._rows.reader.contigs, loci, methylated, total).take_rows(is_used)
            self._row_count += len(is_used)
            self._used_count += len(counts)
            yield SiteBatch(counts, name_indices=name_indices[is_used])
        if not self._used_count:
            raise InputError(f"{self._path} has no CpG with a call.")


def read_number_lines(path: Path) -> list[list[float]]:
    """The numbers of each non-empty line, separated by whitespace, commas or semicolons."""
    numbers = []
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            decimal_commas = "." not in line and re.search(r"\d[\s;]+\d", line)
            cells = re.split(r"[\s;,]+", line.replace(",", ".") if decimal_commas else line)
            try:
                numbers.append([float(cell) for cell in cells if cell])
            except ValueError:
                raise InputError(f"{path}, line {line_number}: this file must contain only numbers.") from None
    return [line for line in numbers if line]


def read_transitions(bins: Path, frequencies: Path) -> Transitions:
    edges = np.array([number for line in read_number_lines(bins) for number in line])
    rows = read_number_lines(frequencies)
    if len(edges) < 2 or not (np.diff(edges) > 0).all() or not 0 <= edges[0] <= edges[-2] <= MAX_DISTANCE:
        raise InputError(f"{bins} must list ascending distances up to {MAX_DISTANCE:,}, one per line.")
    are_valid = all(len(row) == 2 and min(row) >= 0 and 0 < sum(row) < 1e18 for row in rows)
    if len(rows) != 2 * (len(edges) - 1) or not are_valid:
        raise InputError(f"{frequencies} must have two lines of two frequencies for each interval of {bins}.")
    table = np.array(rows).reshape(-1, 2, 2)
    table /= table.sum(axis=2, keepdims=True)
    return Transitions(edges[1:-1].astype(np.int64), np.c_[table[:, 0, 1], table[:, 1, 0]])


def write_results(paths: Mapping[str, Path], solution: Solution) -> None:
    """`paths` has a path for each of OUTPUT_SUFFIXES."""
    sites, region_names = solution.sites, [*map(escape_formula, solution.sites.regions.names)]
    names = StringArray.from_strings(region_names)

    def format_rows(rows: I64, ends: Ints | None, *states: Ints) -> memoryview:
        contigs, starts = split_loci(sites.counts.loci[rows])
        coordinates = Column.from_names(contigs, sites.counts.contigs), starts, starts + 1 if ends is None else ends
        return render_rows([*coordinates, Column(sites.find_regions(rows), texts=names), *states], len(rows))[0].data

    # dxm_callIDMR needs the file for two profiles even if it is empty.
    for n_profiles in np.union1d(solution.n_profiles, [1, 2]).tolist():
        rows = np.flatnonzero(np.repeat(solution.n_profiles == n_profiles, sites.lengths))
        with paths[f"reconstructed_{n_profiles}_subpops.txt"].open("wb") as stream:
            for block in split_range(len(rows), 1 << 17):
                states = (solution.states[rows[block]] >> profile & 1 for profile in range(n_profiles))
                stream.write(format_rows(rows[block], None, *states))
    runs = solution.idmrs.runs
    paths["DXMdmrs.txt"].write_bytes(format_rows(runs.starts, split_loci(sites.counts.loci[runs.stops - 1])[1]))
    paths["solvedPrevalences.txt"].write_text("".join(f"{value:.6g}\n" for value in solution.prevalence.fractions))
    if solution.path_scores is not None:
        scores = zip(region_names, solution.path_scores.tolist(), strict=True)
        paths["allVitProb.txt"].write_text("".join("\t".join([name, *map(repr, row)]) + "\n" for name, row in scores))
