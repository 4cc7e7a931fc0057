"""Write, locate and read the results of hmm-deconv: P.profiles.tsv.gz, P.regions.tsv and P.idmrs.bed."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import MAX_POSITION, make_loci, match_contigs
from methcensus.core.counts import Counts
from methcensus.core.dtypes import I64, U8, F64x2, Ints
from methcensus.core.errors import InputError
from methcensus.core.parallel import Workers, split_range
from methcensus.formats.io.tabix import BED_COLUMNS, EncodedRows, encode_rows, open_table_writer
from methcensus.formats.metadata import format_metadata
from methcensus.formats.results.runs import Run, find_runs
from methcensus.formats.tables.column_parser import ABSENT, DECIMAL, INTEGER, MILLION, WORD, RegionRows
from methcensus.formats.tables.column_writer import Column, StringArray
from methcensus.formats.tables.delimited import escape_formula
from methcensus.formats.tables.reader import Table
from methcensus.subpopulations.cohort import Columns
from methcensus.subpopulations.options import MAX_PROFILES
from methcensus.subpopulations.sites import Sites, group_by_name, has_negative_positions, split_loci
from methcensus.subpopulations.solution import LABELS, AlleleCalls, Idmrs, Prevalence, Runs, Solution

REGION_COLUMNS = ("chrom", "start", "end", "region")
VALUE_COLUMNS = {"methylated": (4, INTEGER), "total": (5, INTEGER), "states": (6, WORD), "posterior": (7, DECIMAL)}
HAPLOTYPE_COLUMNS = ("haplotype_1_level", "haplotype_2_level")
BLOCK_ROWS = 1 << 16
# Indexed by `encode_states`, which sets a sentinel bit above the state bits to encode the profile count.
STATE_LABELS = ["".join("UM"[int(bit)] for bit in f"{code:b}"[:0:-1]) for code in range(2 << MAX_PROFILES)]


def encode_states(solution: Solution) -> U8:
    return solution.states | np.repeat((1 << solution.n_profiles).astype(np.uint8), solution.sites.lengths)


def build_coordinate_columns(contigs: list[str], starts: I64, ends: I64) -> Columns:
    contig_indices, positions = split_loci(starts)
    chroms = [contigs[index] for index in contig_indices.tolist()]
    return {"chrom": chroms, "start": positions.tolist(), "end": (positions + ends - starts).tolist()}


def build_region_columns(solution: Solution) -> Columns:
    sites, regions = solution.sites, solution.sites.regions
    distinct, inverse = np.unique(np.nan_to_num(solution.prevalences).round(3), axis=0, return_inverse=True)
    texts = [",".join(f"{value:g}" for value in row if value) for row in distinct.tolist()]
    return {
        **build_coordinate_columns(regions.contigs, regions.starts, regions.ends),
        "region": regions.names,
        "sites": sites.lengths.tolist(),
        "depth": (np.add.reduceat(sites.counts.total, sites.bounds[:-1]) / sites.lengths).round(1).tolist(),
        "profiles": solution.n_profiles.tolist(),
        "prevalences": [texts[index] for index in inverse.tolist()],
        "idmrs": np.bincount(sites.find_regions(solution.idmrs.runs.starts), minlength=len(regions)).tolist(),
        "score": solution.scores.round(2).tolist(),
    }


def iter_idmr_columns(solutions: Iterable[Solution]) -> Iterator[Columns]:
    """The table of each part of a sample. `solutions` is iterated twice, since ranks are over all parts."""
    keys = [np.array([-part.idmrs.runs.lengths, -part.idmrs.scores.round(2)]) for part in solutions]
    ranks = np.argsort(np.lexsort(np.concatenate(keys, axis=1))) + 1
    for solution in solutions:
        yield _build_idmr_columns(solution, ranks[: len(solution.idmrs.runs)])
        ranks = ranks[len(solution.idmrs.runs) :]


def _build_idmr_columns(solution: Solution, ranks: I64) -> Columns:
    sites, idmrs, runs, alleles = solution.sites, solution.idmrs, solution.idmrs.runs, solution.idmrs.alleles
    counts, loci = sites.counts.take_rows(runs.list_rows()), sites.counts.loci
    return {
        **build_coordinate_columns(counts.contigs, loci[runs.starts], loci[runs.stops - 1] + 2),
        "region": sites.list_region_names(runs.starts),
        "score": idmrs.scores.round(2).tolist(),
        "rank": ranks.tolist(),
        "sites": runs.lengths.tolist(),
        "level": (runs.reduce(np.add, counts.methylated) / runs.reduce(np.add, counts.total)).round(3).tolist(),
        "share": idmrs.minor_proportions.round(3).tolist(),
        "states": [STATE_LABELS[code] for code in encode_states(solution)[runs.starts].tolist()],
        "posterior": idmrs.posteriors.round(3).tolist(),
        "label": [LABELS[label] for label in alleles.labels.tolist()],
        **dict(zip(HAPLOTYPE_COLUMNS, alleles.haplotype_levels.T.round(3).tolist(), strict=True)),
        "allelic_p_value": [float(f"{value:.3g}") for value in alleles.p_values.tolist()],
        "phase_set": alleles.phase_sets.tolist(),
    }


def write_profiles(path: Path, solutions: Iterable[Solution], assembly: str | None, workers: Workers) -> None:
    """Sorted by position and indexed with tabix. With negative positions, rows stay grouped by region, unindexed."""
    is_indexable = not any(has_negative_positions(solution.sites.counts.loci) for solution in solutions)
    header = format_metadata("profiles", {"assembly": assembly})
    header += "#" + "\t".join([*REGION_COLUMNS, *VALUE_COLUMNS]) + "\n"
    contigs = next(iter(solutions)).sites.counts.contigs
    with open_table_writer(path, header, contigs, BED_COLUMNS if is_indexable else None) as writer:
        for solution in solutions:
            for chunk in _encode_profiles(solution, is_indexable, workers):
                writer.write_rows(chunk)


def _encode_profiles(solution: Solution, sort_rows: bool, workers: Workers) -> Iterator[EncodedRows]:
    sites, loci, codes = solution.sites, solution.sites.counts.loci, encode_states(solution)
    order = np.argsort(loci, kind="stable") if sort_rows and (loci[1:] < loci[:-1]).any() else None
    names, labels = (
        StringArray.from_strings([*map(escape_formula, sites.regions.names)]),
        StringArray.from_strings(STATE_LABELS),
    )
    regions = np.repeat(np.arange(len(sites.regions), dtype=np.int32), sites.lengths)

    def encode_block(block: slice) -> EncodedRows:
        rows = block if order is None else order[block]
        counts = sites.counts.take_rows(rows)
        contigs, starts = split_loci(counts.loci)
        posteriors = Column.from_constant("NA")
        if solution.posteriors is not None:
            posteriors = Column(np.rint(100 * solution.posteriors[rows]).astype(np.int64), decimals=2)
        coordinates = Column.from_names(contigs, counts.contigs), starts, starts + 2, Column(regions[rows], texts=names)
        columns = *coordinates, counts.methylated, counts.total, Column(codes[rows], texts=labels), posteriors
        return encode_rows(columns, counts.loci, counts.loci + 2)

    return workers.map(encode_block, split_range(len(sites), BLOCK_ROWS))


@dataclass(frozen=True)
class ProfiledSample:
    """A result of hmm-deconv, in files or in memory."""

    name: str
    model: str
    evidence: str
    source: Run | Solution

    def __str__(self) -> str:
        return self.source.prefix if isinstance(self.source, Run) else self.name

    @property
    def paths(self) -> list[Path]:
        return [*map(self.source.get_path, ("regions.tsv", "idmrs.bed"))] if isinstance(self.source, Run) else []

    def load_solution(self, region_names: Collection[str] | None = None) -> Solution:
        """The result may be limited to `region_names`."""
        return read_solution(self.source, region_names) if isinstance(self.source, Run) else self.source

    def find_region(self, query: str) -> str:
        """`query` is a region's name in any letter case, or `chrom:start-end` for the region that overlaps it most."""
        if isinstance(self.source, Run):
            table = self.source.read_output("regions.tsv", *REGION_COLUMNS)
            columns, (starts, ends) = table.columns, _read_spans(table)
        else:
            columns = build_region_columns(self.source)
            starts, ends = np.array(columns["start"]), np.array(columns["end"])
        names = columns["region"]
        if matches := [name for name in names if name.lower() == query.lower()]:
            return query if query in matches else matches[0]
        if span := re.fullmatch(r"(.+):(\d{1,10})(?:-(\d{1,10}))?", query.replace(",", "")):
            overlaps = np.minimum(ends, int(span[3] or int(span[2]) + 1)) - np.maximum(starts, int(span[2]))
            overlaps *= match_contigs(columns["chrom"], [span[1]]) == 0
            if overlaps.max(initial=0) > 0:
                return names[np.argmax(overlaps)]
        raise InputError(f"{self} has no region named or at '{query}'. Use a name from the `region` column.")


