"""Infer the profiles, i-DMRs and prevalences of one sample's subpopulations."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.errors import InputError
from methcensus.core.options import reject_inputs
from methcensus.core.result import Output, Result
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.io.external_sort import SpilledList, open_spill
from methcensus.formats.metadata import format_metadata
from methcensus.formats.results.profiles import build_region_columns, iter_idmr_columns, write_profiles
from methcensus.formats.results.trained import read_built_in_parameters, read_parameters
from methcensus.formats.sequencing import dxm
from methcensus.formats.tables.delimited import write_tsv
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, add_index_suffixes, define_job, make_table_output
from methcensus.loaders.sequenced_sample import SampleInput, open_sample, read_target_regions
from methcensus.subpopulations.alleles import AlleleAnnotation, count_checked_regions
from methcensus.subpopulations.cohort import Columns
from methcensus.subpopulations.fitting import PriorInformation, fit_profiles, normalise_proportions
from methcensus.subpopulations.imprinted import ASSEMBLIES, get_imprinted_regions
from methcensus.subpopulations.options import ProfileOptions, parse_fractions
from methcensus.subpopulations.solution import LABELS, Solution, concatenate_solutions, select_prevalence
from methcensus.subpopulations.training import TrainedModel

LOW_DEPTH = 10  # the median depth below which most i-DMRs are undetectable
DEPTH_SAMPLE_SITES = 100_000


@define_job("hmm-deconv")
def find_subpopulations(
    workspace: Workspace,
    options: ProfileOptions,
    file: SampleInput,
    format: str | None,
    fasta: Path | None,
    regions: TableInput | None,
    genes: Path | None,
    prevalence: str | tuple[float, ...] | None,
    signature: TableInput | None,
    trained: Path | TrainedModel | None,
    transitions: Sequence[Path] | None,
    exclude: TableInput | None,
    imprinted: TableInput | None,
    islands: TableInput | None,
) -> Result:
    """The result's value has a `Solution` for each part of the genome. It can be iterated until the job ends."""

    def make_store() -> SpilledList[Any]:
        return SpilledList(workspace.stack.enter_context(open_spill(workspace.temp_directory)))

    if regions or genes:
        options.reject(["tile"], "with --regions or --genes")
    estimate = str(prevalence).lower() == "estimate"
    prevalences = {} if prevalence is None or prevalence == "" or estimate else _read_prevalences(prevalence)
    if prevalences or signature or (options.model == "dxm" and not estimate):
        context = "unless the prevalences are estimated from the whole sample"
        options.reject(["include_allelic"], context)
        reject_inputs(context, exclude=exclude)
    dxm_suffixes = dxm.OUTPUT_SUFFIXES if options.dxm_files else ()
    workspace.declare_outputs([*add_index_suffixes("profiles.tsv.gz"), "regions.tsv", "idmrs.bed", *dxm_suffixes])
    dxm_paths = {suffix: workspace.get_path(suffix) for suffix in dxm_suffixes}
    parameters = _read_model_parameters(trained, transitions, options.model)
    tables = {"--signature": signature, "--exclude": exclude, "--imprinted": imprinted, "--islands": islands}
    region_sets = {name: read_regions(table) for name, table in tables.items() if table}
    if targets := read_target_regions(regions, genes, options):
        region_sets["the regions"] = targets

    with open_sample(file, format, fasta, workspace.temp_directory, workspace.threads) as sample:
        assemblies = {sample.source: sample.assembly, "--assembly": options.assembly}
        assemblies |= {name: region_set.assembly for name, region_set in region_sets.items()}
        ucsc_name, assembly = require_same_assembly(assemblies), next(filter(None, assemblies.values()), None)
        parts, site_counts = sample.select_sites(targets, region_sets.get("--signature"), options, make_store())
    built_in = get_imprinted_regions(ucsc_name) if ucsc_name and ucsc_name in ASSEMBLIES else None
    annotation = AlleleAnnotation(
        imprinted=region_sets.get("--imprinted", built_in),
        islands=region_sets.get("--islands"),
        excluded=region_sets.get("--exclude"),
        assembly=assembly,
        include_allelic=options.include_allelic,
    )
    prior, solutions = PriorInformation(parameters, annotation, prevalences, estimate), make_store()
    has_links = False
    for solution in fit_profiles(parts, options, prior, workspace.workers, make_store):
        has_links = solution.sites.links is not None and options.model != "dxm"
        solutions.append(replace(solution, sites=replace(solution.sites, links=None, haplotypes=None)))

    if dxm_paths:
        dxm.write_results(dxm_paths, concatenate_solutions(list(solutions)))
    outputs = {
        "profiles.tsv.gz": Output(lambda path: write_profiles(path, solutions, assembly, workspace.workers)),
        "regions.tsv": _make_streamed_output(lambda: map(build_region_columns, solutions), "regions", assembly),
        "idmrs.bed": _make_streamed_output(lambda: iter_idmr_columns(solutions), "idmrs", assembly),
    }
    qc: dict[str, Any] = {"sample": workspace.sample, "model": options.model, "assembly": assembly, "input": sample.qc}
    qc |= {"sites": site_counts, "evidence": "fragments" if has_links else "counts"}
    qc |= _summarise_solutions(solutions, annotation, parts.site_count, len(targets or ()))
    warnings = [*sample.warnings, *_list_warnings(qc)]
    if assembly and not annotation.imprinted and (options.assembly or qc["prevalence"]["determined"]):
        warnings.append(f"imprinted regions are built in only for hg38 and hg19. For {assembly}, give --imprinted.")
    return Result(outputs, qc | {"warnings": warnings}, solutions)


