"""One task's labelled rows, turned into a pair loss: exact, or in float32 for rough fits of wide rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._numerics.linalg.psd import orthonormal_span, psd_factor
from tml._numerics.linalg.statistics import group_means
from tml._numerics.runtime.dask_tasks import sum_row_blocks
from tml._numerics.runtime.memory import Rows, read_rows
from tml._pairs.loss import pair_sets
from tml._pairs.loss.all_pairs import AllPairs
from tml._pairs.loss.pair_loss import ListedPairLoss, PairLoss, PooledPairLoss, TiledPairLoss
from tml._pairs.loss.pair_sets import PairSet

# Up to here a list of all pairs is small, and its anchors save more passes than tiles would save time.
_FEWEST_SHARED_VALUES, _MOST_UNCUT_VALUES = 2**19, 2**23  # Of pairs times columns.
_MOST_LISTED_ROWS = 500
_N_PROBES = 32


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

    def start(self, rank: int | None = None) -> np.ndarray:
        """A factor of the optimum under a very large ridge, at the size of a useful metric, of any rank."""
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
        pair_set = pair_sets.neighbor_pairs(X, codes, options.n_neighbors, options.n_threads)
    elif options.pairs == "random":
        pair_set = pair_sets.random_pairs(codes, options.n_neighbors)
    else:
        pair_set = pair_sets.every_pair(codes, balanced=options.pairs == "balanced")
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
    similar_weight, dissimilar_weight = pair_sets.weights_of_all_pairs(
        codes, balanced=options.pairs == "balanced"
    )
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


@dataclass(frozen=True)
class WideTask:
    """A task with no d x d array. The mean squared distance of its pairs is `spread`."""

    X: np.ndarray
    codes: np.ndarray
    scale: float
    pair_set: PairSet
    loss: ListedPairLoss
    spread: float

    @cached_property
    def ridge_unit(self) -> float:
        """Hutchinson's estimate of `Task.ridge_unit`."""
        probes = np.random.default_rng(0).integers(2, size=(self.X.shape[1], _N_PROBES)) * 2.0 - 1
        images = self.loss.scatter_times(np.abs(self.pair_set.signed_weights), probes)
        return float(np.vdot(images, images)) / _N_PROBES or 1.0

    def mean_distance(self, factor: np.ndarray) -> float:
        return float(np.abs(self.pair_set.signed_weights) @ self.loss.distances(factor))

    def start(self, rank: Any) -> np.ndarray:
        """Up to `rank` random directions of the rows, most of all those in which the classes differ."""
        generator = np.random.default_rng(0)
        _, means = group_means(self.X, self.codes, self.codes.max() + 1)
        rows = self.X[:: -(-len(self.X) // (4 * rank))]
        mixed = [part.T @ generator.normal(size=(len(part), rank)) for part in (means, rows)]
        means, rows = (part / (np.linalg.norm(part) or 1.0) for part in mixed)
        factor = orthonormal_span(means + 0.1 * rows)
        return factor / np.sqrt(self.mean_distance(factor) or 1.0)


def make_wide_task(X: np.ndarray, codes: np.ndarray, options: PairOptions) -> WideTask:
    """The task of the centred rows X. Random pairs stand in for all pairs."""
    if options.pairs == "neighbors":
        pair_set = pair_sets.neighbor_pairs(
            X, codes, options.n_neighbors, options.n_threads, options.most_searched
        )
    else:
        pair_set = pair_sets.random_pairs(codes, options.n_neighbors)
    if options.pairs == "all":
        pair_set = pair_sets.weighted_like_all_pairs(pair_set, codes)
    size = float(np.sqrt(np.vdot(X, X) / len(X))) or 1.0
    rows = np.multiply(X, 1 / size, out=np.empty(X.shape, np.float32), casting="same_kind")
    loss = ListedPairLoss(rows, pair_set, options.margin, options.n_threads, np.float32)
    spread = float(np.abs(pair_set.signed_weights) @ loss.distances()) or 1.0
    if not options.rescale:
        rows *= size
        return WideTask(rows, codes, 1.0, pair_set, loss, spread * size**2)
    rows *= spread**-0.5
    return WideTask(rows, codes, size * spread**0.5, pair_set, loss, 1.0)


def pool_wide_tasks(tasks: list[WideTask], options: PairOptions) -> WideTask:
    """A task whose loss is the mean of theirs."""
    first_rows = np.cumsum([0] + [len(task.X) for task in tasks])
    first_codes = np.cumsum([0] + [task.codes.max() + 1 for task in tasks])
    pair_set = PairSet(
        np.vstack([task.pair_set.pairs + first for task, first in zip(tasks, first_rows, strict=False)]),
        np.concatenate([task.pair_set.signed_weights for task in tasks]) / len(tasks),
    )
    codes = np.concatenate([task.codes + first for task, first in zip(tasks, first_codes, strict=False)])
    X = np.vstack([task.X for task in tasks])
    loss = ListedPairLoss(X, pair_set, options.margin, options.n_threads, np.float32)
    return WideTask(X, codes, 1.0, pair_set, loss, float(np.mean([task.spread for task in tasks])))


def task_of(X: Rows, codes: np.ndarray, options: PairOptions) -> Task | WideTask:
    return make_task(X, codes, options) if options.rank is None else make_wide_task(X, codes, options)
