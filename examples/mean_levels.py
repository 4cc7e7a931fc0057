"""A marker selector for --selector. Usage: mean_levels.py SHEET INPUT... > REFERENCE

It keeps the probes or sites whose mean levels differ most between cell types. INPUT is a CSV of probes × samples, or
the files of read-call's counts that SHEET lists.
"""

import sys

import pandas as pd

MIN_LEVEL_RANGE = 0.4


def read_levels(path):
    counts = pd.read_csv(path, sep="\t", comment="#", names=["chrom", "start", "end", "methylated", "total"])
    counts = counts.groupby(counts["chrom"] + ":" + counts["start"].astype(str)).sum()
    return counts["methylated"] / counts["total"]


sheet = pd.read_csv(sys.argv[1], dtype=str).set_index("sample")
if "file" in sheet:
    levels = pd.DataFrame({sample: read_levels(path) for sample, path in sheet["file"].items()})
else:
    levels = pd.concat([pd.read_csv(path, index_col=0) for path in sys.argv[2:]], axis=1)
means = levels[sheet.index].T.groupby(sheet["cell_type"]).mean().T.dropna()
means[means.max(axis=1) - means.min(axis=1) >= MIN_LEVEL_RANGE].to_csv(sys.stdout, sep="\t", index_label="marker")
