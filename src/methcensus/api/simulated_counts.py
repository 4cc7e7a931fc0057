"""`methcensus simulate methylomes` and `simulate reads` as functions."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from methcensus.api.arguments import FileOrFrame, run_job
from methcensus.api.markers import CellTypes, convert_fractions, convert_sheet, pop_inputs
from methcensus.api.regions import CountSamples, convert_counts
from methcensus.api.results import Tables
from methcensus.jobs.simulation.simulate_methylomes import simulate_methylomes as simulate_methylomes_job
from methcensus.jobs.simulation.simulate_reads import simulate_reads as simulate_reads_job
from methcensus.simulation.options import MethylomeOptions, ReadMixtureOptions


@dataclass(frozen=True, repr=False)
class Methylomes(Tables):
    counts: dict[str, Any]  # each sample's DataFrame of counts; with `output`, of fragments, or the path of its BAM
    cell_types: dict[str, str]
    dmrs: pd.DataFrame
    held_out_counts: dict[str, pd.DataFrame]
    held_out_cell_types: dict[str, str]
    qc: dict[str, Any]


@dataclass(frozen=True, repr=False)
class ReadMixtures(Tables):
    samples: dict[str, Any]  # each mixture's DataFrame of counts or fragments, or the path of its BAM
    truth: pd.DataFrame  # mixtures × cell types
    qc: dict[str, Any]


def simulate_methylomes(
    types: int = MethylomeOptions.types, donors: int = MethylomeOptions.donors, **options: Any
) -> Methylomes:
    """Simulate purified samples of related cell types, as `methcensus simulate methylomes` does.

    Args:
        types: the number of cell types.
        donors: the number of samples per cell type.
        options: the command's other options, such as `dmrs`, `depth`, `evenness`, `held_out`, `output` and `seed`.
            The genome and BAM files are written only with `prefix`.
    """
    with run_job(simulate_methylomes_job, MethylomeOptions, options | {"types": types, "donors": donors}) as result:
        purified, held_out = result.value
        counts, held_out_counts = (dict(zip(g.cell_types, g.outputs.load_samples(), strict=True)) for g in result.value)
        dmrs = result.outputs["dmrs.bed"].load()
    return Methylomes(counts, purified.cell_types, dmrs, held_out_counts, held_out.cell_types, result.qc)


def simulate_reads(
    samples: CountSamples | None, fractions: int | FileOrFrame, cell_types: CellTypes | None = None, **options: Any
) -> ReadMixtures:
    """Mix purified counts, fragments or alignments, as `methcensus simulate reads` does.

    Args:
        samples, cell_types: as for `scan_udmrs`. The files may also be BAM, CRAM or SAM.
        fractions: the number of mixtures to draw; or their fractions, mixtures × cell types.
        options: the command's other arguments, such as `depth`, `regions`, `fasta` and `output`. BAMs require `prefix`.
    """
    inputs = pop_inputs(options, "fasta", "regions") | {"fractions": convert_fractions(fractions, options)}
    inputs |= {"counts": convert_counts(samples), "samples": convert_sheet(cell_types)}
    with run_job(simulate_reads_job, ReadMixtureOptions, options, **inputs) as result:
        truth = result.outputs["truth.tsv"].load().set_index("sample")
        return ReadMixtures(dict(zip(truth.index, result.value[0].load_samples(), strict=True)), truth, result.qc)


def mix_counts(
    samples: CountSamples | None, fractions: int | FileOrFrame, cell_types: CellTypes | None = None, **options: Any
) -> dict[str, pd.DataFrame]:
    """Each mixture's counts, drawn from the levels of purified samples: `simulate_reads` with `output="counts"`."""
    return simulate_reads(samples, fractions, cell_types, output="counts", **options).samples
