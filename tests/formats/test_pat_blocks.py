"""A large pat file is read only near the markers, with the same result as reading all of it."""

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from methcensus.formats.io import bgzf
from methcensus.formats.sequencing import pat_blocks

SITES_PER_CONTIG = 8000


@pytest.fixture
def atlas(tmp_path, monkeypatch):
    monkeypatch.setattr(bgzf, "BLOCK_DATA_BYTES", 997)
    monkeypatch.setattr(pat_blocks, "LOOKBACK_SITES", 30)
    numbers = np.arange(5, 3 * SITES_PER_CONTIG, 499)
    table = pd.DataFrame(
        {"chr": [f"chr{1 + number // SITES_PER_CONTIG}" for number in numbers], "start": 100 * numbers}
    )
    table = table.assign(end=table.start + 800, startCpG=numbers, endCpG=numbers + 8, direction="U")
    table[["a", "b", "c"]] = np.where(np.arange(len(numbers))[:, None] % 3 == np.arange(3), 0.9, 0.02)
    table.to_csv(path := tmp_path / "atlas.l4.tsv", sep="\t", index=False)
    return path


@pytest.fixture
def lines(rng):
    return [
        f"chr{1 + number // SITES_PER_CONTIG}\t{number}\t{'CT'[int(is_u)] * length}\t{1 + number % 3}\n"
        for number, is_u, length in zip(
            range(1, 23_900), rng.random(23_899) < 0.3, rng.integers(1, 25, 23_899), strict=True
        )
    ]


def fit_both_ways(lines, atlas, monkeypatch):
    """Asserts that the estimates are equal. Returns the file's QC when blocks may be skipped."""
    (path := atlas.with_name("s.pat.gz")).write_bytes(
        b"".join(bgzf.compress_blocks("".join(lines).encode())) + bgzf.EOF_BLOCK
    )
    expected = deconvolve(path, atlas)
    monkeypatch.setattr(pat_blocks, "MIN_FILE_BYTES", 0)
    actual = deconvolve(path, atlas, threads=2)
    pd.testing.assert_frame_equal(actual.estimates, expected.estimates)
    pd.testing.assert_frame_equal(actual.samples, expected.samples)
    assert actual.fractions.notna().all(axis=None)
    return actual.qc["inputs"][0]


@pytest.mark.parametrize("last_block_bytes", [3, 500, 997])
def test_skipping_blocks_changes_no_estimate(last_block_bytes, lines, atlas, monkeypatch):
    for index in range((last_block_bytes - len("".join(lines))) % 997):
        lines[index] = lines[index].replace("\n", " \n")
    assert fit_both_ways(lines, atlas, monkeypatch)["blocks_not_read"] > 300


@pytest.mark.parametrize("change", ["unsorted", "long reads"])
def test_an_unsuitable_file_is_read_completely(change, lines, atlas, monkeypatch):
    lines = lines[::-1] if change == "unsorted" else [*lines[:503], f"chr1\t504\t{'T' * 250}\t1\n", *lines[503:]]
    qc = fit_both_ways(lines, atlas, monkeypatch)
    assert "blocks_not_read" not in qc and qc["fragments"] == sum(int(line.split()[3]) for line in lines)


@pytest.mark.parametrize(
    ("change", "message"), [("damaged", "line 12,?475: column 4"), ("renumbered", "another genome")]
)
def test_errors_are_those_of_reading_all_lines(change, message, lines, atlas, monkeypatch):
    if change == "damaged":
        lines[12_474] = "chr2\t12475\tCC\tx\n"
    else:
        lines = [f"{c}\t{int(n) + 3000}\t{p}\t{k}\n" for c, n, p, k in map(str.split, lines)]
    monkeypatch.setattr(pat_blocks, "MIN_FILE_BYTES", 0)
    with pytest.raises(InputError, match=message):
        fit_both_ways(lines, atlas, monkeypatch)