def find_samples(inputs: Sequence[str | ProfiledSample]) -> list[ProfiledSample]:
    """Each string is a prefix, any file of a run, or a directory, in which other commands' runs are ignored."""
    if not inputs:
        raise InputError("at least one result of hmm-deconv is needed.")
    locations = [item for item in inputs if isinstance(item, str)]
    for location in locations:
        runs = find_runs([location])
        prefixes = {run.prefix for run in runs if run.command == "hmm-deconv"}
        for run in runs:
            if run.prefix not in prefixes and (path := run.get_path("profiles.tsv.gz")).exists():
                raise InputError(f"{run.get_path('qc.json')} has no record of {path}. Run hmm-deconv again.")
        if not prefixes:
            raise InputError(f"{location} is not a run of hmm-deconv. Give the --prefix of one.")
    runs = [run for run in find_runs(locations) if run.command == "hmm-deconv"]
    samples = [ProfiledSample(run.sample, run.get_qc_value("model"), run.get_qc_value("evidence"), run) for run in runs]
    return samples + [item for item in inputs if not isinstance(item, str)]


def find_single_sample(source: str | ProfiledSample) -> ProfiledSample:
    if len(samples := find_samples([source])) > 1:
        raise InputError(f"{source} contains {len(samples)} runs of hmm-deconv. Give the prefix of one.")
    return samples[0]


