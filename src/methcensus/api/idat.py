"""`methcensus idat` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methcensus.api.arguments import FileOrFrame, convert_input, run_job
from methcensus.api.results import RunTables, UnsavedRun, collect_statuses, make_anndata
from methcensus.core.parallel import start_workers
from methcensus.formats.microarray.betas import write_level_blocks
from methcensus.jobs.preprocess_idats import preprocess_idats as job
from methcensus.preprocessing.options import IdatOptions


@dataclass(frozen=True, repr=False)
class PreprocessedArrays(RunTables):
    betas: pd.DataFrame
    """Probes × samples, as 32-bit floats. A masked probe is NaN."""
    samples: pd.DataFrame
    """For each sample: status, reason, detection rate, conversion, sex, contamination and identity."""
    qc: dict[str, Any]

    def to_anndata(self) -> Any:
        """Samples × probes, with the samples table as `obs`."""
        return make_anndata(self.betas.T, self.samples, self.qc)


def preprocess_idats(
    inputs: FileOrFrame | Sequence[FileOrFrame], recipe: str = IdatOptions.recipe, **options: Any
) -> PreprocessedArrays:
    """Turn IDAT files into betas, as `methcensus idat` does. The betas take 4 bytes for each probe and sample.

    Args:
        inputs: a directory, a sample sheet or an IDAT file, or a list of these.
        recipe: `noob`, `sesame` or `raw`.
        options: `detection_p`, `array`, `manifest`, `control_probes`, `threads`, `prefix` and `overwrite`.

    Raises:
        InputError: the manifest or the sheet cannot be used, or no sample can be read.
    """
    sources = [convert_input(item, "the sheet") for item in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    with run_job(job, IdatOptions, options | {"recipe": recipe}, inputs=sources) as result:
        betas, samples = (result.outputs[suffix].load() for suffix in ("betas.tsv.gz", "samples.tsv"))
    run, samples = UnsavedRun(result), samples.set_index("sample")
    run.writers["betas.tsv.gz"] = partial(_write_betas, betas, samples)  # the job's temporary file is closed
    return PreprocessedArrays(betas, samples, result.qc, _run=run)


def _write_betas(betas: pd.DataFrame, samples: pd.DataFrame, path: Path) -> None:
    probes, values = np.array([probe.encode() for probe in betas.index]), betas.to_numpy()
    with start_workers(1) as workers:
        write_level_blocks(path, probes, list(betas.columns), values.__getitem__, workers, collect_statuses(samples))
