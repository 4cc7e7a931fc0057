"""Counts of used and dropped reads and calls, and the checks that the reads were aligned to the FASTA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import get_contig_indices
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools, I64x2, Ints, compute_offsets
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import Fragments, UxmRule, X
from methcensus.reads import chemistry as chem
from methcensus.reads import observations as ob
from methcensus.reads.mates import MoleculeCalls

# A read matches its own genome at over 90% of bases, even with old nanopore chemistry, and another genome at 25%.
MIN_MATCH_RATE = 0.65
MIN_COMPARED_BASES = 100
MAX_UNTAGGED_RATE = 0.1  # of reads without MM, relative to those used; a higher rate gives a warning
MIN_CALLS_WITHOUT_ML, MAX_LEVEL_WITHOUT_ML = 50, 0.99  # beyond both, the lists include unmodified bases


class ReadStatistics:
    """`mismatched_contigs` are those whose length in the FASTA differs from that in the alignments' header."""

    def __init__(
        self, contigs: list[str], fasta_path: Path | None, mismatched_contigs: Ints, uxm_rule: UxmRule
    ) -> None:
        self._contigs, self._fasta_path, self.uxm_rule = contigs, fasta_path, uxm_rule
        self.sources: list[str] = []  # the last is being read
        self.chemistry = self.original_strand = ""
        self.conversion = self.file_conversion = chem.ConversionStats()  # of the files before the last, and of that
        self.warnings: list[str] = []
        self.on_target_reads = self.off_target_reads = self._off_target_calls = self._variant_calls = 0
        self._missing_mate_count = self._tagged_count = 0
        self.mapped_reads = np.zeros(len(contigs), np.int64)  # by contig
        self.has_mapped_reads = True  # false once reads are skipped by an index that has no counts
        self.contig_calls = np.zeros((len(contigs), 2), np.int64)  # unmethylated and methylated, in the outputs
        self.unwritten_control_calls = np.zeros_like(self.contig_calls)  # outside the regions
        self._fragment_counts = np.zeros(3, np.int64)  # all, with `min_sites` calls, of class X
        self.counters = ob.ReadCounters.make_empty(len(contigs))
        self._mismatched_contigs = mismatched_contigs
        self._unchecked_matches = np.zeros((len(mismatched_contigs), 2), np.int64)

    @property
    def _source(self) -> str:
        return format_names(self.sources)

    def set_chemistry(self, chemistry: str, original_strand: str, conversion: chem.ConversionStats) -> None:
        if self.chemistry not in ("", chemistry):
            raise InputError(
                f"the chemistry of {self.sources[-1]} is {chemistry}, and that of {self.sources[0]} is "
                f"{self.chemistry}. Call them as separate samples."
            )
        self.original_strand = original_strand if self.original_strand in ("", original_strand) else "either"
        self.chemistry, self.file_conversion = chemistry, conversion

    def add_conversion(self, drops_unconverted: bool) -> None:
        """At the end of a file."""
        self.conversion += (
            self.file_conversion.exclude_unconverted_reads() if drops_unconverted else self.file_conversion
        )
        self.file_conversion = chem.ConversionStats()

    def add_mapped_reads(self, contigs: Ints) -> None:
        """`contigs` is -1 for an unmapped read."""
        counts = np.bincount(contigs + 1)[1:]
        self.mapped_reads[: len(counts)] += counts

    def add_off_target_calls(self, calls: I64, is_control: Bools) -> None:
        self._off_target_calls += len(calls)
        _add_contig_calls(self.unwritten_control_calls, calls[is_control])

    def remove_variant_calls(self, counts: Counts) -> None:
        self._variant_calls += int(counts.total.sum())
        columns = np.column_stack([counts.total - counts.methylated, counts.methylated])
        np.subtract.at(self.contig_calls, get_contig_indices(counts.loci), columns)

    def add_reads(self, counters: ob.ReadCounters) -> None:
        if counters.statuses[ob.CORRUPT]:
            raise InputError(f"{self.sources[-1]} is corrupt: a read's tags or CIGAR do not fit it. Get a fresh copy.")
        self.counters.add_counts(counters)
        if self._fasta_path:
            self._check_match_rate(self.counters.matches.sum(axis=0), "the reads")
            # A contig of another length may match at its start and be shifted later, so it is checked incrementally.
            self._unchecked_matches += counters.matches[self._mismatched_contigs]
            for row in np.flatnonzero(self._unchecked_matches.sum(axis=1) >= MIN_COMPARED_BASES):
                description = f"the reads on {self._contigs[self._mismatched_contigs[row]]}, which has another length,"
                self._check_match_rate(self._unchecked_matches[row], description, min_rate=0.8)
                self._unchecked_matches[row] = 0

    def add_molecules(self, molecules: MoleculeCalls, fragments: Fragments) -> None:
        self.counters.dropped_calls[:] += molecules.dropped_calls
        self._missing_mate_count += molecules.missing_mate_count
        self.counters.statuses[[ob.USED, ob.UNCONVERTED]] += -molecules.unconverted_count, molecules.unconverted_count
        _add_contig_calls(self.contig_calls, molecules.calls)
        self._tagged_count += 0 if fragments.phases is None else int(np.count_nonzero(fragments.phases))
        lengths = fragments.lengths
        rows = np.flatnonzero(lengths >= self.uxm_rule.min_sites)
        cumulative = compute_offsets(fragments.calls & 1)
        methylated_calls = cumulative[fragments.bounds[rows + 1]] - cumulative[fragments.bounds[rows]]
        is_mixed = self.uxm_rule.classify_fragments(methylated_calls, lengths[rows]) == X
        self._fragment_counts += len(fragments), len(rows), int(is_mixed.sum())

    def check_bases(self, conversion: chem.ConversionStats) -> None:
        """C and T both match a genomic C, so only half of random bases mismatch: each mismatch is counted twice."""
        mismatch_count, base_count = 2 * conversion.reads[chem.MISMATCHES], conversion.reads[chem.BASES]
        counts = np.array([mismatch_count, max(base_count - mismatch_count, 0)])
        self._check_match_rate(counts, "the reads", min_rate=0.5)

    def check_contig_lengths(self, contigs: Ints) -> None:
        """For the contigs of reads with `=` in SEQ, which match any FASTA."""
        if len(mismatched := np.intersect1d(contigs, self._mismatched_contigs)):
            name = self._contigs[mismatched[0]]
            raise self._make_assembly_error(f"{name} has another length in {self._source}, whose reads have `=` in SEQ")

    def _check_match_rate(self, counts: Ints, description: str, min_rate: float = MIN_MATCH_RATE) -> None:
        """`counts` has the numbers of mismatches and of matches."""
        if counts.sum() >= MIN_COMPARED_BASES and counts[1] < min_rate * counts.sum():
            raise self._make_assembly_error(f"{description} in {self._source} do not match its sequence")

    def _make_assembly_error(self, reason: str) -> InputError:
        advice = "Give the FASTA that they were aligned to."
        return InputError(f"{self._fasta_path} looks like another assembly: {reason}. {advice}")

    def check_totals(self, mods: str) -> None:
        """After the last batch: raise if the result is unusable, and add any warnings."""
        statuses = self.counters.statuses
        if statuses[ob.NOT_IN_FASTA] > statuses[ob.USED]:
            reads = f"{statuses[ob.NOT_IN_FASTA]:,} reads of {self._source}"
            raise self._make_assembly_error(f"{reads} lie outside its contigs, and {statuses[ob.USED]:,} inside")
        if not self.contig_calls.any():
            raise InputError(f"{self._source} gave no methylation calls: {self._describe_no_calls(mods)}.")
        if statuses[ob.NOT_IN_FASTA]:
            self.warnings.append(f"{statuses[ob.NOT_IN_FASTA]:,} reads lie outside the FASTA and were dropped.")
        if self.chemistry == "modifications":
            self._check_mod_tags(mods)
        if len(self._mismatched_contigs):
            names = format_names(self._contigs[contig] for contig in self._mismatched_contigs)
            self.warnings.append(f"{names}: the length in {self._fasta_path} is not the one in {self._source}.")

    def _check_mod_tags(self, mods: str) -> None:
        statuses, tag_counts, call_count = self.counters.statuses, self.counters.tag_counts, self.contig_calls.sum()
        is_saturated = (
            call_count >= MIN_CALLS_WITHOUT_ML and self.contig_calls[:, 1].sum() > MAX_LEVEL_WITHOUT_ML * call_count
        )
        if is_saturated and tag_counts[ob.WITHOUT_ML] == statuses[ob.USED]:
            raise InputError(
                f"{self._source} has MM tags that list every called CpG, but no ML tags with their probabilities. "
                "Align the reads again with both tags, as in `samtools fastq -T MM,ML,MN`."
            )
        if count := statuses[ob.INVALID_CALL_TAGS]:
            self.warnings.append(
                f"{count:,} reads have invalid MM/ML tags and were dropped.{self._describe_void_tags()}"
            )
        if count := tag_counts[ob.WITHOUT_ML]:
            self.warnings.append(f"{count:,} reads have MM but no ML, so every base that they list counts as modified.")
        if count := tag_counts[ob.WITHOUT_REQUIRED_LIST]:
            self.warnings.append(f"{count:,} reads have no {_get_required_name(mods)} list in MM, and gave no calls.")
        if (count := statuses[ob.NO_CALL_TAGS]) > MAX_UNTAGGED_RATE * statuses[ob.USED]:
            self.warnings.append(
                f"{count:,} reads have no MM tag and were dropped. "
                "Levels are too high if the writer omits the tag from unmethylated reads."
            )
        if (count := statuses[ob.DUPLEX_PARENT]) and not tag_counts[ob.DUPLEX]:
            self.warnings.append(
                f"{count:,} duplex parents (dx:i:-1) were dropped, but no duplex read was used. "
                "To use the parents, remove the tag with `samtools view -x dx`."
            )

    def _describe_void_tags(self) -> str:
        """A sentence, with a leading space, for each cause."""
        causes = {
            ob.STALE_LIST: "MM does not fit the CpGs of SEQ, as after trimming: use the untrimmed reads",
            ob.MISTYPED: "a tag has the wrong type: write them as MM:Z, ML:B:C and MN:i",
        }
        counts = self.counters.tag_counts
        sentences = [f" In {counts[key]:,} reads {cause}." for key, cause in causes.items() if counts[key]]
        if other_count := self.counters.statuses[ob.INVALID_CALL_TAGS] - counts[list(causes)].sum():
            cause = "MM is malformed or does not fit the length of SEQ or ML, as after trimming or hard clipping"
            sentences.append(f" In {other_count:,} reads {cause}.")
        return "".join(sentences)

    def _describe_no_calls(self, mods: str) -> str:
        if used_count := self.counters.statuses[ob.USED]:
            if self.counters.tag_counts[ob.WITHOUT_REQUIRED_LIST] == used_count:
                name = _get_required_name(mods)
                return (
                    f"the MM tags of its {used_count:,} usable reads have no {name} list, only other modifications "
                    f"such as 6mA or {'5hmC' if name == '5mC' else '5mC'}. "
                    f"Call the reads with a {name} model, or change --mods"
                )
            return f"none of its {used_count:,} usable reads has a call at a CpG. Check the options"
        dropped = self._count_dropped_reads()
        if reasons := ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in dropped.items() if count):
            advice = self._describe_void_tags().removesuffix(".") or " Check the alignment and the filters"
            return f"every read was dropped ({reasons}).{advice}"
        return "it has no reads, or none in the regions"

    def _count_dropped_reads(self) -> dict[str, int]:
        counts = self.counters.statuses[ob.USED + 1 : ob.CORRUPT].tolist()
        return dict(zip(ob.READ_DROP_REASONS, counts, strict=True)) | {"off_target": self.off_target_reads}

    def make_qc(self, controls: Sequence[int]) -> dict[str, Any]:
        """The level is that of the sample's own contigs, unless only `controls` have calls."""
        statuses, sample_calls = self.counters.statuses, np.delete(self.contig_calls, controls, axis=0)
        unmethylated, methylated = (sample_calls if sample_calls.any() else self.contig_calls).sum(axis=0).tolist()
        unconverted, converted = self.conversion.cytosines[chem.ORIGINAL, chem.NOT_CPG].tolist()
        dropped_calls = dict(zip(ob.CALL_DROP_REASONS, self.counters.dropped_calls.tolist(), strict=True))
        fragment_count, classified_count, mixed_count = self._fragment_counts.tolist()
        read1_bias, read2_bias = map(_summarise_bias, np.split(self.counters.m_bias, 2))
        conversion_rate = compute_proportion(converted, unconverted + converted)
        return {
            "chemistry": self.chemistry,
            "original_strand": self.original_strand,
            "conversion_rate": None if self.chemistry == "modifications" else conversion_rate,
            "reads": {
                "read": int(statuses.sum()) + self.off_target_reads,
                "used": int(statuses[ob.USED]),
                "dropped": self._count_dropped_reads(),
                "mate_not_found": self._missing_mate_count,
                "strand_tag_overruled": int(self.counters.tag_counts[ob.OVERRIDDEN_STRAND]),
            },
            "calls": {
                "used": int(self.contig_calls.sum()),
                "level": compute_proportion(methylated, unmethylated + methylated),
                "dropped": dropped_calls | {"off_target": self._off_target_calls, "variant": self._variant_calls},
            },
            "fragments": {
                "with_calls": fragment_count,
                "with_haplotype": self._tagged_count,
                "with_min_sites": classified_count,
                "partly_methylated_share": compute_proportion(mixed_count, classified_count),
            },
            "m_bias": {"read1": read1_bias, "read2": read2_bias},
            "warnings": self.warnings,
        }


def _add_contig_calls(table: I64x2, calls: I64) -> None:
    counts = np.bincount(2 * get_contig_indices(calls >> 2) + (calls & 1))
    table.reshape(-1)[: len(counts)] += counts


def _get_required_name(mods: str) -> str:
    return "5hmC" if mods == "5hmc" else "5mC"


def compute_proportion(count: int, total: int) -> float | None:
    return round(count / total, 6) if total else None


def _summarise_bias(cycle_counts: Ints) -> dict[str, list[int]]:
    total = np.trim_zeros(cycle_counts.sum(axis=1), "b")
    return {"methylated": cycle_counts[: len(total), 1].tolist(), "total": total.tolist()}
