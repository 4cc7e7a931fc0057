"""From a command line to a job: its flags, its exit status and its closing messages."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from methcensus import __version__
from methcensus.cli.console import print_messages, print_output, print_table, show_progress
from methcensus.core.errors import InputError, UsageError
from methcensus.core.options import Options, OptionSpec, RunOptions
from methcensus.core.result import Result
from methcensus.formats.io.temporary import open_temp_directory

DEFAULT_PREFIX = "methcensus"
MAX_DEFAULT_THREADS = 8
GC_THRESHOLD = 500_000  # allocations between collections


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(command, description=description, formatter_class=formatter, allow_abbrev=False)
        self._groups: dict[str | None, Any] = {None: self}

    def add_input(self, *flags: str, group: str | None = None, **settings: Any) -> None:
        """An argument that the job takes by name. `settings` are those of `add_argument`."""
        if group not in self._groups:
            self._groups[group] = self.add_argument_group(group)
        self._groups[group].add_argument(*flags, **settings)

    def add_options(self, options: type[Options], omitted: Sequence[str] = (), **defaults: object) -> None:
        for option in (option for option in fields(options) if option.name not in omitted):
            spec, default = option.metadata["spec"], defaults.get(option.name, option.default)
            flags = filter(None, [f"--{option.name.replace('_', '-')}", spec.alias])
            self.add_input(*flags, group=spec.group, **_derive_flag_settings(spec, default))

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        try:
            print_output("")  # flushes the text of --help or --version
        except InputError as error:
            status, message = 1, f"{self.prog}: error: {error}\n"
        super().exit(status, message)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message.rstrip('.')}. See '{self.prog} --help'.\n")


def _derive_flag_settings(spec: OptionSpec, default: Any) -> dict[str, Any]:
    def parse_word(text: str) -> Any:
        try:
            return spec.parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    help = spec.help + (f": {', '.join(spec.choices)}" if spec.choices else "")
    if default is False:
        return {"action": "store_true", "help": help.replace("%", "%%")}
    if default not in (None, ()) and "(default" not in help:
        help += f" (default: {' '.join(map(str, default)) if isinstance(default, tuple) else default})"
    metavar = spec.metavar or ("NAME" if not spec.limits else "N" if isinstance(spec.limits[0], int) else "X")
    settings = {"type": parse_word, "metavar": metavar, "help": help.replace("%", "%%")}
    return settings | ({"action": "extend"} if spec.multiple else {"default": default, "nargs": spec.nargs})


@dataclass(frozen=True)
class Command:
    """Calling it with a list of arguments runs the command, and returns its exit status."""

    name: str
    description: str | None
    job: str  # a module under `jobs`, and the job of the same name in it
    add_inputs: Callable[[Parser], None]
    describe_result: Callable[[Result], Iterable[str]]  # the closing lines
    options: type[Options] = Options
    default_prefix: str | None = DEFAULT_PREFIX
    main_output: str | None = None  # its suffix. A command that has one takes --stdout and --sample

    def __call__(self, argv: Sequence[str] | None = None) -> int:
        parser = Parser(self.name, self.description)
        self.add_inputs(parser)
        parser.add_options(self.options)
        threads = min(os.process_cpu_count() or 1, MAX_DEFAULT_THREADS)
        omitted = () if self.main_output else ("sample",)
        parser.add_options(RunOptions, omitted, prefix=self.default_prefix, threads=threads)
        parser.set_defaults(prefix=None)  # to tell whether --prefix was given
        add = partial(parser.add_input, group="every command")
        if self.main_output:
            help = f"print P.{self.main_output.removesuffix('.gz')}; without --prefix, write no files"
            add("--stdout", action="store_true", help=help)
        add("--quiet", action="store_true", help="print only warnings and errors")
        add("--debug", action="store_true", help="show a traceback on errors")
        add("--version", action="version", version=__version__)
        arguments = vars(parser.parse_args(argv))
        is_debug = arguments.pop("debug")
        _configure_process()
        # A scheduler's SIGTERM unwinds like Ctrl-C, so that partial files are removed.
        previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            self._run_job(arguments)
        except KeyboardInterrupt:
            return 130
        except (InputError, MemoryError) as error:
            if is_debug:
                raise
            if isinstance(error, UsageError):
                parser.error(str(error))
            message = str(error) if isinstance(error, InputError) else "out of memory. Allow more, or split the input."
            print_messages([f"{self.name}: error: {message}"])
            return 1
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
        return 0

    def _run_job(self, arguments: dict[str, Any]) -> None:
        def take_options[T: Options](options: type[T]) -> T:
            values = {option.name: arguments.pop(option.name, None) for option in fields(options)}
            return options(**{name: value for name, value in values.items() if value is not None})

        quiet, run_options, options = arguments.pop("quiet"), take_options(RunOptions), take_options(self.options)
        job = getattr(import_module(f"methcensus.jobs.{self.job}"), self.job.rpartition(".")[2])
        is_printed, prefix = arguments.pop("stdout", False), run_options.prefix
        is_temporary = is_printed and prefix is None
        with ExitStack() as outer_stack:
            if is_temporary:
                prefix = str(outer_stack.enter_context(open_temp_directory()) / DEFAULT_PREFIX)
            run_options = replace(run_options, prefix=self.default_prefix if prefix is None else prefix)
            with show_progress(self.name, quiet), ExitStack() as stack:
                result = stack.enter_context(job.run(arguments, options, run_options))
            if is_printed:
                print_table(Path(f"{prefix}.{self.main_output}"))
        print_messages(f"{self.name}: warning: {warning}" for warning in result.qc.get("warnings", ()))
        lines = [*self.describe_result(result), "" if is_temporary else result.written]
        print_messages(() if quiet else filter(None, lines))


def _configure_process() -> None:
    # Our own threads do the work. An idle BLAS pool would take time to start and ignore --threads.
    for pool in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{pool}_NUM_THREADS"] = "1"
    # Searching numba's modules for garbage, as they load and again at exit, would take a quarter of a small job.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)


def dispatch_command(
    tool: str, description: str | None, commands: Mapping[str, tuple[str, str]], argv: Sequence[str] | None
) -> int:
    """Run one of a tool's `commands`, which have the name of their module in this package and their purpose."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    for length in (2, 1):
        if (name := " ".join(arguments[:length])) in commands:
            return int(import_module(f"methcensus.cli.{commands[name][0]}").main(arguments[length:]))
    width = max(map(len, commands)) + 3
    listed = "\n".join(f"  {name:<{width}}{purpose}" for name, (_, purpose) in commands.items())
    parser = Parser(tool, f"{description}\n\n{listed}")
    parser.add_argument("command", metavar="COMMAND", choices=commands, help="one of the above")
    parser.add_argument("--version", action="version", version=__version__)
    parser.parse_args(arguments)
    return 2
