"""Other platforms, engines and ways to install reproduce a local run. scripts/check_platforms.sh runs these."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from methcensus import __version__
from pipeline.launcher import (
    SITE_CONFIG,
    Launcher,
    assert_same_results,
    assert_site_config_applied,
    commit_checkout,
    compute_max_error,
    copy_example_with_modules,
)
from support import DEMO, ROOT, get_real_data, read_table

pytestmark = pytest.mark.timeout(3600)
# As root in a virtual machine, Apptainer cannot keep all of root's capabilities.
APPTAINER_OPTIONS = ["--no-privs"] * (os.getuid() == 0)
# Without this checkout's commands and package.
ISOLATED_VARIABLES = {
    "PATH": os.pathsep.join(name for name in os.get_exec_path() if not Path(name, "read-call").exists()),
    "PYTHONPATH": "",
}


@pytest.fixture(scope="session")
def image_directory(runtime, tmp_path_factory):
    directory = tmp_path_factory.mktemp("apptainer")
    subprocess.run(
        [sys.executable, ROOT / "containers/build.py", f"--runtime={runtime}", f"--apptainer={directory}"], check=True
    )
    return directory


def run_with_profiles(profiles, launcher, image_directory, *arguments):
    launcher.write_file("site.config", f"apptainer.runOptions = '{' '.join(APPTAINER_OPTIONS)}'")
    launcher.run_pipeline(
        "-profile", profiles, "-c", "site.config", *arguments, NXF_APPTAINER_CACHEDIR=str(image_directory)
    )


def test_apptainer(demo, launcher, image_directory):
    run_with_profiles("test,apptainer", launcher, image_directory)
    assert_same_results(launcher, demo)
    assert all("apptainer exec" in wrapper for wrapper in launcher.read_wrapper_scripts())


def test_apptainer_compiles_no_kernel(image_directory):
    image = image_directory / f"localhost-methcensus-methcensus-{__version__}.img"
    command = ["apptainer", "exec", *APPTAINER_OPTIONS, "--cleanenv", "--no-home", f"--bind={ROOT}/containers:/mnt"]
    output = subprocess.check_output([*command, image, "python3", "/mnt/kernels.py"], text=True)
    assert output.endswith(" kernels were cached, and 0 compiled.\n")


def test_slurm_with_apptainer(demo, launcher, image_directory):
    run_with_profiles("test,slurm,apptainer", launcher, image_directory)
    assert_same_results(launcher, demo)
    assert all("#SBATCH" in wrapper for wrapper in launcher.read_wrapper_scripts())


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return commit_checkout(tmp_path_factory.mktemp("lab") / "methcensus")


def launch_from_git_url(repository, launcher, profile):
    """With a site's config, which sets ext.args. The demo has samples of two lanes."""
    options = ("-c", launcher.write_file("site.config", SITE_CONFIG), "--site_mapq", "11")
    variables = {"NXF_OFFLINE": "false", "NXF_ASSETS": str(launcher.directory / "assets"), **ISOLATED_VARIABLES}
    launcher.run_nextflow("run", f"file:{repository}/.git", "-profile", f"test,{profile}", *options, **variables)
    assert_site_config_applied(launcher)


