"""The hinge loss, its gradient and its dual over all pairs of rows, in O(n d) memory.

For a pair with difference v, sign y and weight w, the violation is b − y (1 − vᵀ M v), and the slope a is
violation / smoothing clipped to [0, 1]. With C = w y a, the gradient is

    G = Σ w y a v vᵀ = Xᵀ (diag(C1) − C) X
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from tml._kernels.hinge import hinge_block
from tml._numerics.runtime import dask_tasks
from tml._numerics.runtime.memory import Rows, read_rows, require_memory
from tml._numerics.runtime.threads import ordered_map, single_threaded_blas
from tml._numerics.runtime.tiling import Buffers, choose_tiling

_BLOCK_UNIT = 256
_LARGEST_BLOCK = 2048
_TASK_PRODUCTS = 2**29  # Multiplications in one gemm of a task: few enough for Ctrl-C.
_THREADED_PRODUCTS = 2**24  # Below this, starting threads costs more than it saves.


@dataclass(frozen=True)
class PairPass:
    """The sums of one pass over the pairs."""

    loss: float  # Σ w max(0, violation)
    smoothed: float  # Σ w a (violation − a smoothing / 2), the Huber value
    dual: float  # Σ w a (b − y)
    curved_weight: float  # Σ w where 0 < a < 1
    gradient: np.ndarray  # G, or G F from `evaluate`. For all M, L(M) >= dual + <G, M>.


@dataclass(frozen=True)
class _Block:
    """Rows sorted by class."""

    X: np.ndarray
    codes: np.ndarray

    def __sizeof__(self) -> int:
        return self.X.nbytes  # Dask moves the smaller input of a task to the larger.


@dataclass(frozen=True)
class _Request:
    """What a pass computes: at the factor or the metric `matrix`, either G or G F."""

    hinge: tuple[float, float, float, float]
    matrix: np.ndarray
    is_factor: bool
    full_gradient: bool


class AllPairs:
    """Passes over every pair of rows of a centred X. The weights are those of one pair.

    With `rows`, only those rows count, and `codes` are theirs. `standardize` maps each float64 block as it is
    read, for an X that is not yet centred; it may overwrite the block. A Dask array stays on the workers,
    which return only the sums.
    """

    def __init__(
        self,
        X: Rows,
        codes: np.ndarray,
        *,
        similar_weight: float,
        dissimilar_weight: float,
        margin: float,
        n_threads: int,
        dtype: Any = np.float64,
        rows: np.ndarray | None = None,
        standardize: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        n, d, codes = len(codes), X.shape[1], np.asarray(codes, np.int64)
        self._hinge = (float(similar_weight), float(dissimilar_weight), float(margin))
        self._dtype = np.dtype(dtype)
        self._n_threads = n_threads if n * n * (d + 16) >= _THREADED_PRODUCTS else 1
        # The size must not depend on the thread count, since it fixes the order of the sums.
        longest = min(_LARGEST_BLOCK, (_TASK_PRODUCTS / d) ** 0.5, n / 6)
        size = max(1, int(longest // _BLOCK_UNIT)) * _BLOCK_UNIT
        self._chunks: tuple | None = None
        if dask_tasks.is_dask(X):
            X = X if rows is None or n == X.shape[0] else X[rows]
            read = partial(_sorted_blocks, size=size, dtype=self._dtype, standardize=standardize)
            chunks = dask_tasks.row_chunks(X, dask_tasks.pairing_length(n, d))
            self._chunks = dask_tasks.keep_on_workers(
                [dask_tasks.call(read, x, codes[part]) for part, x in chunks]
            )
            return
        require_memory(
            n * d * (1 + self._dtype.itemsize / 4),
            f"A pass over all pairs of {n:,} rows of {d:,} features",
            "Use pairs='neighbors', or spread the rows over a cluster as a Dask array.",
        )
        self._blocks = _sorted_blocks(X, codes, size, self._dtype, standardize, rows, self._n_threads)

    def evaluate(self, factor: np.ndarray, smoothing: float) -> PairPass:
        """The sums at M = F Fᵀ, and G F."""
        d, rank = factor.shape
        # G costs one gemm of width d a tile, and G F two of width r.
        full = d <= 2 * rank
        sums = self._run(factor, smoothing, is_factor=True, full_gradient=full)
        return replace(sums, gradient=sums.gradient @ factor if full else sums.gradient[:, :rank])

    def survey(self, factor: np.ndarray, smoothing: float) -> PairPass:
        """The sums at M = F Fᵀ, and G."""
        return self._run(factor, smoothing, is_factor=True, full_gradient=True)

    def at_metric(self, metric: np.ndarray, smoothing: float) -> PairPass:
        """The sums at any symmetric M, and G."""
        return self._run(metric, smoothing, is_factor=False, full_gradient=True)

    def _run(self, matrix: np.ndarray, smoothing: float, *, is_factor: bool, full_gradient: bool) -> PairPass:
        if matrix.shape[1] == 0:
            matrix = np.zeros((len(matrix), 1))
        matrix = np.ascontiguousarray(matrix, self._dtype)
        request = _Request((*self._hinge, float(smoothing)), matrix, is_factor, full_gradient)
        if self._chunks is None:
            sums, gradient = _sum_within(request, self._blocks, self._n_threads)
        else:
            shared = dask_tasks.as_task(request)
            tasks = [dask_tasks.call(_sum_between, shared, *two) for two in combinations(self._chunks, 2)]
            tasks += [dask_tasks.call(_sum_within, shared, chunk) for chunk in self._chunks]
            sums, gradient = dask_tasks.join_tasks(dask_tasks.add_tuples, tasks).compute()
        loss, smoothed, dual, curved_weight = sums.tolist()
        return PairPass(loss, smoothed, dual, curved_weight, gradient)


def _sorted_blocks(
    X: Rows,
    codes: np.ndarray,
    size: int,
    dtype: np.dtype,
    standardize: Callable[[np.ndarray], np.ndarray] | None,
    rows: np.ndarray | None = None,
    n_threads: int = 1,
) -> list[_Block]:
    """The rows by class, in blocks of `size`."""
    order = np.argsort(codes, kind="stable")

    def read(start: int) -> _Block:
        part = order[start : start + size]
        block = read_rows(X, part if rows is None else rows[part], np.float64 if standardize else dtype)
        return _Block(standardize(block) if standardize else block, codes[part])

    return list(ordered_map(read, range(0, len(codes), size), n_threads))


def _sum_within(request: _Request, blocks: list[_Block], n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    return _sum_blocks(blocks, list(combinations_with_replacement(range(len(blocks)), 2)), request, n_threads)


def _sum_between(
    request: _Request, first: list[_Block], second: list[_Block]
) -> tuple[np.ndarray, np.ndarray]:
    blocks = first + second
    return _sum_blocks(blocks, list(product(range(len(first)), range(len(first), len(blocks)))), request, 1)


def _sum_blocks(
    blocks: list[_Block], tasks: list[tuple[int, int]], request: _Request, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The four sums and the gradient over the listed pairs of blocks, added in a fixed order."""
    hinge, matrix, full_gradient = request.hinge, request.matrix, request.full_gradient
    shape = (len(matrix), len(matrix) if full_gradient else matrix.shape[1])

    def sides(block: _Block) -> tuple[Any, Any]:
        mapped = block.X @ matrix
        other = mapped if request.is_factor else block.X
        norms = np.einsum("ij,ij->i", mapped, other)
        carried = block.X if full_gradient else mapped
        return (block.codes, mapped, norms, carried), (block.codes, other, norms, carried)

    def meet(task: tuple[int, int]) -> Any:
        i, j = task
        pulls = buffers.zeros(len(blocks[i].X)), None if full_gradient else buffers.zeros(len(blocks[j].X))
        return hinge_block(prepared[i][0], prepared[j][1], hinge, i == j, *pulls, tiling), pulls

    def finish(i: int) -> np.ndarray:
        # C holds each pair once. For G, the transpose below supplies the other half.
        degree = (degrees[i] / 2 if full_gradient else degrees[i])[:, None]
        force = np.multiply(prepared[i][0][3], degree, out=buffers.take(len(degree)), casting="same_kind")
        if i in pulled:
            force -= pulled.pop(i)
        part = blocks[i].X.T @ force
        buffers.give_back(force)
        return part

    tiling = choose_tiling(len(blocks[0].X), max(shape[1], matrix.shape[1]))
    buffers = Buffers(max(len(block.X) for block in blocks), shape[1], matrix.dtype)
    sums, gradient = np.zeros(4), np.zeros(shape)
    degrees = [np.zeros(len(block.X)) for block in blocks]
    pulled: dict[int, np.ndarray] = {}
    last_task = {i: task for task in tasks for i in task}
    with single_threaded_blas():
        prepared = list(ordered_map(sides, blocks, n_threads))
        for task, ((part, *ends), pulls) in zip(tasks, ordered_map(meet, tasks, n_threads), strict=True):
            sums += part
            for i, degree, pull in zip(task, ends, pulls, strict=True):
                degrees[i] += degree
                if pull is not None and i in pulled:
                    pulled[i] += pull
                    buffers.give_back(pull)
                elif pull is not None:
                    pulled[i] = pull.astype(np.float64, copy=False)
            for i in sorted(set(task)):
                if last_task[i] == task:
                    gradient += finish(i)
    return sums, gradient + gradient.T if full_gradient else gradient
