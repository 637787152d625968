"""Positive semidefinite matrices and their factors. A factor F is d x r, and stands for F Fᵀ."""

import numpy as np

from tml._kernels.eigen import eigh

_EPSILON = float(np.finfo(np.float64).eps)


def psd_factor(matrix: np.ndarray) -> np.ndarray:
    """The factor of the PSD projection of `matrix`: one column a positive eigenvalue, largest first."""
    values, vectors = eigh(matrix)
    keep = np.flatnonzero(values > np.abs(values).max(initial=0.0) * len(values) * _EPSILON)[::-1]
    return np.ascontiguousarray(vectors[:, keep] * np.sqrt(values[keep]))


def project_psd(matrix: np.ndarray) -> np.ndarray:
    """The nearest PSD matrix in Frobenius norm."""
    factor = psd_factor(matrix)
    return factor @ factor.T


def narrow_factor(factor: np.ndarray) -> np.ndarray:
    """A factor of the same matrix with no more columns than rows."""
    return np.transpose(np.linalg.qr(factor.T, mode="r")).copy() if factor.shape[1] > len(factor) else factor


def orthonormal_span(columns: np.ndarray) -> np.ndarray:
    """At least one direction of `columns`, by falling size, less those that float32 cannot tell from 0."""
    values, vectors = eigh(columns.T @ columns)
    keep = np.flatnonzero(values > 1e-9 * values[-1])[::-1]
    if len(keep) == 0:
        return np.eye(len(columns), 1)
    basis = columns @ (vectors[:, keep] / np.sqrt(values[keep]))
    # Faint directions come out of a Gram matrix slightly oblique.
    return basis @ np.linalg.inv(np.linalg.cholesky(basis.T @ basis)).T


def principal_components(factor: np.ndarray, n_components: int) -> np.ndarray:
    """The leading orthogonal rows L with LᵀL = F Fᵀ, signs fixed; rows past the rank are zero."""
    components = np.zeros((n_components, len(factor)))
    size = np.abs(factor).max(initial=0.0)
    if size == 0:
        return components
    rotation = _gram_eigh(gram_of(factor / size), overwrite=True)[1][..., ::-1][..., :n_components].copy()
    rows = components[: rotation.shape[-1]]
    if rotation.ndim == 1:
        np.take(factor.T, rotation, axis=0, out=rows, mode="clip")
    else:
        np.matmul(rotation.T, factor.T, out=rows)
    del rotation
    # The first entry near the largest decides the sign, so that rounding cannot break a tie.
    magnitudes = np.abs(rows)
    pivots = np.argmax(magnitudes >= (1 - 1e-6) * magnitudes.max(axis=1, keepdims=True), axis=1)
    rows *= np.where(rows[np.arange(len(rows)), pivots] < 0, -1, 1)[:, None]
    return components


def graded_factor(matrix: np.ndarray) -> np.ndarray | None:
    """A factor that keeps the precision of columns in very different units, or None if there is none."""
    diagonal = np.diag(matrix)
    if diagonal.max() <= 0:
        return None
    sizes = np.sqrt(np.maximum(diagonal, 1e-24 * diagonal.max()))
    balanced = matrix / np.outer(sizes, sizes)
    factor = psd_factor(balanced)
    return factor * sizes[:, None] if np.abs(factor @ factor.T - balanced).max() < 1e-9 else None


def mean_factor(factors: list[np.ndarray], differences: np.ndarray | None = None) -> np.ndarray:
    """A wide factor of the mean of the metrics. Each first gives `differences` a mean squared length of 1."""
    if differences is not None:
        squares = np.square(differences).mean(axis=0)
        factors = [factor / np.linalg.norm(factor) for factor in factors]
        sizes = [np.linalg.norm(differences @ factor) ** 2 / len(differences) for factor in factors]
        # A metric that is blind to these differences is sized as if they pointed everywhere.
        factors = [
            factor / np.sqrt(size if size > 1e-14 * (squares @ factor**2).sum() else squares.sum() or 1.0)
            for factor, size in zip(factors, sizes, strict=True)
        ]
    return np.hstack(factors) / np.sqrt(len(factors))


def without_identity(factor: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """A factor of F Fᵀ less its floor: the least eigenvalue within its range, if that is repeated.

    `gram` is FᵀF. A metric that was mixed with plain distance has a floor. One that is all floor is kept.
    """
    values, rotation = _gram_eigh(gram, overwrite=False)
    rounding = np.sqrt(_EPSILON) * values.max(initial=0.0)
    floor = values[values > rounding].min(initial=np.inf)
    keep = values > floor + rounding
    if not keep.any() or np.count_nonzero(values > rounding) - np.count_nonzero(keep) < 2:
        return factor
    turned = factor[:, rotation[keep]] if rotation.ndim == 1 else factor @ rotation[:, keep]
    return np.multiply(turned, np.sqrt(1 - floor / values[keep]), order="C")


def gram_of(factor: np.ndarray) -> np.ndarray:
    """FᵀF, in the order that `eigh` can overwrite."""
    return (factor.T @ factor).T


def _gram_eigh(gram: np.ndarray, overwrite: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rising eigenvalues of FᵀF, and the rotation that makes F's columns orthogonal.

    Where they are so already, as a learner's components are, the second result is only their order.
    """
    values = np.diag(gram)
    lengths = np.sqrt(values)
    for top in range(0, len(gram), 64):
        rows = slice(top, top + 64)
        products = np.abs(gram.T[rows, top:])
        np.fill_diagonal(products, 0)
        if not (products <= 1e-11 * lengths[rows, None] * lengths[top:]).all():
            return eigh(gram, overwrite=overwrite)
    order = np.argsort(-values, kind="stable")[::-1]
    return values[order], order
