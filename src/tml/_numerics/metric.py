"""A metric of low rank plus plain distance, and a map to its space that needs no d x d array."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, TypedDict

import numpy as np
from scipy.linalg.lapack import dgeqrt

from tml._numerics.memory import require_memory
from tml._numerics.psd import narrow_factor, principal_components
from tml._numerics.row_work import map_rows

# Up to this many features, a square matrix costs too little to be worth avoiding.
WIDEST_SQUARE = 512


class WideMap(TypedDict):
    """x becomes x · diagonal + x inward outward. `factor` and `plain` are those of its metric."""

    diagonal: Annotated[np.ndarray, "float[d]"]
    inward: Annotated[np.ndarray, "float[d, rank]"]
    outward: Annotated[np.ndarray, "float[rank, d]"]
    factor: Annotated[np.ndarray, "float[d, *]"]
    plain: Annotated[np.ndarray, "float[d]"]


@dataclass(frozen=True)
class Metric:
    """F Fᵀ + diag(plain)². Where `plain` is 0, so is the row of F."""

    factor: np.ndarray
    plain: np.ndarray | None = None

    @property
    def is_low_rank(self) -> bool:
        return self.plain is not None and 2 * self.factor.shape[1] < len(self.factor)

    @property
    def is_wide(self) -> bool:
        return self.is_low_rank and len(self.factor) > WIDEST_SQUARE

    def whole_factor(self) -> np.ndarray:
        if self.plain is None:
            return self.factor
        if self.is_low_rank:
            return map_matrix(self.wide_map())
        return narrow_factor(np.hstack([self.factor, np.diag(self.plain)]))

    def source_factor(self) -> np.ndarray:
        """What a blend needs of this metric as a source: it weighs plain distance itself."""
        return self.factor if self.is_wide and self.factor.any() else self.whole_factor()

    def embed(self, rows: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return map_rows(self._embedder, rows, n_threads)

    @cached_property
    def _embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        return partial(apply_map, self.wide_map()) if self.is_low_rank else self.whole_factor().__rmatmul__

    def wide_map(self) -> WideMap:
        """Reflections turn the learned directions onto the first axes, by size in the units of `plain`."""
        assert self.plain is not None
        width, rank = self.factor.shape
        relative = self.factor / np.where(self.plain > 0, self.plain, 1.0)[:, None]
        axes = principal_components(relative, max(rank, 1)).T
        sizes = np.linalg.norm(axes, axis=0)
        rank = max(1, int(np.count_nonzero(sizes > 1e-6 * sizes[0])))
        packed, coupling, _ = dgeqrt(rank, axes[:, :rank])
        reflectors, lengths = np.tril(packed, -1) + np.eye(width, rank), np.diagonal(packed)
        scales = np.append(np.copysign(np.hypot(1, lengths), lengths), np.ones(width - rank))
        return WideMap(
            diagonal=self.plain * scales,
            inward=-self.plain[:, None] * (reflectors @ coupling),
            outward=reflectors.T * scales,
            factor=self.factor,
            plain=self.plain,
        )


def apply_map(linear: WideMap, rows: np.ndarray) -> np.ndarray:
    mapped = np.dot(rows @ linear["inward"], linear["outward"])
    mapped += rows * linear["diagonal"]
    return mapped


def map_matrix(linear: WideMap, n_columns: int | None = None) -> np.ndarray:
    """The matrix that rows are multiplied by from the right, or its first columns."""
    width = len(linear["diagonal"])
    columns = np.arange(n_columns or width)
    require_memory(width * len(columns), f"A dense map of {width:,} features", "Use transform instead.")
    matrix = linear["inward"] @ linear["outward"][:, :n_columns]
    matrix[columns, columns] += linear["diagonal"][columns]
    return matrix
