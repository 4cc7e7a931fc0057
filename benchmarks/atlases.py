"""regress-deconv on sequencing data and published atlases, compared with uxm and CelFiE if they are on PATH.

The atlases and the small samples are real, and are read from ../shared/data.
"""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from harness import BENCHMARK_DIRECTORY, print_timing, run_jobs, time_command
from methcensus.core.dtypes import compute_offsets
from methcensus.core.parallel import split_range
from methcensus.formats.io import bgzf
from methcensus.formats.tables.column_writer import Column, StringArray, render_rows

DATA = BENCHMARK_DIRECTORY.parents[1] / "shared" / "data" / "reads"
LINES_PER_SITE = 2  # of a pat file, at about 30×


def extract_atlas(size: str) -> Path:
    path = Path(f"Atlas.{size}.l4.tsv")  # uxm reads the minimum number of sites from the name
    path.write_bytes(gzip.decompress((DATA / f"uxm/Atlas.{size}.l4.hg19.full.tsv.gz").read_bytes()))
    return path


def write_genome_pat() -> Path:
    """Write patterns at every CpG index from each chromosome's first marker to its last. Markers follow a mixture."""
    path, rng = Path("genome.pat.gz"), np.random.default_rng(0)
    if not Path(f"{path}.csi").exists():
        markers = pd.read_csv(extract_atlas("U250"), sep="\t")
        spans = markers.groupby("chr")["startCpG"].agg(["min", "max"]).sort_values("min")
        proportions = markers.iloc[:, 8:].fillna(0)
        unmethylated = np.full(markers["endCpG"].max(), 0.2)
        mixed = proportions @ rng.dirichlet(np.full(proportions.shape[1], 0.2))
        for start, end, proportion in zip(markers["startCpG"], markers["endCpG"], mixed, strict=True):
            unmethylated[start - 10 : end] = proportion
        with path.open("wb") as stream:
            for contig, first, last in spans.itertuples():
                for block in split_range((last - first) * LINES_PER_SITE, 1_000_000):
                    starts = first + np.arange(block.start, block.stop) // LINES_PER_SITE
                    lengths = rng.geometric(0.25, len(starts))
                    levels = np.repeat(np.where(rng.random(len(starts)) < unmethylated[starts], 0.03, 0.9), lengths)
                    characters = np.where(rng.random(len(levels)) < levels, *b"CT").astype(np.uint8)
                    patterns = Column(np.arange(len(starts)), texts=StringArray(characters, compute_offsets(lengths)))
                    columns = [Column.from_constant(contig), starts, patterns, rng.geometric(0.3, len(starts))]
                    stream.writelines(bgzf.compress_blocks(render_rows(columns, len(starts))[0].data))
            stream.write(bgzf.EOF_BLOCK)
        pysam.tabix_index(str(path), seq_col=0, start_col=1, end_col=1, csi=True)
    return path


def compare_with_uxm(name: str, pat_paths: list[Path], size: str) -> None:
    options = ("--atlas", extract_atlas(size), "--nodump", "--threads", 2, "--output", "uxm.csv")
    peer_timing = time_command("uxm", "deconv", *pat_paths, *options)
    for method in ("uxm", "auto"):
        timing = time_command(
            "regress-deconv", *pat_paths, "--reference", extract_atlas(size), "--method", method, "--threads", 2
        )
        print_timing(f"`{method}`, {name}, {size} atlas", timing, "`uxm deconv`", peer_timing)


def time_uxm() -> None:
    compare_with_uxm("90,206 real fragments", [DATA / "mixtures/sorted31.pat.gz"], "U250")
    compare_with_uxm("four real tissues at the markers", sorted(DATA.glob("uxm/*.pat.gz")), "U250")
    for size in ("U250", "U25"):
        compare_with_uxm("a whole genome of 56 million lines", [write_genome_pat()], size)


def time_celfie() -> None:
    table = Path("celfie.tsv")
    table.write_bytes(gzip.decompress((DATA / "mixtures/celfie_cfdna.tsv.gz").read_bytes()))
    peer_timing = time_command("celfie", table, "celfie_results", 15, repeats=1)
    timing = time_command("regress-deconv", table, "--reference", table, "--method", "celfie")
    print_timing("`celfie`, 15 real plasma samples", timing, "CelFiE", peer_timing)


if __name__ == "__main__":
    run_jobs(__doc__, [time_uxm, time_celfie])
