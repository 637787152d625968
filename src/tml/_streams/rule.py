"""What a learning rule is given, a batch of pairs, and what it gives back to the stream that feeds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

import numpy as np

from tml._kernels.stream import pair_differences
from tml._numerics.runtime.memory import Rows, read_rows

_LARGEST_DIFFERENCE = 2e100
State = TypeVar("State")
Square = Annotated[np.ndarray, "float[d, d]"]
Differences = Annotated[np.ndarray, "float[*, d]"]


@dataclass(frozen=True)
class PairBatch:
    """`pairs` are (n, 2) C-ordered int64 indices, known to be in range; int8 `signs` are +1 if similar."""

    table: Rows
    pairs: np.ndarray
    signs: np.ndarray

    @classmethod
    def from_differences(cls, parts: Sequence[np.ndarray], signs: np.ndarray) -> "PairBatch":
        """Each row of the `parts`, paired with the origin."""
        table = np.concatenate([*parts, np.zeros((1, parts[0].shape[1]))])
        origin = len(table) - 1
        pairs = np.full((origin, 2), origin, np.int64)
        pairs[:, 0] = np.arange(origin)
        return cls(table, pairs, signs)

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, where: Any) -> "PairBatch":
        return PairBatch(self.table, self.pairs[where], self.signs[where])

    def rows(self) -> np.ndarray:
        """The rising rows of the table that the pairs name."""
        if self.table.shape[0] > self.pairs.size:
            return np.unique(self.pairs)
        return np.flatnonzero(np.bincount(self.pairs.ravel()))

    def differences(self) -> np.ndarray:
        """First point minus second, in float64. A table may be too large to check whole, so this checks."""
        ready = self.for_kernel()
        differences = pair_differences(ready.table, ready.pairs)
        # One dot product clears nearly every batch.
        if not np.vdot(differences, differences) <= _LARGEST_DIFFERENCE**2:
            for j, k in self.pairs[~(np.abs(differences) <= _LARGEST_DIFFERENCE).all(axis=1)]:
                raise ValueError(f"The pair of rows {j} and {k} holds NaN, infinity or a value above 1e100.")
        return differences

    def for_kernel(self) -> "PairBatch":
        """The same pairs over a C-ordered float table. Memory maps of that kind are read in place."""
        table = self.table
        in_place = isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned
        if in_place and table.dtype in (np.float32, np.float64):
            return self
        return PairBatch(
            read_rows(table, self.pairs.ravel()),
            np.arange(2 * len(self), dtype=np.int64).reshape(-1, 2),
            self.signs,
        )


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
