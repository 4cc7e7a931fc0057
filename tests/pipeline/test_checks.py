"""Validation before any task starts, and the consistency of the pipeline's files."""

import json
import re

import pytest

from pipeline.launcher import SITE_CONFIG
from support import DEMO, ROOT

SCHEMA = json.loads((ROOT / "nextflow_schema.json").read_text())
RULES = {name: rule for group in SCHEMA["$defs"].values() for name, rule in group["properties"].items()}


def test_help_lists_every_parameter(launcher):
    output = launcher.run_pipeline("--help", NXF_SYNTAX_PARSER="v1")
    assert re.findall(r"^  --(\w+)", output, re.MULTILINE) == list(RULES)
    assert not launcher.output_directory.exists()


def test_every_parameter_error_is_reported(launcher):
    launcher.write_file("site.config", SITE_CONFIG, "params.normalize = 'qn'")
    launcher.write_file("params.yml", "samplesheet: sheet.csv")
    output = launcher.run_pipeline(
        *("-c", "site.config", "-params-file", "params.yml", "--site_mapq=11", "--max_memory=8GB", "--genome=hg38"),
        "--refrence=x",
        "--method=rcp",
        "--reference=bloood",
        "--batch_size=0",
        "--raw=maybe",
        "--components=1",
        "--ploidy=2,7",
        "--unknowns=21",
        "--truth",
        expect_success=False,
    )
    assert not list(launcher.directory.glob("work/*/*"))
    assert sorted(re.findall(r"no parameter --(\w+)", output)) == ["genome", "normalize", "refrence", "samplesheet"]
    for message in (
        "There is no parameter --refrence. Did you mean --reference?",
        "--input is missing",
        "--method cannot be 'rcp'",
        "--reference names 'bloood', which is not a file or one of auto, blood,",
        "--batch_size must be an integer of at least 1, not '0'",
        "--raw must be true or false",
        "--components cannot be '1'. It must be auto or an integer from 2 to 20",
        "--ploidy must be a number from 1 to 10, not '2,7'",
        "--unknowns must be an integer from 0 to 20, not '21'",
        "--truth needs a value",
    ):
        assert message in output


def test_a_published_atlas_needs_no_probes(launcher):
    sheet = launcher.write_file("sheet.csv", "sample,file", f"a,{DEMO}/plasma_1.bam")
    arguments = ("--input", sheet, "--reference", "uxm-u25-hg19", "-stub")
    launcher.run_pipeline(*arguments, METHCENSUS_CACHE="", XDG_CACHE_HOME=str(launcher.directory / "cache"))
    (staged_cache,) = launcher.directory.glob("work/*/*/cache")
    assert "FETCH_LOCALLY (uxm-u25-hg19)" in launcher.list_tasks()
    assert staged_cache.resolve() == launcher.directory / "cache/methcensus/references"


def test_the_schema_has_the_defaults_of_the_config():
    block = (ROOT / "nextflow.config").read_text().split("params {")[1].split("}")[0]
    defaults = {name: json.loads(text.replace("'", '"')) for name, text in re.findall(r"(\w+) = (.*)", block)}
    implicit_defaults = {"boolean": False}
    assert defaults == {name: rule.get("default", implicit_defaults.get(rule["type"])) for name, rule in RULES.items()}


@pytest.mark.parametrize(
    ("pattern", "example"),
    [
        (r"instanceof\s+[\w.]+\s*\?", "x instanceof Collection ? x : [x]"),  # a syntax error from 26.04
        (r"(?m)^workflow\b.*\n(?:(?: .*)?\n)*? +return\b", "workflow {\n    return null"),  # an error from 26.10
        (r"(?m)^    when:$", "    when:"),  # deprecated from 26.10
        (r"\bstoreDir\b", "storeDir = 'cache'"),  # deprecated from 26.10
    ],
)
def test_no_script_uses_syntax_that_only_later_engines_reject(pattern, example):
    """Nextflow 25.04 accepts these, also under its strict parser."""
    paths = [ROOT / "main.nf", ROOT / "nextflow.config"]
    for directory in ("conf", "modules", "subworkflows", "examples", "tests"):
        paths += [path for path in (ROOT / directory).rglob("*") if path.name.endswith((".nf", ".config", ".nf.test"))]
    assert re.search(pattern, example)
    assert [str(path) for path in paths if re.search(pattern, path.read_text())] == []


@pytest.mark.parametrize(
    ("executor", "software"),
    [("awsbatch", "docker"), ("google-batch", "conda"), ("azurebatch", "singularity"), ("k8s", "micromamba")],
)
def test_profiles_that_are_not_run_resolve(executor, software, launcher):
    settings = launcher.run_nextflow(
        "config", "-flat", "-profile", f"{software},{executor}", ROOT, NXF_SYNTAX_PARSER="v1"
    )
    assert f"process.executor = '{executor}'" in settings and "process.maxRetries = 2" in settings
    assert f"\n{software.replace('micromamba', 'conda')}.enabled = true" in settings and "WARN" not in settings
