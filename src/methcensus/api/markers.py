"""`marker-select` on arrays, and `methcensus simulate`, as functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import pandas as pd

from methcensus.api.arguments import FileOrFrame, convert_input, convert_inputs, run_job
from methcensus.api.results import RunTables, Tables, UnsavedRun
from methcensus.jobs.select_markers import select_markers as select_markers_job
from methcensus.jobs.simulation.simulate_arrays import simulate_arrays
from methcensus.markers.options import MarkerOptions
from methcensus.simulation.options import ArrayMixtureOptions

type CellTypes = Mapping[Any, Any] | pd.Series[Any] | FileOrFrame
type Matrices = FileOrFrame | Sequence[FileOrFrame]


@dataclass(frozen=True, repr=False)
class Markers(RunTables):
    reference: pd.DataFrame  # the columns of P.reference.tsv, indexed by marker; `deconvolve` accepts it
    qc: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Mixtures(Tables):
    levels: pd.DataFrame  # probes × mixtures
    truth: pd.DataFrame  # mixtures × cell types
    qc: dict[str, Any]


def pop_inputs(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove the keyword arguments that are files or tables from `options`, and convert them."""
    return convert_inputs(**{name: options.pop(name, None) for name in names})


def convert_sheet(cell_types: CellTypes | None) -> Any:
    if isinstance(cell_types, Mapping | pd.Series):
        rows = [(str(sample), cell_type) for sample, cell_type in cell_types.items()]
        cell_types = pd.DataFrame(rows, columns=["sample", "cell_type"])
    return convert_input(cell_types, "the sheet")


def convert_matrices(purified: Matrices | None) -> list[Any]:
    matrices = purified if isinstance(purified, list | tuple) else [purified]
    return [convert_input(matrix, "the matrix") for matrix in matrices if matrix is not None]


def convert_fractions(fractions: int | FileOrFrame | None, options: dict[str, Any]) -> Any:
    """A number is stored in `options` as the count of mixtures to draw, and the result is then None."""
    if isinstance(fractions, Number):
        options["mixtures"], fractions = fractions, None
    return convert_input(fractions, "the fractions table")


def select_markers(
    purified: Matrices,
    cell_types: CellTypes,
    rule: str = MarkerOptions.rule,
    markers: int | None = None,
    *,
    training: tuple[FileOrFrame, FileOrFrame] | None = None,
    **options: Any,
) -> Markers:
    """Build a reference from purified arrays, as `marker-select` does.

    Args:
        purified: probes × samples, or a list of such matrices.
        cell_types: each sample's cell type, as a mapping, a Series, or a sheet with `sample` and `cell_type`.
        rule: `auto`, `welch`, `minfi`, `minfi_any` or `idol`.
        markers: the number per cell type. The default is 100, and 50 with `idol`.
        training: for `idol`, mixtures (probes × samples) and their fractions (samples × cell types).
        options: the command's other options, such as `normalise`, `iterations`, `seed`, `threads` and `prefix`.
            `extend` is a reference, or a published one's name, to add the samples' cell types to.
    """
    mixtures, truth = training or (None, None)
    inputs = convert_inputs(mixtures=mixtures, truth=truth) | pop_inputs(options, "extend")
    inputs |= {"matrices": convert_matrices(purified), "samples": convert_sheet(cell_types)}
    with run_job(select_markers_job, MarkerOptions, options | {"rule": rule, "markers": markers}, **inputs) as result:
        return Markers(result.outputs["reference.tsv"].load(), result.qc, _run=UnsavedRun(result))


def simulate_mixtures(
    purified: Matrices, cell_types: CellTypes, fractions: int | FileOrFrame | None = None, **options: Any
) -> Mixtures:
    """Mix one random purified sample of each cell type, as `methcensus simulate` does.

    Args:
        purified, cell_types: as for `select_markers`.
        fractions: the number of mixtures to draw (by default 100); or their fractions, mixtures × cell types.
        options: the command's other arguments, such as `around` (samples × cell types), `design` and `seed`.
    """
    inputs = pop_inputs(options, "around") | {"fractions": convert_fractions(fractions, options)}
    inputs |= {"matrices": convert_matrices(purified), "samples": convert_sheet(cell_types)}
    with run_job(simulate_arrays, ArrayMixtureOptions, options, **inputs) as result:
        matrix, truth = result.outputs["mixtures.tsv"].load(), result.outputs["truth.tsv"].load().set_index("sample")
    return Mixtures(pd.DataFrame(matrix.values, pd.Index(matrix.markers, name="probe"), truth.index), truth, result.qc)
