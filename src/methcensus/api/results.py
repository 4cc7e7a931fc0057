"""What the library's results have in common: they show in a notebook, save as a run, and convert to AnnData."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import partial
from html import escape
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from methcensus.api.arguments import File
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import GOOD
from methcensus.core.result import Result
from methcensus.formats.io.atomic_output import stage_outputs
from methcensus.formats.io.temporary import open_temp_directory
from methcensus.formats.results.runs import RECORD_ATTRIBUTE
from methcensus.formats.results.statuses import STATUSES_ATTRIBUTE
from methcensus.preprocessing.status import Statuses

PREVIEW_ROWS, PREVIEW_COLUMNS, MAX_WARNINGS_SHOWN = 10, 14, 5


class UnsavedRun:
    """A finished job's QC record, and the functions that write its files."""

    def __init__(self, result: Result) -> None:
        self.command, parameters = result.request
        self.parameters = json.loads(json.dumps(parameters, default=str))  # so that no input table is retained
        self.qc = result.qc
        self.writers = {suffix: output.write for suffix, output in result.outputs.items()}

    def buffer_files(self) -> Self:
        """Keep the files' bytes in memory, for a job whose writers read its temporary files."""
        with open_temp_directory() as directory:
            for suffix, write in self.writers.items():
                write(directory / suffix)
            # A writer may add an index beside its file.
            contents = {path.name: path.read_bytes() for path in sorted(directory.iterdir())}
        suffixes = dict.fromkeys([*filter(contents.__contains__, self.writers), *contents])
        self.writers = {suffix: partial(Path.write_bytes, data=contents[suffix]) for suffix in suffixes}
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.buffer_files())  # closures cannot be pickled

    def write_files(self, prefix: File, overwrite: bool = False) -> Path:
        with stage_outputs(fspath(prefix), self.command, self.parameters, self.writers, (), overwrite) as files:
            for suffix, write in self.writers.items():
                write(files[suffix])
            files.qc = self.qc
        return Path(prefix)


@dataclass(frozen=True, repr=False)
class Tables:
    """A result whose DataFrame fields are shown in a notebook."""

    def __repr__(self) -> str:
        shapes = (f"{name}: {len(table):,} × {table.shape[1]:,}" for name, table in self._list_tables())
        return "\n".join([f"{type(self).__name__}({', '.join(shapes)})", *self._list_notes()])

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{type(self).__name__}</strong></p>", *(f"<p>{escape(n)}</p>" for n in self._list_notes())]
        for index, (name, table) in enumerate(self._list_tables()):
            html = table.to_html(
                max_rows=PREVIEW_ROWS, max_cols=PREVIEW_COLUMNS, float_format="{:.4g}".format, border=0
            )
            summary = f"<summary><code>.{name}</code> {len(table):,} × {table.shape[1]:,}</summary>"
            parts.append(f"<details{' open' * (index == 0)}>{summary}{html}</details>")
        return f"<div>{''.join(parts)}</div>"

    def _list_tables(self) -> list[tuple[str, pd.DataFrame]]:
        values = ((each.name, getattr(self, each.name)) for each in fields(self) if each.repr)
        return [(name, value) for name, value in values if isinstance(value, pd.DataFrame)]

    def _list_notes(self) -> list[str]:
        notes, samples = [], getattr(self, "samples", None)
        if isinstance(samples, pd.DataFrame) and "status" in samples:
            counts = samples["status"][~samples.index.duplicated()].value_counts()
            notes.append(f"Samples: {format_names(f'{count:,} {status}' for status, count in counts.items())}.")
        return notes + _list_warnings(getattr(self, "qc", {}))


def _list_warnings(qc: dict[Any, Any]) -> list[str]:
    warnings = [f"Warning: {warning}" for warning in qc.get("warnings", ())]
    if len(warnings) > MAX_WARNINGS_SHOWN:
        warnings[MAX_WARNINGS_SHOWN:] = [f"The QC values have {len(warnings) - MAX_WARNINGS_SHOWN:,} more warnings."]
    return warnings


class Saveable:
    _run: UnsavedRun | None = None

    def save(self, prefix: File, overwrite: bool = False) -> Path:
        """Write the command's files as `prefix.*`, which `gather` and `report` accept."""
        return get_run(self).write_files(prefix, overwrite)


def get_run(result: object) -> UnsavedRun:
    if not isinstance(result, Saveable) or result._run is None:
        raise InputError(
            f"a {type(result).__name__} is not a run. Give a prefix, or an unaltered result of methcensus."
        )
    return result._run


@dataclass(frozen=True, repr=False)
class RunTables(Tables, Saveable):
    _run: UnsavedRun | None = field(default=None, kw_only=True, repr=False, compare=False)


