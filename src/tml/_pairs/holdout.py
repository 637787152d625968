"""Cross-validation of target-only metrics, which chooses the ridge and feeds the blend.

A metric is scored by the likelihood of each held-out row's class under soft nearest neighbours. With a few
dozen rows, that is far steadier than 1-NN accuracy.
"""

from dataclasses import dataclass

import numpy as np

from tml._numerics.sampling import sample_by_class, stratified_folds
from tml._pairs.loss.task import PairOptions, Task, make_task
from tml._pairs.solver.batch import improve
from tml._pairs.solver.problem import Problem

# Ridges in a task's `ridge_unit`, falling, so that each fit starts from the one before.
RIDGES = np.array([0.15, 0.025, 0.004])
# A class this unlikely counts as a miss, so that one mislabelled row cannot decide.
LIKELIHOOD_FLOOR = 0.02
N_CANDIDATES = 48

# Where held-out rows cannot tell, the classes are easy, and the largest ridge only blurs them.
_RIDGE_PRIOR = np.array([0.3, 1.0, 1.0])
_N_FOLDS = 4
_MOST_ROWS = 2000
_ENOUGH_HELD_OUT = 250
_SHARPNESS = 2 ** (np.arange(14) / 2)


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    held_out: np.ndarray  # Only rows whose class is among `train`.
    task: Task  # Of the training rows.
    factors: list[np.ndarray]  # One for each of RIDGES, in the units of `task`.


def fit_folds(
    X: np.ndarray, codes: np.ndarray, options: PairOptions, generator: np.random.Generator
) -> list[Fold]:
    """Rough target-only metrics for each fold. Rows come in an order that depends on their values alone."""
    rows = sample_by_class(codes, _MOST_ROWS, generator)
    membership = stratified_folds(codes[rows], _N_FOLDS)
    folds = []
    for fold in range(min(_N_FOLDS, -(-_N_FOLDS * _ENOUGH_HELD_OUT // len(rows)))):
        train, held_out = rows[membership != fold], rows[membership == fold]
        held_out = held_out[np.isin(codes[held_out], codes[train])]
        if len(held_out) == 0 or np.ptp(codes[train]) == 0:
            continue
        task = make_task(X[train], codes[train], options)
        folds.append(Fold(train, held_out, task, ridge_path(task)))
    return folds


def ridge_path(task: Task) -> list[np.ndarray]:
    """A rough factor for each of RIDGES."""
    factors = [task.start()]
    for ridge in RIDGES:
        factors += improve(Problem([task], ridge * task.ridge_unit), factors[-1:])
    return factors[1:]


def held_out_distances(embedded: np.ndarray, fold: Fold) -> np.ndarray:
    """Squared distances from held-out to training rows, up to a constant for each held-out row."""
    train = embedded[fold.train]
    return np.einsum("ij,ij->i", train, train) - 2 * embedded[fold.held_out] @ train.T


def nearest_columns(distances: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def ridge_losses(X: np.ndarray, codes: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Minus the held-out log-likelihood under each of RIDGES, each at its best sharpness."""
    losses = np.zeros((len(RIDGES), len(_SHARPNESS)))
    for fold in folds:
        for loss, factor in zip(losses, fold.factors, strict=True):
            distances = held_out_distances(X @ (factor / fold.task.scale), fold)
            columns = nearest_columns(distances, min(N_CANDIDATES, len(fold.train)))
            same = codes[fold.train][columns] == codes[fold.held_out, None]
            distances = np.take_along_axis(distances, columns, axis=1)
            distances -= distances.min(axis=1, keepdims=True)
            votes = np.exp(np.maximum(-_SHARPNESS[:, None, None] * distances, -60))
            loss -= np.log(np.einsum("sij,ij->si", votes, same) / votes.sum(axis=2) + LIKELIHOOD_FLOOR).sum(
                axis=1
            )
    return losses.min(axis=1)


def choose_ridge(losses: np.ndarray) -> float:
    """The posterior mean of the logarithm of the ridge, in `ridge_unit`."""
    weights = _RIDGE_PRIOR * np.exp(losses.min() - losses)
    return snap(float(np.exp(np.log(RIDGES) @ weights / weights.sum())))


def snap(weight: float) -> float:
    """`weight` on a grid of quarter octaves, so that rounding in the data does not reach the problem."""
    return float(2 ** (np.round(4 * np.log2(weight)) / 4))
