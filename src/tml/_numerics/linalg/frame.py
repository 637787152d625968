"""Coordinates in a span or a subspace of the features."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tml._kernels.eigen import leading_eigh
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory
from tml._numerics.runtime.threads import share_out


@dataclass(frozen=True)
class Frame:
    """A row x has the coordinates ((x − mean) / units) @ basis. The basis is orthonormal; None keeps all.

    An infinite unit leaves a column out.
    """

    mean: np.ndarray
    units: np.ndarray
    basis: np.ndarray | None

    @classmethod
    def of_directions(cls, width: int, basis: np.ndarray | None = None) -> "Frame":
        """A span or a subspace, with no change of origin or units."""
        return cls(np.zeros(width), np.ones(width), basis)

    @property
    def width(self) -> int:
        return len(self.mean) if self.basis is None else self.basis.shape[1]

    def rows(self, X: Rows, rows: np.ndarray | None = None, n_threads: int = 1) -> Rows:
        """X, or its listed rows, in this frame. A Dask array stays lazy."""
        if is_dask(X):
            X = X if rows is None else X[rows]
            return X.map_blocks(self.rows, chunks=(X.chunks[0], (self.width,)), meta=np.empty((0, 0)))
        n_rows = X.shape[0] if rows is None else len(rows)
        require_memory(2 * n_rows * self.width, f"A fit on {n_rows:,} rows", "Lower max_samples.")
        mapping = None if self.basis is None else self.basis / self.units[:, None]
        mapped = np.empty((n_rows, self.width))

        def fill(where: slice) -> None:
            block = read_rows(X, where if rows is None else rows[where])
            if mapping is None:
                np.subtract(block, self.mean, out=mapped[where])
                mapped[where] /= self.units
            else:
                np.dot(block - self.mean, mapping, out=mapped[where])

        share_out(fill, block_slices(n_rows, X.shape[1]), n_threads)
        return mapped

    def within(self, basis: np.ndarray | None) -> "Frame":
        """The frame of these orthonormal directions of this one."""
        if basis is None:
            return self
        return Frame(self.mean, self.units, basis if self.basis is None else self.basis @ basis)

    def point(self, coordinates: np.ndarray) -> np.ndarray:
        """The row that has these coordinates."""
        return self.mean + self.units * (coordinates if self.basis is None else self.basis @ coordinates)

    def factor_in(self, factor: np.ndarray) -> np.ndarray:
        factor = factor * np.where(np.isinf(self.units), 0.0, self.units)[:, None]
        return factor if self.basis is None else self.basis.T @ factor

    def factor_out(self, factor: np.ndarray) -> np.ndarray:
        """The factor that does to centred rows what `factor` does to their coordinates."""
        return (factor if self.basis is None else self.basis @ factor) / self.units[:, None]

    def whole_factor_out(self, root: np.ndarray, outside: float) -> np.ndarray:
        """Like `factor_out` for a symmetric `root`, with all other directions multiplied by `outside`."""
        if self.basis is not None:
            root = self.basis @ (root - outside * np.eye(len(root))) @ self.basis.T
            root[np.diag_indices_from(root)] += outside
        return root / self.units[:, None]


def row_span(X: np.ndarray) -> tuple[Frame, np.ndarray]:
    """The span of the rows, where they are fewer than the columns, and their coordinates in it."""
    if len(X) >= X.shape[1]:
        return Frame.of_directions(X.shape[1]), X
    basis, triangle = scipy.linalg.qr(X.T, mode="economic", check_finite=False)
    return Frame.of_directions(X.shape[1], basis), np.ascontiguousarray(triangle.T)


def leading_eigenvectors(matrix: np.ndarray, k: int) -> np.ndarray:
    """At most k eigenvectors of a PSD matrix as columns, largest first, without those of eigenvalue 0."""
    values, vectors = leading_eigh(matrix, min(max(k, 1), len(matrix)))
    keep = np.flatnonzero(values > max(values[-1], 0) * len(matrix) * np.finfo(np.float64).eps)
    return vectors[:, keep[::-1][:k]]
