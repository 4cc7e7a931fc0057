"""The demo's files that only the manual's examples use. make_demo.py calls these functions."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from simulated_idats import SimulatedArray
from simulated_libraries import Library, make_genome, write_library

SCAN_COUNT, SCANS_PER_CHIP = 24, 8
UNCONVERTED_SAMPLE, MISLABELLED_SAMPLE = "subject_7", "subject_12"
TUMOUR_DNA_FRACTIONS = {"tumour_1": 0.8, "tumour_2": 0.5, "tumour_3": 0.25, "tumour_4": 0}
CHANGED_PROBE_PROPORTION = 0.3


def write_scans(rng, directory):
    """The first subjects of the study as a scanner writes them. One was not converted, and one has the wrong sex."""
    betas = pd.read_csv("study.csv.gz", index_col=0)
    sheet = pd.read_csv("phenotypes.csv", nrows=SCAN_COUNT).rename(columns={"sample": "Sample_Name"})
    slots = rng.permutation(SCAN_COUNT)  # randomised, so that the disease is not confounded with a chip or a position
    sheet.insert(1, "Sentrix_ID", 200_000_000_001 + slots // SCANS_PER_CHIP)
    sheet.insert(2, "Sentrix_Position", [f"R0{slot % SCANS_PER_CHIP + 1}C01" for slot in slots])
    sheet["sex"] = rng.choice(["F", "M"], SCAN_COUNT)
    array = SimulatedArray.create("epic", list(betas.index), address_count=1)
    for person, row in enumerate(sheet.itertuples()):
        array.write_sample(
            directory / f"{row.Sentrix_ID}_{row.Sentrix_Position}",
            betas[row.Sample_Name],
            person=person,
            is_male=(row.sex == "M") != (row.Sample_Name == MISLABELLED_SAMPLE),
            unconverted=0.6 * (row.Sample_Name == UNCONVERTED_SAMPLE),
        )
    for path in list(directory.glob("*.idat")):
        path.with_suffix(".idat.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        path.unlink()
    sheet.to_csv(directory / "sheet.csv", index=False)
    controls = array.controls.rename(columns={"Address_ID": "Address", "Control_Type": "Type"})
    controls.to_csv(directory / "control_probes.csv", index=False)
    probes = array.rows.rename(columns={"CpG_chrm": "chr"})[["Probe_ID", "M", "U", "col", "chr", "ext"]]
    probes.to_csv(directory / "manifest.csv", index=False)


def write_tumour_arrays(rng):
    """Each is a subject's blood plus a tumour, in which some probes have moved to the opposite extreme."""
    normal = pd.read_csv("study.csv.gz", index_col=0).iloc[:, : len(TUMOUR_DNA_FRACTIONS)]
    tumour = normal.mask(rng.random(normal.shape) < CHANGED_PROBE_PROPORTION, np.where(normal < 0.5, 0.97, 0.03))
    mixed = normal + (tumour - normal) * list(TUMOUR_DNA_FRACTIONS.values())
    mixed.set_axis(list(TUMOUR_DNA_FRACTIONS), axis=1).to_csv("tumour_betas.csv", float_format="%.3f")


def write_spiked_library(rng, directory):
    """Paired reads with both spike-in controls, filled-in ends, some unconverted molecules and one C>T variant."""
    directory.mkdir()
    genome = make_genome(rng, {"chr1": 8000, "lambda": 2000, "pUC19": 2000}, {"lambda": 0, "pUC19": 0.99})
    variant = int(genome.sites[100]), 1
    library = Library(
        2000, contig_weights=(1, 0.3, 0.3), fill_in=(10, 20), escaped_proportion=0.02, variants=(variant,)
    )
    genome.write_fasta(directory / "genome.fa")
    write_library(rng, genome, library, directory / "reads.bam")
