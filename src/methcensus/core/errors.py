"""The exceptions for bad input and usage, and helpers for their messages."""

from collections import Counter
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message states the cause and the remedy."""


class UsageError(InputError):
    """Arguments that do not go together. A command exits with status 2."""


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:max_count])
    return shown if len(texts) <= max_count else f"{shown} and {len(texts) - max_count:,} more"


def require_unique(names: Iterable[str], noun: str, source: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{source} has more than one {noun} named {format_names(repeated)}. Give each its own name.")


def make_unused_error(name: str, context: str) -> InputError:
    return InputError(f"--{name.replace('_', '-')} has no effect {context}. Leave it out.")


def split_names(texts: Iterable[str], known: Iterable[str]) -> list[str]:
    """Split each text at its commas, but for those within one of the `known` names."""

    def split(text: str) -> list[str]:
        return [part.strip() for part in text.split(",")]

    spellings = {tuple(split(name.casefold())): name for name in known if "," in name}
    names = []
    for parts in map(split, texts):
        while parts:
            keys = (tuple(map(str.casefold, parts[:count])) for count in range(len(parts), 1, -1))
            key = next((key for key in keys if key in spellings), None)
            names.append(spellings[key] if key else parts[0])
            del parts[: len(key) if key else 1]
    return [name for name in names if name]
