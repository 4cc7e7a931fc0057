"""Special characters in names, corrupt samples, killed runs and resuming."""

import os
import re
import shutil
import signal

import pytest

from pipeline.launcher import Launcher, compute_max_error
from support import DEMO, ROOT, read_table

REFERENCE = ("--reference", DEMO / "reference.tsv", "--probes", DEMO / "probes.tsv")
SUMMARIES = ["GATHER (methcensus)", "REPORT (methcensus)"]
NAMES = {  # sample: the path of its copy of a demo file
    "007": "it's a; b.cov.gz",
    "$(touch x)": "$(touch y)/`touch z`.cov.gz",
    'Zoë "7"': "é ${HOME}/[a]*.bam",
    "=1+1": "S_1_val_1_bismark_bt2_pe.deduplicated.bismark.cov.gz",
    "-h <script>": "S.deduplicated.sorted.bam",
}


@pytest.fixture(scope="module")
def malformed_run(tmp_path_factory):
    """A sheet as a spreadsheet saves it, with a truncated BAM and a truncated count file."""
    launcher = Launcher(tmp_path_factory.mktemp("malformed_run"))
    for name in NAMES.values():
        (launcher.directory / name).parent.mkdir(exist_ok=True)
        shutil.copy(DEMO / ("plasma_1.bam" if name.endswith("bam") else "plasma_3.cov.gz"), launcher.directory / name)
    for name in ("plasma_1.bam", "plasma_3.cov.gz"):
        (launcher.directory / name).write_bytes((DEMO / name).read_bytes()[:5000])
    files = NAMES | {"bad reads": "plasma_1.bam", "bad counts": "plasma_3.cov.gz"}
    rows = (";".join('"' + cell.replace('"', '""') + '"' for cell in row) + "\r" for row in files.items())
    launcher.write_file("sheet.csv", "\ufeffMy study;\r", ";\r", " Sample ;FILE\r", *rows)
    return launcher, launcher.run_pipeline("--input", "sheet.csv", *REFERENCE, "--raw", "false", expect_success=False)


def test_names_and_paths_are_not_expanded(malformed_run):
    launcher, _ = malformed_run
    fractions = launcher.read_fractions().rename(lambda name: name.removeprefix("'"))
    assert list(fractions.index) == [*NAMES, "bad reads", "bad counts"]
    for sample, name in NAMES.items():
        assert compute_max_error(fractions, sample, "plasma_1" if name.endswith("bam") else "plasma_3") < 0.04
    assert not list(launcher.directory.rglob("[xyz]"))


def test_corrupt_samples_are_reported_and_the_others_published(malformed_run):
    launcher, output = malformed_run
    assert re.search(r"bad reads: read-call: error: .*truncated", output)
    assert re.search(r"bad counts: unreadable: .*truncated", output)
    failed = read_table(launcher.output_directory / "methcensus.samples.tsv").query("status == 'failed'")
    assert list(failed.index) == ["bad reads", "bad counts"] and failed["reason"].str.contains("truncated").all()
    assert "bad reads" in (launcher.output_directory / "methcensus.report.html").read_text()


def test_a_corrupt_purified_sample_stops_only_its_route(launcher):
    (launcher.directory / "truncated.bam").write_bytes((DEMO / "sorted/B.bam").read_bytes()[:5000])
    purified = [f"{name},{DEMO}/sorted/{name}_1.cov.gz,{name}" for name in ("NK", "CD4T")]
    rows = [f"cohort,{DEMO}/betas.csv,", f"plasma,{DEMO}/plasma_3.cov.gz,", "sorted_b,truncated.bam,B", *purified]
    launcher.write_file("sheet.csv", "sample,file,cell_type", *rows)
    assert "sorted_b: read-call: error" in launcher.run_pipeline(
        "--input", "sheet.csv", *REFERENCE[:2], expect_success=False
    )
    samples = read_table(launcher.output_directory / "methcensus.samples.tsv")
    assert "sorted_b" in samples.loc["plasma", "reason"] and samples.loc["donor_1", "status"] == "good"


def test_batches_retries_kills_and_resuming(launcher, tmp_path_factory):
    rows = [f"reads,{DEMO}/plasma_1.bam"]
    for index in range(100):
        rows.append(f"s{index},{shutil.copy(DEMO / 'plasma_3.cov.gz', launcher.directory / f's{index}.cov.gz')}")
    arguments = ("--input", launcher.directory / launcher.write_file("sheet.csv", "sample,file", *rows), *REFERENCE)
    arguments += ("--batch_size", 30)

    uninterrupted = Launcher(tmp_path_factory.mktemp("uninterrupted"))
    # Its first attempt is killed, and its second runs out of memory.
    failures = "['exit 137', 'echo read-call: error: out of memory. > .command.err; exit 1', '']"
    kill_config = f"process {{ withName: READ_CALL {{ beforeScript = {{ {failures}[task.attempt - 1] }} }} }}"
    uninterrupted.run_pipeline(*arguments, "-c", uninterrupted.write_file("kill.config", kill_config))
    assert uninterrupted.list_tasks("FAILED") == ["READ_CALL (reads)"] * 2
    assert len(uninterrupted.read_fractions()) == 101 and len(uninterrupted.list_tasks()) < 25

    with launcher.start_nextflow("run", ROOT, *arguments) as engine:
        submitted = (line for line in engine.stdout if "Submitted" in line)
        for _ in range(6):
            next(submitted)
        os.killpg(engine.pid, signal.SIGKILL)
    for published in launcher.output_directory.glob("fractions/*"):
        published.write_text("as if killed while copying")
    launcher.run_pipeline(*arguments, "-resume")
    assert launcher.list_tasks("CACHED")
    for path in uninterrupted.output_directory.rglob("*.*"):
        if path.parent.name != "pipeline_info":
            assert (
                path.read_bytes()
                == (launcher.output_directory / path.relative_to(uninterrupted.output_directory)).read_bytes()
            ), path

    launcher.write_file("sheet.csv", "sample,file", *rows[:50], f"added,{DEMO}/sorted/B.bam", *rows[50:])
    launcher.run_pipeline(*arguments, "-resume")
    (batch,) = (task for task in launcher.list_tasks() if task.startswith("REGRESS_DECONV (added"))
    assert launcher.list_tasks() == sorted(["READ_CALL (added)", batch, *SUMMARIES])
    assert launcher.read_fractions().loc["added", "B"] > 0.9
