"""Standard input and other pipes, which are copied to a temporary file so that readers can open them repeatedly."""

import io
import re
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from methcensus.core.errors import InputError
from methcensus.formats.io.temporary import WRITE_ERRNOS, make_temp_write_error

STANDARD_INPUT_NAMES = ("-", "/dev/stdin")
MIN_STREAMED_BYTES = 1 << 26  # a smaller matrix is spooled too
CHUNK_BYTES = 1 << 20
_PROBE_MATRIX = re.compile(rb'^(?:[^\t,;\n]*+[\t,;])?"?cg\d{8}', re.MULTILINE)  # a probe ID in either first cell


def is_pipe(path: Path) -> bool:
    """Whether `path` can be read only once. Standard input counts unless it can be reopened as a regular file."""
    if str(path) == "-":
        return True
    try:
        mode = path.stat().st_mode
    except OSError, ValueError:
        return False
    return stat.S_ISFIFO(mode) or (str(path) in STANDARD_INPUT_NAMES and not stat.S_ISREG(mode))


class SpooledPath(Path):
    """Its text and name are the pipe's. Opening it opens a temporary copy, which is made on first use.

    A large text matrix of probes needs only one pass. It is not a file to `is_file`, and `open_stream` reads it.
    """

    def __init__(self, pipe: Path) -> None:
        super().__init__("/dev/stdin" if str(pipe) == "-" else pipe)
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._copy: Path | None = None
        self._remainder: BinaryIO | None = None  # the pipe, while the copy is incomplete
        self._error: InputError | None = None

    def with_segments(self, *segments: Any) -> Any:
        return Path(*segments)

    def __fspath__(self) -> str:
        with self._access_pipe() as copy:
            if self._remainder:
                with copy.open("ab") as target:
                    shutil.copyfileobj(self._remainder, target, CHUNK_BYTES)
                self._remainder = None
            return str(copy)

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return True

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return False

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        with self._access_pipe(is_reading=False):
            return self._remainder is None

    def open_stream(self) -> BinaryIO:
        """The content of a path that is not a file. It cannot be read again."""
        with self._access_pipe() as copy:
            assert self._remainder
            self._error = InputError(f"{self} is a pipe, and this command reads it twice. Save it to a file.")
            streams = [self._stack.enter_context(copy.open("rb")), self._remainder]
            return io.BufferedReader(_ConcatenatedStream(streams), CHUNK_BYTES)

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def _access_pipe(self, is_reading: bool = True) -> Iterator[Path]:
        with self._lock:
            if self._error and (is_reading or not self._copy):
                raise self._error
            try:
                self._copy = self._copy or self._start_copy()
                yield self._copy
            except OSError as error:
                read_error = InputError(f"cannot read {self}: {error.strerror or error}.")
                self._error = make_temp_write_error(error) if error.errno in WRITE_ERRNOS else read_error
                raise self._error from None

    def _start_copy(self) -> Path:
        if str(self) not in STANDARD_INPUT_NAMES:
            source: BinaryIO = self._stack.enter_context(Path(str(self)).open("rb"))  # noqa: SIM115
        elif sys.stdin is None:
            raise OSError("standard input is closed")
        else:
            source = sys.stdin.buffer
        chunk = source.read(CHUNK_BYTES)
        is_matrix = b"\0" not in chunk and _PROBE_MATRIX.search(chunk)
        copy = Path(self._stack.enter_context(tempfile.TemporaryDirectory()), self.name)
        with copy.open("wb") as target:
            while target.write(chunk):
                if is_matrix and target.tell() >= MIN_STREAMED_BYTES:
                    self._remainder = source
                    break
                chunk = source.read(CHUNK_BYTES)
        return copy


class _ConcatenatedStream(io.RawIOBase):
    def __init__(self, streams: list[Any]) -> None:
        self._streams = streams

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._streams:
            if byte_count := self._streams[0].readinto(buffer):
                return byte_count
            del self._streams[0]
        return 0


# By name. A pipe belongs to the whole process, and some arguments reach their readers as strings.
_open_pipes: dict[str, SpooledPath] = {}


@contextmanager
def spool_if_pipe(path: Path) -> Iterator[Path]:
    """A `SpooledPath` if `path` is a pipe. Nested calls for one pipe share its copy."""
    if str(path) in _open_pipes or not is_pipe(path):
        yield _open_pipes.get(str(path), path)
        return
    spooled = SpooledPath(path)
    _open_pipes[str(spooled)] = spooled
    try:
        yield spooled
    finally:
        _open_pipes.pop(str(spooled), None)
        spooled.close()
