"""Cross-validation of target-only metrics, which chooses the pairs and the ridge, and feeds the blend."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tml._numerics.labels import validation
from tml._numerics.runtime.threads import product, share_out
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions, Task, WideTask, task_of
from tml._pairs.settings import PairSettings
from tml._pairs.solver.rough import rough_path

_N_FOLDS = 4
_MOST_ROWS = 2000
_ENOUGH_HELD_OUT = 250


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    held_out: np.ndarray  # Only rows whose class is among `train`.
    task: Task | WideTask  # Of the training rows.
    factors: list[np.ndarray]  # One for each of RIDGES, in the units of `task`.
    queries: np.ndarray  # The held-out rows, in the same units.
    plain: np.ndarray  # Their plain distances to the training rows.
    same: np.ndarray  # Where the classes of these agree.

    def losses(self, ridge: int, plain: float) -> np.ndarray:
        """By sharpness, under that one of RIDGES, with a share of `plain` distance."""
        distances = np.float32(plain) * self.plain if plain else 0
        if plain < 1:
            factor = self.factors[ridge]
            if plain:
                factor = factor * np.sqrt((1 - plain) / (self.task.mean_distance(factor) or 1.0))
            queries, rows = (product(rows, factor, 1) for rows in (self.queries, self.task.X))
            distances = distances + validation.held_out_distances(queries, rows)
        return validation.losses_by_sharpness(np.asarray(distances), self.same)


def _fit_folds(
    tasks: list[tuple[np.ndarray, np.ndarray]], options: PairOptions, settings: PairSettings
) -> list[list[Fold]]:
    """Rough target-only metrics for each fold of each task (rows, classes)."""

    def fit(job: tuple[int, np.ndarray, np.ndarray]) -> Fold:
        (X, codes), (_, train, held_out) = tasks[job[0]], job
        task = task_of(X[train], codes[train], replace(options, dtype=np.float32))
        queries = (X[held_out] / task.scale).astype(np.float32)
        plain = validation.held_out_distances(queries, task.X, options.n_threads)
        same = codes[train] == codes[held_out, None]
        factors = rough_path(task, tuning.RIDGES, options.rank, settings.stop.report)
        return Fold(train, held_out, task, factors, queries, plain, same)

    jobs = [
        (i, *split) for i, (_, codes) in enumerate(tasks) for split in _splits(codes, settings.generator())
    ]
    folds = share_out(fit, jobs, options.n_threads)
    return [[fold for fold, job in zip(folds, jobs, strict=True) if job[0] == i] for i in range(len(tasks))]


def _splits(codes: np.ndarray, generator: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out rows. Rows come in an order that depends on their values alone."""
    rows = validation.sample_by_class(codes, _MOST_ROWS, generator)
    for fold in validation.deal_folds(codes[rows], _N_FOLDS, _ENOUGH_HELD_OUT):
        train, held_out = np.delete(rows, fold), rows[fold]
        held_out = held_out[np.isin(codes[held_out], codes[train])]
        if len(held_out) and np.ptp(codes[train]):
            yield train, held_out


def held_out_losses(folds: list[list[Fold]], trials: list[tuple[int, float]], n_threads: int) -> np.ndarray:
    """Minus the log-likelihood of all tasks, each at its best sharpness, for each trial of `Fold.losses`."""
    jobs = [(fold, trial) for own in folds for fold in own for trial in trials]
    results = iter(share_out(lambda job: job[0].losses(*job[1]), jobs, n_threads))
    by_task = [np.sum([[next(results) for _ in trials] for _ in own], axis=0) for own in folds if own]
    return sum((losses.min(axis=1) for losses in by_task), np.zeros(len(trials)))


def ridge_trials() -> list[tuple[int, float]]:
    return [(ridge, 0.0) for ridge in range(len(tuning.RIDGES))]


class Validation(NamedTuple):
    pairs: str
    folds: list[list[Fold]]  # Of each task.
    losses: np.ndarray  # Of RIDGES, over all tasks.


def cross_validate(
    tasks: list[tuple[np.ndarray, np.ndarray]], options: PairOptions, settings: PairSettings
) -> Validation:
    """The folds of each task (rows, classes) under the better kind of pairs."""
    n_threads = options.n_threads

    def attempt(pairs: str) -> tuple[Validation, float]:
        """With the loss under plain distance."""
        folds = _fit_folds(tasks, replace(options, rescale=True, pairs=pairs), settings)
        losses = held_out_losses(folds, [*ridge_trials(), (0, 1.0)], n_threads)
        return Validation(pairs, folds, losses[:-1]), losses[-1]

    def as_blended(tried: Validation) -> float:
        trials = [(int(tried.losses.argmin()), plain) for plain in tuning.PLAIN_SHARES if settings.blend]
        return min([*tried.losses, *(held_out_losses(tried.folds, trials, n_threads) if trials else [])])

    first, unlearned = attempt(options.pairs)
    # Where labels are wrong, a row's nearest rows of other classes are mostly the mistakes.
    if settings.choose_pairs and tuning.RANDOM_PAIRS and first.losses.min() > unlearned:
        return min(first, attempt("random")[0], key=as_blended)
    return first


def choose_ridge(losses: np.ndarray) -> float:
    """The posterior mean of the logarithm of the ridge, in `ridge_unit`."""
    weights = np.exp(losses.min() - losses)
    return snap(float(np.exp(np.log(tuning.RIDGES) @ weights / weights.sum())))


def snap(weight: float) -> float:
    """`weight` on a grid of quarter octaves, so that rounding in the data does not reach the problem."""
    return float(2 ** (np.round(4 * np.log2(weight)) / 4))
