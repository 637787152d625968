"""The pair loss L(M) = Σ w max(0, b − y (1 − vᵀMv)), in the form that the batch solver needs.

The solver sees it smoothed: each pair's slope is a = clip(anchor + violation / μ, 0, 1). Moving the anchors
to the latest slopes is the method of multipliers, which reaches the exact optimum without driving μ to zero.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from tml._kernels import pair_list
from tml._kernels.pair_objective import PairObjective
from tml._numerics.runtime.threads import even_slices, product, share_out, stop_if_abandoned, threads_at_hand
from tml._numerics.runtime.tiling import uses_own_gemm
from tml._pairs.loss.all_pairs import AllPairs, PairPass
from tml._pairs.loss.pair_sets import PairSet

_PRODUCTS_A_LINK = 8  # What one coordinate of one pair costs, in a gemm's multiplications.

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # A value and its gradient.


class PairLoss(Protocol):
    def objective(self, rank: int, smoothing: float, ridge: float) -> Objective:
        """The smoothed loss at M = F Fᵀ plus ridge / 2 ‖M‖², for a flattened F of so many columns."""

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass: ...

    def move_anchors(self) -> bool:
        """Anchor each pair at its slope in the last survey. False if this loss keeps no anchors."""

    def drop_anchors(self) -> None: ...


class TiledPairLoss:
    """The loss over all pairs of many rows, which leaves no room for an anchor for each pair."""

    def __init__(self, all_pairs: AllPairs) -> None:
        self._all_pairs = all_pairs

    def objective(self, rank: int, smoothing: float, ridge: float) -> Objective:
        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            factor = point.reshape(-1, rank)
            sums, gram = self._all_pairs.evaluate(factor, smoothing), factor.T @ factor
            value = sums.smoothed + ridge / 2 * float(np.vdot(gram, gram))
            return value, 2 * (sums.gradient + factor @ (ridge * gram)).ravel()

        return evaluate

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

    def objective(self, rank: int, smoothing: float, ridge: float) -> Objective:
        (first, *others), count = self._losses, len(self._losses)
        terms = [first.objective(rank, smoothing, count * ridge)]
        terms += [loss.objective(rank, smoothing, 0.0) for loss in others]

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            values, gradients = zip(*share_out(lambda term: term(point), terms, self._n_threads), strict=True)
            return sum(values) / count, sum(gradients[1:], gradients[0]) / count

        return evaluate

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
    """The loss over a list of pairs of the rows of a centred X. One that `is_lower` triangular costs half."""

    def __init__(
        self,
        X: np.ndarray,
        pair_set: PairSet,
        margin: float,
        n_threads: int = 1,
        dtype: Any = np.float64,
        is_lower: bool = False,
    ) -> None:
        self._X, self._fast_X, self.is_lower = X, np.ascontiguousarray(X, dtype), is_lower
        self._pairs, self._signed_weights = pair_set.pairs, pair_set.signed_weights
        self._margin, self.n_threads = margin, n_threads
        self._state = np.zeros((4, len(self._pairs)))
        self._anchors, self._distances, self._slopes, self._strengths = self._state
        self._links = pair_list.links_by_row(self._pairs, len(X))

    def on_triangle(self, lower: np.ndarray) -> "ListedPairLoss":
        """The loss of the same pairs of other rows."""
        pair_set = PairSet(self._pairs, self._signed_weights)
        return ListedPairLoss(lower, pair_set, self._margin, self.n_threads, lower.dtype, is_lower=True)

    def objective(self, rank: int, smoothing: float, ridge: float) -> Objective:
        embedding = even_slices(len(self._X), self._X.size * rank)
        n_parts = [len(embedding), len(self._pair_parts(rank)), len(self._row_parts(rank))]
        n_threads = threads_at_hand(self.n_threads)
        return PairObjective(
            (self._fast_X, self.is_lower, uses_own_gemm()),
            (self._pairs, *self._links, self._signed_weights),
            self._state,
            (self._margin, smoothing),
            ridge,
            rank,
            n_parts,
            partial(share_out, n_threads=n_threads) if n_threads > 1 else None,
            stop_if_abandoned,
        )

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        sums = self._hinge(product(self._X, factor, self.n_threads), smoothing)
        return PairPass(*sums, self.scatter(self._strengths))

    def move_anchors(self) -> bool:
        self._anchors[:] = self._slopes
        return True

    def drop_anchors(self) -> None:
        self._anchors[:] = 0

    def scatter(self, strengths: np.ndarray) -> np.ndarray:
        """Σ strength v vᵀ over the pairs."""
        scatter = self._pull(self._X, strengths)
        return (scatter + scatter.T) / 2

    def scatter_times(self, strengths: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """`scatter(strengths) @ factor`, with no d x d array."""
        return self._pull(product(self._X, factor, self.n_threads), strengths)

    def distances(self, factor: np.ndarray | None = None) -> np.ndarray:
        """The pairs' squared distances under F Fᵀ, or else plain. The next pass overwrites them."""
        return self._measure(self._X if factor is None else product(self._X, factor, self.n_threads))

    def _pair_parts(self, width: int) -> list[slice]:
        return even_slices(len(self._pairs), _PRODUCTS_A_LINK * len(self._pairs) * width)

    def _row_parts(self, width: int) -> list[slice]:
        """Each gives a whole sum, and together they should be smaller than X."""
        products = (self._X.size + 2 * _PRODUCTS_A_LINK * len(self._pairs)) * width
        return even_slices(len(self._X), products, 2 * width)

    def _measure(self, rows: np.ndarray) -> np.ndarray:
        pairs, distances = self._pairs, self._distances
        share_out(
            lambda part: pair_list.squared_distances(rows, pairs[part], distances[part]),
            self._pair_parts(rows.shape[1]),
            self.n_threads,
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

    def _pull(self, rows: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        def part(own: slice) -> np.ndarray:
            return self._X[own].T @ pair_list.forces(rows, *self._links, strengths, own.start, own.stop)

        first, *others = share_out(part, self._row_parts(rows.shape[1]), self.n_threads)
        return sum(others, first.astype(np.float64, copy=False))
