"""Read samples in any format at a reference's markers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from methcensus.core.coordinates import normalise_assembly_name, require_same_assembly
from methcensus.core.errors import InputError, format_names, require_unique
from methcensus.core.matrix import Matrix
from methcensus.core.parallel import map_in_parallel
from methcensus.deconvolution.log_odds import check_log_odds_base
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.samples import SampleLevels, convert_matrices, convert_reads
from methcensus.formats.detection import MATRIX, TALLIES, WIDE, detect_data_type
from methcensus.formats.microarray.sample_columns import derive_sample_name
from methcensus.formats.names import parse_format
from methcensus.formats.tables.stored import TableInput
from methcensus.loaders.marker_positions import PROBES_ADVICE, MarkerLocator
from methcensus.loaders.sample_matrix import read_sample_matrix

if TYPE_CHECKING:
    from methcensus.formats.genome.known_sites import GenomeSites
    from methcensus.loaders.marker_reader import MarkerFile, MarkerReader

type SampleFile = tuple[TableInput, str | None]  # with the sample's name, if that is not to be derived from the file


def load_samples(
    files: Sequence[SampleFile],
    plan: Plan,
    format: str | None,
    locator: MarkerLocator,
    fasta: Path | None,
    threads: int,
) -> tuple[list[SampleLevels], dict[str, str], dict[str, Any]]:
    """Returns the groups to fit, each sample's read error in input order (usually empty), and the QC.

    `locator` is for `plan.counted_reference`.
    """
    format = parse_sample_format(format)
    markers = {*plan.reference.levels.markers, *plan.reference.get_markers_by_probe()}
    lock, file_threads = RLock(), max(threads // len(files), 1)
    readers: dict[str | None, MarkerReader] = {}  # by the samples' assembly

    def get_marker_reader(path: Path, file_format: str) -> MarkerReader:
        from methcensus.loaders.marker_reader import find_assembly

        with lock:
            genome = get_genome()
        assembly = find_assembly(path, file_format, format, genome, locator)
        with lock:
            if assembly not in readers:
                readers[assembly] = _open_marker_reader(plan, locator, genome, assembly, path)
            return readers[assembly]

    def read_file(item: SampleFile) -> tuple[list[str], Matrix | MarkerFile | InputError]:
        file, name = item
        names = [name or derive_sample_name(file)]
        try:
            if isinstance(file, Path) and (file_format := detect_data_type(file, format, markers)) != MATRIX:
                reader = get_marker_reader(file, file_format)
                if file_format == WIDE:
                    return reader.read_wide(file)
                is_tallies = file_format == TALLIES
                return names, reader.read_tallies(file) if is_tallies else reader.read_calls(file, format, file_threads)
            matrix = read_sample_matrix(file, plan, markers, locator, file_threads)
            if plan.options.keep_going and not matrix.select_markers(markers).values.size:
                raise InputError(f"{matrix.source} has none of the reference's markers.")
            if not plan.is_for_subtypes:
                check_log_odds_base(matrix, plan)
            matrix = replace(matrix, columns=names) if name and len(matrix.columns) == 1 else matrix
            return matrix.columns, matrix
        except InputError as error:
            if not plan.options.keep_going:
                raise
            return names, error

    with ExitStack() as stack:
        get_genome = cache(partial(open_genome, fasta, stack))
        results = map_in_parallel(read_file, files, threads, "Reading samples", "files")
    matrices = [result for _, result in results if isinstance(result, Matrix)]
    sequenced = [(names, result) for names, result in results if not isinstance(result, Matrix | InputError)]
    assemblies = {file.qc["source"]: file.assembly for _, file in sequenced}
    is_mixed = (
        len(locator.qc) > 0
        and len({name and normalise_assembly_name(name) for name in assemblies.values()} - {None}) > 1
    )
    assembly = None if is_mixed else require_same_assembly(assemblies)  # each file had the markers on its own assembly
    groups, input_qc = convert_matrices(matrices, plan)
    warnings = [*_list_matrix_warnings(matrices, groups), *sorted(locator.warnings)]
    by_content: dict[tuple[bool, bool], list[tuple[list[str], MarkerFile]]] = {}
    for names, file in sequenced:  # counts, tallies and fragments are fitted to different forms of the reference
        by_content.setdefault((file.reads[0].is_majority, file.reads[0].majority is None), []).append((names, file))
        input_qc.append(file.qc)
        warnings += file.warnings
    for group in by_content.values():
        names, reads = [name for names, _ in group for name in names], [r for _, file in group for r in file.reads]
        groups.append(convert_reads(names, format_names((file.qc["source"] for _, file in group), 2), reads, plan))
    require_unique([name for names, _ in results for name in names], "sample", "the input")
    errors: dict[str, str] = {}
    for names, result in results:
        error = f"unreadable: {str(result).rstrip('.')}" if isinstance(result, InputError) else ""
        errors |= dict.fromkeys(names, error)
    position_qc = {"marker_positions": dict(sorted(locator.qc.items()))} if locator.qc else {}
    return groups, errors, {"assembly": assembly, **position_qc, "inputs": input_qc, "warnings": warnings}


def parse_sample_format(format: str | None) -> str | None:
    return format and parse_format(format, (MATRIX, TALLIES, WIDE))


def _list_matrix_warnings(matrices: Sequence[Matrix], groups: Sequence[SampleLevels]) -> list[str]:
    warnings = [warning for matrix in matrices for warning in matrix.warnings]
    for matrix in matrices:
        if columns := format_names(matrix.annotations):
            warnings.append(f"{matrix.source}: ignored the columns {columns}, which contain text or positions.")
    if total := sum(group.impossible_counts.sum() for group in groups):
        samples = format_names(group.names[index] for group in groups for index in group.impossible_counts.nonzero()[0])
        warnings.append(f"{total:,} values that their scale cannot produce count as missing, in {samples}.")
    return warnings


def _open_marker_reader(
    plan: Plan, locator: MarkerLocator, genome: GenomeSites | None, assembly: str | None, path: Path
) -> MarkerReader:
    from methcensus.loaders.marker_reader import MarkerReader  # imports numba, which a run on matrices must not

    reference, source = plan.counted_reference, plan.reference.levels.source
    if plan.is_transformed:
        raise InputError(f"sequencing data need a reference of levels from 0 to 1, which {source} is not.")
    if (regions := locator.get_regions(assembly, str(path))) is None:
        raise InputError(f"{source} has no positions, which sequencing data need. {PROBES_ADVICE}")
    needs_fragments = any(METHODS[name].needs == "fragments" for name in plan.methods)
    return MarkerReader(reference, regions, genome, needs_fragments, len(plan.reference.levels.markers))


def open_genome(fasta: Path | None, stack: ExitStack) -> GenomeSites | None:
    from methcensus.formats.genome.known_sites import open_genome_sites  # imports numba

    return stack.enter_context(open_genome_sites(fasta))
