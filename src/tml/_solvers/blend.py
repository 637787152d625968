"""How much to trust the target's own metric, plain Euclidean distance, and each source.

With few labels the hinge is satisfied long before the metric is right, and an average with the sources
generalises better than any one optimum. The weights maximise the held-out likelihood of soft nearest
neighbours under their sum, with a log-normal prior that holds them steady when the evidence is thin.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tml._solvers.holdout import LIKELIHOOD_FLOOR, N_CANDIDATES, Fold, held_out_distances, nearest_columns
from tml._solvers.task import Task

# The prior's centre for the target, the identity and all sources together, and its deviations in log weight.
PRIOR = dict(shares=(0.35, 0.05, 0.6), total=8.0, total_deviation=1.5, group=0.7, source=0.7, identity=1.0)


@dataclass(frozen=True)
class Blend:
    """Shares of the mean squared distance of the pairs. They sum to 1."""

    target: float
    identity: float
    sources: np.ndarray


def choose_blend(
    task: Task,
    X: np.ndarray,
    codes: np.ndarray,
    folds: list[Fold],
    ridge_index: int,
    sources: list[np.ndarray],
) -> Blend:
    """The blend for the rows X of `folds`. X and the factors in `sources` are in the units of `task.X`."""
    centre, precision = _prior(len(sources))
    weights = centre
    if folds:
        distances, same = _candidates(task, X, codes, folds, ridge_index, sources, np.exp(centre))
        bounds = [(low - 12, low + 12) for low in centre]
        arguments = (distances, same, centre, precision)
        weights = minimize(_loss, centre, arguments, "L-BFGS-B", jac=True, bounds=bounds, tol=1e-9).x
    shares = np.exp(weights) / np.exp(weights).sum()
    # A coarse grid keeps rounding in the data from reaching the metric.
    shares = np.round(np.sqrt(shares), 2) ** 2
    shares /= shares.sum()
    return Blend(float(shares[0]), float(shares[1]), shares[2:])


def blended_factor(task: Task, blend: Blend, target: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    """A factor of the blend, with more columns than rows."""
    own = [
        (blend.target, unit_factor(task, target)),
        (blend.identity, unit_factor(task, np.eye(len(target)))),
    ]
    return np.hstack(
        [share**0.5 * factor for share, factor in [*own, *zip(blend.sources, sources, strict=True)]]
    )


def unit_factor(task: Task, factor: np.ndarray) -> np.ndarray:
    """F scaled until the pairs' mean squared distance is about 1, or less if F barely sees those pairs."""
    factor = factor / (np.abs(factor).max(initial=0.0) or 1.0)
    isotropic = np.vdot(factor, factor) * (np.trace(task.pair_scatter) or 1.0) / len(factor)
    return factor / np.sqrt(0.95 * task.mean_distance(factor) + 0.05 * isotropic or 1.0)


def _prior(n_sources: int) -> tuple[np.ndarray, np.ndarray]:
    target, identity, sources = PRIOR["shares"]
    centre = np.log(PRIOR["total"] * np.array([target, identity, *[sources / n_sources] * n_sources]))
    own = [PRIOR["group"], PRIOR["identity"], *[PRIOR["source"]] * n_sources]
    covariance = np.diag(np.square(own)) + PRIOR["total_deviation"] ** 2
    covariance[2:, 2:] += PRIOR["group"] ** 2
    return centre, np.linalg.inv(covariance)


def _candidates(
    task: Task,
    X: np.ndarray,
    codes: np.ndarray,
    folds: list[Fold],
    ridge_index: int,
    sources: list[np.ndarray],
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each part's distances from held-out rows to their likely neighbours, and which of those are right."""
    shared = [X @ factor for factor in [unit_factor(task, np.eye(X.shape[1])), *sources]]
    count = min(N_CANDIDATES, *(len(fold.train) for fold in folds))
    distances, same = [], []
    for fold in folds:
        own = X @ unit_factor(task, fold.factors[ridge_index])
        parts = np.array([held_out_distances(embedded, fold) for embedded in [own, *shared]])
        columns = nearest_columns(np.tensordot(weights, parts, 1), count)
        distances.append(np.take_along_axis(parts, columns[None], axis=2))
        same.append(codes[fold.train][columns] == codes[fold.held_out, None])
    return np.concatenate(distances, axis=1), np.concatenate(same)


def _loss(
    log_weights: np.ndarray,
    distances: np.ndarray,
    same: np.ndarray,
    centre: np.ndarray,
    precision: np.ndarray,
) -> tuple[float, np.ndarray]:
    weights, flat = np.exp(log_weights), distances.reshape(len(distances), -1)
    blended = (weights @ flat).reshape(same.shape)
    votes = np.exp(np.maximum(blended.min(axis=1, keepdims=True) - blended, -60))
    votes /= votes.sum(axis=1, keepdims=True)
    right = (votes * same).sum(axis=1, keepdims=True)
    slopes = votes * (same - right) / (right + LIKELIHOOD_FLOOR)
    pull = precision @ (log_weights - centre)
    value = pull @ (log_weights - centre) / 2 - np.log(right + LIKELIHOOD_FLOOR).sum()
    return float(value), pull + weights * (flat @ slopes.ravel())
