"""nf-core's linter on the parameter schema and the modules, with no network. scripts/check_platforms.sh runs these."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pipeline.launcher import commit_directory
from support import ROOT

pytestmark = pytest.mark.skipif("NF_CORE_MODULES" not in os.environ, reason="NF_CORE_MODULES is not set")
# The rules that are only for modules in nf-core's own repository, and why ours differ.
INAPPLICABLE_RULES = {
    "docker_tag": "the registry is that of whichever repository is launched",
    "singularity_tag": "Apptainer converts the same image",
    "environment_yml_valid": "the package is in no index, so pip installs it from a path",
    "main_nf_ext_key": "ext.pipeline_args leaves ext.args to the user",
    "main_nf_meta_key": "a sample's name is kept apart from its file name",
    "main_nf_module_no_punctuation": "the directories' names are documented",
    "main_nf_version_topic": "workflows that include the modules read versions.yml",
    "when_exist": "Nextflow 26.10 deprecates the section",
}


def run_linter(directory, *arguments):
    variables = {"NFCORE_NO_VERSION_CHECK": "1", "COLUMNS": "400", "PYTHONPATH": ""}
    variables |= {name: str(directory.parent / name) for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    command = ["unshare", "--net", "nf-core", *arguments]
    capture = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=directory, env=os.environ | variables, **capture)


def test_the_parameter_schema(tmp_path):
    result = run_linter(tmp_path, "pipelines", "schema", "lint", ROOT / "nextflow_schema.json")
    assert result.returncode == 0 and "schema looks valid" in result.stdout, result.stdout
    # `$id` must be the address of the file in one GitHub repository.
    assert not re.search(r"ERROR|WARNING(?!.*`\$id`)", result.stdout), result.stdout


def test_the_modules(tmp_path):
    """They are copied into a repository with nf-core's layout, which is also the linter's remote."""
    repository = tmp_path / "repository"
    module_names = sorted(path.parent.name for path in ROOT.glob("modules/*/main.nf"))
    for name in module_names:
        target = repository / "modules/methcensus" / name
        shutil.copytree(ROOT / "modules" / name, target, ignore=shutil.ignore_patterns("package"))
    for schema in Path(os.environ["NF_CORE_MODULES"]).glob("modules/*-schema.json"):
        shutil.copy(schema, repository / "modules")
    (repository / "tests/config").mkdir(parents=True)
    for name in ("nextflow.config", "main.nf"):
        (repository / "tests/config" / name).touch()
    (repository / ".nf-core.yml").write_text("repository_type: modules\norg_path: methcensus\n")
    commit_directory(repository)
    shutil.copytree(repository, tmp_path / "remote")
    output = run_linter(repository, "modules", "--git-remote", "../remote", "lint", "--all").stdout
    failures = re.findall(r"│ (\w+) +│ \S+ +│ (\w+): (.*?) *│", output.partition("Failed")[2])
    assert sorted({name for name, *_ in failures}) == module_names, output
    assert [failure for failure in failures if failure[1] not in INAPPLICABLE_RULES] == []
