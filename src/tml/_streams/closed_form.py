"""The metric that the default stream rule derives from its running scatters.

S and D are the mean scatters v vᵀ of the similar pairs and of the dissimilar pairs inside the margin. B is a
mixture of the fixed metrics, and a falls as pairs arrive:

    (D + a B⁻¹) u = λ (S + a B⁻¹) u,   uᵀ (S + a B⁻¹) u = 1,   L = Σ max(log λ, 0) u uᵀ

For a large a, L is the projected gradient step Π₊(D − S) in the coordinates of B; for a small one, the
scatters precondition it. The result mixes L and the fixed metrics, weighted on pairs that L had not seen.

A metric that is a vector here is diagonal. Of a matrix, only the lower triangle is read. At 4,096 features
each takes 134 MB, so they are changed in place and let go early.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, qr
from scipy.optimize import nnls
from scipy.special import expit

from tml._kernels.eigen import eigh
from tml._streams import tuning
from tml._streams.triangles import add_to_diagonal, cholesky_in_place, pack, packed_product, unpack

# Above this many features, it pays to look for a narrow span of the pairs.
_WIDE = 256
_NEWTON_STEPS = 5


@dataclass(frozen=True)
class Evidence:
    """Per-sign entries have the similar pairs first."""

    scatters: np.ndarray  # Packed sums, whose means are S and D.
    n_counted: np.ndarray
    probes: list[np.ndarray]  # Differences of recent pairs, of which there is at least one.
    held_out: list[np.ndarray]  # Each probe's distance under an L that had not seen it, or NaN.


@dataclass(frozen=True)
class Step:
    """The metric is `fixed + share * learned`, sized so that a distance of 1 separates the two kinds."""

    fixed: np.ndarray
    learned: np.ndarray | None  # L, packed, if there is one yet.
    share: float
    fixed_weights: np.ndarray


def closed_form_step(
    evidence: Evidence, given: list[np.ndarray], prior: np.ndarray, standardise: bool, learning_rate: float
) -> Step:
    """`prior` weighs the fixed metrics: those `given`, Euclidean distance, and it on standardised columns."""
    probes, split = np.vstack(evidence.probes), len(evidence.probes[0])
    width, n_pairs = probes.shape[1], float(evidence.n_counted.min())
    shares = 1 / np.maximum(evidence.n_counted, 1e-300)
    reference = slice(split if split < len(probes) else 0, None)
    standardiser = _standardiser(np.diag(unpack(shares @ evidence.scatters)))
    fixed = [*given, np.ones(width), standardiser * standardise]
    distances = np.column_stack([squared_distances(probes, metric) for metric in fixed])
    sizes = np.array([mean_size(column) for column in distances[reference].T])
    distances /= sizes
    fixed_weights = mixture_weights(distances[:split], distances[split:], prior)

    def mixture(weights: np.ndarray) -> np.ndarray:
        return weighted_sum(weights / sizes, fixed)

    factor = None
    if n_pairs > 0 and evidence.scatters[1].any():
        # Half of B owes nothing to the sources, so directions that they ignore can still be learned.
        neutral = np.concatenate([np.zeros(len(given)), fixed_weights[-2:] + np.array([0.05, 0])])
        shrinkage = (tuning.SHRINKAGE_FLOOR + tuning.SHRINKAGE * width / n_pairs) / learning_rate
        root = cholesky_factor(mixture(fixed_weights + neutral / neutral.sum()))
        factor = _log_ratio(evidence.scatters, shares, root, shrinkage)
    learned, share, mixed = None, 0.0, distances @ fixed_weights
    if factor is not None:
        learned = packed_product(factor)
        learned /= mean_size(np.square(probes[reference] @ factor).sum(axis=1))
        held_out = np.concatenate(evidence.held_out)
        distances = np.column_stack([mixed, np.where(np.isnan(held_out), mixed, held_out)])
        expected = tuning.EXPECTED_SHARE * n_pairs / (n_pairs + 10)
        _, share = mixture_weights(distances[:split], distances[split:], np.array([1 - expected, expected]))
        share *= (1 - tuning.FIXED_SHARE) * min(learning_rate, 1.0)
        mixed = distances @ np.array([1 - share, share])
    size = separating_distance(mixed[:split], mixed[split:]) or 1.0
    return Step(mixture(fixed_weights * (1 - share) / size), learned, float(share / size), fixed_weights)


def _standardiser(variances: np.ndarray) -> np.ndarray:
    varies = variances > 1e-40 * variances.max()
    return varies / np.where(varies, variances, 1.0)


def _log_ratio(
    scatters: np.ndarray, shares: np.ndarray, root: np.ndarray, shrinkage: float
) -> np.ndarray | None:
    """A factor of L, where B is root rootᵀ."""
    span = _narrow_span(_in_coordinates(root, shares @ scatters)) if len(root) > _WIDE else None

    def mean(kind: int) -> np.ndarray:
        scatter = _in_coordinates(root, shares[kind] * scatters[kind])
        return scatter if span is None else (blas.dsymm(1.0, scatter, span, lower=True).T @ span).T

    similar, excess = mean(0), mean(1)
    # D's small part keeps the ridge positive when all similar pairs are exact duplicates.
    level = (np.trace(similar) + 1e-3 * np.trace(excess)) / len(root)
    similar /= level
    excess /= level
    excess -= similar
    # scipy's own generalised eigh would not answer Ctrl-C.
    similar = cholesky_in_place(add_to_diagonal(similar, np.clip(shrinkage, 1e-8, 1e8)))
    excess, similar = lapack.dsygst(excess, similar, lower=True, overwrite_a=True)[0], pack(similar)
    values, factor = eigh(excess, overwrite=True)
    del excess
    first = np.count_nonzero(values <= 1e-9 * np.abs(values).max())
    if first == len(values):
        return None
    factor = factor[:, first:] * np.sqrt(np.log1p(values[first:]))
    factor = blas.dtrsm(1.0, unpack(similar), factor, lower=True, trans_a=True, overwrite_b=True)
    factor = factor if span is None else span @ factor
    return root[:, None] * factor if root.ndim == 1 else root @ factor


def _in_coordinates(root: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """rootᵀ scatter root. Without sources, the root is diagonal."""
    scatter = unpack(packed)
    if root.ndim == 2:
        return lapack.dsygst(scatter, root, itype=2, lower=True, overwrite_a=True)[0]
    scatter *= root
    scatter *= root[:, None]
    return scatter


def _narrow_span(scatter: np.ndarray) -> np.ndarray | None:
    """An orthonormal basis of the pairs' span, outside which L is zero; None if it is not much narrower."""
    triangle, order, rank, _ = lapack.dpstrf(scatter, lower=True, overwrite_a=True)
    if 2 * rank > len(scatter):
        return None
    columns = np.asfortranarray(np.tril(triangle[:, :rank])[np.argsort(order)])
    return qr(columns, mode="economic", overwrite_a=True, check_finite=False)[0]


