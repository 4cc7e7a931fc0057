"""The accuracy tables of docs/hmm-deconv.md.

DATA is a directory with dxm_example/ (DXM's example and its results), imr90_chr22/ (real counts and DXM's results),
mixtures/ (reads simulated on real levels, their truth and DXM's scores) and a table of imprinted DMRs. Beside it are
udmr/ (the methylomes of the built-in parameters) and reads/ (real reads).
"""

import argparse
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd

from methcensus import find_subpopulations, score_subpopulations, simulate_subpopulations
from methcensus.core.counts import Counts
from methcensus.subpopulations.dxm_parameters import PUBLISHED
from methcensus.subpopulations.pair_counts import count_pairs, mark_differing
from methcensus.subpopulations.training import TrainedModel

DEPTHS, MINOR_PERCENTAGES = (55, 20), (10, 20, 35)
LOWER_POSTERIORS = (0.4, 0.25)  # values of --min-posterior that are compared with the default
DRAW_COUNT = 3  # read simulations per table cell
BLOOD_TYPES = {
    "dendritic",
    "eosinophil",
    "erythroblast",
    "macrophage",
    "megakaryocyte",
    "monocyte",
    "neutrophil",
    "tcell",
}
# The types of each fold are mixed in pairs, and the model is counted on all the other types.
FOLDS = (
    ("monocyte", "tcell", "erythroblast", "neutrophil", "hepatocyte", "skeletal"),
    ("eosinophil", "megakaryocyte", "dendritic", "endothelial", "fibroblast", "lung"),
    ("macrophage", "placenta", "adipose", "brain", "heart", "mammary", "small_intestine"),
)


def print_table(title: str, rows: list[dict[str, object]]) -> None:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


def format_prevalence(result) -> str:
    estimate = result.qc["prevalence"]
    ranges = list(zip(estimate["fractions"], estimate["low"], estimate["high"], strict=True))[:-1]
    return (
        ", ".join("{:.1f} ({:.1f}–{:.1f})".format(*(100 * x for x in interval)) for interval in ranges)
        or "not determined"
    )


