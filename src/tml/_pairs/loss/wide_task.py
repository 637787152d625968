"""A task in float32 with no d x d array, for rough fits of low rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tml._numerics.linalg.psd import orthonormal_span
from tml._numerics.linalg.statistics import group_means
from tml._pairs.loss.pair_loss import ListedPairLoss
from tml._pairs.loss.pair_sets import PairSet, neighbor_pairs, random_pairs, weighted_like_all_pairs
from tml._pairs.loss.task import PairOptions

_N_PROBES = 32


@dataclass(frozen=True)
class WideTask:
    """`X` is the given rows divided by `scale`, and the mean squared distance of its pairs is `spread`."""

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

    def start(self, rank: int) -> np.ndarray:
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
        pair_set = neighbor_pairs(X, codes, options.n_neighbors, options.n_threads, options.most_searched)
    else:
        pair_set = random_pairs(codes, options.n_neighbors)
    if options.pairs == "all":
        pair_set = weighted_like_all_pairs(pair_set, codes)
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
