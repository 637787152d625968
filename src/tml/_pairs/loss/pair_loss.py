"""The pair loss L(M) = Σ w max(0, b − y (1 − vᵀMv)), in the form that the batch solver needs.

The solver sees it smoothed: each pair's slope is a = clip(anchor + violation / μ, 0, 1). Moving the anchors
to the latest slopes is the method of multipliers, which reaches the exact optimum without driving μ to zero.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tml._kernels import pair_list
from tml._numerics.threads import ordered_map
from tml._pairs.loss.all_pairs import AllPairs, PairPass
from tml._pairs.loss.pair_sets import PairSet

# Work is cut at fixed places, so that the thread count cannot change a sum.
_ROWS_A_TASK = 2048
_PAIRS_A_TASK = 2**15


class PairLoss(Protocol):
    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        """The smoothed loss at M = F Fᵀ, and G F for its gradient G in M."""

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass: ...

    def move_anchors(self) -> bool:
        """Anchor each pair at its slope in the last survey. False if this loss keeps no anchors."""

    def drop_anchors(self) -> None: ...


class TiledPairLoss:
    """The loss over all pairs of many rows, which leaves no room for an anchor for each pair."""

    def __init__(self, all_pairs: AllPairs) -> None:
        self._all_pairs = all_pairs

    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        sums = self._all_pairs.evaluate(factor, smoothing)
        return sums.smoothed, sums.gradient

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        return self._all_pairs.survey(factor, smoothing)

    def move_anchors(self) -> bool:
        return False

    def drop_anchors(self) -> None:
        pass


class PooledPairLoss:
    """The mean of several tasks' losses under one metric."""

    def __init__(self, losses: list[PairLoss]) -> None:
        self._losses = losses

    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        values, gradients = zip(*(loss.evaluate(factor, smoothing) for loss in self._losses), strict=True)
        return sum(values) / len(values), sum(gradients[1:], gradients[0]) / len(values)

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        surveys = [loss.survey(factor, smoothing) for loss in self._losses]
        sums = np.mean([(s.loss, s.smoothed, s.dual, s.curved_weight) for s in surveys], axis=0)
        loss, smoothed, dual, curved_weight = sums.tolist()
        return PairPass(loss, smoothed, dual, curved_weight, np.mean([s.gradient for s in surveys], axis=0))

    def move_anchors(self) -> bool:
        return all([loss.move_anchors() for loss in self._losses])

    def drop_anchors(self) -> None:
        for loss in self._losses:
            loss.drop_anchors()


class ListedPairLoss:
    """The loss over a list of pairs of the rows of a centred X."""

    def __init__(
        self, X: np.ndarray, pair_set: PairSet, margin: float, n_threads: int = 1, dtype: Any = np.float64
    ) -> None:
        self._X, self._fast_X = X, X.astype(dtype, copy=False)
        self._pairs, self._signed_weights = pair_set.pairs, pair_set.signed_weights
        self._margin, self._n_threads = margin, n_threads
        self._anchors, self._distances, self._slopes, self._strengths = np.zeros((4, len(self._pairs)))
        self._row_tasks = _slices(len(X), _ROWS_A_TASK)
        self._pair_tasks = _slices(len(self._pairs), _PAIRS_A_TASK if len(X) > _ROWS_A_TASK else 2**62)

    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        embedded, sums = self._sweep(self._fast_X, factor, smoothing)
        return sums[1], self._pull(self._fast_X, embedded, self._strengths)

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        _, sums = self._sweep(self._X, factor, smoothing)
        return PairPass(*sums, self.scatter(self._strengths))

    def move_anchors(self) -> bool:
        self._anchors[:] = self._slopes
        return True

    def drop_anchors(self) -> None:
        self._anchors[:] = 0

    def scatter(self, strengths: np.ndarray) -> np.ndarray:
        """Σ strength v vᵀ over the pairs."""
        scatter = self._pull(self._X, self._X, strengths)
        return (scatter + scatter.T) / 2

    def _sweep(
        self, X: np.ndarray, factor: np.ndarray, smoothing: float
    ) -> tuple[np.ndarray, tuple[float, float, float, float]]:
        factor = factor.astype(X.dtype, copy=False)
        embedded = np.empty((len(X), factor.shape[1]), X.dtype)
        self._each(lambda rows: np.dot(X[rows], factor, out=embedded[rows]), self._row_tasks)
        self._each(
            lambda part: pair_list.squared_distances(embedded, self._pairs[part], self._distances[part]),
            self._pair_tasks,
        )
        return embedded, pair_list.hinge(
            self._distances,
            self._signed_weights,
            self._anchors,
            self._margin,
            smoothing,
            self._slopes,
            self._strengths,
        )

    def _pull(self, X: np.ndarray, rows: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        forces = np.zeros(rows.shape, rows.dtype)
        pair_list.add_forces(rows, self._pairs, strengths, forces)
        first, *others = self._each(lambda part: X[part].T @ forces[part], self._row_tasks)
        return sum(others, first.astype(np.float64, copy=False))

    def _each(self, work: Callable[[slice], Any], tasks: list[slice]) -> list[Any]:
        return [work(tasks[0])] if len(tasks) == 1 else list(ordered_map(work, tasks, self._n_threads))


def _slices(length: int, longest: int) -> list[slice]:
    n_parts = max(1, -(-length // longest))
    return [slice(length * part // n_parts, length * (part + 1) // n_parts) for part in range(n_parts)]
