"""read-call's error in the level, and what it corrects, on simulated libraries with and without artefacts."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import methcensus

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated_libraries import Library, make_genome, write_library

SHOTGUN = Library(fragment_count=10_000)
RRBS, AMPLICONS = SHOTGUN.change(layout="rrbs"), SHOTGUN.change(layout="amplicon", position_count=40)
LIBRARIES = {
    "clean": SHOTGUN,
    "clean, single-end": SHOTGUN.change(is_paired=False),
    "clean, TAPS": SHOTGUN.change(is_taps=True),
    "clean, 4 PCR copies, marked": SHOTGUN.change(fragment_count=2500, copy_count=4, marking="position"),
    "clean, 4 PCR copies, not marked": SHOTGUN.change(fragment_count=2500, copy_count=4),
    "clean RRBS": RRBS,
    "clean RRBS, marked by UMI": RRBS.change(fragment_count=5000, copy_count=2, marking="umi"),
    "clean amplicons": AMPLICONS,
    "clean, 300 amplicons": AMPLICONS.change(position_count=300),
    "fill-in of 3 bases": SHOTGUN.change(fill_in=(3, 3)),
    "fill-in of 0-40 bases": SHOTGUN.change(fill_in=(0, 40)),
    "jagged ends, mean 20 bases": SHOTGUN.change(mean_overhang=20),
    "jagged ends, single-end 150": SHOTGUN.change(mean_overhang=20, is_paired=False, read_length=150),
    "jagged ends, TAPS": SHOTGUN.change(mean_overhang=20, is_taps=True),
    "RRBS with fill-in": RRBS.change(fill_in=(2, 2)),
    "30 fixed fragments with fill-in": SHOTGUN.change(layout="digest", position_count=30, fill_in=(20, 20)),
    "first 9 cycles of read 1": SHOTGUN.change(raised_cycles=(1, 0, 9)),
    "cycles 41-55 of read 2": SHOTGUN.change(raised_cycles=(2, 40, 55)),
    "3% unconverted": SHOTGUN.change(escaped_proportion=0.03),
    "15% unconverted": SHOTGUN.change(escaped_proportion=0.15),
    "RRBS marked by position": RRBS.change(marking="position"),
    "amplicons marked by position": AMPLICONS.change(marking="position"),
    "fill-in and unconverted": SHOTGUN.change(fill_in=(0, 40), escaped_proportion=0.05),
}
UNCORRECTED = dict.fromkeys(("keep_m_bias", "keep_unconverted", "keep_variants", "drop_duplicates"), True)


def score_libraries(seeds: range, directory: Path) -> None:
    print("| Library | Error without corrections | Mean error | Largest | Calls used | Corrected | Not `good` |")
    for name, library in LIBRARIES.items():
        errors, call_ratios, corrected, doubtful_count = [], [], Counter[str](), 0
        for seed in seeds:
            rng = np.random.default_rng(seed)
            genome = make_genome(rng, {"chr1": 100_000})
            inputs = write_library(rng, genome, library, directory / "r.bam"), genome.write_fasta(directory / "g.fa")
            before, after = (methcensus.call_reads(*inputs, **options) for options in (UNCORRECTED, {}))
            errors.append([100 * genome.compute_level_error(result.counts) for result in (before, after)])
            call_ratios.append(after.qc["calls"]["used"] / before.qc["calls"]["used"])
            corrected.update(after.qc["corrected"])
            doubtful_count += after.qc["status"] != "good"
        (mean_before, mean_after), largest = np.mean(errors, axis=0), np.abs(errors)[:, 1].max()
        cells = f"{mean_before:+.1f} | {mean_after:+.1f} | {largest:.1f} | {np.mean(call_ratios):.2f}×"
        print(f"| {name} | {cells} | {dict(corrected) or ''} | {doubtful_count} |", flush=True)


if __name__ == "__main__":
    first_seed, seed_count = map(int, sys.argv[1:] or (100, 10))
    with tempfile.TemporaryDirectory() as temp_directory:
        score_libraries(range(first_seed, first_seed + seed_count), Path(temp_directory))
