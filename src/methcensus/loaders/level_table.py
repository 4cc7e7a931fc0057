"""Read every marker of a cohort, where no reference says which are needed. Sequencing is summed in windows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import (
    get_contig_indices,
    get_positions,
    make_loci,
    match_contigs,
    require_same_assembly,
)
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, Ints
from methcensus.core.errors import InputError
from methcensus.core.level_table import Codes, LevelTable, allocate_codes, encode_levels
from methcensus.core.library_quality import LibraryQuality
from methcensus.core.matrix import Matrix, is_snp_probe
from methcensus.core.progress import track_items
from methcensus.core.regions import Regions
from methcensus.core.scales import UNKNOWN, convert_to_levels
from methcensus.deconvolution.options import FitOptions
from methcensus.formats.detection import MATRIX, TALLIES, WIDE, detect_data_type
from methcensus.formats.microarray.matrix import open_matrix
from methcensus.formats.microarray.sample_columns import derive_sample_name
from methcensus.formats.tables.stored import TableInput
from methcensus.loaders.samples import SampleFile, open_genome, parse_sample_format

BLOCK_CELLS, MIN_BLOCK_ROWS = 2_000_000, 2000
WINDOW_SIZE = 500  # bases
MIN_WINDOW_CALLS = 20  # with fewer, a level is missing


@dataclass
class _File:
    """Each block has its markers' keys, and markers × samples. A key is a probe's number or a window's first locus."""

    samples: list[str]
    qc: dict[str, Any]
    blocks: list[tuple[I64, Codes]] = field(default_factory=list)
    is_sequencing: bool = False
    assembly: str | None = None
    failure_rates: Any = np.nan
    quality: LibraryQuality = field(default_factory=LibraryQuality)


