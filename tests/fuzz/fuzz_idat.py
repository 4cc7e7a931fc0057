"""Corrupt a pair of IDAT files at random, then parse and preprocess them. Usage: fuzz_idat.py ROUNDS [SEED]"""

import io
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from methcensus import InputError
from methcensus.formats.microarray.idat import parse_idat
from methcensus.formats.microarray.manifest_files import load_manifest, read_controls
from methcensus.preprocessing.arrays import ARRAY_TYPES
from methcensus.preprocessing.intensities import AddressLookup
from methcensus.preprocessing.options import RECIPES, IdatOptions
from methcensus.preprocessing.recipes import preprocess_array

sys.path.append(str(Path(__file__).parents[1]))
from simulated_idats import SimulatedArray, encode_idat, simulate_levels

HEADER_BYTES, STRING_BYTES = 220, 50  # the field table is at the start of a file, and the strings at its end
PREPROCESS_INTERVAL = 10


def corrupt_bytes(content, rng):
    data = np.frombuffer(content, np.uint8).copy()
    low, high = [(0, HEADER_BYTES), (len(data) - STRING_BYTES, len(data)), (0, len(data))][rng.integers(3)]
    offsets = rng.integers(low, high, rng.integers(1, 4))
    data[offsets] = rng.choice([0, 1, 127, 128, 255] if rng.random() < 0.5 else 256, len(offsets))
    return data[: rng.integers(len(data)) if rng.random() < 0.1 else None].tobytes()


def corrupt_means(means, rng):
    """Saturated, empty and nearly constant scans."""
    is_replaced = rng.random(len(means)) < rng.choice([0, 0.3, 0.9, 1])
    return np.where(is_replaced, rng.choice(rng.choice([0, 1, 2, 65535], 2), len(means)), means)


def main(rounds, seed=0):
    warnings.simplefilter("error")
    rng, outcomes, levels = np.random.default_rng(seed), Counter(), simulate_levels(400)
    array = SimulatedArray.create("epic", levels.index, 1)
    with tempfile.TemporaryDirectory() as directory:
        paths = array.write_manifest(Path(directory))
        addresses, types = read_controls(paths["controls"])
        manifest = replace(load_manifest(paths, ARRAY_TYPES["epic"]), control_addresses=addresses, control_types=types)
    green, red = array.simulate_means(levels)
    content = encode_idat(array.addresses, green)
    for iteration in range(rounds):
        try:
            idat = parse_idat(io.BytesIO(corrupt_bytes(content, rng)), "fuzzed")
            assert len(idat.addresses) == len(idat.means) and (idat.addresses[1:] > idat.addresses[:-1]).all()
            if iteration % PREPROCESS_INTERVAL == 0:
                is_retained = rng.random(len(idat.means)) < rng.choice([0.005, 0.3, 1, 1])
                is_retained[0] = True
                means = (
                    corrupt_means(np.resize(each, len(is_retained))[is_retained], rng) for each in (idat.means, red)
                )
                intensities = AddressLookup(manifest, idat.addresses[is_retained]).select_intensities(*means)
                betas, _ = preprocess_array(intensities, IdatOptions(recipe=rng.choice(RECIPES), detection_p=1))
                assert not ((betas < 0) | (betas > 1)).any()
            outcomes["read"] += 1
        except InputError:
            outcomes["rejected"] += 1
    print(outcomes["read"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
