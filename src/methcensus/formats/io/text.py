"""Lines of a text file, compressed or not."""

import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from methcensus.core.errors import InputError
from methcensus.core.progress import track_file
from methcensus.formats.io.pipes import SpooledPath, spool_if_pipe
from methcensus.formats.io.signatures import BINARY_FORMATS, SIGNATURE_LENGTH, match_signature
from methcensus.formats.io.temporary import WRITE_ERRNOS

DECODED_BYTES = 1 << 17  # at once; with Python's 8 kB, the decoder's calls cost more than reading
MAX_LINE_LENGTH = 1 << 26  # characters; a row of 935,000 betas at full precision has a third of this


def detect_binary_format(path: Path) -> str | None:
    """A key of BINARY_FORMATS. None for any other file, and for a pipe, which cannot be read twice."""
    with translate_read_errors(path):
        if not path.is_file():
            return None
        with xopen(path, "rb", threads=0) as stream:
            return match_signature(stream.read(SIGNATURE_LENGTH))


def make_binary_error(path: Path, file_format: str, expected: str = "text") -> InputError:
    _, description, advice = BINARY_FORMATS[file_format]
    return InputError(f"{path} is {description}, not {expected}. {advice}")


def require_complete_text(path: Path) -> None:
    """Refuse a file of a known binary format, and a BGZF file that was truncated between two blocks."""
    if file_format := detect_binary_format(path):
        raise make_binary_error(path, file_format)
    with translate_read_errors(path):
        if path.is_file() and _lacks_bgzf_eof_block(path):
            raise InputError(f"{path} is truncated: its BGZF end-of-file block is missing. Copy or download it again.")


def _lacks_bgzf_eof_block(path: Path) -> bool:
    with path.open("rb", buffering=0) as stream:
        size, offset = stream.seek(0, os.SEEK_END), 0
        if os.pread(stream.fileno(), 8, max(size - 8, 0)) == bytes(8):  # the checksum and length of an empty block
            return False
        while offset < size:
            header = os.pread(stream.fileno(), 18, offset)
            if header[:4] != b"\x1f\x8b\x08\x04" or header[12:14] != b"BC":
                return False  # not BGZF, or plain gzip was appended to it
            offset += 1 + int.from_bytes(header[16:], "little")
        return size > 0


def read_limited_bytes(path: Path, max_bytes: int, description: str) -> bytes:
    """The whole content of a small text file, such as JSON. `description` names its format in the error."""
    require_complete_text(path)
    with translate_read_errors(path), path.open("rb") as stream:
        content = stream.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(f"{path} is over {max_bytes // 10**6} MB, the limit for {description}. Check that it is one.")
    return content


def make_encoding_error(path: object) -> InputError:
    if isinstance(path, Path) and (file_format := detect_binary_format(path)):
        return make_binary_error(path, file_format)
    return InputError(
        f"{path} is not UTF-8 text: it may be UTF-16 or in a Windows encoding. Save it as 'CSV UTF-8' or as .xlsx."
    )


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise make_encoding_error(path) from None
    except EOFError:
        raise InputError(f"{path} is truncated: its compressed data end early. Copy or download it again.") from None
    except (OSError, zlib.error, IsalError, lzma.LZMAError) as error:  # type: ignore[misc]  # stub lacks its base
        if isinstance(error, OSError) and error.errno in WRITE_ERRNOS:
            raise
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        raise InputError(f"{path} is damaged or not compressed as its name says ({error}). Get a fresh copy.") from None


@contextmanager
def open_lines(path: Path, threads: int = 1) -> Iterator[Iterator[str]]:
    """With more than one thread, gzip data are inflated while the caller works on earlier lines."""
    with spool_if_pipe(path) as file:
        require_complete_text(file)
        with (
            translate_read_errors(file),
            open_decompressed(file, threads) as stream,
            io.TextIOWrapper(stream, encoding="utf-8-sig") as text,
        ):
            text._CHUNK_SIZE = DECODED_BYTES  # type: ignore[attr-defined]
            yield _iter_bounded_lines(text, file)


@contextmanager
def open_decompressed(path: Path, threads: int = 1) -> Iterator[BinaryIO]:
    """Reading a regular file is a step of the progress line."""
    if isinstance(path, SpooledPath) and not path.is_file():
        with path.open_stream() as stream:
            yield stream
        return
    thread_count = int(threads > 1 and path.suffix == ".gz")
    with (
        path.open("rb") as raw,
        xopen(raw, "rb", threads=thread_count) as stream,
        track_file(raw, Path(str(path)).name),
    ):
        yield stream


def describe_missing_newline(path: object) -> str:
    return f"{path} has no line break at its end. Check that it was not truncated."


def _iter_bounded_lines(stream: TextIO, path: Path) -> Iterator[str]:
    for line in iter(partial(stream.readline, MAX_LINE_LENGTH), ""):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters, so it is not a table.")
        yield line
