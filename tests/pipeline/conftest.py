import fcntl
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.launcher import Launcher, skip_or_fail
from support import ROOT


@pytest.fixture
def launcher(tmp_path):
    return Launcher(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo without containers. It is run once for all of pytest-xdist's workers."""
    temp_directory = tmp_path_factory.getbasetemp()
    launcher = Launcher((temp_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else temp_directory) / "demo")
    launcher.directory.mkdir(exist_ok=True)
    with (launcher.directory / "finished").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not Path(marker.name).read_text():
            launcher.run_pipeline("-profile", "test")
            marker.write("yes")
    return launcher


@pytest.fixture(scope="session")
def runtime():
    """The name of a container runtime that has this checkout's images."""
    for name in ("podman", "docker"):
        if shutil.which(name) and subprocess.run([name, "info"], capture_output=True).returncode == 0:
            break
    else:
        skip_or_fail("neither podman nor docker is available")
    if not os.environ.get("METHCENSUS_BASE_IMAGE"):
        pull = subprocess.run(
            [name, "pull", runpy.run_path(ROOT / "containers/build.py")["DEFAULT_BASE"]], capture_output=True
        )
        if pull.returncode:
            skip_or_fail("the base image cannot be pulled, and METHCENSUS_BASE_IMAGE is not set")
    subprocess.run([sys.executable, ROOT / "containers" / "build.py", "--runtime", name], check=True)
    return name
