"""Measures of a library that follow from its totals: fragment lengths, levels by contig, sex, and depth at regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from methcensus.core.coordinates import normalise_contig_name
from methcensus.core.dtypes import I64, I64x2
from methcensus.core.fragments import U
from methcensus.reads.fragment_ends import list_bin_lengths

MAX_HISTOGRAM_BINS, HISTOGRAM_QUANTILE = 200, 0.995
MAX_LISTED_CONTIGS = 100
MIN_SEX_READS = 200  # expected on a chromosome of the length of X, at the autosomes' density
# Reads per base, relative to the autosomes. Only the parts of Y that are assembled and unique have reads.
X_DENSITIES = {"female": (0.8, 1.25), "male": (0.35, 0.7)}
MAX_FEMALE_Y_DENSITY = 0.2  # relative to X
MAX_AUTOSOME_RATIO, MIN_EVEN_PROPORTION = 1.6, 0.85  # a panel's densities say nothing of copy number


def summarise_lengths(bin_counts: I64) -> dict[str, Any]:
    """The histogram's bins start at 0. It omits the longest 0.5% of fragments."""
    lengths, cumulative = list_bin_lengths(), bin_counts.cumsum()
    quantiles = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "max": HISTOGRAM_QUANTILE}
    summary = {name: int(lengths[np.searchsorted(cumulative, q * cumulative[-1])]) for name, q in quantiles.items()}
    max_length = summary.pop("max")
    source_width = int(np.diff(lengths)[lengths[:-1] <= max_length].max())
    width = 1 << (max(max_length // MAX_HISTOGRAM_BINS, source_width - 1)).bit_length()
    counts = np.bincount(lengths // width, bin_counts)[: max_length // width + 1].astype(int)
    return {**summary, "bin_width": width, "counts": counts.tolist()}


def summarise_contigs(contigs: Sequence[str], contig_calls: I64x2) -> dict[str, dict[str, float]]:
    """The contigs with the most calls, in the genome's order."""
    totals = contig_calls.sum(axis=1)
    indices = np.sort(np.argsort(-totals, kind="stable")[:MAX_LISTED_CONTIGS])
    return {
        contigs[index]: {"calls": int(totals[index]), "level": round(contig_calls[index, 1] / totals[index], 6)}
        for index in indices[totals[indices] > 0]
    }


def infer_sex(contigs: Sequence[str], lengths: I64, read_counts: I64) -> dict[str, Any]:
    """From mapped reads. `call` is None unless coverage is genome-wide, and X and Y agree."""
    names = np.array([normalise_contig_name(name) for name in contigs])
    densities, is_autosome = read_counts / np.maximum(lengths, 1), np.strings.isdecimal(names)
    autosomal = np.median(densities[is_autosome]) if is_autosome.any() else 0
    if lengths[names == "x"].sum() * autosomal < MIN_SEX_READS:
        return dict.fromkeys(("call", "x_density", "y_density"))
    x, y = (round(float(densities[names == name].sum() / autosomal), 4) for name in "xy")
    ratios = densities[is_autosome] / autosomal
    is_even = np.mean((ratios <= MAX_AUTOSOME_RATIO) & (ratios >= 1 / MAX_AUTOSOME_RATIO)) >= MIN_EVEN_PROPORTION
    call = next((sex for sex, (low, high) in X_DENSITIES.items() if is_even and low <= x <= high), None)
    if "y" in names and (call == "male") != (y > MAX_FEMALE_Y_DENSITY * x):
        call = None
    return {"call": call, "x_density": x, "y_density": y if "y" in names else None}


def summarise_regions(tallies: I64x2) -> dict[str, float]:
    """A fragment counts at every region in which it has a call."""
    depths = tallies[:, :U].sum(axis=1)
    return {
        "count": len(depths),
        "covered": int(np.count_nonzero(depths)),
        "fragments": int(depths.sum()),
        "median_depth": float(np.median(depths)),
        "classified_fragments": int(tallies[:, U:].sum()),
    }
