"""Warnings from readers whose result has no field for them. `Job.run` adds them to the QC record."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident

_collectors: dict[object, tuple[int, list[str]]] = {}  # for each running job, its thread's ID and its warnings


def add_read_warning(message: str) -> None:
    """A worker thread cannot be traced to its job, so its warning goes to every running job."""
    collectors = list(_collectors.values())
    own_collectors = [collector for collector in collectors if collector[0] == get_ident()]
    for _, warnings in own_collectors or collectors:
        if message not in warnings:
            warnings.append(message)


@contextmanager
def collect_read_warnings() -> Iterator[list[str]]:
    key, warnings = object(), list[str]()
    _collectors[key] = get_ident(), warnings
    try:
        yield warnings
    finally:
        del _collectors[key]