class LevelTableLoader:
    def __init__(self, options: FitOptions, format: str | None, fasta: Path | None, threads: int) -> None:
        self._options, self._format, self._fasta, self._threads = options, parse_sample_format(format), fasta, threads
        self._probe_numbers: dict[str, int] = {}
        self._contigs: list[str] = []
        self._region_ends: dict[int, int] = {}  # by first locus, for files that have regions instead of sites
        self._previous_keys: list[I64] = []
        self.warnings: list[str] = []
        self.read_errors: dict[str, str] = {}  # of the files that --keep-going passes over
        self.input_qc: list[dict[str, Any]] = []
        self.sample_counts: list[int] = []  # of each file

    def load_table(self, inputs: Sequence[SampleFile]) -> LevelTable:
        with ExitStack() as stack:
            self._get_genome = cache(lambda: open_genome(self._fasta, stack))
            files = [self._read_file(source, name) for source, name in track_items(inputs, "Reading samples", "files")]
        self.input_qc, self.sample_counts = [file.qc for file in files], [len(file.samples) for file in files]
        if len(data_types := {file.is_sequencing for file in files if file.blocks}) != 1:
            cause = "are partly arrays and partly sequencing. Run each kind alone" if data_types else "have no values"
            raise InputError(f"without a reference, the inputs are compared with each other, but they {cause}.")
        assembly = require_same_assembly({file.qc["source"]: file.assembly for file in files})
        keys, regions = np.arange(len(self._probe_numbers)), None
        if data_types.pop():
            keys = np.zeros(0, np.int64)
            for file_keys, _ in (block for file in files for block in file.blocks):
                keys = np.union1d(keys, file_keys)
            regions = self._make_regions(keys, assembly)
        codes, start = allocate_codes(sum(self.sample_counts), len(keys)), 0
        for file in files:
            samples = slice(start, start := start + len(file.samples))
            while file.blocks:  # each is freed once it is copied
                block_keys, block = file.blocks.pop(0)
                codes[samples, np.searchsorted(keys, block_keys)] = block.T
        failure_rates = np.concatenate([np.full(len(file.samples), file.failure_rates, float) for file in files])
        qualities = [file.quality.override_thresholds(self._options) for file in files for _ in file.samples]
        markers = regions.names if regions else list(self._probe_numbers)
        return LevelTable(
            [name for file in files for name in file.samples], markers, regions, codes, failure_rates, qualities
        )

    def _read_file(self, source: TableInput, name: str | None) -> _File:
        default_name = name or derive_sample_name(source)
        try:
            if isinstance(source, Path) and (data_type := detect_data_type(source, self._format, set())) != MATRIX:
                return self._read_counts(source, data_type, default_name)
            return self._read_matrix(source, name)
        except InputError as error:
            if not self._options.keep_going:
                raise
            self.read_errors[default_name] = f"unreadable: {str(error).rstrip('.')}"
            return _File([default_name], {"source": str(source)})

    def _read_matrix(self, source: TableInput, name: str | None) -> _File:
        qc: dict[str, Any] = {"source": str(source), "rows": 0, "snp_probes": 0, "impossible_values": 0}
        file = _File([], qc)
        scales: str | list[str] = self._options.scale
        with open_matrix(source, self._threads) as reader:
            for index, block in enumerate(
                reader.iter_blocks(max(BLOCK_CELLS // len(reader.columns or "1"), MIN_BLOCK_ROWS))
            ):
                block.require_consistent_ids()
                converted = convert_to_levels(block.values, scales)
                if UNKNOWN in (scales := converted.scales) or "as-is" in scales:
                    raise InputError(f"{source} has values that are not betas, percentages or M-values. Give betas.")
                merged = Matrix(block.markers, block.columns, converted.values, "").merge_replicates()
                rows = [row for row, key in enumerate(merged.markers) if not is_snp_probe(key)]
                numbers = self._probe_numbers
                keys = np.array([numbers.setdefault(merged.markers[row], len(numbers)) for row in rows], np.int64)
                codes = allocate_codes(len(rows), len(block.columns))
                codes[:] = encode_levels(merged.values)[rows]
                file.blocks.append((self._reuse_keys(index, keys), codes))
                file.samples = [name] if name and len(block.columns) == 1 else block.columns
                qc["rows"] += len(block.markers)
                qc["snp_probes"] += len(merged.markers) - len(rows)
                qc["impossible_values"] += int(converted.impossible_counts.sum())
            self.warnings += reader.warnings
            file.failure_rates = np.nan if reader.failure_rates is None else reader.failure_rates
        if not file.samples:
            raise InputError(f"{source} has no samples. It needs marker IDs and a column of values for each.")
        return file

    def _reuse_keys(self, index: int, keys: I64) -> I64:
        """Files with the same rows have one array for the block at `index`."""
        if index >= len(self._previous_keys) or not np.array_equal(self._previous_keys[index], keys):
            self._previous_keys[index:] = [keys]
        return self._previous_keys[index]

    def _read_counts(self, path: Path, data_type: str, name: str) -> _File:
        # These import numba, which a run on matrices must not.
        from methcensus.formats.sequencing.calls import CallsFile
        from methcensus.formats.sequencing.wide import WideTable

        self._options.reject(["scale"], "on sequencing data")
        if data_type == TALLIES:
            raise InputError(f"{path} has tallies, which need a reference. Give the sample's counts or fragments.")
        if data_type == WIDE:
            table = WideTable(path)
            samples, ends = table.read_counts()
            file = _File(table.samples, {"source": str(path), "format": "wide"}, is_sequencing=True)
            has_regions = (ends - samples[0].loci).max() > 2
            columns = [self._sum_windows([counts], 1 if has_regions else WINDOW_SIZE) for counts in samples]
            if has_regions:
                loci = (self._translate_loci(values, samples[0].contigs).tolist() for values in (samples[0].loci, ends))
                self._region_ends |= zip(*loci, strict=True)
        else:
            calls = CallsFile(path, self._format, self._get_genome(), threads=self._threads)
            columns = [self._sum_windows(calls.iter_counts("keep"), WINDOW_SIZE)]
            file = _File([name], calls.get_qc(), [], True, calls.assembly, quality=calls.quality)
            self.warnings += calls.warnings
        codes = np.column_stack([column for _, column in columns])
        is_retained = codes.any(axis=1)
        file.qc |= {"windows": len(codes), "windows_too_shallow": int(np.count_nonzero(~is_retained))}
        file.blocks.append((self._reuse_keys(0, columns[0][0][is_retained]), codes[is_retained]))
        return file

    def _sum_windows(self, batches: Iterable[Counts], size: int) -> tuple[I64, Codes]:
        def iter_sums() -> Iterator[Counts]:
            for batch in batches:
                loci = self._translate_loci(batch.loci, batch.contigs)
                yield Counts(
                    self._contigs, loci - get_positions(loci) % size, batch.methylated, batch.total
                ).sum_by_locus()

        sums = Counts.concatenate(list(iter_sums())).sum_by_locus()
        return sums.loci, encode_levels(sums.methylated / np.where(sums.total >= MIN_WINDOW_CALLS, sums.total, np.nan))

    def _translate_loci(self, loci: Ints, contigs: list[str]) -> I64:
        """Indexed by the cohort's contigs, to which any new ones are added."""
        self._contigs += [
            name for name, index in zip(contigs, match_contigs(contigs, self._contigs), strict=True) if index < 0
        ]
        return make_loci(match_contigs(contigs, self._contigs)[get_contig_indices(loci)], get_positions(loci))

    def _make_regions(self, starts: I64, assembly: str | None) -> Regions:
        ends = np.array([self._region_ends.get(start, start + WINDOW_SIZE) for start in starts.tolist()], np.int64)
        columns = get_contig_indices(starts).tolist(), get_positions(starts).tolist(), get_positions(ends).tolist()
        names = [f"{self._contigs[contig]}:{start}-{end}" for contig, start, end in zip(*columns, strict=True)]
        return Regions(self._contigs, starts, ends, names, assembly)
