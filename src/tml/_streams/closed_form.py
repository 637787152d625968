"""The metric that the default stream rule derives from its running scatters.

S and D are the mean scatters v vᵀ of the similar pairs and of the dissimilar pairs inside the margin. B is a
mixture of the fixed metrics, and a falls as pairs arrive:

    (D + a B⁻¹) u = λ (S + a B⁻¹) u,   uᵀ (S + a B⁻¹) u = 1,   L = Σ max(log λ, 0) u uᵀ

For a large a, L is the projected gradient step Π₊(D − S) in the coordinates of B; for a small one, the
scatters precondition it. The result mixes L and the fixed metrics, weighted on pairs that L had not seen.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tml._kernels.eigen import eigh
from tml._streams.mixture import mixture_weights, separating_distance, tamed

# a, as a share of the mean eigenvalue of S, is the floor plus this multiple of features per pair. The floor
# stays because a long stream often repeats the same points.
_SHRINKAGE_FLOOR, _SHRINKAGE = 0.05, 0.4
# L's share before held-out pairs have their say, and the share that the fixed metrics always keep.
_EXPECTED_SHARE, _FIXED_SHARE = 0.9, 0.1
# Above this many features, it pays to look for a narrow span of the pairs.
_WIDE = 256


@dataclass(frozen=True)
class Evidence:
    """Per-sign entries have the similar pairs first."""

    scatters: np.ndarray  # S and D.
    n_pairs: float  # The pairs behind the scarcer of the two.
    probes: list[np.ndarray]  # Differences of recent pairs, of which there is at least one.
    held_out: list[np.ndarray]  # Each probe's distance under an L that had not seen it, or NaN.


@dataclass(frozen=True)
class Step:
    metric: np.ndarray  # Sized so that a distance of 1 separates the two kinds.
    learned: np.ndarray | None  # L, if there is one yet.
    fixed_weights: np.ndarray


def closed_form_step(
    evidence: Evidence, given: list[np.ndarray], prior: np.ndarray, standardise: bool, learning_rate: float
) -> Step:
    """`prior` weighs the fixed metrics: those `given`, Euclidean distance, and it on standardised columns."""
    similar, dissimilar = evidence.scatters
    width, split = len(similar), len(evidence.probes[0])
    probes = np.vstack(evidence.probes)
    reference = slice(split if split < len(probes) else 0, None)
    fixed = [*given, np.eye(width), _standardiser(np.diag(similar) + np.diag(dissimilar)) * standardise]
    distances = np.column_stack([squared_distances(probes, metric) for metric in fixed])
    sizes = np.array([mean_size(column) for column in distances[reference].T])
    distances /= sizes
    fixed_weights = mixture_weights(distances[:split], distances[split:], prior)

    def mixture(weights: np.ndarray) -> np.ndarray:
        return weighted_sum(weights / sizes, fixed)

    learned = None
    if evidence.n_pairs > 0 and dissimilar.any():
        # Half of B owes nothing to the sources, so directions that they ignore can still be learned.
        neutral = np.concatenate([np.zeros(len(given)), fixed_weights[-2:] + np.array([0.05, 0])])
        shrinkage = (_SHRINKAGE_FLOOR + _SHRINKAGE * width / evidence.n_pairs) / learning_rate
        learned = _log_ratio(similar, dissimilar, mixture(fixed_weights + neutral / neutral.sum()), shrinkage)
    metric, mixed = mixture(fixed_weights), distances @ fixed_weights
    if learned is not None:
        learned /= mean_size(squared_distances(probes[reference], learned))
        held_out = np.concatenate(evidence.held_out)
        distances = np.column_stack([mixed, np.where(np.isnan(held_out), mixed, held_out)])
        expected = _EXPECTED_SHARE * evidence.n_pairs / (evidence.n_pairs + 10)
        _, share = mixture_weights(distances[:split], distances[split:], np.array([1 - expected, expected]))
        share *= (1 - _FIXED_SHARE) * min(learning_rate, 1.0)
        metric, mixed = (1 - share) * metric + share * learned, distances @ np.array([1 - share, share])
    return Step(metric / (separating_distance(mixed[:split], mixed[split:]) or 1.0), learned, fixed_weights)


def _standardiser(variances: np.ndarray) -> np.ndarray:
    varies = variances > 1e-40 * variances.max()
    return np.diag(varies / np.where(varies, variances, 1.0))


def _log_ratio(
    similar: np.ndarray, dissimilar: np.ndarray, base: np.ndarray, shrinkage: float
) -> np.ndarray | None:
    root = cholesky_factor(base)
    similar, dissimilar = (_times(root, _times(root, scatter).T) for scatter in (similar, dissimilar))
    # D's small part keeps the ridge positive when all similar pairs are exact duplicates.
    level = (np.trace(similar) + 1e-3 * np.trace(dissimilar)) / len(base)
    similar, dissimilar = similar / level, dissimilar / level
    span = _narrow_span(similar + dissimilar) if len(base) > _WIDE else None
    if span is not None:
        similar, dissimilar = span.T @ similar @ span, span.T @ dissimilar @ span
    ridge = np.clip(shrinkage, 1e-8, 1e8) * np.eye(len(similar))
    excess, directions = _generalised_eigh(dissimilar - similar, similar + ridge)
    wider = excess > 1e-9 * np.abs(excess).max()
    factor = directions[:, wider] * np.sqrt(np.log1p(excess[wider]))
    factor = _times(root.T, factor if span is None else span @ factor)
    return factor @ factor.T if wider.any() else None


def _generalised_eigh(matrix: np.ndarray, definite: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """scipy's own routine would not answer Ctrl-C."""
    root = np.linalg.cholesky(definite)
    reduced, _ = scipy.linalg.lapack.dsygst(matrix, root, lower=True)
    values, vectors = eigh(np.tril(reduced) + np.tril(reduced, -1).T)
    return values, scipy.linalg.solve_triangular(root, vectors, lower=True, trans="T")


