"""Corrupt DXM's input at random, then read and fit it. Usage: NUMBA_BOUNDSCHECK=1 fuzz_dxm.py ROUNDS [SEED]"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from methcensus import InputError
from methcensus.core.parallel import start_workers
from methcensus.formats.results.trained import read_built_in_parameters
from methcensus.loaders.sequenced_sample import open_sample
from methcensus.subpopulations.alleles import AlleleAnnotation
from methcensus.subpopulations.fitting import PriorInformation, fit_profiles
from methcensus.subpopulations.options import MODELS, ProfileOptions

SPECIAL_BYTES = np.frombuffer(b"\0\t\n -+.e0199#\xff", np.uint8)
FIT_INTERVAL = 25


def main(rounds, seed=0):
    rng, outcomes = np.random.default_rng(seed), Counter()
    rows = (f"chr{n // 20}\t{30 * n - 200}\t{30 * n - 199}\tG{n // 8}\t{n // 5 % 3 / 4}\t{9 + n}\n" for n in range(30))
    data = np.frombuffer("".join(rows).encode(), np.uint8)
    prior = PriorInformation(read_built_in_parameters(), AlleleAnnotation(None, None, None, None, False))
    with tempfile.TemporaryDirectory() as directory, start_workers(1) as workers:
        path = Path(directory, "fuzzed.bed")
        for iteration in range(rounds):
            corrupted, offsets = data.copy(), rng.integers(0, len(data), rng.integers(1, 4))
            corrupted[offsets] = rng.choice(SPECIAL_BYTES if rng.random() < 0.7 else 256, len(offsets))
            path.write_bytes(corrupted[: len(data) - rng.choice([0, 0, 0, 1, 5])].tobytes())
            try:
                with open_sample(path, rng.choice(["dxm", None]), None, Path(directory), 1) as sample:
                    parts = sample.select_sites(None, None, ProfileOptions(), [])[0]
                if iteration % FIT_INTERVAL == 0:
                    options = ProfileOptions(model=rng.choice(MODELS))
                    solutions = fit_profiles(parts, options, prior, workers, list)
                    assert sum(len(solution.states) for solution in solutions) == parts.site_count
                outcomes["read"] += 1
            except InputError:
                outcomes["rejected"] += 1
    print(outcomes["read"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
