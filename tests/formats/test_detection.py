import pickle

import pytest

from methcensus.formats.detection import detect_content
from support import DEMO


@pytest.mark.parametrize(
    ("name", "expected"),
    [("betas.csv", "matrix"), ("plasma_3.cov.gz", "calls"), ("plasma_1.bam", "unknown"), ("genome.fa", "unknown")],
)
def test_content_is_detected_on_positive_evidence_only(name, expected):
    assert detect_content(DEMO / name) == expected


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (b"\x26\xfc\x8f\x88" + bytes(60), "a bigWig file"),
        (pickle.dumps({"a": 1}), "a Python pickle"),
        ((DEMO / "plasma_1.bam").read_bytes(), "a BAM file"),
    ],
    ids=["bigwig", "pickle", "bam"],
)
def test_every_tool_names_a_binary_format_that_it_cannot_read(assert_command_fails, tmp_path, content, description):
    (tmp_path / "input").write_bytes(content)
    assert f"input is {description}" in assert_command_fails(
        "regress-deconv", "input", "--reference", DEMO / "reference.tsv"
    )
    assert f"input is {description}" in assert_command_fails("hmm-deconv", "input")
    assert f"input is {description}" in assert_command_fails(
        "marker-select", "input", "--samples", DEMO / "purified_arrays.csv"
    )
