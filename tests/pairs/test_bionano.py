import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus.api.pairs import count_patterns, place_molecules
from methcensus.formats.tables import column_parser
from support import get_real_data
from synthetic_maps import CONTIG_LENGTH, read_labels, write_bedpe, write_bionano

OUTPUT_FILE = "methcensus.molecules.tsv.gz"


@pytest.mark.parametrize("number_both_colours", [False, True])
def test_labels_map_to_their_true_positions(run, rng, tmp_path, monkeypatch, number_both_colours):
    monkeypatch.setattr(column_parser, "CHUNK_BYTES", 700)
    truth = write_bionano(rng, tmp_path / "x", number_both_colours=number_both_colours)
    run("ep-pairs", "place", "x.xmap")
    actual = read_labels(OUTPUT_FILE)
    assert actual.keys() == truth.keys()
    assert max(np.abs(actual[molecule_id] - truth[molecule_id]).max() for molecule_id in truth) <= 1


def test_xmap_molecule_table_and_frame_give_equal_counts(run, rng, tmp_path):
    write_bionano(rng, tmp_path / "x", 60)
    pairs = write_bedpe(
        tmp_path / "p",
        [("1", start, start + 9000, start + 20_000, start + 29_000) for start in range(0, 10**6, 30_000)],
    )
    run("ep-pairs", "place", "x.xmap")
    for molecules in (OUTPUT_FILE, place_molecules("x.xmap")):
        pd.testing.assert_frame_equal(count_patterns("x.xmap", pairs), count_patterns(molecules, pairs))


def test_the_highest_confidence_alignment_is_used(run, rng, tmp_path):
    truth = write_bionano(rng, tmp_path / "x", 2)
    header, first, second = Path("x.xmap").read_text().splitlines(keepends=True)
    secondary = first.replace("\t30\t9M", "\t20\t9M").rpartition("\t")[0] + "\t(1,1)(2,2)\n"
    Path("x.xmap").write_text(header + secondary + first + secondary + second.replace("\t30\t9M", "\t11.9\t9M"))
    run("ep-pairs", "place", "x.xmap")
    assert np.abs(read_labels(OUTPUT_FILE)[1] - truth[1]).max() <= 1
    dropped = json.loads(Path("methcensus.qc.json").read_text())["dropped"]
    assert (dropped["lesser_alignments"], dropped["below_min_confidence"], dropped["maps_not_aligned"]) == (2, 1, 0)


@pytest.mark.parametrize("option", ["--query-cmap", "--reference-cmap"])
def test_cmap_of_another_run_is_rejected(assert_command_fails, rng, tmp_path, option):
    write_bionano(rng, tmp_path / "x")
    write_bionano(rng, tmp_path / "y")
    other_cmap = f"y_{option[2]}.cmap"
    assert f"{other_cmap} does not match x.xmap" in assert_command_fails(
        "ep-pairs", "place", "x.xmap", option, other_cmap
    )


@pytest.mark.parametrize(
    ("name", "corrupt_text", "message"),
    [
        ("x_q.cmap", lambda text: text[: text.index("\n20\t") + 1], "lacks 1 of the 20 aligned"),
        ("x_q.cmap", lambda text: text[: text.rindex("\n20\t") + 1], "truncated"),
        ("x_key.txt", lambda text: text.replace(str(CONTIG_LENGTH), "77"), "is not the key"),
        ("x.xmap", lambda text: text.replace(")(", ")(x", 1), "not a list like"),
        ("x.xmap", lambda text: text.replace("\t30\t9M", "\t3\t9M"), "passes --min-confidence"),
        ("x.xmap", lambda text: "\n".join(line.partition("9M")[0] for line in text.split("\n")), "XMAP 0.2"),
    ],
)
def test_corrupt_files_are_rejected(assert_command_fails, rng, tmp_path, name, corrupt_text, message):
    write_bionano(rng, tmp_path / "x")
    Path(name).write_text(corrupt_text(Path(name).read_text()))
    assert message in assert_command_fails("ep-pairs", "place", "x.xmap")


def test_pairs_beyond_the_contig_end_are_rejected(assert_command_fails, rng, tmp_path):
    write_bionano(rng, tmp_path / "x")
    write_bedpe(
        tmp_path / "p", [("chr1", CONTIG_LENGTH, CONTIG_LENGTH + 500, CONTIG_LENGTH + 9000, CONTIG_LENGTH + 9500)]
    )
    assert "another assembly" in assert_command_fails("ep-pairs", "count", "x.xmap", "--pairs", "p")


def test_label_errors_are_at_most_those_of_the_published_converter(run):
    directory = get_real_data("enhancer-promoter/bionano_two_channel")
    run("ep-pairs", "place", directory / "two.xmap.gz")
    truth, actual, published = map(
        read_labels, (directory / "two_truth.tsv.gz", OUTPUT_FILE, directory / "expected_labels.tsv.gz")
    )
    assert actual.keys() == published.keys()
    actual, published = (
        np.concatenate([np.abs(labels[key] - truth[key]) for key in labels]) for labels in (actual, published)
    )
    assert (np.quantile(actual, [0.5, 0.99]) <= np.quantile(published, [0.5, 0.99])).all()


def test_labels_of_real_maps_stay_within_the_contig(run, assert_command_fails):
    directory = get_real_data("enhancer-promoter/bionano_ecoli")
    assert "one colour" in assert_command_fails("ep-pairs", "place", directory / "ecoli.xmap.gz")
    run("ep-pairs", "place", directory / "ecoli.xmap.gz", "--label-channel", 1)
    for labels in (actual := read_labels(OUTPUT_FILE)).values():  # both align best to scaffold3
        assert len(labels) > 50 and labels[0] >= 0 and labels[-1] < 1_684_760
    assert len(actual) == 2
