"""The per-sample results of all runs, grouped by reference and method."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.errors import InputError, require_unique
from methcensus.core.estimates import DETECTED, DOUBTFUL, FAILED, FOREIGN_DNA, GOOD, NORMAL_TYPE, UNKNOWN_TYPE
from methcensus.formats.results.fractions import are_percentages
from methcensus.formats.results.origins import Origin, select_results
from methcensus.formats.results.runs import Run

NO_STATUS = "not judged"  # for another program's fractions
STATUS_DEFINITIONS = {
    GOOD: "It passed every check that its data allow.",
    DOUBTFUL: "It has fractions, but a check suggests that they may be wrong.",
    FAILED: "Its fractions could not be estimated.",
    NO_STATUS: "Its fractions came without a status, as another program's do.",
}
DETECTED_VALUES = {"true": 1.0, "True": 1.0, "false": 0.0, "False": 0.0}


class FitQuality(NamedTuple):
    """Columns of the samples table, with NaN for those that it lacks."""

    correlation: float = np.nan
    adjusted_correlation: float = np.nan
    markers_used: float = np.nan
    markers_missing: float = np.nan


class SampleStatus(NamedTuple):
    """A row of the samples table. Text that the table lacks is empty."""

    method: str
    status: str
    reason: str
    checks: str = ""
    foreign_dna: str = ""
    fit: FitQuality = FitQuality()


@dataclass(frozen=True)
class SampleResult:
    name: str
    run: str
    method: str
    status: str
    reason: str
    checks: str  # those that the status rests on
    foreign_dna: str  # the result of its test
    fit: FitQuality
    cell_types: tuple[str, ...]  # those with a fraction
    values: Floats  # (fraction, low, high, detected) × cell types; detected is 1, 0 or NaN
    is_estimable: Bools  # of each cell type
    specimen: tuple[str, int] = ("", 0)  # equal for all results of one sample name from one input file
    origin: Origin | None = None
    sums: SampleResult | None = None  # with groups of cell types in place of the cell types


@dataclass(frozen=True)
class SampleGroup:
    samples: list[SampleResult]
    cell_types: list[str]  # by decreasing mean fraction, with UNKNOWN_TYPE last
    values: Floats  # (fraction, low, high, detected) × samples × cell types
    is_estimable: Bools  # samples × cell types
    failed_samples: list[SampleResult] = field(default_factory=list)

    @property
    def method(self) -> str:
        """Without any normalisation."""
        return self.samples[0].method.partition("+")[0]

    @property
    def fractions(self) -> Floats:
        return self.values[0]

    @property
    def has_intervals(self) -> bool:
        return not np.isnan(self.values[1]).all()

    @property
    def has_detection(self) -> bool:
        return not np.isnan(self.values[3]).all()


def read_samples(runs: Sequence[Run]) -> list[SampleResult]:
    """Every result once. A sample name that occurs in several results gets its run's name as a suffix."""
    samples = []
    specimens: dict[str, list[set[str]]] = {}  # by sample name, the input files of each specimen with that name
    for run, origins, duplicates in select_results(runs):
        origin_by_name = {name: origin for origin in origins for name in origin.samples}
        run_samples = [sample for sample in _read_run_samples(run) if sample.name not in duplicates]
        for sample in _convert_percentages(run_samples, origins):
            origin = origin_by_name.get(sample.name)
            name, inputs = (origin.samples[sample.name], origin.inputs) if origin else (sample.name, [])
            file_sets = specimens.setdefault(name, [])
            index = next((i for i, files in enumerate(file_sets) if not files.isdisjoint(inputs)), len(file_sets))
            if index == len(file_sets):
                file_sets.append(set(inputs))
            samples.append(replace(sample, specimen=(name, index), origin=origin))
    name_counts = Counter(sample.name for sample in samples)
    return [replace(s, name=f"{s.name} ({s.run})") if name_counts[s.name] > 1 else s for s in samples]


def count_statuses(samples: Sequence[SampleResult]) -> dict[str, int]:
    """A specimen with several results is counted once, under the worst status."""
    order = (GOOD, DOUBTFUL, FAILED, NO_STATUS)
    counts = Counter({s.specimen: status for status in order for s in samples if s.status == status}.values())
    return {status: counts[status] for status in order if counts[status]}


