"""The manual's examples run and print what it shows, its links resolve, and it names all that the library exports.

With METHCENSUS_REFRESH_DOCS=1, a shown output that differs is replaced by the actual one.
"""

import json
import os
import re
import shutil
import tomllib
from functools import cache
from itertools import pairwise

import pandas as pd
import pytest

import methcensus
from doc_examples import (
    BLOCK,
    ENTRY_POINTS,
    expand_words,
    format_output,
    is_same_output,
    list_examples,
    replace_outputs,
    run_example,
    run_tool,
    split_pipeline,
)
from methcensus.cli import ep_pairs
from methcensus.cli import methcensus as dispatcher
from methcensus.cli.parser import Command
from methcensus.core.catalogue import find_published_table
from published_tables import link_originals
from support import DEMO, ROOT, get_real_data

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
CHECKED_BLOCKS = {"sh", "sh parse-only", "console", "console real-data", "python", "python real-data", "output"}
UNCHECKED_BLOCKS = {"text", "csv", "groovy"}  # formulas, and files that the reader writes
SUBCOMMANDS = {"methcensus": dispatcher.COMMANDS, "ep-pairs": ep_pairs.COMMANDS}
OTHER_PROGRAMS_FLAGS = {"--ffs", "--zero_based", "--mergeContext", "--methylKit", "--base"}
# The files that `real-data` blocks read, by the names that the manual gives them.
REAL_FILES = {
    "blood.tsv.gz": "arrays/bulk/liu2013_blood_50.tsv.gz",
    "placenta.tsv.gz": "truth/known_tissues/placenta.tsv.gz",
    "tumours.tsv.gz": "truth/tcga_lusc_purity/tumours.tsv.gz",
    "normals.tsv.gz": "truth/tcga_lusc_purity/normals.tsv.gz",
    "plasma.tsv.gz": "truth/metdecode_plasma/plasma_294.tsv.gz",
    "atlas.tsv.gz": "truth/metdecode_plasma/reference_294.tsv.gz",
    "bears": "idat/mammal40",
}