def _read_model_parameters(
    trained: Path | TrainedModel | None, transitions: Sequence[Path] | None, model: str
) -> TrainedModel:
    parameters = read_parameters(trained) if isinstance(trained, Path) else trained or read_built_in_parameters()
    if model == "dxm":
        return replace(parameters, transitions=dxm.read_transitions(*transitions)) if transitions else parameters
    if transitions:
        raise InputError("--transitions is a table of the dxm model. Add --model dxm.")
    if not parameters.pair_counts:
        raise InputError(
            "--trained has parameters only for the dxm model. Add --model dxm, or train on two or more methylomes."
        )
    return parameters


def _read_prevalences(prevalence: str | tuple[float, ...]) -> dict[int, tuple[float, ...]]:
    """Ascending prevalences by subpopulation count, from numbers, their text, or a file with one set per line."""
    try:
        rows = [list(parse_fractions(prevalence))]
    except ValueError:
        rows = dxm.read_number_lines(Path(str(prevalence)))
    if len(rows) > 1 and all(len(row) == 1 for row in rows):  # one column, as dxm_estimateFracs writes
        rows = [[row[0] for row in rows]]
    if not (candidates := [tuple(sorted(normalise_proportions(row).tolist())) for row in rows if row != [1]]):
        raise InputError(f"--prevalence {prevalence} must give two subpopulations or more, as in 0.2,0.8.")
    return {len(fractions): fractions for fractions in candidates}


def _make_streamed_output(iter_tables: Callable[[], Iterator[Columns]], name: str, assembly: str | None) -> Output:
    """As `make_table_output`, but it is written with only one of the tables in memory."""

    def write_tables(path: Path) -> None:
        tables = iter_tables()
        first = next(tables)
        rows = chain.from_iterable(zip(*table.values(), strict=True) for table in chain([first], tables))
        write_tsv(path, ["#chrom", *list(first)[1:]], rows, format_metadata(name, {"assembly": assembly}))

    def load_frame() -> Any:
        tables = list(iter_tables())
        return make_table_output({key: [*chain.from_iterable(t[key] for t in tables)] for key in tables[0]}).load()

    return Output(write_tables, load_frame)


def _summarise_solutions(
    solutions: Iterable[Solution], annotation: AlleleAnnotation, site_count: int, target_count: int
) -> dict[str, Any]:
    """`target_count` is the number of requested regions, or 0 if none were given."""
    depths, label_counts, check_counts = [], np.zeros(len(LABELS), np.int64), Counter[tuple[str, str]]()
    region_count = split_count = tested_count = 0
    for solution in solutions:
        depths.append(solution.sites.counts.total[:: site_count // DEPTH_SAMPLE_SITES + 1].copy())
        region_count += len(solution.sites.regions)
        split_count += int((solution.n_profiles > 1).sum())
        tested_count += int(np.isfinite(solution.idmrs.alleles.p_values).sum())
        label_counts += np.bincount(solution.idmrs.alleles.labels, minlength=len(LABELS))
        check_counts.update(count_checked_regions(solution, annotation))
    checks = {}
    for name in ("imprinted", "chrx_islands"):
        covered, split = check_counts[name, "covered"], check_counts[name, "split"]
        checks[name] = {
            "covered": covered,
            "split": split,
            "proportion": round(split / covered, 4) if covered else None,
        }
    return {
        "median_depth": float(np.median(np.concatenate(depths))),
        "regions": {"total": region_count, "split": split_count, "without_sites": max(target_count - region_count, 0)},
        "idmrs": int(label_counts.sum()),
        "labels": dict(zip(LABELS, label_counts.tolist(), strict=True)),
        "idmrs_with_haplotypes": tested_count,
        "checks": checks,
        "subpopulations": solution.detection,
        "prevalence": select_prevalence(solutions).build_qc(),
        "learned": solution.learned_parameters,
    }


def _list_warnings(qc: dict[str, Any]) -> Iterator[str]:
    depth, empty_count, region_count = qc["median_depth"], qc["regions"]["without_sites"], qc["regions"]["total"]
    if depth < LOW_DEPTH:
        yield f"the median depth is {depth:g}. Below {LOW_DEPTH}, most i-DMRs are undetectable."
    if empty_count > region_count:
        yield f"{empty_count:,} of {empty_count + region_count:,} regions have no usable site, and are omitted."
