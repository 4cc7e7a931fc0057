"""From a library function's arguments to a job."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from methcensus.core.options import Options, RunOptions
from methcensus.core.result import Result
from methcensus.formats.tables.dataframe import wrap_frame
from methcensus.jobs.job import Job

type File = str | PathLike[str]
type FileOrFrame = File | pd.DataFrame
type Grouping = FileOrFrame | Mapping[str, Iterable[str]]


def convert_input(value: object, description: str = "the table") -> Any:
    """A path, or a DataFrame in the form that the file readers take. Any other value is returned as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return wrap_frame(value, description)
    return Path(value) if isinstance(value, str | PathLike) else value


def convert_inputs(**values: object) -> dict[str, Any]:
    """In messages, a DataFrame goes by the name of its argument."""
    return {name: convert_input(value, f"the {name} table") for name, value in values.items()}


def tabulate_groups(groups: Grouping | None) -> FileOrFrame | None:
    """A mapping from each group's name to its cell types becomes a grouping table."""
    if not isinstance(groups, Mapping):
        return groups
    lists = {group: [names] if isinstance(names, str) else list(names) or [""] for group, names in groups.items()}
    return pd.DataFrame([(group, name) for group in lists for name in lists[group]], columns=["group", "cell_type"])


def run_job(
    job: Job, options: type[Options], keywords: dict[str, Any], **inputs: object
) -> AbstractContextManager[Result]:
    """`keywords` has fields of `options`, and any of `prefix`, `threads` and `overwrite`."""
    run_keywords = {option.name: keywords.pop(option.name) for option in fields(RunOptions) if option.name in keywords}
    return job.run(inputs, options(**keywords), RunOptions(**run_keywords))
