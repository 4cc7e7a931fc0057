import importlib
import os

import numpy as np
import pytest
from hypothesis import settings

from published_tables import Publisher
from support import DEMO

os.environ["METHCENSUS_OFFLINE"] = "1"  # no test may download
os.environ["METHCENSUS_CACHE"] = str(DEMO / "no_cache")  # nor depend on the tables that the developer has cached
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=150)
settings.register_profile("long", deadline=None, max_examples=50_000)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def skip_narrow_figures(request, monkeypatch):
    """They take half of a report's time, so only the tests in report/ draw them."""
    if request.path.parent.name != "report":
        monkeypatch.setattr("methcensus.report.page.MAX_FIGURE_BYTES", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(20270104)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty directory. Returns what it printed to standard error."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, *arguments, status=0):
        main = importlib.import_module(f"methcensus.cli.{command.replace('-', '_')}").main
        try:
            actual = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            actual = stop.code
        printed = capsys.readouterr().err
        assert actual == status, printed
        return printed

    return run_command


@pytest.fixture
def publish(tmp_path_factory, monkeypatch):
    """A `Publisher`, whose generated files replace the published ones."""
    publisher = Publisher(tmp_path_factory.mktemp("mirror"), monkeypatch)
    monkeypatch.setenv("METHCENSUS_MIRROR", str(publisher.mirror))
    monkeypatch.setenv("METHCENSUS_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("METHCENSUS_OFFLINE")
    return publisher


@pytest.fixture
def demo_files(run, tmp_path):
    """Links to the demo's files, in the directory in which `run` works."""
    for path in DEMO.iterdir():
        (tmp_path / path.name).symlink_to(path)


@pytest.fixture
def assert_command_fails(run, tmp_path):
    """Run a command that must fail with one line and leave the directory as it was. Returns the line."""

    def run_failing_command(*arguments, status=1):
        before = set(tmp_path.rglob("*"))
        printed = run(*arguments, status=status)
        assert printed.count("\n") == 1 and ": error: " in printed
        assert set(tmp_path.rglob("*")) == before
        return printed

    return run_failing_command
