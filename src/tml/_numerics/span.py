"""Working in the span of the rows, where there are fewer rows than columns."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tml._kernels.eigen import eigh

_LARGEST_UNINTERRUPTIBLE_SIDE = 2000


@dataclass(frozen=True)
class Span:
    """The rows' coordinates in an orthonormal `basis` (d x n). None stands for the identity."""

    coordinates: np.ndarray
    basis: np.ndarray | None

    def lift(self, columns: np.ndarray) -> np.ndarray:
        """Directions in the span, as directions among the original features."""
        return columns if self.basis is None else self.basis @ columns

    def lift_symmetric(self, inside: np.ndarray, outside: float) -> np.ndarray:
        """The d x d matrix that acts as `inside` on the span, and multiplies the rest by `outside`."""
        if self.basis is None:
            return inside
        matrix = self.basis @ (inside - outside * np.eye(len(inside))) @ self.basis.T
        matrix[np.diag_indices_from(matrix)] += outside
        return matrix


def row_span(X: np.ndarray) -> Span:
    if len(X) >= X.shape[1]:
        return Span(X, None)
    basis, triangle = scipy.linalg.qr(X.T, mode="economic", check_finite=False)
    return Span(np.ascontiguousarray(triangle.T), basis)


def leading_eigenvectors(matrix: np.ndarray, k: int) -> np.ndarray:
    """At most k eigenvectors of a PSD matrix as columns, largest first, without those of eigenvalue 0."""
    d = len(matrix)
    # Asking for a subset pays only when it is small. It can also come back short, on tied eigenvalues.
    subset = 5 * k < d <= _LARGEST_UNINTERRUPTIBLE_SIDE
    if subset:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=[d - k, d - 1])
    if not subset or len(values) < k:
        values, vectors = eigh(matrix)
    keep = np.flatnonzero(values > max(values[-1], 0) * d * np.finfo(np.float64).eps)
    return vectors[:, keep[::-1][:k]]
