import errno
from pathlib import Path

import pytest

from methcensus import InputError
from methcensus.formats.io.atomic_output import stage_outputs


def write_outputs(directory, texts, suffixes="ab"):
    with stage_outputs(f"{directory}/p", "tool", {}, suffixes, []) as outputs:
        for suffix, text in texts.items():
            outputs[suffix].write_text(text)


def read_outputs(directory):
    return {path.name[2:]: path.read_text() for path in directory.iterdir() if path.name != "p.qc.json"}


def test_a_failure_while_writing_keeps_the_earlier_results(tmp_path):
    write_outputs(tmp_path, {"a": "earlier"})
    with (
        pytest.raises(InputError, match="No space left"),
        stage_outputs(f"{tmp_path}/p", "tool", {}, "ab", []) as outputs,
    ):
        outputs["a"].write_text("later")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_outputs(tmp_path) == {"a": "earlier"}


def test_a_second_run_on_one_prefix_is_refused_and_the_first_finishes(tmp_path):
    with stage_outputs(f"{tmp_path}/p", "tool", {}, "a", []) as outputs:
        outputs["a"].write_text("first")
        with pytest.raises(InputError, match="another run"):
            write_outputs(tmp_path, {})
    assert read_outputs(tmp_path) == {"a": "first"}


def test_a_requested_output_of_an_earlier_run_does_not_pass_for_this_runs(tmp_path):
    write_outputs(tmp_path, {"b": "stale"})
    (tmp_path / ".p.partial").mkdir()
    (tmp_path / ".p.partial" / "p.b").write_text("half")
    write_outputs(tmp_path, {"a": "new"})
    assert read_outputs(tmp_path) == {"a": "new"}


def test_a_run_that_is_stopped_between_two_renames_can_be_repeated(tmp_path, monkeypatch):
    write_outputs(tmp_path, {"a": "1", "b": "1"})
    replace = Path.replace

    def replace_first_only(path, target):
        if target.name == "p.b":
            raise KeyboardInterrupt
        replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_first_only)
        write_outputs(tmp_path, {"a": "2", "b": "2"})
    write_outputs(tmp_path, {"a": "3", "b": "3"})
    assert read_outputs(tmp_path) == {"a": "3", "b": "3"}
