"""Exact nearest neighbours, a pair of blocks at a time, with no n x n array.

Distances are float64 sums of squared differences, and ties go to the lower index. `dtype` is the precision of
the screen in front of that sum: float32 is about twice as fast and returns the same lists. Where either table
is a Dask array, the search runs on the active cluster.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._kernels.neighbors import sort_lists
from tml._kernels.sparse_neighbors import SparseRows, search
from tml._numerics.neighbors.lists import Lists, Table, fill_lists
from tml._numerics.neighbors.tree import tree_lists, useful_tree
from tml._numerics.runtime import dask_tasks
from tml._numerics.runtime.memory import Rows, require_memory
from tml._numerics.runtime.threads import ordered_map

_GEMM_ADVANTAGE = 80  # Dense products in the time of one sparse product.
_SPARSE_TASK_PRODUCTS = 2**23


def nearest_neighbors(
    queries: Rows,
    references: Rows,
    k: int,
    *,
    n_threads: int,
    exclude_self: bool = False,
    dtype: Any = np.float64,
    lasting: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Rising squared distances to each query's k nearest references, and their indices.

    With `exclude_self`, query i never gets reference i. Lists that cannot be filled end in inf and -1.
    Passing one object as both tables halves the work. `lasting` references are an array that never changes.
    """
    distances, indices = _search(queries, references, None, k, n_threads, exclude_self, dtype, lasting)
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
    lasting: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    (m, d), n = queries.shape, references.shape[0]
    require_memory(
        (2.0 if codes is None else 4.0) * m * k,
        f"Listing {k:,} neighbours for each of {m:,} rows",
        "Ask for fewer neighbours, or pass fewer rows at a time.",
    )
    if min(m, n, k) == 0:
        return Table(queries, codes).empty_lists(k)
    if d == 0:  # A metric of rank 0 puts all rows at one point.
        queries, references = np.zeros((m, 1)), np.zeros((n, 1))
    first = Table(queries, codes)
    second = first if queries is references else Table(references, codes)
    fill = partial(fill_lists, k=k, exclude_self=exclude_self, single=np.dtype(dtype) == np.float32)
    if dask_tasks.is_dask(queries) or dask_tasks.is_dask(references):
        return _search_on_cluster(first, second, fill)
    if codes is None:
        if is_worth_keeping_sparse(references):
            return _sparse_lists(queries, references, k, exclude_self, n_threads)
        if (tree := useful_tree(queries, references, k, lasting=lasting)) is not None:
            return tree_lists(queries, tree, k, exclude_self, n_threads)
    return fill(first, second, n_threads=n_threads, mutual=False)[0]


def _search_on_cluster(queries: Table, references: Table, fill: Callable[..., list[Lists]]) -> Lists:
    """Each pair of chunks meets in one task, and the lists of a chunk are merged on the workers."""

    def chunks(table: Table, length: int) -> list[Any]:
        return [
            dask_tasks.call(Table, X, None if table.codes is None else table.codes[rows], rows.start)
            for rows, X in dask_tasks.row_chunks(table.X, length)
        ]

    symmetric = queries is references
    length = dask_tasks.pairing_length(max(queries.X.shape[0], references.X.shape[0]), queries.X.shape[1])
    rows = chunks(queries, length)
    columns = rows if symmetric else chunks(references, length)
    # Each chunk first meets one other. What it finds there spares its later tasks most of their work.
    first_meetings = [i if symmetric else 0 for i in range(len(rows))]
    meet = partial(fill, n_threads=1, mutual=False)
    firsts = [dask_tasks.call(meet, own, columns[j])[0] for own, j in zip(rows, first_meetings, strict=True)]
    rows = [dask_tasks.call(_within_reach, own, lists) for own, lists in zip(rows, firsts, strict=True)]
    parts: list[list[Any]] = [[] for _ in rows]
    for i, j in product(range(len(rows)), range(len(columns))):
        if j == first_meetings[i]:
            parts[i].append(firsts[i])
        elif not symmetric:
            parts[i].append(dask_tasks.call(meet, rows[i], columns[j])[0])
        elif i < j:
            found = dask_tasks.call(partial(meet, mutual=True), rows[i], rows[j])
            parts[i].append(found[0])
            parts[j].append(found[1])
    distances, indices = zip(
        *dask_tasks.compute([dask_tasks.join_tasks(_merge, part) for part in parts]), strict=True
    )
    return np.concatenate(distances), np.concatenate(indices)


def _within_reach(table: Table, found: Lists) -> Table:
    return replace(table, reach=found[0][:, :, -1:])


def _merge(parts: list[Lists]) -> Lists:
    """Join lists whose references are in rising ranges of indices, so that a stable sort keeps the ties."""
    distances, indices = (np.concatenate(arrays, axis=2) for arrays in zip(*parts, strict=True))
    nearest = np.argsort(distances, axis=2, kind="stable")[:, :, : parts[0][0].shape[2]]
    return np.take_along_axis(distances, nearest, axis=2), np.take_along_axis(indices, nearest, axis=2)


def is_worth_keeping_sparse(X: Rows) -> bool:
    return sp.issparse(X) and _GEMM_ADVANTAGE * _products_a_pair(X) < X.shape[1]


def _products_a_pair(X: Rows) -> float:
    fill = np.bincount(X.indices) / X.shape[0]
    return 1 + float(fill @ fill)


def _sparse_lists(queries: Rows, references: Rows, k: int, exclude_self: bool, n_threads: int) -> Lists:
    """The queries' rising lists among references in CSR form."""
    distances, indices = Table(queries, None).empty_lists(k)
    asked, known = SparseRows(sp.csr_array(queries)), SparseRows(references)
    transposed = SparseRows(references.T)
    step = 1 + int(_SPARSE_TASK_PRODUCTS / (references.shape[0] * _products_a_pair(references) + 1000 * k))

    def fill(first: int) -> None:
        lists = distances[first : first + step], indices[first : first + step]
        search(asked, first, known, transposed, exclude_self, *lists)
        sort_lists(*lists)

    for _ in ordered_map(fill, range(0, len(distances), step), n_threads):
        pass
    return distances, indices


def nearest_codes(queries: np.ndarray, known: np.ndarray, codes: np.ndarray, n_threads: int) -> np.ndarray:
    """The class of each query's nearest row among `known`, whose classes are `codes`."""
    return codes[nearest_neighbors(queries, known, 1, n_threads=n_threads, dtype=np.float32)[1][:, 0]]
