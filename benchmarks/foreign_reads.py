"""The test for foreign DNA in sequencing data, with references that `marker-select` builds without one cell type.

`constants` searches the test's constants on the development sets. `held_out` scores sets that took no part in that.
Tables of regions or probes are given to the commands as four adjacent sites a row.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import estimator_sets as sets
from estimator_scores import print_table, score_statuses, search_grid
from harness import run_jobs
from methcensus import select_regions, simulate_methylomes
from methcensus.deconvolution.methods.auto import constants

SITES_PER_ROW = 4
DEPTHS = (10, 30, 100)  # molecules at a region
REFERENCE_DEPTH = 30


def write_counts(name: str, methylated: pd.DataFrame, total: pd.DataFrame) -> Path:
    """A wide table. Rows that have no coordinates are spread over chr1, and their calls are divided among sites."""
    if methylated.index.nlevels == 1:
        offsets = np.tile(np.arange(SITES_PER_ROW), len(total))
        starts = 10_000 * (1 + np.arange(len(offsets)) // SITES_PER_ROW) + 10 * offsets
        index = pd.MultiIndex.from_arrays([["chr1"] * len(starts), starts, starts + 2])
        methylated, total = (
            pd.DataFrame(
                (t.to_numpy(int).repeat(SITES_PER_ROW, 0) + offsets[:, None]) // SITES_PER_ROW, index, t.columns
            )
            for t in (methylated, total)
        )
    table = pd.concat([methylated.add_suffix("_meth"), total.add_suffix("_depth")], axis=1)
    table.rename_axis(["chrom", "start", "end"]).to_csv(path := Path(f"{name}.tsv"), sep="\t")
    return path


def draw_counts(name: str, levels: pd.DataFrame, depth: int, seed: int) -> Path:
    """Poisson depths. All calls of a molecule in a row without coordinates have one state."""
    rng, calls = np.random.default_rng(seed), SITES_PER_ROW if levels.index.nlevels == 1 else 1
    total = rng.poisson(depth, levels.shape) * levels.notna()
    return write_counts(name, calls * (0 * total + rng.binomial(total, levels.fillna(0).clip(0, 1))), calls * total)


def read_counts(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = sets.read_table(name).reset_index(drop=True)
    methylated, total = (
        table.filter(regex=f"{end}$").rename(columns=lambda n: n.rpartition("_")[0]) for end in ("_meth", "_depth")
    )
    return methylated.round().astype(int), total.astype(int)


def build_reference(purified: Path, types: pd.Series) -> pd.DataFrame:
    return select_regions(purified, types).reference


def mix_levels(levels: pd.DataFrame, types: pd.Series, truth: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each mixture takes one sample of each cell type, at random."""
    rng = np.random.default_rng(seed)
    donors = {name: rng.choice(types.index[types == name], len(truth)) for name in truth}
    return sum(levels[donors[name]].set_axis(truth.index, axis=1) * truth[name] for name in truth)


def iter_left_out_sets(
    study: str, purified: Path, train: pd.Series, levels: pd.DataFrame, test: pd.Series
) -> Iterator[sets.KnownSet]:
    """Mixtures of the `test` samples, with the reference of `train` complete and then without each type in turn."""
    for seed, missing in enumerate([None, *train.unique()]):
        truth = sets.draw_truth(list(train.unique()), 15 if missing else 60, seed, missing)
        mixed = mix_levels(levels, test, truth, seed)
        reference = build_reference(purified, train[train != missing])
        for depth in DEPTHS:
            path = draw_counts(f"{study}_{seed}_{depth}", mixed, depth, seed)
            yield sets.KnownSet(study, f"{study}, {depth}×", path, reference, truth)


def iter_development_sets() -> Iterator[sets.KnownSet]:
    """Simulated genomes, and real donors' arrays from which calls are drawn."""
    genome = simulate_methylomes(5, 2, dmrs=100, length=6_000_000, depth=REFERENCE_DEPTH, held_out=4, seed=1)
    tables = []
    for counts in (genome.counts, genome.held_out_counts):
        table = pd.concat({name: c.set_index(["chrom", "start", "end"]) for name, c in counts.items()}, axis=1)
        tables.append([table.xs(name, axis=1, level=1).fillna(0).astype(int) for name in ("methylated", "total")])
    labels = pd.Series(genome.cell_types), pd.Series(genome.held_out_cell_types)
    purified, levels = write_counts("genome", *tables[0]), tables[1][0] / tables[1][1]
    yield from iter_left_out_sets("Genome", purified, labels[0], levels, labels[1])
    levels, train, test = sets.load_cimpleg()
    train = train.groupby(train).head(3)
    yield from iter_left_out_sets(
        "CimpleG", draw_counts("cimpleg", levels[train.index], REFERENCE_DEPTH, 0), train, levels, test
    )
    levels, types = sets.load_edec()
    train, test = sets.split_samples(types, 0, 3)
    yield from iter_left_out_sets(
        "EDec", draw_counts("edec", levels[train.index], REFERENCE_DEPTH, 0), train, levels, test
    )


