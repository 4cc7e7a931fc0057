"""Summarise the results of hmm-deconv over many samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from methcensus.core.errors import require_unique
from methcensus.core.options import Options
from methcensus.core.result import Result
from methcensus.formats.genome.genes import read_genes
from methcensus.formats.genome.regions import read_regions
from methcensus.formats.metadata import format_metadata
from methcensus.formats.results.profiles import ProfiledSample, build_coordinate_columns, find_samples
from methcensus.formats.tables.stored import TableInput
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.subpopulations.cohort import IdmrCohort


@define_job("methcensus cohort")
def summarise_cohort(
    workspace: Workspace,
    options: Options,
    runs: Sequence[str | ProfiledSample],
    genes: Path | None,
    features: Sequence[Path] | Mapping[str, TableInput],
) -> Result:
    samples = find_samples(runs)
    if not isinstance(features, Mapping):
        names = [Path(path.name.removesuffix(".gz")).stem for path in features]
        require_unique(names, "file", "--features")
        features = dict(zip(names, features, strict=True))
    suffixes = ["cohort.tsv", "shared.bed", *(["enrichment.tsv"] if genes or features else [])]
    workspace.declare_outputs(suffixes, features.values())
    workspace.add_sources(sample.paths for sample in samples)
    feature_regions = {name: read_regions(file) for name, file in features.items()}
    cohort = IdmrCohort(read_genes(genes) if genes else None, feature_regions)
    for sample in samples:
        cohort.add_sample(sample.name, sample.load_solution())

    intervals, carriers = cohort.find_shared_intervals()
    shared = build_coordinate_columns(intervals.contigs, intervals.starts, intervals.ends) | {"region": intervals.names}
    shared |= {"count": list(map(len, carriers)), "samples": list(map(",".join, carriers))}
    summary, enrichment = cohort.build_sample_columns(intervals), cohort.compute_enrichment()
    metadata = format_metadata("shared-idmrs", {"assembly": cohort.assembly})
    outputs = make_table_output(summary), make_table_output(shared, metadata), make_table_output(enrichment)
    methods = sorted({f"{sample.model} on {sample.evidence}" for sample in samples})
    warning = f"the runs used different methods ({', '.join(methods)}), so their counts are not comparable."
    warnings = [warning] if len(methods) > 1 else []
    qc = {"samples": len(samples), "idmrs": sum(summary["idmrs"]), "shared": len(intervals), "warnings": warnings}
    return Result(dict(zip(suffixes, outputs, strict=False)), qc, (summary, shared, enrichment))
