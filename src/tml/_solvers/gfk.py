"""The geodesic flow kernel (Gong, Shi, Sha and Grauman 2012).

    G = ∫₀¹ Φ(t) Φ(t)ᵀ dt

Φ(t) is an orthonormal basis along the geodesic from the source's principal subspace to the target's. Its
columns are a cos(t θ) + b sin(t θ), one for each principal angle θ, so G has one 2 x 2 block for each.
"""

import numpy as np

from tml._numerics.span import leading_eigenvectors, row_span


def principal_subspace(X: np.ndarray, k: int) -> np.ndarray:
    """The k leading principal directions as columns, or fewer if the rank is lower."""
    # Subtracting a row first makes identical rows exactly zero.
    shifted = X - X[0]
    span = row_span(shifted - shifted.mean(axis=0))
    return span.lift(leading_eigenvectors(span.coordinates.T @ span.coordinates, k))


def geodesic_flow_factor(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A factor F (d x 2k) of G, from two orthonormal bases (d x k)."""
    left, cosines, right = np.linalg.svd(source.T @ target)
    start = source @ left
    across = target @ right.T - start * cosines
    sines = np.linalg.norm(across, axis=0)
    across /= np.where(sines > 0, sines, 1.0)
    angles = np.arctan2(sines, cosines)
    # The Cholesky factor of the integrals of cos², cos sin and sin².
    mean_squared_cosine = (1 + np.sinc(2 * angles / np.pi)) / 2
    first = np.sqrt(mean_squared_cosine)
    mixed = sines * np.sinc(angles / np.pi) / (2 * first)
    second = np.sqrt(np.maximum(1 - mean_squared_cosine - mixed**2, 0))
    return np.hstack([start * first + across * mixed, across * second])