def read_solution(run: Run, region_names: Collection[str] | None = None) -> Solution:
    """With `region_names`, only those regions are read."""
    sites, states, millionths = _read_profiles(run, region_names)
    table = run.read_output("regions.tsv", *REGION_COLUMNS, "profiles", "prevalences", "score")
    row_by_name = {name: row for row, name in enumerate(table.columns["region"])}
    try:
        rows = np.array([row_by_name[name] for name in sites.regions.names])
        prevalences = _parse_prevalences([table.columns["prevalences"][row] for row in rows.tolist()])
        fractions, low, high = (
            tuple(map(float, run.get_qc_value("prevalence", key))) for key in ("fractions", "low", "high")
        )
    except KeyError, ValueError, TypeError:
        raise _make_mismatch_error(run) from None
    prevalence = Prevalence(str(run.get_qc_value("prevalence", "source")), fractions, low, high)
    starts, ends = (make_loci(split_loci(sites.regions.starts)[0], edge[rows]) for edge in _read_spans(table))
    sites = replace(
        sites, regions=replace(sites.regions, starts=starts, ends=ends, assembly=run.get_qc_value("assembly"))
    )
    n_profiles, scores = table.parse_integers("profiles", 1, MAX_PROFILES)[rows], table.parse_floats("score")[rows]
    posteriors = None if (millionths == ABSENT).all() else millionths.astype(np.float32) / MILLION
    return Solution(sites, states, posteriors, n_profiles, prevalences, scores, _read_idmrs(run, sites), prevalence)


