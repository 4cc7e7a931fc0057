"""The layout of a matrix: its header, its ID column, and which columns hold values, positions or sample names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import median_low

from methcensus.core.errors import InputError
from methcensus.core.matrix import are_marker_ids, is_probe
from methcensus.formats.microarray.position_ids import COORDINATE_NAMES, find_coordinate_columns, parse_position_id
from methcensus.formats.microarray.sample_columns import derive_sample_name, get_column_role
from methcensus.formats.tables.delimited import HEAD_CHARACTERS, HEAD_LINES, MISSING, Head, is_number
from methcensus.formats.tables.stored import StoredTable, TableInput

_ID_COLUMN = re.compile(
    r"#?(|probes?|markers?|cpgs?|cg|sites?|samples?|target|ilmn|row|index|id_ref|unnamed: 0|x|v1)[ _.]?(ids?|names?)?"
)
# The columns of a long table, with the default names of pandas' and reshape2's `melt` and tidyr's `pivot_longer`.
_SAMPLE_COLUMN = re.compile(
    r"(sample|subject|patient|donor|array|gsm|barcode|basename|cell[ _.]?type)[ _.]?(id|name)?"
    r"|variable|var[12]|name|key"
)
_MARKER_COLUMN = re.compile(r"(probe|marker|cpg|site|region|gene|feature)[ _.]?(id|name)?")
_LEVEL_COLUMN = re.compile(r"(avg[ _.]?)?(beta|methylation|level|value)s?([ _.]?(value|level)s?)?")
_TEXT_COLUMN = re.compile(r"target|direction|info:.*")  # of a reference; a cell type may be named like a number
_ROW_NUMBER_COLUMN = re.compile(r"index|row|unnamed: 0|x|#|no\.?|\.\.\.1")
_LEVEL = re.compile(r"-?0[.,]\d+|[01]\.0+|NA")
_SECTION = re.compile(r"\[[\w ]+\]")  # as in Illumina's [Header] and [Data]
MAX_INSPECTED_CELLS = 50  # cells of a row that decide whether it is data
MIN_ANNOTATION_ROWS = 5  # fewer could be typing errors in a column of numbers


@dataclass(frozen=True)
class Layout:
    header_line: int
    names: list[str]  # of all columns
    id_column: int
    values: list[int]
    annotations: list[int]  # named columns of text or genomic positions
    spacers: list[int]  # unnamed columns, which must be empty
    has_text_before_id: bool  # which may hold separators, within quotes
    has_probes: bool
    coordinate_columns: tuple[int, ...] = ()  # start and end, or position, if the ID column holds the contig
    has_position_ids: bool = False  # whether the IDs are like chr1:1001 or chr1:1000-1002
    long_columns: tuple[int, int] | None = None  # in a long table, the columns of sample names and of levels

    @property
    def is_keyed_by_position(self) -> bool:
        return self.has_position_ids or bool(self.coordinate_columns)


def find_layout(head: Head) -> Layout:
    rows = head.split_rows()
    sections = [
        index for index, (_, cells) in enumerate(rows) if _get_row_width(cells) == 1 and _SECTION.fullmatch(cells[0])
    ]
    rows = rows[max(sections, default=-1) + 1 :]
    median_width = median_low([_get_row_width(cells) for _, cells in rows[len(rows) // 2 :]] or [0])
    for index, (number, cells) in enumerate(rows):
        if not is_data_row(cells):
            continue
        above = [row for row in rows[:index] if not _is_comment(row[1], cells)]
        header, data = above[-1][1] if above else [], [row for _, row in rows[index:]]
        if not above and is_probe(cells[0]) and max(map(_get_row_width, data)) == 2:  # GDC's file of one sample
            return Layout(number - 1, ["probe", derive_sample_name(head.path)], 0, [1], [], [], False, has_probes=True)
        if len(above) > 1 and above[-2][1][0].lower() == "hybridization ref":
            return _build_mage_tab_layout(head, above[-1][0], above[-2][1], header, data)
        # A narrower one is part of a preamble, such as the lines `Project,X` and `Samples,12`.
        wide_enough = _get_row_width(header) >= median_width - 1 or any(map(is_probe, cells[:2]))
        if (
            above
            and wide_enough
            and (_get_row_width(header) >= _get_row_width(cells) or _lacks_id_column_name(header, cells))
        ):
            return _build_layout(head, *above[-1], data=data)
        if any(map(is_probe, cells[:2])):
            raise InputError(_describe_header_error(head, number, cells, above))
    raise InputError(
        f"{head.path} does not look like a table of numbers. "
        "It needs a header line, then on each line an ID and its values, separated by tabs, commas or semicolons."
    )


def find_stored_layout(path: TableInput, table: StoredTable) -> Layout:
    names = [name.strip() for name in table.names]
    if not table.texts and not (names and _ID_COLUMN.fullmatch(names[0].lower())):
        raise InputError(f"{path} has a table with no row names and no column of IDs. Add them, and save it again.")
    columns = dict(table.texts)  # columns of numbers need no inspection, unless they may number a long table's samples
    if len(names) <= MAX_INSPECTED_CELLS and any(_LEVEL_COLUMN.fullmatch(name.lower()) for name in names):
        numbered = [i for i, name in enumerate(names) if i not in columns and _SAMPLE_COLUMN.fullmatch(name.lower())]
        columns |= {index: table.get_cells(index) for index in numbered}
    width = max(columns, default=0) + 1
    data = [[""] * width for _ in range(min(HEAD_LINES, 12 + HEAD_CHARACTERS // (1 + len(names))))]
    for column, cells in columns.items():
        for row, cell in zip(data, cells, strict=False):
            row[column] = cell.strip()
    layout = _classify_columns(0, names, [row for row in data if any(row)] or data)
    if layout.spacers:
        raise InputError(f"{path}: column {layout.spacers[0] + 1} has no name. Name it, and save the table again.")
    return layout


def list_declared_types(names: Iterable[str]) -> set[str]:
    """The cell types of a reference that has a `depth:` or `replicate:` column for them, whatever they are called."""
    types = set()
    for layer, _, rest in (name.partition(":") for name in names if ":" in name):
        if layer == "depth":
            types.add(rest)
        elif layer == "replicate":  # TYPE:SAMPLE, either of which may hold a colon
            types.update(rest[: colon.start()] for colon in re.finditer(":", rest))
    return types


def is_data_row(cells: list[str]) -> bool:
    """Whether `cells` are an ID followed by numbers."""
    nonempty = [cell for cell in cells[:MAX_INSPECTED_CELLS] if cell] or [""]
    probe_count = sum(map(is_probe, nonempty))
    if probe_count:
        return probe_count == 1 or any(map(is_number, nonempty))
    if len(nonempty) == 1 or nonempty[0] == "#chrom" or _ID_COLUMN.fullmatch(nonempty[0].lower()):
        return False
    return 2 * sum(map(is_number, nonempty[1:])) >= len(nonempty) - 1


def _is_comment(cells: list[str], data: list[str]) -> bool:
    return cells[0].startswith("#") and _get_row_width(cells) < _get_row_width(data)


def _get_row_width(cells: list[str]) -> int:
    return next((index + 1 for index in reversed(range(len(cells))) if cells[index]), 0)


def _lacks_id_column_name(header: list[str], data: list[str]) -> bool:
    """R's write.table leaves out the column name of the row names."""
    return _get_row_width(data) - 1 <= _get_row_width(header) < len(data) and not _ID_COLUMN.fullmatch(
        header[0].lower()
    )


