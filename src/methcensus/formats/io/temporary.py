"""Temporary files. An error in writing them names their directory, not the input or the output."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from methcensus.core.errors import InputError

# Reading cannot cause these.
WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def open_temp_directory(parent: Path | None = None) -> Iterator[Path]:
    """Within `parent`, whose owner explains write errors; by default within TMPDIR."""
    try:
        with tempfile.TemporaryDirectory(dir=parent) as directory:
            yield Path(directory)
    except OSError as error:
        if parent or error.errno not in WRITE_ERRNOS:
            raise
        raise make_temp_write_error(error) from None


def make_temp_write_error(error: OSError) -> InputError:
    return InputError(
        f"cannot write temporary files to {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a directory with more space."
    )
