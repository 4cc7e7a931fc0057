"""One sample's methylation calls, from a file in any sequencing format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, make_loci, require_same_assembly
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Bools, find_run_starts
from methcensus.core.errors import InputError, format_names
from methcensus.core.fragments import Fragments
from methcensus.formats.dialect_detection import NAMED, UNDECIDED, detect_dialect
from methcensus.formats.genome.known_sites import AT_C, AT_G, GenomeSites, MarkerSites
from methcensus.formats.io.text import translate_read_errors
from methcensus.formats.names import FRAGMENT_FORMATS, PACKED_FORMATS, SEQUENCING_FORMATS
from methcensus.formats.sequencing.dialects import DIALECTS, Dialect, is_5hmc, is_5mc, is_bottom_strand
from methcensus.formats.sequencing.fragments import FragmentFilter, iter_fragments
from methcensus.formats.sequencing.invariants import find_violation
from methcensus.formats.sequencing.nanopolish import split_groups
from methcensus.formats.sequencing.quality_lines import parse_quality
from methcensus.formats.sequencing.wide import open_wide_table
from methcensus.formats.tables.column_parser import MILLION, Chunk, ColumnReader, TextReader, encode_word

# For rows with no strand column when there is no genome: raise, or keep a row per cytosine.
type StrandPolicy = Literal["error", "keep"]
MIN_CPG_PROPORTION = 0.8
MIN_CHECKED_ROWS = 20
MAX_BUFFERED_ROWS = 2_000_000  # while the scale of levels or the base of positions is undecided


class CallsFile:
    """Batches share one growing list of contigs, and are in file order.

    Args:
        genome: maps unstranded cytosines and CpG numbers to sites. Rows that are not at its CpGs are dropped.
        known_sites: some CpGs, used without `genome` to detect whether positions are 0-based or 1-based.
    """

    def __init__(
        self,
        path: Path,
        declared_format: str | None = None,
        genome: GenomeSites | None = None,
        known_sites: MarkerSites | None = None,
        threads: int = 1,
    ) -> None:
        detected = detect_dialect(path, declared_format)
        if detected is None and (table := open_wide_table(path)):
            raise InputError(
                f"{path} is a wide table of {format_names(table.samples)}, and one sample's sites are needed here. "
                "Choose its columns with --format, for example chrom=1,pos=2,methylated=6,total=5."
            )
        if detected is None or detected.format not in (*SEQUENCING_FORMATS, UNDECIDED):
            raise InputError(
                f"{path} is not in a known format of counts or fragments. Name its format or its columns with "
                "--format, for example chrom=1,pos=2,methylated=3,total=4."
            )
        self._dialect, self._last_row = detected.dialect, np.full((3, 1), -1)
        self._sample: int | None = None  # the hash of the first cell of any column of sample names
        self.path, self.format, self._detected = path, detected.format, detected
        self._genome, self._known_sites, self._threads = genome, known_sites, threads
        self.assembly = detected.metadata.get("assembly") or (genome.assembly if genome else None)
        self.quality = parse_quality(detected.metadata, path)
        self.row_counts: Counter[str] = Counter()
        self.warnings: list[str] = []
        if genome:
            require_same_assembly({str(path): self.assembly, str(genome.fasta.path): genome.assembly})

    @property
    def has_fragments(self) -> bool:
        return self.format in FRAGMENT_FORMATS

    @property
    def has_depth(self) -> bool:
        return not self._dialect or self._dialect.has_depth

    @property
    def has_cpg_numbers(self) -> bool:
        """Whether its positions are wgbstools' CpG numbers."""
        return self.format in ("pat", *PACKED_FORMATS) and not self._genome

    @property
    def by_cytosine(self) -> bool:
        """Whether `keep` leaves a site's two strands as two rows. Known once a batch has been read."""
        return self._dialect is not None and self._dialect.strands == "implicit" and not self._genome

    def get_qc(self) -> dict[str, Any]:
        return {"source": str(self.path), "format": self.format, **self.row_counts}

    def iter_fragments(
        self, row_filter: FragmentFilter | None = None, read_texts: TextReader | None = None
    ) -> Iterator[Fragments]:
        if not self.has_fragments:
            raise InputError(f"{self.path} has counts, not fragments. Make them with read-call --fragments.")
        batches = iter_fragments(self.path, self._detected, self._genome, row_filter, self._threads, read_texts)
        for fragments, skipped_count in batches:
            self.row_counts["fragments"] += int(fragments.copies.sum()) + skipped_count
            yield fragments
        if not self.row_counts["fragments"]:
            raise InputError(f"{self.path} has no fragments with calls.")

    def read_fragments(self) -> Fragments:
        self._require_positions()
        return Fragments.concatenate(list(self.iter_fragments()))

    def read_counts(self, strand_policy: StrandPolicy = "error") -> Counts:
        """Sorted, with one row for each site."""
        return Counts.concatenate(list(self.iter_counts(strand_policy))).sum_by_locus()

    def iter_counts(self, strand_policy: StrandPolicy = "error") -> Iterator[Counts]:
        """A site may have several rows, which are to be summed."""
        self._require_positions()
        if self.has_fragments:
            yield from (fragments.to_counts() for fragments in self.iter_fragments())
        elif self._genome and self.format in PACKED_FORMATS:
            yield from self._iter_binary_batches(self._genome)
        else:
            yield from self._iter_text_batches(strand_policy)
            if not self.row_counts["rows_used"] and self.row_counts["rows_of_other_modifications"]:
                raise InputError(f"{self.path} has no rows for 5mC, only for other modifications such as 5hmC or 6mA.")
            if not self.row_counts["rows_used"]:
                raise InputError(f"{self.path} has no CpG with a call.")

    def _require_positions(self) -> None:
        if self.has_cpg_numbers:
            raise InputError(f"{self.path} has CpG numbers instead of positions. Give its genome with --fasta.")

    def _iter_binary_batches(self, genome: GenomeSites) -> Iterator[Counts]:
        dtype = np.dtype("u1" if self.format == "beta" else "<u2")
        site_count = sum(len(genome.get_positions(contig)) for contig in genome.numbering)
        with translate_read_errors(self.path), self.path.open("rb") as stream:
            if self.path.stat().st_size != 2 * dtype.itemsize * site_count:
                expected = f"the {site_count:,} CpGs of {genome.fasta.path}"
                raise InputError(f"{self.path} is truncated or of another assembly: it does not have {expected}.")
            for contig in genome.numbering:
                positions = genome.get_positions(contig)
                pairs = np.fromfile(stream, dtype, 2 * len(positions)).reshape(-1, 2).T.astype(np.int64)
                counts = Counts(genome.contigs, make_loci(contig, positions), *pairs).take_rows(pairs[1] > 0)
                if (counts.methylated > counts.total).any():
                    raise InputError(f"{self.path} has counts invalid in the {self.format} format. Check --format.")
                self.row_counts["rows_used"] += len(counts)
                yield counts

    def _iter_text_batches(self, strand_policy: StrandPolicy) -> Iterator[Counts]:
        assert self._dialect
        detected, column_specs = self._detected, self._dialect.column_specs
        reader = ColumnReader(self.path, column_specs, detected.header_lines, detected.separator, self._threads)
        chunks: Iterator[Chunk] = iter(reader)
        if self.format == UNDECIDED:
            chunks = self._detect_position_base(chunks, reader.contigs)
            self._dialect = DIALECTS[self.format]
        elif not self._dialect.has_fixed_base:
            self._dialect, chunks = self._confirm_position_base(self._dialect, chunks, reader.contigs)
        if self.by_cytosine and strand_policy == "error":
            raise InputError(f"{self.path} has no strand column. Give its genome with --fasta.")
        dialect = self._dialect
        if "m" not in column_specs and (self.format == NAMED or not dialect.has_depth) and "level" in column_specs:
            dialect, chunks = _detect_level_scale(dialect, chunks)
        if not self.has_depth:
            self.warnings.append(f"{self.path} has levels and no counts, so every site has the same weight.")
        has_non_cpg = None
        for chunk in chunks:
            counts = self._convert_chunk(chunk, dialect, reader.contigs)
            if has_non_cpg is None:
                has_non_cpg = "context" not in column_specs and _has_all_cytosines(counts.loci)
            if self._genome and (self.format != "counts" or not self.row_counts["rows_used"]):
                counts = map_to_cpgs(counts, self._genome, dialect.strands == "implicit", self.row_counts)
                if not has_non_cpg:
                    require_cpg_rows(self.row_counts, f"{self.path}, read as {self.format},", self._genome)
            elif has_non_cpg:
                raise InputError(f"{self.path} seems to list every cytosine, not only CpGs. Give --fasta to filter it.")
            self.row_counts["rows_used"] += len(counts)
            yield counts
        self.warnings += reader.warnings

    def _convert_chunk(self, chunk: Chunk, dialect: Dialect, contigs: list[str]) -> Counts:
        methylated, total = dialect.get_counts(chunk)
        if violation := find_violation(chunk, dialect, methylated, total) or self._find_second_sample(chunk):
            raise InputError(
                f"{self.path}, line {chunk.find_line(violation[0])}, read as {self.format}: {violation[1]}. "
                "If the file is valid, name its columns with --format, for example chrom=1,pos=2,methylated=5,total=6."
            )
        positions = _get_positions(chunk, dialect)
        mask = total > 0
        self.row_counts["rows_without_calls"] += len(mask) - int(np.count_nonzero(mask))
        if dialect.is_cpg:
            mask = self._drop_rows(mask, dialect.is_cpg(chunk), "rows_not_cpg")
        if "haplotype" in chunk.columns and self._has_total_rows:
            mask = self._drop_rows(mask, chunk["haplotype"] == encode_word("Total"), "rows_of_haplotypes")
        if "code" in chunk.columns:  # 5hmC counts as methylated, as it does after bisulfite conversion
            is_used = is_5mc(chunk)
            if "other" in chunk.columns:
                methylated = methylated + chunk["other"]
            elif self._has_5mc_rows:  # a 5hmC row repeats the depth of the 5mC row
                total, is_used = total * is_used, is_used | is_5hmc(chunk)
            mask = self._drop_rows(mask, is_used, "rows_of_other_modifications")
        counts = Counts(contigs, make_loci(chunk.contigs, positions), methylated, total)
        if self._has_repeated_rows:
            mask = self._drop_rows(mask, ~self._find_repeated_rows(chunk, mask, methylated, total), "rows_repeated")
        if ((positions.view(np.uint64) > MAX_POSITION) & mask).any():  # negative ones too
            raise InputError(f"{self.path} has a position that is invalid in the {self.format} format.")
        if "motifs" in chunk.columns:
            return split_groups(chunk, counts, mask, self.path)
        return counts if mask.all() else counts.take_rows(np.flatnonzero(mask))

    def _drop_rows(self, mask: Bools, is_retained: Bools, qc_key: str) -> Bools:
        retained = mask & is_retained
        self.row_counts[qc_key] += int(np.count_nonzero(mask) - np.count_nonzero(retained))
        return retained

    @cached_property
    def _has_total_rows(self) -> bool:
        return any("Total" in row for row in self._detected.rows)

    @cached_property
    def _has_5mc_rows(self) -> bool:
        assert self._dialect
        index = self._dialect.column_specs["code"][0]
        codes = np.array([encode_word(row[index]) for row in self._detected.rows if index < len(row)], np.int64)
        return bool(is_5mc(Chunk(np.zeros(0, np.uint8), codes, {"code": codes})).any())

    @cached_property
    def _has_repeated_rows(self) -> bool:
        """modkit repeats a row for each motif that it matches, and bedtools for each interval that it overlaps."""
        rows = self._detected.rows[:1]
        has_motif = self.format.startswith("modkit") and any("," in cell for row in rows for cell in row[3:4])
        return has_motif or any(map(_has_appended_interval, rows))

    def _find_repeated_rows(self, chunk: Chunk, mask: Bools, methylated: I64, total: I64) -> Bools:
        """The rows in `mask` that equal the one before them in position and counts."""
        rows = np.flatnonzero(mask)
        keys = np.hstack(
            [self._last_row, np.array([make_loci(chunk.contigs, chunk["position"]), methylated, total])[:, rows]]
        )
        self._last_row, is_repeated = keys[:, -1:], np.zeros(len(mask), bool)
        is_repeated[rows] = (keys[:, 1:] == keys[:, :-1]).all(axis=0)
        return is_repeated

    def _find_second_sample(self, chunk: Chunk) -> tuple[int, str] | None:
        if (samples := chunk.columns.get("sample")) is not None and len(samples):
            self._sample = samples[0] if self._sample is None else self._sample
            if len(rows := np.flatnonzero(samples != self._sample)):
                return int(rows[0]), "a second sample starts here. Give each sample its own file, or its own columns"
        return None

    def _confirm_position_base(
        self, dialect: Dialect, chunks: Iterator[Chunk], contigs: list[str]
    ) -> tuple[Dialect, Iterator[Chunk]]:
        """The other base is taken only if it puts clearly more rows at known CpGs."""
        sites, buffered, match_counts = self._genome or self._known_sites, list[Chunk](), np.zeros(2)
        candidates = dialect, replace(dialect, position_base=1 - dialect.position_base)
        while sites and match_counts.max() < MIN_CHECKED_ROWS and _count_rows(buffered) < MAX_BUFFERED_ROWS:
            if not (chunk := next(chunks, None)):
                break
            buffered.append(chunk)
            for index, candidate in enumerate(candidates):
                loci = make_loci(chunk.contigs, np.clip(_get_positions(chunk, candidate), 1, MAX_POSITION))
                is_match = sites.contains(contigs, loci)
                if dialect.strands == "implicit":
                    is_match |= sites.contains(contigs, loci - 1)
                match_counts[index] += np.count_nonzero(is_match)
        if is_other := bool(match_counts[1] >= max(1.5 * match_counts[0], MIN_CHECKED_ROWS // 2)):
            base = candidates[1].position_base
            self.warnings.append(f"the positions of {self.path} are read as counting from {base}, which fits the CpGs.")
        return candidates[is_other], chain(buffered, chunks)

    def _detect_position_base(self, chunks: Iterator[Chunk], contigs: list[str]) -> Iterator[Chunk]:
        """Of 0-based cytosines, half are at the C of a known site. Of merged 1-based sites, none is."""
        sites, buffered, on_c_count, on_g_count = self._genome or self._known_sites, [], 0, 0
        while sites and on_c_count + on_g_count < MIN_CHECKED_ROWS and (chunk := next(chunks, None)):
            buffered.append(chunk)
            loci = make_loci(chunk.contigs, np.clip(chunk["position"], 1, MAX_POSITION))
            on_c_count += int(sites.contains(contigs, loci).sum())
            on_g_count += int(sites.contains(contigs, loci - 1).sum())
        if on_c_count + on_g_count < (1 if self._genome else MIN_CHECKED_ROWS // 2):
            raise InputError(
                f"{self.path} could have 1-based merged CpGs or 0-based cytosines. "
                "Give its genome with --fasta, or specify --format bismark-merged or --format bedgraph."
            )
        self.format = "bedgraph" if on_c_count > 0.1 * (on_c_count + on_g_count) else "bismark-merged"
        return chain(buffered, chunks)

    def pair_adjacent_rows(self, counts: Counts) -> Counts:
        """Merge each even-length run of adjacent cytosines into CpGs. For analyses that need no exact positions."""
        starts = find_run_starts(counts.loci - np.arange(len(counts)))
        lengths = np.diff(starts, append=len(counts))
        is_g = (np.arange(len(counts)) - np.repeat(starts, lengths)) % 2 * np.repeat(1 - lengths % 2, lengths)
        self.row_counts["rows_of_unknown_strand"] += int(lengths[lengths % 2 == 1].sum())
        if unpaired_count := self.row_counts["rows_of_unknown_strand"]:  # over all calls, so the warning is replaced
            self.warnings[:] = [text for text in self.warnings if "no partner on the other strand" not in text]
            self.warnings.append(
                f"{unpaired_count:,} rows of {self.path} have no partner on the other strand, and "
                "keep their own position, which may be the G's. --fasta resolves them exactly."
            )
        return replace(counts, loci=counts.loci - is_g).sum_by_locus()


def map_to_cpgs(counts: Counts, genome: GenomeSites, allow_g: bool, row_counts: Counter[str]) -> Counts:
    """The rows that are at the genome's CpGs, each at its C. `row_counts` counts these and the others."""
    offsets = genome.classify_loci(counts.contigs, counts.loci)
    mask = offsets <= (AT_G if allow_g else AT_C)
    cpg_count = int(np.count_nonzero(mask))
    row_counts.update(rows_at_cpgs=cpg_count, rows_not_at_cpgs=len(mask) - cpg_count)
    other_calls = int(counts.total[~mask].sum())
    row_counts.update(calls_at_cpgs=int(counts.total.sum()) - other_calls, calls_not_at_cpgs=other_calls)
    counts = replace(counts, loci=counts.loci - offsets)
    return counts if cpg_count == len(mask) else counts.take_rows(mask)


def require_cpg_rows(row_counts: Counter[str], source: str, genome: GenomeSites) -> None:
    cpg_count, row_count = row_counts["rows_at_cpgs"], row_counts["rows_at_cpgs"] + row_counts["rows_not_at_cpgs"]
    # Sequencing errors give long reads many shallow rows outside CpGs, so a file may also pass by its calls.
    call_count = row_counts["calls_at_cpgs"] + row_counts["calls_not_at_cpgs"]
    has_cpg_calls = row_counts["calls_at_cpgs"] > MIN_CPG_PROPORTION * call_count
    if row_count >= MIN_CHECKED_ROWS and cpg_count < MIN_CPG_PROPORTION * row_count and not has_cpg_calls:
        raise InputError(
            f"only {cpg_count / row_count:.0%} of the rows of {source} are at CpGs of {genome.fasta.path}. "
            "It is on another assembly, or its positions are shifted (see --format)."
        )


def _get_positions(chunk: Chunk, dialect: Dialect) -> I64:
    """From 0. A row that states the bottom strand is moved to the C of its site."""
    positions = chunk["position"] - dialect.position_base
    return positions - is_bottom_strand(chunk) if dialect.strands == "explicit" else positions


def _count_rows(chunks: list[Chunk]) -> int:
    return sum(len(chunk.contigs) for chunk in chunks)


def _detect_level_scale(dialect: Dialect, chunks: Iterator[Chunk]) -> tuple[Dialect, Iterator[Chunk]]:
    """Levels are percentages unless none is over 1. One over 1 after MAX_BUFFERED_ROWS rows is then an invalid row."""
    buffered: list[Chunk] = []
    while _count_rows(buffered) < MAX_BUFFERED_ROWS and (chunk := next(chunks, None)):
        buffered.append(chunk)
        if chunk["level"].max(initial=0) > MILLION:
            return replace(dialect, full_level=100), chain(buffered, chunks)
    return replace(dialect, full_level=1), chain(buffered, chunks)


def _has_all_cytosines(loci: I64) -> bool:
    """Even in CpG islands, a quarter of the gaps between CpG cytosines are longer than those between all cytosines."""
    gaps = np.diff(np.sort(loci[:20_000]))
    gaps = gaps[gaps > 0]
    return len(gaps) >= 200 and bool(np.quantile(gaps, 0.85) <= 7)


def _has_appended_interval(row: Sequence[str]) -> bool:
    """Whether later columns repeat the row's contig. A numeric one must precede a start and end around the site."""
    if not row[0].isdecimal():
        return row[0] in row[4:]
    numbers = [int(cell) if cell.isdecimal() else -1 for cell in row]
    triples = zip(numbers[4:], numbers[5:], numbers[6:], strict=False)
    return any(contig == numbers[0] and 0 <= start <= numbers[1] + 1 <= end + 1 for contig, start, end in triples)