def _narrow_span(scatter: np.ndarray) -> np.ndarray | None:
    """An orthonormal basis of the pairs' span, outside which L is zero; None if it is not much narrower."""
    triangle, order, rank, _ = scipy.linalg.lapack.dpstrf(scatter, lower=True)
    if 2 * rank > len(scatter):
        return None
    return np.linalg.qr(np.tril(triangle[:, :rank])[np.argsort(order)])[0]


def _is_diagonal(matrix: np.ndarray) -> bool:
    return np.count_nonzero(matrix) == np.count_nonzero(np.diag(matrix))


def _times(matrix: np.ndarray, other: np.ndarray) -> np.ndarray:
    """matrixᵀ other. Without sources, the fixed metrics are all diagonal."""
    return np.diag(matrix)[:, None] * other if _is_diagonal(matrix) else matrix.T @ other


def cholesky_factor(metric: np.ndarray) -> np.ndarray:
    """Unlike an eigendecomposition, it keeps the precision of columns in very different units."""
    diagonal = np.diag(metric)
    return np.linalg.cholesky(metric + np.diag(1e-10 * np.abs(diagonal) + 1e-60 * diagonal.max()))


def squared_distances(differences: np.ndarray, metric: np.ndarray) -> np.ndarray:
    if _is_diagonal(metric):
        return np.square(differences) @ np.diag(metric)
    return np.einsum("ij,ij->i", differences @ metric, differences)


def weighted_sum(weights: np.ndarray, metrics: list[np.ndarray]) -> np.ndarray:
    total = np.zeros_like(metrics[0])
    for weight, metric in zip(weights, metrics, strict=True):
        total += weight * metric
    return total


def mean_size(distances: np.ndarray) -> float:
    """What to divide a metric by, for a mean squared distance of 1."""
    mean = float(tamed(distances).mean())
    return mean if mean > 0 else 1.0
