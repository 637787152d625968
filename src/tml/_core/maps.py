"""Maps from a user's rows into the space where Euclidean distance is the learned one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgeqrt

from tml._numerics.cleaning.compaction import Compaction, compact_lazily
from tml._numerics.linalg.psd import narrow_factor, principal_components
from tml._numerics.linalg.statistics import unit_rows
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory

# Up to this many features, a square matrix costs too little to be worth avoiding.
WIDEST_SQUARE = 512


class Map:
    """A subclass gives `n_outputs`, and maps a dense block when it is called. Or it overrides `transform`."""

    compaction: Compaction | None = None  # What makes hashed rows narrow first.

    @property
    def n_outputs(self) -> int:
        raise NotImplementedError

    def __call__(self, block: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def transform(self, X: Rows, rows: Any = None, dtype: Any = np.float64) -> np.ndarray:
        """Map checked rows, or only the listed ones, a block at a time. A whole Dask array stays lazy."""
        width = self.n_outputs
        if is_dask(X) and rows is None:
            chunks, meta = (X.chunks[0], (width,)), np.empty((0, 0), dtype)
            return X.map_blocks(partial(self.transform, dtype=dtype), chunks=chunks, meta=meta)
        n_rows = X.shape[0] if rows is None else len(rows)
        require_memory(
            n_rows * width * np.dtype(dtype).itemsize / 8,
            f"An embedding of {n_rows:,} x {width:,} values",
            "Transform fewer rows at a time, or lower n_components.",
        )
        embedded, narrow = np.empty((n_rows, width), dtype), compact_lazily(X, self.compaction)
        for where in block_slices(n_rows, (narrow if sp.issparse(X) else X).shape[1]):
            embedded[where] = self(read_rows(narrow, where if rows is None else rows[where]))
        return embedded


@dataclass(frozen=True, eq=False)
class LinearMap(Map):
    """A row x becomes x @ inward or, with `outward`, x * diagonal + x @ inward @ outward.

    Any `centre` is taken off first, and `unit_length` scales the result. The arrays are shared and never
    written to. A pickled `get_metric()` holds one of these, so its module and its fields keep their names.
    """

    inward: np.ndarray
    outward: np.ndarray | None = None
    diagonal: Any = 0.0  # One number, or one for each column.
    centre: np.ndarray | None = None
    unit_length: bool = False
    compaction: Compaction | None = None
    metric: "Metric | None" = None  # The one that a map of low rank was made from, if any.

    @classmethod
    def identity(cls, width: int) -> "LinearMap":
        return cls(np.zeros((width, 0)), np.zeros((0, width)), 1.0)

    @property
    def n_outputs(self) -> int:
        return (self.inward if self.outward is None else self.outward).shape[1]

    @property
    def is_wide(self) -> bool:
        """Whether it has a low rank that is worth keeping."""
        return self.outward is not None and len(self.inward) > WIDEST_SQUARE

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """The result has the precision of `block`."""
        if self.centre is not None:
            block = block - self.centre
        mapped = block @ _in_precision(self.inward, block.dtype)
        if self.outward is not None:
            mapped = np.dot(mapped, _in_precision(self.outward, block.dtype))  # `@` is slow at rank 1.
            if isinstance(self.diagonal, np.ndarray) or self.diagonal:
                mapped += self.diagonal * block
        return unit_rows(mapped) if self.unit_length else mapped

    def matrix(self, n_columns: int | None = None) -> np.ndarray:
        """The matrix that rows are multiplied by from the right, or its first columns."""
        if self.outward is None:
            return self.inward[:, :n_columns]
        width = len(self.inward)
        columns = np.arange(n_columns or self.n_outputs)
        require_memory(width * len(columns), f"A dense map of {width:,} features", "Use transform instead.")
        matrix = self.inward @ self.outward[:, :n_columns]
        if np.any(self.diagonal):
            matrix[columns, columns] += np.broadcast_to(self.diagonal, width)[columns]
        return matrix

    def then(self, second: "LinearMap") -> "LinearMap":
        """This map followed by `second`, in float64. Neither may have a centre, or scale to unit length."""
        inward, later = (_in_precision(linear.inward, np.float64) for linear in (self, second))
        if self.outward is None:
            return LinearMap(second(inward))
        outward = _in_precision(self.outward, np.float64)
        if not np.any(self.diagonal):  # Only then can a map of low rank change the width.
            return LinearMap(inward, second(outward)).dense_if_smaller()
        scaled = np.reshape(self.diagonal, (-1, 1)) * later
        if second.outward is None:
            return LinearMap(scaled + inward @ (outward @ later))
        both = np.hstack([inward, scaled]), np.vstack([second(outward), second.outward])
        return LinearMap(*both, self.diagonal * second.diagonal).dense_if_smaller()

    def dense_if_smaller(self) -> "LinearMap":
        (width, rank), n_outputs = self.inward.shape, self.n_outputs
        return LinearMap(self.matrix()) if rank * (width + n_outputs) >= width * n_outputs else self

    def on_principal_axes(self, n_components: int | None) -> "LinearMap":
        """The same metric with orthogonal outputs by falling size, or only so many of the leading ones.

        `Metric.as_map` has already turned a wide map so. On wide rows, None leaves out outputs that are zero.
        """
        if self.is_wide and n_components is None:
            return self
        if self.is_wide:
            matrix = np.asfortranarray(self.matrix(n_components))
        else:
            factor = self.matrix()
            width, rank = factor.shape
            kept = width if width <= WIDEST_SQUARE else int(np.clip(rank, 1, width))
            matrix = principal_components(factor, n_components or kept).T
        return replace(self, inward=matrix, outward=None, diagonal=0.0, metric=None)

    def source_factor(self) -> np.ndarray:
        """A factor for a blend, which weighs plain distance itself. A wide map can leave that part out."""
        if self.is_wide and self.metric is not None and self.metric.factor.any():
            return self.metric.factor
        return self.matrix()


@dataclass(frozen=True)
class Metric:
    """F Fᵀ + diag(plain)², where F is `factor`. Where `plain` is 0, so is the row of F."""

    factor: np.ndarray
    plain: np.ndarray | None = None

    def as_map(self) -> LinearMap:
        """A map under which Euclidean distance is this metric. At a low rank it needs no d x d array."""
        width, rank = self.factor.shape
        if self.plain is None:
            return LinearMap(self.factor)
        if 2 * rank >= width:
            return LinearMap(narrow_factor(np.hstack([self.factor, np.diag(self.plain)])))
        # Householder reflections turn the learned directions onto the first axes, in the units of `plain`.
        relative = self.factor / np.where(self.plain > 0, self.plain, 1.0)[:, None]
        axes = principal_components(relative, max(rank, 1)).T
        sizes = np.linalg.norm(axes, axis=0)
        rank = max(1, int(np.count_nonzero(sizes > 1e-6 * sizes[0])))
        packed, coupling, _ = dgeqrt(rank, axes[:, :rank])
        reflectors, lengths = np.tril(packed, -1) + np.eye(width, rank), np.diagonal(packed)
        scales = np.append(np.copysign(np.hypot(1, lengths), lengths), np.ones(width - rank))
        inward = -self.plain[:, None] * (reflectors @ coupling)
        return LinearMap(inward, reflectors.T * scales, self.plain * scales, metric=self)


def _in_precision(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array if array.dtype == dtype else np.ascontiguousarray(array, dtype)
