"""Run every timing benchmark. Some inputs are slow to generate. Arguments are passed to each script."""

import subprocess
import sys

from harness import BENCHMARK_DIRECTORY

SCRIPTS = (
    "arrays",
    "idats",
    "methods",
    "association",
    "reads",
    "count_files",
    "atlases",
    "references",
    "cohorts",
    "markers_sequencing",
    "subpopulations",
    "pairs",
    "commands",
    "pipeline",
    "interfaces",
    "growth",
)

if __name__ == "__main__":
    for script in SCRIPTS:
        print(f"\n{script}.py", flush=True)
        subprocess.run([sys.executable, BENCHMARK_DIRECTORY / f"{script}.py", *sys.argv[1:]], check=True)
