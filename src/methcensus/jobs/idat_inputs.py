"""IDAT files among the inputs of a job that takes matrices, and the statuses that `methcensus idat` stored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.formats.microarray.array_statuses import read_array_statuses
from methcensus.formats.microarray.idat_samples import find_idat_samples, is_idat_input, is_idat_sheet
from methcensus.formats.tables.sample_sheet import PurifiedSheet
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace
from methcensus.jobs.preprocess_idats import list_input_paths, run_preprocessing
from methcensus.preprocessing.options import IdatOptions
from methcensus.preprocessing.status import Statuses

type NamedInput = tuple[TableInput, str | None]


class IdatInputs:
    """`statuses`, `warnings` and `qc` are complete after `convert_inputs`."""

    def __init__(self, inputs: Sequence[NamedInput], idat_sheet: TableInput | None, options: IdatOptions) -> None:
        """`idat_sheet` is a sheet whose samples are all IDAT files."""
        is_idat = [is_idat_input(source) for source, _ in inputs]
        idat_inputs = [item for item, is_selected in zip(inputs, is_idat, strict=True) if is_selected]
        self._other_inputs = [item for item, is_selected in zip(inputs, is_idat, strict=True) if not is_selected]
        self._index, self._options = [*is_idat, True].index(True), options
        self._samples, self.warnings = find_idat_samples([*idat_inputs, *([(idat_sheet, None)] if idat_sheet else [])])
        self.statuses: dict[str, tuple[str, str]] = {}
        self.qc: dict[str, Any] = {}
        if not self._samples:
            options.reject_idat_options()

    @property
    def paths(self) -> list[Path]:
        """Of all the files that are read."""
        other_paths = [source for source, _ in self._other_inputs if isinstance(source, Path)]
        return other_paths + list_input_paths(self._samples, self._options)

    def convert_inputs(self, workspace: Workspace) -> list[NamedInput]:
        """The inputs, with one matrix of betas in place of all those that lead to IDAT files."""
        inputs = self._other_inputs.copy()
        for source, name in inputs:
            self.statuses |= read_array_statuses(source, name) if isinstance(source, Path) else {}
        if self._samples:
            cohort = run_preprocessing(workspace, self._options, self._samples)
            inputs.insert(self._index, (cohort.betas.wrap_as_table(), None))
            self.statuses |= cohort.statuses
            self.warnings += cohort.warnings
            self.qc = {"idat": cohort.qc}
        return inputs


def open_purified_idats(
    matrices: Sequence[TableInput], sheet_source: TableInput, sheet: PurifiedSheet, options: IdatOptions
) -> IdatInputs:
    """The sheet of cell types also locates the IDAT files, if it has the columns for that and no matrix is given."""
    is_used = all(map(is_idat_input, matrices)) and is_idat_sheet(sheet_source)
    paths = [None if is_used or not isinstance(matrix, Path) else matrix.resolve() for matrix in matrices]
    names = [sheet.samples_by_path.get(path) if path else None for path in paths]
    return IdatInputs(list(zip(matrices, names, strict=True)), sheet_source if is_used else None, options)


def exclude_failed_samples(sheet: PurifiedSheet, statuses: Statuses) -> tuple[PurifiedSheet, list[str]]:
    """Also returns a warning for each sample of the sheet that is not good."""
    flagged = {sample: statuses[sample] for sample in sheet.samples if sample in statuses}
    failed = {sample for sample, (status, _) in flagged.items() if status == FAILED}
    rows = [
        (sample, name) for sample, name in zip(sheet.samples, sheet.cell_types, strict=True) if sample not in failed
    ]
    retained = replace(sheet, samples=[sample for sample, _ in rows], cell_types=[name for _, name in rows])
    if lost_types := [name for name in sheet.types if name not in retained.cell_types]:
        sample = sheet.samples[sheet.cell_types.index(lost_types[0])]
        raise InputError(
            f"every array of {format_names(lost_types)} failed. {sample}: {flagged[sample][1]}. "
            "Replace those samples, or remove them from the sheet."
        )
    actions = {FAILED: "is left out", DOUBTFUL: "is used, but is doubtful"}
    return retained, [f"{sample} {actions[status]}: {reason}." for sample, (status, reason) in flagged.items()]
