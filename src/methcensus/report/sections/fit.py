"""Goodness of fit: the markers with data, and the measured levels against the fitted levels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from methcensus.core.dtypes import F64, Floats
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.deconvolution.solvers import normalise_fractions
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.reader import Table
from methcensus.report.charts import COLOURS, DARK, STATUS_STYLES, add_legend, create_panels, label_panels
from methcensus.report.components import MISSING, Block, DataTable, Plot, Section, format_count, format_percent
from methcensus.report.marks import draw_points
from methcensus.report.method_names import define_names
from methcensus.report.samples import SampleResult, read_estimates, read_statuses

MAX_FITS_PLOTTED = 8
MIN_ADJUSTMENT = 0.005  # a smaller difference between the two correlations is not mentioned
DEFINITIONS = {
    "markers with data": "Those at which the sample has a value, of the reference's usable markers.",
    "correlation": "Of the measured levels with those of the fitted mixture of cell types. 1 is a perfect fit.",
    "adjusted correlation": "What it would be with unlimited reads. The status rests on this.",
}


class SampleFit(NamedTuple):
    sample: str
    fitted: Floats
    observed: Floats
    is_failed: bool
    is_subset: bool  # of the markers at which the sample has data


def build_sections(runs: Sequence[Run], samples: Sequence[SampleResult]) -> Iterator[Section]:
    fitted = [sample for sample in samples if abs(sample.fit.correlation) <= 1]
    if not fitted:
        return
    blocks: list[Block] = []
    if len(fitted) > MAX_FITS_PLOTTED:
        caption = "Of each sample's measured levels with its fitted mixture. The marks are samples that are not good."
        if count := sum(sample.status == FAILED and np.isnan(sample.fit.correlation) for sample in samples):
            caption += f" {format_count(count, 'sample')} failed with no correlation to draw."
        blocks.append(Plot("correlations", "Correlation", caption, partial(_draw_correlations, fitted)))
    if fits := list(islice(_read_worst_fits(runs), MAX_FITS_PLOTTED)):
        blocks.append(_plot_fits(fits, len(fitted)))
    blocks.append(_tabulate_fits([s for s in samples if s.status == FAILED or abs(s.fit.correlation) <= 1]))
    blocks += [_compare_methods(run) for run in runs if _has_several_methods(run)][:MAX_FITS_PLOTTED]
    yield Section("Fit", " ".join([_describe_correlations(fitted), *_describe_markers(samples)]), blocks)


def _is_adjusted(sample: SampleResult) -> bool:
    return abs(sample.fit.adjusted_correlation - sample.fit.correlation) > MIN_ADJUSTMENT


def _describe_correlations(samples: Sequence[SampleResult]) -> str:
    correlations = np.array([sample.fit.correlation for sample in samples])
    text = f"Measured and fitted levels correlate at {np.median(correlations):.3f}"
    text += f" in the median sample, and at {correlations.min():.3f} in the worst." if len(samples) > 1 else "."
    if adjusted := [sample.fit.adjusted_correlation for sample in samples if _is_adjusted(sample)]:
        scope = f" in {format_count(len(adjusted), 'sample')}" * (len(adjusted) < len(samples))
        value = "a median of " * (len(adjusted) > 1) + f"{np.median(adjusted):.3f}"
        text += f" Few reads lower the correlation{scope}: with unlimited reads, expect {value}."
    return text


def _format_markers(sample: SampleResult) -> str:
    used, missing = sample.fit.markers_used, sample.fit.markers_missing
    return f"{used:,.0f} of {used + missing:,.0f}" if used + missing >= 0 else MISSING


def _describe_markers(samples: Sequence[SampleResult]) -> Iterator[str]:
    counted = [sample for sample in samples if sample.fit.markers_used + sample.fit.markers_missing > 0]
    counted.sort(key=lambda sample: sample.fit.markers_missing / (sample.fit.markers_used + sample.fit.markers_missing))
    if len(texts := list(map(_format_markers, counted))) > 1 and len(set(texts)) > 1:
        yield f"{texts[(len(texts) - 1) // 2]} markers have data in the median sample, and {texts[-1]} in the sparsest."
    elif texts:
        yield f"{texts[0]} markers have data{' in each sample' * (len(texts) > 1)}."


def _tabulate_fits(samples: Sequence[SampleResult]) -> DataTable:
    def format_correlation(value: float) -> str:
        return f"{value:z.3f}" if value == value else MISSING

    records = [
        {
            "sample": sample.name,
            "status": sample.status,
            "markers with data": _format_markers(sample),
            "correlation": format_correlation(sample.fit.correlation),
            "adjusted correlation": format_correlation(sample.fit.adjusted_correlation)
            if _is_adjusted(sample)
            else MISSING,
        }
        for sample in sorted(samples, key=lambda sample: np.nan_to_num(sample.fit.correlation, nan=-2))
    ]
    return DataTable.from_records("Fit of each sample", "The worst is first.", records, DEFINITIONS)


def _read_worst_fits(runs: Sequence[Run]) -> Iterator[SampleFit]:
    excluded = {str(name) for run in runs for name in run.get_qc_value("purified_left_out") or ()}
    candidates = [
        (status.fit, name, run)
        for run in runs
        if run.has_output("fit.tsv")
        for name, status in read_statuses(run).items()
        if abs(status.fit.correlation) <= 1 and name not in excluded
    ]
    tables: dict[str, Table] = {}
    name_counts = Counter(name for _, name, _ in candidates)
    for quality, name, run in sorted(candidates, key=lambda candidate: candidate[0].correlation):
        table = tables[run.prefix] = tables.get(run.prefix) or run.read_output("fit.tsv")
        if {f"fitted:{name}", f"observed:{name}"} <= table.columns.keys():
            fitted, observed = table.parse_floats(f"fitted:{name}"), table.parse_floats(f"observed:{name}")
            if is_failed := bool(np.isnan(fitted).all()):
                fitted = _fit_closest_mixture(table, observed)
            if (has_both := np.isfinite(fitted + observed)).any():
                label = f"{name} ({run.name})" if name_counts[name] > 1 else name
                is_subset = has_both.sum() < quality.markers_used
                yield SampleFit(label, fitted[has_both], observed[has_both], is_failed, is_subset)


def _fit_closest_mixture(table: Table, observed: Floats) -> F64:
    """A failed sample's fractions are not stored, so its fitted levels come from non-negative least squares."""
    from scipy.optimize import nnls  # deferred, since few reports need it

    reference = np.column_stack([table.parse_floats(name) for name in table.columns if name.startswith("reference:")])
    if not (is_complete := np.isfinite(observed + reference.sum(axis=1))).any():
        return np.full(len(observed), np.nan)
    return reference @ normalise_fractions(nnls(reference[is_complete], observed[is_complete])[0][None] + 1e-12)[0]


