"""What every job has in common. A command and its library function both run the job through `Job.run`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from methcensus.core.errors import InputError, format_names
from methcensus.core.options import Options, RunOptions
from methcensus.core.parallel import Workers, start_workers
from methcensus.core.progress import CountingReader, open_step
from methcensus.core.result import Output, Result
from methcensus.formats.io.atomic_output import Outputs, stage_outputs
from methcensus.formats.io.pipes import SpooledPath
from methcensus.formats.io.qc import replace_nan
from methcensus.formats.io.read_warnings import collect_read_warnings
from methcensus.formats.io.temporary import open_temp_directory
from methcensus.formats.tables.delimited import write_columns
from methcensus.jobs.inputs import prepare_inputs


def make_table_output(columns: Mapping[str, Sequence[Any]], metadata: str = "") -> Output:
    """A tab-separated file or a DataFrame. `metadata` has the ## lines of a table with coordinates."""

    def load_frame() -> Any:
        import pandas as pd  # which commands do without

        return pd.DataFrame(columns)

    return Output(partial(write_columns, columns=columns, metadata=metadata), load_frame)


class Workspace:
    """A running job's threads, temporary directory and output files."""

    def __init__(self, stage: Callable[..., Any], options: RunOptions, stack: ExitStack) -> None:
        self.prefix, self.threads = options.prefix, options.threads
        self.sample = options.sample  # a job that writes sample names uses it for its only sample
        self.stack = stack  # whatever is entered here stays open until the outputs are written and loaded
        self.files: Outputs | None = None
        self._stage = stage

    def declare_outputs(self, suffixes: Iterable[str], other_inputs: Iterable[object] = (), **settings: str) -> None:
        """Name the files that this run is asked to write, before doing any work.

        `other_inputs` are files that are read but are not arguments, such as those that a sample sheet lists.
        """
        if self.prefix is not None:
            self.files = self.stack.enter_context(self._stage(suffixes, other_inputs, **settings))

    def get_path(self, suffix: str) -> Path:
        """For an output that exists only as a file, which the job writes itself."""
        if self.files is None:
            raise InputError(f"P.{suffix} can only be written to a file. Give prefix=P.")
        return self.files[suffix]

    def name_samples(self, names: Sequence[str]) -> list[str]:
        """`names`, or the name that --sample gives to the only sample."""
        if self.sample and len(names) > 1:
            raise InputError(
                f"--sample names one sample, and the input has {len(names):,}: {format_names(names)}. Omit it."
            )
        return [self.sample or name for name in names]

    def wrap_progress(self, stream: BinaryIO, size: int | None) -> BinaryIO:
        """The same stream of alignments, whose reading is a step."""
        return cast(BinaryIO, CountingReader(stream, "Reading alignments", size, self.stack))

    def add_sources(self, inputs: Iterable[object]) -> None:
        """The results that this run summarises, so that the report can tell when they have changed."""
        if self.files:
            self.files.add_sources(_find_paths(inputs))

    @cached_property
    def temp_directory(self) -> Path:
        return self.files.staging_directory if self.files else self.stack.enter_context(open_temp_directory())

    @cached_property
    def workers(self) -> Workers:
        return self.stack.enter_context(start_workers(self.threads))


@dataclass(frozen=True)
class Job:
    command: str
    function: Callable[..., Result]  # of a Workspace, the options, and each input by name

    @contextmanager
    def run(self, inputs: Mapping[str, Any], options: Options, run_options: RunOptions) -> Iterator[Result]:
        """The body may load the result's outputs. With a prefix, they are also written."""
        parameters = {**inputs, **vars(options)} | ({"sample": run_options.sample} if run_options.sample else {})

        def stage(suffixes: Iterable[str], other_inputs: Iterable[object], **settings: str) -> Any:
            paths, prefix = _find_paths([*prepared_inputs.values(), *other_inputs]), str(run_options.prefix)
            return stage_outputs(prefix, self.command, parameters, suffixes, paths, run_options.overwrite, **settings)

        with ExitStack() as stack:
            workspace = Workspace(stage, run_options, stack)
            prepared_inputs = prepare_inputs(inputs, stack)
            with collect_read_warnings() as read_warnings:
                result = self.function(workspace, options, **prepared_inputs)
            result.request = self.command, parameters
            if read_warnings:
                result.qc["warnings"] = [*sorted(read_warnings), *result.qc.get("warnings", ())]
            if files := workspace.files:
                for suffix, output in result.outputs.items():
                    with open_step(f"Writing {files[suffix].name}"):
                        output.write(files[suffix])
            replace_nan(result.qc)
            if files:
                files.qc = result.qc
            yield result
        result.written = files.describe_files() if files else ""


def define_job(command: str) -> Callable[[Callable[..., Result]], Job]:
    return partial(Job, command)


def add_index_suffixes(*suffixes: str) -> list[str]:
    return [suffix + index for suffix in suffixes for index in ("", ".tbi", ".csi")]


def _find_paths(values: Iterable[object]) -> list[Path]:
    nested = (_find_paths(value) if isinstance(value, list | tuple) else [value] for value in values)
    return [path for paths in nested for path in paths if isinstance(path, Path) and not isinstance(path, SpooledPath)]
