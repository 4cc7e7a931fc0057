"""Options that a command and its library function share. Each is declared once, and its flag is derived from that.

Options modules import nothing heavy, so that --help is immediate.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from methcensus.core.errors import InputError, make_unused_error

MAX_SEED = 1 << 62


@dataclass(frozen=True)
class OptionSpec:
    help: str
    limits: tuple[float, float] | None = None  # inclusive; integer limits make it an integer
    choices: Iterable[str] | None = None  # in any letter case
    convert: Callable[[Any], Any] | None = None  # for any other value; it raises ValueError or InputError
    multiple: bool = False  # a tuple: the flag is repeated, or has commas between its values
    nargs: int | None = None  # a tuple of this length
    metavar: str | tuple[str, ...] | None = None
    group: str | None = None  # its heading in --help
    alias: str | None = None  # a second flag

    def parse(self, value: Any) -> Any:
        """Validate a value from Python, or one word of the command line."""
        if not self.multiple:
            return self._parse_item(value)
        items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
        if self.limits or self.choices or self.convert:  # names from users' files may hold commas, and are split later
            items = [part for item in items for part in (item.split(",") if isinstance(item, str) else [item])]
        return tuple(self._parse_item(item) for item in items if str(item).strip())

    def _parse_item(self, value: Any) -> Any:
        if self.limits:
            return _parse_number(value, *self.limits)
        if self.choices and (value := str(value).strip().lower()) not in self.choices:
            raise ValueError(f"'{value}' is not one of {', '.join(self.choices)}")
        return self.convert(value) if self.convert else value


def _parse_number(value: Any, low: float, high: float) -> float:
    is_integer = isinstance(low, int)
    try:
        if isinstance(value, str):
            number = int(value, 16 if value.lower().startswith("0x") else 10) if is_integer else float(value)
        else:
            number = int(value) if is_integer and value == int(value) else float(value)
        if low <= number <= high and isinstance(number, int) == is_integer:
            return number
    except ValueError, TypeError, OverflowError:
        pass
    raise ValueError(f"'{value}' is not a {'whole ' if is_integer else ''}number from {low:,} to {high:,}")


def declare_option(default: Any, help: str, **spec: Any) -> Any:
    """A field of an `Options` class. `spec` has the fields of `OptionSpec`. A default of False makes a switch."""
    return field(default=default, metadata={"spec": OptionSpec(help, **spec)})


def declare_seed(default: int = 0, group: str | None = None) -> Any:
    return declare_option(default, "seed of the random draws", limits=(0, MAX_SEED), group=group)


@dataclass(frozen=True)
class Options:
    """Each field is the flag of the same name. Rules that span several fields go in `check_combinations`."""

    def __post_init__(self) -> None:
        for option in fields(self):
            spec, value = option.metadata["spec"], getattr(self, option.name)
            try:
                if value is not option.default and spec.nargs:
                    if len(value := tuple(map(spec.parse, value))) != spec.nargs:
                        raise ValueError(f"{spec.nargs} values are needed")
                elif value is not option.default:
                    value = spec.parse(value)
            except (ValueError, TypeError) as error:
                raise InputError(f"{option.name}: {str(error).rstrip('.')}.") from None
            object.__setattr__(self, option.name, value)
        self.check_combinations()

    def check_combinations(self) -> None:
        pass

    def reject(self, names: Iterable[str], context: str) -> None:
        """Refuse those of the fields that differ from their defaults. `context` says when they have no effect."""
        if names := [name for name in names if getattr(self, name) != getattr(type(self), name)]:
            raise make_unused_error(names[0], context)


def reject_inputs(context: str, **inputs: object) -> None:
    """As `Options.reject`, for files."""
    if names := [name for name, value in inputs.items() if value is not None]:
        raise make_unused_error(names[0], context)


def _parse_name(value: object) -> str:
    if not (name := str(value).strip()) or any(character in name for character in "\t\r\n"):
        raise ValueError("the name must be one line of text, without tabs")
    return name


@dataclass(frozen=True)
class RunOptions(Options):
    """How any job is run and named. These do not change its numbers."""

    prefix: str | None = declare_option(None, "outputs are P.*", convert=str, metavar="P", group="every command")
    threads: int = declare_option(1, "threads to use", limits=(1, 1024), group="every command")
    overwrite: bool = declare_option(False, "replace files that this command did not write", group="every command")
    sample: str | None = declare_option(
        None, "the name of the sample or run, in tables and the report", convert=_parse_name, group="every command"
    )
