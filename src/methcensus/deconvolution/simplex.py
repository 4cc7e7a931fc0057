"""The largest simplex around a cohort whose vertices are possible profiles: levels within the range of the data.

Mixtures fix the plane in which the pure cell types lie, but not how far out they are. Pure cells are fully methylated
or unmethylated at many markers, so each is taken to lie where its levels would start to leave that range.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from methcensus.core.dtypes import Floats

LEVEL_SOFTNESS = 0.02  # about the noise of a level
FRACTION_SOFTNESS = 0.005
MAX_ITERATIONS = 300


@dataclass(frozen=True)
class Subspace:
    """The profile with the coordinates v is `origin` + `basis` v."""

    origin: Floats
    basis: Floats  # markers × dimensions
    coordinates: Floats  # dimensions × samples
    level_range: tuple[float, float]

    def compute_profiles(self, vertices: Floats) -> Floats:
        """Markers × vertices."""
        return self.origin[:, None] + self.basis @ vertices

    def compute_fractions(self, vertices: Floats) -> Floats:
        """Vertices × samples. They sum to 1, and are negative for a sample outside the simplex."""
        return np.linalg.solve(_append_ones(vertices), _append_ones(self.coordinates))


def fit_vertices(
    space: Subspace, initial: Floats, fixed_count: int = 0, volume_weight: float = 1
) -> tuple[Floats, float]:
    """Dimensions × (dimensions + 1) vertices, of which the first `fixed_count` stay as in `initial`; and their loss.

    A lower `volume_weight` lets fewer levels leave the range.
    """
    low, high = space.level_range
    basis, samples = (space.basis / LEVEL_SOFTNESS).astype(np.float32), _append_ones(space.coordinates)
    centred = ((space.origin - (low + high) / 2) / LEVEL_SOFTNESS).astype(np.float32)
    half_range, simplex = np.float32((high - low) / 2 / LEVEL_SOFTNESS), _append_ones(initial)
    # One free vertex is bounded by the range alone, and noise would put the samples that lack it outside.
    contains_samples = initial.shape[1] - fixed_count > 1

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        free = simplex[:-1, fixed_count:] = parameters.reshape(len(initial), -1)
        levels = free.T.astype(np.float32) @ basis.T + centred
        penalty, slopes = _apply_softplus(np.abs(levels) - half_range)
        loss, gradient = penalty / len(basis), (np.copysign(slopes, levels) @ basis).T / len(basis)
        inverse = np.linalg.inv(simplex)
        loss -= volume_weight * np.linalg.slogdet(simplex)[1]
        simplex_gradient = -volume_weight * inverse.T
        if contains_samples:
            fractions = inverse @ samples
            penalty, slopes = _apply_softplus(-fractions[fixed_count:] / FRACTION_SOFTNESS)
            loss += penalty / samples.shape[1]
            simplex_gradient += (
                inverse[fixed_count:].T @ (slopes @ fractions.T) / (FRACTION_SOFTNESS * samples.shape[1])
            )
        return loss, (gradient + simplex_gradient[:-1, fixed_count:]).ravel()

    options: Any = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    result = minimize(compute_loss, initial[:, fixed_count:].ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.hstack([initial[:, :fixed_count], result.x.reshape(len(initial), -1)]), float(result.fun)


def _apply_softplus(values: Floats) -> tuple[float, Floats]:
    """The sum of log(1 + exp(values)), and its derivatives."""
    exponentials = np.exp(np.clip(values, -30, 30))
    total = np.log1p(exponentials).sum(dtype=float) + np.maximum(values - 30, 0).sum(dtype=float)
    return float(total), exponentials / (1 + exponentials)


def _append_ones(points: Floats) -> Floats:
    return np.vstack([points, np.ones(points.shape[1])])
