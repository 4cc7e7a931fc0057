"""Reading each format of counts into sorted sites, compared with pandas.read_csv."""

import gzip
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from harness import BENCHMARK_DIRECTORY, print_timing, run_jobs, time_call
from methcensus.formats import dialect_detection
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.dialects import DIALECTS

sys.path.append(str(BENCHMARK_DIRECTORY.parent / "tests"))
from count_formats import BY_CYTOSINE, BY_SITE

SITES_PER_CONTIG, CONTIG_COUNT = 40_000, 25


def make_lines(name: str) -> tuple[str, list[str]]:
    rng = np.random.default_rng(0)
    sites = (10_000_000 + 2 * rng.geometric(0.02, SITES_PER_CONTIG).cumsum()).tolist()
    total = 1 + rng.poisson(1 if name == "bismark-context" else 14, (2, len(sites)))
    methylated, total = rng.binomial(total, rng.beta(1, 0.4, len(sites))).tolist(), total.tolist()
    if name in BY_CYTOSINE:
        header, format_line = BY_CYTOSINE[name]
        cells = ((site + k, "+-"[k], methylated[k][i], total[k][i]) for i, site in enumerate(sites) for k in (0, 1))
        return header, [format_line(position, strand, m, n - m) for position, strand, m, n in cells]
    format_line = BY_SITE.get(name, lambda site, m, n: f"chr1 {site} {site + 2} {m} {n}")
    header = "##format=methcensus-counts\n" if name == "counts" else ""
    return header, list(map(format_line, sites, methylated[0], total[0], strict=True))


def read_uncached(path: Path, name: str) -> None:
    """Every repeat pays for detecting the format, as a first read does."""
    dialect_detection._detect_from_lines.cache_clear()
    dialect_detection._parse_table_head.cache_clear()
    CallsFile(path, name).read_counts("keep")


def time_formats() -> None:
    for name in ("counts", *BY_CYTOSINE, *BY_SITE):
        header, rows = make_lines(name)
        if not (path := Path(f"{name}.gz")).exists():
            text = re.sub(" +", "\t", "\n".join(rows) + "\n")
            parts = (re.sub(r"(?m)(?<=chr)1|^1(?=\t)", str(number + 1), text) for number in range(CONTIG_COUNT))
            path.write_bytes(gzip.compress((header + "".join(parts)).encode(), 4))
        read_all_columns = partial(pd.read_csv, path, sep="\t", header=None, skiprows=header.count("\n"))
        required_columns = [index for index, _ in DIALECTS[name].column_specs.values()] if name in DIALECTS else None
        read_required_columns = partial(read_all_columns, usecols=required_columns)
        timing = time_call(partial(read_uncached, path, name), repeats=3)
        label = f"{name}, {SITES_PER_CONTIG * CONTIG_COUNT:,} sites, gzipped"
        print_timing(label, timing, "pandas", time_call(read_all_columns, repeats=3))
        print_timing("The same", timing, "pandas, only the columns needed", time_call(read_required_columns, repeats=3))


if __name__ == "__main__":
    run_jobs(__doc__, [time_formats])
