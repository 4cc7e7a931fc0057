"""A run's output files, which are published atomically, and replace only what the same command wrote before."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from xopen import xopen

from methcensus.core.errors import InputError
from methcensus.formats.io.qc import (
    Record,
    compute_checksum,
    make_record,
    make_relative_path,
    read_records,
    write_records,
)
from methcensus.formats.io.text import translate_read_errors


class Outputs:
    """Maps a suffix to the path at which `PREFIX.suffix` is written until the run has succeeded."""

    def __init__(self, prefix: str, command: str, suffixes: Iterable[str], qc_suffix: str, overwrite: bool) -> None:
        self.final = {suffix: Path(f"{prefix}.{suffix}") for suffix in (*suffixes, qc_suffix)}
        self.staging_directory = Path(prefix).parent / f".{Path(prefix).name}.partial"
        self.qc: Mapping[str, object] = {}
        self.is_publishing = False
        self._prefix, self._command, self._qc_suffix, self._overwrite = prefix, command, qc_suffix, overwrite
        self._sources: dict[str, str] = {}
        self._written: list[str] = []
        self._leftovers: dict[str, str] = {}

    def __getitem__(self, suffix: str) -> Path:
        return self.staging_directory / self.final[suffix].name

    def add_sources(self, paths: Iterable[Path]) -> None:
        """Record the results that this run summarises, so that the report can tell when they have changed."""
        self._sources |= {make_relative_path(p, self._prefix): compute_checksum(p) for p in paths if p.is_file()}

    def describe_files(self) -> str:
        """Names the files that were published and those that an earlier run left, but not their indexes."""
        written, leftovers = (
            _format_suffixes([suffix for suffix in suffixes if not suffix.endswith(INDEX_SUFFIXES)])
            for suffixes in (self._written, self._leftovers)
        )
        note = f". {self._prefix}.{{{leftovers}}} remain from an earlier run." if leftovers else ""
        return f"Wrote {self._prefix}.{{{written}}}{note}"

    def check_ownership(self) -> None:
        """Refuse to replace another writer's file, before any work is done."""
        qc_path = self.final[self._qc_suffix]
        self._records = _read_valid_records(qc_path)
        if qc_path.exists() and not self._records and not self._overwrite:
            raise InputError(
                f"{qc_path} exists, and is damaged or another program's. "
                "Choose another --prefix, or add --overwrite to replace it."
            )
        # A run that was killed while it published left its record in the staging directory.
        others = {Path(f"{self._prefix}.qc.json"), self[self._qc_suffix]} - {qc_path}
        evidence = [*self._records, *(record for path in others for record in _read_valid_records(path))]
        self._ownership = Ownership(self._prefix, self._command, evidence)
        for suffix in self.final.keys() - {self._qc_suffix}:
            self[suffix].unlink(missing_ok=True)
        for suffix in self.final:
            if suffix != self._qc_suffix and not self._overwrite:
                self._ownership.require_replaceable(suffix)

    def publish_files(self, parameters: Mapping[str, object]) -> None:
        requested = [suffix for suffix in self.final if suffix != self._qc_suffix]
        checksums = {suffix: compute_checksum(self[suffix]) for suffix in requested if self[suffix].exists()}
        obsolete = [suffix for suffix in requested if suffix not in checksums and self._ownership.is_recorded(suffix)]
        others = []
        for record in self._records:
            recorded = get_recorded_checksums(record)
            if record["command"] == self._command:
                unrequested = {suffix: checksum for suffix, checksum in recorded.items() if suffix not in self.final}
                self._leftovers = {s: c for s, c in unrequested.items() if Path(f"{self._prefix}.{s}").exists()}
            elif recorded.keys() & checksums.keys():  # --overwrite replaces part of that command's results
                remaining = {suffix: checksum for suffix, checksum in recorded.items() if suffix not in checksums}
                others.append(record | {"outputs": {}, "earlier_outputs": remaining})
            else:
                others.append(record)
        optional = {"summarised_files": self._sources, "earlier_outputs": self._leftovers}
        provenance = {"outputs": checksums} | {key: value for key, value in optional.items() if value}
        write_records(self[self._qc_suffix], [make_record(self._command, parameters, self.qc) | provenance, *others])
        self._written, self.is_publishing = [*checksums, self._qc_suffix], True
        for suffix in obsolete:
            self.final[suffix].unlink()
        for suffix in self._written:
            self[suffix].replace(self.final[suffix])
        self.is_publishing = False


def _read_valid_records(path: Path) -> list[Record]:
    with suppress(InputError):
        return read_records(path)
    return []


