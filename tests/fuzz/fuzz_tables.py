"""Mutate tables in each format, and read them as matrices and as sheets. Usage: fuzz_tables.py ROUNDS [SEED]"""

import io
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from methcensus import InputError
from methcensus.core.matrix import Matrix
from methcensus.core.reference import Reference
from methcensus.deconvolution.options import FitOptions
from methcensus.deconvolution.plan import make_plan
from methcensus.formats.detection import detect_data_type
from methcensus.formats.genome.regions import make_regions
from methcensus.formats.microarray import matrix as matrix_format
from methcensus.formats.microarray.matrix import open_matrix, read_matrix
from methcensus.formats.tables.reader import read_table
from methcensus.loaders.marker_positions import MarkerLocator
from methcensus.loaders.sample_matrix import read_sample_matrix
from saved_anndata import save_anndata
from saved_tables import save_table
from support import simulate_betas

REGIONS = make_regions(["chr1"] * 2, np.array([99, 199]), np.array([101, 201]), ["m1", "m2"], None)
PLAN = make_plan(Reference(Matrix(REGIONS.names, ["a", "b"], np.eye(2), "reference"), regions=REGIONS), FitOptions())
LOCATOR = MarkerLocator(PLAN.reference, None, accept_licence=False, may_download=False)
SPECIAL_BYTES = [
    *(bytes([byte]) for byte in b'\0\1\2\x0d\x10\x13\x7f\xfe\xff\t\n\r ,;"#!-.0e%'),
    b"",
    b"NA",
    b"[Data]\n",
]


def generate_seed_files(rng, directory):
    betas = simulate_betas(rng, n_markers=6, n_samples=4)[0].round(2)
    tested = betas.set_axis(["a.AVG_Beta", "a.Detection Pval", "b Methylated Signal", "b Unmethylated Signal"], axis=1)
    for frame in (betas, betas.T, tested, betas.reset_index().assign(gene="x")):
        yield from (
            save_table(frame, directory, file_format).read_bytes()
            for file_format in ("csv", "csv", "rds", "parquet", "xlsx")
        )
    for encoding in ("array", "csr_matrix") if find_spec("h5py") else ():
        yield save_anndata(betas.T, directory / "table.h5ad", encoding).read_bytes()
    long = betas.reset_index().melt("probe", var_name="sample")
    yield from (save_table(long, directory, file_format).read_bytes() for file_format in ("csv", "parquet"))
    yield betas["s0"].to_csv(sep="\t", header=False).encode()
    rows = betas.to_csv(sep="\t", header=False)
    quantities = "Composite Element REF\tBeta_value\tChromosome\tBeta_value\tGenomic_Coordinate"
    yield f"Hybridization REF\ta\ta\tb\tb\n{quantities}\n{rows}".encode()
    positions = range(100, 700, 100)
    yield betas.set_axis([f"chr1:{position}" for position in positions]).to_csv().encode()
    yield betas.set_axis(["chr1"] * 6).rename_axis("chr").assign(start=positions, end=positions).to_csv().encode()
    yield f"!Series_title\tx\n!series_matrix_table_begin\n{betas.to_csv(sep=';')}!series_matrix_table_end\n".encode()


def mutate_bytes(rng, data):
    if data.startswith(b"PK") and rng.random() < 0.8:  # the sheet within, since a checksum guards the archive
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
            for name in old.namelist():
                new.writestr(name, mutate_bytes(rng, old.read(name)) if "sheet1" in name else old.read(name))
        return result.getvalue()
    for offset in rng.integers(0, len(data), rng.integers(1, 4)):
        data = (
            data[:offset]
            + SPECIAL_BYTES[rng.integers(len(SPECIAL_BYTES))]
            + data[offset + rng.choice([1, 1, 1, 1, 0, 9]) :]
        )
    return data


KERNEL_CELLS = matrix_format.MIN_KERNEL_CELLS


def try_reading(read):
    try:
        return read()
    except InputError, MemoryError:
        return None


def read_whole_matrix(path, with_arrow, with_kernel=False):
    matrix_format.MIN_KERNEL_CELLS = 0 if with_kernel else KERNEL_CELLS
    matrix_format.MIN_ARROW_CELLS, matrix_format.MIN_ARROW_ROWS = (1, 1) if with_arrow else (99, 99)
    matrix = read_matrix(path)
    assert matrix.values.shape == (len(matrix.markers), len(matrix.columns))
    return repr((matrix.markers, matrix.columns, matrix.values.tolist(), matrix.annotations))


def read_in_blocks(path):
    with open_matrix(path) as reader:
        return list(reader.iter_blocks(4))


def check_readers(path):
    result = try_reading(lambda: read_whole_matrix(path, with_arrow=False))
    assert result == try_reading(lambda: read_whole_matrix(path, with_arrow=True))
    assert result == try_reading(lambda: read_whole_matrix(path, with_arrow=False, with_kernel=True))
    assert (result is None) == (try_reading(lambda: read_in_blocks(path)) is None)
    try_reading(lambda: read_matrix(path, {"cg00000001"}))
    try_reading(lambda: detect_data_type(path, None, ()))
    try_reading(lambda: read_sample_matrix(path, PLAN, {"m1"}, LOCATOR, 1))
    if table := try_reading(
        lambda: read_table(path, {"sample": ("probe",), "s1": ()}, ["sample", "s1"], ["sample", "s1"])
    ):
        try_reading(lambda: table.parse_integers("s1", 0, 9))
    return result is not None


def main(rounds, seed=0):
    rng, outcomes = np.random.default_rng(seed), Counter()
    with tempfile.TemporaryDirectory() as name:
        path, originals = Path(name, "fuzzed"), list(generate_seed_files(rng, Path(name)))
        warnings.simplefilter("error")
        for number in range(rounds):
            path.write_bytes(data := mutate_bytes(rng, originals[number % len(originals)]))
            try:
                outcomes[check_readers(path)] += 1
            except BaseException as error:
                error.add_note(f"on {data!r}")
                raise
    print(outcomes[True], outcomes[False])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
