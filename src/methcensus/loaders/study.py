"""A study's traits, fractions and levels, matched by sample. Each sample that is left out is named."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from methcensus.association.design_matrix import (
    Design,
    Trait,
    build_design,
    describe_association,
    is_factor,
    list_confounding_warnings,
)
from methcensus.association.options import StudyOptions
from methcensus.core.errors import InputError, format_names, split_names
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.core.matrix import Matrix
from methcensus.deconvolution.reasons import FIT_TEMPLATES, SHIFTED, matches_template
from methcensus.formats.microarray.array_statuses import read_array_statuses
from methcensus.formats.results.fractions import read_estimated_fractions
from methcensus.formats.results.statuses import find_statuses, read_statuses
from methcensus.formats.tables.stored import TableInput
from methcensus.formats.tables.traits import TraitSheet
from methcensus.loaders.study_levels import StudyLevels
from methcensus.preprocessing.status import Statuses

MAX_CODED_GROUPS = 5  # a numeric trait with so few whole values may be meant as groups
NO_TRAIT, NO_FRACTIONS, NO_LEVELS = "a trait is missing", "no fractions", "no levels"


@dataclass(frozen=True)
class StudyInputs:
    """The arguments that the jobs of `compare`, `ewas` and `celldmc` share."""

    samples: TableInput
    phenotype: str
    fractions: TableInput | None = None
    statuses: TableInput | None = None
    matrices: Sequence[TableInput] = ()
    categories: Mapping[str, Sequence[str]] | None = None  # the groups of a DataFrame's categorical columns


@dataclass(frozen=True)
class Study:
    design: Design
    fractions: pd.DataFrame  # samples × cell types; it has no columns if no fractions were given
    excluded_types: list[str]  # the columns of `fractions` that the options exclude
    blocks: Iterator[Matrix]  # of levels
    warnings: list[str]
    _qc: dict[str, Any]
    _levels: StudyLevels | None

    def make_qc(self, **values: object) -> dict[str, Any]:
        """Call this after the last block."""
        level_qc, level_warnings = (self._levels.qc, self._levels.warnings) if self._levels else ({}, [])
        return self._qc | values | level_qc | {"warnings": [*level_warnings, *self.warnings]}


def load_study(inputs: StudyInputs, options: StudyOptions, threads: int, stack: ExitStack) -> Study:
    """The matrix stays open as long as `stack`."""
    sheet = TraitSheet(inputs.samples, options.factors, inputs.categories or {})
    phenotype = sheet.read_phenotype(sheet.find_column(inputs.phenotype), options.baseline)
    covariates = list(map(sheet.read_trait, sheet.find_columns(options.covariates)))
    subjects = [sheet.read_factor(sheet.find_column(options.subject))] if options.subject else []
    traits = pd.concat([phenotype, *covariates, *subjects], axis=1)
    if traits.columns.has_duplicates:
        name = traits.columns[traits.columns.duplicated()][0]
        raise InputError(f"{name} is given as more than one of --phenotype, --covariates and --subject. Choose one.")
    omitted = dict.fromkeys(traits.index[traits.isna().any(axis=1)], NO_TRAIT)
    statuses = _collect_statuses(inputs)
    fractions = _read_fractions(inputs.fractions) if inputs.fractions else pd.DataFrame(index=traits.index)
    for sample in traits.index.difference(fractions.dropna().index, sort=False):
        omitted.setdefault(sample, FAILED if statuses.get(sample, ("",))[0] == FAILED else NO_FRACTIONS)
    levels = StudyLevels(inputs.matrices, len(traits), threads, stack) if inputs.matrices else None
    for sample in traits.index.difference(levels.samples, sort=False) if levels else ():
        omitted.setdefault(sample, NO_LEVELS)
    flagged = {sample: statuses[sample] for sample in traits.index if sample in statuses and sample not in omitted}
    newly_omitted, warnings = _select_flagged(flagged, phenotype.drop(list(omitted)), options.keep_flagged)
    omitted |= newly_omitted
    confounding = list(_list_omission_warnings(phenotype.dropna(), omitted))
    warnings = [*_describe_omissions(omitted), *warnings]
    if not (samples := [sample for sample in sheet.samples if sample not in omitted]):
        raise InputError(f"no sample can be used. {' '.join(warnings)} Each needs the same name in every file.")
    if unlisted := fractions.index.difference(traits.index, sort=False).tolist():
        warnings.append(f"{len(unlisted):,} of the fractions' samples are not in the sheet: {format_names(unlisted)}.")

    def select_samples(trait: Trait) -> Trait:
        return trait[samples].cat.remove_unused_categories() if is_factor(trait) else trait[samples]

    if is_factor(phenotype := select_samples(phenotype)):
        phenotype = sheet.move_baseline_first(phenotype, options.baseline)
    covariates, subjects = list(map(select_samples, covariates)), list(map(select_samples, subjects))
    design = build_design(phenotype, covariates, subjects[0] if subjects else None)
    batches = [select_samples(batch) for batch in sheet.list_batches() if batch.name != phenotype.name]
    confounding += list_confounding_warnings(design, covariates, batches)
    warnings += [*confounding, *_list_coding_warnings([phenotype, *covariates])]
    reasons = list(omitted.values())
    qc = {
        "phenotype": phenotype.name,
        "effect_of": design.describe_contrast(),
        "terms": design.terms,
        "groups": {group: int((phenotype == group).sum()) for group in design.groups},
        "covariates": {trait.name: "factor" if is_factor(trait) else "numeric" for trait in covariates},
        "subjects": None if design.subjects is None else subjects[0].nunique(),
        "samples": len(samples),
        "samples_lacking_a_trait": reasons.count(NO_TRAIT),
        "samples_lacking_fractions": reasons.count(NO_FRACTIONS),
        "confounding": confounding,
        "samples_left_out": omitted,
        "flagged_samples_used": {sample: status for sample, (status, _) in flagged.items() if sample not in omitted},
    }
    blocks = levels.read_blocks(samples) if levels else iter(())
    excluded_types = split_names(options.exclude, fractions.columns)
    if invalid := [name for name in excluded_types if name not in fractions]:
        raise InputError(f"the fractions have no cell type {invalid[0]}. They have {format_names(fractions, 40)}.")
    return Study(design, fractions.loc[samples], excluded_types, blocks, warnings, qc, levels)


def _read_fractions(source: TableInput) -> pd.DataFrame:
    """A cell type that has no estimate in any sample is 0."""
    table, *others = read_estimated_fractions(source).values()
    if others:
        raise InputError(f"{source} has the estimates of several methods. Give one table of fractions.")
    fractions = pd.DataFrame(table.values, table.markers, table.columns)
    if (is_invalid := (fractions.abs() > 100).any(axis=1)).any():
        raise InputError(f"the values of {is_invalid.idxmax()} in {source} are not fractions or percentages.")
    is_empty = fractions.isna().all()
    return fractions if is_empty.all() else fractions.fillna(dict.fromkeys(fractions.columns[is_empty], 0.0))


def _collect_statuses(inputs: StudyInputs) -> Statuses:
    paths = (matrix for matrix in inputs.matrices if isinstance(matrix, Path))
    statuses = {sample: entry for path in paths for sample, entry in read_array_statuses(path).items()}
    if inputs.statuses:
        return {**statuses, **read_statuses(inputs.statuses)}
    return {**statuses, **find_statuses(inputs.fractions)} if inputs.fractions else statuses


def _select_flagged(flagged: Statuses, phenotype: Trait, keeps_all: bool) -> tuple[dict[str, str], list[str]]:
    """The status of each sample to leave out, and warnings about those that are used.

    When most samples are doubtful, the cause lies in the reference or the platform, and the rest are no better.
    """
    if keeps_all:
        return {}, [f"doubtful or failed samples were used, as requested: {format_names(flagged)}."] if flagged else []
    doubtful = {sample: reason for sample, (status, reason) in flagged.items() if status == DOUBTFUL}
    if 2 * len(doubtful) > len(phenotype):
        retained, first = list(doubtful), next(iter(doubtful))
        warnings = [
            f"{len(doubtful):,} of {len(phenotype):,} samples are doubtful. As they are the majority they were used, "
            f"but check that the reference suits them. {first}: {doubtful[first] or 'no reason is given'}."
        ]
    else:
        retained, warnings = _select_retained(doubtful, phenotype)
    retained_set = set(retained)
    return {sample: status for sample, (status, _) in flagged.items() if sample not in retained_set}, warnings


def _select_retained(reasons: Mapping[str, str], phenotype: Trait) -> tuple[list[str], list[str]]:
    """The doubtful samples whose omission would select on the outcome, and a warning that names them."""
    poorly_fitted = [sample for sample, reason in reasons.items() if matches_template(reason, *FIT_TEMPLATES)]
    if association := describe_association(phenotype, poorly_fitted):
        return poorly_fitted, [
            f"{len(poorly_fitted):,} samples with a doubtful fit were used, because they depend on {phenotype.name} "
            f"({association}) and omitting them would bias the result: {format_names(poorly_fitted, 10)}. "
            "Check whether they have a cell type that the reference lacks."
        ]
    shifted = [sample for sample in poorly_fitted if matches_template(reasons[sample], SHIFTED)]
    warning = (
        f"doubtful samples were used whose only sign is a shift at a few markers, which {phenotype.name} may cause: "
        f"{format_names(shifted, 10)}."
    )
    return shifted, [warning] if shifted else []


def _list_omission_warnings(phenotype: Trait, omitted: Mapping[str, str]) -> Iterator[str]:
    for reasons, label in (((DOUBTFUL, FAILED), "flagged"), ((NO_TRAIT, NO_FRACTIONS, NO_LEVELS), "incomplete")):
        samples = [sample for sample in phenotype.index if omitted.get(sample) in reasons]
        if association := describe_association(phenotype, samples):
            advice = " Compare it with that of --keep-flagged." if DOUBTFUL in map(omitted.get, samples) else ""
            yield (
                f"the {len(samples):,} {label} samples that were left out depend on {phenotype.name} ({association}), "
                f"so the result may be biased.{advice}"
            )


def _describe_omissions(omitted: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(omitted.values()):
        samples = [sample for sample in omitted if omitted[sample] == reason]
        subject = "1 sample was" if len(samples) == 1 else f"{len(samples):,} samples were"
        advice = " Add --keep-flagged to use such samples." if reason == DOUBTFUL else ""
        yield f"{subject} left out ({reason}): {format_names(samples, 10)}.{advice}"


def _list_coding_warnings(traits: Sequence[Trait]) -> Iterator[str]:
    for trait in traits:
        if not is_factor(trait) and 2 < trait.nunique() <= MAX_CODED_GROUPS and (trait % 1 == 0).all():
            values = format_names(f"{value:g}" for value in sorted(set(trait)))
            yield f"{trait.name} ({values}) was fitted as one slope. If its numbers name groups, add it to --factors."
