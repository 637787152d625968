"""Cross-validation of target-only metrics, which chooses the pairs and the ridge, and feeds the blend."""

from dataclasses import dataclass, replace

import numpy as np

from tml._numerics.likelihood import held_out_distances, losses_by_sharpness
from tml._numerics.sampling import sample_by_class, stratified_folds
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, make_task
from tml._pairs.settings import PairSettings
from tml._pairs.solver.batch import improve
from tml._pairs.solver.problem import Problem

_N_FOLDS = 4
_MOST_ROWS = 2000
_ENOUGH_HELD_OUT = 250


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
    for ridge in tuning.RIDGES:
        factors += improve(Problem([task], ridge * task.ridge_unit), factors[-1:])
    return factors[1:]


def ridge_losses(X: np.ndarray, codes: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Minus the held-out log-likelihood under each of RIDGES."""
    return np.array(
        [_loss(X, codes, folds, [f.factors[i] for f in folds]) for i in range(len(tuning.RIDGES))]
    )


def _loss(X: np.ndarray, codes: np.ndarray, folds: list[Fold], factors: list[np.ndarray] | None) -> float:
    """At the best sharpness. None stands for no learning."""
    losses = np.zeros(1)
    for index, fold in enumerate(folds):
        embedded = X / fold.task.scale if factors is None else X @ (factors[index] / fold.task.scale)
        distances = held_out_distances(embedded, fold.held_out, fold.train)
        losses = losses + losses_by_sharpness(distances, codes[fold.train] == codes[fold.held_out, None])
    return float(losses.min())


def cross_validate(
    tasks: list[tuple[np.ndarray, np.ndarray]], settings: PairSettings
) -> tuple[str, list[list[Fold]], np.ndarray]:
    """The kind of pairs, the folds of each task (rows, classes) under it, and the losses of RIDGES."""

    def attempt(pairs: str) -> tuple[str, list[list[Fold]], np.ndarray]:
        options = replace(settings.pairs, rescale=True, pairs=pairs)
        folds = [fit_folds(*task, options, settings.generator()) for task in tasks]
        return (
            pairs,
            folds,
            np.sum([ridge_losses(*task, own) for task, own in zip(tasks, folds, strict=True)], axis=0),
        )

    first = _, folds, losses = attempt(settings.pairs.pairs)
    if not (settings.choose_pairs and tuning.RANDOM_PAIRS):
        return first
    # Where labels are wrong, a row's nearest rows of other classes are mostly the mistakes.
    unlearned = sum(_loss(*task, own, None) for task, own in zip(tasks, folds, strict=True))
    if losses.min() <= unlearned or max(len(codes) for _, codes in tasks) <= 4 * settings.pairs.n_neighbors:
        return first
    return min(first, attempt("random"), key=lambda result: result[2].min())


def choose_ridge(losses: np.ndarray) -> float:
    """The posterior mean of the logarithm of the ridge, in `ridge_unit`."""
    weights = np.exp(losses.min() - losses)
    weights[0] *= tuning.LARGEST_RIDGE_PRIOR
    return snap(float(np.exp(np.log(tuning.RIDGES) @ weights / weights.sum())))


def snap(weight: float) -> float:
    """`weight` on a grid of quarter octaves, so that rounding in the data does not reach the problem."""
    return float(2 ** (np.round(4 * np.log2(weight)) / 4))
