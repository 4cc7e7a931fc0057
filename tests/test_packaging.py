import importlib.metadata
import re
import runpy
import subprocess
import sys
import tomllib

import pytest

from methcensus import __version__
from support import DEMO, ROOT, compute_max_difference, read_table

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
COMMANDS = PROJECT["scripts"]
UV = ROOT / ".tools" / "uv" / "bin" / "uv"
GENERATOR = runpy.run_path(ROOT / "scripts/generate_pipeline_files.py")
generate_files = GENERATOR["generate_files"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_no_numeric_library(command):
    arguments = [sys.executable, "-X", "importtime", ROOT / "bin" / command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(f"usage: {command}")
    assert not re.search("numpy|pandas|numba", result.stderr)


def test_generated_pipeline_files_are_current():
    outdated = [name for name, text in generate_files().items() if (ROOT / name).read_text(encoding="utf-8") != text]
    outdated += [str(link) for link in GENERATOR["list_module_links"]() if not link.exists()]
    assert outdated == [], "run scripts/generate_pipeline_files.py"


def test_the_conda_environment_pins_every_dependency_and_no_development_tool():
    pins = dict(re.findall(r"- ([\w-]+)==(\S+)", (ROOT / "modules/environment.yml").read_text()))
    assert {re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"]} < pins.keys()
    assert pins["llvmlite"] == importlib.metadata.version("llvmlite") and not pins.keys() & {"pytest", "mypy", "jgo"}


def test_the_generator_replaces_every_mention_of_the_version():
    generated = generate_files("99.0.0")
    paths = [ROOT / "nextflow.config", *ROOT.glob("conf/*"), *ROOT.glob("modules/**/*.*")]
    for path in (path for path in paths if not path.is_symlink()):
        original = path.read_text(encoding="utf-8")
        updated = generated.get(path.relative_to(ROOT).as_posix(), original)
        assert __version__ not in updated and updated.count("99.0.0") == original.count(__version__), path


def test_the_package_requires_the_pinned_python_version():
    assert PROJECT["requires-python"] == f">={(ROOT / '.python-version').read_text().strip()}"


@pytest.mark.skipif(not UV.exists(), reason="uv is installed by `make install`")
def test_a_wheel_works_outside_the_checkout(tmp_path):
    def run_command(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run_command(UV, "build", "--quiet", "--python", sys.executable, "--no-build-isolation", "--out-dir", tmp_path, ROOT)
    run_command(UV, "venv", "--quiet", "--python", sys.executable, "env")
    run_command(
        UV, "pip", "install", "--quiet", "--python", "env", "-c", ROOT / "requirements.lock", *tmp_path.glob("*.whl")
    )
    for command in COMMANDS:
        assert run_command(f"env/bin/{command}", "--version").strip() == __version__
    run_command("env/bin/regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv", "--prefix", "demo")
    truth = read_table(DEMO / "truth.tsv").assign(unknown=0)
    assert compute_max_difference(read_table(tmp_path / "demo.fractions.tsv"), truth) < 0.02
