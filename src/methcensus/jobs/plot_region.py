"""Plot the levels and inferred profiles of one region."""

from methcensus.core.result import Output, Result
from methcensus.formats.results.profiles import ProfiledSample, find_single_sample
from methcensus.jobs.job import Workspace, define_job
from methcensus.report.charts import use_report_style
from methcensus.report.rendering import render_figure
from methcensus.report.sections.profiles import make_region_figure
from methcensus.subpopulations.options import RegionPlotOptions


@define_job("methcensus plot-region")
def plot_region(workspace: Workspace, options: RegionPlotOptions, source: str | ProfiledSample, region: str) -> Result:
    sample, suffix = find_single_sample(source), f"region.{options.image}"
    workspace.declare_outputs([suffix])
    workspace.stack.enter_context(use_report_style())  # must still be active when the figure is saved
    name = sample.find_region(region)
    solution = sample.load_solution([name])
    index = solution.sites.regions.names.index(name)
    figure = make_region_figure(solution, index)
    qc = {"region": name, "sites": int(solution.sites.lengths[index]), "profiles": int(solution.n_profiles[index])}
    return Result({suffix: Output(lambda path: path.write_bytes(render_figure(figure, options.image)))}, qc, figure)
