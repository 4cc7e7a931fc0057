"""The catalogue's references that `--reference auto` can choose, and the samples' levels at their markers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from methcensus.core import catalogue
from methcensus.core.catalogue import PublishedTable
from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError, format_names
from methcensus.core.matrix import Matrix
from methcensus.core.reference import LEVEL, Reference
from methcensus.deconvolution.options import MIN_OVERLAP, MIN_READ_OVERLAP, FitOptions
from methcensus.deconvolution.plan import Plan
from methcensus.deconvolution.reference import prepare_reference
from methcensus.deconvolution.reference_selection import Candidate, score_reference
from methcensus.formats.detection import MATRIX, detect_data_type
from methcensus.formats.io.download import UnreachableError, fetch_table, is_cached, needs_acceptance
from methcensus.formats.results.reference import read_reference
from methcensus.loaders.marker_positions import MarkerLocator
from methcensus.loaders.samples import SampleFile, load_samples, parse_sample_format

LICENCE_REASON = "its licence is for research only, and needs --accept-licence."


@dataclass(frozen=True)
class CandidateLevels:
    entry: PublishedTable
    reference: Reference
    levels: Floats  # samples × the reference's markers, NaN where missing
    molecules: Floats  # the same shape; infinite for a matrix
    min_overlap: Floats  # of each sample

    def take_samples(self, rows: list[int]) -> CandidateLevels:
        return CandidateLevels(
            self.entry, self.reference, self.levels[rows], self.molecules[rows], self.min_overlap[rows]
        )

    def score_samples(self, invert: bool = False) -> Candidate:
        is_background = np.isin(self.reference.cell_types, list(self.entry.background))
        levels = 1 - self.levels if invert else self.levels
        scores = score_reference(self.reference.levels.values, is_background, levels, self.molecules, self.min_overlap)
        return Candidate(self.entry.name, str(self.entry.sample_type), scores)


@dataclass(frozen=True)
class CandidateLoader:
    files: Sequence[SampleFile]
    options: FitOptions
    format: str | None
    probes: Path | None
    fasta: Path | None
    threads: int

    def load_candidates(self) -> tuple[list[str], list[CandidateLevels], dict[str, str]]:
        """The samples' names, the candidates, and by name the reason why each other candidate cannot be scored."""
        references, skipped = self._fetch_references()
        # The files are read once for all references of probes, and once for each atlas of regions.
        groups = [{entry: reference for entry, reference in references.items() if not reference.regions}]
        groups += [{entry: reference} for entry, reference in references.items() if reference.regions]
        names, candidates, errors = list[str](), [], []
        for group in filter(None, groups):
            try:
                names, loaded = self._load_group(group, names)
                candidates += loaded
            except InputError as error:
                errors.append(error)
                skipped |= dict.fromkeys((entry.name for entry in group), str(error))
        if not candidates:
            advice = f"'methcensus references fetch {catalogue.AUTO}' caches them all"
            cause = errors[0] if errors else f"no reference is available ({advice}): {next(iter(skipped.values()), '')}"
            restricted = [name for name, reason in skipped.items() if reason == LICENCE_REASON]
            note = f" With --accept-licence, {format_names(restricted)} would be tried too." if restricted else ""
            raise InputError(f"{cause}{note}")
        return names, candidates, skipped

    def _fetch_references(self) -> tuple[dict[PublishedTable, Reference], dict[str, str]]:
        declared_format = parse_sample_format(self.format)
        has_reads = any(self._is_sequenced(file, declared_format) for file, _ in self.files)
        references, skipped, network_error = {}, {}, ""
        for entry in catalogue.CATALOGUE:
            if not entry.sample_type or (entry.assembly and not has_reads):
                continue
            if needs_acceptance(entry) and not self.options.accept_licence:
                skipped[entry.name] = LICENCE_REASON
            elif network_error and not is_cached(entry):
                skipped[entry.name] = network_error
            else:
                try:
                    reference = read_reference(fetch_table(entry, self.options.accept_licence), entry.name)
                    references[entry] = prepare_reference(reference, FitOptions())[0]
                except InputError as error:
                    skipped[entry.name] = str(error)
                    network_error = str(error) if isinstance(error, UnreachableError) else network_error
        return references, skipped

    @staticmethod
    def _is_sequenced(file: object, declared_format: str | None) -> bool:
        try:
            return isinstance(file, Path) and detect_data_type(file, declared_format, ()) != MATRIX
        except InputError:  # `load_samples` reports it
            return False

    def _load_group(
        self, group: dict[PublishedTable, Reference], names: list[str]
    ) -> tuple[list[str], list[CandidateLevels]]:
        """`names` gives the order of the samples, if an earlier group has been loaded."""
        reference = next(iter(group.values()))
        if not reference.regions:
            probes = sorted(
                {key for each in group.values() for key in each.get_markers_by_probe() or each.levels.markers}
            )
            reference = Reference(Matrix(probes, [], np.zeros((len(probes), 0)), "a reference of probes"))
        # As for subtypes, the fit to this reference is no evidence of the samples' scale.
        qc = {"source": reference.levels.source}
        plan = Plan(reference, self.options, (), ("none",), qc, is_transformed=False, is_for_subtypes=True)
        probes_path = None if reference.regions else self.probes
        locator = MarkerLocator(reference, probes_path, self.options.accept_licence, reference.measure == LEVEL)
        sample_groups, read_errors, _ = load_samples(self.files, plan, self.format, locator, self.fasta, self.threads)
        if not sample_groups:
            raise InputError("no sample could be read. {}: {}.".format(*next(iter(read_errors.items()))))
        if locator.qc and reference.measure != LEVEL:  # a UXM atlas is published for each assembly, so none is lifted
            return names, []
        sample_rows = {name: row for row, name in enumerate(names or read_errors)}
        levels = np.full((len(sample_rows), len(reference.levels.markers)), np.nan)
        molecules, min_overlap = np.full(levels.shape, np.inf), np.full(len(levels), MIN_OVERLAP)
        for samples in sample_groups:
            indices = [index for index, name in enumerate(samples.names) if name in sample_rows]
            rows = [sample_rows[samples.names[index]] for index in indices]
            levels[np.ix_(rows, samples.rows)] = samples.levels["none"][indices]
            if samples.reads and rows:
                molecules[rows], min_overlap[rows] = [samples.reads[i].molecules for i in indices], MIN_READ_OVERLAP
        if self.options.min_overlap is not None:
            min_overlap[:] = self.options.min_overlap
        columns = {marker: column for column, marker in enumerate(reference.levels.markers)}
        return list(sample_rows), [
            CandidateLevels(entry, each, *_take_markers(each, columns, levels, molecules), min_overlap)
            for entry, each in group.items()
        ]


def _take_markers(
    reference: Reference, columns: dict[str, int], levels: Floats, molecules: Floats
) -> tuple[Floats, Floats]:
    """A marker of several probes has their mean level, and the molecules of its deepest probe."""
    groups = reference.probes or [[marker] for marker in reference.levels.markers]
    indices = [columns[key] for group in groups for key in group]
    start_indices = np.cumsum([0, *map(len, groups[:-1])])
    counts = np.add.reduceat(~np.isnan(levels[:, indices]), start_indices, axis=1, dtype=float)
    totals = np.add.reduceat(np.nan_to_num(levels[:, indices]), start_indices, axis=1)
    return totals / np.where(counts > 0, counts, np.nan), np.maximum.reduceat(molecules[:, indices], start_indices, 1)
