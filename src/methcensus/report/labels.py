"""Short forms of names, for figures."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

ELLIPSIS = "…"
_TOKEN = re.compile(r"\d{1,8}|[A-Z]?[a-z]{1,9}|[^\W\d_a-z]{1,8}|.", re.DOTALL)


def shorten_name(name: str, max_length: int) -> str:
    """A long name is elided in the middle, since names often differ only at the end."""
    name = _replace_unprintable(name)
    return name if len(name) <= max_length else f"{name[: max_length // 2 - 1]}{ELLIPSIS}{name[-max_length // 2 :]}"


def shorten_names(names: Sequence[str], max_length: int) -> list[str]:
    """Different names get different labels: if need be they keep the tokens at which they differ, or get a number."""
    labels = {name: shorten_name(name, max_length) for name in names}
    if len(set(labels.values())) < len(labels):
        tokens = {name: _TOKEN.findall(_replace_unprintable(name)) for name in labels if len(name) > max_length}
        for name in tokens:
            indices = {_find_first_difference(tokens[name], tokens[other]) for other in tokens if other != name} or {0}
            labels[name] = _retain_tokens(tokens[name], indices, max_length)
    counts = Counter(labels.values())
    for number, (name, label) in enumerate(labels.items(), 1):
        if counts[label] > 1:
            labels[name] = f"{shorten_name(label, max_length - len(str(number)) - 2)} #{number}"
    return [labels[name] for name in names]


def _replace_unprintable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


def _find_first_difference(tokens: Sequence[str], others: Sequence[str]) -> int:
    pairs = enumerate(zip(tokens, others, strict=False))
    return next((index for index, (token, other) in pairs if token != other), min(len(tokens) - 1, len(others)))


def _retain_tokens(tokens: Sequence[str], indices: set[int], max_length: int) -> str:
    """The tokens at `indices` and as many of their neighbours as fit, with an ellipsis for each gap."""

    def join_tokens(retained: set[int]) -> str:
        runs = groupby(range(len(tokens)), retained.__contains__)
        return "".join(
            "".join(tokens[index] for index in run) if is_retained else ELLIPSIS for is_retained, run in runs
        )

    retained: set[int] = set()
    for index in sorted(range(len(tokens)), key=lambda index: min(abs(index - other) for other in indices)):
        if len(join_tokens(retained | {index})) > max_length:
            break
        retained.add(index)
    return join_tokens(retained)
