"""The progress line, and the steps that commands declare for it."""

import gzip
import io
import os
import pty
import select
import sys
import termios
from contextlib import ExitStack, contextmanager

import pytest

from methcensus.cli import console
from methcensus.core import progress
from methcensus.core.progress import CountingReader, list_active_steps, open_step, track_items
from methcensus.formats.io.text import open_lines

TIMEOUT_SECONDS = 20


@contextmanager
def open_terminal(monkeypatch):
    """Standard error becomes a terminal of 100 columns. Yields the descriptor from which its output is read."""
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    monkeypatch.setattr(console, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(console, "PROGRESS_INTERVAL_SECONDS", 0.01)
    with os.fdopen(terminal, "w") as stream, os.fdopen(controller, "rb"), monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        yield controller


def read_until(descriptor, expected):
    output = b""
    while expected not in output:
        assert select.select([descriptor], [], [], TIMEOUT_SECONDS)[0], output
        output += os.read(descriptor, 10_000)
    return output.decode(errors="replace")


def test_the_line_shows_the_outermost_and_the_innermost_step_and_is_erased(monkeypatch):
    with open_terminal(monkeypatch) as terminal:
        with console.show_progress("tool", is_quiet=False):
            assert "tool: 00:0" in read_until(terminal, b"tool: 00:0")
            with open_step("Reading", 4, "files") as outer, open_step("Reading a\x1b[2J" + "x" * 200, 10) as inner:
                outer.count, inner.count = 1, 7
                output = read_until(terminal, b"70%]")
            assert "Reading:  25%|" in output and "1/4 files" in output and "\x1b[2J" not in output
            assert max(len(line.removesuffix("\x1b[K")) for line in output.split("\r")) < 100
        print("end", file=sys.stderr, flush=True)
        assert "\r\x1b[Kend" in read_until(terminal, b"end")


@pytest.mark.parametrize("is_quiet", [True, False])
def test_nothing_is_drawn_if_quiet_or_without_a_terminal(is_quiet, monkeypatch):
    monkeypatch.setattr(console, "Thread", None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_quiet)
    with console.show_progress("tool", is_quiet):
        assert list(track_items([1, 2], "Counting", "items")) == [1, 2]


def test_a_compressed_file_is_followed_by_its_offset(tmp_path, rng):
    (path := tmp_path / "lines.gz").write_bytes(gzip.compress(rng.bytes(2_000_000).hex("\n", 50).encode(), 1))
    with open_lines(path) as lines:
        (step,) = list_active_steps()
        next(lines)
        first_count = step.get_count()
        list(lines)
        assert first_count < step.total / 2 and step.get_count() == step.total == path.stat().st_size
    assert list_active_steps() == []


def test_a_stream_is_a_step_until_its_end():
    with ExitStack() as stack:
        reader = CountingReader(io.BytesIO(bytes(15)), "Reading", None, stack)
        assert reader.readinto(bytearray(10)) == 10 and [step.count for step in list_active_steps()] == [10]
        assert reader.readinto(bytearray(10)) == 5 and list_active_steps() == [] and reader.tell() == 15


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("regress-deconv betas.csv --reference reference.tsv", {"Reading samples", "Fitting by auto"}),
        ("udmr-scan --samples purified_counts.csv", {"Reading samples", "Scanning the genome"}),
    ],
)
def test_a_command_completes_its_steps(command, expected, demo_files, run, monkeypatch):
    steps, make_step = [], progress.Step
    monkeypatch.setattr(progress, "Step", lambda *fields: steps.append(make_step(*fields)) or steps[-1])
    run(*command.split())
    assert expected <= {step.description for step in steps if step.count == step.total}
    assert list_active_steps() == []
