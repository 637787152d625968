"""One task's labelled rows, turned into a pair loss."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._numerics.linalg.psd import psd_factor
from tml._numerics.runtime.dask_tasks import sum_row_blocks
from tml._numerics.runtime.memory import Rows, read_rows
from tml._pairs.loss.all_pairs import AllPairs
from tml._pairs.loss.pair_loss import ListedPairLoss, PairLoss, PooledPairLoss, TiledPairLoss
from tml._pairs.loss.pair_sets import PairSet, every_pair, neighbor_pairs, random_pairs, weights_of_all_pairs

# Up to here a list of all pairs is small, and its anchors save more passes than tiles would save time.
_FEWEST_SHARED_VALUES, _MOST_UNCUT_VALUES = 2**19, 2**23  # Of pairs times columns.
_MOST_LISTED_ROWS = 500


@dataclass(frozen=True)
class PairOptions:
    pairs: str  # "neighbors", "random", "balanced" or "all"
    n_neighbors: int
    margin: float
    rescale: bool
    dtype: Any = np.float64
    n_threads: int = 1
    rank: int | None = None  # Of the subspace and the rough fits, if the rows are too wide for the whole.
    most_searched: int | None = None  # Wide rows beyond so many look for their neighbours within groups.


@dataclass(frozen=True)
class Task:
    """`X` is the given rows divided by `scale`; all other fields are in the units of `X`."""

    X: Rows
    codes: np.ndarray
    scale: float
    pair_set: PairSet | None  # None stands for all pairs, in tiles.
    loss: PairLoss
    similar_scatter: np.ndarray  # Σ w v vᵀ over similar pairs
    pair_scatter: np.ndarray  # Σ w v vᵀ over all pairs

    @property
    def ridge_unit(self) -> float:
        """1 / ‖M‖² for the smallest M under which the mean squared distance of the pairs is 1."""
        return float(np.vdot(self.pair_scatter, self.pair_scatter)) or 1.0

    @property
    def spread(self) -> float:
        """The weighted mean squared distance of the pairs."""
        return float(np.trace(self.pair_scatter)) or 1.0

    def mean_distance(self, factor: np.ndarray) -> float:
        """The weighted mean squared distance of the pairs under F Fᵀ."""
        return float(np.vdot(factor, self.pair_scatter @ factor))

    def start(self) -> np.ndarray:
        """A factor of the optimum under a very large ridge, at the size of a useful metric."""
        factor = psd_factor(self.pair_scatter - 2 * self.similar_scatter)
        if self.mean_distance(factor) <= 0:
            factor = np.eye(len(factor))
        return factor / np.sqrt(self.mean_distance(factor) or 1.0)


def make_task(X: Rows, codes: np.ndarray, options: PairOptions) -> Task:
    """The task of the centred rows X, all of them labelled."""
    if options.pairs in ("balanced", "all") and len(codes) > _MOST_LISTED_ROWS:
        return _tiled_task(X, codes, options)
    X = read_rows(X)
    if options.pairs == "neighbors":
        pair_set = neighbor_pairs(X, codes, options.n_neighbors, options.n_threads)
    elif options.pairs == "random":
        pair_set = random_pairs(codes, options.n_neighbors)
    else:
        pair_set = every_pair(codes, balanced=options.pairs == "balanced")
    return listed_task(X, codes, pair_set, options)


def listed_task(X: np.ndarray, codes: np.ndarray, pair_set: PairSet, options: PairOptions) -> Task:
    unscaled = ListedPairLoss(X, pair_set, options.margin, options.n_threads)
    similar = unscaled.scatter(np.maximum(pair_set.signed_weights, 0))
    total = similar + unscaled.scatter(np.maximum(-pair_set.signed_weights, 0))
    scale = _scale(total, options)
    X = X / scale
    loss = ListedPairLoss(X, pair_set, options.margin, options.n_threads, options.dtype)
    return Task(X, codes, scale, pair_set, loss, similar / scale**2, total / scale**2)


def threads_among(tasks: list[Task], n_threads: int) -> int:
    """How many threads should take whole tasks: 1 where they are too small, or large enough to be cut."""
    sizes = [len(task.pair_set.pairs) * task.X.shape[1] if task.pair_set else np.inf for task in tasks]
    return n_threads if sum(sizes) >= _FEWEST_SHARED_VALUES and max(sizes) <= _MOST_UNCUT_VALUES else 1


def pool_tasks(tasks: list[Task], n_threads: int) -> Task:
    """A task whose loss is the mean of theirs. It serves the batch solver only: its rows are the first's."""
    return replace(
        tasks[0],
        loss=PooledPairLoss([task.loss for task in tasks], threads_among(tasks, n_threads)),
        similar_scatter=np.mean([task.similar_scatter for task in tasks], axis=0),
        pair_scatter=np.mean([task.pair_scatter for task in tasks], axis=0),
    )


def _scale(pair_scatter: np.ndarray, options: PairOptions) -> float:
    size = float(np.trace(pair_scatter))
    return size**0.5 if options.rescale and size > 0 else 1.0


def _tiled_task(X: Rows, codes: np.ndarray, options: PairOptions) -> Task:
    similar_weight, dissimilar_weight = weights_of_all_pairs(codes, balanced=options.pairs == "balanced")
    sizes = np.bincount(codes)

    def moments(block: np.ndarray, block_codes: np.ndarray) -> tuple[np.ndarray, ...]:
        members = sp.csr_array(
            (np.ones(len(block)), (block_codes, np.arange(len(block)))), shape=(len(sizes), len(block))
        )
        return block.T @ block, (block.T * sizes[block_codes]) @ block, members @ block

    # Over the pairs among m rows, Σ v vᵀ = m Σ x xᵀ − (Σ x)(Σ x)ᵀ.
    second, second_by_class, sums = sum_row_blocks(moments, X, codes, n_threads=options.n_threads)
    within = second_by_class - sums.T @ sums
    across = len(codes) * second - np.outer(sums.sum(axis=0), sums.sum(axis=0)) - within
    similar = similar_weight * within
    total = similar + dissimilar_weight * across
    scale = _scale(total, options)
    X = X / scale
    all_pairs = AllPairs(
        X,
        codes,
        similar_weight=similar_weight,
        dissimilar_weight=dissimilar_weight,
        margin=options.margin,
        n_threads=options.n_threads,
        dtype=options.dtype,
    )
    return Task(X, codes, scale, None, TiledPairLoss(all_pairs), similar / scale**2, total / scale**2)
