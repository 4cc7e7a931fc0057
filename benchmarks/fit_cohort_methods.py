"""Fit the constants of `--method cohort`, `--components` and `--controls`, and print the figures of docs/cohorts.md.

A study is scored with the constants that the other studies select. The real tumours and plasma take no part in a fit.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import mannwhitneyu

import estimator_sets as sets
from estimator_scores import MIN_OVERLAP, get_column, print_table, search_grid
from harness import run_jobs
from methcensus import deconvolve, simulate_mixtures
from methcensus.deconvolution import components, purity
from methcensus.deconvolution.methods import cohort

COHORT_SIZE = 50


def iter_cohorts() -> Iterator[sets.KnownSet]:
    for known in sets.iter_missing_type_sets(COHORT_SIZE, COHORT_SIZE):
        if known.levels.shape[1] >= 12:
            yield known
    yield from (known for known in sets.iter_tissue_sets() if known.levels.shape[1] >= 10)


def evaluate_missing_types() -> None:
    cohorts = list(iter_cohorts())

    def score_cohort(known: sets.KnownSet) -> dict[str, object]:
        result = deconvolve(known.levels, known.reference, "cohort", min_overlap=MIN_OVERLAP)
        missing = [] if known.truth is None else known.truth.columns.difference(result.fractions.columns)
        unknown = result.fractions.unknown
        expected = known.truth[missing].sum(axis=1) if len(missing) else 0 * unknown
        is_covered = expected.between(*(get_column(result, name).unknown[expected.index] for name in ("low", "high")))
        scores = {"error": (unknown - expected).abs().mean(), "median": unknown.median(), "coverage": is_covered.mean()}
        found = bool(result.qc["cohort"]["missing_types"])
        return {"study": known.study, "name": known.name, "is_complete": not len(missing), "found": found, **scores}

    def score_sets() -> pd.DataFrame:
        return pd.DataFrame(map(score_cohort, cohorts)).groupby(["study", "name", "is_complete"], as_index=False).mean()

    grid = {"MIN_GAP": (1.7, 2.0, 2.4), "MIN_VARIATION": (0.15, 0.25)}
    table = search_grid(cohort, grid, score_sets, lambda rows: rows.groupby("is_complete").error.mean().sum())
    print_table("Held-out missing fractions", table.set_index(["name", "is_complete"]).drop(columns="study"))


def iter_unlabelled_cohorts() -> Iterator[sets.KnownSet]:
    """100 mixtures of five cell types."""
    levels, types = sets.load_houseman()
    sources = [("Houseman", "Houseman's five blood types", levels, types.replace(sets.T_CELLS))] * 3
    sources.append(("Houseman", "The same with CD4 and CD8, no NK", levels, types[~types.isin(["PanT", "NK"])]))
    means = sets.read_table("arrays/references/moss_25ct").iloc[:, [0, 1, 2, 3, 5]]
    sources.append(("Simulated", "Simulated donors of Moss's blood types", *sets.simulate_donors(means, 8, 0)))
    levels, _, types = sets.load_cimpleg()
    for seed in range(3):
        names = np.random.default_rng(seed).choice(types.unique(), 5, replace=False)
        sources.append(("CimpleG", "Five of CimpleG's types", levels, types[types.isin(names)]))
    for seed, (study, name, levels, types) in enumerate(sources):
        truth = sets.draw_truth(list(types.unique()), 100, seed)
        yield sets.KnownSet(study, name, simulate_mixtures(levels, types, truth).levels, None, truth)
    _, _, levels, types = sources[0]
    concentrations = pd.Series({"Gran": 12, "T": 5, "Mono": 2, "B": 1, "NK": 1})
    truth = pd.DataFrame(np.random.default_rng(0).dirichlet(concentrations, 100), columns=concentrations.index)
    mixtures = simulate_mixtures(levels, types, truth := truth.rename("m{}".format)).levels
    yield sets.KnownSet("Houseman", "The five blood types, as in whole blood", mixtures, None, truth)


def match_components(fractions: pd.DataFrame, truth: pd.DataFrame) -> list[str]:
    """The component of each column of `truth`, for the least squared error."""
    errors = np.square(truth.to_numpy()[:, :, None] - fractions.loc[truth.index].to_numpy()[:, None]).mean(axis=0)
    return list(fractions.columns[linear_sum_assignment(errors)[1]])


def evaluate_components() -> None:
    cohorts = list(iter_unlabelled_cohorts())

    def score_cohort(known: sets.KnownSet) -> dict[str, object]:
        result, truth = deconvolve(known.levels, components=5), known.truth
        names = match_components(result.fractions, truth)
        fractions, low, high = (
            get_column(result, n).loc[truth.index, names].to_numpy() for n in ("fraction", "low", "high")
        )
        scores = {"rmse": np.sqrt(np.mean((fractions - truth) ** 2)), "width": np.mean(high - low)}
        return {
            "study": known.study,
            "name": known.name,
            "coverage": np.mean((low <= truth) & (truth <= high)),
            **scores,
        }

    def score_sets() -> pd.DataFrame:
        return pd.DataFrame(map(score_cohort, cohorts)).groupby(["study", "name"], as_index=False).mean()

    table = search_grid(components, {"VOLUME_WEIGHT": (0.1, 0.3, 1)}, score_sets, lambda rows: np.log(rows.rmse).mean())
    print_table("Held-out components", table.set_index("name"))

    def choose_counts() -> pd.DataFrame:
        counts = [deconvolve(known.levels, components="auto").qc["components"]["count"] for known in cohorts]
        return pd.DataFrame({"study": [k.study for k in cohorts], "name": [k.name for k in cohorts], "chosen": counts})

    grid = {"MIN_GAIN_RATIO": (2, 3, 4, 6)}
    table = search_grid(components, grid, choose_counts, lambda rows: (rows.chosen - 5).abs().mean())
    print_table("Held-out choice of 5 components", table.groupby("name").chosen.agg(list).to_frame())


def evaluate_purity() -> None:
    """The constants are fitted on mixtures of normal cells with breast cancer cell lines, or with another cell type."""
    levels, types = sets.load_edec()
    truth = pd.DataFrame({"cancer_ep": np.random.default_rng(0).uniform(0.1, 0.95, 60)}).rename("m{}".format)
    cases = []
    for normal in ("stromal", "immune"):
        controls = types.index[types == normal][:5]
        mixed = simulate_mixtures(levels, types.drop(controls), truth.assign(**{normal: 1 - truth.cancer_ep}))
        cases.append(("EDec", mixed.levels, levels[controls]))
    levels, train, test = sets.load_cimpleg()
    for normal, other in (("blood_cells", "epithelial_cells"), ("fibroblasts", "hepatocytes")):
        labels = test.replace({other: "cancer_ep"})
        mixed = simulate_mixtures(levels, labels, truth.assign(**{normal: 1 - truth.cancer_ep}))
        cases.append(("CimpleG", mixed.levels, levels[train.index[train == normal][:40]]))

    def score_sets() -> pd.DataFrame:
        errors = (deconvolve(m, controls=c, ploidy=2).fractions.unknown - truth.cancer_ep for _, m, c in cases)
        return pd.DataFrame({"study": [case[0] for case in cases], "rmse": [np.sqrt(np.mean(e**2)) for e in errors]})

    grid = {"EDGE_QUANTILE": (0.8, 0.85, 0.9, 0.95), "MIN_CHANGE": (0.15, 0.3, 0.5)}
    print_table("Held-out cell lines", search_grid(purity, grid, score_sets, lambda rows: rows.rmse.mean()))
    tumours, normals, truth = (sets.read_table(f"truth/tcga_lusc_purity/{n}") for n in ("tumours", "normals", "truth"))
    rows = (
        deconvolve([tumours, normals], controls=normals).estimates.query("cell_type == 'unknown'").set_index("sample")
    )
    fitted = rows.loc[truth.index]
    scores = {"r": fitted.fraction.corr(truth.tumour), "rmse": np.sqrt(np.mean((fitted.fraction - truth.tumour) ** 2))}
    scores |= {
        "coverage": truth.tumour.between(fitted.low, fitted.high).mean(),
        "width": (fitted.high - fitted.low).mean(),
    }
    scores |= {"tumours detected": fitted.detected.mean(), "normals detected": rows.detected[normals.columns].mean()}
    print_table("Lung tumours against ABSOLUTE", pd.DataFrame([scores]))


def evaluate_plasma() -> None:
    path, reference = (sets.DATA / f"truth/metdecode_plasma/{name}_294.tsv.gz" for name in ("plasma", "reference"))
    pd.read_csv(path, sep="\t").filter(regex="^(chrom|start|end|Control)").to_csv("controls.tsv", sep="\t", index=False)
    rows = deconvolve(path, reference, controls="controls.tsv").estimates
    tumours = rows[rows.cell_type.str.isupper()].groupby("sample").agg({"fraction": "sum", "detected": "any"})
    tumours["any_type"] = rows.groupby("sample").detected.any()
    groups = tumours.groupby(tumours.index.str.startswith("Control"))
    print_table(
        "By whether the donor is healthy", groups.agg({"fraction": "median", "detected": "mean", "any_type": "mean"})
    )
    patients, healthy = (group.fraction for _, group in groups)
    print("AUC", mannwhitneyu(patients, healthy).statistic / len(patients) / len(healthy))


if __name__ == "__main__":
    run_jobs(__doc__, [evaluate_missing_types, evaluate_components, evaluate_purity, evaluate_plasma])
