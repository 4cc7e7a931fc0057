"""`hmm-deconv` and its related commands, as functions. Each also takes `prefix`, `threads` and `overwrite`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from methcensus.api.arguments import File, FileOrFrame, convert_input, convert_inputs, run_job
from methcensus.api.results import RunTables, Tables, UnsavedRun
from methcensus.core.errors import InputError
from methcensus.core.options import Options
from methcensus.formats.genome.regions import make_coordinate_columns
from methcensus.formats.results.profile_frames import (
    build_populations_frame,
    build_profiles_frame,
    read_populations_frame,
)
from methcensus.formats.results.profiles import ProfiledSample, find_single_sample
from methcensus.formats.tables.dataframe import make_counts_frame, make_fragments_frame
from methcensus.jobs.find_subpopulations import find_subpopulations as find_job
from methcensus.jobs.score_subpopulations import score_subpopulations as score_job
from methcensus.jobs.simulation.simulate_subpopulations import simulate_subpopulations as simulate_job
from methcensus.jobs.summarise_cohort import summarise_cohort as cohort_job
from methcensus.jobs.train_models import train_models as train_job
from methcensus.loaders.sequenced_sample import read_sample_frame
from methcensus.subpopulations.options import AccuracyOptions, ProfileOptions, RegionPlotOptions, SubpopulationDesign
from methcensus.subpopulations.solution import Solution, concatenate_solutions
from methcensus.subpopulations.training import TrainedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type ResultOrPrefix = Subpopulations | File
type ResultCollection = Mapping[str, ResultOrPrefix] | Sequence[File]


@dataclass(frozen=True, repr=False)
class Subpopulations(RunTables):
    """The tables have the columns of the files of the same names. `qc["prevalence"]` is the sample's prevalence."""

    profiles: pd.DataFrame
    regions: pd.DataFrame
    idmrs: pd.DataFrame
    qc: dict[str, Any]
    _solution: Solution = field(repr=False)


@dataclass(frozen=True, repr=False)
class SimulatedSubpopulations(Tables):
    counts: pd.DataFrame
    fragments: pd.DataFrame | None
    regions: pd.DataFrame
    truth: pd.DataFrame
    qc: dict[str, Any]


@dataclass(frozen=True, repr=False)
class CohortSummary(RunTables):
    samples: pd.DataFrame
    shared: pd.DataFrame
    enrichment: pd.DataFrame
    qc: dict[str, Any]


def find_subpopulations(
    sample: FileOrFrame,
    regions: FileOrFrame | None = None,
    *,
    genes: File | None = None,
    prevalence: Sequence[float] | File | None = None,
    signature: FileOrFrame | None = None,
    trained: TrainedModel | File | None = None,
    transitions: tuple[File, File] | None = None,
    exclude: FileOrFrame | None = None,
    imprinted: FileOrFrame | None = None,
    islands: FileOrFrame | None = None,
    fasta: File | None = None,
    format: str | None = None,
    name: str | None = None,
    **options: Any,
) -> Subpopulations:
    """Find the methylation profiles of a sample's subpopulations, as `hmm-deconv` does.

    Args:
        sample: a file, or the counts or fragments of `call_reads`. Counts may name their regions in a `region` column.
        regions: a file, or a frame with `chrom`, `start`, `end` and optionally `name`.
        genes: an annotation, whose promoter windows are the regions. By default the genome is split into tiles.
        prevalence: the known proportions of the subpopulations, a file of them, or with the dxm model "estimate".
        signature: regions known to differ, from which to estimate the prevalences.
        trained: parameters for either model, from `train_dxm` or `methcensus train`.
        transitions: for the dxm model, DXM's files of bins and of frequencies.
        exclude: regions to omit from the prevalence estimate, such as those with copy number changes.
        imprinted: imprinted regions, instead of the built-in human ones.
        islands: CpG islands for the check on chrX, instead of those found by CpG density.
        fasta: the genome, used if `sample` is a file. `format` is the format of that file.
        name: the sample's name in cohorts and reports, as set by `--sample`.
        options: `flank`, `tile`, `model`, `regime`, `max_profiles`, `min_depth`, `min_sites`, `min_length`,
            `min_posterior`, `assembly`, `include_allelic`, `purity` and, with a `prefix`, `dxm_files`.

    Raises:
        InputError: an input is invalid or on another assembly, or no region contains a site.
    """
    inputs = {"file": _convert_sample(sample), "format": format}
    inputs |= convert_inputs(fasta=fasta, regions=regions, genes=genes, signature=signature, trained=trained)
    inputs |= convert_inputs(exclude=exclude, imprinted=imprinted, islands=islands)
    inputs["transitions"] = transitions and [convert_input(file) for file in transitions]
    if prevalence is not None:
        prevalence = fspath(prevalence) if isinstance(prevalence, str | PathLike) else tuple(prevalence)
    with run_job(find_job, ProfileOptions, options | {"sample": name}, prevalence=prevalence, **inputs) as result:
        region_frame, idmr_frame = (result.outputs[suffix].load() for suffix in ("regions.tsv", "idmrs.bed"))
        solution = concatenate_solutions(list(result.value))
        run = UnsavedRun(result).buffer_files()
    return Subpopulations(build_profiles_frame(solution), region_frame, idmr_frame, result.qc, solution, _run=run)


