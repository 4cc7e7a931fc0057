"""Score results of hmm-deconv against the true levels of a simulated sample."""

from collections.abc import Sequence
from pathlib import Path

from methcensus.core.result import Result
from methcensus.evaluation.profiles import score_profiles
from methcensus.formats.results.profile_truth import read_populations
from methcensus.formats.results.profiles import ProfiledSample, find_samples
from methcensus.jobs.job import Workspace, define_job, make_table_output
from methcensus.simulation.subpopulations import Populations
from methcensus.subpopulations.options import AccuracyOptions


@define_job("methcensus score subpopulations")
def score_subpopulations(
    workspace: Workspace, options: AccuracyOptions, runs: Sequence[str | ProfiledSample], truth: Path | Populations
) -> Result:
    samples = find_samples(runs)
    workspace.declare_outputs(["accuracy.tsv"])
    workspace.add_sources(sample.paths for sample in samples)
    populations = read_populations(truth).simplify_levels(options.binary, options.pure)
    rows = [
        {"sample": sample.name, "model": sample.model, **score_profiles(sample.load_solution(), populations)}
        for sample in samples
    ]
    output = make_table_output({name: [row[name] for row in rows] for name in rows[0]})
    return Result({"accuracy.tsv": output}, {"runs": len(samples), "true_sites": len(populations.loci)}, rows)
