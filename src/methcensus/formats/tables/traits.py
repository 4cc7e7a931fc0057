"""A sheet of samples and their traits: which columns are numbers, and which are groups."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from methcensus.association.design_matrix import Trait, select_baseline
from methcensus.core.errors import InputError, format_names, require_unique, split_names
from methcensus.formats.names import SHEET_COLUMNS
from methcensus.formats.tables.delimited import MISSING, is_number, parse_numbers
from methcensus.formats.tables.reader import normalise_column_name, read_table
from methcensus.formats.tables.stored import TableInput

# Matched against normalised column names. Numbers in these columns are labels.
BATCH_COLUMN = re.compile(
    r"(.*batch|(sample|bcd|bisulfite|bisulphite|array|bead|methylation|sequencing|study|collection|processing)?"
    r"(slide|sentrix|chip|plate|array|run|lane|flowcell|pool|kit|lab|site|centre|center|hospital|operator))"
    r"(id|no|nr|num|number|name|code|barcodea?|positiona?|\d*)"
)
DATE_COLUMN = re.compile(r"(scan|run|processing|extraction|hybridi[sz]ation)(date|day)")
SENTRIX_NAME = re.compile(r"(\d{10,12})_R\d\dC\d\d")
MIN_BARCODE = 1e9  # a slide's barcode has 10 to 12 digits
MAX_MAGNITUDE = 1e100  # squares must stay finite


class TraitSheet:
    """`factors` are columns that hold groups. `categories` has the order of the groups of some, the baseline first."""

    def __init__(self, source: TableInput, factors: Sequence[str], categories: Mapping[str, Sequence[str]]) -> None:
        self._table = table = read_table(source, {"sample": SHEET_COLUMNS["sample"]}, required=("sample",))
        self.samples = table.get_nonempty_cells("sample")
        require_unique(self.samples, "sample", "the sheet")
        self._columns, self._categories = table.other_columns, categories
        self._factors = {*self.find_columns(factors), *categories}

    def find_column(self, name: str) -> str:
        """`name` as the sheet spells it."""
        matches = [column for column in self._columns if normalise_column_name(column) == normalise_column_name(name)]
        if not matches:
            raise InputError(f"the sheet has no column {name}. It has {format_names(self._columns, 20) or 'none'}.")
        return name if name in matches else matches[0]

    def find_columns(self, texts: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.find_column, split_names(texts, self._columns))))

    def read_trait(self, name: str) -> Trait:
        """Indexed by sample, with NaN where it is missing."""
        cells = self._columns[name]
        present = [cell for cell in cells if cell.lower() not in MISSING]
        texts = [cell for cell in present if not is_number(cell)]
        if name in self._factors or _is_batch(name) or 2 * len(texts) >= max(len(present), 1):
            return self.read_factor(name)
        # In a column of numbers, Python's None is missing, but a typed "none" may mean 0.
        if texts := texts or [cell for cell in cells if cell == "none"]:
            raise self._table.make_row_error(
                cells.index(texts[0]),
                f"'{texts[0][:40]}' is in the column of numbers {name}. Correct it, or write NA. "
                "If the numbers name groups, add the column to --factors.",
            )
        values = parse_numbers(cells)
        if (is_invalid := np.abs(values) > MAX_MAGNITUDE).any():
            row = int(is_invalid.argmax())
            raise self._table.make_row_error(row, f"{name} is '{cells[row][:40]}'. Give a finite number, or write NA.")
        numbers = values[~np.isnan(values)]
        are_barcodes = (numbers >= MIN_BARCODE).all() and 2 * len(set(numbers)) <= len(numbers)
        if are_barcodes and not (numbers % 1000 == 0).all():  # unlike cell counts per litre
            return self.read_factor(name)
        return pd.Series(values, self.samples, name=name)

    def read_factor(self, name: str) -> Trait:
        """Groups may differ in letter case, and numbers in their notation."""
        cells = self._columns[name]
        missing = MISSING - {"none"} - ({"-"} if "+" in cells else set())
        spellings: dict[str, str] = {}
        labels = [
            None if cell.lower() in missing else spellings.setdefault(text.casefold(), text)
            for cell, text in zip(cells, (re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in cells), strict=True)
        ]
        groups = sorted(spellings.values())
        if all(map(is_number, groups)):
            groups = [groups[index] for index in np.argsort(parse_numbers(groups), kind="stable")]
        stated = (spellings[key] for group in self._categories.get(name, ()) if (key := group.casefold()) in spellings)
        return pd.Series(pd.Categorical(labels, list(dict.fromkeys([*stated, *groups]))), self.samples, name=name)

    def read_phenotype(self, name: str, baseline: str | None) -> Trait:
        """Numbers name groups if there are only two, or if there is a `baseline`."""
        trait = self.read_trait(name)
        return self.read_factor(name) if baseline or trait.nunique() == 2 else trait

    def move_baseline_first(self, phenotype: Trait, baseline: str | None) -> Trait:
        groups = list(phenotype.cat.categories)
        first = groups[0] if phenotype.name in self._categories and not baseline else select_baseline(groups, baseline)
        return phenotype.cat.reorder_categories([first, *(group for group in groups if group != first)])

    def list_batches(self) -> list[Trait]:
        """The columns that are named as batches are, or else the slides that the samples' names contain."""
        names = [
            name for name in self._columns if _is_batch(name) or DATE_COLUMN.fullmatch(normalise_column_name(name))
        ]
        batches = list(map(self.read_factor, names))
        slides = [match[1] if (match := SENTRIX_NAME.search(sample)) else None for sample in self.samples]
        if any(slides) and not any(set(slides) & set(batch.cat.categories) for batch in batches):
            batches.append(pd.Series(pd.Categorical(slides), self.samples, name="(the slide in the samples' names)"))
        return batches


def _is_batch(column_name: str) -> bool:
    return BATCH_COLUMN.fullmatch(normalise_column_name(column_name)) is not None
