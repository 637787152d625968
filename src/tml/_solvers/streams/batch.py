"""A run of signed pairs, given as indices into a table of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._numerics.blocks import Rows, read_rows

_LARGEST_DIFFERENCE = 2e100


@dataclass(frozen=True)
class PairBatch:
    """`pairs` are (n, 2) C-ordered int64 indices, known to be in range; int8 `signs` are +1 if similar."""

    table: Rows
    pairs: np.ndarray
    signs: np.ndarray

    @classmethod
    def from_differences(cls, differences: np.ndarray, signs: np.ndarray) -> "PairBatch":
        """Each difference paired with the origin."""
        n, width = differences.shape
        pairs = np.column_stack([np.arange(n, dtype=np.int64), np.full(n, n, np.int64)])
        return cls(np.vstack([differences, np.zeros(width)]), pairs, signs)

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, where: Any) -> "PairBatch":
        return PairBatch(self.table, self.pairs[where], self.signs[where])

    def differences(self) -> np.ndarray:
        """First point minus second, in float64. A table may be too large to check whole, so this checks."""
        with np.errstate(invalid="ignore", over="ignore"):
            differences = read_rows(self.table, self.pairs[:, 0]) - read_rows(self.table, self.pairs[:, 1])
        if differences.size and not max(differences.max(), -differences.min()) <= _LARGEST_DIFFERENCE:
            j, k = self.pairs[np.argmin((np.abs(differences) <= _LARGEST_DIFFERENCE).all(axis=1))]
            raise ValueError(f"The pair of rows {j} and {k} contains NaN, infinity or a value above 1e100.")
        return differences

    def for_kernel(self) -> "PairBatch":
        """The same pairs over a C-ordered float table. Memory maps of that kind are read in place."""
        table = self.table
        in_place = isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned
        if in_place and table.dtype in (np.float32, np.float64):
            return self
        return PairBatch.from_differences(self.differences(), self.signs)
