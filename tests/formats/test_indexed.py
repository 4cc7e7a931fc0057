import gzip

import numpy as np
import pysam
import pytest

from methcensus.core.coordinates import get_contig_indices, get_positions, make_loci
from methcensus.formats.io.tabix import encode_rows, open_table_writer
from methcensus.formats.tables.column_writer import Column, render_rows


def test_rendered_rows_match_python_formatting(rng):
    values = np.concatenate([[0, 9, 10, -1, 2**62], rng.integers(-(10 ** rng.integers(1, 15, 200)), 10**6)])
    names, name_indices = ["a", "", "é, b"], rng.integers(0, 3, len(values))
    thousandths = values % 20_000 - 10_000
    text, line_offsets = render_rows(
        [values, Column.from_names(name_indices, names), Column(thousandths, 3), Column.from_constant("x")], len(values)
    )
    expected = [
        f"{v}\t{names[c]}\t{s / 1000:.3f}\tx\n".encode()
        for v, c, s in zip(values, name_indices, thousandths, strict=True)
    ]
    assert text.tobytes() == b"".join(expected) and list(np.diff(line_offsets)) == list(map(len, expected))


@pytest.mark.parametrize(("length", "index_suffix"), [(3_000_000, "tbi"), (2_000_000_000, "csi")])
def test_htslib_index_query_returns_all_overlapping_lines(length, index_suffix, rng, tmp_path):
    contigs, path = ["a", "unused", "c"], tmp_path / "t.gz"
    starts = np.sort(make_loci(2 * rng.integers(0, 2, 30_000), rng.integers(0, length, 30_000)))
    ends = starts + (length / 50) ** (rng.random(30_000) ** 8) // 1
    ends = ends.astype(np.int64)
    with open_table_writer(path, "#header\n", contigs) as writer:
        for rows in np.split(np.arange(30_000), [10, 10, 9000, 21_000]):
            coordinates = (
                Column.from_names(get_contig_indices(starts[rows]), contigs),
                get_positions(starts[rows]),
                get_positions(ends[rows]),
            )
            writer.write_rows(encode_rows([*coordinates, rows], starts[rows], ends[rows]))
    assert gzip.decompress(path.read_bytes()).count(b"\n") == 30_001
    with pysam.TabixFile(str(path), index=f"{path}.{index_suffix}") as table:
        for contig, start, size in zip(2 * rng.integers(0, 2, 200), *rng.integers(1, length, (2, 200)), strict=True):
            start_locus, end = make_loci(contig, start), start + size // 500 + 1
            actual = [int(line.split()[3]) for line in table.fetch(contigs[contig], start, end)]
            assert actual == np.flatnonzero((ends > start_locus) & (starts < make_loci(contig, end))).tolist()