def cholesky_factor(metric: np.ndarray) -> np.ndarray:
    """In place. Unlike an eigendecomposition, it keeps the precision of columns in very different units."""
    diagonal = metric if metric.ndim == 1 else np.diag(metric)
    lift = 1e-10 * np.abs(diagonal) + 1e-60 * diagonal.max()
    return np.sqrt(metric + lift) if metric.ndim == 1 else cholesky_in_place(add_to_diagonal(metric, lift))


def squared_distances(differences: np.ndarray, metric: np.ndarray) -> np.ndarray:
    if metric.ndim == 1:
        return np.square(differences) @ metric
    if len(differences) == 0:
        return np.empty(0)
    return np.einsum("ji,ij->i", blas.dsymm(1.0, metric, differences.T, lower=True), differences)


def weighted_sum(weights: np.ndarray, metrics: list[np.ndarray]) -> np.ndarray:
    """Any matrices come before the diagonals."""
    total = np.zeros(metrics[0].shape, order="F")
    for weight, metric in zip(weights, metrics, strict=True):
        if metric.ndim == total.ndim:
            total += weight * metric
        else:
            add_to_diagonal(total, weight * metric)
    return total


def mean_size(distances: np.ndarray) -> float:
    """What to divide a metric by, for a mean squared distance of 1."""
    mean = float(_winsorized(distances).mean())
    return mean if mean > 0 else 1.0


def mixture_weights(similar: np.ndarray, dissimilar: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Non-negative weights that sum to 1, from a logistic regression shrunk toward `prior`.

    Each column holds one metric's squared distances, with a mean near 1.
    """
    counts = np.array([len(similar), len(dissimilar)])
    if counts.min() < 2:
        return prior
    distances = np.minimum(np.vstack([similar, dissimilar]), tuning.FARTHEST_PROBE)
    # Each kind counts as much as the rarer one, which is all the evidence there is.
    outcomes, shares = np.repeat([0.0, 1.0], counts), np.repeat(counts.min() / counts, counts)
    weights, deviance = _logistic_fit(distances, outcomes, shares)
    # The likelihood-ratio statistic against the prior, used as in James and Stein's shrinkage.
    surprise = _logistic_fit(distances @ prior[:, None], outcomes, shares)[1] - deviance
    if surprise <= tuning.SURPRISE or not weights.any():
        return prior
    return prior + (1 - tuning.SURPRISE / surprise) * (weights / weights.sum() - prior)


def _logistic_fit(features: np.ndarray, outcomes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Non-negative slopes beside a free intercept, and their deviance."""
    scores = np.zeros(len(features))
    for _ in range(_NEWTON_STEPS):
        chances = expit(scores)
        curvatures = shares * np.maximum(chances * (1 - chances), 1e-3)
        pulls = curvatures * scores + shares * (outcomes - chances)
        centred = features - curvatures @ features / curvatures.sum()
        information = (centred.T * curvatures) @ centred
        # The ridge shares the weight evenly among equal metrics.
        root = np.linalg.cholesky(information + np.diag(1e-3 * np.diag(information) + 1e-6))
        slopes, _ = nnls(root.T, np.linalg.solve(root, pulls @ centred), maxiter=100 * len(root))
        scores = centred @ slopes + pulls.sum() / curvatures.sum()
    return slopes, 2 * float(shares @ (np.logaddexp(0, scores) - outcomes * scores))


def _winsorized(distances: np.ndarray) -> np.ndarray:
    """Squared distances with the outliers cut back to a few times the upper quartile of those above zero."""
    positive = distances[distances > 0]
    if len(positive) == 0:
        return np.zeros_like(distances)
    rank = 3 * (len(positive) - 1) // 4
    return np.clip(distances, 0, tuning.FARTHEST_PROBE * np.partition(positive, rank)[rank])


def separating_distance(similar: np.ndarray, dissimilar: np.ndarray) -> float:
    """The squared distance whose root lies equally many standard deviations from the mean of each kind."""
    roots = [np.sqrt(_winsorized(distances)) for distances in (similar, dissimilar) if len(distances)]
    # The pooled spread steadies the deviation of a kind that is rare, or always at distance 0.
    pooled = np.concatenate(roots).var() + 1e-12
    weights = [1 / np.sqrt(root.var() + pooled / (len(root) + 1)) for root in roots]
    return float(np.average([root.mean() for root in roots], weights=weights)) ** 2
