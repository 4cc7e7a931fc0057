"""The images, and the isolation that cloud executors impose."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from methcensus import __version__
from pipeline.launcher import (
    SITE_CONFIG,
    TOOLS,
    assert_same_results,
    assert_site_config_applied,
    commit_checkout,
    compute_max_error,
)
from pipeline.registry import start_registry
from support import DEMO, ROOT, compute_max_difference, get_real_data, read_peer_fractions, read_table

ISOLATION_OPTIONS = ["--read-only", "--network=none", "--user=4321", "--env=HOME=/nowhere"]
pytestmark = pytest.mark.timeout(1800)  # the first test builds the images


@pytest.fixture(scope="module")
def registry(runtime, tmp_path_factory):
    if runtime != "podman":
        pytest.skip("only podman can redirect ghcr.io to a local registry")
    with start_registry(directory := tmp_path_factory.mktemp("registry")) as (address, variables):
        yield address, variables
    shutil.rmtree(directory)


def pull_from_github(launcher, name, excluded=()):
    """Leave the pipeline as `nextflow pull NAME` would. Returns the variable that makes Nextflow find it."""
    clone = commit_checkout(launcher.directory / "assets" / name, excluded)
    subprocess.run(["git", "-C", clone, "remote", "add", "origin", f"https://github.com/{name}.git"], check=True)
    return {"NXF_ASSETS": str(launcher.directory / "assets")}


def test_published_images_run_the_demo_isolated_on_a_site_config(demo, registry, launcher):
    """It also compares the two parsers, since a launch with -c uses the old one."""
    address, variables = registry
    publish = [sys.executable, ROOT / "containers/build.py", "--runtime=podman", f"--push={address}/some-lab/census"]
    subprocess.run(publish, env=os.environ | variables, check=True)
    # Without bin/, for which Nextflow would mount the common ancestor of bin/ and the task's directory.
    variables = variables | pull_from_github(launcher, "Some-Lab/census", excluded=["bin/"])
    isolation = [f"podman.runOptions = '{' '.join(ISOLATION_OPTIONS)}'", "process.stageInMode = 'copy'"]
    options = ("-c", launcher.write_file("site.config", SITE_CONFIG, *isolation), "--site_mapq", "11")
    try:
        launcher.run_nextflow("run", "Some-Lab/census", "-profile", "test,podman", *options, **variables)
    finally:
        names = [f"{host}/some-lab/census/{tool}:{__version__}" for host in ("ghcr.io", address) for tool in TOOLS]
        subprocess.run(["podman", "rmi", "--ignore", *names], capture_output=True)
    assert_same_results(launcher, demo)
    assert_site_config_applied(launcher)
    commands = [re.search("podman run .*", wrapper)[0] for wrapper in launcher.read_wrapper_scripts()]
    assert len(commands) == len(demo.list_tasks())
    for command in commands:
        assert "--read-only" in command and " ghcr.io/some-lab/census/" in command
        mounts = re.findall(r"-v ([^:]+):", command)
        assert mounts and all(mount.startswith(str(launcher.directory / "work")) for mount in mounts), command


def test_unpublished_images_stop_the_run_with_the_build_command(registry, launcher):
    variables = registry[1] | pull_from_github(launcher, "some-lab/fork")
    output = launcher.run_nextflow("run", "some-lab/fork", "-profile", "test,podman", expect_success=False, **variables)
    assert "manifest unknown" in output and not list(launcher.directory.glob("work/*/*"))
    (command,) = re.findall(r"^ *(make -C .*)", output, re.MULTILINE)
    recipe = subprocess.check_output([*command.split(), "--dry-run"], text=True)
    assert "containers/build.py --runtime 'podman' --registry 'ghcr.io/some-lab/fork'" in recipe


def test_the_users_commands_replace_three_tools(runtime, launcher):
    """The caller runs once a lane, in an image that the parameter names."""
    purified = pd.read_csv(DEMO / "purified_reads.csv")
    rows = [f"{row.sample},{DEMO / row.file},{row.cell_type}" for row in purified.itertuples()]
    rows += [f"P4/day 0,{DEMO}/lane_{number}/plasma_4.bam," for number in (1, 2)]
    rows += [
        f"cohort,{DEMO}/betas.csv,",
        *(f"{name}_array_1,{DEMO}/purified.csv,{name}" for name in purified["cell_type"]),
    ]
    shutil.copy(ROOT / "examples/least_squares.py", launcher.directory)
    shutil.copy(ROOT / "examples/mean_levels.py", launcher.directory)
    caller_image = f"localhost/methcensus/read-call:{__version__}"
    launcher.run_pipeline(
        *("-profile", runtime, "--input", launcher.write_file("sheet.csv", "sample,file,cell_type", *rows)),
        *("--caller", f"docker://{caller_image} read-call {{input}} --stdout | awk '{{print}}' > {{output}}"),
        *("--selector", "python3 ./mean_levels.py {samples} {input}"),
        *("--estimator", "python3 ./least_squares.py {input} {reference}", "--truth", DEMO / "truth_all.tsv"),
    )
    fractions = launcher.read_fractions()
    assert list(fractions.index) == [*(f"donor_{number}" for number in range(1, 9)), "P4/day 0"]
    assert compute_max_error(fractions, "P4/day 0", "plasma_4") < 0.05 > compute_max_error(fractions, "donor_1")
    assert set(read_table(launcher.output_directory / "accuracy.scores.tsv").index) == {"external"}
    assert "P4/day 0" in (launcher.output_directory / "methcensus.report.html").read_text()
    processes = Counter(task.split()[0] for task in launcher.list_tasks())
    assert not processes.keys() & {"READ_CALL", "CALL_PURIFIED", "MARKER_SELECT", "REGRESS_DECONV"}
    assert processes["USER_CALLER"] == sum(caller_image in text for text in launcher.read_wrapper_scripts()) == 8
    subprocess.run(["sha256sum", "-c", "pipeline_info/published.sha256"], cwd=launcher.output_directory, check=True)


def test_every_kernel_is_precompiled(runtime):
    image = f"localhost/methcensus/methcensus:{__version__}"
    script = f"--volume={ROOT}/containers/kernels.py:/kernels.py:ro"
    command = [runtime, "run", "--rm", *ISOLATION_OPTIONS, script, image, "python3", "/kernels.py"]
    kernel_count = sum(path.read_text().count("\n@kernel\n") for path in ROOT.glob("src/**/*.py"))
    assert subprocess.check_output(command, text=True) == f"{kernel_count} kernels were cached, and 0 compiled.\n"


def test_real_mixtures_equal_the_peers(runtime, launcher):
    launcher.write_file("sheet.csv", "sample,file", f"real,{get_real_data('arrays/salas2018_mix/mixtures.tsv.gz')}")
    inputs = ("--input", "sheet.csv", "--reference", get_real_data("arrays/salas2018_mix/reference.tsv.gz"))
    launcher.run_pipeline("-profile", runtime, *inputs, "--method", "rpc,nnls", "--raw")
    assert compute_max_difference(launcher.read_fractions(), read_peer_fractions("salas2018_rerun", "epidish")) < 1e-6
    estimates = read_table(launcher.output_directory / "methcensus.estimates.tsv").query("method == 'nnls'")
    nnls = estimates.pivot(columns="cell_type", values="fraction")
    assert compute_max_difference(nnls, read_peer_fractions("salas2018_rerun", "nnls")) < 1e-6


def test_cloud_tasks_fetch_a_reference_and_a_manifest_and_get_them_by_copy(runtime, launcher, tmp_path_factory):
    blood = get_real_data("arrays/bulk/liu2013_blood_50.tsv.gz")
    idat = get_real_data("idat/27k/4207113116_A_Grn.idat.gz")
    launcher.write_file("sheet.csv", "sample,file", f"real,{blood}", f"idat,{idat}")
    # The pipeline plans for a cloud. No plugin is loaded, and the selector runs every task here.
    selector = "process { withName: '.*' { executor = 'local'; stageInMode = 'copy' } }"
    overlap = "process { withName: REGRESS_DECONV { ext.args = '--min-overlap 0.05' } }"  # 27K has few of the markers
    launcher.write_file("cloud.config", "process.executor = 'awsbatch'", selector, overlap)
    mirror = tmp_path_factory.mktemp("mirror")
    for name in ("arrays/originals", "idat/manifests"):
        shutil.copytree(get_real_data(name), mirror, dirs_exist_ok=True, copy_function=shutil.copyfile)
        mirror.chmod(0o755)
    arguments = ("-profile", runtime, "-c", "cloud.config", "--input", "sheet.csv", "--reference", "blood")
    arguments += ("--mirror", mirror, "--method", "rpc", "--raw")
    variables = {"METHCENSUS_CACHE": str(launcher.directory / "cache"), "METHCENSUS_OFFLINE": "0"}
    variables |= {"NXF_PLUGINS_DEFAULT": "false", "AWS_EC2_METADATA_DISABLED": "true"}
    assert "images PUSH=REGISTRY" in launcher.run_pipeline(*arguments, expect_success=False, **variables)
    arguments += ("--registry", "localhost/methcensus")
    launcher.run_pipeline(*arguments, **variables)
    expected = read_peer_fractions("liu2013_blood_50_epidish", "epidish")
    assert compute_max_difference(launcher.read_fractions().drop("idat"), expected) < 1e-6
    assert read_table(launcher.output_directory / "arrays/idat.samples.tsv").loc["idat", "array"] == "27K"
    assert {"FETCH_REFERENCE (blood)", "FETCH_REFERENCE (27k-manifest)"} < set(launcher.list_tasks())
    assert not (launcher.directory / "cache").exists()
    launcher.run_pipeline(*arguments, "-resume", **variables)
    assert launcher.list_tasks() == []


def test_real_alignments_give_methyldackels_counts_but_for_variants(runtime, launcher):
    directory = get_real_data("reads/bisulfite")
    launcher.write_file(
        "sheet.csv", "sample,file", *(f"{suffix},{directory}/bwameth_pe.{suffix}" for suffix in ("bam", "cram"))
    )
    launcher.run_pipeline("-profile", runtime, "--input", "sheet.csv", "--fasta", directory / "ref.fa")
    expected = np.loadtxt(
        get_real_data("reads/expected/methyldackel/bwameth_pe.merged_CpG.bedGraph.gz"), usecols=(1, 4, 5), skiprows=1
    )
    expected[:, 2] += expected[:, 1]
    for suffix in ("bam", "cram"):
        actual = np.loadtxt(launcher.output_directory / f"calls/{suffix}.counts.tsv.gz", usecols=(1, 3, 4))
        qc = json.loads((launcher.output_directory / f"calls/{suffix}.qc.json").read_text())
        assert np.array_equal(actual, expected[np.isin(expected[:, 0], actual[:, 0])])
        assert len(expected) - len(actual) == qc["variant_sites"] < 0.01 * len(expected)