def score_sets(known_sets: list[sets.KnownSet]) -> pd.DataFrame:
    parts = (score_statuses(known).assign(study=known.study, name=known.name) for known in known_sets)
    return pd.concat(parts).groupby(["study", "name", "is_complete"], as_index=False, sort=False).mean()


def remove_invariants(known: sets.KnownSet) -> sets.KnownSet:
    return replace(known, reference=known.reference[known.reference.target != "invariant"])


def iter_held_out_sets() -> Iterator[sets.KnownSet]:
    """MetDecode's sorted blood cells, of which half make the reference; and Lister's two cell lines."""
    methylated, total = read_counts("truth/metdecode_plasma/purified")
    types = pd.Series({name: name.split("-")[0] for name in total if name.islower()})
    (train, test), purified = sets.split_samples(types, 0), write_counts("metdecode", methylated, total)
    levels = methylated / total
    yield from iter_left_out_sets("Sorted blood", purified, train, levels, test)
    reference, tumours = (
        build_reference(purified, train),
        [name for name in total if name[:4] in ("BRCA", "COAD", "READ")],
    )
    truth = sets.draw_truth([*train.unique(), "tumour"], 100, 0, "tumour")
    mixed = mix_levels(levels, pd.concat([test, pd.Series("tumour", tumours)]), truth, 0)
    for depth in DEPTHS:
        path = draw_counts(f"tumour_{depth}", mixed, depth, 0)
        yield sets.KnownSet("Tumour", f"Sorted blood and a tumour, {depth}×", path, reference, truth)
    white_cells = (table.filter(like="WBC") for table in read_counts("truth/metdecode_plasma/tissues"))
    yield sets.KnownSet("White cells", "Real white cells", write_counts("white_cells", *white_cells), reference, None)
    spikes = read_counts("truth/metdecode_plasma/mixtures")
    truth = sets.read_table("truth/metdecode_plasma/truth")[["tumour"]]
    for index, (low, high) in enumerate(((0, 0.01), (0.3, 0.5))):
        selected = truth[truth.tumour.between(low, high)]
        path = write_counts(f"spikes_{index}", *(table[selected.index] for table in spikes))
        name = f"Real plasma with {low:.0%} to {high:.0%} of tumour"
        yield sets.KnownSet("Plasma", name, path, reference, selected if low else None)
    counts = sets.DATA / "truth/lister_chr21/counts.tsv.gz"
    reference = build_reference(counts, pd.Series({"imr90_r1": "imr90", "h1_r1": "h1"}))
    table = sets.read_table("truth/lister_chr21/counts").set_index(["start", "end"], append=True)
    pooled = (table.filter(like=f"r2_{end}").sum(axis=1).to_frame("pooled") for end in ("meth", "depth"))
    yield sets.KnownSet(
        "Lister", "Lister's second extractions, pooled", write_counts("lister", *pooled), reference, None
    )


def evaluate_constants() -> None:
    def compute_loss(rows: pd.DataFrame) -> float:
        false_alarms = 1 - rows[rows.is_complete].good
        return rows[~rows.is_complete].wrong.mean() + false_alarms.mean()

    known_sets = list(iter_development_sets())
    grid = {"REGION_OVERDISPERSION": (0.01, 0.02), "DRIFT_PROPORTION": (0.002, 0.005, 0.01)}
    print_table("Statuses", search_grid(constants, grid, lambda: score_sets(known_sets), compute_loss))


def evaluate_held_out() -> None:
    known_sets = list(iter_held_out_sets())
    tables = {"markers alone": list(map(remove_invariants, known_sets)), "with invariant regions": known_sets}
    scores = {
        name: score_sets(each).set_index(["name", "is_complete"]).drop(columns="study") for name, each in tables.items()
    }
    print_table("Statuses", pd.concat(scores, axis=1))


if __name__ == "__main__":
    run_jobs(__doc__, [evaluate_constants, evaluate_held_out])