def _convert_percentages(samples: list[SampleResult], origins: Sequence[Origin]) -> list[SampleResult]:
    """Another program may have written percentages, and a gathered table may have only some of its rows from it."""
    totals, in_percent = {sample.name: sample.values[0].sum() for sample in samples}, set[str]()
    for names in [origin.samples.keys() & totals.keys() for origin in origins] or [set(totals)]:
        if are_percentages(np.array([totals[name] for name in names])):
            in_percent |= names
    return [replace(s, values=s.values / [[100], [100], [100], [1]]) if s.name in in_percent else s for s in samples]


def _read_run_samples(run: Run) -> list[SampleResult]:
    table = run.read_output("fractions.tsv", "sample")
    names, types = table.get_cells("sample"), [name for name in table.columns if name != "sample"]
    require_unique(names, "sample", str(table.path))
    statuses, values = read_statuses(run), np.full((len(names), 4, len(types)), np.nan)
    methods = {name: status.method for name, status in statuses.items() if status.method}
    is_estimable = np.ones((len(names), len(types)), bool)
    if run.has_output("estimates.tsv"):
        estimates = read_estimates(run, ("sample", "method", "cell_type"), ("low", "high"), optional=[DETECTED])
        methods = dict(estimates.groupby("sample")["method"].first()) | methods
        values, is_estimable = _pivot_estimates(estimates.assign(fraction=np.nan), methods, names, types)
    values[:, 0] = pd.DataFrame({name: table.parse_floats(name) for name in types}, range(len(names)))
    if (np.abs(values[:, 0]) > 1e6).any():
        raise InputError(f"{table.path} has values that are not fractions. Run its command again with --overwrite.")
    samples = []
    for name, estimate in zip(names, _split_samples(types, values, is_estimable), strict=True):
        status, reason = (NO_STATUS, "") if estimate["cell_types"] else (FAILED, "it has no fractions")
        fields = methods.get(name, ""), *statuses.get(name, SampleStatus("", status, reason))[1:]
        samples.append(SampleResult(name, run.name, *fields, **estimate))
    if not run.has_output("sums.tsv"):
        return samples
    sums = read_estimates(run, ("sample", "method", "group"), ("fraction", "low", "high"), [DETECTED], "sums.tsv")
    groups = sums["group"].unique().tolist()
    tables = _pivot_estimates(sums.rename(columns={"group": "cell_type"}), methods, names, groups)
    return [
        replace(s, sums=replace(s, **each)) for s, each in zip(samples, _split_samples(groups, *tables), strict=True)
    ]


def _pivot_estimates(
    estimates: pd.DataFrame, methods: Mapping[str, str], names: Sequence[str], types: Sequence[str]
) -> tuple[Floats, Bools]:
    """Samples × (fraction, low, high, detected) × `types`, by each sample's method; and which are estimable."""
    rows = estimates[estimates["method"] == estimates["sample"].map(methods)]
    rows = rows.drop_duplicates(["sample", "cell_type"], keep="last").set_index(["sample", "cell_type"])
    rows = rows.reindex(pd.MultiIndex.from_product([names, types]))
    rows[DETECTED] = rows[DETECTED].map(DETECTED_VALUES) if DETECTED in rows else np.nan
    table = rows[["fraction", "low", "high", DETECTED]].to_numpy(float, copy=True)
    values = table.reshape(len(names), len(types), 4).swapaxes(1, 2)
    is_estimable = _find_estimable(~np.isnan(values[:, 3]), values, types)
    return values, is_estimable | (DETECTED not in estimates)


def _split_samples(types: Sequence[str], values: Floats, is_estimable: Bools) -> Iterator[dict[str, Any]]:
    """For each sample, the fields of `SampleResult` for those of `types` that have a fraction."""
    for sample_values, mask in zip(values, is_estimable, strict=True):
        columns = np.flatnonzero(~np.isnan(sample_values[0]))
        cell_types = tuple(types[column] for column in columns.tolist())
        yield {"cell_types": cell_types, "values": sample_values[:, columns], "is_estimable": mask[columns]}


