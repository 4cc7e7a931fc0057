"""Data with known fractions, for fitting and scoring the default estimator. They are read from ../shared/data.

A set belongs to a study. Constants that score a set are fitted without any set of its study.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from harness import BENCHMARK_DIRECTORY
from methcensus import select_markers, simulate_mixtures

DATA = BENCHMARK_DIRECTORY.parents[1] / "shared" / "data"
BLOOD_NAMES = {"Bcell": "B", "Neu": "Neutro", "Gran": "Neutro", "GR": "Neutro", "MO": "Mono"}
BLOOD_NAMES |= {"CD4": "CD4T", "CD8": "CD8T"}
T_CELLS = {"CD4T": "T", "CD8T": "T", "PanT": "T"}
MAX_MISSING_FRACTION = 0.35
ATLAS = DATA / "reads/uxm/Atlas.U250.l4.hg19.full.tsv.gz"
PLASMA = {"Blood-Granul": 0.4, "Blood-Mono+Macro": 0.22, "Eryth-prog": 0.22, "Blood-T": 0.07, "Endothel": 0.05}
PLASMA |= {"Blood-B": 0.02, "Liver-Hep": 0.02}
PLASMA_READ_COUNT = 10_000


@dataclass(frozen=True)
class KnownSet:
    study: str
    name: str
    levels: pd.DataFrame | Path | list[Path]
    reference: pd.DataFrame | Path | None
    truth: pd.DataFrame | None  # samples × cell types; a column that the reference lacks is foreign
    is_blood: bool = True


@cache
def read_table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / (name if "." in name else f"{name}.tsv.gz"), sep="\t", index_col=0)


def read_blood_reference(name: str) -> pd.DataFrame:
    return read_table(f"arrays/references/{name}").rename(columns=BLOOD_NAMES)


def load_houseman() -> tuple[pd.DataFrame, pd.Series]:
    return read_table("truth/houseman2012_mix/purified"), read_table(
        "truth/houseman2012_mix/purified_samples"
    ).cell_type


def load_cimpleg() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The levels, and the labels of the training and test samples of the ten types that both have enough of."""
    train, test = (read_table(f"arrays/purified/cimpleg_{part}_samples.tsv").cell_type for part in ("train", "test"))
    types = [name for name in train.unique() if (train == name).sum() >= 8 and (test == name).sum() >= 3]
    levels = pd.concat([read_table(f"arrays/purified/cimpleg_{part}") for part in ("train", "test")], axis=1)
    return levels, train[train.isin(types)], test[test.isin(types)]


def load_edec() -> tuple[pd.DataFrame, pd.Series]:
    return read_table("arrays/purified/edec_breast"), read_table("arrays/purified/edec_breast_samples.tsv").cell_type


def split_samples(types: pd.Series, seed: int, max_count: int = 100) -> tuple[pd.Series, pd.Series]:
    """Half of each type's samples, up to `max_count`, and the other half."""
    ranks = types.sample(frac=1, random_state=seed).groupby(types).cumcount()[types.index]
    return types[(ranks % 2 == 0) & (ranks < 2 * max_count)], types[ranks % 2 == 1]


