"""hmm-deconv: the subpopulations of each sample, their top-ranked i-DMRs, and cohort summaries."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

import numpy as np
from matplotlib.figure import Figure

from methcensus.core.dtypes import Floats
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.reader import Table
from methcensus.report.charts import COLOURS, DARK, create_panels
from methcensus.report.components import (
    MISSING,
    Block,
    Column,
    DataTable,
    Plot,
    Section,
    format_count,
    format_number,
    format_percent,
    join_words,
)
from methcensus.report.marks import plot_stacked_bars

MAX_SAMPLES_PLOTTED, MAX_REGIONS_PLOTTED, MAX_IDMRS_LISTED = 3, 4, 100
PREVALENCE_TOLERANCE = 0.005  # the QC file and the profiles are rounded
RANKS = ("largest", "second largest", "third largest", "fourth largest", "fifth largest")
MODELS = {
    "coupled": "coupled follows two subpopulations together along the genome",
    "dxm": "dxm follows each subpopulation separately, as the program DXM does",
}
SOURCES = {
    "estimated": "estimated from the sample",
    "signature": "estimated from given regions",
    "given": "given",
    "built-in": "assumed",
}
DEFINITIONS = {
    "evidence": "Counts are each site's totals. Fragments also show which sites are methylated on one molecule.",
    "subpopulations": "Whether the sample as a whole shows any. Unless they are detected, its i-DMRs may be false.",
    "split regions": "Those with more than one profile.",
    "minor prevalence": "Of the smallest subpopulation, in percent, with any 95% interval below.",
    "subclonal": "The i-DMRs that differ between cells.",
    "allelic": "The i-DMRs that differ between the two copies of a chromosome in every cell.",
    "undetermined": "The i-DMRs that could be either.",
    "with haplotypes": "The i-DMRs whose two haplotypes could be compared.",
    "imprinted regions split": "A check: most should have an i-DMR in any normal sample.",
    "chrX islands split": "A check: most CpG islands on chrX should have an i-DMR in a female, and few in a male.",
}
POSITION = Column("start", "Counted from 0, as in a BED file.")
IDMR_COLUMNS = {
    "start": POSITION,
    "score": Column("score", "The strength of the evidence, which grows with the i-DMR's sites and their certainty."),
    "share": Column(
        "minor proportion", "The smaller group's proportion that would explain this level.", format_percent
    ),
    "states": Column("states", "Of each profile, from the rarest: U is unmethylated, and M methylated."),
    "posterior": Column(
        "probability", "That the subpopulations differ, averaged over its sites: the file's posterior."
    ),
    "label": Column(
        "label", "Subclonal if it differs between cells, and allelic if between a chromosome's two copies."
    ),
    "allelic_p_value": Column("allelic p-value", "Of a difference between the two haplotypes."),
    "phase_set": Column("phase set", "The block within which the haplotypes are numbered consistently."),
}
COHORT_COLUMNS = {
    "start": POSITION,
    "split": Column("split regions", DEFINITIONS["split regions"]),
    "share_split": Column("proportion split", "", format_percent),
    "idmrs": Column("i-DMRs"),
    "shared_idmrs": Column("shared i-DMRs", "Those that overlap another sample's."),
    "minor_fraction": Column("minor prevalence", "Of the smallest subpopulation.", format_percent),
    "low": Column("low", "With high, the minor prevalence's 95% interval.", format_percent),
    "high": Column("high", "", format_percent),
    "allelic_idmrs": Column("allelic", DEFINITIONS["allelic"]),
    "subclonal_idmrs": Column("subclonal", DEFINITIONS["subclonal"]),
    "count": Column("number of samples"),
    "idmr_sites": Column("sites in i-DMRs"),
    "expected": Column("expected", "The sites in i-DMRs that chance would give."),
    "log2_ratio": Column("log2 ratio", "Of the sites in i-DMRs to those expected: 1 is twice as many."),
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    if sample_runs := [run for run in runs if run.command == "hmm-deconv"]:
        models = dict.fromkeys(MODELS.get(str(run.get_qc_value("model"))) for run in sample_runs)
        definitions = DEFINITIONS | {"model": f"A hidden Markov model: {'; '.join(filter(None, models))}."}
        table = DataTable.from_records("Samples", "", [*map(_summarise_run, sample_runs)], definitions)
        blocks: list[Block] = [*_plot_prevalences(sample_runs), table, *_present_alleles(sample_runs)]
        with_idmrs = [run for run in sample_runs if run.get_qc_value("idmrs") and run.has_output("idmrs.bed")]
        plotted = sorted(with_idmrs, key=lambda run: -run.get_qc_value("idmrs"))[:MAX_SAMPLES_PLOTTED]
        for run in plotted:
            blocks += _present_top_idmrs(run, MAX_REGIONS_PLOTTED // len(plotted))
        yield Section("Subpopulations", _describe_runs(sample_runs), blocks)
    yield from (_present_cohort(run) for run in runs if run.command == "cohort")


def _get_prevalences(run: Run) -> list[float]:
    """In decreasing order. Empty if they were assumed rather than estimated."""
    return run.get_qc_value("prevalence", "fractions")[::-1] if run.get_qc_value("prevalence", "determined") else []


def _describe_runs(runs: Sequence[Run]) -> str:
    counts = [run.get_qc_value("idmrs") or 0 for run in runs]
    meaning = "where subpopulations differ in methylation"
    if len(runs) > 1:
        text = f"{len(runs):,} samples have a median of {median(counts):,.0f} i-DMRs, intervals {meaning}"
        return f"{text}, and at most {max(counts):,}."
    split, total = (format_number(runs[0].get_qc_value("regions", name)) for name in ("split", "total"))
    values = _format_prevalences(_get_prevalences(runs[0]))
    prevalences = f"The subpopulations are {values} of it." if values else "Prevalences could not be determined."
    idmrs = f"{format_count(counts[0], 'i-DMR')} (intervals {meaning})"
    return f"{runs[0].sample} has {idmrs}, in {split} of its {total} regions. {prevalences}"


def _format_prevalences(prevalences: Sequence[float], decimals: int = 1) -> str:
    return join_words([format_percent(value, decimals) for value in prevalences])


def _plot_prevalences(runs: Sequence[Run]) -> Iterator[Plot]:
    if determined := [run for run in runs if _get_prevalences(run)]:
        values = np.zeros((len(determined), max(len(_get_prevalences(run)) for run in determined)))
        for row, run in zip(values, determined, strict=True):
            row[: len(_get_prevalences(run))] = _get_prevalences(run)
        labels = ["major", "minor"] if values.shape[1] == 2 else RANKS[: values.shape[1]]
        series = [f"{label} subpopulation" for label in labels]
        draw = partial(plot_stacked_bars, [run.sample for run in determined], values, series, COLOURS[: len(labels)])
        caption = "Each subpopulation's proportion of the whole sample."
        if count := len(runs) - len(determined):
            caption += f" They could not be determined in {format_count(count, 'sample')}."
        yield Plot("prevalences", "Prevalences", caption, draw)


def _summarise_run(run: Run) -> dict[str, str]:
    fractions, low, high = (run.get_qc_value("prevalence", name) or [] for name in ("fractions", "low", "high"))
    minor = f"{100 * fractions[0]:.1f}" if _get_prevalences(run) else MISSING
    source, reason = (run.get_qc_value("prevalence", name) for name in ("source", "reason"))
    return {
        "sample": run.sample,
        "model": format_number(run.get_qc_value("model")),
        "evidence": format_number(run.get_qc_value("evidence")),
        "sites": format_number(run.get_qc_value("sites", "used")),
        "median depth": format_number(run.get_qc_value("median_depth")),
        "subpopulations": format_number(run.get_qc_value("subpopulations", "status")),
        "regions": format_number(run.get_qc_value("regions", "total")),
        "split regions": format_number(run.get_qc_value("regions", "split")),
        "i-DMRs": format_number(run.get_qc_value("idmrs")),
        "minor prevalence": minor + (f"\n{100 * low[0]:.1f}–{100 * high[0]:.1f}" if low and high else ""),
        "prevalence is": f"not determined: {reason}" if reason else SOURCES.get(source, MISSING),
    }


def _present_alleles(runs: Sequence[Run]) -> Iterator[DataTable]:
    """Runs of release 0.1.0 have no labels."""

    def format_check(run: Run, name: str) -> str:
        check = run.get_qc_value("checks", name)
        if not check["covered"]:
            return MISSING
        return f"{format_percent(check['proportion'])}\n{check['split']:,} of {check['covered']:,}"

    records = [
        {"sample": run.sample}
        | {
            label: format_number(run.get_qc_value("labels", label))
            for label in ("subclonal", "allelic", "undetermined")
        }
        | {"with haplotypes": format_number(run.get_qc_value("idmrs_with_haplotypes"))}
        | {
            "imprinted regions split": format_check(run, "imprinted"),
            "chrX islands split": format_check(run, "chrx_islands"),
        }
        for run in runs
        if run.get_qc_value("labels")
    ]
    if records:
        yield DataTable.from_records("Alleles and subclones", "", records, DEFINITIONS)


def _present_top_idmrs(run: Run, region_count: int) -> Iterator[Block]:
    table = run.read_output("idmrs.bed", "region", "rank")
    rows = np.argsort(table.parse_floats("rank"), kind="stable")[:MAX_IDMRS_LISTED].tolist()
    names = list(dict.fromkeys(table.get_cells("region")[row] for row in rows))[:region_count]
    if names and run.has_output("profiles.tsv.gz"):
        from methcensus.formats.results.profiles import read_solution  # deferred, since these import numba
        from methcensus.report.sections.profiles import make_region_figure

        solution = read_solution(run, names)
        for name in (name for name in names if name in solution.sites.regions.names):
            index = solution.sites.regions.names.index(name)
            caption = "Above, the measured levels. Below, each profile and its proportion of the DNA in this region."
            caption += _reconcile_prevalences(run, solution.prevalences[index, : solution.n_profiles[index]].tolist())
            yield Plot("profiles", f"{name} in {run.sample}", caption, partial(make_region_figure, solution, index))
    caption = f"The first {len(rows)} of {len(table.lines):,}." if len(rows) < len(table.lines) else ""
    yield DataTable.from_output(f"The strongest i-DMRs of {run.sample}", caption, table, rows, IDMR_COLUMNS).collapse()


def _reconcile_prevalences(run: Run, proportions: Sequence[float]) -> str:
    """A sentence that explains why a region's `proportions` are not the sample's prevalences, if they are not."""
    prevalences, proportions = _get_prevalences(run), proportions[::-1]
    if run.get_qc_value("prevalence", "source") == "built-in":
        return " The proportions are the model's assumption, not an estimate."
    if not prevalences:
        return " The proportions are estimated from this region alone."
    if len(proportions) == len(prevalences) and np.allclose(proportions, prevalences, 0, PREVALENCE_TOLERANCE):
        return ""
    text = (
        f" Here they are {_format_prevalences(proportions, 0)}, not the sample's {_format_prevalences(prevalences, 0)}"
    )
    subset_sums = (np.arange(1 << len(prevalences))[:, None] >> np.arange(len(prevalences)) & 1) @ prevalences
    if all(np.abs(subset_sums - proportion).min() <= PREVALENCE_TOLERANCE for proportion in proportions):
        return f"{text}, since subpopulations that agree throughout this region share a profile."
    if run.get_qc_value("model") == "dxm":
        return f"{text}, since the model has other prevalences for each number of profiles."
    return f"{text}: this region does not fit those, so it has its own. It may differ between alleles, not cells."


def _present_cohort(run: Run) -> Section:
    blocks: list[Block] = []
    if run.has_output("enrichment.tsv"):
        blocks += _present_enrichment(run.read_output("enrichment.tsv", "sample", "feature", "distance", "log2_ratio"))
    if run.has_output("cohort.tsv"):
        blocks.append(
            DataTable.from_output("Samples of the cohort", "", run.read_output("cohort.tsv"), None, COHORT_COLUMNS)
        )
    if run.has_output("shared.bed"):
        shared = run.read_output("shared.bed", "count")
        rows = np.argsort(-shared.parse_floats("count"), kind="stable")[:MAX_IDMRS_LISTED].tolist()
        caption = f"The first {len(rows)} of {len(shared.lines):,}." if len(rows) < len(shared.lines) else ""
        table = DataTable.from_output("The most widely shared i-DMRs", caption, shared, rows, COHORT_COLUMNS)
        blocks.append(table.collapse())
    sample_count, idmr_count, shared_count = (
        format_number(run.get_qc_value(name)) for name in ("samples", "idmrs", "shared")
    )
    finding = (
        f"{sample_count} samples have {idmr_count} i-DMRs. Intervals that are in i-DMRs of two or more: {shared_count}."
    )
    return Section("Cohort", finding, blocks)


def _present_enrichment(table: Table) -> Iterator[Block]:
    is_pooled = np.array(table.get_cells("sample")) == "all"
    distances, ratios = table.parse_floats("distance"), table.parse_floats("log2_ratio")
    is_tss_bin = is_pooled & np.isfinite(distances)
    caption = "Sites in i-DMRs against those expected by chance, as a log2 ratio over all samples."
    if np.isfinite(ratios[is_tss_bin]).sum() > 2:
        draw = partial(_draw_enrichment, distances[is_tss_bin], ratios[is_tss_bin])
        yield Plot("enrichment", "i-DMRs around the TSS of genes", caption, draw)
    rows = np.flatnonzero(is_pooled & ~is_tss_bin)
    yield DataTable.from_output("i-DMRs in features", caption, table, rows, COHORT_COLUMNS)


def _draw_enrichment(distances: Floats, ratios: Floats) -> Figure:
    figure, (axes,) = create_panels(1.7)
    axes.axhline(0, color=DARK, linewidth=0.6)
    axes.plot(distances, ratios, "o-", color=COLOURS[0])
    axes.set(xlabel="start of the bin, in bases from the TSS", ylabel="log2 ratio")
    return figure
