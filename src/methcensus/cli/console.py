"""Messages and progress on standard error, and listings and tables on standard output."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from time import monotonic

from methcensus.core.errors import InputError
from methcensus.core.progress import BYTES, Step, list_active_steps

PROGRESS_DELAY_SECONDS, PROGRESS_INTERVAL_SECONDS = 1, 0.25
DEFAULT_COLUMNS = 80
ERASE_LINE = "\x1b[K"  # from the cursor to the end of the line


@contextmanager
def _translate_output_errors() -> Iterator[None]:
    """A closed pipe, as after `| head`, is no error."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would write again on exit
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to standard output: {error.strerror}.") from None


def print_output(text: str) -> None:
    with _translate_output_errors():
        print(text, end="", flush=True)


def print_table(path: Path) -> None:
    """Copy the file to standard output, decompressed."""
    from xopen import xopen

    if sys.stdout is None:
        raise InputError("cannot write to standard output: it is closed.")
    with xopen(path, "rb", threads=0) as table, _translate_output_errors():
        shutil.copyfileobj(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _escape_text(text: str) -> str:
    """Names from users' files must not break a line or send escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_messages(lines: Iterable[str]) -> None:
    """A closed or full standard error does not change the exit status: the results are in the files."""
    try:
        for line in lines:
            print(_escape_text(line), file=sys.stderr)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


@contextmanager
def show_progress(command: str, is_quiet: bool) -> Iterator[None]:
    """On a terminal, one line shows the running steps, or the elapsed time between steps. It is erased at the end."""
    if is_quiet or not sys.stderr.isatty():
        yield
        return
    is_finished = Event()
    (thread := Thread(target=_draw_progress, args=(command, is_finished), daemon=True)).start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()


def _draw_progress(command: str, is_finished: Event) -> None:
    start = monotonic()
    if is_finished.wait(PROGRESS_DELAY_SECONDS):
        return
    with suppress(OSError):  # the terminal was closed
        while not is_finished.is_set():
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or DEFAULT_COLUMNS) - 1
            print(f"\r{_format_progress(command, start, width)}{ERASE_LINE}", end="", file=sys.stderr, flush=True)
            is_finished.wait(PROGRESS_INTERVAL_SECONDS)
        print(f"\r{ERASE_LINE}", end="", file=sys.stderr, flush=True)


def _format_progress(command: str, start: float, width: int) -> str:
    """A bar for the outermost step, followed by the percentage of the innermost. A step of one item says nothing."""
    from tqdm import tqdm

    def format_description(step: Step) -> str:
        return _escape_text(step.description)[: width // 3]

    if not (steps := [step for step in list_active_steps() if step.total != 1]):
        return f"{command}: {tqdm.format_interval(monotonic() - start)}"
    outer, inner, part = steps[0], steps[-1], ""
    if inner is not outer and inner.total:
        part = f"{format_description(inner)} {inner.get_count() / inner.total:.0%}"
    counts = "{l_bar}{bar}| {n_fmt}/{total_fmt}" if outer.total else "{desc}: {n_fmt}" if outer.unit else "{desc}"
    layout = counts + " {unit}" * bool(outer.unit) + " [{elapsed}" + "<{remaining}" * bool(outer.total) + "{postfix}]"
    values = outer.get_count(), outer.total, monotonic() - outer.start, width, format_description(outer)
    return str(
        tqdm.format_meter(*values, unit=outer.unit, unit_scale=outer.unit == BYTES, bar_format=layout, postfix=part)
    )