def simulate_donors(means: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Noise on the logit scale that differs between probes, and one probe in 500 with a variant under it."""
    rng, logits = np.random.default_rng(seed), np.log(means.clip(0.01, 0.99) / (1 - means.clip(0.01, 0.99)))
    types = pd.Series({f"{name}_{index}": name for name in means for index in range(count)})
    deviations = 0.25 * rng.lognormal(0, 0.35, (len(means), 1)) * rng.standard_t(5, (len(means), len(types)))
    levels = 1 / (1 + np.exp(-(logits[types].to_numpy() + deviations)))
    levels += (rng.random(levels.shape) < 0.002) * rng.uniform(0, 0.5, levels.shape) * np.sign(0.5 - levels)
    return pd.DataFrame(levels, means.index, types.index), types


def draw_truth(types: list[str], count: int, seed: int, missing: str | None = None) -> pd.DataFrame:
    """Flat Dirichlet fractions, of which `missing` is uniform up to MAX_MISSING_FRACTION."""
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame(rng.dirichlet(np.ones(len(types)), count), columns=types).rename("m{}".format)
    if missing:
        fractions, others = rng.uniform(0, MAX_MISSING_FRACTION, count), truth.drop(columns=missing)
        truth = others.mul((1 - fractions) / others.sum(axis=1), axis=0).assign(**{missing: fractions})
    return truth


def iter_splits() -> Iterator[tuple[str, str, pd.DataFrame, pd.Series, pd.Series]]:
    """The study, a name, purified levels, and the labels of the reference's samples and of those to mix."""
    levels, types = load_houseman()
    for seed in range(3):
        yield "Houseman", "Houseman's donors, 5 types", levels, *split_samples(types.replace(T_CELLS), seed)
        yield "Houseman", "Houseman's donors, 6 types × 3", levels, *split_samples(types[types != "PanT"], seed, 3)
    levels, train, test = load_cimpleg()
    yield "CimpleG", "CimpleG, 10 types", levels, train, test
    yield "CimpleG", "CimpleG, halves exchanged", levels, test, train
    rng = np.random.default_rng(0)
    for name, type_count, max_count in [("5 types × 3", 5, 3), ("2 types", 2, 100)] * 4:
        names = rng.choice(train.unique(), type_count, replace=False)
        selected = split_samples(train[train.isin(names)], 0, max_count)[0]
        yield "CimpleG", f"CimpleG, {name}", levels, selected, test[test.isin(names)]
    levels, types = load_edec()
    for seed, pair in enumerate([["immune", "stromal"], ["cancer_ep", "stromal"], ["immune", "cancer_ep"]]):
        yield "EDec", "EDec, 4 types", levels, *split_samples(types, seed)
        yield "EDec", "EDec, 2 types", levels, *split_samples(types[types.isin(pair)], seed)
    subtypes = read_table("arrays/references/epidish_cent12CT")
    groups = {"CD4T": ["CD4Tnv", "CD4Tmem", "Treg"], "CD8T": ["CD8Tnv", "CD8Tmem"], "B": ["Bnv", "Bmem"]}
    groups |= {"NK": ["NK"], "Mono": ["Mono"], "Neutro": ["Neu"]}
    types = pd.Series({f"{name}_{index}": name for name in groups for index in range(12)})
    means = {sample: subtypes[groups[name]] @ rng.dirichlet([3] * len(groups[name])) for sample, name in types.items()}
    levels = simulate_donors(pd.DataFrame(means), 1, 0)[0].set_axis(types.index, axis=1)
    yield "Simulated", "Simulated donors with pooled subtypes", levels, *split_samples(types, 0)


def iter_array_sets() -> Iterator[KnownSet]:
    """Complete references. Those that are built have replicates and invariant probes."""
    salas = (read_table(f"arrays/salas2018_mix/{name}") for name in ("mixtures", "reference", "truth.tsv"))
    yield KnownSet("Salas", "Salas's DNA mixtures", *salas)
    du = (read_table(f"truth/du2010_titration/{name}") for name in ("mixtures", "reference", "truth"))
    yield KnownSet("Du", "Du's titration", *du, is_blood=False)
    mixtures, truth = (read_table(f"truth/houseman2012_mix/{name}") for name in ("mixtures", "truth"))
    levels, types = load_houseman()
    reference = select_markers(levels, types.replace(T_CELLS)).reference
    yield KnownSet("Houseman", "Houseman's DNA mixtures", mixtures, reference, truth)
    mixtures, truth = (read_table(f"truth/ewastools_labs/{name}") for name in ("mixtures", "truth"))
    tables = {
        "blood": "epidish_centDHSbloodDMC",
        "blood-idol-450k": "idol_6ct_450k",
        "blood-reinius": "reinius_6ct_450k",
    }
    for name, table in tables.items():
        yield KnownSet("ewastools", f"Seven laboratories, `{name}`", mixtures, read_blood_reference(table), truth)
    for seed, (study, name, levels, train, test) in enumerate(iter_splits()):
        truth = draw_truth(list(train.unique()), 60, seed)
        mixtures, reference = simulate_mixtures(levels, test, truth).levels, select_markers(levels, train).reference
        yield KnownSet(study, name, mixtures, reference, truth, study in ("Houseman", "Simulated"))


def make_plain_table(reference: pd.DataFrame) -> pd.DataFrame:
    """Without replicates and invariant probes."""
    if "target" not in reference:
        return reference
    return reference[reference.target != "invariant"].filter(regex="^(?!target$|replicate:)")


def iter_missing_type_sets(incomplete_count: int = 30, complete_count: int = 100) -> Iterator[KnownSet]:
    """Each reference complete, and then without each cell type in turn."""
    levels, types = load_houseman()
    splits = [("Houseman", "Houseman's donors, 5 types", levels, *split_samples(types.replace(T_CELLS), 0))]
    splits.append(("Houseman", "Houseman's donors, 6 types × 3", levels, *split_samples(types[types != "PanT"], 0, 3)))
    levels, types = simulate_donors(read_table("arrays/references/moss_25ct").iloc[:, :6], 8, 0)
    splits.append(("Simulated", "Simulated donors of Moss's blood types", levels, *split_samples(types, 0, 3)))
    splits.append(("CimpleG", "CimpleG, 10 types", *load_cimpleg()))
    for study, name, levels, train, test in splits:
        for seed, missing in enumerate([None, *train.unique()]):
            truth = draw_truth(list(train.unique()), incomplete_count if missing else complete_count, seed, missing)
            reference = select_markers(levels, train[train != missing]).reference
            mixtures = simulate_mixtures(levels, test, truth).levels
            yield KnownSet(study, name, mixtures, reference, truth, study != "CimpleG")
    for laboratory, table in (("Salas", "reinius_6ct_450k"), ("Reinius", "idol_6ct_450k")):
        means = pd.read_csv(DATA / f"arrays/originals/{laboratory}.txt", sep=" ").rename(columns=BLOOD_NAMES)
        for seed, missing in enumerate([None, *means]):
            truth = draw_truth(list(means), incomplete_count if missing else complete_count, seed, missing)
            reference = read_blood_reference(table).drop(columns=missing or [])
            reference = reference[reference.index.isin(means.index)]
            yield KnownSet("ewastools", "Another laboratory's table", means @ truth.T, reference, truth)
    levels, reference, truth = (read_table(f"arrays/salas2018_mix/{n}") for n in ("mixtures", "reference", "truth.tsv"))
    yield KnownSet("Salas", "Salas's DNA mixtures", levels, reference, truth)
    for missing in truth:
        selected = truth[truth[missing] <= MAX_MISSING_FRACTION]
        yield KnownSet(
            "Salas", "Salas's DNA mixtures", levels[selected.index], reference.drop(columns=missing), selected
        )


def iter_tissue_sets() -> Iterator[KnownSet]:
    """Real samples of unknown fractions, with a reference of their tissue."""
    levels, types = load_houseman()
    built = select_markers(levels, types.replace(T_CELLS)).reference
    yield KnownSet("Houseman", "Houseman's blood", read_table("truth/houseman2012_mix/whole_blood"), built, None)
    for study, name, samples, reference in (
        ("Liu", "Liu's blood, `blood`", "arrays/bulk/liu2013_blood_50", "epidish_centDHSbloodDMC"),
        ("CETYGO", "CETYGO's blood, `blood-reinius`", "arrays/bulk/cetygo_blood_10", "reinius_6ct_450k"),
        ("Reinius", "Unnormalised blood, `blood`", "truth/known_tissues/whole_blood_raw", "epidish_centDHSbloodDMC"),
        ("Reinius", "Unnormalised blood, `tissues`", "truth/known_tissues/whole_blood_raw", "moss_25ct"),
    ):
        levels, table = read_table(samples), read_blood_reference(reference)
        yield KnownSet(study, name, levels, table[table.index.isin(levels.index)], None)
    for tissue in ("cortex", "placenta"):
        levels, reference = (read_table(f"truth/known_tissues/{tissue}{suffix}") for suffix in ("", "_reference"))
        yield KnownSet(tissue, tissue.capitalize(), levels, reference, None, is_blood=False)


@cache
def read_sorted_reads() -> pd.DataFrame:
    """The columns of an epiread file, of which the last is each read's cell type."""
    reads = pd.read_csv(DATA / "reads/mixtures/sorted31.epiread.gz", sep="\t", header=None, dtype=str)
    return reads.replace({10: {"Endothelium": "Endothel", "Ovary+Endom-Ep": "Ovary-Ep"}})


def draw_read_mixtures(name: str, truth: pd.DataFrame, seed: int) -> KnownSet:
    """Files in the current directory. Reads are drawn with replacement only where a cell type has too few."""
    rng, reads, paths = np.random.default_rng(seed), read_sorted_reads(), []
    rows_by_type = reads.groupby(10).indices
    for sample, fractions in truth.iterrows():
        counts = (fractions[fractions > 0] * PLASMA_READ_COUNT).round().astype(int).items()
        parts = [rng.choice(rows_by_type[name], count, count > len(rows_by_type[name])) for name, count in counts]
        paths.append(Path(f"{sample}.epiread"))
        reads.iloc[np.sort(np.concatenate(parts))].to_csv(paths[-1], sep="\t", header=False, index=False)
    return KnownSet("Loyfer", name, paths, ATLAS, truth)


def draw_plasma(count: int, liver_fraction: float) -> KnownSet:
    fractions = pd.Series(PLASMA).drop("Liver-Hep")
    fractions = pd.concat(
        [fractions * (1 - liver_fraction) / fractions.sum(), pd.Series({"Liver-Hep": liver_fraction})]
    )
    truth = pd.DataFrame([fractions] * count, [f"liver{100 * liver_fraction:.0f}_{index}" for index in range(count)])
    return draw_read_mixtures(f"Plasma-like, {liver_fraction:.0%} liver", truth, round(100 * liver_fraction))


def list_solid_types() -> list[str]:
    """The sorted types that are not in PLASMA. Only these take part in fitting constants."""
    return [name for name in read_sorted_reads()[10].unique() if name not in PLASMA]


def draw_solid_mixtures(count: int) -> KnownSet:
    """Like plasma in its fractions, from other cell types."""
    rng, counts = np.random.default_rng(1), read_sorted_reads()[10].value_counts()
    types = [
        name for name in list_solid_types() if counts[name] >= 2000 and name != "Ovary-Ep"
    ]  # pooled with endometrium
    rows = [
        dict(zip(rng.choice(types, len(PLASMA), replace=False), PLASMA.values(), strict=True)) for _ in range(count)
    ]
    return draw_read_mixtures("Solid tissues", pd.DataFrame(rows).fillna(0).rename("solid_{}".format), 1)


def load_lister() -> KnownSet:
    paths = (DATA / f"truth/lister_chr21/{name}.tsv.gz" for name in ("mixtures", "reference"))
    return KnownSet("Lister", "Lister's two cell lines", *paths, read_table("truth/lister_chr21/truth"), False)


def simulate_metdecode_mixtures(count: int = 40, depth: int = 100) -> KnownSet:
    """Half of the sorted blood samples make the reference. Calls are drawn from mixtures of the other half."""
    table = read_table("truth/metdecode_plasma/purified").set_index(["start", "end"], append=True)
    methylated, total = (
        table.filter(like=end).rename(columns=lambda n: n.split("_")[0]) for end in ("_meth", "_depth")
    )
    types = pd.Series({name: name.split("-")[0] for name in total if name.islower()})
    train, test = split_samples(types, 0)
    sums = {"meth": methylated.T.groupby(train).sum().T, "depth": total.T.groupby(train).sum().T}
    truth, rng = draw_truth(list(train.unique()), count, 0), np.random.default_rng(0)
    levels = (methylated / total).dropna()
    mixed = simulate_mixtures(levels.set_axis(range(len(levels))).rename("r{}".format), test, truth).levels
    calls = pd.DataFrame(rng.binomial(depth, mixed.clip(0, 1)), levels.index, mixed.columns)
    for name, parts in (("reference", sums), ("mixtures", {"meth": calls, "depth": 0 * calls + depth})):
        columns = {f"{column}_{key}": parts[key][column] for column in parts["meth"] for key in parts}
        pd.DataFrame(columns).to_csv(f"metdecode_{name}.tsv", sep="\t")
    paths = (Path(f"metdecode_{name}.tsv") for name in ("mixtures", "reference"))
    return KnownSet("MetDecode", "MetDecode's sorted blood", *paths, truth)
