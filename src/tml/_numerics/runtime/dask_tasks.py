"""Work on blocks of rows where they live: here on threads, or for a Dask array on the active cluster.

Dask does all the scheduling, and repeats the work of a lost worker. Results are joined in a fixed order.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from tml._numerics.runtime.memory import Rows, block_slices, read_rows
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas

_FAN_IN = 8
_FEWEST_CHUNKS, _SHORTEST_CHUNK, _LONGEST_CHUNK, _CHUNK_VALUES = 4, 256, 8192, 2**23


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.array")


def sum_row_blocks(
    function: Callable[..., tuple], X: Rows, *aligned: np.ndarray, n_threads: int = 1
) -> tuple:
    """Add up the tuples `function(block, *aligned parts)` over dense float64 blocks of X.

    `aligned` are local arrays with one entry a row. `function` must not write to its arguments, and should
    hold only small arrays, since it travels to the workers.
    """
    if not is_dask(X):
        with single_threaded_blas():
            return add_tuples(_local_results(function, X, aligned, n_threads))
    tasks = _chunk_tasks(partial(sum_row_blocks, function), X, aligned)
    return join_tasks(add_tuples, tasks).compute()


def map_row_blocks(
    function: Callable[..., np.ndarray], X: Rows, *aligned: np.ndarray, n_threads: int = 1
) -> np.ndarray:
    """Like `sum_row_blocks`, but `function` gives one array, and the arrays are concatenated here."""
    if not is_dask(X):
        with single_threaded_blas():
            return np.concatenate(list(_local_results(function, X, aligned, n_threads)))
    return np.concatenate(compute(_chunk_tasks(partial(map_row_blocks, function), X, aligned)))


def add_tuples(parts: Iterable[tuple]) -> tuple:
    remaining = iter(parts)
    total = next(remaining)
    for part in remaining:
        total = tuple(a + b for a, b in zip(total, part, strict=True))
    return total


def pairing_length(n_rows: int, width: int) -> int:
    """Rows in a chunk when every chunk meets every other. It ignores the cluster, so that results do too."""
    longest = max(_SHORTEST_CHUNK, min(_LONGEST_CHUNK, _CHUNK_VALUES // width))
    return max(_SHORTEST_CHUNK, -(-n_rows // max(_FEWEST_CHUNKS, -(-n_rows // longest))))


def row_chunks(X: Rows, length: int | None = None) -> list[tuple[slice, Any]]:
    """The position and the delayed rows of each chunk of X. Without `length`, Dask's own chunks."""
    if not is_dask(X):
        n_rows, step = X.shape[0], length or X.shape[0]
        parts = (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
        return [(rows, as_task(X[rows])) for rows in parts]
    X = X.rechunk({1: -1} if length is None else (length, -1))
    edges = pairwise(np.cumsum((0, *X.chunks[0])).tolist())
    chunks = zip(edges, X.to_delayed()[:, 0], strict=True)
    return [(slice(start, stop), chunk) for (start, stop), chunk in chunks if stop > start]


def as_task(value: Any) -> Any:
    """A local value as one node of a graph, so that it travels once however many tasks read it."""
    return import_module("dask").delayed(value, traverse=False)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    return import_module("dask").delayed(function)(*arguments)


def compute(tasks: list) -> tuple:
    return import_module("dask").compute(*tasks)


def keep_on_workers(tasks: list) -> tuple:
    """Start the tasks, and hold their results for as long as the returned handles live."""
    return import_module("dask").persist(*tasks)


def join_tasks(join: Callable[[list], Any], tasks: list) -> Any:
    """Join delayed results on the workers, a few at a time."""
    while len(tasks) > 1:
        tasks = [call(join, tasks[start : start + _FAN_IN]) for start in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def _local_results(function: Callable, X: Rows, aligned: tuple, n_threads: int) -> Iterator[Any]:
    def work(rows: slice) -> Any:
        return function(read_rows(X, rows), *(values[rows] for values in aligned))

    return ordered_map(work, block_slices(*X.shape) or [slice(0)], n_threads)


def _chunk_tasks(function: Callable, X: Any, aligned: tuple) -> list:
    shared = as_task([function])
    return [
        call(_apply, shared, chunk, *(values[rows] for values in aligned)) for rows, chunk in row_chunks(X)
    ]


def _apply(function: list[Callable], *arguments: Any) -> Any:
    return function[0](*arguments)