def parametrize_pages(*modes):
    pages = [page for page in PAGES if any(example.mode in modes for example in list_examples(page.read_text()))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def find_stale_outputs(text, mode):
    """Run the page's examples in order. Returns each one whose shown output differs, with its actual output."""
    namespace = {}
    outputs = [(example, run_example(example, namespace)) for example in list_examples(text) if example.mode == mode]
    return [
        (example, actual)
        for example, actual in outputs
        if example.shown is not None and not is_same_output(example.shown, actual)
    ]


def check_page(page, mode):
    stale = find_stale_outputs(text := page.read_text(), mode)
    if stale and os.environ.get("METHCENSUS_REFRESH_DOCS") == "1":
        page.write_text(replace_outputs(text, stale))
    elif stale:
        details = (f"$ {each.source}\nShown:\n{each.shown}Actual:\n{format_output(actual)}" for each, actual in stale)
        pytest.fail("\n".join([*details, "Rerun with METHCENSUS_REFRESH_DOCS=1, and reread the page."]), pytrace=False)


@parametrize_pages("")
def test_examples_on_the_demo(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DEMO, tmp_path / ("assets/demo" if page == README else "demo"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    check_page(page, "")


@pytest.fixture(scope="module")
def published_environment(tmp_path_factory):
    mirror = link_originals(tmp_path_factory.mktemp("mirror"))
    return {"METHCENSUS_MIRROR": str(mirror), "METHCENSUS_CACHE": str(tmp_path_factory.mktemp("cache"))}


@parametrize_pages("real-data")
def test_examples_on_real_data(page, published_environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("METHCENSUS_OFFLINE")
    for name, value in published_environment.items():
        monkeypatch.setenv(name, value)
    for name, path in REAL_FILES.items():
        (tmp_path / name).symlink_to(get_real_data(path))
    healthy = pd.read_csv("plasma.tsv.gz", sep="\t").filter(regex="^(chrom|start|end|Control)")
    healthy.to_csv("healthy.tsv", sep="\t", index=False)
    check_page(page, "real-data")


def check_published_names(arguments):
    """A value of --reference with no suffix is not a file."""
    for flag, value in pairwise(arguments):
        if flag in ("--reference", "--regions", "--probes", "--extend", "--subtypes") and "." not in value:
            assert value == "auto" or find_published_table(value), f"no published table is named {value}"


@cache
def read_pipeline_parameters():
    sections = json.loads((ROOT / "nextflow_schema.json").read_text())["$defs"].values()
    return {f"--{name}": schema for section in sections for name, schema in section["properties"].items()}


def check_nextflow_arguments(arguments):
    arguments = ["." if word == "GIT_URL" else word for word in arguments]
    assert arguments[0] == "run" and (ROOT / arguments[1] / "main.nf").exists()
    profiles = (ROOT / "nextflow.config").read_text().partition("profiles {")[2]
    for flag, value in zip(arguments, [*arguments[1:], None], strict=True):
        if flag == "-profile":
            assert set(value.split(",")) <= set(re.findall(r"^    '?([\w-]+)'? \{", profiles, re.MULTILINE))
        elif flag.startswith("--") and arguments[1] == ".":
            assert flag in read_pipeline_parameters(), f"the pipeline has no parameter {flag}"
            assert value in read_pipeline_parameters()[flag].get("enum", [value])
        elif flag.startswith("--"):
            assert f"params.{flag[2:]}" in (ROOT / arguments[1] / "main.nf").read_text()


def check_command_line(stage):
    """Check a command without running it. The caller has replaced `Command._run_job`."""
    program, *arguments = expand_words(stage)
    match program, arguments:
        case _ if program in ENTRY_POINTS:
            status, _, messages = run_tool(program, arguments)
            assert status == 0, messages
        case "nextflow", _:
            check_nextflow_arguments(arguments)
        case "make", [target]:
            assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        case "pip", ["install", requirement]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert requirement in (".", *(f".[{extra}]" for extra in extras))
        case "export", [assignment]:
            name = assignment.partition("=")[0]
            assert any(f'"{name}"' in path.read_text() for path in (ROOT / "src").rglob("*.py"))
        case ("python", [path, *_]) | ("snakemake", ["--snakefile" | "-s", path, *_]) | ("cp", ["-r" | "-RL", path, _]):
            assert (ROOT / path).exists()
        case _:
            raise AssertionError(f"check_command_line has no rule for: {stage}")
    check_published_names(arguments)


@pytest.fixture
def skip_jobs(monkeypatch):
    monkeypatch.setattr(Command, "_run_job", lambda command, arguments: None)


@parametrize_pages("parse-only", "real-data")
def test_commands_that_cannot_run_offline(page, skip_jobs):
    for example in list_examples(page.read_text()):
        if example.mode and example.language == "sh":
            stages = split_pipeline(example.source)
            # In a `real-data` block, other programs only display the results.
            for stage in (s for s in stages if example.mode == "parse-only" or s.split()[0] in ENTRY_POINTS):
                check_command_line(stage)


@pytest.mark.parametrize(
    "command",
    [
        "regress-deconv betas.csv --refrence blood",
        "regress-deconv betas.csv --reference plasma",
        "methcensus idat scans --recipe bmiq",
        "nextflow run . --samples sheet.csv",
        "nextflow run . -profile kubernetes",
        "nextflow run . --recipe bmiq",
        "make manual",
        "pip install '.[plots]'",
        "export METHCENSUS_HOME=/shared",
        "conda install methcensus",
    ],
)
def test_a_wrong_command_is_detected(command, skip_jobs):
    with pytest.raises(AssertionError):
        check_command_line(command)


@pytest.mark.parametrize(
    ("shown", "actual", "is_same"),
    [
        ("B    0.123  true", "B\t0.123457\ttrue\n", True),
        ("B 0.100 12.3%", "B 0.099999 12.4%", True),
        ("B 0.600", "B 0.5998239142", True),
        ("B 0.6", "B 0.6123456789", False),
        ("p 1.23e-12", "p 1.23458e-12", True),
        ("B 0.1234", "B 0.1236", False),
        ("B 0.1", "B 0.15", False),
        ("B 1", "B 0.5", False),
        ("p 1.2e-12", "p 1.2e-13", False),
        ("8 good", "7 good", False),
        ("8 good", "8 doubtful", False),
        ("donor_1 cg01", "donor_2 cg01", False),
        ("8 good", "8 good\nwarning", False),
    ],
)
def test_only_rounding_and_white_space_may_differ(shown, actual, is_same):
    assert is_same_output(shown, actual) == is_same


def test_stale_outputs_are_found_and_replaced():
    page = "```console\n$ echo 1\n1\n$ printf 'a\\tb\\n' | cat\n{}```\n\n```python\nprint(2)\n```\n```output\n{}```\n"
    stale = find_stale_outputs(text := page.format("a c\n", "3\n"), "")
    assert replace_outputs(text, stale) == page.format("a  b\n", "2\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_the_checks(page):
    programs = "|".join([*ENTRY_POINTS, "nextflow", "make", "pip", r"\$"])
    previous_kind = ""
    for kind, content in BLOCK.findall(page.read_text()):
        assert kind in CHECKED_BLOCKS | UNCHECKED_BLOCKS, f"unknown kind of block {kind!r}: {content}"
        assert kind != "output" or previous_kind.startswith("python"), f"no Python block precedes: {content}"
        if kind in UNCHECKED_BLOCKS:
            assert not re.search(rf"^({programs})[ :]", content, re.MULTILINE), f"use sh or console for: {content}"
        assert kind != "text" or re.search("[=►]", content), f"a text block must be a formula or a diagram: {content}"
        previous_kind = kind


@cache
def list_flags(tool, subcommand):
    _, help_text, _ = run_tool(tool, [*subcommand.split(), "--help"])
    return set(re.findall(r"(?<![\w-])--[\w-]+", help_text.decode()))


def test_flags_in_sentences_and_tables_exist():
    """Code that starts with a tool's name has only that command's flags. Other code has some command's."""
    commands = [(tool, name) for tool in ENTRY_POINTS for name in SUBCOMMANDS.get(tool, [""])]
    all_flags = set(read_pipeline_parameters()).union(
        OTHER_PROGRAMS_FLAGS, *(list_flags(*command) for command in commands)
    )
    unknown = []
    for page in PAGES:
        for section in re.split(r"^(?=#+ )", BLOCK.sub("", page.read_text()), flags=re.MULTILINE):
            if page.name == "moving.md" or re.match(
                r"#+ Moving", section
            ):  # its first column has other programs' flags
                section = re.sub(r"^\|[^|]*", "", section, flags=re.MULTILINE)
            for code in re.findall(r"`([^`]+)`", section):
                named = [command for command in commands if code.startswith(" ".join(command).strip() + " ")]
                flags = list_flags(*named[-1]) if named else all_flags
                if named or code.startswith(("--", "nextflow run . ")):
                    unknown += [f"{page.name}: {flag}" for flag in re.findall(r"--[\w-]+", code) if flag not in flags]
    assert not unknown, f"no command has these flags: {unknown}"


def test_the_library_page_names_every_export():
    text = (ROOT / "docs" / "library.md").read_text()
    assert [name for name in methcensus.__all__ if f"`{name}" not in text] == []
    assert all(getattr(methcensus, name) for name in methcensus.__all__)


def test_links():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in README.read_text()] == []
