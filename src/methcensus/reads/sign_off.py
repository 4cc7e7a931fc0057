"""A library's quality measures and its status, from the totals of all of its files."""

from typing import Any

import numpy as np

from methcensus.core.coordinates import get_contig_indices
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, I64x2
from methcensus.core.estimates import DOUBTFUL, GOOD
from methcensus.core.library_quality import VARIANTS, LibraryQuality, QualityThresholds
from methcensus.reads import controls, measures
from methcensus.reads import observations as ob
from methcensus.reads.artefacts import MAX_REMAINING_EFFECT
from methcensus.reads.calling import Caller
from methcensus.reads.duplicates import is_rrbs
from methcensus.reads.options import CallOptions
from methcensus.reads.qc import compute_proportion


def assess_library(
    caller: Caller, options: CallOptions, variants: Counts, tallies: I64x2 | None
) -> tuple[LibraryQuality, dict[str, Any]]:
    """Also returns the QC."""
    statistics, header, counters = caller.statistics, caller.header, caller.statistics.counters
    corrected, uncorrected = caller.artefacts.list_artefacts(counters)
    if not options.keep_variants:
        statistics.remove_variant_calls(variants)
        corrected += [VARIANTS] * bool(len(variants))
    elif (variants.total - variants.methylated).sum() > MAX_REMAINING_EFFECT * statistics.contig_calls.sum():
        uncorrected.append(VARIANTS)
    qc = statistics.make_qc(list(caller.controls))
    calls = statistics.contig_calls + statistics.unwritten_control_calls
    control_rows = controls.summarise_controls(caller.controls, header.contigs, calls, statistics.chemistry)
    read_counts = statistics.mapped_reads * statistics.has_mapped_reads
    regions_qc = None if tallies is None else measures.summarise_regions(tallies)
    lengths, sex = (
        measures.summarise_lengths(counters.lengths),
        measures.infer_sex(header.contigs, header.lengths, read_counts),
    )
    primary_count = counters.statuses.sum() - counters.statuses[[ob.UNMAPPED, ob.SECONDARY, ob.SUPPLEMENTARY]].sum()
    quality = LibraryQuality(
        chemistry=statistics.chemistry,
        # TAPS converts the methylated cytosines instead, so its rate outside CpGs means something else.
        conversion_rate=round(rate, 4)
        if statistics.chemistry == "bisulfite" and (rate := qc["conversion_rate"])
        else None,
        unmethylated_control_level=controls.compute_control_level(control_rows, controls.UNMETHYLATED),
        methylated_control_level=controls.compute_control_level(control_rows, controls.METHYLATED),
        duplicate_rate=compute_proportion(int(counters.tag_counts[ob.MARKED_DUPLICATE]), int(primary_count)) or None,
        on_target_rate=_compute_on_target_rate(caller, read_counts),
        fragment_length=lengths["median"],
        sex=sex["call"],
        corrected=tuple(corrected),
        uncorrected=tuple(uncorrected),
        thresholds=QualityThresholds(**options.get_thresholds()),
    )
    reasons = list(quality.iter_reasons(regions_qc["fragments"] if regions_qc else None))
    warnings = [*qc.pop("warnings"), *_list_unmeasured(quality), *(f"{DOUBTFUL}: {text}." for text in reasons)]
    measured = quality.tabulate_measures()
    is_paired = 2 * counters.tag_counts[ob.WITH_MATE] > counters.lengths.sum()
    return quality, {
        "status": DOUBTFUL if reasons else GOOD,
        "reasons": reasons,
        **qc,
        **{
            key: measured[key]
            for key in ("control_conversion", "control_protection", "duplicate_rate", "on_target_rate")
        },
        "controls": control_rows,
        "is_rrbs": is_rrbs(counters.m_bias),
        "corrected": corrected,
        "files": caller.artefacts.summarise_files(),
        "variant_sites": len(variants),
        "fragment_lengths": {"measured_on": "pairs" if is_paired else "reads", **lengths},
        "sex": sex,
        "regions": regions_qc,
        "contigs": measures.summarise_contigs(header.contigs, statistics.contig_calls),
        "warnings": warnings,
    }


def _compute_on_target_rate(caller: Caller, mapped_reads: I64) -> float | None:
    """A control's reads are neither on nor off target, unless it has a region."""
    if not caller.regions:
        return None
    excluded = np.setdiff1d(list(caller.controls), get_contig_indices(caller.regions.starts)).astype(int)
    return compute_proportion(caller.statistics.on_target_reads, int(np.delete(mapped_reads, excluded).sum()))


def _list_unmeasured(quality: LibraryQuality) -> list[str]:
    """Warnings for what the options ask to be checked, and the reads do not show."""
    measured, thresholds = quality.tabulate_measures(), quality.thresholds
    checks = [
        (thresholds.expected_sex, quality.sex, "--expected-sex was not checked: the reads do not show the sex"),
        (
            thresholds.min_protection,
            measured["control_protection"],
            "--min-protection was not checked: no control shows it",
        ),
    ]
    return [f"{text}." for threshold, value, text in checks if threshold and value is None]
