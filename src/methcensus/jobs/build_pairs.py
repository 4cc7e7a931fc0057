"""Build enhancer–promoter pairs. With a FASTA file, elements that have no measurable site are dropped."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from methcensus.core.coordinates import get_contig_indices, get_positions, recognise_assembly, require_same_assembly
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError, UsageError
from methcensus.core.regions import Regions
from methcensus.core.result import Result
from methcensus.formats.genome.genes import read_genes
from methcensus.formats.genome.links import read_links, read_promoters
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.metadata import format_metadata
from methcensus.formats.results.pairs import tabulate_pairs
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.pairs import building
from methcensus.pairs.options import MOTIFS, BuildOptions
from methcensus.pairs.tables import UNKNOWN

if TYPE_CHECKING:
    from methcensus.formats.genome.fasta import Fasta


@define_job("ep-pairs build")
def build_pairs(
    workspace: Workspace,
    options: BuildOptions,
    links: Sequence[TableInput],
    genes: TableInput | None,
    promoters: TableInput | None,
    fasta: Path | None,
    blacklist: TableInput | None,
) -> Result:
    if not (annotation := genes or promoters) or (genes and promoters):
        raise UsageError("give exactly one of --genes and --promoters.")
    if promoters:
        options.reject(["upstream", "downstream", "all_genes"], "with --promoters")
    workspace.declare_outputs(["pairs.bedpe"])
    link_sets = list(map(read_links, links))
    if promoters:
        targets = building.Targets.from_windows(*read_promoters(promoters), str(promoters))
    else:
        targets = building.Targets.from_genes(read_genes(annotation, not options.all_genes), str(genes), options)
    assemblies = {"--assembly": options.assembly, targets.source: targets.promoters.assembly}
    assemblies |= {link_set.source: link_set.elements.assembly for link_set in link_sets}
    count_sites = None
    if fasta:
        from methcensus.formats.genome.fasta import open_fasta

        genome = workspace.stack.enter_context(open_fasta(fasta, workspace.temp_directory))
        assemblies[str(fasta)] = recognise_assembly(genome.contigs, genome.lengths)
        count_sites = partial(_count_sites, genome, MOTIFS[options.assay])
    assembly, excluded_regions = require_same_assembly(assemblies), read_regions(blacklist) if blacklist else None
    pairs, dropped = building.build_pairs(link_sets, targets, options, excluded_regions, count_sites)
    has_unknown_sites = (pairs.sites == UNKNOWN).any()
    qc = {
        "genes": {"used": len(targets.ids), "dropped": targets.dropped},
        "assembly": assembly,
        "links": {"read": sum(len(link_set.genes) for link_set in link_sets), "dropped": dropped},
        "pairs": len(pairs),
        "promoters": len(set(pairs.promoters.starts.tolist())),
        "enhancers": len(set(pairs.enhancers.starts.tolist())),
        "median_distance": int(np.median(pairs.distances)),
        "warnings": ["without --fasta, elements that have no measurable site are kept."] if has_unknown_sites else [],
    }
    output = make_table_output(tabulate_pairs(pairs), format_metadata("pairs", {"assembly": assembly}))
    return Result({"pairs.bedpe": output}, qc, building.describe_dropped_links(dropped))


def _count_sites(fasta: Fasta, motif: bytes, regions: Regions) -> I64:
    mapped = regions.reindex_contigs(fasta.contigs)
    contigs, starts, ends = get_contig_indices(mapped.starts), get_positions(mapped.starts), get_positions(mapped.ends)
    if (is_outside := (contigs < 0) | (starts >= fasta.lengths[contigs])).any():
        row = int(np.argmax(is_outside))
        locus = f"{regions.contigs[int(get_contig_indices(regions.starts)[row])]}:{get_positions(regions.starts)[row]}"
        raise InputError(f"{fasta.path} does not contain {locus}. Give links, genes and a genome of one assembly.")
    intervals = list(zip(contigs.tolist(), starts.tolist(), ends.tolist(), strict=True))
    counts = {
        interval: fasta.fetch_bases(*interval).tobytes().upper().count(motif) for interval in dict.fromkeys(intervals)
    }
    return np.array([counts[interval] for interval in intervals], np.int64)
