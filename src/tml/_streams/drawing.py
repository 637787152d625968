"""The pairs that stand at given positions of an endless, shuffled stream over labelled rows."""

import numpy as np

from tml._numerics.sampling import renumber
from tml._streams.pair_order import ClassPairs, pair_among, shuffled


class UniformDraw:
    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: int) -> None:
        self.rows, self.codes, self.seed = rows, codes, seed
        self.n_pairs = len(rows) * (len(rows) - 1) // 2

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = self.rows[pair_among(shuffled(positions, self.n_pairs, self.seed), len(self.rows))]
        return pairs, np.where(self.codes[pairs[:, 0]] == self.codes[pairs[:, 1]], 1, -1)


class BalancedDraw:
    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: int) -> None:
        # Classes go by their first row, so that the coding of the labels does not change the order.
        groups = renumber(codes[rows])
        self.rows, self.seed = rows[np.argsort(groups, kind="stable")], seed
        self.numbering = ClassPairs(np.bincount(groups))
        self.n_pairs = 2 * min(self.numbering.n_within, self.numbering.n_across)

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        similar, numbering = positions % 2 == 0, self.numbering
        pairs = np.empty((len(positions), 2), np.int64)
        pairs[similar] = numbering.within(shuffled(positions[similar] // 2, numbering.n_within, self.seed))
        pairs[~similar] = numbering.across(shuffled(positions[~similar] // 2, numbering.n_across, self.seed))
        return self.rows[pairs], np.where(similar, 1, -1)
