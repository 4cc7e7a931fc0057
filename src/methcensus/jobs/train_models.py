"""Fit the parameters of hmm-deconv's models to methylomes of sorted cells."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus.core.coordinates import match_contigs, require_same_assembly, translate_loci
from methcensus.core.counts import Counts
from methcensus.core.options import Options
from methcensus.core.result import Output, Result
from methcensus.formats.io.external_sort import SpillFile, open_spill, split_into_bins
from methcensus.formats.results.trained import read_built_in_parameters, write_parameters
from methcensus.jobs.job import Workspace, define_job
from methcensus.loaders.sequenced_sample import SampleInput, open_sample
from methcensus.subpopulations.dxm_parameters import DxmTrainer
from methcensus.subpopulations.pair_counts import MIN_DEPTH, PairCounts, count_pairs
from methcensus.subpopulations.training import MIN_PAIR_SITES, TrainedModel, add_built_in_prior


@define_job("methcensus train")
def train_models(
    workspace: Workspace, options: Options, files: Iterable[SampleInput], format: str | None, fasta: Path | None
) -> Result:
    workspace.declare_outputs(["model.json"])
    trainer, inputs, warnings, assemblies, contigs = DxmTrainer(), [], [], {}, list[str]()
    spill: SpillFile[tuple[int, Counts]] = workspace.stack.enter_context(open_spill(workspace.temp_directory))
    for index, file in enumerate(files):
        with open_sample(file, format, fasta, workspace.temp_directory, workspace.threads) as sample:
            assemblies[sample.source] = sample.assembly
            require_same_assembly(assemblies)
            contigs += [sample.contigs[row] for row in np.flatnonzero(match_contigs(sample.contigs, contigs) < 0)]
            site_count = used_count = 0
            for counts in sample.iter_counts():
                site_count, used_count = site_count + len(counts), used_count + trainer.add_methylome(counts)
                counts = replace(counts, contigs=[], loci=translate_loci(counts.loci, counts.contigs, contigs))
                for bin_index, start, stop in split_into_bins(counts.loci):
                    spill.add_part(bin_index, (index, counts.take_rows(slice(start, stop))))
            inputs.append(sample.qc | {"sites_used": used_count, "sites_too_shallow": site_count - used_count})
            warnings += sample.warnings
    parameters, totals = TrainedModel(**vars(trainer.fit_parameters())), PairCounts.make_empty()
    for group_counts in workspace.workers.map(_count_group, spill.iter_groups()):
        totals = totals.add_counts(group_counts)
    if is_paired := totals.site_count >= MIN_PAIR_SITES:
        built_in = read_built_in_parameters().pair_counts
        assert built_in
        parameters = replace(parameters, pair_counts=add_built_in_prior(totals, built_in))
    else:
        warnings.append(
            f"only the dxm model is trained. The default model needs two methylomes that share {MIN_PAIR_SITES:,} "
            f"sites with a depth of at least {MIN_DEPTH}."
        )
    qc = {"inputs": inputs, "pairs_by_distance": trainer.step_counts.sum(axis=(1, 2)).tolist()}
    qc |= {"pair_sites": totals.site_count if is_paired else 0, "warnings": warnings}
    return Result({"model.json": Output(lambda path: write_parameters(path, parameters))}, qc, parameters)


def _count_group(group: list[tuple[int, Counts]]) -> PairCounts:
    """`group` has the index and the counts of each methylome in some genomic bins."""
    indices = sorted({index for index, _ in group})
    methylomes = [[counts for index, counts in group if index == selected] for selected in indices]
    return count_pairs([Counts.concatenate(parts).sum_by_locus() for parts in methylomes])
