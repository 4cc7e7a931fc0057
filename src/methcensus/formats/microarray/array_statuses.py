"""The statuses of a betas file's samples, as JSON in the comment field of its gzip header (RFC 1952).

Other programs skip the comment, so the table stays plain, and it stays with the file when that is moved or renamed.
A file that was decompressed or saved again has no comment, and takes the statuses of the samples table beside it.
"""

import json
from contextlib import suppress
from pathlib import Path

from methcensus.core.errors import InputError
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.formats.results.statuses import read_statuses
from methcensus.formats.tables.reader import has_columns, read_table
from methcensus.preprocessing.status import Statuses

HEADER_BYTES = 10
COMMENTED_HEADER = b"\x1f\x8b\x08\x10"  # gzip's signature, deflate, and the flag FCOMMENT alone
MARKER = b"methcensus idat "
MAX_COMMENT_BYTES = 32_000_000
IDAT_COLUMNS = ["sample", "status", "reason", "detection_rate"]


def add_status_comment(member: bytes, sample_count: int, statuses: Statuses) -> bytes:
    """`member` is a gzip member whose header has no optional field."""
    comment = MARKER + json.dumps({"sample_count": sample_count, "statuses": statuses}).encode()
    return COMMENTED_HEADER + member[len(COMMENTED_HEADER) : HEADER_BYTES] + comment + b"\0" + member[HEADER_BYTES:]


def read_array_statuses(path: Path, sample_name: str | None = None) -> Statuses:
    """Empty for a file that is not from `idat`. `sample_name` renames the sample of a file that has only one."""
    sample_count, statuses = _read_comment(path) or _read_samples_table(path)
    new_name = sample_name if sample_count == 1 else None
    return {new_name or name: entry for name, entry in statuses.items()}


def _read_samples_table(path: Path) -> tuple[int, Statuses]:
    """From P.samples.tsv for P.betas.*, if it has the columns that `idat` writes."""
    prefix, separator, _ = path.name.rpartition(".betas.")
    if separator and (table := path.with_name(f"{prefix}.samples.tsv")).is_file() and has_columns(table, IDAT_COLUMNS):
        return len(read_table(table, {"sample": ()}, required=("sample",)).lines), read_statuses(table)
    return 0, {}


def _read_comment(path: Path) -> tuple[int, Statuses] | None:
    comment = b""
    with suppress(OSError):  # the file's reader reports it
        if path.is_file():
            with path.open("rb") as stream:
                start = stream.read(HEADER_BYTES + len(MARKER))
                if start.startswith(COMMENTED_HEADER) and start.endswith(MARKER):
                    comment = stream.read(MAX_COMMENT_BYTES).partition(b"\0")[0]
    if not comment:
        return None
    try:
        content = json.loads(comment)
        return content["sample_count"], {
            name: (DOUBTFUL if status == DOUBTFUL else FAILED, str(reason))
            for name, (status, reason) in content["statuses"].items()
        }
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
        raise InputError(f"{path} is truncated or corrupt. Run methcensus idat again with --overwrite.") from None
