"""The run that each result in a fractions table came from, so that joining runs duplicates no result."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from methcensus.core.errors import InputError
from methcensus.formats.io.qc import compute_checksum, make_relative_path
from methcensus.formats.results.runs import RESULT_SUFFIXES, Run


@dataclass(frozen=True)
class Origin:
    """One run of an estimator. A gathered table has several."""

    name: str
    prefix: str | None  # absolute; None if the run's files have been moved or deleted since they were gathered
    checksum: str  # of its result tables
    reference: str | None  # its checksum
    reference_name: str | None
    probes: str | None
    assembly: str | None
    inputs: list[str]  # fingerprints of the samples' files
    samples: dict[str, str]  # from a sample's name in the current table to its name in the estimator's

    def is_same_run(self, other: Origin) -> bool:
        return self.prefix == other.prefix if self.prefix and other.prefix else self.checksum == other.checksum

    def to_record(self, prefix: str) -> dict[str, Any]:
        """For the QC file at `prefix`."""
        return asdict(self) | {"prefix": self.prefix and make_relative_path(Path(self.prefix), prefix)}


def select_results(runs: Sequence[Run]) -> Iterator[tuple[Run, list[Origin], set[str]]]:
    """Each run that has fractions, the origins that are selected from it, and the samples to exclude as duplicates.

    A gathered table takes precedence over the runs that it includes.
    """
    runs = [run for run in runs if run.has_output("fractions.tsv")]
    selected: dict[str, list[Origin]] = {}  # by checksum
    selections = {}
    for index, run in sorted(enumerate(runs), key=lambda item: item[1].command != "gather"):
        new_origins, duplicates = [], set[str]()
        for origin in _list_origins(run, runs):
            if any(map(origin.is_same_run, selected.setdefault(origin.checksum, []))):
                duplicates |= origin.samples.keys()
            else:
                new_origins.append(origin)
        for origin in new_origins:
            selected[origin.checksum].append(origin)
        if new_origins or not duplicates:
            selections[index] = run, new_origins, duplicates
    return (selections[index] for index in sorted(selections))


def _list_origins(run: Run, runs: Sequence[Run]) -> list[Origin]:
    if run.command != "gather":
        return [_describe_origin(run)]
    if run.get_qc_value("origins") is None:
        return _match_unrecorded_origins(run, runs)
    try:
        return [_locate_origin(run, Origin(**fields)) for fields in run.get_qc_value("origins")]
    except TypeError:
        raise InputError(f"{run.get_path('qc.json')} is corrupt. Run gather again with --overwrite.") from None


def _describe_origin(run: Run) -> Origin:
    samples = run.read_output("fractions.tsv", "sample", others=False).get_cells("sample")
    reference = run.get_qc_value("reference_selection", "selected") or run.get_qc_value("parameters", "reference")
    # Version 0.1.0 recorded paths and no checksums.
    input_paths = [str(qc.get("source")) for qc in run.get_qc_value("inputs") or () if isinstance(qc, dict)]
    return Origin(
        name=run.name,
        prefix=_resolve_prefix(Path(run.prefix)),
        checksum=_compute_results_checksum(run.prefix),
        reference=run.get_qc_value("reference", "checksum") or reference,
        reference_name=reference and Path(str(reference)).name,
        probes=run.get_qc_value("parameters", "probes"),
        assembly=run.get_qc_value("assembly"),
        inputs=run.get_qc_value("input_fingerprints") or input_paths,
        samples={sample: sample for sample in samples},
    )


def _resolve_prefix(path: Path) -> str:
    return str(path.parent.resolve() / path.name)


def _compute_results_checksum(prefix: str) -> str:
    paths = (Path(f"{prefix}.{suffix}") for suffix in RESULT_SUFFIXES)
    return hashlib.sha256("".join(compute_checksum(path) for path in paths if path.is_file()).encode()).hexdigest()


def _locate_origin(gathered: Run, origin: Origin) -> Origin:
    prefix = origin.prefix and _resolve_prefix(Path(gathered.prefix).parent / origin.prefix)
    if not prefix or not Path(f"{prefix}.fractions.tsv").is_file():
        return replace(origin, prefix=None)
    if _compute_results_checksum(prefix) != origin.checksum:
        raise _make_stale_error(gathered, origin.name)
    return replace(origin, prefix=prefix)


def _match_unrecorded_origins(gathered: Run, runs: Sequence[Run]) -> list[Origin]:
    """Version 0.1.0 recorded only the prefixes of gathered runs, so these are matched by name and by fractions."""

    def read_rows(run: Run) -> dict[str, set[tuple[str, str]]]:
        columns = dict(run.read_output("fractions.tsv", "sample").columns)
        samples = enumerate(columns.pop("sample"))
        return {s: {(name, cells[row]) for name, cells in columns.items() if cells[row] != "NA"} for row, s in samples}

    names = {Path(str(prefix)).name for prefix in gathered.get_qc_value("parameters", "runs") or ()}
    gathered_rows, origins = read_rows(gathered), []
    for run in (run for run in runs if run.command != "gather" and Path(run.prefix).name in names):
        samples = {}
        for sample, row in read_rows(run).items():
            name = sample if sample in gathered_rows else f"{sample} ({run.name})"
            if sample not in (gathered.get_qc_value("purified_left_out") or ()) and gathered_rows.get(name) != row:
                raise _make_stale_error(gathered, run.name)
            samples[name] = sample
        origins.append(replace(_describe_origin(run), samples=samples))
    return origins


def _make_stale_error(gathered: Run, name: str) -> InputError:
    return InputError(
        f"{gathered.prefix} is out of date: the results of {name} have changed since they were gathered. "
        "Run gather again, or leave that prefix out."
    )
