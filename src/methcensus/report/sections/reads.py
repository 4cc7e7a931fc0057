"""read-call's QC: each library's status, its controls and measures, and what was corrected or dropped."""

from collections import Counter
from collections.abc import Iterator, Sequence

from methcensus.core.estimates import DOUBTFUL, GOOD
from methcensus.formats.results.runs import Run
from methcensus.reads.descriptions import describe_corrections
from methcensus.report.components import MISSING, DataTable, Section, format_count, format_number, format_percent
from methcensus.report.sections.read_curves import plot_curves

MAX_CONTIG_COLUMNS = 30
DEFINITIONS = {
    "library status": "Doubtful if a measure is past its threshold, or an artefact remains. The fit has a status too.",
    "converted": "Of the cytosines outside CpGs: near 100% with bisulfite or enzymes, and near 0 with TAPS.",
    "control conversion": "In a spike-in of known methylation, the cytosines that were converted as they should be.",
    "control protection": "In a spike-in of known methylation, the cytosines that stayed unconverted as they should.",
    "duplicates": "Reads that are marked as copies of another.",
    "median length": "Of the fragments in bases, or of the reads if they are not paired.",
    "sex": "From the number of reads on X and Y.",
    "on target": "Mapped reads that overlap the regions that were asked for.",
    "region depth": "The median number of fragments at those regions.",
    "chemistry": "Bisulfite includes EM-seq. Modifications are read directly, by nanopore or PacBio sequencing.",
    "calls": "Readings of one site by one fragment.",
    "methylated": "Of the calls, without those of spike-ins.",
}
DROP_REASONS = {  # by key in the QC file, where that is not self-explanatory
    "secondary": "a secondary alignment of a read",
    "supplementary": "a further part of a split alignment",
    "qc_fail": "flagged as failing the sequencer's or aligner's checks",
    "duplicate": "marked as a copy of another",
    "other_flags": "excluded by --exclude-flags or --require-flags",
    "low_mapq": "low mapping quality",
    "improper_pair": "its mate is unmapped, or not mapped as a pair's should be",
    "multiple_hits": "mapped to several positions",
    "not_in_fasta": "on a contig that --fasta lacks",
    "no_call_tags": "no tags with modified bases",
    "void_call_tags": "tags of modified bases that do not match the sequence",
    "duplex_parent": "already counted in a duplex read",
    "fragment_length": "outside the lengths that were asked for",
    "unconverted": "from a molecule that escaped conversion",
    "trimmed": "at an end of a read that was trimmed",
    "other_base": "a base that is neither the methylated nor the unmethylated one",
    "mates_overlap": "also read by the other read of the pair, and counted once",
    "mates_disagree": "the two reads of a pair disagree",
    "m_bias": "at a position in the read with M-bias",
    "variant": "at a site with a genetic variant",
}


def build_sections(runs: Sequence[Run]) -> Iterator[Section]:
    if not (runs := [run for run in runs if run.command == "read-call"]):
        return
    read, used = (sum(run.get_qc_value("reads", count) or 0 for run in runs) for count in ("read", "used"))
    finding = f"{used:,} of {read:,} reads were used, in {format_count(len(runs), 'sample')}."
    bisulfite_runs = [run for run in runs if run.get_qc_value("chemistry") == "bisulfite"]
    if rates := [rate for run in bisulfite_runs if (rate := run.get_qc_value("conversion_rate"))]:
        finding += f" Conversion outside CpGs is {'at least ' if len(rates) > 1 else ''}{min(rates):.2%}."
    statuses = Counter(run.get_qc_value("status") for run in runs)
    if statuses[DOUBTFUL] or statuses[GOOD] == len(runs):
        finding += f" Library checks: {statuses[GOOD]:,} good and {statuses[DOUBTFUL]:,} doubtful."
    corrections = [[run.sample, " ".join(texts)] for run in runs if (texts := [*describe_corrections(run.qc)])]
    tables = [
        DataTable.from_records("Library checks", "", [*map(_summarise_library, runs)], DEFINITIONS),
        DataTable("Corrections", "Artefacts that read-call found and removed.", ["sample", "correction"], corrections),
        DataTable.from_records("Reads and calls", "", [*map(_summarise_calls, runs)], DEFINITIONS),
    ]
    details = _tabulate_contigs(runs).collapse(), _tabulate_dropped(runs).collapse()
    yield Section("Reads", finding, [*tables, *plot_curves(runs), *details])


def _summarise_library(run: Run) -> dict[str, str]:
    status = format_number(run.get_qc_value("status")), "; ".join(run.get_qc_value("reasons") or ())
    return {
        "sample": run.sample,
        "library status": "\n".join(filter(None, status)),
        "converted": format_percent(run.get_qc_value("conversion_rate"), 2),
        "control conversion": format_percent(run.get_qc_value("control_conversion"), 2),
        "control protection": format_percent(run.get_qc_value("control_protection"), 2),
        "duplicates": format_percent(run.get_qc_value("duplicate_rate")),
        "sex": format_number(run.get_qc_value("sex", "call")),
    }


def _summarise_calls(run: Run) -> dict[str, str]:
    read, used = run.get_qc_value("reads", "read"), run.get_qc_value("reads", "used")
    return {
        "sample": run.sample,
        "chemistry": format_number(run.get_qc_value("chemistry")),
        "reads": format_number(read),
        "median length": format_number(run.get_qc_value("fragment_lengths", "median")),
        "used": format_percent(used / read if read and used is not None else None),
        "on target": format_percent(run.get_qc_value("on_target_rate")),
        "region depth": format_number(run.get_qc_value("regions", "median_depth")),
        "sites": format_number(run.get_qc_value("sites")),
        "calls": format_number(run.get_qc_value("calls", "used")),
        "methylated": format_percent(run.get_qc_value("calls", "level")),
    }


def _tabulate_contigs(runs: Sequence[Run]) -> DataTable:
    contigs = [(run.sample, values) for run in runs if (values := run.get_qc_value("contigs"))]
    totals = sum(
        (Counter({name: row["calls"] for name, row in values.items()}) for _, values in contigs), Counter[str]()
    )
    names = [name for name in totals if name in dict(totals.most_common(MAX_CONTIG_COLUMNS))]
    rows = [
        [sample, *(format_percent(values[name]["level"]) if name in values else MISSING for name in names)]
        for sample, values in contigs
    ]
    caption = "The methylated proportion of the calls on the chromosomes and spike-ins that have most calls."
    return DataTable("Level by contig", caption, ["sample", *names], rows)


def _tabulate_dropped(runs: Sequence[Run]) -> DataTable:
    dropped: Counter[tuple[str, str]] = Counter()
    for run in runs:
        for unit in ("reads", "calls"):
            dropped += {(unit, reason): count for reason, count in (run.get_qc_value(unit, "dropped") or {}).items()}
    rows = [
        [unit, f"{count:,}", DROP_REASONS.get(reason, reason.replace("_", " "))]
        for (unit, reason), count in dropped.most_common()
    ]
    return DataTable("What was dropped", "Over all samples.", ["what", "count", "why"], rows)
