"""Exact nearest neighbours, a pair of blocks at a time, with no n x n array.

Distances are float64 sums of squared differences, and ties go to the lower index. `dtype` is the precision of
the screen in front of that sum: float32 is about twice as fast and returns the same lists.
"""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from tml._kernels.neighbors import Block, search, sort_lists
from tml._numerics.blocks import Rows, block_slices, read_rows
from tml._numerics.memory import require_memory
from tml._numerics.threads import ordered_map, single_threaded_blas
from tml._numerics.tiling import choose_tiling

_BLOCK_UNIT = 256
_LARGEST_BLOCK = 2048
_TASK_PRODUCTS = 2**30  # Multiplications in one task: few enough for Ctrl-C.
_THREADED_PRODUCTS = 2**25  # Below this, starting threads costs more than it saves.
_FRAME_ROWS = 31


def nearest_neighbors(
    queries: Rows,
    references: Rows,
    k: int,
    *,
    n_threads: int,
    exclude_self: bool = False,
    dtype: Any = np.float64,
) -> tuple[np.ndarray, np.ndarray]:
    """Rising squared distances to each query's k nearest references, and their indices.

    With `exclude_self`, query i never gets reference i. Lists that cannot be filled end in inf and -1.
    Passing one object as both tables halves the work.
    """
    distances, indices = _search(queries, references, None, k, n_threads, exclude_self, dtype)
    return distances[:, 0], indices[:, 0]


def class_neighbors(
    X: Rows, codes: np.ndarray, k: int, *, n_threads: int, dtype: Any = np.float64
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Squared distances and indices of each row's k nearest in its own class, then in other classes.

    No row is its own neighbour. Lists that cannot be filled end in inf and -1.
    """
    codes = np.ascontiguousarray(codes, dtype=np.int64)
    if np.abs(codes).max(initial=0) > 2**24:
        dtype = np.float64  # The screen compares codes in its own precision.
    distances, indices = _search(X, X, codes, k, n_threads, True, dtype)
    return distances[:, 0], indices[:, 0], distances[:, 1], indices[:, 1]


def _search(
    queries: Rows,
    references: Rows,
    codes: np.ndarray | None,
    k: int,
    n_threads: int,
    exclude_self: bool,
    dtype: Any,
) -> tuple[np.ndarray, np.ndarray]:
    (m, d), n = queries.shape, references.shape[0]
    shape = (m, 1 if codes is None else 2, k)
    require_memory(
        2.0 * m * shape[1] * k,
        f"Listing {k:,} neighbours for each of {m:,} rows",
        "Ask for fewer neighbours, or pass fewer rows at a time.",
    )
    distances, indices = np.full(shape, np.inf), np.full(shape, -1, dtype=np.int64)
    if min(m, n, k) == 0:
        return distances, indices
    if d == 0:  # A metric of rank 0 puts all rows at one point.
        queries, references, d = np.zeros((m, 1)), np.zeros((n, 1)), 1
    if m * n * (d + 32) < _THREADED_PRODUCTS:
        n_threads = 1
    symmetric, single = queries is references, np.dtype(dtype) == np.float32
    centre, scale = _frame(references)
    size = int(
        np.clip(
            (_TASK_PRODUCTS / (d + 8 * k)) ** 0.5 // _BLOCK_UNIT * _BLOCK_UNIT, _BLOCK_UNIT, _LARGEST_BLOCK
        )
    )
    shares = n_threads if n_threads == 1 or not symmetric else 4 * n_threads
    height = min(size, max(_BLOCK_UNIT // 4, -(-m // shares)))
    width = height if symmetric else size
    tiling = choose_tiling(min(m, height), d)
    locks = [threading.Lock() for _ in range(0, m, height)]

    def block(X: Rows, start: int, length: int, collects: bool) -> Block:
        rows = slice(start, start + length)
        lists = (distances[rows], indices[rows]) if collects else (None, None)
        return Block(read_rows(X, rows), start, None if codes is None else codes[rows], *lists)

    def meet(task: tuple[int, int]) -> None:
        i, j = task
        first = block(queries, i * height, height, True)
        second = first if symmetric and i == j else block(references, j * width, width, symmetric)
        with locks[i], locks[j] if symmetric and i != j else threading.Lock():
            search(first, second, centre, scale, exclude_self, single, tiling)

    columns = range(-(-n // width))
    tasks = _round_robin(len(locks)) if symmetric else ((i, j) for j in columns for i in range(len(locks)))
    with single_threaded_blas():
        for _ in ordered_map(meet, tasks, n_threads):
            pass
    for rows in block_slices(m, k):
        sort_lists(distances[rows], indices[rows])
    return distances, indices


def _frame(X: Rows) -> tuple[np.ndarray, float]:
    """A centre and a scale under which the screen is sharp. Medians keep outliers from blunting it."""
    sample = read_rows(X, slice(None, None, -(-X.shape[0] // _FRAME_ROWS)))
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(over="ignore"):
        spreads = np.sort(np.abs(sample - centre).max(axis=1))
    spread = float(spreads[len(spreads) // 2] or spreads[-1])
    # Where squares underflow or overflow, no bound holds: a scale of 0 lets every pair through.
    return centre, 1.0 if spread == 0 else 1 / spread if 1e-140 < spread < 1e140 else 0.0


def _round_robin(n_blocks: int) -> Iterator[tuple[int, int]]:
    """Each pair i <= j once, in rounds that share no block, so that threads seldom wait for a lock."""
    # Sorted rows find their neighbours in their own block, which tightens the screen for the rest.
    yield from ((i, i) for i in range(n_blocks))
    for total in range(n_blocks):
        yield from ((i, j) for i in range(n_blocks) if i < (j := (total - i) % n_blocks))
