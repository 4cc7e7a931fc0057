"""Add cell types to a reference at its own markers, and check that those markers can tell them apart."""

from dataclasses import replace

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.reference import INVARIANT, Reference, Replicates
from methcensus.deconvolution.solvers import solve_simplex

MIN_DIFFERENCE = 0.2  # of a level from every other type's, for a marker to count as specific; as for selected regions
RIDGE = 1e-8  # makes collinear cell types solvable


def add_cell_types(reference: Reference, added: Reference) -> Reference:
    """`added` has the same markers. Depths and replicates are retained where both references have them."""
    values = np.hstack([reference.levels.values, added.levels.values])
    levels = replace(reference.levels, columns=reference.cell_types + added.cell_types, values=values)
    depths = None if reference.depths is None or added.depths is None else np.hstack([reference.depths, added.depths])
    binary = None if reference.binary is None else np.hstack([reference.binary, added.levels.values.round()])
    replicates = None
    if (old := reference.replicates) and (new := added.replicates):
        replicates = Replicates(
            old.samples + new.samples, old.cell_types + new.cell_types, np.hstack([old.values, new.values])
        )
    targets = reference.targets and list(reference.targets)
    for row in np.flatnonzero(np.array(targets or [], str) == INVARIANT):
        differences = np.nan_to_num(np.abs(added.levels.values[row] - reference.levels.values[row].mean()))
        if targets and differences.max() >= MIN_DIFFERENCE:  # the old types agree, so it marks the new one
            targets[row] = added.cell_types[differences.argmax()]
    return replace(reference, levels=levels, targets=targets, depths=depths, binary=binary, replicates=replicates)


def count_specific_markers(levels: Floats, column: int) -> int:
    """The markers at which this cell type is MIN_DIFFERENCE above or below all the others that have a level."""
    differences = np.delete(levels, column, axis=1) - levels[:, [column]]
    return int(
        np.count_nonzero(np.fmax(np.fmin.reduce(differences, 1), np.fmin.reduce(-differences, 1)) >= MIN_DIFFERENCE)
    )


def find_closest_mixture(levels: Floats, column: int) -> tuple[Floats, float]:
    """The fractions of the other cell types that best imitate this one, and the RMS difference that remains."""
    complete = levels[~np.isnan(levels).any(axis=1)]
    others, target = np.delete(complete, column, axis=1), complete[:, column]
    gram = others.T @ others + RIDGE * np.eye(others.shape[1])
    fractions = solve_simplex(gram[None], (target @ others)[None])[0]
    return np.insert(fractions, column, 0), float(np.sqrt(np.mean((target - others @ fractions) ** 2)))
