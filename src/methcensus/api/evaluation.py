"""`methcensus benchmark` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from methcensus.api.arguments import FileOrFrame, run_job
from methcensus.api.markers import CellTypes, Matrices, convert_matrices, convert_sheet, pop_inputs
from methcensus.api.results import RunTables, UnsavedRun
from methcensus.evaluation.options import BenchmarkOptions
from methcensus.jobs.run_benchmark import run_benchmark


@dataclass(frozen=True, repr=False)
class Benchmark(RunTables):
    ranking: pd.DataFrame  # as P.ranking.tsv
    scores: pd.DataFrame  # as P.scores.tsv
    qc: dict[str, Any]


def benchmark(
    purified: Matrices | None = None,
    cell_types: CellTypes | None = None,
    methods: Sequence[str] = (),
    normalisations: Sequence[str] = (),
    markers: Sequence[int] = (),
    *,
    depths: Sequence[int] = (),
    mixtures: int | tuple[FileOrFrame, FileOrFrame] = BenchmarkOptions.count,
    **options: Any,
) -> Benchmark:
    """Rank methods × normalisations × marker counts, as `methcensus benchmark` does.

    Args:
        purified: probes × samples, or a list of such matrices. Omit it for sequencing files or with `reference`.
        cell_types: as for `select_markers`. For sequencing files, a sheet that also has the column `file`.
        methods: names from docs/methods.md. The default is `all`.
        normalisations: names from docs/methods.md, or `all`. The default is `none`.
        markers: numbers of markers per cell type. The default is 100.
        depths: mean numbers of reads to sample at each marker.
        mixtures: the number to simulate from held-out samples; or mixtures (probes × samples) and their truth.
        options: the command's other inputs (`reference`, `around`, `fasta`, `regions` and `exclude`) and options, such
            as `leave_out`, `add`, `design`, `rule`, `seed` and `threads`.
    """
    keywords: dict[str, Any] = {"method": methods, "normalise": normalisations, "markers": markers, "depth": depths}
    if isinstance(mixtures, tuple | list):
        options["mixtures"], options["truth"] = mixtures
    else:
        keywords["count"] = mixtures
    inputs = pop_inputs(options, "reference", "mixtures", "truth", "around", "fasta", "regions", "exclude")
    inputs |= {"matrices": convert_matrices(purified), "samples": convert_sheet(cell_types)}
    with run_job(run_benchmark, BenchmarkOptions, keywords | options, **inputs) as result:
        return Benchmark(
            result.outputs["ranking.tsv"].load(),
            result.outputs["scores.tsv"].load(),
            result.qc,
            _run=UnsavedRun(result),
        )
