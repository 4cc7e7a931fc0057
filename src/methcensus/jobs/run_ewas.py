"""Test every probe or region for association with a phenotype, with and without adjustment for composition."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methcensus.association.ewas import (
    MAX_MODERATED_KURTOSIS,
    build_scan_model,
    compute_inflation,
    convert_to_m_values,
    moderate_tests,
)
from methcensus.association.linear_model import Fit
from methcensus.association.options import EwasOptions
from methcensus.association.scan_points import select_points
from methcensus.core.catalogue import PROBES
from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix
from methcensus.core.result import Output, Result
from methcensus.formats.io.download import resolve_table_path
from methcensus.formats.results.associations import EWAS, EWAS_POINTS, make_frame_output, make_tests_output
from methcensus.jobs.job import Workspace, define_job
from methcensus.loaders.probe_positions import locate_rows
from methcensus.loaders.study import StudyInputs, load_study

PLOTS = ("qq", "volcano", "manhattan")


@define_job("methcensus ewas")
def run_ewas(workspace: Workspace, options: EwasOptions, probes: Path | str | None = None, **inputs: Any) -> Result:
    """`inputs` are the fields of `StudyInputs`. `probes` may be a published name."""
    if not inputs["fractions"]:
        options.reject(["exclude"], "without --fractions")
    probes_path = resolve_table_path(str(probes), PROBES) if probes else None
    workspace.declare_outputs([EWAS, EWAS_POINTS, *(f"{name}.svg" for name in PLOTS)], [probes_path])
    workspace.add_sources([inputs["fractions"]])
    workers = workspace.workers
    study = load_study(StudyInputs(**inputs), options, workspace.threads, workspace.stack)
    design, fractions = study.design, study.fractions.drop(columns=study.excluded_types)
    fractions = fractions.loc[:, fractions.nunique() > 1]
    models = [build_scan_model(design, None)]
    if fractions.empty:
        study.warnings.append("the scan is not adjusted for composition. Give --fractions that vary between samples.")
    else:
        models.insert(0, build_scan_model(design, fractions.to_numpy()))

    is_robust = options.errors == "robust"
    if options.errors == "auto" and (is_robust := models[0].weight_kurtosis > MAX_MODERATED_KURTOSIS):
        study.warnings.append(
            f"a few samples have much of the weight for {design.phenotype.name} (a small group, or extreme values), "
            "so the standard errors are robust ones. --errors moderated gives the classical tests."
        )

    def fit_block(block: Matrix) -> tuple[list[str], list[Fit]]:
        values = convert_to_m_values(block.values) if options.m_values else block.values
        return block.markers, [model.fit_responses(values, is_robust or model is models[0]) for model in models]

    marker_lists, fit_lists = zip(*workers.map(fit_block, study.blocks), strict=True)
    ids = [marker for markers in marker_lists for marker in markers]
    has_subjects = design.subjects is not None
    scans = [moderate_tests(Fit.concatenate(fits), has_subjects, is_robust) for fits in zip(*fit_lists, strict=True)]
    scan, unadjusted = scans[0], scans[-1]
    if (is_untested := np.isnan(scan["p_value"]).all(axis=1)).all():
        raise InputError(
            f"no row of {format_names(inputs['matrices'])} can be tested: each is constant or has too few values."
        )
    summaries = {
        term: _summarise_term(scan, unadjusted, index, options.threshold) for index, term in enumerate(design.terms)
    }
    study.warnings.extend(_list_influence_warnings(summaries))
    positions = locate_rows(ids, probes_path)
    qc = study.make_qc(
        probes=len(ids),
        probes_not_tested=int(is_untested.sum()),
        probes_without_position=len(ids) if positions is None else int(positions["start"].isna().sum()),
        adjusted_for=fractions.columns.tolist(),
        errors="robust" if is_robust else "moderated",
        hit_probes=int((scan["q_value"] < options.threshold).any(axis=1).sum()),
        unadjusted_hit_probes=int((unadjusted["q_value"] < options.threshold).any(axis=1).sum()),
        scans=summaries,
    )

    @cache
    def get_points() -> pd.DataFrame:
        rows = pd.DataFrame({"chrom": "", "start": np.arange(len(ids))}) if positions is None else positions
        tables = (
            select_points(
                rows.assign(**{name: column[:, index] for name, column in scan.items()}),
                None if unadjusted is scan else unadjusted["p_value"][:, index],
            ).assign(term=term)
            for index, term in enumerate(design.terms)
        )
        points = pd.concat(tables).reset_index(names="row")
        points["probe"] = [ids[row] for row in points["row"]]
        return points[["probe", "term", *scan, "chrom", "start", "expected_p", "unadjusted_p"]]

    def write_plot(name: str, path: Path) -> None:
        from methcensus.report.scan_plots import ScanPlots  # matplotlib is slow to import

        path.write_bytes(ScanPlots(get_points(), qc, options.threshold, options.m_values).render_svg(name))

    outputs = {EWAS: make_tests_output("probe", ids, {"term": design.terms, **scan})}
    outputs[EWAS_POINTS] = make_frame_output(get_points)
    return Result(outputs | {f"{name}.svg": Output(partial(write_plot, name)) for name in PLOTS}, qc)


def _summarise_term(
    scan: Mapping[str, Floats], unadjusted: Mapping[str, Floats], index: int, threshold: float
) -> dict[str, Any]:
    return {
        "hits": int((scan["q_value"][:, index] < threshold).sum()),
        "robust_hits": int((scan["robust_q_value"][:, index] < threshold).sum()),
        "inflation": compute_inflation(scan["p_value"][:, index]),
        "unadjusted_hits": int((unadjusted["q_value"][:, index] < threshold).sum()),
        "unadjusted_inflation": compute_inflation(unadjusted["p_value"][:, index]),
    }


def _list_influence_warnings(summaries: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for term, summary in summaries.items():
        if 2 * summary["robust_hits"] < summary["hits"]:
            yield (
                f"by robust_q_value, the hits for {term} fall from {summary['hits']:,} to {summary['robust_hits']:,}. "
                "The others may rest on a few samples, so check them before you report them."
            )