def _draw_correlations(samples: Sequence[SampleResult]) -> Figure:
    figure, (axes,) = create_panels(1.4)
    correlations = np.array([sample.fit.correlation for sample in samples])
    counts, edges = np.histogram(correlations, 60, (min(float(correlations.min()), 0.9), 1))
    axes.stairs(counts, edges, fill=True, color=COLOURS[0])
    handles = []
    for status, height in ((DOUBTFUL, 1.1), (FAILED, 1.25)):
        if values := sorted({round(sample.fit.correlation, 3) for sample in samples if sample.status == status}):
            colour, marker = STATUS_STYLES[status]
            handles += axes.plot(values, [height * counts.max()] * len(values), marker, color=colour, label=status)
    margin = 0.01 * (1 - edges[0])
    axes.set(xlim=(edges[0] - margin, 1 + margin), xlabel="correlation", ylabel="samples")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    if handles:
        add_legend(figure, handles, [str(handle.get_label()) for handle in handles])
    return figure


def _plot_fits(fits: list[SampleFit], total: int) -> Plot:
    subject = f"{len(fits)} of the samples that fit worst" if total > len(fits) else format_count(len(fits), "sample")
    caption = f"{subject}. Each dot is a marker, and r is the dots' correlation. In a perfect fit they lie on the line."
    if any(fit.is_subset for fit in fits):
        caption += " Only some of the markers are drawn, so r differs a little from the table's correlation."
    if any(fit.is_failed for fit in fits):
        caption += " A failed sample is drawn against the closest mixture by least squares."
    return Plot("fit", "Measured against fitted", caption, partial(_draw_fits, fits))


def _describe_fit(fit: SampleFit) -> str:
    if fit.is_failed:
        return FAILED
    is_varied = np.ptp(fit.fitted) > 0 and np.ptp(fit.observed) > 0
    return f"r = {np.corrcoef(fit.fitted, fit.observed)[0, 1]:.3f}" if is_varied else "no r"


def _draw_fits(fits: list[SampleFit]) -> Figure:
    figure, grid = create_panels(1.75 if len(fits) > 1 else 2.6, len(fits), 4)
    label_panels(grid, [fit.sample for fit in fits], [f"\n{_describe_fit(fit)}" for fit in fits])
    for axes, fit in zip(grid, fits, strict=True):
        levels = np.concatenate([fit.fitted, fit.observed, [0, 1]])
        low, high = levels.min(), levels.max()
        draw_points(axes, fit.fitted, fit.observed, COLOURS[0], 1.8)
        axes.plot([low, high], [low, high], color=DARK, linewidth=0.6)
        axes.locator_params(nbins=3)
        axes.set(xlabel="fitted level", ylabel="measured level", box_aspect=1 if len(fits) < 3 else None)
    return figure


def _has_several_methods(run: Run) -> bool:
    if not (run.command != "gather" and run.has_output("samples.tsv") and run.has_output("estimates.tsv")):
        return False
    names = run.read_output("samples.tsv", "sample").get_cells("sample")
    return len(set(names)) < len(names)


def _compare_methods(run: Run) -> DataTable:
    estimates = read_estimates(run, ("method", "cell_type"), ("fraction",))
    types = estimates["cell_type"].unique().tolist()
    means = estimates.pivot_table("fraction", "method", "cell_type", sort=False).reindex(columns=types)
    rows = [[str(method), *map(format_percent, fractions)] for method, fractions in means.iterrows()]
    title, caption = f"Methods compared in {run.sample}", "Mean fractions over the samples."
    return DataTable(title, caption, ["method", *types], rows, {"method": define_names(means.index)})
