"""Test which cell types' fractions differ between groups, or along a trait."""

from typing import Any

from methcensus.association.group_comparison import compare_fractions
from methcensus.association.options import StudyOptions
from methcensus.core.errors import InputError, format_names
from methcensus.core.estimates import UNKNOWN_TYPE
from methcensus.core.result import Result
from methcensus.formats.results.associations import COMPARED_FRACTIONS, COMPARISON, FRACTION_PREFIX, make_tests_output
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.loaders.study import StudyInputs, load_study


@define_job("methcensus compare")
def compare_groups(workspace: Workspace, options: StudyOptions, **inputs: Any) -> Result:
    """`inputs` are the fields of `StudyInputs`. The result's value has the rows that are called, strongest first."""
    workspace.declare_outputs([COMPARISON, COMPARED_FRACTIONS])
    workspace.add_sources([inputs["fractions"]])
    study = load_study(StudyInputs(**inputs), options, workspace.threads, workspace.stack)
    design, fractions = study.design, study.fractions.drop(columns=study.excluded_types).clip(lower=0)
    absent_types = fractions.columns[fractions.max() == 0].tolist()
    if reported := [name for name in absent_types if name != UNKNOWN_TYPE]:
        study.warnings.append(f"cell types that are 0 in every sample were left out: {format_names(reported, 20)}.")
    fractions = fractions.drop(columns=absent_types)
    if len(cell_types := fractions.columns.tolist()) < 2:
        raise InputError(
            f"the fractions have only {format_names(cell_types) or 'zeros'}. Give at least two cell types: "
            "for one, add a column for the remainder."
        )
    comparison = compare_fractions(fractions.to_numpy().T, design)
    if None in comparison.reference_types and len(cell_types) > 2:
        study.warnings.append(
            "most cell types differ, so each was compared with all the others. "
            "Some may differ only because fractions sum to 1."
        )
    baselines = [design.groups[0] if design.groups else "NA"] * len(design.terms)
    table = make_tests_output(
        "cell_type", cell_types, {"term": design.terms, **comparison.columns, "baseline": baselines}
    )
    compared = {"sample": fractions.index.tolist(), "phenotype": design.phenotype.tolist()}
    compared |= {FRACTION_PREFIX + name: fractions[name].tolist() for name in cell_types}
    qc = study.make_qc(
        cell_types=cell_types,
        cell_types_left_out=absent_types,
        reference_types={
            term: indices and [cell_types[index] for index in indices]
            for term, indices in zip(design.terms, comparison.reference_types, strict=True)
        },
        calls=int((comparison.columns["q_value"] < options.threshold).sum()),
    )
    frame = table.load()
    outputs = {COMPARISON: table, COMPARED_FRACTIONS: make_table_output(compared)}
    return Result(outputs, qc, frame[frame["q_value"] < options.threshold].sort_values("p_value", kind="stable"))
