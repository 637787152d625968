"""L-DML (Zha, Mei, Wang, Wang and Hua 2009), as problem (2) of Zhang and Yeung.

    min over M ≻ 0 and μ in the simplex of  Σ μ_k tr(P_k M) − log det M + tr(C M) + γ ‖μ‖²

P_k is the inverse of source metric k, and C = η_s S − η_d D. The problem is bounded only if every P_k + C is
positive definite. It is not convex: the two exact steps alternate from equal weights to a local minimum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tml._kernels.eigen import eigh
from tml._numerics.statistics import group_means


@dataclass(frozen=True)
class LDMLResult:
    factor: np.ndarray
    weights: np.ndarray
    objectives: np.ndarray
    changes: np.ndarray


def pair_scatters(X: np.ndarray, codes: np.ndarray, *, means: bool) -> tuple[np.ndarray, np.ndarray]:
    """S and D: the sums, or the means, of v vᵀ over the similar and over the dissimilar pairs."""
    centred = X - X.mean(axis=0)
    sizes, centres = group_means(centred, codes, codes.max() + 1)
    within = (centred - centres[codes]) * np.sqrt(sizes[codes])[:, None]
    similar = within.T @ within
    dissimilar = len(X) * (centred.T @ centred) - similar
    if not means:
        return similar, dissimilar
    return 2 * similar / (sizes @ (sizes - 1.0)), 2 * dissimilar / (sizes @ (float(len(X)) - sizes))


def source_priors(
    factors: list[np.ndarray], ridge: float, spread: np.ndarray | None
) -> tuple[list[np.ndarray], float]:
    """The inverse P_k of each source, and what to divide S and D by.

    Given the scatter `spread`, each source gets determinant 1, so that tr(P_k M) ranks them by LogDet
    divergence, and the divisor makes the mean of tr(M_k spread) equal to d.
    """
    priors, sizes = [], []
    for index, factor in enumerate(factors):
        unit = 1.0 if spread is None else np.abs(factor).max()
        values, vectors = eigh((factor / unit) @ (factor / unit).T)
        values = values + ridge * values.mean()
        if values[0] <= 1e-13 * values[-1]:
            raise ValueError(
                f"source_metrics[{index}] is singular, and L-DML inverts it. Raise source_ridge."
            )
        if spread is not None:
            values /= np.exp(np.log(values).mean())
            sizes.append(np.vdot(vectors * values, spread @ vectors) / len(values))
        priors.append(vectors / values @ vectors.T)
    return priors, float(np.mean(sizes)) if any(sizes) else 1.0


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """An upper triangular F with F Fᵀ the inverse of a positive definite matrix."""
    inverse, _ = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(matrix))
    return inverse


def largest_dissimilar_weight(priors: list[np.ndarray], similar: np.ndarray, dissimilar: np.ndarray) -> float:
    """The η_d at which the problem becomes unbounded. `similar` is η_s S."""
    last = [len(similar) - 1] * 2
    top = max(scipy.linalg.eigvalsh(dissimilar, prior + similar, subset_by_index=last)[0] for prior in priors)
    return 1 / top if top > 0 else np.inf


def solve_ldml(
    priors: list[np.ndarray],
    cost: np.ndarray,
    *,
    penalty: float,
    tol: float,
    max_iter: int,
    advance: Callable[..., None],
) -> LDMLResult:
    """Alternate until no weight would change by more than `tol`."""
    proposed = np.full(len(priors), 1 / len(priors))
    objectives, changes = [], []
    for _ in range(max_iter):
        weights = proposed
        factor = inverse_factor(cost + sum(w * prior for w, prior in zip(weights, priors, strict=True)))
        metric = factor @ factor.T
        objectives.append(len(cost) - 2 * np.log(factor.diagonal()).sum() + penalty * weights @ weights)
        proposed = _project_on_simplex(
            -np.array([np.vdot(prior, metric) for prior in priors]) / (2 * penalty)
        )
        changes.append(np.abs(proposed - weights).max())
        advance(change=changes[-1])
        if changes[-1] <= tol:
            break
    return LDMLResult(factor, weights, np.array(objectives), np.array(changes))


def _project_on_simplex(point: np.ndarray) -> np.ndarray:
    point = point - point.max()
    shifts = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - shifts.max(), 0)
