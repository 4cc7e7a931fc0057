"""Test every probe for differential methylation in each cell type."""

from typing import Any

import numpy as np

from methcensus.association.celldmc import MIN_CARRIERS, build_interaction_model, call_effects, is_testable
from methcensus.association.linear_model import Fit
from methcensus.association.options import CellDmcOptions
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import UNKNOWN_TYPE
from methcensus.core.matrix import Matrix
from methcensus.core.result import Result
from methcensus.formats.results.associations import CELLDMC, make_tests_output
from methcensus.jobs.job import Workspace, define_job
from methcensus.loaders.study import StudyInputs, load_study

STRONGEST_COUNT = 50  # calls that the QC record lists, for the report


@define_job("methcensus celldmc")
def run_celldmc(workspace: Workspace, options: CellDmcOptions, **inputs: Any) -> Result:
    """`inputs` are the fields of `StudyInputs`."""
    workspace.declare_outputs([CELLDMC])
    workspace.add_sources([inputs["fractions"]])
    workers = workspace.workers
    study = load_study(StudyInputs(**inputs), options, workspace.threads, workspace.stack)
    design, fractions = study.design, study.fractions
    requested = [name for name in fractions.columns if name not in (*study.excluded_types, UNKNOWN_TYPE)]
    tested = {name: values for name in requested if is_testable(values := fractions[name].to_numpy(), design)}
    requirement = f"at least {MIN_CARRIERS} samples of each group" if design.groups else f"{2 * MIN_CARRIERS} samples"
    if not tested:
        raise InputError(f"no cell type can be tested: each must be present in {requirement}.")
    if rare_types := [name for name in requested if name not in tested]:
        study.warnings.append(
            f"cell types that are not present in {requirement} were left out: {format_names(rare_types, 20)}."
        )
    untested = fractions.drop(columns=list(tested)).to_numpy().sum(axis=1)
    model = build_interaction_model(design, tested, untested, options.original)

    def fit_block(block: Matrix) -> tuple[list[str], Fit]:
        return block.markers, model.fit_responses(block.values, jackknife=not options.original)

    marker_lists, fits = zip(*workers.map(fit_block, study.blocks), strict=True)
    probes = [probe for markers in marker_lists for probe in markers]
    columns = call_effects(Fit.concatenate(fits), options.threshold, options.original)
    call_counts = np.count_nonzero(columns["call"], axis=0).reshape(len(tested), -1).sum(axis=1)
    cell_types, terms = [name for name in tested for _ in design.terms], design.terms * len(tested)
    called = np.argwhere(columns["call"])
    strongest = called[np.argsort(columns["p"][*called.T], kind="stable")[:STRONGEST_COUNT]].tolist()
    qc = study.make_qc(
        probes=len(probes),
        probes_not_tested=int(np.isnan(columns["p"]).all(axis=1).sum()),
        cell_types_left_out=rare_types,
        calls=dict(zip(tested, call_counts.tolist(), strict=True)),
        strongest_calls=[
            (
                probes[row],
                cell_types[test],
                terms[test],
                *(columns[key].item(row, test) for key in ("estimate", "adjusted_p")),
            )
            for row, test in strongest
        ],
    )
    return Result(
        {CELLDMC: make_tests_output("probe", probes, {"cell_type": cell_types, **columns, "term": terms})}, qc
    )
