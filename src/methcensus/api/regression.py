"""`regress-deconv` as a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from methcensus.api.arguments import (
    File,
    FileOrFrame,
    Grouping,
    convert_input,
    convert_inputs,
    run_job,
    tabulate_groups,
)
from methcensus.api.results import FractionsResult, UnsavedRun
from methcensus.core.estimates import Estimates
from methcensus.deconvolution.options import FitOptions
from methcensus.formats.results.fractions import SUMS, make_estimate_outputs
from methcensus.jobs.estimate_fractions import COMPONENTS, LEARNED, TUMOUR, estimate_fractions

type Levels = FileOrFrame | pd.Series[float] | Sequence[FileOrFrame] | Mapping[str, FileOrFrame]


@dataclass(frozen=True, repr=False)
class Deconvolution(FractionsResult):
    fractions: pd.DataFrame
    """Samples × cell types, by the first method. The row of a sample that failed is NaN."""
    samples: pd.DataFrame
    """For each sample, by the first method: status, reason, scale, marker counts and goodness of fit."""
    calibration: pd.DataFrame | None
    """What `calibrate` learned, to pass to a later call as `calibration`."""
    qc: dict[str, Any]
    """What was read, used and dropped, and any warnings."""
    _runs: tuple[list[Estimates], list[Estimates]] = field(repr=False)  # of the cell types, and of their sums
    learned_reference: pd.DataFrame | None = None
    """With the cell types that the method `cohort` or `components` learned, to pass to a later call."""
    components: pd.DataFrame | None = None
    """Each component's stability and nearest published cell type."""
    _load_tumour: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)

    @cached_property
    def tumour_levels(self) -> pd.DataFrame | None:
        """Markers × samples without their normal part, from `controls` and no reference."""
        return self._load_tumour() if self._load_tumour else None

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each method, sample and cell type, with the interval if the method has one."""
        return make_estimate_outputs(*self._runs)["estimates.tsv"].load()

    @cached_property
    def sums(self) -> pd.DataFrame | None:
        """As `estimates`, with a row for each group of `qc["groups"]`. None if there are no groups."""
        outputs = make_estimate_outputs(*self._runs)
        return outputs[SUMS].load() if SUMS in outputs else None


def deconvolve(
    levels: Levels,
    reference: FileOrFrame | None = None,
    method: str | Sequence[str] = (),
    *,
    samples: FileOrFrame | None = None,
    controls: Levels | None = None,
    subtypes: tuple[str, FileOrFrame] | None = None,
    groups: Grouping | None = None,
    calibrate: FileOrFrame | None = None,
    calibration: FileOrFrame | None = None,
    probes: File | None = None,
    fasta: File | None = None,
    format: str | None = None,
    **options: Any,
) -> Deconvolution:
    """Estimate each sample's cell-type fractions, as `regress-deconv` does.

    Args:
        levels: markers × samples, indexed by marker ID, or one sample: betas, percentages or M-values.
            Or any file that the command takes. Or several of these, in a list or by sample name.
        reference: markers × cell types, indexed by marker ID; or a file, or a published reference's name; or
            `auto` for the published one that suits the samples, which `qc["reference_selection"]` explains.
        method: one or more names from docs/methods.md, or `all`. The default is `auto`.
        samples: a sheet of more files, with the columns `sample` and `file`. `levels` may then be `[]`.
        controls: normal samples, in any form of `levels`. Without a reference they give tumour purity.
        subtypes: a cell type, and the reference of the subtypes to divide it among.
        groups: cell types to sum: a table with the columns `group` and `cell_type`, or a list for each group's name.
            By default, a published reference's natural groups are summed.
        calibrate: the known fractions of some of the samples, from which to learn each type's bias.
        calibration: what an earlier call or command learned.
        probes: the probe positions of an array reference, for sequencing files, in place of the published ones.
        fasta: the genome, for files with CpG numbers or without strands.
        format: the format of the files, to override detection.
        options: `normalise`, `include`, `exclude`, `raw`, `scale`, `min_overlap`, `variance_floor`, `unknowns`,
            `components`, `ploidy`, `keep_going`, `accept_licence`, `threads`, `prefix` and `overwrite`, as for the
            command.

    Raises:
        InputError: the tables cannot be used together. Failed samples raise it only if all fail and there is a prefix.
    """
    files = _convert_levels(levels, "the matrix")
    split, subtype_reference = subtypes or (None, None)
    inputs = convert_inputs(samples=samples, reference=reference, subtypes=subtype_reference, probes=probes)
    inputs |= convert_inputs(calibrate=calibrate, calibration=calibration, fasta=fasta, groups=tabulate_groups(groups))
    inputs["controls"] = None if controls is None else _convert_levels(controls, "the controls")
    options |= {"method": method, "split": split}
    with run_job(estimate_fractions, FitOptions, options, files=files, format=format, **inputs) as result:
        fractions, sample_table = (result.outputs[suffix].load() for suffix in ("fractions.tsv", "samples.tsv"))
        learned = None if calibrate is None else result.outputs["calibration.tsv"].load()
        optional = [
            result.outputs[suffix].load() if suffix in result.outputs else None for suffix in (LEARNED, COMPONENTS)
        ]
        load_tumour = result.outputs[TUMOUR].load if TUMOUR in result.outputs else None
    if isinstance(levels, pd.DataFrame | pd.Series):
        fractions.index = sample_table.index = _restore_labels(fractions.index, pd.DataFrame(levels))
    return Deconvolution(
        fractions,
        sample_table,
        learned,
        result.qc,
        result.value,
        optional[0],
        optional[1],
        load_tumour,
        _run=UnsavedRun(result),
    )


def _convert_levels(levels: Levels, description: str) -> object:
    if isinstance(levels, Mapping):
        return {name: convert_input(table, f"{description} {name}") for name, table in levels.items()}
    tables = [levels] if isinstance(levels, str | PathLike | pd.DataFrame | pd.Series) else levels
    return [convert_input(table, description) for table in tables]


def _restore_labels(names: pd.Index[str], levels: pd.DataFrame) -> pd.Index[Any]:
    """The readers convert sample labels to strings. Returns the caller's labels, from either axis of `levels`."""
    labels = levels.columns if names[0] in map(str, levels.columns) else levels.index
    if labels.inferred_type == "string":
        return names
    by_name = {str(label): label for label in labels.tolist()}
    return pd.Index([by_name.get(name, name) for name in names.tolist()], name=names.name, tupleize_cols=False)
