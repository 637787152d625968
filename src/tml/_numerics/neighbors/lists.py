"""The neighbour search on one machine: pairs of blocks meet on threads, and fill their rows' lists."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tml._kernels.neighbors import Block, search, sort_lists
from tml._numerics.linalg.statistics import column_medians
from tml._numerics.runtime.memory import Rows, block_slices, read_rows
from tml._numerics.runtime.threads import share_out, single_threaded_blas, threads_at_hand
from tml._numerics.runtime.tiling import choose_tiling

_BLOCK_UNIT = 256
_LARGEST_BLOCK = 2048
_TASK_PRODUCTS = 2**30  # Multiplications in one task: few enough for Ctrl-C.
_THREADED_PRODUCTS = 2**25  # Below this, starting threads costs more than it saves.
_SAMPLED_ROWS = 31
_MOST_BLURRED = 0.03  # Measuring this share of the pairs costs what float32 saves.

# Squared distances and indices, each (rows, lists, k). There are two lists where rows have codes.
Lists = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Table:
    """Rows, their classes if the search is by class, and the index of the first."""

    X: Rows
    codes: np.ndarray | None
    start: int = 0
    reach: np.ndarray | float = np.inf  # For each list, a distance past which no neighbour is wanted.

    def __sizeof__(self) -> int:
        return getattr(self.X, "nbytes", 0)  # Dask moves the smaller input of a task to the larger.

    def empty_lists(self, k: int) -> Lists:
        shape = (self.X.shape[0], 1 if self.codes is None else 2, k)
        return np.full(shape, self.reach), np.full(shape, -1, dtype=np.int64)

    def block(self, first: int, length: int, lists: Lists | None) -> Block:
        rows = slice(first, first + length)
        codes = None if self.codes is None else self.codes[rows]
        distances, indices = (None, None) if lists is None else (lists[0][rows], lists[1][rows])
        return Block(read_rows(self.X, rows), self.start + first, codes, distances, indices)


def fill_lists(
    queries: Table, references: Table, k: int, exclude_self: bool, single: bool, n_threads: int, mutual: bool
) -> list[Lists]:
    """The queries' rising lists and, if `mutual`, the references' too. Neither table may be empty."""
    (m, d), n = queries.X.shape, references.X.shape[0]
    n_threads = 1 if m * n * (d + 32) < _THREADED_PRODUCTS or mutual else threads_at_hand(n_threads)
    symmetric = queries is references
    found = [table.empty_lists(k) for table in (queries, references)[: 1 + mutual]]
    sample = read_rows(references.X, slice(None, None, -(-n // _SAMPLED_ROWS)))
    centre, scale = _centre_and_scale(sample)
    single = single and _is_sharp_in_float32((sample - centre) * scale)
    longest = (_TASK_PRODUCTS / (d + 8 * k)) ** 0.5 // _BLOCK_UNIT * _BLOCK_UNIT
    size = int(min(max(longest, _BLOCK_UNIT), _LARGEST_BLOCK))
    shares = 2 * n_threads if symmetric and n_threads > 1 else n_threads
    height = min(size, max(_BLOCK_UNIT // 4, -(-m // shares)))
    width = height if symmetric else size
    tiling = choose_tiling(min(m, height), d)
    locks = [threading.Lock() for _ in range(0, m, height)]

    def meet(task: tuple[int, int]) -> None:
        i, j = task
        first = second = queries.block(i * height, height, found[0])
        if not symmetric or i != j:
            second = references.block(j * width, width, found[-1] if symmetric or mutual else None)
        with locks[i], locks[j] if symmetric and i != j else threading.Lock():
            search(first, second, centre, scale, exclude_self, single, tiling)

    columns = range(-(-n // width))
    tasks = _round_robin(len(locks)) if symmetric else ((i, j) for j in columns for i in range(len(locks)))
    with single_threaded_blas():
        share_out(meet, list(tasks), n_threads)
    for distances, indices in found:
        for rows in block_slices(len(distances), k):
            sort_lists(distances[rows], indices[rows])
        distances[indices < 0] = np.inf
    return found


def _centre_and_scale(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """A centre and a scale under which the screen is sharp. Medians keep outliers from blunting it."""
    centre = column_medians(sample)
    with np.errstate(over="ignore"):
        spreads = np.sort(np.abs(sample - centre).max(axis=1))
    spread = float(spreads[len(spreads) // 2] or spreads[-1])
    # Where squares underflow or overflow, no bound holds: a scale of 0 lets every pair through.
    return centre, 1.0 if spread == 0 else 1 / spread if 1e-140 < spread < 1e140 else 0.0


def _is_sharp_in_float32(sample: np.ndarray) -> bool:
    """False for tight clusters far apart: every pair within one would pass the screen."""
    with np.errstate(all="ignore"):
        products = sample @ sample.T
        norms = np.diag(products) + np.diag(products)[:, None]
        distances = norms - 2 * products
        blurred = (1e-14 * norms < distances) & (distances < 4 * sample.shape[1] * 2.0**-23 * norms)
    return bool(blurred.mean() < _MOST_BLURRED)


def _round_robin(n_blocks: int) -> Iterator[tuple[int, int]]:
    """Each pair i <= j once, in rounds that share no block, so that threads seldom wait for a lock."""
    # Sorted rows find their neighbours in their own block, which tightens the screen for the rest.
    yield from ((i, i) for i in range(n_blocks))
    odd = n_blocks if n_blocks % 2 else n_blocks - 1
    for idle in range(odd):
        yield from ((i, j) for i in range(odd) if i < (j := (2 * idle - i) % odd))
        if odd < n_blocks:
            yield idle, odd
