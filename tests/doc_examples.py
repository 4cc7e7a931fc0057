"""Parse the code blocks of a Markdown page, run them in this process, and compare their output with the shown one.

docs/architecture.md lists the kinds of block.
"""

import importlib
import io
import os
import re
import subprocess
import tempfile
import tomllib
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

from support import ROOT

ENTRY_POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
CONSOLE_COMMAND = re.compile(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SHELL_COMMAND = re.compile(r"^(?!#)((?:.*[\\|]\n)*.+)\n", re.MULTILINE)
PIPE = re.compile(r"""\s\|\s(?=(?:[^'"]|'[^']*'|"[^"]*")*$)""")
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?!\w|\.\d)")
MAX_SHOWN_DECIMALS = 4


@dataclass(frozen=True)
class Example:
    """One command, or one block of Python."""

    language: str  # sh or python
    mode: str  # parse-only, real-data, or empty if it runs on the demo
    source: str
    shown: str | None  # None if the page does not show its output
    shown_start: int = 0  # the offset of `shown` in the page


def list_examples(text):
    examples, blocks = [], list(BLOCK.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        language, _, mode = block[1].partition(" ")
        if language == "sh":
            examples += [Example("sh", mode, source, None) for source in SHELL_COMMAND.findall(block[2])]
        elif language == "console":
            assert block[2].startswith("$ "), f"a console block must start with a command: {block[2]}"
            commands = CONSOLE_COMMAND.finditer(text, *block.span(2))
            examples += [Example("sh", mode, match[1], match[2], match.start(2)) for match in commands]
        elif language == "python" and following and following[1] == "output":
            examples.append(Example("python", mode, block[2], following[2], following.start(2)))
        elif language == "python":
            examples.append(Example("python", mode, block[2], None))
    return examples


def expand_words(command):
    """The command's arguments, after bash has expanded quotes, wildcards and variables."""
    return subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]


def split_pipeline(source):
    return [stage.strip() for stage in PIPE.split(source)]


@contextmanager
def redirect_stdin(content):
    with tempfile.TemporaryFile() as file, os.fdopen(os.dup(0)) as original:
        file.write(content)
        file.seek(0)
        os.dup2(file.fileno(), 0)
        try:
            with os.fdopen(0, closefd=False) as stdin, patch("sys.stdin", stdin):
                yield
        finally:
            os.dup2(original.fileno(), 0)


def run_tool(name, arguments, stdin=b""):
    """Call an entry point of the package. Returns its exit status, standard output and standard error."""
    main = importlib.import_module(ENTRY_POINTS[name].partition(":")[0]).main
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdin(stdin), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
    return status, stdout.buffer.getvalue(), stderr.getvalue()


def run_stage(stage, stdin):
    """One command of a pipeline. Programs other than the package's own are left to bash."""
    if stage.split()[0] not in ENTRY_POINTS:
        result = subprocess.run(["bash", "-c", stage], input=stdin, capture_output=True)
        return result.returncode, result.stdout, result.stderr.decode()
    command, input_path, output_path = re.fullmatch(r"(?s)(.*?)(?: < (\S+))?(?: > (\S+))?", stage).groups()
    name, *arguments = expand_words(command)
    status, stdout, stderr = run_tool(name, arguments, Path(input_path).read_bytes() if input_path else stdin)
    if output_path:
        Path(output_path).write_bytes(stdout)
    return status, b"" if output_path else stdout, stderr


def run_example(example, namespace):
    """Returns what a terminal would show. A command may fail only if the page shows an error."""
    if example.language == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(example.source, namespace)
        return printed.getvalue()
    stdout, messages = b"", ""
    for stage in split_pipeline(example.source):
        status, stdout, stderr = run_stage(stage, stdout)
        messages += stderr
        assert (status != 0) == (": error: " in (example.shown or "")), f"{stage}\nexit status {status}: {stderr}"
    return stdout.decode() + messages


def round_number(number):
    """A number with many decimals is shown with three, or with three significant digits if it is small."""
    if len(number.partition(".")[2]) <= MAX_SHOWN_DECIMALS:
        return number
    return f"{float(number):.3f}" if abs(float(number)) >= 0.01 else f"{float(number):.3g}"


def are_equal_numbers(shown, actual):
    """Equal but for one unit in the last decimal, which may be rounded the other way on another processor."""
    exponent = min(Decimal(number).as_tuple().exponent for number in (shown, round_number(actual)))
    return abs(Decimal(shown) - Decimal(actual)) <= (Decimal(10) ** exponent if exponent < 0 else 0)


def is_same_output(shown, actual):
    """White space may differ, since tables are shown aligned and long messages may be wrapped."""
    shown_parts, actual_parts = (NUMBER.split(" ".join(text.split())) for text in (shown, actual))
    return shown_parts[::2] == actual_parts[::2] and all(
        map(are_equal_numbers, shown_parts[1::2], actual_parts[1::2], strict=True)
    )


def format_output(output):
    """Round the numbers, and replace the tabs of each table by spaces that align its columns."""
    output = NUMBER.sub(lambda match: round_number(match[0]), output)
    lines = []
    for _, table in groupby(output.splitlines(), lambda line: line.count("\t")):
        rows = [line.split("\t") for line in table]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "".join(f"{line}\n" for line in lines)


def replace_outputs(text, outputs):
    """`outputs` has pairs of an example of the page and its new output, in the page's order."""
    for example, output in reversed(outputs):
        text = text[: example.shown_start] + format_output(output) + text[example.shown_start + len(example.shown) :]
    return text
