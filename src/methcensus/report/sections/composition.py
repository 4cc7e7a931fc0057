"""The cell-type fractions of each sample, and the sums of related cell types."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import DOUBTFUL, NORMAL_TYPE, NOT_TESTED, UNKNOWN_TYPE
from methcensus.formats.results.runs import Run
from methcensus.report.components import MISSING, Block, DataTable, Section, format_count, format_percent
from methcensus.report.method_names import describe_reference, find_method_name
from methcensus.report.samples import SampleGroup, group_sums
from methcensus.report.sections.composition_plots import NOT_ESTIMABLE, assign_colours, plot_composition, plot_sums

MAX_GROUPS_PLOTTED, MAX_SAMPLES_NAMED = 8, 4
DETECTED_MARK = " ●"  # page.js shows a value with this mark in bold
CHECKS = {
    "fit": "A mixture of the cell types reproduces the sample, from enough markers.",
    "detection": "Few of the array's probes are lost in the background.",
    "conversion": "Nearly all cytosines outside CpGs were converted.",
    "fragment classes": "Few fragments have lost part of their methylation.",
    "range": "The levels reach from unmethylated to methylated, as the reference's do.",
    "foreign DNA": "The sample has no sign of a cell type that the reference lacks.",
}


def build_sections(groups: Sequence[SampleGroup], runs: Sequence[Run]) -> Iterator[Section]:
    palette: dict[str, str] = {}
    names = [group.samples[0].run for group in groups]
    is_named_by_run = len(set(names)) == len(names) == len({sample.run for group in groups for sample in group.samples})
    for index, group in enumerate(groups):
        title = f"Composition ({names[index] if is_named_by_run else index + 1})" if len(groups) > 1 else "Composition"
        has_plots = index < MAX_GROUPS_PLOTTED
        blocks: list[Block] = list(plot_composition(group, assign_colours(group, palette))) if has_plots else []
        blocks.append(_tabulate_fractions(group, "Fractions by sample"))
        if sums := group_sums(group):
            blocks += [plot_sums(sums)] if has_plots else []
            blocks.append(_tabulate_fractions(sums, "Sums by sample", _define_sums(group, runs)))
        finding = " ".join([f"{_describe_top_types(group)} ({_describe_source(group)}).", *_list_caveats(group)])
        yield Section(title, finding, [*blocks, _tabulate_checks(group)])


def _describe_source(group: SampleGroup) -> str:
    first, text = group.samples[0], _describe_columns(group)
    text += f", by {find_method_name(first.method).description}" if first.method else ""
    if first.origin and first.origin.reference_name:
        text += f" against {describe_reference(first.origin.reference_name)}"
    return text


def _describe_columns(group: SampleGroup) -> str:
    if group.method == "purity":
        return f"{UNKNOWN_TYPE} is the tumour"
    if group.method == "controls":
        return f"excesses of {format_count(sum(name != NORMAL_TYPE for name in group.cell_types), 'cell type')}"
    noun = "component" if group.method == "components" else "cell type"
    return format_count(sum(name != UNKNOWN_TYPE for name in group.cell_types), noun)


def _has_foreign_dna_results(group: SampleGroup) -> bool:
    return UNKNOWN_TYPE in group.cell_types and any(sample.foreign_dna for sample in group.samples)


def _list_caveats(group: SampleGroup) -> Iterator[str]:
    if count := sum(sample.status == DOUBTFUL for sample in group.samples):
        subject = f"{count:,} of the samples" if count < len(group.samples) else "All" if count > 1 else "The sample"
        yield f"{subject} {'is' if count == 1 else 'are'} doubtful."
    if count := len(group.failed_samples):
        yield f"Another {format_count(count, 'sample')} failed, and {'has' if count == 1 else 'have'} no fractions."
    if _has_foreign_dna_results(group) and (count := sum(s.foreign_dna == NOT_TESTED for s in group.samples)):
        yield f"Foreign DNA was {NOT_TESTED} in {format_count(count, 'sample')}, so unknown may be too low there."
    if not group.is_estimable.all():
        type_count, sample_count = (int(np.count_nonzero(~group.is_estimable.all(axis=axis))) for axis in (0, 1))
        subject = f"{format_count(type_count, 'cell type')} {'is' if type_count == 1 else 'are'}"
        if min(type_count, sample_count) > 1 and (~group.is_estimable).sum() < type_count * sample_count:
            subject = "One or more cell types are"
        yield f"{subject} {NOT_ESTIMABLE} in {format_count(sample_count, 'sample')}."


def _describe_top_types(group: SampleGroup) -> str:
    def format_top_types(fractions: Floats, count: int) -> str:
        indices = np.argsort(-fractions, kind="stable")[:count]
        return ", ".join(f"{group.cell_types[index]} {format_percent(fractions[index])}" for index in indices)

    if len(group.samples) > MAX_SAMPLES_NAMED:
        return f"Mean of {len(group.samples):,} samples: {format_top_types(group.fractions.mean(axis=0), 3)}"
    count, rows = 3 if len(group.samples) == 1 else 1, zip(group.samples, group.fractions, strict=True)
    return "; ".join(f"{sample.name}: {format_top_types(fractions, count)}" for sample, fractions in rows)


def _format_estimate(fraction: float, low: float, high: float, detected: float, is_estimable: bool) -> str:
    """In percent. Only 0 is shown as 0, since a lower bound above it is evidence."""
    if not is_estimable:
        return f"{MISSING}\n{NOT_ESTIMABLE}"
    decimals = 2 if 0 < fraction < 0.01 or 0 < low < 0.001 or 0 < high < 0.001 else 1
    value, *bounds = ("<0.01" if 0 < each < 5e-5 else f"{100 * each:z.{decimals}f}" for each in (fraction, low, high))
    return value + DETECTED_MARK * (detected == 1) + (f"\n{bounds[0]}–{bounds[1]}" if low <= high else "")


def _tabulate_fractions(group: SampleGroup, title: str, definitions: Mapping[str, str] = {}) -> DataTable:
    results = zip(group.samples, *group.values.tolist(), group.is_estimable.tolist(), strict=True)
    rows = [[sample.name, sample.status, *map(_format_estimate, *values, strict=True)] for sample, *values in results]
    caption = "In percent, with their 95% intervals below." if group.has_intervals else "In percent."
    if group.has_detection:
        caption += f"{DETECTED_MARK} marks those that are detected: present beyond doubt. The others may be absent."
        caption += f" The {NORMAL_TYPE} fraction is not tested." * (NORMAL_TYPE in group.cell_types)
    if not group.is_estimable.all():
        caption += f" Where a cell type is {NOT_ESTIMABLE}, the sample's data allow any fraction of it."
    column_names = ["sample", "status", *group.cell_types]
    if _has_foreign_dna_results(group):
        column_names.append("foreign DNA")
        rows = [[*row, sample.foreign_dna or MISSING] for row, sample in zip(rows, group.samples, strict=True)]
    rows += [[sample.name, sample.status, *[MISSING] * (len(column_names) - 2)] for sample in group.failed_samples]
    return DataTable(title, caption, column_names, rows, definitions)


def _define_sums(group: SampleGroup, runs: Sequence[Run]) -> dict[str, str]:
    """A name that has different members in the runs of these samples gets no definition."""
    run_names = {sample.origin.name if sample.origin else sample.run for sample in group.samples}
    own_runs = [run for run in runs if run.name in run_names] or runs
    members: dict[str, set[str]] = {}
    for run in (run for run in own_runs if run.has_output("sums.tsv")):  # a study has `groups` of samples
        for name, types in (run.get_qc_value("groups") or {}).items():
            if set(types) <= set(group.cell_types):
                members.setdefault(name, set()).add(" + ".join(types))
    return {name: texts.pop() for name, texts in members.items() if len(texts) == 1}


def _tabulate_checks(group: SampleGroup) -> DataTable:
    counts = Counter(check for sample in group.samples for check in sample.checks.split(", ") if check)
    rows = [[name, f"{count:,} of {len(group.samples):,}", CHECKS.get(name, MISSING)] for name, count in counts.items()]
    caption = "A good status rests on these checks alone. The data or the reference did not allow any other."
    return DataTable("Checks made", caption, ["check", "samples checked", "passed if"], rows).collapse()
