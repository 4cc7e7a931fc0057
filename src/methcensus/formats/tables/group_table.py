"""A grouping table: the cell types whose fractions are summed."""

from methcensus.core.errors import InputError
from methcensus.core.groups import GroupTable
from methcensus.formats.names import MISSING_CELL_TYPES
from methcensus.formats.tables.reader import MissingHeaderError, normalise_column_name, read_table
from methcensus.formats.tables.stored import TableInput

GROUP_COLUMNS = {
    "group": ("groups", "group_name", "sum", "lineage", "category", "class"),
    "cell_type": ("cell_types", "member", "members", "type", "types"),
}
MAX_GROUPS = 1000


def read_group_table(path: TableInput) -> GroupTable:
    """A cell type may be in several groups, or in none. Group names that differ only in letter case are one group."""
    try:
        table = read_table(path, GROUP_COLUMNS, required=tuple(GROUP_COLUMNS))
    except MissingHeaderError as error:
        raise InputError(f"{error} Give a row for each cell type of each group, such as 'T cells,CD4T'.") from None
    header = list(map(normalise_column_name, table.header))
    group_index, type_index = (
        next(header.index(key) for key in map(normalise_column_name, (name, *aliases)) if key in header)
        for name, aliases in GROUP_COLUMNS.items()
    )
    spellings, cells_by_group = dict[str, str](), dict[str, list[str]]()
    for row, (group, cell) in enumerate(zip(table.get_cells("group"), table.get_cells("cell_type"), strict=True)):
        # Before the cell types, an empty cell may be a merged one, which means the group above it.
        if cell and not group and group_index < type_index:
            raise table.make_row_error(row, f"'{cell}' has no group. Repeat the group in each row, or remove the row.")
        if group.lower() in MISSING_CELL_TYPES:
            continue
        if not cell.strip(",; "):
            raise table.make_row_error(row, f"the group '{group}' has no cell type. Fill it in, or remove the row.")
        cells_by_group.setdefault(spellings.setdefault(group.casefold(), group), []).append(cell)
    if not 1 <= len(cells_by_group) <= MAX_GROUPS:
        raise InputError(f"{path} has {len(cells_by_group):,} groups. It needs 1 to {MAX_GROUPS:,}.")
    return GroupTable(str(path), cells_by_group)
