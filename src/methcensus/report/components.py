"""The components of a page, and number formatting."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from fastnumbers import try_real
from matplotlib.figure import Figure

from methcensus.formats.tables.reader import Table

type Block = Plot | DataTable
MISSING = "–"
TEXT_COLUMNS = ("sample", "samples", "cell_type", "name", "region", "marker", "chrom", "feature")  # 001 stays 001


@dataclass(frozen=True)
class Plot:
    name: str  # the stem of its file's suffix
    title: str
    caption: str
    draw: Callable[[], Figure]  # called once for each layout


class Column(NamedTuple):
    """How a column of a tool's output is shown."""

    label: str
    definition: str = ""
    format_cell: Callable[[str], str] | None = None  # by default, `format_number`


@dataclass(frozen=True)
class DataTable:
    """An HTML table. In a cell, text after a newline is rendered as a second, smaller line."""

    title: str
    caption: str
    column_names: Sequence[str]
    rows: Sequence[Sequence[str]]
    definitions: Mapping[str, str] = field(default_factory=dict)  # by column name
    is_collapsed: bool = False
    omitted_row_count: int = 0

    @classmethod
    def from_records(
        cls, title: str, caption: str, records: Sequence[Mapping[str, str]], definitions: Mapping[str, str] = {}
    ) -> Self:
        """A column whose values are all MISSING is omitted."""
        names = [name for name in (records[0] if records else ()) if any(row[name] != MISSING for row in records)]
        return cls(title, caption, names, [[row[name] for name in names] for row in records], definitions)

    @classmethod
    def from_output(
        cls,
        title: str,
        caption: str,
        table: Table,
        rows: Iterable[int] | None = None,
        columns: Mapping[str, Column] = {},
    ) -> Self:
        """The `rows` of a tool's output, or all of them. `columns` is keyed by the names in the file."""
        columns = {
            name: columns.get(name) or Column(name.replace("_", " "), "", str if name in TEXT_COLUMNS else None)
            for name in table.columns
        }
        records = [
            {c.label: (c.format_cell or format_number)(table.get_cells(name)[row]) for name, c in columns.items()}
            for row in (range(len(table.lines)) if rows is None else rows)
        ]
        return cls.from_records(title, caption, records, {c.label: c.definition for c in columns.values()})

    def list_definitions(self) -> list[tuple[str, str]]:
        return [(name, self.definitions[name]) for name in self.column_names if self.definitions.get(name)]

    def collapse(self) -> Self:
        return replace(self, is_collapsed=True)


class Answer(NamedTuple):
    """What a test of a phenotype found, for the page's opening."""

    design: str  # the phrase by which `sentences` name the samples and the model
    sentences: Sequence[str]
    cautions: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str
    finding: str  # the main result as a sentence, which the page's summary repeats
    blocks: Sequence[Block] = ()
    answer: Answer | None = None


def format_number(value: object) -> str:
    """With thousands separators from 1,000, and three significant digits below. Other text is unchanged."""
    number = try_real(value) if isinstance(value, str) else value
    if number is None or number != number or number in ("", "NA"):
        return MISSING
    if isinstance(number, int | float) and not isinstance(number, bool):
        return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.3g}"
    return str(number)


def format_percent(value: object, decimals: int = 1) -> str:
    return points if (points := format_points(value, decimals)) == MISSING else f"{points}%"


def format_points(value: object, decimals: int = 2) -> str:
    """A proportion as a number of percentage points. A positive value is never shown as 0."""
    number = try_real(value) if isinstance(value, str) else value
    if not isinstance(number, int | float) or number != number:
        return MISSING
    if 0 < 100 * number < 0.5 * 10**-decimals:
        return f"<{10**-decimals:.{decimals}f}"
    return f"{100 * number:z.{decimals}f}"


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
