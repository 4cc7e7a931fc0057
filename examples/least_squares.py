"""An estimator for --estimator. Usage: least_squares.py INPUT REFERENCE > FRACTIONS

INPUT is a CSV of probes × samples, or read-call's counts. REFERENCE is tab-separated, as mean_levels.py writes it.
"""

import sys

import pandas as pd
from scipy.optimize import nnls

input_path, reference_path = sys.argv[1:]
reference = pd.read_csv(reference_path, sep="\t", index_col=0)
if input_path.endswith((".csv", ".csv.gz")):
    levels = pd.read_csv(input_path, index_col=0)
else:
    counts = pd.read_csv(input_path, sep="\t", comment="#", names=["chrom", "start", "end", "methylated", "total"])
    counts = counts.groupby(counts["chrom"] + ":" + counts["start"].astype(str)).sum()
    levels = pd.DataFrame({"sample": counts["methylated"] / counts["total"]})

print("sample", *reference.columns, sep="\t")
for sample, column in levels.items():
    observed = column.reindex(reference.index).dropna()
    weights = nnls(reference.loc[observed.index], observed)[0]
    print(sample, *weights / weights.sum(), sep="\t")