def train_dxm(
    methylomes: Iterable[FileOrFrame], fasta: File | None = None, *, format: str | None = None, **options: Any
) -> TrainedModel:
    """Fit the dxm model, and with two or more `methylomes` the default model, as `methcensus train` does."""
    samples = map(_convert_sample, methylomes)
    files = list(samples) if options.get("prefix") else samples  # streamed, unless the QC file must list them
    with run_job(train_job, Options, options, files=files, format=format, fasta=convert_input(fasta)) as result:
        return result.value


def simulate_subpopulations(
    levels: Sequence[FileOrFrame] = (),
    regions: FileOrFrame | None = None,
    *,
    truth: FileOrFrame | None = None,
    genes: File | None = None,
    fasta: File | None = None,
    format: str | None = None,
    **design: Any,
) -> SimulatedSubpopulations:
    """Simulate a sample with known profiles, as `methcensus simulate subpopulations` does.

    Args:
        levels: counts of one methylome, in which to insert DMRs, or of each population in the order of `fractions`.
        regions: of those levels; or `genes`, for their promoter windows. The default is 10 kb tiles.
        truth: instead of `levels`, a table with `chrom`, `start`, `minor_level` and `major_level`.
        fasta: the genome, used for the files in `levels`. `format` is the format of those files.
        design: `fractions`, `mode`, `depth`, `read_length`, `windows`, `dmr_share`, `flank`, `seed` and `draw`.
    """
    inputs = {"levels": list(map(_convert_sample, levels)) or None, "truth": _convert_truth(truth), "format": format}
    inputs |= convert_inputs(fasta=fasta, regions=regions, genes=genes)
    with run_job(simulate_job, SubpopulationDesign, design, **inputs) as result:
        mixture, windows = result.value, result.value.truth.sites.regions
    fragments = make_fragments_frame(mixture.fragments) if mixture.fragments else None
    region_frame = pd.DataFrame({**make_coordinate_columns(windows), "name": windows.names})
    truth_frame = build_populations_frame(mixture.populations)
    return SimulatedSubpopulations(make_counts_frame(mixture.counts), fragments, region_frame, truth_frame, result.qc)


@overload
def score_subpopulations(result: ResultOrPrefix, truth: FileOrFrame, **options: Any) -> pd.Series[float]: ...
@overload
def score_subpopulations(result: ResultCollection, truth: FileOrFrame, **options: Any) -> pd.DataFrame: ...
def score_subpopulations(result: ResultOrPrefix | ResultCollection, truth: FileOrFrame, **options: Any) -> Any:
    """Compute the metrics of `methcensus score subpopulations`.

    Args:
        result: one result or prefix, for a Series; or several as in `summarise_cohort`, for a row per run.
        options: `binary` rounds the true levels, and `pure` retains only the major population of `truth`.
    """
    if isinstance(result, Subpopulations | str | PathLike):
        scores = score_subpopulations({_convert_result(result).name: result}, truth, **options)
        return scores.drop(columns=["sample", "model"]).iloc[0].rename(None)
    runs = _convert_results(result)
    with run_job(score_job, AccuracyOptions, options, runs=runs, truth=_convert_truth(truth)) as scored:
        return scored.outputs["accuracy.tsv"].load()


def summarise_cohort(
    results: ResultCollection | File,
    genes: File | None = None,
    features: Mapping[str, FileOrFrame] | Sequence[File] | None = None,
    **options: Any,
) -> CohortSummary:
    """Compute the tables of `methcensus cohort`.

    Args:
        results: results or prefixes by sample name; or one or more prefixes or directories of finished runs.
        features: regions by name, or files, which are named by their stems.
    """
    if isinstance(features, Mapping):
        files: object = {name: convert_input(value, f"the {name} table") for name, value in features.items()}
    else:
        files = list(map(convert_input, features or ()))
    runs = _convert_results([results] if isinstance(results, str | PathLike) else results)
    with run_job(cohort_job, Options, options, runs=runs, genes=convert_input(genes), features=files) as result:
        samples, shared, enrichment = map(pd.DataFrame, result.value)
    return CohortSummary(samples, shared, enrichment, result.qc, _run=UnsavedRun(result))


def plot_region(result: ResultOrPrefix, region: str, **options: Any) -> Figure:
    """Plot `region`, a name or `chrom:start-end`, as `methcensus plot-region` does. `image` sets the file format."""
    from methcensus.jobs.plot_region import plot_region as plot_job  # imports matplotlib

    with run_job(plot_job, RegionPlotOptions, options, source=_convert_result(result), region=region) as plotted:
        return plotted.value


def _convert_sample(value: FileOrFrame) -> Any:
    return read_sample_frame(value) if isinstance(value, pd.DataFrame) else convert_input(value)


def _convert_truth(value: FileOrFrame | None) -> Any:
    return read_populations_frame(value) if isinstance(value, pd.DataFrame) else convert_input(value)


def _convert_result(value: ResultOrPrefix) -> ProfiledSample:
    if not isinstance(value, Subpopulations):
        return find_single_sample(fspath(value))
    return ProfiledSample(value.qc["sample"] or "sample", value.qc["model"], value.qc["evidence"], value._solution)


def _convert_results(values: ResultCollection) -> list[str] | list[ProfiledSample]:
    if isinstance(values, Mapping):
        return [replace(_convert_result(value), name=name) for name, value in values.items()]
    if any(isinstance(value, Subpopulations) for value in values):
        raise InputError("give results of find_subpopulations as a mapping from sample name to result.")
    return [fspath(value) for value in values]
