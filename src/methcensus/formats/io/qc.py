"""PREFIX.qc.json: what each command that used the prefix was asked to do, and what it read, dropped and wrote.

The latest command's record is the top level of the file. Those of other commands are listed under `other_commands`.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from methcensus import __version__
from methcensus.core.errors import InputError
from methcensus.formats.io.text import read_limited_bytes, translate_read_errors

type Record = dict[str, Any]
SCHEMA_VERSION = 1
MAX_QC_BYTES = 32_000_000
FINGERPRINT_BYTES = 1 << 18
_CHECKSUM_KEYS = ("outputs", "earlier_outputs", "summarised_files")


def make_record(command: str, parameters: Mapping[str, object], qc: Mapping[str, object]) -> Record:
    return {
        "schema_version": SCHEMA_VERSION,
        "command": command,
        "version": __version__,
        "parameters": parameters,
        **qc,
    }


def replace_nan(values: dict[Any, Any] | list[Any]) -> None:
    """With None, which JSON writes as null. It works in place, since loading an output may add to any nested value."""
    for key, item in values.items() if isinstance(values, dict) else enumerate(values):
        if isinstance(item, dict | list):
            replace_nan(item)
        elif isinstance(item, float) and math.isnan(item):
            values[key] = None


def write_records(path: Path, records: Sequence[Record]) -> None:
    """`records` has the latest first."""
    latest, *others = records
    content = latest | {"other_commands": others} if others else latest
    path.write_text(json.dumps(content, indent=2, default=str, allow_nan=False) + "\n")


def read_records(path: Path) -> list[Record]:
    """The latest first. Empty if the file is absent or another program's."""
    with translate_read_errors(path):
        content = read_limited_bytes(path, MAX_QC_BYTES, "a QC file") if path.exists() else b"{}"
    try:
        latest = json.loads(content)
        if isinstance(latest, dict) and "schema_version" not in latest:
            return []
        records = [latest, *latest.pop("other_commands", ())]
        if all(isinstance(record.get(key, {}), dict) for record in records for key in _CHECKSUM_KEYS):
            return [record for record in records if isinstance(record.get("command"), str)]
    except ValueError, TypeError, AttributeError, RecursionError:
        pass
    raise InputError(f"{path} is truncated, or is not a QC file. Run its command again with --overwrite.")


def compute_checksum(path: Path) -> str:
    with translate_read_errors(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def list_fingerprints(paths: Iterable[Path]) -> list[str]:
    """For each readable file a hash of its size and both ends, which identifies it without reading all of it."""
    fingerprints = []
    for path in filter(Path.is_file, paths):
        with suppress(OSError), path.open("rb") as stream:
            start, size = stream.read(FINGERPRINT_BYTES), stream.seek(0, os.SEEK_END)
            stream.seek(max(size - FINGERPRINT_BYTES, 0))
            fingerprints.append(hashlib.sha256(b"%d %b%b" % (size, start, stream.read())).hexdigest()[:16])
    return fingerprints


def make_relative_path(path: Path, prefix: str) -> str:
    """`path` from the directory of `prefix`, so that a record stays valid when a whole project is moved."""
    return os.path.relpath(path.parent.resolve() / path.name, Path(prefix).parent.resolve())
