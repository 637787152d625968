"""What a learning rule gives to the stream that feeds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Protocol, TypeVar

import numpy as np

from tml._streams.pair_batch import PairBatch

State = TypeVar("State")
Square = Annotated[np.ndarray, "float[d, d]"]
Differences = Annotated[np.ndarray, "float[*, d]"]


@dataclass(frozen=True)
class StreamMetric:
    """The metric F Fᵀ in the units of the points. Pairs closer than 1 count as similar."""

    factor: np.ndarray
    source_weights: np.ndarray
    sample: np.ndarray  # Some recent differences, in any unit.


class StreamRule(Protocol[State]):
    def start(self, n_features: int, sources: list[np.ndarray], init: np.ndarray | None) -> State:
        """The state before any pair, from PSD matrices."""

    def chunk_lengths(self, state: State) -> Iterator[int]:
        """The lengths of one or more coming chunks, which `learn` can take in one call."""

    def learn(
        self, state: State, chunks: list[PairBatch], n_threads: int
    ) -> Iterator[tuple[State, np.ndarray]]:
        """Yield the state after each chunk, and the squared distances that its pairs had on arrival."""

    def conclude(self, state: State) -> StreamMetric:
        """The metric, were the stream to end here."""
