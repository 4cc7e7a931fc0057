"""Launch Nextflow and read a run's outputs."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from support import DEMO, ROOT, read_table

TOOLS = sorted(path.name for path in (ROOT / "bin").iterdir() if path.is_file())
# For the demo's simulated samples: the maximum absolute error in any fraction, by the prefix of the sample's name.
TOLERANCES = {"donor": 0.02, "plasma": 0.04, "subject": 0.02, "map": 0.06, "nanopore": 0.06}
ENGINE_VARIABLES = {
    "NXF_ANSI_LOG": "false",
    "NXF_OFFLINE": "true",
    "NXF_DISABLE_CHECK_LATEST": "true",
    # The defaults from 26.04: parameters are strings, and the parser is the strict one, which also starts sooner.
    # Under it, a config of 25.04 cannot read the command line, so `-profile test` always has the demo's parameters.
    "NXF_DISABLE_PARAMS_TYPE_DETECTION": "true",
    "NXF_SYNTAX_PARSER": "v2",
}
SITE_CONFIG = """
params {
    config_profile_name = 'cluster'
    max_memory = 128.GB
    genomes = [GRCh38: [fasta: 'genome.fa']]
}
process {
    withName: READ_CALL {
        ext.args = { "--min-mapq ${params.site_mapq}" }
    }
}
"""


def skip_or_fail(reason):
    """CI sets METHCENSUS_REQUIRE_PIPELINE, so that a missing engine or container runtime fails the test."""
    if os.environ.get("METHCENSUS_REQUIRE_PIPELINE"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name):
    return shutil.which(name) or skip_or_fail(f"{name} is not on PATH")


def commit_checkout(directory, excluded=()):
    """Make `directory` a git repository with this checkout's files, committed or not."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1]:
        if not name.startswith(("tests/", "docs/", *excluded)) and (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name, follow_symlinks=False)
    return commit_directory(directory)


def commit_directory(directory):
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in ("init --quiet --initial-branch master", "add .", "commit --quiet --no-gpg-sign --message test"):
        subprocess.run([*git, *arguments.split()], check=True)
    return directory


def copy_example_with_modules(directory):
    """Copy examples/include_module and, as docs/pipeline.md says, only the two modules that it includes."""
    shutil.copytree(ROOT / "examples/include_module", directory / "examples/include_module")
    (directory / "modules").mkdir()
    modules = [ROOT / "modules/read_call", ROOT / "modules/regress_deconv"]
    subprocess.run(["cp", "-RL", *modules, directory / "modules"], check=True)


@dataclass(frozen=True)
class Launcher:
    """Runs Nextflow in `directory`: `engine`, the one on PATH, or else the one that `make engine` installs."""

    directory: Path
    engine: str | None = None

    def start_nextflow(self, *arguments, **variables):
        engine = self.engine or shutil.which("nextflow") or ROOT / ".tools" / "bin" / "nextflow"
        if not shutil.which(engine):
            skip_or_fail("Nextflow is not installed: run `make engine`")
        environment = ENGINE_VARIABLES | variables
        if not self.engine and {"-c", "-profile"} <= set(arguments):
            environment["NXF_SYNTAX_PARSER"] = "v1"  # the strict parser of 25.04 finds no profile if there is a -c
        capture = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [engine, *map(str, arguments)]
        # The umask lets a container's other user write in a task's directory.
        return subprocess.Popen(
            command, cwd=self.directory, env=os.environ | environment, umask=0, start_new_session=True, **capture
        )

    def run_nextflow(self, *arguments, expect_success=True, **variables):
        with self.start_nextflow(*arguments, **variables) as process:
            output = process.communicate()[0]
        assert (process.returncode == 0) == expect_success, output
        return output

    def run_pipeline(self, *arguments, **options):
        return self.run_nextflow("run", ROOT, *arguments, **options)

    def lint_checkout(self):
        """By relative paths, since 26.10 skips any path that has a directory called `work`."""
        modules = [path.relative_to(ROOT) for path in ROOT.glob("modules/*/main.nf")]
        names = ["main.nf", "nextflow.config", "conf", "subworkflows", "examples", *modules]
        return Launcher(ROOT, self.engine).run_nextflow("-log", self.directory / "lint.log", "lint", *names)

    def parse_inputs(self, plans=(), environments=()):
        """The output of read_sheets.nf, which also reads sheets/ and references/ in the launch directory."""
        cases = {"plans": dict(plans), "environments": environments}
        self.write_file("cases.json", json.dumps(cases, default=str))
        self.run_nextflow("run", Path(__file__).with_name("read_sheets.nf"))
        return json.loads((self.directory / "parsed.json").read_text())

    def write_file(self, name, *lines):
        (self.directory / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    @property
    def output_directory(self):
        return self.directory / "results"

    def read_fractions(self):
        return read_table(self.output_directory / "methcensus.fractions.tsv")

    def list_tasks(self, status="COMPLETED"):
        """The last launch's tasks that have `status`, as `PROCESS (tag)`."""
        trace = pd.read_csv(self.output_directory / "pipeline_info/trace.tsv", sep="\t")
        return sorted(name.rpartition(":")[2] for name in trace["name"][trace["status"] == status])

    def read_wrapper_scripts(self):
        """The script with which the engine ran each task."""
        return [path.read_text() for path in self.directory.glob("work/*/*/.command.run")]


def compute_max_error(fractions, sample, truth_sample=None):
    truth = read_table(DEMO / "truth_all.tsv").loc[truth_sample or sample]
    return fractions.loc[sample].fillna(0).sub(truth, fill_value=0).abs().max()


def assert_demo_recovered(launcher):
    fractions = launcher.read_fractions()
    assert sorted(fractions.index) == sorted(read_table(DEMO / "truth_all.tsv").index)
    for sample in fractions.index:
        assert compute_max_error(fractions, sample) < TOLERANCES[sample.split("_")[0]], sample


def assert_site_config_applied(launcher):
    """For a demo that was launched with SITE_CONFIG and --site_mapq 11."""
    parameters = json.loads((launcher.output_directory / "calls/plasma_4.qc.json").read_text())["parameters"]
    assert parameters["min_mapq"] == 11 and parameters["fragments"] and len(parameters["lanes"]) == 1
    assert "max_memory" not in (launcher.output_directory / "pipeline_info/params.json").read_text()


def assert_same_results(actual, expected):
    """Allows rounding errors: an image's kernels use fewer vector instructions than those compiled on the host."""
    names = [
        {path.relative_to(run.output_directory) for path in run.output_directory.rglob("*") if path.is_file()}
        for run in (actual, expected)
    ]
    assert names[0] == names[1]
    tables = ("methcensus.estimates.tsv", "accuracy.scores.tsv", "subpopulations/all.cohort.tsv")
    for name in (*tables, "methcensus.sums.tsv", "study/composition.comparison.tsv"):
        pd.testing.assert_frame_equal(
            read_table(actual.output_directory / name), read_table(expected.output_directory / name), atol=1e-6
        )
    for name in (name for name in names[0] if name.name.endswith((".counts.tsv.gz", ".reference.tsv", ".bedpe"))):
        assert (actual.output_directory / name).read_bytes() == (expected.output_directory / name).read_bytes(), name