def _find_estimable(is_tested: Bools, values: Floats, types: Sequence[str]) -> Bools:
    """`detected` is also NA for a method that has no test, and for NORMAL_TYPE and an untested UNKNOWN_TYPE."""
    is_unbounded = (values[:, 1] <= 0) & (values[:, 2] >= 1)
    has_test = is_tested.any(axis=1, keepdims=True) & ~np.isin(types, (NORMAL_TYPE, UNKNOWN_TYPE))
    return is_tested | ~(is_unbounded | has_test)


def read_statuses(run: Run) -> dict[str, SampleStatus]:
    """By sample, its first row, which matches the fractions table."""
    if not run.has_output("samples.tsv"):
        return {}
    table = run.read_output("samples.tsv", "sample", "method", "status", "reason")
    texts = (
        ["" if cell == "NA" else cell for cell in table.columns.get(name, [""] * len(table.lines))]
        for name in ("method", "status", "reason", "checks", FOREIGN_DNA)
    )
    numbers = (
        table.parse_floats(name).tolist() if name in table.columns else [np.nan] * len(table.lines)
        for name in FitQuality._fields
    )
    statuses: dict[str, SampleStatus] = {}
    for name, *fields in zip(table.get_cells("sample"), *texts, map(FitQuality, *numbers, strict=True), strict=True):
        statuses.setdefault(name, SampleStatus(*fields))
    return statuses


def read_estimates(
    run: Run,
    text_columns: Sequence[str],
    number_columns: Sequence[str],
    optional: Sequence[str] = (),
    suffix: str = "estimates.tsv",
) -> pd.DataFrame:
    """`optional` are text columns that the table may lack."""
    table = run.read_output(suffix, *text_columns, *number_columns, others=False, optional=optional)
    text_columns = [*text_columns, *(name for name in optional if name in table.columns)]
    return pd.DataFrame(
        {n: table.get_cells(n) for n in text_columns} | {n: table.parse_floats(n) for n in number_columns}
    )


def group_samples(samples: Sequence[SampleResult]) -> list[SampleGroup]:
    """By decreasing size. A group has one method and reference, and no specimen twice."""
    groups: dict[tuple[object, ...], list[SampleResult]] = {}
    occurrences: Counter[tuple[object, ...]] = Counter()
    for sample in samples:
        if sample.cell_types and sample.status != FAILED:
            key = sample.method, frozenset(sample.cell_types), sample.origin and sample.origin.reference
            occurrences[key, sample.specimen] += 1
            groups.setdefault((key, occurrences[key, sample.specimen]), []).append(sample)
    sorted_groups = [_make_group(group) for group in sorted(groups.values(), key=len, reverse=True)]
    sources = [{(s.method, s.origin and s.origin.reference) for s in group.samples} for group in sorted_groups]
    for sample in (sample for sample in samples if sample.status == FAILED):
        source = sample.method, sample.origin and sample.origin.reference
        matches = [group for group, each in zip(sorted_groups, sources, strict=True) if source in each]
        if not sample.origin:  # it failed in the pipeline before it was fitted
            matches = sorted_groups
        if matches:
            next((g for g in matches if g.samples[0].run == sample.run), matches[0]).failed_samples.append(sample)
    return sorted_groups


def group_sums(group: SampleGroup) -> SampleGroup | None:
    """The sums of cell types that all of the group's samples have."""
    sums = [replace(s.sums, name=s.name) for s in group.samples if s.sums]
    if len(sums) < len(group.samples) or not (names := set.intersection(*(set(s.cell_types) for s in sums))):
        return None
    return replace(_make_group(sums, names), failed_samples=group.failed_samples)


def _make_group(samples: list[SampleResult], cell_types: Collection[str] = ()) -> SampleGroup:
    types = sorted(cell_types or samples[0].cell_types)
    columns = {names: list(map(names.index, types)) for names in {sample.cell_types for sample in samples}}
    values = np.stack([sample.values[:, columns[sample.cell_types]] for sample in samples], axis=1)
    is_estimable = np.array([sample.is_estimable[columns[sample.cell_types]] for sample in samples])
    order = np.lexsort((-values[0].mean(axis=0), np.array(types) == UNKNOWN_TYPE))
    return SampleGroup(samples, [types[index] for index in order], values[:, :, order], is_estimable[:, order])