def _build_layout(head: Head, header_line: int, header: list[str], data: list[list[str]]) -> Layout:
    names = header[: _get_row_width(header)]
    if _lacks_id_column_name(header, data[0]):
        if any(_get_row_width(cells) == len(names) + 1 for cells in data):
            names = ["", *names]
        elif len(header) < len(data[0]):
            raise InputError(
                f"{head.path}: the rows end in an empty cell that the header lacks, so '{header[0]}' could head the "
                "IDs or the first values. Name the ID column 'probe'."
            )
    layout = _classify_columns(header_line, names, data)
    if all(_LEVEL.fullmatch("".join(cells[layout.id_column : layout.id_column + 1])) for cells in data):
        raise InputError(f"{head.path} has only values, and no column of IDs. Save it again with its row names.")
    return layout


def _build_mage_tab_layout(
    head: Head, header_line: int, samples: list[str], quantities: list[str], data: list[list[str]]
) -> Layout:
    """TCGA's header has two lines: each column's sample, and then its quantity, such as Beta_value or Gene_Symbol."""
    width = _get_row_width(quantities)
    if _get_row_width(samples) != width or not all(samples[:width]):
        raise InputError(
            f"{head.path}: line {header_line} names {width - 1} quantities, but the 'Hybridization REF' line does not "
            "name one sample for each. Correct the two header lines."
        )
    roles = [get_column_role(quantity) for quantity in quantities[:width]]
    level_roles = {"beta", "average"}.intersection(roles)
    value_roles = {"detection", "p", *(level_roles or ("methylated", "unmethylated"))}
    names = [
        sample if role in level_roles else f"{sample} {quantity}"
        for sample, quantity, role in zip(samples, quantities, roles, strict=False)
    ]
    values = [index for index in range(1, width) if roles[index] in value_roles]
    if not values:
        raise InputError(f"{head.path}: line {header_line} names no column of Beta_value or of signal intensities.")
    annotations = sorted(set(range(1, width)) - set(values))
    return Layout(header_line, names, 0, values, annotations, [], False, any(is_probe(cells[0]) for cells in data))


