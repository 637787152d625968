"""The pair loss L(M) = Σ w max(0, b − y (1 − vᵀMv)), in the form that the batch solver needs.

The solver sees it smoothed: each pair's slope is a = clip(anchor + violation / μ, 0, 1). Moving the anchors
to the latest slopes is the method of multipliers, which reaches the exact optimum without driving μ to zero.
"""

from typing import Any, Protocol

import numpy as np

from tml._kernels import pair_list
from tml._numerics.runtime.threads import even_slices, product, share_out
from tml._pairs.loss.all_pairs import AllPairs, PairPass
from tml._pairs.loss.pair_sets import PairSet

_PRODUCTS_A_LINK = 8  # What one coordinate of one pair costs, in a gemm's multiplications.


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

    def __init__(self, losses: list[PairLoss], n_threads: int) -> None:
        self._losses, self._n_threads = losses, n_threads

    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        results = share_out(lambda loss: loss.evaluate(factor, smoothing), self._losses, self._n_threads)
        values, gradients = zip(*results, strict=True)
        return sum(values) / len(values), sum(gradients[1:], gradients[0]) / len(values)

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        surveys = share_out(lambda loss: loss.survey(factor, smoothing), self._losses, self._n_threads)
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
        self._links = pair_list.links_by_row(self._pairs, len(X))

    def evaluate(self, factor: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        """G F has the precision of F."""
        embedded = product(self._fast_X, factor, self._n_threads)
        smoothed = self._hinge(embedded, smoothing)[1]
        return smoothed, self._pull(self._fast_X, embedded, self._strengths, factor.dtype)

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        sums = self._hinge(product(self._X, factor, self._n_threads), smoothing)
        return PairPass(*sums, self.scatter(self._strengths))

    def move_anchors(self) -> bool:
        self._anchors[:] = self._slopes
        return True

    def drop_anchors(self) -> None:
        self._anchors[:] = 0

    def scatter(self, strengths: np.ndarray) -> np.ndarray:
        """Σ strength v vᵀ over the pairs."""
        scatter = self._pull(self._X, self._X, strengths, np.float64)
        return (scatter + scatter.T) / 2

    def scatter_times(self, strengths: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """`scatter(strengths) @ factor`, with no d x d array."""
        return self._pull(self._X, product(self._X, factor, self._n_threads), strengths, np.float64)

    def distances(self, factor: np.ndarray | None = None) -> np.ndarray:
        """The pairs' squared distances under F Fᵀ, or else plain. The next pass overwrites them."""
        return self._measure(self._X if factor is None else product(self._X, factor, self._n_threads))

    def _measure(self, rows: np.ndarray) -> np.ndarray:
        pairs, distances = self._pairs, self._distances
        tasks = even_slices(len(pairs), _PRODUCTS_A_LINK * len(pairs) * rows.shape[1])
        share_out(
            lambda part: pair_list.squared_distances(rows, pairs[part], distances[part]),
            tasks,
            self._n_threads,
        )
        return distances

    def _hinge(self, embedded: np.ndarray, smoothing: float) -> tuple[float, float, float, float]:
        return pair_list.hinge(
            self._measure(embedded),
            self._signed_weights,
            self._anchors,
            self._margin,
            smoothing,
            self._slopes,
            self._strengths,
        )

    def _pull(self, X: np.ndarray, rows: np.ndarray, strengths: np.ndarray, dtype: Any) -> np.ndarray:
        def part(own: slice) -> np.ndarray:
            return X[own].T @ pair_list.forces(rows, *self._links, strengths, own.start, own.stop)

        products = (X.size + 2 * _PRODUCTS_A_LINK * len(strengths)) * rows.shape[1]
        # Each task returns a whole sum, and together they should be smaller than X.
        tasks = even_slices(len(X), products, 2 * rows.shape[1])
        first, *others = share_out(part, tasks, self._n_threads)
        total = first.astype(dtype, copy=False)
        for other in others:
            total += other
        return total
