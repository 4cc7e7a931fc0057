"""Write training sets and a series of mixtures, from pure samples' molecules or from synthetic ones."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.errors import InputError, require_unique
from methcensus.core.molecules import Molecules
from methcensus.core.result import Output, Result
from methcensus.formats.io.tabix import open_table_writer
from methcensus.formats.results.fractions import write_truth
from methcensus.formats.sequencing.fragments import encode_fragments, format_fragments_header
from methcensus.formats.sequencing.molecules import (
    MoleculeSource,
    make_molecules_frame,
    open_molecule_sources,
    write_molecules,
)
from methcensus.formats.tables.delimited import write_columns
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.pairs.options import BionanoOptions, MoleculeSimulationOptions
from methcensus.simulation.molecules import SimulatedChromosome, simulate_chromosome, simulate_series, split_samples

SUFFIXES = {True: "molecules.tsv.gz", False: "fragments.tsv.gz"}  # by whether the molecules are optical
GENE_LENGTH = 3000  # bp, in the GTF


@define_job("methcensus simulate molecules")
def simulate_molecules(
    workspace: Workspace, options: MoleculeSimulationOptions, pure: Sequence[tuple[str, Path | MoleculeSource]] | None
) -> Result:
    """The result's value is the truth: the fractions, and their row and column names."""
    sources = [name for name, _ in pure] if pure else [chr(ord("A") + index) for index in range(options.sources)]
    require_unique(sources, "source", "--pure")
    if len(sources) < 2 or any("/" in name for name in sources):
        raise InputError("give --pure for two or more sources, with no '/' in their names.")
    if pure:
        options.reject(["assay", "sources", "genes", "molecules", "differing", "linked", "efficiency"], "with --pure")
    else:
        options.reject_bionano_options("without --pure")
    mixtures = [f"mix_{round(100 * step / options.steps):03d}" for step in range(options.steps + 1)]
    names = [*(f"pure_{source}" for source in sources), *mixtures]
    suffixes = [f"{name}.{suffix}" for name in names for suffix in SUFFIXES.values()]
    workspace.declare_outputs([*suffixes, *([] if pure else ["links.tsv", "genes.gtf"]), "truth.tsv"])

    def get_path(suffix: str) -> Path:
        return workspace.get_path(suffix) if workspace.files else workspace.temp_directory / suffix

    def load_sample(path: Path) -> Any:
        (sample,) = open_molecule_sources([path], BionanoOptions(), workspace.temp_directory)
        return make_molecules_frame(sample.batches, assembly)

    rng, loaders = np.random.default_rng(options.seed), {}
    if pure:
        open_inputs = partial(open_molecule_sources, [path for _, path in pure], options, workspace.temp_directory)
        inputs = open_inputs()
        optical, assembly = (
            inputs[0].optical,
            require_same_assembly({source.name: source.assembly for source in inputs}),
        )
        sizes = [(source.name, sum(map(len, source.batches))) for source in inputs]
        series = split_samples(rng, sizes, [source.batches for source in open_inputs()], options.steps)
    else:
        optical, assembly = options.assay == "optical", None
        chromosome = simulate_chromosome(
            rng, options.genes, options.sources, options.differing, options.linked, options.assay
        )
        write_annotation(get_path("links.tsv"), get_path("genes.gtf"), chromosome)
        loaders["links.tsv"] = make_table_output(chromosome.tabulate_links()).load
        loaders["genes.gtf"] = make_table_output(chromosome.tabulate_genes()).load
        series = simulate_series(rng, chromosome, options.molecules, sorted(options.efficiency), options.steps)
    # The samples are streamed from one random generator, so they are written here in order, and loaded from the files.
    molecule_counts = {}
    for name, batches in zip(names, series.samples, strict=True):
        path = get_path(suffix := f"{name}.{SUFFIXES[optical]}")
        molecule_counts[name] = write_molecules(path, batches) if optical else _write_reads(path, batches, assembly)
        loaders[suffix] = partial(load_sample, path)
    write_truth(get_path("truth.tsv"), mixtures, sources, series.fractions)
    outputs = {suffix: Output(lambda _: None, load) for suffix, load in loaders.items()}
    return Result(outputs, {"molecules": molecule_counts}, (series.fractions, mixtures, sources))


def _write_reads(path: Path, batches: Iterable[Molecules], assembly: str | None) -> int:
    fragment_count = 0
    with open_table_writer(path, format_fragments_header(assembly), [], columns=None) as writer:
        for molecules in batches:
            writer.write_rows(encode_fragments(fragments := molecules.to_fragments()))
            fragment_count += len(fragments)
    return fragment_count


def write_annotation(links: Path, genes: Path, chromosome: SimulatedChromosome) -> None:
    """Write the links as an ABC table, and the genes as GTF."""
    write_columns(links, chromosome.tabulate_links())
    with genes.open("w") as stream:
        for chrom, tss, strand, name, gene_id in zip(*chromosome.tabulate_genes().values(), strict=True):
            start, end = (tss, tss + GENE_LENGTH) if strand == "+" else (tss - GENE_LENGTH, tss)
            attributes = f'gene_id "{gene_id}"; gene_type "protein_coding"; gene_name "{name}";'
            stream.write(f"{chrom}\tsimulated\tgene\t{start}\t{end}\t.\t{strand}\t.\t{attributes}\n")