def _classify_columns(header_line: int, names: list[str], data: list[list[str]]) -> Layout:
    id_column = _find_id_column(names, data)
    others = [index for index in range(len(names)) if index != id_column]
    named = [index for index in others if names[index]]
    declared = list_declared_types(names)
    undeclared = [index for index in named if names[index] not in declared]
    is_reference = declared or ("target" in names and not {"marker", "name"}.isdisjoint(names))
    width = max(map(len, data))
    texts = [
        i
        for i in undeclared
        if (is_reference and _TEXT_COLUMN.fullmatch(names[i])) or (i < width and _is_text(data, i))
    ]
    coordinate_columns = find_coordinate_columns(names, id_column)
    coordinate_names = COORDINATE_NAMES | ({"width", "strand"} if coordinate_columns else set())
    coordinates = [index for index in undeclared if names[index].lower().removeprefix("#") in coordinate_names]
    numbering = [0] if id_column and _ROW_NUMBER_COLUMN.fullmatch(names[0].lower()) else []
    annotations = sorted({*texts, *coordinates, *numbering})
    spacers = [index for index in others if not names[index] and index > id_column]  # those before number the rows
    values = sorted(set(named) - set(annotations))
    has_probes = are_marker_ids(names) or any(is_probe(cells[id_column]) for cells in data if len(cells) > id_column)
    ids = [cells[id_column] for cells in data[:20] if len(cells) > id_column]
    layout = Layout(
        header_line,
        names,
        id_column,
        values,
        annotations,
        spacers,
        min(texts, default=id_column) < id_column,
        has_probes,
        coordinate_columns,
        2 * sum(parse_position_id(text) is not None for text in ids) > len(ids),
    )
    if not is_reference and (long_columns := _find_long_columns(layout, data)):
        values = [index for index in values if index != long_columns[0]]
        return replace(
            layout, values=values, annotations=sorted({*annotations, long_columns[0]}), long_columns=long_columns
        )
    return layout


def _find_long_columns(layout: Layout, data: list[list[str]]) -> tuple[int, int] | None:
    """The columns of sample names and of levels, if the table has a row for each marker in each sample."""
    names = [name.lower() for name in layout.names[:MAX_INSPECTED_CELLS]]
    if len(layout.names) > len(names) or (_SAMPLE_COLUMN.fullmatch(names[layout.id_column]) and not layout.has_probes):
        return None
    candidates = [i for i, name in enumerate(names) if i != layout.id_column and _SAMPLE_COLUMN.fullmatch(name)]
    for column in sorted(candidates, key=lambda index: not names[index].startswith("sample")):
        cells = [row[column] for row in data if len(row) > column and row[column]]
        if names[column].startswith(("name", "key", "cell", "array")) and not _has_repeated_keys(layout, data, cells):
            continue  # these are also the names of annotation columns
        values = [index for index in layout.values if index != column]
        levels = [index for index in values if _LEVEL_COLUMN.fullmatch(names[index])]
        is_text = not all(map(is_number, cells))
        is_numbered = cells and all(map(str.isdecimal, cells)) and 2 * len(set(cells)) <= len(cells)
        if len(levels) == 1 and (is_text or is_numbered):
            return column, levels[0]
        if len(values) == 1 and column in layout.annotations:
            return column, values[0]
    return None


