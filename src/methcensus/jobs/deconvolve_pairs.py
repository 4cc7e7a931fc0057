"""Estimate the fractions of pure sources in samples, from tables of pattern counts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from methcensus.core.errors import InputError, require_unique
from methcensus.core.estimates import FAILED, list_sample_warnings
from methcensus.core.result import Result
from methcensus.deconvolution.groups import CellTypes, list_members, select_groups
from methcensus.deconvolution.sums import compute_sums
from methcensus.formats.io.qc import list_fingerprints
from methcensus.formats.results.fractions import SUMS, make_estimate_outputs
from methcensus.formats.results.pairs import NamedTable, read_patterns, read_patterns_sheet
from methcensus.formats.tables.group_table import read_group_table
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job
from methcensus.pairs.deconvolution import estimate_fractions
from methcensus.pairs.options import DeconvOptions
from methcensus.pairs.tables import Panel


@define_job("ep-pairs deconv")
def deconvolve_pairs(
    workspace: Workspace,
    options: DeconvOptions,
    files: Sequence[NamedTable],
    pure: Sequence[NamedTable],
    samples: TableInput | None,
    groups: TableInput | None = None,
) -> Result:
    sheet_files, sheet_pure = read_patterns_sheet(samples) if samples else ([], [])
    files, pure = [*files, *sheet_files], [*pure, *sheet_pure]
    if len({name for name, _ in pure}) < 2:
        raise InputError("give two or more sources, each as --pure NAME=PATTERNS.")
    if not files:
        raise InputError("there is no sample to estimate. Give its patterns before the first --pure.")
    files = list(zip(workspace.name_samples([name for name, _ in files]), (table for _, table in files), strict=True))
    require_unique((name for name, _ in files), "sample", "the command (use NAME=PATTERNS)")
    require_unique((str(path.resolve()) for _, path in pure if isinstance(path, Path)), "pure file", "the command")
    suffixes = ["fractions.tsv", "estimates.tsv", "samples.tsv", *([SUMS] if groups else [])]
    workspace.declare_outputs(suffixes, [*sheet_files, *sheet_pure])
    panel = Panel([(name, read_patterns(table)) for name, table in pure])
    types = CellTypes(panel.sources, panel.sources)
    members, warnings = select_groups(read_group_table(groups), types) if groups else ({}, [])
    readers = {name: partial(read_patterns, table) for name, table in files}
    runs, qc = estimate_fractions(panel, readers, options.method, options, workspace.threads, list_members(members))
    # Files without any fraction are written only with keep_going. Without files, the caller gets the statuses.
    if workspace.files and set(runs[0].status) == {FAILED} and not options.keep_going:
        raise InputError(f"no sample could be fitted. {runs[0].samples[0]}: {runs[0].reasons[0]}.")
    qc["samples"] = runs[0].summarise_statuses()
    qc["warnings"] = warnings + list(dict.fromkeys(warning for run in runs for warning in list_sample_warnings(run)))
    qc["input_fingerprints"] = list_fingerprints(path for _, path in files if isinstance(path, Path))
    sums = [compute_sums(run, members) for run in runs if members]
    return Result(make_estimate_outputs(runs, sums), qc | ({"groups": members} if members else {}), (runs, sums))
