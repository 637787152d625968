"""Numbering the pairs of a set of rows, and shuffling those numbers without storing them."""

import numpy as np

_ROUNDS = 6


def _scramble(values: np.ndarray) -> np.ndarray:
    """Multiply and fold, as in the SplitMix64 generator. The high bits are the well mixed ones."""
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(31)
    values *= np.uint64(0x94D049BB133111EB)
    return values


def shuffled(positions: np.ndarray, total: int, seed: int) -> np.ndarray:
    """What stands at `positions` in an endless run of shuffles of range(total), each in a new order.

    A Feistel network permutes the next power of two; results past `total` go through it again.
    """
    laps, values = (part.astype(np.uint64) for part in np.divmod(positions, total))
    keys = _scramble(laps + np.uint64(seed))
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
        changed ^= _scramble(other + keys + np.uint64(turn << 40)) >> np.uint64(64 - width)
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