def _has_repeated_keys(layout: Layout, data: list[list[str]], sample_names: list[str]) -> bool:
    """The first rows of a long table repeat their markers or, if sorted by sample, have one sample name."""
    ids = {tuple(row[i] for i in (layout.id_column, *layout.coordinate_columns) if i < len(row)) for row in data}
    return bool(sample_names) and (2 * len(ids) <= len(data) or len(set(sample_names)) == 1)


def _find_id_column(names: list[str], data: list[list[str]]) -> int:
    """The column named for it beside genomic positions; else the one with probe IDs; else the first with text."""
    lowered = [name.lower() for name in names[:MAX_INSPECTED_CELLS]]
    if lowered and lowered[0].removeprefix("#") in COORDINATE_NAMES and (named := {"marker", "name"} & set(lowered)):
        return lowered.index(min(named))
    if lowered[:1] == ["marker"] and "probes" in lowered:  # a reference that lists each marker's probes
        return 0
    is_sample_first = len(lowered) > 2 and lowered[0].startswith("sample") and _MARKER_COLUMN.fullmatch(lowered[1])
    if is_sample_first and any(map(_LEVEL_COLUMN.fullmatch, lowered)):
        return 1
    votes: Counter[int] = Counter()
    for cells in data[:20]:
        nonempty = [index for index, cell in enumerate(cells[:MAX_INSPECTED_CELLS]) if cell] or [0]
        votes[next((index for index in (*nonempty, len(cells) - 1) if is_probe(cells[index])), nonempty[0])] += 1
    column = votes.most_common(1)[0][0]
    is_row_number = column + 1 < len(lowered) and (not lowered[column] or _ROW_NUMBER_COLUMN.fullmatch(lowered[column]))
    if is_row_number and find_coordinate_columns(names, column + 1):
        return column + all("".join(cells[column : column + 1]).isdecimal() for cells in data)
    return column


def _is_text(data: list[list[str]], column: int) -> bool:
    texts = 0
    for cells in data:
        if column < len(cells) and cells[column].lower() not in MISSING:
            if is_number(cells[column]):
                return False
            texts += MIN_ANNOTATION_ROWS if is_probe(cells[column]) else 1
    return texts >= MIN_ANNOTATION_ROWS


def _describe_header_error(head: Head, number: int, cells: list[str], above: list[tuple[int, list[str]]]) -> str:
    if not above:
        return f"{head.path} has no header: line {number} is already data. Add a first line that names the columns."
    hint = " Decimal commas need quotes, or another separator." if head.separator == "," else ""
    return (
        f"{head.path}: line {number} has {_get_row_width(cells)} columns, but the header on line {above[-1][0]} has "
        f"{_get_row_width(above[-1][1])}. Give every column a name.{hint}"
    )


BEGIN, END = "!series_matrix_table_begin", "!series_matrix_table_end"


def validate_series_matrix(lines: Iterator[str], path: TableInput) -> Iterator[str]:
    """The same lines. If they are a GEO series matrix, its table must have rows and an end."""
    first = list(islice(lines, 1))
    return (
        _iter_validated_lines(chain(first, lines), path)
        if first and first[0].startswith("!Series_")
        else chain(first, lines)
    )


def _iter_validated_lines(lines: Iterator[str], path: TableInput) -> Iterator[str]:
    begin_line = None
    for number, line in enumerate(lines):
        if line.startswith(BEGIN):
            begin_line = number
        elif begin_line is not None and line.startswith(END):
            if number - begin_line < 3:
                raise InputError(
                    f"{path} describes its samples but holds no values. "
                    "Get the processed matrix from the supplementary files of the series in GEO."
                )
            begin_line = None
        yield line
    if begin_line is not None:
        raise InputError(f"{path} is truncated: it lacks its last line, {END}. Download it again.")
