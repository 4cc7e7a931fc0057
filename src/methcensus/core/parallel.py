"""Thread pools whose results do not depend on the thread count."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from methcensus.core.progress import track_items


@cache
def _get_native_pools() -> ThreadpoolController:
    return ThreadpoolController()


def split_range(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class Workers:
    """A pool that several stages of a stream can share."""

    def __init__(self, threads: int, pool: ThreadPoolExecutor) -> None:
        self.threads, self._pool = threads, pool

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. Only a few items are read ahead, and none before the first result is requested."""
        if self.threads == 1:
            yield from map(function, items)
        else:
            yield from self._pool.map(function, items, buffersize=2 * self.threads)

    def map_as_step[Item, Result](
        self, function: Callable[[Item], Result], items: Collection[Item], description: str, unit: str
    ) -> Iterator[Result]:
        """As `map`, for the progress line."""
        return track_items(self.map(function, items), description, unit, len(items))


@contextmanager
def start_workers(threads: int) -> Iterator[Workers]:
    """BLAS is limited to one thread, so that `threads` bounds CPU use and the order of summation is fixed."""
    with _get_native_pools().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield (workers := Workers(threads, pool))
    workers.threads = 1  # a library result may write its outputs after the pool has shut down


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], threads: int, description: str, unit: str
) -> list[Result]:
    with start_workers(threads) as workers:
        return list(workers.map_as_step(function, items, description, unit))