def _make_mismatch_error(run: Run) -> InputError:
    return InputError(f"the files {run.prefix}.* are damaged or inconsistent. Run hmm-deconv again with --overwrite.")


def _read_spans(table: Table) -> tuple[I64, I64]:
    return table.parse_integers("start", -MAX_POSITION, MAX_POSITION), table.parse_integers(
        "end", -MAX_POSITION, 1 << 32
    )


def _parse_prevalences(texts: list[str]) -> F64x2:
    distinct, inverse = np.unique(texts, return_inverse=True)
    table = np.full((len(distinct), MAX_PROFILES), np.nan)
    for row, text in zip(table, distinct.tolist(), strict=True):
        row[: text.count(",") + 1] = [float(value) for value in text.split(",")]
    return table[inverse]


def _read_profiles(run: Run, region_names: Collection[str] | None) -> tuple[Sites, U8, Ints]:
    rows, chunks, arrays = RegionRows(run.get_path("profiles.tsv.gz"), VALUE_COLUMNS, 0), [], []
    for chunk, loci, regions in rows:
        mask = np.ones(len(loci), bool) if region_names is None else np.isin(regions, rows.get_indices(region_names))
        chunks.append(Counts(rows.reader.contigs, loci, chunk["methylated"], chunk["total"]).take_rows(mask))
        characters = chunk["states"][mask].view(np.uint8).reshape(-1, 8)
        states = np.packbits(characters == ord("M"), bitorder="little")
        arrays.append((regions[mask], states, chunk["posterior"][mask].astype(np.int32)))
    if not sum(map(len, chunks)):
        raise _make_mismatch_error(run)
    run.require_unchanged("profiles.tsv.gz")
    groups, all_states, posteriors = map(np.concatenate, zip(*arrays, strict=True))
    sites, order = group_by_name(Counts.concatenate(chunks), groups, rows.names)
    return sites, all_states[order], posteriors[order]


def _read_idmrs(run: Run, sites: Sites) -> Idmrs:
    value_names = "score", "share", "posterior"
    table = run.read_output("idmrs.bed", *REGION_COLUMNS, *value_names)
    indices = {name: index for index, name in enumerate(sites.regions.names)}
    regions = np.array([indices.get(name, -1) for name in table.columns["region"]], np.int64)
    starts, ends = _read_spans(table)
    order = np.lexsort((starts, regions))[np.count_nonzero(regions < 0) :]
    # Loci with the region index instead of the contig index are sorted, even where regions overlap.
    keys = make_loci(np.repeat(np.arange(len(indices)), sites.lengths), split_loci(sites.counts.loci)[1])
    start_rows, stop_rows = (np.searchsorted(keys, make_loci(regions, edge)[order]) for edge in (starts, ends - 1))
    if (stop_rows <= start_rows).any():
        raise _make_mismatch_error(run)
    scores, proportions, posteriors = (table.parse_floats(name)[order] for name in value_names)
    return Idmrs(Runs(start_rows, stop_rows), scores, proportions, posteriors, _read_alleles(run, table, order))


def _read_alleles(run: Run, table: Table, rows: I64) -> AlleleCalls:
    """Release 0.1.0 wrote no such columns."""
    number_columns = *HAPLOTYPE_COLUMNS, "allelic_p_value", "phase_set"
    if not {"label", *number_columns} <= set(table.columns):
        return AlleleCalls.make_undetermined(len(rows))
    if not set(table.columns["label"]) <= set(LABELS):
        raise _make_mismatch_error(run)
    labels = np.array([LABELS.index(label) for label in table.columns["label"]], np.int64)[rows]
    numbers = np.array([table.parse_floats(name)[rows] for name in number_columns])
    return AlleleCalls(labels, numbers[:2].T, *numbers[2:])