def test_a_git_url_under_micromamba_installs_the_locked_versions(demo, repository, launcher):
    launch_from_git_url(repository, launcher, "micromamba")
    assert_same_results(launcher, demo)
    assert all("micromamba activate" in wrapper for wrapper in launcher.read_wrapper_scripts())
    (python,) = launcher.directory.glob("work/conda/*/bin/python")
    installed = subprocess.check_output([python, "-I", "-m", "pip", "list", "--format=freeze"], text=True)
    pins = set(installed.lower().replace("_", "-").split())
    locked = set(re.findall(r"^\S+==\S+", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    assert {pin.partition("==")[0] for pin in pins - locked} <= {"methcensus", "pip", "setuptools", "wheel"}
    assert any(pin.startswith("numba==") for pin in pins)


def test_a_git_url_under_a_container_runtime(demo, repository, runtime, launcher):
    launch_from_git_url(repository, launcher, runtime)
    assert_same_results(launcher, demo)


def test_copied_modules_run_with_conda(launcher):
    copy_example_with_modules(launcher.directory)
    launcher.write_file(".gitignore", "results/")  # also the name of one of our packages
    launcher.write_file("conda.config", "conda.enabled = true", "conda.useMicromamba = true")
    files = {"bams": "plasma_1.bam", "reference": "reference.tsv", "probes": "probes.tsv"}
    options = [f"--{name}={DEMO / file}" for name, file in files.items()]
    launcher.run_nextflow("run", "examples/include_module", "-c", "conda.config", *options, **ISOLATED_VARIABLES)
    assert compute_max_error(read_table(launcher.output_directory / "plasma_1.fractions.tsv"), "plasma_1") < 0.04
    assert list(launcher.directory.glob("work/conda/*/bin/read-call"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_by_pip_reaches_a_report(source, repository, tmp_path):
    def run_command(*command):
        subprocess.run(command, cwd=tmp_path, env=os.environ | ISOLATED_VARIABLES, check=True)

    run_command(sys.executable, "-m", "venv", "env")
    if source == "wheel":
        run_command("env/bin/pip", "wheel", "--quiet", "--no-deps", repository)
    (requirement,) = tmp_path.glob("*.whl") if source == "wheel" else [f"git+file://{repository}"]
    run_command("env/bin/pip", "install", "--quiet", "--no-compile", requirement)
    run_command("env/bin/regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv", "--prefix", "demo")
    run_command("env/bin/methcensus", "report", "demo", "--prefix", "demo")
    assert "donor_8" in (tmp_path / "demo.report.html").read_text()


@pytest.mark.skipif("NEWEST_NEXTFLOW" not in os.environ, reason="NEWEST_NEXTFLOW is not set")
def test_the_newest_engine_accepts_every_file_and_gives_the_same_results(demo, tmp_path):
    launcher = Launcher(tmp_path, os.environ["NEWEST_NEXTFLOW"])
    assert "had no errors" in launcher.lint_checkout()
    options = ("-c", launcher.write_file("site.config", SITE_CONFIG), "--site_mapq", "11")
    launcher.run_pipeline("-profile", "test", *options)
    assert_same_results(launcher, demo)
    assert_site_config_applied(launcher)


def test_real_files_give_the_same_results_on_every_platform(runtime, image_directory, tmp_path_factory):
    """Purified arrays build one reference. Pat files of tissues are fitted to a published atlas."""
    purified = pd.read_csv(get_real_data("arrays/purified/cimpleg_train_samples.tsv"), sep="\t")
    rows = [
        f"{r.sample},{get_real_data('arrays/purified/cimpleg_train.tsv.gz')},{r.cell_type}"
        for r in purified.itertuples()
    ]
    rows += [f"held_out,{get_real_data('arrays/purified/cimpleg_test.tsv.gz')},"]
    rows += [f"{path.name},{path}," for path in sorted(get_real_data("reads/uxm").glob("*.pat.gz"))]
    estimates = []
    for profiles in ("test", f"test,{runtime}", "test,apptainer", "test,slurm"):
        launcher = Launcher(tmp_path_factory.mktemp("real"))
        inputs = ("--input", launcher.write_file("sheet.csv", "sample,file,cell_type", *rows))
        run_with_profiles(
            profiles,
            launcher,
            image_directory,
            *inputs,
            "--reference",
            get_real_data("reads/uxm/Atlas.U25.l4.hg19.tsv.gz"),
        )
        estimates.append(read_table(launcher.output_directory / "methcensus.estimates.tsv"))
        assert launcher.read_fractions().notna().any(axis=1).all()
    for actual in estimates[1:]:
        pd.testing.assert_frame_equal(actual, estimates[0], atol=1e-6)
