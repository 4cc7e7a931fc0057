"""`read-call` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from methcensus.api.arguments import File, FileOrFrame, convert_inputs, run_job
from methcensus.api.results import RunTables, UnsavedRun
from methcensus.core.errors import InputError
from methcensus.jobs import call_reads as job
from methcensus.reads.options import CallOptions


@dataclass(frozen=True, repr=False)
class ReadCalls(RunTables):
    """The tables have the columns of the files of the same names."""

    counts: pd.DataFrame
    fragments: pd.DataFrame | None
    tallies: pd.DataFrame | None
    qc: dict[str, Any]


def call_reads(
    bam: File | Sequence[File], fasta: File | None = None, regions: FileOrFrame | None = None, **options: Any
) -> ReadCalls:
    """Call methylation from a BAM, CRAM or SAM file, as `read-call` does.

    Args:
        bam: the aligned reads, in any order. A list has the lanes or flow cells of one sample.
        fasta: the genome. Optional if the calls are in XM or MM/ML tags.
        regions: call and tally only these. A file, a published atlas's name, or a frame with `chrom`, `start`, `end`
            and optionally `name`.
        options: those of the command with `_` for `-`, as in `min_mapq=30`. `fragments=True` also returns each
            molecule's calls. `prefix` also writes the command's files, and `export` requires it.

    Raises:
        InputError: an option is out of range, a file is corrupt, `fasta` is another genome, or there are no calls.
    """
    paths = [Path(path) for path in ([bam] if isinstance(bam, str | PathLike) else bam)]
    if not paths:
        raise InputError("bam is an empty list. Give at least one file of aligned reads.")
    inputs = convert_inputs(fasta=fasta or None, regions=regions)
    with run_job(job.call_reads, CallOptions, options, bam=paths[0], lanes=paths[1:], **inputs) as result:
        frames = {suffix: output.load() for suffix, output in result.outputs.items()}
        run = UnsavedRun(result).buffer_files()
    return ReadCalls(
        frames["counts.tsv.gz"], frames.get("fragments.tsv.gz"), frames.get("tallies.tsv"), result.qc, _run=run
    )