@contextmanager
def stage_outputs(
    prefix: str,
    command: str,
    parameters: Mapping[str, object],
    suffixes: Iterable[str],
    inputs: Iterable[Path],
    overwrite: bool = False,
    qc_suffix: str = "qc.json",
) -> Iterator[Outputs]:
    """Publish the files, and a record with the body's `qc`, if the body succeeds.

    `suffixes` are the files that this run is requested to write. No other file under the prefix is touched.
    """
    if not prefix or prefix.endswith(os.sep) or Path(prefix).name in ("", ".."):
        raise InputError(f"the prefix '{prefix}' has no file name. Add one, as in {Path(prefix) / 'run'}.")
    outputs = Outputs(prefix, command, suffixes, qc_suffix, overwrite)
    try:
        _reject_path_conflicts(outputs, inputs)
        with _lock_staging_directory(outputs, prefix):
            outputs.check_ownership()
            yield outputs
            outputs.publish_files(parameters)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"cannot write {prefix}.*: {reason}. Choose a --prefix in a writable directory.") from None


def _reject_path_conflicts(outputs: Outputs, inputs: Iterable[Path]) -> None:
    input_paths = {path.resolve() for path in inputs}
    for final in outputs.final.values():
        if final.resolve() in input_paths:
            raise InputError(f"the output {final} would overwrite an input. Choose another --prefix.")
        if final.is_dir():
            raise InputError(f"the output {final} is a directory. Choose another --prefix.")


@contextmanager
def _lock_staging_directory(outputs: Outputs, prefix: str) -> Iterator[None]:
    directory = outputs.staging_directory.parent
    is_new = not directory.exists()
    if is_new:
        directory.mkdir(exist_ok=True)  # one level only: more than that is likely a typing error
    outputs.staging_directory.mkdir(exist_ok=True)
    with (outputs.staging_directory / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {prefix}.*. Wait for it, or choose another --prefix.") from None
        except OSError:
            pass  # some cluster file systems have no locks
        try:
            yield
        finally:
            if not outputs.is_publishing:
                shutil.rmtree(outputs.staging_directory, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    directory.rmdir()


INDEX_SUFFIXES = (".tbi", ".csi", ".bai")
# First bytes that only our files have. They identify an output whose record was deleted, as workflow engines do.
SIGNATURES = (
    b"##format=methcensus-",
    b"sample\tmethod\tcell_type\tfraction\tlow\thigh",
    b"sample\tmethod\tgroup\tfraction\tlow\thigh",
    b"sample\tmethod\tstatus\treason",
    b"marker\treference:",
)


def get_recorded_checksums(record: Record) -> dict[str, str]:
    """By suffix, with the files of the command's earlier runs that its latest run did not replace."""
    return record.get("earlier_outputs", {}) | record.get("outputs", {})


class Ownership:
    def __init__(self, prefix: str, command: str, records: Sequence[Record]) -> None:
        self._prefix, self._command, self._records = prefix, command, records

    def is_recorded(self, suffix: str) -> bool:
        """Whether PREFIX.suffix is as an earlier run of this command wrote it."""
        path = Path(f"{self._prefix}.{suffix}")
        checksums = {get_recorded_checksums(r).get(suffix) for r in self._records if r["command"] == self._command}
        return bool(checksums - {None}) and path.is_file() and compute_checksum(path) in checksums

    def require_replaceable(self, suffix: str) -> None:
        path = Path(f"{self._prefix}.{suffix}")
        if not path.exists() or self.is_recorded(suffix):
            return
        writers = [record["command"] for record in self._records if suffix in get_recorded_checksums(record)]
        if self._command in writers:
            problem = f"has changed since {self._command} wrote it"
        elif writers:
            problem = f"is a result of {writers[0]}"
        elif self._has_unlisted_outputs() or path.suffix in INDEX_SUFFIXES or _has_signature(path):
            return
        else:
            problem = f"exists, and there is no record that {self._command} wrote it"
        raise InputError(f"{path} {problem}. Choose another --prefix, or add --overwrite to replace it.")

    def _has_unlisted_outputs(self) -> bool:
        """The records of version 0.1.0 do not list their outputs."""
        return any(record["command"] == self._command and "outputs" not in record for record in self._records)


def _has_signature(path: Path) -> bool:
    if path.is_file():
        with suppress(InputError), translate_read_errors(path), xopen(path, "rb", threads=0) as stream:
            return stream.read(max(map(len, SIGNATURES))).startswith(SIGNATURES)
    return False


def _format_suffixes(suffixes: list[str], max_count: int = 12) -> str:
    return ",".join(suffixes[:max_count]) + f" and {len(suffixes) - max_count:,} more" * (len(suffixes) > max_count)
