"""Count the patterns of each pair in one pass over a sample's molecules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions, match_contigs, require_same_assembly
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.molecules import Molecules
from methcensus.core.result import Output, Result
from methcensus.formats.results.pairs import read_pairs, tabulate_patterns, write_patterns
from methcensus.formats.sequencing.molecules import MoleculeSource, open_molecule_sources
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, add_index_suffixes, define_job, make_table_output
from methcensus.pairs.association import compute_associations, compute_common_odds_ratio
from methcensus.pairs.counting import PatternCounter
from methcensus.pairs.options import FALSE_DISCOVERY_RATE, PAPER_MIN_MOLECULES, PatternCountOptions
from methcensus.pairs.tables import PATTERNS, Pairs

# Promoters are CpG-rich and mostly unmethylated, so calls and labels are enriched there if the coordinates are correct.
MIN_ENRICHMENT = 1.2
MIN_PROMOTERS = 50  # for the enrichment to be checked; and no real sample has that many without a label
NO_LABELS = "no molecule has a label, so every element reads as methylated"
OTHER_ASSEMBLY = (
    "calls are only {:.2f} times as dense in promoters as elsewhere, so the pairs are probably on another assembly "
    "than the molecules"
)


@define_job("ep-pairs count")
def count_patterns(
    workspace: Workspace, options: PatternCountOptions, molecules: Sequence[Path | MoleculeSource], pairs: TableInput
) -> Result:
    require_unique((str(path.resolve()) for path in molecules if isinstance(path, Path)), "file", "the command")
    workspace.declare_outputs(add_index_suffixes("patterns.tsv.gz"))
    sources = open_molecule_sources(molecules, options, workspace.temp_directory)
    if not any(source.format == "xmap" for source in sources):
        options.reject_bionano_options("without an XMAP file")
    optical = sources[0].optical
    options.reject(["min_calls" if optical else "resolution"], "on optical maps" if optical else "on reads")
    unique_pairs = (input_pairs := read_pairs(pairs)).deduplicate_rows()
    assembly = require_same_assembly(
        {"the pairs": input_pairs.enhancers.assembly} | {str(s): s.assembly for s in sources}
    )
    for source in sources:
        _check_contig_lengths(source, unique_pairs)

    counter, statistics = PatternCounter(unique_pairs, options, optical), _MoleculeStatistics()
    counts, totals = np.zeros((len(unique_pairs), len(PATTERNS)), np.int64), np.zeros(4, np.int64)
    batches = (statistics.add_batch(batch) for source in sources for batch in source.batches)
    for batch_counts, batch_totals in workspace.workers.map(counter.count_patterns, batches):
        counts += batch_counts
        totals += batch_totals
    used_count, uncalled_spans, promoter_calls, promoter_bases = totals.tolist()
    if not counts.any():
        raise InputError(_explain_zero_counts(format_names(sources), statistics, unique_pairs, uncalled_spans))

    associations, depths, read_count = compute_associations(counts), counts.sum(axis=1), statistics.molecule_count
    qc: dict[str, Any] = {
        "inputs": [{"source": source.name, "format": source.format, **source.dropped} for source in sources],
        "molecules": {"read": read_count, "used": used_count, "spanning_no_pair": read_count - used_count},
        "pairs": {
            "read": len(input_pairs),
            "repeated": len(input_pairs) - len(unique_pairs),
            "spanned": int(np.count_nonzero(depths)),
            f"on_{PAPER_MIN_MOLECULES}_molecules": int((depths >= PAPER_MIN_MOLECULES).sum()),
            "median_molecules": float(np.median(depths[depths > 0])),
            "spans_without_calls": uncalled_spans,
        },
        "patterns": dict(zip(PATTERNS, counts.sum(axis=0).tolist(), strict=True)),
        "association": {
            "odds_ratio": compute_common_odds_ratio(counts),
            "pairs_linked": int((associations["q_value"] <= FALSE_DISCOVERY_RATE).sum()),
        },
        "warnings": [warning for source in sources for warning in source.warnings],
    }
    has_many_promoters, problem = len(np.unique(unique_pairs.promoters.starts[depths > 0])) >= MIN_PROMOTERS, None
    if statistics.call_count:
        enrichment = np.divide(promoter_calls, promoter_bases) * statistics.base_count / statistics.call_count
        qc["promoter_enrichment"] = enrichment = round(enrichment, 3)
        if enrichment < MIN_ENRICHMENT and has_many_promoters:
            problem = OTHER_ASSEMBLY.format(enrichment)
    elif has_many_promoters:
        raise InputError(f"{format_names(sources)}: {NO_LABELS}. Check the label channel, or the column of labels.")
    else:
        problem = NO_LABELS
    if problem:
        qc["warnings"].append(f"{problem}. Fractions that use these counts will be doubtful.")
    length = round(statistics.squared_length_sum / max(statistics.base_count, 1))
    metadata = {"assembly": assembly, "assay": "optical" if optical else "reads", "molecule_length": length}
    metadata |= {"problem": problem} if problem else {}
    columns: dict[str, Any] = tabulate_patterns(unique_pairs, counts) | associations
    write = partial(write_patterns, spans=unique_pairs.spans, columns=columns, metadata=metadata)
    return Result({"patterns.tsv.gz": Output(write, make_table_output(columns).load)}, qc, metadata)


@dataclass
class _MoleculeStatistics:
    molecule_count: int = 0
    call_count: int = 0
    base_count: int = 0
    max_length: int = 0
    squared_length_sum: float = 0
    contigs: set[str] = field(default_factory=set)

    def add_batch(self, molecules: Molecules) -> Molecules:
        lengths = molecules.ends - molecules.starts
        self.molecule_count += len(molecules)
        self.call_count += len(molecules.calls)
        self.base_count += int(lengths.sum())
        self.squared_length_sum += float(np.square(lengths, dtype=float).sum())
        self.max_length = max(self.max_length, int(lengths.max(initial=0)))
        self.contigs.update(
            molecules.contigs[contig] for contig in np.unique(get_contig_indices(molecules.starts)).tolist()
        )
        return molecules


def _check_contig_lengths(source: MoleculeSource, pairs: Pairs) -> None:
    lengths = np.array([*source.contig_lengths.values(), np.iinfo(np.int64).max])
    lengths = lengths[match_contigs(pairs.enhancers.contigs, list(source.contig_lengths))]
    last_starts = np.maximum(pairs.enhancers.starts, pairs.promoters.starts)
    if outside_count := int((get_positions(last_starts) >= lengths[get_contig_indices(last_starts)]).sum()):
        raise InputError(
            f"{outside_count:,} pairs start beyond the ends of the contigs that {source} was aligned to, so they are "
            "on another assembly. Build them from links and genes of the molecules' assembly."
        )


def _explain_zero_counts(name: str, statistics: _MoleculeStatistics, pairs: Pairs, uncalled_spans: int) -> str:
    spans = pairs.spans
    if not statistics.molecule_count:
        return f"{name} has no molecules."
    if statistics.max_length < np.median(lengths := spans.ends - spans.starts) and not uncalled_spans:
        return (
            f"the molecules of {name} are too short to span any pair: the longest is {statistics.max_length:,} bp, and "
            f"the shortest pair {lengths.min():,} bp. ep-pairs needs long reads or optical maps; try regress-deconv."
        )
    if (match_contigs(statistics.contigs, spans.contigs) < 0).all():
        contigs = f"on {format_names(sorted(statistics.contigs))}, and the pairs on {format_names(spans.contigs)}"
        return f"the molecules of {name} are {contigs}. Build the pairs for the molecules' assembly."
    if uncalled_spans:
        return f"no molecule of {name} has calls in both elements of a pair. Check --min-calls and the assembly."
    return f"no molecule of {name} spans a pair. Check that the pairs are on the molecules' assembly."
