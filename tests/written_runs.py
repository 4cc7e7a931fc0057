"""Synthetic output files of regress-deconv, of any size."""

import numpy as np

from methcensus.formats.io.qc import make_record, write_records
from methcensus.formats.tables.delimited import write_tsv


def write_run(prefix, rng, samples, types, reference="blood", warnings=()):
    """Every tenth sample is doubtful, and the fourth has failed. Returns the fractions."""
    fractions = rng.dirichlet(6 / np.arange(1, len(types) + 1) ** 1.3, len(samples))
    statuses = ["failed" if row == 3 else "doubtful" if row % 10 == 1 else "good" for row in range(len(samples))]
    fractions[np.array(statuses) == "failed"] = np.nan
    results = list(zip(samples, fractions.tolist(), statuses, strict=True))

    def write_table(suffix, header, rows):
        write_tsv(prefix.with_name(f"{prefix.name}.{suffix}.tsv"), header, rows)

    write_table("fractions", ["sample", *types], ([name, *row] for name, row, _ in results))
    write_table(
        "estimates",
        ["sample", "method", "cell_type", "fraction", "low", "high"],
        ([name, "rpc", t, f, 0.8 * f, 0.01 + f] for name, row, _ in results for t, f in zip(types, row, strict=True)),
    )
    write_table(
        "samples",
        ["sample", "method", "status", "reason", "correlation"],
        ([name, "rpc", s, "" if s == "good" else f"{name} is {s}", rng.beta(40, 1)] for name, _, s in results),
    )
    levels = rng.beta(0.4, 0.4, (300, len(types)))
    fitted = levels @ fractions[:3].T
    columns = np.hstack([levels, fitted + rng.normal(0, 0.03, fitted.shape), fitted])
    column_names = [
        *(f"reference:{t}" for t in types),
        *(f"{k}:{s}" for k in ("observed", "fitted") for s in samples[:3]),
    ]
    write_table("fit", ["marker", *column_names], ([f"m{number}", *row] for number, row in enumerate(columns.tolist())))
    qc_path = prefix.with_name(f"{prefix.name}.qc.json")
    write_records(qc_path, [make_record("regress-deconv", {"reference": reference}, {"warnings": list(warnings)})])
    return fractions
