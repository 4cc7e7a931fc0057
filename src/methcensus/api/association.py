"""`methcensus compare`, `ewas` and `celldmc` as functions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from methcensus.api.arguments import File, FileOrFrame, convert_inputs, run_job
from methcensus.api.markers import Matrices, convert_matrices
from methcensus.api.results import FractionsResult, ResultTable
from methcensus.association.options import CellDmcOptions, EwasOptions, StudyOptions
from methcensus.core.options import Options
from methcensus.formats.results.associations import CELLDMC, COMPARISON, EWAS
from methcensus.jobs.compare_groups import compare_groups as compare_job
from methcensus.jobs.job import Job
from methcensus.jobs.run_celldmc import run_celldmc
from methcensus.jobs.run_ewas import run_ewas as ewas_job

type Fractions = FileOrFrame | FractionsResult


def compare_groups(
    fractions: Fractions, samples: FileOrFrame, phenotype: str, covariates: str | Sequence[str] = (), **options: Any
) -> ResultTable:
    """Test which cell types differ between groups or along a trait, as `methcensus compare` does.

    Args:
        fractions: samples × cell types, or the result of `deconvolve`.
        samples: the traits, indexed by sample or with a column `sample`. A categorical column holds groups, and its
            first category is the baseline.
        phenotype: the column to test: groups, or numbers.
        covariates: the columns to adjust for.
        options: `baseline`, `factors`, `subject`, `statuses`, `keep_flagged`, `exclude`, `threshold`, `threads`,
            `prefix` and `overwrite`, as for the command.

    Returns:
        A row for each cell type and term. Its `attrs` have the QC values.
    """
    options["covariates"] = covariates
    return _run_study(compare_job, StudyOptions, options, COMPARISON, samples, phenotype, fractions=fractions)


def run_ewas(
    levels: Matrices,
    fractions: Fractions | None,
    samples: FileOrFrame,
    phenotype: str,
    covariates: str | Sequence[str] = (),
    *,
    probes: File | None = None,
    **options: Any,
) -> ResultTable:
    """Test each probe or region, adjusted for composition, as `methcensus ewas` does.

    Args:
        levels: probes or regions × samples, or a list of such matrices with different samples.
        fractions: None for a scan without that adjustment. This and the other arguments are as for `compare_groups`.
        probes: the probes' positions for the Manhattan plot: a file, or a published table's name.
        options: also `m_values` and `errors`.

    Returns:
        A row for each probe and term. Its `attrs` have the QC values, with the inflation factors under `scans`.
    """
    options["covariates"] = covariates
    inputs = {"matrices": levels, "fractions": fractions, "probes": probes}
    return _run_study(ewas_job, EwasOptions, options, EWAS, samples, phenotype, **inputs)


def celldmc(
    levels: Matrices,
    fractions: Fractions,
    samples: FileOrFrame,
    phenotype: str,
    covariates: str | Sequence[str] = (),
    **options: Any,
) -> ResultTable:
    """Test each probe for differential methylation in each cell type, as `methcensus celldmc` does.

    Args:
        levels: probes × samples. The other arguments are as for `compare_groups`.
        options: also `original`, for the tests of the published CellDMC.

    Returns:
        A row for each probe, cell type and term. Its `attrs` have the QC values.
    """
    options["covariates"] = covariates
    return _run_study(
        run_celldmc, CellDmcOptions, options, CELLDMC, samples, phenotype, matrices=levels, fractions=fractions
    )


def _run_study(
    job: Job,
    options_class: type[Options],
    options: dict[str, Any],
    suffix: str,
    samples: FileOrFrame,
    phenotype: str,
    **tables: Any,
) -> ResultTable:
    levels = tables.pop("matrices", None)
    if isinstance(result := tables["fractions"], FractionsResult):
        tables["fractions"] = result.fractions
    categories = {}
    if isinstance(samples, pd.DataFrame):
        categories = {
            str(name): list(map(str, column.cat.categories))
            for name, column in samples.items()
            if isinstance(column.dtype, pd.CategoricalDtype)
        }
        axes = (getattr(levels, "columns", ()), getattr(tables["fractions"], "index", ()))
        is_indexed = any(isinstance(axis, pd.Index) and samples.index.isin(axis).any() for axis in axes)
        if is_indexed and "sample" not in (str(name).lower() for name in samples):
            samples = samples.rename_axis("sample")  # which takes precedence over a column such as `id`
    inputs = convert_inputs(**tables, samples=samples, statuses=options.pop("statuses", None))
    inputs |= {} if levels is None else {"matrices": convert_matrices(levels)}
    inputs |= {"categories": categories} if categories else {}
    with run_job(job, options_class, options, phenotype=str(phenotype), **inputs) as job_result:
        return ResultTable.from_result(job_result, suffix)
