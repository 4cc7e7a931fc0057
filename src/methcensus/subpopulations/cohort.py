"""The i-DMRs of many samples: their counts, their recurrence, and their enrichment in features and around TSSs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from methcensus.core.coordinates import make_loci, match_contigs, require_same_assembly, translate_loci
from methcensus.core.dtypes import I64, I64x2, find_run_starts
from methcensus.core.errors import InputError
from methcensus.core.regions import Genes, Regions
from methcensus.subpopulations.options import FLANK_SIZE
from methcensus.subpopulations.sites import split_loci
from methcensus.subpopulations.solution import ALLELIC, SUBCLONAL, Solution

TSS_BIN_SIZE = 500
TSS_BINS = range(-FLANK_SIZE, FLANK_SIZE, TSS_BIN_SIZE)  # start offsets; upstream is negative
type Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class _SampleSummary:
    row: dict[str, Any]
    idmrs: Regions
    site_counts: I64x2  # (total, each feature, each TSS bin) × (all sites, sites in i-DMRs)


class IdmrCohort:
    """Samples are added one at a time, and only their i-DMRs and site counts are retained."""

    def __init__(self, genes: Genes | None, features: Mapping[str, Regions]) -> None:
        self._genes, self._features = genes, features
        self._samples: dict[str, _SampleSummary] = {}
        self._assemblies = {name: regions.assembly for name, regions in features.items()}
        self._assemblies["the genes"] = genes.assembly if genes else None
        self.contigs: list[str] = []
        self.assembly = require_same_assembly(self._assemblies)

    def add_sample(self, sample: str, solution: Solution) -> None:
        if sample in self._samples:
            raise InputError(f"two runs have the sample name {sample}. Set distinct names with hmm-deconv --sample.")
        sites, runs, prevalence = solution.sites, solution.idmrs.runs, solution.prevalence
        self._assemblies[f"sample {sample}"] = sites.regions.assembly
        self.assembly = require_same_assembly(self._assemblies)
        contigs = sites.counts.contigs
        self.contigs += [contigs[index] for index in np.flatnonzero(match_contigs(contigs, self.contigs) < 0)]
        contig_indices, positions = split_loci(sites.counts.loci)
        loci = make_loci(match_contigs(contigs, self.contigs)[contig_indices], positions)
        idmrs = Regions(self.contigs, loci[runs.starts], loci[runs.stops - 1] + 2, sites.list_region_names(runs.starts))
        n_split = int(np.count_nonzero(solution.n_profiles > 1))
        loci = np.sort(loci)
        loci = loci[find_run_starts(loci)]
        row = {"sample": sample, "sites": len(loci), "regions": len(sites.regions), "split": n_split}
        row |= {"share_split": round(n_split / len(sites.regions), 4), "idmrs": len(runs), "shared_idmrs": 0}
        minor = {"minor_fraction": prevalence.fractions, "low": prevalence.low, "high": prevalence.high}
        row |= {name: values[0] if values and prevalence.is_determined else np.nan for name, values in minor.items()}
        labels = solution.idmrs.alleles.labels
        row |= {"allelic_idmrs": int((labels == ALLELIC).sum()), "subclonal_idmrs": int((labels == SUBCLONAL).sum())}
        site_counts = np.c_[self._count_sites(loci), self._count_sites(loci[idmrs.overlaps_any(loci, loci + 1)])]
        self._samples[sample] = _SampleSummary(row, idmrs, site_counts)

    def build_sample_columns(self, shared: Regions) -> Columns:
        rows = [
            summary.row | {"shared_idmrs": int(shared.overlaps_any(summary.idmrs.starts, summary.idmrs.ends).sum())}
            for summary in self._samples.values()
        ]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def find_shared_intervals(self) -> tuple[Regions, list[list[str]]]:
        """The intervals that are in i-DMRs of at least two samples, and the samples with an i-DMR in each."""
        starts, ends = map(np.concatenate, zip(*(item.idmrs.merged for item in self._samples.values()), strict=True))
        edges = np.union1d(starts, ends)
        coverage = np.searchsorted(np.sort(starts), edges, "right") - np.searchsorted(np.sort(ends), edges, "right")
        bounds = edges[np.diff(coverage >= 2, prepend=False)]
        shared = Regions(self.contigs, bounds[::2], bounds[1::2], [""] * (len(bounds) // 2), self.assembly)
        samples: list[list[str]] = [[] for _ in range(len(shared))]
        for sample, summary in self._samples.items():
            intervals, idmrs = summary.idmrs.find_overlaps(shared.starts, shared.ends)
            for interval, idmr in dict(zip(intervals.tolist(), idmrs.tolist(), strict=True)).items():
                samples[interval].append(sample)
                shared.names[interval] = shared.names[interval] or summary.idmrs.names[idmr]
        return shared, samples

    def compute_enrichment(self) -> Columns:
        """Observed and expected counts of i-DMR sites in each feature. The sample `all` is the sum of the others."""
        labels = [(name, np.nan) for name in self._features] + [("TSS", start) for start in TSS_BINS if self._genes]
        counts = np.array([summary.site_counts for summary in self._samples.values()])
        expected_counts = counts[:, 1:, 0] * (counts[:, :1, 1] / counts[:, :1, 0])
        tables = np.dstack([counts[:, 1:], expected_counts])
        rows = []
        for sample, table in zip(["all", *self._samples], [tables.sum(axis=0), *tables], strict=True):
            for label, (n_sites, observed, expected) in zip(labels, table.tolist(), strict=True):
                ratio = round(float(np.log2(observed / expected)), 3) if observed else np.nan
                rows.append((sample, *label, int(n_sites), int(observed), round(expected, 1), ratio))
        names = "sample", "feature", "distance", "sites", "idmr_sites", "expected", "log2_ratio"
        return {name: [row[index] for row in rows] for index, name in enumerate(names)}

    def _count_sites(self, loci: I64) -> list[int]:
        counts = [
            int(regions.reindex_contigs(self.contigs).overlaps_any(loci, loci + 1).sum())
            for regions in self._features.values()
        ]
        return [len(loci), *counts, *(self._count_by_tss_bin(loci, self._genes).tolist() if self._genes else ())]

    def _count_by_tss_bin(self, loci: I64, genes: Genes) -> I64:
        """Bins the distance from the nearest TSS, measured in the direction of transcription."""
        tss = translate_loci(genes.tss, genes.contigs, self.contigs)
        order = np.argsort(tss, kind="stable")
        nearest = order[np.searchsorted((tss[order[:-1]] + tss[order[1:]]) // 2, loci)]
        bins = ((loci - tss[nearest]) * np.where(genes.forward[nearest], 1, -1) + FLANK_SIZE) // TSS_BIN_SIZE
        return np.bincount(bins[(bins >= 0) & (bins < len(TSS_BINS))], minlength=len(TSS_BINS))
