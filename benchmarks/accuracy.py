"""The figures of docs/accuracy.md that come from the committed constants. fit_estimator.py prints the held-out ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

import estimator_sets as sets
from estimator_scores import compute_rmse, fit_set, get_column, print_table, score_fractions, score_statuses
from harness import run_jobs
from methcensus import deconvolve, select_markers, simulate_mixtures

DRAW_COUNT = 100


def evaluate_plate_effect() -> None:
    """The largest change of any fraction when levels become 0.08 + 0.85 × level."""
    known_sets, changes = [*sets.iter_array_sets(), *sets.iter_tissue_sets()], []
    for known in known_sets + [replace(k, reference=sets.make_plain_table(k.reference)) for k in known_sets]:
        before, after = (fit_set(k).fractions for k in (known, replace(known, levels=0.08 + 0.85 * known.levels)))
        changes.append({"name": known.name, "change": (after - before).abs().max(axis=None)})
    print_table("Plate effect", pd.DataFrame(changes).groupby("name", sort=False).max())


def evaluate_marker_selection() -> None:
    """NNLS on the markers from two or three replicates, relative to NNLS on their means at all probes."""
    rows = []
    for seed, (_, name, levels, train, test) in enumerate(sets.iter_splits()):
        truth = sets.draw_truth(list(train.unique()), 60, seed)
        mixtures = simulate_mixtures(levels, test, truth).levels
        for count in (2, 3):
            labels = train.sample(frac=1, random_state=seed).groupby(train).head(count)
            # Small panels would be selected whole, so at most a third of their probes is.
            marker_count = min(100, len(levels) // 3 // train.nunique())
            references = (
                select_markers(levels, labels, markers=marker_count).reference,
                levels.T.groupby(labels).mean().T,
            )
            known_sets = (sets.KnownSet("", name, mixtures, reference, truth) for reference in references)
            selected, full = (compute_rmse(known, fit_set(known, "nnls")) for known in known_sets)
            rows.append({"name": name, "replicates": count, "selected": selected, "full": full})
    table = pd.DataFrame(rows).groupby(["name", "replicates"], sort=False).mean()
    print_table("NNLS on markers over NNLS on all probes", (table.selected / table.full).unstack())


def evaluate_statuses() -> None:
    known_sets = [*sets.iter_missing_type_sets(), *sets.iter_tissue_sets()]
    table = pd.concat(score_statuses(known).assign(name=known.name) for known in known_sets)
    print_table("Statuses", table.groupby(["name", "is_complete"], sort=False).mean())


def evaluate_calibration() -> None:
    known = next(sets.iter_array_sets())
    for method in ("rpc", "nnls", "auto"):
        calibration = deconvolve(known.levels, known.reference, method, calibrate=known.truth).qc["calibration"][method]
        print(known.name, method, calibration["rmse_before"], calibration["rmse_cross_validated"])


def evaluate_reads() -> None:
    truth = sets.read_table("reads/mixtures/sorted31.truth.tsv").fraction.rename("sorted31").to_frame().T
    everything = sets.KnownSet("", "All reads", sets.DATA / "reads/mixtures/sorted31.pat.gz", sets.ATLAS, truth)
    rows = {}
    for known in (sets.draw_plasma(DRAW_COUNT, 0.02), sets.draw_plasma(DRAW_COUNT, 0.1), everything):
        result = fit_set(known)
        liver = {name: get_column(result, name)["Liver-Hep"].mean() for name in ("detected", "detection_limit")}
        rows[known.name] = score_fractions(known) | liver | {"uxm": compute_rmse(known, fit_set(known, "uxm"))}
    for known in (sets.load_lister(), sets.simulate_metdecode_mixtures()):
        rows[known.name] = score_fractions(known) | {"nnls": compute_rmse(known, fit_set(known, "nnls"))}
    print_table("Reads", pd.DataFrame(rows).T)


def evaluate_conversion_errors() -> None:
    """Real reads with simulated errors, with and without the rates that spike-in controls would give."""
    rng, rows, known = np.random.default_rng(0), {}, sets.draw_plasma(DRAW_COUNT // 4, 0.1)
    tables = [pd.read_csv(path, sep="\t", header=None, dtype=str) for path in known.levels]
    for failure_rate, loss_rate in ((0, 0), (0.02, 0), (0.1, 0), (0, 0.05), (0, 0.15), (0, 0.35)):
        controls = f"##unmethylated_control_level={failure_rate}\n##methylated_control_level={1 - loss_rate}\n"
        texts = []
        for table in tables:
            calls = np.array(list(" ".join(table[7])))
            is_wrong = rng.random(len(calls)) < np.select([calls == "T", calls == "C"], [failure_rate, loss_rate])
            patterns = "".join(np.where(is_wrong, np.where(calls == "T", "C", "T"), calls)).split()
            texts.append(
                table.rename(columns=str).assign(**{"7": patterns}).to_csv(sep="\t", header=False, index=False)
            )
        for header in ("", controls):
            for path, text in zip(known.levels, texts, strict=True):
                path.write_text(header + text)
            rows[failure_rate, loss_rate, bool(header)] = score_fractions(known)
    print_table("Conversion errors", pd.DataFrame(rows).T.rename_axis(["failure", "loss", "controls"]))


def evaluate_real_plasma() -> None:
    path = sets.DATA / "reads/mixtures/celfie_cfdna.tsv.gz"
    rows = deconvolve(path, path).estimates.query("cell_type == 'placenta'")
    print_table("Placenta", rows.groupby(rows["sample"].str.rstrip("0123456789"))[["fraction", "detected"]].mean())
    rows = deconvolve(
        *(sets.DATA / f"truth/metdecode_plasma/{n}_294.tsv.gz" for n in ("plasma", "reference"))
    ).estimates
    tumours = rows[rows.cell_type.str.isupper()].groupby("sample").agg({"fraction": "sum", "detected": "any"})
    groups = tumours.groupby(tumours.index.str.startswith("Control"))
    print_table("Tumour, by whether the donor is healthy", groups.agg({"fraction": "median", "detected": "mean"}))


if __name__ == "__main__":
    jobs = evaluate_plate_effect, evaluate_marker_selection, evaluate_statuses, evaluate_calibration
    run_jobs(__doc__, [*jobs, evaluate_reads, evaluate_conversion_errors, evaluate_real_plasma])
