"""Writers of small synthetic Bionano files, molecule tables and BEDPE files."""

import numpy as np
import pandas as pd

CONTIG_LENGTH = 2_000_000


def write_bedpe(path, rows):
    """Each row is (chrom, enhancer start, end, promoter start, end)."""
    path.write_text("".join("{0}\t{1}\t{2}\t{0}\t{3}\t{4}\n".format(*row) for row in rows))
    return path


def write_molecule_table(path, molecules):
    """Each molecule is (chrom, start, end, labels)."""
    rows = (
        f"{index}\t{chrom}\t{start}\t{end}\t{','.join(map(str, labels))}\n"
        for index, (chrom, start, end, labels) in enumerate(molecules)
    )
    path.write_text("".join(rows))
    return path


def _format_map_lines(map_id, length, labels):
    rows = enumerate([*sorted(labels), (length, 0)], 1)
    return [
        f"{map_id}\t{length:.1f}\t{len(labels)}\t{site}\t{channel}\t{position:.1f}\t0.0\n"
        for site, (position, channel) in rows
    ]


def write_bionano(rng, stem, molecule_count=20, number_both_colours=False):
    """Write scaled and reversed molecules without noise. Returns each molecule's true label positions."""
    sites = np.arange(5000, CONTIG_LENGTH, 8000) + rng.integers(0, 3000, len(range(5000, CONTIG_LENGTH, 8000)))
    xmap, cmap, truth = ["# XMAP File Version:\t0.2\n"], ["# CMAP File Version:\t0.1\n"], {}
    for map_id in range(1, molecule_count + 1):
        start, span, scale = int(rng.integers(0, CONTIG_LENGTH - 200_000)), 200_000, rng.uniform(0.95, 1.05)
        reverse, covered = rng.random() < 0.5, np.flatnonzero((sites > start) & (sites < start + span))
        truth[map_id] = np.unique(rng.integers(start + 100, start + span - 100, 12))
        motifs, labels = (
            scale * (start + span - position if reverse else position - start)
            for position in (sites[covered], truth[map_id])
        )
        cmap += _format_map_lines(
            map_id, span * scale, [*((position, 1) for position in motifs), *((position, 2) for position in labels)]
        )
        numbered_labels = np.sort(np.append(motifs, labels) if number_both_colours else motifs)
        pairs = zip(covered + 1, np.searchsorted(numbered_labels, motifs) + 1, strict=True)
        ends = (f"{position:.1f}" for position in (motifs[0], motifs[-1], *sites[covered[[0, -1]]]))
        cells = (map_id, map_id, 1, *ends, "-" if reverse else "+", 30, "9M", f"{span * scale:.1f}", CONTIG_LENGTH, 1)
        xmap.append("\t".join(map(str, cells)) + "\t" + "".join(f"({r},{q})" for r, q in pairs) + "\n")
    files = {
        ".xmap": xmap,
        "_q.cmap": cmap,
        "_r.cmap": _format_map_lines(1, CONTIG_LENGTH, [(position, 1) for position in sites]),
        "_key.txt": [f"# key\nCompntId\tCompntName\tCompntLength\n1\tchr1\t{CONTIG_LENGTH}\n"],
    }
    for suffix, lines in files.items():
        stem.with_name(stem.name + suffix).write_text("".join(lines))
    return truth


def read_labels(path):
    table = pd.read_csv(path, sep="\t", header=None, dtype={4: str}).dropna()
    return {row[0]: np.sort(np.array(row[4].split(","), int)) for row in table.itertuples(index=False)}
