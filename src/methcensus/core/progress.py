"""The steps that are running. Any code may declare one, at almost no cost; only a command displays them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import IO, Any

BYTES = "B"  # the unit of a step that reads a file


@dataclass(eq=False)
class Step:
    description: str
    total: int | None  # None if it is not known
    unit: str
    start: float = field(default_factory=monotonic)
    count: int = 0
    read_count: Callable[[], int] | None = None  # in place of `count`; it is called from another thread

    def get_count(self) -> int:
        if self.read_count:
            with suppress(OSError):  # the step has just ended
                self.count = self.read_count()
        return self.count


_active_steps: list[Step] = []


def list_active_steps() -> list[Step]:
    """In the order in which they started, so a step precedes its parts."""
    return _active_steps.copy()


@contextmanager
def open_step(description: str, total: int | None = None, unit: str = "") -> Iterator[Step]:
    """The body adds to the step's `count`."""
    _active_steps.append(step := Step(description, total, unit))
    try:
        yield step
    finally:
        _active_steps.remove(step)


def track_items[Item](items: Iterable[Item], description: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """`items`, as a step. `total` is needed only if they have no length."""
    with open_step(description, len(items) if isinstance(items, Sized) else total, unit) as step:
        for item in items:
            yield item
            step.count += 1


@contextmanager
def track_file(file: IO[bytes], name: str) -> Iterator[None]:
    """A step that follows the offset of a regular `file`, so it also covers a decompressor that reads from it."""
    descriptor = file.fileno()
    with open_step(f"Reading {name}", os.fstat(descriptor).st_size, BYTES) as step:
        step.read_count = lambda: os.lseek(descriptor, 0, os.SEEK_CUR)
        yield


class CountingReader:
    """A binary stream whose reading is a step, until its end or until `stack` closes. It may be a pipe."""

    def __init__(self, stream: Any, description: str, size: int | None, stack: ExitStack) -> None:
        self._stream, self._stack = stream, stack.enter_context(ExitStack())
        self._step = self._stack.enter_context(open_step(description, size, BYTES))

    def readinto(self, buffer: memoryview) -> int:
        self._step.count += (size := int(self._stream.readinto(buffer)))
        if size < len(buffer):
            self._stack.close()
        return size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
