"""`regress-deconv --controls` without a reference: each tumour's purity, and its levels without the normal part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.errors import require_unique
from methcensus.core.estimates import Estimates
from methcensus.core.level_table import LevelTable
from methcensus.core.result import Output
from methcensus.deconvolution.options import FitOptions
from methcensus.deconvolution.purity import Purities, estimate_purities
from methcensus.formats.microarray.betas import write_level_blocks
from methcensus.formats.tables.delimited import escape_formula
from methcensus.jobs.job import Workspace
from methcensus.loaders.level_table import LevelTableLoader
from methcensus.loaders.samples import SampleFile


def estimate_purity(
    workspace: Workspace,
    options: FitOptions,
    loader: LevelTableLoader,
    sample_files: Sequence[SampleFile],
    control_files: Sequence[SampleFile],
) -> tuple[Estimates, Output, dict[str, Any]]:
    """Also returns the output of the tumours' levels, and the QC."""
    table = loader.load_table([*sample_files, *control_files])
    sample_count = sum(loader.sample_counts[: len(sample_files)])
    samples, controls = list(range(sample_count)), list(range(sample_count, len(table.samples)))
    require_unique(table.samples[:sample_count], "sample", "the input")
    require_unique(table.samples[sample_count:], "sample", "the controls")
    purities = estimate_purities(table, samples, controls, options.ploidy)
    estimates = purities.estimates
    reasons = [
        loader.read_errors.get(name, reason) for name, reason in zip(estimates.samples, estimates.reasons, strict=True)
    ]

    def write_levels(path: Path) -> None:
        markers = np.char.encode([escape_formula(marker) for marker in table.markers])
        write_level_blocks(path, markers, estimates.samples, partial(purities.remove_normal, table), workspace.workers)

    qc = {"assembly": table.regions and table.regions.assembly, "inputs": loader.input_qc, "warnings": loader.warnings}
    return replace(estimates, reasons=reasons), Output(write_levels, partial(_make_frame, table, purities)), qc


def _make_frame(table: LevelTable, purities: Purities) -> Any:
    import pandas as pd  # which commands do without

    index = pd.Index(table.markers, name="marker")
    return pd.DataFrame(purities.remove_normal(table, slice(None)), index, purities.estimates.samples)
