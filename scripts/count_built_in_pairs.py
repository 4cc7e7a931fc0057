"""Count the built-in parameters of hmm-deconv's default model.

TABLE has the columns chrom and start, and TYPE_meth and TYPE_depth for each cell type. docs/hmm-deconv.md names the
methylomes of the committed parameters.
"""

import argparse
from pathlib import Path

import pandas as pd

from methcensus.core.coordinates import make_loci
from methcensus.core.counts import Counts
from methcensus.formats.results.trained import BUILT_IN_PATH, format_pair_counts
from methcensus.subpopulations.pair_counts import count_pairs


def read_methylomes(path: Path) -> list[Counts]:
    table = pd.read_csv(path, sep="\t")
    contig_indices, contigs = pd.factorize(table["chrom"])
    loci = make_loci(contig_indices, table["start"].to_numpy())
    names = [column.removesuffix("_meth") for column in table if column.endswith("_meth")]
    columns = ((table[f"{name}_meth"].to_numpy(), table[f"{name}_depth"].to_numpy()) for name in names)
    return [Counts(list(contigs), loci, methylated, total).sum_by_locus() for methylated, total in columns]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument("--output", type=Path, default=BUILT_IN_PATH)
    args = parser.parse_args()
    args.output.write_text(format_pair_counts(count_pairs(read_methylomes(args.table))) + "\n")