class FractionsResult(RunTables):
    """An estimator's result. Its `fractions` carry the samples' statuses and the run's settings in their `attrs`."""

    fractions: pd.DataFrame
    samples: pd.DataFrame
    qc: dict[str, Any]
    if TYPE_CHECKING:

        @property
        def estimates(self) -> pd.DataFrame: ...

    def __post_init__(self) -> None:
        self.fractions.attrs[STATUSES_ATTRIBUTE] = json.dumps(collect_statuses(self.samples))
        if self._run and "methods" in self.qc:
            record = {"command": self._run.command, "parameters": self._run.parameters}
            record |= {key: self.qc[key] for key in ("methods", "reference", "reference_selection") if key in self.qc}
            self.fractions.attrs[RECORD_ATTRIBUTE] = json.dumps(record, default=str)

    def _list_notes(self) -> list[str]:
        reference = self.qc.get("reference_selection", {}).get("selected")
        reference = reference or (self._run and self._run.parameters.get("reference"))
        settings = {"Method": format_names(self.qc.get("methods", ())), "Reference": reference}
        return [" ".join(f"{k}: {value}." for k, value in settings.items() if value), *super()._list_notes()]

    def to_anndata(self, levels: pd.DataFrame | None = None) -> Any:
        """Samples × cell types, with the first method's intervals as layers and the samples' statuses in `obs`.

        With `levels` (markers × samples), X has those instead, and the fractions and intervals are in `obsm`.
        """
        fractions = self.fractions.rename(index=str)
        estimates = self.estimates.drop_duplicates(["sample", "cell_type"]).set_index(["sample", "cell_type"])
        bounds = {
            name: estimates[name].astype(float).unstack().reindex(index=fractions.index, columns=fractions.columns)
            for name in estimates.columns.drop(["method", "fraction"], errors="ignore")
        }
        samples = self.samples[~self.samples.index.duplicated()].rename(index=str).reindex(fractions.index)
        if levels is None:
            return make_anndata(fractions, samples, self.qc, layers={k: v.to_numpy() for k, v in bounds.items()})
        levels = levels.rename(columns=str)
        if absent := fractions.index.difference(levels.columns).tolist():
            raise InputError(f"levels has no column for {format_names(absent)}. Give markers × samples.")
        tables = {"fractions": fractions} | {f"fractions_{name}": table for name, table in bounds.items()}
        return make_anndata(levels[fractions.index].T.rename_axis("sample"), samples, self.qc, obsm=tables)


def collect_statuses(samples: pd.DataFrame) -> Statuses:
    """Those that are not good, by each sample's first row."""
    rows = samples[~samples.index.duplicated() & (samples["status"] != GOOD)][["status", "reason"]].itertuples()
    return {str(sample): (status, str(reason)) for sample, status, reason in rows}


def make_anndata(values: pd.DataFrame, samples: pd.DataFrame, qc: dict[str, Any], **slots: Any) -> Any:
    """`values` is samples × variables. The QC values are JSON text, since AnnData cannot store all of their types."""
    from anndata import AnnData  # an optional dependency

    variables, record = pd.DataFrame(index=values.columns.astype(str)), json.dumps(qc, default=str)
    return AnnData(values.to_numpy(copy=True), samples.copy(), variables, uns={"methcensus_qc": record}, **slots)


class ResultTable(pd.DataFrame, Saveable):
    """A function's main table, with the QC values in `attrs`. A table that is derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_run"]

    @classmethod
    def from_result(cls, result: Result, suffix: str) -> Self:
        table = cls(result.outputs[suffix].load())
        table.attrs.update(result.qc)
        table._run = UnsavedRun(result)
        return table

    def _repr_html_(self) -> str | None:
        html = pd.DataFrame(self)._repr_html_()  # type: ignore[operator]
        return html and "".join([*(f"<p>{escape(warning)}</p>" for warning in _list_warnings(self.attrs)), html])


@contextmanager
def list_prefixes(runs: Sequence[File | Saveable]) -> Iterator[list[str]]:
    """Results are saved in a temporary directory, under the names of their commands."""
    with open_temp_directory() as directory:
        prefixes, names = [], list[str]()
        for run in runs:
            if isinstance(run, str | PathLike):
                prefixes.append(str(Path(run)))
                continue
            names.append(name := get_run(run).command.removeprefix("methcensus ").replace(" ", "-"))
            suffix = f"-{count}" if (count := names.count(name)) > 1 else ""
            prefixes.append(str(get_run(run).write_files(directory / f"{name}{suffix}")))
        yield prefixes
