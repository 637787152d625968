"""A run of signed pairs, given as indices into a table of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._kernels.stream import pair_differences
from tml._numerics.blocks import Rows, read_rows

_LARGEST_DIFFERENCE = 2e100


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
        return PairBatch(read_rows(table, self.pairs.ravel()), consecutive_pairs(len(self)), self.signs)


def consecutive_pairs(n_pairs: int) -> np.ndarray:
    """(0, 1), (2, 3), and so on."""
    return np.arange(2 * n_pairs, dtype=np.int64).reshape(n_pairs, 2)
