"""Pairs in random order, without storing the order: drawn from labelled rows, or shuffled from a list."""

from collections.abc import Iterator

import numpy as np

from tml._numerics.labels.validation import renumber
from tml._numerics.linalg.statistics import column_medians, scrambled
from tml._numerics.runtime.memory import read_rows
from tml._streams.rule import PairBatch

_ROUNDS = 6
_N_RUNS, _RUN_LENGTH = 16, 32
_CHANCE = 3.0  # A random order gives a variance ratio above this less than once in a thousand lists.
_BLOCK = 2**18


def shuffled(positions: np.ndarray, total: int, seed: int) -> np.ndarray:
    """What stands at `positions` in an endless run of shuffles of range(total), each in a new order.

    A Feistel network permutes the next power of two; results past `total` go through it again.
    """
    laps, values = (part.astype(np.uint64) for part in np.divmod(positions, total))
    keys = scrambled(laps + np.uint64(seed))
    n_bits = max((total - 1).bit_length(), 2)
    values = _feistel(values, keys, n_bits)
    outside = np.flatnonzero(values >= total)
    while len(outside):
        values[outside] = _feistel(values[outside], keys[outside], n_bits)
        outside = outside[values[outside] >= total]
    return values.astype(np.int64)


def _feistel(values: np.ndarray, keys: np.ndarray, n_bits: int) -> np.ndarray:
    low_bits = n_bits // 2
    high, low = values >> np.uint64(low_bits), values & np.uint64(2**low_bits - 1)
    changed, other, width = high, low, n_bits - low_bits
    for turn in range(_ROUNDS):
        changed ^= scrambled(other + keys + np.uint64(turn << 40)) >> np.uint64(64 - width)
        changed, other, width = other, changed, n_bits - width
    return high << np.uint64(low_bits) | low


def pair_among(ranks: np.ndarray, n_rows: np.ndarray | int) -> np.ndarray:
    """Pair number `rank` of the n (n − 1) / 2: rows on a circle, first one step apart, then two, and on."""
    steps, first = np.divmod(ranks, n_rows)
    return np.column_stack([first, (first + steps + 1) % n_rows])


class ClassPairs:
    """Numbers the pairs within classes, and those across, for rows sorted into classes of these sizes."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes.astype(np.int64)
        self.ends = np.cumsum(self.sizes)
        self.starts = self.ends - self.sizes
        self.within_before = np.concatenate([[0], np.cumsum(self.sizes * (self.sizes - 1) // 2)])
        self.across_before = np.concatenate([[0], np.cumsum(self.sizes * (self.ends[-1] - self.ends))])
        self.n_within, self.n_across = int(self.within_before[-1]), int(self.across_before[-1])

    def within(self, ranks: np.ndarray) -> np.ndarray:
        group = np.searchsorted(self.within_before, ranks, side="right") - 1
        return self.starts[group, None] + pair_among(ranks - self.within_before[group], self.sizes[group])

    def across(self, ranks: np.ndarray) -> np.ndarray:
        """Each class is paired with all rows after it."""
        group = np.searchsorted(self.across_before, ranks, side="right") - 1
        later, own = np.divmod(ranks - self.across_before[group], self.sizes[group])
        return np.column_stack([self.starts[group] + own, self.ends[group] + later])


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


def in_random_order(batch: PairBatch) -> Iterator[PairBatch]:
    """The batch itself if its order seems random, so that `fit` equals `partial_fit`; else a shuffle."""
    if not is_sorted(batch):
        yield batch
        return
    for start in range(0, len(batch), _BLOCK):
        yield batch[shuffled(np.arange(start, min(start + _BLOCK, len(batch))), len(batch), seed=0)]


def is_sorted(batch: PairBatch) -> bool:
    """Whether short runs of pairs differ more from each other, in signs or in points, than within."""
    length = min(_RUN_LENGTH, len(batch) // _N_RUNS)
    if length < 4:  # So few pairs make one step of the rule.
        return False
    starts = np.linspace(0, len(batch) - length, _N_RUNS).astype(np.intp)
    runs = batch[(starts[:, None] + np.arange(length)).ravel()]
    sides = [read_rows(batch.table, runs.pairs[:, side]) for side in (0, 1)]
    # A run of pairs of equal points says nothing, so its place does not matter.
    counts = (sides[0] != sides[1]).reshape(_N_RUNS, -1).any(axis=1).repeat(length)
    if np.count_nonzero(counts) < 2 * length:
        return False
    sides = [rows[counts] for rows in sides]
    # Comparisons with the median depend neither on units nor on outliers.
    for traits in (runs.signs[counts, None] > 0, *(rows > column_medians(rows) for rows in sides)):
        means = traits.reshape(-1, length, traits.shape[1]).mean(axis=1)
        within = (means * (1 - means)).mean(axis=0).sum() / (length - 1)
        if means.var(axis=0, ddof=1).sum() > _CHANCE * within:
            return True
    return False
