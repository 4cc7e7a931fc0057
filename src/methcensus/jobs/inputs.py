"""A job's file arguments: pipes are spooled, and a genome or alignments of another binary format are refused."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from methcensus.core.errors import InputError, UsageError
from methcensus.formats.io.pipes import STANDARD_INPUT_NAMES, spool_if_pipe
from methcensus.formats.io.text import detect_binary_format, make_binary_error

# These are strings, since they may also be published names or numbers.
STRING_PATH_INPUTS = ("reference", "subtypes", "extend", "probes", "regions", "prevalence")
STREAMED_INPUTS = ("bam", "lanes")  # read-call reads them in one pass
# For the inputs that the text and table readers do not open: their description, and the binary formats they may have.
EXPECTED_CONTENT = {"fasta": ("a FASTA file", ()), "bam": ("BAM, CRAM or SAM", ("bam", "cram"))}


def prepare_inputs(inputs: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
    """The same inputs, with a `SpooledPath` for each pipe. Its temporary file lasts as long as `stack`."""
    stdin_inputs = []

    def convert_value(name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(convert_value(name, item) for item in value)
        if isinstance(value, dict):
            return {key: convert_value(name, item) for key, item in value.items()}
        if name in STRING_PATH_INPUTS and isinstance(value, str):
            path = convert_value(name, Path(value))
            return str(path) if value == "-" else value
        if not isinstance(value, Path):
            return value
        if str(value) in STANDARD_INPUT_NAMES:
            stdin_inputs.append(name)
            if len(stdin_inputs) > 1:
                raise UsageError(f"standard input can be only one input, not {' and '.join(stdin_inputs)}.")
        return value if name in STREAMED_INPUTS else stack.enter_context(spool_if_pipe(value))

    prepared = {name: convert_value(name, value) for name, value in inputs.items()}
    for name, (expected, accepted_formats) in EXPECTED_CONTENT.items():
        if isinstance(path := prepared.get(name), Path) and str(inputs[name]) != "/dev/stdin":
            file_format = None
            with suppress(InputError):  # its reader reports an unreadable file
                file_format = detect_binary_format(path)
            if file_format and file_format not in accepted_formats:
                raise make_binary_error(path, file_format, expected)
    return prepared
