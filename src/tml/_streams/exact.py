"""Table I of Zhang and Yeung as a stream rule.

With `rescale`, the learning rate is meant for differences whose mean squared length is 1, and each source
is brought to a mean squared distance of 1 over the first pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import numpy as np

from tml._numerics.linalg.perceptron import perceptron_steps
from tml._numerics.linalg.psd import graded_factor, mean_factor, psd_factor
from tml._streams.rule import Differences, PairBatch, Square, StreamMetric

_PUBLISHED_RATE = 0.01


class ExactState(TypedDict):
    metric: Square
    unsized_sources: list[Square]
    source_weights: Annotated[np.ndarray, "float[*]"]
    squared_lengths: float
    n_pairs: int  # Those of identical points say nothing of the units, and are left out.
    sample: Differences


@dataclass(frozen=True)
class ExactRule:
    learning_rate: float | None
    margin: float
    rescale: bool

    def start(self, n_features: int, sources: list[np.ndarray], init: np.ndarray | None) -> ExactState:
        used = sources if init is None else []
        metric = sum(used, np.zeros((n_features, n_features))) / max(len(used), 1) if init is None else init
        return {
            "metric": metric,
            "unsized_sources": used if self.rescale else [],
            "source_weights": np.full(len(sources), 1 / len(used) if used else 0.0),
            "squared_lengths": 0.0,
            "n_pairs": 0,
            "sample": np.empty((0, n_features)),
        }

    def chunk_lengths(self, state: ExactState) -> Iterator[int]:
        yield int(np.clip(2**17 // len(state["metric"]), 256, 4096))

    def learn(
        self, state: ExactState, chunks: list[PairBatch], n_threads: int
    ) -> Iterator[tuple[ExactState, np.ndarray]]:
        (chunk,) = chunks
        differences = chunk.differences()
        total, n_pairs = state["squared_lengths"], state["n_pairs"]
        if self.rescale:
            lengths = np.einsum("ij,ij->i", differences, differences)
            total, n_pairs = total + float(lengths.sum()), n_pairs + int(np.count_nonzero(lengths))
        metric, unsized = state["metric"], state["unsized_sources"]
        if unsized and total > 0:
            metric, unsized = _mean_at_unit_size(unsized, differences), []
        # A power of two keeps the change of units exact.
        mean_square = total / n_pairs if total > 0 else 1.0
        unit = 2.0 ** round(np.log2(mean_square) / 2)
        # A step disturbs other pairs less the more features there are.
        rate = self.learning_rate or (min(len(metric) / 100, 1.0) if self.rescale else _PUBLISHED_RATE)
        rate *= (unit**2 / mean_square) ** 2
        differences *= 1 / unit
        metric, distances = perceptron_steps(metric * unit**2, differences, chunk.signs, rate, self.margin)
        changed: ExactState = {
            **state,
            "metric": metric / unit**2,
            "unsized_sources": unsized,
            "squared_lengths": total,
            "n_pairs": n_pairs,
            "sample": np.vstack([state["sample"][len(chunk) :], differences[-256:]]),
        }
        yield changed, distances

    def conclude(self, state: ExactState) -> StreamMetric:
        return StreamMetric(psd_factor(state["metric"]), state["source_weights"], state["sample"])


def _mean_at_unit_size(sources: list[np.ndarray], differences: np.ndarray) -> np.ndarray:
    factors = [psd_factor(metric) if (F := graded_factor(metric)) is None else F for metric in sources]
    mean = mean_factor(factors, differences[differences.any(axis=1)])
    return mean @ mean.T
