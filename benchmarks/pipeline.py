"""How the pipeline scales with samples, and a new container's overhead on a small task. Run `make images` first."""

import shutil
from pathlib import Path

from commands import DEMO, REFERENCE, iter_demo_commands
from harness import BENCHMARK_DIRECTORY, print_timing, run_jobs, time_command
from methcensus import __version__


def time_scaling(sizes=(100, 1_000, 10_000)):
    """Count files of 1,680 sites, from the sheet to the report, with no containers."""
    Path("samples").mkdir(exist_ok=True)
    rows = [f"s{n},{shutil.copy(DEMO / 'plasma_3.cov.gz', f'samples/s{n}.cov.gz')}\n" for n in range(max(sizes))]
    for size in sizes:
        Path("sheet.csv").write_text("sample,file\n" + "".join(rows[:size]))
        timing = time_command(
            "nextflow", "run", BENCHMARK_DIRECTORY.parent, "--input", "sheet.csv", *REFERENCE, repeats=1
        )
        n_tasks = Path("results/pipeline_info/trace.tsv").read_text().count("\n") - 1
        print_timing(f"Pipeline, {size:,} small samples in {n_tasks} tasks", timing)


def time_containers():
    """The last column is the time in a new container divided by the warm time on the host. Memory is the runtime's."""
    runtime = "podman" if shutil.which("podman") else "docker"
    mounts = [f"--volume={directory}:{directory}" for directory in (DEMO, Path.cwd())]
    for command in iter_demo_commands():
        tool = command[0]
        image = f"localhost/methcensus/{tool}:{__version__}"
        launcher = (runtime, "run", "--rm", *mounts, f"--workdir={Path.cwd()}", image)
        time_command(*command, repeats=1)  # fills the kernel cache
        timing = time_command(*command, repeats=5)
        print_timing(f"{tool} on the demo", timing, runtime, time_command(*launcher, *command, repeats=5))
    print_timing(f"{runtime} alone, running `true`", time_command(*launcher, "true", repeats=5))


if __name__ == "__main__":
    run_jobs(__doc__, [time_scaling, time_containers])
