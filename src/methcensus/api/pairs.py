"""`ep-pairs` and `methcensus simulate molecules` as functions. `options` are the command's flags, as keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from methcensus.api.arguments import (
    File,
    FileOrFrame,
    Grouping,
    convert_input,
    convert_inputs,
    run_job,
    tabulate_groups,
)
from methcensus.api.results import FractionsResult, Tables, UnsavedRun
from methcensus.core.errors import InputError
from methcensus.formats.sequencing.molecules import read_molecules_frame
from methcensus.jobs.build_pairs import build_pairs as build_job
from methcensus.jobs.count_patterns import count_patterns as count_job
from methcensus.jobs.deconvolve_pairs import deconvolve_pairs as deconvolve_job
from methcensus.jobs.place_molecules import place_molecules as place_job
from methcensus.jobs.simulation.simulate_molecules import simulate_molecules as simulate_job
from methcensus.pairs.options import (
    DEFAULT_METHOD,
    BionanoOptions,
    BuildOptions,
    DeconvOptions,
    MoleculeSimulationOptions,
    PatternCountOptions,
)

type FilesOrFrames = FileOrFrame | Sequence[FileOrFrame]


@dataclass(frozen=True, repr=False)
class PairDeconvolution(FractionsResult):
    fractions: pd.DataFrame  # samples × sources, by the first method; NaN for a sample that failed
    estimates: pd.DataFrame  # one row per sample, method and source, with the 95% interval
    samples: pd.DataFrame  # status, reason, pairs used and goodness of fit, by the first method
    qc: dict[str, Any]
    sums: pd.DataFrame | None = None  # as `estimates`, with a row for each of `groups`


@dataclass(frozen=True, repr=False)
class SimulatedMolecules(Tables):
    samples: dict[str, pd.DataFrame]  # `pure_NAME` and `mix_000` to `mix_100`, as input for `count_patterns`
    truth: pd.DataFrame  # mixtures × sources
    links: pd.DataFrame | None  # of the synthetic chromosome, as input for `build_pairs`
    genes: pd.DataFrame | None
    qc: dict[str, Any]


def build_pairs(
    links: FilesOrFrames,
    genes: FileOrFrame | None = None,
    *,
    promoters: FileOrFrame | None = None,
    fasta: File | None = None,
    blacklist: FileOrFrame | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Build enhancer–promoter pairs, as `ep-pairs build` does. `attrs["qc"]` of the result counts the dropped links.

    Args:
        links: one or more files of links, or frames with `chrom`, `start`, `end` and `gene` (or ABC's columns).
        genes: an annotation, or a frame with `chrom`, `tss` (1-based), `strand` and `gene`.
        promoters: instead of `genes`, windows with `chrom`, `start`, `end` and `gene`.
        fasta: the genome, to drop elements with no measurable site.
        blacklist: regions to subtract from enhancers.
    """
    inputs = convert_inputs(genes=genes, promoters=promoters, fasta=fasta, blacklist=blacklist)
    with run_job(build_job, BuildOptions, options, links=_convert_list(links, "the links table"), **inputs) as result:
        frame = result.outputs["pairs.bedpe"].load()
    frame.attrs.update(assembly=result.qc["assembly"], qc=result.qc)
    return frame


def place_molecules(xmap: File, **options: Any) -> pd.DataFrame:
    """Map Bionano molecules to the genome, as `ep-pairs place` does: `id`, `chrom`, `start`, `end` and `labels`."""
    with run_job(place_job, BionanoOptions, options, xmap=convert_input(xmap)) as result:
        frame = result.outputs["molecules.tsv.gz"].load()
    frame.attrs.update(assembly=result.qc["assembly"], qc=result.qc)
    return frame


def count_patterns(molecules: FilesOrFrames, pairs: FileOrFrame, **options: Any) -> pd.DataFrame:
    """Count one sample's four patterns for each pair, as `ep-pairs count` does. Totals are in `attrs["qc"]`.

    Args:
        molecules: one or more XMAPs, molecule tables, fragment files or frames from `place_molecules`.
        pairs: from `build_pairs`, or BEDPE with the enhancer first.
    """
    sources = _convert_list(molecules, "the molecules", read_molecules_frame)
    with run_job(count_job, PatternCountOptions, options, molecules=sources, **convert_inputs(pairs=pairs)) as result:
        frame = result.outputs["patterns.tsv.gz"].load()
    frame.attrs.update(result.value, qc=result.qc)
    return frame


def deconvolve_pairs(
    samples: Mapping[str, FileOrFrame] | None = None,
    pure: Mapping[str, FilesOrFrames] | None = None,
    method: str | Sequence[str] = DEFAULT_METHOD,
    *,
    sheet: FileOrFrame | None = None,
    groups: Grouping | None = None,
    **options: Any,
) -> PairDeconvolution:
    """Estimate the fractions of pure sources in each sample, as `ep-pairs deconv` does.

    Args:
        samples: patterns by sample name, from `count_patterns` or the published script.
        pure: patterns by source, for two or more sources. A list of tables is summed.
        method: `auto`, `mle`, `kld`, `sse` or `projection`; a list of these; or `all`.
        sheet: further samples, with the columns `sample`, `file` and, for pure samples, `cell_type`.
        groups: sources to sum: a table with the columns `group` and `cell_type`, or a list for each group's name.
    """
    inputs = {"files": _convert_named(samples), "pure": _convert_named(pure), "samples": convert_input(sheet)}
    inputs |= convert_inputs(groups=tabulate_groups(groups))
    with run_job(deconvolve_job, DeconvOptions, options | {"method": method}, **inputs) as result:
        tables = {suffix.removesuffix(".tsv"): output.load() for suffix, output in result.outputs.items()}
    return PairDeconvolution(**tables, qc=result.qc, _run=UnsavedRun(result))


def simulate_molecules(pure: Mapping[str, FileOrFrame] | None = None, **options: Any) -> SimulatedMolecules:
    """Make training sets and a series of mixtures, as `methcensus simulate molecules` does.

    Args:
        pure: each source's molecules, in any form that `count_patterns` takes. By default they are synthetic.
    """
    sources = _convert_named(pure, "the molecules", read_molecules_frame) or None
    with run_job(simulate_job, MoleculeSimulationOptions, options, pure=sources) as result:
        frames = {suffix: output.load() for suffix, output in result.outputs.items()}
    links, genes = frames.pop("links.tsv", None), frames.pop("genes.gtf", None)
    samples = dict(zip(result.qc["molecules"], frames.values(), strict=True))
    return SimulatedMolecules(samples, pd.DataFrame(*result.value).rename_axis("sample"), links, genes, result.qc)


def _convert_list(values: FilesOrFrames, description: str, convert_frame: Any = convert_input) -> list[Any]:
    items = values if isinstance(values, Sequence) and not isinstance(values, str) else [values]
    if not items:
        raise InputError(f"an empty list was given for {description}.")
    names = [f"{description} {index}" for index in range(1, len(items) + 1)] if len(items) > 1 else [description]
    converters = (convert_frame if isinstance(item, pd.DataFrame) else convert_input for item in items)
    return [convert(item, name) for convert, item, name in zip(converters, items, names, strict=True)]


def _convert_named(
    values: Mapping[str, FilesOrFrames] | None, description: str = "the patterns", convert_frame: Any = convert_input
) -> list[tuple[str, Any]]:
    lists = {name: _convert_list(v, f"{description} of {name}", convert_frame) for name, v in (values or {}).items()}
    return [(name, item) for name, items in lists.items() for item in items]
