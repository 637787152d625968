"""Coordinates within the span of fewer rows than columns, in float32, for rough fits."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from tml._numerics.runtime.dask_tasks import add_tuples
from tml._numerics.runtime.memory import block_slices
from tml._numerics.runtime.threads import ordered_map, product

_MOST_ROWS = 3000  # Past this, X Xᵀ costs what the passes save.
_RIDGE = 1e-3  # Of the mean squared length. It lets float32 factor X Xᵀ.


class Span(NamedTuple):
    """With X Xᵀ = Rᵀ R, the rows of the triangle Rᵀ lie to one another as those of X do.

    The directions are Xᵀ R⁻¹, which cost too much to form.
    """

    X: np.ndarray
    triangle: np.ndarray  # R, in Fortran's order.
    n_threads: int

    def factor_in(self, factor: np.ndarray) -> np.ndarray:
        images = product(self.X, factor, self.n_threads)
        return self._solve(images, transposed=True)

    def factor_out(self, factor: np.ndarray) -> np.ndarray:
        weights = self._solve(factor.astype(np.float32), transposed=False)
        return product(self.X.T, weights, self.n_threads).astype(np.float64)

    def _solve(self, rows: np.ndarray, transposed: bool) -> np.ndarray:
        """R⁻¹ rows, or R⁻ᵀ rows, in their place. BLAS sees their transpose, and so solves from the right."""
        return blas.strsm(1, self.triangle, rows.T, side=1, trans_a=not transposed, overwrite_b=True).T


def span_of(X: np.ndarray, n_threads: int = 1) -> Span | None:
    """None if the rows are too many, or cannot be factored."""
    n_rows, width = X.shape
    if n_rows > min(_MOST_ROWS, width):
        return None
    parts = [X[:, columns] for columns in block_slices(width, n_rows // 2)]
    [gram] = add_tuples(ordered_map(lambda part: (part @ part.T,), parts, n_threads))
    gram[np.diag_indices(n_rows)] += _RIDGE * np.trace(gram) / n_rows
    upper, failed = lapack.spotrf(gram.T, overwrite_a=True)
    return None if failed else Span(X, upper, n_threads)
