"""Kernel ridge regression on one-hot classes.

The kernel, 1 / (1 + falloff · squared distance), is a mixture of Gaussians of all widths, so there is no
width to choose. With many rows, the function is confined to the span of some landmarks (Nyström's method).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.linalg

from tml._kernels.groups import group_sums
from tml._numerics.blocks import block_slices
from tml._numerics.sampling import sample_by_class

_EXACT_ROWS_A_LANDMARK = 2  # Up to here, using every row costs less than the normal equations.
_MOST_ROWS_A_LANDMARK = 12
_HEAVIEST = 10.0  # A row of more weight would leave too little ridge for float32.


def fit_kernel_ridge(
    points: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    falloff: float,
    ridges: Sequence[float],
    n_landmarks: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rising rows that serve as landmarks, and their coefficients as (ridges, landmarks, classes)."""
    if len(points) <= _EXACT_ROWS_A_LANDMARK * n_landmarks:
        gram, weights = kernel(points, points, falloff), np.minimum(weights, _HEAVIEST)
        targets = np.eye(n_classes)[codes] - _shares(codes, weights, n_classes)
        return np.arange(len(points)), np.array([_solve_refined(gram, r / weights, targets) for r in ridges])
    generator = np.random.default_rng(0)
    rows = sample_by_class(codes, _MOST_ROWS_A_LANDMARK * n_landmarks, generator)
    landmarks = rows[sample_by_class(codes[rows], n_landmarks, generator, 2)]
    basis = points[landmarks]
    normal, sums = np.zeros((n_landmarks, n_landmarks)), np.zeros((n_classes, n_landmarks))
    for part in (rows[where] for where in block_slices(len(rows), n_landmarks)):
        roots = np.sqrt(weights[part, None])
        features = kernel(points[part], basis, falloff) * roots
        normal += features.T @ features
        sums += group_sums(features * roots, codes[part], n_classes)[1]
    targets = sums.T - np.outer(sums.sum(axis=0), _shares(codes[rows], weights[rows], n_classes))
    # Landmarks that nearly coincide make the equations singular.
    gram, jitter = kernel(basis, basis, falloff), 1e-12 * np.trace(normal)
    return landmarks, np.array([_solve(normal + r * gram, jitter, targets) for r in ridges])


def kernel(first: np.ndarray, second: np.ndarray, falloff: float) -> np.ndarray:
    values = first @ second.T
    values *= -2 * falloff
    values += 1 + falloff * np.einsum("ij,ij->i", first, first)[:, None]
    values += falloff * np.einsum("ij,ij->i", second, second)
    return np.reciprocal(np.maximum(values, 1, out=values), out=values)


def _shares(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(codes, weights, n_classes) / weights.sum()


def _solve(matrix: np.ndarray, diagonal: float, targets: np.ndarray) -> np.ndarray:
    return scipy.linalg.cho_solve(_factor(matrix, diagonal), targets, check_finite=False)


def _solve_refined(gram: np.ndarray, diagonal: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A float32 factor takes half the time, and one step of refinement wins back most of the digits."""
    solve = partial(scipy.linalg.cho_solve, _factor(gram.astype(np.float32), diagonal), check_finite=False)
    rough = solve(targets.astype(np.float32)).astype(np.float64)
    return rough + solve((targets - gram @ rough - diagonal[:, None] * rough).astype(np.float32))


def _factor(matrix: np.ndarray, diagonal: float | np.ndarray) -> tuple[np.ndarray, bool]:
    """`matrix` is symmetric, and is overwritten."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