def read_truth(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the true levels and their regions."""
    truth = pd.read_csv(data / f"mixtures/{name}.truth.tsv.gz", sep="\t")
    spans = truth.groupby("region", sort=False).agg(
        chrom=("chrom", "first"), start=("start", "min"), end=("end", "max")
    )
    return truth, spans.reset_index(names="name")


def score_mixture(data: Path, name: str, mode: str, depth: int, minor: int):
    """Return the result of find_subpopulations, its scores, and DXM's scores."""
    result = find_subpopulations(data / f"mixtures/{name}.{mode}.{depth}x.minor{minor:02}.bed.gz")
    scores = score_subpopulations(result, read_truth(data, name)[0], binary=mode == "binary", pure=not minor)
    dxm_table = pd.read_csv(data / "mixtures/dxm_scores.tsv", sep="\t").query("not true_fractions_given")
    dxm_scores = (
        dxm_table.set_index(["data", "mode", "depth", "minor_percent"]).loc[name, mode, f"{depth}x", minor].copy()
    )
    dxm_scores["idmr_f1"] = (
        2 / (1 / dxm_scores.idmr_precision + 1 / dxm_scores.idmr_recall) if dxm_scores.idmr_recall > 0 else 0
    )
    return result, scores, dxm_scores


def evaluate_agreement(data: Path) -> None:
    rows = []
    for directory, name in (("dxm_example", "sampleInput"), ("imr90_chr22", "input")):
        dxm_states = {}
        for path in (data / directory / "expected").glob("default_reconstructed_*"):
            for _, start, _, region, *states in pd.read_csv(path, sep="\t", header=None).itertuples(index=False):
                dxm_states[region, start] = "".join("UM"[state] for state in states)
        result = find_subpopulations(data / directory / f"{name}.bed.gz", model="dxm")
        sites = result.profiles
        match_rate = np.mean([dxm_states[site.region, site.start] == site.states for site in sites.itertuples()])
        split = (find_subpopulations(data / directory / f"{name}.bed.gz").regions.profiles > 1).sum()
        rows.append(
            {"Input": directory, "Sites": len(sites), "Same states": f"{match_rate:.1%}"}
            | {"Regions": len(result.regions)}
            | {"Split by DXM": len({region for (region, _), states in dxm_states.items() if len(states) > 1})}
            | {"By the dxm model": result.qc["regions"]["split"], "By the default": split}
        )
    print_table("The dxm model beside DXM", rows)


def evaluate_binary_levels(data: Path) -> None:
    rows = []
    for depth, minor in product(DEPTHS, MINOR_PERCENTAGES):
        result, scores, dxm_scores = score_mixture(data, "imr90", "binary", depth, minor)
        detected = f"{scores.idmr_recall * scores.true_dmrs:.0f} ({dxm_scores.idmr_recall * dxm_scores.true_dmrs:.0f})"
        rows.append(
            {"Depth": depth, "Minor %": minor, f"Found of {scores.true_dmrs:.0f} (DXM)": detected}
            | {"Precision": f"{scores.idmr_precision:.0%}", "Estimated minor %": format_prevalence(result)}
        )
    print_table("Clean levels, from counts", rows)


def evaluate_real_levels(data: Path) -> None:
    for title, format_cell in (("counts (DXM)", _score_counts), ("fragments", _score_fragments)):
        rows = [
            {"Levels": name, "Depth": depth, "Pure: split": format_cell(data, name, depth, 0)}
            | {f"F1 at {minor}%": format_cell(data, name, depth, minor) for minor in MINOR_PERCENTAGES}
            for name, depth in product(("imr90", "blood"), DEPTHS)
        ]
        print_table(f"Real levels, from {title}", rows)
    rows = [
        {"Levels": name, "Depth": depth}
        | {
            f"{minor}%": format_prevalence(score_mixture(data, name, "levels", depth, minor)[0])
            for minor in (0, *MINOR_PERCENTAGES)
        }
        for name, depth in product(("imr90", "blood"), DEPTHS)
    ]
    print_table("Estimated minor % on real levels, from counts", rows)


def _score_counts(data: Path, name: str, depth: int, minor: int) -> str:
    _, scores, dxm_scores = score_mixture(data, name, "levels", depth, minor)
    return (
        f"{scores.idmr_f1:.2f} ({dxm_scores.idmr_f1:.2f})"
        if minor
        else f"{scores.false_split:.0%} ({dxm_scores.false_split:.0%})"
    )


def _score_fragments(data: Path, name: str, depth: int, minor: int) -> str:
    truth, regions = read_truth(data, name)
    scores = []
    for draw in range(DRAW_COUNT):
        fractions = (minor, 100 - minor) if minor else (1,)
        sample = simulate_subpopulations(truth=truth, regions=regions, fractions=fractions, depth=depth, draw=draw)
        scores.append(score_subpopulations(find_subpopulations(sample.fragments, regions), sample.truth))
    means = pd.DataFrame(scores).mean()
    return f"{means.idmr_f1:.2f}" if minor else f"{means.false_split:.1%}"


def iter_folds(data: Path) -> Iterator[tuple[dict[str, pd.DataFrame], TrainedModel]]:
    """The real counts of each fold's types, and the model counted on all the other types."""
    table = pd.read_csv(data.parent / "udmr/wgbs_19_types_chr1.tsv.gz", sep="\t")
    methylomes = {
        name: table[["chrom", "start"]].assign(methylated=table[f"{name}_meth"], total=table[f"{name}_depth"])
        for fold in FOLDS
        for name in fold
    }
    for fold in FOLDS:
        frames = (frame for name, frame in methylomes.items() if name not in fold)
        counts = [Counts(["chr1"], *frame.iloc[:, 1:].to_numpy().T) for frame in frames]
        yield (
            {name: methylomes[name] for name in fold},
            TrainedModel(**vars(PUBLISHED), pair_counts=count_pairs(counts)),
        )


def run_methods(counts: pd.DataFrame, fragments: pd.DataFrame | None, trained: TrainedModel) -> dict:
    """The results of find_subpopulations, by the name of the method's column."""
    results = {"dxm model": find_subpopulations(counts, model="dxm")}
    results["Counts"] = find_subpopulations(counts, trained=trained)
    for value in LOWER_POSTERIORS:
        results[f"Counts, {value}"] = find_subpopulations(counts, trained=trained, min_posterior=value)
    return results if fragments is None else results | {"Fragments": find_subpopulations(fragments, trained=trained)}


def evaluate_pure_types(data: Path) -> None:
    """Each type alone: its real counts, and reads simulated on its levels. Regions are pooled over a group's types."""
    records, draw = [], 0
    for methylomes, trained in iter_folds(data):
        for name, real_counts in methylomes.items():
            inputs = [("real", real_counts.query("total > 0"), None)]
            for depth, _ in product(DEPTHS, range(DRAW_COUNT)):
                sample = simulate_subpopulations([real_counts], fractions=(1,), depth=depth, draw=(draw := draw + 1))
                inputs.append((f"{depth}×", sample.counts, sample.fragments))
            for depth, counts, fragments in inputs:
                for method, result in run_methods(counts, fragments, trained).items():
                    record = {"group": "Blood" if name in BLOOD_TYPES else "Other", "depth": depth, "method": method}
                    records.append(record | result.qc["regions"] | _count_claims(result))
    table = pd.DataFrame(records)
    rows = [
        {"Types": group, "Depth": depth}
        | dict.fromkeys(table.method.unique(), "")
        | {method: f"{runs.split.sum() / runs.total.sum():.1%}" for method, runs in cell.groupby("method")}
        for (group, depth), cell in table.groupby(["group", "depth"])
    ]
    print_table("Regions split in pure types left out of training", rows)
    sums = table.groupby("method")[["samples", "detected", "prevalences", "certain"]].sum()
    print_table("Claims about those pure samples", sums.loc[["Counts", "Fragments"]].reset_index().to_dict("records"))


def _count_claims(result) -> dict[str, int]:
    return {
        "samples": 1,
        "detected": result.qc["subpopulations"].get("status") == "detected",
        "prevalences": result.qc["prevalence"]["determined"],
        "certain": len(result.idmrs.query("posterior > 0.9")),
    }


def evaluate_left_out_pairs(data: Path) -> None:
    """F1 is pooled over the pairs of a group, and then averaged over the minor fractions."""
    records, draw = [], 0
    for methylomes, trained in iter_folds(data):
        for pair, minor in product(permutations(methylomes, 2), MINOR_PERCENTAGES):
            levels, draw = [methylomes[name] for name in pair], draw + 1
            sample = simulate_subpopulations(levels, fractions=(minor, 100 - minor), draw=draw)
            group = ("Two other types", "Blood and another type", "Two blood types")[len(BLOOD_TYPES & set(pair))]
            for method, result in run_methods(sample.counts, sample.fragments, trained).items():
                record = {"group": group, "minor": minor, "method": method}
                records.append(record | _count_hits(result, sample.truth) | _count_claims(result))
    sums = pd.DataFrame(records).groupby(["group", "method", "minor"], sort=False).sum()
    sums["f1"] = 2 / (sums.idmrs / sums.true_idmrs + sums.dmrs / sums.found_dmrs)
    rows = []
    for (group, method), cells in sums.groupby(["group", "method"], sort=False):
        totals = cells.sum()
        rows.append(
            {"Pairs": group, "Method": method, "True DMRs": int(totals.dmrs), "F1": f"{cells.f1.mean():.3f}"}
            | {"Precision": f"{totals.true_idmrs / totals.idmrs:.0%}"}
            | {"Recall": f"{totals.found_dmrs / totals.dmrs:.0%}"}
            | {"Over 0.9, true": f"{totals.true_certain:.0f} of {totals.certain:.0f}"}
            | {"Detected": f"{totals.detected:.0f} of {totals.samples:.0f}"}
        )
    print_table("Cell types left out of training, at 55×", rows)


def _count_hits(result, truth: pd.DataFrame) -> dict[str, float]:
    scores, levels = score_subpopulations(result, truth).fillna(0), truth.filter(like="level").to_numpy()
    is_differing, certain = mark_differing(levels), result.idmrs.query("posterior > 0.9")
    spans = zip(certain.start, certain.end, strict=True)
    return {
        "idmrs": scores.idmrs,
        "true_idmrs": scores.idmr_precision * scores.idmrs,
        "dmrs": scores.true_dmrs,
        "found_dmrs": scores.idmr_recall * scores.true_dmrs,
        "true_certain": sum(is_differing[truth.start.between(*span, "left")].mean() >= 0.5 for span in spans),
    }


def evaluate_real_reads(data: Path) -> None:
    """Real reads of sorted cells, pooled at marker regions, where the reads of one target type are unmethylated.

    A region is positive if its target has 10% to 50% of its reads. The same region without those reads is negative.
    """
    directory = data.parent / "reads/mixtures"
    reads = pd.read_csv(directory / "sorted31.epiread.gz", sep="\t", header=None, usecols=[0, 6, 7, 10])
    reads.columns = ["chrom", "positions", "codes", "type"]
    regions = pd.read_csv(directory / "sorted31.regions.bed.gz", sep="\t", names=["chrom", "start", "end", "type"])
    fragments, positives = [], []
    by_chrom = dict(list(_convert_epireads(reads).groupby("chrom")))
    for region in regions.itertuples():
        pooled = by_chrom[region.chrom].loc[lambda frame, r=region: (frame.start < r.end) & (frame.end > r.start)]
        is_target = pooled.type == region.type
        if is_target.sum() >= 2 and 0.1 <= is_target.mean() <= 0.5:
            name = f"region{region.Index}"
            fragments += [pooled.assign(chrom=f"{name}+"), pooled[~is_target].assign(chrom=f"{name}-")]
            positives.append(f"{name}+")
    fragments = pd.concat(fragments)
    results = {"Default, from fragments": find_subpopulations(fragments, tile=1 << 30)}
    counts = results["Default, from fragments"].profiles[["chrom", "start", "methylated", "total"]]
    results["Default, from counts"] = find_subpopulations(counts, tile=1 << 30)
    results["dxm model"] = find_subpopulations(counts, tile=1 << 30, model="dxm")
    rows = []
    for method, result in results.items():
        is_positive = pd.Series(result.idmrs.chrom.unique()).isin(positives)
        row = {"Method": method, "Found": f"{is_positive.sum()} of {len(positives)}", "False": (~is_positive).sum()}
        rows.append(row | {"F1": f"{2 * is_positive.sum() / (len(positives) + len(is_positive)):.2f}"})
    print_table(f"Real reads of sorted cells, at a median depth of {counts.total.median():g}", rows)


def _convert_epireads(reads: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for read in reads.itertuples():
        pairs = zip(read.positions.split(","), read.codes, strict=True)
        if calls := {int(position): "UM"[code == "C"] for position, code in pairs if code in "CT"}:
            start, positions = min(calls), sorted(calls)
            offsets = ",".join(str(position - start) for position in positions)
            rows.append((read.chrom, start, max(calls) + 2, 1, "".join(map(calls.get, positions)), offsets, read.type))
    return pd.DataFrame(rows, columns=["chrom", "start", "end", "copies", "calls", "offsets", "type"])


def evaluate_imprinted(data: Path) -> None:
    """Regions as long as the known imprinted DMRs, with a CpG every 25 bases: isolated, and inside real windows."""
    known = pd.read_csv(data / "imprinted_dmrs_hg38.tsv.gz", sep="\t")
    rng, windows = np.random.default_rng(1), read_truth(data, "imr90")[0]
    offsets = [2 * np.unique(rng.integers(length // 2, size=length // 25)) for length in known.End - known.Start]
    isolated = pd.concat(
        pd.DataFrame({"chrom": f"c{index}", "start": 20_000 + site_offsets, "minor_level": 0.98, "major_level": 0.01})
        for index, site_offsets in enumerate(offsets)
    )
    flanks = []
    for index, (site_offsets, (_, window)) in enumerate(zip(offsets, windows.groupby("region"), strict=False)):
        positions = window.start - int(window.start.median())
        positions += np.where(positions < 0, 19_950, 20_050 + site_offsets.max(initial=0))
        flanks.append(window.assign(chrom=f"c{index}", start=positions, minor_level=window.major_level))
    settings = {"alone": isolated, "inside IMR90 windows": pd.concat([isolated, *flanks])}
    rows = []
    for (setting, truth), depth in product(settings.items(), (10, 20, 55)):
        regions = pd.DataFrame({"chrom": truth.chrom.unique(), "start": 0, "end": 1 << 20})
        design = {"truth": truth, "regions": regions, "fractions": (0.5, 0.5), "depth": depth}
        reads, binomial = simulate_subpopulations(**design), simulate_subpopulations(**design, read_length=0)
        row = {"Setting": setting, "Depth": depth}
        inputs = {"Binomial counts": binomial.counts, "Counts of reads": reads.counts, "Fragments": reads.fragments}
        for input_type, sample in inputs.items():
            result = find_subpopulations(sample, regions)
            scores = score_subpopulations(result, reads.truth)
            row[input_type] = f"{scores.idmr_recall - scores.false_three_profiles:.1%}"
        rows.append(row)
    print_table("Imprinted DMRs that are found, with two profiles", rows)


def evaluate_female(data: Path) -> None:
    """Synthetic autosomes with a subclone, chrX with half of its windows allelic, and unlisted allelic DMRs."""
    rows = []
    for minor, seed in product((25, 0), range(DRAW_COUNT)):
        designs = {
            "chr2": {"fractions": (minor, 100 - minor) if minor else (1,), "windows": 60},
            "chr3": {"fractions": (50, 50), "windows": 30},
            "chrX": {"fractions": (50, 50), "windows": 120},
        }
        samples = {
            chrom: simulate_subpopulations(**design, seed=10 * seed + index)
            for index, (chrom, design) in enumerate(designs.items())
        }
        row = {"Subclone %": minor, "Draw": seed + 1}
        for key in ("counts", "fragments"):
            frame = pd.concat(getattr(sample, key).assign(chrom=chrom) for chrom, sample in samples.items())
            row[f"From {key}"] = format_prevalence(find_subpopulations(frame))
        rows.append(row)
    print_table("The estimated subclone in a female, without haplotype tags", rows)


def evaluate_three_populations(data: Path) -> None:
    truth, regions = read_truth(data, "imr90")
    metrics = {"Three found": "three_profiles_found", "Three where fewer": "false_three_profiles"}
    metrics |= {"Split without a DMR": "false_split"}
    methods = [("counts", None), ("counts", min(LOWER_POSTERIORS)), ("fragments", None)]
    rows = []
    for mode in ("binary", "levels"):
        design = {"truth": truth.drop(columns="minor_level"), "fractions": (10, 25, 65), "mode": mode, "dmr_share": 0.7}
        samples = [simulate_subpopulations(regions=regions, **design, seed=1 + seed) for seed in range(DRAW_COUNT)]
        for input_type, value in methods:
            results = [find_subpopulations(getattr(s, input_type), regions, min_posterior=value) for s in samples]
            means = pd.DataFrame(map(score_subpopulations, results, (s.truth for s in samples), strict=True)).mean()
            rows.append(
                {"Levels": mode, "From": input_type, "--min-posterior": value or "default"}
                | {title: f"{means[name]:.0%}" for title, name in metrics.items()}
                | {"Estimated % in the first draw": format_prevalence(results[0])}
            )
    print_table("Three populations at 10:25:65 and 55×", rows)


if __name__ == "__main__":
    jobs = {
        job.__name__.removeprefix("evaluate_"): job
        for job in (
            evaluate_agreement,
            evaluate_binary_levels,
            evaluate_real_levels,
            evaluate_pure_types,
            evaluate_left_out_pairs,
            evaluate_real_reads,
            evaluate_imprinted,
            evaluate_female,
            evaluate_three_populations,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("jobs", nargs="*", choices=jobs)
    args = parser.parse_args()
    for name in args.jobs or jobs:
        jobs[name](args.data)
