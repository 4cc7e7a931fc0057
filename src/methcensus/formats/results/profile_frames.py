"""Fragments, true levels and inferred profiles as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from methcensus.core.coordinates import MAX_POSITION, make_loci
from methcensus.core.dtypes import I64, compute_offsets
from methcensus.core.errors import InputError
from methcensus.core.fragments import MAX_HAPLOTYPE, MAX_PHASE_SET, Fragments, encode_phases
from methcensus.formats.results.profile_truth import find_level_columns, list_level_columns
from methcensus.formats.results.profiles import STATE_LABELS, build_coordinate_columns, encode_states
from methcensus.formats.tables.dataframe import require_columns
from methcensus.simulation.subpopulations import Populations
from methcensus.subpopulations.sites import split_loci
from methcensus.subpopulations.solution import Solution


def _read_integers(column: pd.Series[Any], description: str, max_value: int = MAX_POSITION) -> I64:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not ((values >= 0) & (values <= max_value) & (values == np.floor(values))).all():
        raise InputError(f"in {description}, '{column.name}' must contain integers from 0 to {max_value:,}.")
    return values.astype(np.int64)


def _read_loci(frame: pd.DataFrame, description: str) -> tuple[list[str], I64]:
    contig_indices, contigs = pd.factorize(frame["chrom"])
    if frame.empty or contig_indices.min() < 0:
        raise InputError(f"{description} have no rows, or a row with no chrom.")
    return list(map(str, contigs)), make_loci(contig_indices, _read_integers(frame["start"], description))


def read_fragments_frame(frame: pd.DataFrame, description: str) -> Fragments:
    require_columns(frame, ("chrom", "start", "copies", "calls", "offsets"), description)
    contigs, starts = _read_loci(frame, description)
    calls, offsets = (frame[name].astype(str).tolist() for name in ("calls", "offsets"))
    lengths, characters = np.array(list(map(len, calls))), "".join(calls)
    if set(characters) - set("UM") or (lengths != [text.count(",") + 1 for text in offsets]).any():
        raise InputError("each fragment needs a U or an M in 'calls' for each of its 'offsets'.")
    loci = np.repeat(starts, lengths)
    loci += _read_integers(pd.Series(",".join(offsets).split(","), name="offsets"), description)
    methylated = np.frombuffer(characters.encode(), np.uint8) == ord("M")
    if not (copies := _read_integers(frame["copies"], description)).all():
        raise InputError("each fragment needs 'copies' of 1 or more.")
    phases = _read_phases(frame, description) if "haplotype" in frame else None
    return Fragments(contigs, compute_offsets(lengths), 2 * loci + methylated, copies, phases)


def _read_phases(frame: pd.DataFrame, description: str) -> I64:
    """A missing value or a missing `phase_set` column is 0."""
    tags = frame.reindex(columns=["haplotype", "phase_set"]).fillna(0)
    haplotypes = _read_integers(tags["haplotype"], description, MAX_HAPLOTYPE)
    return encode_phases(haplotypes, _read_integers(tags["phase_set"], description, MAX_PHASE_SET))


def read_populations_frame(frame: pd.DataFrame) -> Populations:
    names = find_level_columns(list(map(str, frame.columns)), "the truth")
    levels = frame[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise InputError("the true levels must be numbers from 0 to 1.")
    return Populations.from_rows(*_read_loci(frame, "the true levels"), levels, tuple(frame.attrs.get("fractions", ())))


def build_populations_frame(populations: Populations) -> pd.DataFrame:
    levels = dict(zip(list_level_columns(populations.levels.shape[1]), populations.levels.T, strict=True))
    frame = pd.DataFrame(build_coordinate_columns(populations.contigs, populations.loci, populations.loci + 2) | levels)
    frame.attrs["fractions"] = populations.fractions
    return frame


def build_profiles_frame(solution: Solution) -> pd.DataFrame:
    """The rows are grouped by region, whereas those of P.profiles.tsv.gz are sorted by position."""
    sites = solution.sites
    contigs, starts = split_loci(sites.counts.loci)
    regions = np.repeat(np.arange(len(sites.regions)), sites.lengths)
    columns = {
        "chrom": pd.Categorical.from_codes(contigs, pd.Index(sites.counts.contigs)),
        "start": starts,
        "end": starts + 2,
        "region": pd.Categorical.from_codes(regions, pd.Index(sites.regions.names)),
        "methylated": sites.counts.methylated,
        "total": sites.counts.total,
        "states": np.array(STATE_LABELS, object)[encode_states(solution)],
        "posterior": np.nan if solution.posteriors is None else solution.posteriors,
    }
    return pd.DataFrame(columns)
