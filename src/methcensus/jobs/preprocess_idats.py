"""Turn IDAT files into betas, with each sample's QC."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from methcensus.core.errors import UsageError
from methcensus.core.result import Output, Result
from methcensus.formats.microarray.idat_samples import IdatSample, find_idat_samples
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.preprocessing.options import IdatOptions

if TYPE_CHECKING:
    from methcensus.loaders.idat_cohort import IdatCohort


@define_job("methcensus idat")
def preprocess_idats(workspace: Workspace, options: IdatOptions, inputs: Sequence[TableInput]) -> Result:
    """`inputs` are IDAT files, directories and sample sheets. The result's value is the samples table."""
    if not inputs:
        raise UsageError("give a directory, a sample sheet or IDAT files.")
    samples, warnings = find_idat_samples([(source, None) for source in inputs])
    workspace.declare_outputs(["betas.tsv.gz", "samples.tsv"], list_input_paths(samples, options))
    cohort = run_preprocessing(workspace, options, samples)
    write_betas = partial(cohort.betas.write_tsv, statuses=cohort.statuses, workers=workspace.workers)
    outputs = {
        "betas.tsv.gz": Output(write_betas, cohort.betas.load_frame),
        "samples.tsv": make_table_output(cohort.table),
    }
    qc = {"samples": cohort.estimates.summarise_statuses(), "idat": cohort.qc}
    return Result(outputs, qc | {"warnings": warnings + cohort.warnings + cohort.list_sample_warnings()}, cohort.table)


def list_input_paths(samples: Sequence[IdatSample], options: IdatOptions) -> list[Path]:
    tables = filter(None, (options.manifest, options.control_probes))
    return [*(path for sample in samples for path in sample.paths), *map(Path, tables)]


def run_preprocessing(workspace: Workspace, options: IdatOptions, samples: Sequence[IdatSample]) -> IdatCohort:
    from methcensus.loaders.idat_cohort import preprocess_cohort  # a run on matrices does not need these modules

    temp_file = workspace.stack.enter_context(TemporaryFile(dir=workspace.temp_directory))  # noqa: SIM115
    return preprocess_cohort(samples, options, temp_file, workspace.workers)
