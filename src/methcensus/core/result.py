"""What a job returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Output:
    """One result in both of its forms. Neither is computed until it is requested."""

    write: Callable[[Path], object]
    load: Callable[[], Any] = lambda: None  # what the library returns, usually a DataFrame


@dataclass
class Result:
    outputs: dict[str, Output]  # by suffix
    qc: dict[str, Any]  # with any `warnings`
    value: Any = None  # whatever else the command's summary or the library needs
    written: str = field(default="", init=False)  # a line that names the files, once they are published
    request: tuple[str, dict[str, Any]] = field(init=False, repr=False)  # the command and its parameters
