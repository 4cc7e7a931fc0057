"""Deconvolution with corrupt references, probe positions, tallies, truths and calibrations."""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from methcensus import InputError, deconvolve

ROWS = [
    (f"cg{n:08d}", 100 * n + 100, *(0.1 + 0.8 * (n % 3 == k) + 0.01 * (n % 5) for k in range(3))) for n in range(12)
]
CELLS = [*b"NA -1 0 1e308 inf 99999999999999999999 a # 0.5 \xc2\xb2".split(), b"", b'"', b"\t", b"\n"]


def format_table(header, template):
    return (header + "".join(template.format(*row) for row in ROWS)).replace(" ", "\t").encode()


VALID_FILES = {
    "array": format_table(
        "marker target a b c replicate:a:1 replicate:a:2\n", "{0} a {2:.2f} {3:.2f} {4:.2f} {2:.1f} {2:.2f}\n"
    ),
    "regions": format_table(
        "##measure=level\n#chrom start end a b c depth:a depth:b depth:c\n",
        "1 {1} {1}9 {2:.2f} {3:.2f} {4:.2f} 9 9 9\n",
    ),
    "atlas": format_table(
        "chr start end startCpG endCpG name direction a b c\n", "1 {1} {1}9 {1} {1}0 {0} U {2:.2f} {3:.2f} {4:.2f}\n"
    ),
    "betas": format_table("probe s\n", "{0} {2:.1f}\n"),
    "counts": format_table("##format=methcensus-counts\n#chrom start end methylated total\n", "1 {1} {1} {2:.0f} 2\n"),
    "pat": format_table("", "1 {1} TTTTC {2:.0f}\n1 {1} CCCC 2\n"),
    "tallies": format_table(
        "##format=methcensus-tallies\n#chrom start end methylated unmethylated uninformative u x m\n",
        "1 {1} {1}9 {2:.0f} 1 0 1 0 1\n",
    ),
    "probes": format_table("probe chrom start\n", "{0} 1 {1}\n"),
    "truth": b"sample\ta\tb\tc\ns\t0.8\t0.1\t0.1\n",
    "calibration": b"method\tcell_type\toffset\tslope\nauto\ta\t0\t1\nauto\tb\t0.01\t1\nauto\tc\t0\t0.9\n",
}
RUNS = [
    ("betas", "array", "truth"),
    ("betas", "array", "calibration"),
    ("counts", "array", "probes"),
    ("counts", "regions"),
    ("tallies", "regions"),
    ("pat", "atlas"),
]


def corrupt_cells(rng, data):
    cells = data.replace(b"\n", b"\t\n\t").split(b"\t")
    for index in rng.integers(len(cells), size=rng.integers(1, 3)):
        cells[index] = CELLS[rng.integers(len(CELLS))]
    return b"\t".join(cells).replace(b"\t\n\t", b"\n")


def check_fractions(directory, sample, reference, extra=None):
    keywords = {"calibrate" if extra == "truth" else extra: directory / extra} if extra else {}
    result = deconvolve(directory / sample, directory / reference, **keywords)
    fractions = result.fractions.to_numpy()[result.samples["status"] != "failed"]
    assert (fractions >= 0).all() and np.allclose(fractions.sum(axis=1), 1)


def main(round_count, seed=0):
    warnings.simplefilter("error")
    rng, outcomes = np.random.default_rng(seed), Counter()
    with tempfile.TemporaryDirectory() as directory:
        for iteration in range(round_count):
            files = RUNS[iteration % len(RUNS)]
            corrupt_file = rng.choice(files)
            for file in files:
                Path(directory, file).write_bytes(
                    corrupt_cells(rng, VALID_FILES[file]) if file == corrupt_file else VALID_FILES[file]
                )
            try:
                check_fractions(Path(directory), *files)
                outcomes["accepted"] += 1
            except InputError:
                outcomes["rejected"] += 1
            except BaseException as error:
                error.add_note(f"{corrupt_file}: {Path(directory, corrupt_file).read_bytes()!r}")
                raise
    print(outcomes["accepted"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
