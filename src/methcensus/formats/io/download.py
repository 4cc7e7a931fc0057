"""Published tables by name: downloaded once, verified, and cached as plain text with their original files."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from methcensus.core import catalogue
from methcensus.core.catalogue import CACHE_VARIABLE, MIRROR_VARIABLE, OFFLINE_VARIABLE, PROBES, PublishedTable
from methcensus.core.errors import InputError
from methcensus.formats.io.qc import compute_checksum
from methcensus.formats.io.temporary import WRITE_ERRNOS
from methcensus.formats.names import CACHE_SUBDIRECTORY, DEFAULT_USER_CACHE, USER_CACHE_VARIABLE

TIMEOUT_SECONDS = 30
RETRY_COUNT = 3


class UnreachableError(InputError):
    """The server did not respond, so other downloads from it would fail too."""


def _is_file(name: str) -> bool:
    return os.path.exists(name) and not Path(name).is_dir()  # noqa: PTH110  # Path.exists raises on an overlong name


def is_auto_reference(name: str) -> bool:
    return name.lower() == catalogue.AUTO and not _is_file(name)


def find_entry(name: str) -> PublishedTable | None:
    """The published table that `name` stands for, unless a file has that name."""
    return None if _is_file(name) else catalogue.find_published_table(name)


def resolve_table_path(name: str, table_type: str, accept_licence: bool = False) -> Path:
    """`name` is a path, or the name of a published table. `table_type` is 'reference' or 'probes'."""
    if _is_file(name):
        return Path(name)
    entry = catalogue.find_published_table(name)
    if entry is None or entry.kind != table_type:
        from difflib import get_close_matches

        names = [entry.name for entry in catalogue.CATALOGUE if entry.kind == table_type]
        matches = get_close_matches(name.lower(), names)
        advice = f"Did you mean {' or '.join(matches)}?" if matches else "'methcensus references' lists the names."
        description = "table of probes" if table_type == PROBES else table_type
        raise InputError(f"there is no file '{name}', and no published {description} of that name. {advice}")
    return fetch_table(entry, accept_licence)


def get_cache_directory() -> Path:
    user_cache = os.environ.get(USER_CACHE_VARIABLE) or os.path.expanduser(DEFAULT_USER_CACHE)  # noqa: PTH111
    return Path(os.environ.get(CACHE_VARIABLE) or Path(user_cache, CACHE_SUBDIRECTORY))


def get_cached_path(entry: PublishedTable, cache: Path | None) -> Path:
    return (cache or get_cache_directory()) / f"{entry.name}.{entry.sha256[:8]}.tsv"


def describe_table(entry: PublishedTable, cache: Path) -> dict[str, str]:
    return {
        "name": entry.name,
        "tissue": entry.tissue,
        "markers × types": entry.size,
        "platform": entry.platform,
        "assembly": entry.assembly or "any",
        "licence": entry.repository.licence,
        "cached": "yes" if is_cached(entry, cache) else "no",
        "citation": entry.citation,
    }


def is_cached(entry: PublishedTable, cache: Path | None = None) -> bool:
    return _has_valid_checksum(entry, get_cached_path(entry, cache))


def needs_acceptance(entry: PublishedTable, cache: Path | None = None) -> bool:
    """Whether its licence is restricted, and was not accepted by an earlier download."""
    is_restricted = entry.repository.licence in catalogue.RESTRICTED_LICENCES
    return is_restricted and not os.access(get_cached_path(entry, cache), os.F_OK)


def _has_valid_checksum(entry: PublishedTable, table: Path) -> bool:
    """Whether the cached `table` is the output of `_convert_original` for the published file."""
    if not os.access(table, os.R_OK):
        return False
    if entry.table_sha256:
        return compute_checksum(table) == entry.table_sha256
    metadata, content = entry.metadata.encode(), table.read_bytes()
    return content.startswith(metadata) and hashlib.sha256(content[len(metadata) :]).hexdigest() == entry.sha256


def fetch_table(
    entry: PublishedTable, accept_licence: bool, cache: Path | None = None, mirror: str | None = None
) -> Path:
    """A corrupt or outdated table is rebuilt. Its licence was accepted when it was first cached."""
    table = get_cached_path(entry, cache)
    if _has_valid_checksum(entry, table):
        return table
    if not accept_licence and needs_acceptance(entry, cache):
        repository = entry.repository
        raise InputError(
            f"'{entry.name}' is licensed for {catalogue.RESTRICTED_LICENCES[repository.licence]}. Read the licence at "
            f"{repository.licence_url or repository.url} and, if you accept it, add --accept-licence."
        )
    original = fetch_original(entry, table.parent, mirror)
    dependency = None
    if entry.dependency:
        dependency = fetch_original(catalogue.PUBLISHED_FILES[entry.dependency], table.parent, mirror, entry.name)
    with _stage_in_cache(table) as staged:
        _convert_original(entry, original, dependency, staged)
        staged.replace(table)
    return table


def has_original(entry: PublishedTable, cache: Path) -> bool:
    original = cache / entry.file_name
    return os.access(original, os.R_OK) and compute_checksum(original) == entry.sha256


def fetch_original(
    entry: PublishedTable, cache: Path | None = None, mirror: str | None = None, fetch_name: str | None = None
) -> Path:
    """The verified file as published. `fetch_name` is what `methcensus references fetch` takes, if not `entry.name`."""
    cache = cache or get_cache_directory()
    original = cache / entry.file_name
    if has_original(entry, cache):
        return original
    if os.environ.get(OFFLINE_VARIABLE, "") not in ("", "0"):
        raise InputError(
            f"{cache} has no intact copy of '{entry.name}', and {OFFLINE_VARIABLE} forbids downloads. "
            f"Run 'methcensus references fetch {fetch_name or entry.name}' where they are allowed."
        )
    with _stage_in_cache(original) as staged:
        staged.touch()
        _download_original(entry, cache, mirror or os.environ.get(MIRROR_VARIABLE))
        shutil.copymode(staged, original)  # pooch makes the file private, regardless of the umask
    return original


@contextmanager
def _stage_in_cache(path: Path) -> Iterator[Path]:
    """A temporary path on the file system of `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial", dir=path.parent) as temp_directory:
            yield Path(temp_directory, path.name)
    except OSError as error:
        raise InputError(
            f"cannot write to {path.parent}: {error.strerror}. Set {CACHE_VARIABLE} to a writable directory."
        ) from None


def _download_original(entry: PublishedTable, cache: Path, mirror: str | None) -> None:
    import pooch
    from requests import exceptions

    url = f"{mirror.rstrip('/').removeprefix('file://')}/{entry.file_name}" if mirror else entry.url
    is_remote, name = "://" in url, entry.file_name
    http = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16)
    download = http if is_remote else lambda source, destination, _: shutil.copyfile(source, destination)
    pooch.get_logger().setLevel("ERROR")
    registry, retry_count = {name: f"sha256:{entry.sha256}"}, RETRY_COUNT if is_remote else 0
    try:
        pooch.Pooch(cache, "", registry, {name: url}, retry_count).fetch(name, downloader=download)
    except OSError as error:  # the base class of the errors of `requests`
        if error.errno in WRITE_ERRNOS:
            raise
        error_type = (
            UnreachableError if isinstance(error, exceptions.ConnectionError | exceptions.Timeout) else InputError
        )
        raise error_type(
            f"cannot download '{entry.name}' from {url}: {_describe_download_error(error)}. "
            f"Try again, or set {MIRROR_VARIABLE} to a server or directory that has {entry.file_name}."
        ) from None
    except ValueError:
        raise InputError(
            f"{url} is not the published '{entry.name}': its SHA-256 checksum differs, so it was discarded. "
            "Try again, or check the mirror."
        ) from None


def _describe_download_error(error: OSError) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return f"the server returned {error.response.status_code} {error.response.reason}"
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "the download was truncated"
    if isinstance(error, exceptions.SSLError):
        return "the server's certificate was not accepted"
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return "the server is unreachable"
    return error.strerror or str(error)


def _convert_original(entry: PublishedTable, original: Path, dependency: Path | None, table: Path) -> None:
    if not entry.table_sha256:
        table.write_bytes(entry.metadata.encode() + original.read_bytes())
        return
    from methcensus.formats.published_layouts import convert_published_file

    convert_published_file(entry, original, dependency, table)
