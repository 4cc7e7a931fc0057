"""Which cell types each sum has: from a user's grouping table, or from the catalogue's natural groups."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from methcensus.core.catalogue import find_natural_groups
from methcensus.core.errors import InputError, format_names, split_names
from methcensus.core.estimates import UNKNOWN_TYPE
from methcensus.core.groups import Groups, GroupTable, Members


@dataclass(frozen=True)
class CellTypes:
    """The cell types of a run."""

    available: Sequence[str]  # in the reference, before any are excluded
    fitted: Sequence[str]
    subtypes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each fitted type that is split

    def expand_names(self, names: Iterable[str]) -> list[str]:
        """The columns of the fractions table that `names` stand for, in the order of that table."""
        selected = {subtype for name in names for subtype in self.subtypes.get(name, [name])}
        columns = [subtype for name in self.fitted for subtype in self.subtypes.get(name, [name])]
        return [name for name in dict.fromkeys([*columns, UNKNOWN_TYPE]) if name in selected]


def select_groups(table: GroupTable | None, types: CellTypes) -> tuple[dict[str, list[str]], list[str]]:
    """The cell types of each group of `table`, or without one of each natural group. Also returns warnings."""
    if table is None:
        return _select_natural_groups(types), []
    subtypes = [name for names in types.subtypes.values() for name in names]
    matcher = _NameMatcher(list(dict.fromkeys([*types.available, *subtypes, UNKNOWN_TYPE])))
    groups, errors = {}, []
    for group, cells in table.cells_by_group.items():
        names = matcher.split_cells(cells)
        matches = [match for name in names if (match := matcher.find_name(name))]
        if unmatched := [name for name in names if not matcher.find_name(name)]:
            description = matcher.describe_mismatch(unmatched[0])
            errors.append(InputError(f"the group '{group}' of {table.source} has {description}"))
            if matches:  # a group without any match may be for another reference
                raise errors[-1]
        groups[group] = types.expand_names(matches)
    empty = [group for group, members in groups.items() if not members]
    if len(empty) == len(groups):
        raise errors[0] if errors else InputError(f"all cell types of {table.source} are excluded from the fit.")
    warning = f"there is no sum for {format_names(empty)} of {table.source}: none of its cell types is fitted."
    return {group: members for group, members in groups.items() if members}, [warning] if empty else []


def _select_natural_groups(types: CellTypes) -> dict[str, list[str]]:
    """A type that is split is a group too. A sum that would equal one column, 1 or another sum is omitted."""
    names_by_group = {name: [name] for name in types.subtypes}
    for reference_types in (types.available, *types.subtypes.values()):
        for group, names in find_natural_groups(reference_types).items():
            names_by_group.setdefault(group, []).extend(names)
    groups, type_count = dict[str, list[str]](), len(types.expand_names(types.fitted))
    for group, names in names_by_group.items():
        if 1 < len(members := types.expand_names(names)) < type_count and members not in groups.values():
            groups[group] = members
    return groups


class _NameMatcher:
    """Letter case and punctuation are ignored where only one cell type then matches, as `B cells` does `B.cells`."""

    def __init__(self, cell_types: list[str]) -> None:
        self._cell_types = cell_types
        self._names_by_key: dict[str, list[str]] = {}
        for name in cell_types:
            self._names_by_key.setdefault(self._make_key(name), []).append(name)

    @staticmethod
    def _make_key(name: str) -> str:
        """A final hyphen is retained: it means negative, as in `CD4-`."""
        return re.sub(r"[\s_.]+|-(?=\w)", "", name.casefold())

    def find_name(self, name: str) -> str | None:
        candidates = self._names_by_key.get(self._make_key(name), [])
        return name if name in candidates else candidates[0] if len(candidates) == 1 else None

    def split_cells(self, cells: Iterable[str]) -> list[str]:
        """A cell may list several cell types, with commas or semicolons between them."""
        texts = (text for cell in cells for text in ([cell] if self.find_name(cell) else cell.split(";")))
        return split_names(texts, self._cell_types)

    def describe_mismatch(self, name: str) -> str:
        keys = get_close_matches(self._make_key(name), self._names_by_key, 2, 0.7)
        similar = " or ".join(match for key in keys for match in self._names_by_key[key])
        advice = f"Did you mean {similar}?" if similar else f"It has {format_names(self._cell_types, 60)}."
        return f"'{name}', which is not a cell type of the reference. {advice}"


def list_members(groups: Groups) -> list[Members]:
    return [frozenset(names) for names in groups.values()]
