"""Weights for a sum of metrics, and its threshold, from the distances that each gives to some pairs."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

_NEWTON_STEPS = 5
# Distances are capped, so that one wild pair cannot decide the weights.
_FARTHEST = 4.0
# Weights stay at the prior until the test statistic against it passes this level.
_CHANCE = 5.0


def mixture_weights(similar: np.ndarray, dissimilar: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Non-negative weights that sum to 1, from a logistic regression shrunk toward `prior`.

    Each column holds one metric's squared distances, with a mean near 1.
    """
    counts = np.array([len(similar), len(dissimilar)])
    if counts.min() < 2:
        return prior
    distances = np.minimum(np.vstack([similar, dissimilar]), _FARTHEST)
    # Each kind counts as much as the rarer one, which is all the evidence there is.
    outcomes, shares = np.repeat([0.0, 1.0], counts), np.repeat(counts.min() / counts, counts)
    weights, deviance = _logistic_fit(distances, outcomes, shares)
    # The likelihood-ratio statistic against the prior, used as in James and Stein's shrinkage.
    surprise = _logistic_fit(distances @ prior[:, None], outcomes, shares)[1] - deviance
    if surprise <= _CHANCE or not weights.any():
        return prior
    return prior + (1 - _CHANCE / surprise) * (weights / weights.sum() - prior)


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


def tamed(distances: np.ndarray) -> np.ndarray:
    """Squared distances with the wild ones cut back to a few times the upper quartile of those above zero."""
    positive = distances[distances > 0]
    if len(positive) == 0:
        return np.zeros_like(distances)
    rank = 3 * (len(positive) - 1) // 4
    return np.clip(distances, 0, _FARTHEST * np.partition(positive, rank)[rank])


def separating_distance(similar: np.ndarray, dissimilar: np.ndarray) -> float:
    """The squared distance whose root lies equally many standard deviations from the mean of each kind."""
    roots = [np.sqrt(tamed(distances)) for distances in (similar, dissimilar) if len(distances)]
    # The pooled spread steadies the deviation of a kind that is rare, or always at distance 0.
    pooled = np.concatenate(roots).var() + 1e-12
    weights = [1 / np.sqrt(root.var() + pooled / (len(root) + 1)) for root in roots]
    return float(np.average([root.mean() for root in roots], weights=weights)) ** 2
