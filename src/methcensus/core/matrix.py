"""A labelled matrix of markers × samples or cell types, and the normalisation of marker IDs."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError

RANGE_PROBE_SUFFIX = "00"
REPEAT_TOLERANCE = 1e-6  # rows of one ID may differ by rounding


@dataclass(frozen=True)
class Matrix:
    markers: list[str]
    columns: list[str]
    values: Floats  # markers × columns, NaN where missing
    source: str  # its name in messages
    rows_skipped: int = 0  # rows of the source that were not requested
    warnings: tuple[str, ...] = ()
    annotations: dict[str, list[str]] = field(default_factory=dict)  # columns that hold no values
    has_probes: bool = False  # whether the source's IDs are those of array probes
    failure_rates: Floats | None = None  # each column's proportion of probes that failed detection; NaN if not known

    def take_rows(self, rows: Sequence[int]) -> Matrix:
        return replace(
            self,
            markers=[self.markers[row] for row in rows],
            values=self.values[rows],
            annotations={name: [texts[row] for row in rows] for name, texts in self.annotations.items()},
        )

    def slice_rows(self, rows: slice) -> Matrix:
        """Its values are a view."""
        annotations = {name: texts[rows] for name, texts in self.annotations.items()}
        return replace(self, markers=self.markers[rows], values=self.values[rows], annotations=annotations)

    def get_values(self, keys: Sequence[str]) -> Floats:
        """The values at these markers, with a probe's replicates averaged. NaN where it lacks one."""
        requested_keys = list(map(normalise_marker_id, keys))
        merged = self.select_markers(set(requested_keys)).merge_replicates()
        row_indices = {key: row for row, key in enumerate(merged.markers)}
        return np.vstack([merged.values, np.full(len(self.columns), np.nan)])[
            [row_indices.get(key, -1) for key in requested_keys]
        ]

    def select_markers(self, keys: Container[str]) -> Matrix:
        rows = [row for row, marker in enumerate(self.markers) if normalise_marker_id(marker) in keys]
        if len(rows) == len(self.markers):
            return self
        skipped = self.rows_skipped + len(self.markers) - len(rows)
        return replace(self.take_rows(rows), rows_skipped=skipped)

    def require_consistent_ids(self) -> None:
        """Rows with the same ID must agree where both have a value. EPICv2's replicates differ in their suffixes."""
        if len(set(map(str.lower, self.markers))) == len(self.markers):
            return
        row_indices: dict[str, int] = {}
        groups = [row_indices.setdefault(marker.lower(), len(row_indices)) for marker in self.markers]
        lowest, highest = np.full((2, len(row_indices), len(self.columns)), np.nan)
        np.fmin.at(lowest, groups, self.values)
        np.fmax.at(highest, groups, self.values)
        if len(conflicts := np.argwhere(highest > lowest + REPEAT_TOLERANCE)):
            group, column = conflicts[0]
            raise InputError(
                f"{self.source} repeats IDs with different values: {self.markers[groups.index(group)]} has "
                f"{lowest[group, column]:g} and {highest[group, column]:g} for {self.columns[column]}. Keep one row "
                "for each ID. If the rows are different samples, name them in a column 'sample'; if they are EPICv2 "
                "replicates, keep their suffixes, such as _TC21."
            )

    def merge_replicates(self) -> Matrix:
        """One row for each marker key, in order of first appearance: the mean of the rows' values that are present."""
        row_indices: dict[str, int] = {}
        rows = [row_indices.setdefault(normalise_marker_id(marker), len(row_indices)) for marker in self.markers]
        if len(row_indices) == len(rows):
            return replace(self, markers=list(row_indices))
        totals = np.zeros((len(row_indices), len(self.columns)))
        counts = np.zeros_like(totals)
        np.add.at(totals, rows, np.nan_to_num(self.values))
        np.add.at(counts, rows, ~np.isnan(self.values))
        means = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
        first_rows = np.unique(rows, return_index=True)[1].tolist()
        return replace(self.take_rows(first_rows), markers=list(row_indices), values=means)


# EPICv2, MSA and mouse arrays add the design (strand, converted or opposite, Infinium type) and a replicate number.
PROBE_ID = re.compile(r"(cg\d+|ch\.[\w.]+?|rs\d+)(?:_[tb][co][12]\d+)?")


def normalise_marker_id(marker: str) -> str:
    """The form in which IDs are compared: `CG00000029_TC21` becomes `cg00000029`."""
    key = marker.strip().lower()
    probe = PROBE_ID.fullmatch(key) if "_" in key else None
    return probe[1] if probe else key


def is_probe(text: str) -> bool:
    key = text.strip().lower()
    return len(key) >= 8 and PROBE_ID.fullmatch(key) is not None  # shorter ones, like RS1, are sample names


def is_snp_probe(marker: str) -> bool:
    """Such a probe measures a genotype, not methylation."""
    return marker[:2].lower() == "rs" and PROBE_ID.fullmatch(marker.lower()) is not None


def is_range_probe(key: str) -> bool:
    """True for one probe in 100, by its ID. These show an array's range of levels without all of it being parsed."""
    return key.endswith(RANGE_PROBE_SUFFIX) and key.startswith("cg")


class KeysWithRangeProbes(frozenset[str]):
    """Marker keys that also contain every range probe, though they do not iterate over those."""

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or is_range_probe(str(key))


def are_marker_ids(labels: Iterable[object], known: Container[str] | None = None) -> bool:
    """Whether most of the first labels are probe IDs or `known` keys: this gives the orientation of a table."""
    first_labels = [str(label) for label in islice(labels, 20)]
    return 2 * sum(is_probe(label) or normalise_marker_id(label) in (known or ()) for label in first_labels) > len(
        first_labels
    )
