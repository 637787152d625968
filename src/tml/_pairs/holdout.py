"""Cross-validation of target-only metrics, which chooses the pairs and the ridge, and feeds the blend."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tml._numerics.likelihood import held_out_distances, losses_by_sharpness
from tml._numerics.sampling import sample_by_class, stratified_folds
from tml._numerics.threads import share_out
from tml._pairs import tuning
from tml._pairs.loss.task import Task
from tml._pairs.loss.wide_task import WideTask
from tml._pairs.preparation import task_of
from tml._pairs.settings import PairSettings
from tml._pairs.solver.rough import rough_path

_N_FOLDS = 4
_MOST_ROWS = 2000
_ENOUGH_HELD_OUT = 250
_PLAIN_SHARES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    held_out: np.ndarray  # Only rows whose class is among `train`.
    task: Task | WideTask  # Of the training rows.
    factors: list[np.ndarray]  # One for each of RIDGES, in the units of `task`.


def fit_folds(tasks: list[tuple[np.ndarray, np.ndarray]], settings: PairSettings) -> list[list[Fold]]:
    """Rough target-only metrics for each fold of each task (rows, classes)."""

    def fit(job: tuple[int, np.ndarray, np.ndarray]) -> Fold:
        (X, codes), (_, train, held_out) = tasks[job[0]], job
        task = task_of(X[train], codes[train], settings.pairs)
        return Fold(train, held_out, task, ridge_path(task, settings))

    jobs = [
        (i, *split) for i, (_, codes) in enumerate(tasks) for split in _splits(codes, settings.generator())
    ]
    folds = share_out(fit, jobs, settings.pairs.n_threads)
    return [[fold for fold, job in zip(folds, jobs, strict=True) if job[0] == i] for i in range(len(tasks))]


def _splits(codes: np.ndarray, generator: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out rows. Rows come in an order that depends on their values alone."""
    rows = sample_by_class(codes, _MOST_ROWS, generator)
    membership = stratified_folds(codes[rows], _N_FOLDS)
    for fold in range(min(_N_FOLDS, -(-_N_FOLDS * _ENOUGH_HELD_OUT // len(rows)))):
        train, held_out = rows[membership != fold], rows[membership == fold]
        held_out = held_out[np.isin(codes[held_out], codes[train])]
        if len(held_out) and np.ptp(codes[train]):
            yield train, held_out


def ridge_path(task: Task | WideTask, settings: PairSettings) -> list[np.ndarray]:
    """A rough factor for each of RIDGES."""
    return rough_path(task, tuning.RIDGES, settings.pairs.rank, settings.stop.report)


def ridge_losses(X: np.ndarray, codes: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Minus the held-out log-likelihood under each of RIDGES."""
    return np.array([_loss(X, codes, folds, ridge) for ridge in range(len(tuning.RIDGES))])


def _loss(X: np.ndarray, codes: np.ndarray, folds: list[Fold], ridge: int, plain: float = 0.0) -> float:
    """At the best sharpness, under that one of RIDGES, with a share of `plain` distance."""
    losses = np.zeros(1)
    for fold in folds:
        parts = [np.sqrt(plain) / fold.task.scale * X] if plain else []
        if plain < 1:
            factor = fold.factors[ridge]
            size = fold.task.mean_distance(factor) / (1 - plain) if plain else 1.0
            parts.append(X @ (factor / (fold.task.scale * np.sqrt(size or 1.0))))
        distances = held_out_distances(np.hstack(parts, dtype=np.float32), fold.held_out, fold.train)
        losses = losses + losses_by_sharpness(distances, codes[fold.train] == codes[fold.held_out, None])
    return float(losses.min())


class Validation(NamedTuple):
    pairs: str
    folds: list[list[Fold]]  # Of each task.
    losses: np.ndarray  # Of RIDGES, over all tasks.


def cross_validate(tasks: list[tuple[np.ndarray, np.ndarray]], settings: PairSettings) -> Validation:
    """The folds of each task (rows, classes) under the better kind of pairs."""

    def attempt(pairs: str) -> Validation:
        options = replace(settings.pairs, rescale=True, pairs=pairs)
        folds = fit_folds(tasks, replace(settings, pairs=options))
        losses = [ridge_losses(*task, own) for task, own in zip(tasks, folds, strict=True)]
        return Validation(pairs, folds, np.sum(losses, axis=0))

    def mixed(tried: Validation, plain: float) -> float:
        ridge = int(tried.losses.argmin())
        return sum(_loss(*task, own, ridge, plain) for task, own in zip(tasks, tried.folds, strict=True))

    def as_blended(tried: Validation) -> float:
        return min([tried.losses.min(), *(mixed(tried, plain) for plain in _PLAIN_SHARES if settings.blend)])

    first = attempt(settings.pairs.pairs)
    # Where labels are wrong, a row's nearest rows of other classes are mostly the mistakes.
    if settings.choose_pairs and tuning.RANDOM_PAIRS and first.losses.min() > mixed(first, 1.0):
        return min(first, attempt("random"), key=as_blended)
    return first


def choose_ridge(losses: np.ndarray) -> float:
    """The posterior mean of the logarithm of the ridge, in `ridge_unit`."""
    weights = np.exp(losses.min() - losses)
    return snap(float(np.exp(np.log(tuning.RIDGES) @ weights / weights.sum())))


def snap(weight: float) -> float:
    """`weight` on a grid of quarter octaves, so that rounding in the data does not reach the problem."""
    return float(2 ** (np.round(4 * np.log2(weight)) / 4))
